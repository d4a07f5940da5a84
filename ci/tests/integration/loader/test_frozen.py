"""PyInstaller needs no flags: the library wheel's hooks tell it what the loader opens."""

import shutil

import pytest

from support import run, tiny_pairs
from support.loading import CLEAN, freeze, venv_with, wheels_of

pytestmark = pytest.mark.slow

APPLICATION = """
import importlib.util, sys
import pkg

print(pkg.get_num_threads() > 0)
print(importlib.util.find_spec("pkg.tor" + "ch") is not None, importlib.util.find_spec("torch"))
for line in open("/proc/self/maps"):
    if "libpkg.so" in line or "libcudart" in line:
        print(line.split(sys._MEIPASS)[1].strip())
"""


def test_a_frozen_application_holds_its_libraries_and_no_unused_framework(tmp_path):
    framework = tiny_pairs.wheel(tmp_path, "torch", "2.13.0", {"torch/__init__.py": ""})
    venv = venv_with(tmp_path / "venv", *wheels_of("cu12"), framework)
    freeze(venv, tmp_path, APPLICATION)
    freeze(venv, tmp_path, APPLICATION, "--onefile", "--distpath=one")
    shutil.rmtree(venv.folder)
    for program in ("dist/app/app", "one/app"):
        works, modules, *mapped = run(tmp_path / program, env=CLEAN).stdout.splitlines()
        assert (works, modules) == ("True", "True None")
        assert set(mapped) == {
            "/libpkg/lib/libpkg.so.0",
            "/nvidia/cuda_runtime/lib/libcudart.so.12",
        }

    (tmp_path / "dist/app/_internal/libpkg/lib/libpkg.so.0").unlink()
    said = run(tmp_path / "dist/app/app", env=CLEAN, check=False).stderr
    assert "This application is frozen" in said
    assert "pip install" not in said


def test_an_installation_that_lacks_nvidias_library_is_not_frozen(tmp_path):
    venv = venv_with(tmp_path / "venv", *wheels_of("cu12")[:2])
    result = freeze(venv, tmp_path, "import libpkg", check=False)
    assert result.returncode == 1
    assert "cannot be frozen without libcudart.so.12" in result.stderr
