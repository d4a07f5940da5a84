"""Several variants under one name, and under a name each."""

import shutil
import sys

import pytest

import support
from splitwheel.verify import compare, pairs
from splitwheel_backend.model.errors import InputError
from splitwheel_backend.wheel import reader
from support import loading
from support.splitting import LINUX, installed, module, ordinary, package, returning, said, split


def both(folder, cpu, cu12, **options):
    pairs = [(n, ordinary(folder / n, files)) for n, files in (("cpu", cpu), ("cu12", cu12))]
    return split(folder / "out", *pairs, **options)


def answers(venv, code):
    return [said(venv, code, LIBDEMO_VARIANT=name) for name in ("cpu", "cu12")]


def with_python(number, extra=""):
    files = package(number) | {"demo/sub/__init__.py": f"class Thing: n = {number}"}
    files["demo/__init__.py"] = f'"""Text."""\nprint("ran")\n{files["demo/__init__.py"]}{extra}'
    return files | {"demo/n.txt": str(number), "demo/py.typed": ""}


EVERYTHING = """
import importlib.resources, inspect, os, pickle, demo, demo.sub
thing = pickle.loads(pickle.dumps(demo.sub.Thing()))
site = os.path.basename(os.path.dirname(os.path.dirname(demo.__file__)))
data = (importlib.resources.files("demo") / "n.txt").read_text()
is_left = hasattr(demo, "_splitwheel")
print(demo.value(), demo.lib.value(), thing.n, data, site, demo.__doc__, is_left)
"""


@pytest.mark.parametrize("extra", ["", "GPU = True\n"], ids=["one __init__", "two"])
def test_each_variant_runs_its_own_tree_and_only_that(tmp_path, extra):
    venv = installed(tmp_path / "venv", both(tmp_path, with_python(1), with_python(2, extra)))
    assert answers(venv, EVERYTHING) == [
        f"ran\n{n} {n} {n} {n} site-packages Text. False" for n in (1, 2)
    ]
    assert answers(venv, "import demo; print(hasattr(demo, 'GPU'))")[1] == f"ran\n{bool(extra)}"
    result = loading.attempt(venv, "import demo", env={"LIBDEMO_VARIANT": "cu12"})
    assert not any("libdemo_cpu" in path for path in result.mapped)


def test_a_type_checker_sees_through_the_stub(tmp_path):
    cpu = with_python(1, "__version__ = '1'\ndef twice(n: int) -> int: return 2 * n\n")
    venv = installed(tmp_path / "venv", both(tmp_path, cpu, with_python(2)))
    code = "import demo; reveal_type(demo.twice(1)); reveal_type(demo.__version__)"
    command = [sys.executable, "-m", "mypy", "--python-executable", venv.python, "-c", code]
    lines = support.run(*command, cwd=tmp_path).stdout.splitlines()
    assert ("int" in lines[0], "str" in lines[1]) == (True, True)


def test_several_top_level_entries_stay_together(tmp_path):
    def files(number):
        core = returning(number)
        return {
            "lib/libcore.so.1": core,
            "_ext.abi3.so": module(core, path="$ORIGIN/lib"),
            "wrapper.py": f"from _ext import value\nN = {number}\n",
            "space/inner/__init__.py": (
                "import ctypes, pathlib\n"
                "lib = ctypes.CDLL(str(pathlib.Path(__file__).parents[2] / 'lib/libcore.so.1'))\n"
            ),
        }

    venv = installed(tmp_path / "v", both(tmp_path, files(1), files(2) | {"gpu_only.py": "N = 3"}))
    code = "import wrapper as w, space.inner; print(w.N, w.value(), space.inner.lib.value())"
    assert answers(venv, code) == ["1 1 1", "2 2 2"]
    code = "try:\n import gpu_only; print(gpu_only.N)\nexcept ModuleNotFoundError: print('absent')"
    assert answers(venv, code) == ["absent", "3"]


def test_an_extra_adds_a_variant_and_its_own_requirements(tmp_path):
    ordinary(tmp_path / "out", {"runtime.py": ""}, "py3-none-any", name="runtime")
    cpu = ordinary(tmp_path / "cpu", package(1))
    cu12 = ordinary(tmp_path / "cu12", package(2), metadata="Requires-Dist: runtime\n")
    split(tmp_path / "out", ("cpu", cpu), ("cu12", cu12))
    venv = support.Venv.create(tmp_path / "venv")
    options = ["--no-index", "--no-cache", "--find-links", tmp_path / "out"]
    has = lambda: {info.name.split("-")[0] for info in venv.site_packages.glob("*.dist-info")}  # noqa: E731
    venv.install(*options, "demo")
    assert has() == {"demo", "libdemo_cpu"}
    venv.install(*options, "demo[cu12]")
    assert has() == {"demo", "libdemo_cpu", "libdemo_cu12", "runtime"}

    # A variant whose install was cut short does not break the one that works.
    for name in ("demo/libcore.so.1", "_loader.py", "_manifest.py"):
        (venv.site_packages / "libdemo_cu12" / name).unlink()
        result = venv.run("-c", "import demo; print(demo.value())")
        assert (result.stdout, "only partly installed" in result.stderr) == ("1\n", True)


