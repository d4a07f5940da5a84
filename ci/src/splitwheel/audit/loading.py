"""Will it load? Findings about libraries and symbols."""

import posixpath
import re
from collections.abc import Iterator

from splitwheel import policy
from splitwheel import wheels as relations
from splitwheel.audit import refusals, symbols
from splitwheel.audit.findings import Fault, Finding, listed
from splitwheel.audit.gpus import cuda_major
from splitwheel.audit.linkage import Link, Linkage
from splitwheel.audit.rules import Rule
from splitwheel.audit.scanned import Native, Scanned
from splitwheel_backend.model import names, providers

_COMPILER_RUNTIME = re.compile(r"lib(gcc_s|stdc\+\+|winpthread|gomp|i?omp|gfortran|quadmath)")


def check(scanned: Scanned, linkage: Linkage) -> Iterator[Finding]:
    for path, reason in scanned.damaged.items():
        is_code = names.SHARED_LIBRARY.search(path) and not re.search(r"(^|/)(tests?|data)/", path)
        is_tiny = scanned.wheel.members[path].size < 256 and "neither" in reason
        is_link = is_tiny and _has_longer_namesake(scanned, path)
        yield scanned.finding(
            Rule.CORRUPT_LIBRARY if is_code and not is_link else Rule.CORRUPT_OTHER,
            f"It cannot be read, and may not load: {reason}.",
            "Build it again. If it was a symbolic link, ship only the file named as the SONAME.",
            path,
        )
    if scanned.mach_o:
        yield scanned.finding(
            Rule.MACH_O,
            "Mach-O files are counted, but what they link is not checked.",
            "`delocate-listdeps --all` lists it.",
            scanned.mach_o[0],
        )
    for native in scanned.natives:
        yield from _libraries(native, linkage)
        yield from _reachable(native, linkage)
        for fault in faults(native, linkage):
            rule = fault.rule if linkage.is_essential(native) else fault.if_optional
            yield native.finding(rule, fault.message, fault.fix)
    yield from refusals.run_bits(scanned)
    yield from refusals.paths(scanned)


def faults(native: Native, linkage: Linkage) -> list[Fault]:
    """What stops it from loading even when all its libraries are found."""
    if native not in linkage.faults:
        linkage.faults[native] = [
            *symbols.faults(native, linkage),
            *refusals.faults(native, linkage),
        ]
    return linkage.faults[native]


def _has_longer_namesake(scanned: Scanned, path: str) -> bool:
    return any(each.path.startswith(f"{path}.") for each in scanned.binaries)


def _libraries(native: Native, linkage: Linkage) -> Iterator[Finding]:
    links = linkage.links(native)
    missing = [link.name for link in links if link.source == "missing"]
    common = [name for name in missing if policy.is_msvc_runtime(name)]
    if common:
        missing = [name for name in missing if name not in common]
        yield native.finding(
            Rule.MSVC_RUNTIME,
            f"Needs {listed(common)}, which is there only if Microsoft's C++ runtime is installed.",
            _fix(native, common, linkage),
        )
    if missing:
        is_certain = linkage.is_essential(native)
        yield native.finding(
            Rule.NOT_SUPPLIED if is_certain else Rule.NOT_SUPPLIED_OPTIONAL,
            f"Needs {listed(missing)}, which no wheel or requirement supplies, so it does not load "
            f"on a clean system.{'' if is_certain else ' It may serve only an optional feature.'}",
            _fix(native, missing, linkage),
        )
    if unknown := [link for link in links if link.source == "unknown" and link.extra is None]:
        # A project knows its own requirements: it may not count on them for these.
        runtime = any(_is_ours_to_declare(link, native) for link in unknown)
        yield native.finding(
            Rule.RUNTIME_UNCHECKED if runtime else Rule.SUPPLY_UNCHECKED,
            f"Needs {listed(link.name for link in unknown)}, which may come through "
            f"{listed((n for link in unknown for n in link.candidates), 3)}; that was not checked.",
            "Pass those wheels too, or --resolve. Declare or vendor what they do not supply.",
        )
    if (optional := [link for link in links if link.extra]) and linkage.is_essential(native):
        extras = listed(f"[{link.extra}]" for link in optional)
        yield native.finding(
            Rule.ONLY_IN_EXTRA,
            f"Needs {listed(link.name for link in optional)}, which only the extra {extras} "
            "installs, so a plain install does not load it.",
            "Make that a plain requirement, or open the library with dlopen at first use.",
        )


def _is_ours_to_declare(link: Link, native: Native) -> bool:
    is_ours = relations.is_library_of(link.provider or "", native.owner.wheel)
    return not is_ours and bool(_COMPILER_RUNTIME.match(link.name))


def _fix(native: Native, needed: list[str], linkage: Linkage) -> str:
    declare, vendor = [], False
    for name in needed:
        holders = providers.of_library(name, native.platform.system)
        holders = tuple(c for c in holders if c.major == cuda_major(native)) or holders
        given = [each.name for each in linkage.wheels if each.library(name, native.platform)]
        candidates = [*(each.distribution for each in holders), *given]
        declare += candidates[:1]
        vendor = vendor or not candidates
    tool = (
        "auditwheel repair"
        if native.binary.system == "linux"
        else "delvewheel repair --analyze-existing"
    )
    steps = [f"Require {listed(declare)}."] if declare else []
    if vendor:
        steps.append(
            f"Vendor {'the rest' if declare else 'it'} with `{tool}`, or require its wheel."
        )
    return " ".join(steps)


def _reachable(native: Native, linkage: Linkage) -> Iterator[Finding]:
    """Only where loading starts: further down, the loader also uses the search paths above."""
    is_start = native.is_extension or native.binary.kind == "executable"
    if native.binary.system != "linux" or not is_start or native.owner.preloads:
        return
    lost = [
        link.name
        for link in linkage.links(native)
        if link.target
        and (
            link.source == "wheel"
            or relations.is_library_of(link.provider or "", native.owner.wheel)
        )
        and not native.reaches(posixpath.dirname(link.target.member.installed))
    ]
    if lost and linkage.is_essential(native):
        yield native.finding(
            Rule.NO_SEARCH_PATH,
            f"No $ORIGIN path leads to {listed(lost)}, and no Python code here preloads a library.",
            "Add the library's folder to the search path, or open it before the import.",
        )
