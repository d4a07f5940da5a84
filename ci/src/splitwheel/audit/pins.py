"""Do pins, name suffixes and CUDA majors agree?"""

from collections.abc import Iterator

from packaging.requirements import Requirement

from splitwheel.audit import gpus, supply
from splitwheel.audit.findings import Finding, listed
from splitwheel.audit.linkage import Linkage
from splitwheel.audit.scan import Scanned
from splitwheel.templates.backend import facts
from splitwheel.templates.backend.naming import cuda_major, split_name


def check(scanned: Scanned, linkage: Linkage) -> Iterator[Finding]:
    links = [link for native in scanned.natives for link in linkage.links(native)]
    linked = {link.provider for link in links if link.source in ("sibling", "requirement")}
    if any(name.startswith("nvidia-") for name in linked if name):
        linked.add("cuda-toolkit")
    for declared in supply.requirements(scanned):
        yield from _pin(scanned, declared, linkage, is_linked=declared.name in linked)
        yield from _required_major(scanned, declared, is_linked=declared.name in linked)
    yield from _linked_major(scanned, linkage)


def _text(requirement: Requirement) -> str:
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    return f"{requirement.name}{extras}{requirement.specifier}"


def is_exact(requirement: Requirement) -> bool:
    return any(s.operator in ("==", "===") and "*" not in s.version for s in requirement.specifier)


def _pin(
    scanned: Scanned, declared: supply.Declared, linkage: Linkage, *, is_linked: bool
) -> Iterator[Finding]:
    requirement = declared.requirement
    sibling = supply.sibling(declared, linkage.wheels, scanned)
    if sibling and sibling is not scanned and not supply.satisfies(sibling, declared):
        yield scanned.finding(
            "pin-mismatch",
            "warning" if declared.extra else "error",
            f"Requires {_text(requirement)}, but the one given is {sibling.wheel.version}: "
            "they cannot be installed together.",
            "Build both from the same version.",
        )
    is_pair = supply.is_library_of(declared.name, scanned.name)
    is_nvidia = declared.name.startswith(("nvidia-", "cuda-toolkit"))
    if (
        (is_pair or (is_linked and not is_nvidia))
        and not declared.extra
        and not is_exact(requirement)
    ):
        version = (
            sibling.wheel.version if sibling else scanned.wheel.version if is_pair else "VERSION"
        )
        yield scanned.finding(
            "loose-pin",
            "warning",
            f"Requires {_text(requirement)}, so it can meet a build of that library that it was "
            "not compiled against.",
            f"Pin it exactly ({requirement.name}=={version}), unless its ABI is kept stable.",
        )


def _required_major(
    scanned: Scanned, declared: supply.Declared, *, is_linked: bool
) -> Iterator[Finding]:
    requirement, name = declared.requirement, declared.name
    base, variant = split_name(name)
    unsuffixed = {c.distribution: c for c in supply.components("linux") if c.major >= 13}
    if supply.is_placeholder(name):
        yield scanned.finding(
            "cuda-mismatch",
            "warning" if declared.extra else "error",
            f"Requires {name}, which is an empty placeholder.",
            f"From CUDA 13 on, that wheel has no suffix: require {base}.",
        )
        return

    # Only these two are numbered as CUDA is: cuFFT 12 belongs to CUDA 13.
    is_numbered = name in ("cuda-toolkit", "nvidia-cuda-runtime")
    majors = [each for each in facts.majors() if is_numbered and supply.admits(requirement, each)]
    if variant and (major := cuda_major(variant)):
        majors = [major]
    _, own = split_name(scanned.name)
    is_other_variant = variant not in (None, own) and supply.is_library_of(name, scanned.name)
    is_other_major = bool(own and majors) and cuda_major(own or "cpu") not in majors
    if own and not declared.extra and (is_other_variant or is_other_major):
        yield scanned.finding(
            "cuda-mismatch",
            "error",
            f"Its name says {own}, but it requires {_text(requirement)}.",
            f"Require the {own} build, or change the suffix.",
        )
    elif is_numbered and is_linked and supply.admits(requirement, max(facts.majors()) + 1):
        yield scanned.finding(
            "loose-pin",
            "warning",
            f"Requires {_text(requirement)}, which admits the next CUDA major and its new SONAMEs.",
            "Add an upper bound.",
        )
    elif is_numbered and is_linked and name in unsuffixed and unsuffixed[name].major not in majors:
        yield scanned.finding(
            "cuda-mismatch",
            "error",
            f"Links CUDA {unsuffixed[name].major}, but requires {_text(requirement)}.",
            "Require the major that it was built with.",
        )


def _linked_major(scanned: Scanned, linkage: Linkage) -> Iterator[Finding]:
    _, variant = split_name(scanned.name)
    if variant is None:
        return
    using = {each: majors for each in scanned.natives if (majors := gpus.linked_majors(each))}
    for native in scanned.natives:
        # With cudart linked statically, the PTX still dates the toolkit.
        if native not in using and (major := gpus.cuda_major(native)):
            using[native] = [major]
    wrong = [each for each, majors in using.items() if cuda_major(variant) not in majors]
    for native in wrong:
        is_certain = (variant != "cpu" and len(wrong) == len(using)) or linkage.is_essential(native)
        yield native.finding(
            "cuda-mismatch",
            "error" if is_certain else "warning",
            f"Uses CUDA {listed(map(str, using[native]))}, but the wheel's name says {variant}.",
            "Build it with the toolkit that the name promises, or change the suffix.",
        )
