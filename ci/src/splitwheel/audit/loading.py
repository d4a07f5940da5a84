"""Will it load? Findings about libraries and symbols."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

from splitwheel import policy
from splitwheel import wheels as relations
from splitwheel.audit.findings import Finding, listed
from splitwheel.audit.gpus import cuda_major
from splitwheel.audit.linkage import Link, Linkage
from splitwheel.audit.rules import Rule
from splitwheel.audit.scanned import Native, Scanned
from splitwheel_backend.model import names, nvidia, platforms, providers

_COMPILER_RUNTIME = re.compile(r"lib(gcc_s|stdc\+\+|winpthread|gomp|i?omp|gfortran|quadmath)")
# The interpreter supplies these, and glibc those that a careless link left without a version.
_FROM_THE_PROCESS = re.compile(
    r"_?Py|__|_Unwind_|_Z(T[A-Z])?N?K?S[tsoida]|_Z(n[wa]|d[la])|_ZTVN10__cxx"
    r"|pthread_|sem_|shm_|clock_|timer_|dl(open|sym|close|error|addr)$"
    r"|(a?(sin|cos|tan)h?|sincos|atan2|exp(2|m1)?|log(2|10|1p)?|pow|sqrt|cbrt|hypot|erfc?|[lt]gamma"
    r"|floor|ceil|trunc|fmod|fma[x]?|fmin|l*round|l*rint|nearbyint|nextafter)[fl]?$"
)
# Every symbol in these has a version, so they cannot be the source of one that has none.
_VERSIONED = re.compile(r"(lib(c|m|mvec|dl|rt|util|pthread|gcc_s|stdc\+\+|atomic)|ld.*)\.so\.\d")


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
        yield from _symbols(native, linkage)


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


def _symbols(native: Native, linkage: Linkage) -> Iterator[Finding]:
    """Symbols that should come from another wheel, and that nothing there exports."""
    siblings = {
        link.name: link.target
        for link in linkage.links(native)
        if link.target and link.source != "wheel" and link.target.binary.exports is not None
    }
    if not siblings:
        return
    scope = linkage.closure([native])
    absent: dict[tuple[Native, bool], list[str]] = {}
    for symbol in native.binary.imports:
        source = siblings.get(symbol.library or "")
        if symbol.library and not source:
            continue
        # Windows looks in the named DLL alone; Linux in all that was loaded.
        searched = [source] if source and native.binary.system == "win32" else scope
        if any(symbol.name in (each.binary.exports or ()) for each in searched):
            continue
        if source:
            absent.setdefault((source, True), []).append(symbol.name)
        elif blamed := _blame(symbol.name, list(siblings.values()), scope, linkage):
            absent.setdefault(blamed, []).append(symbol.name)
    for (library, is_certain), symbols in absent.items():
        wheel = library.owner.wheel
        yield native.finding(
            Rule.MISSING_SYMBOL if is_certain else Rule.MISSING_SYMBOL_UNSURE,
            f"Imports {listed(symbols, 4)}, which {library.name} of {wheel.name} {wheel.version} "
            f"does not export{'' if is_certain else ', though something not seen here may'}.",
            "Build against that very wheel, or raise the requirement to a version that has it.",
        )


def _blame(
    symbol: str, siblings: list[Native], scope: list[Native], linkage: Linkage
) -> tuple[Native, bool] | None:
    """Which sibling an ELF symbol without a version should come from, and whether that is sure."""
    if _FROM_THE_PROCESS.match(symbol):
        return None
    unseen = [
        link.name
        for each in scope
        for link in linkage.links(each)
        if (link.target is None or link.target.binary.exports is None)
        and not _VERSIONED.fullmatch(link.name)
    ]
    relatives = [each for each in siblings if _family(symbol) in _families(each)]
    if relatives:
        harmless = (
            nvidia.LIBRARY_NAME.match(n) and not nvidia.LIBRARY_NAME.match(symbol) for n in unseen
        )
        system = (policy.is_system_library(n, scope[0].platform.system) for n in unseen)
        return relatives[0], all(a or b for a, b in zip(harmless, system, strict=True))
    if unseen:
        return None
    # musl has no symbol versions, and a library may be a plug-in that uses its host's symbols.
    has_glibc = platforms.oldest_glibc(scope[0].owner.wheel.tags) is not None
    return siblings[0], has_glibc and scope[0].is_extension


def _family(symbol: str) -> str:
    """A C symbol's prefix, or a C++ symbol's outermost name."""
    if match := re.match(r"_Z(?:T[A-Z])?N?K?(\d{1,3})", symbol):
        return symbol[match.end() : match.end() + int(match[1])]
    return re.split(r"(?<=[a-z0-9])[_A-Z]", symbol, maxsplit=1)[0]


@lru_cache(maxsize=16)
def _families(native: Native) -> frozenset[str]:
    return frozenset(map(_family, native.binary.exports or ()))
