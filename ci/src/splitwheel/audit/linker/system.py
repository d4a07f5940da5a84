"""Libraries that come from the operating system: which a machine has, and what installs others."""

import os
import re
import shutil
import sysconfig
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from splitwheel.common import process
from splitwheel_backend.binary import reader
from splitwheel_backend.binary.base import Binary, FormatError

_PACKAGES: dict[str, str] = tomllib.loads(
    Path(__file__).with_name("debian.toml").read_text("utf-8")
)
# The loader searches these after its cache, which lists libraries only by their SONAMEs.
_BUILT_IN = [
    f"{root}/{folder}"
    for root in ("", "/usr")
    for folder in (f"lib/{sysconfig.get_config_var('MULTIARCH')}", "lib64", "lib")
]


def package_of(library: str) -> str | None:
    return _PACKAGES.get(library)


def soname_of(name: str) -> str | None:
    """Return the known library that find_library(name) gives."""
    pattern = re.compile(rf"lib{re.escape(name)}(-[\d.]+)?\.so")
    return next(filter(pattern.match, _PACKAGES), None)


@cache
def first_on(library_path: str, library: str, machine: str) -> tuple[str, Binary] | None:
    """Find the folder in a value of LD_LIBRARY_PATH that has a library, and read that copy."""
    for folder in filter(os.path.isabs, library_path.split(":")):
        if os.path.isfile(path := os.path.join(folder, library)):
            with suppress(OSError, FormatError):
                if (binary := reader.read_path(path)).machine == machine:
                    return folder, binary
    return None


@dataclass(frozen=True)
class Host:
    """This machine, when an environment on it is audited."""

    prefix: Path  # the interpreter's own, where conda keeps libraries

    @cached_property
    def glibc(self) -> int | None:
        names = getattr(os, "confstr_names", ())
        version = os.confstr("CS_GNU_LIBC_VERSION") if "CS_GNU_LIBC_VERSION" in names else None
        found = re.match(r"glibc 2\.(\d+)", version or "")
        return int(found[1]) if found else None

    @cached_property
    def _registered(self) -> frozenset[str]:
        program = shutil.which("ldconfig") or shutil.which("ldconfig", path="/sbin:/usr/sbin")
        listing = process.run([program, "-p"], check=False).stdout if program else ""
        return frozenset(re.findall(r"(?m)^\s+(\S+) \(", listing))

    def has(self, library: str, search_paths: Sequence[str] = ()) -> bool:
        """Whether the system's loader finds it outside site-packages."""
        variable = os.environ.get("PATH" if os.name == "nt" else "LD_LIBRARY_PATH", "")
        folders = [*search_paths, *variable.split(os.pathsep), f"{self.prefix}/lib", *_BUILT_IN]
        return library in self._registered or any(
            os.path.isabs(folder) and os.path.exists(os.path.join(folder, library))
            for folder in folders
        )

    def finds(self, name: str) -> bool:
        """Tell whether find_library(name) would."""
        return any(library.startswith(f"lib{name}.so") for library in self._registered)
