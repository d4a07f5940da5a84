"""The order of a build: stage, library wheel, thin wheel, gate, output folder."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from splitwheel.build import cibuildwheel, job, local, output
from splitwheel.build.repair import repair
from splitwheel.build.requirements import requirements_of
from splitwheel.build.stage import Stage, stage
from splitwheel.build.workspace import Workspace, workspace_of
from splitwheel.plan import Target
from splitwheel.progress import Progress

# Judges a finished pair, and raises to keep it out of the output folder.
Gate = Callable[[Sequence[Path]], None]


@dataclass(frozen=True)
class Options:
    out: Path
    use_cache: bool = True
    cibuildwheel: bool = False


@dataclass(frozen=True)
class Built:
    wheel: Path
    budget: int
    seconds: float
    compiled: int
    cache_hits: int
    log: Path


def build(
    targets: Sequence[Target], options: Options, gate: Gate, progress: Progress
) -> list[Built]:
    project = targets[0].project
    if options.cibuildwheel:
        cibuildwheel.check_usable(targets[0])
    output.prepare(options.out)
    results: list[Built] = []
    with workspace_of(project, progress) as workspace:
        if not options.use_cache:
            workspace.forget()
        staged = stage(project, workspace.sources)
        workspace.expect_patches(staged.patches)
        targets = [dataclasses.replace(target, project=staged.project) for target in targets]
        for target in targets:
            for package in (staged.project.library, staged.project.thin):
                requirements_of(package, target)  # a mistake here should stop us before compiling
        for target in targets:
            pair = _Pair(target, staged, workspace, options, progress).build()
            wheels = [each.wheel for each in pair]
            gate(wheels)
            for built, wheel in zip(pair, output.deliver(wheels, options.out), strict=True):
                results.append(dataclasses.replace(built, wheel=wheel))
    return results


class _Pair:
    def __init__(
        self,
        target: Target,
        stage: Stage,
        workspace: Workspace,
        options: Options,
        progress: Progress,
    ) -> None:
        self.target = target
        self.stage = stage
        self.workspace = workspace
        self.options = options
        self.progress = progress
        self.toolchain = job.toolchain_for(target, progress)
        self.finished = workspace.fresh("finished")

    def build(self) -> list[Built]:
        budgets = self.target.project.settings.budgets
        library = self._timed(self.target.library_name, budgets.library, None)
        return [library, self._timed(self.target.thin_name, budgets.thin, library.wheel)]

    def _timed(self, name: str, budget: int, library: Path | None) -> Built:
        log = self.workspace.log(f"{name}-{self.target.platform.name}")
        stats = local.stats_file(self.workspace)
        stats.write_bytes(b"")
        started = time.monotonic()
        with self.progress.step(f"Building {name} for {self.target.platform.name}"):
            route = self._with_cibuildwheel if self.options.cibuildwheel else self._locally
            wheel = route(library, log)
        text = stats.read_text(encoding="utf-8", errors="replace")
        with log.open("a", encoding="utf-8") as file:
            file.write(f"\nCompiler cache:\n{text}")
        counters = text.splitlines()
        hits = counters.count("direct_cache_hit") + counters.count("preprocessed_cache_hit")
        return Built(
            wheel, budget, time.monotonic() - started, counters.count("cache_miss"), hits, log
        )

    def _locally(self, library: Path | None, log: Path) -> Path:
        target, project = self.target, self.target.project
        package = project.thin if library else project.library
        todo = job.job_for(target, self.toolchain, library, use_cache=self.options.use_cache)
        raw = local.build_wheel(
            package, target, todo, self.stage, self.workspace, log, self.progress
        )
        return repair(raw, target, self.toolchain, self.finished, library=library, log=log)

    def _with_cibuildwheel(self, library: Path | None, log: Path) -> Path:
        thin = self.target.project.thin.pyproject["tool"].get("scikit-build", {})
        if library and thin.get("wheel", {}).get("cmake") is False:
            return self._locally(library, log)  # cibuildwheel refuses a pure-Python wheel
        use_cache = self.options.use_cache
        invocation = cibuildwheel.hand_over(self.target, self.stage, library, use_cache=use_cache)
        return cibuildwheel.run(invocation, self.workspace.fresh("raw"), self.finished, log)
