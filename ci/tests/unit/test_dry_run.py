"""The audit's dry run of an import, against Python itself on random programs."""

import itertools
import textwrap
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.markers import default_environment

from splitwheel.audit.source import imports
from splitwheel_backend.wheel import reader
from support import wheels

TESTS = st.sampled_from(["x", "not x", "x == 2", "x and outside.a", "outside.a", "outside.b or x"])
SIMPLE = st.sampled_from(["import m{}", "x = 0", "x = 2", "x = outside.b", "return"])
SHAPES = [
    "if {test}:\n{0}\nelse:\n{1}",
    "try:\n{0}\nexcept ImportError:\n{1}",
    "for x in (0, 2):\n{0}\n    if {test}: break\nelse:\n{1}",
    "for _ in (0, 2):\n    if {test}: continue\n{0}\n{1}",
    "def inner(x):\n{0}\n    return {test}\nif inner(x):\n{1}",
]


def compound(inner):
    blocks = st.lists(inner, min_size=1, max_size=3).map(
        lambda lines: textwrap.indent("\n".join(lines), "    ")
    )
    shaped = lambda shape, test, *both: shape.format(*both, test=test)  # noqa: E731
    return st.builds(shaped, st.sampled_from(SHAPES), TESTS, blocks, blocks)


def really_imported(source, a, b):
    found = set()

    def record(name, *_):
        found.add(name)
        return SimpleNamespace(a=a, b=b)

    exec(source, {"__builtins__": {"__import__": record}})
    return found


@settings(max_examples=300)
@given(st.lists(st.recursive(SIMPLE, compound, max_leaves=8), min_size=1, max_size=4))
def test_always_and_sometimes_hold_for_every_real_run(tmp_path_factory, statements):
    body = textwrap.indent("\n".join(statements), "    ").format(*range(100))
    source = f"import outside\ndef main(x):\n{body}\nmain(0)\n"
    file = wheels.write(tmp_path_factory.mktemp("wheel"), "demo", "1", {"demo.py": source})
    wheel = reader.load(file)
    sources = imports.sources_of(wheel.members)
    found = imports.read(wheel, sources, (), default_environment(), with_inner=False)
    for a, b in itertools.product((0, 2), repeat=2):
        real = really_imported(source, a, b)
        assert {name for name in found.always if name[0] == "m"} <= real, source
        assert real <= found.always | found.sometimes, source
