"""Each comparison with the ordinary wheel, tripped by a split wheel with that one fault."""

import json
import re
import shutil
import sys

import pytest

import support
from splitwheel import verify
from splitwheel.common import policy
from splitwheel.common.errors import InputError
from splitwheel.common.progress import SILENT
from splitwheel.verify import steps
from splitwheel_backend.split import run as splitter
from splitwheel_backend.split.options import Options
from splitwheel_backend.split.release import Label, Ordinary
from splitwheel_backend.wheel import reader, writer
from support import projects, wheels
from support.tiny_pairs import shared_library

pytestmark = pytest.mark.usefixtures("index")

TAG = "py3-none-manylinux_2_28_x86_64"
CORE = ("libcore.so.1", "int answer(void) { return 42; }")
OPEN = "ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libcore.so.1'))"
INIT = f"import ctypes, os\nlib = {OPEN}\n"
LAZY = f"import ctypes, os\ndef load(): return {OPEN}\n"
FALLS_BACK = f"import ctypes, os\ntry: lib = {OPEN}\nexcept OSError: lib = None\n"
IS_SPLIT = "__import__('importlib.util').util.find_spec('libdemo')"
COMPARED = ["install", "paths", "modules", "libraries"]


def ordinary(folder, init=INIT, files=None, *, label="cpu", tag=TAG, built=False, **more):
    files = {"demo/__init__.py": init, "demo/libcore.so.1": shared_library(*CORE), **(files or {})}
    place = ".ordinary" if built else "given"
    file = wheels.write(folder / place / label, "demo", "1.0", files, tag=tag, **more)
    return Ordinary(reader.load(file), Label.parse(label))


def split(folder, *sources, damage=None):
    """`damage` maps members of the thin wheel to other bytes, or to None."""
    report = splitter.split(sources, folder, Options(policy.is_on_host), SILENT)
    for file in report.thin if damage else ():
        entries = writer.entries_of(reader.load(file))
        entries |= {name: data is not None and writer.Entry(data) for name, data in damage.items()}
        writer.write(file, {name: entry for name, entry in entries.items() if entry})
    return [*report.libraries, *report.thin]


def check(folder, *sources, damage=None, **options):
    files, chosen = split(folder, *sources, damage=damage), verify.Options(**options)
    return verify.verify(files, options=chosen, ordinary=sources, only_on=sys.executable)


def only_run(*arguments, **options):
    (run,) = check(*arguments, **options).runs
    return run


@pytest.mark.parametrize("init", [INIT, LAZY])
def test_a_sound_split_passes_even_if_it_loads_lazily(dist, init):
    run = only_run(dist, ordinary(dist, init))
    assert (run.reason, run.notes) == (None, [])
    assert run.passed == [*COMPARED, "import", "origins", "doctor"]


@pytest.mark.parametrize(("content", "cause"), [(None, "not in the split"), (b"", "executed")])
def test_a_lost_path_fails_even_where_nothing_can_run(dist, content, cause):
    tag = "py3-none-macosx_11_0_arm64"
    source = ordinary(dist, files={"demo/tool": ""}, tag=tag, programs=["demo/tool"])
    files = split(dist, source, damage={"demo/tool": content})
    (run,) = verify.verify(files, ordinary=[source]).runs
    assert (run.status, "demo/tool" in run.reason, cause in run.reason) == ("failed", True, True)


@pytest.mark.parametrize(
    ("code", "side"),
    [
        (f"assert not {IS_SPLIT}", "split"),
        (f"assert {IS_SPLIT}", "ordinary"),
        (f"import ctypes\nif {IS_SPLIT}: ctypes.string_at(0)", "split"),
        (f"import time\nif {IS_SPLIT}: time.sleep(600)", "split"),
    ],
)
def test_a_module_that_imports_on_one_side_only(dist, monkeypatch, code, side):
    monkeypatch.setattr("splitwheel.verify.steps.PATIENCE", 1)
    run = only_run(dist, ordinary(dist, files={"demo/late.py": code}))
    assert run.status == "failed"
    assert support.says(run.reason, "demo.late", f"fails in the {side}")


