"""The order of a build: stage, build and repair each wheel, split, gate, output folder."""

import dataclasses
import json
import shutil
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from splitwheel.build import (
    backend,
    cibuildwheel,
    contents,
    debug,
    derived,
    earlier,
    environment,
    left_out,
    output,
    releases,
    splitting,
    workfolder,
)
from splitwheel.build.builder import Builder
from splitwheel.build.splitting import Gate
from splitwheel.build.stage import stage
from splitwheel.build.workfolder import WorkFolder
from splitwheel.common import cache, tools
from splitwheel.common.errors import InputError
from splitwheel.common.phrases import listed
from splitwheel.common.progress import Progress
from splitwheel.common.wheelhouse import Wheelhouse
from splitwheel.common.wheels import ORDINARY
from splitwheel_backend.install import dependencies
from splitwheel_backend.model import pythons, requirements
from splitwheel_backend.model.builds import Build, LibraryBuild, ThinBuild
from splitwheel_backend.model.pythons import Python
from splitwheel_backend.wheel import reader

_PRIVATE_CACHE = "ccache"  # with --no-cache, further Pythons still reuse what the first compiled


@dataclass(frozen=True)
class Options:
    out: Path
    use_cache: bool = True
    cibuildwheel: bool = False
    debug: bool = False  # keep debug information in the wheels
    debug_files: Path | None = None  # the folder for separate files of it
    # Needed wheels come from it, and new ones join it.
    wheelhouse: Wheelhouse = field(default_factory=Wheelhouse)


@dataclass(frozen=True)
class Cost:
    seconds: float
    compiled: int
    cache_hits: int
    log: Path


@dataclass(frozen=True)
class Built:
    wheel: Path
    size: int
    budget: int | None  # None for an ordinary wheel, which is not published
    cost: Cost | None = None  # None for what the split wrote
    debug_files: Path | None = None


def build(
    targets: Sequence[LibraryBuild], options: Options, gate: Gate, progress: Progress
) -> list[Built]:
    """`targets` come after those that they need."""
    platform = targets[0].platform
    if options.cibuildwheel:
        cibuildwheel.check_usable(platform)
    debug.check_usable(platform, in_wheel=options.debug, files=options.debug_files, out=options.out)
    releases.fetch(targets, progress)
    output.prepare(options.out)
    if options.debug_files and platform.system != "linux":
        progress.warn(f"There are no debug files for {platform.name}, only for Linux.")
        options = dataclasses.replace(options, debug_files=None)
    if options.debug_files:
        output.prepare(options.debug_files, "debug files", "--debug-files")
    results = []
    for _, of_one_project in groupby(targets, key=lambda target: target.project.folder):
        results += _build_project(list(of_one_project), options, gate, progress)
        options.wheelhouse.add([built.wheel for built in results if built.budget])
    return results


def _build_project(
    targets: Sequence[LibraryBuild], options: Options, gate: Gate, progress: Progress
) -> list[Built]:
    project, changes = targets[0].project, backend.supply(targets[0].project)
    results: list[Built] = []
    with workfolder.of(project, progress) as work:
        if not options.use_cache:
            work.downloads.forget()
        cache.remove(work.folder / _PRIVATE_CACHE)
        work.downloads.forget_unpinned()
        # A mistake in the requirements should stop us before compiling.
        every_build = [wanted for target in targets for wanted in target.all_builds]
        for warning in dict.fromkeys(w for each in every_build for w in requirements.lost(each)):
            progress.warn(warning)
        tools.venv("build-tools", progress)
        finished, beneath = work.fresh(ORDINARY), work.fresh("beneath")
        for target in targets:
            variant = _Variant(target, changes, work, options, progress)
            made = variant.build(finished)
            if project.thin.is_ordinary:
                results += made
                output.deliver(work.needs.wheels, beneath)
            else:  # its author wrote the pair, so there is nothing to move
                gate([built.wheel for built in made], project, work.needs.wheels)
                _deliver_debug_files(made, options)
                output.deliver([built.wheel for built in made], options.out)
                results += [dataclasses.replace(b, wheel=options.out / b.wheel.name) for b in made]
        if project.thin.is_ordinary:
            return _split(results, targets[0], variant.sources, work, options, gate, progress)
    return results


