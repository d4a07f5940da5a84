"""Parses Python source in little memory."""

import ast
import re
import warnings
from collections.abc import Iterator

_PIECE, _LARGEST_PIECE = 2**15, 2**19  # a syntax tree takes some hundred times its source's memory
_DEFINITION = re.compile(r"\n\n(?=def |class )")


def parse(text: str) -> list[ast.stmt] | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body
    except (SyntaxError, ValueError):
        return None
    except (RecursionError, MemoryError):  # an import compiles deeper expressions than this reads
        return []


def pieces(source: bytes) -> Iterator[tuple[str, list[ast.stmt] | None]]:
    """Yield a module's text and statements, cut between definitions. None is for bad syntax."""
    text = source.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    start = end = 0
    while end < len(text):
        cut = _DEFINITION.search(text, end + _PIECE)
        end = cut.end() if cut else len(text)
        if end - start > _LARGEST_PIECE:
            return
        if (body := parse(text[start:end])) is not None or not cut:  # it may lie in a string
            yield text[start:end], body
            start = end


def imported_anywhere(body: list[ast.stmt], package: str) -> Iterator[str]:
    """Yield the modules that any statement imports. `from a import b` gives "a.b"."""
    queue: list[ast.AST] = list(body)
    while queue:
        node = queue.pop()
        if isinstance(node, ast.ImportFrom):
            home = absolute(node.module, node.level, package)
            yield from (f"{home}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        for block in ("body", "orelse", "handlers", "finalbody", "cases"):
            queue += getattr(node, block, ())


def absolute(module: str | None, level: int, package: str) -> str:
    parents = package.split(".")[: 1 - level or None] if level else []
    return ".".join(filter(None, [*parents, module]))
