"""The audit's search of binaries and source in pieces, and its compact set of symbols."""

import ast
import io
import pickle
import re
from unittest import mock

from hypothesis import given, settings
from hypothesis import strategies as st

from splitwheel.audit.contents import constants
from splitwheel.audit.contents.symbol_set import SymbolSet
from splitwheel.audit.source import syntax
from splitwheel_backend.binary.base import Binary, Section

NAMES = st.text(st.characters(codec="utf-8", exclude_characters="\0"))


@settings(derandomize=True)
@given(st.text("ab.", max_size=200).map(str.encode), st.integers(1, 50))
def test_pieces_find_what_one_search_finds(data, piece):
    pattern = re.compile(rb"\.ab?")
    binary = Binary("linux", "x86_64", "library", (Section(".rodata", 3, len(data)),))
    file = io.BytesIO(b".ab" + data + b"b.a")
    with mock.patch.multiple(constants, _PIECE=piece, _MARGIN=4):
        found = [(at, m[0]) for at, m in constants.search(file, binary, constants.DATA, pattern)]
    assert found == [(3 + match.start(), match[0]) for match in pattern.finditer(data)]


@settings(derandomize=True)
@given(st.sets(NAMES), NAMES)
def test_a_symbol_set_is_the_set_of_its_names(names, other):
    compact = pickle.loads(pickle.dumps(SymbolSet(names)))
    assert set(compact) == names
    assert all(name in compact for name in names)
    assert (other in compact) == (other in names)


STATEMENTS = ["x = 1", "def f(): pass", "class A: pass", "@d\ndef g(): pass", "@d\n\ndef h(): pass"]


@settings(derandomize=True)
@given(st.lists(st.sampled_from([*STATEMENTS, "'''\n\ndef quoted'''"])), st.integers(0, 40))
def test_source_in_pieces_parses_as_it_does_whole(statements, piece):
    text = "\n\n".join(statements)
    with mock.patch.object(syntax, "_PIECE", piece):
        found = [ast.dump(node) for _, body in syntax.pieces(text.encode()) for node in body]
    assert found == list(map(ast.dump, ast.parse(text).body))
