"""Whether operands fit together. `dtype` is always a name, or None for a type pkg cannot use."""

from typing import Any

from ._arguments import FLOATS, device_name

Shape = tuple[int, ...]


def floats(label: str, array: Any, dtype: str | None) -> str:
    if dtype is None or dtype not in FLOATS:
        raise TypeError(
            f"{label} must be float32, float16 or bfloat16, not {array.dtype}; convert it first"
        )
    return dtype


def product(x_shape: Shape, q_shape: Shape) -> None:
    if len(q_shape) != 2:
        raise ValueError(f"q must have shape (out_features, in_features), not {q_shape}")
    if not x_shape or x_shape[-1] != q_shape[1]:
        raise ValueError(
            f"x has shape {x_shape}, but q of shape {q_shape} needs (..., {q_shape[1]}). Weights "
            "stored as (in_features, out_features) must be transposed before they are quantised"
        )


def bias(array: Any, dtype: str | None, shape: Shape, x_dtype: str, out_features: int) -> None:
    if dtype != x_dtype:
        raise TypeError(f"bias is {array.dtype} but x is {x_dtype}; convert bias to {x_dtype}")
    if shape != (out_features,):
        raise ValueError(f"bias must have shape ({out_features},), not {shape}")


def apart(label: str, device: int, q_device: int) -> ValueError:
    here, there = device_name(device), device_name(q_device)
    return ValueError(f"{label} is on {here} but q is on {there}; move it, or use q.to({here!r})")


def no_gradient() -> ValueError:
    return ValueError("pkg gives no gradient for scales; detach them, or stop their gradient")


def mixed(framework: str) -> TypeError:
    return TypeError(
        f"when {framework} traces a call or records its gradient, q and bias must hold "
        f"{framework} arrays too; convert q beforehand with q.to(x.device)"
    )
