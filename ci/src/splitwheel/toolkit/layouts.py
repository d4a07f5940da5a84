"""Where the known layouts keep programs, headers and libraries."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from splitwheel.toolkit import settings
from splitwheel.toolkit.model import Place
from splitwheel_backend.model import platforms
from splitwheel_backend.model.platforms import Platform

# Installers' default folders. Several versions may lie side by side.
SYSTEM_ROOTS = (
    "/usr/local/cuda",
    "/usr/local/cuda-*",
    "/opt/cuda",
    "/opt/nvidia/hpc_sdk/Linux_*/*/cuda/[0-9]*",
    "/usr",
)
PREFIX_VARIABLES = ("BUILD_PREFIX", "PREFIX", "CONDA_PREFIX", "CMAKE_PREFIX_PATH")
_TARGETS = {"x86_64": ["x86_64-linux"], "aarch64": ["sbsa-linux", "aarch64-linux"]}


def program(name: str) -> str:
    return f"{name}.exe" if sys.platform == "win32" else name


def target_names(platform: Platform) -> list[str]:
    return _TARGETS.get(platform.machine, [])


def prefixes(root: Path) -> list[Path]:
    """`root`, and the prefixes that some layouts nest in it or put beside it."""
    found = [root, root / "Library", root / "extras/CUPTI"]  # Library is conda's on Windows
    # NVIDIA's wheels, from an environment, its site-packages or the nvidia folder.
    for pattern in (
        "nvidia/*",
        "lib/python3*/site-packages/nvidia/*",
        "Lib/site-packages/nvidia/*",
    ):
        found += sorted(root.glob(pattern))
    if root.name == "nvidia":
        found += sorted(root.glob("*"))
    found += sorted(root.glob("cuda/[0-9]*"), reverse=True)  # the HPC SDK, from its top
    found += [
        each.parent.with_name("math_libs") / each.name
        for each in found
        if each.parent.name == "cuda"
    ]
    return existing(found)


def program_dirs(prefix: Path) -> list[Path]:
    return existing([prefix / "bin", prefix / "nvvm/bin", prefix])


def nvvm_dirs(prefix: Path) -> list[Path]:
    """For libdevice, and for the libnvvm with which nvlink does link-time optimisation."""
    names = ("nvvm/libdevice", "lib/nvidia-cuda-toolkit/libdevice", "nvvm/lib64")
    return existing([*(prefix / name for name in names), *library_dirs(prefix, platforms.native())])


def include_dirs(prefix: Path, platform: Platform) -> list[Path]:
    ours = [prefix / "targets" / name / "include" for name in target_names(platform)]
    # Headers are the same for every target, so a cross build may borrow another's.
    others = sorted(prefix.glob("targets/*/include"))
    return existing([*ours, prefix / "include", prefix / "include/targets/x64", *others, prefix])


def library_dirs(prefix: Path, platform: Platform) -> list[Path]:
    ours = [f"targets/{name}/lib" for name in target_names(platform)]
    names = [*ours, "lib64", f"lib/{platform.machine}-linux-gnu", "lib/x64", "lib", "."]
    return existing(prefix / name for name in names)


def existing(folders: Iterable[Path]) -> list[Path]:
    return list(dict.fromkeys(folder for folder in folders if os.path.isdir(folder)))


def ambient_roots() -> Iterator[Place]:
    """Where a toolkit may be when nobody has said so."""
    for variable in PREFIX_VARIABLES:
        for entry in settings.entries(variable):
            yield Place(settings.absolute(entry), variable)
    for folder in existing(Path(entry, "nvidia") for entry in sys.path if os.path.isabs(entry)):
        yield Place(folder, "NVIDIA's wheels")
    for pattern in SYSTEM_ROOTS if sys.platform == "linux" else ():
        for folder in sorted(Path("/").glob(pattern.lstrip("/")), reverse=True):
            yield Place(folder, "system folder")
    for variable in sorted(os.environ):  # Windows installers set one for each release
        if variable.startswith("CUDA_PATH_V"):
            yield Place(Path(os.environ[variable]), variable)
