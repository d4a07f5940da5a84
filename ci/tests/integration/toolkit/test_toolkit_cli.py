"""The verb, as people run it."""

import json
from pathlib import Path

import pytest

import support
from support import projects
from support import toolkits as fake


@pytest.fixture
def toolkit(tmp_path):
    def run(*arguments, check=True, **env):
        env = {**fake.UNSET, **env}
        return support.splitwheel("toolkit", *arguments, env=env, cwd=tmp_path, check=check)

    return run


def test_json_says_where_each_part_is_and_why(tmp_path, toolkit):
    nvcc = fake.nvcc(tmp_path / "a/bin", "12.4")
    include = fake.all_headers(tmp_path / "b/include", "12.4")
    lib = fake.cudart(tmp_path / "c/lib", "12.4")
    found = json.loads(
        toolkit("--json", NVCC=nvcc, CUDA_HOME=include.parent, CUDA_PATH=lib.parent).stdout
    )
    assert (found["schema"], found["version"], found["nvcc"]) == (1, "12.4.86", str(nvcc))
    assert (found["include_dirs"], found["library_dirs"]) == ([str(include)], [str(lib)])
    assert [part["source"] for part in found["parts"][:3]] == ["NVCC", "CUDA_HOME", "CUDA_PATH"]
    assert found["host_compiler"] == found["variables"]["CUDAHOSTCXX"]


def test_another_major_on_path_is_passed_over(tmp_path, toolkit):
    other = fake.root(tmp_path / "[red]13", "13.0")
    text = toolkit("cu12", PATH=other / "bin").stdout
    assert text.startswith("CUDA 12.9.")
    assert f"Passed over: nvcc 13.0.86 at {other}" in text


def test_pinned_ignores_every_setting_and_is_offline_once_cached(tmp_path, toolkit):
    first = json.loads(toolkit("cu12", "--json", SPLITWHEEL_TOOLKIT="pinned").stdout)
    assert "release 12.9" in support.run(first["variables"]["CUDACXX"], "--version").stdout
    wrong = dict.fromkeys(("NVCC", "CUDA_HOME", "CC", "CXX", "CUDAHOSTCXX"), tmp_path / "missing")
    with fake.served(tmp_path) as empty:
        mirrors = dict.fromkeys(("CONDA_CHANNEL_ALIAS", "UV_DEFAULT_INDEX"), empty.url)
        wrong |= {"PATH": fake.root(tmp_path / "cuda") / "bin", **mirrors}
        again = toolkit("cu12", "--json", SPLITWHEEL_TOOLKIT="pinned", **wrong)
    assert json.loads(again.stdout) == first
    assert empty.requests == []


def test_cpu_has_only_a_host_compiler(toolkit):
    found = json.loads(toolkit("cpu", "--json", CUDA_HOME="/no/such/folder").stdout)
    assert (found["version"], found["nvcc"], found["include_dirs"]) == (None, None, [])
    assert Path(found["host_compiler"]).is_file()


def test_a_project_chooses_the_release(tmp_path, toolkit):
    project = projects.tiny(tmp_path, "chooser")
    project.replace("libchooser/pyproject.toml", "cu12 = {", 'cu12 = { toolkit = "12.8",')
    roots = [fake.root(tmp_path / release, release) for release in ("12.9", "12.8")]
    result = toolkit("cu12", "--project", project.root, CUDA_HOME=fake.listed(*roots))
    assert result.stdout.startswith("CUDA 12.8.86")


@pytest.mark.parametrize(
    ("variant", "env", "words"),
    [("cu9", {}, "cpu, cu11, cu12, cu13"), ("cu12", {"NVCC": "/no/such/nvcc"}, "/no/such/nvcc")],
)
def test_bad_input(toolkit, variant, env, words):
    result = toolkit(variant, "--json", check=False, **env)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr
