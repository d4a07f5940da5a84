"""The doctor's report: what it says, and what it must keep to itself."""

import os
import shutil

import pytest

from support import VERSION, pair, says, wheels
from support.loading import ask, attempt, doctor, findings, venv_with, wheels_of

OURS = "libpkg/lib/libpkg.so.0"


def test_a_healthy_install(healthy, driver):
    # The fake driver runs no kernel.
    env = {**driver(), "HOME": "/nowhere", "SPLITWHEEL_SKIP_CHECK": "1"}
    report = doctor(healthy, env=env)
    assert list(report) == [
        *("schema", "ok", "package", "system", "distributions", "libraries", "damaged_files"),
        *("driver", "gpus", "torch", "best_variant", "environment", "slimmed_files", "check"),
        *("choice", "findings"),
    ]
    assert (report["schema"], report["ok"], report["findings"]) == (1, True, [])
    assert (report["driver"]["state"], report["best_variant"]) == ("ok", "cu12")
    assert [(each["name"], each["version"]) for each in report["distributions"]] == [
        ("libpkg-cu12", VERSION),
        ("pkg-cu12", VERSION),
        ("nvidia-cuda-runtime-cu12", "12.9.79"),
    ]
    loaded = [each for each in report["libraries"] if each["path"]]
    assert [(each["path"].partition("site-packages/")[2], each["source"]) for each in loaded] == [
        ("nvidia/cuda_runtime/lib/libcudart.so.12", "wheel"),
        (OURS, "wheel"),
    ]
    last = ask(healthy, env=env).stdout.splitlines()[-1]
    assert says(last, f"libpkg-cu12 {VERSION}", "works", "1 of 1")


def test_damage_is_found_by_record(venv):
    header = venv.site_packages / "libpkg/include/pkg/pkg.h"
    header.write_text(header.read_text().replace("PKG_OK = 0", "PKG_OK = 1"))
    (venv.site_packages / "pkg/torch/__init__.py").unlink()
    assert attempt(venv).error is None
    assert [os.path.basename(path) for path in doctor(venv)["damaged_files"]] == [
        "pkg.h",
        "__init__.py",
    ]
    again = f"    uv pip install --python {venv.python} --force-reinstall --no-deps --no-cache"
    verdict, *commands = ask(venv, "--no-redact", check=False).stdout.splitlines()[-3:]
    assert says(verdict, f"libpkg-cu12 {VERSION}", "broken")
    assert commands == [f"{again} {wheel}" for wheel in pair("cu12")]


def test_one_cause_is_reported_once(venv):
    os.truncate(venv.site_packages / OURS, 4096)
    (error,) = [each for each in doctor(venv)["findings"] if each["severity"] == "error"]
    assert "libpkg.so.0 is truncated" in error["message"]


def test_a_library_that_crashes_is_named(venv, impostor):
    shutil.copy(impostor("libpkg.so.0"), venv.site_packages / OURS)
    report = doctor(venv)
    assert f"{OURS} crashed (SIGABRT)" in findings(report)["load-crashed"]["message"]
    assert report["libraries"][0]["source"] == "wheel"  # cudart had loaded by then


@pytest.mark.parametrize(
    ("cuda", "best"), [("'13.0'", "cu13"), ("'12.8'", "cu12"), ("None", "cu12")]
)
def test_pytorchs_cuda_major_is_read_without_importing_it(venv, driver, tmp_path, cuda, best):
    files = {
        "torch/__init__.py": "import os; os.abort()",
        "torch/version.py": f"__version__ = '2.11.0'\ncuda: Optional[str] = {cuda}\n",
    }
    venv.install("--no-index", wheels.write(tmp_path, "torch", "2.11.0", files))
    report = doctor(venv, env=driver())
    assert (report["ok"], report["torch"]["version"]) == (True, "2.11.0")
    assert report["best_variant"] == best
    assert ("cu13" in str(findings(report).get("torch-cuda-major"))) == (best == "cu13")


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_the_report_is_safe_to_paste(tmp_path, form):
    home = tmp_path / "Ada Lovelace"
    venv = venv_with(home / "venv", *wheels_of("cu12"))
    (venv.site_packages / OURS).unlink()  # errors hold paths too
    env = {
        "HOME": home,
        "USER": "alovelace",
        "GITHUB_TOKEN": "SECRET",
        "CUDA_API_KEY": "SECRET",
        "PIP_INDEX_URL": "https://me:SECRET@index.invalid/simple",
        "CUDA_PATH": "https://me:SECRET@files.invalid/cuda",
        "CUDA_HOME": "/scratch/alovelace/cuda",
        "CUDA_VISIBLE_DEVICES": "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6",
    }
    text = ask(venv, *form, env=env, check=False).stdout
    for private in ("SECRET", "TOKEN", "API_KEY", ".invalid", "ovelace", "8932f937"):
        assert private not in text
    for public in ("~/venv/lib", "/scratch/<user>/cuda", "GPU-<uuid>"):
        assert public in text


@pytest.mark.parametrize(
    "arguments",
    [["--json", "--libs"], ["--cmake-dir", "--pkgconfig-dir"], ["--timeout=0"], ["--cmake"]],
)
def test_wrong_usage_is_exit_2(healthy, arguments):
    result = ask(healthy, *arguments, check=False)
    assert (result.returncode, result.stdout) == (2, "")


def test_the_folders_hold_what_they_should(healthy):
    code = (
        "import libpkg as p; print(p.get_include(), p.get_lib_dir(), p.get_cmake_dir(), sep='\\n')"
    )
    loaded = attempt(healthy, code)
    for folder, name in zip(
        loaded.printed, ["pkg/pkg.h", "libpkg.so.0", "pkg-config.cmake"], strict=True
    ):
        assert os.path.isfile(f"{folder}/{name}")
    assert loaded.copies("libpkg.so") == []
