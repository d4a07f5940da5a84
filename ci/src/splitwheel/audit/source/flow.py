"""Follows both sides of a branch, and joins what they assign and need."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from splitwheel.audit.source.values import UNKNOWN, Group, Need, Scope, Value, constant, either

Step = Callable[[], Value | None]
Place = tuple[Scope, str]


@dataclass
class Side:
    """What some code did."""

    needs: dict[Need, None] = field(default_factory=dict)
    replaced: dict[Place, Value | None] = field(default_factory=dict)
    assigned: dict[Place, Value] = field(default_factory=dict)
    result: Value = UNKNOWN

    @property
    def group(self) -> Group:
        return Group(tuple(self.needs))


class Flow:
    """Where an attempt can fail, a value is the one that follows from the failure.

    So the run finds what happens on a system that has nothing, and notes what would avert that.
    """

    def __init__(self) -> None:
        self._side = Side()

    def need(self, need: Need) -> None:
        if not isinstance(need, Group) or need.needs:
            self._side.needs[need] = None

    def assign(self, scope: Scope, name: str, value: Value) -> None:
        self._side.replaced.setdefault((scope, name), scope.names.get(name))
        scope.names[name] = value

    @contextmanager
    def recording(self) -> Iterator[Side]:
        outer, self._side = self._side, Side()
        try:
            yield self._side
        finally:
            self._side = outer

    def aside(self, step: Step) -> Side:
        """Take a step, and undo its assignments."""
        with self.recording() as side:
            side.result = step() or UNKNOWN
        for (scope, name), old in side.replaced.items():
            side.assigned[scope, name] = scope.names.pop(name)
            scope.names.update({name: old} if old else {})
        return side

    def branch(self, test: Value, yes: Step, no: Step = lambda: None) -> Value:
        if test.truth is None:
            return self.join(self.aside(yes), self.aside(no), doubts=test.attempts)
        taken, other = (yes, no) if test.truth else (no, yes)
        if not test.attempts:
            return taken() or UNKNOWN
        lucky = self.aside(other)
        self.need(Group(tuple(lucky.needs), is_sure=False, given=test.attempts))
        return self.fall_back(test.attempts, lucky, self.aside(taken))

    def join(self, first: Side, second: Side, doubts: tuple[Group, ...] = ()) -> Value:
        """Join two sides of which nothing shows which is taken."""
        for side in (first, second):
            unless = doubts if None in side.needs else ()
            self.need(Group(tuple(side.needs), is_sure=False, unless=unless))
        return self._merge(first, second, either)

    def fall_back(self, attempts: tuple[Group, ...], lucky: Side, unlucky: Side) -> Value:
        """Join the side for an attempt that succeeds with the side for all of them failing."""
        self.need(replace(unlucky.group, unless=attempts))
        tried = Value(attempts=attempts)
        return self._merge(lucky, unlucky, lambda won, lost: constant(lost.exact, lost, won, tried))

    def _merge(self, first: Side, second: Side, join: Callable[[Value, Value], Value]) -> Value:
        for place in first.assigned | second.assigned:
            old = place[0].names.get(place[1])
            one, other = (side.assigned.get(place, old) for side in (first, second))
            self.assign(*place, join(one, other) if one and other else one or other or UNKNOWN)
        return join(first.result, second.result)
