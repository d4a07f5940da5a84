"""A wheel's name, metadata and members, read in place and within stated limits."""

import configparser
import io
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path

from packaging.metadata import RawMetadata, parse_email
from packaging.requirements import Requirement
from packaging.tags import Tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from splitwheel_backend.binary.base import FormatError

MAX_MEMBERS = 200_000
MAX_MEMBER_BYTES = 8 * 2**30
MAX_TOTAL_BYTES = 32 * 2**30
MAX_RATIO = 100  # of unpacked to packed bytes, for a member or a wheel above RATIO_APPLIES_FROM
RATIO_APPLIES_FROM = 128 * 2**20
MAX_TEXT_BYTES = 32 * 2**20  # a file that is read whole, and the zip's directory
MAX_REQUIREMENTS = 10_000

_REMEDY = "Download or build the wheel again."
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


@dataclass(frozen=True)
class Member:
    name: str
    size: int
    packed: int
    crc: int
    is_symlink: bool
    is_executable: bool

    @property
    def installed(self) -> str:
        """Its path from site-packages, which is `name` unless it is in the .data folder."""
        match = re.fullmatch(r"[^/]+\.data/([^/]+)/(.+)", self.name, re.DOTALL)
        if not match:
            return self.name
        scheme = {"purelib": "", "platlib": "", "scripts": "../../../bin/", "data": "../../../"}
        return scheme[match[1]] + match[2] if match[1] in scheme else self.name


@dataclass(frozen=True, eq=False)
class Wheel:
    path: Path
    size: int
    name: str  # normalised, as in "libfoo-cu12"
    version: Version
    tags: frozenset[Tag]  # from the file's name, which is what installers go by
    recorded_tags: frozenset[str]  # from WHEEL
    requirements: tuple[Requirement, ...]
    extras: tuple[str, ...]
    entry_points: dict[str, dict[str, str]]  # group, name, "module:attribute"
    metadata: RawMetadata
    dist_info: str
    members: dict[str, Member]  # files only

    @contextmanager
    def open(self) -> Iterator["Archive"]:
        with _archive(self.path) as archive:
            yield archive


class _File(io.BufferedReader):
    is_opening = True

    def read(self, size: int | None = -1) -> bytes:
        # zipfile reads the whole directory in one call, before its members can be counted.
        if self.is_opening and size is not None and size > MAX_TEXT_BYTES:
            raise ValueError(f"its directory is larger than {MAX_TEXT_BYTES >> 20} MiB")
        return super().read(size)


class Archive:
    """An open wheel. Reading a member to its end checks its CRC."""

    def __init__(self, path: Path, file: _File) -> None:
        self._path, self._file = path, file
        with self._explained("It is no zip archive, or is cut short"):
            self.zip = zipfile.ZipFile(file)
        file.is_opening = False

    @contextmanager
    def _explained(self, problem: str) -> Iterator[None]:
        try:
            yield
        except _ZIP_ERRORS as error:
            raise _unusable(self._path, f"{problem} ({error})") from error

    def chunks(self, name: str, size: int = 2**16) -> Iterator[tuple[bytes, int]]:
        """A member's bytes in pieces, each with roughly how many packed bytes led up to its end."""
        with self._explained(f"{name} is damaged"), self.zip.open(name) as member:
            start = self._file.tell()
            while piece := member.read1(size):  # type: ignore[attr-defined]
                yield piece, self._file.tell() - start

    def read(self, name: str) -> bytes:
        if self.zip.getinfo(name).file_size > MAX_TEXT_BYTES:
            raise _unusable(self._path, f"{name} is larger than {MAX_TEXT_BYTES >> 20} MiB")
        return b"".join(piece for piece, _ in self.chunks(name))

    def text(self, name: str) -> str:
        return self.read(name).decode("utf-8-sig", errors="replace")


def load(path: Path) -> Wheel:
    """Raises FormatError, an InputError, unless `path` is a wheel that is safe to unpack."""
    with _archive(path) as archive:
        try:
            name, version, _, tags = parse_wheel_filename(path.name)
        except ValueError as error:
            raise _unusable(path, str(error), "Give the file its original name.") from error
        size = path.stat().st_size
        members = _members(path, size, archive.zip.infolist())
        dist_info = _dist_info(path, name, members)
        metadata = _metadata(path, name, version, archive.read(f"{dist_info}/METADATA"))
        recorded = HeaderParser().parsestr(archive.text(f"{dist_info}/WHEEL")).get_all("Tag", [])
        entry_points = f"{dist_info}/entry_points.txt"
        return Wheel(
            path=path,
            size=size,
            name=name,
            version=version,
            tags=tags,
            recorded_tags=frozenset(str(tag).strip() for tag in recorded),
            requirements=_requirements(path, metadata.get("requires_dist", [])),
            extras=tuple(map(canonicalize_name, metadata.get("provides_extra", []))),
            entry_points=_entry_points(
                path, archive.text(entry_points) if entry_points in members else ""
            ),
            metadata=metadata,
            dist_info=dist_info,
            members=members,
        )


