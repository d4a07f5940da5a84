"""Builds the thin wheel of the one-name layout from a source archive, under any front end."""

import os
import sys
from pathlib import Path
from typing import Any

from splitwheel_backend.hooks import stub
from splitwheel_backend.model.builds import LibraryBuild
from splitwheel_backend.model.errors import InputError


def call(hook: str, arguments: tuple[object, ...], library: LibraryBuild, scratch: Path) -> Any:
    # Only this package of the archive requires what these two import.
    import pyproject_hooks

    from splitwheel_backend import thin_wheel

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
    folder = destination if hook == "build_wheel" else scratch
    wheel = thin_wheel.complete(own, stub.wheel_of(library, scratch)[0], library, folder)
    if hook == "build_wheel":
        return wheel.name
    for path, member in thin_wheel.Contents.of(wheel).below(own.info).items():
        (file := destination / own.info / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(member.content)
    return own.info
