"""Copies a project out of its checkout, because rapids-build-backend edits files in place."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from splitwheel.build import publishable
from splitwheel.common import cache, git, private_files, sources
from splitwheel.common.errors import InputError
from splitwheel.common.phrases import listed
from splitwheel.common.progress import SILENT, Progress
from splitwheel.common.sources import Source
from splitwheel_backend.model import projects
from splitwheel_backend.model.projects import Package, Project


@dataclass(frozen=True)
class Stage:
    folder: Path
    project: Project  # the copy
    base: Path  # what `folder` is a copy of
    sources: list[Source]

    @property
    def untracked(self) -> list[Path]:
        """The checkout's files that were copied although git does not track them."""
        in_git = sources.checkouts_of(self.sources)
        return [source.path for source in self.sources if in_git and not source.is_tracked]


def stage(
    project: Project,
    folder: Path,
    changes: Mapping[Path, bytes | None] | None = None,
    progress: Progress = SILENT,
    publish_to: Path | None = None,
) -> Stage:
    """Make `folder` a new copy of the project, in which git answers as in the checkout.

    `changes` gives other content for some of the project's paths, or None to leave one out.
    `publish_to` is the output folder, if the copy is to become a source distribution.
    """
    trees = [project.root, *(path for package in project.sources for path in _trees(package))]
    found = _choose(project, trees, progress)
    if project.thin.is_ordinary and (top := git.top_of(project.root)) and top != project.root:
        # Its backend may read any file of the repository, as it can under cibuildwheel.
        found = {item.path: item for item in sources.listed(top) if item.is_tracked} | found
    if publish_to:
        asked = [path for package in project.sources for path in _asked_for(package)]
        found = publishable.choose(project, found, asked, publish_to, progress)
    _warn_of_lfs_pointers(found, progress)
    checkouts = sources.checkouts_of(found.values())
    base = sources.common_base([*trees, *found], checkouts)
    # These are staged even if git ignores them.
    always = project.configuration
    contents = {file: file.read_bytes() for file in always if file.exists()} | dict(changes or {})
    files = {file for file in (*found, *contents) if contents.get(file, b"") is not None}
    # A link with staged files beneath it must become a folder, or we would write through it.
    files -= {parent for file in files for parent in file.parents}

    sources.copy_files(
        {file for file in files if file.exists() or file.is_symlink()}, base, cache.emptied(folder)
    )
    for file, content in contents.items():
        if content is not None:
            copy = folder / file.relative_to(base)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.unlink(missing_ok=True)  # it may be a link into the checkout
            copy.write_bytes(content)
    for checkout in checkouts:
        git.mirror(checkout, folder / checkout.relative_to(base))
    staged = projects.load(folder / project.folder.relative_to(base))
    if any(map(_applies_gitignore, staged.sources)):
        for file in _gitignores_in_reach(project, files, progress):
            (folder / file.relative_to(base)).unlink()
    return Stage(folder, staged, base, list(found.values()))


def _warn_of_lfs_pointers(files: Iterable[Path], progress: Progress) -> None:
    """Name them all, as one may be compiled in. The audit refuses one that ships as it is."""
    if pointers := [
        str(file)
        for file in files
        if file.is_file() and private_files.is_lfs_pointer(file.stat().st_size, file.read_bytes)
    ]:
        progress.warn(
            f"Git LFS has left a pointer in place of {listed(pointers, 3)}. "
            + private_files.FETCH_LFS
        )


def _applies_gitignore(package: Package) -> bool:
    mode = package.tool("scikit-build").get("sdist", {}).get("inclusion-mode")
    return not package.is_ordinary and mode not in ("manual", "explicit")


def _gitignores_in_reach(project: Project, files: set[Path], progress: Progress) -> Iterator[Path]:
    """Those that a build backend would apply again, to committed files too."""
    python = [file for file in files if file.suffix == ".py" or file.name == "pyproject.toml"]
    python += [folder for item in project.sources for folder in python_packages(item).values()]
    above = {parent for path in python for parent in path.parents}
    for file in sorted(file for file in files if file.name == ".gitignore"):
        if _is_in_a_package(project, file) or any(p / "__init__.py" in files for p in file.parents):
            progress.warn(
                f"{file} is left out, as the build backend would drop the files that it matches. "
                "If the package needs it, give it another name."
            )
            yield file
        elif file.parent in above:
            yield file


