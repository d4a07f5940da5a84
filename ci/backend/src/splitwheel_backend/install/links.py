"""Wheels hold no symbolic links. This replaces those of an install tree."""

import re
import shutil
from pathlib import Path

from splitwheel_backend.install import binaries
from splitwheel_backend.install.binaries import Linked
from splitwheel_backend.install.buildtree import BuildTree

# As in "lib%s.so", "lib{}.so" or name + ".so".
_BUILDS_NAMES = re.compile(rb"(%s|\}|\0|^)\.so\0")
# These name a library in order to link or describe it.
_NOT_READ_AT_RUN_TIME = re.compile(r"\.(cmake|pc|la|a|h|hh|hpp|hxx|cuh|md|rst|html|\d)$")


def files(prefix: Path) -> list[Path]:
    return sorted(path for path in prefix.rglob("*") if path.is_file() and not path.is_symlink())


def merge_lib64(prefix: Path) -> None:
    # CMake on Debian does not look in lib64.
    lib, lib64 = prefix / "lib", prefix / "lib64"
    for folder in (lib, lib64):
        if folder.is_symlink():  # one may be a link to the other
            folder.unlink()
    if lib64.is_dir():
        shutil.copytree(lib64, lib, symlinks=True, dirs_exist_ok=True)
        shutil.rmtree(lib64)


def one_file_each(prefix: Path, system: str) -> dict[Path, Path]:
    """Keep each library once, under its SONAME. Returns the file of each path that is gone."""
    links = {path: path.resolve() for path in prefix.rglob("*") if path.is_symlink()}
    gone = {}
    for file in files(prefix):
        binary = binaries.read(file, system)
        if binary and binary.name:
            kept = gone[file] = file.with_name(binary.name)
            for link in [link for link, target in links.items() if target == file.resolve()]:
                link.unlink()
                gone[link] = kept
            file.replace(kept)
    _copy_over({link: target for link, target in links.items() if link.is_symlink()})
    return {old: new for old, new in gone.items() if not old.exists()}


def _copy_over(links: dict[Path, Path]) -> None:
    """Other links, as to a header or a program, become copies. One that leads nowhere goes."""
    for link in links:
        link.unlink()
    for link, target in sorted(links.items(), key=lambda pair: pair[1].is_dir()):
        if target.is_file():
            shutil.copy(target, link)
        elif target.is_dir():
            # Listed first: a link like `include/foo -> .` would make copytree copy its own copy.
            for file in files(target):
                copy = link / file.relative_to(target)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy)


def keep_opened_names(gone: dict[Path, Path], prefix: Path, build: BuildTree) -> None:
    """Where something may `dlopen` a name that is gone, put an empty library that links its file.

    `dlsym` looks through it. A copy would be loaded apart, with a state of its own. Nothing can
    be linked against it, so the other names in lib/ stay absent.
    """
    if not gone:
        return
    found = [binary for file in files(prefix) if (binary := binaries.read(file, "linux"))]
    mentioned = _mentioned({old.name for old in gone}, prefix)
    builders = [binary for binary in found if _builds_names(binary)]
    for old, new in gone.items():
        is_unlinked = any(
            binary.path != new and new.name not in binary.needed for binary in builders
        )
        is_opened = old.name in mentioned or (is_unlinked and old.suffix == ".so")
        if is_opened or old.parent != prefix / "lib":
            options = ["-shared", "-nostdlib", "-s", "-Wl,--no-as-needed,-z,noexecstack"]
            binaries.run(*build.compiler, *options, new, "-o", old)


def _mentioned(names: set[str], prefix: Path) -> set[str]:
    """Those that end a string in a binary, or in a file of settings."""
    choice = "|".join(map(re.escape, sorted(names)))
    pattern = re.compile(rf"""({choice})(?:[\0"'\r\n]|$)""".encode())
    return {
        name.decode()
        for file in files(prefix)
        if ".so" in file.suffixes or not _NOT_READ_AT_RUN_TIME.search(file.name)
        for name in pattern.findall(file.read_bytes())
    }


def _builds_names(binary: Linked) -> bool:
    return binary.opens_libraries and bool(
        _BUILDS_NAMES.search(binaries.section(binary.path, ".rodata"))
    )
