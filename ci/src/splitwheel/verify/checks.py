"""One run: install a pair alone, compare it with its ordinary wheel, import it and test it."""

import shutil
import tempfile
import threading
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from splitwheel.common.errors import CommandError, SplitwheelError
from splitwheel.common.phrases import listed
from splitwheel.verify import compare, origins, steps, tests
from splitwheel.verify.environment import Environment, Session
from splitwheel.verify.hosts import Host, Unavailable
from splitwheel.verify.pairs import Pair
from splitwheel.verify.report import Run
from splitwheel.verify.steps import Step
from splitwheel_backend.model import driver, names

_ONE_SUITE_AT_A_TIME = threading.Lock()  # they share the project's folder, and the GPU


def perform(run: Run, host: Host, session: Session) -> None:
    """Do the checks in order, up to the first that fails, and record them in `run`."""
    run.python, run.emulator, run.driver_stub = host.version, host.emulator, host.has_stub
    folder = Path(tempfile.mkdtemp(dir=session.scratch))
    try:
        _Checks(run, host, folder, session).perform()
    except Unavailable as reason:
        run.status, run.reason = "skipped", str(reason)
    except SplitwheelError as error:
        # A command that names the environment is of no use once that is gone.
        remedy = "" if isinstance(error, CommandError) else error.remedy
        run.status, run.reason = "failed", f"{error.message}\n{remedy}".strip()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    # With the environments' paths gone too, one fault reads the same in every run.
    for side in ("split", "ordinary"):
        site = host.path(host.site_packages(folder / side / "venv"))
        run.reason = run.reason and run.reason.replace(site, "<site-packages>")
        run.notes = [note.replace(site, "<site-packages>") for note in run.notes]


