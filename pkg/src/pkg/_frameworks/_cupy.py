"""CuPy: its current stream and its memory pool."""

from importlib import import_module
from typing import Any

from .._core import View, from_dlpack
from . import Framework
from ._numpy import dtype_named

cupy: Any = import_module("cupy")

_get_device = cupy.cuda.runtime.getDevice
_get_stream = cupy.cuda.get_current_stream


class CuPy(Framework):
    name = "cupy"

    def view(self, array: Any) -> View:
        if array.data.device_id != _get_device():
            with array.device:  # CuPy exports only from the current device
                return self.view(array)
        bfloat16 = array.dtype.type.__name__ == "bfloat16"
        exported = array.view("uint16") if bfloat16 else array
        # -1: no synchronisation, as the work goes on CuPy's own stream.
        view = from_dlpack(exported.__dlpack__(stream=-1), bfloat16)
        view.device = array.data.device_id  # DLPack puts all managed memory on device 0
        # DLPack counts strides in elements, so an unaligned stride would be rounded unseen.
        if not array.flags.c_contiguous:
            view.dense = False
        if not array.dtype.isnative:
            raise TypeError("CuPy cannot compute on byte-swapped arrays; convert it in NumPy first")
        return view

    def dense(self, array: Any) -> Any:
        with array.device:
            if not any(offset % array.itemsize for offset in (array.data.ptr, *array.strides)):
                return array.copy(order="C")
            # CuPy's own copy would fault on unaligned elements, so this copies single bytes.
            shape, strides = (*array.shape, array.itemsize), (*array.strides, 1)
            data = cupy.ndarray(shape, "uint8", array.data, strides).copy(order="C")
            return cupy.ndarray(array.shape, array.dtype, data.data)

    def empty(self, shape: tuple[int, ...], dtype: str, like: Any) -> Any:
        if like.data.device_id == _get_device():
            return cupy.empty(shape, dtype_named(dtype))
        with like.device:
            return cupy.empty(shape, dtype_named(dtype))

    def stream(self, device: int) -> int:
        stream: int = _get_stream(device).ptr
        return stream

    def to_bytes(self, array: Any) -> bytes:
        data: bytes = array.get().tobytes()
        return data

    def from_bytes(self, data: bytes, dtype: str, place: Any) -> Any:
        with place:
            return cupy.array(import_module("numpy").frombuffer(data, dtype))

    def move(self, array: Any, place: Any) -> Any:
        if array.device == place:
            return array
        return self.from_bytes(self.to_bytes(array), array.dtype.name, place)

    def place(self, kind: str, index: int | None) -> Any:
        return cupy.cuda.Device(index)


FRAMEWORK = CuPy()
