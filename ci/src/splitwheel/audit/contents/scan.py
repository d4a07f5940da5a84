"""One pass over a wheel. Only one member is unpacked at a time, into a temporary file."""

import csv
import itertools
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import IO

from splitwheel.audit.contents import constants, split_layout
from splitwheel.audit.contents.packed import Unpacked
from splitwheel.audit.contents.scanned import (
    COPIES,
    HEADERS,
    HOST,
    RELOCATABLE,
    STATIC,
    SYMBOLS,
    TESTS,
    Compressible,
    Native,
    Scanned,
    Sizes,
)
from splitwheel.audit.findings import Audience
from splitwheel.common.downloader import Target
from splitwheel_backend.binary import elf, fatbin, gpu_code, gpu_library, pe, reader
from splitwheel_backend.binary.base import FormatError
from splitwheel_backend.model import record
from splitwheel_backend.model.names import SHARED_LIBRARY
from splitwheel_backend.wheel.reader import Member, Members, Wheel

_IN_MEMORY_BYTES = 8 * 2**20
_TEXT_BYTES = 2**20
# A Java class has the same magic, but a larger number after it.
_UNIVERSAL = [b"\xca\xfe\xba\xbe" + count.to_bytes(4) for count in range(1, 5)]
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", *_UNIVERSAL)
_LINKER_INPUT = (b"/*", b"INPUT", b"GROUP", b"!<arch>")
_NO_BINARY = "it is neither ELF, PE nor Mach-O"
_SYMBOL_SECTION = re.compile(r"\.(symtab|strtab|z?debug_.*)")
_OPAQUE_GPU_SECTIONS = (".cask_resource", ".hip_fatbin")  # cuBLAS's own format, and AMD's
_CATEGORIES = (
    (re.compile(r"(^|/)(tests?|__pycache__)/"), TESTS),
    (re.compile(r"\.(h|hh|hpp|hxx|cuh|inl|pxd)$|(^|/)include/"), HEADERS),
    (re.compile(r"\.(a|lib)$"), STATIC),
    (re.compile(r"\.(pdb|debug)$"), SYMBOLS),
    (re.compile(r"\.pyi?$"), "Python"),
)


def scan(
    wheel: Wheel, target: Target, *, is_own: bool = False, audience: Audience = "either"
) -> Scanned:
    scanned = Scanned(wheel, target, is_own, "maintainer" if is_own else audience)
    seen: set[tuple[int, int]] = set()
    with wheel.open() as archive:
        for member in wheel.members.values():
            _scan_member(scanned, archive, member, is_copy=(member.crc, member.size) in seen)
            seen.add((member.crc, member.size))
        _note_what_it_lacks(scanned, archive)
    scanned.sizes.add("zip directory", wheel.size - scanned.sizes.packed.total(), 0)
    if scanned.audience == "installer" and not scanned.platforms:  # it may hold some for each
        scanned.natives = [n for n in scanned.natives if n.platform == target.platform.os_arch]
    split_layout.arrange(scanned)
    return scanned


def _note_what_it_lacks(scanned: Scanned, archive: Members) -> None:
    members, manifest = scanned.wheel.members, scanned.manifest
    required = [listing := f"{scanned.wheel.dist_info}/RECORD"]
    for library in manifest["libraries"] if manifest else ():
        paths = [library["path"], *([library["moved"]["alias"]] if "moved" in library else [])]
        required += [f"{manifest and manifest['name']}/{path}" for path in paths]
    scanned.absent = [path for path in required if path not in members]
    # Installers do not mind a RECORD whose folders are wrong, so only the names are compared.
    held = {PureWindowsPath(path).name for path in members if SHARED_LIBRARY.search(path)}
    with suppress(csv.Error):
        listed = record.parse(archive.text(listing)) if listing in members else ()
        libraries = filter(SHARED_LIBRARY.search, listed)
        scanned.dropped = [path for path in libraries if PureWindowsPath(path).name not in held]


