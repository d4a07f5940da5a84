"""The oldest release of an NVIDIA wheel that exports given functions.

PyTorch pins these wheels exactly, so a floor any higher than it must be keeps users from having
both.
"""

import functools
import tomllib
from collections.abc import Set
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from splitwheel.toolkit import pins
from splitwheel_backend.model.providers import NvidiaProvider

EXPORTS = Path(__file__).with_name("exports.toml")

# Their headers tie a program to the release: nvJitLink by names such as __nvJitLinkCreate_12_9,
# NVSHMEM by its static device library, and cuSPARSELt by the sizes of its handles.
AS_BUILT = ("cusparselt", "nvjitlink", "nvshmem")


@dataclass(frozen=True)
class Floor:
    version: Version
    because: tuple[str, ...] = ()  # the functions that no older release has
    lacking: tuple[str, ...] = ()  # those older releases


@functools.cache
def _histories() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads(EXPORTS.read_text("utf-8"))


def lowest(provider: NvidiaProvider, used: Set[str]) -> Floor:
    if provider.name in AS_BUILT:
        return Floor(_cut(pins.built_with(provider), 3))
    history = _histories()[provider.distribution]
    releases = list(history)
    for index, version in reversed(list(enumerate(releases))):
        if because := used & set(history[version]):
            return Floor(_cut(version, 3), tuple(sorted(because)), tuple(releases[:index]))
    # The runtime goes by CUDA's own release. For the rest, name the oldest that was looked into.
    return Floor(_cut(releases[0], 2 if provider.name == "cudart" else 3))


def _cut(version: str, parts: int) -> Version:
    return Version(".".join(version.split(".")[:parts]))
