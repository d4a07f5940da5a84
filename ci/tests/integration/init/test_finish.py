"""The install step, on trees that CMake could have left."""

import runpy
import shutil
import sys

import pytest

import support
from splitwheel.common import tools
from splitwheel.common.errors import SplitwheelError
from splitwheel_backend.binary import elf, reader
from splitwheel_backend.install import finish
from splitwheel_backend.install.buildtree import BuildTree


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", tools.environment()["PATH"])
    return tmp_path / "libone"


def library(file, soname, *needs, source=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    flags = [f"-Wl,-soname,{soname},--no-as-needed,-rpath,/build", *needs]
    (code := file.with_name("code.c")).write_text(source)
    support.run("cc", "-shared", "-fPIC", code, *flags, "-o", file)
    code.unlink()
    return file


def run(prefix, at_import=()):
    document = {"name": "libone", "thin": {"name": "one"}, "version": "1.2"}
    plan = {"system": "linux", "providers": [], "load_at_import": at_import, "manifest": document}
    plan |= {"needs": [], "headers_only": False, "has_modules": False}
    finish.finish(prefix, plan, str(tools.cmake()), BuildTree(prefix.parent / "no-build"))
    assert not [path for path in prefix.rglob("*") if path.is_symlink()]
    return runpy.run_path(prefix / "_manifest.py")["MANIFEST"]


@pytest.mark.parametrize("duplicate", [shutil.copy, lambda file, link: link.symlink_to(file.name)])
def test_links_and_copies_of_a_library_become_one_file(prefix, duplicate):
    real = library(prefix / "lib/libone.so.1.2", "libone.so.1")
    for name in ("libone.so", "libone.so.1"):
        duplicate(real, real.with_name(name))
    assert [each["path"] for each in run(prefix)["libraries"]] == ["lib/libone.so.1"]
    assert [file.name for file in prefix.glob("lib/*.so*")] == ["libone.so.1"]


@pytest.mark.parametrize(("real", "link"), [("lib64", "lib"), ("lib", "lib64")])
def test_lib_and_lib64_linked_to_one_another(prefix, real, link):
    library(prefix / real / "libone.so", "libone.so")
    (prefix / link).symlink_to(real)
    assert run(prefix)["libraries"][0]["path"] == "lib/libone.so"
    assert not (prefix / "lib64").exists()


def test_an_editable_rebuild_replaces_the_library_that_it_renamed(prefix):
    (build := prefix.parent / "no-build").mkdir()
    for function in ("before", "after"):
        file = library(prefix / "lib/libreal.so", "libone.so", source=f"void {function}() {{}}")
        run(prefix)
        (build / "install_manifest.txt").write_text(str(file))
    (kept,) = prefix.glob("lib/*.so")
    assert "after" in reader.read_path(kept).exports


def test_other_links_become_copies(prefix):
    library(prefix / "lib/libone.so", "libone.so")
    (include := prefix / "include").mkdir()
    (include / "one.h").write_text("header")
    for name, target in {"alias.h": "one.h", "one": ".", "dangling.h": "nothing"}.items():
        (include / name).symlink_to(target)
    run(prefix)
    found = {f.relative_to(include).as_posix(): f.read_text() for f in include.rglob("*.h")}
    assert found == dict.fromkeys(["one.h", "alias.h", "one/one.h", "one/alias.h"], "header")


def test_a_plug_in_finds_the_library_but_is_not_preloaded(prefix):
    main = library(prefix / "lib/libone.so", "libone.so")
    plug_in = library(prefix / "lib/one/libextra.so", "libextra.so", main)
    assert [each["name"] for each in run(prefix)["libraries"]] == ["libone.so"]
    with plug_in.open("rb") as file:
        assert elf.read(file).search_paths == ("$ORIGIN/..",)


def test_the_projects_own_search_paths_stay_and_the_machines_go(prefix):
    paths = (
        f"$ORIGIN/plugins:/usr/local/lib:${{ORIGIN}}/../lib64/more:{prefix}/extra:$ORIGIN/../../up"
    )
    main = library(prefix / "lib/libone.so", "libone.so", f"-Wl,-rpath,{paths}")
    run(prefix)
    kept = ("$ORIGIN/plugins", "$ORIGIN/more", "$ORIGIN/../extra", "$ORIGIN/../../up")
    assert reader.read_path(main).search_paths == kept


OPENER = """
#include <dlfcn.h>
#include <stdio.h>
void *open_it(void) { char name[64]; sprintf(name, NAME, "codec"); return dlopen(name, RTLD_NOW); }
"""
SAME_COUNTER = """
import ctypes, sys
one = ctypes.CDLL(sys.argv[1])
one.open_it.restype = ctypes.c_void_p
opened = ctypes.CDLL("", handle=one.open_it())
print(opened.count(), ctypes.CDLL("libcodec.so.2").count())
"""


@pytest.mark.parametrize("name", ["libcodec.so", "libcodec.so.2.1", "lib%s.so"])
def test_a_name_that_was_a_link_still_opens_the_one_library(prefix, name):
    main = library(prefix / "lib/libone.so.1", "libone.so.1", f'-DNAME="{name}"', source=OPENER)
    counter = "int count(void) { static int calls; return ++calls; }"
    library(prefix / "lib/libcodec.so.2.1", "libcodec.so.2", source=counter)
    (prefix / "lib/libcodec.so").symlink_to("libcodec.so.2.1")
    (prefix / "lib/libone.so").symlink_to("libone.so.1")
    assert [item["name"] for item in run(prefix)["libraries"]] == ["libcodec.so.2", "libone.so.1"]
    assert support.run(sys.executable, "-c", SAME_COUNTER, main).stdout == "1 2\n"
    expected = {"libone.so.1", "libcodec.so.2", "libcodec.so.2.1", name.replace("%s", "codec")}
    assert {file.name for file in prefix.glob("lib/*.so*")} == expected


def waiting(manifest):
    return [item["name"] for item in manifest["libraries"] if item["on_demand"]]


def test_which_libraries_load_at_import(prefix):
    answer = "int answer(void) { return 42; }"
    base = library(prefix / "lib/libbase.so", "libbase.so")
    main = library(prefix / "lib/libone.so", "libone.so", base, source=answer)
    library(prefix / "lib/libone_avx2.so", "libone_avx2.so", base, source=answer)
    library(prefix / "lib/libone_more.so", "libone_more.so", main, source=answer)
    library(prefix / "lib/libonef.so", "libonef.so", source=answer.replace("answer", "answerf"))
    assert waiting(run(prefix)) == ["libone_avx2.so"]
    assert "avx2" not in (prefix / "lib/cmake/one/oneConfig.cmake").read_text()
    assert sorted(waiting(run(prefix, ["one_avx2", "onef"]))) == ["libone.so", "libone_more.so"]
    with pytest.raises(SplitwheelError, match=r"libone,.* not install"):
        run(prefix, ["libone"])


def test_only_what_a_cmake_package_really_requires_is_recorded(prefix):
    library(prefix / "lib/libone.so", "libone.so")
    (folder := prefix / "lib/cmake/one").mkdir(parents=True)
    (folder / "FindBundled.cmake").touch()
    (folder / "oneConfig.cmake").write_text(
        "include(CMakeFindDependencyMacro)\nfind_dependency(tracer 2)\nfind_dependency(Bundled)\n"
        "set(WITH_BLAS OFF)\nif(WITH_BLAS)\nfind_dependency(BLAS)\nendif()\n"
        "find_package(Optional QUIET)\nfind_package(ZLIB REQUIRED)\n"
        "get_target_property(where ZLIB::ZLIB LOCATION)\n"
    )
    assert run(prefix)["cmake_needs"] == ["ZLIB", "tracer"]


def test_a_pc_file_with_a_prefix_of_its_own(prefix):
    library(prefix / "lib/libone.so.1", "libone.so.1")
    (prefix / "share/pkgconfig").mkdir(parents=True)
    (prefix / "share/pkgconfig/one.pc").write_text(
        "prefix=/opt/one\nName: one\nDescription: one\nVersion: 1\n"
        "Cflags: -I/opt/one/include -I/opt/other\nLibs: -L${prefix}/lib64 -lone\n"
    )
    found = {"PKG_CONFIG_PATH": prefix / run(prefix)["pkgconfig_dir"]}
    flags = support.run("pkg-config", "--cflags", "--libs", "one", env=found).stdout.split()
    up = f"{prefix}/lib/pkgconfig/../.."
    assert flags[:3] == [f"-I{up}/include", "-I/opt/other", f"-L{up}/lib"]
    assert f"{up}/lib/libone.so.1" in flags


def test_libraries_that_need_one_another(prefix):
    first = library(prefix / "lib/liba.so", "liba.so")
    library(first, "liba.so", library(prefix / "lib/libb.so", "libb.so", first))
    with pytest.raises(SplitwheelError, match="in a circle"):
        run(prefix)


def test_a_file_where_the_loader_goes(prefix):
    library(prefix / "lib/libone.so", "libone.so")
    (prefix / "__init__.py").write_text("mine")
    with pytest.raises(SplitwheelError, match=r"installs __init__\.py into its prefix"):
        run(prefix)


def test_no_shared_library(prefix):
    (prefix / "lib").mkdir(parents=True)
    (prefix / "lib/libone.a").write_bytes(b"!<arch>\n")
    with pytest.raises(SplitwheelError, match="installed no shared library"):
        run(prefix)
