"""4-bit block quantisation (NF4, FP4) and a linear layer over it, for NumPy, PyTorch, CuPy, JAX."""

from . import _library  # the backend writes this module into the wheel

__version__ = _library.__version__
_library.load()  # the extension has no search path: it finds the library because this has loaded it

from . import _frameworks  # noqa: E402
from ._operations import dequantize, linear, quantize  # noqa: E402
from ._quantized import Quantized  # noqa: E402
from ._threads import get_num_threads, set_num_threads  # noqa: E402

_frameworks.prepare_imported()

__all__ = [
    "Quantized",
    "__version__",
    "dequantize",
    "get_num_threads",
    "linear",
    "quantize",
    "set_num_threads",
]
