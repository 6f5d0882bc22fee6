"""Folds of tuples, gathers, samples, groups and generators. They go left to right and skip absent samples."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from localmath.frontend.descriptors import KeyedCollection
from localmath.frontend.errors import refusal
from localmath.frontend.library.arithmetic import apply, choose_extreme
from localmath.frontend.library.creation import as_value, sample_in_array
from localmath.frontend.library.operators import condition, map_numbers, operate
from localmath.frontend.trace.arrays import Array
from localmath.frontend.trace.branches import (
    BREAK,
    NEXT,
    Outcomes,
    Variables,
    arrive,
    branch,
    choose,
    leave,
    weak_truth,
)
from localmath.frontend.trace.cases import by_case
from localmath.frontend.trace.graph import call
from localmath.frontend.trace.kinds import FLOAT64, Kind, is_number, kind_of
from localmath.frontend.trace.loops import Body, Stream, Style, entries, loop
from localmath.frontend.trace.merge import UNSET, either, valid
from localmath.frontend.trace.records import special_method
from localmath.frontend.trace.scalars import check, convert_to, truth
from localmath.frontend.trace.series import Series
from localmath.frontend.trace.symbolic import compared

TOTAL, COUNT, SEEN = "the total", "the count", "whether there is a value"


class Sample(NamedTuple):
    """One lane of a gather. If it is absent, `value` is zero and `endpoint` is -1."""

    value: Any
    present: Any
    exterior: Any
    endpoint: Any

    def __radd__(self, total: Any) -> Any:
        """For Python's own `sum`, in an explicit stage. To a list or a tuple, a sample is a tuple to join."""
        return NotImplemented if isinstance(total, list | tuple) else total + self.value

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise sample_in_array()

    def __bool__(self) -> NoReturn:
        raise refusal("type", "a sample is not a condition", hint="test its `.present` or its `.value`")

    def __eq__(self, other: object) -> Any:
        return compared("equal", self, other)

    def __ne__(self, other: object) -> Any:
        return compared("not_equal", self, other)


class Maybe(NamedTuple):
    """A lane whose value is fetched only if it is present."""

    present: Any
    fetch: Callable[[], Any]


def _run(values: Any, start: Variables, body: Body, exits: bool = False) -> Variables:
    def step(item: Any, now: Variables) -> Outcomes:
        for name, value in now.items():
            valid(value, name)
        if isinstance(item, Sample):
            sample = item
            item = Maybe(sample.present, lambda: sample.value)
        if isinstance(item, Maybe):
            return branch(item.present, lambda: body(item.fetch(), now), lambda: leave(NEXT, now))
        return body(item, now)

    values = values.skipping() if hasattr(values, "skipping") else values
    end = arrive(loop(values, start, step, Style(changing=list(start), exits=exits))[NEXT])
    return {name: valid(value, name) for name, value in end.items()}


def fold(
    values: Any,
    *,
    map: Any = None,
    combine: Any = None,
    init: Any = None,
    finish: Any = None,
    domain: Any = None,
    invalid: Any = "reject",
    empty: Any = None,
) -> Any:
    """`finish(total, count)` of the left fold of `combine(total, map(value))`, from `init`.

    `domain` is a test of a value, or inclusive bounds; `invalid` is "reject", "skip" or a fill for values outside it.
    `empty` is "reject" or the result without values. Without `init` a sum starts at 0, and any other fold at its first
    value.
    """
    for name, policy, words in (("invalid", invalid, ("reject", "skip")), ("empty", empty, ("reject",))):
        if isinstance(policy, str) and policy not in words:
            raise refusal("type", f"`{name}` is {' or '.join(repr(word) for word in words)} or a value", actual=policy)
    if init is None and combine is not None and empty is None:
        empty = "reject"
    start = as_value(init) if init is not None else 0 if combine is None else UNSET

    def accept(value: Any, now: Variables) -> Outcomes:
        total, mapped = now[TOTAL], value if map is None else call(map, value)
        if total is not UNSET:
            first, seen = mapped, start is not UNSET or now[SEEN]
            mapped = choose(seen, lambda: call(combine or operator.add, total, first), lambda: first, TOTAL)
        return leave(NEXT, {TOTAL: mapped, COUNT: apply("add", now[COUNT], 1), SEEN: True})

    def step(value: Any, now: Variables) -> Outcomes:
        if domain is None:
            return accept(value, now)
        inside = _inside(domain, value)
        if not isinstance(invalid, str):
            return accept(either(inside, value, as_value(invalid)), now)
        if invalid == "skip":
            return branch(inside, lambda: accept(value, now), lambda: leave(NEXT, now))
        check(
            inside, "invalid_value", "a value is outside the fold's domain", actual=value if is_number(value) else None
        )
        return accept(value, now)

    end = _run(values, {TOTAL: start, COUNT: 0, SEEN: False}, step)

    def finished() -> Any:
        if end[TOTAL] is UNSET:
            raise refusal("empty_input", "there is nothing to fold", hint="give the fold a result for no values")
        return end[TOTAL] if finish is None else call(finish, end[TOTAL], end[COUNT])

    if isinstance(empty, str):
        check(end[SEEN], "empty_input", "there is nothing to fold")
    if empty is None or isinstance(empty, str):
        return finished()
    return choose(end[SEEN], finished, lambda: as_value(empty), "the fold's result")