def _scan_member(scanned: Scanned, archive: Members, member: Member, *, is_copy: bool) -> None:
    chunks = archive.chunks(member.name, min(max(member.size >> 8, 2**12), 2**18))
    first = next(chunks, (b"", 0))
    chunks, head = itertools.chain([first], chunks), first[0]
    is_library = SHARED_LIBRARY.search(member.name)
    is_pe = head.startswith(pe.MAGIC) and (is_library or member.name.lower().endswith(".exe"))
    category = next((name for rule, name in _CATEGORIES if rule.search(member.name)), "other files")
    if head.startswith(elf.MAGIC) or is_pe:
        try:
            if _scan_binary(scanned, member, chunks, is_copy=is_copy):
                return
        except _DamagedError as error:
            scanned.damaged[member.name] = str(error)
    elif head.startswith(_MACH_O):
        scanned.mach_o.append(member.name)
        category = HOST
    elif is_library and not head.startswith(_LINKER_INPUT):
        scanned.damaged[member.name] = _NO_BINARY
    elif member.name.endswith((".cmake", ".pc")) and member.size <= _TEXT_BYTES:
        scanned.build_files.append(member.name)
    for _ in chunks:  # to the end, which checks the CRC
        pass
    scanned.sizes.add(category, member.packed, member.size)


class _DamagedError(Exception):
    """The binary is damaged, but the wheel around it is not."""


def _scan_binary(
    scanned: Scanned, member: Member, chunks: Iterator[tuple[bytes, int]], *, is_copy: bool
) -> bool:
    """False for what the system's loader never opens: an object file, a cubin, a .NET assembly."""
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        unpacked = Unpacked(member, chunks, file)
        try:
            native, containers = _read(scanned, member, file)
            binary, compressible = native.binary, native.compressible
            if not scanned.provider:
                native.mentions = constants.nvidia_libraries(file, binary)
        except FormatError as error:
            raise _DamagedError(error.message) from error
    if binary.kind == "object":
        return False

    sizes = Sizes()
    for section in binary.sections:
        if _SYMBOL_SECTION.fullmatch(section.name):
            sizes.add(SYMBOLS, unpacked.cost(section.offset, section.size), section.size)
        elif section.name in _OPAQUE_GPU_SECTIONS:
            sizes.add("other GPU code", unpacked.cost(section.offset, section.size), section.size)
    for container in containers:
        for entry in container.entries:
            cost = unpacked.cost(entry.offset, entry.size)
            category = gpu_code.label(entry.kind, entry.arch)
            sizes.add(RELOCATABLE if container.relocatable else category, cost, entry.size)
            if not container.relocatable and entry.codec != "zstd":
                compressible.packed += cost
                compressible.installed += entry.size
                compressible.raw += entry.unpacked
    if is_copy:
        scanned.sizes.add(COPIES, member.packed, member.size)
    else:
        sizes.add(HOST, member.packed - sizes.packed.total(), member.size - sizes.installed.total())
        for category, cost in sizes.packed.items():
            scanned.sizes.add(category, cost, sizes.installed[category])
    scanned.binaries.append(native)
    return True


def _read(
    scanned: Scanned, member: Member, file: IO[bytes]
) -> tuple[Native, list[fatbin.Container]]:
    binary, is_nvidias = reader.read(file), bool(scanned.provider)
    containers = list(fatbin.read(file, binary.sections))
    code = gpu_code.summarise(containers, is_nvidias=is_nvidias)
    if (containers or is_nvidias) and not code.units:
        containers += constants.embedded_fatbins(file, binary)
        code = gpu_code.summarise(containers, is_nvidias=is_nvidias)
    native = Native(scanned, member, binary, code, Compressible())
    if any(name.startswith(gpu_library.PREFIX) for name in binary.exports or ()):
        # Several binaries' code is mixed there, so a GPU need not run all of it.
        native.fatbins, native.gpu = (
            gpu_library.named(file, containers),
            replace(code, may_select=True),
        )
    native.numpy = constants.numpy_use(file, binary)
    return native, containers


def in_place(scanned: Scanned, member: Member, file: IO[bytes]) -> None:
    """Scan a member that is installed. Its sizes are not divided."""
    head = file.read(8)
    if head.startswith(_MACH_O):
        scanned.mach_o.append(member.name)
    elif head.startswith((elf.MAGIC, pe.MAGIC)):
        try:
            native, _ = _read(scanned, member, file)
        except FormatError as error:
            scanned.damaged[member.name] = error.message
            return
        if native.binary.kind != "object":
            native.compact()
            scanned.binaries.append(native)
    elif SHARED_LIBRARY.search(member.name) and not head.startswith(_LINKER_INPUT):
        scanned.damaged[member.name] = _NO_BINARY
