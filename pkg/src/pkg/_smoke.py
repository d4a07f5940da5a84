"""The check that the doctor and `splitwheel verify` run. It needs NumPy and nothing else."""

import contextlib
import ctypes
from importlib import import_module
from typing import Any

import libpkg

from . import _cudart, dequantize, get_num_threads, linear, quantize

get_num_threads()  # refuses a bad PKG_NUM_THREADS, which the doctor must see even without NumPy
numpy: Any = import_module("numpy")

# A few values of each table, with their codes.
_KNOWN = {
    "nf4": {-1.0: 0, -0.18477343022823334: 5, 0.0: 7, 0.5626170039176941: 13, 1.0: 15},
    "fp4": {0.0: 0, 1.0: 3, 0.25: 7, -0.5: 13, -1.0: 11},
}
_ROWS, _OUT, _IN, _BLOCK = 3, 48, 256, 64
_TO_DEVICE, _TO_HOST = 1, 2


def main(*, gpu: bool) -> None:
    """Raise if any operation gives a wrong value, on the CPU and, if asked, on the first GPU."""
    random = numpy.random.default_rng(0)
    for index, (format, known) in enumerate(_KNOWN.items()):
        # Table entries times a power of two survive the round trip exactly.
        picks = random.integers(len(known), size=(_OUT * _IN // _BLOCK, _BLOCK))
        picks[:, 0] = list(known).index(1.0)
        scales = (2.0 ** random.integers(-2, 3, size=len(picks))).astype("float32")
        w = (numpy.array(list(known), "float32")[picks] * scales[:, None]).reshape(_OUT, _IN)
        nibbles = numpy.array(list(known.values()), "uint8")[picks].reshape(-1)
        codes = nibbles[0::2] << 4 | nibbles[1::2]
        x = random.standard_normal((_ROWS, _IN)).astype("float32")
        expected = (codes, scales, w, x.astype("float64") @ w.T)

        q = quantize(w, format, _BLOCK)
        _compare(f"{format} on the CPU", (q.codes, q.scales, dequantize(q), linear(x, q)), expected)
        if gpu:
            _compare(f"{format} on the GPU", _on_gpu(index, w, x, expected), expected)


def _compare(where: str, results: tuple[Any, ...], expected: tuple[Any, ...]) -> None:
    tolerances = {"codes": 0, "scales": 0, "dequantised values": 0, "products": 2e-3}
    for (what, tolerance), got, want in zip(tolerances.items(), results, expected, strict=True):
        if got.shape != want.shape or not numpy.allclose(got, want, rtol=0, atol=tolerance):
            raise AssertionError(f"wrong {what} for {where}: {got} instead of {want}")


def _on_gpu(format: int, w: Any, x: Any, expected: tuple[Any, ...]) -> tuple[Any, ...]:
    """With no GPU framework to hold arrays, this calls the C API on memory from cudaMalloc."""
    library = libpkg.load_library()
    int64, size = ctypes.c_int64, ctypes.c_size_t
    float32 = device = 0

    def call(function: str, *arguments: object) -> None:
        if library[function](*arguments):
            last_error = library["pkg_last_error"]
            last_error.restype = ctypes.c_char_p
            raise RuntimeError(f"{function} failed: {last_error().decode()}")

    call("pkg_device_count", ctypes.byref(ctypes.c_int32()))  # says why, if there is no GPU
    results = [numpy.zeros_like(array) for array in expected[:3]]
    results.append(numpy.zeros((_ROWS, _OUT), "float32"))
    with contextlib.ExitStack() as stack:

        def upload(array: Any) -> ctypes.c_void_p:
            pointer = ctypes.c_void_p()
            _cudart.call("cudaMalloc", ctypes.byref(pointer), size(array.nbytes))
            stack.callback(_cudart.call, "cudaFree", pointer)
            _cudart.call("cudaMemcpy", pointer, array.ctypes, size(array.nbytes), _TO_DEVICE)
            return pointer

        codes, scales, decoded, y = pointers = [upload(array) for array in results]
        count, blocks, where = int64(w.size), (format, int64(_BLOCK)), (device, None)
        call("pkg_quantize", upload(w), float32, count, *blocks, codes, scales, *where)
        call("pkg_dequantize", codes, scales, count, *blocks, decoded, float32, *where)
        operands = (upload(x), codes, scales, None, y, float32)
        call(
            "pkg_linear", *operands, *map(int64, (_ROWS, _OUT, _IN)), *blocks, None, int64(), *where
        )
        for array, pointer in zip(results, pointers, strict=True):
            _cudart.call("cudaMemcpy", array.ctypes, pointer, size(array.nbytes), _TO_HOST)
    return tuple(results)
