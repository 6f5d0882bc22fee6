"""Python's functions on iterables."""

from __future__ import annotations

import enum
import operator
from collections.abc import Iterator
from typing import Any

from localmath.frontend.errors import refusal
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.creation import as_value, make_array, require_array
from localmath.frontend.library.folds import fold
from localmath.frontend.library.operators import condition, operate, single_condition
from localmath.frontend.trace import loops
from localmath.frontend.trace.arrays import Array, List, require_length
from localmath.frontend.trace.branches import (
    BREAK,
    NEXT,
    RESULT,
    Outcomes,
    Variables,
    arrive,
    branch,
    choose,
    leave,
    rejoin,
    resume,
)
from localmath.frontend.trace.coercions import as_index, static_integer
from localmath.frontend.trace.dispatch import dispatched
from localmath.frontend.trace.graph import call
from localmath.frontend.trace.kinds import Scalar, describe
from localmath.frontend.trace.loops import Body, Stream, Style, entries
from localmath.frontend.trace.merge import UNSET, either, valid
from localmath.frontend.trace.records import special_method
from localmath.frontend.trace.scalars import check
from localmath.frontend.trace.series import Counter, Reversed, Series, Zipped, series_of, span
from localmath.frontend.trace.uses import used_as_array


def length(values: Any, /) -> Any:
    if method := special_method(values, "len"):
        return call(method, values)
    if isinstance(values, tuple | list | Array | str | dict | frozenset | enum.EnumType):
        return len(values)
    if not (isinstance(values, Series | range) or hasattr(type(values), "as_series")) or isinstance(values, Zipped):
        used_as_array(values)
        hint = "a space has `.size`, and a collection `lm.count(c)`"
        raise refusal("type", f"{describe(values)} has no length", hint=hint)
    return series_of(values).length()


def _indexable(values: Any) -> Series:
    return series_of(tuple(entries(values)) if isinstance(values, Stream) else values)


def zip_(*iterables: Any, strict: Any = False) -> Any:
    parts = tuple(map(_indexable, iterables))
    for part in parts[1:] if strict is True else ():
        equal = apply("equal", parts[0].length(), part.length())
        if equal is False:
            raise refusal(
                "type", "the arguments of zip differ in length", expected=parts[0].length(), actual=part.length()
            )
        check(equal, "assertion", "the arguments of zip differ in length")
    return Zipped(parts)


class _Counted(Stream):
    def __init__(self, source: Stream, start: Any) -> None:
        super().__init__()
        self.source, self.start = source, start

    def drive(self, variables: Variables, body: Body, style: Style) -> Outcomes:
        name = f"count {self.made}"

        def step(item: Any, now: Variables) -> Outcomes:
            count = now[name]
            return resume(body((count, item), dict(now)), lambda end: leave(NEXT, end | {name: apply("add", count, 1)}))

        return loops.loop(self.source, variables | {name: self.start}, step, style)


def enumerate_(iterable: Any, start: Any = 0) -> Any:
    start = as_index(start, "the start of enumerate")
    return _Counted(iterable, start) if isinstance(iterable, Stream) else Zipped((series_of(iterable),), start)


def reversed_(values: Any, /) -> Any:
    return values[::-1] if isinstance(values, range) else Reversed(series_of(values))


class Mapped(Stream):
    """`map`, or with `keeps` `filter`."""

    def __init__(self, function: Any, source: Any, keeps: bool = False) -> None:
        super().__init__()
        self.function, self.source, self.keeps = function, source, keeps

    def drive(self, variables: Variables, body: Body, style: Style) -> Outcomes:
        def step(item: Any, now: Variables) -> Outcomes:
            style.enter(now)
            if not self.keeps:
                return body(call(self.function, *item), now)
            test = condition(item if self.function is None else call(self.function, item))
            return branch(test, lambda: body(item, dict(now)), lambda: leave(NEXT, now))

        return loops.loop(self.source, variables, step, style)


def map_(function: Any, first: Any, /, *others: Any) -> Any:
    if isinstance(first, Stream) and not others:
        return Mapped(lambda _, item: call(function, item), enumerate_(first))
    return Mapped(function, zip_(first, *others))


def filter_(function: Any, values: Any, /) -> Any:
    return Mapped(function, values, keeps=True)


class _Nested(Stream):
    """`itertools.product`: one loop inside another."""

    def __init__(self, factors: tuple[Any, ...]) -> None:
        super().__init__()
        self.factors = factors

    def drive(self, variables: Variables, body: Body, style: Style, chosen: tuple[Any, ...] = ()) -> Outcomes:
        if len(chosen) == len(self.factors):
            return body(chosen, variables)
        factor = self.factors[len(chosen)]
        return loops.loop(factor, variables, lambda item, now: self.drive(now, body, style, (*chosen, item)), style)