def _inside(domain: Any, value: Any) -> Any:
    if not isinstance(domain, tuple | list):
        return condition(call(domain, value))
    if len(domain) != 2:
        raise refusal("type", "a fold's domain is a function, or a pair of inclusive bounds")
    return within(value, *as_value(domain))


def within(value: Any, lowest: Any, highest: Any) -> Any:
    inside: Any = True
    for op, bound in (("greater_equal", lowest), ("less_equal", highest)):
        if bound is not None:
            inside = apply("logical_and", inside, apply(op, value, bound))
    return truth(inside)


def total(values: Any, /, start: Any = 0) -> Any:
    return fold(values, init=start)


def product(values: Any, /, *, start: Any = 1) -> Any:
    return fold(values, combine=operator.mul, init=start)


def as_float(value: Any) -> Any:
    def convert(number: Any) -> Any:
        kind = kind_of(number)
        return convert_to(number, kind if kind.dtype.kind in "fc" else Kind(FLOAT64, kind.weak))

    return map_numbers(functools.partial(by_case, convert), value)


def mean(values: Any) -> Any:
    """The mean, or NaN without values. Integers are averaged in float64."""
    return fold(values, map=as_float, finish=operator.truediv)


def _positive(value: Any) -> Any:
    return every(value.scalars() if isinstance(value := operate("greater", value, 0), Array) else [value])


def _logarithm(value: Any) -> Any:
    return map_numbers(functools.partial(apply, "log"), as_float(value))


def _mean_exponential(logarithms: Any, count: Any) -> Any:
    return map_numbers(functools.partial(apply, "exp"), operate("divide", logarithms, count))


def geometric_mean(values: Any) -> Any:
    """The exponential of the mean logarithm. No values, or one that is not positive, fail the stage."""
    return fold(values, map=_logarithm, finish=_mean_exponential, domain=_positive, empty="reject")


def extreme(op: str, *values: Any, key: Any = None, default: Any = None) -> Any:
    """Python's `min` and `max`. Of two numbers the result is NaN if either is, and -0.0 lies below 0.0."""
    if not values:
        raise refusal("type", f"{op[:3]} takes at least one argument")

    def keyed(value: Any) -> Any:
        return value if key is None else (call(key, value), value)

    def better(best: Any, other: Any) -> Any:
        if key is None and is_number(best) and is_number(other):
            return choose_extreme(op, best, other)
        if key is None and (isinstance(best, Array) or isinstance(other, Array)):
            raise refusal("type", f"{op[:3]} cannot compare arrays", hint=f"use np.{op}, or `v.{op[:3]}()`")
        scores = (other, best) if key is None else (other[0], best[0])
        wins = condition(operate("less" if op == "minimum" else "greater", *scores))
        return choose(wins, lambda: other, lambda: best)

    def unkeyed(best: Any, count: Any) -> Any:
        return best if key is None else best[1]

    return fold(values[0] if len(values) == 1 else values, map=keyed, combine=better, finish=unkeyed, empty=default)


def _find(wanted: bool, values: Any, test: Callable[[Any], Any] = lambda value: value) -> Any:
    def step(value: Any, now: Variables) -> Outcomes:
        arms = (lambda: leave(BREAK, {TOTAL: wanted}), lambda: leave(NEXT, now))
        return branch(condition(test(value)), *(arms if wanted else arms[::-1]))

    return _run(values, {TOTAL: not wanted}, step, exits=True)[TOTAL]


def some(values: Any, /) -> Any:
    return _find(True, values)


def every(values: Any, /) -> Any:
    return _find(False, values)


def contains(values: Any, value: Any) -> Any:
    """Python's `in`."""
    if method := special_method(values, "contains"):
        return condition(call(method, values, value))
    if isinstance(values, KeyedCollection):
        return weak_truth(apply("greater_equal", values.find(value), 0))
    if isinstance(values, range) and is_number(value) and values:
        lowest, highest = sorted((values[0], values[-1]))
        inside = either(apply("greater_equal", value, lowest), apply("less_equal", value, highest), False)
        on_step = apply("equal", apply("remainder", value, abs(values.step)), lowest % abs(values.step))
        return weak_truth(either(inside, on_step, False))
    if isinstance(values, frozenset):
        values = sorted(values, key=repr)
    if isinstance(values, Series | Stream) or hasattr(type(values), "as_series"):
        return _find(True, values, lambda entry: operate("equal", value, entry))
    found: Any = False
    for entry in values.scalars() if isinstance(values, Array) else entries(values):
        found = apply("logical_or", found, condition(operate("equal", value, entry)))
    return found
