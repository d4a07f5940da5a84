"""Typed access to nvidia.toml, and CMake's notation for NVIDIA's architectures."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Major:
    toolkit: str
    driver: dict[str, str]
    compress: list[str]


@dataclass(frozen=True)
class Component:
    """One of NVIDIA's wheels, for one CUDA major and one system."""

    name: str
    major: int
    distribution: str
    folder: str
    libraries: tuple[str, ...]
    needs: tuple[str, ...]


@cache
def _data() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("nvidia.toml").read_text(encoding="utf-8"))


def majors() -> dict[int, Major]:
    return {int(number): Major(**entry) for number, entry in _data()["majors"].items()}


def component_names() -> list[str]:
    return list(_data()["components"])


def components(major: int, system: str) -> dict[str, Component]:
    """What NVIDIA ships for a CUDA major on `system`, a value of sys.platform."""
    return {
        name: Component(
            name,
            major,
            entry["distribution"],
            entry[system]["folder"],
            tuple(entry[system]["libraries"]),
            tuple(entry.get("needs", ())),
        )
        for name, by_major in _data()["components"].items()
        if system in (entry := by_major.get(str(major), {}))
    }


def split_architectures(architectures: Iterable[str]) -> tuple[list[str], list[str]]:
    """The targets of machine code and of PTX in a CMake list such as ["80-real", "90"]."""
    pairs = [each.partition("-")[::2] for each in architectures]
    return (
        [target for target, kind in pairs if kind != "virtual"],
        [target for target, kind in pairs if kind != "real"],
    )
