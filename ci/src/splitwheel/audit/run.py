"""From the command line's inputs to a report."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from splitwheel.audit import gpus, hygiene, loading, own, pins, private, release, report, size, tags
from splitwheel.audit.findings import ordered
from splitwheel.audit.index import Index
from splitwheel.audit.linkage import Linkage
from splitwheel.audit.scan import scan
from splitwheel.errors import CommandError, InputError
from splitwheel.formats import wheel
from splitwheel.progress import SILENT, Progress
from splitwheel_backend.model import platforms
from splitwheel_backend.model.projects import Project

_INPUTS = "Give wheels, folders of wheels, or requirements such as cufinufft==2.5.1."


@dataclass(frozen=True)
class Options:
    project: Project | None = None
    project_is_named: bool = False  # if not, it was only found around the current folder
    machine: gpus.Machine = field(default_factory=gpus.Machine)
    platform: platforms.Platform | None = None  # for requirements; by default this machine's
    resolve: bool = False
    release: bool = False
    tag: str | None = None


def audit(inputs: Sequence[str], options: Options, progress: Progress = SILENT) -> report.Report:
    project = options.project
    with tempfile.TemporaryDirectory(prefix="splitwheel-audit-") as folder:
        index = Index(Path(folder), project, progress)
        paths, strays = _collect(inputs, index, options)
        loaded = [wheel.load(path) for path in paths]
        wheels = [scan(each, is_own=own.owns(project, each.name)) for each in loaded]
        resolved, findings = index.resolve(wheels) if options.resolve else ({}, [])
        linkage = Linkage(wheels, resolved)
        described = []
        for scanned in wheels:
            budget = own.budget(project, scanned)
            findings += loading.check(scanned, linkage)
            findings += pins.check(scanned, linkage)
            findings += gpus.check(scanned, linkage, options.machine)
            findings += size.check(scanned, budget, release=options.release)
            findings += tags.check(scanned, linkage)
            findings += hygiene.check(scanned, linkage)
            if options.release or scanned.is_own:
                findings += private.check(scanned)
            if project and scanned.is_own:
                findings += own.check(scanned, linkage, project)
            described.append(report.describe(scanned, linkage, budget, options.machine.sm))
        findings += hygiene.conflicts(wheels)

        own_files = {each.file for each in wheels if each.is_own}
        if not (own_files or options.project_is_named or options.tag is not None):
            project = None
        if options.release:
            findings += release.check(wheels, strays, project, options.tag)
        if project:
            findings = list(own.waive(findings, project, own_files))
        return report.Report(described, ordered(findings))


def _collect(
    inputs: Sequence[str], index: Index, options: Options
) -> tuple[list[Path], list[Path]]:
    """The wheels that the inputs name, and the other files in their folders."""
    wheels, strays = [], []
    for text in inputs:
        path = Path(text)
        if text and os.path.isdir(text):
            entries = sorted(path.iterdir())
            if not (found := [each for each in entries if each.suffix == ".whl"]):
                raise InputError(f"The folder {path} holds no wheel.", _INPUTS)
            wheels += found
            strays += [each for each in entries if each.suffix != ".whl"]
        elif os.path.lexists(text) or text.endswith(".whl"):
            wheels.append(path)
        else:
            wheels.append(_download(text, index, options))
    return list({each.resolve(): each for each in wheels}.values()), strays


def _download(text: str, index: Index, options: Options) -> Path:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if requirement is None or requirement.url or text.endswith((".gz", ".zip")):
        raise InputError(f"{text!r} is no file, folder or requirement by name.", _INPUTS)
    if options.release:  # `--release dist` with no such folder must not fetch a package named dist
        raise InputError(f"There is no file or folder {text!r}.", "--release takes only those.")
    try:
        return index.download(requirement, options.platform or platforms.native())
    except CommandError as error:
        raise InputError(
            f"{text!r} is no file or folder, and the index gave no wheel for it. {error.message}",
            "Check the name, the version and --platform. Source distributions are not built.",
        ) from error
