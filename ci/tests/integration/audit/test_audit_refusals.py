"""What the system's loader refuses. Where this machine can, its own loader is the oracle."""

import struct
import sys

import pytest

import support
from support import wheels
from support.auditing import (
    LINUX,
    WINDOWS,
    audit,
    library,
    make_project,
    make_wheel,
    needing,
    said,
    verdicts,
)

MISSING = "error missing-symbol"


def really_loads(folder, files, name):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    opening = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"
    return not support.run(sys.executable, "-c", opening, folder / name, check=False).returncode


def using(symbol, *flags, soname="libdemo.so", links=()):
    source = f"extern char {symbol}[]; void *address = {symbol};"
    return library(soname, source, "-fno-builtin", "-Wl,-rpath,$ORIGIN", *flags, links=links)


@pytest.mark.parametrize(
    ("symbol", "loads"),
    [
        *((name, True) for name in ("cbrt", "pthread_yield", "PyLong_FromLong", "helper_a")),
        *((name, False) for name in ("helper_b", "__gxx_personality_v0", "cudaMalloc", "deflate")),
    ],
)
def test_a_symbol_within_one_wheel(tmp_path, symbol, loads):
    helper = library("libhelper.so", "int helper_a;")
    files = {
        "demo/libdemo.so": using(symbol, "-nostdlib", links=(("libhelper.so", helper),)),
        "demo/libhelper.so": helper,
    }
    report = audit(make_wheel(tmp_path, files=files))
    assert verdicts(report) == (set() if loads else {MISSING})
    assert loads or symbol in said(report, "missing-symbol")
    if symbol != "deflate":  # some interpreters link zlib
        assert really_loads(tmp_path, files, "demo/libdemo.so") == loads


def test_a_symbol_version_that_the_library_lacks(tmp_path):
    def helper(version):
        script = tmp_path / f"{version}.map"
        script.write_text(f"{version} {{ global: f; }};")
        return library("libhelper.so", "int f;", f"-Wl,--version-script={script}")

    files = {
        "demo/libdemo.so": using("f", links=(("libhelper.so", helper("V2")),)),
        "demo/libhelper.so": helper("V1"),
    }
    assert "version V2" in said(audit(make_wheel(tmp_path, files=files)), "missing-symbol")
    assert not really_loads(tmp_path, files, "demo/libdemo.so")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (lambda: {"libdemo.so": using("forgotten")}, {MISSING}),
        (lambda: {"libdemo.so": using("cudaMalloc", links=cudart())}, set()),
        (lambda: {"libdemo.so": using("forgotten", links=cudart())}, {MISSING}),
        (lambda: {"libdemo.so": needing(), "plug.so": using("unused", soname=None)}, set()),
        (lambda: {"libdemo.so": needing(), "plug.so": using("forgotten", soname=None)}, {MISSING}),
    ],
    ids=["missing", "NVIDIA's", "missing beside NVIDIA's", "the host's", "no host's"],
)
def test_symbols_of_a_projects_own_library(tmp_path, files, expected):
    members = {f"libdemo/{name}": data for name, data in files().items()}
    path = make_wheel(tmp_path, "libdemo-cu12", members, requires=["nvidia-cuda-runtime-cu12"])
    found = verdicts(audit(path, project=make_project(tmp_path / "project")))
    assert found - {"warning unreachable-library"} == expected


def cudart():
    return (("libcudart.so.12", library("libcudart.so.12")),)


@pytest.mark.parametrize(
    ("source", "expected"), [("", {"warning missing-symbol"}), ("mode = RTLD_GLOBAL", set())]
)
def test_a_module_that_counts_on_a_library_that_it_does_not_link(tmp_path, source, expected):
    files = {"demo/__init__.py": source, "demo/m.abi3.so": using("unused", soname=None)}
    files["demo/libdemo.so"] = needing()
    assert verdicts(audit(make_wheel(tmp_path, files=files))) == expected


