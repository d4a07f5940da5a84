"""NVIDIA's libraries are found, floors admit PyTorch's pins, and OpenMP is shared."""

import shutil
import zipfile

import pytest
from packaging.requirements import Requirement

import support
from splitwheel.init import cuda
from splitwheel.toolkit import floors, pins
from splitwheel_backend.model import providers
from support import adopters, auditing

# As in the metadata of torch 2.1.0, 2.8.0 and 2.9.0+cu130.
PYTORCH_PINS = [
    ("cu12", {"cublas": "12.1.3.1", "nccl": "2.18.1", "cufft": "11.0.2.54", "cudart": "12.1.105"}),
    ("cu12", {"cublas": "12.8.4.1", "nccl": "2.27.3", "cudnn": "9.10.2.21", "nvrtc": "12.8.93"}),
    ("cu13", {"cublas": "13.0.0.19", "nccl": "2.27.7", "cusparse": "12.6.2.49"}),
]
HEADER = "cmake_minimum_required(VERSION 3.25)\nproject(near VERSION 1.0 LANGUAGES C)\n"
LIBRARY = "add_library(near SHARED near.c)\ninstall(TARGETS near)\n"
THREADS = "#include <omp.h>\nint near_threads(void) { return omp_get_max_threads(); }\n"
OPENMP_5 = "int near_level(void) { return omp_get_supported_active_levels(); }\n"


@pytest.mark.parametrize(("variant", "pinned"), PYTORCH_PINS)
def test_floors_for_old_functions_admit_pytorchs_pins(variant, pinned):
    used = frozenset({"cublasSgemm_v2", "ncclAllReduce", "cudaMalloc", "cufftExecC2C"})
    for component, version in pinned.items():
        (requirement,) = map(Requirement, cuda.requirements(variant, [component], used))
        assert version in requirement.specifier


def test_every_wheel_has_a_floor_no_higher_than_the_one_built_with():
    for provider in providers.of_system("linux"):
        (text,) = cuda.requirements(f"cu{provider.major}", [provider.name])
        assert pins.built_with(provider) in Requirement(text).specifier
        assert floors.lowest(provider, set()).because == ()


def test_a_newer_function_raises_the_floor_unless_it_is_in_a_comment(tmp_path):
    source = tmp_path / "a.cu"
    source.write_bytes(b"// ncclCommShrink\n/* caf\xe9\n ncclCommShrink */ ncclCommSplit(a);")
    used = cuda.names_in([source, tmp_path / "generated.c"])
    assert cuda.requirements("cu12", ["nccl"], used) == ["nvidia-nccl-cu12>=2.18.1,<3"]


@pytest.mark.parametrize(("floor", "is_low"), [(">=2.16", True), ("", True), (">=2.18", False)])
def test_the_audit_names_the_floor_that_the_imports_need(tmp_path, floor, is_low):
    nccl = auditing.library("libnccl.so.2", "void ncclCommSplit(void) {}")
    source = "void ncclCommSplit(void); void f(void) { ncclCommSplit(); }"
    binary = auditing.library("libdemo.so", source, links=(("libnccl.so.2", nccl),))
    files = {"demo/libdemo.so": binary}
    report = auditing.audit(
        auditing.make_wheel(tmp_path, files=files, requires=[f"nvidia-nccl-cu12{floor}"])
    )
    assert ("Require nvidia-nccl-cu12>=2.18.1." in auditing.said(report, "floor-too-low")) == is_low


def adopt(folder, name, commands, code, *options):
    (source := folder / "source").mkdir()
    (source / "CMakeLists.txt").write_text(HEADER + LIBRARY + commands)
    (source / "near.c").write_text(code)
    (package := source / name).mkdir()
    (package / "__init__.py").write_text(f"import lib{name}\nlib = lib{name}.load_library()\n")
    project = folder / "project"
    support.splitwheel(
        "init", name, "--source", source, "--python", package, "--out", project, *options
    )
    return project


@pytest.mark.slow
@pytest.mark.parametrize("required", ["REQUIRED", ""])
def test_nccl_is_provisioned_when_the_project_looks_for_it(tmp_path, required):
    commands = f"""
        find_package(CUDAToolkit REQUIRED)
        find_path(NCCL_INCLUDE_DIR nccl.h {required})
        find_library(NCCL_LIBRARY nccl {required})
        target_link_libraries(near PRIVATE CUDA::cudart)
        if(NCCL_LIBRARY)
          target_link_libraries(near PRIVATE ${{NCCL_LIBRARY}})
        endif()
    """
    code = "#include <nccl.h>\nint near(void) { return ncclCommShrink(0, 0, 0, 0, 0, 0); }\n"
    project = adopt(tmp_path, "nearnccl", commands, code, "--variants=cu13")
    assert "nvidia-nccl-cu13>=2.27.7,<3" in (project / "dependencies.yaml").read_text()
    if required:
        library, _ = adopters.build(project)
        assert library.stat().st_size < 10**6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "more", "is_shared"),
    [
        ("auto", "", True),
        pytest.param("private", "", False, marks=pytest.mark.long),
        pytest.param("auto", OPENMP_5, False, marks=pytest.mark.long),
    ],
    ids=["shared", "private", "too-new-to-share"],
)
def test_openmp_is_one_runtime_with_the_process(tmp_path, setting, more, is_shared):
    commands = "find_package(OpenMP REQUIRED)\ntarget_link_libraries(near OpenMP::OpenMP_C)\n"
    project = adopt(tmp_path, "nearomp", commands, THREADS + more, "--variants=cpu")
    file = project / "libnearomp/pyproject.toml"
    table = "[tool.splitwheel]\n"
    file.write_text(file.read_text().replace(table, f'{table}openmp = "{setting}"\n'))
    wheels = adopters.build(project)
    members = zipfile.ZipFile(wheels[0]).namelist()
    assert sum(".libs/libgomp" in name for name in members) == 1
    assert any("licenses/vendored/libgomp" in name for name in members)
    venv = support.Venv.create(tmp_path / "venv").install("--no-index", "--no-deps", *wheels)
    # As PyTorch does it: a library that needs libgomp.so.1, with a copy beside it.
    system = support.run("cc", "-print-file-name=libgomp.so.1").stdout.strip()
    shutil.copy(system, tmp_path)
    setter = "#include <omp.h>\nvoid set(int n) { omp_set_num_threads(n); }"
    (tmp_path / "other.c").write_text(setter)
    flags = ("-shared", "-fPIC", "-fopenmp", "-Wl,-rpath,$ORIGIN")
    support.run("cc", *flags, "other.c", "-o", "other.so", cwd=tmp_path)
    loads = ["import nearomp", f"other = ctypes.CDLL({str(tmp_path / 'other.so')!r})"]
    for first, second in (loads, loads[::-1]):
        code = f"import ctypes; {first}; {second}; other.set(77); print(nearomp.lib.near_threads())"
        assert (venv.run("-c", code).stdout == "77\n") == is_shared
