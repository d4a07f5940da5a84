"""NVIDIA's GPUs, and which code runs on them. `sm` is a compute capability times ten."""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from splitwheel_backend.model.facts import NVIDIA

# "unknown": there is machine code that would run, were neither it nor the GPU a Jetson part's.
Coverage = Literal["native", "ptx", "unknown", "none"]


class Generation(NamedTuple):
    name: str
    sm: int
    examples: str

    @property
    def capability(self) -> str:
        return capability(self.sm)


GENERATIONS = tuple(Generation(**entry) for entry in NVIDIA["gpus"]["generations"])
JETSON: tuple[int, ...] = tuple(NVIDIA["gpus"]["jetson"])


def capability(sm: int) -> str:
    return f"{sm // 10}.{sm % 10}"


def sm_of(target: str) -> int:
    """90 for the targets "90" and "90a", and for the capability "9.0"."""
    return int(target.rstrip("af").replace(".", ""))


def split_architectures(architectures: Iterable[str]) -> tuple[list[str], list[str]]:
    """The targets of machine code and of PTX in a CMake list such as ["80-real", "90"]."""
    pairs = [architecture.partition("-")[::2] for architecture in architectures]
    return (
        [target for target, kind in pairs if kind != "virtual"],
        [target for target, kind in pairs if kind != "real"],
    )


def is_compatible(target: str, sm: int, *, ptx: bool) -> bool:
    """Whether machine code or PTX for a target such as "80", "90a" or "100f" fits a GPU."""
    built = sm_of(target)
    if target.endswith("a"):
        return sm == built
    if ptx and not target.endswith("f"):
        return sm >= built
    return sm // 10 == built // 10 and sm >= built


def coverage(sass: Collection[str], ptx: Collection[str], sm: int) -> Coverage:
    """How a binary with these targets of machine code and of PTX runs on a GPU."""
    fitting = [sm_of(target) for target in sass if is_compatible(target, sm, ptx=False)]
    if any(built == sm or not {built, sm}.intersection(JETSON) for built in fitting):
        return "native"
    if any(is_compatible(target, sm, ptx=True) for target in ptx):
        return "ptx"
    return "unknown" if fitting else "none"
