"""Makes a project: learns all that it can first, then writes every file or none."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from splitwheel.errors import SplitwheelError
from splitwheel.init import backend, changes, layout, managed, own, package, render, trial
from splitwheel.init.render import UNKNOWN_VERSION, Draft
from splitwheel.init.request import Request
from splitwheel.progress import Progress
from splitwheel_backend.model import adopted
from splitwheel_backend.model.files import parse_version


def create(request: Request, progress: Progress) -> Draft:
    places = layout.choose(request)
    route = backend.route(
        backend.Choice(request.origin, request.vendor), [places.library.name, places.thin.name]
    )
    copies = managed.originals(route, places.library.name, request.origin)
    files = {places.root / name: content for name, content in copies.items()}
    layout.refuse_existing(files)
    python = package.read(request.python) if request.python else None
    # A library below a Python project, such as a vendored one, has a version of its own.
    existing = own.around(request.python) if request.python else own.at(request.source)
    stated = places.version or (_version_of(existing, progress) if existing else None)
    request = _with_own_defines(request, existing)

    findings = trial.run(request, progress, stated or UNKNOWN_VERSION)
    surveys = [item.survey for item in findings.trials.values()]
    versions = [
        stated,
        *(survey.version for survey in surveys),
        *(library.version for survey in surveys for library in reversed(survey.libraries)),
    ]
    version = next(filter(None, versions), UNKNOWN_VERSION)
    draft = Draft(request, findings, version, places, python, route)
    files |= render.owned_files(draft)
    layout.refuse_existing(files)
    changes.apply(files)
    return draft


def _version_of(existing: own.OwnProject, progress: Progress) -> str | None:
    if "version" in existing.metadata.get("dynamic", ()):
        # With its backend out of order, or building an extension, CMake's version must do.
        with suppress(SplitwheelError):
            return existing.wheel(progress).metadata.get("version")
    version = existing.metadata.get("version")
    return parse_version(version, existing.root / "pyproject.toml") if version else None


def _with_own_defines(request: Request, existing: own.OwnProject | None) -> Request:
    """The options with which the package's own pyproject.toml builds this CMake project."""
    if existing is None:
        return request
    settings = adopted.cmake_settings(existing.pyproject, existing.root.as_posix())
    if Path(settings["cmake"]["source-dir"]) != request.source:
        return request
    found = adopted.own_defines(settings).items()
    plain = {name: value for name, value in found if isinstance(value, bool | int | str)}
    return replace(request, defines=request.defines | {"": plain | request.defines.get("", {})})
