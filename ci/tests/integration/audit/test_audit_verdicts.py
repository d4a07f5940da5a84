"""The one answer for each wheel, and what changed since a baseline."""

import sys
import zipfile

import pytest

import support
from splitwheel.audit.results import views
from support.auditing import (
    LINUX,
    audit,
    extension,
    library,
    make_wheel,
    needing,
    said,
    verdicts,
)

CUDART = "nvidia-cuda-runtime-cu12"
IMPORTS = {"demo/__init__.py": "from . import _core"}


def verdict_of(folder, files, **options):
    return audit(make_wheel(folder, files=files, **options)).wheels[0].verdict


@pytest.mark.parametrize(
    ("needed", "requires", "state", "install"),
    [
        ("libz.so.1", [], "loads", []),
        ("libcudart.so.12", [CUDART], "loads", []),
        ("libcudart.so.12", [], "needs", [f"pip install {CUDART}"]),
        ("libcudart.so.12", [f"{CUDART}; extra == 'gpu'"], "needs", ["pip install 'demo[gpu]'"]),
        ("libX11.so.6", [], "needs", ["apt-get install libx11-6"]),
        ("libgomp.so.1", [], "needs", ["apt-get install libgomp1"]),
        ("libcuda.so.1", [], "needs", []),
        ("libgone.so", ["numpy"], "fails", []),
        ("libgone.so", ["framework"], "unknown", []),
    ],
)
def test_the_verdict_follows_from_what_supplies_a_library(
    tmp_path, needed, requires, state, install
):
    verdict = verdict_of(tmp_path, {"demo/libdemo.so": needing(needed)}, requires=requires)
    assert (verdict.state, verdict.install) == (state, install)
    assert (needed in verdict.reason) == (state != "loads")
    assert bool(verdict.needs) == (state in ("needs", "fails"))


@pytest.mark.parametrize(
    ("needed", "requires", "state"),
    [
        ("libmpi.so.40", [], "loads"),
        ("libcuda.so.1", [], "loads"),
        ("libmpi.so.40", ["framework"], "unknown"),
        ("libcudart.so.12", [], "needs"),
        ("libcudart.so.12", [f"{CUDART}; extra == 'gpu'"], "needs"),
    ],
)
def test_a_plug_in_counts_if_it_is_untraced_or_the_only_way_to_a_gpu(
    tmp_path, needed, requires, state
):
    files = {**IMPORTS, "demo/_core.so": extension("_core"), "demo/libplug.so": needing(needed)}
    assert verdict_of(tmp_path, files, requires=requires).state == state


def test_a_guarded_import_of_code_that_never_loads(tmp_path):
    source = "try:\n from . import _core\nexcept ImportError:\n pass"
    files = {"demo/__init__.py": source, "demo/_core.so": extension("_core", "libgone.so")}
    assert verdict_of(tmp_path, files).state == "needs"


@pytest.mark.parametrize(("source", "state"), [("from . import _core", "fails"), ("", "needs")])
def test_a_wheel_fails_only_if_its_import_is_seen_to_reach_a_binary(tmp_path, source, state):
    files = {"demo/__init__.py": source, "demo/_core.so": extension("_core", "libgone.so")}
    assert verdict_of(tmp_path, files).state == state


def test_a_wheel_for_any_platform_is_judged_by_the_binaries_for_the_target(index):
    other = bytearray(needing("libgone.so"))
    other[18:20] = (183).to_bytes(2, "little")  # AArch64
    files = {"demo/arm/libdemo.so": bytes(other), "demo/x86/libdemo.so": needing()}
    index.publish("demo", files, tag="py3-none-any")
    (wheel,) = audit("demo").wheels
    assert "libgone.so" not in {library.name for library in wheel.libraries}


@pytest.mark.parametrize(
    ("search_path", "state"),
    [("$ORIGIN/../nvidia/cuda_runtime/lib", "loads"), ("$ORIGIN", "needs")],
)
def test_a_required_library_must_also_be_found(tmp_path, search_path, state):
    flags = (f"-Wl,-rpath,{search_path}",)
    module = needing("libcudart.so.12", soname=None, source="int PyInit__core;", flags=flags)
    files = {**IMPORTS, "demo/_core.so": module}
    assert verdict_of(tmp_path, files, requires=[CUDART]).state == state


