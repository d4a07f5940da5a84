"""Stacks of other shapes: adopted projects, published wheels, plain pip, and copies by stealth."""

import json
import re
import shutil
import sys

import pytest

import support
from splitwheel_backend.model import pythons
from splitwheel_backend.wheel import reader as wheel_reader
from support import loading, projects, stacks

pytestmark = [pytest.mark.slow, pytest.mark.long]

OPENBLAS = "scipy-openblas32==0.3.34.481.6"
NEEDS_OF_MID = ["--needs=libstlow-{variant}", "--needs=libstunits-cpu"]


def test_projects_of_both_layouts_in_folders_of_one_repository(tmp_path):
    root = stacks.sources(tmp_path)
    support.splitwheel("init", cwd=stacks.adoptable(root, "low"))
    stacks.init(root, "units", out="units")
    stacks.init(root, "mid", *NEEDS_OF_MID, out="mid")  # with the Cython starter
    support.splitwheel("init", "--needs=libstmid-{variant}", cwd=stacks.adoptable(root, "top"))
    assert support.splitwheel("init", "--check", cwd=root, check=False).returncode == 1
    support.splitwheel("init", "--update", cwd=root)
    support.splitwheel("init", "--check", cwd=root)
    assert "publish-library-2" in (root / ".github/workflows/splitwheel-release.yml").read_text()

    assert ", 0 failed" in support.splitwheel("build", "--verify", cwd=root).stdout
    support.splitwheel("audit", "dist", "--release", "--strict", cwd=root)
    venv = stacks.installed(tmp_path, root / "dist", "sttop", "stlow", "stmid-cpu")
    for first in ("sttop", "stlow"):
        assert venv.run("-c", stacks.ONE_INSTANCE.format(first=first)).stdout == stacks.SHARED

    loading.freeze(venv, tmp_path, stacks.ONE_INSTANCE.format(first="sttop"))
    shutil.rmtree(venv.folder)
    assert support.run(tmp_path / "dist/app/app").stdout == stacks.SHARED


def two_levels_with_cuda(folder):
    root = stacks.sources(folder)
    low, top = stacks.adoptable(root, "low"), stacks.adoptable(root, "top")
    with (low / "CMakeLists.txt").open("a") as file:
        file.write(
            'if(SPLITWHEEL_VARIANT STREQUAL "cu12")\n  find_package(CUDAToolkit REQUIRED)\n'
            "  target_link_libraries(stlow PRIVATE CUDA::cudart_static)\nendif()\n"
        )
    for file in top.glob("*.*"):
        file.write_text(file.read_text().replace("stmid", "stlow"))
    return root, low, top


def test_one_name_cannot_stand_on_variants_that_share_their_files(tmp_path):
    root, _, top = two_levels_with_cuda(tmp_path)
    stacks.init(root, "low", "--no-thin", "--variants=cpu,cu12", out=tmp_path / "low")
    support.splitwheel("build", cwd=tmp_path / "low")
    links = f"--find-links={tmp_path / 'low/dist'}"
    said = support.splitwheel("init", "--needs=libstlow-{variant}", links, cwd=top).stderr
    assert "users install sttop-cu12" in said
    support.splitwheel("build", "cu12", "--verify", links, cwd=top)

    projects.Project(top, "").replace("pyproject.toml", "suffixed = true", 'default-variant="cpu"')
    result = support.splitwheel("build", "cu12", links, cwd=top, check=False)
    assert (result.returncode, "owns the same files" in result.stderr) == (2, True)


def test_the_variant_of_a_lower_wheel_that_is_loaded_decides_the_upper_ones(tmp_path):
    root, low, top = two_levels_with_cuda(tmp_path)
    support.splitwheel("init", "--variants=cpu,cu12", cwd=low)
    said = support.splitwheel("init", "--needs=libstlow-{variant}", cwd=top).stdout
    assert "libstlow-cu12==1.0.0" in said
    support.splitwheel("build", cwd=root)
    venv = stacks.installed(tmp_path, root / "dist", "sttop[cu12]", "stlow")
    code = "import stlow, libsttop; libsttop.load_library(); print(libsttop.variant())"
    for variant in ("cpu", "cu12"):
        assert venv.run("-c", code, env={"LIBSTLOW_VARIANT": variant}).stdout.strip() == variant


def test_plain_pip_builds_the_lower_projects_of_the_repository_itself(tmp_path):
    root = stacks.sources(tmp_path)
    stacks.init(root, "units", "--vendor")
    stacks.init(root, "low", "--no-thin")
    stacks.init(root, "mid", *NEEDS_OF_MID)
    folders = [
        f"{name}-cpu @ {root / name}" for name in ("libstunits", "libstlow", "libstmid", "stmid")
    ]
    venv = support.Venv.create(tmp_path / "venv")
    venv.install_with("uv", *folders, env={"SPLITWHEEL_VARIANT": "cpu"})
    code = "import stmid, libstmid; print(libstmid.load_library().stmid_get())"
    assert venv.run("-c", code).stdout == "11\n"


