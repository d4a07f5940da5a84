"""Reads what a binary is called and needs, and sets where it looks, for ELF, PE and Mach-O."""

import os
import re
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from .errors import BuildError


@dataclass(frozen=True)
class Binary:
    path: Path
    name: str | None  # what others link it by; None for a program or a plug-in
    needed: tuple[str, ...]


def read(path: Path, system: str) -> Binary | None:
    """None unless `path` is a dynamically linked binary for `system`."""
    with path.open("rb") as file:
        magic = file.read(4)
    if system == "linux" and magic == b"\x7fELF":
        return _read_elf(path)
    if system == "win32" and magic[:2] == b"MZ" and path.suffix.lower() in (".dll", ".exe"):
        return _read_pe(path)
    if system == "darwin" and magic in (b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"):
        return _read_mach_o(path)
    return None


def set_search_path(binary: Binary, folders: list[Path], system: str) -> None:
    """Make `binary` look in `folders`, relative to itself, and nowhere else."""
    origin = "@loader_path" if system == "darwin" else "$ORIGIN"
    entries = [
        f"{origin}/{os.path.relpath(folder, binary.path.parent)}".removesuffix("/.")
        for folder in dict.fromkeys(folders)
    ]
    if system == "linux":
        _run("patchelf", "--remove-rpath", binary.path)
        if entries:
            # DT_RPATH, unlike DT_RUNPATH, is searched before LD_LIBRARY_PATH.
            _run("patchelf", "--force-rpath", "--set-rpath", ":".join(entries), binary.path)
    elif system == "darwin":
        old = re.findall(r"LC_RPATH\n.*\n\s*path (.*) \(offset", _run("otool", "-l", binary.path))
        for option, paths in (("-delete_rpath", old), ("-add_rpath", entries)):
            for entry in paths:
                _run("install_name_tool", option, entry, binary.path)


def _read_elf(path: Path) -> Binary | None:
    # patchelf fails on objects, GPU code and static programs, which have no dynamic section.
    needed = _run("patchelf", "--print-needed", path, check=False).split()
    name = _run("patchelf", "--print-soname", path, check=False).strip()
    return Binary(path, name or None, tuple(needed)) if needed or name else None


def _read_pe(path: Path) -> Binary:
    import pefile

    with pefile.PE(path, fast_load=True) as image:
        image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
        needed = [entry.dll.decode() for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())]
        return Binary(path, path.name if image.is_dll() else None, tuple(needed))


def _read_mach_o(path: Path) -> Binary:
    names = [Path(line).name for line in _run("otool", "-D", path).splitlines()[1:]]
    linked = re.findall(r"^\t(.*) \(compatibility", _run("otool", "-L", path), re.MULTILINE)
    needed = tuple(Path(each).name for each in linked if Path(each).name not in names)
    return Binary(path, names[0] if names else None, needed)


def _run(tool: str, *arguments: str | Path, check: bool = True) -> str:
    search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    program = shutil.which(tool, path=search)
    if program is None:
        raise BuildError(f"{tool} is not installed.", "Install the package's build requirements.")
    result = subprocess.run([program, *arguments], capture_output=True, text=True)
    if check and result.returncode != 0:
        raise BuildError(f"{tool} failed on {arguments[-1]}:", result.stderr)
    return result.stdout
