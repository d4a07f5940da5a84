"""The loader's and the doctor's Windows branches, on a toy project under wine."""

import json
import os
from types import SimpleNamespace

import pytest

from support import says, wine
from support.loading import toy_wheel

pytestmark = pytest.mark.slow

LOAD = "import libtoy; print(libtoy.load_library().top())"
VARIANTS = {"cu12": {"sass": ["90"], "ptx": [], "driver": "528.33"}}


def dll(path, source, *arguments):
    path.parent.mkdir(exist_ok=True)
    path.with_suffix(".c").write_text(source)
    wine.compile("-shared", path.with_suffix(".c"), *arguments, "-o", path, cwd=path.parent)
    return path


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """top.dll needs a vendored DLL, which needs another."""
    folder = tmp_path_factory.mktemp("dlls")
    low = dll(folder / "low-0123abcd.dll", "int low(void) { return 1; }")
    mid = dll(folder / "mid-0123abcd.dll", "int low(void); int mid(void) { return low(); }", low)
    top = dll(folder / "top.dll", "int mid(void); int top(void) { return mid(); }", mid)
    files = {f"libtoy_cu12.libs/{each.name}": each for each in (low, mid)}
    return toy_wheel(folder, [top], variant="cu12", files=files, variants=VARIANTS)


@pytest.fixture
def toy(wheel, tmp_path):
    host = wine.host()
    python, venv = host.create_venv(tmp_path / "venv"), wine.Venv(tmp_path / "venv")
    venv.add("--no-index", "--link-mode=copy", wheel)

    def run(code, **variables):
        start = f"import os; os.environ.update({variables!r})\n"
        return wine.run(python, "-c", start + code, check=False)

    return SimpleNamespace(run=run, site=venv.site_packages)


def test_vendored_dlls_are_found_and_a_missing_one_is_named(toy):
    assert toy.run(LOAD).stdout.strip() == "1"
    (toy.site / "libtoy_cu12.libs/low-0123abcd.dll").unlink()
    assert "needs low-0123abcd.dll, which was not found" in toy.run(LOAD).stderr


def test_a_truncated_dll_is_named(toy):
    os.truncate(toy.site / "libtoy/lib/top.dll", 3000)
    assert "top.dll is truncated" in toy.run(LOAD).stderr


def test_a_loaded_or_preferred_copy_is_judged(toy, tmp_path):
    fit = wine.path(dll(tmp_path / "fit/top.dll", "int top(void) { return 2; }"))
    unfit = wine.path(dll(tmp_path / "unfit/top.dll", "int other(void) { return 3; }"))
    assert toy.run(f"import ctypes; ctypes.CDLL({fit!r}); {LOAD}").stdout.strip() == "2"
    error = toy.run(f"import ctypes; ctypes.CDLL({unfit!r}); {LOAD}").stderr
    assert says(error, "already loaded", unfit, "lacks top")

    folder = wine.path(tmp_path / "fit")
    assert toy.run(LOAD, PATH=folder).stdout.strip() == "1"
    assert toy.run(LOAD, PATH=folder, LIBTOY_PREFER_SYSTEM="1").stdout.strip() == "2"
    absent = toy.run(LOAD, LIBTOY_PREFER_SYSTEM="1")
    assert (absent.stdout.strip(), "no usable top.dll" in absent.stderr) == ("1", True)


def test_the_doctor_redacts_and_says_that_there_is_no_driver(toy, tmp_path):
    code = (
        "import runpy, sys; sys.argv[1:] = ['--json']; runpy.run_module('libtoy', None, '__main__')"
    )
    (toy.site / "libtoy_cu12.libs/mid-0123abcd.dll").unlink()
    text = toy.run(code, USERPROFILE=wine.path(tmp_path)).stdout
    report = json.loads(text)
    assert [each["code"] for each in report["findings"]] == [
        "missing-dependency",
        "damaged-file",
        "no-driver",
    ]
    assert report["package"]["folder"] == r"%USERPROFILE%\venv\Lib\site-packages\libtoy"
    assert tmp_path.name not in text
