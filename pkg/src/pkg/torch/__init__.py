"""4-bit layers for PyTorch models."""

from .._frameworks import named as _named

_named("torch")  # refuses a PyTorch that is too old, and defines our operators

from ._accelerate import accelerate_bitsandbytes  # noqa: E402
from ._linear import Linear  # noqa: E402
from ._model import quantize_model  # noqa: E402

__all__ = ["Linear", "accelerate_bitsandbytes", "quantize_model"]
