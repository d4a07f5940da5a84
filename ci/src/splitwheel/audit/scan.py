"""One pass over a wheel. Only one member is unpacked at a time, into a temporary file."""

import bisect
import itertools
import posixpath
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO

from splitwheel.audit import gpu_code, policy
from splitwheel.audit.findings import Code, Finding, Severity
from splitwheel.formats import elf, fatbin, pe
from splitwheel.formats.binary import Binary, FormatError
from splitwheel.formats.wheel import Archive, Member, Wheel

HOST = "host code and data"
SYMBOLS = "symbols and debug data"
RELOCATABLE = "dead: relocatable GPU code"
COPIES = "dead: second copies"
TESTS = "dead: tests and bytecode"
HEADERS = "headers"
STATIC = "static libraries"

LIBRARY_NAME = re.compile(r"\.(so(\.\d+)*|dll|pyd|dylib)$", re.IGNORECASE)
_IN_MEMORY_BYTES = 8 * 2**20
_TEXT_BYTES = 2**20
# A Java class has the same magic, but a larger number after it.
_UNIVERSAL = [b"\xca\xfe\xba\xbe" + count.to_bytes(4) for count in range(1, 5)]
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", *_UNIVERSAL)
_SYMBOL_SECTION = re.compile(r"\.(symtab|strtab|z?debug_.*)")
_OPAQUE_GPU_SECTIONS = (".cask_resource", ".hip_fatbin")  # cuBLAS's own format, and AMD's
_PRELOAD = re.compile(rb"CDLL|cdll|LoadLibrary|load_library|dlopen")
_CATEGORIES = (
    (re.compile(r"(^|/)(tests?|__pycache__)/"), TESTS),
    (re.compile(r"\.(h|hh|hpp|hxx|cuh|inl|pxd)$|(^|/)include/"), HEADERS),
    (re.compile(r"\.(a|lib)$"), STATIC),
    (re.compile(r"\.(pdb|debug)$"), SYMBOLS),
    (re.compile(r"\.pyi?$"), "Python"),
)


@dataclass
class Sizes:
    """Bytes by category: in the wheel, and once installed."""

    packed: Counter[str] = field(default_factory=Counter)
    installed: Counter[str] = field(default_factory=Counter)

    def add(self, category: str, packed: int, installed: int) -> None:
        self.packed[category] += packed
        self.installed[category] += installed


@dataclass
class Compressible:
    """Bytes of the GPU code that runs and is not yet in zstd."""

    packed: int = 0
    installed: int = 0
    raw: int = 0


@dataclass(eq=False)
class Native:
    """A shared library, an extension module or a program."""

    owner: "Scanned" = field(repr=False)
    member: Member
    binary: Binary = field(repr=False)
    gpu: gpu_code.GpuCode
    compressible: Compressible

    @property
    def path(self) -> str:
        return self.member.name

    @property
    def name(self) -> str:
        return posixpath.basename(self.member.name)

    @property
    def platform(self) -> policy.Platform:
        return policy.Platform(self.binary.system, self.binary.machine)

    @property
    def is_extension(self) -> bool:
        entry = f"PyInit_{self.name.partition('.')[0]}"
        return entry in (self.binary.exports or ()) or self.name.endswith((".pyd", ".abi3.so"))

    @property
    def is_vendored(self) -> bool:
        return ".libs/" in self.path

    def reaches(self, folder: str) -> bool:
        """Whether its $ORIGIN search paths lead to `folder`, which starts at site-packages."""
        origin = posixpath.dirname(f"/env/lib/python/site-packages/{self.member.installed}")
        return posixpath.normpath(f"/env/lib/python/site-packages/{folder}") in (
            posixpath.normpath(re.sub(r"^\$(ORIGIN|\{ORIGIN\})", lambda _: origin, path))
            for path in self.binary.search_paths
        )

    def finding(self, code: Code, severity: Severity, message: str, fix: str) -> Finding:
        return self.owner.finding(code, severity, message, fix, self.path)