@pytest.mark.parametrize(
    ("flag", "expected"), [("execstack", {"error executable-stack"}), ("noexecstack", set())]
)
def test_an_executable_stack(tmp_path, flag, expected):
    files = {"demo/libdemo.so": needing(flags=(f"-Wl,-z,{flag}",))}
    assert verdicts(audit(make_wheel(tmp_path, files=files))) == expected


@pytest.mark.parametrize(
    ("sizes", "model", "loads"),
    [
        ([1500], "initial-exec", True),
        ([1800], "initial-exec", False),
        ([1000, 1000], "initial-exec", False),
        ([65536], "global-dynamic", True),
    ],
)
def test_static_tls(tmp_path, sizes, model, loads):
    files, links = {}, ()
    for name, size in zip(["libinner.so", "libdemo.so"][-len(sizes) :], sizes, strict=True):
        source = f"static __thread volatile char pool[{size}]; int f(void) {{ return pool[9]; }}"
        data = library(name, source, f"-ftls-model={model}", "-Wl,-rpath,$ORIGIN", links=links)
        files[f"demo/{name}"], links = data, ((name, data),)
    assert really_loads(tmp_path, files, "demo/libdemo.so") == loads
    found = verdicts(audit(make_wheel(tmp_path, files=files)))
    assert found == (set() if loads else {"error static-tls"})


def test_a_segment_that_cannot_be_mapped(tmp_path):
    data = bytearray(needing())
    offset_of_second_segment = 64 + 56 + 8
    (offset,) = struct.unpack_from("<Q", data, offset_of_second_segment)
    struct.pack_into("<Q", data, offset_of_second_segment, offset + 8)
    files = {"demo/libdemo.so": bytes(data)}
    assert not really_loads(tmp_path, files, "demo/libdemo.so")
    assert verdicts(audit(make_wheel(tmp_path, files=files))) == {"error misaligned-segments"}


@pytest.mark.parametrize(
    ("page", "expected"), [(4096, {"warning misaligned-segments"}), (65536, set())]
)
def test_small_pages_on_aarch64(tmp_path, page, expected):
    data = bytearray(needing(flags=("-nostdlib", f"-Wl,-z,max-page-size={page}")))
    data[18] = 183  # EM_AARCH64
    files = {"demo/libdemo.so": bytes(data)}
    tag = "py3-none-manylinux_2_28_aarch64"
    assert verdicts(audit(make_wheel(tmp_path, files=files, tag=tag))) == expected


def test_a_program_without_its_run_bit(tmp_path):
    (tmp_path / "tool.c").write_text("int main(void) { return 0; }")
    support.run("cc", "tool.c", "-o", "tool", cwd=tmp_path)
    files = {"demo/tool": tmp_path / "tool"}
    assert verdicts(audit(make_wheel(tmp_path, files=files))) == {"warning not-executable"}
    path = wheels.write(tmp_path, "demo", "1.0", files, tag=LINUX, programs=files)
    assert not audit(path).findings


@pytest.mark.parametrize(
    ("names", "refused_on"),
    [
        (["a" * 120 + "/" + "b" * 120], "win"),
        (["aux.h"], "win"),
        (["a:b"], "win"),
        (["data./x"], "win"),
        (["Data.h", "data.h"], "win macosx"),
        (["a" * 256], "win macosx manylinux"),
        (["auxiliary.h", ".hidden"], ""),
    ],
)
@pytest.mark.parametrize("tag", [WINDOWS, LINUX, "py3-none-macosx_11_0_arm64"])
def test_paths_that_a_system_cannot_hold(tmp_path, names, refused_on, tag):
    report = audit(make_wheel(tmp_path, files={f"demo/{name}": "" for name in names}, tag=tag))
    is_refused = any(system in tag for system in refused_on.split())
    assert verdicts(report) == ({"warning unportable-path"} if is_refused else set())
