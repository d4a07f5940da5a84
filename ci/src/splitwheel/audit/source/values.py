"""What a dry run knows of a value, and what it finds that an import needs."""

import ast
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Library:
    """One that is opened through ctypes or cffi."""

    words: tuple[str, ...]  # the strings that went into its name


@dataclass(frozen=True, eq=False)
class Group:
    """Needs that arise together, and when they do."""

    needs: "tuple[Need, ...]"
    is_sure: bool = True
    unless: "tuple[Group, ...]" = ()  # they arise only if none of these is met
    given: "tuple[Group, ...]" = ()  # or only if one of these is


# A string is the dotted name of a module, or of something in one. None is a `raise`.
Need = str | Library | Group | None


@dataclass(eq=False)
class Scope:
    """The names of a module, a class, an instance or a call."""

    package: str
    parent: "Scope | None" = None
    lines: Sequence[str] = ()  # of the source that is running in it
    is_class: bool = False
    names: "dict[str, Value]" = field(default_factory=dict)
    shared: set[str] = field(default_factory=set)  # `global` and `nonlocal`

    def home_of(self, name: str) -> "Scope":
        return self.parent.home_of(name) if self.parent and name not in self.names else self


class Function(NamedTuple):
    text: str  # its tree is too large to keep
    scope: Scope
    is_method: bool
    instance: Scope | None = None


Thing = str | Function | Scope  # a string names something imported, or as ".len" a built-in


class Value(NamedTuple):
    exact: Any = ...  # an ellipsis if it is not known
    words: tuple[str, ...] = ()  # the strings that went into it
    things: tuple[Thing, ...] = ()  # what it may be, or hold
    attempts: tuple[Group, ...] = ()  # `exact` is what it is if none of these is met

    @property
    def truth(self) -> bool | None:
        return None if self.exact is ... else bool(self.exact)


UNKNOWN, NONE, TRUE, FALSE = Value(), Value(None), Value(True), Value(False)

LIBRARY_FILES = {"linux": "lib%s.so", "win32": "%s.dll", "darwin": "lib%s.dylib"}
_MOST, _LONGEST = 48, 100
_FIELD = re.compile(r"%[sd]|\{\w*\}")
_OPERATORS: dict[object, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, whole: item in whole,
    ast.NotIn: lambda item, whole: item not in whole,
    ast.Not: operator.not_,
    ast.Add: operator.add,
    ast.Mod: lambda text, it: _filled(text, it if isinstance(it, tuple) else (it,)),
    ast.Subscript: operator.getitem,
    ast.Slice: slice,
    ast.Tuple: lambda *items: items,
    ast.List: lambda *items: items or ...,  # an empty one is there to be filled
    ast.JoinedStr: lambda *parts: "".join(map(str, parts)),
    ast.FormattedValue: lambda value: value,
    "bool": bool,
    "format": lambda text, *arguments: _filled(text, arguments),
    **{name: getattr(str, name) for name in ("startswith", "endswith", "lower", "upper", "find")},
}


def _filled(text: str, arguments: Sequence[object]) -> str:
    rest = list(reversed(arguments))
    return _FIELD.sub(lambda _: str(rest.pop()), text)


def constant(exact: object, *parts: Value) -> Value:
    """Make a value that is `exact`, and holds all that went into `parts`."""
    if isinstance(exact, str | bytes | tuple) and len(exact) > _LONGEST:
        exact = ...
    is_word = isinstance(exact, str) and " " not in exact
    words: tuple[Any, ...] = (exact,) if is_word else ()
    if not parts:
        return Value(exact, words)
    return Value(
        exact,
        _first([*words, *(word for part in parts for word in part.words)]),
        _first([thing for part in parts for thing in part.things]),
        _first([attempt for part in parts for attempt in part.attempts]),
    )


def _first(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(islice(dict.fromkeys(items), _MOST)) if items else ()


def either(first: Value, second: Value) -> Value:
    return constant(first.exact if first.exact == second.exact else ..., first, second)


def computed(operation: ast.AST | str, operands: Sequence[Value]) -> Value:
    """Apply an operator, or a method of strings, if that and all the operands are known."""
    function = _OPERATORS.get(operation if isinstance(operation, str) else type(operation))
    exact = ...
    if function and all(each.exact is not ... for each in operands):
        with suppress(TypeError, LookupError, ValueError, OverflowError):
            exact = function(*(each.exact for each in operands))
    is_nested = isinstance(exact, tuple) and any(isinstance(item, tuple) for item in exact)
    return constant(... if is_nested else exact, *operands)  # nesting could double without end


def facts(markers: Mapping[str, str]) -> dict[str, Any]:
    """Map what code asks of its interpreter to the answers where `markers` hold."""
    version = (*map(int, markers["python_full_version"].split(".")), "final", 0)
    return {
        "sys.platform": markers["sys_platform"],
        "os.name": markers["os_name"],
        "platform.system": markers["platform_system"],
        "platform.machine": markers["platform_machine"],
        "platform.python_implementation": "CPython",
        "sys.implementation.name": "cpython",
        "sys.version_info": version,
        "sys.version_info.major": version[0],
        "sys.version_info.minor": version[1],
        **dict.fromkeys(["os.environ", "sys.modules"], ()),  # what code looks for there is not
        "sys.maxsize": 2**63 - 1,
        "os.add_dll_directory": markers["os_name"] == "nt",
        **dict.fromkeys(["sys.frozen", "sys._MEIPASS", "sys.pypy_version_info"], False),
        **dict.fromkeys(["typing.TYPE_CHECKING", "typing_extensions.TYPE_CHECKING"], False),
    }