def test_another_wheels_copy_of_a_vendored_library_may_serve(dist, index):
    runtime = ("libshared.so.1", "int shared(void) { return 1; }")
    opens = "import ctypes\nctypes.CDLL(__path__[0] + '/libshared.so.1')\n"
    theirs = {"first/__init__.py": opens, "first/libshared.so.1": shared_library(*runtime)}
    wheels.write(index.folder, "first", "1.0", theirs, tag=TAG)
    files = {
        "demo/libcore.so.1": shared_library(*CORE, runtime),
        "demo.libs/libshared.so.1": shared_library(*runtime),
    }
    source = ordinary(dist, f"import first\n{INIT}", files, metadata="Requires-Dist: first\n")
    run = only_run(dist, source)
    assert (run.status, run.reason) == ("passed", None)


def test_waiting_for_a_core_is_no_hang_and_an_endless_loop_is(dist, monkeypatch):
    monkeypatch.setattr("splitwheel.verify.steps.PATIENCE", 2)
    starved = """
import time
for _ in range(30):
    start = time.process_time()
    while time.process_time() < start + 0.02: pass
    time.sleep(0.1)
"""
    files = {"demo/starved.py": starved, "demo/loops.py": "while True: pass"}
    found = {}
    take = steps.take
    monkeypatch.setattr(steps, "take", lambda *a, **k: found.update(r := take(*a, **k)) or r)
    only_run(dist, ordinary(dist, files=files))
    assert found["import", "demo.starved"].error is None
    assert re.search(rf"{steps.HANGS}\s+File .*loops.py", found["import", "demo.loops"].error)


def test_no_unruly_module_hides_or_fakes_a_difference(dist, monkeypatch):
    monkeypatch.setattr("splitwheel.verify.steps.PATIENCE", 2)
    unruly = {
        "crashes": "import os; os.abort()",
        "exits": "import os; os._exit(0)",
        "forks": "import os; os.fork()",
        "hangs": "import time; time.sleep(600)",
        "is_a_script": "import os, sys; os.chdir('/'); input(); sys.exit(sys.argv)",
        "leaves_a_thread": "import threading as t; t.Thread(target=t.Event().wait).start()",
        "spoils": "import sys; sys.path.clear(); sys.modules['demo'].__path__.clear()",
        "__main__": "open(__file__ + '.ran', 'x'); assert not " + IS_SPLIT,
        "wants_an_extra": "import absent",
    }
    files = {f"demo/{name}.py": code for name, code in unruly.items()}
    last = {"demo/zzz.py": f"import colorsys\nassert not {IS_SPLIT}"}
    run = only_run(dist, ordinary(dist, files=files | last))
    assert run.reason.startswith("demo.zzz imports in one install")
    assert run.reason.count("in one install") == 1


def test_a_package_that_falls_back_silently(dist):
    elsewhere = FALLS_BACK.replace("libcore", "libabsent").encode()
    run = only_run(dist, ordinary(dist, FALLS_BACK), damage={"demo/__init__.py": elsewhere})
    assert run.passed[-1] == "modules"
    assert "does not load libdemo_cpu/demo/libcore.so.1" in run.reason


def test_a_lazy_package_whose_path_leads_nowhere(dist):
    hollow = shared_library("libcore.so.1", "")
    run = only_run(dist, ordinary(dist, LAZY), damage={"demo/libcore.so.1": hollow})
    assert "does not load libdemo_cpu/demo/libcore.so.1" in run.reason
    run = only_run(dist, ordinary(dist, LAZY), damage={"demo/libcore.so.1": b"damaged"})
    assert support.says(run.reason, "demo/libcore.so.1", "fails in the split")


def test_a_second_instance(dist):
    both = f"import libdemo; libdemo.load_library()\n{INIT}".encode()
    damage = {"demo/__init__.py": both, "demo/libcore.so.1": shared_library(*CORE)}
    assert "libcore.so.1 is loaded 2 times" in only_run(dist, ordinary(dist), damage=damage).reason


