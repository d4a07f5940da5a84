"""Which files of a folder are a project's sources, to be copied before anything builds them."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from splitwheel import cache, process

PRIVATE_FOLDER = ".splitwheel"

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
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing = process.run(command, cwd=tree, check=False).stdout
    return [tree / name for name in listing.split("\0") if name not in ("", "./")]


def _walk(tree: Path) -> Iterator[Path]:
    entries = sorted(tree.iterdir())
    if _GENERATED_MARKS.isdisjoint(entry.name for entry in entries) and tree != cache.root():
        for entry in entries:
            if entry.is_symlink() or not entry.is_dir():
                yield entry
            elif entry.name not in _NEVER_STAGED:
                yield from _walk(entry)


def copy_link(link: Path, copy: Path, base: Path) -> None:
    target = link.resolve()
    inside = target.is_relative_to(base)
    copy.symlink_to(os.path.relpath(target, link.parent) if inside else target, target.is_dir())
