"""What a stage says of its derivatives: `lm.stop_gradient` and `lm.custom_derivative`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from localmath.dialects.scalars import COMPOUND_NAMES
from localmath.frontend.descriptors import Descriptor, Parameter
from localmath.frontend.errors import brief, refusal
from localmath.frontend.library.operators import map_numbers
from localmath.frontend.trace.arrays import Array, List
from localmath.frontend.trace.cases import by_case
from localmath.frontend.trace.graph import call, in_stage
from localmath.frontend.trace.kinds import describe, from_parts, is_number, kind_of, parts_in, weaken
from localmath.frontend.trace.scalars import convert, marked_select


def stop_gradient(x: Any) -> Any:
    """The same number, array or tuple, through which no derivative passes."""
    return _each(lambda part, _: _derived(part, part.dtype.type(0)), x, x) if in_stage() else x


def custom_derivative(rule: Callable[[tuple[Any, ...], tuple[Any, ...]], Any]) -> Callable[[Any], Callable[..., Any]]:
    """Decorates a helper. `rule(arguments, tangents)` gives its result's tangent, and is linear in the tangents."""
    return lambda helper: functools.partial(_with_rule, helper, rule)


def _with_rule(helper: Any, rule: Any, /, *arguments: Any) -> Any:
    if not in_stage():
        return helper(*arguments)
    held = _each(lambda part, _: marked_select("held", np.True_, part, part), arguments, arguments)
    # Zeros that have the arguments' derivatives: so a linear rule's derivative is the rule itself, in either mode.
    directions = _each(lambda part, _: _derived(part.dtype.type(0), part), arguments, arguments)
    return with_derivative_of(call(helper, *held), call(rule, held, directions))


def with_derivative_of(value: Any, like: Any) -> Any:
    return _each(_derived, value, like)


def _derived(value: Any, like: Any) -> Any:
    return marked_select("last", np.True_, value, like)


def _each(function: Callable[[Any, Any], Any], value: Any, other: Any) -> Any:
    """Of each float in a value, with the one at its place in another."""
    if isinstance(value, tuple | list | List):
        if not isinstance(other, tuple | list | List) or len(other) != len(value):
            raise refusal("type", "the rule's result is not like the helper's", expected=describe(value))
        parts = [_each(function, *pair) for pair in zip(value, other, strict=True)]
        return type(value)(*parts) if hasattr(value, "_fields") else type(value)(parts)
    if is_number(value) or isinstance(value, Array | np.ndarray | Parameter):
        return map_numbers(functools.partial(by_case, functools.partial(_on_floats, function)), value, other)
    if value is None or callable(value) or isinstance(value, str | Descriptor):
        return value
    raise refusal("type", "this takes numbers, arrays and tuples of them", actual=brief(value), hint="pass the members")


def _on_floats(function: Callable[[Any, Any], Any], number: Any, other: Any) -> Any:
    kind = kind_of(number)
    if kind.dtype.kind not in "fc":
        return number
    parts = [*map(function, *(parts_in(convert(each, kind.dtype)) for each in (number, other)))]
    return weaken(from_parts(kind.dtype, parts) if kind.dtype in COMPOUND_NAMES else parts[0], kind.weak)
