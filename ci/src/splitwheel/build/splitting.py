"""Splits a project's ordinary wheels, which lie in a folder for each label."""

import json
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from splitwheel.build import earlier, output
from splitwheel.build.editing import WheelEdit
from splitwheel.common import policy
from splitwheel.common.errors import InputError
from splitwheel.common.progress import Progress
from splitwheel.common.wheels import ORDINARY
from splitwheel_backend.model import builds
from splitwheel_backend.model.builds import LibraryBuild
from splitwheel_backend.model.manifest import NeedEntry
from splitwheel_backend.model.projects import Project
from splitwheel_backend.model.providers import WheelProvider
from splitwheel_backend.split import run
from splitwheel_backend.split.options import Declared, Options
from splitwheel_backend.split.release import Label, Ordinary
from splitwheel_backend.wheel import reader

# Judges finished wheels, given the wheels that they need, and raises to keep them from the output.
Gate = Callable[[Sequence[Path], Project, Sequence[Path]], None]


def label_of(target: LibraryBuild) -> Label:
    return Label(target.variant.name, target.torch)


def split_folder(
    folder: Path,
    project: Project,
    out: Path,
    gate: Gate,
    progress: Progress,
    beneath: Sequence[Path] = (),
) -> list[Path]:
    """Split all of the project's wheels in `folder`, and put what passes `gate` into `out`."""
    if not project.settings.suffixed:
        _match_tags(folder, project)
    found = [(label, reader.load(file)) for label, file in wheels_in(folder, project)]
    ordinary = [Ordinary(w, label) for label, w in found if w.name == project.thin.normalised]
    if not ordinary:
        raise InputError(
            f"{folder} holds no ordinary wheel of {project.thin.name}.",
            f"Give the folder {ORDINARY} that `splitwheel build` writes beside its wheels.",
        )
    settings, version = project.settings, ordinary[0].wheel.version.public
    declared = {}
    for target in builds.matrix(project):
        declared[target.variant.name, target.platform.os_arch] = Declared(
            target.load_at_import,
            settings.version_function,
            recorded_needs(target, version, folder),
            target.dependencies,
        )
    options = Options(
        policy.is_on_host,
        keep=settings.keep,
        share=settings.share,
        default=settings.default_variant,
        suffixed=settings.suffixed,
        declared=declared,
        libraries=[wheel for _, wheel in found if wheel.name != project.thin.normalised],
    )
    output.prepare(out)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".split-") as scratch:
        report = run.split(ordinary, Path(scratch), options, progress)
        for note in report.notes:
            progress.warn(f"{note.message} {note.cure}")
        if not report.libraries:
            progress.warn(
                f"Nothing in the wheels of {project.thin.name} can move, so there is no library "
                "wheel. Build the library as a shared one, and install it into the package."
            )
        gate(wheels := [*report.libraries, *report.thin], project, beneath)
        return output.deliver(wheels, out)


def wheels_in(folder: Path, project: Project) -> list[tuple[Label, Path]]:
    """Return the project's, in the order of its variants."""
    found = []
    for variant in project.settings.variants:
        releases = project.settings.torch_of(variant)
        labels = [Label(variant, release) for release in releases] or [Label(variant)]
        for file in (file for label in labels for file in sorted(folder.glob(f"{label}/*.whl"))):
            if project.package_of(file.name.partition("-")[0]):
                found.append((Label.parse(file.parent.name), file))
    return found


def record_needs(
    target: LibraryBuild, version: str, needed: Iterable[WheelProvider], folder: Path
) -> None:
    """Keep what the split must know of the needed wheels, as it may run on another machine."""
    if entries := [provider.entry() for provider in needed]:
        (folder / record_of(target, version)).write_text(json.dumps(entries), encoding="utf-8")


def recorded_needs(variant: LibraryBuild, version: str, folder: Path) -> list[NeedEntry]:
    """Return them from whichever release of PyTorch the variant has been built for."""
    files = (folder / record_of(target, version) for target in variant.by_torch)
    return next((json.loads(file.read_bytes()) for file in files if file.is_file()), [])


def record_of(target: LibraryBuild, version: str, suffix: str = ".needs.json") -> str:
    """Return the path of a record beside the target's ordinary wheels."""
    name = f"{target.project.thin.module}-{version}-{target.platform.name}"
    return f"{label_of(target)}/{name}{suffix}"


def _match_tags(folder: Path, project: Project) -> None:
    """Give a wheel the tags of another variant's narrower ones. A thin wheel joins one of each.

    So it is when only the CUDA variant has an extension module.
    """
    found = [(label, reader.load(file)) for label, file in wheels_in(folder, project)]
    found = [(label, wheel) for label, wheel in found if wheel.name == project.thin.normalised]
    for label, wheel in found:
        narrower = {
            o.tags: o for _, o in found if earlier.served(o.tags) < earlier.served(wheel.tags)
        }
        own = [other.tags for each, other in found if each == label]
        for other in (other for tags, other in narrower.items() if tags not in own):
            with tempfile.TemporaryDirectory() as scratch:
                python, _, platform = "-".join(other.path.stem.split("-")[-3:]).rpartition("-")
                (edit := WheelEdit(wheel.path, Path(scratch))).retag(
                    python=python, platform=platform
                )
                edit.write(wheel.path.parent)
        targets = (each for each in builds.matrix(project) if each.variant.name == label.variant)
        wanted = {(each.platform.os_arch, python) for each in targets for python in each.pythons}
        if narrower and not (wanted & earlier.served(wheel.tags)).difference(
            *map(earlier.served, narrower)
        ):
            wheel.path.unlink()
