"""The edit that `init` prints, applied and then run with the library wheel and without it."""

import ctypes
import sys
import textwrap
import types

import pytest

from splitwheel.init import edit
from support import adopters

HEAD = "import ctypes\nimport os\n\nHERE = os.path.dirname(__file__)\n"
# Each leaves its handle in `lib`, and fails if the file is not beside it.
LOADERS = {
    "by name": 'lib = ctypes.CDLL(os.path.join(HERE, "libmain.so"))',
    "checks first": """
        path = os.path.join(HERE, "libmain.so")
        if not os.path.exists(path):
            raise ImportError(f"{path} is missing")
        UNRELATED = 1
        lib = ctypes.cdll.LoadLibrary(path)
        assert UNRELATED
    """,
    "checks in a function": """
        def find():
            found = [f for f in [HERE + "/libmain.so"] if os.path.isfile(f)]
            if not found:
                raise ImportError("missing")
            return found
        paths = find()
        first = paths[0]
        lib = ctypes.CDLL(
            first,
        )
    """,
    "if and else": """
        path = f"{HERE}/libmain.so"
        if os.path.exists(path):
            lib = ctypes.CDLL(path)
            READY = True
        else:
            raise ImportError("missing")
        assert READY
    """,
    "searches": """
        def load_library():
            for folder in ("/nowhere", HERE):
                path = os.path.join(folder, "libmain.so")
                if os.path.exists(path):
                    return ctypes.CDLL(path)
            raise ImportError("missing")
        lib = load_library()
    """,
    "computes the name": """
        system = ctypes.CDLL("libc.so.6")
        lib = "é" and ctypes.CDLL(f"{HERE}/libmai{'n'}.so")
    """,
}
TWO = edit.Libraries("libown", {"main": True, "plug": True})


def edited(folder, text, libraries=TWO):
    file = folder / "__init__.py"
    file.write_bytes(text.encode())
    suggested = edit.suggest([file], file, libraries, folder)
    adopters.apply_edit(suggested.diff, folder)
    return file


def execute(file, monkeypatch, *, with_wheel):
    monkeypatch.setattr(ctypes, "CDLL", lambda path, **flags: ("opened", path))
    monkeypatch.setattr(ctypes.cdll, "LoadLibrary", ctypes.CDLL)
    wheel = types.SimpleNamespace(load_library=lambda name=None: ("wheel", name))
    monkeypatch.setitem(sys.modules, "libown", wheel if with_wheel else None)
    names = {"__file__": str(file)}
    exec(compile(file.read_bytes(), file, "exec"), names)
    return names


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("shape", LOADERS)
def test_the_wheel_serves_without_the_file_and_the_old_way_still_works(
    tmp_path, monkeypatch, shape, line_end
):
    file = edited(
        tmp_path, (HEAD + textwrap.dedent(LOADERS[shape]).rstrip()).replace("\n", line_end)
    )
    assert execute(file, monkeypatch, with_wheel=True)["lib"] == ("wheel", "main")
    (tmp_path / "libmain.so").touch()
    assert execute(file, monkeypatch, with_wheel=False)["lib"] == (
        "opened",
        f"{tmp_path}/libmain.so",
    )
    assert edit.suggest([file], file, TWO, tmp_path) == edit.Edit()


def test_each_library_gets_its_own_handle(tmp_path, monkeypatch):
    text = HEAD + 'one = ctypes.CDLL("libmain.so")\ntwo = ctypes.CDLL("libplug.so.1")\n'
    names = execute(edited(tmp_path, text), monkeypatch, with_wheel=True)
    assert (names["one"], names["two"]) == (("wheel", "main"), ("wheel", "plug"))


def test_a_library_whose_name_differs_by_variant_is_not_named(tmp_path, monkeypatch):
    libraries = edit.Libraries("libown", {"own_cpu": False, "own_cuda130": False})
    file = edited(tmp_path, HEAD + 'lib = ctypes.CDLL(f"libown_cuda{130}.so")\n', libraries)
    assert execute(file, monkeypatch, with_wheel=True)["lib"] == ("wheel", None)


@pytest.mark.parametrize("call", ["ffi.dlopen({})", "ctypes.CDLL({}, use_errno=True)"])
def test_a_handle_of_another_kind_is_opened_by_the_loaded_path(tmp_path, call):
    file = edited(tmp_path, "lib = " + call.format('"libmain.so"'))
    assert call.format('libown.load_library("main")._name') in file.read_text()


def test_an_opener_that_names_nothing_is_reported_and_not_guessed(tmp_path):
    (file := tmp_path / "__init__.py").write_text("import ctypes\nlib = ctypes.CDLL(input())\n")
    assert edit.suggest([file], None, TWO, tmp_path) == edit.Edit("", [(file, 2)])


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("", 1),
        ('"""Two\nlines."""\n', 3),
        ('\ufeff"""A."""\r\nfrom __future__ import annotations\r\n\r\nimport os\r\n', 4),
        ("# comment\n@property\ndef f(): ...\n", 2),
    ],
)
def test_a_package_that_opens_nothing_loads_the_library_first(tmp_path, text, line):
    assert edited(tmp_path, text).read_text().splitlines()[line - 1] == "try:"
