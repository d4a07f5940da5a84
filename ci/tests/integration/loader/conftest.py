import pytest

from support import run
from support.loading import compile_library, venv_with, wheels_of


@pytest.fixture
def venv(tmp_path):
    """The cu12 pair, for a test to damage."""
    return venv_with(tmp_path / "venv", *wheels_of("cu12"))


@pytest.fixture(scope="session")
def healthy(tmp_path_factory):
    """The cu12 pair and NumPy, shared by the tests that change nothing."""
    return venv_with(tmp_path_factory.mktemp("healthy"), *wheels_of("cu12")).install("numpy")


@pytest.fixture(scope="session")
def healthy_cpu(tmp_path_factory):
    return venv_with(tmp_path_factory.mktemp("healthy-cpu"), *wheels_of("cpu"))


@pytest.fixture
def impostor(tmp_path):
    """Makes a library that ends the process if it is ever loaded."""

    def make(relative):
        source = "#include <stdlib.h>\n__attribute__((constructor)) void f(void) { abort(); }"
        return compile_library(tmp_path / relative, source)

    return make


@pytest.fixture
def driver(tmp_path, request):
    """Makes fake_driver.c, with macros, the driver of a child: returns the environment."""

    def make(version="580.65.06", **macros):
        file = tmp_path / "driver" / f"libcuda.so.{version}"
        file.parent.mkdir()
        defines = [f"-D{name}={value}" for name, value in macros.items()]
        source = request.path.with_name("fake_driver.c")
        run("cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", *defines, source, "-o", file)
        file.with_name("libcuda.so.1").symlink_to(file.name)
        return {"LD_LIBRARY_PATH": file.parent}

    return make
