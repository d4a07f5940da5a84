"""What real projects need of verify: their tests, constraints, scripts, and the driver's stub."""

import json
import os
import sys
from pathlib import Path

import pytest

import support
from splitwheel import verify as verifier
from splitwheel.common.progress import Progress
from splitwheel.verify.downloads import Downloads
from support import projects
from support.tiny_pairs import INIT, library_wheel, shared_library, thin_wheel, wheel

pytestmark = pytest.mark.usefixtures("index")

ANSWER_IS_INSTALLED = """
import os, sys, tiny
assert tiny.__file__.startswith(sys.prefix), tiny.__file__
assert sys.argv[1:] == ["two words", "$HOME"]
assert (os.environ["SPLITWHEEL_VARIANT"], os.environ["SPLITWHEEL_GPU"]) == ("cpu", "0")
import for_tests, of_extra
"""
LINKS_DRIVER = (
    "libtiny.so.1",
    "int cuInit(unsigned); int tiny_answer(void) { return 8 + cuInit(0); }",  # the stub says 34
    ("libcuda.so.1", "int cuInit(unsigned flags) { return 0; }"),
)


def verify(dist, *arguments, cwd=None):
    result = support.splitwheel("verify", dist, "--json", *arguments, check=False, cwd=cwd)
    runs = {run["name"]: run for run in json.loads(result.stdout)["pairs"][0]["runs"]}
    statuses = {run["status"] for run in runs.values()}
    assert (result.returncode == 0) == (statuses - {"skipped"} == {"passed"})
    return runs


def pair_with(dist, entry_points="", files=None, metadata=()):
    library_wheel(dist)
    wheel(
        *(dist, "tiny-cpu", "1.0", {"tiny/__init__.py": INIT, **(files or {})}),
        metadata=["Requires-Dist: libtiny-cpu==1.0", *metadata],
        entry_points=entry_points,
    )


def test_the_tests_meet_the_installed_package_and_not_the_sources(dist, index, tmp_path):
    pair_with(dist, metadata=["Provides-Extra: dev", "Requires-Dist: of-extra; extra == 'dev'"])
    for name in ("for_tests", "of_extra"):
        wheel(index.folder, name, "1.0", {f"{name}.py": ""})
    (tmp_path / "tiny").mkdir()
    (tmp_path / "tiny/__init__.py").touch()
    (tmp_path / "check.py").write_text(ANSWER_IS_INSTALLED)
    command = ("--test-command", "python -m check 'two words' $HOME")
    needs = ("--test-requires", "for-tests>=1", "--test-extra", "dev")
    runs = verify(dist, *command, *needs, cwd=tmp_path)
    assert runs["newest"]["passed"][-1] == "tests", runs["newest"]["reason"]
    assert "No module named 'for_tests'" in verify(dist, *command, cwd=tmp_path)["newest"]["reason"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--test-command", "pytest"], "'pytest' is not a program"),
        (["--test-command", "python -V", "--test-extra", "dev"], "has no extra 'dev'"),
        (["--import", "tiny.forgotten"], "No module named 'tiny.forgotten'"),
    ],
)
def test_what_is_asked_for_and_absent_fails(dist, arguments, said):
    pair_with(dist)
    assert said in verify(dist, *arguments)["newest"]["reason"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--test-command", "python 'open"], "No closing quotation"),
        (["--test-requires", "--index-url=x"], "A test requirement cannot be read"),
        (["--constraints", "absent.txt"], "absent.txt"),
    ],
)
def test_bad_options_are_refused_before_any_run(dist, arguments, said):
    pair_with(dist)
    result = support.splitwheel("verify", dist, *arguments, check=False)
    assert (result.returncode, said in result.stderr) == (2, True)


def test_a_projects_settings_apply_and_the_command_line_overrides_them(dist, tmp_path):
    root = projects.tiny(tmp_path, "tiny").root
    with (root / "libtiny/pyproject.toml").open("a") as file:
        file.write('\n[tool.splitwheel.verify]\ntest-command = "python check.py"\n')
    (root / "check.py").write_text("raise SystemExit('from the root')")
    pair_with(dist)
    assert "from the root" in verify(dist, cwd=root / "libtiny")["newest"]["reason"]
    assert verify(dist, "--test-command=", cwd=root)["newest"]["status"] == "passed"


