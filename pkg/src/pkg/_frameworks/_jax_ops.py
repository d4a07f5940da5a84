"""The operations as steps of an XLA program.

XLA calls back with its buffers and its stream. It owns both, so nothing is copied, nothing is freed
too early, and no one waits.
"""

import functools
import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

from .. import _checks, _core, _direct
from .._quantized import Quantized
from .._threads import follow_torch

jax: Any = import_module("jax")
try:
    _buffer_callback = import_module("jax.experimental.buffer_callback").buffer_callback
except ImportError:
    _buffer_callback = None

AVAILABLE = _buffer_callback is not None

# JAX also rebuilds trees around placeholders, so the arrays are checked only when they are used.
jax.tree_util.register_pytree_node(
    Quantized,
    lambda q: ((q._codes, q._scales), (q._shape, q._format, q._block_size, q._dtype)),
    lambda layout, arrays: Quantized._trusted(*arrays, *layout),
)


def _call(run: Callable[..., None], results: list[tuple[Any, str]], *operands: Any) -> Any:
    """Stage `run(stream, *results, *operands)`, which is given views. An operand may be None."""

    def callback(context: Any, outputs: list[Any], *inputs: Any) -> None:
        views = [
            None if buffer is None else _core.from_dlpack(buffer.__dlpack__())
            for buffer in (*outputs, *inputs)
        ]
        on_gpu = any(view is not None and view.device >= 0 for view in views)
        if not on_gpu:
            follow_torch()
        run(context.stream if on_gpu else 0, *views)

    shapes = [jax.ShapeDtypeStruct(shape, jax.numpy.dtype(dtype)) for shape, dtype in results]
    arrays = _buffer_callback(callback, shapes, vmap_method="sequential")(*operands)
    # Under shard_map, JAX takes a callback's results to be the same on every device. Left so, they
    # would give wrong gradients.
    axes = frozenset().union(*(_varying(operand) for operand in operands if operand is not None))
    return [_vary(array, axes - _varying(array)) for array in arrays]


def _varying(array: Any) -> frozenset[Any]:
    kind = jax.typeof(array)
    return frozenset(
        kind.manual_axis_type.varying if hasattr(kind, "manual_axis_type") else kind.vma
    )


def _vary(array: Any, axes: frozenset[Any]) -> Any:
    if not axes:
        return array
    if hasattr(jax.lax, "pcast"):
        return jax.lax.pcast(array, tuple(axes), to="varying")
    return jax.lax.pvary(array, tuple(axes))  # its earlier name


def _quantize(w: Any, format: str, block_size: int) -> Quantized:
    dtype = _checks.floats("w", w, w.dtype.name)
    code_bytes, scale_count = _core.sizes(w.size, block_size)

    def run(stream: int, codes: _core.View, scales: _core.View, values: _core.View) -> None:
        _core.quantize(values, codes, scales, format, block_size, stream)

    results = [((code_bytes,), "uint8"), ((scale_count,), "float32")]
    codes, scales = _call(run, results, jax.lax.stop_gradient(w))
    return Quantized._trusted(codes, scales, w.shape, format, block_size, dtype)


def _dequantize(q: Quantized, dtype: str) -> Any:
    format, block_size = q._format, q._block_size

    def run(stream: int, out: _core.View, codes: _core.View, scales: _core.View) -> None:
        _core.dequantize(codes, scales, out, format, block_size, stream)

    return _call(run, [(q._shape, dtype)], q._codes, _constant(q._scales))[0]


@jax.custom_jvp  # type: ignore[untyped-decorator]
def _constant(scales: Any) -> Any:
    return scales


@_constant.defjvp  # type: ignore[untyped-decorator]
def _refuse_gradient(primals: Any, tangents: Any) -> Any:
    raise _checks.no_gradient()


def _product(x: Any, q: Quantized, bias: Any) -> Any:
    dtype, batch = x.dtype.name, x.shape[:-1]
    rows, size = math.prod(batch), 0
    # The device is not known yet. A workspace that does not suit it costs only speed.
    if rows > _direct.FEW_ROWS and jax.default_backend() == "gpu" and _core.VARIANT != "cpu":
        size = _direct.workspace_size(dtype, rows, q, jax.local_devices()[0].local_hardware_id)
    problem = (rows, q._shape[0], q._shape[1], q._format, q._block_size)

    def run(stream: int, y: Any, workspace: Any, x: Any, codes: Any, scales: Any, b: Any) -> None:
        _core.linear(x, codes, scales, b, y, workspace, *problem, stream)

    results = [((*batch, q._shape[0]), dtype), ((size,), "uint8")]
    return _call(run, results, x, q._codes, q._scales, bias)[0]


_differentiable = jax.custom_jvp(_product)


@functools.partial(_differentiable.defjvp, symbolic_zeros=True)
def _tangent(primals: Any, tangents: Any) -> Any:
    (x, q, bias), (dx, _, dbias) = primals, tangents
    zero = jax.custom_derivatives.SymbolicZero
    y = _differentiable(x, q, bias)
    dy = _vary(jax.numpy.zeros(y.shape, y.dtype), _varying(y))
    if not isinstance(dx, zero):
        dy += jax.numpy.matmul(dx, _dequantize(q, x.dtype.name).T)
    if dbias is not None and not isinstance(dbias, zero):
        dy += dbias
    return y, dy


def _linear(x: Any, q: Quantized, bias: Any) -> Any:
    dtype = _checks.floats("x", x, x.dtype.name)
    _checks.product(x.shape, q._shape)
    if bias is not None:
        _checks.bias(bias, bias.dtype.name, bias.shape, dtype, q._shape[0])
    layout = (q._shape, q._format, q._block_size, q._dtype)
    return _differentiable(x, Quantized._trusted(q._codes, _constant(q._scales), *layout), bias)


quantize = jax.jit(_quantize, static_argnums=(1, 2))
dequantize = jax.jit(_dequantize, static_argnums=1)
_compiled_linear = jax.jit(_linear)


def linear(x: Any, q: Quantized, bias: Any) -> Any:
    if not isinstance(q._scales, jax.Array) or not (bias is None or isinstance(bias, jax.Array)):
        raise _checks.mixed("JAX")
    return _compiled_linear(x, q, bias)
