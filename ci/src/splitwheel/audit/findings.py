"""What the audit says: findings, and their grouping for display."""

from collections.abc import Iterable
from dataclasses import dataclass

from splitwheel.audit.rules import CODES, SEVERITIES, Rule, Severity, State


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    wheel: str | None
    file: str | None
    message: str  # what is wrong with `file`, and why that matters
    fix: str
    waived: str | None = None  # the project's reason

    @classmethod
    def about_the_set(
        cls, rule: Rule, message: str, fix: str, file: str | None = None
    ) -> "Finding":
        """One that belongs to no single wheel."""
        return cls(rule.code, rule.own, None, file, message, fix)


@dataclass(frozen=True)
class Fault:
    """Why one binary does not load. How much that matters depends on who loads it."""

    rule: Rule
    if_optional: Rule
    message: str
    fix: str
    state: State = "fails"
    need: str | None = None  # what a machine must have, if the state is "needs"


@dataclass(frozen=True)
class Group:
    """The findings of one code and severity in one wheel."""

    code: str
    severity: Severity
    wheel: str | None
    files: dict[str, list[str]]  # by message
    fixes: list[str]
    count: int


def ordered(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        dict.fromkeys(findings),
        key=lambda finding: (
            SEVERITIES.index(finding.severity),
            finding.wheel or "",
            CODES.index(finding.code),
        ),
    )


def grouped(findings: Iterable[Finding]) -> list[Group]:
    by_key: dict[tuple[str, Severity, str | None], list[Finding]] = {}
    for finding in findings:
        by_key.setdefault((finding.code, finding.severity, finding.wheel), []).append(finding)
    groups = []
    for key, repeats in by_key.items():
        files: dict[str, list[str]] = {}
        for finding in repeats:
            message = (
                f"{finding.message} Waived: {finding.waived}" if finding.waived else finding.message
            )
            files.setdefault(message, []).extend([finding.file] if finding.file else [])
        fixes = list(dict.fromkeys(finding.fix for finding in repeats if not finding.waived))
        groups.append(Group(*key, files, fixes, len(repeats)))
    return groups
