"""The project's own backend builds ordinary wheels with our toolchain, and those are split."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

import support
from splitwheel_backend.model import names, pythons
from splitwheel_backend.wheel import reader
from support import projects

HERE = str(pythons.running())
CORE = "#ifndef VALUE\n#define VALUE 42\n#endif\nint core(void) { return VALUE; }\n"
CTYPES = "import ctypes\nanswer = ctypes.CDLL(__path__[0] + '/libcore.so').core()\n"
MODULE = """\
#include <Python.h>
int core(void);
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_m"};
PyMODINIT_FUNC PyInit__m(void) {
  PyObject *module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "answer", core());
  return module;
}
"""
CMAKE = """\
cmake_minimum_required(VERSION 3.25)
option(EARLY "Read before project()" OFF)
set(A 0 CACHE STRING "")
set(B 0 CACHE STRING "")
if(EARLY)
  set(early 1000)
endif()
project(p C)
add_library(core core.c)
target_compile_definitions(core PRIVATE "VALUE=(${early}+${A}+${B})")
install(TARGETS core DESTINATION NAME)
"""
SETUP_WITH_CMAKE = """\
import subprocess
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class CMake(build_ext):
    def run(self):
        subprocess.check_call(["cmake", "-B", self.build_temp, "-DA=1", "-DB=2"])
        subprocess.check_call(["cmake", "--build", self.build_temp])
        subprocess.check_call(["cmake", "--install", self.build_temp, "--prefix", self.build_lib])

setup(cmdclass={"build_ext": CMake}, ext_modules=[Extension("x", [])])
"""
SETUP_WITH_CC = """\
import os, subprocess
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class Both(build_ext):
    def run(self):
        compiler, out = os.environ["CC"], f"{self.build_lib}/NAME"
        subprocess.check_call([compiler, "-fPIC", "-c", "SOURCE", "-o", "core.o"])
        subprocess.check_call([compiler, "-shared", "core.o", "-o", f"{out}/libcore.so"])
        self.library_dirs.append(out)
        super().run()

