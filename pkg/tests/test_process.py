"""Imports, code paths, threads and fork."""

import subprocess
import sys
import threading
from importlib import resources

import numpy as np
import pytest

import pkg
from pkg import _smoke

from . import programs
from .reference import normal


def test_import_needs_no_framework():
    assert programs.run(programs.without_frameworks) == pkg.__version__


def test_a_missing_library_wheel_is_named_with_the_repair():
    message = programs.run(programs.without_library)
    assert "library wheel is missing" in message
    assert sys.executable in message
    assert pkg.__version__ in message.splitlines()[-1]


def test_every_cpu_path_gives_the_scalar_paths_bytes():
    def outcome(path):
        return programs.run(programs.cpu_path, PKG_CPU_PATH=path).split()

    name, digest = outcome("scalar")
    assert name == "scalar"
    ran = {"scalar"}
    for path in ("avx2", "avx512", "neon"):
        if (result := outcome(path)) != ["unsupported"]:
            assert result == [path, digest]
            ran.add(path)
    chosen, single_threaded = programs.run(programs.cpu_path, PKG_NUM_THREADS="1").split()
    assert chosen in ran
    assert single_threaded == digest


def test_the_librarys_errors_become_exceptions():
    message = programs.run(programs.first_error, PKG_CPU_PATH="mmx")
    assert message.startswith("ValueError")
    assert "PKG_CPU_PATH" in message


def test_the_thread_count_can_be_set_and_restored():
    default = pkg.get_num_threads()
    try:
        pkg.set_num_threads(np.int64(default + 3))
        for bad, error in (
            (0, ValueError),
            (2**40, ValueError),
            (2.0, TypeError),
            ("2", TypeError),
        ):
            with pytest.raises(error, match="count must be"):
                pkg.set_num_threads(bad)
        assert pkg.get_num_threads() == default + 3
    finally:
        pkg.set_num_threads(None)
    assert pkg.get_num_threads() == default


@pytest.mark.slow
@pytest.mark.parametrize(("ours", "counts"), [("", "3 5 7 6"), ("4", "4 4 7 4")])
def test_threads_follow_pytorch_and_openmp_unless_we_are_told_otherwise(ours, counts):
    assert programs.run(programs.thread_counts, OMP_NUM_THREADS="3", PKG_NUM_THREADS=ours) == counts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("framework", "change", "outcome"),
    [
        (
            "torch",
            "torch.__version__ = '2.3.1+cu118'",
            "needs PyTorch 2.4 or later, and this is 2.3",
        ),
        ("torch", "del torch.library.register_autograd", "cannot work with PyTorch"),
        ("jax", "jax.__version__ = '0.4.24'", "0.4.25 or later, and this is 0.4.24; upgrade JAX"),
        ("jax", "del jax.custom_jvp", "no attribute 'custom_jvp'"),
    ],
)
def test_an_unusable_framework_spoils_only_its_own_arrays(framework, change, outcome):
    printed = programs.run(programs.changed_framework, FRAMEWORK=framework, CHANGE=change)
    with_numpy, first, *others = printed.splitlines()
    assert with_numpy == "[1.]"
    assert outcome in first
    assert set(others) == {first}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "others", "traced"),
    [
        ("0.4.25", ["numpy==1.26.4", "scipy==1.12.0"], "with JAX 0.6.2 or later"),
        ("0.6.2", ["--no-deps"], "gradient [2.]"),
    ],
)
def test_the_oldest_jax_for_calls_and_for_tracing(tmp_path, version, others, traced):
    install = [sys.executable, "-m", "uv", "pip", "install", "-q", "-p", sys.executable]
    wanted = [f"jax=={version}", f"jaxlib=={version}", *others]
    subprocess.run([*install, "--target", tmp_path, *wanted], check=True)
    two_devices = "--xla_force_host_platform_device_count=2"
    printed = programs.run(programs.old_jax, PYTHONPATH=str(tmp_path), XLA_FLAGS=two_devices)
    assert printed.startswith(f"{version} 128.0\n")
    assert traced in printed


@pytest.mark.slow
def test_tracing_stays_right_without_pytorchs_private_names():
    assert programs.run(programs.traced_without_private_names).split() == ["128.0", "128.0"]


@pytest.mark.parametrize("operation", ["quantize", "dequantize", "linear"])
def test_the_gil_is_released(operation):
    w = normal((512, 512))
    q = pkg.quantize(w)
    arguments = {"quantize": (w,), "dequantize": (q,), "linear": (w[:8], q)}[operation]
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # now the other thread runs only if a call lets it
    try:
        other.start()
        go.set()
        for _ in range(20000):
            getattr(pkg, operation)(*arguments)
            if ran:
                break
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.posix
def test_a_child_forked_during_a_call_can_use_the_thread_pool():
    assert programs.run(programs.fork_with_busy_pool, PKG_NUM_THREADS="4").split() == ["0"] * 3


def test_the_smoke_test_passes_and_can_fail(monkeypatch):
    _smoke.main(gpu=False)
    monkeypatch.setattr(_smoke, "dequantize", lambda q: np.nextafter(pkg.dequantize(q), 9))
    with pytest.raises(AssertionError, match="wrong dequantised values for nf4 on the CPU"):
        _smoke.main(gpu=False)


def test_type_information_is_installed():
    for name in ("py.typed", "_core.pyi"):
        assert (resources.files("pkg") / name).is_file()


@pytest.mark.slow
def test_the_stub_matches_the_extension(tmp_path):
    command = [sys.executable, "-m", "mypy.stubtest", "pkg._core", "pkg._library"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
