"""NumPy, through the buffer protocol: its DLPack export refuses bfloat16 and byte-swapped data."""

from importlib import import_module
from typing import Any

from .._core import View, from_buffer
from . import Framework

numpy: Any = import_module("numpy")

_NAMES = {numpy.float32: "float32", numpy.float16: "float16", numpy.uint8: "uint8"}


def dtype_named(name: str) -> Any:
    if name != "bfloat16":
        return name
    try:
        return import_module("ml_dtypes").bfloat16
    except ImportError:
        raise TypeError(
            "NumPy has no bfloat16 of its own: `pip install ml_dtypes`, or pass dtype='float32'"
        ) from None


class NumPy(Framework):
    name = "numpy"

    def admit(self, kind: type) -> None:
        if hasattr(kind, "filled") and hasattr(kind, "mask"):
            raise TypeError("a masked array's mask would be ignored; pass array.filled(0)")

    def view(self, array: Any) -> View:
        dtype = array.dtype
        name = _NAMES.get(dtype.type)
        if name is None and dtype.type.__name__ == "bfloat16":
            name = "bfloat16"
        view = from_buffer(array, name)
        if not dtype.isnative:
            view.dense = False
        return view

    def dense(self, array: Any) -> Any:
        return numpy.array(array, dtype=array.dtype.newbyteorder("="), order="C")

    def empty(self, shape: tuple[int, ...], dtype: str, like: Any) -> Any:
        return numpy.empty(shape, dtype_named(dtype))

    def flat(self, array: Any) -> Any:
        return numpy.asarray(array).reshape(-1)  # a numpy.matrix would stay two-dimensional

    def as_uint8(self, array: Any) -> Any:
        return self.flat(array).view("uint8")

    def to_bytes(self, array: Any) -> bytes:
        return self.view(array).tobytes()

    def from_bytes(self, data: bytes, dtype: str, place: Any) -> Any:
        return numpy.frombuffer(data, dtype).copy()

    def move(self, array: Any, place: Any) -> Any:
        return array

    def place(self, kind: str, index: int | None) -> Any:
        return "cpu"

    def place_of(self, array: Any) -> Any:
        return "cpu"


FRAMEWORK = NumPy()
