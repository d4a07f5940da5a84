"""The manifest that the build writes, and what can be wrong with an installation."""

from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

from .._loader import PACKAGE, LoadError


class Library(TypedDict):
    name: str  # the SONAME, or the DLL's name
    path: str  # like every path here, relative to the manifest's folder
    link: str | None  # what to hand a linker


class NvidiaLibrary(TypedDict):
    name: str
    folder: str  # relative to an entry of the import path
    distribution: str
    requirement: str
    extra: str | None  # None if it is required


class Thin(TypedDict):
    name: str
    distribution: str


class Variant(TypedDict):
    distribution: str
    thin: str
    sass: list[str]
    ptx: list[str]
    driver: str | None


class Manifest(TypedDict):
    schema: int
    name: str
    distribution: str
    version: str
    variant: str
    thin: Thin
    libraries: list[Library]  # in dependency order
    cmake_dir: str | None
    pkgconfig_dir: str | None
    nvidia: list[NvidiaLibrary]  # in load order
    variants: dict[str, Variant]
    version_function: NotRequired[str | None]  # const char *f(void), in the last library


@dataclass
class Problem:
    """`code` is its heading in the troubleshooting page. Only an error means a broken install."""

    code: str
    message: str
    advice: str = ""
    commands: list[str] = field(default_factory=list)
    severity: str = "error"

    def __str__(self) -> str:
        lines = [self.message, self.advice, *(f"    {command}" for command in self.commands)]
        return "\n".join(filter(None, lines))

    def error(self) -> LoadError:
        error = LoadError(f"{self}\nFor a full report, run: python -m {PACKAGE}", name=PACKAGE)
        error._problem = self
        return error
