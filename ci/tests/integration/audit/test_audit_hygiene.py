"""Build paths (which fail only a project's own wheels), tags, copies and shared paths."""

from importlib import resources

import pytest

from support.auditing import (
    LINUX,
    WINDOWS,
    audit,
    extension,
    library,
    make_project,
    make_wheel,
    needing,
    said,
    verdicts,
)


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("-Wl,-rpath,$ORIGIN/../lib:${ORIGIN}", set()),
        ("-Wl,-rpath,$ORIGIN:/home/me/build/lib", {"warning absolute-rpath"}),
        ("-Wl,--disable-new-dtags,-rpath,/opt/conda/lib", {"warning absolute-rpath"}),
        ("-Wl,-rpath,/usr/lib64", {"warning absolute-rpath"}),
        ("-Wl,-rpath,lib", {"warning absolute-rpath"}),
    ],
)
def test_search_paths(tmp_path, flag, expected):
    files = {"demo/libdemo.so": needing(flags=(flag,))}
    assert verdicts(audit(make_wheel(tmp_path, files=files))) == expected


@pytest.mark.parametrize(
    ("file", "text", "leaks"),
    [
        ("demo.pc", "prefix=/tmp/build/install", True),
        ("demo.pc", "Cflags: -I${includedir} -I/home/me/src", True),
        ("demo.pc", "Libs: -Wl,-rpath,/home/me/lib -ldemo", True),
        ("demo.pc", "prefix=C:/build/install", True),
        ("demo.pc", "prefix=/usr/local", True),
        ("demo.pc", "prefix=${pcfiledir}/../..\nURL: https://example.org/x\n# /tmp/x", False),
        ("demo-targets.cmake", '  IMPORTED_LOCATION_RELEASE "/tmp/b/libdemo.so"', True),
        ("demo-targets.cmake", '  INTERFACE_LINK_LIBRARIES "m;/opt/c/libcudart.so"', True),
        ("demoConfig.cmake", "set(DEMO_INCLUDE_DIR /home/me/include)", True),
        ("demoConfig.cmake", 'set(FLAGS "/Zc:preprocessor" /W4)', False),
        ("demo-targets.cmake", '  IMPORTED_LOCATION "${_IMPORT_PREFIX}/lib/libdemo.so"', False),
        ("demo-targets.cmake", 'if(_IMPORT_PREFIX STREQUAL "/")', False),
        ("FindThing.cmake", 'set(HINTS "/opt/thing/lib")', False),
    ],
)
def test_paths_in_build_files(tmp_path, file, text, leaks):
    path = make_wheel(tmp_path, files={f"demo/lib/cmake/demo/{file}": text})
    report, own = audit(path), audit(path, project=make_project(tmp_path / "project"))
    assert verdicts(report) == ({"warning leaked-path"} if leaks else set())
    assert verdicts(own) == ({"error leaked-path"} if leaks else set())
    assert report.wheels[0].verdict.state == "loads"


@pytest.mark.parametrize(
    ("tag", "name", "words"),
    [
        ("py3-none-any", "m.so", "tagged py3-none-any"),
        ("py3-none-manylinux_2_28_aarch64", "m.so", "tagged for Linux aarch64"),
        (WINDOWS, "m.so", "tagged for Windows"),
        (LINUX, "m.cpython-312-x86_64-linux-gnu.so", "Only Python 3.12"),
        (
            LINUX.replace("py3-none", "cp312-abi3"),
            "m.cpython-312-x86_64-linux-gnu.so",
            "cp312-abi3",
        ),
    ],
)
def test_wrong_tags(tmp_path, tag, name, words):
    report = audit(make_wheel(tmp_path, files={f"demo/{name}": extension("m")}, tag=tag))
    assert verdicts(report) == {"error wrong-tag"}
    assert words in said(report, "wrong-tag")


def test_a_renamed_wheel(tmp_path):
    path = make_wheel(tmp_path, tag="py3-none-linux_x86_64")
    assert verdicts(audit(path.rename(tmp_path / f"demo-1.0-{LINUX}.whl"))) == {"warning wrong-tag"}


@pytest.mark.parametrize(
    ("soname", "version", "tag", "fits"),
    [
        ("libm.so.6", "GLIBC_2.29", "manylinux_2_28", False),
        ("libm.so.6", "GLIBC_2.29", "manylinux_2_29", True),
        ("libm.so.6", "GLIBC_2.29", "manylinux2014", False),
        ("libstdc++.so.6", "GLIBCXX_3.4.30", "manylinux_2_28", False),
        ("libstdc++.so.6", "GLIBCXX_3.4.22", "manylinux_2_28", True),
    ],
)
def test_symbol_versions_beyond_the_tag(tmp_path, soname, version, tag, fits):
    (tmp_path / "versions").write_text(f"{version} {{ global: f; }};")
    system = library(soname, "int f;", f"-Wl,--version-script={tmp_path}/versions")
    data = library("libdemo.so", "extern int f; int *p = &f;", links=((soname, system),))
    report = audit(make_wheel(tmp_path, files={"d/libdemo.so": data}, tag=f"py3-none-{tag}_x86_64"))
    assert verdicts(report) == (set() if fits else {"error wrong-tag"})


def test_symbolic_links_turned_into_copies(tmp_path):
    data = library("libdemo.so.1")
    report = audit(
        make_wheel(tmp_path, files={f"d/libdemo.so{end}": data for end in ("", ".1", ".1.2")})
    )
    assert verdicts(report) == {"warning duplicate-library"}
    parts = {each.category: each.installed_bytes for each in report.wheels[0].sizes}
    assert parts["dead: second copies"] == 2 * len(data)


def test_two_openmp_runtimes_across_wheels(tmp_path):
    def with_runtime(name, runtime, **options):
        files = {
            f"{name}/lib{name}.so": needing(runtime),
            f"{name}.libs/{runtime}": library(runtime),
        }
        return make_wheel(tmp_path, name, files, **options)

    first = with_runtime("one", "libgomp-0123abcd.so.1", requires=["two"])
    assert not audit(first).findings
    assert verdicts(audit(first, with_runtime("two", "libiomp5.so"))) == {
        "warning duplicate-openmp"
    }


@pytest.mark.parametrize(
    ("other", "text", "tag", "expected"),
    [
        ("other", "2", LINUX, {"error path-conflict"}),
        ("other", "1", LINUX, {"warning path-conflict"}),
        ("other", "2", WINDOWS, set()),
        ("demo-cu13", "2", LINUX, {"note path-conflict"}),
    ],
)
def test_paths_owned_by_two_wheels(tmp_path, other, text, tag, expected):
    first = make_wheel(tmp_path, "demo-cu12", {"demo/x.py": "1"})
    assert (
        verdicts(audit(first, make_wheel(tmp_path, other, {"demo/x.py": text}, tag=tag)))
        == expected
    )


def test_a_top_level_tests_package(tmp_path):
    report = audit(make_wheel(tmp_path, files={"tests/__init__.py": "", "demo/tests/x.py": ""}))
    assert [(each.code, each.file) for each in report.findings] == [("generic-package", "tests/")]


def test_portable_code_needs_no_platform_tag(tmp_path):
    launcher = (resources.files("pip._vendor.distlib") / "t64.exe").read_bytes()
    files = {"demo/run.exe": launcher, "demo/A.class": b"\xca\xfe\xba\xbe\0\0\0\x34"}
    assert not audit(make_wheel(tmp_path, files=files, tag="py3-none-any")).findings
