"""Evaluates expressions as far as that can be done safely, and notes what they open or import."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from splitwheel.audit.source import syntax, values
from splitwheel.audit.source.flow import Flow
from splitwheel.audit.source.values import (
    FALSE,
    NONE,
    UNKNOWN,
    Function,
    Group,
    Library,
    Need,
    Scope,
    Thing,
    Value,
    constant,
)

_OPENERS = ("CDLL", "PyDLL", "LoadLibrary", "dlopen")
_OF_THE_PROCESS: set[Thing] = {"os.environ", "sys.modules"}
_FILLERS = ("append", "extend", "insert", "add", "update", "remove", "pop")


class Expressions(Flow, ABC):
    def __init__(self, facts: Mapping[str, Any]) -> None:
        super().__init__()
        self.modules: dict[str, Scope] = {}
        self.changes_the_search = False  # so it may import what no wheel has at that name
        self.facts = facts

    @abstractmethod
    def load(self, module: str) -> None:
        """Import a module."""

    @abstractmethod
    def enter(self, function: Function, given: Sequence[Value], named: dict[str, Value]) -> Value:
        """Call one of the wheel's functions."""

    def evaluate(self, node: ast.expr, scope: Scope) -> Value:
        def part(child: ast.expr | None) -> Value:
            return self.evaluate(child, scope) if child else NONE

        match node:
            case ast.Constant(exact):
                return constant(exact)
            case ast.Name(name):
                return scope.home_of(name).names.get(name) or Value(things=(f".{name}",))
            case ast.Attribute(owner, name):
                return self._attribute(part(owner), name)
            case ast.Call():
                return self._call(node, scope)
            case ast.IfExp(test, yes, no):
                return self.branch(part(test), partial(part, yes), partial(part, no))
            case ast.BoolOp(operator, [first, *others]):
                left, is_or = part(first), isinstance(operator, ast.Or)
                rest = partial(part, ast.BoolOp(operator, others) if others[1:] else others[0])
                decided = left if left.truth == is_or else left._replace(exact=is_or)
                sides = (lambda: decided, rest)
                return self.branch(left, *(sides if is_or else reversed(sides)))
            case ast.Compare(left, [comparison], [right]):
                return values.computed(comparison, [part(left), part(right)])
            case ast.BinOp(left, operation, right):
                return values.computed(operation, [part(left), part(right)])
            case ast.UnaryOp(sign, operand):
                return values.computed(sign, [part(operand)])
            case ast.Slice(lower, upper, step):
                return values.computed(node, [part(lower), part(upper), part(step)])
            case ast.NamedExpr(target, value):
                self.bind(target, result := part(value), scope)
                return result
            case ast.Yield(value) | ast.YieldFrom(value):
                earlier = scope.names.get("yield", UNKNOWN)
                self.assign(scope, "yield", constant(..., earlier, part(value)))
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                inner = Scope(scope.package, scope)
                for loop in loops:
                    self.bind(loop.target, constant(..., self.evaluate(loop.iter, inner)), inner)
                return self.branch(UNKNOWN, partial(self.evaluate, item, inner))
            case ast.Lambda() | ast.DictComp() | ast.SetComp():
                pass
            case _:
                children = (it for it in ast.iter_child_nodes(node) if isinstance(it, ast.expr))
                return values.computed(node, list(map(part, children)))
        return UNKNOWN

    def bind(self, target: ast.expr | None, value: Value, scope: Scope) -> None:
        match target:
            case ast.Name(name):
                outer = scope.parent if name in scope.shared else None
                self.assign(outer.home_of(name) if outer else scope, name, value)
            case ast.Attribute(owner, name):
                for thing in self.evaluate(owner, scope).things:
                    if home := self._scope_of(thing):
                        self.assign(home, name, value)
                    elif isinstance(thing, str):  # it mends another package
                        self.facts = {**self.facts, f"{thing}.{name}": ...}
            case ast.Tuple(items) | ast.List(items):
                for item in items:
                    self.bind(item, value._replace(exact=...), scope)
            case ast.Subscript(whole):
                self._fill(whole, value, scope)

    def _fill(self, whole: ast.expr, value: Value, scope: Scope) -> None:
        old = self.evaluate(whole, scope)
        self.changes_the_search |= "sys.modules" in old.things
        if isinstance(whole, ast.Name):
            self.bind(whole, constant(..., old, value), scope.home_of(whole.id))
        elif isinstance(whole, ast.Attribute) and not _OF_THE_PROCESS.intersection(old.things):
            self.bind(whole, constant(..., old, value), scope)

    def _scope_of(self, thing: Thing) -> Scope | None:
        if isinstance(thing, str):
            return self.modules.get(thing)
        return thing if isinstance(thing, Scope) else None

    def member(self, thing: Thing, name: str) -> Value:
        if (home := self._scope_of(thing)) and (found := home.names.get(name)):
            if home is thing and found.things:
                bound = (
                    it._replace(instance=home) if isinstance(it, Function) and it.is_method else it
                    for it in found.things
                )
                return found._replace(things=tuple(bound))
            return found
        if not isinstance(thing, str) or thing.count(".") > 8:
            return UNKNOWN
        dotted = f"{thing}.{name}"
        self.changes_the_search |= dotted in ("sys.path", "sys.meta_path", "site.addsitedir")
        return constant(self.facts.get(dotted, ...))._replace(things=(dotted,))

    def _attribute(self, owner: Value, name: str) -> Value:
        if owner.exact is None and owner.attempts:  # it is used though it could not be opened
            self.need(Group((None,), unless=owner.attempts))
        found = [self.member(thing, name) for thing in owner.things]
        if len(found) != 1 or found[0] is UNKNOWN:
            return constant(..., owner._replace(things=()), *found)
        thing = owner.things[0]
        is_foreign = isinstance(thing, str) and thing not in self.modules and thing[0] != "."
        if is_foreign and not owner.attempts and f"{thing}.{name}" not in self.facts:
            self.need(f"{thing}.{name}")
        return found[0]

    def _call(self, node: ast.Call, scope: Scope) -> Value:
        given = [self.evaluate(each, scope) for each in node.args]
        named = {each.arg or "*": self.evaluate(each.value, scope) for each in node.keywords}
        if any(isinstance(each, ast.Starred) for each in node.args):
            given, named["*"] = [], constant(..., *given)
        method, owner = "", UNKNOWN
        if isinstance(node.func, ast.Attribute):
            method, owner = node.func.attr, self.evaluate(node.func.value, scope)
            if isinstance(owner.exact, str):
                return values.computed(method, [owner, *given])
            callee = self._attribute(owner, method)
            if method in _FILLERS and not callee.things:
                self._fill(node.func.value, constant(..., *given), scope)
        else:
            callee = self.evaluate(node.func, scope)
        steps = [partial(self._apply, it, given, named, scope) for it in callee.things[:4]]
        if len(steps) > 1:
            return constant(..., *(self.branch(UNKNOWN, step) for step in steps))
        return steps[0]() if steps else self._foreign(f".{method}", given, named, scope, callee)

    def _apply(
        self, thing: Thing, given: list[Value], named: dict[str, Value], scope: Scope
    ) -> Value:
        if isinstance(thing, Function):
            return self.enter(thing, given, dict(named))
        if isinstance(thing, str):
            return self._foreign(thing, given, named, scope)
        if not thing.is_class:
            return UNKNOWN
        instance = Scope(thing.package, names=dict(thing.names))
        for constructor in self.member(instance, "__init__").things:
            if isinstance(constructor, Function):
                self.enter(constructor, given, dict(named))
        return constant(..., *given, *named.values())._replace(things=(instance,))

    def _foreign(
        self,
        dotted: str,
        given: list[Value],
        named: dict[str, Value],
        scope: Scope,
        owner: Value = UNKNOWN,
    ) -> Value:
        """Call what is not the wheel's. The result holds all the words that went in."""
        name = dotted.rpartition(".")[2]
        first, second, *_ = *given, *named.values(), NONE, NONE
        whole = constant(..., owner, *given, *named.values())._replace(things=())
        if dotted in self.facts:
            return constant(self.facts[dotted])
        if name in _OPENERS or dotted.endswith("ctypeslib.load_library"):
            is_elsewhere = "windll" in dotted and self.facts["os.name"] != "nt"
            if not is_elsewhere and (first.exact is not None or first.attempts):  # None is Python
                self.need(Library(first.words))
            return UNKNOWN
        if name == "find_library":
            words = [first.exact] if isinstance(first.exact, str) else first.words
            pattern = values.LIBRARY_FILES.get(self.facts["sys.platform"], "%s")
            files = tuple(word if ".so" in word else pattern % word for word in words)
            return _probe(None, Library(files), files)
        if name in ("exists", "isfile", "is_file") and any(".so" in it for it in whole.words):
            return _probe(False, Library(whole.words))
        if name == "find_spec" and isinstance(first.exact, str):
            return _probe(None, first.exact)
        is_absolute = name == "__import__" and not given[4:] and "level" not in named
        if (is_absolute or name == "import_module") and isinstance(first.exact, str):
            level = len(first.exact) - len(first.exact.lstrip("."))
            package = second.exact if isinstance(second.exact, str) else scope.package
            self.load(module := syntax.absolute(first.exact[level:], level, package))
            return Value(things=(module,)) if name == "import_module" else UNKNOWN
        if dotted in ("os.getenv", "os.environ.get") and first.exact not in ("PATH", "HOME"):
            return second  # a plain container sets no others
        if dotted in (".getattr", ".hasattr") and isinstance(second.exact, str):
            found = [self.member(thing, second.exact) for thing in first.things]
            if any(each.exact is False and each.things for each in found):  # such as sys.frozen
                return FALSE
            return constant(..., *found) if name == "getattr" else UNKNOWN
        if dotted == "sys.exit":
            self.need(None)
        return values.computed("bool", [first]) if dotted == ".bool" else whole


def _probe(exact: object, need: Need, words: tuple[str, ...] = ()) -> Value:
    """Make the answer of a function that looks for something, and does not find it."""
    return Value(exact, words, attempts=(Group((need,)),))
