"""Each check, tripped by a tiny pair with that one fault."""

import sys

import pytest

from splitwheel import verify
from splitwheel.common.errors import InputError
from support import says, tiny_pairs
from support.tiny_pairs import (
    ANSWER,
    CUDART,
    INIT,
    cudart_entry,
    library_wheel,
    shared_library,
    thin_wheel,
    wheel,
)

pytestmark = pytest.mark.usefixtures("index")

HELPER = ("libhelper.so.1", "int helper(void) { return 1; }")
OLD_CUDART = ("libcudart.so.12", "int old_call(void) { return 42; }")
NEW_CUDART = ("libcudart.so.12", OLD_CUDART[1] + "int new_call(void) { return 42; }")
DRIVER = """
#include <dlfcn.h>
#include <string.h>
int cuInit(unsigned flags) { return !dlopen("libgomp.so.1", RTLD_NOW); }
int cuDriverGetVersion(int* version) { *version = %d; return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = 0; return 0; }
int cuDeviceGetName(char* name, int size, int device) { strcpy(name, "Pretend GPU"); return 0; }
int cuDeviceGetAttribute(int* value, int which, int device) { *value = which == 75 ? 9 : 0; return 0; }
"""  # noqa: E501


def check(folder):
    report = verify.check_wheels(verify.wheels_in(folder), sys.executable)
    return {run.name: run for run in report.runs}


def failure(folder):
    run = check(folder)["newest"]
    assert run.status == "failed"
    return run.reason


def offer_cudart(folder, *versions):
    for version in versions:
        library = shared_library(*(OLD_CUDART if version.startswith("12.0") else NEW_CUDART))
        wheel(folder, CUDART, version, {"nvidia/cuda_runtime/lib/libcudart.so.12": library})


def cuda_pair(folder, call="old_call", specifier=">=12.0,<13", **thin):
    source = f"int {call}(void); int tiny_answer(void) {{ return {call}(); }}"
    binary = shared_library("libtiny.so.1", source, NEW_CUDART)
    library_wheel(folder, binary, variant="cu12", nvidia=[cudart_entry(specifier)])
    thin_wheel(folder, variant="cu12", **thin)


def test_sound_pair_passes_though_python_loads_system_libraries(dist):
    library_wheel(dist)
    thin_wheel(dist, init=INIT + "import hashlib, lzma")
    (run,) = check(dist).values()
    assert (run.status, run.reason) == ("passed", None)
    assert run.passed == ["install", "import", "origins", "doctor", "smoke"]
    (ours,) = [each for each in run.libraries if each.place == "environment"]
    assert ours.path.endswith("/site-packages/libtiny/lib/libtiny.so.1")


@pytest.mark.parametrize("body", ["yield", "return __import__('asyncio').sleep(0)"])
def test_a_smoke_test_whose_body_never_runs(dist, body):
    library_wheel(dist)
    thin_wheel(dist, smoke=body)
    assert "never ran" in failure(dist)


def test_a_misspelt_smoke_group_is_refused(dist):
    library_wheel(dist)
    misspelt = "[splitwheel.smokes]\nvalues = tiny:main\n"
    pin = ["Requires-Dist: libtiny-cpu==1.0"]
    wheel(dist, "tiny-cpu", "1.0", {"tiny/__init__.py": ""}, metadata=pin, entry_points=misspelt)
    with pytest.raises(InputError, match=r"'splitwheel\.smokes', which never run"):
        check(dist)


def test_library_wheel_alone(dist):
    library_wheel(dist)
    assert check(dist)["newest"].passed == ["install", "import", "origins", "doctor"]
    library_wheel(dist, shared_library("libtiny.so.1", ANSWER)[:5000])
    assert "libtiny.so.1 is truncated" in failure(dist)


def test_check_wheels_refuses_another_platform(dist):
    library_wheel(dist, platform="win-amd64")
    with pytest.raises(InputError, match="not for this machine"):
        check(dist)


def test_an_index_with_our_names_is_never_asked_for_them(dist, index):
    cuda_pair(dist)
    offer_cudart(index.folder, "12.9.1")
    for version in ("1.0", "1.0+index", "99"):
        library_wheel(index.folder, b"from the index", variant="cu12", version=version)
        thin_wheel(index.folder, variant="cu12", version=version, init="1 / 0")
    assert check(dist)["newest"].status == "passed"
    assert f"/simple/{CUDART}/" in index.asked
    assert not [path for path in index.asked if "tiny" in path]