def _choose(project: Project, trees: list[Path], progress: Progress) -> dict[Path, Source]:
    found: dict[Path, Source] = {}
    left_out: dict[Path, str] = {}
    for tree in _outermost(trees):
        found |= {source.path: source for source in sources.listed(tree)}
    for tree in trees:  # such as a linked folder, or one that git ignores as a whole
        if not any(path != tree and path.is_relative_to(tree) for path in found):
            found = {source.path: source for source in sources.listed(tree)} | found
    if not sources.checkouts_of(found.values()):
        left_out |= dict.fromkeys(_ignored_in_packages(project, found), "a .gitignore matches it")

    asked = [path for package in project.sources for path in _asked_for(package)]
    for path in asked:
        # Whoever names a whole repository does not mean its ignored files.
        if not project.root.is_relative_to(path) and not (path / ".git").exists():
            for file in sources.walk(path) if path.is_dir() else [path]:
                found.setdefault(file, Source(file))
                left_out.pop(file, None)
    for path, source in found.items():
        if not path.exists() and _is_in_a_package(project, path):
            raise InputError(f"{path} is a link to nothing.", "Make its target, or remove it.")
        if not source.is_tracked and path not in asked and path.is_file():
            name = path.relative_to(os.path.commonpath([project.root, path]))
            if kind := private_files.kind_of(name, path.stat().st_size, path.read_bytes):
                left_out[path] = f"it is untracked, and seems to be {kind}"
    for path, why in left_out.items():
        if _is_in_a_package(project, path):
            progress.warn(f"{path} is left out: {why}. `extra-sources` can ask for it.")
    return {path: source for path, source in found.items() if path not in left_out}


def _outermost(trees: list[Path]) -> list[Path]:
    return [tree for tree in dict.fromkeys(trees) if set(tree.parents).isdisjoint(trees)]


def _ignored_in_packages(project: Project, found: Mapping[Path, Source]) -> list[Path]:
    """Outside git, an ignored file may be needed to compile, but it is no part of a package."""
    if not any(path.name == ".gitignore" for path in found):
        return []
    ignored = git.ignored_outside_git(project.root)
    return [path for path in ignored if path in found and _is_in_a_package(project, path)]


def _is_in_a_package(project: Project, path: Path) -> bool:
    folders = (folder for item in project.sources for folder in python_packages(item).values())
    return any(map(path.is_relative_to, folders))


def python_packages(package: Package) -> dict[str, Path]:
    """`wheel.packages`: each one's path in the wheel, and where it is taken from."""
    named = package.tool("scikit-build").get("wheel", {}).get("packages", [])
    if not isinstance(named, dict):
        named = {Path(entry).name: entry for entry in named}
    return {name: _path(package, entry) for name, entry in named.items()}


def _trees(package: Package) -> list[Path]:
    """What a package builds from by a relative path, which may lie outside the project."""
    settings = package.tool("scikit-build")
    wheel = settings.get("wheel", {})
    packages = wheel.get("packages", [])
    required = {
        "tool.scikit-build.cmake.source-dir": [settings.get("cmake", {}).get("source-dir", ".")],
        "tool.splitwheel.extra-sources": package.tool("splitwheel").get("extra-sources", ()),
    }
    for key, entries in required.items():
        for entry in entries:
            if not _path(package, entry).exists():
                raise InputError(
                    f"{key} in {package.file} names {entry!r}, which does not exist.",
                    f"Give a path from {package.folder}. If it is generated, generate it first.",
                )
    named = [
        *(entry for entries in required.values() for entry in entries),
        # CMake may make these. The finished wheel is checked for them.
        *(packages.values() if isinstance(packages, dict) else packages),
        *wheel.get("force-include", ()),
    ]
    paths = [_path(package, entry) for entry in named if not Path(entry).is_absolute()]
    return [path for path in paths if path.exists()]


def _asked_for(package: Package) -> Iterator[Path]:
    """What the settings name for its own sake, and so is staged whatever git says of it."""
    settings, metadata = package.tool("scikit-build"), package.pyproject.get("project", {})
    readme = metadata.get("readme")
    named = [
        *package.tool("splitwheel").get("extra-sources", ()),
        *settings.get("wheel", {}).get("force-include", ()),
        *filter(None, [readme.get("file") if isinstance(readme, dict) else readme]),
    ]
    patterns = [*settings.get("sdist", {}).get("include", ()), *metadata.get("license-files", ())]
    for pattern in patterns:
        # As in .gitignore, whose syntax sdist.include has, a bare name matches at any depth.
        pattern = pattern.lstrip("/") if "/" in pattern.rstrip("/") else f"**/{pattern}"
        matches = {*glob.glob(pattern, root_dir=package.folder, recursive=True)}
        if matches and pattern.startswith("**/"):
            matches &= _names_beneath(package.folder)
        named += sorted(matches)
    paths = (_path(package, entry) for entry in named if not Path(entry).is_absolute())
    return (path for path in paths if path.exists())


def _names_beneath(folder: Path) -> set[str]:
    """Files and folders, as glob spells them, but for those of environments and build folders."""
    files = [file.relative_to(folder) for file in sources.walk(folder)]
    parents = {parent for file in files for parent in file.parents}
    return {*map(str, (*files, *parents)), *(f"{parent}{os.sep}" for parent in parents)}


def _path(package: Package, entry: str) -> Path:
    return Path(os.path.normpath(package.folder / entry))
