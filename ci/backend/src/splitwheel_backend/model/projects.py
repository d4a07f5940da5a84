"""A project is a library package and its thin package. A workspace is a repository's projects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Literal

import pydantic
from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from splitwheel_backend.model import (
    files,
    names,
    needs,
    pythons,
    settings,
    shapes,
    variants,
)
from splitwheel_backend.model.errors import InputError
from splitwheel_backend.model.job import PRIVATE_FOLDER
from splitwheel_backend.model.pythons import Python
from splitwheel_backend.model.settings import Settings
from splitwheel_backend.model.variants import Variant

DEPENDENCIES = "dependencies.yaml"
VERSION = "VERSION"
# In a staged copy: the library package that a build derives for pure Python beside CMake.
DERIVED_FOLDER = f"{PRIVATE_FOLDER}/library"
# Where rapids-build-backend keeps the original while it has pyproject.toml edited.
_BACKUP = ".pyproject.toml.rapids-build-backend.bak"
_TABLE = re.compile(rb"(^|[\r\n])[^#\"'=\r\n]*tool\.splitwheel")
_ROOT_SETTING = re.compile(rb"(^|[\r\n])[^#\r\n]*\b(default-variant\W*=|suffixed\W*=\s*true)")

Role = Literal["library", "thin"]


@dataclass(frozen=True)
class Package:
    """One half of a pair. `name` has no variant suffix."""

    role: Role
    name: str
    folder: Path
    pyproject: dict[str, Any]
    # Whether a backend of its own builds wheels that work alone, to be split. If not, ours does.
    is_ordinary: bool = False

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

    @property
    def requires_python(self) -> SpecifierSet:
        text = self.pyproject.get("project", {}).get("requires-python", "")
        try:
            return SpecifierSet(str(text))
        except InvalidSpecifier as error:
            raise InputError(
                f"requires-python in {self.file} is {text!r}.", 'Write it like ">=3.10".'
            ) from error

    def tool(self, name: str) -> dict[str, Any]:
        return dict(self.pyproject.get("tool", {}).get(name, {}))


@dataclass(frozen=True)
class Project:
    root: Path
    version: str  # empty where only the project's own backend knows it, until that has run
    library: Package
    thin: Package  # without `has_thin`, only a name
    settings: Settings
    sources: tuple[Package, ...]  # those that the checkout has, in the order in which to build them
    version_file: Path
    dependency_file: Path | None = None  # dependencies.yaml

    @property
    def packages(self) -> tuple[Package, ...]:
        return (self.library, self.thin) if self.has_thin else (self.library,)

    @property
    def has_thin(self) -> bool:
        return self.settings.thin is not False

    @property
    def folder(self) -> Path:
        """The one that tells it from the other projects of its workspace."""
        return self.sources[0].folder

    @property
    def configuration(self) -> list[Path]:
        """The files of the checkout that describe it, that of [tool.splitwheel] first."""
        found = (*(item.file for item in self.sources), self.version_file, self.dependency_file)
        return list(dict.fromkeys(filter(None, found)))

    def needs_of(self, variant: str) -> list[Requirement]:
        texts = (*self.settings.needs, *self.settings.variants[variant].needs)
        return [needs.parse(text, variant) for text in texts]

    @property
    def needed_names(self) -> set[str]:
        return {needs.name_of(n) for name in self.settings.variants for n in self.needs_of(name)}

    @property
    def has_chooser(self) -> bool:
        """Whether `import libfoo` comes with the thin wheel, and picks a library wheel."""
        return self.settings.thin is None

    @property
    def has_one_name(self) -> bool:
        """Whether one thin distribution serves every variant, through the chooser."""
        return self.settings.default_variant is not None

    def pythons(self, asked: tuple[Python, ...] = ()) -> tuple[Python, ...]:
        """Those `asked` for, or else those of the setting, or else all with the GIL that suit."""
        admitted = self.library.requires_python & self.thin.requires_python
        chosen = asked or pythons.named(self.settings.pythons) or pythons.usual(admitted)
        if (
            refused := [str(python) for python in chosen if not python.meets(admitted)]
        ) or not chosen:
            raise InputError(
                f"{self.thin.name} requires Python {admitted}, so it cannot be built for "
                f"{', '.join(refused or map(str, pythons.SUPPORTED))}.",
                "Correct requires-python, or the list of Pythons.",
            )
        return chosen

    def sdist_name(self, version: str) -> str:
        return f"{names.module_name(self.thin.normalised)}-{version}.tar.gz"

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

    def project_of(self, distribution: str) -> Project | None:
        return next((item for item in self.projects if item.package_of(distribution)), None)

    def around(self, folder: Path) -> tuple[Project, ...]:
        """Those that have a package in or around `folder`."""
        return tuple(
            project
            for project in self.projects
            if any(folder.resolve().is_relative_to(item.folder) for item in project.packages)
        )

    def project_at(self, folder: Path) -> Project:
        """The only project, or else the one around `folder`."""
        chosen, *others = self.around(folder) or self.projects
        if others:
            folders = ", ".join(project.library.folder.name for project in self.projects)
            raise InputError(
                f"{self.root} holds several projects: {folders}.",
                "Give --project the folder of one of them.",
            )
        return chosen


def find_root(start: Path) -> Path | None:
    """The nearest folder that was adopted, or has dependencies.yaml and a library package."""
    start = start.resolve()
    folders = (start, *start.parents)
    return next((root for root in folders if is_root(root)), None)


def is_root(folder: Path) -> bool:
    return has_root_settings(folder) or bool(_library_files(folder))


def in_order(found: Sequence[Project]) -> tuple[Project, ...]:
    """Each after the projects that it needs."""
    owners: dict[str, Project] = {}
    for project in found:
        for package in project.packages:
            if (first := owners.setdefault(package.normalised, project)) is not project:
                raise InputError(
                    f"{first.folder} and {project.folder} both have a package {package.name}.",
                    "Rename one, or take it out of the repository.",
                )
    graph = {
        project.library.normalised: [
            other.library.normalised
            for other in found
            if any(map(other.package_of, project.needed_names))
        ]
        for project in found
    }
    try:
        return tuple(owners[name] for name in TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise InputError(
            f"These projects need one another in a circle: {' -> '.join(error.args[1][::-1])}.",
            "Correct their `needs`.",
        ) from error


def has_root_settings(folder: Path) -> bool:
    """Tell whether its own pyproject.toml has [tool.splitwheel] for a backend of its own.

    By its text, so that a file that cannot be parsed is reported and other people's are not.
    """
    file = folder / "pyproject.toml"
    text = files.read(file) if file.is_file() else b""
    return bool(_TABLE.search(text) and _ROOT_SETTING.search(text))


def find_workspace(start: Path, reader: files.Reader = files.read) -> Workspace | None:
    if (root := find_root(start)) is None:
        return None
    if has_root_settings(root):
        return Workspace(
            root, (adopted_project(root, files.toml(root / "pyproject.toml", reader)),)
        )
    libraries = [_package("library", file.parent, reader) for file in _library_files(root)]
    return Workspace(root, in_order([_project(root, library, reader) for library in libraries]))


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
        f"No project is at or above {start.resolve()}. A project's pyproject.toml has "
        f"tool.splitwheel.default-variant, or its packages lie beside a {DEPENDENCIES}.",
        "Run `splitwheel init` first, or name the project's whole checkout with --project.",
    )


def _library_files(root: Path) -> list[Path]:
    if not (root / DEPENDENCIES).is_file():
        return []
    candidates = sorted(root.glob("*/pyproject.toml"))
    candidates = [file for file in candidates if not has_root_settings(file.parent)]
    return [file for file in candidates if _TABLE.search(files.read(file).replace(b"\0", b""))]


def adopted_project(root: Path, pyproject: dict[str, Any]) -> Project:
    """Return the project whose own `pyproject` has [tool.splitwheel]."""
    shapes.check_pyproject(file := root / "pyproject.toml", pyproject)
    table, metadata = _settings(file, pyproject), pyproject.get("project", {})
    name = _name(file, metadata.get("name", table.name))
    thin = Package("thin", name, root, pyproject, is_ordinary=True)
    derived = root / DERIVED_FOLDER / "pyproject.toml"
    written = files.toml(derived) if derived.is_file() else {}
    library = Package("library", names.library_name(thin.normalised), derived.parent, written)
    version = written.get("project", metadata).get("version")
    version = files.parse_version(version, file) if version else ""
    return Project(root, version, library, thin, table, (thin,), file)


def _project(root: Path, library: Package, reader: files.Reader) -> Project:
    table = _settings(library.file, library.pyproject)
    version = files.version(root / VERSION, reader)
    thin = Package("thin", library.name.removeprefix("lib") or library.name, library.folder, {})
    if table.thin is not False:
        folder = (library.folder / (table.thin or "")).resolve()
        if folder == library.folder or not folder.is_relative_to(root) or not folder.is_dir():
            raise InputError(
                f"tool.splitwheel.thin is {table.thin!r}, which is no other folder inside {root}.",
                f"Give the thin package's folder, relative to {library.folder}.",
            )
        thin = _package("thin", folder, reader)
    sources = (library, thin) if thin.pyproject else (library,)
    return Project(
        root, version, library, thin, table, sources, root / VERSION, root / DEPENDENCIES
    )


def _package(role: Role, folder: Path, reader: files.Reader) -> Package:
    file = folder / "pyproject.toml"
    if (original := folder / _BACKUP).exists():
        raise InputError(
            f"A build was killed, or is running, and has {file} edited.",
            f"If none is running, move {original} back over it.",
        )
    pyproject = files.toml(file, reader)
    shapes.check_pyproject(file, pyproject)
    return Package(role, _name(file, pyproject.get("project", {}).get("name")), folder, pyproject)


def _name(file: Path, name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name):
        raise InputError(
            f"{file} has no valid project.name.", "Set it to the name without a variant suffix."
        )
    return name


def _settings(file: Path, pyproject: dict[str, Any]) -> Settings:
    try:
        return Settings.model_validate(pyproject.get("tool", {}).get("splitwheel", {}))
    except pydantic.ValidationError as error:
        problems = "".join(f"\n  {key}: {text}" for key, text in settings.problems(error))
        raise InputError(
            f"{file} has settings that cannot be used:{problems}",
            "Correct them; docs/splitwheel/reference/configuration.md describes each key.",
        ) from error
