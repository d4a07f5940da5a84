"""Typed access to pins.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any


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
