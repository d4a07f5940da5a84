"""The DLPack reader, on NumPy's capsules and on ones that no framework here would make."""

import ctypes
import struct
import sys

import numpy as np
import pytest

import pkg
from pkg import _core, _cudart, _frameworks

from .reference import normal

CUDA, ROCM = 2, 10
# Where the specification puts each field of a DLManagedTensorVersioned.
FIELDS = {"major": (0, "I"), "data": (32, "Q"), "device_type": (40, "i"), "lanes": (54, "H")}
FIELDS["byte_offset"] = (72, "Q")


def capsule(array, **changes):
    result = array.__dlpack__(max_version=(1, 0))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(result, b"dltensor_versioned")
    for field, value in changes.items():
        offset, code = FIELDS[field]
        ctypes.memmove(pointer + offset, struct.pack(code, value), struct.calcsize(code))
    return result


@pytest.mark.parametrize("export", [capsule, np.ndarray.__dlpack__])
@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "float64", "int8"])
def test_both_capsule_kinds_describe_what_numpy_does(export, dtype):
    base = np.zeros((4, 6), dtype)
    for array in (base, base.T, base[1:], base[:1, :3], base[:, :1], base[::-1], base[0, 0, ...]):
        view = _core.from_dlpack(export(array))
        assert (view.shape, view.count, view.device) == (array.shape, array.size, -1)
        assert (view.address, view.nbytes) == (array.ctypes.data, array.nbytes)
        assert view.dense == array.flags.c_contiguous
        assert view.dtype == (None if dtype in ("float64", "int8") else dtype)


def test_a_view_holds_the_array_and_then_lets_go():
    array = normal(8)
    before = sys.getrefcount(array)
    view = _core.from_dlpack(capsule(array))
    assert sys.getrefcount(array) == before + 1
    del view
    assert sys.getrefcount(array) == before


def test_offset_and_lanes():
    array = normal(8)
    assert _core.from_dlpack(capsule(array[:4], byte_offset=16)).tobytes() == array[4:].tobytes()
    assert not _core.from_dlpack(capsule(array[:4], byte_offset=2)).dense
    assert _core.from_dlpack(capsule(array, lanes=2)).dtype is None


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"major": 2}, BufferError, "DLPack 2"),
        ({"device_type": ROCM}, ValueError, "device type 10"),
        ({"data": 0, "byte_offset": 64}, ValueError, "no memory"),
    ],
)
def test_capsules_that_are_refused(change, error, message):
    with pytest.raises(error, match=message):
        _core.from_dlpack(capsule(normal(8), **change))


def test_the_read_only_flag_is_obeyed():
    q, out = pkg.quantize(normal(8)), normal(8)
    out.flags.writeable = False
    views = [_core.from_dlpack(capsule(array)) for array in (q.codes, q.scales, out)]
    with pytest.raises(ValueError, match="read-only"):
        _core.dequantize(*views, "nf4", 64, 0)


def test_gpu_memory_is_never_read_by_the_host():
    with pytest.raises(ValueError, match="CPU array"):
        _core.from_dlpack(capsule(normal(8), device_type=CUDA)).tobytes()


def test_a_gpu_array_on_the_cpu_variant(monkeypatch):
    class OnGpu(np.ndarray):
        pass

    class Claiming(type(_frameworks.named("numpy"))):
        def view(self, array):
            return _core.from_dlpack(capsule(array, device_type=CUDA))

    monkeypatch.setitem(_frameworks._by_type, OnGpu, Claiming())
    monkeypatch.setattr(_cudart, "VARIANT", "cpu")
    with pytest.raises(RuntimeError, match=r"this is pkg-cpu.*python -m libpkg"):
        pkg.quantize(normal(8).view(OnGpu))