def test_a_rebuilt_wheel_of_the_same_name_is_not_taken_from_a_cache(dist):
    library_wheel(dist)
    thin_wheel(dist)
    assert check(dist)["newest"].status == "passed"
    library_wheel(dist, shared_library("libtiny.so.1", ANSWER.replace("42", "43")))
    assert "AssertionError: wrong answer" in failure(dist)


def test_an_override_cannot_swap_the_wheel(dist, tmp_path, monkeypatch):
    library_wheel(dist)
    thin_wheel(dist)
    other = thin_wheel(tmp_path / "other", init=INIT + "# another build")
    (tmp_path / "overrides.txt").write_text(f"tiny-cpu @ {other.as_uri()}")
    monkeypatch.setenv("UV_OVERRIDE", str(tmp_path / "overrides.txt"))
    assert says(failure(dist), "installed", "tiny/__init__.py", ".whl")


def test_two_wheels_own_one_path(dist):
    library_wheel(dist, files={"shared.txt": "library"})
    thin_wheel(dist, files={"shared.txt": "thin"})
    assert says(failure(dist), "installed", "shared.txt", ".whl")


def test_a_library_on_the_search_path_does_not_help(dist, tmp_path, monkeypatch):
    (tmp_path / HELPER[0]).write_bytes(shared_library(*HELPER))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / HELPER[0]))
    library_wheel(dist, shared_library("libtiny.so.1", ANSWER, HELPER))
    thin_wheel(dist)
    assert "libhelper.so.1" in failure(dist)


