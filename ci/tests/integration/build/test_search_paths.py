"""`$ORIGIN` entries follow from what a binary needs and what its wheel declares."""

import shutil
import zipfile

import pytest

import support
from splitwheel_backend.binary import elf
from support import projects

LINK_THEM_ALL = """
find_package(CUDAToolkit REQUIRED)
target_sources(maths PRIVATE mathlibs.cu)
target_link_libraries(maths PRIVATE CUDA::cudart CUDA::cublas CUDA::cublasLt CUDA::cusparse)
"""
APART = ["cublas/lib", "cuda_runtime/lib", "cusparse/lib"]
WITH_JITLINK = [*APART, "nvjitlink/lib"]  # cuSPARSE 12 brings it, and needs it
CASES = {
    "cu11": ("nvidia-cuda-runtime-cu11", "nvidia-cublas-cu11", "nvidia-cusparse-cu11", APART),
    "cu12": (
        "nvidia-cuda-runtime-cu12",
        "nvidia-cublas-cu12",
        "nvidia-cusparse-cu12",
        WITH_JITLINK,
    ),
    "cu13": ("nvidia-cuda-runtime", "nvidia-cublas", "nvidia-cusparse", ["cu13/lib"]),
}
# No load_library(): as in a C program, only the search paths can find the libraries.
OPEN_IT = """
import ctypes, sys
print(ctypes.CDLL(sys.argv[1]).count_libraries())
print(*{line.split()[-1] for line in open("/proc/self/maps") if "/libcu" in line}, sep="\\n")
"""


def search_paths(wheel, member):
    with zipfile.ZipFile(wheel) as archive, archive.open(member) as file:
        return sorted(elf.read(file).search_paths)


def test_ours_reach_cudart_and_the_optional_cublas():
    assert search_paths(support.pair("cpu")[0], "libpkg/lib/libpkg.so.0") == []
    assert search_paths(support.pair("cu12")[0], "libpkg/lib/libpkg.so.0") == [
        "$ORIGIN/../../nvidia/cublas/lib",
        "$ORIGIN/../../nvidia/cuda_runtime/lib",
    ]


def test_an_undeclared_cudart_is_not_vendored_but_refused(tmp_path):
    project = projects.tiny(tmp_path, "maths")
    project.replace("dependencies.yaml", '["nvidia-cuda-runtime-cu12>=12.0,<13"]', "[]")
    result = project.build("cu12", check=False)
    assert result.returncode == 1
    assert "undeclared-library" in result.stdout + result.stderr
    assert project.wheels() == []


@pytest.mark.slow
@pytest.mark.parametrize("variant", CASES)
def test_a_library_that_links_the_math_libraries(variant, tmp_path):
    cudart, cublas, cusparse, folders = CASES[variant]
    project = projects.tiny(tmp_path, "maths")
    shutil.copy(projects.PROJECTS / "mathlibs" / "mathlibs.cu", project.library)
    project.append("libmaths/CMakeLists.txt", LINK_THEM_ALL)
    project.replace("dependencies.yaml", f'["{cudart}>=', f'[{cublas}, {cusparse}, "{cudart}>=')
    project.build(variant)

    member = "libmaths/lib/libmaths.so.1"
    expected = [f"$ORIGIN/../../nvidia/{folder}" for folder in folders]
    assert search_paths(project.wheels()[0], member) == expected

    venv = support.Venv.create(tmp_path / "venv")
    venv.install_with("uv", *project.wheels())
    answered, *mapped = venv.run("-c", OPEN_IT, venv.site_packages / member).stdout.split()
    assert answered == "4"
    assert len(mapped) == 4
    assert all(file.startswith(str(venv.site_packages)) for file in mapped)
    venv.run("-c", "import maths; assert maths.library.count_libraries() == 4")
