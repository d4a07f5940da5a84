"""What the audit knows of a wheel and of each binary in it."""

import posixpath
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

from splitwheel.audit.contents.constants import NumpyUse
from splitwheel.audit.contents.symbol_set import SymbolSet
from splitwheel.audit.findings import Audience, Finding, fix_for
from splitwheel.audit.rules import Rule
from splitwheel.audit.source import imports
from splitwheel.audit.source.vocabulary import Vocabulary
from splitwheel.common import policy
from splitwheel.common import wheels as relations
from splitwheel.common.downloader import Target
from splitwheel_backend.binary import gpu_code
from splitwheel_backend.binary.base import Binary
from splitwheel_backend.binary.fatbin import Container
from splitwheel_backend.model import platforms, providers, pythons
from splitwheel_backend.model.manifest import Manifest, NeedEntry
from splitwheel_backend.model.names import is_vendored
from splitwheel_backend.model.platforms import OsArch
from splitwheel_backend.model.providers import library_key
from splitwheel_backend.wheel.reader import Member, Wheel

# Categories of bytes.
HOST = "host code and data"
SYMBOLS = "symbols and debug data"
RELOCATABLE = "dead: relocatable GPU code"
COPIES = "dead: second copies"
TESTS = "dead: tests and bytecode"
HEADERS = "headers"
STATIC = "static libraries"

_SITE = "/env/lib/python/site-packages"
_ORIGIN = re.compile(r"^\$(ORIGIN|\{ORIGIN\})")

# Words in Python source that say how it loads libraries.
OPENERS = frozenset([b"CDLL", b"cdll", b"LoadLibrary", b"load_library", b"dlopen"])
_HINTS = (*OPENERS, b"RTLD_GLOBAL", b"nvidia", b"pathfinder")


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
    mentions: frozenset[str] = frozenset()  # NVIDIA's libraries that it names, as for dlopen
    numpy: NumpyUse = field(default_factory=NumpyUse)
    # The split moves fatbins into a library of their own.
    fatbins: dict[str, Container] = field(default_factory=dict, repr=False)  # those, by symbol
    gpu_users: "list[Native]" = field(default_factory=list, repr=False)  # judged in its place
    gpu_library: "Native | None" = field(default=None, repr=False)  # where its own have gone
    tree: "Scanned | None" = field(default=None, repr=False)  # in a split thin wheel
    ordinary: str | None = None  # its path before that split

    def compact(self) -> None:
        """Keep only the symbols that can decide something, and those in little memory."""
        binary = self.binary
        system = {name for name in binary.needed if policy.is_system_library(name, binary.system)}
        kept = tuple(
            symbol
            for symbol in binary.imports
            if symbol.library not in system or symbol.version == policy.GLIBC_PRIVATE
        )
        exports = None if binary.exports is None else SymbolSet(binary.exports)
        self.binary = replace(binary, imports=kept, exports=exports, sections=())

    @property
    def path(self) -> str:
        return self.member.name

    @property
    def name(self) -> str:
        return posixpath.basename(self.member.name)

    @property
    def folder(self) -> str:
        """Once installed, from site-packages."""
        return posixpath.dirname(self.member.installed)

    @cached_property
    def platform(self) -> OsArch:
        return OsArch(self.binary.system, self.binary.machine)

    @cached_property
    def is_extension(self) -> bool:
        entry = f"PyInit_{self.name.partition('.')[0]}"
        return entry in (self.binary.exports or ()) or self.name.endswith((".pyd", ".abi3.so"))

    @property
    def module(self) -> str:
        """The name that imports it, if it is an extension module."""
        folder = posixpath.dirname(self.ordinary or self.member.installed)
        return posixpath.join(folder, self.name.partition(".")[0]).replace("/", ".")

    @property
    def python(self) -> pythons.Python | None:
        """The one interpreter that imports a file of its name."""
        match = re.search(r"\.cp(?:ython-)?3(\d{1,2})(t?)[a-z]*-", self.name)
        return pythons.Python(int(match[1]), bool(match[2])) if match else None

    @property
    def suits_the_tag(self) -> bool:
        """False if the wheel is for certain interpreters, and none of them imports this file."""
        wanted = [pythons.only_one_for(tag) for tag in self.owner.wheel.tags]
        if self.name.endswith(".abi3.so"):
            return not all(python and python.free_threaded for python in wanted)
        return self.python is None or None in wanted or self.python in wanted

    @property
    def is_vendored(self) -> bool:
        return is_vendored(self.path)

    def reaches(self, folder: str) -> bool:
        """Whether its $ORIGIN search paths lead to `folder`, which starts at site-packages."""
        return posixpath.normpath(f"{_SITE}/{folder}") in self._searched

    @cached_property
    def _searched(self) -> frozenset[str]:
        return frozenset(
            posixpath.normpath(_ORIGIN.sub(lambda _: f"{_SITE}/{self.folder}", path))
            for path in self.binary.search_paths
        )

    def finding(self, rule: Rule, message: str, fix: str, cure: str | None = None) -> Finding:
        return self.owner.finding(rule, message, fix, self.path, cure)