def _deliver_debug_files(made: list[Built], options: Options) -> None:
    if options.debug_files:
        output.deliver([b.debug_files for b in made if b.debug_files], options.debug_files)


def _split(
    made: list[Built],
    target: LibraryBuild,
    sources: earlier.Sources,
    work: WorkFolder,
    options: Options,
    gate: Gate,
    progress: Progress,
) -> list[Built]:
    """Split the new ordinary wheels with this version's earlier ones. A thin wheel holds all."""
    project, version = target.project, reader.load(made[0].wheel).version
    new, kept = work.folder / ORDINARY, options.out / ORDINARY
    before = earlier.files_of(version, target, kept)
    outdated, dropped = earlier.outdated(before, sources), []
    for file in before:
        fresh = [built.wheel for built in made if built.wheel.parent.name == file.parent.name]
        is_record = file.suffix == ".json" and f"-{target.platform.name}." in file.name
        if (fresh and is_record) or earlier.is_replaced(file, fresh):
            continue
        if file in outdated.files:
            dropped += [file] * (file.suffix == ".whl")
        else:
            (new / file.parent.name).mkdir(exist_ok=True)
            output.deliver([file], new / file.parent.name)
    beneath = sorted((work.folder / "beneath").glob("*.whl"))
    wheels = splitting.split_folder(new, project, options.out, gate, progress, beneath)
    _deliver_debug_files(made, options)
    if dropped:
        progress.warn(
            f"{listed(sorted(outdated.changed), 3)} changed since an earlier build, so the new "
            f"wheels leave out its {listed([f'{f.parent.name}/{f.name}' for f in dropped], 3)}. "
            "Build every variant, platform and Python before a release."
        )
        earlier.remove_made_from(dropped, {*options.out.glob("*.whl")} - {*wheels}, project)
    earlier.remove_replaced(options.out, wheels, before, progress)
    delivered = []
    for folder in new.iterdir():
        (kept / folder.name).mkdir(parents=True, exist_ok=True)
        files = [*folder.glob("*.whl"), *folder.glob("*.json")]
        delivered += output.deliver(files, kept / folder.name)
    for file in set(before).difference(delivered):
        file.unlink()
    results = [dataclasses.replace(b, wheel=kept / b.wheel.relative_to(new)) for b in made]
    for wheel in wheels:
        is_library = project.package_of(wheel.name.partition("-")[0]) is project.library
        budgets = project.settings.budgets
        results.append(
            Built(wheel, wheel.stat().st_size, budgets.library if is_library else budgets.thin)
        )
    return results


