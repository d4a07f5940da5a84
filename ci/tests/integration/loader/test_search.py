"""Which file is loaded, when the system, the process or the current folder offers another."""

import os
import re

import pytest

from support import VERSION, download, run, says
from support.loading import (
    attempt,
    compile_library,
    copy_into,
    doctor,
    findings,
    venv_with,
    wheels_of,
)

OURS = "libpkg/lib/libpkg.so.0"
CUDART = "nvidia/cuda_runtime/lib/libcudart.so.12"
SWITCH = "LIBPKG_PREFER_SYSTEM"


def preload(path):
    return f"import ctypes; ctypes.CDLL({str(path)!r}); import pkg"


def assert_loaded_from(loaded, site_packages):
    assert loaded.error is None
    assert loaded.copies("libpkg.so") == [site_packages / OURS]
    assert loaded.copies("libcudart.so") == [site_packages / CUDART]


def test_the_wheels_win_over_ld_library_path(healthy, impostor):
    impostor("system/libpkg.so.0")
    folder = impostor("system/libcudart.so.12").parent
    assert_loaded_from(attempt(healthy, env={"LD_LIBRARY_PATH": folder}), healthy.site_packages)


@pytest.mark.parametrize("relative", [OURS, CUDART])
def test_a_loaded_copy_is_used(healthy, tmp_path, relative):
    (copy,) = copy_into(tmp_path, healthy.site_packages / relative)
    code = f"import ctypes; ctypes.CDLL({str(healthy.site_packages / CUDART)!r}); "
    loaded = attempt(healthy, (code if relative == OURS else "") + preload(copy))
    assert loaded.error is None
    assert loaded.copies(copy.name) == [copy]


def test_another_build_of_this_version_is_used(healthy_cpu, tmp_path):
    copy = tmp_path / "libpkg.so.0"
    copy.write_bytes((healthy_cpu.site_packages / OURS).read_bytes() + b"another build")
    loaded = attempt(healthy_cpu, preload(copy))
    assert loaded.error is None
    assert loaded.copies("libpkg.so") == [copy]


@pytest.mark.parametrize(
    ("version", "reason"), [("9.9.9", "version 9.9.9"), (VERSION, "lacks pkg_")]
)
def test_an_incompatible_copy_names_both_files(healthy, tmp_path, version, reason):
    source = f'const char* pkg_version(void) {{ return "{version}"; }}'
    other = compile_library(tmp_path / "libpkg.so.0", source)
    loaded = attempt(healthy, preload(other))
    assert f"already loaded from {other}" in loaded.error
    assert str(healthy.site_packages / OURS) in loaded.error
    assert reason in loaded.error
    assert loaded.copies("libpkg.so") == [other]


def test_another_variant_in_the_process_is_refused(healthy, healthy_cpu):
    loaded = attempt(healthy, preload(healthy_cpu.site_packages / OURS))
    assert f"it is libpkg-cpu {VERSION}, not libpkg-cu12 {VERSION}" in loaded.error


def test_an_incompatible_cudart_names_both_files(healthy, tmp_path):
    other = compile_library(tmp_path / "libcudart.so.12", "int unrelated;")
    loaded = attempt(healthy, preload(other))
    assert says(loaded.error, "already loaded", other, "lacks __cuda")
    assert str(healthy.site_packages / CUDART) in loaded.error
    assert loaded.copies("libcudart.so") == [other]


def test_the_oldest_cudart_loaded_by_another_package_is_used(healthy, tmp_path):
    other = venv_with(tmp_path, download("nvidia-cuda-runtime-cu12==12.0.107")).site_packages
    loaded = attempt(healthy, preload(other / CUDART))
    assert loaded.error is None
    assert loaded.copies("libcudart.so") == [other / CUDART]


def test_only_the_exact_soname_is_asked_for(tmp_path, impostor):
    venv = venv_with(tmp_path / "venv", *wheels_of("cu12")[:2])
    for name in (
        "libcudart.so",
        "libcudart.so.11.0",
        "libcudart.so.13",
        "libpkg.so",
        "libpkg.so.1",
    ):
        folder = impostor(f"system/{name}").parent
    loaded = attempt(venv, env={"LD_LIBRARY_PATH": folder, "LD_DEBUG": "libs", SWITCH: "1"})
    asked = set(re.findall(r"find library=(lib(?:cudart|pkg)\S*)", loaded.stderr))
    assert "libcudart.so.12" in asked
    assert asked <= {"libcudart.so.12", "libpkg.so.0"}


def test_the_systems_cudart_serves_when_its_wheel_is_absent(healthy, tmp_path):
    venv = venv_with(tmp_path / "venv", *wheels_of("cu12")[:2])
    (copy,) = copy_into(tmp_path / "system", healthy.site_packages / CUDART)
    env = {"LD_LIBRARY_PATH": copy.parent}
    assert attempt(venv, env=env).copies("libcudart.so") == [copy]
    assert doctor(venv, env=env)["libraries"][0]["source"] == "system"


def test_nothing_enters_the_global_namespace(healthy):
    code = (
        "import ctypes, pkg, libpkg\n"
        "for scope in (libpkg.load_library(), ctypes.CDLL(None)):\n"
        "    print(hasattr(scope, 'pkg_version'), hasattr(scope, 'cudaMalloc'))"
    )
    assert attempt(healthy, code).printed == ["True True", "False False"]


