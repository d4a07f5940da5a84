"""Which files of a folder are a project's sources, to be copied before anything builds them."""

import functools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from splitwheel import cache, process
from splitwheel_backend.model.job import PRIVATE_FOLDER

_NEVER_STAGED = {".git", "__pycache__", PRIVATE_FOLDER}
# A folder that holds one of these is an environment, a build folder or a cache.
_GENERATED_MARKS = {"pyvenv.cfg", "conda-meta", "CMakeCache.txt", "CACHEDIR.TAG"}


def files_of(tree: Path) -> Iterator[Path]:
    if not tree.is_dir():
        yield tree
        return
    for path in _listed_by_git(tree) or _walk(tree):
        if _NEVER_STAGED.intersection(path.relative_to(tree).parts) or path.suffix == ".whl":
            continue
        if path.is_symlink() or path.is_file():
            yield path
        elif path.is_dir() and path != tree:  # a submodule
            yield from files_of(path)


def _listed_by_git(tree: Path) -> list[Path]:
    """Tracked and new files, so that work in progress builds. Empty if git knows of none."""
    if not shutil.which("git"):
        return []

    def listed(*options: str) -> list[Path]:
        names = process.run(["git", "ls-files", "-z", *options], cwd=tree, check=False).stdout
        return [tree / name for name in names.split("\0") if name not in ("", "./")]

    @functools.cache
    def is_wanted(folder: Path) -> bool:
        return folder == tree or (is_wanted(folder.parent) and not _is_generated(folder))

    new = listed("--others", "--exclude-standard")
    return listed("--cached") + [path for path in new if is_wanted(path.parent)]


def _walk(tree: Path) -> Iterator[Path]:
    for entry in sorted(tree.iterdir()):
        if entry.is_symlink() or not entry.is_dir():
            yield entry
        elif entry.name not in _NEVER_STAGED and not _is_generated(entry):
            yield from _walk(entry)


def _is_generated(folder: Path) -> bool:
    if (folder / "CMakeLists.txt").exists():  # sources, even if someone built among them
        return False
    marked = any((folder / mark).exists() for mark in _GENERATED_MARKS)
    return marked or folder.resolve() == cache.root().resolve()


def copy_link(link: Path, copy: Path, base: Path) -> None:
    target = link.resolve()
    inside = target.is_relative_to(base)
    copy.symlink_to(os.path.relpath(target, link.parent) if inside else target, target.is_dir())
