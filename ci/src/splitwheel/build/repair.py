"""Runs the platform's repair tool, leaving out all that another wheel or the driver supplies."""

import os
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path, PurePosixPath

from splitwheel import process, tools
from splitwheel.build import seal
from splitwheel.build.sbom import SHARED_LIBRARY
from splitwheel.errors import SplitwheelError
from splitwheel.formats import pe
from splitwheel.plan import Target
from splitwheel.templates.backend import facts
from splitwheel.templates.backend.naming import cuda_major
from splitwheel.toolkit.model import Toolchain

_DRIVER = ("libcuda.so.1", "libnvidia-ml.so.1", "nvcuda.dll", "nvml.dll")


def repair(
    wheel: Path,
    target: Target,
    toolchain: Toolchain,
    destination: Path,
    *,
    library: Path | None = None,
    log: Path | None = None,
) -> Path:
    """Repair and seal a wheel. A thin wheel comes with its `library` wheel, already repaired."""
    supplied = _shared_libraries(library) if library else []
    excluded = [*_from_nvidia(target), *_DRIVER, *supplied]
    search = os.pathsep.join(map(str, toolchain.runtime_dirs))
    environment = tools.environment(*toolchain.path) | {"AUDITWHEEL_LD_LIBRARY_PATH": search}
    environment["SOURCE_DATE_EPOCH"] = str(seal.epoch())

    with tempfile.TemporaryDirectory() as scratch:
        repaired = Path(scratch, "repaired")
        if wheel.name.endswith("-any.whl"):
            repaired.mkdir()
            shutil.copy(wheel, repaired)
        else:
            if target.platform.system == "win32":
                wheel = _use_vendored_runtime(wheel, supplied, Path(scratch), log)
            command = [*_command(target, excluded, search), "-w", repaired, wheel]
            process.run(command, what=f"Repairing {wheel.name}", env=environment, log=log)
        (result,) = repaired.glob("*.whl")
        if "manylinux" in result.name and not target.platform.is_native:
            result = _retagged(result, target.platform.wheel_tag, log)
        return seal.seal(result, destination, target, with_sbom=library is None)


def _command(target: Target, excluded: list[str], search: str) -> list[process.Argument]:
    each_excluded = [f"--exclude={name}" for name in excluded]
    if target.platform.system == "linux":
        # auditwheel takes only this machine's tags by name, but can work out any machine's.
        tag = target.platform.wheel_tag if target.platform.is_native else "auto"
        auditwheel = [sys.executable, "-m", "auditwheel", "repair"]
        return [*auditwheel, "--plat", tag, "--only-plat", *each_excluded]
    if target.platform.system == "darwin":
        # It applies --exclude only to what it can find. verify catches what is really missing.
        delocate = [sys.executable, "-m", "delocate.cmd.delocate_wheel"]
        return [*delocate, "--ignore-missing-dependencies", *each_excluded]
    return [
        *(sys.executable, "-m", "delvewheel", "repair"),
        # Without these it looks only at extension modules, and a library wheel has none.
        *("--analyze-existing", "--analyze-existing-exes", "--ignore-existing", "--with-mangle"),
        *("--add-path", search, "--exclude", os.pathsep.join(excluded)),
    ]


def _retagged(wheel: Path, tag: str, log: Path | None) -> Path:
    """From the oldest glibc that `wheel` could claim to the one that it is meant to."""
    needed, allowed = (
        min(map(int, re.findall(r"manylinux_2_(\d+)", text))) for text in (wheel.name, tag)
    )
    if needed > allowed:
        raise SplitwheelError(
            f"{wheel.name} needs a newer system than {tag} allows.",
            "Unset CC and CXX, so that splitwheel provisions a compiler for that tag.",
        )
    command = [sys.executable, "-m", "wheel", "tags", "--remove", f"--platform-tag={tag}"]
    process.run([*command, wheel], what=f"Tagging {wheel.name}", log=log)
    (retagged,) = wheel.parent.glob("*.whl")
    return retagged


def _from_nvidia(target: Target) -> list[str]:
    """Never vendored, declared or not: the audit reports one that is not declared."""
    major = cuda_major(target.variant)
    components = facts.components(major, target.platform.system) if major else {}
    return [name for component in components.values() for name in component.libraries]


def _shared_libraries(wheel: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        names = [PurePosixPath(member).name for member in archive.namelist()]
    return [name for name in names if SHARED_LIBRARY.search(name)]


def _use_vendored_runtime(
    wheel: Path, supplied: list[str], scratch: Path, log: Path | None
) -> Path:
    """Point a thin wheel at the compiler's runtime under the names it has in the library wheel."""
    mangled = {
        f"{match[1]}.dll".lower(): name
        for name in supplied
        if (match := re.fullmatch(r"(.+)-[0-9a-f]{32}\.dll", name))
    }
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(scratch / wheel.name, "w") as copy:
        for member in source.infolist():
            file = Path(source.extract(member, scratch / "files"))
            needed = _needed_dlls(file) if file.suffix in (".pyd", ".dll") else []
            # delvewheel refuses to replace a name that the file does not need.
            if changes := [
                p for old in needed if old in mangled for p in ("-change", old, mangled[old])
            ]:
                command = [sys.executable, "-m", "delvewheel", "replace-needed", *changes]
                process.run([*command, file], what=f"Repairing {wheel.name}", log=log)
            copy.write(file, member.filename)
    return scratch / wheel.name


def _needed_dlls(file: Path) -> list[str]:
    with file.open("rb") as stream:
        return [name.lower() for name in pe.read(stream).needed]