@pytest.mark.parametrize(
    ("abi", "suffixes", "state"),
    [
        ("cp312", ["cpython-312-x86_64-linux-gnu"], "loads"),
        ("cp312", ["cpython-311-x86_64-linux-gnu"], "fails"),
        ("cp312", ["cpython-312-x86_64-linux-gnu", "cpython-311-x86_64-linux-gnu"], "loads"),
        ("cp314t", ["cpython-314-x86_64-linux-gnu"], "fails"),
        ("cp314t", ["abi3"], "fails"),
    ],
)
def test_a_module_for_another_python(tmp_path, abi, suffixes, state):
    files = {f"demo/_core.{suffix}.so": extension("_core") for suffix in suffixes}
    files |= {**IMPORTS, "demo/_other.so": extension("_other")}
    tag = LINUX.replace("py3-none", f"{abi.rstrip('t')}-{abi}")
    assert verdict_of(tmp_path, files, tag=tag).state == state


def test_what_cannot_be_traced_is_unknown(tmp_path):
    mach_o = {"demo/libdemo.dylib": b"\xcf\xfa\xed\xfe" + bytes(100)}
    assert verdict_of(tmp_path, mach_o, tag="py3-none-macosx_11_0_arm64").state == "unknown"
    assert verdict_of(tmp_path, {"demo/__init__.py": "CDLL(input())"}).state == "unknown"
    assert verdict_of(tmp_path, {"demo/__init__.py": "x = 1"}).state == "loads"


def test_a_thin_wheel_shares_the_fate_of_its_library(tmp_path):
    thin = make_wheel(tmp_path, files={"demo/__init__.py": ""}, requires=["libdemo==1.0"])
    broken = make_wheel(tmp_path, "libdemo", {"libdemo/libdemo.so": needing("libgone.so")})
    assert [wheel.verdict.state for wheel in audit(thin, broken).wheels] == ["fails", "fails"]
    assert audit(thin).wheels[0].verdict.state == "unknown"


def test_the_exit_status_follows_the_verdict(tmp_path):
    def status(needed, *options, requires=()):
        path = make_wheel(tmp_path, files={"demo/libdemo.so": needing(needed)}, requires=requires)
        result = support.splitwheel("audit", path, *options, cwd=tmp_path, check=False)
        return result.stdout.split()[0], result.returncode

    assert status("libz.so.1", "--strict") == ("loads", 0)
    assert status("libGL.so.1") == status("libgomp.so.1") == ("needs", 1)
    assert status("libgone.so", requires=["framework"]) == ("unknown", 0)
    assert status("libgone.so", "--strict", requires=["framework"]) == ("unknown", 1)


def test_no_answer_is_better_than_the_errors_below_it(tmp_path):
    report = audit(*(make_wheel(tmp_path, name, {"shared.py": name}) for name in ("a", "b")))
    assert [wheel.verdict.state for wheel in report.wheels] == ["loads", "loads"]
    assert (report.verdict.state, "shared.py" in report.verdict.reason) == ("needs", True)


@pytest.mark.parametrize(
    ("strings", "requirement", "state"),
    [
        ('"numpy.core._multiarray_umath", "_ARRAY_API"', "numpy>=1.16", "needs"),
        ('"numpy.core._multiarray_umath", "_ARRAY_API"', "numpy>=1.16,<2", "loads"),
        ('"numpy._core._multiarray_umath", "numpy.core", "_ARRAY_API"', "numpy", "loads"),
        ('"numpy.core.multiarray failed to import", "flatiter"', "numpy", "needs"),
    ],
)
def test_a_module_for_numpy_1(tmp_path, strings, requirement, state):
    source = f"const char *names[] = {{{strings}}}; int PyInit__core;"
    files = {**IMPORTS, "demo/_core.so": library(None, source)}
    report = audit(make_wheel(tmp_path, files=files, requires=[requirement]))
    assert report.verdict.state == state
    assert verdicts(report) == ({"error numpy-abi"} if state == "needs" else set())


def test_a_spare_copy_of_a_system_library_does_not_decide(tmp_path):
    files = {
        "demo/__init__.py": "if device == 'cpu':\n from .cpu import _core",
        "demo/cpu/_core.so": extension("_core", "libGL.so.1"),
        "demo/libGL.so.1": needing("libgone.so", soname="libGL.so.1"),
        "demo/swrast_dri.so": needing("libgone.so", soname=None),
    }
    verdict = verdict_of(tmp_path, files)
    assert (verdict.state, verdict.needs) == ("needs", ["libGL.so.1: apt-get install libgl1"])


