"""Traces each needed library to whatever supplies it."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from packaging.requirements import Requirement

from splitwheel.audit.contents import torch_trees
from splitwheel.audit.contents.scanned import Native, Scanned
from splitwheel.audit.findings import Fault
from splitwheel.audit.linker import supply, system
from splitwheel.audit.linker.joins import Joins
from splitwheel.audit.linker.supply import Supply
from splitwheel.audit.linker.system import Host
from splitwheel.common import host_libraries, policy
from splitwheel.common import wheels as relations
from splitwheel.common.downloader import Target
from splitwheel.common.phrases import listed
from splitwheel.common.wheels import Declared
from splitwheel_backend.model import driver, names, nvidia, providers, pytorch
from splitwheel_backend.model.names import split_name
from splitwheel_backend.model.platforms import OsArch

Source = Literal["wheel", "sibling", "requirement", "platform", "driver", "unknown", "missing"]

_FOR_DEVELOPERS = re.compile(r"test|dev|doc|lint|bench|typ|example|build|cover|check|^ci$")


@dataclass(frozen=True)
class Link:
    name: str
    source: Source
    provider: str | None = None  # a distribution; if unknown, those that might supply it
    extra: str | None = None  # the extra without which it is not installed
    target: Native | None = None  # the library itself, if it is at hand
    candidates: tuple[str, ...] = ()  # unseen requirements; if it is missing, unseen extras


@dataclass
class Installation:
    """What is known of all that is installed beside the given wheels."""

    target: Target
    host: Host | None = None  # if they are installed on this machine
    is_project: bool = False  # the given wheels are a whole environment
    direct: list[Requirement] = field(default_factory=list)  # what that project asks for
    followed: set[Scanned] = field(default_factory=set)  # all that these require is here
    dependencies: list[Scanned] = field(default_factory=list)
    optional: list[Scanned] = field(default_factory=list)  # what only an extra would install
    unread: dict[str, str] = field(default_factory=dict)  # why a package has no wheel here
    unresolved: dict[Scanned, str] = field(default_factory=dict)  # what the resolver said
    excluded: Sequence[str] = ()  # patterns for libraries that are left to the host


@dataclass(frozen=True)
class Start:
    """Where the loading of a wheel's code starts."""

    guarded: set[Native]  # the modules that it imports, but not always
    roots: list[Native]  # the binaries that no other one needs
    essential: set[Native]  # those without which the wheel is useless, in other wheels too
    certain: set[Native]  # of those, the ones that are not merely one choice among several


