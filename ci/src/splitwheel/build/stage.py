"""Copies a project out of its checkout, because rapids-build-backend edits files in place."""

import filecmp
import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from splitwheel import cache
from splitwheel.sources import copy_link, files_of
from splitwheel_backend.model import projects
from splitwheel_backend.model.projects import Package, Project

_CONFIGURATION = (".cmake", ".in", "CMakeLists.txt", ".toml", "dependencies.yaml", "VERSION")
_PATCH = re.compile(r"(^|/)patch(es)?/|\.(patch|diff)$")


@dataclass(frozen=True)
class Stage:
    folder: Path
    project: Project  # the copy
    # Changes with the list of files, and with any file that CMake's cache may remember.
    fingerprint: str
    # Changes with the patches, which CMake applies to a download only once.
    patches: str


def stage(
    project: Project, folder: Path, changes: Mapping[Path, bytes | None] | None = None
) -> Stage:
    """Make `folder` mirror the project. Files that did not change keep their times.

    `changes` gives other content for some of the project's paths, or None to leave one out.
    """
    trees = [project.root, *_named_paths(project.library), *_named_paths(project.thin)]
    base = Path(os.path.commonpath(trees))
    files = {file.relative_to(base): file for tree in trees for file in files_of(tree)}
    # These are staged even if git ignores them.
    always = [project.root / projects.VERSION, project.root / projects.DEPENDENCIES]
    always += [package.file for package in project.packages]
    contents = {file: file.read_bytes() for file in always} | dict(changes or {})
    files |= {file.relative_to(base): file for file in contents}
    files = {name: file for name, file in files.items() if contents.get(file, b"") is not None}
    # A link with staged files beneath it must become a folder, or we would write through it.
    for parent in {parent for name in files for parent in name.parents}:
        files.pop(parent, None)

    _remove_all_but(folder, set(files))
    for name, file in sorted(files.items()):
        copy = folder / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        if (content := contents.get(file)) is not None:
            _write_if_changed(copy, content)
        elif file.is_symlink():
            copy_link(file, copy, base)
        else:
            _copy_if_changed(file, copy)

    staged = [folder / name for name in sorted(files)]
    patches = _digest(file for file in staged if _PATCH.search(file.relative_to(folder).as_posix()))
    settings = _digest(file for file in staged if file.name.endswith(_CONFIGURATION))
    # A link that points elsewhere changes no file's time.
    layout = [(file, file.is_symlink() and file.readlink()) for file in staged]
    fingerprint = cache.digest(patches, settings, ascii(layout))
    return Stage(
        folder, projects.load(folder / project.root.relative_to(base)), fingerprint, patches
    )


def _digest(files: Iterable[Path]) -> str:
    return cache.digest(*(ascii(file.read_bytes()) for file in files if file.is_file()))


def _named_paths(package: Package) -> list[Path]:
    """What a package builds from by a relative path, which may lie outside the project."""
    settings = package.tool("scikit-build")
    wheel = settings.get("wheel", {})
    packages = wheel.get("packages", [])
    named = [
        settings.get("cmake", {}).get("source-dir", "."),
        *(packages.values() if isinstance(packages, dict) else packages),
        *wheel.get("force-include", ()),
        *package.tool("splitwheel").get("extra-sources", ()),
    ]
    relative = [entry for entry in named if not Path(entry).is_absolute()]
    paths = [Path(os.path.normpath(package.folder / entry)) for entry in relative]
    return [path for path in paths if path.exists()]


def _remove_all_but(folder: Path, kept: set[Path]) -> None:
    for parent, folders, files in os.walk(folder, topdown=False):
        for path in (Path(parent, name) for name in (*files, *folders)):
            if path.is_symlink() or (path.is_file() and path.relative_to(folder) not in kept):
                path.unlink()
            elif path.is_dir() and not any(path.iterdir()):
                path.rmdir()


def _write_if_changed(file: Path, content: bytes) -> None:
    if not file.is_file() or file.read_bytes() != content:
        file.write_bytes(content)


def _copy_if_changed(file: Path, copy: Path) -> None:
    filecmp.clear_cache()
    if not copy.is_file() or not filecmp.cmp(file, copy, shallow=False):
        shutil.copyfile(file, copy)
    # Modes go into the wheel, so they must not depend on the checkout's umask.
    copy.chmod(0o755 if file.stat().st_mode & 0o100 else 0o644)
