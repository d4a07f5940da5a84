"""Paths that two distributions both install. Uninstalling either one breaks the other."""

import hashlib
import re
from collections.abc import Iterator, Sequence

from splitwheel.audit.contents import installed
from splitwheel.audit.contents.scanned import Scanned
from splitwheel.audit.findings import Finding
from splitwheel.audit.rules import Rule
from splitwheel.audit.source.imports import GENERIC_PACKAGES
from splitwheel.common.phrases import listed
from splitwheel_backend.model import record
from splitwheel_backend.model.names import split_name
from splitwheel_backend.wheel.reader import Member

_INCIDENTAL = re.compile(rf"({'|'.join(GENERIC_PACKAGES)})/|(LICEN[CS]E|README|NOTICE)[^/]*$")


def check(wheels: Sequence[Scanned], *, are_installed_together: bool) -> Iterator[Finding]:
    variants: dict[str, dict[Scanned, str]] = {}
    for (first, second), members in _shared(wheels).items():
        base = split_name(first.name)[0]
        if base == split_name(second.name)[0] and not are_installed_together:
            variants.setdefault(base, {}).update(dict.fromkeys((first, second), min(members)))
            continue
        is_installed = isinstance(first.wheel, installed.Installed)
        if is_installed and first.wheel.path.parent != second.wheel.path.parent:
            continue
        differing = sorted(p for p, (a, b) in members.items() if (a.crc, a.size) != (b.crc, b.size))
        matters = [path for path in differing if not _INCIDENTAL.match(path)]
        paths = matters or differing or sorted(members)
        if are_installed_together and not any(it.size for path in paths for it in members[path]):
            continue  # the empty __init__.py of a namespace, as in NVIDIA's wheels
        message = (
            f"{first.name} and {second.name} both install {listed(paths, 3)}, with "
            f"{'different' if differing else 'the same'} content."
        )
        if is_installed and differing:
            smallest = min(paths, key=lambda path: members[path][0].size)
            message += _who_won({first: members[smallest][0], second: members[smallest][1]})
        yield first.finding(
            Rule.PATH_CONFLICT if matters else Rule.PATH_SHARED,
            f"{message} Uninstalling either also breaks the other.",
            "Keep each path in one wheel.",
            paths[0],
            f"pip uninstall {first.name} {second.name}, then install only the one that you need.",
        )
    for group in variants.values():
        (first, path), *_ = group.items()
        fix = "Install only one of them in an environment."
        message = f"{listed(each.name for each in group)} are variants, and share paths."
        yield first.finding(Rule.VARIANTS_SHARE_PATHS, message, fix, path, fix)


def _shared(
    wheels: Sequence[Scanned],
) -> dict[tuple[Scanned, Scanned], dict[str, tuple[Member, Member]]]:
    """Pair each owner of a path with the first that it can be installed beside."""
    owners: dict[str, list[tuple[Scanned, Member]]] = {}
    found: dict[tuple[Scanned, Scanned], dict[str, tuple[Member, Member]]] = {}
    for second in wheels:
        for member in second.wheel.members.values():
            earlier = owners.setdefault(member.installed, [])
            for first, other in earlier:
                if first.name != second.name and first.installs_with(second):
                    found.setdefault((first, second), {})[member.installed] = (other, member)
                    break
            earlier.append((second, member))
    return found


def _who_won(claims: dict[Scanned, Member]) -> str:
    (scanned, member), _ = claims.items()
    digest = hashlib.sha256()
    with scanned.wheel.open() as folder:
        for piece, _ in folder.chunks(member.name, 2**20):
            digest.update(piece)
    on_disk = installed.fingerprint(record.encoded(digest.digest()))
    for winner, loser in (list(claims), reversed(claims)):
        if claims[winner].crc == on_disk:
            return f" {winner.name} overwrote {loser.name}."
    return ""
