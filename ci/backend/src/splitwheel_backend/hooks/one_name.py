"""Builds an adopted project's thin wheel from a source archive, under any front end."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from splitwheel_backend import thin_wheel
from splitwheel_backend.hooks import stub
from splitwheel_backend.model import adopted
from splitwheel_backend.model.builds import LibraryBuild
from splitwheel_backend.model.errors import InputError


def call(hook: str, arguments: tuple[object, ...], library: LibraryBuild, scratch: Path) -> Any:
    """With extension modules, `build_wheel` only prepares their build, and returns None."""
    import pyproject_hooks  # only this package of the archive requires it

    project = library.project
    if hook.endswith("editable"):
        raise InputError("This folder has no editable install.", f"Install {project.root} instead.")
    # The front end set our backend-path in these, and the project's own backend would inherit it.
    for variable in [name for name in os.environ if name.startswith("_PYPROJECT_HOOKS_")]:
        del os.environ[variable]
    backend, runner = project.own_backend, pyproject_hooks.default_subprocess_runner
    hooks = thin_wheel.hooks(project.root, backend, sys.executable, runner)
    if hook.startswith("get_requires"):
        own_needs = hooks.get_requires_for_build_wheel(backend.config_settings)
        return [*own_needs, *stub.requirements(library, scratch)]
    name = hooks.build_wheel(str(scratch), backend.config_settings)
    own, destination = thin_wheel.Contents.of(scratch / name), Path(str(arguments[0]))
    library_wheel = stub.wheel_of(library, scratch)[0]
    (folder := scratch / "thin").mkdir()
    wheel = thin_wheel.complete(own, library_wheel, library, folder)
    if hook == "build_wheel" and project.modules:
        shutil.copy(wheel, project.modules.folder / adopted.PYTHON_SIDE)
        os.environ["CMAKE_PREFIX_PATH"] = stub.prefix_path(library_wheel, library, scratch)
        return None
    if hook == "build_wheel":
        return Path(shutil.copy(wheel, destination)).name
    thin = thin_wheel.Contents.of(wheel)
    for path, member in thin.below(thin.info).items():
        (file := destination / thin.info / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(member.content)
    return thin.info
