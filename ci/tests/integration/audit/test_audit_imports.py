"""What the audit reads from Python source, beside what importing that source really does."""

import sys
import zipfile

import pytest

import support
from splitwheel_backend.model import platforms, pythons
from support.auditing import audit, library, make_wheel, needing

PRELUDE = "import contextlib, ctypes.util, importlib.util, os, platform, sys\n"
LOADERS = {
    "plain": "def load(): return ctypes.CDLL('libNAME.so.6')",
    "alias": "from ctypes import CDLL as Open\ndef load(x='NAME'): return Open(f'lib{x}.so.6')",
    "finds": """
def load():
    if platform.system() == "Windows":
        return ctypes.CDLL("NAME.dll")
    path = ctypes.util.find_library("NAME")
    if not path:
        raise ImportError
    return ctypes.cdll.LoadLibrary(path)
""",
    "tries": """
def load():
    for version in ("5", "6"):
        try:
            return ctypes.CDLL("lib%s.so.%s" % ("NAME", version))
        except OSError:
            pass
    raise ImportError
""",
    "options": """
def first_of(*names, may_fail=False):
    for name in names:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name)
    return None if may_fail else ctypes.CDLL(names[0])
def load(): return first_of("libNAME.so.6", "NAME.dll")
""",
    "recurses": """
def load(names=["libNAME.so.5", "libNAME.so.6"]):
    try:
        return ctypes.CDLL(names[0])
    except OSError:
        if names[1:]:
            return load(names[1:])
        else:
            raise
""",
    "uses": """
handle = None
def attempt():
    global handle
    try:
        handle = ctypes.CDLL(os.environ.get("DEMO_LIBRARY", "libNAME.so.6"))
    except OSError:
        pass
def load():
    attempt()
    handle.cos.restype = ctypes.c_double
""",
    "class": """
class Base:
    def __init__(self, name):
        self.name = name
        self.open()
class Library(Base):
    def open(self):
        self.handle = ctypes.CDLL("lib{}.so.6".format(self.name))
def load(): return Library("NAME")
""",
}


def judged(folder, files, *others, **options):
    """Return the verdict on a package, and whether it really imports."""
    sources = {k: PRELUDE + v if isinstance(v, str) else v for k, v in files.items()}
    wheels = [make_wheel(folder, files=sources), *others]
    for path in wheels:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder / "site")
    ran = support.run(sys.executable, "-S", "-c", "import demo", cwd=folder / "site", check=False)
    return audit(*wheels, resolve=True, **options).wheels[0].verdict, ran.returncode == 0


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize(
    ("source", "name", "imports"),
    [
        ("from .loader import load\nload()", "gone", False),
        ("from . import loader\ndef f(): return loader.load()\nx = [f()]", "gone", False),
        ("from .loader import *\nload()", "m", True),
        ("from . import loader\ndef later(): loader.load()", "gone", True),
        ("from .loader import load\ntry: load()\nexcept Exception: pass", "gone", True),
        ("from .loader import load\nWIN = os.name == 'nt'\nif WIN: load()", "gone", True),
    ],
    ids=["called", "helper", "system", "later", "caught", "windows"],
)
def test_a_library_that_the_import_opens(tmp_path, loader, source, name, imports):
    files = {"demo/__init__.py": source, "demo/loader.py": LOADERS[loader].replace("NAME", name)}
    verdict, truth = judged(tmp_path, files)
    assert (verdict.state, truth) == ("loads" if imports else "needs", imports)
    assert imports or "libgone.so" in verdict.reason


def test_a_library_that_a_wheel_holds_or_debian_has(tmp_path):
    source = "ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'libzbar.so.0'))"
    files = {"demo/__init__.py": source, "demo/libother.so": needing()}
    assert judged(tmp_path / "a", files)[0].install == ["apt-get install libzbar0"]
    verdict, truth = judged(tmp_path / "b", files | {"demo/libzbar.so.0": needing()})
    assert (verdict.state, truth) == ("loads", True)


def test_a_package_that_imports_nothing_is_judged_by_its_modules(tmp_path):
    files = {"demo/__init__.py": "", "demo/api.py": "ctypes.CDLL('libzbar.so.0')"}
    assert judged(tmp_path, files)[0].install == ["apt-get install libzbar0"]


@pytest.mark.parametrize(
    ("source", "state"),
    [("from asyncio import coroutine", "unknown"), ("import optional", "loads")],
)
def test_one_of_those_modules_that_no_optional_package_mends(tmp_path, source, state):
    assert judged(tmp_path, {"demo/__init__.py": "", "demo/api.py": source})[0].state == state


@pytest.mark.parametrize(("module", "state"), [("helper", "loads"), ("helper.gl", "needs")])
def test_a_module_of_a_dependency_that_only_its_user_imports(index, module, state):
    files = {f"helper/{name}.py": "" for name in "abc"}
    files["helper/__init__.py"] = "from . import a, b, c"
    index.publish("helper", files | {"helper/gl.py": f"{PRELUDE}ctypes.CDLL('libGL.so.1')"})
    index.publish("demo", {"demo.py": f"import {module}"}, requires=["helper"])
    assert audit("demo").verdict.state == state


def test_a_module_that_a_pth_file_leads_to(tmp_path):
    helper = make_wheel(tmp_path, "helper", {"helper.pth": "inner", "inner/deep/a.py": ""})
    path = make_wheel(tmp_path, files={"demo.py": "import deep.a"})
    assert audit(path, helper, resolve=True).verdict.state == "loads"


PICKS = """
def pick():
    try:
        import helper as module
    except ImportError:
        try:
            from . import by_ctypes as module
        except (ImportError, OSError):
            module = None
    if not module:
        raise ImportError
pick()
"""


