"""Follows the statements that an import runs, and the calls that they make within the wheel."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from splitwheel.audit.source import classes, syntax
from splitwheel.audit.source.expressions import Expressions
from splitwheel.audit.source.values import (
    FALSE,
    NONE,
    TRUE,
    UNKNOWN,
    Function,
    Group,
    Scope,
    Value,
    constant,
)

# A module's source and its package, or None if the wheel has no such source.
Reader = Callable[[str], tuple[bytes, str] | None]

_MOST_STATEMENTS, _MOST_CALLS = 100_000, 24  # in all, and of one function
_MOST_ROUNDS, _LONGEST_LOOP = 1000, 16  # beyond these a loop is taken once, for any item
_UNRELATED = re.compile(r"(\W*(Key|Attribute|Name|Type|Value|Index|Lookup|Unicode\w*)Error\W*)+")
# Each is kept among the names, so that it is joined after a branch as any other value is.
_EXITS = dict.fromkeys(("return", "break", "continue"), FALSE)
_RESULT = "the result"


class DryRun(Expressions):
    def __init__(self, read: Reader, facts: Mapping[str, Any]) -> None:
        super().__init__(facts)
        self.needs: dict[str, Group] = {}  # of each module that was reached
        self.mentioned: set[str] = set()  # what those import anywhere, in functions too
        self._read, self._statements, self._rounds = read, 0, 0
        self._calls: Counter[str] = Counter()

    def load(self, module: str) -> None:
        self.need(module)
        parent = module.rpartition(".")[0]
        if module not in self.modules and parent:
            with self.recording():
                self.load(parent)
        if module in self.modules or not (found := self._read(module)):
            return
        scope = self.modules[module] = Scope(found[1])
        scope.names = _EXITS | {"__name__": constant(module), "__package__": constant(found[1])}
        with self.recording() as side:
            for text, body in syntax.pieces(found[0]):
                scope.lines = text.split("\n")
                self.mentioned.update(syntax.imported_anywhere(body or [], scope.package))
                self._block([ast.Raise()] if body is None else body, scope)
        self.needs[module], scope.lines = side.group, ()

    def enter(self, function: Function, given: Sequence[Value], named: dict[str, Value]) -> Value:
        text, home = function.text, function.scope
        self._calls[text] += 1
        is_spent = self._calls[text] > _MOST_CALLS or self._statements > _MOST_STATEMENTS
        if is_spent or not (node := _definition(text)):
            return constant(..., *given)._replace(things=())
        scope = Scope(home.package, home, f"\n{text}".split("\n"), names=dict(_EXITS))
        positional, keywords = [*node.args.posonlyargs, *node.args.args], node.args.kwonlyargs
        names = [each.arg for each in (*positional, *keywords)]
        defaults = [*node.args.defaults, *node.args.kw_defaults]
        for name, default in zip(reversed(names), reversed(defaults), strict=False):
            scope.names[name] = self.evaluate(default, home) if default else UNKNOWN
        if function.instance:
            given = [Value(things=(function.instance,)), *given]
        for rest in filter(None, (node.args.vararg, node.args.kwarg)):
            scope.names[rest.arg] = constant(..., *given[len(positional) :], *named.values())
        if unpacked := named.pop("*", None):  # which parameters it fills is not known
            scope.names |= dict.fromkeys(names, unpacked)
        scope.names |= dict(zip(names[: len(positional)], given, strict=False)) | named
        scope.names = dict.fromkeys(names, UNKNOWN) | scope.names
        self._block([*node.body, ast.Return(None)], scope)
        result = scope.names.get(_RESULT, UNKNOWN)
        return constant(..., scope.names["yield"]) if "yield" in scope.names else result

    def _block(self, body: Sequence[ast.stmt], scope: Scope) -> None:
        for number, node in enumerate(body):
            if any(scope.names[name] is not FALSE for name in _EXITS):
                self._unless_left(scope, partial(self._block, body[number:], scope))
                return
            self._statements += 1
            with suppress(RecursionError):
                self._statement(node, scope)
            if isinstance(node, ast.Raise):
                return

    def _unless_left(self, scope: Scope, step: Callable[[], None]) -> None:
        exits = [scope.names[name] for name in _EXITS]
        truths = {each.truth for each in exits}

        def go_on() -> None:
            for name in _EXITS:
                self.assign(scope, name, FALSE)
            step()

        has_left = True if True in truths else ... if None in truths else False
        self.branch(constant(has_left, *exits), lambda: None, go_on)

    def _statement(self, node: ast.stmt, scope: Scope) -> None:
        match node:
            case ast.Import() | ast.ImportFrom():
                self._import(node, scope)
            case ast.FunctionDef():
                self._function(node, scope)
            case ast.ClassDef():
                self._class(node, scope)
            case ast.Assign(targets, value):
                result = self.evaluate(value, scope)
                for target in targets:
                    self.bind(target, result, scope)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.bind(target, self.evaluate(value, scope), scope)
            case ast.AugAssign(target, operator, value):
                self.bind(target, self.evaluate(ast.BinOp(target, operator, value), scope), scope)
            case ast.Expr(value):
                self.evaluate(value, scope)
            case ast.Global(names) | ast.Nonlocal(names):
                scope.shared.update(names)
            case ast.If(test, body, orelse):
                sides = (partial(self._block, side, scope) for side in (body, orelse))
                self.branch(self.evaluate(test, scope), *sides)
            case ast.Assert(test):
                self.branch(self.evaluate(test, scope), lambda: None, lambda: self.need(None))
            case ast.Raise():
                self.need(None)
            case ast.Return(value):
                self.assign(scope, _RESULT, self.evaluate(value, scope) if value else NONE)
                self.assign(scope, "return", TRUE)
            case ast.Break() | ast.Continue():
                self.assign(scope, type(node).__name__.lower(), TRUE)
            case ast.For() | ast.While():
                self._loop(node, scope)
            case ast.Try():
                self._try(node, scope)
            case ast.With([item, *_], body) if "suppress" in ast.dump(item):
                self._try(ast.Try(body, [ast.ExceptHandler(None, None, [])], [], []), scope)
            case ast.With(items, body):
                for item in items:
                    self.bind(item.optional_vars, self.evaluate(item.context_expr, scope), scope)
                self._block(body, scope)
            case ast.Match(_, cases):
                for case in cases:
                    self.branch(UNKNOWN, partial(self._block, case.body, scope))

    def _import(self, node: ast.Import | ast.ImportFrom, scope: Scope) -> None:
        for alias in node.names:
            name = alias.name
            if isinstance(node, ast.Import):
                self.load(name)
                name = name if alias.asname else name.partition(".")[0]
                self.bind(ast.Name(alias.asname or name), Value(things=(name,)), scope)
                continue
            self.load(home := syntax.absolute(node.module, node.level, scope.package))
            names = self.modules[home].names if home in self.modules else {}
            if name == "*":
                for each in [each for each in names if each not in _EXITS and each[0] != "_"]:
                    self.assign(scope, each, names[each])
                continue
            if name not in names:
                self.load(f"{home}.{name}")
            self.bind(ast.Name(alias.asname or name), self.member(home, name), scope)

    def _function(self, node: ast.FunctionDef, scope: Scope) -> None:
        at_once: list[ast.expr | None] = [*node.args.defaults]
        if "annotations" not in scope.home_of("annotations").names:  # from __future__
            at_once += [node.returns, *(each.annotation for each in node.args.args)]
        for each in at_once:
            if isinstance(each, ast.Attribute | ast.Subscript):
                self.evaluate(each, scope)
        text = "\n".join(scope.lines[node.lineno - 1 : node.end_lineno])
        is_static = any(getattr(each, "id", "") == "staticmethod" for each in node.decorator_list)
        home = (scope.is_class and scope.parent) or scope
        function = Function(text, home, scope.is_class and not is_static)
        self.assign(scope, node.name, Value(things=(function,)))

    def _class(self, node: ast.ClassDef, scope: Scope) -> None:
        inner = Scope(scope.package, scope, scope.lines, is_class=True)
        bases = constant(..., *(self.evaluate(base, scope) for base in reversed(node.bases)))
        for base in bases.things:
            inner.names |= base.names if isinstance(base, Scope) else {}
        inner.names |= _EXITS
        self._block(node.body, inner)
        inner.lines = ()
        if any("Enum" in str(base) for base in bases.things if isinstance(base, str)):
            inner.names = dict.fromkeys(inner.names, UNKNOWN)  # a member is not its value
        if classes.is_refused(node, bases.things, inner, self.facts["sys.version_info"]):
            self.need(None)
        self.assign(scope, node.name, Value(things=(inner,)))

    def _loop(self, node: ast.For | ast.While, scope: Scope) -> None:
        whole = self.evaluate(node.iter if isinstance(node, ast.For) else node.test, scope)

        def one_round(item: Value) -> None:
            self.bind(getattr(node, "target", None), item, scope)
            self._block(node.body, scope)
            self.assign(scope, "continue", FALSE)

        items = whole.exact if isinstance(whole.exact, tuple) else ()
        if 0 < len(items) <= _LONGEST_LOOP and self._rounds < _MOST_ROUNDS:
            self._rounds += len(items)
            for item in items:
                self._unless_left(scope, partial(one_round, constant(item)))
        else:  # it runs as often as something was found, if that is what it goes through
            test = whole if whole.attempts and not whole.truth else UNKNOWN
            self.branch(test, partial(one_round, whole._replace(exact=...)))
        self._block(node.orelse, scope)
        self.assign(scope, "break", FALSE)

    def _try(self, node: ast.Try, scope: Scope) -> None:
        body = partial(self._block, [*node.body, *node.orelse], scope)
        related = [handler for handler in node.handlers if _may_catch_a_lack(handler)]
        handler = next(iter(related or node.handlers), None)
        if not handler or any(isinstance(each, ast.Raise) for each in handler.body):
            body()
        else:
            tried, caught = self.aside(body), self.aside(partial(self._block, handler.body, scope))
            if tried.needs and related:
                self.fall_back((tried.group,), tried, caught)
            else:
                self.join(tried, caught)
        self._block(node.finalbody, scope)


def _may_catch_a_lack(handler: ast.ExceptHandler) -> bool:
    return not (handler.type and _UNRELATED.fullmatch(ast.unparse(handler.type)))


@lru_cache(maxsize=256)
def _definition(text: str) -> ast.FunctionDef | None:
    match syntax.parse(f"if 1:\n{text}" if text[:1].isspace() else f"\n{text}"):
        case [ast.If(body=[ast.FunctionDef() as node])] | [ast.FunctionDef() as node]:
            return node
    return None
