"""Will it load? Findings about libraries and symbols."""

import itertools
import re
from collections.abc import Iterator

from splitwheel.audit.checks import gpus, refusals, tags
from splitwheel.audit.contents import constants
from splitwheel.audit.contents.scanned import Native, Scanned
from splitwheel.audit.findings import Fault, Finding
from splitwheel.audit.linker import reach, symbols, system
from splitwheel.audit.linker.linkage import Link, Linkage
from splitwheel.audit.rules import Rule
from splitwheel.common import policy
from splitwheel.common import wheels as relations
from splitwheel.common.phrases import listed
from splitwheel_backend.model import names, providers

_COMPILER_RUNTIME = re.compile(r"lib(gcc_s|stdc\+\+|winpthread|gomp|i?omp|gfortran|quadmath)")
_CONSEQUENCES = {
    Rule.NOT_SUPPLIED: "no wheel or requirement supplies, so it does not load on a clean system",
    Rule.NOT_SUPPLIED_OPTIONAL: "no wheel or requirement supplies. It may serve only an optional "
    "feature",
    Rule.MSVC_RUNTIME: "is there only if Microsoft's C++ runtime is installed",
    Rule.LEFT_TO_THE_HOST: "is left to the host, so it loads only where that is installed",
    Rule.SUPPLY_UNCHECKED: "may come with one of its extras; that was not checked",
}


def check(scanned: Scanned, linkage: Linkage) -> Iterator[Finding]:
    for path, reason in scanned.damaged.items():
        yield scanned.finding(
            Rule.CORRUPT_LIBRARY if is_broken_library(scanned, path) else Rule.CORRUPT_OTHER,
            f"It cannot be read, and may not load: {reason}.",
            "Build it again. If it was a symbolic link, ship only the file named as the SONAME.",
            path,
        )
    for path in scanned.absent:
        message = "The wheel lacks this file, so it does not install or does not load."
        yield scanned.finding(Rule.FILES_ABSENT, message, "Download or build it again.", path)
    for path in scanned.dropped:
        message = "Its RECORD lists this library, and the wheel lacks it."
        yield scanned.finding(Rule.FILES_GONE, message, "Download or build it again.", path)
    if said := linkage.installation.unresolved.get(scanned):
        fix = "Check the requirement and the index, or pass the required wheels too."
        yield scanned.finding(Rule.UNRESOLVED, f"Its requirements were not followed. {said}", fix)
    if scanned.mach_o:
        yield scanned.finding(
            Rule.MACH_O,
            "Mach-O files are counted, but what they link is not checked.",
            "`delocate-listdeps --all` lists it.",
            scanned.mach_o[0],
        )
    for tree in scanned.trees:
        for forwarder, problem in broken_forwarders(tree, linkage):
            fix = "Split the ordinary wheels again, and keep the wheels of one run together."
            yield forwarder.finding(Rule.FILES_ABSENT, f"It forwards to a library {problem}.", fix)
    for native in filter(linkage.joins.is_in_use, scanned.natives):
        yield from _libraries(native, linkage)
        yield from _reachable(native, linkage)
        yield from _opened_by_name(native, linkage)
        for fault in faults(native, linkage):
            rule = fault.rule if linkage.is_essential(native) else fault.if_optional
            yield native.finding(rule, fault.message, fault.fix, fault.cure)
    yield from refusals.run_bits(scanned)
    is_for_linux = linkage.installation.target.platform.system == "linux"
    if not (linkage.host or (scanned.audience == "installer" and is_for_linux)):
        yield from refusals.paths(scanned)


def broken_forwarders(tree: Scanned, linkage: Linkage) -> Iterator[tuple[Native, str]]:
    library = linkage.joins.library_wheel(tree)
    for forwarder in tree.forwarders if library else ():
        real = linkage.joins.real(forwarder)
        if not (
            library
            and real.owner is library
            and library.library(forwarder.binary.needed[0], real.platform)
        ):
            yield forwarder, f"that {library and library.name} lacks"
        elif real.binary.system == "linux" and not forwarder.reaches(real.folder):
            yield forwarder, "in a folder that it does not search"