@pytest.mark.parametrize(("symbol", "state"), [("GetFlags", "loads"), ("GetName", "needs")])
def test_a_symbol_that_is_newer_than_the_abi3_tag(tmp_path, symbol, state):
    source = f"extern int PyType_{symbol}; int *PyInit__core = &PyType_{symbol};"
    files = {**IMPORTS, "demo/_core.abi3.so": library(None, source)}
    verdict = verdict_of(tmp_path, files, tag=LINUX.replace("py3-none", "cp310-abi3"))
    assert (verdict.state, verdict.needs) == (state, ["Python 3.11 or later"] * (state == "needs"))


@pytest.mark.parametrize(("kind", "state"), [("__attribute__((weak))", "loads"), ("", "needs")])
def test_a_private_symbol_of_glibc_matters_unless_it_is_weak(tmp_path, kind, state):
    source = f"extern void __libc_fatal(void) {kind}; void *p = __libc_fatal;"
    assert verdict_of(tmp_path, {"demo/libdemo.so": needing(source=source)}).state == state


@pytest.mark.parametrize(
    ("lost", "state", "severity"), [("RECORD", "fails", "error"), (".so", "unknown", "warning")]
)
def test_a_wheel_that_lacks_its_record_or_a_library_in_it(tmp_path, lost, state, severity):
    path = make_wheel(tmp_path / "whole", files={"demo/libdemo.so": needing()})
    with zipfile.ZipFile(path) as whole, zipfile.ZipFile(tmp_path / path.name, "w") as cut:
        for name in whole.namelist():
            if not name.endswith(lost):
                cut.writestr(name, whole.read(name))
    report = audit(tmp_path / path.name)
    assert (report.verdict.state, verdicts(report)) == (state, {f"{severity} missing-files"})


def test_the_cure_is_for_the_cuda_major_of_the_whole_wheel(tmp_path):
    files = {"demo/libdemo.so": needing("libnccl.so.2")}
    verdict = audit(make_wheel(tmp_path, "demo-cuda12x", files)).verdict
    assert verdict.install == ["pip install nvidia-nccl-cu12"]
    assert "LD_LIBRARY_PATH" in verdict.needs[-1]  # nothing else leads there


def test_the_page_opens_with_the_answer(tmp_path):
    path = make_wheel(tmp_path, files={"demo/libdemo.so": needing("libGL.so.1")})
    page = views.html(audit(path))
    assert page.index("<h1>demo 1.0") < page.index("libgl1") < page.index("Findings")


@pytest.mark.parametrize(
    ("requires", "expected"),
    [([], {"note dlopen-library"}), (["nvidia-cublas-cu12; extra == 'blas'"], set())],
)
def test_nvidias_libraries_that_are_named_for_dlopen(tmp_path, requires, expected):
    source = 'const char *names[] = {"libcublas.so.12", "libcuda.so.1", "libother.so"};'
    files = {"demo/libdemo.so": needing(source=source)}
    report = audit(make_wheel(tmp_path, files=files, requires=requires))
    assert (verdicts(report), report.wheels[0].verdict.state) == (expected, "loads")
    assert not expected or "It names libcublas.so.12, probably" in said(report, "dlopen-library")


def test_a_vendored_copy_of_a_library_of_nvidias_that_is_required(tmp_path):
    files = {"demo.libs/libcudart-0123abcd.so.12.4": library("libcudart-0123abcd.so.12.4")}
    assert not audit(make_wheel(tmp_path, files=files)).findings
    report = audit(make_wheel(tmp_path, files=files, requires=[CUDART]))
    assert verdicts(report) == {"warning duplicate-library"}


def test_changes_since_a_baseline(tmp_path):
    def release(version, source, glibc, requires):
        files = {"demo/libdemo.so": needing(source=source)}
        tag = f"py3-none-manylinux_2_{glibc}_x86_64"
        folder = tmp_path / version
        return make_wheel(folder, "demo", files, version=version, tag=tag, requires=requires)

    old = release("1.0", "int kept, dropped;", 17, ["numpy>=1"])
    new = release("2.0", "int kept, added;", 28, ["numpy>=2", "rich", "pytest; extra == 'test'"])
    report = audit(new, make_wheel(tmp_path, "other"), baseline=old.parent)
    size, *changes = report.wheels[0].baseline.changes
    assert size.startswith("Size: ")
    assert changes == [
        "The glibc floor rose from 2.17 to 2.28.",
        "Exports removed from libdemo: dropped.",
        "Requirements added: rich.",
    ]
    assert verdicts(report) == {"warning regression", "note not-analysed"}
    assert "- The glibc floor rose from 2.17 to 2.28." in views.markdown(report)
    assert not audit(new, baseline=new).findings


