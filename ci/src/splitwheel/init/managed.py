"""The files and keys that splitwheel manages in a project, and how they differ from its own."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tomlkit

from splitwheel import record, wiring
from splitwheel.errors import InputError
from splitwheel.init import backend, changes, migrate, origin, workflows
from splitwheel.progress import SILENT, Progress
from splitwheel_backend.model import projects
from splitwheel_backend.model.projects import Project

State = Literal["missing", "outdated", "edited", "obsolete", "converted"]

_NO_BACKEND = backend.Route(wiring.Wiring("", (), ()))


@dataclass(frozen=True)
class Drift:
    file: Path
    state: State
    content: bytes | None  # what it should hold; None if it should go


@dataclass(frozen=True)
class Outcome:
    root: Path
    drift: list[Drift]
    notes: list[str]


def originals(route: backend.Route, library: str, source: str | None) -> dict[str, bytes]:
    """Every managed file, the record last. `library` and the keys start at the project's root.

    With no `source` to install splitwheel from, not even an empty one, there are no workflows.
    """
    files = dict(route.files)
    if source is not None:
        rendered = workflows.render(origin.checked(source))
        files |= {name: text.encode() for name, text in rendered.items()}
    return files | {f"{library}/{record.FILE}": record.render(files, route.wiring.requires)}


def workflows_of(project: Project) -> dict[Path, bytes]:
    """The managed files of the one-name layout, in which plain pip needs no backend of ours."""
    folder = record.file_of(project).parent.relative_to(project.root).as_posix()
    files = originals(_NO_BACKEND, folder, project.settings.source)
    return {project.root / name: content for name, content in files.items()}


def check(start: Path) -> Outcome:
    texts = migrate.Texts()
    project = projects.load(start, texts.read)
    choice = backend.Choice(project.settings.source, project.settings.vendor)
    return Outcome(project.root, _drift(project, texts, choice), [])


def update(
    start: Path,
    *,
    force: bool = False,
    source: str | None = None,
    vendor: bool = False,
    progress: Progress = SILENT,
) -> Outcome:
    """`source` and `vendor` change the settings of those names."""
    texts = migrate.Texts()
    project = projects.load(start, texts.read)
    settings = project.settings
    if vendor and project.is_adopted:
        raise InputError(
            "This project keeps its own backend, so plain pip needs no copy of splitwheel's.",
            "Leave out --vendor.",
        )
    notes: list[str] = []
    choice = backend.Choice(
        settings.source if source is None else source, vendor or settings.vendor
    )
    if record.has_old_copy(project) and not choice.vendor:
        choice, notes = migrate.choose_backend(project, choice, progress)
    found = _drift(project, texts, choice)
    edited = [item.file.relative_to(project.root) for item in found if item.state == "edited"]
    if edited and not force:
        raise InputError(
            "Nothing was updated, as these files hold changes that splitwheel did not make:"
            + "".join(f"\n  {file}" for file in edited),
            "Save what you need of them, then run `splitwheel init --update --force`.",
        )
    changes.apply({item.file: item.content for item in found})
    return Outcome(project.root, found, notes)


def _drift(project: Project, texts: migrate.Texts, choice: backend.Choice) -> list[Drift]:
    root, settings, written = project.root, project.settings, record.read(project)
    folders = [package.folder.relative_to(root).as_posix() for package in project.packages]
    record_name = record.file_of(project).relative_to(root).as_posix()
    if project.is_adopted:
        route, home = _NO_BACKEND, posixpath.dirname(record_name)
    else:
        route, home = backend.route(choice, folders), folders[0]
    wanted = originals(route, home, choice.source if settings.manage_workflows else None)

    found = []
    for name in dict.fromkeys([*written.files, *wanted, record_name]):
        if name.startswith(record.WORKFLOWS) and not settings.manage_workflows:
            continue
        file, content = root / name, wanted.get(name)
        actual = record.text_of(file) if file.exists() else None
        if actual == content:
            continue
        state: State = "obsolete" if content is None else "outdated"
        if actual is None:
            state = "missing"
        elif name != record_name and written.is_edited(root, name):
            state = "edited"
        found.append(Drift(file, state, content))
    gone = {item.file for item in found if item.content is None}
    return [*_in_owned_files(project, texts, choice, route, written, gone), *found]


def _in_owned_files(
    project: Project,
    texts: migrate.Texts,
    choice: backend.Choice,
    route: backend.Route,
    written: record.Record,
    gone: set[Path],
) -> Iterator[Drift]:
    """Front ends look for the backend in the maintainer's own files, so those keys change too."""
    wanted = {}
    if project.is_adopted:
        documents = {project.thin.file: tomlkit.parse(texts.read(project.thin.file).decode())}
    else:
        file = project.root / projects.DEPENDENCIES
        text = texts.read(file).decode()
        wanted[file] = migrate.dependencies(text, project, route.wiring, written.requirements)
        documents = {
            package.file: wiring.rewire(
                texts.read(package.file).decode(), package, route.wiring, written.requirements, gone
            )
            for package in project.packages
        }
    choice.write(documents[project.configuration[0]], project.settings)
    wanted |= {file: document.as_string() for file, document in documents.items()}
    for file, before in texts.seen.items():
        if (after := wanted.get(file, before)) != before:
            yield Drift(file, "outdated", texts.encoded(file, after))
        elif file in texts.unreadable:
            yield Drift(file, "converted", texts.encoded(file, after))
