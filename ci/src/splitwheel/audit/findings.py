"""What the audit says: findings, their codes, and their grouping for display."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

Severity = Literal["error", "warning", "note"]
Code = Literal[
    "undeclared-library",
    "unreachable-library",
    "missing-symbol",
    "corrupt-binary",
    "not-analysed",
    "unresolved-requirement",
    "loose-pin",
    "pin-mismatch",
    "cuda-mismatch",
    "gpu-unsupported",
    "gpu-gap",
    "no-forward-ptx",
    "driver-too-old",
    "missing-architecture",
    "too-large",
    "redundant-minors",
    "absolute-rpath",
    "leaked-path",
    "wrong-tag",
    "duplicate-library",
    "duplicate-openmp",
    "path-conflict",
    "generic-package",
    "incomplete-release",
    "stray-file",
    "pypi-refusal",
]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
CODES: tuple[Code, ...] = get_args(Code)


@dataclass(frozen=True)
class Finding:
    code: Code
    severity: Severity
    wheel: str | None
    file: str | None
    message: str  # what is wrong with `file`, and why that matters
    fix: str
    waived: str | None = None  # the project's reason


@dataclass(frozen=True)
class Group:
    """The findings of one code and severity in one wheel."""

    code: Code
    severity: Severity
    wheel: str | None
    files: dict[str, list[str]]  # by message
    fixes: list[str]
    count: int


def ordered(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        dict.fromkeys(findings),
        key=lambda each: (
            SEVERITIES.index(each.severity),
            each.wheel or "",
            CODES.index(each.code),
        ),
    )


def grouped(findings: Iterable[Finding]) -> list[Group]:
    by_key: dict[tuple[Code, Severity, str | None], list[Finding]] = {}
    for each in findings:
        by_key.setdefault((each.code, each.severity, each.wheel), []).append(each)
    groups = []
    for key, repeats in by_key.items():
        files: dict[str, list[str]] = {}
        for each in repeats:
            message = f"{each.message} Waived: {each.waived}" if each.waived else each.message
            files.setdefault(message, []).extend([each.file] if each.file else [])
        fixes = list(dict.fromkeys(each.fix for each in repeats if not each.waived))
        groups.append(Group(*key, files, fixes, len(repeats)))
    return groups


def listed(names: Iterable[str], limit: int = 6) -> str:
    """Such as "a, b and 3 more"."""
    unique: Sequence[str] = list(dict.fromkeys(names))
    if len(unique) > limit:
        unique = [*unique[:limit], f"{len(unique) - limit} more"]
    return " and ".join(filter(None, (", ".join(unique[:-1]), *unique[-1:])))


def readable(size: int) -> str:
    """A number of bytes in decimal units, as PyPI shows them."""
    for unit, scale in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"
