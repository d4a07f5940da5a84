"""Mistakes in the files that people edit, closed streams, and runs that are cut short."""

import copy
import signal
import sys

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

import support
from splitwheel.build import backend
from splitwheel.build.stage import stage
from splitwheel.common.errors import InputError
from splitwheel.init import changes
from splitwheel_backend.model import builds, files, requirements
from splitwheel_backend.model.projects import load as load_project
from support import projects

SECOND = """files:
  again: {output: pyproject, pyproject_dir: libbad, extras: {table: project}, includes: []}
"""


@pytest.fixture
def project(tmp_path):
    return projects.tiny(tmp_path, "bad")


def build_of(project, variant="cu12"):
    return next(b for b in builds.matrix(load_project(project.root)) if b.variant.name == variant)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\ndependencies:\n", "\ndependencies:\n  nvidia: {common: []}\n", "'nvidia' on line"),
        ("  library_run:", "  12:", "key 12 on line 2 is no string"),
        ("pyproject_dir: libbad", "pyproject_dir: libbda", "'libbda', which holds no pyproject"),
        ("output: pyproject", "output: PYPROJECT", "'PYPROJECT'.*'pyproject'"),
        ("table: project", "table: projects", "no table of requirements"),
        ("table: project", "table: project.optional-dependencies", "must have a `key`"),
        ("files:\n", SECOND, "would replace the list of files.again"),
        ('"12.*"', '"12"', "matches no release"),
        ('"12.*"', '"cu12"', "matches no release"),
        ('"12.*"', "12.9", "not of type 'string'"),
        ('"12.*"', '"12.1"', "nothing for this build's 12.9"),
        ('{cuda: "12.*"}', '{cdua: "12.*"}', "matrix key 'cdua'"),
        ('{cuda: "12.*"}', "{arch: x86-64}", "none of"),
    ],
)
def test_a_requirement_is_never_lost_in_silence(project, old, new, message):
    assert requirements.of(build_of(project)).run == ["nvidia-cuda-runtime-cu12<13,>=12.0"]
    project.replace("dependencies.yaml", old, new)
    with pytest.raises(InputError, match=message):
        requirements.of(build_of(project))


def test_a_key_that_overrides_a_merged_one_is_no_repeat(project):
    anchored = '&merged {<<: {cuda: "10.*"}, cuda: "12.*"}'
    project.replace("dependencies.yaml", '{cuda: "12.*"}', anchored)
    project.replace("dependencies.yaml", '{cuda: "13.*"}', '{<<: *merged, cuda: "13.*"}')
    assert requirements.of(build_of(project, "cu13")).run == ["nvidia-cuda-runtime<14,>=13.0"]


def test_a_list_that_was_generated_for_another_variant_loses_nothing(project):
    listed = 'dependencies = ["nvidia-cuda-runtime>=13.0,<14", "idna"]\ndynamic ='
    project.replace("libbad/pyproject.toml", "dynamic =", listed)
    (warning,) = requirements.lost(build_of(project))
    assert "'idna'" in warning


@pytest.mark.parametrize(("cuda", "listed"), [("11.*", "libbad"), ("12.*", "bad")])
def test_a_typed_requirement_is_not_excused_by_another_list_or_variant(project, cuda, listed):
    matrices = f'[{{matrix: {{cuda: "{cuda}"}}, packages: [idna]}}, {{matrix: , packages: []}}]'
    group = f"  extra: {{specific: [{{output_types: pyproject, matrices: {matrices}}}]}}\n"
    project.replace("dependencies.yaml", "\ndependencies:\n", f"\ndependencies:\n{group}")
    extras = "{table: project.optional-dependencies, key: more}"
    entry = f"{{output: pyproject, pyproject_dir: {listed}, extras: {extras}, includes: [extra]}}"
    project.replace("dependencies.yaml", "files:\n", f"files:\n  more: {entry}\n")
    project.append("libbad/pyproject.toml", '[project.optional-dependencies]\nmore = ["idna"]\n')
    project.replace("libbad/pyproject.toml", "dynamic =", 'dependencies = ["idna"]\ndynamic =')
    project.replace("libbad/pyproject.toml", "\ncu11 =", "\n# cu11 =")
    warnings = requirements.lost(build_of(project))
    assert len(warnings) == (2 if listed == "libbad" else 1)
    assert all("'idna'" in warning for warning in warnings)