def test_work_grows_with_the_number_of_wheels_and_not_with_its_square(tmp_path):
    def calls(count):
        files = {"tests/__init__.py": "", "libplug.so": needing("libgone.so")}
        for number in range(count):
            make_wheel(tmp_path / str(count), f"w{number}", files, requires=["w0"])
        made = []
        sys.setprofile(lambda frame, event, _: event == "call" and made.append(None))
        try:
            audit(tmp_path / str(count))
        finally:
            sys.setprofile(None)
        return len(made)

    calls(1)  # fills the caches
    assert calls(100) < 11 * calls(10)


def test_of_several_modules_that_cannot_load_the_curable_one_decides(tmp_path):
    files = {
        "demo/a.so": extension("a", "libmpi.so.12"),
        "demo/b.so": extension("b", "libmpi.so.40"),
    }
    verdict = verdict_of(tmp_path, files)
    assert (verdict.state, verdict.install) == ("needs", ["apt-get install openmpi-bin"])
    assert (
        verdict_of(tmp_path, files | {"demo/b.so": extension("b", "libgone.so")}).state == "fails"
    )


@pytest.mark.parametrize(
    ("working", "lacking", "state"),
    [
        ("MPI.openmpi.so", "libmpi.so.12", "loads"),
        ("other.so", "libmpi.so.12", "needs"),
        ("sub/MPI.so", "libmpi.so.12", "needs"),
        ("MPI.cpu.so", "libcudart.so.12", "needs"),
    ],
)
def test_one_build_of_a_module_is_enough_unless_the_other_is_for_a_gpu(
    tmp_path, working, lacking, state
):
    files = {
        "demo/MPI.first.so": extension("MPI", lacking),
        f"demo/{working}": extension(working.rpartition("/")[2].partition(".")[0]),
    }
    verdict = verdict_of(tmp_path, files)
    assert verdict.state == state
    assert lacking in verdict.reason


@pytest.mark.parametrize(("folder", "state"), [("demo/lib", "loads"), ("demo", "fails")])
def test_a_library_that_is_needed_by_its_path(tmp_path, folder, state):
    links = (("libx.so", library("$ORIGIN/lib/libx.so")),)
    files = {**IMPORTS, "demo/_core.so": library(None, "int PyInit__core;", links=links)}
    assert verdict_of(tmp_path, files | {f"{folder}/libx.so": library("libx.so")}).state == state


def test_of_a_library_for_each_backend_one_for_cuda_is_enough(tmp_path):
    builds = {"cpu": "libz.so.1", "rocm64": "libhip.so", "cuda118": "libcudart.so.11.0"}
    builds["cuda124"] = "libcudart.so.12"
    files = {f"demo/libdemo_{k}.so": needing(v, soname=None) for k, v in builds.items()}
    assert verdict_of(tmp_path, files).install == [f"pip install {CUDART}"]
    assert verdict_of(tmp_path, files, requires=["nvidia-cuda-runtime-cu11"]).state == "loads"


def test_the_imports_at_the_start_of_a_large_module_count(tmp_path):
    source = "from . import _core\n" + "\n\nclass A: pass" * 20_000
    files = {"demo/__init__.py": source, "demo/_core.so": extension("_core")}
    assert verdict_of(tmp_path, files | {"demo/libplug.so": needing("libgone.so")}).state == "loads"


@pytest.mark.parametrize(("other", "state"), [("check", "needs"), ("codec_cpu", "loads")])
def test_a_module_that_waits_for_the_driver_where_no_import_shows(tmp_path, other, state):
    files = {"demo/codec_cuda.so": extension("codec_cuda", "libcuda.so.1")}
    assert verdict_of(tmp_path, files | {f"demo/{other}.so": extension(other)}).state == state


@pytest.mark.parametrize(("symbol", "state"), [("aoti_torch_dtype", "loads"), ("other", "unknown")])
def test_a_bridge_to_pytorch_where_no_import_shows(tmp_path, symbol, state):
    bridge = library(None, f"extern int {symbol}; int *PyInit_bridge = &{symbol};")
    files = {"demo/core.so": extension("core"), "demo/bridge.so": bridge}
    assert verdict_of(tmp_path, files).state == state


@pytest.mark.parametrize(("later", "state"), [("", "needs"), ("def f(): import demo.gpu", "loads")])
def test_a_module_that_waits_for_the_driver_beside_one_that_is_imported(tmp_path, later, state):
    files = {
        "demo/__init__.py": f"from . import _core\n{later}",
        "demo/_core.so": extension("_core"),
    }
    files["demo/gpu.so"] = extension("gpu", "libcuda.so.1")
    assert verdict_of(tmp_path, files).state == state
