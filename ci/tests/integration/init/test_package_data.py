"""A bare `init` does not let setuptools drop data that nobody decided about."""

import tomllib

import pytest

import support
from splitwheel.init import own, package_data
from splitwheel_backend.thin_wheel import Contents
from support import adopters, projects, wheels

PYPROJECT = """\
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "stocked"
version = "1"
"""
SHIPPED = ["stocked/__init__.py", "stocked/inner/__init__.py", "stocked/py.typed"]
DATA = ["stocked/data/table[1].json", "stocked/inner/kernel.cu"]
OTHER = ["stocked/.gitattributes", "stocked/helper.c"]


def stocked(root, more="", extra=()):
    files = dict.fromkeys([*(f"src/{name}" for name in SHIPPED + DATA + OTHER), *extra], "")
    files["pyproject.toml"] = PYPROJECT + more
    files["stocked.c"] = "int stocked(void) { return 1; }\n"
    files["CMakeLists.txt"] = (
        "cmake_minimum_required(VERSION 3.25)\nproject(stocked C)\n"
        "add_library(stocked SHARED stocked.c)\n"
    )
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    projects.commit(root)
    (root / "src/stocked/notes.txt").touch()
    return root


def undeclared(root):
    wheel = wheels.write(root.parent, "stocked", "1", dict.fromkeys(SHIPPED, ""))
    return package_data.undeclared(own.at(root), Contents.of(wheel))


def test_committed_data_is_named_and_reaches_the_wheel(tmp_path):
    root = stocked(tmp_path / "stocked", "[tool.setuptools]\nzip-safe = false\n")
    assert "data/table[1].json" in support.splitwheel("init", cwd=root).stdout
    assert tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"][
        "package-data"
    ]
    thin = Contents.of(adopters.build(root)[1])
    assert {f"stocked/{name}" for name in thin.below("stocked")} == {*SHIPPED, *DATA}


def test_the_data_of_a_package_that_does_not_ship_stays_out(tmp_path):
    extra = ["src/stocked/tests/test_a.py", "src/stocked/tests/input.json", "docs/page.md"]
    assert undeclared(stocked(tmp_path / "stocked", extra=extra)) == {
        "stocked": ["data/table[1].json"],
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