def test_only_pkg_names_are_exported(healthy):
    listing = run("nm", "-D", "--defined-only", healthy.site_packages / OURS).stdout
    names = [line.split()[2] for line in listing.splitlines() if line.split()[1] != "A"]
    assert "pkg_version" in " ".join(names)
    assert [name for name in names if not name.startswith("pkg_")] == []


@pytest.mark.parametrize("value", ["0", "false", "FALSE", "off", ""])
def test_the_prefer_system_switch_is_off(healthy, impostor, value):
    env = {SWITCH: value, "LD_LIBRARY_PATH": impostor("system/libpkg.so.0").parent}
    assert_loaded_from(attempt(healthy, env=env), healthy.site_packages)


@pytest.mark.parametrize("value", ["1", "True"])
def test_the_prefer_system_switch_is_on(healthy, healthy_cpu, value):
    system = healthy_cpu.site_packages / OURS
    loaded = attempt(healthy, env={SWITCH: value, "LD_LIBRARY_PATH": system.parent})
    assert (loaded.error, loaded.stderr) == (None, "")
    assert loaded.copies("libpkg.so") == [system]


def test_an_absent_system_library_is_said(healthy):
    loaded = attempt(healthy, env={SWITCH: "1"})
    assert_loaded_from(loaded, healthy.site_packages)
    assert says(loaded.stderr, "RuntimeWarning", SWITCH, "no usable")
    assert (
        findings(doctor(healthy, env={SWITCH: "1"}))["no-system-library"]["severity"] == "warning"
    )


def test_an_unfit_system_library_is_refused(healthy, tmp_path):
    system = compile_library(tmp_path / "libpkg.so.0", "int unrelated;")
    error = attempt(healthy, env={SWITCH: "1", "LD_LIBRARY_PATH": tmp_path}).error
    assert f"loaded from {system}: it lacks pkg_" in error
    assert f"unset {SWITCH}" in error


def test_a_truncated_system_library_is_blamed(healthy, tmp_path):
    (system,) = copy_into(tmp_path, healthy.site_packages / OURS)
    os.truncate(system, system.stat().st_size // 2)
    error = attempt(healthy, env={SWITCH: "1", "LD_LIBRARY_PATH": tmp_path}).error
    assert f"{system} is truncated" in error
    assert "pip install" not in error


def test_any_other_value_is_an_error(healthy):
    assert f"{SWITCH} is neither on nor off" in attempt(healthy, env={SWITCH: "maybe"}).error


@pytest.mark.parametrize("value", [".", ":/nowhere"])
def test_look_alikes_in_the_current_folder_are_ignored(healthy, impostor, tmp_path, value):
    for relative in (OURS, CUDART, "libpkg.so.0", "libcudart.so.12"):
        impostor(relative)
    loaded = attempt(healthy, cwd=tmp_path, env={"LD_LIBRARY_PATH": value, SWITCH: "1"})
    assert_loaded_from(loaded, healthy.site_packages)


def test_the_current_folder_does_not_fill_a_gap(impostor, tmp_path):
    venv = venv_with(tmp_path / "venv", *wheels_of("cu12")[:2])
    impostor(CUDART)
    impostor("libcudart.so.12")
    options = {"cwd": tmp_path, "env": {"LD_LIBRARY_PATH": "/nowhere:"}}
    assert says(attempt(venv, **options).error, "libcudart.so.12", "not found")
    # `python -m` puts the current folder on the import path as an absolute path.
    assert "missing-dependency" in findings(doctor(venv, **options))


def test_a_wheel_installed_in_the_current_folder_is_no_look_alike(tmp_path):
    *ours, cudart = wheels_of("cu12")
    venv = venv_with(tmp_path / "venv", *ours)
    venv.install("--no-index", "--target", tmp_path / "app", cudart)
    loaded = attempt(venv, cwd=tmp_path / "app", env={"PYTHONPATH": tmp_path / "app"})
    assert loaded.copies("libcudart.so") == [tmp_path / "app" / CUDART]


def test_threads_get_one_handle(healthy):
    code = """
import sys, threading, time, libpkg
opens, handles, start = [], [], threading.Barrier(8)
def slowly(event, arguments):
    if event == "ctypes.dlopen" and str(arguments[0]).endswith("/libpkg.so.0"):
        opens.append(time.sleep(0.05))
sys.addaudithook(slowly)
def load():
    start.wait()
    handles.append(libpkg.load_library())
threads = [threading.Thread(target=load) for _ in range(8)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
print(len(handles), len(set(map(id, handles))), len(opens), handles[0] is libpkg.load_library())
"""
    assert attempt(healthy, code).printed == ["8 1 1 True"]


def test_a_load_imports_nothing_costly(healthy):
    code = (
        "import sys, ctypes; before = set(sys.modules); import libpkg; libpkg.load_library(); "
        "print(*sorted(set(sys.modules) - before))"
    )
    imported = set(healthy.run("-c", code).stdout.split())
    ours = ("install", "loader", "manifest", "system")
    assert imported == {"libpkg", *(f"libpkg._{name}" for name in ours)}
