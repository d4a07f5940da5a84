"""From the command line's inputs to a report."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from splitwheel.audit.checks import (
    gpus,
    hygiene,
    loading,
    pins,
    private,
    shared_paths,
    size,
    stack,
    tags,
    together,
)
from splitwheel.audit.checks import project as project_checks
from splitwheel.audit.contents.scan import scan
from splitwheel.audit.contents.scanned import Scanned
from splitwheel.audit.findings import Audience, Finding
from splitwheel.audit.gate import sdist
from splitwheel.audit.inputs import arguments, dependencies, projects, store
from splitwheel.audit.inputs.index import Index
from splitwheel.audit.inputs.selection import Choices
from splitwheel.audit.linker.linkage import Installation, Linkage
from splitwheel.audit.results import answer, report
from splitwheel.audit.results.obstacles import Judge
from splitwheel.audit.rules import Rule
from splitwheel.common.downloader import Target
from splitwheel.common.errors import InputError
from splitwheel.common.phrases import listed
from splitwheel.common.progress import SILENT, Progress
from splitwheel_backend.model import platforms, pythons
from splitwheel_backend.model.projects import Project
from splitwheel_backend.model.settings import Waiver
from splitwheel_backend.model.stacks import Stack
from splitwheel_backend.wheel import reader


@dataclass(frozen=True)
class Options:
    project: Project | Stack | None = None
    project_is_named: bool = False  # if not, it was only found around the current folder
    machine: gpus.Machine = field(default_factory=gpus.Machine)
    platform: platforms.Platform | None = None  # for requirements; by default this machine's
    python: pythons.Python | None = None
    extras: Sequence[str] = ()  # of a project's file
    groups: Sequence[str] = ()
    resolve: bool | None = None  # None: only for the requirements among the inputs
    baseline: str | Path | None = None
    release: bool = False
    tag: str | None = None
    waivers: Sequence[Waiver] = ()  # beside the project's, and for anyone's wheels
    beneath: Sequence[Path] = ()  # wheels that the inputs need, and that are not judged


def audit(inputs: Sequence[str], options: Options, progress: Progress = SILENT) -> report.Report:
    around = Stack.of(options.project) if isinstance(options.project, Project) else options.project
    platform = options.platform or platforms.this_machine()
    installation = Installation(Target(platform, options.python or pythons.running()))
    with tempfile.TemporaryDirectory(prefix="splitwheel-audit-") as folder:
        index = Index(Path(folder), around, progress)
        given = arguments.collect(inputs, index, installation.target, local_only=options.release)
        locked = _locked(given.projects, options, installation, index)
        wheels = _scanned(given, around, options, installation.target)
        has_own = any(scanned.is_own for scanned in wheels) or any(
            sdist.is_of(archive, project)
            for archive in given.sdists
            for project in (around.projects if around else ())
        )
        if not (has_own or options.project_is_named or options.tag is not None):
            around = None
        members = around.projects if around else ()
        installation.excluded = [name for project in members for name in project.settings.exclude]
        judge = _judge(wheels, locked, options, installation, index)

        findings = list(_of_wheels(wheels, judge.linkage, around, options))
        findings += _of_installed([*locked, *installation.dependencies], judge, options.machine)
        findings += [finding for archive in given.sdists for finding in sdist.check(archive)]
        if locked or (installation.followed and len(wheels) == 1):
            findings += together.check([*wheels, *locked, *installation.dependencies])
        else:
            findings += shared_paths.check(wheels, are_installed_together=False)
        if options.release:
            from splitwheel.audit.gate import release  # start-up is half the time of most audits

            findings += release.check(wheels, [*given.strays, *given.sdists], around, options.tag)
        described = {}
        for scanned in (*wheels, *locked):
            budget = project_checks.budget(
                around.project_of(scanned.name) if around else None, scanned
            )
            described[scanned] = report.describe(scanned, judge, budget, options.machine)
        if options.baseline:
            findings += _compare(described, options, installation.target, index)
    findings = list(project_checks.waive(findings, options.waivers))
    for project in members:
        own_files = {scanned.file for scanned in wheels if project.package_of(scanned.name)}
        own_files |= {a.name for a in given.sdists if sdist.is_of(a, project)}
        findings = list(project_checks.waive(findings, project.settings.waivers, own_files))
    names = [*map(str, given.projects), *(f"{s.name} {s.wheel.version}" for s in wheels)]
    subject = listed(names or (archive.name for archive in given.sdists), 3)
    is_maintainers = options.release or has_own
    return answer.give(subject, described, findings, judge, is_maintainers=is_maintainers)


def _scanned(
    given: arguments.Inputs, around: Stack | None, options: Options, target: Target
) -> list[Scanned]:
    found = []
    for loaded in [reader.load(path) for path in given.wheels]:
        asked = given.asked.get(loaded.path)
        audience: Audience = "maintainer" if options.release else "installer" if asked else "either"
        scanned = scan(
            loaded, target, is_own=project_checks.owns(around, loaded.name), audience=audience
        )
        scanned.extras = frozenset(map(canonicalize_name, asked.extras if asked else ()))
        found.append(scanned)
    return found


def _locked(
    files: Sequence[Path], options: Options, installation: Installation, index: Index
) -> list[Scanned]:
    """Read all that the projects' files install, and note in `installation` what has no wheel."""
    choices = Choices(options.extras, options.groups)
    found: dict[str, Scanned] = {}
    if not files and (options.extras or options.groups):
        remedy = "Write a requirement's extras as for pip: 'name[extra]'."
        raise InputError("--extra and --group apply to a lock or a pyproject.toml.", remedy)
    if files and not options.python:
        installation.target = projects.with_its_python(files[0], installation.target)
    for file in files:
        resolve = options.resolve is not False
        selection = projects.read(file, index, installation.target, choices, resolve=resolve)
        found |= {scanned.file: scanned for scanned in store.scanned(selection, index.progress)}
        installation.is_project = True
        installation.unread |= selection.unread
        installation.direct += selection.direct
    for requirement in installation.direct:
        for scanned in found.values():
            if scanned.name == canonicalize_name(requirement.name):
                scanned.extras |= set(map(canonicalize_name, requirement.extras))
    installation.followed.update(found.values() if options.resolve is not False else ())
    return list(found.values())


