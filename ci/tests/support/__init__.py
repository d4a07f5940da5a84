"""Helpers for tests that use real programs, wheels and environments."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from uv import find_uv_bin

from splitwheel.common import cache, installer
from splitwheel_backend.model import platforms

ROOT = Path(__file__).parents[3]
VERSION = (ROOT / "VERSION").read_text().strip()
WHEELS = Path(os.environ.get("PKG_TEST_WHEELS") or ROOT / "build" / "wheels")
SPLITWHEEL = [sys.executable, "-m", "splitwheel"]


def environment(**changes):
    """This process's environment with `changes`. None removes a variable."""
    merged = {**os.environ, **changes}
    return {name: os.fspath(value) for name, value in merged.items() if value is not None}


def run(*command, check=True, env=None, cwd=None, timeout=1800):
    """Run a program and capture its text. `env` holds changes, as for `environment`."""
    result = subprocess.run(
        [os.fspath(part) for part in command],
        env=environment(**(env or {})),
        cwd=cwd,
        timeout=timeout,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if check and result.returncode != 0:
        pytest.fail(f"{command} gave {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def splitwheel(*arguments, **options):
    return run(*SPLITWHEEL, *arguments, **options)


def says(text, *facts):
    """Tell whether one line of `text` holds every fact, whatever the words between them."""
    return any(all(str(fact) in line for fact in facts) for line in text.splitlines())


def pair(variant, platform="linux-x86_64"):
    """This checkout's library wheel and thin wheel, which ci/test builds before the tests."""
    tag = platforms.named(platform).wheel_tag
    found = [
        wheel
        for name, abi in (("libpkg", "none"), ("pkg", "abi3"))
        for wheel in WHEELS.glob(f"{name}_{variant}-{VERSION}-*-{abi}-*{tag}.whl")
    ]
    if len(found) != 2:
        pytest.fail(
            f"No {variant} pair in {WHEELS}. "
            f"Run: ci/splitwheel build {variant} --platform {platform} --out {WHEELS}"
        )
    return found


def download(requirement, platform="linux-x86_64"):
    """Someone else's wheel, by pinned version, without its requirements. Cached between runs."""
    assert "==" in requirement
    tag = platforms.named(platform).wheel_tag
    tags = [tag]
    if tag.startswith("manylinux"):
        machine = platforms.named(platform).machine
        eras = ["1", "2010", "2014", *(f"_2_{minor}" for minor in range(5, 40))]
        tags = [f"manylinux{era}_{machine}" for era in eras]

    def fill(folder):
        run(
            *(sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"),
            *("--python-version=3.12", *(f"--platform={tag}" for tag in tags)),
            *("--dest", folder, requirement),
        )

    (wheel,) = cache.filled(f"test-data/{cache.digest(requirement, platform)}", fill).glob("*.whl")
    return wheel


@dataclass(frozen=True)
class Venv:
    folder: Path

    @classmethod
    def create(cls, folder, python=sys.executable):
        installer.create_venv(folder, python)
        return cls(folder)

    @property
    def python(self):
        return installer.python_of(self.folder)

    @property
    def site_packages(self):
        return next(self.folder.glob("[Ll]ib/**/site-packages"))

    def install(self, *arguments):
        """Files are copied, so a test may damage them without harming uv's cache."""
        installer.uv(
            *("pip", "install", "--python", self.python, "--link-mode=copy", *arguments),
            what="Installing",
        )
        return self

    def install_with(self, tool, *arguments, **options):
        """Install as a user would, with plain "pip" or "uv"."""
        command = {
            "pip": [sys.executable, "-m", "pip", "--python", self.python, "install"],
            "uv": [find_uv_bin(), "pip", "install", "--python", self.python],
        }[tool]
        return run(*command, *arguments, **options)

    def run(self, *arguments, env=None, **options):
        """Run this environment's Python."""
        return run(self.python, *arguments, env={"PYTHONPATH": None, **(env or {})}, **options)
