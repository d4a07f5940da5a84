"""The job under plain pip: the variant asked for, or else that of nvcc, or else cpu."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence

from splitwheel_backend.model import names, nvidia, platforms
from splitwheel_backend.model.errors import InputError
from splitwheel_backend.model.job import Job
from splitwheel_backend.model.projects import Project


def job_for(project: Project) -> Job:
    platform = platforms.this_machine().name
    known = project.variants_on(platform)
    asked = os.environ.get("SPLITWHEEL_VARIANT")
    if asked and asked not in known:
        raise InputError(
            f"SPLITWHEEL_VARIANT is {asked!r}, an unknown variant.",
            f"Use one of: {', '.join(known)}.",
        )
    wanted = [asked] if asked else list(known)
    nvcc = _find_nvcc() if any(known[name].major for name in wanted) else None
    major, minor = _release(nvcc) if nvcc else (None, None)
    name = names.cuda_variant(major) if major else names.CPU
    if name not in wanted:
        found = f"{nvcc} is CUDA {major}.{minor}" if nvcc else "there is no nvcc on PATH"
        raise InputError(
            f"Cannot build {' or '.join(wanted)}: {found}.",
            "Put the right nvcc on PATH or in CUDACXX, choose a variant with SPLITWHEEL_VARIANT, "
            "or use `splitwheel build`, which fetches a toolkit.",
        )
    if nvcc is None:
        return Job(name, platform)
    architectures = _known_to(nvcc, known[name].architectures)
    return Job(name, platform, f"{major}.{minor}", architectures, environment={"CUDACXX": nvcc})


def _find_nvcc() -> str | None:
    for variable in ("NVCC", "CUDACXX"):
        if chosen := os.environ.get(variable):
            if nvcc := shutil.which(chosen):
                return nvcc
            raise InputError(
                f"{variable} is {chosen!r}, which is no program.", "Correct or unset it."
            )
    return shutil.which("nvcc")


def _ask(nvcc: str, option: str) -> str:
    return subprocess.run([nvcc, option], capture_output=True, text=True, errors="replace").stdout


def _release(nvcc: str) -> tuple[int, int]:
    if version := nvidia.nvcc_version(_ask(nvcc, "--version")):
        return version[0], version[1]
    raise InputError(
        f"`{nvcc} --version` names no CUDA release.", "Repair it, or set SPLITWHEEL_VARIANT=cpu."
    )


def _known_to(nvcc: str, architectures: Sequence[str]) -> list[str]:
    """Leave out the GPUs that this nvcc does not know. PTX for its newest one serves later ones."""
    known = re.findall(r"compute_(\d+)", _ask(nvcc, "--list-gpu-arch"))
    kept = [item for item in architectures if re.split(r"\D", item)[0] in known]
    if not known or len(kept) == len(architectures):
        return list(architectures)
    left_out = ", ".join(item for item in architectures if item not in kept)
    if all(item.endswith("-real") for item in kept):
        kept.append(f"{max(known, key=int)}-virtual")
    print(f"warning: {nvcc} cannot build {left_out}. Building {', '.join(kept)}.")
    return kept
