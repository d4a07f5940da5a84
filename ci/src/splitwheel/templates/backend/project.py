"""The checkout that is being built, and the variant to build from it."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from platform import machine
from typing import Any

from packaging.version import Version

from . import facts
from .errors import BuildError
from .naming import cuda_major

LIBRARY_FOLDER = Path(__file__).resolve().parents[1]
JOB_FILE = ".splitwheel/job.json"

# What a library must be built with to work from a wheel. `cmake-defines` overrides these.
LIBRARY_DEFINES = {
    "BUILD_SHARED_LIBS": "ON",
    "BUILD_TESTING": "OFF",
    "CMAKE_CUDA_RUNTIME_LIBRARY": "Shared",
    "CMAKE_INSTALL_LIBDIR": "lib",
    "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
}
# Where rapids-build-backend keeps the original while it has pyproject.toml edited.
BACKUP_FILE = ".pyproject.toml.rapids-build-backend.bak"


@dataclass(frozen=True)
class Job:
    """What to build, and with what. splitwheel leaves one in the tree that it stages."""

    variant: str
    platform: str
    toolkit: str | None = None
    architectures: list[str] = field(default_factory=list)
    path: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    defines: dict[str, str] = field(default_factory=dict)
    build_dir: str = ""

    @property
    def system(self) -> str:
        return {"win": "win32", "macos": "darwin"}.get(self.platform.split("-")[0], "linux")


@dataclass(frozen=True)
class Project:
    root: Path
    version: str
    name: str
    thin_name: str
    extras: list[str]
    settings: dict[str, Any]


def load_project() -> Project:
    root = LIBRARY_FOLDER.parent
    for name in ("VERSION", "dependencies.yaml"):
        # rapids-build-backend would only warn, and build a wheel without its requirements.
        if not (root / name).is_file():
            raise BuildError(f"{root / name} is missing.", "Build from a whole checkout.")
    library = _pyproject(LIBRARY_FOLDER)
    settings = library["tool"]["splitwheel"]
    return Project(
        root,
        str(Version((root / "VERSION").read_text(encoding="utf-8-sig"))),
        library["project"]["name"],
        _pyproject(LIBRARY_FOLDER / settings["thin"])["project"]["name"],
        list(library["project"].get("optional-dependencies", ())),
        settings,
    )


def _pyproject(folder: Path) -> dict[str, Any]:
    original = folder / BACKUP_FILE
    if original.exists():
        raise BuildError(
            f"A build was killed, and left {folder / 'pyproject.toml'} edited.",
            f"Move {original} back over it.",
        )
    return tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8-sig"))


def load_job(project: Project) -> Job:
    """splitwheel's job; or under plain pip, the variant asked for, else nvcc's, else cpu."""
    if (file := project.root / JOB_FILE).is_file():
        return Job(**json.loads(file.read_text(encoding="utf-8")))
    platform = native_platform()
    variants = project.settings["variants"]
    asked = os.environ.get("SPLITWHEEL_VARIANT")
    if asked and asked not in variants:
        raise BuildError(
            f"SPLITWHEEL_VARIANT is {asked!r}, an unknown variant.",
            f"Use one of: {', '.join(variants)}.",
        )
    cpu_only = asked == "cpu" or list(variants) == ["cpu"]
    nvcc = None if cpu_only else _find_nvcc()
    toolkit = _release(nvcc) if nvcc else None
    variant = f"cu{toolkit.split('.')[0]}" if toolkit else "cpu"
    if variant not in ([asked] if asked else variants):
        found = f"{nvcc} is CUDA {toolkit}" if nvcc else "there is no nvcc on PATH"
        raise BuildError(
            f"Cannot build {asked or ' or '.join(variants)}: {found}.",
            "Put the right nvcc on PATH or in CUDACXX, choose a variant with SPLITWHEEL_VARIANT, "
            "or use `splitwheel build`, which fetches a toolkit.",
        )
    if nvcc is None:
        return Job(variant, platform)
    architectures = _known_to(nvcc, variants[variant]["architectures"])
    return Job(variant, platform, toolkit, architectures, environment={"CUDACXX": nvcc})


def native_platform() -> str:
    return re.sub(r"^macosx-.*", f"macos-{machine()}", sysconfig.get_platform())


def _find_nvcc() -> str | None:
    for variable in ("NVCC", "CUDACXX"):
        if chosen := os.environ.get(variable):
            if nvcc := shutil.which(chosen):
                return nvcc
            raise BuildError(
                f"{variable} is {chosen!r}, which is no program.", "Correct or unset it."
            )
    return shutil.which("nvcc")


def _ask(nvcc: str, option: str) -> str:
    return subprocess.run([nvcc, option], capture_output=True, text=True, errors="replace").stdout


def _release(nvcc: str) -> str:
    if match := re.search(r"release (\d+\.\d+)", _ask(nvcc, "--version")):
        return match[1]
    raise BuildError(
        f"`{nvcc} --version` names no CUDA release.", "Repair it, or set SPLITWHEEL_VARIANT=cpu."
    )


def _known_to(nvcc: str, architectures: list[str]) -> list[str]:
    """Drop the GPUs that are newer than this nvcc. PTX for its newest one serves them."""
    known = re.findall(r"compute_(\d+)", _ask(nvcc, "--list-gpu-arch"))
    kept = [each for each in architectures if re.split(r"\D", each)[0] in known]
    if known and all(each.endswith("-real") for each in kept) and kept != architectures:
        kept.append(f"{max(known, key=int)}-virtual")
    return kept or architectures


def compression_flags(job: Job) -> list[str]:
    major = cuda_major(job.variant)
    return facts.majors()[major].compress if major else []
