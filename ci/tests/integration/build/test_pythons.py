"""The Python axis: which wheels a project gets, and that every verb knows it."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging import tags

import support
from splitwheel.common import installer
from splitwheel.toolkit import interpreters
from splitwheel_backend.model import builds, pythons
from splitwheel_backend.model.errors import InputError
from splitwheel_backend.model.projects import load
from support import projects

MODULE = """\
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_bound"};
PyMODINIT_FUNC PyInit__bound(void) {
  PyObject *module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "minor", PY_MINOR_VERSION);
  return module;
}
"""
CMAKE = """\
cmake_minimum_required(VERSION 3.26)
project(bound C)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
Python_add_library(_bound MODULE WITH_SOABI bound.c)
install(TARGETS _bound DESTINATION {name})
"""


def compiled(folder, name, *, listed=None, py_api=None, requires=">=3.10"):
    project = projects.tiny(folder, name)
    (project.thin / "bound.c").write_text(MODULE)
    (project.thin / "CMakeLists.txt").write_text(CMAKE.format(name=name))
    api = f'wheel.py-api = "{py_api}"' if py_api else ""
    project.replace(f"{name}/pyproject.toml", "wheel.cmake = false", api)
    for package in (name, f"lib{name}"):
        project.replace(f"{package}/pyproject.toml", ">=3.11", requires)
    if listed:
        setting = f"[tool.splitwheel]\npythons = {json.dumps(listed)}"
        project.replace(f"lib{name}/pyproject.toml", "[tool.splitwheel]", setting)
    return project


def plan(project, *asked):
    target = builds.matrix(load(project.root))[0]
    (target,) = builds.select(target.project, ["cpu"], target.platform, pythons.named(asked))
    return {thin.abi: " ".join(map(str, thin.serves)) for thin in target.thin_builds}


def test_pure_python_and_the_stable_abi_give_one_wheel(tmp_path):
    assert plan(projects.tiny(tmp_path, "pure"), "3.12,3.14t") == {"none": "3.12 3.14t"}
    assert plan(compiled(tmp_path, "stable", py_api="cp312"), "3.11,3.12", "3.15,3.14t") == {
        "cp311": "3.11",
        "abi3": "3.12 3.15",
        "cp314t": "3.14t",
    }


def test_by_default_each_python_that_requires_python_admits_gets_one(tmp_path):
    assert [*plan(compiled(tmp_path, "some", requires=">=3.12.4,<3.15"))] == [
        *("cp312", "cp313", "cp314")
    ]


@pytest.mark.parametrize(
    ("options", "asked", "said"),
    [
        ({}, "3.9", "Unknown Python '3.9'"),
        ({}, "3.12,", "Unknown Python ''"),
        ({"requires": ">=3.12"}, "3.11", "Python >=3.12"),
        ({"listed": [3.1]}, "3.11", "tool.splitwheel.pythons.0"),
        ({"listed": ["3.13t"]}, "3.11", "unknown Python '3.13t'"),
    ],
)
def test_a_python_that_cannot_be_built_for_is_refused(tmp_path, options, asked, said):
    with pytest.raises(InputError, match=said):
        plan(compiled(tmp_path, "refused", **options), asked)


@given(st.sampled_from(pythons.SUPPORTED), st.sampled_from(pythons.SUPPORTED), st.booleans())
def test_who_can_install_a_wheel_is_as_packaging_has_it(python, builder, is_stable):
    tag = tags.Tag(f"cp3{builder.minor}", "abi3" if is_stable else builder.abi, "any")
    accepted = tags.cpython_tags((3, python.minor), [python.abi], ["any"])
    assert python.can_install(tag) == (tag in set(accepted))


@pytest.mark.slow
class TestAWheelForEachPython:
    @pytest.fixture(scope="class")
    @staticmethod
    def project(tmp_path_factory):
        project = compiled(tmp_path_factory.mktemp("each"), "each", listed=["3.10", "3.14t"])
        project.build("cpu")
        return project

    def test_each_is_verified_on_its_own_interpreter(self, project):
        report = json.loads(support.splitwheel("verify", project.out, "--strict", "--json").stdout)
        ran = {pair["thin"].split("-")[3]: pair["runs"][0] for pair in report["pairs"]}
        assert {abi: run["python"] for abi, run in ran.items()} == {
            "cp310": "3.10",
            "cp314t": "3.14t",
        }
        assert all("doctor" in run["passed"] for run in ran.values())

    def test_a_python_with_no_wheel_fails_verify(self, project):
        result = support.splitwheel("verify", project.out, "--python", "3.11", check=False)
        assert result.returncode == 1
        assert re.search(r"each-cpu .*: Python 3\.11", result.stdout)

    def test_a_release_needs_them_all(self, project):
        def lacking(*wheels):
            arguments = ["--release", "--json", "--project", project.root]
            report = support.splitwheel("audit", *wheels, *arguments, check=False).stdout
            findings = json.loads(report)["findings"]
            return [found["message"] for found in findings if "for Python" in found["message"]]

        assert lacking(*project.wheels()) == []
        fewer = [wheel for wheel in project.wheels() if "cp314t" not in wheel.name]
        assert ["Python 3.14t" in message for message in lacking(*fewer)] == [True]

    def test_the_matrix_lists_them(self, project):
        listed = support.splitwheel("matrix", "--json", "--project", project.root).stdout
        row = json.loads(listed)["include"][0]
        assert (row["pythons"], row["thin_abis"]) == (["3.10", "3.14t"], ["cp310", "cp314t"])

    def test_the_doctor_names_a_damaged_file_on_the_oldest_python(self, project, tmp_path):
        python = installer.create_venv(tmp_path, interpreters.executable(pythons.OLDEST))
        pair = [wheel for wheel in project.wheels() if "cp314t" not in wheel.name]
        installer.uv("pip", "install", "--no-index", "-p", python, *pair, what="Installing")
        (library,) = tmp_path.glob("lib/*/site-packages/libeach/lib/*.so*")
        content = library.read_bytes()
        library.unlink()  # it is a hard link into uv's cache
        library.write_bytes(bytes(64) + content[64:])
        result = support.run(python, "-m", "libeach", check=False)
        assert result.returncode == 1
        assert library.name in result.stdout
        assert "Traceback" not in result.stdout + result.stderr


def test_a_wheel_with_another_tag_than_planned_is_refused(tmp_path):
    project = compiled(tmp_path, "mistagged")
    result = project.build(
        "cpu", "--python", str(pythons.running()), env={"SKBUILD_WHEEL_PY_API": "py3"}, check=False
    )
    assert f"should have the ABI tag {pythons.running().abi}" in result.stderr
    assert project.wheels() == []
