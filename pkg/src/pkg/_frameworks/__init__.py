"""One adapter for each kind of array. An adapter is imported when its first array is seen."""

import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from .._core import View


class Framework(ABC):
    """What pkg needs from an array library. A device is a CUDA ordinal, or -1 for the CPU."""

    name: str
    # False where pkg cannot queue work on the framework's own stream, and so has to wait for it.
    shares_stream = True
    # Set by a framework that records gradients: the differentiable product, or None if none is due.
    record_linear: Callable[..., Any] | None = None

    def admit(self, kind: type) -> None:  # noqa: B027
        """Raise TypeError for a subclass whose memory does not hold its values."""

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

    def move(self, array: Any, place: Any) -> Any:
        """A one-dimensional array of this framework, at `place`."""
        return self.from_bytes(self.to_bytes(array), str(array.dtype), place)

    @abstractmethod
    def place(self, kind: str, index: int | None) -> Any:
        """The framework's own object for "cpu" or "cuda"; no index means the current GPU."""

    def place_of(self, array: Any) -> Any:
        return array.device


_ARRAY_TYPES = {"numpy": "ndarray", "torch": "Tensor", "cupy": "ndarray", "jax": "Array"}
_by_type: dict[type, Framework] = {}


def named(name: str) -> Framework:
    framework: Framework = importlib.import_module(f"{__name__}._{name}").FRAMEWORK
    return framework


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


def borrow(array: object, label: str) -> tuple[Framework, View]:
    """An input's framework and its dense memory: a copy only if its layout needs one."""
    framework = _by_type.get(type(array)) or _identify(array, label)
    view = framework.view(array)
    if not view.dense and view.dtype:
        view = framework.view(framework.dense(array))
    return framework, view
