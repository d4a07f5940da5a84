"""Decides which files of a variant's wheels go to its library wheel, on one platform."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from splitwheel_backend.model import names, providers, pytorch
from splitwheel_backend.split import packages, runtime_files, search_paths
from splitwheel_backend.split.contents import File
from splitwheel_backend.split.options import Options
from splitwheel_backend.split.release import Source
from splitwheel_backend.split.report import Note

_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".tcc")
_BUILD_FILES = (".cmake", ".pc")
_REPRODUCIBLE = (
    "Build them once for all Pythons, or in one folder with a compiler cache, as `splitwheel "
    "build` does. If one copy can serve every Python, name them with --share."
)
# --share would hand out one build's temporary folder.
_RELATIVE = "It probably names a folder of the build. Make its paths relative."

Row = list[File]  # one file's copies in the variant's wheels


@dataclass
class Placement:
    moved: dict[File, File] = field(default_factory=dict)  # each gives way to a forwarder to that
    copied: list[File] = field(default_factory=list)  # these stay too
    notes: list[Note] = field(default_factory=list)

    @property
    def libraries(self) -> list[File]:
        return list(dict.fromkeys(self.moved.values()))


def place(sources: Sequence[Source], options: Options) -> Placement:
    """Apply the rules that docs/splitwheel/reference/split.md lists."""
    rules = _Rules(sources, options)
    staying = {key: why for key in rules.libraries if (why := rules.own_reason(key))}
    while more := {
        key: why
        for key in rules.libraries
        if key not in staying and (why := rules.reason_among(key, staying))
    }:
        staying |= more
    moving = [rules.rows[key] for key in rules.libraries if key not in staying]
    placement = Placement(_without_copies(moving), notes=list(rules.notes(staying)))
    if not moving:
        return placement
    data = [row for row in rules.data.values() if rules.is_same(row)]
    consumers = [row[0] for row in data if _is_for_consumers(row[0], placement.libraries)]
    placement.copied = consumers
    asking = [file for file in placement.libraries if rules.asks_where(file)]
    others = (row[0] for row in data if not _is_for_consumers(row[0], placement.libraries))
    if beside := [file for file in others if any(_may_read(each, file) for each in asking)]:
        placement.copied = consumers + beside
        message = (
            f"{_some([file.path for file in asking])} may read files beside itself, so the library "
            f"wheel has a copy of {_some([file.path for file in beside])}."
        )
        cure = "To save that, leave the library where it is with --keep."
        size = sum(file.member.packed for file in beside)
        placement.notes.append(Note("data-copied", message, cure, size))
    differing = (key for key, row in rules.data.items() if not rules.is_same(row))
    if lost := [key for key in differing if key.endswith((*_HEADERS, *_BUILD_FILES))]:
        message = f"{_some(lost)} differs between the wheels, so C programs do not get it."
        is_header_lost = any(key.endswith(_HEADERS) for key in lost)
        cure = _REPRODUCIBLE if is_header_lost else _RELATIVE
        placement.notes.append(Note("not-for-consumers", message, cure))
    return placement


@dataclass(frozen=True)
class _Reason:
    code: str
    text: str  # completes "It stays, as ..."
    cure: str = ""


class _Rules:
    def __init__(self, sources: Sequence[Source], options: Options) -> None:
        self.sources, self.options = sources, options
        self.system = sources[0].target.places[0].system
        self.rows: dict[str, Row] = {}
        for source in sources:
            keys = [self.key(file) for file in source.files]
            is_unique = len(set(keys)) == len(keys)
            for key, file in zip(keys, source.files, strict=True):
                self.rows.setdefault(key if is_unique else file.path, []).append(file)
        inside = {key: row for key, row in self.rows.items() if not row[0].is_outside}
        self.libraries = [key for key, row in inside.items() if all(f.is_library for f in row)]
        self.data = {
            key: row
            for key, row in inside.items()
            if not any(file.is_library or file.is_python for file in row)
        }
        self.by_name: dict[str, set[str]] = {}
        for key, row in self.rows.items():
            for file in row:
                for name in filter(None, (file.name, file.binary.soname if file.binary else None)):
                    self.by_name.setdefault(self.linked_as(name), set()).add(key)
        self.pinned = self.needed_from_afar()
        self._asks: dict[File, bool] = {}

    def key(self, file: File) -> str:
        """A repair tool names its copy by its bytes, so --share must see through that name."""
        is_renamed = names.is_vendored(file.path) and self.is_named(self.options.share, [file])
        return posixpath.join(file.folder, names.unmangled(file.name)) if is_renamed else file.path

    def linked_as(self, name: str) -> str:
        return providers.library_key(posixpath.basename(name), self.system)

    def needs(self, row: Row) -> set[str]:
        """Return the wheel's own files that have the name of something that it links."""
        wanted = {self.linked_as(name) for file in row for name in file.needed}
        return {key for name in wanted for key in self.by_name.get(name, ())}

    @staticmethod
    def is_named(globs: Sequence[str], row: Row) -> bool:
        return any(file.matches(glob) for glob in globs for file in row)

    def is_same(self, row: Row) -> bool:
        if len(row) != len(self.sources) or row[0].top in runtime_files.reserved_names():
            return False
        if len({file.digest for file in row}) == 1:
            return True
        return self.is_named(self.options.share, row) and len(set(map(_interface, row))) == 1

    def needed_from_afar(self) -> dict[str, str]:
        """Return the libraries that a binary needs which could not find the library wheel."""
        found: dict[str, str] = {}
        for source in self.sources:
            for file in filter(lambda file: file.binary, source.files):
                # On Windows only the line in a package's __init__.py shows the way.
                is_lost = self.system == "win32" and not file.is_library
                is_lost = is_lost and not (file.is_python and packages.outermost(file, source))
                waiting = list(self.needs([file])) if file.is_outside or is_lost else []
                while waiting:
                    if (key := waiting.pop()) not in found:
                        found[key] = file.member.name
                        waiting += self.needs(self.rows[key])
        return found

    def own_reason(self, key: str) -> _Reason | None:
        row = self.rows[key]
        first = row[0]
        assert first.binary
        if self.is_named(self.options.keep, row):
            return _Reason("kept", "--keep names it")
        if first.top in runtime_files.reserved_names():
            return _Reason("stays", "the library wheel has a file of its own at that path")
        if len(row) != len(self.sources):
            return _Reason("differs", "only some of the wheels have it", _REPRODUCIBLE)
        if not self.is_same(row) and self.is_named(self.options.share, row):
            cure = "--share needs copies with the same exports and needs. " + _REPRODUCIBLE
            return _Reason("differs", "its exports or its needs differ between the wheels", cure)
        if not self.is_same(row):
            return _Reason("differs", "it differs between the wheels", _REPRODUCIBLE)
        if key in self.pinned:
            text = f"{self.pinned[key]} needs it, and could not find it in the library wheel"
            return _Reason("stays", text, "Move that file into the package.")
        if self.system == "win32" and not first.binary.exports:
            return _Reason("stays", "it exports nothing that could be forwarded")
        if self.system == "win32" and not all(map(packages.all_of, self.sources)):
            return _Reason("stays", "no package's __init__.py could show Windows the way to it")
        if any("/" in name for name in first.needed):
            return _Reason("stays", "it links a library by its path")
        if self.asks_where(first) and (other := self.reaches_out(first)):
            return _Reason("stays", f"it may look for ../{other} from its own path")
        return None

    def reason_among(self, key: str, staying: dict[str, _Reason]) -> _Reason | None:
        """Return why it must stay with the others that do."""
        row, moving = self.rows[key], set(self.libraries) - staying.keys()
        if needed := sorted(self.needs(row) - moving):
            return _Reason("needs", f"it needs {needed[0]}, which stays")
        first, others = row[0], [self.rows[other][0] for other in staying]
        if self.asks_where(first):
            differing = [
                data[0]
                for data in self.data.values()
                if not (self.is_same(data) or data[0].name.endswith(_BUILD_FILES))
                and _may_read(first, data[0])
            ]
            tops = {file.top for file in (*others, *differing)}
            tops = {first.top, *(top for top in tops if first.mentions(f"../{top}/"))}
            sought = [file for file in others if file.top in tops or not file.folder]
            # A repair tool's copy knows nothing of the package beside it.
            sought += [f for f in differing if f.top in tops or not names.is_vendored(first.path)]
            if sought:
                text = f"it can find its own path, and may look for {sought[0].path} from there"
                return _Reason("needs", text, "Make that file the same in every wheel.")
        # The library wheel has one search path, and each label has its own copy of these.
        near = [file for file in others if file.folder in search_paths.folders(first)]
        if near and len({source.label for source in self.sources}) > 1 and _opens_libraries(first):
            return _Reason("needs", f"it may open {near[0].path}, which stays")
        return None

    def asks_where(self, file: File) -> bool:
        if file not in self._asks:
            assert file.unpacked
            self._asks[file] = (
                file.unpacked.binary.locates_itself
                or file.unpacked.count("/proc/self/maps") > 0
                or (_opens_libraries(file) and file.mentions("$ORIGIN"))
            )
        return self._asks[file]

    def reaches_out(self, file: File) -> str | None:
        """Return another distribution's folder to which it holds a relative path."""
        required = {names.module_name(item.name.lower()) for item in file.wheel.requirements}
        tops = sorted({"nvidia", *required} - {row[0].top for row in self.rows.values()})
        if file.mentions("../"):
            return next((t for t in tops if file.mentions(f"../{t}/")), None)
        return None

    def notes(self, staying: dict[str, _Reason]) -> Iterator[Note]:
        by_reason: dict[_Reason, list[str]] = {}
        has_releases = len({source.label.torch for source in self.sources}) > 1
        for key, reason in staying.items():
            # What links PyTorch must differ between its releases.
            if not (has_releases and any(map(pytorch.is_library, self.rows[key][0].needed))):
                by_reason.setdefault(reason, []).append(key)
        for reason, keys in by_reason.items():
            size = sum(file.member.packed for key in keys for file in self.rows[key][1:])
            yield Note(reason.code, f"{_some(keys)} stays, as {reason.text}.", reason.cure, size)


