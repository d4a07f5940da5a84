"""What is installed for an interpreter. None of its packages' code runs, .pth files included."""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from splitwheel.audit.checks import gpus
from splitwheel.audit.contents import installed, scan, split_layout
from splitwheel.audit.contents.scanned import Scanned
from splitwheel.audit.findings import Finding
from splitwheel.audit.linker.system import Host
from splitwheel.audit.rules import Rule
from splitwheel.common import process
from splitwheel.common.downloader import Target
from splitwheel.common.errors import InputError, SplitwheelError
from splitwheel.common.phrases import listed
from splitwheel.common.progress import Progress
from splitwheel_backend.binary.base import FormatError
from splitwheel_backend.model.names import SHARED_LIBRARY
from splitwheel_backend.split import runtime_files

# Run with -S, so `site` has neither entered the venv nor executed a .pth file.
_ASK_PYTHON = """
import json, os, re, site, sys
folder = os.path.dirname(os.path.abspath(sys.executable))
files = [os.path.join(place, "pyvenv.cfg") for place in (folder, os.path.dirname(folder))]
files = [file for file in files if os.path.isfile(file)]
folders, has_system = [], True
if files:
    sys.prefix = sys.exec_prefix = os.path.dirname(folder)
    folders += site.getsitepackages([sys.prefix])
    with open(files[0], "rb") as file:
        has_system = not re.search(rb"(?i)include-system-site-packages *= *false", file.read())
if has_system:
    folders += [] if os.environ.get("PYTHONNOUSERSITE") else [site.getusersitepackages()]
    folders += site.getsitepackages([sys.base_prefix, sys.base_exec_prefix])
print(json.dumps([sys.base_prefix, folders]))
"""
# In a child process, since a broken driver can hang or crash whoever calls it.
_ASK_DRIVER = """
import ctypes, json, sys
sys.path.insert(0, sys.argv[1])
from splitwheel_backend.model import driver
driver.ask(lambda **facts: print(json.dumps(facts), flush=True), lambda handle, name: name)
"""
_TIMEOUT = 30


@dataclass(frozen=True)
class Found:
    python: str
    host: Host
    distributions: list[Scanned]
    findings: list[Finding]


def read(python: str, target: Target, progress: Progress) -> Found:
    program = _program(python)
    answer = process.run([program, "-I", "-S", "-c", _ASK_PYTHON], check=False, timeout=_TIMEOUT)
    try:
        prefix, folders = json.loads(answer.stdout)
    except (ValueError, TypeError) as error:
        message = f"{program} does not run as a Python 3."
        raise InputError(message, "Give --env an interpreter.") from error
    distributions: dict[str, Scanned] = {}
    findings, unread = [], []
    with progress.step("Reading what is installed"):
        for folder in _search_path(folders):
            earlier = set(distributions)  # these hide any of the same name further on
            unread += [path.name for path in sorted(folder.glob("*.egg-info"))]
            for dist_info in sorted(folder.glob("*.dist-info")):
                try:
                    found = installed.load(dist_info)
                    if found.name not in earlier:
                        key = dist_info.name if found.name in distributions else found.name
                        distributions[key] = _scan(found, target)
                except (FormatError, OSError) as error:
                    fix = "Install it again."
                    findings.append(Finding.about_the_set(Rule.UNREADABLE, str(error), fix))
    if unread:
        message = f"The files of {listed(unread, 3)} are not recorded, and were not checked."
        findings.append(Finding.about_the_set(Rule.NO_RECORD, message, "Install it with pip."))
    return Found(program, Host(Path(prefix)), list(distributions.values()), findings)


def _program(python: str) -> str:
    inside = [os.path.join(python, name) for name in ("bin/python", "Scripts/python.exe")]
    for candidate in inside if python and os.path.isdir(python) else [python]:
        if found := shutil.which(candidate):
            return found
    raise InputError(
        f"There is no interpreter {python!r}.",
        "Give --env a path, a venv's folder, or the name of a program on PATH.",
    )


def _search_path(site_folders: Iterable[str]) -> list[Path]:
    found = [Path(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    for folder in map(Path, site_folders):
        found.append(folder)
        for file in filter(Path.is_file, sorted(folder.glob("*.pth"))):
            lines = file.read_text("utf-8", "replace").splitlines()
            found += [folder / line.rstrip() for line in lines if not re.match(r"#|import\s", line)]
    return list(dict.fromkeys(folder.resolve() for folder in found if os.path.isdir(folder)))


def _scan(distribution: installed.Installed, target: Target) -> Scanned:
    scanned, gone = Scanned(distribution, target, False, "installer"), set(distribution.gone)
    for member in distribution.members.values():
        is_library = SHARED_LIBRARY.search(member.name)
        if member.name in gone:
            if is_library:
                scanned.damaged[member.name] = "it is no longer on the disk"
        elif is_library or (member.is_executable and "." not in member.name.rpartition("/")[2]):
            with open(distribution.path.parent / member.name, "rb") as file:
                scan.in_place(scanned, member, file)
    scanned.sizes.add("installed files", distribution.size, distribution.size)
    # A package may hold binaries for several platforms, and choose among them.
    scanned.natives = [n for n in scanned.natives if n.platform == target.platform.os_arch]
    split_layout.arrange(scanned)
    return scanned


def machine(given: gpus.Machine, progress: Progress) -> gpus.Machine:
    """This machine with each kind of GPU that it has, except for what the user said of it."""
    facts = {}
    if not (given.gpus and given.driver):
        command = [sys.executable, "-I", "-c", _ASK_DRIVER, str(runtime_files.BACKEND.parent)]
        try:
            for line in process.run(command, check=False, timeout=_TIMEOUT).stdout.splitlines():
                facts.update(json.loads(line))
        except (SplitwheelError, ValueError):
            progress.warn("NVIDIA's driver did not answer. Give --gpu and --driver.")
    capabilities = dict.fromkeys(gpu["capability"] for gpu in facts.get("gpus", ()))
    found = [int(capability.replace(".", "")) for capability in capabilities]
    version = facts.get("version") or ""
    driver = given.driver or (version if gpus.DRIVER_VERSION.fullmatch(version) else None)
    return gpus.Machine(given.gpus or tuple(found), driver)
