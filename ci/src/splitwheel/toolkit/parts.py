"""Recognises the parts of a toolkit, and reads their versions."""

import os
import re
from pathlib import Path

from splitwheel.toolkit.model import Version
from splitwheel_backend.binary import elf
from splitwheel_backend.model import providers
from splitwheel_backend.model.facts import NVIDIA
from splitwheel_backend.model.platforms import Platform

PROGRAMS: list[str] = NVIDIA["toolkit"]["programs"]


def text_of(file: Path) -> str:
    try:
        return file.read_text("utf-8", "replace")
    except OSError:
        return ""


def header_in(folder: Path, name: str) -> Path | None:
    files = [folder / header for header in NVIDIA["toolkit"]["headers"].get(name, (f"{name}.h",))]
    return next((file for file in files if os.path.exists(file)), None)


def release_of_headers(folder: Path) -> Version:
    for file, macro in (("cuda_runtime_api.h", "CUDART_VERSION"), ("cuda.h", "CUDA_VERSION")):
        if found := re.search(rf"#\s*define\s+{macro}\s+(\d+)", text_of(folder / file)):
            return int(found[1]) // 1000, int(found[1]) % 1000 // 10
    return ()


def major_of_header(file: Path) -> Version:
    """A math library's own major, which is the number in its SONAME and not CUDA's."""
    found = re.search(r"#\s*define\s+CU[A-Z]+_VER_MAJOR\s+(\d+)", text_of(file))
    return (int(found[1]),) if found else ()


def release_of_wheel(path: Path, distribution: str) -> Version:
    """The release of a part that pip installed. nvcc's own wheel does not pin the others."""
    site = next((folder.parent for folder in path.parents if folder.name == "nvidia"), None)
    for info in site.glob(f"{distribution}-*.dist-info") if site else ():
        if found := re.search(r"-(\d+)\.(\d+)", info.name):
            return int(found[1]), int(found[2])
    return ()


def is_included(cudart_headers: Path, name: str) -> bool:
    """Whether these headers need the part `name`, which depends on their release."""
    file, include = {"crt": ("cuda_runtime.h", "crt/"), "cccl": ("cuda_fp16.h", "nv/target")}[name]
    return bool(re.search(rf'#\s*include\s*["<]{include}', text_of(cudart_headers / file)))


def stem_of(component: providers.NvidiaProvider) -> str:
    """The component's main library as a linker names it: "cublas", "nvJitLink"."""
    stems = [
        re.sub(r"^lib|\.so.*|(64)?[\d_]*\.dll", "", library) for library in component.libraries
    ]
    return next((stem for stem in stems if stem.lower() == component.name), stems[-1])


def soname_major(component: providers.NvidiaProvider) -> Version:
    found = re.search(r"\.so\.(\d+)", component.libraries[-1])
    return (int(found[1]),) if found else ()


def libraries_in(folder: Path, stem: str, platform: Platform) -> list[Path]:
    """Each distinct `stem` library for `platform` in `folder`, under its shortest name."""
    pattern = f"{stem}.lib" if platform.system == "win32" else f"lib{stem}.so*"
    distinct: dict[Path, Path] = {}
    for file in sorted(folder.glob(pattern)):
        if file.is_file() and _is_for(file, platform):
            distinct.setdefault(file.resolve(), file)
    return list(distinct.values())


def version_of_library(file: Path) -> Version:
    for name in (file.resolve().name, file.name):
        if found := re.search(r"\.so\.(\d+(?:\.\d+)*)$", name):
            return tuple(map(int, found[1].split(".")))
    return ()


def release_of_cudart(file: Path) -> Version:
    version = version_of_library(file)
    if len(version) >= 3:
        return version[:2]
    # A SONAME gives only the major (every CUDA 11 has .so.11.0). Headers beside it tell the minor.
    beside = release_of_headers(file.resolve().parent.parent / "include")
    return beside if version[:1] in ((), beside[:1]) else version[:1]


def _is_for(file: Path, platform: Platform) -> bool:
    with file.open("rb") as stream:
        return elf.machine_of(stream) in (None, platform.os_arch.arch)
