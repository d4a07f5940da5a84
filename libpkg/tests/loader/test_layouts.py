"""L6: the pair loads however it was installed."""

import os
import shutil
import sys

import pytest

from splitwheel import installer
from support import ROOT, Venv, run
from support.loading import ask, attempt, doctor, findings, venv_with, wheels_of

OURS = "libpkg/lib/libpkg.so.0"
CUDART = "nvidia/cuda_runtime/lib/libcudart.so.12"


def assert_works(venv, library_folder, nvidia_folder, **options):
    loaded = attempt(venv, **options)
    assert loaded.error is None
    assert loaded.copies("libpkg.so") == [(library_folder / OURS).resolve()]
    assert loaded.copies("libcudart.so") == [(nvidia_folder / CUDART).resolve()]
    assert doctor(venv, **options)["ok"]


def test_l6_three_folders(tmp_path):
    venv = Venv.create(tmp_path / "venv")
    folders = [tmp_path / name for name in ("library", "thin", "nvidia")]
    for folder, wheel in zip(folders, wheels_of("cu12"), strict=True):
        venv.install("--no-index", "--no-deps", "--target", folder, wheel)
    env = {"PYTHONPATH": os.pathsep.join(map(str, folders))}
    assert_works(venv, folders[0], folders[2], env=env)
    assert ask(venv, "--runtime-path", env=env).stdout.strip().split(":") == [
        str((folders[0] / OURS).parent),
        str((folders[2] / CUDART).parent),
    ]


def test_l6_pip_target(tmp_path):
    venv, target = Venv.create(tmp_path / "venv"), tmp_path / "target"
    run(
        sys.executable, "-m", "pip", "install", "--no-index", "--target", target, *wheels_of("cu12")
    )
    assert_works(venv, target, target, env={"PYTHONPATH": target})
    assert_works(venv, target, target, cwd=target)
    (target / OURS).unlink()
    assert f"--upgrade --target {target}\n" in attempt(venv, cwd=target).error


def test_l6_uv_symlinks(tmp_path):
    venv = Venv.create(tmp_path / "venv")
    installer.uv(
        *("pip", "install", "--python", venv.python, "--no-index", "--link-mode=symlink"),
        *("--cache-dir", tmp_path / "cache", *wheels_of("cu12")),
        what="Installing",
    )
    assert (venv.site_packages / OURS).is_symlink()
    assert_works(venv, venv.site_packages, venv.site_packages)

    shutil.rmtree((venv.site_packages / CUDART).resolve().parent)  # as `uv cache clean` does
    assert f"{venv.site_packages / CUDART} is missing" in attempt(venv).error


@pytest.mark.parametrize("name", ["moved", "with spaces, ünïcödé 日本語 [1]"])
def test_l6_moved_venv(tmp_path, name):
    venv_with(tmp_path / "venv", *wheels_of("cu12")).run("-c", "import pkg")
    venv = Venv((tmp_path / "venv").rename(tmp_path / name))
    assert_works(venv, venv.site_packages, venv.site_packages)
    assert_works(venv, venv.site_packages, venv.site_packages, env={"LC_ALL": "C"})


def test_the_report_survives_a_terminal_that_knows_only_ascii(tmp_path):
    venv = venv_with(tmp_path / "日本語", *wheels_of("cpu"))
    assert "\\u65e5" in ask(venv, env={"PYTHONIOENCODING": "ascii"}).stdout


def test_the_source_tree_says_that_it_hides_the_install(healthy):
    source = ROOT / "libpkg" / "python"
    options = {"cwd": source, "env": {"PYTHONDONTWRITEBYTECODE": "1"}}
    assert "If that is a source tree" in attempt(healthy, **options).error
    assert list(findings(doctor(healthy, **options))) == ["no-manifest"]


@pytest.mark.slow
def test_l6_editable(tmp_path, monkeypatch):
    monkeypatch.setenv("SPLITWHEEL_VARIANT", "cpu")
    source = tmp_path / "source"
    shutil.copytree(ROOT / "libpkg", source / "libpkg", ignore=shutil.ignore_patterns("build"))
    (source / "pkg").mkdir()
    for name in ("VERSION", "LICENSE", "README.md", "dependencies.yaml", "pkg/pyproject.toml"):
        shutil.copy(ROOT / name, source / name)
    venv = Venv.create(tmp_path / "venv")
    venv.install("--no-deps", "--editable", f"libpkg-cpu @ {(source / 'libpkg').as_uri()}")
    venv.install("--no-index", "--no-deps", wheels_of("cpu")[1])

    loaded = attempt(
        venv, "import pkg, libpkg; print(libpkg.__file__); print(libpkg.get_include())"
    )
    assert loaded.printed == [
        str(source / "libpkg/python/libpkg/__init__.py"),
        str(venv.site_packages / "libpkg/include"),
    ]
    assert loaded.copies("libpkg.so") == [venv.site_packages / OURS]
    assert doctor(venv)["ok"]
