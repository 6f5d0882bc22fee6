"""Loops. Short constant ones are unrolled; the others stay loops, with their types promoted to a fixed point."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.dialects import limits
from localmath.dialects.scalars import DTYPE_NAMES
from localmath.frontend.errors import refusal, relocate
from localmath.frontend.trace.arrays import Array, private_copy
from localmath.frontend.trace.branches import BREAK, CONTINUE, NEXT, Outcomes, Path, Variables, leave, rejoin, resume
from localmath.frontend.trace.coercions import needs_static
from localmath.frontend.trace.dispatch import dispatched
from localmath.frontend.trace.graph import Node, current, in_stage, needs_memory
from localmath.frontend.trace.kinds import BOOL, INT64, Kind, Scalar, raw, weaken
from localmath.frontend.trace.merge import UNBOUND, UNSET, Invalid, merge, merge_or_invalid
from localmath.frontend.trace.scalars import convert
from localmath.frontend.trace.series import FOREVER, Series, SingleUse, Span, series_of
from localmath.sizes import at_most

SHORT = 32
"""The longest loop that is unrolled by choice."""
SHORT_WITH_EXITS = 8
MOST_COPIES = 1024
"""The most copies of a body that nested loops make by choice."""
MOST_PEELED = 64
"""The most rounds of a `while` that are unrolled."""
_MOST_PASSES = 64

Body = Callable[[Any, Variables], Outcomes]


@dataclasses.dataclass(frozen=True)
class Style:
    """`changing`: names that the body may set. `enter` is told the variables before an item is computed."""

    changing: Collection[str] = ()
    exits: bool = False
    unroll: bool = False
    enter: Callable[[Variables], None] = lambda variables: None


class Stream(SingleUse):
    """Items that are computed one after another, such as those of a generator expression."""

    noun = "a generator"

    def drive(self, variables: Variables, body: Body, style: Style) -> Outcomes:
        """Run a body, which neither breaks nor continues, on each item."""
        return leave(NEXT, variables)


def loop(iterable: Any, variables: Variables, body: Body, style: Style = Style()) -> Outcomes:  # noqa: B008
    """A `for` statement."""
    if isinstance(iterable, Stream):
        iterable.use_up()
        stop = object()

        def step(item: Any, variables: Variables) -> Outcomes:
            return rejoin(rejoin(body(item, variables), CONTINUE), BREAK, stop)

        return rejoin(iterable.drive(variables, step, style), stop)
    series = series_of(iterable)

    def round_(position: Any, variables: Variables) -> Outcomes:
        style.enter(variables)
        return rejoin(body(series.item(position), variables), CONTINUE)

    return rejoin(_run(series, variables, round_, style), BREAK)


def endless(variables: Variables, body: Callable[[Variables], Outcomes], style: Style) -> Outcomes:
    """`while True`, but a `break` is left to the caller.

    Only where something needs its values to be static are its first rounds unrolled, until one may leave.
    """
    builder = current()
    origin, written, ports = builder.origin, builder.written, dict(builder.ports)

    def round_(position: Any, variables: Variables) -> Outcomes:
        return rejoin(body(variables), CONTINUE)

    def rolled(variables: Variables) -> Outcomes:
        builder.origin = origin
        return _Rolled(FOREVER, variables, round_, style).trace()

    if origin not in builder.remedies:
        try:
            return rolled(variables)
        except LocalMathError as error:
            if relocate(error, builder.origin).key == "limit" or needs_memory(error):
                raise
        builder.written, builder.ports = written, ports
    outcomes = leave(NEXT, variables)
    for position in range(MOST_PEELED):
        if list(outcomes) == [NEXT]:
            outcomes = resume(outcomes, functools.partial(round_, position))
    return resume(outcomes, rolled)


@dispatched
def count_up(length: int, action: Callable[[Scalar], None]) -> None:
    """A loop that is never unrolled, and changes only memory."""

    def round_(position: Any, variables: Variables) -> Outcomes:
        action(position)
        return leave(NEXT, variables)

    _Rolled(Span(0, length, length), {}, round_, Style()).trace()


def _run(series: Series, variables: Variables, round_: Body, style: Style) -> Outcomes:
    span = series.span()
    if not span.constant:
        if style.unroll:
            hint = "a list has a static length: loop over these values, or fold them with `sum` or `lm.fold`"
            raise needs_static(span.end if type(span.end) is Scalar else span.begin, "the number of entries", hint)
        return _Rolled(span, variables, round_, style).trace()
    if not in_stage():
        return _unroll(span, variables, round_)
    builder = current()
    short = (
        span.maximum <= (SHORT_WITH_EXITS if style.exits else SHORT) and builder.copies * span.maximum <= MOST_COPIES
    )
    if short or span.maximum <= 1 or style.unroll or not series.uniform or builder.origin in builder.remedies:
        return _unroll(span, variables, round_)
    origin, written, ports = builder.origin, builder.written, dict(builder.ports)
    try:
        return _Rolled(span, variables, round_, style).trace()
    except LocalMathError as error:
        # The counter of a constant loop is static, so whatever a computed counter cannot do deserves a second try.
        relocate(error, builder.origin)
        if error.key == "limit" or needs_memory(error):
            raise
        if span.maximum > limits.UNROLL:
            if error.key == "not_static":
                error.hint += f"; a loop of more than {limits.UNROLL} rounds is not unrolled"
            raise
    builder.origin, builder.written, builder.ports = origin, written, ports
    return _unroll(span, variables, round_)


def _unroll(span: Span, variables: Variables, round_: Body) -> Outcomes:
    outcomes = leave(NEXT, dict(variables))
    if not in_stage():
        for position in range(span.begin, span.end):
            outcomes = resume(outcomes, functools.partial(round_, position))
        return outcomes
    builder = current()
    origin, copies = builder.origin, builder.copies
    builder.copies *= span.maximum
    try:
        for position in range(span.begin, span.end):
            if NEXT not in outcomes:
                break
            builder.spend()
            builder.origin = origin
            if position - span.begin == limits.UNROLL:
                raise refusal("limit", f"this loop must be unrolled, and has more than {limits.UNROLL} rounds")
            outcomes = resume(outcomes, functools.partial(round_, position))
    finally:
        builder.copies = copies
    builder.origin = origin
    return outcomes


class _Rolled:
    """Traces a body again and again, widening what it carries, until a round ends with the types that it began with."""

    def __init__(self, span: Span, variables: Variables, round_: Body, style: Style) -> None:
        if span is not FOREVER and at_most(limits.TRIPS + 1, span.maximum):
            span = span._replace(maximum=limits.UNBOUNDED)
        self.builder = builder = current()
        self.span, self.round = span, round_
        self.scope = builder.new_scope()
        self.carried: list[Node] = []
        self.results: dict[Node, Node] = {}
        self.counter = Node("counter", (), INT64, (span.begin, span.end - 1) if span.constant else None, self.scope)
        ends = [raw(convert(end, INT64)) for end in (span.begin, span.end)]
        self.op = Node("loop", ends, None, (self.scope, self.counter, self.results, span.maximum), builder.scope)
        self.op.origin, self.scope.owner = builder.here(), self.op
        self.op.static = self.counter.static = span.constant
        self.entry, self.variables = dict(variables), dict(variables)
        self.spilled: set[str] = set()
        self.settled = False
        for name in style.changing:
            if type(value := variables.get(name)) is Scalar and not value.cases and value.kind.dtype in DTYPE_NAMES:
                self.variables[name] = weaken(self._carry(value, value, value.kind), value.kind.weak)

    def trace(self) -> Outcomes:
        builder = self.builder
        origin, written, start = builder.origin, builder.written, SingleUse.now()
        self._take_over_check()
        for _ in range(_MOST_PASSES):
            self.scope.nodes, self.scope.known = [], {}
            builder.written = written
            with builder.inside(self.scope):
                outcomes = self.round(Scalar(self.counter, weak=True), dict(self.variables))
            builder.origin = origin
            last = outcomes.get(NEXT)
            if last is None:
                return self._finish(outcomes, written)
            self._widen(last.variables)
            after = frozenset(used for used in last.written if not SingleUse.made_since(used, start))
            if self.settled and (after <= written or at_most(self.span.maximum, 1)):
                return self._finish(outcomes, written | after)
            written |= frozenset() if at_most(self.span.maximum, 1) else after
        raise refusal("type", "the types that this loop carries do not settle")

    def _take_over_check(self) -> None:
        """`law.loop` checks its own bound, so a check of it that has just been made is not needed."""
        check = self.span.check
        self.op.kept = check is not None or self.span is FOREVER
        for node in reversed(self.builder.scope.nodes[-8:]):
            if check is not None and node is check:
                node.kept = False
            if node is check or node.kept or node.op in ("if", "loop"):
                return

    def _carry(self, initial: Any, following: Any, kind: Kind) -> Scalar:
        self.carried.append(Node("carried", [raw(initial), raw(following)], kind.dtype, kind, self.scope))
        return Scalar(self.carried[-1])

    def _widen(self, ends: Variables) -> None:
        def pick(numbers: list[Any], kind: Kind) -> Any:
            initial, now, following = numbers
            node = raw(now)
            if type(node) is Node and node.op == "carried" and node.scope is self.scope and node.data == kind:
                node.args = [raw(initial), raw(following)]
                return now
            self.settled = False
            return self._carry(initial, following, kind)

        self.settled = True
        for node in self.carried:
            node.args = [node.args[0], node]
        for name, now in self.variables.items():
            end = ends.get(name, UNBOUND)
            if isinstance(now, Invalid) or (end is now and now is self.entry[name]):
                continue
            if self._should_spill(name, end):
                self.entry[name] = self.variables[name] = private_copy(self.entry[name])
                self.settled = False
                continue
            new = merge_or_invalid([self.entry[name], now, end], pick, (None, self.scope, self.scope))
            self.settled &= not isinstance(new, Invalid) and (now is not UNSET or new is UNSET)
            self.variables[name] = new

    def _should_spill(self, name: str, end: Any) -> bool:
        """An array that the body writes at computed positions moves to memory once, before the loop."""
        entry = self.entry[name]
        written = isinstance(end, Array) and end.spilled and isinstance(entry, Array) and end.owners == entry.owners
        if not written or name in self.spilled or getattr(entry, "private", False):
            return False
        self.spilled.add(name)
        return True

    def _result(self, numbers: list[Any], kind: Kind) -> Any:
        node = raw(numbers[0])
        if node not in self.results:
            self.results[node] = Node("result", [node], kind.dtype, self.op, self.builder.scope)
        return Scalar(self.results[node])

    def _last(self, numbers: list[Any], kind: Kind) -> Any:
        """What a number was in the last round that ran."""
        return self._result([self._carry(numbers[0], numbers[-1], kind)], kind)

    def _exported(self, value: Any) -> Any:
        return merge_or_invalid([UNSET, value], self._last, (None, self.scope))

    def _finish(self, outcomes: Outcomes, written: frozenset[Any]) -> Outcomes:
        last, after = outcomes.get(NEXT), {}
        scopes = (None, self.scope)
        runs_out = self.span is not FOREVER or list(outcomes) == [NEXT]
        if runs_out and (last is not None or not self.span.constant):
            variables = {name: merge_or_invalid([now], self._result) for name, now in self.variables.items()}
            for name, end in last.variables.items() if last else ():
                if isinstance(variables.get(name, UNBOUND), Invalid):
                    variables[name] = self._exported(end) if self.span.constant else variables.get(name, UNBOUND)
            flag = merge([True, last.flag if last else False], self._last, scopes)
            after[NEXT] = Path(flag, variables, written)
        for way, path in outcomes.items():
            if way != NEXT:
                variables = {name: self._exported(value) for name, value in path.variables.items()}
                if not runs_out and last is not None:  # an earlier round may have set them
                    variables = dict.fromkeys(last.variables, UNBOUND) | variables
                after[way] = Path(merge([False, path.flag], self._last, scopes), variables, path.written)
        if len(outcomes) > 1 or last is None:
            self.op.args = [*self.op.args, raw(convert(last.flag, BOOL)) if last else np.False_]
        self.builder.scope.nodes.append(self.op)
        self.op.data = (self.scope, self.counter, self.carried, self.results, self.span.maximum)
        return {way: self._blamed(path, len(after) == 1) for way, path in after.items()}

    def _blamed(self, path: Path, alone: bool) -> Path:
        for name, value in path.variables.items():
            if isinstance(value, Invalid) and self.span.constant and value is not self.entry.get(name):
                path.variables[name] = dataclasses.replace(value, remedies=value.remedies | {self.op.origin})
        return path._replace(flag=True) if alone else path


def is_long_vector(value: Any) -> bool:
    """Whether it is a gather of numbers that should be looped over, since an array of it would spell out each lane."""
    return isinstance(value, Series) and value.vector_type is not None and len(value) > SHORT


def entries(iterable: Any) -> list[Any]:
    """Every item of something whose length is static."""
    if type(iterable) in (tuple, list) or isinstance(iterable, list):
        return list(iterable)
    found: list[Any] = []
    scope = current().scope if in_stage() else None

    def note(item: Any, variables: Variables) -> Outcomes:
        if scope is not None and current().scope is not scope:
            hint = "a list has a static length: keep every entry, or fold the values with `sum` or `lm.fold`"
            raise refusal("not_static", "a computed condition decides which entries there are", hint=hint)
        found.append(item)
        return leave(NEXT, variables)

    loop(iterable, {}, note, Style(unroll=True))
    return found
