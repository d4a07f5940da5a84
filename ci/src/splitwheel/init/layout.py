"""Where a new project's files go, around whatever the folder already holds."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from splitwheel.common.errors import InputError
from splitwheel.init.request import Request
from splitwheel_backend.model import files, projects
from splitwheel_backend.model.projects import Project

_LICENCE = re.compile(r"(LICEN[CS]E|COPYING|NOTICE)([._-][\w.-]+)?", re.I)


@dataclass(frozen=True)
class Layout:
    root: Path
    library: Path
    thin: Path
    readme: Path
    version: str | None  # from a VERSION file that is already there
    licences: list[Path]
    first: Project | None  # of those that the folder holds already, which the new one joins


def choose(request: Request, source: Path) -> Layout:
    root = request.out
    folders = [root / request.library, root / request.name]
    if source.is_relative_to(root):
        # In the project's own repository these names are often taken by its sources.
        folders = [f.with_name(f"{f.name}-wheel") if os.path.lexists(f) else f for f in folders]
    library, thin = folders
    is_joined = projects.is_root(root) and (root / projects.DEPENDENCIES).is_file()
    workspace = projects.find_workspace(root) if is_joined else None
    if workspace and (same := workspace.project_of(request.library)):
        refuse_existing(same.configuration)
    refuse_existing([*(() if workspace else [root / "dependencies.yaml"]), library, thin])
    readme = root / "README.md"
    if any(root.glob("[Rr][Ee][Aa][Dd][Mm][Ee]*")):
        readme = library / "README.md"
    version = files.version(root / "VERSION") if os.path.lexists(root / "VERSION") else None
    first = workspace.projects[0] if workspace else None
    return Layout(root, library, thin, readme, version, _licences(source, root), first)


def refuse_existing(paths: Iterable[Path], cure: str = "") -> None:
    taken: dict[Path, None] = {}
    for path in paths:
        in_the_way = [each for each in path.parents if os.path.lexists(each) and not each.is_dir()]
        taken |= dict.fromkeys([path] if os.path.lexists(path) else in_the_way)
    if taken:
        raise InputError(
            "Nothing was written, as these already exist:" + "".join(f"\n  {p}" for p in taken),
            cure
            or "Move them, or choose another --out. "
            "To refresh a project that init made, run `splitwheel init --update`.",
        )


def relative(path: Path, start: Path) -> str:
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:  # another drive
        return path.as_posix()


def _licences(source: Path, root: Path) -> list[Path]:
    """Find the nearest ones, at the sources or above them in their repository."""
    folders = [source, *source.parents]
    tops = [each for each in folders if each == root or (each / ".git").exists()]
    for folder in folders[: folders.index(tops[0]) + 1] if tops else folders[:1]:
        found = [f for f in sorted(folder.iterdir()) if _LICENCE.fullmatch(f.name) and f.is_file()]
        if found:
            return found
    return []