@pytest.mark.parametrize(
    ("built", "absent", "status", "is_ok"),
    [
        (True, "libvendor.so.1", "failed", False),
        (True, "libnvcuvid.so.9", "failed", False),  # a cpu variant needs no driver
        (True, "libexcluded.so.1", "skipped", True),
        (False, "libvendor.so.1", "skipped", False),
        (False, "libmpi.so.999", "skipped", True),
    ],
)
def test_a_package_that_imports_in_neither_never_passes(dist, built, absent, status, is_ok):
    files = {"demo/libcore.so.1": shared_library(*CORE, (absent, ""))}
    report = check(dist, ordinary(dist, INIT, files, built=built), exclude=("libexcluded*",))
    (run,) = report.runs
    assert (run.status, absent in run.reason) == (status, True)
    assert (report.error(strict=False) is None) == is_ok
    assert report.error(strict=True)


@pytest.mark.parametrize(
    "fault",
    [
        {"metadata": "Requires-Dist: unpublished\n"},
        {"init": "import atexit as a, os; a.register(os.abort)"},
    ],
)
def test_other_faults_of_an_ordinary_wheel_that_we_built_fail(dist, fault):
    assert only_run(dist, ordinary(dist, built=True, **fault)).status == "failed"


def test_what_else_fails_in_the_ordinary_install_too_is_a_note(dist):
    needy = shared_library(*CORE, ("libvendor.so.1", ""))
    report = check(dist, ordinary(dist, LAZY, {"demo/libcore.so.1": needy}))
    (run,) = report.runs
    assert (run.status, run.passed) == ("passed", COMPARED)
    assert "libvendor.so.1" in run.notes[0]
    assert report.error(strict=False) is None
    assert "ordinary wheel" in report.error(strict=True).message


def test_a_library_of_the_host_is_excused_only_if_the_ordinary_wheel_uses_it(dist):
    uses = INIT + "ctypes.CDLL('libgomp.so.1')"
    assert only_run(dist, ordinary(dist, uses)).status == "passed"
    run = only_run(dist, ordinary(dist), damage={"demo/__init__.py": uses.encode()})
    assert "libgomp.so.1 came from outside" in run.reason


def test_faults_of_both_hide_no_script_that_only_the_split_breaks(dist):
    files = {
        "demo/asks.py": "import libdemo",
        "demo/cli.py": f"second = None if {IS_SPLIT} else print",
        "demo-1.0.dist-info/entry_points.txt": "[console_scripts]\na=demo:gone\nb=demo.cli:second",
    }
    assert only_run(dist, ordinary(dist, files=files)).reason.startswith("demo.cli:second")


def test_a_crash_at_exit_is_the_splits_only_if_the_ordinary_wheel_has_none(dist):
    crashes = INIT + "import atexit; atexit.register(os.abort)"
    run = only_run(dist, ordinary(dist, crashes))
    assert (run.status, "Aborted" in run.notes[0]) == ("passed", True), run.reason
    assert (
        "Aborted"
        in only_run(dist, ordinary(dist), damage={"demo/__init__.py": crashes.encode()}).reason
    )


def test_a_python_that_does_not_start_is_no_agreement(dist):
    run = only_run(dist, ordinary(dist, files={"demo.pth": "import os; os._exit(3)"}))
    assert run.status != "passed"


def test_a_requirement_that_neither_can_get_is_a_skip(dist):
    run = only_run(dist, ordinary(dist, metadata="Requires-Dist: unpublished\n"))
    assert (run.status, "unpublished" in run.reason) == ("skipped", True)


def test_code_that_asks_for_the_library_wheel_must_work(dist):
    asks = "import libdemo\nassert libdemo.load_library().answer() == {}"
    assert only_run(dist, ordinary(dist, asks.format(42))).passed[-1] == "doctor"
    assert "AssertionError" in only_run(dist, ordinary(dist, asks.format(43))).reason


@pytest.mark.parametrize(
    ("condition", "status", "said"),
    [
        ("demo.lib.answer() == 42", "passed", None),
        (f"not {IS_SPLIT}", "failed", "split install only"),
        ("False", "passed", "both installs"),
    ],
)
def test_the_test_command_runs_on_both(dist, tmp_path, condition, status, said):
    (tmp_path / "check.py").write_text(
        f"import demo\nprint(file=open('ran', 'a'))\nassert {condition}"
    )
    command = {"test_command": "python {project}/check.py", "test_folder": tmp_path}
    run = only_run(dist, ordinary(dist), **command)
    assert (run.status, (tmp_path / "ran").read_text()) == (status, "\n\n")
    assert said in (run.reason or run.notes[0]) if said else run.passed[-1] == "tests"


