"""The build tools that come with splitwheel, so that none has to be on the machine."""

import os
import sysconfig
from pathlib import Path


def cmake() -> Path:
    import cmake

    return Path(cmake.CMAKE_BIN_DIR, "cmake.exe" if os.name == "nt" else "cmake")


def cmake_settings() -> dict[str, str]:
    return {"CMAKE_EXECUTABLE": str(cmake()), "CMAKE_GENERATOR": "Ninja"}


def environment(*folders: Path) -> dict[str, str]:
    """This process's environment, with `folders` and then our tools first on PATH."""
    ours = [cmake().parent, Path(sysconfig.get_path("scripts"))]
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "DESTDIR")
    }
    return inherited | {
        "PATH": os.pathsep.join([*map(str, (*folders, *ours)), os.environ.get("PATH", "")]),
        **cmake_settings(),
        "NO_COLOR": "1",
        "PYTHONUTF8": "1",
        "PYTHONUNBUFFERED": "1",
    }
