"""What is installed, whether its files are whole, and whether the parts agree."""

import csv
import hashlib
import operator
import os
import re
from dataclasses import dataclass
from pathlib import Path

from splitwheel_backend.model import names, record

from .._explain import messages as explain
from .._explain import repair
from .._explain.problem import Problem
from .._install import Install, distributions_in, normalise, variants_in

_COMPARISONS = {">=": operator.ge, "<=": operator.le, "<": operator.lt, ">": operator.gt}


@dataclass(frozen=True)
class Distribution:
    role: str  # "library", "thin" or "nvidia"
    name: str
    info: str  # its .dist-info folder

    @property
    def version(self) -> str:
        return repair.version_of(self.info)

    @property
    def folder(self) -> str:
        return os.path.dirname(self.info)


def numbers(text: str) -> tuple[int, ...]:
    """The first dotted number in `text`, for comparing."""
    match = re.search(r"\d+(\.\d+)*", text)
    return tuple(map(int, match[0].split("."))) if match else ()


def distributions(install: Install) -> list[Distribution]:
    manifest, found = install.manifest, []
    folders = repair.import_folders(install)
    for role, name in (("library", manifest["name"]), ("thin", manifest["thin"]["name"])):
        for folder in folders:
            for variant, info in sorted(variants_in(install, folder, name).items()):
                found.append(Distribution(role, names.distribution_name(name, variant), info))
    for name in dict.fromkeys(each["distribution"] for each in manifest["nvidia"]):
        infos = filter(None, (distributions_in(each).get(normalise(name)) for each in folders))
        if first := next(infos, None):
            found.append(Distribution("nvidia", name, first))
    return found


def in_use(found: list[Distribution]) -> list[Distribution]:
    """Without the libraries and thin packages that one in an earlier folder hides."""
    first: dict[str, str] = {}
    return [
        each
        for each in found
        if each.role == "nvidia" or first.setdefault(each.role, each.folder) == each.folder
    ]


def damaged_files(install: Install, distribution: Distribution) -> dict[str, str]:
    """The files that differ from the RECORD that the installer wrote, and how."""
    file = Path(distribution.info, "RECORD")
    try:
        hashes = record.parse(file.read_text(encoding="utf-8", errors="replace"))
    except FileNotFoundError:
        return {}  # system package managers remove it
    except (OSError, csv.Error):
        return {str(file): "cannot be read"}
    # NVIDIA's wheels share files that we do not use, and --target moves scripts after the RECORD.
    used = {f"{each['folder']}/{each['name']}" for each in install.manifest["nvidia"]}
    faults = {}
    for name, (algorithm, digest) in hashes.items():
        if not digest or name.startswith("..") or name.endswith(".pyc"):
            continue
        if distribution.role != "nvidia" or name in used:
            path = os.path.normpath(os.path.join(distribution.folder, name))
            if fault := _fault(path, algorithm, digest):
                faults[path] = fault
    return faults


def _fault(path: str, algorithm: str, expected: str) -> str | None:
    try:
        with open(path, "rb") as file:
            actual = hashlib.file_digest(file, algorithm).digest()
    except FileNotFoundError:
        return "is missing"
    except (OSError, ValueError):
        return "cannot be read"
    # Some installers write hexadecimal, though the standard says base64.
    if expected.rstrip("=") in (record.encoded(actual), actual.hex()):
        return None
    return "differs from the file that was installed"


def damage(install: Install, distribution: Distribution, faults: dict[str, str]) -> Problem:
    path, fault = next(iter(faults.items()))
    more = f" {len(faults) - 1} more of its files are damaged." if len(faults) > 1 else ""
    return explain.damaged(install, path, fault, more, distribution.info)


def disagreements(install: Install, found: list[Distribution]) -> list[Problem]:
    manifest, problems = install.manifest, []
    switch = repair.switch_to(install, manifest["variant"])
    thins = [each for each in in_use(found) if each.role == "thin"]
    if len(thins) > 1:
        both = " and ".join(each.name for each in thins)
        message = f"{both} are installed over each other in {thins[0].folder}."
        problems.append(Problem("variant-clash", message, "Remove both, then install one:", switch))
    elif thins and thins[0].version != manifest["version"]:
        problems.append(explain.other_version(install, thins[0].version))
    elif thins and not thins[0].name.endswith(f"-{manifest['variant']}"):
        message = f"{thins[0].name} is running on another variant, {manifest['distribution']}."
        problems.append(Problem("mixed-variants", message, "Install one pair:", switch, "warning"))

    for each in found:
        if each.role == "library" and each.folder != install.site:
            message = f"{each.name} in {each.folder} is hidden by the one in {install.site}."
            advice = "Uninstall the one that you do not want."
            problems.append(Problem("hidden-variant", message, advice, severity="warning"))
    wanted = {each["distribution"]: each["requirement"] for each in manifest["nvidia"]}
    for each in found:
        if each.role == "nvidia" and not satisfies(each.version, wanted[each.name]):
            message = f"{each.name} {each.version} does not satisfy {wanted[each.name]}."
            command = repair.add(install, wanted[each.name], folder=each.folder)
            problems.append(Problem("unmet-requirement", message, "Run:", [command], "warning"))
    return problems


def satisfies(version: str, requirement: str) -> bool:
    """Only bounds are checked: they are what requirements on NVIDIA's wheels consist of."""

    def padded(text: str) -> tuple[int, ...]:
        return (*numbers(text), 0, 0, 0, 0)[:5]

    bounds = re.findall(r"([<>]=?)\s*([\d.]+)", requirement.partition(";")[0])
    return all(_COMPARISONS[sign](padded(version), padded(bound)) for sign, bound in bounds)


def torch(install: Install) -> dict[str, str | None] | None:
    """PyTorch's version and the CUDA that it was built for, without the cost of importing it."""
    for folder in repair.import_folders(install):
        try:
            text = Path(folder, "torch", "version.py").read_text("utf-8", "replace")
        except OSError:
            continue
        values = dict(re.findall(r"""(?m)^(\w+)\b[^=\n]*= *['"]([\w.+]+)['"]""", text))
        return {"version": values.get("__version__"), "cuda": values.get("cuda")}
    return None