@dataclass(eq=False)
class Scanned:
    wheel: Wheel
    target: Target  # where its source is taken to run, unless its tags rule that out
    is_own: bool  # one of the project's wheels, which are held to stricter rules
    audience: Audience = "either"  # of its findings' fixes
    extras: frozenset[str] = frozenset()  # those that were asked for
    binaries: list[Native] = field(default_factory=list)
    mach_o: list[str] = field(default_factory=list)
    damaged: dict[str, str] = field(default_factory=dict)  # the reason, by member
    absent: list[str] = field(default_factory=list)  # members that it must have, and lacks
    dropped: list[str] = field(default_factory=list)  # libraries that only its RECORD has
    build_files: list[str] = field(default_factory=list)  # .cmake and .pc
    sizes: Sizes = field(default_factory=Sizes)
    # What a split leaves. Forwarders are not among `natives`; each has its ordinary path.
    forwarders: dict[Native, str] = field(default_factory=dict)
    moved: dict[str, Native] = field(default_factory=dict)  # a library wheel's, by ordinary path
    trees: list["Scanned"] = field(default_factory=list)  # a thin wheel as each label has it
    label: str = ""  # of such a tree, like "cu12"
    part_of: "Scanned | None" = None

    @property
    def whole(self) -> "Scanned":
        return self.part_of or self

    @cached_property
    def files(self) -> dict[str, Member]:
        """By their paths from site-packages."""
        return {member.installed: member for member in self.wheel.members.values()}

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

    @property
    def has_its_platform(self) -> bool:
        return any(self.installs_on(each.platform) for each in self.binaries)

    @cached_property
    def provider(self) -> providers.NvidiaProvider | None:
        """What is known of it by name, if it is one of NVIDIA's libraries."""
        system = next((platform.system for platform in self.platforms), "linux")
        return next((p for p in providers.of_system(system) if p.distribution == self.name), None)

    @cached_property
    def hints(self) -> frozenset[bytes]:
        """Which telling words its Python source holds. That is read only to judge a doubt."""
        found: set[bytes] = set()
        with self.wheel.open() as archive:
            for name in (member.name for member in self.files.values()):
                for piece, _ in archive.chunks(name, 2**20) if name.endswith(".py") else ():
                    found.update(word for word in _HINTS if word in piece)
        return frozenset(found)

    @cached_property
    def imported(self) -> imports.Imported:
        usual = self.target.platform.os_arch
        platform = usual if self.installs_on(usual) else min(self.platforms)
        markers = platform.markers(self.target.python)
        with_inner = self.audience == "installer" and self.preloads
        return imports.read(self.wheel, self.sources, self.modules, markers, with_inner=with_inner)

    @cached_property
    def sources(self) -> dict[str, Member]:
        """Its Python modules, by the names that import them."""
        return imports.sources_of(self.files)

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.wheel, self.sources)

    @cached_property
    def importable(self) -> set[str]:
        """The dotted name of each file and folder, without its suffix."""
        return imports.with_parents(map(imports.module_at, self.files))

    @cached_property
    def behind_pth_files(self) -> set[str]:
        """The top-level names that its .pth files may add."""
        has_one = self.name != "setuptools" and any(
            re.fullmatch(r"[^/]+\.pth", p) for p in self.files
        )
        return {name.rpartition(".")[2] for name in self.importable} if has_one else set()

    def is_namespace(self, module: str) -> bool:
        """Tell whether it has a folder of that name with no module for the folder itself."""
        folder = module.replace(".", "/") + "/"
        return f"{module}.__init__" not in self.importable and any(
            path.startswith(folder) for path in self.files
        )

    @cached_property
    def top_level(self) -> frozenset[str]:
        """The names of what it puts into site-packages, without their suffixes."""
        paths = (member.installed for member in self.wheel.members.values())
        return frozenset(path.partition("/")[0].partition(".")[0] for path in paths)

    @cached_property
    def modules(self) -> dict[str, Native]:
        """Its extension modules, by the names that import them."""
        found = [native for native in self.natives if native.is_extension]
        return {native.module: native for native in sorted(found, key=lambda n: n.suits_the_tag)}

    @property
    def preloads(self) -> bool:
        """Whether its Python code opens libraries by path."""
        return bool(self.hints & OPENERS)

    @cached_property
    def manifest(self) -> Manifest | None:
        return relations.manifest_of(self.wheel)

    @property
    def needs(self) -> list[NeedEntry]:
        """The library wheels that its loader loads first."""
        return self.manifest.get("needs", []) if self.manifest else []

    @cached_property
    def preloaded(self) -> frozenset[Native]:
        """What a written library wheel's loader opens, one by one."""
        manifest = None if self.moved else self.manifest
        libraries = providers.of_manifest(manifest).libraries if manifest else ()
        return frozenset(native for native in self.natives if native.name in libraries)

    def installs_on(self, platform: OsArch) -> bool:
        return not self.platforms or platform in self.platforms

    def installs_with(self, other: "Scanned") -> bool:
        return not other.platforms or any(map(self.installs_on, other.platforms))

    def library(self, name: str, platform: OsArch, user: Native | None = None) -> Native | None:
        """Of several that bear the name, the one that `user` would find."""
        found = self.libraries.get((library_key(name, platform.system), platform), [])
        if user and len(found) > 1:
            return max(found, key=lambda it: (user.reaches(it.folder), user.folder == it.folder))
        return found[0] if found else None

    @cached_property
    def libraries(self) -> dict[tuple[str, OsArch], list[Native]]:
        # Once preloaded, an ELF library also answers to its SONAME. A DLL has only its file's name.
        natives = [*self.natives, *self.forwarders]
        names: list[tuple[str | None, Native]] = [(native.name, native) for native in natives]
        names += [(n.binary.soname, n) for n in natives if n.binary.system == "linux"]
        found: dict[tuple[str, OsArch], list[Native]] = {}
        for name, native in dict.fromkeys(names):
            if name:
                key = (library_key(name, native.platform.system), native.platform)
                found.setdefault(key, []).append(native)
        return found

    def detach(self) -> None:
        """Read now what is otherwise read on demand, so that the wheel's file can go."""
        for each in (self, *self.trees):
            _ = each.hints, each.imported, each.manifest, each.top_level, each.vocabulary
        for native in self.binaries:
            native.compact()

    def finding(
        self, rule: Rule, message: str, fix: str, file: str | None = None, cure: str | None = None
    ) -> Finding:
        """`fix` is for its maintainer, and `cure` for whoever installs it."""
        fix = fix_for(self.audience, rule.code, fix, cure)
        return Finding(rule.code, rule.severity(is_own=self.is_own), self.file, file, message, fix)
