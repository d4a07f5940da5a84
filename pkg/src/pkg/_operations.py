"""The three public operations."""

from typing import Any, Protocol, TypeVar

from . import _arguments, _direct
from ._frameworks import framework_of
from ._quantized import Quantized


class Array(Protocol):
    """An array of NumPy, PyTorch, CuPy or JAX."""

    @property
    def shape(self) -> Any: ...
    @property
    def dtype(self) -> Any: ...


ArrayT = TypeVar("ArrayT", bound=Array)


def quantize(w: Array, format: str = "nf4", block_size: int = 64) -> Quantized:
    """Quantise a float32, float16 or bfloat16 array of any shape to 4 bits a value.

    Args:
        w: the array. The result holds arrays of the same framework, on the same device.
        format: "nf4" or "fp4".
        block_size: how many consecutive values share a scale; a power of two from 32 to 4096.

    A block that holds a NaN or an infinity decodes to NaN throughout. No gradient flows to `w`.
    """
    format = _arguments.format_name(format)
    block_size = _arguments.block_size(block_size)
    home = framework_of(w, "w")
    recorder = home.recorder(w)
    if recorder is None:
        return _direct.quantize(home, w, format, block_size)
    recorded: Quantized = recorder.quantize(w, format, block_size)
    return recorded


def dequantize(q: Quantized, dtype: object = None, out: Array | None = None) -> Any:
    """The array that `q` stands for, of the same framework and on the same device.

    Args:
        q: the quantised array.
        dtype: float32, float16 or bfloat16, by name or as any framework's dtype. The default is
            that of `out`, or else `q.dtype`.
        out: a contiguous, writable array of shape `q.shape` on q's device, to fill and return.
    """
    if type(q) is not Quantized:
        raise _not_quantized(q)
    name = None if dtype is None else _arguments.dtype_name(dtype)
    if out is not None:
        return _direct.dequantize_into(framework_of(out, "out"), q, name, out)
    recorder = framework_of(q._codes, "codes").recorder(q._scales)
    return (recorder or _direct).dequantize(q, name or q._dtype)


def linear(x: ArrayT, q: Quantized, bias: Array | None = None) -> ArrayT:
    """`x @ w.T + bias`, where `q` stands for `w`, summed in float32.

    Args:
        x: float32, float16 or bfloat16, of shape (..., in_features).
        q: weights of shape (out_features, in_features), on x's device.
        bias: shape (out_features,), of x's type and on its device.

    The result has shape (..., out_features) and x's framework, type and device. With PyTorch
    and JAX, gradients flow to `x` and `bias`.
    """
    if type(q) is not Quantized:
        raise _not_quantized(q)
    home = framework_of(x, "x")
    recorder = home.recorder(x, q._scales, bias)
    y: ArrayT = recorder.linear(x, q, bias) if recorder else _direct.linear(home, x, q, bias)
    return y


def _not_quantized(q: object) -> TypeError:
    return TypeError(f"q must be a pkg.Quantized, not {type(q).__name__}; see pkg.quantize")
