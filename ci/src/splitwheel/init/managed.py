"""The files that splitwheel manages in a project, and how they differ from their originals.

A record of what was last written tells an outdated copy from one that its maintainer edited.
"""

import codecs
import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pydantic
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from splitwheel import config, templates
from splitwheel.config import Package, Project
from splitwheel.errors import InputError
from splitwheel.init import changes, origin, workflows

TEMPLATES = Path(templates.__file__).parent
RECORD = "_backend/managed.json"

# What the backend imports, and what its install step runs. They must stand in the maintainer's
# own files, where front ends look, so `update` changes just those words when a pin moves.
BACKEND_REQUIRES = ("filelock>=3.15", "rapids-build-backend==0.4.1", "scikit-build-core==1.2.1")
INSTALL_REQUIRES = ("patchelf==0.19.3.0; sys_platform == 'linux'", "pefile==2024.8.26")

State = Literal["missing", "outdated", "edited", "obsolete", "pin moved"]


@dataclass(frozen=True)
class Drift:
    file: Path
    state: State
    content: bytes | None  # what it should hold; None if it should go


class _Record(pydantic.BaseModel):
    files: dict[str, str] = {}
    requirements: list[str] = []


def originals(library: str, module: str, thin: str, source: str | None) -> dict[str, bytes]:
    """Every managed file, the record last. Folders and keys are relative to the project's root.

    With no `source` to install splitwheel from, not even an empty one, there are no workflows.
    """
    files = {f"{thin}/_thin_backend.py": _text_of(TEMPLATES / "thin_backend.py")}
    for template, folder in (("backend", "_backend"), ("library", f"python/{module}")):
        for file in sorted((TEMPLATES / template).rglob("*")):
            name = file.relative_to(TEMPLATES / template)
            if file.is_file() and "__pycache__" not in name.parts:
                files[f"{library}/{folder}/{name.as_posix()}"] = _text_of(file)
    if source is not None:
        rendered = workflows.render(origin.checked(source))
        files |= {name: text.encode() for name, text in rendered.items()}
    record = {
        "comment": "What `splitwheel init --update` last wrote. Commit it; do not edit it.",
        "schema": 1,
        "requirements": [*BACKEND_REQUIRES, *INSTALL_REQUIRES],
        "files": {name: _digest(content) for name, content in sorted(files.items())},
    }
    return files | {f"{library}/{RECORD}": json.dumps(record, indent=2).encode() + b"\n"}


def drift(project: Project) -> list[Drift]:
    root, record_file = project.root, project.library.folder / RECORD
    record = _read_record(record_file, root)
    wanted = originals(
        project.library.folder.relative_to(root).as_posix(),
        project.library.name.replace("-", "_"),
        project.thin.folder.relative_to(root).as_posix(),
        project.settings.source if project.settings.manage_workflows else None,
    )
    found = list(_moved_pins(project, record))
    for name in dict.fromkeys([*record.files, *wanted]):
        if name.startswith(workflows.FOLDER) and not project.settings.manage_workflows:
            continue
        file, content = root / name, wanted.get(name)
        actual = _text_of(file) if file.exists() else None
        if actual == content:
            continue
        state: State = "obsolete" if content is None else "outdated"
        if actual is None:
            state = "missing"
        elif file != record_file and _digest(actual) != record.files.get(name):
            state = "edited"
        found.append(Drift(file, state, content))
    return found


def update(project: Project, *, force: bool = False) -> list[Drift]:
    found = drift(project)
    edited = [each.file.relative_to(project.root) for each in found if each.state == "edited"]
    if edited and not force:
        raise InputError(
            "Nothing was updated, as these files hold changes that splitwheel did not make:"
            + "".join(f"\n  {file}" for file in edited),
            "Save what you need of them, then run `splitwheel init --update --force`.",
        )
    changes.apply({each.file: each.content for each in found})
    return found


def _text_of(file: Path) -> bytes:
    """What git or an editor on Windows does to a file is no change."""
    return file.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _read_record(file: Path, root: Path) -> _Record:
    """Without a usable record, every difference counts as an edit, and nothing is removed."""
    try:
        record = _Record.model_validate_json(_text_of(file))
    except (FileNotFoundError, pydantic.ValidationError):
        return _Record()
    inside = {n: d for n, d in record.files.items() if (root / n).resolve().is_relative_to(root)}
    return _Record(files=inside, requirements=record.requirements)


def _moved_pins(project: Project, record: _Record) -> Iterator[Drift]:
    old = {_name(text): text for text in record.requirements}
    moves = {
        old[_name(new)]: new
        for new in (*BACKEND_REQUIRES, *INSTALL_REQUIRES)
        if old.get(_name(new), new) != new
    }
    if record.requirements:
        unrecorded = {*BACKEND_REQUIRES, *INSTALL_REQUIRES} - {*record.requirements}
        _check_pins(project.library, unrecorded, moves)
        _check_pins(project.thin, unrecorded.intersection(BACKEND_REQUIRES), moves)
    pyprojects = [package.folder / "pyproject.toml" for package in (project.library, project.thin)]
    for file in (project.root / "dependencies.yaml", *pyprojects):
        text = before = config.read_text(file)
        for pin, new in moves.items():
            text = re.sub(rf"(?<![\w-]){re.escape(pin)}(?![\w.]|,[<>!=~])", new, text)
        if text != before:
            line_end = "\r\n" if b"\r\n" in file.read_bytes() else "\n"
            yield Drift(file, "pin moved", text.replace("\n", line_end).encode())


def _check_pins(package: Package, needed: set[str], moves: dict[str, str]) -> None:
    """A requirement that is new, or that the maintainer changed, is theirs to write."""
    listed = [
        *package.pyproject.get("build-system", {}).get("requires", ()),
        *package.pyproject.get("tool", {}).get("rapids-build-backend", {}).get("requires", ()),
    ]
    if lacking := sorted(needed - {moves.get(each, each) for each in listed}):
        raise InputError(
            f"This splitwheel's backend needs {', '.join(lacking)}, "
            f"which {package.folder / 'pyproject.toml'} does not require.",
            "Put that in dependencies.yaml beside the backend's other requirements, "
            "run `rapids-dependency-file-generator`, then `splitwheel init --update`.",
        )


def _name(requirement: str) -> str:
    try:
        return canonicalize_name(Requirement(requirement).name)
    except InvalidRequirement:
        return requirement
