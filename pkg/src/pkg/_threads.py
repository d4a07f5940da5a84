"""How many threads a call on the CPU may use."""

import operator
import sys

from . import _core

_MOST = 1024


def set_num_threads(count: int | None) -> None:
    """Use at most `count` threads, from 1 to 1024, for each call on the CPU in this process.

    None restores the default: PKG_NUM_THREADS, or else PyTorch's count if PyTorch is imported, or
    else OMP_NUM_THREADS, or else the CPUs that the process may use.
    """
    if count is not None:
        try:
            count = operator.index(count)
        except TypeError:
            raise TypeError(f"count must be an integer or None, not {count!r}") from None
        if not 1 <= count <= _MOST:
            raise ValueError(f"count must be from 1 to {_MOST}, or None, not {count}")
    _core.set_threads(count or 0)


def get_num_threads() -> int:
    """How many threads a call on the CPU may use now."""
    follow_torch()
    return _core.threads()


def follow_torch() -> None:
    """PyTorch does not announce a change of its count, so this precedes every call on the CPU."""
    if count := getattr(sys.modules.get("torch"), "get_num_threads", None):
        _core.suggest_threads(count())
