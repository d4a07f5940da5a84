"""Checks of the arguments that are not arrays."""

import operator
from collections.abc import Iterable
from typing import Any

CPU = -1
FLOATS = ("float32", "float16", "bfloat16")
FORMATS = ("nf4", "fp4")
BLOCK_SIZES = tuple(1 << power for power in range(5, 13))
_LARGEST = 2**62


def format_name(format: object) -> str:
    if not isinstance(format, str) or format not in FORMATS:
        raise ValueError(f"format must be 'nf4' or 'fp4', not {format!r}")
    return format


def block_size(size: Any) -> int:
    try:
        value = operator.index(size)
    except TypeError:
        raise TypeError(f"block_size must be an integer, not {size!r}") from None
    if value not in BLOCK_SIZES:
        raise ValueError(f"block_size must be a power of two from 32 to 4096, not {value}")
    return value


def shape(dimensions: Iterable[int]) -> tuple[int, ...]:
    try:
        result = tuple(map(operator.index, dimensions))
    except TypeError:
        raise TypeError(f"shape must be a sequence of integers, not {dimensions!r}") from None
    extent = 1
    for size in result:
        extent *= size or 1
        if size < 0 or extent > _LARGEST:
            raise ValueError(f"shape {result} has a negative size or is too large for any array")
    return result


def dtype_name(dtype: object) -> str:
    """The name of a float type, given as a name or as any framework's dtype or scalar type."""
    name = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    if name not in FLOATS:
        raise TypeError(f"dtype must be float32, float16 or bfloat16, not {dtype!r}")
    return name


def device_name(device: int) -> str:
    return "cpu" if device == CPU else f"cuda:{device}"
