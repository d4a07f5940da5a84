"""Paths of the build machine and second copies."""

import re
from collections.abc import Iterator

from splitwheel.audit.contents.scanned import Native, Scanned
from splitwheel.audit.findings import Finding
from splitwheel.audit.linker.linkage import Linkage, stem
from splitwheel.audit.rules import Rule
from splitwheel.audit.source.imports import GENERIC_PACKAGES
from splitwheel.common import policy
from splitwheel.common import wheels as relations
from splitwheel.common.phrases import listed, readable
from splitwheel_backend.model.names import split_name

_ABSOLUTE = r"((?:/|[A-Za-z]:[/\\])[\w.][^\s\";)>]*)"
_IN_PC = re.compile(rf"(?:^\w+ ?= ?\"?|\s-[IL]|-rpath[,=]|\s){_ABSOLUTE}")
_IN_CMAKE = re.compile(rf"[\";:\s](?!/[\w:+-]*[\s\";)>]){_ABSOLUTE}")  # not MSVC's /flags
# Find modules are full of places to look in. These statements say where something is.
_CMAKE_FACT = re.compile(r"\s*(IMPORTED_|INTERFACE_|(set|set_and_check|include|list)\s*\()", re.I)
_CMAKE_PACKAGE = re.compile(
    r"(config|targets|exports?)(-\w+)?\.cmake$|/cmake/[^/]+/(?!find)[^/]+$", re.I
)


def check(scanned: Scanned, linkage: Linkage) -> Iterator[Finding]:
    for native in scanned.natives:
        yield from _search_paths(native)
    yield from _build_files(scanned)
    yield from _copies(scanned)
    yield from _copies_of_siblings(scanned, linkage)
    yield from _openmp(scanned, linkage)
    tops = {each.installed.partition("/")[0] for each in scanned.wheel.members.values()}
    for top in sorted(tops.intersection(GENERIC_PACKAGES) - {scanned.name}):
        yield scanned.finding(
            Rule.GENERIC_PACKAGE,
            f"It installs a top-level {top}/, which collides with any other wheel that does.",
            "Leave it out, or move it into the package.",
            f"{top}/",
        )


def _search_paths(native: Native) -> Iterator[Finding]:
    paths = [
        each for each in native.binary.search_paths if not each.startswith(("$ORIGIN", "${ORIGIN}"))
    ]
    absolute = [each for each in paths if each.startswith("/")]
    fix = "Keep only $ORIGIN paths: set CMAKE_INSTALL_RPATH, or run `patchelf --set-rpath`."
    if absolute:
        yield native.finding(
            Rule.RPATH_IN_PAIR if native.owner.preloaded else Rule.ABSOLUTE_RPATH,
            f"It searches {listed(absolute, 3)}, a path of the build machine: whatever a user has "
            "there is loaded, and the wheel seems to work where it was built.",
            fix,
        )
    elif paths:
        yield native.finding(
            Rule.RPATH_IN_PAIR if native.owner.preloaded else Rule.ABSOLUTE_RPATH,
            f"It searches {listed(map(repr, paths), 3)}, which starts at the current folder.",
            fix,
        )


def _build_files(scanned: Scanned) -> Iterator[Finding]:
    with scanned.wheel.open() as archive:
        for name in scanned.build_files:
            lines = [line for line in archive.text(name).splitlines() if line.strip()[:1] != "#"]
            if name.endswith(".pc"):
                lines = [line for line in lines if not line.startswith(("Description", "URL"))]
                paths = [path for line in lines for path in _IN_PC.findall(line)]
            elif _CMAKE_PACKAGE.search(name):
                lines = [line for line in lines if _CMAKE_FACT.match(line) and "://" not in line]
                paths = [path for line in lines for path in _IN_CMAKE.findall(line)]
            else:
                continue
            if paths:
                yield scanned.finding(
                    Rule.LEAK_IN_PAIR if scanned.preloaded else Rule.LEAKED_PATH,
                    f"It names {listed(paths, 3)}, a path of the build machine, so builds that use "
                    "it look in the wrong place.",
                    "Derive paths from ${pcfiledir} in a .pc file, and in CMake from "
                    "${CMAKE_CURRENT_LIST_DIR} or imported targets.",
                    name,
                )


