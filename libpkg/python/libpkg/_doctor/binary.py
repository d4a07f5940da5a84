"""The libraries and symbols that a 64-bit ELF or PE file needs and offers."""

import mmap
import struct
from dataclasses import dataclass, field


@dataclass
class Linkage:
    needed: list[str] = field(default_factory=list)
    imports: set[str] = field(default_factory=set)
    exports: set[str] = field(default_factory=set)


def linkage(path: str) -> Linkage:
    """Empty if the file cannot be read: the system loader's own words then have to do."""
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data[:6] == b"\x7fELF\x02\x01":
                return _elf(data)
            if data[:2] == b"MZ":
                return _pe(data)
    except (OSError, ValueError, IndexError, OverflowError, struct.error):
        pass
    return Linkage()


def _text(data: mmap.mmap, offset: int) -> str:
    end = data.find(b"\0", offset, offset + 65536)
    if end < 0:
        raise ValueError("unterminated name")
    return data[offset:end].decode(errors="replace")


def _elf(data: mmap.mmap) -> Linkage:
    found = Linkage()
    table, step, count = struct.unpack_from("<Q10xHH", data, 40)
    sections = [struct.unpack_from("<4xI16xQQI", data, table + step * n) for n in range(count)]
    for kind, start, size, link in sections:
        if kind == 6:  # SHT_DYNAMIC
            for tag, value in struct.iter_unpack("<qQ", data[start : start + size]):
                if tag == 1:  # DT_NEEDED
                    found.needed.append(_text(data, sections[link][1] + value))
        elif kind == 11:  # SHT_DYNSYM
            for name, info, section in struct.iter_unpack("<IBxH16x", data[start : start + size]):
                # Only global symbols: which weak ones a C++ library has is up to its compiler.
                if info >> 4 == 1 and (section == 0 or info & 15 != 0) and section < 0xFF00:
                    names = found.exports if section else found.imports
                    names.add(_text(data, sections[link][1] + name))
    return found


def _pe(data: mmap.mmap) -> Linkage:
    found = Linkage()
    (header,) = struct.unpack_from("<I", data, 60)
    count, optional, magic = struct.unpack_from("<6xH12xH2xH", data, header)
    if magic != 0x20B:
        return found
    table = header + 24 + optional
    sections = [struct.unpack_from("<12xIII", data, table + 40 * n) for n in range(count)]

    def offset(address: int) -> int:
        for start, size, position in sections:
            if start <= address < start + size:
                return int(position + address - start)
        raise ValueError("address outside every section")

    exports, imports = struct.unpack_from("<I4xI", data, header + 24 + 112)
    if exports:
        count, names = struct.unpack_from("<24xI4xI", data, offset(exports))
        for index in range(count):
            (name,) = struct.unpack_from("<I", data, offset(names) + 4 * index)
            found.exports.add(_text(data, offset(name)))
    while imports:
        lookup, name, addresses = struct.unpack_from("<I8xII", data, offset(imports))
        if not name:
            break
        found.needed.append(_text(data, offset(name)))
        position = offset(lookup or addresses)
        while entry := struct.unpack_from("<Q", data, position)[0]:
            if not entry >> 63:  # by name, not by ordinal
                found.imports.add(_text(data, offset(entry) + 2))
            position += 8
        imports += 20
    return found
