import os

import pytest

from . import backends

# JAX must leave GPU memory for the other frameworks, and sharding needs two devices.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")


def pytest_configure(config):
    config.addinivalue_line("markers", "posix: left out on Windows")


def pytest_collection_modifyitems(config, items):
    if os.name != "posix":
        left_out = [item for item in items if item.get_closest_marker("posix")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


def _each(*names):
    def tier(name):
        return () if name == "numpy" else pytest.mark.slow if "cpu" in name else pytest.mark.gpu

    params = [pytest.param(name, marks=tier(name)) for name in names]
    return pytest.fixture(scope="session", params=params)


@_each(*backends.NAMES)
def backend(request):
    return backends.get(request.param)


@_each("torch-cpu", "torch-cuda")
def on_torch(request):
    return backends.get(request.param)


@_each("jax-cpu", "jax-cuda")
def on_jax(request):
    return backends.get(request.param)


@pytest.fixture
def one_torch_thread():
    """On a busy machine, OpenMP's threads spin for each other at every step of a whole model."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
