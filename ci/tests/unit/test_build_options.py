"""What reaches a backend: [tool.cibuildwheel], and the options for CMake."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import support
from splitwheel.build import earlier, environment
from splitwheel.build.cmake import CMakeOptions
from splitwheel.common import tools
from splitwheel_backend.model import builds, platforms, projects, pythons
from splitwheel_backend.model.cibuildwheel import Options
from splitwheel_backend.model.errors import InputError


def options(table, python="3.12", platform="linux-x86_64"):
    return Options(table, platforms.named(platform), pythons.parse(python))


def test_the_most_specific_value_wins_unless_it_inherits(monkeypatch):
    override = {"select": "cp3{12..13}-*", "inherit": {"environment": "append"}}
    table = {
        "environment": {"A": "general"},
        "config-settings": "a=1 a='2 3' b=4",
        "linux": {"environment": "B='x y' C=\"$B\""},
        "overrides": [override | {"environment": {"D": "1"}}],
    }
    assert options(table).environment == [("B", "'x y'"), ("C", '"$B"'), ("D", '"1"')]
    assert options(table, "3.11", "win-amd64").environment == [("A", '"general"')]
    assert options(table).config_settings == {"a": ["1", "2 3"], "b": "4"}
    monkeypatch.setenv("CIBW_ENVIRONMENT_LINUX", "E=5")
    assert options(table).environment == [("E", "5")]
    with pytest.raises(InputError, match="config-settings"):
        _ = options({"config-settings": "a='"}).config_settings


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"skip": ["cp3{10,15}-*", "*-win_amd64"]}, "3.11 3.12 3.13 3.14"),
        ({"build": "cp312-manylinux_x86_64 cp313-*", "skip": "cp313-*linux*"}, "3.12"),
        ({"build": "cp39-*"}, "3.10 3.11 3.12 3.13 3.14 3.15"),
    ],
)
def test_build_and_skip_choose_the_pythons(tmp_path, table, expected):
    ours = {"default-variant": "cpu", "variants": {"cpu": {}}}
    document = {"project": {"name": "a"}, "tool": {"splitwheel": ours, "cibuildwheel": table}}
    (target,) = builds.matrix(projects.adopted_project(tmp_path, document))
    assert " ".join(map(str, target.pythons)) == expected


WORDS = ["a", "$X", "${X}", "'$X y'", '"$X y"', r'"\$X"', r'"\""', "$(echo b)", '"$(echo $X)"', ":"]


@settings(max_examples=30, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=5).map("".join))
def test_a_variable_gets_the_value_that_a_shell_would_give_it(word):
    ((_, parsed),) = options({"environment": f"V={word}"}).environment
    variables = {"X": "x", "PATH": os.environ["PATH"]}
    expected = support.run("sh", "-c", f'V={word}; printf %s "$V"', env=variables).stdout
    assert environment.evaluated(parsed, variables, Path()) == expected


@settings(max_examples=10, deadline=None)
@given(st.text(st.sampled_from('a ;"\\${}[]=#@('), max_size=8).map("<{}>".format))
def test_cmake_gets_a_value_whole_and_only_for_the_projects_sources(value):
    with tempfile.TemporaryDirectory(suffix=" x") as scratch:
        folder = Path(scratch).resolve()
        cmake = CMakeOptions(folder, folder / "ours", {"A": value, "B": 1}, {"C": value})
        env = tools.environment(folder)
        env |= cmake.write(env)
        seen = []
        for source in (folder / "ours", folder / "theirs"):
            source.mkdir()
            text = "cmake_minimum_required(VERSION 3.25)\nproject(p NONE)\n"
            text += 'file(WRITE seen "${A}${B}${C}")'
            (source / "CMakeLists.txt").write_text(text)
            support.run("cmake", "-DB=b", "-DC=c", ".", cwd=source, env=env)
            seen.append((source / "seen").read_text())
        assert seen == [f"{value}b{value}", "bc"]


@pytest.mark.parametrize(
    ("old", "is_replaced"),
    [
        ("a-1-py3-none-any", True),
        ("a-1-cp311-abi3-manylinux_2_28_x86_64", True),
        ("a-1-cp311-cp311-manylinux_2_28_x86_64", False),
        ("a-1-cp312-cp312-win_amd64", False),
        ("a-1-cp312-cp312-musllinux_1_2_x86_64", False),
        ("a-1-pp311-pypy311_pp73-manylinux_2_28_x86_64", False),
        ("a-2-py3-none-any", False),
        ("b-1-py3-none-any", False),
        ("notes", False),
    ],
)
def test_a_new_wheel_replaces_only_those_that_would_install_in_its_place(old, is_replaced):
    new = Path("a-1-cp312-cp312-manylinux_2_28_x86_64.whl")
    assert earlier.is_replaced(Path(f"{old}.whl"), [new]) == is_replaced
