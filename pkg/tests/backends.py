"""Each kind of array, made from and read back into NumPy. Frameworks are imported on demand."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np

GPU_NAMES = ("torch-cuda", "cupy", "jax-cuda")
NAMES = ("numpy", "torch-cpu", "jax-cpu", *GPU_NAMES)


@dataclass(frozen=True)
class Backend:
    name: str
    kind: type
    device: str
    put: Callable
    get: Callable
    address: Callable
    handle: object  # the framework's own object for the device

    @property
    def gpu(self):
        return self.device != "cpu"

    @property
    def mutable(self):
        return not self.name.startswith("jax")


@functools.cache
def get(name):
    device = "cuda:0" if name in GPU_NAMES else "cpu"
    if name == "numpy":
        return Backend(name, np.ndarray, device, np.array, np.array, lambda a: a.ctypes.data, "cpu")
    if name == "cupy":
        import cupy

        handle = cupy.cuda.Device(0)
        return Backend(name, cupy.ndarray, device, cupy.array, cupy.asnumpy, _pointer, handle)
    if name.startswith("jax"):
        import jax

        handle = jax.devices(name.removeprefix("jax-"))[0]
        address = lambda a: a.unsafe_buffer_pointer()  # noqa: E731
        put = lambda a: jax.device_put(np.array(a), handle)  # noqa: E731
        return Backend(name, jax.Array, device, put, np.array, address, handle)
    return _torch(name, device)


def _pointer(array):
    return array.data.ptr


def _torch(name, device):
    import torch

    def put(array):
        if array.dtype == ml_dtypes.bfloat16:
            return put(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(np.array(array)).to(device, copy=True)

    def get(tensor):
        if tensor.dtype == torch.bfloat16:
            return get(tensor.detach().view(torch.int16)).view(ml_dtypes.bfloat16)
        return tensor.detach().cpu().numpy().copy()

    return Backend(
        name, torch.Tensor, device, put, get, torch.Tensor.data_ptr, torch.device(device)
    )
