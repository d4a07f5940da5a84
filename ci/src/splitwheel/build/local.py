"""Builds one wheel on this machine, by calling the package's backend."""

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import build

from splitwheel import cache, installer, process, tools
from splitwheel.build import job as jobs
from splitwheel.build.requirements import requirements_of
from splitwheel.build.stage import Stage
from splitwheel.build.workspace import Workspace
from splitwheel.config import Package
from splitwheel.errors import InputError, SplitwheelError
from splitwheel.plan import Target
from splitwheel.progress import Progress
from splitwheel.templates.backend.naming import distribution_name
from splitwheel.templates.backend.project import Job

# CMake reads these once and remembers them, so a change calls for a new build folder.
_REMEMBERED = ("CMAKE_", "SKBUILD_", "CUDA", "NVCC_", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")


def build_wheel(
    package: Package,
    target: Target,
    job: Job,
    stage: Stage,
    workspace: Workspace,
    log: Path,
    progress: Progress,
) -> Path:
    """Returns the wheel as the backend made it, not yet repaired."""
    requirements = requirements_of(package, target).build
    venv = installer.cached_venv("build requirements", requirements, progress)
    downloads = {"FETCHCONTENT_BASE_DIR": workspace.downloads.as_posix()}
    job = dataclasses.replace(job, build_dir=str(workspace.build), defines=downloads | job.defines)
    jobs.write(job, target)

    environment = tools.environment(installer.scripts_of(venv))
    environment |= {
        "CCACHE_STATSLOG": str(stats_file(workspace)),
        "TMPDIR": str(workspace.fresh("tmp")),
    }
    remembered = {
        name: value for name, value in environment.items() if name.startswith(_REMEMBERED)
    }
    settings = json.dumps([dataclasses.asdict(job), remembered], sort_keys=True)
    fingerprint = cache.digest(stage.fingerprint, str(venv), settings)
    name = distribution_name(package.name, target.variant)

    def run_hook(
        cmd: Sequence[str],
        cwd: str | None = None,
        extra_environ: Mapping[str, str] | None = None,
    ) -> None:
        env = {**environment, **(extra_environ or {})}
        process.run(cmd, what=f"Building {name}", cwd=package.folder, env=env, log=log)

    try:
        builder = build.ProjectBuilder(
            package.folder, os.fspath(installer.python_of(venv)), run_hook
        )
        with workspace.build_folder(f"{name}-{target.platform.name}", fingerprint):
            return Path(builder.build("wheel", workspace.fresh("raw")))
    except build.BuildBackendException as error:
        if isinstance(error.exception, SplitwheelError | OSError):
            raise error.exception from None
        raise _unusable(package, error) from error
    except build.BuildException as error:
        raise _unusable(package, error) from error


def stats_file(workspace: Workspace) -> Path:
    return workspace.folder / "ccache-stats.log"


def _unusable(package: Package, error: Exception) -> InputError:
    return InputError(
        f"The build backend of {package.name} cannot be used: {error}",
        "Check [build-system] in its pyproject.toml, and run `splitwheel init --update`.",
    )
