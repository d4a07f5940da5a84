"""The platforms that wheels are built for, under each tool's name for them."""

import platform
import sys
from dataclasses import dataclass

from splitwheel.errors import InputError


@dataclass(frozen=True)
class Platform:
    name: str
    system: str  # as in sys.platform
    machine: str  # as in platform.machine()
    wheel_tag: str
    conda_subdir: str
    uv_name: str
    github_runner: str

    @property
    def is_native(self) -> bool:
        return (self.system, self.machine) == (sys.platform, platform.machine())


# fmt: off
PLATFORMS = {
    entry.name: entry
    for entry in (
        Platform("linux-x86_64", "linux", "x86_64", "manylinux_2_28_x86_64", "linux-64",
                 "x86_64-manylinux_2_28", "ubuntu-24.04"),
        Platform("linux-aarch64", "linux", "aarch64", "manylinux_2_28_aarch64", "linux-aarch64",
                 "aarch64-manylinux_2_28", "ubuntu-24.04-arm"),
        Platform("win-amd64", "win32", "AMD64", "win_amd64", "win-64",
                 "x86_64-pc-windows-msvc", "windows-2022"),
        Platform("macos-arm64", "darwin", "arm64", "macosx_11_0_arm64", "osx-arm64",
                 "aarch64-apple-darwin", "macos-15"),
    )
}
# fmt: on


def named(name: str) -> Platform:
    if name not in PLATFORMS:
        raise InputError(f"Unknown platform {name!r}.", f"Use one of: {', '.join(PLATFORMS)}.")
    return PLATFORMS[name]


def native() -> Platform:
    for entry in PLATFORMS.values():
        if entry.is_native:
            return entry
    raise InputError(
        f"This machine ({sys.platform}, {platform.machine()}) is not a supported platform.",
        f"Run splitwheel on one of: {', '.join(PLATFORMS)}.",
    )
