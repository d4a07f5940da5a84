"""The private names of PyTorch that keep a call short. Any of them may go in a later release."""

from importlib import import_module
from typing import Any

torch: Any = import_module("torch")
_forward_ad = import_module("torch.autograd.forward_ad")


def _never() -> bool:
    return False


is_tracing = getattr(torch._C, "_is_tracing", _never)
dispatch_modes = getattr(torch._C, "_len_torch_dispatch_stack", _never)
# Without these two, nothing says whether PyTorch is watching, so every call takes the operators.
COMPLETE = _never not in (is_tracing, dispatch_modes)

# It only serves to word an error that PyTorch would raise anyway.
in_functorch = getattr(torch._C, "_are_functorch_transforms_active", _never)

# The public way builds a Stream object, which costs as much as the rest of a call.
current_stream = getattr(
    torch._C,
    "_cuda_getCurrentRawStream",
    lambda device: torch.cuda.current_stream(device).cuda_stream,
)


def in_forward_ad() -> bool:
    """Whether tensors may carry tangents."""
    return getattr(_forward_ad, "_current_level", 0) >= 0
