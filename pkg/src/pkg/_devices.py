"""What a `device` argument means."""

import importlib.util
import re
import sys
from typing import Any

from ._frameworks import Framework, named

_GPU_FRAMEWORKS = ("cupy", "torch", "jax")


def resolve(device: Any, current: Framework) -> tuple[Framework, Any]:
    """The framework that will hold the arrays, and its own object for the device."""
    if isinstance(device, str):
        match = re.fullmatch(r"cpu|cuda(?::([0-9]+))?", device)
        if not match:
            raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")
        kind = "cpu" if device == "cpu" else "cuda"
        framework = _holder(kind, current)
        return framework, framework.place(kind, int(match[1]) if match[1] else None)
    for name, module, attribute in (
        ("torch", "torch", "device"),
        ("cupy", "cupy.cuda", "Device"),
        ("jax", "jax", "Device"),
    ):
        if isinstance(device, getattr(sys.modules.get(module), attribute, ())):
            return named(name), device
    raise TypeError(
        f"device must be 'cpu', 'cuda', 'cuda:N' or a PyTorch, CuPy or JAX device, not {device!r}"
    )


def _holder(kind: str, current: Framework) -> Framework:
    """The current framework, unless it has no arrays on that kind of device."""
    if (current.name, kind) == ("cupy", "cpu"):
        return named("numpy")
    if (current.name, kind) != ("numpy", "cuda"):
        return current
    imported = [name for name in _GPU_FRAMEWORKS if sys.modules.get(name)]
    for name in imported or filter(importlib.util.find_spec, _GPU_FRAMEWORKS):
        return named(name)
    raise RuntimeError("NumPy has no GPU arrays; install CuPy, PyTorch or JAX to hold them")
