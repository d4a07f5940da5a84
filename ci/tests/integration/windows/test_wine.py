"""The cross-compiled cpu pair, on a Windows Python under wine."""

import json
import re
import shutil

import pytest

import support
from support import wine

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wine")
    wheels = folder / "wheels"
    wheels.mkdir()
    for wheel in support.pair("cpu", "win-amd64"):
        shutil.copy(wheel, wheels)
    venv = wine.Venv.create(folder / "my venv é")
    venv.run("-m", "pip", "install", "--no-index", "--find-links", wine.path(wheels), "pkg-cpu")
    return venv


def test_doctor(venv):
    report = json.loads(venv.run("-m", "libpkg", "--json").stdout)
    assert (report["ok"], report["damaged_files"]) == (True, [])
    assert [(each["name"], each["source"]) for each in report["libraries"]] == [
        ("pkg.dll", "wheel")
    ]


def test_a_c_program_links_and_runs(venv, tmp_path):
    def ask(option):
        return venv.run("-X", "utf8", "-m", "libpkg", option).stdout.strip()

    include = wine.unix_path(ask("--cflags").strip('"').removeprefix("-I"))
    library = wine.unix_path(ask("--libs").strip('"'))
    source = support.ROOT / "libpkg/examples/c/main.c"
    wine.compile(source, "-I", include, library, "-o", "program.exe", cwd=tmp_path)

    result = wine.run(tmp_path / "program.exe", search=[ask("--runtime-path")])
    assert f"pkg {support.VERSION} (cpu): 4096 bytes became 576" in result.stdout
    assert 0 < float(result.stdout.split()[-1]) < 0.16  # half of NF4's widest gap
    assert wine.run(tmp_path / "program.exe", check=False).status != 0


def test_path_is_not_searched_for_an_extensions_dll(venv):
    """The premise: without the loader, PATH does not help."""
    load = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"
    extension = next(venv.site_packages.glob("pkg/_core*.pyd"))
    folders = [venv.site_packages / "libpkg/bin", *venv.site_packages.glob("*.libs")]
    search = [wine.path(folder) for folder in folders]
    result = venv.run("-c", load, wine.path(extension), search=search, check=False)
    assert "Could not find module" in result.stderr
    venv.run("-c", f"import libpkg; libpkg.load_library(); {load}", wine.path(extension))


def test_a_dll_of_the_same_name_elsewhere_is_not_loaded(venv, tmp_path):
    (tmp_path / "decoy.c").write_text('const char* pkg_version(void) { return "decoy"; }')
    wine.compile("-shared", "decoy.c", "-o", "pkg.dll", cwd=tmp_path)
    script = (
        "import ctypes, pkg; version = ctypes.CDLL('pkg.dll').pkg_version; "
        "version.restype = ctypes.c_char_p; print(version().decode())"
    )
    result = venv.run("-c", script, search=[wine.path(tmp_path)], cwd=tmp_path)
    assert result.stdout.strip() == support.VERSION


@pytest.mark.parametrize("pattern", ["libpkg/bin/pkg.dll", "libpkg_cpu.libs/*.dll"])
def test_a_missing_dll_is_named(venv, tmp_path, pattern):
    dll = min(venv.site_packages.glob(pattern))
    dll.rename(tmp_path / dll.name)
    try:
        imported = venv.run("-c", "import pkg", check=False)
        doctor = venv.run("-m", "libpkg", check=False)
    finally:
        (tmp_path / dll.name).rename(dll)
    assert dll.name in imported.stderr.partition("LoadError")[2]
    assert doctor.status == 1
    assert dll.name in doctor.stdout


def test_pkgs_own_tests_pass(venv, tmp_path):
    venv.add("pytest", "hypothesis", "numpy", "ml_dtypes")
    result = venv.run(
        *("-X", f"pycache_prefix={wine.path(tmp_path / 'bytecode')}"),
        *(
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            f"--basetemp={wine.path(tmp_path / 't')}",
        ),
        *("--no-skips", wine.path(support.ROOT / "pkg" / "tests")),
        cwd=tmp_path,
    )
    assert re.search(r"\b\d{3,} passed", result.stdout), result.stdout
