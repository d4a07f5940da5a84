"""The native suites under sanitizers, and on processors and systems that this machine is not."""

import json
import platform
import shutil
from pathlib import Path

import pytest

from splitwheel import toolkit
from splitwheel.verify import hosts
from splitwheel_backend.model import platforms
from support import native, wine

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        platform.machine() != "x86_64", reason="the emulators are set up for x86-64"
    ),
]

THREADS = {"PKG_NUM_THREADS": "3"}


@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_sanitizers_find_nothing(tmp_path, sanitizers):
    defines = {"PKG_TESTS": "ON", "PKG_SANITIZE": sanitizers, "CMAKE_CXX_FLAGS_RELEASE": "-O1"}
    # Without address randomisation, too much of which breaks GCC 12's sanitizers.
    driver = native.Driver(native.build(tmp_path, **defines) / "driver", ("setarch", "-R"))
    runtime = b"libtsan" if sanitizers == "thread" else b"libasan"
    assert runtime in (tmp_path / "libpkg.so.0").read_bytes()
    assert driver.run("arguments", "wrapper").stderr == ""
    suites = ("threads", "linear") if sanitizers == "thread" else ("threads", "linear", "codec")
    for path in native.paths_of_this_cpu():
        assert driver.run(*suites, PKG_CPU_PATH=path, **THREADS).stderr == ""


def test_avx512_and_amx_over_simde(tmp_path, scalar_digest):
    if not Path("/usr/include/simde").is_dir():
        pytest.skip("SIMDe is not installed (Debian's package: libsimde-dev)")
    build = native.build(tmp_path, PKG_TESTS="ON", PKG_EMULATE_AVX512="ON")
    driver = native.Driver(build / "driver_simde")
    with_tiles = driver.report("linear", "threads", **THREADS)
    assert with_tiles["path"] == "avx512"
    assert driver.report("linear", PKG_NUM_THREADS="1")["digest"] == with_tiles["digest"]
    assert driver.report("linear", PKG_AMX="0")["digest"] != with_tiles["digest"]
    assert driver.report("codec")["digest"] == scalar_digest


def emulated_x86(build, cpu):
    qemu = shutil.which("qemu-x86_64-static") or shutil.which("qemu-x86_64")
    if qemu is None:
        pytest.skip("qemu-x86_64 is not on PATH (Debian's package: qemu-user-static)")
    return native.Driver(build / "driver", (qemu, "-cpu", cpu))


def test_baseline_x86_64(build, scalar_digest):
    driver = emulated_x86(build, "qemu64")
    assert driver.report("arguments", "linear", **THREADS)["path"] == "scalar"
    assert driver.report("codec")["digest"] == scalar_digest
    assert "this CPU cannot run" in driver.run(PKG_CPU_PATH="avx2", check=False).stderr


@pytest.mark.parametrize(
    ("cpu", "path"),
    [
        ("Haswell", "avx2"),
        ("SandyBridge", "scalar"),
        *((f"Haswell,-{feature}", "scalar") for feature in ("fma", "f16c", "xsave")),
    ],
)
def test_a_path_needs_all_of_its_features(build, cpu, path):
    assert emulated_x86(build, cpu).report("wrapper")["path"] == path


def test_neon_under_qemu(tmp_path, scalar_digest):
    target = platforms.named("linux-aarch64")
    build = native.build(tmp_path, toolchain=toolkit.toolchain(target, None), PKG_TESTS="ON")
    host = hosts.emulated(target, "3.11")
    driver = native.Driver(build / "driver", host.launcher)
    variables = {**host.variables, **THREADS, "LD_LIBRARY_PATH": host.python.parents[1] / "lib"}
    assert driver.report("arguments", "linear", "threads", **variables)["path"] == "neon"
    assert driver.report("codec", **variables)["digest"] == scalar_digest


def test_windows_under_wine(tmp_path, scalar_digest, monkeypatch):
    toolchain = toolkit.toolchain(wine.WINDOWS, None)
    build = native.build(tmp_path, toolchain=toolchain, PKG_TESTS="ON")
    assert {"pkg.dll", "pkg.lib"} == {file.name for file in build.glob("*pkg.*")} - {"pkg.pc"}
    monkeypatch.setenv("PKG_NUM_THREADS", "3")
    search = [wine.path(folder) for folder in toolchain.runtime_dirs]

    def report(*suites):
        return json.loads(wine.run(build / "driver.exe", *suites, search=search).stdout)

    assert report("arguments", "wrapper", "linear", "threads")["threads"] == 3
    assert report("codec")["digest"] == scalar_digest
