"""Which files move, and that each reason to stay is reported."""

import pytest

from splitwheel_backend.wheel import reader
from support.splitting import (
    LINUX,
    OPENS,
    installed,
    library,
    module,
    moved,
    ordinary,
    package,
    program,
    returning,
    said,
    split,
)

CORE = returning(1)
TOP = library("libtop.so", "int value(void); int top(void) { return value(); }", links=(CORE,))
READS_BESIDE = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
int value(void) {
  Dl_info me; char path[4096]; int n = -1; FILE *f;
  dladdr((void *)value, &me);
  sprintf(path, "%.*s/PLACE", (int)(strrchr(me.dli_fname, '/') - me.dli_fname), me.dli_fname);
  if ((f = fopen(path, "r")) && fscanf(f, "%d", &n)) fclose(f);
  return n;
}
"""
ASKS = library("libasks.so", READS_BESIDE.replace("PLACE", "data/n.txt"))


def for_pythons(folder, *contents, **options):
    wheels = [
        ordinary(folder / "in", files, f"cp3{minor}-cp3{minor}-{LINUX}")
        for minor, files in enumerate(contents, 11)
    ]
    return split(folder / "out", *wheels, **options)


def test_a_library_that_differs_stays_with_those_that_need_it(tmp_path):
    rest = {"demo/libtop.so": TOP, "demo/libsame.so": returning(5, "libsame.so")}
    report = for_pythons(tmp_path, package(1) | rest, package(2) | rest)
    assert moved(report) == {"demo/libsame.so"}
    notes = {note.code: note for note in report.notes}
    assert "libcore.so.1" in notes["differs"].message
    assert "--share" in notes["differs"].cure
    assert notes["differs"].size > 1000
    assert "libtop.so stays" in notes["needs"].message


def test_share_takes_one_copy_but_only_of_the_same_interface(tmp_path):
    report = for_pythons(tmp_path / "a", package(1), package(2), share=["libcore*"])
    assert moved(report) == {"demo/libcore.so.1"}
    other = package() | {"demo/libcore.so.1": library("libcore.so.1", "int value, more;")}
    report = for_pythons(tmp_path / "b", package(1), other, share=["libcore*"])
    assert report.libraries == []
    assert "exports" in report.notes[0].message


def test_share_sees_through_a_repair_tools_names(tmp_path):
    def repaired(mark):
        core = returning(3, name := f"libcore-{mark * 8}.so.1")
        extension = module(core, path="$ORIGIN/../demo.libs")
        return {"demo/__init__.py": "", "demo/_ext.abi3.so": extension, f"demo.libs/{name}": core}

    wheels = [
        ordinary(tmp_path, repaired(mark), f"cp3{minor}-abi3-{LINUX}")
        for mark, minor in (("a", 9), ("b", 10))
    ]
    report = split(tmp_path / "out", *wheels, share=["demo.libs"])
    assert len(moved(report)) == 2
    del report.thin[0]
    assert (
        said(installed(tmp_path / "v", report), "from demo import _ext; print(_ext.value())") == "3"
    )


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ({}, {"keep": ["libcore.so.1"]}, "--keep"),
        ({}, {"keep": ["demo/*.so.*"]}, "--keep"),
        (
            {"demo-1.0.data/scripts/tool": program("int main() {}", links=(CORE,))},
            {},
            "scripts/tool needs it",
        ),
        (
            {
                "demo/libcore.so.1": library(
                    "libcore.so.1", READS_BESIDE.replace("PLACE", "../nvidia/x")
                )
            },
            {},
            "../nvidia",
        ),
        (
            {
                "demo/libcore.so.1": library(
                    "libcore.so.1", "", links=(returning(1, "$ORIGIN/x.so"),)
                )
            },
            {},
            "by its path",
        ),
    ],
)
def test_a_library_that_must_stay_is_reported(tmp_path, files, options, cause):
    report = split(tmp_path / "out", ordinary(tmp_path, package() | files), **options)
    assert report.libraries == []
    assert cause in report.notes[0].message


def test_a_glob_that_matches_nothing_is_reported(tmp_path):
    report = split(tmp_path / "out", ordinary(tmp_path, package()), keep=["libcroe*"])
    assert [note.code for note in report.notes] == ["no-match"]


def test_a_library_that_calls_python_stays(tmp_path):
    helper = library(
        "libhelper.so", "void *PyLong_FromLong(long); void *f() { return PyLong_FromLong(1); }"
    )
    report = split(tmp_path / "out", ordinary(tmp_path, package() | {"demo/libhelper.so": helper}))
    assert moved(report) == {"demo/libcore.so.1"}


def test_data_is_copied_only_for_a_library_that_can_ask_where_it_lies(tmp_path):
    data = {"demo/data/n.txt": "412"}
    report = split(tmp_path / "plain", ordinary(tmp_path, package() | data))
    assert not any("n.txt" in name for name in reader.load(report.libraries[0]).members)

    files = data | {"demo/__init__.py": OPENS.format("libasks.so"), "demo/libasks.so": ASKS}
    report = split(tmp_path / "asks", ordinary(tmp_path, files))
    assert (report.notes[0].code, moved(report)) == ("data-copied", {"demo/libasks.so"})
    assert said(installed(tmp_path / "v", report), "import demo; print(demo.lib.value())") == "412"


def test_static_archives_are_no_data_unless_the_library_names_them(tmp_path):
    asks = library("libasks.so", READS_BESIDE.replace("PLACE", "libnamed.a"))
    same = dict.fromkeys(["demo/libnamed.a", "demo/libstatic.a", "demo/static.lib"], "!<arch>\n")
    same |= {"demo/libasks.so": asks, "demo/script.lib": "text"}
    report = for_pythons(tmp_path, *(same | {"demo/libdated.a": f"!<arch>\n{n}"} for n in (1, 2)))
    held = [
        name for name in reader.load(report.libraries[0]).members if name.endswith((".a", ".lib"))
    ]
    assert held == ["libdemo_cpu/demo/libnamed.a", "libdemo_cpu/demo/script.lib"]


@pytest.mark.parametrize(
    "differing",
    [
        lambda n: {"demo/data/n.txt": str(n)},
        lambda n: {"demo/libplug.so": returning(n, "libplug.so")},
    ],
)
def test_such_a_library_stays_with_what_it_might_look_for(tmp_path, differing):
    report = for_pythons(tmp_path, *({"demo/libasks.so": ASKS} | differing(n) for n in (1, 2)))
    assert report.libraries == []
    assert any("own path" in note.message for note in report.notes)


def test_copies_under_a_librarys_other_names_are_stored_once(tmp_path):
    large = library(
        "libcore.so.1", "char pad[300000] = {1}; int n; int value(void) { return ++n; }"
    )
    names = ["libcore.so", "libcore.so.1", "libcore.so.1.2"]
    report = split(
        tmp_path / "out", ordinary(tmp_path, package() | {f"demo/{n}": large for n in names})
    )
    members = [
        m for f in (*report.thin, *report.libraries) for m in reader.load(f).members.values()
    ]
    assert [m.name for m in members if m.size > 300000] == ["libdemo_cpu/demo/libcore.so.1"]
    code = f"import ctypes, demo; names = {names}; "
    code += "print([ctypes.CDLL(f'{demo.__path__[0]}/{n}').value() for n in names])"
    assert said(installed(tmp_path / "venv", report), code) == "[1, 2, 3]"


def test_files_in_the_platlib_folder_move_like_any_others(tmp_path):
    files = {f"demo-1.0.data/platlib/{name}": content for name, content in package(4).items()}
    report = split(tmp_path / "out", ordinary(tmp_path, files))
    assert moved(report) == {"demo/libcore.so.1"}
    assert said(installed(tmp_path / "v", report), "import demo; print(demo.value())") == "4"


@pytest.mark.parametrize(
    ("name", "needs", "variant"),
    [
        ("demo", "libcudart.so.12", "cu12"),
        ("demo", "libm.so.6", "cpu"),
        ("demo-cu13", "libm.so.6", "cu13"),
    ],
)
def test_the_variant_is_read_from_the_binaries_or_the_name(tmp_path, name, needs, variant):
    files = {"demo/libx.so": library("libx.so", "", links=(returning(1, needs),))}
    report = split(tmp_path / "out", ordinary(tmp_path, files, name=name))
    assert [reader.load(file).name for file in report.libraries] == [f"libdemo-{variant}"]


def test_a_vendored_library_moves_though_the_packages_data_differs(tmp_path):
    source = "void *dladdr(); void *value(void) { return dladdr(); }"
    wheels = [
        ordinary(
            tmp_path,
            {
                "demo/__init__.py": "",
                f"demo/_ext.{python}.lib": python,
                "demo.libs/libasks.so": library("libasks.so", source),
            },
            f"{python}-{python}-{LINUX}",
        )
        for python in ("cp311", "cp312")
    ]
    assert moved(split(tmp_path / "out", *wheels)) == {"demo.libs/libasks.so"}


def test_a_library_stays_with_one_that_it_names_in_another_top_folder(tmp_path):
    source = 'void *dladdr(); void *value(void) { return dladdr("../demo/libplugin.so"); }'
    files = {
        "demo/__init__.py": "",
        "demo/libplugin.so": returning(1, "libplugin.so"),
        "demo.libs/libasks.so": library("libasks.so", source),
        "demo.libs/libcore.so.1": returning(2),
    }
    report = split(tmp_path / "out", ordinary(tmp_path, files), keep=["libplugin.so"])
    assert moved(report) == {"demo.libs/libcore.so.1"}


def test_a_path_in_the_code_leads_to_its_own_variants_vendored_library(tmp_path):
    init = OPENS.format("../demo.libs/libcore.so.1")
    wheels = [
        (
            label,
            ordinary(tmp_path / label, {"demo/__init__.py": init, "demo.libs/libcore.so.1": core}),
        )
        for label, core in {"cpu": returning(1), "cu12": returning(2)}.items()
    ]
    venv = installed(tmp_path / "venv", split(tmp_path / "out", *wheels))
    assert said(venv, "import demo; print(demo.lib.value())", LIBDEMO_VARIANT="cu12") == "2"
