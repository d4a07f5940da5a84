"""Judges where the libraries of a process came from."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from splitwheel.formats import elf, pe
from splitwheel.verify.environment import Environment
from splitwheel.verify.gpu import DRIVER

# What every system of a platform has. For Linux, the manylinux policy's list and glibc's plug-ins.
_BASICS = {
    "linux": re.compile(
        r"(ld-[\w.-]+|lib(c|m|mvec|dl|rt|util|anl|pthread|resolv|nss_\w+|gcc_s|stdc\+\+|atomic|z"
        r"|expat|X11|Xext|Xrender|ICE|SM|GL|(gobject|gthread|glib)-2\.0|python3[\w.]*))\.so[.\d]*"
        r"|libnsl\.so\.1"
    ),
    # Python's installer brings these.
    "win32": re.compile(r"(python3\d*|vcruntime140(_1)?|ucrtbase|api-ms-win-[\w-]+)\.dll"),
    "darwin": re.compile(r"Python|libpython3[\w.]*\.dylib"),
}
# Other programs' installers leave these in System32, but Windows itself has none of them.
_REDISTRIBUTABLE = re.compile(
    r"((msvc[pr]|vcomp|vcamp|vccorlib|concrt|mfc)1[0-4]0|libomp|libiomp|cu\w+64_).*\.dll"
)


@dataclass(frozen=True)
class Library:
    """One that is loaded. In the environment, `path` is relative to its prefix."""

    name: str
    path: str
    place: Literal["environment", "python", "driver", "system", "elsewhere"]


def problems(environment: Environment, loaded: Sequence[Library]) -> list[str]:
    site = environment.site_packages.relative_to(environment.prefix).as_posix()
    pair = environment.pair
    shipped = {
        f"{site}/{each.installed}" for wheel in pair.wheels for each in wheel.members.values()
    }
    own = [each for each in loaded if each.place == "environment" and each.path in shipped]
    return [
        *_outsiders(environment, loaded, own),
        *(
            f"{path} was not loaded, though the manifest lists it."
            for path in pair.manifest.libraries
            if not any(each.path == f"{site}/{path}" for each in own)
        ),
        *_duplicates(environment, loaded, own),
    ]


def _outsiders(
    environment: Environment, loaded: Sequence[Library], own: Sequence[Library]
) -> Iterator[str]:
    system = environment.host.platform.system
    needed_by = {
        _folded(name, system): library.name
        for library in own
        for name in _needed(environment, library)
    }
    for library in loaded:
        name = _folded(library.name, system)
        is_basic = (
            _BASICS[system].fullmatch(name)
            or "/gconv/" in library.path  # glibc's character sets
            or (library.place == "system" and not _REDISTRIBUTABLE.fullmatch(name))
        )
        if library.place == "environment" or is_basic or DRIVER.fullmatch(name):
            continue
        # What Python or the driver loads for itself is no fault, unless the pair leans on it.
        if library.place not in ("python", "driver") or name in needed_by:
            user = f", which {needed_by[name]} needs," if name in needed_by else ""
            yield (
                f"{library.name}{user} came from outside the environment: {library.path}. "
                "Require the wheel that supplies it, or ship it in the library wheel."
            )


def _duplicates(
    environment: Environment, loaded: Sequence[Library], own: Sequence[Library]
) -> Iterator[str]:
    manifest = environment.pair.manifest
    listed = {identity(path.rpartition("/")[2]) for path in (*manifest.libraries, *manifest.nvidia)}
    copies = defaultdict(list)
    for library in loaded:
        if not re.search(r"\.(abi3|cpython-[\w-]+)\.so$|\.pyd$", library.name):
            copies[identity(library.name)].append(library)
    for name, same in copies.items():
        # Other projects' wheels, such as NumPy's, may vendor their own copy of what we vendor.
        if len(same if name in listed else [each for each in same if each in own]) > 1:
            yield (
                f"{name} is loaded {len(same)} times: {', '.join(each.path for each in same)}. "
                "Ship it in one wheel only, and exclude it when repairing the other."
            )


def identity(name: str) -> str:
    """A library's name without its minor version, or the hash that a repair tool gave it."""
    name = re.sub(r"-([0-9a-f]{8}|[0-9a-f]{32})(?=\.)", "", name.lower())
    return re.sub(r"(\.so\.\d+)[.\d]*$", r"\1", name)


def _folded(name: str, system: str) -> str:
    return name.lower() if system == "win32" else name


def _needed(environment: Environment, library: Library) -> tuple[str, ...]:
    # macOS names dependencies by path, so one that is already loaded cannot stand in for another.
    reader = {"linux": elf.read, "win32": pe.read}.get(environment.host.platform.system)
    with (environment.prefix / library.path).open("rb") as file:
        return reader(file).needed if reader else ()
