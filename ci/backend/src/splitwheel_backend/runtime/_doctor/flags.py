"""What a compiler, a linker and a linked program need to know."""

import os
import re
import sys
from pathlib import Path

from .._install import Install, find_nvidia


def cflags(install: Install) -> list[str]:
    """The include folder, and the macros that the library's own .pc files ask for."""
    flags = [f"-I{install.path('include')}"]
    if folder := install.manifest["pkgconfig_dir"]:
        for file in sorted(Path(install.path(folder)).glob("*.pc")):
            text = file.read_text(encoding="utf-8", errors="replace")
            for line in re.findall(r"(?im)^cflags:(.*)$", text):
                flags += re.findall(r"(?<!\S)-D\w+(?:=[\w.]+)?(?!\S)", line)
                below = re.findall(r"(?<!\S)-I\$\{includedir\}/(\S+)", line)
                flags += [f"-I{install.path(f'include/{each}')}" for each in below]
    return list(dict.fromkeys(flags))


def libs(install: Install) -> list[str]:
    libraries = [item for item in install.manifest["libraries"] if not item.get("on_demand")]
    files = [install.path(link) for each in reversed(libraries) if (link := each["link"])]
    if sys.platform == "win32":
        return files
    flags = files
    if sys.platform != "darwin":
        # Where --as-needed is the default, a library named before its user would be dropped.
        flags = ["-Wl,--push-state,--no-as-needed", *files, "-Wl,--pop-state"]
        flags += _for_nvidia(install)
    for folder in _own_folders(install):
        flags += _linker("-rpath", folder)
    return flags


def runtime_path(install: Install) -> list[str]:
    """The folders of every library that a linked program loads from a wheel."""
    vendored = [install.vendored] if os.path.isdir(install.vendored) else []
    return [*_own_folders(install), *vendored, *_nvidia_folders(install)]


def _for_nvidia(install: Install) -> list[str]:
    """GNU ld wants to see NVIDIA's libraries too, or to be told that no library's needs matter."""
    required = [library for library in install.manifest["nvidia"] if not library["extra"]]
    if not all(find_nvidia(install, library) for library in required):
        return ["-Wl,--allow-shlib-undefined"]
    return [flag for folder in _nvidia_folders(install) for flag in _linker("-rpath-link", folder)]


def _linker(option: str, folder: str) -> list[str]:
    if "," in folder:  # -Wl splits at commas
        return ["-Xlinker", option, "-Xlinker", folder]
    return [f"-Wl,{option},{folder}"]


def _own_folders(install: Install) -> list[str]:
    paths = (install.path(each["path"]) for each in install.manifest["libraries"])
    return list(dict.fromkeys(map(os.path.dirname, paths)))


def _nvidia_folders(install: Install) -> list[str]:
    paths = (find_nvidia(install, each) for each in install.manifest["nvidia"])
    return list(dict.fromkeys(os.path.dirname(path) for path in paths if path))
