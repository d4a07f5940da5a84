"""The three operations. They run once a token for every layer, so the usual path is kept short."""

import functools
import math
from typing import Any, Protocol, TypeVar

import libpkg

from . import _arguments, _core, _cudart
from ._arguments import CPU, FLOATS
from ._core import View
from ._frameworks import Framework, borrow, framework_of
from ._quantized import Quantized


class Array(Protocol):
    """An array of NumPy, PyTorch, CuPy or JAX."""

    @property
    def shape(self) -> Any: ...
    @property
    def dtype(self) -> Any: ...


ArrayT = TypeVar("ArrayT", bound=Array)

# Up to this many rows, a GPU product uses neither cuBLAS nor a workspace. A CPU product never does.
_FEW_ROWS = 16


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
    home, values = borrow(w, "w")
    dtype = values.dtype
    if dtype is None or dtype not in FLOATS:
        raise _not_float("w", w)
    stream, wait = _queue(values.device, home, home, home)
    code_bytes, scale_count = _core.sizes(values.count, block_size)
    codes = home.empty((code_bytes,), "uint8", w)
    scales = home.empty((scale_count,), "float32", w)
    _core.quantize(values, home.view_new(codes), home.view_new(scales), format, block_size, stream)
    if wait:
        _cudart.synchronize(values.device, stream)
    return Quantized._trusted(codes, scales, values.shape, format, block_size, dtype)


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
    owner, codes, scales = q._borrow()
    name = None if dtype is None else _arguments.dtype_name(dtype)
    if out is None:
        home = owner
        out = home.empty(q._shape, name or q._dtype, q._codes)
        target = home.view_new(out)
    else:
        home = framework_of(out, "out")
        target = home.view(out)
        _check_out(out, target, q, name, codes.device)
        home.prepare_out(out)
    stream, wait = _queue(codes.device, home, owner, owner)
    _core.dequantize(codes, scales, target, q._format, q._block_size, stream)
    if wait:
        _cudart.synchronize(codes.device, stream)
    return out


def linear(x: ArrayT, q: Quantized, bias: Array | None = None) -> ArrayT:
    """`x @ w.T + bias`, where `q` stands for `w`, summed in float32.

    Args:
        x: float32, float16 or bfloat16, of shape (..., in_features).
        q: weights of shape (out_features, in_features), on x's device.
        bias: shape (out_features,), of x's type and on its device.

    The result has shape (..., out_features) and x's framework, type and device. With PyTorch,
    gradients flow to `x` and `bias`.
    """
    if type(q) is not Quantized:
        raise _not_quantized(q)
    home, inputs = borrow(x, "x")
    if home.record_linear is not None:
        recorded: ArrayT | None = home.record_linear(x, q, bias, linear)
        if recorded is not None:
            return recorded
    owner, codes, scales = q._borrow()
    dtype, shape, device = inputs.dtype, inputs.shape, inputs.device
    if dtype is None or dtype not in FLOATS:
        raise _not_float("x", x)
    if len(q._shape) != 2:
        raise ValueError(f"q must have shape (out_features, in_features), not {q._shape}")
    out_features, in_features = q._shape
    if not shape or shape[-1] != in_features:
        raise ValueError(
            f"x has shape {shape}, but q of shape {q._shape} needs (..., {in_features}). Weights "
            "stored as (in_features, out_features) must be transposed before they are quantised"
        )
    if codes.device != device:
        raise _apart("x", device, codes.device)
    lender, offsets = home, None
    if bias is not None:
        lender, offsets = borrow(bias, "bias")
        _check_bias(bias, offsets, dtype, out_features, device)

    batch = shape[:-1]
    rows = math.prod(batch)
    stream, wait = _queue(device, home, owner, lender)
    y: ArrayT = home.empty((*batch, out_features), dtype, x)
    workspace = None
    if device != CPU and rows > _FEW_ROWS:
        _load_cublas()
        if size := _core.workspace_size(inputs, rows, out_features, in_features, q._block_size):
            # Dropping it while the kernel runs is safe: allocators reuse memory in stream order.
            workspace = home.view_new(home.empty((size,), "uint8", x))
    _core.linear(
        inputs,
        codes,
        scales,
        offsets,
        home.view_new(y),
        workspace,
        rows,
        out_features,
        in_features,
        q._format,
        q._block_size,
        stream,
    )
    if wait:
        _cudart.synchronize(device, stream)
    return y


def _queue(device: int, home: Framework, first: Framework, second: Framework) -> tuple[int, bool]:
    """The stream for a call whose result belongs to `home`, and whether to wait for it afterwards.

    Another framework's stream may still be writing an input, and its allocator may reuse the
    input as soon as the call returns. Waiting on both sides is the one cure that fits them all.
    """
    if device == CPU:
        return 0, False
    _cudart.require_gpu_variant()
    stream, wait = home.stream(device), not home.shares_stream
    for guest in (first, second):
        if guest is home:
            continue
        if not guest.shares_stream:
            wait = True
        elif (theirs := guest.stream(device)) != stream:
            _cudart.synchronize(device, theirs)
            wait = True
    return stream, wait


@functools.cache
def _load_cublas() -> bool:
    return libpkg.load_optional("cublas")


def _check_out(out: Array, view: View, q: Quantized, dtype: str | None, device: int) -> None:
    if view.dtype not in FLOATS:
        raise _not_float("out", out)
    if dtype is not None and view.dtype != dtype:
        raise TypeError(f"out is {view.dtype} but dtype is {dtype}; pass only one of them")
    if view.shape != q._shape:
        raise ValueError(f"out must have shape {q._shape}, not {view.shape}")
    if view.device != device:
        raise _apart("out", view.device, device)
    if not view.dense:
        raise ValueError(
            "out must be contiguous, aligned and in native byte order; "
            "leave it out and copy the result instead"
        )


def _check_bias(bias: Array, view: View, dtype: str, out_features: int, device: int) -> None:
    if view.dtype != dtype:
        raise TypeError(f"bias is {bias.dtype} but x is {dtype}; convert bias to {dtype}")
    if view.shape != (out_features,):
        raise ValueError(f"bias must have shape ({out_features},), not {view.shape}")
    if view.device != device:
        raise _apart("bias", view.device, device)


def _not_float(label: str, array: Array) -> TypeError:
    return TypeError(
        f"{label} must be float32, float16 or bfloat16, not {array.dtype}; convert it first"
    )


def _not_quantized(q: object) -> TypeError:
    return TypeError(f"q must be a pkg.Quantized, not {type(q).__name__}; see pkg.quantize")


def _apart(label: str, device: int, q_device: int) -> ValueError:
    here, there = _arguments.device_name(device), _arguments.device_name(q_device)
    return ValueError(f"{label} is on {here} but q is on {there}; move it, or use q.to({here!r})")