@pytest.fixture(scope="module")
def low_wheels(tmp_path_factory):
    root = stacks.sources(tmp_path_factory.mktemp("low"))
    stacks.init(root, "low", "--no-thin")
    support.splitwheel("build", cwd=root)
    return root / "dist"


def over_low(folder, cmake):
    root = stacks.sources(folder)
    (root / "top/sttop.c").write_text("int stlow_get(void);\nint f(void) { return stlow_get(); }")
    (root / "top/CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(sttop VERSION 1.0.0 LANGUAGES C)\n"
        f"add_library(sttop SHARED sttop.c)\ninstall(TARGETS sttop)\n{cmake}"
    )
    return root


@pytest.mark.parametrize(
    ("cmake", "words"),
    [
        (
            "add_subdirectory(../low low)\ntarget_link_libraries(sttop PRIVATE stlow)",
            "second copy of a library in libstlow-cpu",
        ),
        (
            "add_library(stlow STATIC ../low/stlow.c)\ntarget_link_libraries(sttop PRIVATE stlow)\n"
            "target_compile_options(stlow PRIVATE -fPIC -fvisibility=hidden)",
            "holds a private copy of libstlow.so.1",
        ),
        (
            "target_sources(sttop PRIVATE ../low/stlow.c)\n"
            "set_source_files_properties(../low/stlow.c PROPERTIES COMPILE_OPTIONS "
            "-fvisibility=hidden)",
            "compiles stlow_get, stlow_set itself",
        ),
        ("target_sources(sttop PRIVATE ../low/stlow.c)", "defines stlow_get and stlow_set itself"),
    ],
)
def test_a_build_that_compiles_the_lower_library_again_fails(tmp_path, low_wheels, cmake, words):
    root, links = over_low(tmp_path, cmake), f"--find-links={low_wheels}"
    stacks.init(root, "top", "--no-thin", "--needs=libstlow-cpu", links)
    result = support.splitwheel("build", links, cwd=root, check=False)
    assert words in " ".join((result.stdout + result.stderr).split())
    assert (result.returncode, list(root.glob("dist/*"))) == (1, [])


def test_a_need_that_serves_only_by_its_headers_is_a_warning(tmp_path, low_wheels):
    root, links = over_low(tmp_path, ""), f"--find-links={low_wheels}"
    (root / "top/sttop.c").write_text("int f(void) { return 1; }")
    stacks.init(root, "top", "--no-thin", "--needs=libstlow-cpu", links)
    result = support.splitwheel("build", links, cwd=root)
    assert "does not link libstlow.so.1" in " ".join((result.stdout + result.stderr).split())


def test_headers_are_found_where_no_target_names_their_folder(tmp_path, low_wheels):
    cmake = (
        "find_library(LOW stlow REQUIRED)\ntarget_link_libraries(sttop PRIVATE ${LOW})\n"
        "include(CheckIncludeFile)\ncheck_include_file(stlow.h SEEN)\n"
        'if(NOT SEEN)\n  message(FATAL_ERROR "no stlow.h")\nendif()\n'
    )
    root, links = over_low(tmp_path, cmake), f"--find-links={low_wheels}"
    (root / "top/sttop.c").write_text("#include <stlow.h>\nint f(void) { return stlow_get(); }")
    stacks.init(root, "top", "--no-thin", "--needs=libstlow-cpu", links)
    assert ", 0 failed" in support.splitwheel("build", "--verify", links, cwd=root).stdout


def test_a_variant_that_loses_its_library_is_not_taken_for_headers_alone(tmp_path):
    root = two_levels_with_cuda(tmp_path)[0]
    edit = projects.Project(root / "low", "").replace
    edit("CMakeLists.txt", "add_library(", "install(FILES stlow.h TYPE INCLUDE)\nadd_library(")
    leave = 'if(SPLITWHEEL_VARIANT STREQUAL "cpu")\n  return()\nendif()\n'
    edit("CMakeLists.txt", "add_library(", f"{leave}add_library(")
    result = stacks.init(root, "low", "--variants=cpu,cu12", check=False)
    assert support.says(result.stderr, "cpu", "no shared library")


MODULE = """
find_package(stlow CONFIG REQUIRED)
target_link_libraries(sttop PUBLIC stlow::stlow)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
Python_add_library(_module MODULE WITH_SOABI module.c)
target_link_libraries(_module PRIVATE sttop)
install(TARGETS _module DESTINATION sttop)
"""
MODULE_SOURCE = """
#include <Python.h>
#include <stlow.h>
int f(void);
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_module"};
PyMODINIT_FUNC PyInit__module(void) {
  PyObject *module = PyModule_Create(&definition);
  stlow_set(9);
  PyModule_AddIntConstant(module, "seen", f());
  return module;
}
"""
SETUP = """
import subprocess, setuptools
subprocess.check_call(["cmake", "-B", "configured"])
setuptools.setup(packages=["sttop"])
"""


