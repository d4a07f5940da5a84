"""Tells the in-tree backend what to build, and with which compilers."""

import dataclasses
import json
import os
import re
import zipfile
from pathlib import Path

from splitwheel import cache, toolkit, tools
from splitwheel.build.requirements import requirements_of
from splitwheel.build.workspace import emptied
from splitwheel.plan import Target
from splitwheel.progress import Progress
from splitwheel.sources import PRIVATE_FOLDER
from splitwheel.templates.backend.manifest import declared_components
from splitwheel.templates.backend.project import JOB_FILE, Job
from splitwheel.toolkit.model import Toolchain


def toolchain_for(target: Target, progress: Progress) -> Toolchain:
    """A project asks for a math library by requiring its wheel, or in `cuda-libraries`."""
    run = requirements_of(target.project.library, target).run
    declared = declared_components(run, target.variant, target.platform.system)
    names = {component.name for component, _ in declared}
    if target.toolkit:
        names.update(target.project.settings.cuda_libraries)
    return toolkit.toolchain(target.platform, target.toolkit, sorted(names), progress)


def job_for(target: Target, toolchain: Toolchain, library: Path | None, *, use_cache: bool) -> Job:
    """The job for a library wheel, or, given that wheel as `library`, for its thin wheel."""
    environment = toolchain.variables | tools.cmake_settings()
    if target.platform.system != "win32" or not target.platform.is_native:
        environment |= _without_build_paths(environment)
    if use_cache:
        environment["CPM_SOURCE_CACHE"] = cache.for_tool("CPM_SOURCE_CACHE", "cpm")
    if use_cache and toolchain.ccache:
        environment["CCACHE_DIR"] = cache.for_tool("CCACHE_DIR", "ccache")
        for language in ("C", "CXX", "CUDA"):
            environment[f"CMAKE_{language}_COMPILER_LAUNCHER"] = str(toolchain.ccache)
    if library:
        prefixes = [str(_unpacked(library, target)), _inherited("CMAKE_PREFIX_PATH", environment)]
        environment["CMAKE_PREFIX_PATH"] = os.pathsep.join(filter(None, prefixes))
    return Job(
        target.variant,
        target.platform.name,
        toolchain.cuda.release if toolchain.cuda else None,
        target.settings.architectures,
        [str(folder) for folder in toolchain.path],
        environment,
        toolchain.python_defines if library else {},
    )


def _unpacked(library: Path, target: Target) -> Path:
    """The thin wheel is built against this very file: unpacked, so that no index has a say."""
    folder = emptied(target.project.root / PRIVATE_FOLDER / "library")
    with zipfile.ZipFile(library) as wheel:
        wheel.extractall(folder)
    (manifest,) = folder.glob("*/_manifest.py")
    return manifest.parent


def write(job: Job, target: Target) -> None:
    file = target.project.root / JOB_FILE
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(dataclasses.asdict(job), indent=2), encoding="utf-8")


def _inherited(name: str, environment: dict[str, str]) -> str:
    return environment.get(name, os.environ.get(name, ""))


def _without_build_paths(environment: dict[str, str]) -> dict[str, str]:
    """Keep the cache's location out of `__FILE__`, and so out of the wheel."""
    root = str(cache.root().resolve())
    if not re.fullmatch(r"[\w/.+@-]+", root):  # nvcc passes flags through a shell, unquoted
        return {}
    flag = f"-ffile-prefix-map={root}=."
    flags = {"CFLAGS": flag, "CXXFLAGS": flag, "CUDAFLAGS": f"-Xcompiler={flag}"}
    return {name: f"{_inherited(name, environment)} {flag}".strip() for name, flag in flags.items()}
