"""Do a wheel's tags tell the truth about what is in it?"""

import re
from collections.abc import Iterator

from splitwheel.audit.contents.scanned import Native, Scanned
from splitwheel.audit.findings import Fault, Finding
from splitwheel.audit.linker.linkage import Linkage
from splitwheel.audit.rules import Rule
from splitwheel.audit.source import imports
from splitwheel.common import policy
from splitwheel.common.phrases import listed
from splitwheel_backend.model import platforms, pythons


def check(scanned: Scanned, linkage: Linkage) -> Iterator[Finding]:
    yield from _platform(scanned)
    yield from _interpreter(scanned)
    yield from _symbol_versions(scanned, linkage)
    named = sorted(map(str, scanned.wheel.tags))
    if set(named) != scanned.wheel.recorded_tags:
        yield scanned.finding(
            Rule.TAGS_DISAGREE,
            f"Its name says {listed(named)}, but WHEEL says "
            f"{listed(sorted(scanned.wheel.recorded_tags)) or 'nothing'}; tools differ in which "
            "they believe.",
            "Change tags with `wheel tags`, not by renaming the file.",
        )


def _platform(scanned: Scanned) -> Iterator[Finding]:
    # Pure-Python packages often carry launchers for Windows.
    binaries = [
        each
        for each in scanned.binaries
        if (each.binary.system, each.binary.kind) != ("win32", "executable") or scanned.platforms
    ]
    built_for = [str(each.platform) for each in binaries] + ["macOS"] * len(scanned.mach_o)
    if not built_for:
        return
    first = binaries[0].path if binaries else scanned.mach_o[0]
    count = "a binary" if len(built_for) == 1 else f"{len(built_for)} binaries"
    held = f"{count} for {listed(built_for)}"
    if not scanned.platforms:
        # With binaries for several platforms it may well pick one at run time.
        is_certain = len(set(built_for)) == 1 and not re.search(r"(^|/)(tests?|data)/", first)
        if scanned.audience == "installer":  # who needs it to load on one platform alone
            is_certain = not scanned.natives and imports.module_at(first) in scanned.imported.always
        yield scanned.finding(
            Rule.WRONG_TAG if is_certain else Rule.WRONG_TAG_UNSURE,
            f"The wheel is tagged {listed(map(str, scanned.wheel.tags))} but holds {held}, so pip "
            "installs it where it cannot load.",
            "Give it a platform tag, as auditwheel and delvewheel do.",
            first,
        )
        return
    systems = {each.system for each in scanned.platforms}
    if not systems <= {"linux", "win32", "darwin"}:
        return
    if not scanned.has_its_platform and not (scanned.mach_o and "darwin" in systems):
        yield scanned.finding(
            Rule.WRONG_TAG,
            f"The wheel is tagged for {listed(map(str, scanned.platforms))} but holds only {held}.",
            "Tag it for the platform that it was built for.",
            first,
        )
        return
    for each in binaries:
        if not scanned.installs_on(each.platform):
            yield each.finding(
                Rule.FOREIGN_EXTENSION if each.is_extension else Rule.FOREIGN_BINARY,
                f"It is built for {each.platform}, where this wheel does not install.",
                "Leave it out of this wheel.",
            )


def only_python(scanned: Scanned) -> pythons.Python | None:
    """The one interpreter that imports its modules, if its tags let others install it."""
    bound = {native.python for native in scanned.natives if native.is_extension}
    admits_many = None in map(pythons.only_one_for, scanned.wheel.tags)
    return bound.pop() if admits_many and len(bound) == 1 else None


def _interpreter(scanned: Scanned) -> Iterator[Finding]:
    if python := only_python(scanned):
        tag = min(
            f"{t.interpreter}-{t.abi}" for t in scanned.wheel.tags if not pythons.only_one_for(t)
        )
        yield next(native for native in scanned.natives if native.is_extension).finding(
            Rule.WRONG_TAG,
            f"Only Python {python} imports it, but the tag {tag} lets others install the wheel.",
            f"Give the wheel the ABI tag {python.abi}, or build the module for the stable ABI.",
        )


