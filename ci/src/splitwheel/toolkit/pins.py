"""Typed access to pins.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from splitwheel_backend.model import nvidia
from splitwheel_backend.model.providers import NvidiaProvider


@dataclass(frozen=True)
class Gcc:
    version: str
    triple: str
    sysroot: str


@dataclass(frozen=True)
class DebianPackage:
    release: str
    file: str
    sha256: str


_DATA: dict[str, Any] = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))

CCACHE: str = _DATA["ccache"]
BINUTILS: str = _DATA["binutils"]
GCC = {platform: Gcc(**entry) for platform, entry in _DATA["gcc"].items()}
DRIVER_STUB: dict[str, dict[str, str]] = _DATA["driver-stub"]
DEBIAN = DebianPackage(**_DATA["debian"])
WHEELS: dict[str, dict[str, list[str]]] = _DATA["wheels"]
SEPARATE_WHEELS: dict[str, dict[str, list[str]]] = _DATA["separate-wheels"]
CONDA_NVCC: dict[str, str] = _DATA["conda-nvcc"]


def components(major: int) -> dict[str, list[str]]:
    """The wheels of a major's default toolkit, and of the libraries that are released apart."""
    return WHEELS[nvidia.MAJORS[major].toolkit] | SEPARATE_WHEELS[str(major)]


def built_with(provider: NvidiaProvider) -> str:
    return components(provider.major)[provider.name][0].partition("==")[2]