def test_any_one_of_several_ways_is_enough(tmp_path):
    files = {"demo/__init__.py": PICKS, "demo/by_ctypes.py": "ctypes.CDLL('libgone.so')"}
    verdict, truth = judged(tmp_path / "a", files)
    assert (verdict.state, truth) == ("needs", False)
    verdict, truth = judged(
        tmp_path / "b", files, make_wheel(tmp_path, "helper", {"helper.py": ""})
    )
    assert (verdict.state, truth) == ("loads", True)


HELPER = {
    "helper/__init__.py": "from .core import *\nfrom . import lazy",
    "helper/core.py": "kept = 1  # helper.gone was here",
    "helper/lazy.py": "def __getattr__(name): return 1",
    "space/one.py": "",
}


@pytest.mark.parametrize(
    ("source", "lacking"),
    [
        ("from helper import kept, core\nfrom helper.lazy import anything", None),
        ("from helper import gone", "helper.gone"),
        ("import helper.core as c\nclass A: x = c.gone", "helper.core.gone"),
        ("import helper\nif hasattr(helper, 'gone'): helper.gone", None),
        ("import helper\nhelper.gone = 1\nhelper.gone", None),
        ("import helper\ntry: helper.gone\nexcept AttributeError: pass", None),
        ("import space.one", None),
        ("import space.two", "space.two"),
        ("importlib.import_module('absent')", "absent"),
        ("if sys.version_info >= (3, 8): import absent", "absent"),
        ("if sys.version_info[0] < 3 or __name__ == '__main__': import absent", None),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING: import absent", None),
        ("try: import absent\nexcept ImportError: import helper", None),
        ("try: import absent\nexcept ImportError: import other", "absent"),
        ("if importlib.util.find_spec('absent') is None: sys.exit(1)", "absent"),
        ("import pkg_resources", "pkg_resources"),
        ("from collections import Mapping", "collections.Mapping"),
        ("import winreg", "winreg"),
        ("from . import _speedups", "demo._speedups"),
    ],
)
def test_a_module_or_a_name_that_is_not_there(tmp_path, source, lacking):
    helper = make_wheel(tmp_path, "helper", HELPER)
    verdict, truth = judged(tmp_path, {"demo/__init__.py": source}, helper)
    assert (verdict.state, truth) == (("needs", False) if lacking else ("loads", True))
    assert not lacking or f"imports {lacking}," in verdict.reason


FIELD = "from dataclasses import *\n@dataclass%s\nclass A: ...\n@dataclass\nclass B: a: A = A()"


@pytest.mark.parametrize(
    ("source", "imports"),
    [
        ("print 'old'", False),
        ("if os.name != 'nt': raise ImportError", False),
        ("import socket\nclass Late(socket.timeout, TimeoutError): ...", False),
        ("import socket\nclass Late(socket.timeout, KeyError): ...", True),
        ("x = " + "1 + " * 2900 + "1", True),
        (FIELD % "", False),
        (FIELD % "(frozen=True)", True),
    ],
    ids=["syntax", "system", "same bases", "other bases", "deep", "default", "frozen default"],
)
def test_an_import_that_always_raises(tmp_path, source, imports):
    verdict, truth = judged(tmp_path, {"demo/__init__.py": source})
    assert (verdict.state, truth) == ("loads" if imports else "unknown", imports)


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("import imghdr", {"python": pythons.Python(13)}, "imghdr"),
        ("if sys.version_info >= (3, 99): import absent", {"python": pythons.Python(13)}, None),
        ("if os.name == 'nt': import absent", {"platform": platforms.named("win-amd64")}, "absent"),
        ("ctypes.CDLL('kernel32')", {"platform": platforms.named("win-amd64")}, None),
        ("import tkinter", {}, "Tk"),
    ],
)
def test_the_source_is_read_for_the_target(tmp_path, source, target, cause):
    path = make_wheel(tmp_path, files={"demo.py": PRELUDE + source}, tag="py3-none-any")
    verdict = audit(path, resolve=True, **target).verdict
    assert verdict.state == ("needs" if cause else "loads")
    assert not cause or cause in verdict.reason


@pytest.mark.parametrize(("version", "cure"), [("1.26", []), ("2.0", ["pip install 'numpy<2'"])])
def test_a_name_that_numpy_has_removed(tmp_path, version, cure):
    files = {"numpy/__init__.py": "def __getattr__(name): ..."}
    numpy = make_wheel(tmp_path, "numpy", files, version=version)
    path = make_wheel(tmp_path, files={"demo.py": "import numpy as np\ndef f(x=np.NaN): ..."})
    assert audit(path, numpy, resolve=True).verdict.install == cure


def test_a_compiled_module_that_imports_numpy(tmp_path):
    source = 'const char *text = "numpy._core.multiarray failed to import"; int PyInit_demo;'
    path = make_wheel(tmp_path, files={"demo.so": library(None, source)})
    assert "imports numpy," in audit(path, resolve=True).verdict.reason


@pytest.mark.parametrize(
    "source",
    [
        "def f(): f(); f()\nf()",
        "x = 'ab'\n" + "x = x + x\nx = (x, x)\n" * 100 + "'%999999999999d' % 1",
        "".join(f"{' ' * n}for x in (1, 2, 3, 4, 5, 6):\n" for n in range(18)) + " " * 18 + "y = x",
        "x = " + "1 + " * 900 + "1",
        "'''" + "\n\ndef f(): pass" * 5000 + "'''",
    ],
    ids=["recursion", "doubling", "loops", "depth", "string"],
)
def test_source_that_would_exhaust_a_real_run(tmp_path, source):
    path = make_wheel(tmp_path, files={"demo.py": f"{source}\nimport absent"})
    assert "absent" in audit(path, resolve=True).verdict.reason
