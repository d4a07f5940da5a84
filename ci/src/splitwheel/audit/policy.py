"""What a platform tag promises, and which libraries come with the system or the driver."""

import json
import re
from collections.abc import Iterable
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

from packaging.tags import Tag

DRIVER = re.compile(
    r"lib(cuda|nvcuvid|nvoptix|nvidia-[\w-]+|[a-z]+_nvidia)\.so(\.\d+)*"
    r"|(nvcuda|nvml|nvcuvid|nvoptix|nvapi64|nvencodeapi64|nvofapi64)\.dll",
    re.IGNORECASE,
)
# Most Windows machines have Microsoft's C++ runtime, but neither Windows nor Python brings it.
REDISTRIBUTABLE = re.compile(r"(msvc[pr]|vcomp|concrt|vccorlib|vcruntime|mfc)\d.*\.dll", re.I)

_LOADERS = re.compile(r"ld(64|-linux[\w-]*|-musl-\w+)?\.so\.\d|libc\.musl-\w+\.so\.1|libc\.so")
# Python's own DLLs, and those that Windows 10 added to delvewheel's list.
_WINDOWS = re.compile(
    r"((api|ext)-ms-.*|python\d+t?|libpypy.*|vcruntime140(_1)?|ucrtbase|d3d12|dxcore|directml"
    r"|d3dcompiler_47|bcryptprimitives|combase|shcore|icu(uc|in)?|mf(plat|readwrite)?)\.dll"
)
_WINDOWS_MACHINES = {"win32": "i686", "win_amd64": "x86_64", "win_arm64": "aarch64"}
_LEGACY_GLIBC = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}
_LINUX_TAG = re.compile(r"((?:many|musl)?linux(?:\d+|_\d{1,3}_\d{1,3})?)_(\w+)")


class Platform(NamedTuple):
    system: str  # as in sys.platform
    machine: str  # as in a Linux wheel's tag

    def __str__(self) -> str:
        names = {"linux": "Linux", "win32": "Windows", "darwin": "macOS"}
        return f"{names.get(self.system, self.system)} {self.machine}".strip()


def platforms(tags: Iterable[Tag]) -> frozenset[Platform]:
    return frozenset(platform_of(tag.platform) for tag in tags if tag.platform != "any")


def platform_of(tag: str) -> Platform:
    if match := _LINUX_TAG.fullmatch(tag):
        return Platform("linux", match[2])
    if match := re.fullmatch(r"macosx_\d+_\d+_(\w+)", tag):
        return Platform("darwin", match[1].replace("arm64", "aarch64"))
    return (
        Platform("win32", _WINDOWS_MACHINES[tag]) if tag in _WINDOWS_MACHINES else Platform(tag, "")
    )


def library_key(name: str, platform: Platform) -> str:
    return name.lower() if platform.system == "win32" else name


def oldest_glibc(tags: Iterable[Tag]) -> int | None:
    """The minor version of the oldest glibc that the tags claim to run on."""
    eras = [match[1] for tag in tags if (match := _LINUX_TAG.fullmatch(tag.platform))]
    minors = [_LEGACY_GLIBC[era] for era in eras if era in _LEGACY_GLIBC]
    minors += [int(era.split("_")[2]) for era in eras if era.startswith("manylinux_2_")]
    return min(minors, default=None)


@cache
def _manylinux(glibc: int | None) -> dict[str, Any]:
    """auditwheel's policy for a glibc; the next one where it has none, so as to err on no one."""
    text = (resources.files("auditwheel") / "policy/manylinux-policy.json").read_text("utf-8")
    known = {int(each["name"].split("_")[2]): each for each in json.loads(text) if each["priority"]}
    later = [minor for minor in known if glibc is not None and minor >= glibc]
    return dict(known[min(later, default=max(known))])


def is_system_library(name: str, platform: Platform) -> bool:
    if platform.system == "linux":
        return name in _manylinux(None)["lib_whitelist"] or bool(_LOADERS.fullmatch(name))
    return bool(_WINDOWS.fullmatch(name.lower())) or name.lower() in _windows_dlls()


@cache
def _windows_dlls() -> frozenset[str]:
    """delvewheel's list, which is plain data in a release that we pin."""
    from delvewheel import _dll_list  # type: ignore[import-untyped]

    return frozenset().union(*_dll_list.ignore_names.values())


def allows(version: str, glibc: int, machine: str) -> bool:
    """Whether every system of that age has a symbol version such as GLIBCXX_3.4.26."""
    if match := re.fullmatch(r"GLIBC_2\.(\d{1,4})(\.\d+)?", version):
        return int(match[1]) <= glibc
    family, _, number = version.partition("_")
    allowed = _manylinux(glibc)["symbol_versions"].get(machine, {})
    return family not in allowed or number in allowed[family]
