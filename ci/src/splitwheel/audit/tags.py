"""Do a wheel's tags tell the truth about what is in it?"""

import re
from collections.abc import Iterator

from splitwheel import policy
from splitwheel.audit.findings import Finding, listed
from splitwheel.audit.linkage import Linkage
from splitwheel.audit.rules import Rule
from splitwheel.audit.scanned import Scanned
from splitwheel_backend.model import platforms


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
    if not scanned.natives and not (scanned.mach_o and "darwin" in systems):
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


def _interpreter(scanned: Scanned) -> Iterator[Finding]:
    modules = [each for each in scanned.natives if each.is_extension]
    bound = {m: match[1] for m in modules if (match := re.search(r"\.cp(?:ython-)?(3\d+)", m.name))}
    if len(set(bound.values())) != 1 or len(bound) < len(modules):
        return  # it has modules for several interpreters, or for the stable ABI
    module, version = next(iter(bound.items()))
    wrong = [t for t in scanned.wheel.tags if t.interpreter != f"cp{version}" or t.abi == "abi3"]
    if wrong:
        yield module.finding(
            Rule.WRONG_TAG,
            f"Only Python 3.{version[1:]} imports it, but the tag "
            f"{wrong[0].interpreter}-{wrong[0].abi} lets others install the wheel.",
            f"Tag the wheel cp{version}-cp{version}, or build the module for the stable ABI.",
        )


def _symbol_versions(scanned: Scanned, linkage: Linkage) -> Iterator[Finding]:
    if (glibc := platforms.oldest_glibc(scanned.wheel.tags)) is None:
        return
    for native in scanned.natives:
        beyond = [
            version
            for link in linkage.links(native)
            if link.source == "platform"
            for version in native.binary.needed_versions.get(link.name, ())
            if not policy.allows(version, glibc, native.binary.machine)
        ]
        if beyond:
            yield native.finding(
                Rule.WRONG_TAG if linkage.is_essential(native) else Rule.WRONG_TAG_UNSURE,
                f"Needs {listed(sorted(beyond))}, which is beyond manylinux_2_{glibc}: it fails to "
                "load on the oldest systems that the tag admits.",
                "Build with that manylinux's toolchain, or raise the tag.",
            )
