"""The operations as PyTorch operators, which autograd, torch.compile and the tracers can see."""

import math
from importlib import import_module
from typing import Any

from .. import _checks, _direct
from .._quantized import Quantized
from . import named
from ._torch_private import in_forward_ad, in_functorch

torch: Any = import_module("torch")
_forward_ad = import_module("torch.autograd.forward_ad")

_WEIGHTS = "Tensor codes, Tensor scales, int[] shape, str format, int block_size"
_SCHEMAS = {
    "quantize": "(Tensor w, str format, int block_size) -> (Tensor, Tensor)",
    "dequantize": f"({_WEIGHTS}, str dtype) -> Tensor",
    "linear": f"(Tensor x, Tensor? bias, {_WEIGHTS}) -> Tensor",
}
NAMES = {torch.float32: "float32", torch.float16: "float16", torch.bfloat16: "bfloat16"}


def quantize(w: Any, format: str, block_size: int) -> Quantized:
    dtype = _checks.floats("w", w, NAMES.get(w.dtype))
    codes, scales = torch.ops.pkg.quantize(w.detach(), format, block_size)
    shape = tuple(int(size) for size in w.shape)
    return Quantized._trusted(codes, scales, shape, format, block_size, dtype)


def dequantize(q: Quantized, dtype: str) -> Any:
    return torch.ops.pkg.dequantize(*_weights(q), dtype)


def linear(x: Any, q: Quantized, bias: Any) -> Any:
    _admit(x)
    if bias is not None:
        _admit(bias)
    return torch.ops.pkg.linear(x, bias, *_weights(q))


def _admit(array: Any) -> None:
    if not isinstance(array, torch.Tensor):
        raise _checks.mixed("PyTorch")
    # An operator with no rule for tangents would drop them without a word.
    if in_forward_ad() and _forward_ad.unpack_dual(array).tangent is not None:
        raise NotImplementedError("pkg has no forward-mode gradient in PyTorch; use backward()")
    if array.requires_grad and in_functorch():
        raise NotImplementedError("pkg has no gradient under torch.func; use backward()")


def _weights(q: Quantized) -> tuple[Any, ...]:
    _admit(q._scales)
    if q._scales.requires_grad:
        raise _checks.no_gradient()
    return q._codes, q._scales, q._shape, q._format, q._block_size


def _quantized(codes: Any, scales: Any, shape: list[int], format: str, size: int) -> Quantized:
    return Quantized._trusted(codes, scales, tuple(shape), format, size, "float32")


def _run_quantize(w: Any, format: str, block_size: int) -> tuple[Any, Any]:
    q = _direct.quantize(named("torch"), w, format, block_size)
    return q._codes, q._scales


def _run_dequantize(*arguments: Any) -> Any:
    return _direct.dequantize(_quantized(*arguments[:-1]), arguments[-1])


def _run_linear(x: Any, bias: Any, *weights: Any) -> Any:
    return _direct.linear(named("torch"), x, _quantized(*weights), bias)


def _fake_quantize(w: Any, format: str, block_size: int) -> tuple[Any, Any]:
    count = math.prod(w.shape)
    return (
        w.new_empty((count + 1) // 2, dtype=torch.uint8),
        w.new_empty((count + block_size - 1) // block_size, dtype=torch.float32),
    )


def _fake_dequantize(codes: Any, scales: Any, shape: list[int], *rest: Any) -> Any:
    return codes.new_empty(shape, dtype=getattr(torch, rest[-1]))


def _fake_linear(x: Any, bias: Any, codes: Any, scales: Any, shape: list[int], *rest: Any) -> Any:
    # One meta operand is enough to get here, and a real x must not get an unwritten result.
    for label, other in (("q", codes), ("bias", bias)):
        if other is not None and other.device != x.device:
            raise ValueError(f"x is on {x.device} but {label} is on {other.device}; move one")
    return x.new_empty((*x.shape[:-1], shape[0]))


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.save_for_backward(*inputs[2:4])
    ctx.layout = inputs[4:]


def _backward(ctx: Any, gradient: Any) -> tuple[Any, ...]:
    for_x = for_bias = None
    if ctx.needs_input_grad[0]:
        w = torch.ops.pkg.dequantize(*ctx.saved_tensors, *ctx.layout, NAMES[gradient.dtype])
        for_x = gradient @ w
    if ctx.needs_input_grad[1]:
        for_bias = gradient.sum_to_size(gradient.shape[-1:])
    return for_x, for_bias, None, None, None, None, None


for _name, _run, _fake in (
    ("quantize", _run_quantize, _fake_quantize),
    ("dequantize", _run_dequantize, _fake_dequantize),
    ("linear", _run_linear, _fake_linear),
):
    # Not torch.library.custom_op, whose first call imports the compiler.
    torch.library.define(f"pkg::{_name}", _SCHEMAS[_name])
    torch.library.impl(f"pkg::{_name}", "default", _run)
    torch.library.register_fake(f"pkg::{_name}", _fake)
torch.library.register_autograd("pkg::linear", _backward, setup_context=_remember)
