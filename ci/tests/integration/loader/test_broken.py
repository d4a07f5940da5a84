"""Broken installations: the error names the right file, and its commands repair it."""

import os
import shutil
import sys

import pytest

from splitwheel.common import installer
from support import VERSION, Venv, pair, repairs, run, says
from support.loading import ask, attempt, doctor, findings, venv_with, wheels_of

OURS = "libpkg/lib/libpkg.so.0"
CUDART = "nvidia/cuda_runtime/lib/libcudart.so.12"
DAMAGE = {
    "deleted": (os.remove, "is missing"),
    "empty": (lambda path: os.truncate(path, 0), "is truncated"),
    "100 bytes": (lambda path: os.truncate(path, 100), "is truncated"),
    "half": (lambda path: os.truncate(path, path.stat().st_size // 2), "is truncated"),
    "the end": (lambda path: os.truncate(path, path.stat().st_size - 600), "is truncated"),
    "text": (lambda path: path.write_text("<html>Not found</html>"), "is not a shared library"),
}


def obey(text, *variants):
    """Run the commands in `text`, with no index and with the wheels of `variants` at hand."""
    links = {wheel.parent for variant in variants for wheel in wheels_of(variant)}
    repairs.obey(text, links=links)


def test_a_missing_dependency_is_named(tmp_path):
    venv = venv_with(tmp_path, *pair("cu12"))
    error = attempt(venv).error
    if error is None:
        pytest.skip("this system has a libcudart.so.12 of its own")
    assert "libcudart.so.12: cannot open shared object file" in error
    assert says(error, "libpkg-cu12", "libcudart.so.12", "not found")
    assert f"pip install --python {venv.python} 'nvidia-cuda-runtime-cu12" in error
    assert str(venv.site_packages / "nvidia/cuda_runtime/lib") in error
    assert "libpkg.so.0" not in error
    obey(error, "cu12")
    assert attempt(venv).error is None


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(("relative", "other"), [(OURS, "libcudart"), (CUDART, "libpkg.so")])
def test_a_damaged_file_is_named(venv, relative, other, damage):
    spoil, words = DAMAGE[damage]
    spoil(venv.site_packages / relative)
    error = attempt(venv).error
    assert f"{venv.site_packages / relative} {words}" in error
    assert other not in error
    obey(error, "cu12")
    assert attempt(venv).error is None


def test_a_failed_load_can_be_tried_again(venv):
    path = venv.site_packages / OURS
    path.rename(f"{path}.away")
    code = f"""
import os, pickle, libpkg
try:
    libpkg.load_library()
except libpkg.LoadError as error:
    print(type(pickle.loads(pickle.dumps(error))).__name__, error.name)
os.rename("{path}.away", "{path}")
print(libpkg.load_library().pkg_version is not None)
"""
    assert attempt(venv, code).printed == ["LoadError libpkg", "True"]


def test_a_library_for_another_processor_is_refused(venv):
    with open(venv.site_packages / OURS, "r+b") as file:
        file.seek(18)  # e_machine
        file.write(b"\x15\x00")
    error = attempt(venv).error
    assert f"{venv.site_packages / OURS} could not be loaded" in error
    assert "for this system and processor" in error


@pytest.mark.parametrize("content", [None, "MANIFEST = {", ""])
def test_a_damaged_manifest_is_named(venv, content):
    manifest = venv.site_packages / "libpkg/_manifest.py"
    manifest.unlink() if content is None else manifest.write_text(content)
    assert "has no usable manifest" in attempt(venv).error
    assert list(findings(doctor(venv))) == ["no-manifest"]
    assert "is broken" in ask(venv, check=False).stdout
    flags = ask(venv, "--cflags", check=False)
    assert (flags.returncode, flags.stdout) == (1, "")


CLASHES = [("cpu", "cu12"), pytest.param("cu12", "cu13", marks=pytest.mark.slow)]


@pytest.mark.parametrize(("first", "second"), CLASHES)
def test_variants_over_each_other_are_named(tmp_path, first, second):
    venv = venv_with(tmp_path, *wheels_of(first)).install("--no-index", *wheels_of(second))
    error = attempt(venv).error
    assert says(error, f"libpkg-{first}", f"libpkg-{second}", "over each other")
    report = doctor(venv)
    assert [each["code"] for each in report["findings"] if each["severity"] == "error"] == [
        "variant-clash"
    ]
    obey(error, second)
    assert attempt(venv).error is None
    names = [each["name"] for each in doctor(venv)["distributions"]]
    assert names[:2] == [f"libpkg-{second}", f"pkg-{second}"]


@pytest.mark.parametrize(("first", "second"), CLASHES)
def test_uninstalling_one_library_is_explained(tmp_path, first, second):
    venv = venv_with(tmp_path, *wheels_of(first)).install("--no-index", *wheels_of(second))
    installer.uv("pip", "uninstall", "--python", venv.python, f"libpkg-{second}", what="Removing")
    error = attempt(venv).error
    assert "library wheel is missing" in error
    assert f"libpkg-{first}" in error
    assert f"(libpkg-{second})" in error
    obey(error, first, second)
    assert attempt(venv).error is None


def test_what_pip_installed_is_repaired_with_pip(tmp_path):
    venv = Venv.create(tmp_path)
    wheels = [*wheels_of("cpu"), *wheels_of("cu12")]
    run(sys.executable, "-m", "pip", "--python", venv.python, "install", "--no-index", *wheels)
    verdict = ask(venv, check=False).stdout.partition("Verdict:")[2]
    assert " uninstall -y " in verdict
    obey(verdict, "cpu", "cu12")
    assert doctor(venv)["ok"]


def test_variants_in_two_folders_do_not_clash(healthy, healthy_cpu):
    env = {"PYTHONPATH": healthy_cpu.site_packages}
    assert attempt(healthy, env=env).copies("libpkg.so") == [healthy_cpu.site_packages / OURS]
    report = doctor(healthy, env=env)
    assert report["ok"]
    assert findings(report)["hidden-variant"]["message"].startswith("libpkg-cu12 in ")


def test_the_doctor_sees_clashing_and_mixed_thin_wheels(tmp_path):
    library, thin = pair("cpu")
    venv = venv_with(tmp_path, library, pair("cu12")[1])
    assert findings(doctor(venv))["mixed-variants"]["severity"] == "warning"
    venv.install("--no-index", thin)
    assert "pkg-cpu and pkg-cu12 are" in findings(doctor(venv))["variant-clash"]["message"]


def test_versions_are_compared_before_any_symbol(venv, impostor):
    manifest = venv.site_packages / "libpkg/_manifest.py"
    manifest.write_text(manifest.read_text().replace(VERSION, "0.0.1"))
    shutil.copy(impostor("libpkg.so.0"), venv.site_packages / OURS)
    error = attempt(venv).error
    assert f"Version mismatch: libpkg-cu12 {VERSION} is needed" in error
    assert "holds 0.0.1" in error
    assert str(pair("cu12")[0]) in error
    assert "version-mismatch" in findings(doctor(venv))


def test_the_version_is_checked_after_a_load_too(healthy):
    code = "import libpkg; libpkg.load_library(); libpkg.load_library(version='9')"
    assert "Version mismatch" in attempt(healthy, code).error
