import pytest

from support import native


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """The cpu variant and its test drivers, by this machine's compiler."""
    return native.build(tmp_path_factory.mktemp("native"), PKG_TESTS="ON")


@pytest.fixture(scope="session")
def driver(build):
    return native.Driver(build / "driver")


@pytest.fixture(scope="session")
def scalar_digest(driver):
    """Of all that the scalar path quantises and dequantises. Every path anywhere must match it."""
    return driver.report("codec", PKG_CPU_PATH="scalar")["digest"]
