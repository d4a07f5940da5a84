"""The install step, on trees that CMake could have left."""

import runpy
import shutil

import pytest

import support
from splitwheel import tools
from splitwheel.errors import SplitwheelError
from splitwheel_backend.binary import elf
from splitwheel_backend.install import finish


@pytest.fixture
def prefix(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", tools.environment()["PATH"])
    return tmp_path / "libone"


def library(file, soname, *needs):
    file.parent.mkdir(parents=True, exist_ok=True)
    flags = [f"-Wl,-soname,{soname},--no-as-needed,-rpath,/build", *needs]
    support.run("cc", "-shared", "-x", "c", "/dev/null", "-x", "none", *flags, "-o", file)
    return file


def run(prefix):
    document = {"name": "libone", "thin": {"name": "one"}, "version": "1.2"}
    finish.finish(
        prefix, {"system": "linux", "providers": [], "manifest": document}, str(tools.cmake())
    )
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
