"""A variant: one way to build a library, such as for the CPU alone or for CUDA 12."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from splitwheel_backend.model import gpus, names, nvidia, providers
from splitwheel_backend.model.errors import InputError
from splitwheel_backend.model.providers import NvidiaProvider

NAMES = (names.CPU, *map(names.cuda_variant, nvidia.MAJORS))


@dataclass(frozen=True)
class Variant:
    name: str
    major: int | None = None  # of CUDA
    toolkit: str | None = None  # the CUDA release to build with, such as "12.9"
    architectures: tuple[str, ...] = ()  # as in CMAKE_CUDA_ARCHITECTURES

    def __str__(self) -> str:
        return self.name

    @property
    def sass(self) -> list[str]:
        return gpus.split_architectures(self.architectures)[0]

    @property
    def ptx(self) -> list[str]:
        return gpus.split_architectures(self.architectures)[1]

    @property
    def compression_flags(self) -> list[str]:
        return nvidia.MAJORS[self.major].compress if self.major else []

    def coverage(self, sm: int) -> gpus.Coverage:
        return gpus.coverage(self.sass, self.ptx, sm)

    def driver_floor(self, system: str) -> str | None:
        return nvidia.MAJORS[self.major].driver.get(system) if self.major else None

    def providers(self, system: str) -> dict[str, NvidiaProvider]:
        """NVIDIA's wheels that it can use, by component."""
        return providers.of_major(self.major, system) if self.major else {}


def named(name: str) -> Variant:
    """With its default toolkit, and no architectures yet."""
    if name not in NAMES:
        raise InputError(f"Unknown variant {name!r}.", f"Use one of: {', '.join(NAMES)}.")
    major = names.cuda_major(name)
    return Variant(name, major, nvidia.MAJORS[major].toolkit if major else None)


def parse(name: str, toolkit: str | None, architectures: Sequence[str]) -> Variant:
    """Raises ValueError unless the name, the toolkit and the architectures go together."""
    if name not in NAMES:
        raise ValueError(f"unknown variant {name!r}; valid ones: {', '.join(NAMES)}")
    default = named(name)
    if default.toolkit is None:
        if toolkit or architectures:
            raise ValueError(f"the {name} variant takes no toolkit and no architectures")
        return default
    release = toolkit or default.toolkit
    if not re.fullmatch(rf"{default.major}\.\d+", release):
        raise ValueError(
            f"{name} cannot be built with toolkit {release!r}; "
            f"write a CUDA {default.major} release such as {default.toolkit!r}"
        )
    if not architectures:
        raise ValueError(f'{name} needs architectures, such as ["75-real", "80-real", "90"]')
    variant = Variant(name, default.major, release, tuple(architectures))
    for target in (*variant.sass, *variant.ptx):
        if not nvidia.can_build(release, target):
            known = ", ".join(nvidia.toolkit_targets(release))
            raise ValueError(
                f"CUDA {release} cannot build architecture {target}; it builds {known}"
            )
    return variant