def test_constraints_choose_the_versions(dist, index, tmp_path):
    library_wheel(dist)
    thin_wheel(dist, smoke="import other; assert other.GOOD", metadata=["Requires-Dist: other"])
    wheel(index.folder, "other", "1.0", {"other.py": "GOOD = True"})
    wheel(index.folder, "other", "2.0", {"other.py": "GOOD = False"})
    constraints = tmp_path / "my constraints.txt"
    constraints.write_text("other<2\r\n", encoding="utf-8-sig")
    assert verify(dist)["newest"]["status"] == "failed"
    assert verify(dist, "-c", constraints)["newest"]["status"] == "passed"


def test_gigabytes_are_announced_before_they_are_fetched(index):
    said = []
    progress = Progress()
    progress.warn = said.append
    downloads = Downloads(progress)

    def lock(name, size):
        url = f"{os.environ['UV_DEFAULT_INDEX']}/{name}.whl"
        return f'[[packages]]\nname="{name}"\nversion="1"\nwheels=[{{url="{url}", size={size}}}]\n'

    downloads.announce("tiny", lock("cudnn", 700_000_000))
    downloads.announce("tiny", lock("cudnn", 700_000_000))
    assert said == []
    downloads.announce("tiny", lock("cudnn", 700_000_000) + lock("torch", 900_000_000))
    assert len(said) == 1
    assert support.says(said[0], "1.6 GB", "torch 1", "cudnn 1")
    assert index.asked == []


def test_the_announcement_comes_first_on_an_index_that_lists_no_sizes(dist, index, monkeypatch):
    pair_with(dist, metadata=["Requires-Dist: large"])
    wheel(index.folder, "large", "1.0", {"large.bin": os.urandom(20_000)})
    monkeypatch.setattr("splitwheel.verify.downloads._WORTH_SAYING", 20_000)
    said, progress = [], Progress()
    unpacked = os.environ["UV_CACHE_DIR"]
    progress.warn = lambda text: said.append((text, list(Path(unpacked).rglob("large.bin"))))
    verifier.check_wheels(verifier.wheels_in(dist), sys.executable, progress)
    ((text, fetched),) = said
    assert ("large 1.0" in text, fetched) == (True, [])


@pytest.mark.parametrize(
    ("entry_points", "files", "said"),
    [
        ("[console_scripts]\nt = tiny.cli:main", {}, "No module named 'tiny.cli'"),
        ("[console_scripts]\nt = tiny.cli:main", {"tiny/cli.py": "import click"}, "'click'"),
        ("[gui_scripts]\nt = tiny.cli:main", {"tiny/cli.py": "main = 1"}, "is no function"),
        ("[host.plugins]\np = tiny:Plugin", {}, "The entry point tiny:Plugin"),
        ("", {"tiny/late/_fast.abi3.so": "damaged"}, "Loading tiny.late._fast"),
        ("[console_scripts]\nt = tiny.cli:main [cli]", {"tiny/cli.py": "import click"}, None),
        ("[host.plugins]\np = tiny.plugin", {"tiny/plugin.py": "import host"}, None),
        ("[console_scripts]\nt = tiny.cli:A.b", {"tiny/cli.py": "class A: b = print"}, None),
    ],
)
def test_modules_scripts_and_entry_points_must_load(dist, entry_points, files, said):
    pair_with(dist, entry_points, files)
    (run,) = verifier.check_wheels(verifier.wheels_in(dist), sys.executable).runs
    assert said in run.reason if said else run.status == "passed", run.reason


def test_a_library_that_links_the_driver_runs_on_the_stub(dist):
    library_wheel(dist, shared_library(*LINKS_DRIVER), variant="cu12")
    thin_wheel(dist, variant="cu12")
    runs = verify(dist)
    for name in ("newest", "glibc 2.28"):
        assert (runs[name]["status"], runs[name]["driver_stub"]) == ("passed", True), runs[name]
    assert runs["GPU"]["status"] == "skipped"


def test_a_cpu_variant_gets_no_stub(dist):
    library_wheel(dist, shared_library(*LINKS_DRIVER))
    thin_wheel(dist)
    assert "libcuda.so.1" in verify(dist)["newest"]["reason"]


def test_a_driver_library_with_no_stub_is_a_skip(dist):
    nvml = ("libnvidia-ml.so.1", "int nvmlInit_v2(void) { return 0; }")
    library_wheel(dist, shared_library("libtiny.so.1", "int tiny_answer;", nvml), variant="cu12")
    thin_wheel(dist, variant="cu12")
    run = verify(dist)["newest"]
    assert (run["status"], "links libnvidia-ml.so.1" in run["reason"]) == ("skipped", True)
