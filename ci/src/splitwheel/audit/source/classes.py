"""Definitions of classes that older Pythons took, and that 3.11 and later refuse."""

import ast
import re
from collections.abc import Sequence

from splitwheel.audit.source.values import NONE, Scope, Thing

_TIMEOUT = re.compile(r"(|builtins|asyncio|concurrent\.futures)\.TimeoutError|socket\.timeout")
_UNHASHABLE = re.compile(r"(dataclasses\.)?dataclass(\(\))?")


def is_refused(
    node: ast.ClassDef, bases: Sequence[Thing], scope: Scope, python: tuple[int, ...]
) -> bool:
    """Look for bases that have become one class, and for a dataclass as another's default."""
    defaults = []
    if any(_UNHASHABLE.fullmatch(ast.unparse(each)) for each in node.decorator_list):
        scope.names.setdefault("__hash__", NONE)
        fields = [
            ast.unparse(each.target)
            for each in node.body
            if isinstance(each, ast.AnnAssign) and isinstance(each.value, ast.Call)
            if "ClassVar" not in ast.unparse(each.annotation)
        ]
        defaults = [thing for name in fields for thing in scope.names.get(name, NONE).things]
    is_shared = any(isinstance(it, Scope) and it.names.get("__hash__") is NONE for it in defaults)
    timeouts = [base for base in bases if isinstance(base, str) and _TIMEOUT.fullmatch(base)]
    return python >= (3, 11) and (is_shared or len(timeouts) > 1)