@pytest.mark.parametrize("backend", ["scikit-build-core", "a setup.py that runs CMake"])
def test_an_extension_module_that_links_both_levels_shares_the_lower(tmp_path, low_wheels, backend):
    top, links = stacks.adoptable(over_low(tmp_path, MODULE), "top"), f"--find-links={low_wheels}"
    (top / "module.c").write_text(MODULE_SOURCE)
    (top / "sttop/__init__.py").write_text("from ._module import seen\n")
    if "setup.py" in backend:
        (top / "setup.py").write_text(SETUP)
    support.splitwheel("init", "--needs=libstlow-{variant}", links, cwd=top)
    support.splitwheel("build", "--verify", f"--python={pythons.running()}", links, cwd=top)
    venv = stacks.installed(tmp_path, top / "dist", "sttop", links)
    code = "import sttop, libstlow; print(sttop.seen, libstlow.load_library().stlow_get())"
    assert venv.run("-c", code).stdout == "9 9\n"


def test_a_repair_may_not_copy_a_library_out_of_a_library_wheel(tmp_path, low_wheels):
    prefix = stacks.installed(tmp_path, low_wheels, "libstlow-cpu").site_packages / "libstlow"
    root = over_low(tmp_path, "find_package(stlow)\ntarget_link_libraries(sttop stlow::stlow)")
    env = {"CMAKE_PREFIX_PATH": prefix, "LD_LIBRARY_PATH": prefix / "lib"}
    stacks.init(root, "top", "--no-thin", env=env)
    result = support.splitwheel("build", cwd=root, env=env, check=False)
    assert 'add "libstlow-cpu" to tool.splitwheel.needs' in " ".join(result.stderr.split())
    assert (result.returncode, list(root.glob("dist/*"))) == (1, [])


@pytest.mark.parametrize(
    "cmake",
    [
        "find_package(OpenBLAS CONFIG REQUIRED)\nset(blas OpenBLAS::OpenBLAS)",
        "find_package(PkgConfig)\npkg_check_modules(B REQUIRED IMPORTED_TARGET scipy-openblas)\n"
        "set(blas PkgConfig::B)",
    ],
    ids=["cmake", "pkg-config"],
)
def test_a_library_over_scipys_openblas_shares_its_state(tmp_path, cmake):
    root = over_low(tmp_path, f"{cmake}\ntarget_link_libraries(sttop PRIVATE ${{blas}})")
    (root / "top/sttop.c").write_text(
        "#include <cblas.h>\nint threads(void) { return scipy_openblas_get_num_threads(); }"
    )
    stacks.init(root, "top", "--python=python/sttop", f"--needs={OPENBLAS}")
    assert ", 0 failed" in support.splitwheel("build", "--verify", cwd=root).stdout
    (library,) = root.glob("dist/lib*")
    assert list(map(str, wheel_reader.load(library).requirements)) == [OPENBLAS]
    assert library.stat().st_size < 10**6

    venv = support.Venv.create(tmp_path / "venv").install(*root.glob("dist/*"))
    code = (
        "import sttop, scipy_openblas32 as blas; blas.dll.scipy_openblas_set_num_threads(7); "
        "print(sttop.library.threads())"
    )
    assert venv.run("-c", code).stdout == "7\n"
    (info,) = venv.site_packages.glob("scipy_openblas32-*.dist-info")
    info.rename(info.with_name("scipy_openblas32-0.3.20.dist-info"))
    assert "version 0.3.20, which is too old" in venv.run("-c", code, check=False).stderr


def test_the_example_over_librmm_loads_it_by_its_own_loader(tmp_path):
    launcher = tmp_path / "splitwheel"
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m splitwheel "$@"\n')
    launcher.chmod(0o755)
    example = support.ROOT / "ci/examples/rmm"
    support.run(example / "build.sh", tmp_path / "work", env={"SPLITWHEEL": launcher})
    venv = support.Venv.create(tmp_path / "venv").install(*tmp_path.glob("work/dist/*"))
    report = json.loads(venv.run("-m", "libscratchpad", "--json").stdout)
    sources = {library["name"]: library["source"] for library in report["libraries"]}
    assert sources["librmm.so"] == sources["librapids_logger.so"] == "wheel"
    venv.run("-c", "import scratchpad, sys; assert 'librmm' in sys.modules")
    venv.install("rmm-cu12==26.10.0")
    maps = venv.run("-c", "import rmm, scratchpad; print(open('/proc/self/maps').read())").stdout
    assert len(set(re.findall(r"\S+/librmm[^/\s]*\.so", maps))) == 1

    (info,) = venv.site_packages.glob("librmm_cu12-*.dist-info")
    info.rename(info.with_name(info.name.replace("cu12", "cu13")))
    assert "another variant, librmm-cu13" in venv.run("-c", "import scratchpad", check=False).stderr
