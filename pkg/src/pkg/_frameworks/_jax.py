"""JAX.

Traced calls, and calls on a GPU, go through _jax_ops and run on XLA's stream. The rest are direct:
they wait for their inputs and return when their work is done. A result is then written before any
other code has seen it, which keeps it immutable as far as JAX can tell.
"""

import functools
from importlib import import_module
from typing import Any

from .. import _cudart
from .._core import View, from_dlpack
from . import Framework, _jax_ops

jax: Any = import_module("jax")
numpy: Any = import_module("numpy")


@functools.cache
def _allocator(device: Any) -> Any:
    # Each run of a compiled function returns a buffer of its own, never a shared constant.
    sharding = jax.sharding.SingleDeviceSharding(device)
    return jax.jit(jax.numpy.zeros, static_argnums=(0, 1), out_shardings=sharding)


class Jax(Framework):
    name = "jax"
    shares_stream = False

    def recorder(self, array: Any, *others: Any) -> Any:
        if not _jax_ops.AVAILABLE:
            return None
        operands = [array, *(other for other in others if other is not None)]
        if any(isinstance(operand, jax.core.Tracer) for operand in operands):
            return _jax_ops
        if not all(isinstance(operand, jax.Array) for operand in operands):
            return None
        device, *more = set().union(*(operand.sharding.device_set for operand in operands))
        if more or device.platform != "gpu":
            return None
        _cudart.require_gpu_variant()
        return _jax_ops

    def view(self, array: Any) -> View:
        if isinstance(array, jax.core.Tracer):
            raise TypeError(
                "this needs the values of a traced array. Under jit, grad or vmap, only quantize, "
                "dequantize and linear work, on JAX arrays, and with JAX 0.6.2 or later; do the "
                "rest outside, and pass the Quantized in"
            )
        if array.is_deleted():
            raise ValueError("the JAX array was deleted or donated; pass a live one")
        if len(array.sharding.device_set) != 1:
            raise ValueError(
                "the JAX array is spread over several devices; make the call under jax.jit, or "
                "gather the array or the Quantized with jax.device_put"
            )
        array.block_until_ready()
        try:
            return from_dlpack(array.__dlpack__())
        except (RuntimeError, BufferError, AttributeError) as error:
            raise TypeError(
                f"JAX cannot export this {array.dtype} array; pass float32, float16 or bfloat16 "
                "on the CPU or a CUDA GPU"
            ) from error

    def dense(self, array: Any) -> Any:
        with jax.ensure_compile_time_eval():
            return array.reshape(-1).reshape(array.shape)

    def empty(self, shape: tuple[int, ...], dtype: str, like: Any) -> Any:
        allocate = _allocator(self.place_of(like))
        array = allocate(shape, dtype)
        if isinstance(array, jax.core.Tracer):  # concrete inputs, met while tracing
            with jax.ensure_compile_time_eval():
                return allocate(shape, dtype)
        return array

    def prepare_out(self, array: Any) -> None:
        raise TypeError("JAX arrays are immutable; leave out `out` and use the result")

    def as_uint8(self, array: Any) -> Any:
        if array.dtype == "uint8":
            return array.reshape(-1)
        # XLA may pass a narrow float through float32, which would change the bits of a NaN.
        return self.from_bytes(self.to_bytes(array), "uint8", self.place_of(array))

    def to_bytes(self, array: Any) -> bytes:
        data: bytes = numpy.asarray(array).tobytes()
        return data

    def from_bytes(self, data: bytes, dtype: str, place: Any) -> Any:
        return jax.device_put(numpy.frombuffer(data, dtype), place)

    def move(self, array: Any, place: Any) -> Any:
        return jax.device_put(array, place)

    def place(self, kind: str, index: int | None) -> Any:
        devices = jax.local_devices(backend=kind)
        for device in devices:
            if index is None or device.local_hardware_id == index:
                return device
        raise ValueError(f"JAX has no {kind}:{index}; it has {devices}")

    def place_of(self, array: Any) -> Any:
        (device,) = array.sharding.device_set
        return device


FRAMEWORK = Jax()
