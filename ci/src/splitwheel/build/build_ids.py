"""Build IDs, by which a debugger or a profiler finds a binary's debug file."""

import hashlib
import io
import struct

from splitwheel_backend.binary import elf
from splitwheel_backend.binary.base import FormatError, Section

_NOTE = struct.Struct("<4xI8x")  # the ID's length, and then the ID


def sections(data: bytes) -> dict[str, Section]:
    """Empty for what is no ELF program or library. The audit judges a damaged one."""
    try:
        found = elf.read(io.BytesIO(data)).sections if data.startswith(elf.MAGIC) else ()
    except FormatError:
        return {}
    return {section.name: section for section in found}


def _place(data: bytes) -> slice | None:
    if (note := sections(data).get(".note.gnu.build-id")) is None or note.size <= _NOTE.size:
        return None
    (length,) = _NOTE.unpack_from(data, note.offset)
    start = note.offset + _NOTE.size
    return slice(start, start + min(length, note.size - _NOTE.size))


def of(data: bytes) -> str | None:
    place = _place(data)
    return data[place].hex() if place else None


def replaced(data: bytes, build_id: str | None = None) -> bytes:
    """With another ID: by default, a hash of the rest of the file.

    The linker's own also covers what is later stripped or rewritten, such as paths of the build
    machine and the names of nvcc's temporary files. It would differ between two equal builds.
    """
    if (place := _place(data)) is None:
        return data
    before, after = data[: place.start], data[place.stop :]
    if build_id:
        return before + bytes.fromhex(build_id) + after
    return before + hashlib.shake_128(before + after).digest(place.stop - place.start) + after