class Linkage:
    """The links of every binary in a set of wheels."""

    def __init__(self, wheels: Sequence[Scanned], installation: Installation) -> None:
        self.installation, self.host = installation, installation.host
        self.given, self.wheels = frozenset(wheels), [*wheels, *installation.dependencies]
        self.faults: dict[Native, list[Fault]] = {}  # filled by whoever first asks
        self._named = supply.by_name(self.wheels)
        self.joins = Joins(self._named)
        self._pool = supply.by_name([*self.wheels, *installation.optional])
        self._supplies: dict[tuple[Scanned, OsArch], supply.Supply] = {}
        self._links: dict[Native, list[Link]] = {}
        self._starts: dict[Scanned, Start] = {}

    def named(self, distribution: str) -> list[Scanned]:
        return self._named.get(distribution, [])

    def supply(self, scanned: Scanned, platform: OsArch | None = None) -> supply.Supply:
        scanned = self.joins.view(scanned) if scanned.trees else scanned
        usual = self.installation.target.platform.os_arch
        platform = platform or (usual if scanned.installs_on(usual) else min(scanned.platforms))
        if (scanned, platform) not in self._supplies:
            found = supply.gather(scanned, platform, self._pool)
            if scanned.whole in self.installation.followed:
                self._settle(found)
            self._supplies[scanned, platform] = found
        return self._supplies[scanned, platform]

    def _settle(self, found: Supply) -> None:
        """Count what is installed, whichever extra asked for it, and nothing that is not."""
        unread = self.installation.unread
        for other, declared in found.wheels.items():
            if other.name in self._named:
                found.wheels[other] = Declared(declared.requirement, None)
        found.nvidia = {
            provider: declared
            for provider, declared in found.nvidia.items()
            if declared.extra and provider.distribution not in self._pool
        }
        found.unseen = {k: d for k, d in found.unseen.items() if d.extra or k in unread}

    def required(self, scanned: Scanned) -> list[Scanned]:
        """List the wheels at hand that a plain install of it takes."""
        found = self.supply(scanned)
        return [other for other in found.wheels if other.name in found.names]

    def is_left_to_the_host(self, library: str) -> bool:
        is_excluded = host_libraries.matches(library, self.installation.excluded)
        return is_excluded or bool(host_libraries.host_only(library))

    def holders(self, library: str, platform: OsArch) -> list[Scanned]:
        """The wheels that hold a library, whether or not anything requires them."""
        return self._holders.get((providers.library_key(library, platform.system), platform), [])

    @cached_property
    def _holders(self) -> dict[tuple[str, OsArch], list[Scanned]]:
        found: dict[tuple[str, OsArch], list[Scanned]] = {}
        for scanned in self.wheels:
            for key in scanned.libraries:
                found.setdefault(key, []).append(scanned)
        return found

    def with_module(self, top: str) -> list[Scanned]:
        """List the wheels that install something under a top-level name."""
        return self._tops.get(top, [])

    @cached_property
    def _tops(self) -> dict[str, list[Scanned]]:
        found: dict[str, list[Scanned]] = {}
        for scanned in self.wheels:
            for name in scanned.top_level:
                found.setdefault(name, []).append(scanned)
        return found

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
        users = [self.joins.package(native), *self._users.get(native.owner, ())]
        return any(native in self.start(user).essential for user in users)

    @cached_property
    def _users(self) -> dict[Scanned, set[Scanned]]:
        """For each wheel, those that link it, directly or not."""
        found: dict[Scanned, set[Scanned]] = {}
        for scanned in self.wheels:
            for native in self.closure(self.joins.code(scanned)):
                if native.owner is not scanned:
                    found.setdefault(native.owner, set()).add(scanned)
        return found

    def start(self, scanned: Scanned) -> Start:
        """Essential is what importing the wheel always loads, and all that those binaries load.

        Code that opens libraries by name cannot be followed. So the roots count too if there is
        only one, or if none of them can load: either way the wheel has no choice that works.
        """
        scanned = self.joins.view(scanned)
        if scanned not in self._starts:
            natives = self.joins.code(scanned)
            modules, imported = scanned.modules, scanned.imported
            always = [modules[name] for name in imported.always & modules.keys()]
            always += scanned.preloaded
            guarded = {  # SWIG's wrappers give only the last part of the name
                native
                for name, native in modules.items()
                if not imported.sometimes.isdisjoint((name, name.rpartition(".")[2]))
            }
            needed = {link.target for native in natives for link in self.links(native)}
            unneeded = [n for n in natives if n not in needed or n.is_extension]
            roots = chosen = [n for n in unneeded if not n.is_vendored] or unneeded
            # Beside the library that the wheel is named after, the others may be plug-ins.
            title = stem(split_name(scanned.name)[0].removeprefix("nvidia-"))
            libraries = [n for n in natives if n.binary.kind == "library" and not n.is_extension]
            main = scanned.provider.libraries if scanned.provider else ()
            if named := [n for n in libraries if stem(n.name) == title or n.name in main]:
                chosen = [*named, *(native for native in roots if native.is_extension)]
            nothing_works = len(chosen) == 1 or all(map(self._cannot_load, chosen))
            unguarded = [n for n in chosen if nothing_works and n not in guarded]
            essential = set(self.closure([*always, *unguarded]))
            certain = set(self.closure(always)) if unguarded[1:] else essential
            if named and chosen == named:
                certain |= set(self.closure(named))
            self._starts[scanned] = Start(guarded, roots, essential, certain)
        return self._starts[scanned]

    def _cannot_load(self, native: Native) -> bool:
        links = (link for each in self.closure([native]) for link in self.links(each))
        return any(link.source == "missing" for link in links)

    def _from_needs(self, name: str, owner: Scanned, known: Supply) -> list[Link]:
        """A manifest records what the wheels beneath held, for when they are not at hand."""
        return [
            Link(name, "requirement", declared.name, declared.extra)
            for wheel in (owner, *known.wheels)
            for need in wheel.needs
            if (declared := known.unseen.get(need["distribution"]))
            and any(library["name"] == name for library in need["libraries"])
        ]

    def _trace(self, native: Native, name: str) -> Link:
        owner, platform = self.joins.package(native), native.platform
        if name.startswith(("$ORIGIN/", "${ORIGIN}/")):  # a path, which is not searched for
            path = posixpath.normpath(f"{native.folder or '.'}/{name.partition('/')[2]}")
            for other in (native.owner, *self.supply(owner, platform).wheels):
                for found in (each for each in other.natives if each.member.installed == path):
                    return Link(
                        name,
                        "wheel" if other is native.owner else "sibling",
                        other.name,
                        None,
                        found,
                    )
        is_systems = policy.is_system_library(name, platform.system)
        # A copy of one of the system's libraries that no search path leads to is not the one used.
        if target := owner.library(name, platform, native):
            real = self.joins.real(target)
            if real in owner.forwarders:
                return self._behind_a_forwarder(name, owner)
            if not is_systems or platform.system != "linux" or self._is_reached(real, native):
                where: Source = "wheel" if real.owner is native.owner else "sibling"
                return Link(name, where, real.owner.name, target=real)
        if is_systems:
            return Link(name, "platform")
        if driver.supplies(name):
            return Link(name, "driver")

        known = self.supply(owner, platform)
        is_torchs = torch_trees.is_split(owner) and pytorch.is_library(name)
        if is_torchs and not (self.host or self.named("torch")):
            # Its metadata admits only the releases that it has a tree for.
            return Link(name, "requirement", "torch")
        holders = providers.of_library(name, platform.system)
        options = [
            Link(name, "sibling" if other in self.given else "requirement", other.name, d.extra, it)
            for other, d in known.wheels.items()
            if (it := self._in_another(other, name, native))
        ]
        options += [
            Link(name, "requirement", each.distribution, known.nvidia[each].extra)
            for each in holders
            if each in known.nvidia
        ]
        if not (options or self.host):
            options = self._from_needs(name, owner, known)
        if owner.whole in self.installation.followed and all(link.extra for link in options):
            for other in self.holders(name, platform):
                target = self._in_another(other, name, native)
                if target and self._is_found_in_passing(target, native):
                    source: Source = "sibling" if other in self.given else "requirement"
                    return Link(name, source, other.name, None, target)
            if self.host and self.host.has(name, native.binary.search_paths):
                return Link(name, "platform")
        if options:
            return min(options, key=lambda link: link.extra is not None)
        for other in (owner, *known.wheels):
            if any(path.rpartition("/")[2] == name for path in other.damaged):
                return Link(name, "wheel" if other is owner else "sibling", other.name)

        unseen = [each.name for each in known.unseen.values() if each.extra is None]
        # nvidia.toml lists only the main libraries.
        if not holders and nvidia.LIBRARY_NAME.match(name):
            seen = {other.name for other in known.wheels}
            unseen += [
                provider.distribution
                for provider, declared in known.nvidia.items()
                if provider.distribution not in seen and declared.extra is None
            ]
        extra = None
        if namesakes := _namesakes(name, known.unseen):
            unseen, extra = namesakes[:1], known.unseen[namesakes[0]].extra
        if unseen:
            return Link(name, "unknown", listed(unseen, 3), extra, candidates=tuple(unseen))
        extras = {each.extra or "" for each in known.unseen.values()}
        useful = sorted(extra for extra in extras if not _FOR_DEVELOPERS.search(extra))
        is_known = holders or system.package_of(name) or self.is_left_to_the_host(name)
        return Link(name, "missing", candidates=() if is_known or owner.is_own else tuple(useful))

    def _in_another(self, other: Scanned, name: str, user: Native) -> Native | None:
        found = (self.joins.view(other) if other.trees else other).library(
            name, user.platform, user
        )
        return found and self.joins.real(found)

    def _behind_a_forwarder(self, name: str, tree: Scanned) -> Link:
        """Trace a library that has moved to a wheel which is not at hand, or which lacks it."""
        if library := self.joins.library_wheel(tree):
            return Link(name, "sibling", library.name)
        unseen = [it for it in self.supply(tree).names if relations.is_library_of(it, tree.wheel)]
        return Link(name, "unknown", listed(unseen), candidates=tuple(unseen))

    def _is_reached(self, library: Native, user: Native) -> bool:
        lenders = (other for other in user.owner.natives if other.binary.lends_search_paths)
        return user.reaches(library.folder) or (
            not user.is_extension and any(other.reaches(library.folder) for other in lenders)
        )

    def _is_found_in_passing(self, library: Native, user: Native) -> bool:
        """Tell whether a library in a wheel that the user's does not require is found anyway."""
        found = self.joins.package(user).imported
        imported = {name.partition(".")[0] for name in found.always | found.sometimes}
        return (
            user.reaches(library.folder)
            or providers.is_nvidia(library.owner.name)
            or not imported.isdisjoint(library.owner.top_level - self.joins.package(user).top_level)
        )


def stem(library: str) -> str:
    """ "gomp" for libgomp.so.1, and for a vendored libgomp-a34b3233.so.1.0.0."""
    name = names.unmangled(library.lower()).partition(".")[0].removeprefix("lib")
    return names.module_name(name)


def _namesakes(library: str, distributions: Collection[str]) -> list[str]:
    return [each for each in distributions if stem(split_name(each)[0]) == stem(library)]
