"""What the audit knows of a wheel and of each binary in it."""

import posixpath
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from splitwheel.audit import gpu_code
from splitwheel.audit.findings import Finding
from splitwheel.audit.rules import Rule
from splitwheel.formats.wheel import Member, Wheel
from splitwheel_backend.binary.base import Binary
from splitwheel_backend.model import platforms
from splitwheel_backend.model.platforms import OsArch
from splitwheel_backend.model.providers import library_key

# Categories of bytes.
HOST = "host code and data"
SYMBOLS = "symbols and debug data"
RELOCATABLE = "dead: relocatable GPU code"
COPIES = "dead: second copies"
TESTS = "dead: tests and bytecode"
HEADERS = "headers"
STATIC = "static libraries"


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
    def platform(self) -> OsArch:
        return OsArch(self.binary.system, self.binary.machine)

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

    def finding(self, rule: Rule, message: str, fix: str) -> Finding:
        return self.owner.finding(rule, message, fix, self.path)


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
    def platforms(self) -> frozenset[OsArch]:
        """Those that its tags name. Empty for `any`."""
        return platforms.of_tags(self.wheel.tags)

    @cached_property
    def natives(self) -> list[Native]:
        """The binaries that can run where the wheel installs."""
        return [each for each in self.binaries if self.installs_on(each.platform)]

    def installs_on(self, platform: OsArch) -> bool:
        return not self.platforms or platform in self.platforms

    def installs_with(self, other: "Scanned") -> bool:
        return not other.platforms or any(map(self.installs_on, other.platforms))

    def library(self, name: str, platform: OsArch) -> Native | None:
        return self._libraries.get((library_key(name, platform.system), platform))

    @cached_property
    def _libraries(self) -> dict[tuple[str, OsArch], Native]:
        # Once preloaded, an ELF library also answers to its SONAME. A DLL has only its file's name.
        names = [(n.binary.soname, n) for n in self.natives if n.binary.system == "linux"]
        names += [(each.name, each) for each in self.natives]
        return {(library_key(name, n.platform.system), n.platform): n for name, n in names if name}

    def finding(self, rule: Rule, message: str, fix: str, file: str | None = None) -> Finding:
        return Finding(rule.code, rule.severity(is_own=self.is_own), self.file, file, message, fix)
