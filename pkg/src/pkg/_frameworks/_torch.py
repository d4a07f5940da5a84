"""PyTorch: its current stream, its caching allocator and its autograd."""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

from .._core import View, can_exchange, from_dlpack, from_exchange
from . import Framework

torch: Any = import_module("torch")

_forward_ad = import_module("torch.autograd.forward_ad")
_DTYPES = {name: getattr(torch, name) for name in ("float32", "float16", "bfloat16", "uint8")}
# The public way builds a Stream object, which costs as much as the rest of a call.
_current_stream = getattr(
    torch._C,
    "_cuda_getCurrentRawStream",
    lambda device: torch.cuda.current_stream(device).cuda_stream,
)


def _through_capsule(array: Any, owner: Any) -> View:
    return from_dlpack(torch.to_dlpack(array))


# Unlike Tensor.__dlpack__, neither way touches a stream, so both are safe during graph capture.
_api = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
_export: Callable[[Any, Any], View] = (
    functools.partial(from_exchange, _api) if can_exchange(_api) else _through_capsule
)


def _unusable(array: Any) -> Exception:
    if not (array.is_cuda or array.is_cpu) or (array.is_cuda and torch.version.hip):
        return ValueError(f"the tensor is on {array.device}; move it to the CPU or an NVIDIA GPU")
    return ValueError(
        "the tensor has no plain memory behind it: it is sparse, nested, quantised or inside "
        "torch.func, or its storage was freed or shrunk. Pass an ordinary dense tensor"
    )


class Linear(torch.autograd.Function):  # type: ignore[misc]
    """Gradients for x and the bias. The weights are a constant."""

    @staticmethod
    def forward(context: Any, x: Any, bias: Any, q: Any, product: Any) -> Any:
        context.q = q
        # Saved only so that autograd notices a change to them before the backward pass.
        parts = [part for part in (q.codes, q.scales) if isinstance(part, torch.Tensor)]
        context.save_for_backward(*(part for part in parts if not part.is_inference()))
        return product(x, q, bias)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        from .._operations import dequantize

        context.saved_tensors  # noqa: B018
        for_x = for_bias = None
        if context.needs_input_grad[0]:
            weights = torch.empty(context.q.shape, dtype=gradient.dtype, device=gradient.device)
            for_x = gradient @ dequantize(context.q, out=weights)
        if context.needs_input_grad[1]:
            for_bias = gradient.sum_to_size(gradient.shape[-1:])
        return for_x, for_bias, None, None


class Torch(Framework):
    name = "torch"

    def admit(self, kind: Any) -> None:
        if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise TypeError(f"a {kind.__name__} has no plain memory; pass an ordinary tensor")

    def view(self, array: Any) -> View:
        try:
            storage = array.untyped_storage()
            view = _export(array, storage)
            limit = storage.data_ptr() + storage.nbytes()
        except (RuntimeError, BufferError, ValueError) as error:
            raise _unusable(array) from error
        if view.end > limit and view.dense:
            raise _unusable(array)
        if array.is_neg():
            view.dense = False
        return view

    def view_new(self, array: Any) -> View:
        return _export(array, array)

    def dense(self, array: Any) -> Any:
        # Reapplying the strides checks them against the storage, which clone() does not.
        checked = array.detach().as_strided(array.shape, array.stride())
        return checked.clone(memory_format=torch.contiguous_format)

    def empty(self, shape: tuple[int, ...], dtype: str, like: Any) -> Any:
        # The quickest of the ways to say it, by a microsecond or two.
        return like.new_empty(*shape or ((),), dtype=_DTYPES[dtype])

    def stream(self, device: int) -> int:
        stream: int = _current_stream(device)
        return stream

    def prepare_out(self, array: Any) -> None:
        if array.requires_grad and torch.is_grad_enabled():
            raise ValueError("out requires a gradient; write into it under torch.no_grad()")
        if not array.is_inference():
            torch.autograd.graph.increment_version(array)

    def record_linear(self, x: Any, q: Any, bias: Any, product: Any) -> Any:
        wanted = x.requires_grad or getattr(bias, "requires_grad", False)
        if wanted and torch.is_grad_enabled():
            return Linear.apply(x, bias, q, product)
        if getattr(_forward_ad, "_current_level", 0) >= 0:
            tensors = (item for item in (x, bias) if isinstance(item, torch.Tensor))
            if any(_forward_ad.unpack_dual(item).tangent is not None for item in tensors):
                raise NotImplementedError("pkg.linear has no forward-mode gradient; use backward()")
        return None

    def flat(self, array: Any) -> Any:
        return array.detach().as_subclass(torch.Tensor).reshape(-1)

    def as_uint8(self, array: Any) -> Any:
        if not array.numel():  # view() refuses some empty tensors
            return self.empty((0,), "uint8", array)
        return self.flat(array).as_strided((array.numel(),), (1,)).view(torch.uint8)

    def to_bytes(self, array: Any) -> bytes:
        return self.view(array.detach().cpu()).tobytes()

    def from_bytes(self, data: bytes, dtype: str, place: Any) -> Any:
        if not data:
            return torch.empty(0, dtype=_DTYPES[dtype], device=place)
        return torch.frombuffer(bytearray(data), dtype=_DTYPES[dtype]).to(place)

    def move(self, array: Any, place: Any) -> Any:
        return array.to(place)

    def place(self, kind: str, index: int | None) -> Any:
        if kind == "cuda" and not torch.cuda.is_available():
            raise RuntimeError("PyTorch sees no CUDA GPU; run `python -m libpkg` to find out why")
        return torch.device(kind, index)


FRAMEWORK = Torch()
