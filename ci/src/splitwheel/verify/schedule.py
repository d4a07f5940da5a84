"""Which runs a pair gets, and on what."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from splitwheel.platforms import Platform
from splitwheel.progress import Progress
from splitwheel.verify import gpu, hosts
from splitwheel.verify.checks import Job
from splitwheel.verify.hosts import Host, Unavailable
from splitwheel.verify.pairs import Pair
from splitwheel.verify.report import Run

T = TypeVar("T")


class Schedule:
    """Yields a Job for each run that this machine can do, and a skipped Run for any other."""

    def __init__(
        self,
        python: Host,
        more_pythons: Sequence[Host],
        scratch: Path,
        progress: Progress,
        *,
        provision: bool,
    ) -> None:
        self._python, self._more_pythons = python, more_pythons
        self._scratch, self._progress, self._provision = scratch, progress, provision
        self._failures: dict[object, Unavailable] = {}
        self._gpu: gpu.Gpu | None = None

    def of(self, pair: Pair) -> Iterator[Job | Run]:
        for name, make in self._wanted(pair).items():
            try:
                yield make(name)
            except Unavailable as reason:
                yield Run(pair, name, "skipped", str(reason))
                if name == "GPU":
                    return

    def _wanted(self, pair: Pair) -> dict[str, Callable[[str], Job]]:
        declares_nvidia = bool(pair.nvidia_requirements)
        wanted: dict[str, Callable[[str], Job]] = {}
        wanted["newest"] = lambda name: Job(pair, name, self._usual(pair))
        if declares_nvidia:
            wanted["lowest"] = lambda name: Job(pair, name, self._usual(pair), lowest=True)
        if pair.platform.is_native:
            # Under qemu, every run is on the oldest glibc.
            if pair.platform.system == "linux" and self._provision:
                glibc = f"glibc {hosts.pins()['glibc']}"
                wanted[glibc] = lambda name: Job(pair, name, self._host(hosts.oldest_glibc, pair))
            for host in self._more_pythons:
                name = f"Python {host.version}"
                wanted[str(host.python) if name in wanted else name] = partial(Job, pair, host=host)
        if pair.manifest.variant != "cpu":
            wanted["GPU"] = lambda name: self._on_gpu(pair, name, lowest=False)
            if declares_nvidia:
                wanted["GPU, lowest"] = lambda name: self._on_gpu(pair, name, lowest=True)
        return wanted

    def _usual(self, pair: Pair) -> Host:
        return self._python if pair.platform.is_native else self._host(hosts.emulated, pair)

    def _host(self, make: Callable[[Platform, str, Progress], Host], pair: Pair) -> Host:
        version = hosts.oldest_python(pair.pythons)
        key = (make, pair.platform, version)
        return self._attempt(key, lambda: make(pair.platform, version, self._progress))

    def _on_gpu(self, pair: Pair, name: str, *, lowest: bool) -> Job:
        if not pair.platform.is_native:
            raise Unavailable(f"that takes a {pair.platform.name} machine")
        if self._gpu is None:
            self._gpu = self._attempt("GPU", lambda: gpu.find(self._python, self._scratch))
        self._gpu.check_runs(pair.manifest.variant)
        if not pair.smoke_tests:
            raise Unavailable("the pair has no splitwheel.smoke entry point to run there")
        return Job(pair, name, self._gpu.host, lowest, self._gpu.name)

    def _attempt(self, key: object, make: Callable[[], T]) -> T:
        """What failed once is not tried again: without a network, each try is slow."""
        if key not in self._failures:
            try:
                return make()
            except Unavailable as reason:
                self._failures[key] = reason
        raise self._failures[key]