class _Checks:
    def __init__(self, run: Run, host: Host, folder: Path, session: Session) -> None:
        self.run, self.host, self.folder, self.session = run, host, folder, session
        self.split = self._environment("split", replace(run.pair, beside=run.beside))
        self.ordinary: Environment | None = None
        self.excused: Container[str] = ()  # the faults of origin that the ordinary install has

    def _environment(self, side: str, pair: Pair) -> Environment:
        choices = ["--resolution", "lowest-direct" if self.run.kind.is_lowest else "highest"]
        choices += ["--only-binary=:all:"] if pair.lone or self.run.is_repeat else []
        return Environment(self.host, self.folder / side, pair, self.session, *choices)

    def _passes(self, check: str, problems: Iterable[str | None]) -> None:
        if found := list(dict.fromkeys(filter(None, problems))):
            more = [f"... and {len(found) - 5} more."] if len(found) > 5 else []
            raise SplitwheelError("\n".join([*found[:5], *more]))
        self.run.passed.append(check)

    def perform(self) -> None:
        run, split = self.run, self.split
        self._install()
        pair = split.pair
        # Before the smoke tests' requirements arrive: they may bring what the pair did not declare.
        if self._compare():
            self._import()
            if pair.loader and not run.is_repeat:
                # Its own patience is too short for an emulator on a busy machine.
                doctor = f"The doctor (python -m {pair.loader})"
                failure = steps.failure(split.run("-m", pair.loader, "--timeout=240", what=doctor))
                self._passes("doctor", [failure and f"{doctor} failed {failure}"])
        elif imports := self.session.options.imports:
            self._passes("import", self._take([("import", name) for name in imports]))
        if pair.smoke_tests:
            if "smoke" in pair.wheels[-1].extras:
                split.install(["smoke"])
                run.nvidia = split.nvidia_versions()
            wanted: list[Step] = (
                [("load", pair.loader)] if pair.loader and not self.ordinary else []
            )
            wanted += [("driver", driver.CUDA_LIBRARY)] if run.gpu else []
            failed = self._take([*wanted, *(("smoke", test) for test in pair.smoke_tests)])
            self._passes("smoke", failed or origins.problems(split, run.libraries, self.excused))
        if (
            run.kind.runs_tests
            and not self.host.launcher
            and self.session.options.has_tests(self.host)
        ):
            self._test()

    def _install(self) -> None:
        run, split = self.run, self.split
        try:
            split.install()
        except CommandError as error:
            if split.pair.is_built:
                raise
            try:
                self._install_ordinary()
            except CommandError as same:
                raise Unavailable(f"the ordinary wheel does not install either: {same}") from error
            raise
        if (pair := split.pair).name not in (installed := split.installed()):
            raise SplitwheelError("Nothing was installed: its marker does not hold here.")
        if pair.chooser and pair.variant:
            split.variables[f"{pair.chooser.upper()}_VARIANT"] = "" if pair.beside else pair.variant
        if pair.beside:  # check the one that this machine gets
            what = f"import {pair.chooser}"
            result = split.run("-c", f"{what}; print({pair.chooser}.variant())", what=what)
            if result.status:
                raise SplitwheelError(f"{what} failed {steps.failure(result)}")
            together = {item.variant: replace(item, beside=()) for item in (pair, *pair.beside)}
            split.pair = replace(
                together.pop(result.stdout.split()[-1]), beside=(*together.values(),)
            )
        self._install_ordinary()
        run.version, run.nvidia = installed[pair.name].version, split.nvidia_versions()
        run.modules = steps.packages(split.paths, None if pair.is_written else pair.name)
        run.passed.append("install")

    def _install_ordinary(self) -> None:
        if source := self.split.pair.ordinary:
            pair = Pair(self.run.pair.platform, source.wheel, ordinary=source)
            self.ordinary = self._environment("ordinary", pair)
            self.ordinary.install()

    def _compare(self) -> bool:
        """Return whether all must load, which it need not if the ordinary wheel's does not."""
        run, split, ordinary = self.run, self.split, self.ordinary
        if ordinary is None:
            return True
        run.passed.append("paths")  # which were compared before the run
        ours, theirs = compare.survey(split, ordinary)
        pair = split.pair
        # What imports the library wheel by name does not work in the ordinary install.
        for step in [
            s for s, o in theirs.items() if o.lacks and o.lacks in (pair.chooser, pair.loader)
        ]:
            if step[1] in run.modules:
                self.ordinary = None
                return True
            del ours[step], theirs[step]
        run.libraries = steps.libraries(ours.values())
        self._passes("modules", compare.modules(ours, theirs))
        self._passes("libraries", compare.libraries(split, ordinary, ours, theirs))
        self.excused = origins.faults(ordinary, steps.libraries(theirs.values()))
        broken = {
            name: outcome.error
            for (kind, name), outcome in theirs.items()
            if outcome.error and (name in run.modules or (kind != "import" and not outcome.lacks))
        }
        if broken:
            self._judge_both(ordinary, broken)
        return not any(name in run.modules or ("open", name) in theirs for name in broken)

    def _judge_both(self, ordinary: Environment, broken: dict[str, str]) -> None:
        """Note what fails in both installs. A package that imports in neither never passes."""
        run, excluded = self.run, self.session.options.exclude
        packages = {name: error for name, error in broken.items() if name in run.modules}
        faults = [
            f"{name} imports in neither install: {error}"
            for name, error in packages.items()
            if not compare.wants_host(ordinary, error, excluded)
        ]
        if faults and run.pair.is_built:
            self._passes("import", faults)
        cause = next(iter((packages or broken).values())).strip().splitlines()[-1].strip()
        note = f"neither install can load {listed(packages or broken, 3)}: {cause}"
        if packages and len(packages) == len(run.modules):
            run.wants_host = not faults
            raise Unavailable(note)
        run.notes.append(note)

    def _import(self) -> None:
        run, split, pair = self.run, self.split, self.split.pair
        named = self.session.options.imports if run.modules else ()
        wanted: list[Step] = [("import", name) for name in (*run.modules, *named)]
        # The thin package comes first: it has to load the library by itself.
        loaders = [name for name in run.modules if name.startswith("lib")] if pair.lone else []
        wanted += [("load", name) for name in filter(None, [pair.loader, *loaders])]
        compiled = [step for step in steps.modules(split.paths) if step[0] == "extension"]
        is_done = pair.lone or self.ordinary  # the comparison has loaded the rest
        failed = self._take(wanted, [] if is_done else [*compiled, *steps.entry_points(pair)])
        # Unlike the comparison's, this process ends in the usual way, and may crash as it does.
        given = None if pair.is_built else self.ordinary
        if failed and given and self._take(wanted[: len(run.modules)], (), given):
            run.notes.append(f"In both installs: {failed[0]}")
            return
        if pair.lone and not failed:
            failed = self._load_any(compiled)
        self._passes("import", failed)
        mapped = set(map(split.in_site, run.libraries))
        # A copied library is shared by its name, as PyTorch's OpenMP runtime serves ours.
        shared = {each.name for each in run.libraries if each.place == "environment"}
        listing = [
            f"{pair.loader}/{entry['path']}"
            for entry in pair.libraries
            if not entry.get("on_demand")
            and not (names.is_vendored(entry["path"]) and entry["name"] in shared)
        ]
        absent = [
            f"{p} was not loaded, though the manifest lists it." for p in listing if p not in mapped
        ]
        self._passes("origins", [*origins.problems(split, run.libraries, self.excused), *absent])

    def _load_any(self, compiled: Sequence[Step]) -> list[str]:
        """Some may be optional plug-ins, but a wheel none of whose binaries loads is of no use."""
        binaries = sorted(filter(names.SHARED_LIBRARY.search, self.split.paths), key=len)
        if not (binaries or self.run.modules):
            raise Unavailable("It holds no module and no library.")
        if set(map(self.split.in_site, self.run.libraries)) & set(binaries):
            return []
        first: list[str] = []
        candidates: Sequence[Step] = compiled or [("open", path) for path in binaries]
        for step in candidates:
            if not (failed := self._take([step])):
                return []
            first = first or failed
        return first

    def _take(
        self,
        wanted: Sequence[Step],
        optional: Sequence[Step] = (),
        where: Environment | None = None,
    ) -> list[str]:
        """Return the first failure. An `optional` step may lack another project's package."""
        run = self.run
        found = steps.take(
            where or self.split, [*wanted, *optional], run.modules, gpu=bool(run.gpu)
        )
        run.libraries = steps.libraries(found.values())
        for (kind, target), outcome in found.items():
            # A script may need an extra only if it declares one.
            may_lack = (kind, target) not in wanted and (kind != "script" or "[" in target)
            if outcome.error and not (outcome.lacks and may_lack):
                what = {
                    "smoke": "The smoke test",
                    "script": "The script",
                    "entry": "The entry point",
                }
                return [f"{what.get(kind, 'Loading')} {target} failed: {outcome.error}"]
        return []

    def _test(self) -> None:
        sides = [self.split, *filter(None, [self.ordinary])]
        with _ONE_SUITE_AT_A_TIME:
            gpu, found = bool(self.run.gpu), steps.packages(self.split.paths)
            ours, *theirs = (steps.failure(tests.run(side, found, gpu=gpu)) for side in sides)
        if any(theirs):
            where = "both installs" if ours else "the ordinary install only"
            self.run.notes.append(f"The test command fails in {where} {ours or theirs[0]}")
        if not (ours and any(theirs)):
            where = " in the split install only" * bool(theirs)
            self._passes("tests", [ours and f"The test command failed{where} {ours}"])