def test_a_module_on_pythonpath_does_not_help(dist, tmp_path, monkeypatch):
    (tmp_path / "ambient.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    library_wheel(dist)
    thin_wheel(dist, init="import ambient")
    assert "No module named 'ambient'" in failure(dist)


def test_a_library_that_the_system_happens_to_have(dist):
    # The compiler's OpenMP runtime is installed wherever the compiler is.
    library_wheel(dist, shared_library("libtiny.so.1", ANSWER, ("libgomp.so.1", "")))
    thin_wheel(dist)
    assert "libgomp.so.1, which libtiny.so.1 needs, came from outside" in failure(dist)


def test_a_library_that_python_has_loaded_for_itself(dist):
    library_wheel(dist)
    loaded = [each for each in check(dist)["newest"].libraries if each.place == "python"]
    ffi = next(each.name for each in loaded if each.name.startswith("libffi"))
    library_wheel(dist, shared_library("libtiny.so.1", ANSWER, (ffi, "")))
    assert f"{ffi}, which libtiny.so.1 needs, came from outside" in failure(dist)


def test_a_library_that_is_opened_at_first_use(dist):
    library_wheel(dist)
    thin_wheel(dist, smoke="import ctypes; ctypes.CDLL('libgomp.so.1')")
    run = check(dist)["newest"]
    assert run.passed[-1] == "doctor"
    assert "libgomp.so.1 came from outside" in run.reason


def test_the_smoke_extra_arrives_only_after_the_import(dist, index):
    wheel(index.folder, "checker", "1.0", {"checker.py": ""})
    extra = ["Provides-Extra: smoke", "Requires-Dist: checker; extra == 'smoke'"]
    library_wheel(dist)
    thin_wheel(dist, smoke="import checker", metadata=extra)
    assert check(dist)["newest"].status == "passed"
    thin_wheel(dist, init="import checker", metadata=extra)
    assert "No module named 'checker'" in failure(dist)


def test_a_second_copy_of_the_library(dist):
    copy = "libtiny-0123abcd.so.1"  # as auditwheel would graft it
    library_wheel(dist)
    thin_wheel(
        dist,
        init=f"import ctypes; ctypes.CDLL(__path__[0] + '/../tiny_cpu.libs/{copy}')",
        files={f"tiny_cpu.libs/{copy}": shared_library(copy, ANSWER)},
    )
    assert "libtiny.so.1 is loaded 2 times" in failure(dist)


def test_a_copy_that_stands_in_for_the_library(dist):
    library_wheel(dist)
    thin_wheel(
        dist,
        init="import ctypes; ctypes.CDLL(__path__[0] + '/libtiny.so.1')",
        files={"tiny/libtiny.so.1": shared_library("libtiny.so.1", ANSWER)},
    )
    assert "libtiny/lib/libtiny.so.1 was not loaded" in failure(dist)


def test_the_doctor_has_a_say(dist):
    library_wheel(dist, files={"libtiny/__main__.py": "raise SystemExit('it is broken')"})
    thin_wheel(dist)
    assert says(reason := failure(dist), "-m libtiny", "status 1")
    assert "it is broken" in reason


@pytest.mark.parametrize(
    ("smoke", "reason"),
    [
        ("import ctypes; ctypes.string_at(0)", "killed: Segmentation fault"),
        ("raise SystemExit(0)", "ended the process instead of returning"),
    ],
)
def test_a_smoke_test_that_does_not_return(dist, smoke, reason):
    library_wheel(dist)
    thin_wheel(dist, smoke=smoke)
    assert reason in failure(dist)


def test_a_symbol_that_the_declared_floor_lacks(dist, index):
    offer_cudart(index.folder, "12.0.1", "12.4.1", "12.9.1", "13.0.1")
    cuda_pair(dist, "new_call")
    runs = check(dist)
    assert (runs["newest"].status, runs["newest"].nvidia) == ("passed", {CUDART: "12.9.1"})
    assert (runs["lowest"].status, runs["lowest"].nvidia) == ("failed", {CUDART: "12.0.1"})
    assert "new_call" in runs["lowest"].reason

    cuda_pair(dist, "new_call", ">=12.4,<13")
    lowest = check(dist)["lowest"]
    assert (lowest.status, lowest.nvidia) == ("passed", {CUDART: "12.4.1"})


@pytest.mark.parametrize(("floor", "status"), [("12.0", "skipped"), ("12.9", "passed")])
def test_a_floor_that_is_not_on_offer_is_a_skip(dist, tmp_path, monkeypatch, floor, status):
    offer_cudart(tmp_path / "carried", "12.9.1")
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path / "carried"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    cuda_pair(dist, specifier=f">={floor}")
    runs = check(dist)
    assert (runs["newest"].status, runs["lowest"].status) == ("passed", status)


def test_a_requirement_that_no_index_has(dist):
    cuda_pair(dist)
    assert CUDART in failure(dist)


def test_works_from_the_cache_when_the_index_is_gone(dist, tmp_path, monkeypatch):
    offer_cudart(tmp_path / "mirror", "12.9.1")
    cuda_pair(dist, specifier=">=12.9")
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with tiny_pairs.index(tmp_path / "mirror") as (url, _):
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        assert check(dist)["newest"].status == "passed"
    assert check(dist)["newest"].status == "passed"


def test_gpu_runs_keep_the_driver_and_nothing_else_of_the_search_path(
    dist, index, tmp_path, monkeypatch
):
    (tmp_path / "libcuda.so.1").write_bytes(shared_library("libcuda.so.1", DRIVER % 12040))
    (tmp_path / HELPER[0]).write_bytes(shared_library(*HELPER))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    offer_cudart(index.folder, "12.0.1", "12.9.1")
    cuda_pair(dist, smoke="import ctypes; gpu and ctypes.CDLL('libcuda.so.1')")
    runs = check(dist)
    assert {name: (run.status, run.gpu, run.nvidia[CUDART]) for name, run in runs.items()} == {
        "newest": ("passed", None, "12.9.1"),
        "lowest": ("passed", None, "12.0.1"),
        "GPU": ("passed", "Pretend GPU", "12.9.1"),
        "GPU, lowest": ("passed", "Pretend GPU", "12.0.1"),
    }
    of_the_driver = {each.name for each in runs["GPU"].libraries if each.place == "driver"}
    assert {"libcuda.so.1", "libgomp.so.1"} <= of_the_driver

    cuda_pair(dist, smoke="import ctypes; gpu and ctypes.CDLL('libhelper.so.1')")
    assert "libhelper.so.1: cannot open" in check(dist)["GPU"].reason


@pytest.mark.parametrize(
    ("driver", "smoke", "reason"),
    [(11080, "pass", "runs CUDA 11, not CUDA 12"), (12000, None, "no splitwheel.smoke")],
)
def test_gpu_run_is_skipped(dist, tmp_path, monkeypatch, driver, smoke, reason):
    (tmp_path / "libcuda.so.1").write_bytes(shared_library("libcuda.so.1", DRIVER % driver))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    library_wheel(dist, variant="cu12")
    thin_wheel(dist, variant="cu12", smoke=smoke)
    run = check(dist)["GPU"]
    assert run.status == "skipped"
    assert reason in run.reason