def faults(native: Native, linkage: Linkage) -> list[Fault]:
    """What stops it from loading even when all its libraries are found."""
    if native not in linkage.faults:
        linkage.faults[native] = [
            *symbols.faults(native, linkage),
            *refusals.faults(native, linkage),
            *tags.faults(native, linkage),
            *_numpy(native, linkage),
        ]
    return linkage.faults[native]


def _numpy(native: Native, linkage: Linkage) -> Iterator[Fault]:
    if not native.numpy.is_for_1 or native.owner.name == "numpy":
        return
    if at_hand := linkage.named("numpy"):
        version = max(each.wheel.version for each in at_hand)
        problem = version.major > 1 and f"NumPy {version} is installed with it"
    else:
        required = linkage.supply(native.owner, native.platform).required
        bounds = [each for each in required if each.name.lower() == "numpy"]
        admits_2 = bounds and all(providers.admits(each, 2) for each in bounds)
        problem = bool(admits_2) and "its requirement admits NumPy 2"
    if problem:
        yield Fault(
            Rule.NUMPY_1,
            Rule.NUMPY_1_OPTIONAL,
            f"It is built for NumPy 1, and {problem}.",
            "Build with NumPy 2 and pybind11 2.12 or later, which serves both, or require numpy<2.",
            *("needs", "NumPy 1", "numpy<2"),
        )


def is_broken_library(scanned: Scanned, path: str) -> bool:
    """Of a damaged file: false for test data, and for a symbolic link that became a text file."""
    is_code = names.SHARED_LIBRARY.search(path) and not re.search(r"(^|/)(tests?|data)/", path)
    is_tiny = scanned.wheel.members[path].size < 256 and "neither" in scanned.damaged[path]
    is_link = is_tiny and any(native.path.startswith(f"{path}.") for native in scanned.binaries)
    return bool(is_code) and not is_link


def _libraries(native: Native, linkage: Linkage) -> Iterator[Finding]:
    links = linkage.links(native)
    missing = [link for link in links if link.source == "missing"]
    for rule, group in itertools.groupby(
        sorted(missing, key=lambda link: _rule(link, native, linkage).name),
        lambda link: _rule(link, native, linkage),
    ):
        needed = [link.name for link in group]
        message = f"Needs {listed(needed)}, which {_CONSEQUENCES[rule]}."
        yield native.finding(
            rule, message, _fix(native, needed, linkage), _cure(native, needed, linkage)
        )
    if unknown := [link for link in links if link.source == "unknown" and link.extra is None]:
        # A project knows its own requirements: it may not count on them for these.
        runtime = any(_is_ours_to_declare(link, native) for link in unknown)
        yield native.finding(
            Rule.RUNTIME_UNCHECKED if runtime else Rule.SUPPLY_UNCHECKED,
            f"Needs {listed(link.name for link in unknown)}, which may come through "
            f"{listed((n for link in unknown for n in link.candidates), 3)}; that was not checked.",
            f"{how_to_see(native.owner, linkage)} Declare or vendor what they do not supply.",
            how_to_see(native.owner, linkage) if native.owner.audience == "installer" else None,
        )
    if (optional := [link for link in links if link.extra]) and linkage.is_essential(native):
        extras = listed(f"[{link.extra}]" for link in optional)
        yield native.finding(
            Rule.ONLY_IN_EXTRA,
            f"Needs {listed(link.name for link in optional)}, which only the extra {extras} "
            "installs, so a plain install does not load it.",
            "Make that a plain requirement, or open the library with dlopen at first use.",
            f"Install it with {extras}.",
        )


