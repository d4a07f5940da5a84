"""What the rest of splitwheel needs to know of a toolchain."""

from dataclasses import dataclass, field
from pathlib import Path

Version = tuple[int, ...]


def dotted(version: Version) -> str:
    return ".".join(map(str, version))


@dataclass(frozen=True)
class Place:
    """A file or folder to look at, and the reason for looking there."""

    path: Path
    source: str  # "CUDA_HOME", "nvcc.profile", "provisioned", ...


@dataclass(frozen=True)
class Part:
    """One piece of a toolkit: a program, a folder of headers or a library file."""

    name: str
    kind: str  # "program", "headers", "library" or "data"
    path: Path
    source: str
    version: Version = ()  # as much of it as could be told

    @property
    def label(self) -> str:
        return f"{self.name} {self.kind}" if self.kind in ("headers", "library") else self.name

    def __str__(self) -> str:
        version = f" {dotted(self.version)}" if self.version else ""
        return f"{self.label}{version} at {self.path} ({self.source})"


@dataclass(frozen=True)
class Cuda:
    """A toolkit whose parts agree with one another, wherever each of them lies."""

    nvcc: Part
    home: Path  # the folder of the real nvcc, which `nvcc` may only be a wrapper for
    parts: tuple[Part, ...]
    passed_over: tuple[str, ...] = ()  # why each installed toolkit before this one did not serve

    @property
    def release(self) -> str:
        return dotted(self.nvcc.version[:2])

    @property
    def include_dirs(self) -> list[Path]:
        return list(dict.fromkeys(part.path for part in self.parts if part.kind == "headers"))

    @property
    def library_dirs(self) -> list[Path]:
        files = [part.path for part in self.parts if part.kind == "library"]
        return list(dict.fromkeys(file.parent for file in files))


@dataclass(frozen=True)
class Compilers:
    """The host compilers. `cc` and `cxx` are as CMake takes them, so they may carry arguments."""

    cc: str
    cxx: str
    cuda_host: Part  # the C++ compiler that nvcc runs
    sysroot: Path | None = None
    path: tuple[Path, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)
    runtime_dirs: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Toolchain:
    """Compilers for one variant on one platform, as changes to a CMake build's environment."""

    path: tuple[Path, ...]  # goes in front of PATH
    variables: dict[str, str]  # CC, CXX, CUDACXX, CUDAHOSTCXX, CMAKE_TOOLCHAIN_FILE, ...
    ccache: Path | None = None
    # Where the compiler's own run-time libraries are, for the repair step.
    runtime_dirs: tuple[Path, ...] = ()
    cuda: Cuda | None = None  # an explicit setting may make its minor differ from the one asked for
    host_compiler: Part | None = None
