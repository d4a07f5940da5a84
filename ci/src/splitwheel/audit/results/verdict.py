"""One answer, for a wheel or for all that was audited, with the few commands that cure it."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from splitwheel.audit.findings import Finding
from splitwheel.audit.rules import STATES, Rule, State
from splitwheel.common.phrases import listed

Installer = Literal["apt-get", "winget", "pip", "driver"]


@dataclass(frozen=True)
class Verdict:
    state: State
    reason: str
    needs: list[str] = field(default_factory=list)  # each says what, and how to get it
    install: list[str] = field(default_factory=list)  # those lines alone


@dataclass(frozen=True)
class Obstacle:
    state: State
    reason: str
    need: str | None = None
    installer: Installer | None = None
    package: str = ""
    extra: str | None = None  # of `package`
    unseen_extras: tuple[str, ...] = ()  # those that might cure it
    lack: Literal["library", "removed"] | None = None  # of Python code: which kind it is


def of_errors(findings: Iterable[Finding], *, is_maintainers: bool) -> list[Obstacle]:
    """Turn errors into obstacles, so that no answer is better than the findings below it."""
    return [
        Obstacle(
            "fails" if is_maintainers or finding.code == Rule.NO_GPU_CODE.code else "needs",
            f"{finding.file or finding.wheel or finding.code}: {finding.message}",
        )
        for finding in findings
        if finding.severity == "error"
    ]


def summary(obstacles: Sequence[Obstacle]) -> Verdict:
    worst = max(obstacles, key=lambda obstacle: STATES.index(obstacle.state))
    by_installer: dict[Installer | None, list[Obstacle]] = {}
    for obstacle in obstacles:
        if obstacle.need and obstacle.state in ("needs", "fails"):
            by_installer.setdefault(obstacle.installer, []).append(obstacle)
    needs, install = [], []
    for installer, group in by_installer.items():
        what = listed((obstacle.need or "" for obstacle in group), 12)
        if installer in (None, "driver"):
            needs.append(f"{what}: NVIDIA's driver" if installer else what)
        else:
            install.append(shlex.join([str(installer), "install", *_packages(group)]))
            needs.append(f"{what}: {install[-1]}")
    return Verdict(worst.state, worst.reason, needs, install)


def _packages(obstacles: list[Obstacle]) -> list[str]:
    found = []
    for package in sorted({obstacle.package for obstacle in obstacles}):
        extras = sorted(
            {each.extra for each in obstacles if each.extra and each.package == package}
        )
        found.append(f"{package}[{','.join(extras)}]" if extras else package)
    return found