setup(cmdclass={"build_ext": Both}, ext_modules=[Extension("NAME._m", ["m.c"], libraries=["core"])])
"""


def project(folder, name, backend, files, settings="", *, tables="", requires=()):
    """`settings` go into [tool.splitwheel]. NAME in a file stands for `name`."""
    pyproject = (
        projects.pyproject(name, backend, requires=requires) + 'requires-python = ">=3.11"\n'
        f'{tables}\n[tool.splitwheel]\ndefault-variant = "cpu"\n'
        + ("" if "variants.cpu" in settings else "variants.cpu = {}\n")
        + settings
    )
    usual = {"pyproject.toml": pyproject, "core.c": CORE, "src/NAME/__init__.py": CTYPES}
    for path, text in (usual | files).items():
        file = folder / name / path.replace("NAME", name)
        if text is not None:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(re.sub(r"(?<![A-Z_])NAME", name, text))
    return projects.Project(folder / name, name)


def answer(made, *patterns, env=None):
    wheels = [wheel for pattern in patterns or ["*.whl"] for wheel in made.out.glob(pattern)]
    venv = support.Venv.create(made.root.parent / "venv").install(
        "--no-deps", "--reinstall", *wheels
    )
    return int(venv.run("-c", f"import {made.name}; print({made.name}.answer)", env=env).stdout)


def tags(folder):
    return sorted("-".join(wheel.name.split("-")[2:4]) for wheel in folder.glob("*.whl"))


def moved(made):
    (library,) = made.out.glob("lib*_cpu-*.whl")
    return [Path(name).name for name in reader.load(library).members if ".so" in name]


def test_scikit_build_core_keeps_its_settings_and_one_build_serves_every_python(tmp_path):
    table = '[tool.scikit-build]\nminimum-version = "0.9"\ncmake.args = ["-DA=1", "-DB=2"]\n'
    table += 'cmake.verbose = true\n[tool.cibuildwheel]\nbefore-all = "yum install x"\n'
    settings = "variants.cpu.cmake-defines = { B = 40, EARLY = true }\n"
    files = {"CMakeLists.txt": CMAKE}
    made = project(tmp_path, "bycore", "scikit-build-core", files, settings, tables=table)
    said = made.build().stderr
    assert answer(made) == 1041
    assert (tags(made.out / ".ordinary/cpu"), tags(made.out)) == (["py3-none"], ["py3-none"] * 2)
    assert "libcore.so" in moved(made)
    assert support.says(said, "before-all", "yum install x", "--cibuildwheel")


@pytest.mark.parametrize("backend", ["scikit-build-core", "setuptools"])
def test_an_install_prefix_in_a_pc_file_follows_the_wheel(tmp_path, backend):
    rules = """
        file(WRITE ${CMAKE_BINARY_DIR}/core.pc "prefix=${CMAKE_INSTALL_PREFIX}\\n"
          "Name: core\\nDescription: d\\nVersion: 1\\n"
          "Cflags: -I${CMAKE_INSTALL_PREFIX}/NAME/include\\n")
        install(FILES ${CMAKE_BINARY_DIR}/core.pc DESTINATION NAME/lib/pkgconfig)
    """
    files = {"CMakeLists.txt": CMAKE + rules}
    if backend == "setuptools":
        prefix = "f\"-DCMAKE_INSTALL_PREFIX={__import__('os').path.abspath(self.build_lib)}\""
        files["setup.py"] = SETUP_WITH_CMAKE.replace('"-DB=2"', prefix)
    made = project(tmp_path, "withpc", backend, files)
    made.build()
    site = support.Venv.create(tmp_path / "venv").install(*made.wheels()).site_packages
    for option, expected in (("--variable=prefix", site), ("--cflags", site / "withpc/include")):
        said = support.run("pkg-config", option, site / "withpc/lib/pkgconfig/core.pc").stdout
        assert Path(said.strip().removeprefix("-I")).resolve() == expected


def test_options_reach_the_cmake_that_setup_py_runs(tmp_path):
    warning = "import warnings\nwarnings.warn('an old habit')\n"
    files = {"CMakeLists.txt": CMAKE, "setup.py": warning + SETUP_WITH_CMAKE}
    made = project(tmp_path, "bysetuppy", "setuptools", files, "cmake-defines = { B = 40 }\n")
    result = made.build()
    log = Path(re.search(r"Logs: +(.*)", result.stdout)[1])
    assert "an old habit" not in result.stderr
    assert any("an old habit" in file.read_text() for file in log.glob("*.log"))
    assert answer(made) == 41
    assert "libcore.so" in moved(made)


@pytest.mark.slow
def test_a_further_python_compiles_only_its_module_and_shares_the_library(tmp_path):
    files = {
        "setup.py": SETUP_WITH_CC.replace("SOURCE", "../native/core.c"),
        "m.c": MODULE,
        "../native/core.c": CORE,
        "src/NAME/__init__.py": "from ._m import answer\n",
    }
    made = project(tmp_path / "repository", "twice", "setuptools", files)
    projects.commit(tmp_path / "repository")
    said = made.build("--python", f"{HERE},3.14t").stdout
    log = Path(re.search(r"Logs: +(.*)", said)[1], "twice-cpu-linux-x86_64-cp314t.log").read_text()
    assert re.search(r"core\.c\n[^#]*cache_hit", log)
    assert len(tags(made.out)) == 3
    assert "libcore.so" in moved(made)
    assert answer(made, "lib*", f"*-{pythons.running().abi}-*") == 42


@pytest.mark.slow
def test_a_further_python_does_not_repeat_link_time_optimisation(tmp_path):
    cmake = """\
cmake_minimum_required(VERSION 3.25)
project(p C)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)
add_library(core core.c)
target_link_options(core PRIVATE -Wl,--trace-symbol=core)
find_package(Python COMPONENTS Interpreter Development.Module REQUIRED)
Python_add_library(_m MODULE WITH_SOABI m.c)
target_link_libraries(_m PRIVATE core)
install(TARGETS core _m DESTINATION NAME)
"""
    package = {"m.c": MODULE, "src/NAME/__init__.py": "from ._m import answer\n"}
    made = project(tmp_path, "optimised", "scikit-build-core", {"CMakeLists.txt": cmake, **package})
    logs = Path(re.search(r"Logs: +(.*)", made.build("--python", f"{HERE},3.14t").stdout)[1])
    texts = [log.read_text() for log in sorted(logs.glob("*-cp3*.log"), key=os.path.getmtime)]
    assert ["definition of core" in text for text in texts] == [True, False]
    assert "libcore.so" in moved(made)
    assert answer(made, "lib*", f"*-{pythons.running().abi}-*") == 42


@pytest.mark.slow
def test_meson_python_builds_a_wheel_for_the_stable_abi_once(tmp_path):
    meson = """\
