"""A project is a library package and its thin package. A workspace is a repository's projects."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import pydantic
from packaging.utils import canonicalize_name

from splitwheel_backend.model import files, names, settings, shapes, variants
from splitwheel_backend.model.errors import InputError
from splitwheel_backend.model.settings import Settings
from splitwheel_backend.model.variants import Variant

DEPENDENCIES = "dependencies.yaml"
VERSION = "VERSION"
# Where rapids-build-backend keeps the original while it has pyproject.toml edited.
_BACKUP = ".pyproject.toml.rapids-build-backend.bak"

Role = Literal["library", "thin"]


@dataclass(frozen=True)
class Package:
    """One half of a pair. `name` has no variant suffix."""

    role: Role
    name: str
    folder: Path
    pyproject: dict[str, Any]

    @property
    def file(self) -> Path:
        return self.folder / "pyproject.toml"

    @property
    def normalised(self) -> str:
        return canonicalize_name(self.name)

    @property
    def module(self) -> str:
        return names.module_name(self.name)

    @property
    def runs_cmake(self) -> bool:
        return self.tool("scikit-build").get("wheel", {}).get("cmake") is not False

    def tool(self, name: str) -> dict[str, Any]:
        return dict(self.pyproject.get("tool", {}).get(name, {}))


@dataclass(frozen=True)
class Project:
    root: Path
    version: str
    library: Package
    thin: Package
    settings: Settings

    @property
    def packages(self) -> tuple[Package, ...]:
        return self.library, self.thin

    @cached_property
    def variants(self) -> dict[str, Variant]:
        return {
            name: variants.parse(name, table.toolkit, table.architectures)
            for name, table in self.settings.variants.items()
        }

    def variants_on(self, platform: str) -> dict[str, Variant]:
        """With the architectures that only this platform has, such as a Jetson part's."""
        found = {}
        for name, table in self.settings.variants.items():
            listed = [*table.architectures, *table.extra_architectures.get(platform, ())]
            found[name] = variants.parse(name, table.toolkit, list(dict.fromkeys(listed)))
        return found

    def package_of(self, distribution: str) -> Package | None:
        """The package that a name belongs to, bare or with any variant's suffix."""
        name = canonicalize_name(distribution)
        candidates = (name, names.split_name(name)[0])
        return next((item for item in self.packages if item.normalised in candidates), None)


@dataclass(frozen=True)
class Workspace:
    root: Path
    projects: tuple[Project, ...]  # in the order in which to build them

    def project_at(self, folder: Path) -> Project:
        """The only project, or else the one that has a package in or around `folder`."""
        around = [
            project
            for project in self.projects
            if any(folder.resolve().is_relative_to(item.folder) for item in project.packages)
        ]
        chosen, *others = around or self.projects
        if others:
            folders = ", ".join(project.library.folder.name for project in self.projects)
            raise InputError(
                f"{self.root} holds several projects: {folders}.",
                "Give --project the folder of one of them.",
            )
        return chosen


def find_root(start: Path) -> Path | None:
    """The nearest folder that has dependencies.yaml and a library package."""
    start = start.resolve()
    return next((root for root in (start, *start.parents) if _library_files(root)), None)


def find_workspace(start: Path, reader: files.Reader = files.read) -> Workspace | None:
    if (root := find_root(start)) is None:
        return None
    libraries = [_package("library", file.parent, reader) for file in _library_files(root)]
    return Workspace(root, tuple(_project(root, library, reader) for library in libraries))


def find(start: Path) -> Project | None:
    """The project that holds the folder `start`, if there is one."""
    workspace = find_workspace(start)
    return workspace.project_at(start) if workspace else None


def load(start: Path, reader: files.Reader = files.read) -> Project:
    if not start.is_dir():
        raise InputError(f"{start} is not a folder.", "Give --project the project's folder.")
    if workspace := find_workspace(start, reader):
        return workspace.project_at(start)
    raise InputError(
        f"No project at or above {start.resolve()}: that is a folder with {DEPENDENCIES} and "
        "a */pyproject.toml that has [tool.splitwheel].",
        "Work in a whole checkout, name it with --project, or make one with `splitwheel init`.",
    )


def _library_files(root: Path) -> list[Path]:
    if not (root / DEPENDENCIES).is_file():
        return []
    # By its text, so that a file that cannot be parsed is reported and other people's are not.
    table = re.compile(rb"(^|[\r\n])[^#\"'=\r\n]*tool\.splitwheel")
    candidates = sorted(root.glob("*/pyproject.toml"))
    return [file for file in candidates if table.search(files.read(file).replace(b"\0", b""))]


def _project(root: Path, library: Package, reader: files.Reader) -> Project:
    table = _settings(library)
    thin = (library.folder / table.thin).resolve()
    if thin == library.folder or not thin.is_relative_to(root) or not thin.is_dir():
        raise InputError(
            f"tool.splitwheel.thin is {table.thin!r}, which is no other folder inside {root}.",
            f"Give the thin package's folder, relative to {library.folder}.",
        )
    version = files.version(root / VERSION, reader)
    return Project(root, version, library, _package("thin", thin, reader), table)


def _package(role: Role, folder: Path, reader: files.Reader) -> Package:
    file = folder / "pyproject.toml"
    if (original := folder / _BACKUP).exists():
        raise InputError(
            f"A build was killed, or is running, and has {file} edited.",
            f"If none is running, move {original} back over it.",
        )
    pyproject = files.toml(file, reader)
    shapes.check_pyproject(file, pyproject)
    name = pyproject.get("project", {}).get("name")
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name):
        raise InputError(
            f"{file} has no valid project.name.", "Set it to the name without a variant suffix."
        )
    return Package(role, name, folder, pyproject)


def _settings(library: Package) -> Settings:
    try:
        return Settings.model_validate(library.pyproject.get("tool", {}).get("splitwheel", {}))
    except pydantic.ValidationError as error:
        problems = "".join(f"\n  {key}: {text}" for key, text in settings.problems(error))
        raise InputError(
            f"{library.file} has settings that cannot be used:{problems}",
            "Correct them; docs/splitwheel/reference/configuration.md describes each key.",
        ) from error
