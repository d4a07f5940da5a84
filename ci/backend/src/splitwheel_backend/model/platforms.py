"""Platforms: any that a wheel or a binary can be for, and those that splitwheel builds for."""

import platform
import re
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from packaging.tags import Tag

from splitwheel_backend.model.errors import InputError
from splitwheel_backend.model.pythons import Python

GLIBC_MINOR = 28  # the oldest glibc that our Linux wheels run on
GLIBC = f"2.{GLIBC_MINOR}"

_MANYLINUX = f"manylinux_2_{GLIBC_MINOR}"
_LINUX_TAG = re.compile(r"((?:many|musl)?linux(?:\d+|_\d{1,3}_\d{1,3})?)_(\w+)")
_LEGACY_GLIBC = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}
_WINDOWS_TAGS = {"win32": "i686", "win_amd64": "x86_64", "win_arm64": "aarch64"}
# Where platform.machine() differs from the name in a Linux wheel's tag.
_OWN_NAMES = {
    "win32": {"x86_64": "AMD64", "aarch64": "ARM64", "i686": "x86"},
    "darwin": {"aarch64": "arm64"},
}


class OsArch(NamedTuple):
    """An operating system and a processor."""

    system: str  # as in sys.platform
    arch: str  # as in a Linux wheel's tag, on every system

    def __str__(self) -> str:
        titles = {"linux": "Linux", "win32": "Windows", "darwin": "macOS"}
        return f"{titles.get(self.system, self.system)} {self.arch}".strip()

    @property
    def machine(self) -> str:
        """As in platform.machine()."""
        return _OWN_NAMES.get(self.system, {}).get(self.arch, self.arch)

    def markers(self, python: Python) -> dict[str, str]:
        """The environment in which to evaluate a requirement's marker, without extras."""
        return {
            "sys_platform": self.system,
            "platform_system": "Windows" if self.system == "win32" else self.system.title(),
            "platform_machine": self.machine,
            "os_name": "nt" if self.system == "win32" else "posix",
            "python_version": python.version,
            "python_full_version": f"{python.version}.0",
            "extra": "",
        }


def of_tag(tag: str) -> OsArch:
    """For the platform part of a wheel's tag."""
    if match := _LINUX_TAG.fullmatch(tag):
        return OsArch("linux", match[2])
    if match := re.fullmatch(r"macosx_\d+_\d+_(\w+)", tag):
        return OsArch("darwin", match[1].replace("arm64", "aarch64"))
    return OsArch("win32", _WINDOWS_TAGS[tag]) if tag in _WINDOWS_TAGS else OsArch(tag, "")


def of_tags(tags: Iterable[Tag]) -> frozenset[OsArch]:
    """Where a wheel installs. Empty if it installs anywhere."""
    found = {of_tag(tag.platform) for tag in tags if tag.platform != "any"}
    if (universal := OsArch("darwin", "universal2")) in found:
        found = found - {universal} | {OsArch("darwin", "aarch64"), OsArch("darwin", "x86_64")}
    return frozenset(found)


def oldest_glibc(tags: Iterable[Tag]) -> int | None:
    """The minor version of the oldest glibc that the tags claim to run on."""
    eras = [match[1] for tag in tags if (match := _LINUX_TAG.fullmatch(tag.platform))]
    minors = [_LEGACY_GLIBC[era] for era in eras if era in _LEGACY_GLIBC]
    minors += [int(era.split("_")[2]) for era in eras if era.startswith("manylinux_2_")]
    return min(minors, default=None)


@dataclass(frozen=True)
class Platform:
    """One that wheels are built for, under each tool's name for it."""

    name: str
    wheel_tag: str
    conda_subdir: str
    uv_name: str
    github_runner: str

    @property
    def os_arch(self) -> OsArch:
        return of_tag(self.wheel_tag)

    @property
    def system(self) -> str:
        return self.os_arch.system

    @property
    def machine(self) -> str:
        return self.os_arch.machine

    @property
    def is_native(self) -> bool:
        return (self.system, self.machine) == (sys.platform, platform.machine())


# fmt: off
PLATFORMS = {
    entry.name: entry
    for entry in (
        Platform("linux-x86_64", f"{_MANYLINUX}_x86_64", "linux-64", f"x86_64-{_MANYLINUX}",
                 "ubuntu-24.04"),
        Platform("linux-aarch64", f"{_MANYLINUX}_aarch64", "linux-aarch64", f"aarch64-{_MANYLINUX}",
                 "ubuntu-24.04-arm"),
        Platform("win-amd64", "win_amd64", "win-64", "x86_64-pc-windows-msvc", "windows-2022"),
        Platform("macos-arm64", "macosx_11_0_arm64", "osx-arm64", "aarch64-apple-darwin",
                 "macos-15"),
    )
}
# fmt: on
DEFAULT = "linux-x86_64"


def named(name: str) -> Platform:
    if name not in PLATFORMS:
        raise InputError(f"Unknown platform {name!r}.", f"Use one of: {', '.join(PLATFORMS)}.")
    return PLATFORMS[name]


def among(found: Iterable[OsArch]) -> Platform | None:
    """The first of our platforms that is one of `found`."""
    found = set(found)
    return next((entry for entry in PLATFORMS.values() if entry.os_arch in found), None)


def this_machine() -> Platform:
    """Plain pip also builds where splitwheel has no tools, so this one may have only a tag."""
    for entry in PLATFORMS.values():
        if entry.is_native:
            return entry
    name = sysconfig.get_platform()
    return Platform(name, re.sub(r"[-.]", "_", name), "", "", "")


def native() -> Platform:
    if (entry := this_machine()) in PLATFORMS.values():
        return entry
    raise InputError(
        f"This machine ({sys.platform}, {platform.machine()}) is not a supported platform.",
        f"Run splitwheel on one of: {', '.join(PLATFORMS)}.",
    )
