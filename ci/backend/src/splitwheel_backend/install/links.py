"""Wheels hold no symbolic links. This replaces those of an install tree."""

import errno
import filecmp
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from splitwheel_backend.install import binaries
from splitwheel_backend.install.binaries import Linked
from splitwheel_backend.install.buildtree import BuildTree
from splitwheel_backend.model import names
from splitwheel_backend.model.errors import SplitwheelError

# As in "lib%s.so", "lib{}.so" or name + ".so".
_BUILDS_NAMES = re.compile(rb"(%s|\}|\0|^)\.so[\0%{]")
# These name a library in order to link or describe it.
_NOT_READ_AT_RUN_TIME = re.compile(r"\.(cmake|pc|la|a|h|hh|hpp|hxx|cuh|md|rst|html|\d)$")


def files(prefix: Path) -> list[Path]:
    return sorted(path for path in prefix.rglob("*") if path.is_file() and not path.is_symlink())


def remove(prefix: Path, system: str, earlier: set[Path]) -> dict[Path, Path]:
    """Keep each library once, under its SONAME. Returns the file of each path that is gone.

    `earlier` is what CMake put there before, if this is an editable install's rebuild.
    """
    paths = sorted(prefix.rglob("*"))
    symbolic = [path for path in paths if path.is_symlink()]
    links = dict(pair for link in symbolic for pair in _expand(link, link, prefix))
    for link in symbolic:
        link.unlink()
    needed = {folder for path in (*paths, *links) for folder in path.parents}
    for folder in (path for path in paths if path.is_dir() and path not in needed):
        name = folder.relative_to(prefix).as_posix()
        _warn(f"The empty folder {name} is left out. If it is needed, install a file into it.")
    links = _merge_lib64(prefix, links, earlier)
    for link in links:
        link.parent.mkdir(parents=True, exist_ok=True)
    moves = _moves(prefix, links, system, earlier)
    for link, file in links.items():
        if file not in moves:  # as a header or a program
            shutil.copy(file, link)
            if binaries.read(file, system) and names.SHARED_LIBRARY.search(file.name):
                name = link.relative_to(prefix).as_posix()
                _warn(f"The link {name} becomes a copy, which is loaded apart from {file.name}.")
    for file, kept in moves.items():
        file.replace(kept)
    gone = moves | {link: moves[file] for link, file in links.items() if file in moves}
    return {old: new for old, new in gone.items() if not old.exists()}


def _warn(message: str) -> None:
    print(f"warning: {message}", flush=True)


def _expand(
    place: Path, path: Path, prefix: Path, through: tuple[str, ...] = ()
) -> Iterator[tuple[Path, Path]]:
    """Each name at or below `place` with its real file, given that `place` stands for `path`."""
    if path.is_symlink():
        name = path.relative_to(prefix).as_posix()
        target = _target(path, prefix)
        if target is None:
            if not through:
                _warn(f"The link {name} is left out, as it leads to nothing.")
            return
        if name in through:
            if target != path.parent:
                raise _circle(*through, name)
            return  # `include/foo -> .` is there for <foo/x.h>, and one level gives that
        path, through = target, (*through, name)
    if path.is_dir():
        for child in sorted(path.iterdir()):
            yield from _expand(place / child.name, child, prefix, through)
    else:
        yield place, path


def _target(link: Path, prefix: Path) -> Path | None:
    name = link.relative_to(prefix).as_posix()
    try:
        target = Path(os.path.realpath(link, strict=True))
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise _circle(name) from error
        return None
    if not target.is_relative_to(prefix.resolve()):
        raise SplitwheelError(
            f"{name} is a link to {target}, outside the install prefix. A wheel holds no links.",
            "Install the file itself if it is meant to ship, or turn that install rule off.",
        )
    return prefix / target.relative_to(prefix.resolve())


def _circle(*links: str) -> SplitwheelError:
    return SplitwheelError(
        f"Installed links lead in a circle: {' -> '.join(links)}.",
        "A wheel holds copies in place of links. Leave one of them out of the install.",
    )


def _merge_lib64(prefix: Path, links: dict[Path, Path], earlier: set[Path]) -> dict[Path, Path]:
    """CMake on Debian does not look in lib64. Returns `links` as they are afterwards."""
    lib, lib64 = prefix / "lib", prefix / "lib64"

    def merged(path: Path) -> Path:
        return lib / path.relative_to(lib64) if path.is_relative_to(lib64) else path

    for path in (*files(lib64), *(link for link in links if link.is_relative_to(lib64))):
        other = links.get(merged(path), merged(path))
        if other.exists() and path not in earlier and not _is_same(links.get(path, path), other):
            name = path.relative_to(lib64).as_posix()
            raise SplitwheelError(
                f"lib64/{name} and lib/{name} differ, and a wheel has only lib/.",
                "Install one of them under another name or into another folder.",
            )
    if lib64.is_dir():
        shutil.copytree(lib64, lib, dirs_exist_ok=True)
        shutil.rmtree(lib64)
    return {merged(link): merged(file) for link, file in links.items() if not merged(link).exists()}


def _moves(
    prefix: Path, links: dict[Path, Path], system: str, earlier: set[Path]
) -> dict[Path, Path]:
    """Where each library goes. One whose SONAME may mean another file keeps all of its names."""
    wanted = {
        file: file.with_name(binary.name)
        for file in files(prefix)
        if (binary := binaries.read(file, system)) and binary.name
    }
    for ours in {kept for file, kept in wanted.items() if file in earlier} - earlier:
        ours.unlink(missing_ok=True)  # the same library, from before the rebuild
        wanted.pop(ours, None)
    moves = {}
    for file, kept in wanted.items():
        rivals = [other for other in wanted if wanted[other].name == kept.name]
        if (holder := links.get(kept, kept)).exists():
            rivals = [holder] if kept.parent == prefix / "lib" else [holder, *rivals]
        if all(_is_same(file, other) for other in rivals):
            moves[file] = kept
    return moves


def _is_same(one: Path, other: Path) -> bool:
    return one == other or filecmp.cmp(one, other, shallow=False)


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
        # A version can be joined on in any way, and such a name misleads no linker's -l.
        may_open = any(binary.opens_libraries and binary.path != new for binary in found)
        is_opened = old.name in mentioned or (is_unlinked if old.suffix == ".so" else may_open)
        if is_opened or old.parent != prefix / "lib":
            options = ["-shared", "-nostdlib", "-s", "-Wl,--no-as-needed,-z,noexecstack"]
            binaries.run(*build.compiler, *options, new, "-o", old)


def _mentioned(wanted: set[str], prefix: Path) -> set[str]:
    """Those that end a string in a binary, or in a file of settings."""
    choice = "|".join(map(re.escape, sorted(wanted)))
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
