"""4-bit block quantisation (NF4, FP4) and a linear layer over it, for NumPy, PyTorch, CuPy, JAX."""

import sys as _sys

from ._version import __version__

try:
    from libpkg import load_library as _load_library
except ImportError as _error:
    from ._repair import missing_library

    raise missing_library() from _error

# The extension has no search path: it finds the library because this has loaded it.
_load_library(version=__version__)

from . import _frameworks  # noqa: E402
from ._operations import dequantize, linear, quantize  # noqa: E402
from ._quantized import Quantized  # noqa: E402

if _sys.modules.get("torch"):
    _frameworks.named("torch")  # a saved trace needs our operators before it has made a tensor

__all__ = ["Quantized", "__version__", "dequantize", "linear", "quantize"]