def _unusable(path: Path, problem: str, remedy: str = _REMEDY) -> FormatError:
    return FormatError(f"{path} is not a usable wheel. {problem[:500]}.", remedy)


@contextmanager
def _archive(path: Path) -> Iterator[Archive]:
    if not path.is_file():  # opening a pipe would wait for ever
        raise _unusable(path, "There is no such file", "Check the path.")
    try:
        file = _File(io.FileIO(path))
    except OSError as error:
        raise _unusable(path, str(error.strerror), "Check its permissions.") from error
    with file:
        yield Archive(path, file)


def _members(path: Path, size: int, entries: list[zipfile.ZipInfo]) -> dict[str, Member]:
    if len(entries) > MAX_MEMBERS:
        raise _unusable(path, f"It has more than {MAX_MEMBERS:,} members")
    if sum(entry.compress_size for entry in entries) > size:
        raise _unusable(path, "Its members overlap, or claim more bytes than it has")
    members = {}
    for entry in entries:
        name = entry.filename
        parts = re.split(r"[/\\]", entry.orig_filename)
        if ".." in parts or not parts[0] or re.match(r"[A-Za-z]:", name):
            raise _unusable(path, f"The member {name!r} would be written outside its folder")
        if name in members:
            raise _unusable(path, f"It holds {name!r} twice")
        # zipfile cannot limit what bzip2 or LZMA inflate to, and PyPI takes neither.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise _unusable(path, f"{name!r} is neither stored nor deflated")
        _check_size(path, repr(name), entry.file_size, entry.compress_size, MAX_MEMBER_BYTES)
        if not entry.is_dir():
            mode = entry.external_attr >> 16
            members[name] = Member(
                name,
                entry.file_size,
                entry.compress_size,
                entry.CRC,
                stat.S_ISLNK(mode),
                bool(mode & 0o111),
            )
    _check_size(path, "It", sum(entry.file_size for entry in entries), size, MAX_TOTAL_BYTES)
    return members


def _check_size(path: Path, what: str, size: int, packed: int, limit: int) -> None:
    if size > limit or size > max(RATIO_APPLIES_FROM, MAX_RATIO * packed):
        raise _unusable(
            path,
            f"{what} inflates from {packed:,} to {size:,} bytes; the limits are "
            f"{limit >> 30} GiB, and {MAX_RATIO} to 1 above {RATIO_APPLIES_FROM >> 20} MiB",
            "Do not install it unless you trust its source.",
        )


def _dist_info(path: Path, name: str, members: dict[str, Member]) -> str:
    folders = {top for each in members if (top := each.partition("/")[0]).endswith(".dist-info")}
    if len(folders) != 1:
        raise _unusable(path, f"It has {len(folders)} .dist-info folders, and needs one")
    (folder,) = folders
    if not canonicalize_name(folder).startswith(f"{name}-"):
        raise _unusable(path, f"Its name is {name}, but it holds {folder}")
    for required in ("METADATA", "WHEEL"):
        if f"{folder}/{required}" not in members:
            raise _unusable(path, f"It has no {folder}/{required}")
    return folder


def _metadata(path: Path, name: str, version: Version, data: bytes) -> RawMetadata:
    metadata, unparsed = parse_email(data)
    if "requires-dist" in unparsed:
        raise _unusable(path, "Requires-Dist in its METADATA is not UTF-8")
    try:
        stated = canonicalize_name(metadata["name"]), Version(metadata["version"])
    except (KeyError, ValueError) as error:
        raise _unusable(path, "Its METADATA has no valid Name and Version") from error
    if stated != (name, version):
        raise _unusable(path, f"Its METADATA is that of {stated[0]} {stated[1]}")
    return metadata


def _requirements(path: Path, lines: list[str]) -> tuple[Requirement, ...]:
    if len(lines) > MAX_REQUIREMENTS or sum(map(len, lines)) > 100 * MAX_REQUIREMENTS:
        raise _unusable(
            path, f"It has more than {MAX_REQUIREMENTS:,} requirements, or 1 MB of them"
        )
    found = []
    for line in lines:
        try:
            found.append(Requirement(line))
            str(found[-1])  # recurses deeper than parsing does
        except (ValueError, RecursionError) as error:
            raise _unusable(path, f"Its METADATA has an invalid requirement, {line!r}") from error
    return tuple(found)


def _entry_points(path: Path, text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(delimiters=("=",), strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        parser.read_string("\n".join(line.strip() for line in text.splitlines()))
    except configparser.Error as error:
        raise _unusable(path, "Its entry_points.txt is not a valid INI file") from error
    return {group: dict(parser[group]) for group in parser.sections()}