def product(*iterables: Any, repeat: Any = 1) -> Any:
    factors = tuple(tuple(entries(part)) if isinstance(part, Stream | Zipped) else part for part in iterables)
    times = static_integer(repeat, "`repeat`")
    require_length(max(len(factors), 1) * times)
    return _Nested(factors * times)


def ndindex(*shape: Any) -> Any:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _Nested(tuple(span(as_index(extent, "a shape")) for extent in extents))


def loop(values: Any, body: Any, init: Any = None, *, until: Any = None) -> Any:
    """A `for` loop: `state = body(state, value)` for each value, from `init`. It ends once `until(state)` is true."""

    def step(item: Any, now: Variables) -> Outcomes:
        state = valid(now[RESULT], "the loop's state")
        after = {RESULT: item if state is UNSET else call(body, state, item)}
        done = until is not None and single_condition(call(until, after[RESULT]))
        return branch(done, lambda: leave(BREAK, after), lambda: leave(NEXT, after))

    style = Style(changing=[RESULT], exits=until is not None)
    return valid(arrive(loops.loop(values, {RESULT: as_value(init)}, step, style)[NEXT])[RESULT], "the loop's state")


def while_loop(test: Any, body: Any, init: Any) -> Any:
    """A `while` loop: `state = body(state)` for as long as `test(state)` is true, from `init`."""

    def step(now: Variables) -> Outcomes:
        state = valid(now[RESULT], "the loop's state")
        holds = single_condition(call(test, state))
        return branch(holds, lambda: leave(NEXT, {RESULT: call(body, state)}), lambda: leave(BREAK, now))

    outcomes = loops.endless({RESULT: as_value(init)}, step, Style(changing=[RESULT]))
    return valid(arrive(rejoin(outcomes, BREAK)[NEXT])[RESULT], "the loop's state")


def count(start: Any = 0, step: Any = 1) -> Any:
    """`itertools.count`."""
    return Counter(as_index(start, "the start of a count"), as_index(step, "the step of a count"))


def reduce(function: Any, values: Any, initial: Any = UNSET, /) -> Any:
    return fold(values, combine=function) if initial is UNSET else loop(values, function, initial)


def first(values: Any, default: Any = UNSET, /) -> Any:
    """`next` of a generator."""
    if not isinstance(values, Stream):
        raise refusal("type", "next takes a generator expression", actual=describe(values))
    start = {RESULT: default, "found": False}
    end = arrive(
        loops.loop(values, start, lambda item, _: leave(BREAK, {RESULT: item, "found": True}), Style(exits=True))[NEXT]
    )
    if end[RESULT] is UNSET:
        raise refusal("empty_input", "the generator is empty", hint="give `next` a default")
    check(default is not UNSET or end["found"], "empty_input", "the generator is empty")
    return valid(end[RESULT], "the first value")


def sorted_(values: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    """A stable insertion sort, as a network of selects."""
    rows = [(value if key is None else call(key, value), value) for value in entries(values)]
    op = "greater" if static_integer(apply("multiply", condition(reverse), 1), "`reverse`") else "less"
    for end in range(1, len(rows)):
        for place in range(end, 0, -1):
            left, right = rows[place - 1 : place + 1]
            swap = condition(operate(op, right[0], left[0]))
            if swap is False:
                break
            pair = either(swap, (right, left), (left, right)) if type(swap) is Scalar else (right, left)
            rows[place - 1 : place + 1] = pair
    return List(value for _, value in rows)


def _ranked(a: Any) -> list[tuple[Any, int]]:
    """A vector's entries with their positions, in NumPy's order, where NaN comes last."""
    array = require_array(a)
    if len(array.shape) != 1:
        raise refusal("type", "only a vector is sorted", actual=describe(array))
    return [row[1:] for row in sorted_([(apply("isnan", x), x, k) for k, x in enumerate(array.scalars())])]


def sort(a: Any, *, kind: Any = None) -> Any:
    return make_array([value for value, _ in _ranked(a)], require_array(a).dtype)


def argsort(a: Any, *, kind: Any = None) -> Any:
    """It is stable, whatever the `kind`."""
    return make_array([position for _, position in _ranked(a)], int)


def accumulate(iterable: Any, func: Any = operator.add, *, initial: Any = None) -> Any:
    totals = [] if initial is None else [initial]
    for value in entries(iterable):
        totals.append(call(func, totals[-1], value) if totals else value)
    return tuple(totals)


def chain(*iterables: Any) -> Any:
    return fold(tuple(tuple(entries(part)) for part in iterables), init=())


def cond(test: Any, then: Any, otherwise: Any = None) -> Any:
    """`then()` if the condition holds, else `otherwise()`. Only the one that runs can fail the stage."""
    return choose(single_condition(test), lambda: call(then), lambda: None if otherwise is None else call(otherwise))


@dispatched
def iterate(series: Series) -> Iterator[Any]:
    """Python's own `for`, in an explicit stage."""
    len(series)  # refuses a computed length
    return iter(entries(series))
