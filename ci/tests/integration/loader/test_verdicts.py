"""The doctor says "works" if the thin package imports and passes its check, and only then."""

import shutil

import pytest

from support import Venv, run, tiny_pairs
from support.loading import ask, doctor, findings


def errors(report):
    return [finding["code"] for finding in report["findings"] if finding["severity"] == "error"]


def tiny(folder, variant="cpu", **thin):
    library = tiny_pairs.library_wheel(folder, variant=variant)
    wheel = tiny_pairs.thin_wheel(folder, variant=variant, **thin)
    return Venv.create(folder / "venv").install("--no-index", library, wheel)


@pytest.mark.parametrize("fixture", ["healthy", "healthy_cpu"], ids=["NumPy", "no NumPy"])
def test_a_setting_that_fails_every_call_is_broken(request, fixture):
    report = doctor(request.getfixturevalue(fixture), env={"PKG_NUM_THREADS": "0"})
    assert errors(report) == ["check-failed"]
    assert "PKG_NUM_THREADS" in findings(report)["check-failed"]["message"]
    assert findings(report)["check-failed"]["commands"] == []


def test_a_check_whose_requirement_is_absent_is_a_note(healthy_cpu):
    report = doctor(healthy_cpu)
    assert (report["ok"], report["check"]) == (True, {"import": True, "cpu": None, "gpu": None})
    assert "needs numpy" in findings(report)["check-skipped"]["message"]


@pytest.mark.parametrize("file", ["pkg/__init__.py", "pkg.py"])
def test_a_shadowing_module_is_named_and_not_run(healthy_cpu, tmp_path, file):
    (tmp_path / "pkg").mkdir()
    assert doctor(healthy_cpu, cwd=tmp_path)["ok"]  # a plain folder hides nothing
    (tmp_path / file).write_text("import os; os.abort()")
    report = doctor(healthy_cpu, "--no-redact", cwd=tmp_path)
    assert errors(report) == ["shadowed"]
    assert str(tmp_path / "pkg") in findings(report)["shadowed"]["message"]


def test_a_missing_extension_is_broken_even_with_no_record(venv):
    (venv.site_packages / "pkg/_core.abi3.so").unlink()
    assert errors(doctor(venv)) == ["import-failed", "damaged-file"]
    next(venv.site_packages.glob("pkg_*.dist-info/RECORD")).unlink()
    assert errors(doctor(venv)) == ["import-failed"]


def test_an_image_without_dist_info_folders_is_still_imported(venv):
    for info in venv.site_packages.glob("*pkg_*.dist-info"):
        shutil.rmtree(info)
    report = doctor(venv)
    assert (report["ok"], report["check"]) == (True, {"import": True, "cpu": None, "gpu": None})
    assert ".dist-info" in findings(report)["check-skipped"]["message"]
    (venv.site_packages / "pkg/_core.abi3.so").unlink()
    assert errors(doctor(venv)) == ["import-failed"]


def test_a_slimmed_image_that_works_is_a_note(venv):
    venv.install("numpy")
    library = venv.site_packages / "libpkg/lib/libpkg.so.0"
    run("strip", "--remove-section=.comment", library, venv.site_packages / "pkg/_core.abi3.so")
    for folder in ("include", "lib/cmake"):
        shutil.rmtree(venv.site_packages / "libpkg" / folder)
    report = doctor(venv, "--no-redact")
    assert (report["ok"], report["damaged_files"], report["check"]["cpu"]) == (True, [], True)
    assert findings(report)["slimmed"]["severity"] == "note"
    assert str(library) in report["slimmed_files"]
    assert errors(doctor(venv, env={"PKG_NUM_THREADS": "0"})) == ["check-failed"]


def test_a_changed_byte_or_a_lost_module_is_damage_though_the_check_passes(tmp_path):
    venv = tiny(tmp_path, files={"tiny/later.py": ""})
    library = venv.site_packages / "libtiny/lib/libtiny.so.1"
    library.write_bytes(library.read_bytes().replace(b"GCC:", b"GCD:"))
    (venv.site_packages / "tiny/later.py").unlink()
    report = doctor(venv, package="libtiny")
    assert (report["check"]["cpu"], errors(report)) == (True, ["damaged-file"] * 2)


@pytest.mark.parametrize(
    ("smoke", "words"),
    [
        ("import os; os.abort()", "crashed (SIGABRT)"),
        ("raise SystemExit(0)", "SystemExit"),
        ("import undeclared", "No module named 'undeclared'"),
    ],
)
def test_a_check_that_does_not_return_is_broken(tmp_path, smoke, words):
    report = doctor(tiny(tmp_path, smoke=smoke), package="libtiny")
    assert words in findings(report)["check-failed"]["message"]


def test_other_modules_of_the_wheel_are_not_imported(tmp_path):
    venv = tiny(tmp_path, files={"tiny_tools.py": "import an_optional_package"})
    assert doctor(venv, package="libtiny")["ok"]


def test_the_check_runs_on_a_gpu_that_the_wheel_has_code_for(tmp_path, driver):
    venv, env = tiny(tmp_path, "cu12", smoke="assert not gpu, 'bad kernel'"), driver(GPUS=90)
    report = doctor(venv, package="libtiny", env=env)
    assert report["check"] == {"import": True, "cpu": True, "gpu": False}
    assert "bad kernel" in findings(report)["gpu-check-failed"]["message"]
    assert "its check fails on the GPU" in ask(venv, package="libtiny", env=env).stdout
    shutil.rmtree(env["LD_LIBRARY_PATH"])
    assert doctor(venv, package="libtiny", env=driver(GPUS=80))["check"]["gpu"] is None
