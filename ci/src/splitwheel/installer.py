"""Python packages and virtual environments, through uv, from the index that pip is set up for."""

import configparser
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import platformdirs
from uv import find_uv_bin

from splitwheel import cache, process
from splitwheel.platforms import Platform
from splitwheel.progress import SILENT, Progress


def uv(*arguments: process.Argument, what: str, log: Path | None = None) -> process.Result:
    environment = dict(os.environ)
    index = _pip_index()
    if index and "UV_INDEX_URL" not in environment:
        environment.setdefault("UV_DEFAULT_INDEX", index)
    return process.run([find_uv_bin(), *arguments], what=what, env=environment, log=log)


def _pip_index() -> str | None:
    """uv does not read pip's settings, but someone behind a mirror has usually set only those."""
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    files = [
        Path("/etc", name),
        Path("~/.pip", name).expanduser(),
        platformdirs.user_config_path("pip", False, roaming=True) / name,
        Path(os.environ.get("PIP_CONFIG_FILE", os.devnull)),
    ]
    settings = configparser.RawConfigParser(strict=False)
    try:
        settings.read(files, encoding="utf-8")
    except (configparser.Error, UnicodeDecodeError):
        settings.clear()
    return os.environ.get("PIP_INDEX_URL") or settings.get("global", "index-url", fallback=None)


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
    python_version: str = "3.11",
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
