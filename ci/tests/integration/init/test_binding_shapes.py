"""A CMake project that generates code with its own library, and exports it in three ways."""

import sys
import zipfile

import pytest

import support
from splitwheel.common import tools
from splitwheel_backend.model import pythons
from support import projects
from support.projects import write

HERE = str(pythons.running())
CMAKE = """\
cmake_minimum_required(VERSION 3.25)
project(shape VERSION 1.0 LANGUAGES C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
function(module target name)
  Python_add_library(${target} MODULE WITH_SOABI module.c)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${target})
  target_compile_definitions(${target} PRIVATE INIT=PyInit_${name})
  target_link_libraries(${target} PRIVATE ${ARGN})
endfunction()
"""
MODULE = """\
#include <Python.h>
#if __has_include("made.h")
#include "made.h"
#endif
#ifndef MORE
#define MORE 0
#endif
int core(void);
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "module"};
PyMODINIT_FUNC INIT(void) {
  PyObject *module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "answer", core() + MORE);
  return module;
}
"""
MAIN = '#include <stdio.h>\nint core(void);\nint main(void) { printf("%d", core()); }\n'


def shape(folder, name, cmake, files=None, settings=""):
    """With `settings` None, it has no pyproject.toml."""
    usual = {"module.c": MODULE, "core.c": "int core(void) { return 42; }\n"}
    if settings is not None:
        usual["pyproject.toml"] = projects.pyproject(name) + "[tool.scikit-build]\n" + settings
    write(folder / name, usual | {"CMakeLists.txt": CMAKE + cmake} | (files or {}))
    return projects.Project(folder / name, name)


def init(project, *arguments, **options):
    result = support.splitwheel("init", *arguments, cwd=project.root, **options)
    return " ".join((result.stdout + result.stderr).split())


def built(project):
    """A folder with both wheels installed."""
    project.build("--python", HERE)
    site = project.root.parent / "site"
    for wheel in project.wheels():
        zipfile.ZipFile(wheel).extractall(site)
    return site


def answers(site, *modules):
    code = "; ".join(f"import {name}; print({name}.answer)" for name in modules)
    return list(map(int, support.run(sys.executable, "-c", code, cwd=site).stdout.split()))


@pytest.mark.slow
class TestAProjectWithGeneratorsAndExports:
    CMAKE = """
add_custom_command(OUTPUT table.c table.h COMMAND ${CMAKE_COMMAND} -E touch table.c table.h)
add_library(core core.c table.c)
add_library(helper helper.c)
add_executable(generator generator.c)
target_link_libraries(generator PRIVATE core)
add_custom_command(OUTPUT made.h COMMAND generator > made.h DEPENDS generator)
add_custom_target(made DEPENDS made.h)
module(_main _main core helper)
add_dependencies(_main made)
target_include_directories(_main PRIVATE ${CMAKE_BINARY_DIR})
install(TARGETS core generator EXPORT all)
install(TARGETS _main EXPORT all DESTINATION .)
install(EXPORT all FILE exportedConfig.cmake DESTINATION lib/cmake/exported)
install(FILES ${CMAKE_BINARY_DIR}/table.h TYPE INCLUDE)
install(FILES python/__init__.py DESTINATION .)
module(_other _other core)
install(TARGETS _other DESTINATION ${SKBUILD_PLATLIB_DIR}/awkward/inner)
install(FILES by_handConfig.cmake DESTINATION lib/cmake/by_hand)
file(GENERATE OUTPUT core.pc
     CONTENT "Name: core\\nDescription:\\nVersion: 1\\nLibs: -l$<TARGET_FILE_BASE_NAME:core>\\n")
install(FILES ${CMAKE_BINARY_DIR}/core.pc DESTINATION lib/pkgconfig)
"""

    @pytest.fixture(scope="class")
    @classmethod
    def site(cls, tmp_path_factory):
        files = {
            "helper.c": "int helper;\n",
            "generator.c": MAIN.replace("%d", "#define MORE %d"),
            "python/__init__.py": "from ._main import answer\n",
            "by_handConfig.cmake": (
                'find_library(found core HINTS "${CMAKE_CURRENT_LIST_DIR}/../.." REQUIRED)\n'
                'set(named "${CMAKE_CURRENT_LIST_DIR}/../../libcore.so")\n'
            ),
        }
        folder, settings = tmp_path_factory.mktemp("awkward"), 'wheel.install-dir = "awkward"\n'
        project = shape(folder, "awkward", cls.CMAKE, files, settings)
        init(project)
        setting = "[tool.splitwheel]\n"
        project.replace("pyproject.toml", setting, f'{setting}private-sonames = ["core"]\n')
        return built(project)

    def test_the_modules_get_the_real_generators_output(self, site):
        assert answers(site, "awkward", "awkward.inner._other") == [84, 42]

    def test_a_library_that_only_a_module_links_needs_no_install_rule(self, site):
        assert list(site.glob("libawkward_cpu/**/libhelper.so"))

    def test_c_programs_find_the_library_by_each_route(self, site, tmp_path):
        cmake = "cmake_minimum_required(VERSION 3.25)\nproject(user C)\n"
        cmake += "find_package(exported REQUIRED)\nfind_package(by_hand REQUIRED)\n"
        cmake += "add_executable(main main.c)\ntarget_link_libraries(main core ${found} ${named})\n"
        write(tmp_path, {"CMakeLists.txt": cmake, "main.c": MAIN})
        ask = [sys.executable, "-m", "libawkward"]
        prefix = support.run(*ask, "--cmake-dir", cwd=site).stdout.strip()
        for arguments in ([".", f"-DCMAKE_PREFIX_PATH={prefix}"], ["--build", "."]):
            support.run(tools.cmake(), *arguments, cwd=tmp_path, env=tools.environment())
        assert support.run(tmp_path / "main").stdout == "42"
        found = {"PKG_CONFIG_PATH": support.run(*ask, "--pkgconfig-dir", cwd=site).stdout.strip()}
        flags = support.run("pkg-config", "--libs", "core", env=found).stdout.split()
        support.run("cc", "main.c", *flags, "-o", "by-pc", cwd=tmp_path)
        assert support.run(tmp_path / "by-pc").stdout == "42"


@pytest.mark.slow
@pytest.mark.long
def test_modules_of_one_name_keep_apart_under_a_hatchling_hook(tmp_path):
    cmake = """
add_library(core core.c)
module(first _m core)
module(second _m core)
target_compile_definitions(second PRIVATE MORE=1)
install(TARGETS first DESTINATION twins/first)
install(TARGETS second DESTINATION twins/second)
"""
    pyproject = projects.pyproject("twins", "hatchling", requires=["scikit-build-core"])
    pyproject += "[tool.hatch.build.targets.wheel.hooks.scikit-build]\n"
    files = {"pyproject.toml": pyproject, "src/twins/__init__.py": ""}
    project = shape(tmp_path, "twins", cmake, files)
    init(project)
    assert answers(built(project), "twins.first._m", "twins.second._m") == [42, 43]
