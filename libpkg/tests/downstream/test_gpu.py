"""On a real GPU, against whichever pair is importable. Needs only pytest, nvcc, CMake, PyTorch."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

EXAMPLES = Path(__file__).parents[2] / "examples"

ON_THE_GPU = """
import torch
weights = torch.randn(256, 512, generator=torch.Generator().manual_seed(0)).bfloat16()
on_cpu, on_gpu = pkg.quantize(weights), pkg.quantize(weights.cuda())
assert torch.equal(on_gpu.codes.cpu(), on_cpu.codes)
for rows in (1, 2048):  # the larger one opens cuBLAS, if it is installed
    x = torch.randn(rows, 512, device="cuda").bfloat16()
    expected = x.float() @ pkg.dequantize(on_gpu).float().T  # PyTorch's own cuBLAS still works
    torch.testing.assert_close(pkg.linear(x, on_gpu).float(), expected, rtol=0.02, atol=0.5)
"""


def output(*command):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


def python(*arguments):
    return output(sys.executable, *arguments)


@pytest.fixture(scope="module")
def report():
    return json.loads(python("-m", "libpkg", "--json"))


def test_the_cuda_example_runs(report, tmp_path):
    prefix = f"-DCMAKE_PREFIX_PATH={python('-m', 'libpkg', '--cmake-dir')}"
    output(
        "cmake", "-S", EXAMPLES / "cuda", "-B", tmp_path, prefix, "-DCMAKE_CUDA_ARCHITECTURES=75"
    )
    output("cmake", "--build", tmp_path)
    # NVIDIA's wheel need not be beside ours here.
    path = [python("-m", "libpkg", "--runtime-path"), os.environ.get("LD_LIBRARY_PATH")]
    printed = output(
        "env", f"LD_LIBRARY_PATH={':'.join(filter(None, path))}", tmp_path / "own_stream"
    )
    assert f"({report['package']['variant']}): the GPU and the CPU agree" in printed


@pytest.mark.parametrize(
    "start",
    ["import pkg, torch", "import torch, pkg", "import torch; torch.ones(1).cuda(); import pkg"],
)
def test_beside_pytorch(report, start):
    maps = python("-c", f"{start}\n{ON_THE_GPU}\nprint(open('/proc/self/maps').read())")
    for library in report["libraries"]:
        files = set(re.findall(rf"/\S*/{re.escape(library['name'])}\S*", maps))
        assert len(files) == 1 or (library["extra"] and not files), files


def test_a_child_forked_after_import_can_use_the_gpu():
    code = f"""
import os, pkg
assert "libcuda.so" not in open("/proc/self/maps").read()
if child := os.fork():
    print(os.waitpid(child, 0)[1])
else:
    exec({ON_THE_GPU!r})
"""
    assert python("-c", code) == "0"


def test_the_doctor_agrees_with_nvidia_smi(report):
    query = "--query-gpu=name,compute_cap,driver_version"
    rows = [
        line.split(", ")
        for line in output("nvidia-smi", query, "--format=csv,noheader").split("\n")
    ]
    assert report["ok"]
    assert [each for each in report["findings"] if each["severity"] != "note"] == []
    assert report["gpus"]
    for gpu in report["gpus"]:  # CUDA_VISIBLE_DEVICES may hide some of nvidia-smi's
        assert [gpu["name"], gpu["capability"], report["driver"]["version"]] in rows
        assert gpu["code"] == "native"
    assert report["driver"]["state"] == "ok"
    assert re.search(rf"CUDA Version\s*: {report['driver']['cuda']}\b", output("nvidia-smi", "-q"))
    assert "works, and has code for" in python("-m", "libpkg").splitlines()[-1]


def test_the_doctor_agrees_with_pytorch(report):
    version, cuda = python(
        "-c", "import torch; print(torch.__version__, torch.version.cuda)"
    ).split()
    assert report["torch"] == {"version": version, "cuda": cuda}
    theirs = f"cu{cuda.partition('.')[0]}"
    assert report["best_variant"] == theirs
    noted = "torch-cuda-major" in [each["code"] for each in report["findings"]]
    assert noted == (report["package"]["variant"] != theirs)