project('p', 'c')
py = import('python').find_installation(pure: false)
core = shared_library('core', 'core.c', install: true)
py.extension_module('_m', 'm.c', link_with: core, limited_api: '3.11',
  subdir: 'NAME', install: true)
py.install_sources('src/NAME/__init__.py', subdir: 'NAME')
"""
    files = {"meson.build": meson, "m.c": MODULE, "src/NAME/__init__.py": "from ._m import answer"}
    settings = 'variants.cpu.config-settings = { setup-args = ["-Dc_args=-DVALUE=7"] }\n'
    table = "[tool.meson-python]\nlimited-api = true\n"
    made = project(tmp_path, "bymeson", "meson-python", files, settings, tables=table)
    said = made.build()
    assert "vendored-licence" not in said.stdout + said.stderr
    assert tags(made.out) == ["cp311-abi3", "py3-none"]
    assert "libcore.so" in moved(made)
    assert answer(made) == 7


HOOK = """\
import os, subprocess
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

class Hook(BuildHookInterface):
    def initialize(self, version, build_data):
        options = ["-shared", "-fPIC", f"-DVALUE={os.environ['VALUE']}"]
        subprocess.check_call([os.environ["CC"], *options, "core.c", "-o", "src/NAME/libcore.so"])
        build_data.update(infer_tag=True, pure_python=False)
"""
HOOKED = "[tool.hatch.build.hooks.custom]\n"


@pytest.mark.slow
def test_hatchling_gets_each_variants_environment_and_later_builds_join_earlier_ones(tmp_path):
    table = HOOKED + '[tool.cibuildwheel.linux]\nenvironment = "VALUE=$(echo 4) CC=/opt/rh/gcc"\n'
    settings = 'variants.cu12 = { architectures = ["90"], environment.VALUE = "${VALUE}2" }'
    made = project(
        tmp_path, "byhatch", "hatchling", {"hatch_build.py": HOOK}, settings, tables=table
    )
    assert support.says(made.build("cpu").stderr, "warning", "CC", "`environment`")
    made.build("cu12")
    assert len(made.wheels()) == 3
    assert [answer(made, env={"LIBBYHATCH_VARIANT": name}) for name in ("cpu", "cu12")] == [4, 42]

    before = {file: file.read_bytes() for file in made.out.rglob("*.whl")}
    made.replace(
        "pyproject.toml", "[tool.splitwheel]\n", '[tool.splitwheel]\nbudgets.thin = "1 kB"\n'
    )
    made.replace("pyproject.toml", "echo 4", "echo 5")
    assert "too-large" in made.build("cpu", check=False).stderr
    assert {file: file.read_bytes() for file in made.out.rglob("*.whl")} == before

    made.replace("pyproject.toml", 'budgets.thin = "1 kB"\n', "")
    said = " ".join(made.build("cpu").stderr.split())
    assert re.search("pyproject.toml changed .* cu12/byhatch-", said)
    assert [file for file in made.out.rglob("*.whl") if "cu12" in str(file)] == []
    assert answer(made) == 5


@pytest.mark.slow
def test_a_module_that_only_the_cuda_variant_has_is_installed_with_it(tmp_path):
    setup = (
        "import os, setuptools\nmodule = setuptools.Extension('NAME._m', ['m.c', 'core.c'])\n"
        "setuptools.setup(ext_modules=[module] * (os.environ['SPLITWHEEL_VARIANT'] != 'cpu'))\n"
    )
    init = "try:\n    from ._m import answer\nexcept ImportError:\n    answer = 0\n"
    settings = f'pythons = ["{HERE}"]\nvariants.cu12.architectures = ["90"]\n'
    files = {"setup.py": setup, "m.c": MODULE, "src/NAME/__init__.py": init}
    made = project(tmp_path, "optional", "setuptools", files, settings)
    made.build("--verify")
    assert [answer(made, env={"LIBOPTIONAL_VARIANT": name}) for name in ("cpu", "cu12")] == [0, 42]


def test_pure_python_beside_cmake_gets_a_library_wheel(tmp_path):
    files = {
        "CMakeLists.txt": CMAKE.replace(" DESTINATION NAME", ""),
        "src/NAME/__init__.py": "import libNAME\nanswer = libNAME.load_library().core()\n",
        "LICENSE": "Mine.\n",
    }
    made = project(tmp_path, "beside", "hatchling", files, "cmake-defines = { A = 42 }\n")
    made.build()
    library, thin = map(reader.load, made.wheels())
    assert thin.path.name == "beside-1.0-py3-none-any.whl"
    assert "libbeside_cpu/lib/libcore.so" in library.members
    assert library.metadata["license_files"] == ["LICENSE"]
    assert answer(made) == 42


@pytest.mark.long
def test_maturin_links_with_the_toolchain(tmp_path):
    if not shutil.which("cargo"):
        pytest.skip("maturin needs cargo")
    files = {
        "Cargo.toml": '[package]\nname = "NAME"\nversion = "1.0.0"\nedition = "2021"\n'
        '[lib]\ncrate-type = ["cdylib"]\n',
        "src/lib.rs": '#[no_mangle]\npub extern "C" fn core() -> i32 '
        "{ std::env::args().count(); 42 }\n",
        "src/NAME/__init__.py": None,
        "NAME/__init__.py": "import ctypes, glob\n"
        "answer = ctypes.CDLL(*glob.glob(__path__[0] + '/*/*.so')).core()\n",
    }
    table = '[tool.maturin]\nbindings = "cffi"\n'
    made = project(tmp_path, "byrust", "maturin", files, tables=table, requires=["cffi"])
    made.build()
    assert all("manylinux_2_28" in wheel.name for wheel in made.wheels())
    assert "libbyrust.so" in moved(made)
    assert answer(made) == 42


@pytest.mark.slow
def test_fortran_gets_a_compiler_and_its_runtime(tmp_path):
    source = """\
integer function core() bind(c)
  character(2) :: text = '42'
  read (text, *) core
end function
"""
    cmake = "cmake_minimum_required(VERSION 3.25)\nproject(p Fortran)\nadd_library(core core.f90)\n"
    files = {
        "core.f90": source,
        "CMakeLists.txt": f"{cmake}install(TARGETS core DESTINATION NAME)\n",
    }
    made = project(tmp_path, "byfortran", "scikit-build-core", files)
    said = made.build()
    assert "warning vendored-licence" not in said.stdout + said.stderr
    library = reader.load(made.wheels()[0])
    with library.open() as archive:
        listed = json.loads(archive.read(f"{library.dist_info}/{names.SBOM}"))["components"]
    assert all(i["hashes"][0]["content"] == library.digests[i["bom-ref"]].hex() for i in listed)
    assert any(i["name"].startswith("libgfortran-") and "licenses" in i for i in listed)
    assert answer(made) == 42


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        (
            "cmake-defines = { GPU = true }\nvariants.cpu.environment.VALUE = '1'",
            [],
            "had no effect",
        ),
        pytest.param(
            "variants.cpu = { platforms = ['linux-aarch64'], environment.VALUE = '1' }",
            ["--platform", "linux-aarch64"],
            "only CMake",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_what_only_cmake_could_do_is_refused_without_it(tmp_path, settings, options, cause):
    made = project(
        tmp_path, "nocmake", "hatchling", {"hatch_build.py": HOOK}, settings, tables=HOOKED
    )
    assert cause in " ".join(made.build(*options, check=False).stderr.split())
    assert made.wheels() == []


@pytest.mark.long
@pytest.mark.parametrize(
    ("platform", "module"),
    [("linux-aarch64", ".so"), ("win-amd64", ".pyd")],
)
def test_modules_over_a_library_are_cross_compiled_and_run(tmp_path, platform, module):
    cmake = """\
cmake_minimum_required(VERSION 3.25)
project(p C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
add_library(core core.c)
Python_add_library(_m MODULE WITH_SOABI m.c)
target_link_libraries(_m PRIVATE core)
install(TARGETS core)
install(TARGETS _m DESTINATION NAME)
"""
    files = {"CMakeLists.txt": cmake, "m.c": MODULE, "src/NAME/__init__.py": "from ._m import *"}
    settings = f'variants.cpu.platforms = ["{platform}"]\npythons = ["3.11"]\n'
    made = project(tmp_path, f"on{platform[:3]}", "scikit-build-core", files, settings)
    assert " 0 failed, 0 skipped" in made.build("--platform", platform, "--verify").stdout
    library, thin = (reader.load(wheel).members for wheel in made.wheels())
    assert f"{made.name}/_m{module}" in thin
    assert f"{made.name}/libcore.dll" not in thin
    assert any("libcore" in name for name in library)