def test_a_nul_in_a_setting_is_named(project):
    project.replace("libbad/pyproject.toml", 'thin = "../bad"', 'thin = "\\u0000"')
    with pytest.raises(InputError, match="holds a NUL"):
        load_project(project.root)


def test_our_own_lists_lose_nothing():
    pairs = builds.matrix(load_project(support.ROOT))
    assert [text for build in pairs[1].all_builds for text in requirements.lost(build)] == []


def keys_of(table, above=()):
    for key, value in table.items():
        yield (*above, key)
        if isinstance(value, dict):
            yield from keys_of(value, (*above, key))


def test_a_value_of_any_type_is_used_or_refused_with_a_message(project, tmp_path):
    originals = {
        folder / "pyproject.toml": files.toml(folder / "pyproject.toml")
        for folder in (project.library, project.thin)
    }
    places = [(file, key) for file, document in originals.items() for key in keys_of(document)]

    @settings(max_examples=150)
    @given(st.sampled_from(places), st.sampled_from([7, True, "text", [7], [[]], {"a": 7}]))
    def check(place, value):
        file, (*tables, key) = place
        table = document = copy.deepcopy(originals[file])
        for name in tables:
            table = table[name]
        table[key] = value
        file.write_text(tomlkit.dumps(document))
        try:
            loaded = load_project(project.root)
            for build in builds.matrix(loaded)[0].all_builds:
                requirements.lost(build)
            stage(loaded, tmp_path / "stage", {})
            if tables[:1] == ["build-system"]:
                backend.supply(loaded)
        except InputError:
            pass
        finally:
            file.write_text(tomlkit.dumps(originals[file]))

    check()
    project.replace("bad/pyproject.toml", 'packages = ["src/bad"]', 'packages = "src/bad"')
    with pytest.raises(InputError, match=r"wheel\.packages is 'src/bad', and must be a list or"):
        load_project(project.root)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs sh and /dev/full")
@pytest.mark.parametrize(
    ("redirection", "message"), [(">&-", "output is closed"), (">/dev/full", "No space left")]
)
def test_results_that_cannot_be_written_are_an_error(project, redirection, message):
    command = [*support.SPLITWHEEL, "matrix", "--json", "--project", project.root]
    result = support.run("sh", "-c", f'"$@" {redirection}', "-", *command, check=False)
    assert result.returncode in (1, 2)
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 2


KILLED_AT_THE_THIRD_FILE = """
import os, pathlib, sys
from splitwheel.cli import app
from splitwheel.init import changes

put, written = changes._put, []

def put_until_killed(file, content):
    put(file, content)
    written.append(file)
    if len(written) == 4:  # the first is the journal
        os.kill(os.getpid(), int(os.environ["SIGNAL"]))

changes._put = put_until_killed
app.main()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["INT", "KILL"])
def test_an_interrupted_update_leaves_nothing_for_the_next_to_trip_on(project, number):
    def snapshot():
        return {path: path.is_file() and path.read_bytes() for path in project.root.rglob("*")}

    before = snapshot()
    update = ["init", "--update", "--vendor", "--project", project.root]
    script = [sys.executable, "-c", KILLED_AT_THE_THIRD_FILE]
    result = support.run(*script, *update, env={"SIGNAL": str(int(number))}, check=False)
    if number == signal.SIGINT:
        assert (result.returncode, result.stderr) == (130, "error: Interrupted by SIGINT.\n")
    else:
        assert snapshot() != before
        assert not changes.recover(project.out)
        assert changes.recover(project.root)
    assert snapshot() == before


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_ctrl_c_while_the_command_is_being_imported_prints_no_traceback(tmp_path):
    (tmp_path / "typer.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\n")
    handled = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    code = f"{handled}; import runpy; runpy.run_module('splitwheel', run_name='__main__')"
    result = support.run(sys.executable, "-c", code, cwd=tmp_path, check=False)
    assert (result.returncode, result.stderr) == (130, "error: Interrupted by SIGINT.\n")