def _copies(scanned: Scanned) -> Iterator[Finding]:
    by_content: dict[object, list[Native]] = {}
    for native in scanned.natives:
        if native.binary.kind == "library":
            # auditwheel may patch each copy of a symbolic link differently.
            identity = hash(native.binary.soname) if ".so." in (native.binary.soname or "") else 0
            key = native.tree, identity or native.member.crc, native.member.size
            by_content.setdefault(key, []).append(native)
    for first, *others in by_content.values():
        if others:
            yield first.finding(
                Rule.SECOND_COPY,
                f"It is shipped again as {listed((each.path for each in others), 3)}. That wastes "
                f"{readable(sum(each.member.packed for each in others))}, and each copy that is "
                "loaded has its own state.",
                "Wheels hold no symbolic links: ship one file, named as its SONAME.",
            )


def _related(scanned: Scanned, linkage: Linkage) -> list[Scanned]:
    """List the given wheels that installing this one brings along."""
    return [each for each in linkage.required(scanned) if each in linkage.given]


def _copies_of_siblings(scanned: Scanned, linkage: Linkage) -> Iterator[Finding]:
    homes: dict[str, tuple[str, Rule]] = {}
    for name, distribution, rule in _supplied(scanned, linkage):
        homes.setdefault(name, (distribution, rule))
    for native in filter(_is_plain_library, scanned.natives):
        if (home := homes.get(stem(native.name))) and home[0] != scanned.name:
            yield native.finding(
                home[1],
                f"It is a second copy of a library in {home[0]}, which this wheel requires: the "
                "process gets two, each with its own state.",
                "List that wheel in tool.splitwheel.needs, and build no copy of its library."
                if scanned.manifest
                else "Exclude it when repairing this wheel (--exclude), and load the other's.",
            )


def _supplied(scanned: Scanned, linkage: Linkage) -> Iterator[tuple[str, str, Rule]]:
    """The stem of each library in a required wheel, that wheel, and how a copy is judged."""
    required = [item.name for item in relations.requirements(scanned.wheel) if item.extra is None]
    usual = Rule.COPY_OF_REQUIRED if scanned.is_own or scanned.preloaded else Rule.SECOND_COPY
    # Even with a library wheel not at hand, its name tells what its library is called.
    for name in required:
        if relations.is_library_of(name, scanned.wheel) and not scanned.trees:
            yield stem(split_name(name)[0]), name, Rule.COPY_OF_OWN_LIBRARY
    for need in scanned.needs:
        yield from ((stem(item["name"]), need["distribution"], usual) for item in need["libraries"])
    shipped = {native.name for native in scanned.natives}
    for other in linkage.required(scanned):
        if other not in linkage.given and other.name not in required:
            continue
        is_pair = relations.is_library_of(other.name, scanned.wheel)
        if is_pair and scanned.trees:  # they were one wheel
            continue
        for native in filter(_is_plain_library, other.natives):
            if is_pair and (scanned.is_own or not native.is_vendored):
                yield stem(native.name), other.name, Rule.COPY_OF_OWN_LIBRARY
            elif not native.is_vendored:
                rule = Rule.COPY_OF_REQUIRED if other.manifest else usual
                yield stem(native.name), other.name, rule
            elif is_pair or (native.name not in shipped and other in linkage.given):
                yield stem(native.name), other.name, Rule.SECOND_COPY
    for platform in {native.platform for native in scanned.natives}:
        for provider, declared in linkage.supply(scanned, platform).nvidia.items():
            for library in provider.libraries if declared.extra is None else ():
                yield stem(library), provider.distribution, usual
    for name in required if usual is Rule.COPY_OF_REQUIRED else ():
        if name.startswith("lib") and not (linkage.named(name) or scanned.trees):
            yield stem(split_name(name)[0]), name, usual


def _is_plain_library(native: Native) -> bool:
    return native.binary.kind == "library" and not native.is_extension


def _openmp(scanned: Scanned, linkage: Linkage) -> Iterator[Finding]:
    def runtimes(wheel: Scanned) -> set[str]:
        needed = [name for each in wheel.natives for name in each.binary.needed]
        return {name.lower() for name in needed if policy.OPENMP.fullmatch(stem(name))}

    own = runtimes(scanned)
    together = own.union(*map(runtimes, _related(scanned, linkage)))
    if own and len(together) > 1:
        yield scanned.finding(
            Rule.SECOND_OPENMP,
            f"It can load several OpenMP runtimes, {listed(sorted(together))}. Each starts its own "
            "threads, and some pairs abort.",
            "Link everything against one runtime, kept in one wheel.",
        )