@dataclass(eq=False)
class Scanned:
    wheel: Wheel
    is_own: bool  # one of the project's wheels, which are held to stricter rules
    binaries: list[Native] = field(default_factory=list)
    mach_o: list[str] = field(default_factory=list)
    damaged: dict[str, str] = field(default_factory=dict)  # the reason, by member
    build_files: list[str] = field(default_factory=list)  # .cmake and .pc
    preloads: bool = False  # its Python code opens libraries by path
    sizes: Sizes = field(default_factory=Sizes)

    @property
    def name(self) -> str:
        return self.wheel.name

    @property
    def file(self) -> str:
        return self.wheel.path.name

    @cached_property
    def platforms(self) -> frozenset[policy.Platform]:
        """Those that its tags name. Empty for `any`."""
        return policy.platforms(self.wheel.tags)

    @cached_property
    def natives(self) -> list[Native]:
        """The binaries that can run where the wheel installs."""
        return [each for each in self.binaries if self.installs_on(each.platform)]

    def installs_on(self, platform: policy.Platform) -> bool:
        return not self.platforms or platform in self.platforms

    def installs_with(self, other: "Scanned") -> bool:
        return not other.platforms or any(map(self.installs_on, other.platforms))

    def library(self, name: str, platform: policy.Platform) -> Native | None:
        return self._libraries.get((policy.library_key(name, platform), platform))

    @cached_property
    def _libraries(self) -> dict[tuple[str, policy.Platform], Native]:
        # Once preloaded, an ELF library also answers to its SONAME. A DLL has only its file's name.
        names = [(n.binary.soname, n) for n in self.natives if n.binary.system == "linux"]
        names += [(each.name, each) for each in self.natives]
        return {(policy.library_key(name, n.platform), n.platform): n for name, n in names if name}

    def finding(
        self, code: Code, severity: Severity, message: str, fix: str, file: str | None = None
    ) -> Finding:
        return Finding(code, severity, self.file, file, message, fix)


def scan(wheel: Wheel, *, is_own: bool = False) -> Scanned:
    scanned = Scanned(wheel, is_own)
    seen: set[tuple[int, int]] = set()
    with wheel.open() as archive:
        for member in wheel.members.values():
            _scan_member(scanned, archive, member, is_copy=(member.crc, member.size) in seen)
            seen.add((member.crc, member.size))
    scanned.sizes.add("zip directory", wheel.size - scanned.sizes.packed.total(), 0)
    return scanned


def _scan_member(scanned: Scanned, archive: Archive, member: Member, *, is_copy: bool) -> None:
    chunks = archive.chunks(member.name, min(max(member.size >> 8, 2**12), 2**18))
    first = next(chunks, (b"", 0))
    chunks, head = itertools.chain([first], chunks), first[0]
    is_library = LIBRARY_NAME.search(member.name)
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
    elif is_library and not head.startswith((b"/*", b"INPUT", b"GROUP", b"!<arch>")):
        scanned.damaged[member.name] = "it is neither ELF, PE nor Mach-O"
    elif member.name.endswith((".cmake", ".pc")) and member.size <= _TEXT_BYTES:
        scanned.build_files.append(member.name)
    is_python = member.name.endswith(".py")
    for piece, _ in chunks:  # to the end, which checks the CRC
        scanned.preloads = scanned.preloads or (is_python and bool(_PRELOAD.search(piece)))
    scanned.sizes.add(category, member.packed, member.size)


class _DamagedError(Exception):
    """The binary is damaged, but the wheel around it is not."""


class _Unpacked:
    """Writes a member to a file, and remembers what each stretch of it cost in the wheel."""

    def __init__(
        self, member: Member, chunks: Iterator[tuple[bytes, int]], file: IO[bytes]
    ) -> None:
        self.offsets, self.costs = [0], [0]
        for piece, cost in chunks:
            self.offsets.append(self.offsets[-1] + file.write(piece))
            self.costs.append(cost)
        self.costs[-1] = member.packed

    def cost(self, offset: int, size: int) -> int:
        return self._cost_before(offset + size) - self._cost_before(offset)

    def _cost_before(self, offset: int) -> int:
        index = min(bisect.bisect_right(self.offsets, offset), len(self.offsets) - 1)
        (start, end), (low, high) = (x[index - 1 : index + 1] for x in (self.offsets, self.costs))
        return low + (high - low) * (offset - start) // (end - start)


def _scan_binary(
    scanned: Scanned, member: Member, chunks: Iterator[tuple[bytes, int]], *, is_copy: bool
) -> bool:
    """False for what the system's loader never opens: an object file, a cubin, a .NET assembly."""
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as file:
        unpacked = _Unpacked(member, chunks, file)
        try:
            file.seek(0)
            binary = pe.read(file) if file.read(2) == pe.MAGIC else elf.read(file)
            containers = fatbin.read(file, binary.sections)
        except FormatError as error:
            raise _DamagedError(error.message) from error
    if binary.kind == "object":
        return False

    sizes, compressible = Sizes(), Compressible()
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
    code = gpu_code.summarise(containers)
    scanned.binaries.append(Native(scanned, member, binary, code, compressible))
    return True
