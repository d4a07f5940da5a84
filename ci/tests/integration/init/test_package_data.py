"""A bare `init` does not let setuptools drop data that nobody decided about."""

import tomllib

import pytest

import support
from splitwheel.init import package_data, python_project
from splitwheel_backend.wheel import reader
from support import adopters, projects

SHIPPED = ["stocked/__init__.py", "stocked/inner/__init__.py", "stocked/py.typed"]
DATA = ["stocked/data/table[1].json", "stocked/inner/kernel.cu"]
OTHER = ["stocked/.gitattributes", "stocked/helper.c"]


def stocked(root, more="", extra=()):
    files = dict.fromkeys([*(f"src/{name}" for name in SHIPPED + DATA + OTHER), *extra], "")
    files["pyproject.toml"] = projects.pyproject("stocked", "setuptools", "1") + more
    files["src/stocked/__init__.py"] = "import libstocked\n"
    files["stocked.c"] = "int stocked(void) { return 1; }\n"
    files["CMakeLists.txt"] = (
        "cmake_minimum_required(VERSION 3.25)\nproject(stocked C)\n"
        "add_library(stocked SHARED stocked.c)\n"
    )
    projects.write(root, files)
    projects.commit(root)
    (root / "src/stocked/notes.txt").touch()
    return root


def undeclared(root):
    return package_data.undeclared(python_project.at(root), "stocked")


def test_committed_data_is_named_and_reaches_the_wheel(tmp_path):
    root = stocked(tmp_path / "stocked", "[tool.setuptools]\nzip-safe = false\n")
    assert "data/table" in support.splitwheel("init", cwd=root).stdout
    assert tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"][
        "package-data"
    ]
    thin = reader.load(adopters.build(root)[1])
    assert {name for name in thin.members if name.startswith("stocked/")} == {*SHIPPED, *DATA}


def test_data_belongs_to_the_nearest_package(tmp_path):
    extra = ["src/stocked/tests/test_a.py", "src/stocked/tests/input.json", "docs/page.md"]
    assert undeclared(stocked(tmp_path / "stocked", extra=extra)) == {
        "stocked": ["data/table[[]1].json"],
        "stocked.tests": ["input.json"],
        "stocked.inner": ["kernel.cu"],
    }


@pytest.mark.parametrize(
    ("more", "extra"),
    [
        ("[tool.setuptools]\ninclude-package-data = false\n", []),
        ("[tool.setuptools.package-data]\n", []),
        ("[tool]\nsetuptools = { zip-safe = false }\n", []),
        ("", ["MANIFEST.in"]),
    ],
)
def test_a_project_that_has_decided_is_left_alone(tmp_path, more, extra):
    assert undeclared(stocked(tmp_path / "stocked", more, extra)) == {}