def faults(native: Native, linkage: Linkage) -> Iterator[Fault]:
    yield from _stable_abi(native, linkage)
    # A module that no interpreter of the wheel's tags imports, with no twin that one does.
    if native.is_extension and not native.suits_the_tag:
        twins = [other for other in native.owner.natives if other.module == native.module]
        if not any(twin.suits_the_tag for twin in twins):
            who = f"Python {native.python}" if native.python else "a Python with the GIL"
            yield Fault(
                Rule.WRONG_TAG,
                Rule.WRONG_TAG_UNSURE,
                f"Only {who} imports it, but the wheel is for "
                f"{listed(sorted(tag.abi for tag in native.owner.wheel.tags))}.",
                "Build each wheel in a clean folder, with the interpreter that its tag names.",
            )


def _stable_abi(native: Native, linkage: Linkage) -> Iterator[Fault]:
    """Find symbols that joined the stable ABI after the oldest Python that the tag admits."""
    tags = [tag for tag in native.owner.wheel.tags if tag.abi == pythons.STABLE_ABI]
    oldest = min(filter(None, map(pythons.oldest_for, tags)), default=None)
    if not oldest or native.python or linkage.host:
        return
    from abi3info import DATAS, FUNCTIONS
    from abi3info.models import Symbol

    since = {
        symbol.name: known.added.minor
        for symbol in native.binary.imports
        if (known := FUNCTIONS.get(Symbol(symbol.name)) or DATAS.get(Symbol(symbol.name)))
        and known.added.minor > oldest.minor
    }
    if since:
        python = pythons.Python(max(since.values()))
        is_resolved = native.owner.audience == "installer"  # for one Python
        in_use = linkage.installation.target.python if is_resolved else pythons.OLDEST
        is_in_use = python.minor > in_use.minor or native.owner.is_own
        yield Fault(
            Rule.WRONG_TAG if is_in_use else Rule.WRONG_TAG_UNSURE,
            Rule.WRONG_TAG_UNSURE,
            f"Imports {listed(since, 4)}, which the stable ABI has since Python {python}, but the "
            f"tag admits {oldest}.",
            f"Compile with Py_LIMITED_API set to {oldest}, or tag the wheel {python.abi}-abi3.",
            "needs" if is_in_use else "loads",
            f"Python {python} or later",
        )


def beyond_the_tag(native: Native, linkage: Linkage, *, in_use: bool = False) -> list[str]:
    """The symbol versions that it needs, and that the oldest system of its wheel's tag lacks.

    `in_use` leaves out the systems that are older than any that splitwheel supports.
    """
    if (glibc := platforms.oldest_glibc(native.owner.wheel.tags)) is None:
        return []
    glibc = max(glibc, platforms.GLIBC_MINOR) if in_use else glibc
    return sorted(
        version
        for link in linkage.links(native)
        if link.source == "platform"
        for version in native.binary.needed_versions.get(link.name, ())
        if not policy.allows(version, glibc, native.binary.machine)
        if version != policy.GLIBC_PRIVATE
        or any(symbol.version == version for symbol in native.binary.imports)
    )


def _symbol_versions(scanned: Scanned, linkage: Linkage) -> Iterator[Finding]:
    glibc = platforms.oldest_glibc(scanned.wheel.tags)
    for native in scanned.natives:
        if beyond := beyond_the_tag(native, linkage):
            matters = native.owner.is_own or beyond_the_tag(native, linkage, in_use=True)
            yield native.finding(
                Rule.WRONG_TAG
                if matters and linkage.is_essential(native)
                else Rule.WRONG_TAG_UNSURE,
                f"Needs {listed(beyond)}, which is beyond manylinux_2_{glibc}: it fails to "
                "load on the oldest systems that the tag admits.",
                "Build with that manylinux's toolchain, or raise the tag.",
            )
