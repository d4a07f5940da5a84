"""Traces each needed library to whatever supplies it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from packaging.requirements import Requirement

from splitwheel import policy
from splitwheel.audit import entry, supply
from splitwheel.audit.findings import Fault, listed
from splitwheel.audit.scanned import Native, Scanned
from splitwheel_backend.model import driver, names, nvidia, providers
from splitwheel_backend.model.names import split_name
from splitwheel_backend.model.platforms import OsArch

Source = Literal["wheel", "sibling", "requirement", "platform", "driver", "unknown", "missing"]


@dataclass(frozen=True)
class Link:
    name: str
    source: Source
    provider: str | None = None  # a distribution; if unknown, those that might supply it
    extra: str | None = None  # the extra without which it is not installed
    target: Native | None = None  # the library itself, if it is at hand
    candidates: tuple[str, ...] = ()  # if the source is unknown


@dataclass
class Resolved:
    """What the index added to one wheel's requirements."""

    pins: list[Requirement] = field(default_factory=list)
    wheels: list[Scanned] = field(default_factory=list)


class Linkage:
    """The links of every binary in a set of wheels."""

    def __init__(self, wheels: Sequence[Scanned], resolved: Mapping[Scanned, Resolved]) -> None:
        self.wheels = wheels
        self.glibc: int | None = None  # the minor version, if one machine is asked about
        self._resolved = dict(resolved)
        for each in resolved.values():
            self._resolved |= dict.fromkeys(each.wheels, Resolved([], each.wheels))
        self._supplies: dict[tuple[Scanned, OsArch], supply.Supply] = {}
        self._links: dict[Native, list[Link]] = {}
        self._essential: dict[Scanned, set[Native]] = {}
        self.faults: dict[Native, list[Fault]] = {}  # filled by whoever first asks

    def supply(self, scanned: Scanned, platform: OsArch) -> supply.Supply:
        if (scanned, platform) not in self._supplies:
            resolved = self._resolved.get(scanned, Resolved())
            pool = [*self.wheels, *resolved.wheels]
            self._supplies[scanned, platform] = supply.gather(
                scanned, platform, pool, resolved.pins
            )
        return self._supplies[scanned, platform]

    def links(self, native: Native) -> list[Link]:
        if native not in self._links:
            needed = dict.fromkeys(native.binary.needed)
            self._links[native] = [self._trace(native, name) for name in needed]
        return self._links[native]

    def closure(self, natives: Iterable[Native]) -> list[Native]:
        """`natives` and all at hand that they load."""
        found = dict.fromkeys(natives)
        queue = list(found)
        while queue:
            for link in self.links(queue.pop()):
                if link.target and link.target not in found:
                    found[link.target] = None
                    queue.append(link.target)
        return list(found)

    def is_essential(self, native: Native) -> bool:
        """Whether some wheel is certainly useless without it. If not, it may be optional."""
        if native.owner.is_own:
            return True
        users = [each for each in self.wheels if each.installs_on(native.platform)]
        users = [
            each
            for each in users
            if each is native.owner or native.owner in self.supply(each, native.platform).wheels
        ]
        return any(native in self._essential_to(each) for each in users)

    def _essential_to(self, scanned: Scanned) -> set[Native]:
        """What importing the wheel always loads, and all that those binaries load.

        Code that opens libraries by name cannot be followed. So the roots, which are the binaries
        that no other one needs, count too if there is only one, or if none of them can load:
        either way the wheel has no choice that works.
        """
        if scanned not in self._essential:
            imported = entry.imported(scanned) if scanned.natives else entry.Imported()
            needed = {link.target for each in scanned.natives for link in self.links(each)}
            roots = [n for n in scanned.natives if n not in needed and not n.is_vendored]
            # Beside the library that the wheel is named after, the others may be plug-ins.
            title = stem(split_name(scanned.name)[0].removeprefix("nvidia-"))
            libraries = [each for each in scanned.natives if not each.is_extension]
            if named := [each for each in libraries if stem(each.name) == title]:
                roots = [*named, *(each for each in roots if each.is_extension)]
            nothing_works = len(roots) == 1 or all(map(self._cannot_load, roots))
            unguarded = [n for n in roots if nothing_works and n not in imported.sometimes]
            self._essential[scanned] = set(self.closure([*imported.always, *unguarded]))
        return self._essential[scanned]

    def _cannot_load(self, native: Native) -> bool:
        links = (link for each in self.closure([native]) for link in self.links(each))
        return any(link.source == "missing" for link in links)

    def _trace(self, native: Native, name: str) -> Link:
        owner, platform = native.owner, native.platform
        if target := owner.library(name, platform, native):
            return Link(name, "wheel", owner.name, target=target)
        if policy.is_system_library(name, platform.system):
            return Link(name, "platform")
        if driver.supplies(name):
            return Link(name, "driver")

        known = self.supply(owner, platform)
        holders = providers.of_library(name, platform.system)
        options = [
            Link(
                name, "sibling" if other in self.wheels else "requirement", other.name, d.extra, it
            )
            for other, d in known.wheels.items()
            if (it := other.library(name, platform, native))
        ]
        options += [
            Link(name, "requirement", each.distribution, known.nvidia[each].extra)
            for each in holders
            if each in known.nvidia
        ]
        if options:
            return min(options, key=lambda link: link.extra is not None)
        for other in (owner, *known.wheels):
            if any(path.rpartition("/")[2] == name for path in other.damaged):
                return Link(name, "wheel" if other is owner else "sibling", other.name)

        unseen = [each.name for each in known.unseen.values() if each.extra is None]
        if not holders and nvidia.LIBRARY_NAME.match(
            name
        ):  # nvidia.toml lists only the main libraries
            at_hand = {each.name for each in known.wheels}
            unseen += [c.distribution for c in known.nvidia if c.distribution not in at_hand]
        extra = None
        if namesakes := _namesakes(name, known.unseen):
            unseen, extra = namesakes[:1], known.unseen[namesakes[0]].extra
        if not unseen:
            return Link(name, "missing")
        return Link(name, "unknown", listed(unseen, 3), extra, candidates=tuple(unseen))


def stem(library: str) -> str:
    """ "gomp" for libgomp.so.1, and for a vendored libgomp-a34b3233.so.1.0.0."""
    name = names.unmangled(library.lower()).partition(".")[0].removeprefix("lib")
    return names.module_name(name)


def _namesakes(library: str, distributions: Collection[str]) -> list[str]:
    return [each for each in distributions if stem(split_name(each)[0]) == stem(library)]