class _Variant:
    """Builds the wheels of one variant for one platform."""

    def __init__(
        self,
        target: LibraryBuild,
        changes: backend.Changes,
        work: WorkFolder,
        options: Options,
        progress: Progress,
    ) -> None:
        self.checkout, self.changes, self.work = target.project, changes, work
        self.target, self.options, self.progress = target, options, progress
        self.lacking: set[Path] = set()
        self.run = uuid.uuid4().hex
        self._stage()
        if target.project.thin.is_ordinary:  # only these are joined with earlier builds
            outputs = [folder.resolve() for folder in (options.out, options.debug_files) if folder]
            self.sources = earlier.Sources.of(self.stage, self.checkout, outputs)
        cache.remove(work.needs.folder)
        cache.remove(work.links)
        self.needed = options.wheelhouse.fetch(target.needs, target.platform, work.needs, progress)
        default = target.project.settings.default_variant
        if default and (why := dependencies.overlay(target.project.needs_of(default), self.needed)):
            raise InputError(why, dependencies.OVERLAY_CURE)
        self.toolchain = environment.toolchain_for(target, progress)

    def _stage(self) -> None:
        """Copy the sources anew, as builds write into them."""
        self.stage = stage(self.checkout, self.work.sources, self.changes, self.progress)
        self.target = dataclasses.replace(self.target, project=self.stage.project)

    def build(self, finished: Path) -> list[Built]:
        self.out = finished / str(splitting.label_of(self.target))
        if self.target.project.thin.is_ordinary:
            made = self._ordinary()
        else:
            library = self._timed(self.target, None)
            made = [
                library,
                *(self._timed(each, library.wheel) for each in self.target.thin_builds),
            ]
        if self.target.platform.system != "win32":  # for which a package has other names
            derived.require_named_files([reader.load(b.wheel) for b in made], self.target.project)
        left_out.warn(self.lacking, self.progress)
        return made

    def _ordinary(self) -> list[Built]:
        """Build for one Python after another, until each has a wheel that it can install."""
        made: dict[Built, set[Python]] = {}
        # The running interpreter is first, since its wheel may serve all with no other fetched.
        pending = sorted(self.target.pythons, key=lambda python: python != pythons.running())
        while pending:
            if made:
                self._stage()
            built = self._timed(ThinBuild(self.target, pending[0]), None)
            wheel = reader.load(built.wheel)
            served = {p for p in self.target.pythons if any(map(p.can_install, wheel.tags))}
            for narrower in [other for other in made if made[other] <= served]:
                del made[narrower]
                narrower.wheel.unlink()
            made[dataclasses.replace(built, budget=None)] = served
            admitted = contents.admitted(wheel)  # setup.py may be the first to say
            pending = [p for p in pending[1:] if p not in served and p.meets(admitted)]
        version = str(wheel.version)
        splitting.record_needs(self.target, wheel.version.public, self.needed, self.out.parent)
        record = splitting.record_of(self.target, wheel.version.public, earlier.SOURCES)
        (self.out.parent / record).write_text(json.dumps(self.sources.digests), encoding="utf-8")
        if not derived.is_needed(wheel, self.target.project):
            return list(made)
        project = derived.write_package(self.target.project, version)
        self.target = dataclasses.replace(self.target, project=project)
        library = self._timed(self.target, None)
        derived.inherit(library.wheel, wheel, self.target, self.work.fresh("repair"))
        return [*made, dataclasses.replace(library, budget=None)]

    def _timed(self, wanted: Build, library: Path | None) -> Built:
        """`library` is the finished library wheel, for a thin package that pins it."""
        work, options, platform = self.work, self.options, self.target.platform.name
        name = wanted.distribution
        if name == wanted.package.name:
            name += f"-{self.out.name}"
        is_bound = isinstance(wanted, ThinBuild) and wanted.abi == wanted.python.abi
        log = work.log(f"{name}-{platform}" + f"-{wanted.python.abi}" * is_bound)
        title = f"Building {name} for {platform}" + f", Python {wanted.python}" * is_bound
        work.stats.write_bytes(b"")
        symbols = work.fresh("symbols") if options.debug_files else None
        debugging = debug.Debugging(options.debug, str(symbols) if symbols else None)
        builder = Builder(
            *(wanted, self.stage.folder, work, self.toolchain, self.progress, library),
            *(None if options.use_cache else str(work.folder / _PRIVATE_CACHE), debugging, log),
            run=self.run,
        )
        for warning in (
            () if options.cibuildwheel else environment.not_honoured(wanted, self.toolchain)
        ):
            self.progress.warn(warning)
        started = time.monotonic()
        with self.progress.step(title):
            route = cibuildwheel.wheel if options.cibuildwheel else Builder.wheel
            wheel = route(builder, self.out)
        if wanted.package.runs_cmake:
            self.lacking |= left_out.find(self.stage, None if options.cibuildwheel else work.build)
        contents.check(wheel, wanted, self.stage, self.progress)
        text = work.stats.read_text(encoding="utf-8", errors="replace")
        with log.open("a", encoding="utf-8") as file:
            file.write(f"\nCompiler cache:\n{text}")
        counters = text.splitlines()
        hits = counters.count("direct_cache_hit") + counters.count("preprocessed_cache_hit")
        cost = Cost(time.monotonic() - started, counters.count("cache_miss"), hits, log)
        archive = self._debug_files(wheel, symbols, wanted)
        return Built(wheel, wheel.stat().st_size, wanted.budget, cost, archive)

    def _debug_files(self, wheel: Path, symbols: Path | None, wanted: Build) -> Path | None:
        if symbols is None:
            return None
        archive, lacking = debug.pack(wheel, symbols, self.toolchain)
        for binary in lacking:
            self.progress.warn(f"{binary} gets no debug file, as it has no symbols or no build ID.")
        # Every variant's ordinary wheel has the same name.
        prefix = f"{self.out.name}-" * wanted.package.is_ordinary
        return archive and Path(shutil.move(archive, self.out / f"{prefix}{archive.name}"))
