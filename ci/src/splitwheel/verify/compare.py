"""Compares the split wheels with the ordinary wheel that they were made from."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from splitwheel.common import host_libraries
from splitwheel.verify import origins, steps
from splitwheel.verify.environment import Environment
from splitwheel.verify.pairs import Pair
from splitwheel.verify.steps import Outcome, Step
from splitwheel_backend.binary import reader
from splitwheel_backend.binary.base import FormatError
from splitwheel_backend.model import driver, names

Outcomes = dict[Step, Outcome]


def paths(pair: Pair) -> Iterator[str]:
    """Yield what the thin wheel lost. This needs no host."""
    if not (pair.ordinary and pair.thin):
        return
    ordinary, thin = pair.ordinary.wheel, pair.thin
    members = {member.installed: member for member in thin.members.values()}
    for member in ordinary.members.values():
        path = pair.tree.get(member.installed, "")
        if member.name.startswith(f"{ordinary.dist_info}/"):
            path = member.name.replace(ordinary.dist_info, thin.dist_info, 1)
            if path.endswith(("/RECORD.jws", "/RECORD.p7s")):  # they sign the old RECORD
                continue
        elif ".data/" in member.installed:  # headers, whose place depends on the installer
            path = member.name.replace(ordinary.dist_info[:-10], thin.dist_info[:-10], 1)
        if path not in members:
            yield f"{member.name} is in {ordinary.path.name}, and not in the split install."
        elif member.is_executable and not members[path].is_executable:
            yield f"{member.name} may be executed in the ordinary install, and not in the split."


def survey(split: Environment, ordinary: Environment) -> tuple[Outcomes, Outcomes]:
    """Load every module and entry point in both, then each moved library by its ordinary path."""
    tree, moved = split.pair.tree, split.pair.moved
    opens: list[Step] = [("open", path) for path in ordinary.paths if tree.get(path) in moved]
    first = steps.packages(ordinary.paths, ordinary.pair.name)

    def in_both(wanted: list[Step], apart: int) -> tuple[Outcomes, Outcomes]:
        theirs = steps.take(ordinary, wanted, first, apart=apart)
        split.reuse_bytecode(ordinary)
        placed: dict[Step, Step] = {s: (s[0], tree[s[1]]) if s in opens else s for s in wanted}
        ours = steps.take(split, list(placed.values()), first, apart=apart)
        return {step: ours[placed[step]] for step in wanted}, theirs

    ours, theirs = in_both(
        [*steps.modules(ordinary.paths), *steps.entry_points(ordinary.pair), *opens], 1
    )
    for step in ours:  # a slow module may be just over the limit on one side
        if sum(steps.HANGS in (side[step].error or "") for side in (ours, theirs)) == 1:
            ours[step], theirs[step] = (again[step] for again in in_both([step], 4))
    return ours, theirs


def modules(ours: Outcomes, theirs: Outcomes) -> Iterator[str]:
    """Yield each step that works on one side only, but not a package's modules after it."""
    said = set()
    for step, outcome in ours.items():
        error = outcome.error or theirs[step].error
        if bool(outcome.error) != bool(theirs[step].error) and error not in said:
            said.add(error)
            side = "split" if outcome.error else "ordinary"
            verb = "opens" if step[0] == "open" else "imports"
            yield f"{step[1]} {verb} in one install, but fails in the {side} one: {error}"


def libraries(
    split: Environment, ordinary: Environment, ours: Outcomes, theirs: Outcomes
) -> Iterator[str]:
    """Yield what differs in the libraries that the package's code loads, and that its paths do."""
    pair = split.pair
    for taken in ([step for step in ours if step[0] != "open"], list(ours)):
        mine, plain = (steps.libraries(side[step] for step in taken) for side in (ours, theirs))
        mapped = set(map(split.in_site, mine))
        for path in filter(ordinary.paths.__contains__, map(ordinary.in_site, plain)):
            entry = pair.moved.get(place := pair.tree[path])
            wanted = f"{pair.loader}/{entry['path']}" if entry else place
            if wanted not in mapped:
                yield (
                    f"The ordinary install loads {path}, but the split one does not load {wanted}: "
                    "the package falls back to something else."
                )
        yield from origins.problems(split, mine, origins.faults(ordinary, plain))


def wants_host(install: Environment, error: str, excluded: Sequence[str]) -> bool:
    """Tell whether an import failed for want of a library that the wheel leaves to the host."""
    absent = re.findall(r"([\w.+-]+): cannot open shared object", error)
    if re.search("DLL load failed|Could not find module", error):  # which does not say what
        for path in filter(names.SHARED_LIBRARY.search, install.paths):
            with suppress(FormatError):
                absent += reader.read_path(install.site_packages / path).needed
    has_cuda = names.cuda_major(install.pair.variant)  # a cpu variant must do without the driver
    return any(
        (has_cuda and driver.supplies(name))
        or host_libraries.host_only(name)
        or host_libraries.matches(name, excluded)
        for name in absent
    )
