"""What CMake needs to cross-compile: a toolchain file, and the target's Python headers."""

import os
import sysconfig
from pathlib import Path

from splitwheel import cache
from splitwheel.progress import SILENT, Progress
from splitwheel.toolkit import conda, settings
from splitwheel.toolkit.model import Compilers
from splitwheel_backend.model import pythons
from splitwheel_backend.model.platforms import Platform

_VERSION = pythons.running().version

# FindPython takes the suffix from this machine's interpreter and has no setting to override it.
# Windows imports name.pyd, but not name.abi3.pyd.
_NO_ABI3_SUFFIX = """\
function(_splitwheel_clear variable access)
  if(access STREQUAL "READ_ACCESS")
    set(${variable} "" PARENT_SCOPE)
  endif()
endfunction()
variable_watch(Python_SOSABI _splitwheel_clear)
variable_watch(Python3_SOSABI _splitwheel_clear)"""


def variables(platform: Platform, compilers: Compilers) -> dict[str, str]:
    found = {"CMAKE_TOOLCHAIN_FILE": str(_toolchain_file(platform, compilers))}
    if compilers.sysroot and "PKG_CONFIG_LIBDIR" not in os.environ:
        found["PKG_CONFIG_LIBDIR"] = str(compilers.sysroot / "usr/lib/pkgconfig")
    return found


def _toolchain_file(platform: Platform, compilers: Compilers) -> Path:
    lines = [
        f"set(CMAKE_SYSTEM_NAME {'Windows' if platform.system == 'win32' else 'Linux'})",
        f"set(CMAKE_SYSTEM_PROCESSOR {platform.machine})",
        # Not CMAKE_FIND_ROOT_PATH, which would also hide the packages on CMAKE_PREFIX_PATH.
        "set(CMAKE_SYSTEM_IGNORE_PREFIX_PATH / /usr /usr/local)",
    ]
    if compilers.sysroot:
        lines.append(f"list(APPEND CMAKE_SYSTEM_PREFIX_PATH {_quoted(compilers.sysroot / 'usr')})")
    if platform.system == "win32":
        lines.append(_NO_ABI3_SUFFIX)
    if theirs := settings.value("CMAKE_TOOLCHAIN_FILE"):
        lines.append(f"include({_quoted(settings.absolute(theirs))})")
    text = "\n".join([*lines, ""])

    def fill(folder: Path) -> None:
        (folder / "toolchain.cmake").write_text(text, encoding="utf-8")

    return cache.filled(f"cmake/{platform.name}-{cache.digest(text)}", fill) / "toolchain.cmake"


def _quoted(path: Path) -> str:
    return '"' + "".join(f"\\{c}" if c in '\\"$;' else c for c in os.fspath(path)) + '"'


def python(platform: Platform, progress: Progress = SILENT) -> Path:
    """A Python for `platform`. FindPython insists on the minor version that runs the build."""
    return conda.prefix(
        f"Python {_VERSION} for {platform.name}",
        [f"python={_VERSION}"],
        platform.conda_subdir,
        progress,
        finish=_tell_mingw_the_word_size if platform.system == "win32" else None,
    )


def _tell_mingw_the_word_size(prefix: Path) -> None:
    # Before Python 3.12, pyconfig.h defines MS_WIN64 only for MSVC, and Py_ssize_t comes out short.
    file = prefix / "include/pyconfig.h"
    text = file.read_bytes()
    file.unlink()
    file.write_bytes(b"#ifndef MS_WIN64\n#define MS_WIN64\n#endif\n" + text)


def _has_usable_headers() -> bool:
    """Debian's Python may have none, and its pyconfig.h only points into /usr/include/<triplet>,
    where a compiler with a sysroot does not look."""
    include = Path(sysconfig.get_path("include"))
    config = include / "pyconfig.h"
    if not (include / "Python.h").exists():
        return False
    return not (config.exists() and b"/pyconfig.h>" in config.read_bytes())


def python_defines(platform: Platform, progress: Progress = SILENT) -> dict[str, str]:
    """Empty for a native build, unless this Python's own headers will not do."""
    if platform.is_native and _has_usable_headers():
        return {}
    prefix = python(platform, progress)
    if platform.system == "win32":
        hints = {
            "INCLUDE_DIR": str(prefix / "include"),
            "SABI_LIBRARY": str(prefix / "libs/python3.lib"),
        }
    else:
        hints = {"INCLUDE_DIR": str(prefix / f"include/python{_VERSION}")}
    defines = {f"{name}_{key}": hints[key] for name in ("Python", "Python3") for key in hints}
    if not platform.is_native:
        # From CMake 4.1, FindPython runs the interpreter only through an emulator. Ours needs none.
        defines["CMAKE_CROSSCOMPILING_EMULATOR"] = "env"
    return defines