@pytest.mark.parametrize("more", [{}, {"helper.py": ""}])
def test_each_label_is_compared_with_its_own_wheel(dist, index, more):
    other = shared_library("libcore.so.1", "int answer(void) { return 43; }")
    cpu = ordinary(dist, files=more)
    gpu = ordinary(
        dist, files={**more, "demo/libcore.so.1": other, "demo/gpu.py": ""}, label="cu12"
    )
    runs = [run for run in check(dist, cpu, gpu).runs if run.name != "GPU"]
    assert [(run.pair.variant, run.name, run.reason) for run in runs] == [
        ("cpu", "newest", None),
        ("cu12", "newest", None),
        ("cu12", "together", None),
    ]
    place = "demo.cu12/" + "demo/" * bool(more) + "gpu.py"
    report = check(dist, cpu, gpu, damage={place: b"1 / 0"})
    assert [(run.pair.variant, run.name) for run in report.with_status("failed")] == [
        ("cu12", "newest")
    ]
    assert index.asked == []


def test_the_command_finds_the_ordinary_wheels_and_runs_what_it_can(dist, tmp_path, index):
    tags = [TAG, "py3-none-musllinux_1_2_x86_64", "py3-none-macosx_10_9_x86_64"]
    split(dist, *(ordinary(dist, tag=tag, built=True) for tag in tags))

    def found(*arguments):
        report = json.loads(support.splitwheel("verify", dist, "--json", *arguments).stdout)
        assert report["ignored"] == []
        return {
            pair["platform"]: (bool(pair["ordinary"]), pair["runs"][0]["status"])
            for pair in report["pairs"]
        }

    expected = {
        "linux-x86_64": (True, "passed"),
        "macos-x86_64": (True, "skipped"),
        "musllinux-x86_64": (True, "skipped"),
    }
    assert found() == expected
    moved = shutil.move(dist / ".ordinary/cpu", tmp_path / "whole")
    assert found("--ordinary", f"cpu={moved}") == expected
    assert found()["linux-x86_64"] == (False, "passed")
    (thin,) = dist.glob("demo-*manylinux*")
    assert "no library wheel" in support.splitwheel("verify", thin, check=False).stdout
    assert index.asked == []


def test_wheels_that_pass_through_are_compared_too(dist):
    source = ordinary(dist, "", {"demo/libcore.so.1": None})
    run = only_run(dist, source)
    assert (run.pair.library, run.passed) == (None, [*COMPARED, "import", "origins"])


def test_an_ordinary_wheel_whose_thin_wheel_is_gone(dist):
    sources = [ordinary(dist), ordinary(dist, tag="py3-none-macosx_11_0_arm64")]
    files = [file for file in split(dist, *sources) if "macosx" not in file.name]
    with pytest.raises(InputError, match="macosx"):
        verify.verify(files, ordinary=sources)


def test_cibuildwheels_test_command_runs_as_it_would_there(dist, index, tmp_path):
    split(dist, ordinary(dist, built=True))
    wheels.write(index.folder, "for_tests", "1.0", {"for_tests.py": ""})
    (root := tmp_path / "project").mkdir()
    (root / "check.py").write_text(f"import demo, for_tests\nassert not {IS_SPLIT}")
    settings = projects.pyproject("demo", "hatchling") + projects.ADOPTED
    settings += """
        [dependency-groups]
        test = ["for-tests"]
        [tool.cibuildwheel]
        test-groups = ["test"]
        test-command = ["cd {project}", "python check.py"]
    """
    (root / "pyproject.toml").write_text(settings)
    result = support.splitwheel("verify", dist, cwd=root, check=False)
    assert (result.returncode, "split install only" in result.stdout) == (1, True), result.stderr
    (root / "pyproject.toml").write_text(settings + 'test-skip = "*linux*"')
    support.splitwheel("verify", dist, cwd=root)
