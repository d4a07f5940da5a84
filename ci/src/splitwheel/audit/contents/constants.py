"""What a binary's constant data tells. It is searched in pieces, as it may be gigabytes."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import IO, NamedTuple

from splitwheel_backend.binary import fatbin
from splitwheel_backend.binary.base import Binary, FormatError, Section, Source
from splitwheel_backend.model import providers

READ_ONLY, DATA = re.compile(r"\.(rodata|rdata)$"), re.compile(r"\.l?(rodata|rdata|data)")
# Each starts with plain text, which is much quicker to search for than a choice of names.
_ENDINGS = {"linux": re.compile(rb"\.so[.\d]{0,12}\0"), "win32": re.compile(rb"\.dll\0")}
_START = re.compile(rb"\w{1,40}\Z")
_NUMPY = re.compile(rb"numpy\.(_?core|lib\0)(\.multiarray failed)?")
_NUMPY_API = re.compile(rb"_ARRAY_API|flatiter\0")  # Cython checks the sizes of NumPy's types
_FATBIN = re.compile(rb"\x50\xed\x55\xba\x01\0\x10\0(?s:(.{8}))")
_PIECE, _MARGIN = 2**22, 4096


def search(
    file: IO[bytes], binary: Binary, sections: re.Pattern[str], pattern: re.Pattern[bytes]
) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Yield each match with its offset. Its `string` holds some kilobytes on either side."""
    source = Source(file)
    for section in (each for each in binary.sections if sections.match(each.name)):
        end = section.offset + section.size
        for offset in range(section.offset, end, _PIECE):
            low = max(offset - _MARGIN, section.offset)
            data = source.read(low, min(offset + _PIECE + _MARGIN, end) - low, section.name)
            for match in pattern.finditer(data):
                if offset <= low + match.start() < offset + _PIECE:
                    yield low + match.start(), match


def title(library: str) -> str:
    """Return "libcublas" for libcublas.so.12, and "cublas" for cublas64_12.dll."""
    return re.split(r"\.|64_|_\d", library, maxsplit=1)[0]


@cache
def components(system: str) -> dict[str, str]:
    """Map the title of each of NVIDIA's libraries to its component."""
    known = providers.of_system(system)
    return {title(library): provider.name for provider in known for library in provider.libraries}


def nvidia_libraries(file: IO[bytes], binary: Binary) -> frozenset[str]:
    """Find those that it names, as it does to open them later."""
    found = set()
    for _, ending in search(file, binary, READ_ONLY, _ENDINGS[binary.system]):
        start = _START.search(ending.string, max(ending.start() - 40, 0), ending.start())
        if start and title(start[0].decode()) in components(binary.system):
            found.add((start[0] + ending[0][:-1]).decode())
    return frozenset(found)


class NumpyUse(NamedTuple):
    is_imported: bool = False  # as the module is, where pybind11 and rust-numpy wait for an array
    is_for_1: bool = False


def numpy_use(file: IO[bytes], binary: Binary) -> NumpyUse:
    """Tell whether it takes NumPy's C API or its types, and looks only where NumPy 1 had them.

    NumPy 2's headers, and the pybind11 and rust-numpy that support it, also try numpy._core.
    """
    found = search(file, binary, READ_ONLY, _NUMPY) if binary.calls_python else ()
    if not (named := {match.groups() for _, match in found}):
        return NumpyUse()
    is_old = {package for package, _ in named} == {b"core"}
    takes_api = is_old and any(search(file, binary, READ_ONLY, _NUMPY_API))
    return NumpyUse(any(failure for _, failure in named), takes_api)


def embedded_fatbins(file: IO[bytes], binary: Binary) -> list[fatbin.Container]:
    """Find GPU code that lies among the data, as cuFFT's does, if that is much of the file.

    Less is a helper for the runtime or a compiler, and says nothing of the GPUs that it serves.
    """
    found: list[fatbin.Container] = []
    total = end = 0
    for offset, match in search(file, binary, DATA, _FATBIN):
        size = len(match[0]) + int.from_bytes(match[1], "little")
        with suppress(FormatError):  # other data can start with the same bytes
            if offset >= end:
                found += fatbin.read(file, (Section(".nv_fatbin", offset, size),))
                total, end = total + size, offset + size
    return found if total > Source(file).size / 4 else []
