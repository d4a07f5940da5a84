"""One adapter for each kind of array. An adapter is imported when its first array is seen."""

import contextlib
import importlib
import re
import sys
import threading
from abc import ABC, abstractmethod
from typing import Any

from .._core import View


class Framework(ABC):
    """What pkg needs from an array library. A device is a CUDA ordinal, or -1 for the CPU."""

    name: str
    # False where a direct call cannot use the framework's own stream, and so has to wait.
    shares_stream = True

    def admit(self, kind: type) -> None:  # noqa: B027
        """Raise TypeError for a subclass whose memory does not hold its values."""

    def recorder(self, array: Any, *others: Any) -> Any:
        """The operations to use in place of the direct ones, if the framework must see the call.

        That is so while it traces, compiles or records gradients. The answer is None, or a module
        with quantize, dequantize and linear.
        """
        return None

    def borrow(self, array: Any) -> View:
        """An input's dense memory: a copy only if its layout needs one."""
        view = self.view(array)
        return view if view.dense or not view.dtype else self.view(self.dense(array))

    @abstractmethod
    def view(self, array: Any) -> View:
        """The array's memory, not copied."""

    @abstractmethod
    def dense(self, array: Any) -> Any:
        """A copy whose view is dense."""

    @abstractmethod
    def empty(self, shape: tuple[int, ...], dtype: str, like: Any) -> Any:
        """A new array beside `like`, from the framework's allocator."""

    def view_new(self, array: Any) -> View:
        """The memory of an array straight from `empty`, which needs fewer checks."""
        return self.view(array)

    def stream(self, device: int) -> int:
        """The stream that work on this GPU must be queued on."""
        return 0

    def prepare_out(self, array: Any) -> None:  # noqa: B027
        """Get ready for a write into a user's array, or refuse it."""

    def flat(self, array: Any) -> Any:
        """The values in one dimension, outside any gradient graph."""
        return array.reshape(-1)

    def as_uint8(self, array: Any) -> Any:
        """The bytes of a dense array, in one dimension."""
        return array.reshape(-1).view("uint8")

    @abstractmethod
    def to_bytes(self, array: Any) -> bytes:
        """The bytes of a dense array, copied to the host."""

    @abstractmethod
    def from_bytes(self, data: bytes, dtype: str, place: Any) -> Any:
        """A new one-dimensional array. `place` is a value from `place()` or `place_of()`."""

    @abstractmethod
    def move(self, array: Any, place: Any) -> Any:
        """A one-dimensional array of this framework, at `place`."""

    @abstractmethod
    def place(self, kind: str, index: int | None) -> Any:
        """The framework's own object for "cpu" or "cuda"; no index means the current GPU."""

    def place_of(self, array: Any) -> Any:
        return array.device


_ARRAY_TYPES = {"numpy": "ndarray", "torch": "Tensor", "cupy": "ndarray", "jax": "Array"}
_OLDEST = {"torch": ("PyTorch", (2, 4)), "jax": ("JAX", (0, 4, 25))}
_by_name: dict[str, Framework] = {}
_by_type: dict[type, Framework] = {}
_failures: dict[str, Exception] = {}
# An import's own lock is not enough: after a failure, the threads that waited would try again.
_loading = {name: threading.RLock() for name in _ARRAY_TYPES}


def named(name: str) -> Framework:
    if name not in _by_name:
        with _loading[name]:
            _by_name[name] = _load(name)
    return _by_name[name]


def prepare_imported() -> None:
    """A saved PyTorch trace needs our operators before it has made a tensor."""
    if sys.modules.get("torch"):
        with contextlib.suppress(Exception):  # whoever passes a tensor gets the error
            named("torch")


def _load(name: str) -> Framework:
    version = str(importlib.import_module(name).__version__)
    title, oldest = _OLDEST.get(name, (name, ()))
    if tuple(map(int, re.findall(r"\d+", version)[:3])) < oldest:
        raise RuntimeError(
            f"pkg needs {title} {'.'.join(map(str, oldest))} or later, and this is {version}; "
            f"upgrade {title}, or pass NumPy or CuPy arrays"
        )
    if name not in _failures:  # a second try would trip over what the first has registered
        try:
            framework: Framework = importlib.import_module(f"{__name__}._{name}").FRAMEWORK
            return framework
        except Exception as error:
            _failures[name] = error
    raise RuntimeError(
        f"pkg cannot work with {title} {version}: {_failures[name]!r}. Upgrade pkg, or go back to "
        f"an earlier {title}"
    ) from _failures[name]


def _identify(array: object, label: str) -> Framework:
    for name, attribute in _ARRAY_TYPES.items():
        if isinstance(array, getattr(sys.modules.get(name), attribute, ())):
            framework = named(name)
            framework.admit(type(array))
            _by_type[type(array)] = framework
            return framework
    raise TypeError(
        f"{label} must be a NumPy, PyTorch, CuPy or JAX array, not {type(array).__name__}; "
        "convert it with your framework's asarray or from_dlpack"
    )


def framework_of(array: object, label: str) -> Framework:
    return _by_type.get(type(array)) or _identify(array, label)
