"""libpkg's C ABI and a little of cudart, through ctypes, over NumPy arrays."""

import ctypes
from contextlib import contextmanager
from ctypes import byref, c_int32, c_int64, c_size_t, c_void_p

import numpy as np

FLOAT32, FLOAT16, BFLOAT16 = DTYPES = range(3)
NF4, FP4 = FORMATS = range(2)
CPU, GPU = -1, 0
POISON = 0xFF  # a NaN in every type


def encode(values, dtype):
    """The bits of `values` in `dtype`; bfloat16 is truncated, which is enough for test data."""
    values = np.asarray(values, np.float32)
    if dtype == FLOAT16:
        with np.errstate(over="ignore"):
            return values.astype(np.float16).view(np.uint16)
    bits = values.view(np.uint32)
    return bits if dtype == FLOAT32 else (bits >> 16).astype(np.uint16)


def decode(bits, dtype):
    if dtype == BFLOAT16:
        bits = bits.astype(np.uint32) << 16
    return bits.view(np.float16 if dtype == FLOAT16 else np.float32).astype(np.float64)


class Library:
    def __init__(self, handle):
        # dlsym also searches a library's dependencies, so this finds the cudart that libpkg uses.
        self.handle = handle
        handle.pkg_last_error.restype = ctypes.c_char_p
        self.stream = c_void_p()
        self.call("pkg_device_count", byref(c_int32()))
        self.cuda("cudaStreamCreate", byref(self.stream))

    def call(self, name, *arguments):
        if status := getattr(self.handle, name)(*arguments):
            raise RuntimeError(f"{name}: status {status}: {self.handle.pkg_last_error().decode()}")

    def cuda(self, name, *arguments):
        if error := getattr(self.handle, name)(*arguments):
            raise RuntimeError(f"{name}: CUDA error {error}")

    @contextmanager
    def buffers(self, device, inputs, outputs, *, skew=False):
        """Pointers on `device` to the arrays; `outputs` start as poison and are filled on exit.

        Each array ends where its allocation does, so that compute-sanitizer sees any overrun.
        `skew` starts it one element in, which breaks every wider alignment.
        """
        for array in outputs:
            array.view(np.uint8)[...] = POISON
        arrays = [*inputs, *outputs]
        if device == CPU:
            yield [c_void_p(array.ctypes.data) for array in arrays]
            return
        bases, pointers = [], []
        for array in arrays:
            lead = array.itemsize if skew else 0
            base = c_void_p()
            self.cuda("cudaMalloc", byref(base), c_size_t(max(lead + array.nbytes, 1)))
            bases.append(base)
            pointers.append(c_void_p(base.value + lead))
            self.copy(pointers[-1], c_void_p(array.ctypes.data), array.nbytes)
        yield pointers
        for array, pointer in zip(outputs, pointers[len(inputs) :], strict=True):
            self.copy(c_void_p(array.ctypes.data), pointer, array.nbytes)
        for base in bases:
            self.cuda("cudaFree", base)

    def copy(self, target, source, size):
        by_address = 4
        self.cuda("cudaMemcpy", target, source, c_size_t(size), by_address)

    @contextmanager
    def captured(self):
        """Records the body in a graph, and runs that. Capture fails on allocation or a wait."""
        graph, executable, strictest = c_void_p(), c_void_p(), 0
        self.cuda("cudaStreamBeginCapture", self.stream, strictest)
        yield
        self.cuda("cudaStreamEndCapture", self.stream, byref(graph))
        # The trailing zeros suit both CUDA 11's signature and the later one.
        self.cuda("cudaGraphInstantiate", byref(executable), graph, None, None, None)
        self.cuda("cudaGraphLaunch", executable, self.stream)
        self.cuda("cudaStreamSynchronize", self.stream)
        self.cuda("cudaGraphExecDestroy", executable)
        self.cuda("cudaGraphDestroy", graph)

    def run(self, name, device, *arguments, graph=False):
        if graph:
            with self.captured():
                self.call(name, *arguments, device, self.stream)
        else:
            self.call(name, *arguments, device, self.stream)

    def quantize(self, device, bits, dtype, format, block, *, skew=False, graph=False):
        codes = np.empty(-(-bits.size // 2), np.uint8)
        scales = np.empty(-(-bits.size // block), np.uint32)
        with self.buffers(device, [bits], [codes, scales], skew=skew) as (values, *outputs):
            sizes = c_int64(bits.size), format, c_int64(block)
            self.run("pkg_quantize", device, values, dtype, *sizes, *outputs, graph=graph)
        return codes, scales

    def dequantize(self, device, weights, count, dtype, format, block, *, skew=False, graph=False):
        bits = encode(np.zeros(count), dtype)
        with self.buffers(device, weights, [bits], skew=skew) as (*inputs, values):
            sizes = c_int64(count), format, c_int64(block)
            self.run("pkg_dequantize", device, *inputs, *sizes, values, dtype, graph=graph)
        return bits

    def workspace_size(self, dtype, shape, block):
        size = c_int64()
        sizes = map(c_int64, (*shape, block))
        self.call("pkg_linear_workspace_size", dtype, *sizes, GPU, byref(size))
        return size.value

    def linear(self, x, weights, bias, shape, dtype, format, block, *, workspace, skew, graph):
        y = np.empty(shape[:2], x.dtype)
        inputs = [x, *weights, x[:0] if bias is None else bias, np.empty(workspace, np.uint8)]
        with self.buffers(GPU, inputs, [y], skew=skew) as (*operands, b, scratch, out):
            self.run(
                "pkg_linear",
                GPU,
                *(*operands, None if bias is None else b, out, dtype),
                *(*map(c_int64, shape), format, c_int64(block)),
                *(scratch if workspace else None, c_int64(workspace)),
                graph=graph,
            )
        return y
