"""The PEP 517 hooks: rapids-build-backend over scikit-build-core, told which variant to build."""

import hashlib
import json
import os
import signal
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn
from unittest import mock

import filelock
import tomlkit
from rapids_build_backend import impls

from . import manifest
from .errors import BuildError
from .naming import distribution_name, matrix_entry
from .project import (
    LIBRARY_DEFINES,
    LIBRARY_FOLDER,
    Job,
    Project,
    compression_flags,
    load_job,
    load_project,
    native_platform,
)

Settings = dict[str, Any] | None

_INSTALL_STEP = {
    # Install rules run in the order declared, so that wheel.cmake's runs last.
    "CMAKE_POLICY_DEFAULT_CMP0082": "NEW",
    "CMAKE_PROJECT_TOP_LEVEL_INCLUDES": Path(__file__).with_name("wheel.cmake").as_posix(),
    "SPLITWHEEL_PYTHON": Path(sys.executable).as_posix(),
}


def get_requires_for_build_wheel(config_settings: Settings = None) -> Any:
    return _call(impls.get_requires_for_build_wheel, config_settings)


def get_requires_for_build_editable(config_settings: Settings = None) -> Any:
    return _call(impls.get_requires_for_build_editable, config_settings)


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: Settings = None
) -> Any:
    hook = impls.prepare_metadata_for_build_wheel
    return _call(hook, config_settings, metadata_directory=metadata_directory)


def prepare_metadata_for_build_editable(
    metadata_directory: str, config_settings: Settings = None
) -> Any:
    hook = impls.prepare_metadata_for_build_editable
    return _call(hook, config_settings, metadata_directory=metadata_directory)


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> Any:
    folders = {"wheel_directory": wheel_directory, "metadata_directory": metadata_directory}
    return _call(impls.build_wheel, config_settings, **folders)


def build_editable(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> Any:
    folders = {"wheel_directory": wheel_directory, "metadata_directory": metadata_directory}
    return _call(impls.build_editable, config_settings, **folders)


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> NoReturn:
    raise BuildError(
        "This package has no source distribution: it needs the rest of its repository.",
        "Build a wheel (`python -m build --wheel`), or use `splitwheel build`.",
    )


def _call(hook: Callable[..., Any], settings: Settings, **folders: str | None) -> Any:
    # rapids-build-backend edits pyproject.toml in place. Make builds take turns, and let
    # SIGTERM unwind so that the file is put back.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    checkout = hashlib.sha256(os.fsencode(LIBRARY_FOLDER)).hexdigest()[:16]
    with filelock.FileLock(Path(tempfile.gettempdir(), f"splitwheel-{checkout}.lock"), mode=0o666):
        project = load_project()
        job = load_job(project)
        matrix = matrix_entry(job.toolkit, job.platform)
        rapids_edit = impls._edit_pyproject

        @contextmanager
        def edit(config: object) -> Iterator[None]:
            with rapids_edit(config):
                _complete_pyproject(project, job)
                yield

        # Two private names, which is why rapids-build-backend is pinned exactly.
        with (
            mock.patch.object(impls, "_edit_pyproject", edit),
            mock.patch.object(impls, "_get_arch", return_value=matrix["arch"]),
            mock.patch.dict(os.environ, _environment(project, job, matrix["cuda"])),
        ):
            return hook(config_settings=settings, **folders)


def _environment(project: Project, job: Job, cuda: str) -> dict[str, str]:
    return {
        **job.environment,
        "PATH": os.pathsep.join([*job.path, os.environ.get("PATH", "")]),
        # Its own detection needs nvcc on PATH even for a thin wheel, and knows no "-cpu".
        "RAPIDS_DISABLE_CUDA": "true",
        "RAPIDS_MATRIX_ENTRY": f"cuda={cuda}",
        "RAPIDS_DEPENDENCIES_FILE": str(project.root / "dependencies.yaml"),
    }


def _complete_pyproject(project: Project, job: Job) -> None:
    """Add to the generated lists all that follows from the variant and from VERSION."""
    file = Path("pyproject.toml")
    pyproject = tomllib.loads(file.read_text(encoding="utf-8"))
    metadata = pyproject["project"]
    metadata["name"] = distribution_name(metadata["name"], job.variant)
    metadata["version"] = project.version
    metadata["dynamic"] = [key for key in metadata.get("dynamic", ()) if key != "version"]

    scikit_build = pyproject["tool"].setdefault("scikit-build", {})
    defines: dict[str, object] = {"SPLITWHEEL_VARIANT": job.variant}
    environment = {}
    if Path.cwd().samefile(LIBRARY_FOLDER):
        defines |= LIBRARY_DEFINES | _INSTALL_STEP
        if job.architectures:
            defines["CMAKE_CUDA_ARCHITECTURES"] = ";".join(job.architectures)
        for table in (project.settings, project.settings["variants"][job.variant]):
            defines |= {
                name: value if isinstance(value, bool) else str(value)
                for name, value in table.get("cmake-defines", {}).items()
            }
        flags = [os.environ.get("CUDAFLAGS", ""), *compression_flags(job)]
        os.environ["CUDAFLAGS"] = " ".join(flags).strip()
        os.environ[manifest.VARIABLE] = json.dumps(manifest.plan(project, job, metadata))
    else:
        _pin_library(metadata, project, job)
    if job.platform != native_platform():
        environment["_PYTHON_HOST_PLATFORM"] = job.platform
    if job.build_dir:
        scikit_build["build-dir"] = job.build_dir.replace("{", "{{").replace("}", "}}")

    cmake = scikit_build.setdefault("cmake", {})
    cmake["define"] = defines | cmake.get("define", {}) | job.defines
    scikit_build["env"] = environment | scikit_build.get("env", {})
    scikit_build.setdefault("wheel", {}).setdefault("reproducible", True)
    file.write_text(tomlkit.dumps(pyproject), encoding="utf-8")


def _pin_library(metadata: dict[str, Any], project: Project, job: Job) -> None:
    # Added here and never written down, so that no tool looks these names up in an index.
    library = distribution_name(project.name, job.variant)
    metadata.setdefault("dependencies", []).insert(0, f"{library}=={project.version}")
    for extra in project.extras:
        extras = metadata.setdefault("optional-dependencies", {})
        extras.setdefault(extra, []).append(f"{library}[{extra}]=={project.version}")