def _judge(
    wheels: list[Scanned],
    locked: list[Scanned],
    options: Options,
    installation: Installation,
    index: Index,
) -> Judge:
    """Follow the requirements that are to be followed, and trace every library."""
    at_hand = [
        *wheels,
        *locked,
        *(scan(reader.load(path), installation.target) for path in options.beneath),
    ]
    asked = [scanned for scanned in wheels if scanned.audience == "installer"]
    if chosen := {None: asked, True: wheels, False: []}[options.resolve]:
        dependencies.follow(chosen, at_hand, installation, index, floors=bool(options.resolve))
    judge = Judge(Linkage(at_hand, installation), options.machine)
    # Extras can be large, so they are fetched only where the verdict hangs on them.
    for scanned in [*chosen, *installation.dependencies]:
        if extras := {name for found in judge.obstacles(scanned) for name in found.unseen_extras}:
            dependencies.follow_extras(scanned, sorted(extras), at_hand, installation, index)
    return (
        Judge(Linkage(at_hand, installation), options.machine) if installation.optional else judge
    )


def _of_wheels(
    wheels: list[Scanned], linkage: Linkage, around: Stack | None, options: Options
) -> Iterator[Finding]:
    for scanned in wheels:
        project = around.project_of(scanned.name) if around else None
        yield from loading.check(scanned, linkage)
        yield from pins.check(scanned, linkage)
        yield from gpus.check(scanned, linkage, options.machine)
        budget = project_checks.budget(project, scanned)
        yield from size.check(scanned, budget, release=options.release)
        yield from tags.check(scanned, linkage)
        yield from hygiene.check(scanned, linkage)
        yield from stack.check(scanned, linkage)
        if options.release or scanned.is_own:
            yield from private.check(scanned)
        if project:
            yield from project_checks.check(scanned, linkage, project)


def _of_installed(wheels: list[Scanned], judge: Judge, machine: gpus.Machine) -> Iterator[Finding]:
    """Check only what bears on using them: how they were packed is past helping."""
    for scanned in wheels:
        yield from loading.check(scanned, judge.linkage)
        yield from gpus.on_machine(scanned, judge.linkage, machine)


def _compare(
    described: dict[Scanned, report.WheelReport], options: Options, target: Target, index: Index
) -> list[Finding]:
    """Add to each description what changed since the baseline."""
    from splitwheel.audit.gate import baseline, losses

    names = {scanned.name for scanned in described}
    paths = arguments.baseline(str(options.baseline), list(described), index, target)
    old = [
        scan(each, target)
        for each in map(reader.load, paths)
        if losses.is_related(each.name, names)
    ]
    judge = Judge(Linkage(old, Installation(target)), options.machine)
    before = {each: report.describe(each, judge, None, options.machine) for each in old}
    findings = list(losses.check(described, before)) if options.release else []
    for scanned, now in described.items():
        if earlier := baseline.counterpart(scanned, judge.linkage.named(scanned.name)):
            comparison, changes = baseline.compare(scanned, now, earlier, before[earlier])
            described[scanned] = replace(now, baseline=comparison)
            findings += changes
        else:
            message = "The baseline has no wheel of this name and platform to compare it with."
            findings.append(scanned.finding(Rule.NO_BASELINE, message, "Add the earlier wheel."))
    return findings


def audit_environment(
    python: str, given: gpus.Machine, progress: Progress = SILENT
) -> report.Report:
    from splitwheel.audit.inputs import environment

    target = Target(platforms.this_machine(), pythons.running())
    found = environment.read(python, target, progress)
    machine, wheels = environment.machine(given, progress), found.distributions
    installation = Installation(target, found.host, is_project=True, followed=set(wheels))
    judge = Judge(Linkage(wheels, installation), machine)
    findings = [*found.findings, *together.check(wheels), *_of_installed(wheels, judge, machine)]
    findings += [each for scanned in wheels for each in pins.mismatches(scanned, judge.linkage)]
    described = {scanned: report.describe(scanned, judge, None, machine) for scanned in wheels}
    result = answer.give(found.python, described, findings, judge, is_maintainers=False)
    gpu = next(iter(result.question.gpus), None)
    return replace(result, environment=report.Environment(found.python, gpu, machine.driver))