def test_an_import_finder_of_the_old_protocol_is_no_obstacle(tmp_path):
    venv = installed(tmp_path / "venv", both(tmp_path, package(1), package(2)))
    code = "import sys\nclass Old:\n def find_module(*_): pass\nsys.meta_path.insert(0, Old())\n"
    assert answers(venv, code + "import demo; print(demo.value())") == ["1", "2"]


@pytest.mark.parametrize(
    "files",
    [
        {"demo-1.0.data/scripts/tool": "#!python"},
        {"demo.pth": "import os"},
        {"demo-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = demo:value\n"},
    ],
)
def test_variants_that_differ_outside_the_package_need_suffixes(tmp_path, files):
    with pytest.raises(InputError, match="cannot share a name") as caught:
        both(tmp_path, package(1), package(2) | files)
    assert "suffixed" in caught.value.remedy

    report = both(tmp_path / "suffixed", package(1), package(2) | files, suffixed=True)
    assert [reader.load(file).name for file in report.thin] == ["demo-cpu", "demo-cu12"]
    venv = support.Venv.create(tmp_path / "venv")
    venv.install("--no-index", "--no-cache", "--find-links", report.thin[0].parent, "demo-cu12")
    assert said(venv, "import demo, libdemo; print(demo.value(), libdemo.variant())") == "2 cu12"


def test_a_python_that_one_variant_lacks_is_never_lost_in_silence(tmp_path):
    def made(variant, *minors):
        tags = (f"cp3{minor}-cp3{minor}-{LINUX}" for minor in minors)
        return [(variant, ordinary(tmp_path / variant, package(), tag)) for tag in tags]

    report = split(tmp_path / "out", *made("cpu", 11, 12), *made("cu12", 12))
    assert [note.code for note in report.notes] == ["no-tree"]
    with pytest.raises(InputError, match="no counterpart in cpu"):
        split(tmp_path / "other", *made("cpu", 11), *made("cu12", 11, 12))


@pytest.mark.slow
def test_a_frozen_application_holds_each_installed_variant(tmp_path):
    venv = installed(tmp_path / "venv", both(tmp_path, with_python(1), with_python(2, "GPU = 1")))
    loading.freeze(venv, tmp_path, "import demo.sub; print(demo.value(), demo.sub.Thing.n)")
    shutil.rmtree(venv.folder)
    for name, number in (("cpu", 1), ("cu12", 2)):
        result = support.run(
            tmp_path / "dist/app/app", env=loading.CLEAN | {"LIBDEMO_VARIANT": name}
        )
        assert result.stdout.split() == ["ran", str(number), str(number)]


@pytest.mark.parametrize("ours", ["nvidia/demo", "nvidia/theirs"])
def test_a_tree_still_finds_another_wheels_libraries_in_its_namespace(tmp_path, ours):
    theirs = returning(9, "libtheirs.so")
    files = {
        "nvidia/demo/__init__.py": "",
        "nvidia/demo/_ext.abi3.so": module(theirs, path="$ORIGIN/../theirs"),
        f"{ours}/libours.so": returning(1, "libours.so"),
    }
    venv = installed(tmp_path / "venv", both(tmp_path, files, files))
    venv.install(
        "--no-index", ordinary(tmp_path, {"nvidia/theirs/libtheirs.so": theirs}, name="theirs")
    )
    assert answers(venv, "from nvidia.demo import _ext; print(_ext.value())") == ["9", "9"]


def test_verify_finds_the_trees_of_a_name_that_is_not_normalised(tmp_path):
    info = {
        "my_demo-1.0.dist-info/METADATA": "Metadata-Version: 2.4\nName: My.Demo\nVersion: 1.0\n"
    }
    files = package() | info | {"loose.py": ""}
    given = [(n, ordinary(tmp_path / n, files, name="my_demo")) for n in ("cpu", "cu12")]
    report = split(tmp_path / "out", *given)
    found, _ = pairs.find([*report.libraries, *report.thin], report.ordinary)
    assert [list(compare.paths(pair)) for pair in found] == [[], []]
