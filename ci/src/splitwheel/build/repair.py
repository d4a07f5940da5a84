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
from splitwheel.errors import SplitwheelError
from splitwheel.formats import wheel as wheel_format
from splitwheel.toolkit.model import Toolchain
from splitwheel_backend.binary import reader
from splitwheel_backend.model import driver, names
from splitwheel_backend.model.builds import LibraryBuild


def repair(
    wheel: Path,
    target: LibraryBuild,
    toolchain: Toolchain,
    destination: Path,
    *,
    library: Path | None = None,
    log: Path | None = None,
) -> Path:
    """Repair and seal a wheel. A thin wheel comes with its `library` wheel, already repaired."""
    supplied = _shared_libraries(library) if library else []
    excluded = [*_from_nvidia(target), *driver.patterns(target.platform.system), *supplied]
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


def _command(target: LibraryBuild, excluded: list[str], search: str) -> list[process.Argument]:
    exclusions = [f"--exclude={name}" for name in excluded]
    if target.platform.system == "linux":
        # auditwheel takes only this machine's tags by name, but can work out any machine's.
        tag = target.platform.wheel_tag if target.platform.is_native else "auto"
        auditwheel = [sys.executable, "-m", "auditwheel", "repair"]
        return [*auditwheel, "--plat", tag, "--only-plat", *exclusions]
    if target.platform.system == "darwin":
        # It applies --exclude only to what it can find. verify catches what is really missing.
        delocate: list[process.Argument] = [
            tools.python("build-tools"),
            "-m",
            "delocate.cmd.delocate_wheel",
        ]
        return [*delocate, "--ignore-missing-dependencies", *exclusions]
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


def _from_nvidia(target: LibraryBuild) -> list[str]:
    """Never vendored, declared or not: the audit reports one that is not declared."""
    known = target.variant.providers(target.platform.system).values()
    return [name for provider in known for name in provider.libraries]


def _shared_libraries(wheel: Path) -> list[str]:
    members = wheel_format.load(wheel).members
    return [PurePosixPath(name).name for name in members if names.SHARED_LIBRARY.search(name)]


def _use_vendored_runtime(
    wheel: Path, supplied: list[str], scratch: Path, log: Path | None
) -> Path:
    """Point a thin wheel at the compiler's runtime under the names it has in the library wheel."""
    mangled = {names.unmangled(name).lower(): name for name in supplied}
    mangled = {old: new for old, new in mangled.items() if old != new.lower()}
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
    return [name.lower() for name in reader.read_path(file).needed]
