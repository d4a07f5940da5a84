"""What a wheel's Python code lacks as it is imported: modules, names in them, and libraries."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from packaging.utils import canonicalize_name

from splitwheel.audit.contents.scanned import Scanned
from splitwheel.audit.linker import system
from splitwheel.audit.linker.linkage import Linkage, stem
from splitwheel.audit.results import modules
from splitwheel.audit.results.verdict import Obstacle
from splitwheel.audit.source import values
from splitwheel.audit.source.values import Group, Library, Need
from splitwheel.common import policy
from splitwheel_backend.model import driver, providers

# glibc, the C++ runtime, and what Python's own modules link.
_ALWAYS_THERE = re.compile(
    r"c|m|dl|pthread|rt|util|resolv|z|stdc\+\+|gcc_s|python[\d.]*|System|objc"
    r"|ssl|crypto?|ffi|sqlite3|bz2|lzma|uuid|readline|ncursesw|tinfo"
)
_FILE = re.compile(r"\w[\w.+-]*\.(so[.\d]*|dll|dylib)")
_RAISES = Obstacle("unknown", "Its import seems to raise an exception on this Python and platform.")

Lacks = dict[Obstacle, bool]  # whether the import is sure to meet each


class AtImport:
    def __init__(
        self,
        scanned: Scanned,
        of: "Callable[[Scanned], AtImport]",
        linkage: Linkage,
        *,
        has_driver: bool,
    ) -> None:
        self.scanned, self.linkage, self.has_driver = scanned, linkage, has_driver
        self._of, self._supply = of, linkage.supply(scanned)
        self._system = linkage.installation.target.platform.system
        self._known: dict[Need, Lacks] = {}

    def obstacles(self) -> Iterator[Obstacle]:
        scanned, installation = self.scanned, self.linkage.installation
        is_followed = scanned.whole in installation.followed and not installation.host
        if scanned.manifest or not (is_followed or scanned.preloads):
            return
        is_all_seen = is_followed and self._supply.names.isdisjoint(installation.unread)
        for module in (*scanned.imported.tops, *scanned.imported.inner):
            is_top = module in scanned.imported.tops
            for obstacle, is_sure in self._lacks(module).items():
                if obstacle.lack == "library":
                    is_plain = is_sure or obstacle.installer
                    yield obstacle if is_plain else replace(obstacle, state="unknown")
                elif is_all_seen and is_top:
                    yield obstacle
                elif is_all_seen and obstacle.lack == "removed":  # no optional package cures that
                    reason = f"Its module {module} does not load. {obstacle.reason}"
                    yield Obstacle("unknown", reason)

    def _lacks(self, need: Need) -> Lacks:
        if need not in self._known:
            self._known[need] = {}  # modules import one another
            match need:
                case Group():
                    self._known[need] = self._of_group(need)
                case str():
                    self._known[need] = self._of_name(need)
                case Library() if obstacle := self._of_library(need):
                    found = obstacle if obstacle is _RAISES else replace(obstacle, lack="library")
                    self._known[need] = {found: True}
                case None:
                    self._known[need] = {_RAISES: True}
        return self._known[need]

    def _of_group(self, group: Group) -> Lacks:
        failures = [self._lacks(attempt) for attempt in group.unless]
        if not all(failures) or (group.given and all(map(self._lacks, group.given))):
            return {}
        found: Lacks = {}
        for need in group.needs:
            for obstacle, is_sure in self._lacks(need).items():
                found[obstacle] = is_sure or found.get(obstacle, False)
        if failures and found:  # any one of the ways would do, so the easiest is named
            is_sure = all(any(way.values()) for way in (*failures, found))
            easiest = max([*failures, found], key=self._ease)
            found = {obstacle: is_sure and sure for obstacle, sure in easiest.items()}
        # Much code imports or raises under conditions that never hold. Little opens a library so.
        return {
            obstacle: is_sure and group.is_sure
            for obstacle, is_sure in found.items()
            if (is_sure and group.is_sure) or obstacle.lack == "library"
        }

    def _ease(self, way: Lacks) -> tuple[bool, ...]:
        has_command = all(obstacle.installer for obstacle in way)
        return has_command, any(it.lack == "library" for it in way), _RAISES not in way

    def _of_name(self, name: str) -> Lacks:
        imported, parent = self.scanned.imported, name.rpartition(".")[0]
        above = self._lacks(parent) if parent else {}
        if name in imported.needs:
            return above | self._lacks(imported.needs[name])
        if (native := self.scanned.modules.get(name)) and native.numpy.is_imported:
            return above | self._lacks("numpy")
        top = name.partition(".")[0]
        if (dist := canonicalize_name(top)) in self._supply.names and not self.linkage.named(dist):
            return {}  # it is required, and was not seen
        others = [it for it in self.linkage.with_module(top) if it is not self.scanned.whole]
        for other in (it for it in others if name in it.sources and it.preloads and not it.trees):
            if name in other.imported.needs and name not in other.imported.always:
                return above | self._of(other)._lacks(name)
        is_anothers = any(parent in other.sources for other in others)
        is_own = parent in imported.needs and f"{parent}.__init__" not in self.scanned.importable
        if above or is_own or (imported.changes_the_search and not is_anothers):
            return above
        obstacle = modules.obstacle(name, self.linkage)
        return {obstacle: True} if obstacle else {}

    @cached_property
    def _held(self) -> set[str]:
        others = (n for wheel in self.linkage.required(self.scanned) for n in wheel.natives)
        shared = (n for n in others if n.owner.moved or not (n.is_vendored or n.is_extension))
        return {stem(native.name) for native in (*self.scanned.natives, *shared)}

    def _is_there(self, title: str) -> bool:
        host, is_windows = self.linkage.host, self._system == "win32"
        return bool(
            _ALWAYS_THERE.fullmatch(title)
            or (is_windows and policy.is_system_library(f"{title}.dll", "win32"))
            or (stem(title) and any(held.startswith(stem(title)) for held in self._held))
            or (host and host.finds(title))
        )

    def _of_library(self, library: Library) -> Obstacle | None:
        """Judge one call. The names that may reach it are alternatives."""
        words = [word.rpartition("/")[2] for word in library.words]
        files = [word for word in words if _FILE.fullmatch(word)]
        suffix = values.LIBRARY_FILES.get(self._system, "").removeprefix("lib").removeprefix("%s")
        if files and not (files := [file for file in files if suffix in file]):
            return _RAISES  # they are another system's
        titles = [re.sub(r"^lib|\.(so[.\d]*|dll|dylib)$", "", it) for it in files or words]
        host, supply = self.linkage.host, self._supply
        holders = [each for file in files for each in providers.of_library(file, self._system)]
        is_required = any(it in supply.nvidia and not supply.nvidia[it].extra for it in holders)
        if is_required or any(map(self._is_there, titles)) or (host and any(map(host.has, files))):
            return None
        for title in titles if self._system == "linux" else ():
            if soname := system.soname_of(title):
                reason = f"Its import opens {soname}, which no wheel supplies."
                return Obstacle("needs", reason, soname, "apt-get", system.package_of(soname) or "")
            if driver.supplies(soname := f"lib{title}.so.1"):
                needs = Obstacle("needs", f"Its import opens {soname}.", soname, "driver")
                return needs if host or not self.has_driver else None
        if files:
            is_unseen = any(each.extra is None for each in supply.unseen.values())
            reason = f"Its import opens {files[0]}, which no wheel at hand supplies."
            return Obstacle("unknown" if is_unseen else "needs", reason, files[0])
        if self.linkage.joins.code(self.scanned):
            return None
        return Obstacle("unknown", "It holds no binary, and opens a library by a computed name.")
