"""The first release's wheels, JSON, flags, pickles and C ABI, against today's."""

import json
import re
import shlex

import pytest

import support
from support import released

pytestmark = pytest.mark.slow

WEIGHTS = "numpy.linspace(-1, 2, 4 * 96, dtype='float32').reshape(4, 96)"
NAMES = """
import inspect, libpkg, pkg
for module in (libpkg, pkg):
    for name in module.__all__:
        print(module.__name__, name)
        if inspect.isfunction(value := getattr(module, name)):
            for parameter in inspect.signature(value).parameters:
                print(module.__name__, name, parameter)
print(*(name for name in dir(pkg.Quantized) if name[0] != "_"), sep="\\n")
"""


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return support.Venv.create(tmp_path_factory.mktemp("old")).install("numpy", *released.pair())


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    venv = support.Venv.create(tmp_path_factory.mktemp("new"))
    return venv.install("numpy", *support.pair("cpu"))


def shape(value, path=""):
    """Every key of a JSON document with its type, such as ".wheels[].name: str"."""
    if isinstance(value, dict):
        return {line for key, item in value.items() for line in shape(item, f"{path}.{key}")}
    if isinstance(value, list):
        return {path} | {line for item in value for line in shape(item, f"{path}[]")}
    return {path} if value is None else {path, f"{path}: {type(value).__name__}"}


def assert_keeps_the_keys(before, after):
    before, after = json.loads(before.stdout), json.loads(after.stdout)
    assert after.get("schema") == before.get("schema")
    assert shape(before) - shape(after) == set()
    return after


def test_its_wheels_pass_verify_with_the_same_keys():
    arguments = ("verify", released.pair()[0].parent, "--strict", "--json")
    report = assert_keeps_the_keys(released.splitwheel(*arguments), support.splitwheel(*arguments))
    (pair,) = report["pairs"]
    assert report["ok"]
    assert all("smoke" in run["passed"] for run in pair["runs"])


def test_its_wheels_pass_the_audit_with_the_same_keys():
    # With these two, every list in the report has an entry.
    others = [support.pair("cu12")[0], "--driver", "450"]
    arguments = ("audit", *released.pair(), "--project", released.checkout(), "--json")
    assert json.loads(support.splitwheel(*arguments).stdout)["findings"] == []
    before = released.splitwheel(*arguments, *others, check=False)
    report = assert_keeps_the_keys(before, support.splitwheel(*arguments, *others, check=False))
    assert report["findings"]


@pytest.mark.parametrize("verb", [["matrix"], ["toolkit", "cu12"]], ids=" ".join)
def test_other_json_keeps_its_keys(verb):
    arguments = (*verb, "--project", released.checkout(), "--json")
    assert_keeps_the_keys(released.splitwheel(*arguments), support.splitwheel(*arguments))


def test_the_doctor_and_the_manifest_keep_their_keys(old, new):
    manifest = "import json, libpkg._manifest as m; print(json.dumps(m.MANIFEST))"
    for arguments in (["-m", "libpkg", "--json"], ["-c", manifest]):
        assert_keeps_the_keys(old.run("-I", *arguments), new.run("-I", *arguments))


@pytest.mark.parametrize("verb", ["build", "verify", "audit", "init", "toolkit", "matrix"])
def test_every_flag_is_still_there(verb):
    before, after = (
        set(re.findall(r"(?m)^  (?:-\w, )?(-[\w-]+)", tool(verb, "--help").stdout))
        for tool in (released.splitwheel, support.splitwheel)
    )
    assert len(before) > 2
    assert before - after == set()


def test_every_public_name_and_argument_is_still_there(old, new):
    before, after = (set(venv.run("-I", "-c", NAMES).stdout.splitlines()) for venv in (old, new))
    assert "pkg quantize block_size" in before
    assert before - after == set()


@pytest.mark.parametrize("format", ["nf4", "fp4"])
def test_its_pickles_open_whole(old, new, format, tmp_path):
    start = "import numpy, pathlib, pickle, pkg; file = pathlib.Path('q')\n"
    save = f"q = pkg.quantize({WEIGHTS}, {format!r}, 32); file.write_bytes(pickle.dumps(q))\n"
    load = "q = pickle.loads(file.read_bytes())\n"
    show = "print(q.format, q.block_size, q.shape, pkg.dequantize(q).tobytes().hex())"
    before = old.run("-I", "-c", start + save + show, cwd=tmp_path).stdout
    assert before.startswith(f"{format} 32 (4, 96) 000080bf")
    assert new.run("-I", "-c", start + load + show, cwd=tmp_path).stdout == before


def test_a_c_program_linked_against_it_runs_on_todays_library(old, new, tmp_path):
    flags = shlex.split(old.run("-I", "-m", "libpkg", "--cflags").stdout)
    source, program = released.checkout() / "libpkg/examples/c/main.c", tmp_path / "program"
    support.run("cc", source, *flags, old.site_packages / "libpkg/lib/libpkg.so.0", "-o", program)
    before, after = (
        support.run(program, env={"LD_LIBRARY_PATH": venv.site_packages / "libpkg/lib"}).stdout
        for venv in (old, new)
    )
    old_version = (released.checkout() / "VERSION").read_text().strip()
    assert before
    assert after == before.replace(old_version, support.VERSION)
