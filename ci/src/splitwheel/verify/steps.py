"""What the probe is asked to do in an environment, and what came of it."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from splitwheel.common import process
from splitwheel.common.errors import SplitwheelError
from splitwheel.verify.environment import Environment
from splitwheel.verify.pairs import SMOKE, Pair
from splitwheel.verify.report import Loaded
from splitwheel_backend.model import names

Step = tuple[
    Literal["import", "extension", "entry", "script", "load", "open", "driver", "smoke"], str
]

PATIENCE = 30  # seconds for one module; the package itself and emulators get more
HANGS = "It hangs, or takes too long."
_PROBE = Path(__file__).with_name("probe.py")
_EXCERPT_LINES = 20
_NOT_FOR_USERS = re.compile(r"(tests?|docs?|examples|benchmarks|scripts|src|setup|conftest)(\.|$)")
_MODULE = re.compile(r"((?:\w+/)*(\w+))\.(py|pyd|(?:abi3|cpython-[\w-]+)\.so|cp[\w-]+\.pyd|so)")


@dataclass(frozen=True)
class Outcome:
    error: str | None = None
    lacks: str | None = None  # another project's package, which is not installed
    libraries: list[Loaded] = field(default_factory=list)  # those that it added to its process


def modules(paths: Iterable[str]) -> list[Step]:
    """Return the import of each module: compiled ones first, but after the outermost packages."""
    found: dict[str, Step] = {}
    for match in filter(None, map(_MODULE.fullmatch, paths)):
        if match[2] != "__main__" and not (match[3] == "so" and match[2].startswith("lib")):
            name = match[1].replace("/", ".").removesuffix(".__init__")
            # A file with the plain suffix may be a plug-in, so it does not have to import.
            found[name] = ("import" if match[3] in ("py", "so") else "extension", name)
    tops = _outermost(found)
    return sorted(found.values(), key=lambda step: (step[1] not in tops, step))


def packages(paths: Iterable[str], distribution: str | None = None) -> list[str]:
    """Return the outermost packages. Of a `distribution`, only those that its users import."""
    tops = _outermost({name for _, name in modules(paths)})
    if distribution is None:
        return tops
    tops = [name for name in tops if not _NOT_FOR_USERS.match(name)]
    title = names.module_name(names.split_name(distribution)[0])
    named = [name for name in tops if names.module_name(name.lower()) == title]
    return named or [name for name in tops if not re.search(r"(^|\.)_", name)] or tops


def entry_points(pair: Pair) -> list[Step]:
    own = {name.partition(".")[0] for name in (*packages(pair.tree), pair.loader or "")}
    return [
        ("script" if is_script else "entry", target)
        for wheel in pair.wheels
        for group, entries in wheel.entry_points.items()
        for target in entries.values()
        if (is_script := group in ("console_scripts", "gui_scripts"))
        or (group != SMOKE and target.replace(":", ".").partition(".")[0].strip() in own)
    ]


def _outermost(found: Iterable[str]) -> list[str]:
    known = set(found)
    return sorted(name for name in known if known.isdisjoint(_parents(name)))


def _parents(name: str) -> list[str]:
    return [name[: dot.start()] for dot in re.finditer(r"\.", name)]


def take(
    environment: Environment,
    steps: Sequence[Step],
    first: Sequence[str],
    *,
    apart: int = 0,
    gpu: bool = False,
) -> dict[Step, Outcome]:
    """Take `steps` in one process, where the packages `first` are imported before any other step.

    If `apart`, which multiplies the time allowed, no step can spoil another: one that fails,
    crashes or hangs is judged as the first of a new process, and the rest go on after it.
    """
    host, folder = environment.host, environment.folder
    request = {
        "packages": first,
        "site": host.path(environment.site_packages),
        "apart": bool(apart),
        "seconds": PATIENCE * apart * (4 if host.emulator else 1),
        "gpu": gpu,
    }
    found: dict[Step, Outcome] = {}
    while left := [step for step in dict.fromkeys(steps) if step not in found]:
        (folder / "request.json").write_text(json.dumps({**request, "steps": left}), "utf-8")
        (answer := folder / "answer.jsonl").unlink(missing_ok=True)
        result = environment.run(host.path(_PROBE), "request.json", answer.name, what="The import")
        if not answer.exists():  # which would otherwise look like modules that fail in both
            raise SplitwheelError(f"Python does not start in the environment {failure(result)}")
        lines = [json.loads(line) for line in answer.read_bytes().splitlines()]
        for step, line in zip(left, lines, strict=False):
            libraries = [Loaded(**each) for each in line.pop("libraries")]
            found[step] = Outcome(**line, libraries=libraries)
        if not lines or (not apart and (result.status or len(lines) < len(left))):
            ended = _hang(result) or failure(result) or "It ended the process instead of returning."
            blamed = left[min(len(lines), len(left) - 1)]
            found[blamed] = Outcome(ended)
            if not apart:
                break
        failed = {name: outcome for (_, name), outcome in found.items() if outcome.error}
        for step in (step for step in left if step[0] in ("import", "extension")):
            if parent := next(filter(failed.__contains__, _parents(step[1])), None):
                found.setdefault(step, Outcome(failed[parent].error, failed[parent].lacks))
    return found


def _hang(result: process.Result) -> str | None:
    """Return where the watchdog found it, innermost first."""
    _, is_timeout, stack = (result.stdout + result.stderr).rpartition("Timeout (")
    frames = [f for f in re.findall(r"  File .*", stack) if not re.search("importlib|probe.py", f)]
    return "\n".join([HANGS, *frames[:3]]) if is_timeout and result.status else None


def libraries(outcomes: Iterable[Outcome]) -> list[Loaded]:
    return list(dict.fromkeys(library for outcome in outcomes for library in outcome.libraries))


def failure(result: process.Result) -> str | None:
    """Return how a process failed, with the end of its output."""
    lines = (result.stdout + result.stderr).strip().splitlines()[-_EXCERPT_LINES:]
    status = process.describe_status(result.status)
    return "\n".join([f"({status}):", *lines]) if result.status else None