def _rule(link: Link, native: Native, linkage: Linkage) -> Rule:
    if linkage.is_left_to_the_host(link.name) and native.owner.audience == "maintainer":
        return Rule.LEFT_TO_THE_HOST
    if policy.is_msvc_runtime(link.name):
        return Rule.MSVC_RUNTIME
    if not linkage.is_essential(native):
        return Rule.NOT_SUPPLIED_OPTIONAL
    return Rule.SUPPLY_UNCHECKED if link.candidates else Rule.NOT_SUPPLIED


def how_to_see(scanned: Scanned, linkage: Linkage) -> str:
    """Say how the requirements that were not seen can be."""
    if scanned.whole in linkage.installation.followed or scanned in linkage.installation.unresolved:
        return "Install it, and audit that with --env."
    return "Pass those wheels too, or --resolve."


def _is_ours_to_declare(link: Link, native: Native) -> bool:
    is_ours = relations.is_library_of(link.provider or "", native.owner.wheel)
    return not is_ours and bool(_COMPILER_RUNTIME.match(link.name))


def distribution_of(library: str, user: Native, linkage: Linkage) -> str | None:
    """A wheel that is known to hold a library: one of NVIDIA's, or one that was given."""
    holders = providers.of_library(library, user.platform.system)
    major = gpus.cuda_major(user) or gpus.wheel_major(user.owner)
    holders = tuple(holder for holder in holders if holder.major == major) or holders[-1:]
    given = [
        scanned.name
        for scanned in linkage.holders(library, user.platform)
        if scanned not in linkage.installation.followed and scanned is not user.owner
    ]
    return next(iter([*(holder.distribution for holder in holders), *given]), None)


def _cure(native: Native, needed: list[str], linkage: Linkage) -> str:
    known = {
        "apt-get": {name: system.package_of(name) for name in needed},
        "pip": {name: distribution_of(name, native, linkage) for name in needed},
    }
    steps = [
        f"run `{installer} install {' '.join(sorted(set(filter(None, packages.values()))))}`"
        for installer, packages in known.items()
        if any(packages.values())
    ]
    if rest := [name for name in needed if not any(each[name] for each in known.values())]:
        steps.append(f"install what has {listed(rest, 3)}")
    when = "To use it" if linkage.is_essential(native) else "If you use that feature"
    return f"{when}, {' and '.join(steps)}."


def _fix(native: Native, needed: list[str], linkage: Linkage) -> str:
    if all(map(linkage.is_left_to_the_host, needed)):
        return "Tell your users to install it."
    known = [distribution_of(name, native, linkage) for name in needed]
    declare, vendor = list(filter(None, known)), None in known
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
    if is_start and (lost := reach.lost(native, linkage)) and linkage.is_essential(native):
        yield native.finding(
            Rule.NO_SEARCH_PATH,
            f"No $ORIGIN path leads to {listed(lost)}, and no Python code here preloads it.",
            "Add the library's folder to the search path, or open it before the import.",
        )


def _opened_by_name(native: Native, linkage: Linkage) -> Iterator[Finding]:
    if not native.mentions or providers.is_nvidia(native.owner.name):
        return
    supply = linkage.supply(linkage.joins.package(native), native.platform)
    if any(
        declared.extra is None and not providers.is_nvidia(declared.name)
        for declared in supply.unseen.values()
    ):
        return
    beside = linkage.wheels if native.owner in linkage.installation.followed else supply.wheels
    held = [found.name for wheel in (native.owner, *beside) for found in wheel.natives]
    present: set[str | None] = {provider.name for provider in supply.nvidia}
    present |= {
        _component(names.unmangled(name), native) for name in (*held, *native.binary.needed)
    }
    if absent := sorted(n for n in native.mentions if _component(n, native) not in present):
        yield native.finding(
            Rule.OPENED_BY_NAME,
            f"It names {listed(absent)}, probably for dlopen, and nothing installs that: the "
            "features that use it work only beside a CUDA toolkit.",
            "Require NVIDIA's wheel for it, in an extra if the feature is optional.",
        )


def _component(library: str, user: Native) -> str | None:
    return constants.components(user.binary.system).get(constants.title(library))
