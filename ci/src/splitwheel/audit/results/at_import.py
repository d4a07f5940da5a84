"""What a wheel's Python code lacks as it is imported: modules, names in them, and libraries."""

import re
from collections.abc import Iterator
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
    def __init__(self, scanned: Scanned, linkage: Linkage, *, has_driver: bool) -> None:
        self.scanned, self.linkage, self.has_driver = scanned, linkage, has_driver
        self._system = linkage.installation.target.platform.system
        self._supply = linkage.supply(scanned)
        self._known: dict[Need, Lacks] = {}
        self._libraries: set[Obstacle] = set()

    def obstacles(self) -> Iterator[Obstacle]:
        scanned, installation = self.scanned, self.linkage.installation
        is_followed = scanned.whole in installation.followed and not installation.host
        if scanned.manifest or not (is_followed or scanned.preloads):
            return
        is_all_seen = is_followed and self._supply.names.isdisjoint(installation.unread)
        for obstacle, is_sure in self._lacks(scanned.imported.start).items():
            if not (is_sure or obstacle.installer):
                yield replace(obstacle, state="unknown", need=None)
            elif is_all_seen or obstacle in self._libraries:
                yield obstacle

    def _lacks(self, need: Need) -> Lacks:
        if need not in self._known:
            self._known[need] = {}  # modules import one another
            match need:
                case Group():
                    self._known[need] = self._of_group(need)
                case str():
                    self._known[need] = self._of_name(need)
                case Library() if obstacle := self._of_library(need):
                    self._libraries |= {obstacle} - {_RAISES}
                    self._known[need] = {obstacle: True}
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
            if (is_sure and group.is_sure) or obstacle in self._libraries
        }

    def _ease(self, way: Lacks) -> tuple[bool, ...]:
        has_command = all(obstacle.installer for obstacle in way)
        return has_command, not self._libraries.isdisjoint(way), _RAISES not in way

    def _of_name(self, name: str) -> Lacks:
        imported, parent = self.scanned.imported, name.rpartition(".")[0]
        above = self._lacks(parent) if parent else {}
        if name in imported.needs:
            return above | self._lacks(imported.needs[name])
        if (native := self.scanned.modules.get(name)) and native.numpy.is_imported:
            return above | self._lacks("numpy")
        top = canonicalize_name(name.partition(".")[0])
        if top in self._supply.names and not self.linkage.named(top):
            return {}  # it is required, and was not seen
        if above or (imported.changes_the_search and not self._is_in_another(parent)):
            return above
        obstacle = modules.obstacle(name, self.linkage)
        return {obstacle: True} if obstacle else {}

    def _is_in_another(self, module: str) -> bool:
        wheels = self.linkage.with_module(module.partition(".")[0])
        return any(module in it.sources for it in wheels if it is not self.scanned.whole)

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
