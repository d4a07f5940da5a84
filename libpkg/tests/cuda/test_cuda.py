"""The installed libpkg on a GPU. Each run is a new process, as switches are read only once."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

DRIVER = Path(__file__).with_name("driver.py")


def drive(*arguments, under=(), **variables):
    """The driver's exit status and output."""
    ours = ("PKG_GPU_PATH", "PKG_CUBLAS")
    environment = {key: value for key, value in os.environ.items() if key not in ours}
    result = subprocess.run(
        [*under, sys.executable, DRIVER, *arguments],
        env=environment | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=900,
        check=False,
    )
    return result.returncode, result.stdout


@pytest.mark.parametrize("path", ["auto", "wgmma", "mma", "wmma", "simt"])
def test_every_path_agrees_with_the_cpu_and_float64(path):
    status, output = drive(PKG_GPU_PATH=path)
    assert status == 0, output


def test_cublas_can_be_turned_off():
    status, output = drive("--quick", PKG_CUBLAS="0")
    assert status == 0, output
    assert "cuBLAS not used" in output


def test_ptx_runs_and_its_absent_kernels_are_avoided():
    status, output = drive("--quick", CUDA_FORCE_PTX_JIT="1", PKG_GPU_PATH="wgmma")
    if "has no code" in output and "compute capability 9." not in output:
        pytest.skip("the PTX needs compute capability 9.0 or later")
    assert status == 0, output


# These two paths reach every kernel: ragged shapes and float32 take the older GPUs' ones.
@pytest.mark.parametrize("path", ["wgmma", "mma"])
@pytest.mark.parametrize(("tool", "cases"), [("memcheck", "--quick"), ("racecheck", "--races")])
def test_clean_under_compute_sanitizer(tool, cases, path):
    sanitizer = shutil.which("compute-sanitizer")
    if sanitizer is None:
        pytest.skip("compute-sanitizer is not on PATH")
    under = [sanitizer, "--tool", tool, "--error-exitcode", "9"]
    status, output = drive(cases, under=under, PKG_GPU_PATH=path, PKG_CUBLAS="0")
    assert status == 0, output[-4000:]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"PKG_GPU_PATH": "fast"}, ["status 1", "'fast'", "auto, wgmma, mma, wmma or simt"]),
        ({"PKG_CUBLAS": "no"}, ["status 1", "'no'", "0 or 1"]),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, ["status 4", "sees no GPU", "CUDA_VISIBLE_DEVICES"]),
        # Machine code is ignored and PTX refused, as on a GPU that the build does not cover.
        (
            {"CUDA_FORCE_PTX_JIT": "1", "CUDA_DISABLE_PTX_JIT": "1", "CUDA_CACHE_DISABLE": "1"},
            ["status 2", "has no code", "compute capability"],
        ),
    ],
)
def test_failures_name_their_cause(variables, words):
    status, output = drive("--quick", **variables)
    assert status != 0
    assert all(word in output for word in words), output