def _interface(file: File) -> object:
    if not (binary := file.binary):
        return None
    needs = frozenset(map(names.unmangled, binary.needed))
    return frozenset(binary.exports or ()), needs, binary.defined_versions - {binary.soname}


def _opens_libraries(file: File) -> bool:
    return bool(file.binary and any(item.name == "dlopen" for item in file.binary.imports))


def _may_read(library: File, data: File) -> bool:
    """A static archive is for linkers, unless the library is one and holds its name."""
    return not data.is_archive or library.mentions(data.name)


def _without_copies(rows: Iterable[Row]) -> dict[File, File]:
    """A wheel holds libx.so, libx.so.1 and libx.so.1.2 as copies. One of them serves for all."""
    alike: dict[object, list[Row]] = {}
    for row in rows:
        first = row[0]
        assert first.binary
        stem = names.split_library(first.name)[0] if first.binary.system == "linux" else first.name
        alike.setdefault((first.folder, first.digest, stem), []).append(row)
    moved: dict[File, File] = {}
    for group in alike.values():
        firsts = [row[0] for row in group]
        real = max(firsts, key=lambda file: bool(file.binary and file.binary.soname == file.name))
        moved |= {file: real for row in group for file in row}
    return moved


def _is_for_consumers(file: File, libraries: Sequence[File]) -> bool:
    if file.name.endswith((".lib", ".dll.a")):  # an import library
        stems = (names.split_library(library.name)[0] for library in libraries)
        return names.split_library(file.name)[0] in stems
    return is_header(file.path) or file.name.endswith(_BUILD_FILES)


def is_header(path: str) -> bool:
    return "include" in path.split("/")[:-1] or path.endswith(_HEADERS)


def _some(paths: Sequence[str]) -> str:
    return paths[0] + f" (and {len(paths) - 1} more)" * (len(paths) > 1)
