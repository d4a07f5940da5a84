"""Decides whether a library that the process holds already can stand in for the wheel's copy."""

import ctypes
import filecmp
import os
import re

from splitwheel_backend.model import manifest as manifests

from ._explain import symbols
from ._install import Install
from ._system import Opened


def incompatibility(install: Install, ours: str, found: Opened, *, chosen: bool) -> str | None:
    """Why `found` cannot stand in for the file `ours`. `chosen`: the user asked for it."""
    try:
        if filecmp.cmp(ours, found.path, shallow=False):
            return None
    except OSError:
        pass
    if not chosen and (reason := _other_release(install, found)):
        return reason
    lacking = sorted(name for name in symbols.of_file(ours).exports if not symbols.has(found, name))
    return f"it lacks {symbols.some(lacking)}" if lacking else None


def _other_release(install: Install, found: Opened) -> str | None:
    manifest = install.manifest
    if other := manifests.find(os.path.dirname(os.path.dirname(found.path))):
        theirs, ours = (f"{item['distribution']} {item['version']}" for item in (other, manifest))
        if theirs != ours:
            return f"it is {theirs}, not {ours}"
    function = manifest.get("version_function")
    if function and symbols.has(found, function):
        ask = found.handle[function]
        ask.restype = ctypes.c_char_p
        version = (ask() or b"").decode(errors="replace")
        if _release(version) != _release(manifest["version"]):
            return f"it is version {version}, not {manifest['version']}"
    return None


def _release(version: str) -> str:
    """CMake's versions have no room for `rc1` or `.dev3`."""
    return re.split(r"\.?[^\d.]", version)[0]
