"""What `Linear.weight` is."""

from collections.abc import Callable
from typing import Any

import torch

from .._operations import dequantize
from .._quantized import Quantized

_Tensor = torch.Tensor
_DESCRIPTIONS = {
    *(_Tensor.size, _Tensor.dim, _Tensor.numel, _Tensor.is_floating_point, _Tensor.__len__),
    *(
        getattr(_Tensor, name).__get__
        for name in ("dtype", "device", "shape", "ndim", "requires_grad", "is_cuda", "is_meta")
    ),
}
_ALIASES = {_Tensor.data.__get__, _Tensor.detach}
_WRITES = {"__set__", "__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__"}


class DenseWeight(torch.Tensor):  # type: ignore[misc]
    """A read-only tensor that is decoded only when its values are used.

    Models look at a layer's weight in their forward pass: most for its type or device, which must
    cost nothing, and a few to compute with it, which must still be right.
    """

    _quantized: Quantized

    @classmethod
    def of(cls, q: Quantized) -> "DenseWeight":
        # Code that gets round __torch_function__ finds NaN, which cannot pass for weights.
        filler = q.codes.new_full((), torch.nan, dtype=getattr(torch, q.dtype))
        weight: DenseWeight = filler.expand(q.shape).as_subclass(cls)
        weight._quantized = q
        return weight

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in _DESCRIPTIONS:
            return super().__torch_function__(function, (cls,), args, kwargs)
        if function in _ALIASES:
            return args[0]
        name = getattr(function, "__name__", "")
        in_place = name in _WRITES or (name.endswith("_") and not name.endswith("__"))
        first = args[0] if args else kwargs.get("tensor")  # torch.nn.init passes it by name
        if isinstance(first if in_place else kwargs.get("out"), cls):
            raise RuntimeError(
                "the weight of a pkg.torch.Linear is read-only; change the dense layer before it "
                "is quantised, or make a new one with Linear.from_linear"
            )
        return function(*_decoded(args), **{key: _decoded(value) for key, value in kwargs.items()})


def _decoded(argument: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(_decoded, argument))
    return dequantize(argument._quantized) if isinstance(argument, DenseWeight) else argument
