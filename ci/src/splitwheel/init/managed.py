"""The files and keys that splitwheel manages in a project, and how they differ from its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import tomlkit

from splitwheel.common import build_system, record
from splitwheel.common.errors import InputError
from splitwheel.common.progress import SILENT, Progress
from splitwheel.init import backend, changes, migrate, origin, workflows
from splitwheel_backend.model import stacks
from splitwheel_backend.model.projects import Project
from splitwheel_backend.model.stacks import Stack

State = Literal["missing", "outdated", "edited", "obsolete", "converted"]

FORCE = "Save what you need of the edited files, then run `splitwheel init --update --force`."

_NO_BACKEND = backend.route(backend.Choice("", vendor=False), ())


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

    @property
    def edited(self) -> list[Path]:
        return [item.file.relative_to(self.root) for item in self.drift if item.state == "edited"]


def originals(
    route: backend.Route,
    library: str,
    source: str | None,
    stages: Sequence[str] = workflows.ONE_PAIR,
) -> dict[str, bytes]:
    """Every managed file, the record last. `library` and the keys start at the project's root.

    With no `source` to install splitwheel from, not even an empty one, there are no workflows.
    """
    files = dict(route.files)
    if source is not None:
        rendered = workflows.render(origin.checked(source), stages)
        files |= {name: text.encode() for name, text in rendered.items()}
    return files | {f"{library}/{record.FILE}": record.render(files, route.build_system.requires)}


def workflows_in(root: Path, source: str) -> dict[Path, bytes]:
    """Render the managed files of a project whose own backend is all that plain pip needs."""
    return {root / name: text for name, text in originals(_NO_BACKEND, ".github", source).items()}


def check(start: Path) -> Outcome:
    texts = migrate.Texts()
    stack = stacks.load(start, texts.read)
    choices = [backend.Choice(item.settings.source, item.settings.vendor) for item in stack.chosen]
    return Outcome(stack.root, _all_drift(stack, texts, choices), [])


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
    stack = stacks.load(start, texts.read)
    if vendor and not all(map(record.written_packages, stack.chosen)):
        raise InputError(
            "This project keeps its own backend, so plain pip needs no copy of splitwheel's.",
            "Leave out --vendor.",
        )
    notes: list[str] = []
    choices = []
    for project in stack.chosen:
        settings = project.settings
        choice = backend.Choice(
            settings.source if source is None else source, vendor or settings.vendor
        )
        if record.has_old_copy(project) and not choice.vendor:
            choice, said = migrate.choose_backend(project, choice, progress)
            notes += said
        choices.append(choice)
    outcome = Outcome(stack.root, _all_drift(stack, texts, choices), notes)
    if outcome.edited and not force:
        raise InputError(
            "Nothing was updated, as these files hold changes that splitwheel did not make:"
            + "".join(f"\n  {file}" for file in outcome.edited),
            FORCE,
        )
    changes.apply({item.file: item.content for item in outcome.drift})
    return outcome


def _all_drift(stack: Stack, texts: migrate.Texts, choices: list[backend.Choice]) -> list[Drift]:
    found: dict[Path, Drift] = {}
    for project, choice in zip(stack.chosen, choices, strict=True):
        together = tuple(other for other in stack.projects if other.root == project.root)
        stages = Stack(project.root, together, together).stages
        for item in _drift(project, texts, choice, stages):
            # Projects share files. One is untouched if it is as any of their records has it.
            earlier = found.get(item.file)
            if not earlier or (item.state != "edited" and item.state != "converted"):
                found[item.file] = item
    is_above = all(project.root != stack.root for project in stack.projects)
    if is_above and stack.chosen[-1].settings.manage_workflows:
        # GitHub reads only the workflows at the top, which cover all the projects beneath.
        wanted = originals(_NO_BACKEND, ".github", choices[-1].source, stack.stages)
        file = stack.root / ".github" / record.FILE
        written = record.read_file(file, stack.root)
        found |= {item.file: item for item in _compared(stack.root, wanted, written, file)}
    return list(found.values())


def _drift(
    project: Project, texts: migrate.Texts, choice: backend.Choice, stages: Sequence[str]
) -> list[Drift]:
    root, settings, written = project.root, project.settings, record.read(project)
    folders = [p.folder.relative_to(root).as_posix() for p in record.written_packages(project)]
    route, home = backend.route(choice, folders), next(iter(folders), ".github")
    wanted = originals(route, home, choice.source if settings.manage_workflows else None, stages)
    found = [
        item
        for item in _compared(root, wanted, written, record.file_of(project))
        if settings.manage_workflows or not item.file.is_relative_to(root / record.WORKFLOWS)
    ]
    gone = {item.file for item in found if item.content is None}
    return [*_in_maintainers_files(project, texts, choice, route, written, gone), *found]


def _compared(
    root: Path, wanted: dict[str, bytes], written: record.Record, record_file: Path
) -> Iterator[Drift]:
    for name in dict.fromkeys([*written.files, *wanted]):
        file, content = root / name, wanted.get(name)
        actual = record.text_of(file) if file.exists() else None
        if actual == content:
            continue
        state: State = "obsolete" if content is None else "outdated"
        if actual is None:
            state = "missing"
        elif file != record_file and written.is_edited(root, name):
            state = "edited"
        yield Drift(file, state, content)


def _in_maintainers_files(
    project: Project,
    texts: migrate.Texts,
    choice: backend.Choice,
    route: backend.Route,
    written: record.Record,
    gone: set[Path],
) -> Iterator[Drift]:
    """Front ends look for the backend in the maintainer's own files, so those keys change too."""
    ours, recorded, settings_file = (
        route.build_system,
        written.requirements,
        project.configuration[0],
    )
    documents = {settings_file: tomlkit.parse(texts.read(settings_file).decode())}
    for package in record.written_packages(project):
        text = texts.read(package.file).decode()
        documents[package.file] = build_system.with_backend(text, package, ours, recorded, gone)
    choice.write(documents[settings_file], project.settings)
    wanted = {}
    if file := project.dependency_file:
        wanted[file] = migrate.dependencies(texts.read(file).decode(), project, ours, recorded)
    wanted |= {file: document.as_string() for file, document in documents.items()}
    for file, before in texts.seen.items():
        if (after := wanted.get(file, before)) != before:
            yield Drift(file, "outdated", texts.encoded(file, after))
        elif file in texts.unreadable:
            yield Drift(file, "converted", texts.encoded(file, after))
