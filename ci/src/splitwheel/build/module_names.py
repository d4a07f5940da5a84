"""Gives cross-compiled extension modules the file names that their own platform imports."""

import re
import zipfile
from pathlib import Path

from splitwheel_backend.model.builds import ThinBuild

# FindPython takes the suffix from the interpreter that runs the build.
_OF_THIS_MACHINE = re.compile(r"\.cpython-3\d+t?-\w+-linux-\w+\.(so|pyd)\b")


def for_target(wheel: Path, wanted: ThinBuild, folder: Path) -> Path:
    platform, abi = wanted.library.platform, wanted.python.abi
    if platform.is_native:
        return wheel
    if platform.system == "win32":
        suffix = f".{abi}-{platform.wheel_tag}.pyd"
    else:
        suffix = f".cpython-{abi.removeprefix('cp')}-{platform.machine}-linux-gnu.so"
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(folder / wheel.name, "w") as copy:
        for member in source.infolist():
            content = source.read(member)
            if member.filename.endswith(".dist-info/RECORD"):
                content = _OF_THIS_MACHINE.sub(suffix, content.decode()).encode()
            member.filename = _OF_THIS_MACHINE.sub(suffix, member.filename)
            copy.writestr(member, content)
    return folder / wheel.name
