"""Python packages and virtual environments, through uv, from the index that pip is set up for."""

import functools
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from splitwheel import cache, process
from splitwheel.progress import SILENT, Progress
from splitwheel_backend.model import pythons
from splitwheel_backend.model.platforms import Platform


def uv(*arguments: process.Argument, what: str, log: Path | None = None) -> process.Result:
    environment = dict(os.environ)
    index = _pip_index()
    if index and "UV_INDEX_URL" not in environment:
        environment.setdefault("UV_DEFAULT_INDEX", index)
    return process.run([find_uv_bin(), *arguments], what=what, env=environment, log=log)


def _pip_index() -> str | None:
    """uv does not read pip's settings, but someone behind a mirror has usually set only those."""
    decisive = [(k, v) for k, v in os.environ.items() if k.startswith(("PIP_", "XDG_", "HOME"))]
    return os.environ.get("PIP_INDEX_URL") or _configured_index(tuple(decisive))


@functools.lru_cache(maxsize=1)
def _configured_index(_environment: object) -> str | None:
    command = [sys.executable, "-m", "pip", "config", "list"]
    listed = process.run(command, check=False, is_private=True).stdout
    found = dict(re.findall(r"(?m)^(install|global)\.index-url='(.+)'$", listed))
    return found.get("install") or found.get("global")


def scripts_of(venv: Path) -> Path:
    return venv / ("Scripts" if sys.platform == "win32" else "bin")


def python_of(venv: Path) -> Path:
    return scripts_of(venv) / ("python.exe" if sys.platform == "win32" else "python")


def create_venv(venv: Path, python: process.Argument = sys.executable) -> Path:
    """Make an empty environment and return its interpreter."""
    uv("venv", "--no-project", "--allow-existing", "--python", python, venv, what="Making a venv")
    return python_of(venv)


def cached_venv(label: str, requirements: Sequence[str], progress: Progress = SILENT) -> Path:
    """An environment with `requirements`, made once and usable offline from then on."""

    def fill(venv: Path) -> None:
        with progress.step(f"Installing {label}"):
            python = create_venv(venv)
            uv(
                "pip",
                "install",
                "--python",
                python,
                "--",
                *requirements,
                what=f"Installing {label}",
            )

    key = cache.digest(sys.base_prefix, sys.version, *sorted(requirements))
    return cache.filled(f"venvs/{label.replace(' ', '-')}-{key}", fill, progress)


def install_for(
    platform: Platform,
    folder: Path,
    arguments: Sequence[process.Argument],
    *,
    python_version: str = pythons.SUPPORTED[0].version,
    log: Path | None = None,
) -> None:
    """Install wheels for any platform into `folder`, running none of their code."""
    target = ["--python-platform", platform.uv_name, "--python-version", python_version]
    uv(
        *("pip", "install", "--python", sys.executable, "--only-binary", ":all:"),
        *("--target", folder, *target, *arguments),
        what=f"Installing packages for {platform.name}",
        log=log,
    )
