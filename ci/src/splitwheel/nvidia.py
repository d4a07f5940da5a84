"""NVIDIA's GPUs, toolkits and drivers. Facts that the build backend shares are in nvidia.toml."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from splitwheel.templates.backend import facts
from splitwheel.templates.backend.naming import cuda_major

Coverage = Literal["native", "ptx", "none"]


class Generation(NamedTuple):
    name: str
    sm: int  # the compute capability times ten
    examples: str

    @property
    def capability(self) -> str:
        return capability(self.sm)


# Jetson parts (5.3, 6.2, 7.2, 8.7, 11.0) are left out: they need their own builds of CUDA.
GENERATIONS = (
    Generation("Maxwell", 52, "GTX 900, M40"),
    Generation("Pascal", 60, "P100"),
    Generation("Pascal", 61, "GTX 10, P4"),
    Generation("Volta", 70, "V100"),
    Generation("Turing", 75, "T4, RTX 20"),
    Generation("Ampere", 80, "A100"),
    Generation("Ampere", 86, "A10, RTX 30"),
    Generation("Ada", 89, "L4, L40, RTX 40"),
    Generation("Hopper", 90, "H100, H200"),
    Generation("Blackwell", 100, "B200"),
    Generation("Blackwell", 103, "B300"),
    Generation("Blackwell", 120, "RTX 50"),
    Generation("Blackwell", 121, "DGX Spark"),
)
JETSON = (53, 62, 72, 87, 101, 110)

# What each release added to nvcc's targets, and what it dropped.
_TARGET_CHANGES = (
    ((11, 0), "35 37 50 52 53 60 61 62 70 72 75 80", ""),
    ((11, 1), "86", ""),
    ((11, 4), "87", ""),
    ((11, 8), "89 90", ""),
    ((12, 0), "90a", "35 37"),
    ((12, 8), "100 100a 101 101a 120 120a", ""),
    ((12, 9), "100f 101f 103 103a 103f 120f 121 121a 121f", ""),
    ((13, 0), "88 110 110a 110f", "50 52 53 60 61 62 70 72 101 101a 101f"),
)

# The first driver branch that compiles each PTX version.
_PTX_DRIVERS = {
    (7, 0): 450, (7, 1): 455, (7, 2): 460, (7, 3): 465, (7, 4): 470, (7, 5): 495,
    (7, 6): 510, (7, 7): 515, (7, 8): 520, (8, 0): 525, (8, 1): 530, (8, 2): 535,
    (8, 3): 545, (8, 4): 550, (8, 5): 555, (8, 6): 565, (8, 7): 570, (8, 8): 575,
    (9, 0): 580, (9, 1): 590,
}  # fmt: skip
_ZSTD_DRIVERS = {"linux": "550.54.14", "win32": "551.61"}


def capability(sm: int) -> str:
    return f"{sm // 10}.{sm % 10}"


def sm_of(target: str) -> int:
    """90 for "90" and for "90a"."""
    return int(target.rstrip("af"))


def runs_on(target: str, sm: int, *, ptx: bool) -> bool:
    """Whether machine code or PTX for a target such as "80", "90a" or "100f" runs on a GPU."""
    built = sm_of(target)
    if target.endswith("a"):
        return sm == built
    if ptx and not target.endswith("f"):
        return sm >= built
    return sm // 10 == built // 10 and sm >= built


def coverage(architectures: Iterable[str], sm: int) -> Coverage:
    """How code built for a CMake list of architectures runs on a GPU."""
    sass, ptx = facts.split_architectures(architectures)
    if any(runs_on(target, sm, ptx=False) for target in sass):
        return "native"
    return "ptx" if any(runs_on(target, sm, ptx=True) for target in ptx) else "none"


def toolkit_targets(release: str) -> list[str]:
    """The targets that a release such as "12.9" is known to build."""
    targets: set[str] = set()
    for since, added, dropped in _TARGET_CHANGES:
        if version_key(release) >= since:
            targets = targets.union(added.split()).difference(dropped.split())
    return sorted(targets, key=lambda target: (sm_of(target), target))


def version_key(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def driver_floor(major: int, system: str = "linux", *, zstd: bool = False) -> str:
    """The oldest driver that runs a CUDA major's machine code, if compressed with zstd or not."""
    floor = facts.majors()[major].driver[system]
    return max(floor, _ZSTD_DRIVERS[system], key=version_key) if zstd else floor


def ptx_driver(version: tuple[int, int]) -> str | None:
    """The oldest driver branch that compiles this PTX version; a lower bound for later ones."""
    known = [branch for since, branch in _PTX_DRIVERS.items() if version >= since]
    return str(known[-1]) if known else None


def variant_names() -> list[str]:
    return ["cpu", *(f"cu{major}" for major in facts.majors())]


def default_toolkit(variant: str) -> str:
    return facts.majors()[cuda_major(variant) or 0].toolkit


def check_variant(name: str, toolkit: str | None, architectures: Sequence[str]) -> None:
    """Raise ValueError unless a variant's name, toolkit and architectures go together."""
    if name not in variant_names():
        raise ValueError(f"unknown variant {name!r}; valid ones: {', '.join(variant_names())}")
    major = cuda_major(name)
    if major is None:
        if toolkit or architectures:
            raise ValueError("the cpu variant takes no toolkit and no architectures")
    elif toolkit and not re.fullmatch(rf"{major}\.\d+", toolkit):
        raise ValueError(
            f"{name} cannot be built with toolkit {toolkit!r}; "
            f"write a CUDA {major} release such as {default_toolkit(name)!r}"
        )
    elif not architectures:
        raise ValueError(f'{name} needs architectures, such as ["75-real", "80-real", "90"]')
    else:
        _check_architectures(toolkit or default_toolkit(name), architectures)


def _check_architectures(release: str, architectures: Sequence[str]) -> None:
    known = toolkit_targets(release)
    is_newer_than_our_table = version_key(release) > _TARGET_CHANGES[-1][0]
    for target in (each.partition("-")[0] for each in architectures):
        if target in known or (is_newer_than_our_table and sm_of(target) > 100):
            continue
        raise ValueError(
            f"CUDA {release} cannot build architecture {target}; it builds {', '.join(known)}"
        )


def check_component(name: str) -> None:
    if name not in facts.component_names():
        valid = ", ".join(facts.component_names())
        raise ValueError(f"unknown CUDA library {name!r}; valid ones: {valid}")
