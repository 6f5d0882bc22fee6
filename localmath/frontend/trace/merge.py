"""Where values meet: after a branch, between a loop's rounds, or under a computed index."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.frontend.errors import refusal
from localmath.frontend.trace.arrays import Array, List, Window
from localmath.frontend.trace.graph import Scope, blamed, blaming, current, in_stage, spend
from localmath.frontend.trace.kinds import describe, is_number, without_cases
from localmath.frontend.trace.scalars import select
from localmath.frontend.trace.unions import Pick, meet, within_scope
from localmath.frontend.trace.uses import used_as_array

UNSET: Any = type("Unset", (), {"noun": "nothing"})()
"""Stands where no value will be looked at. It meets anything."""


class Composite:
    """A dataclass whose fields meet one by one, except those with `compare=False`."""

    def merge_whole(self, values: Sequence[Any], pick: Pick, scopes: Sequence[Scope | None]) -> Any:
        """One value for this and the others, if they cannot meet field by field; otherwise None."""
        return None


@dataclasses.dataclass(frozen=True)
class Invalid:
    """What a name holds if the paths to it disagree. Only using it is an error."""

    key: str
    message: str
    hint: str | None = None
    remedies: frozenset[Any] = frozenset()

    def error(self, name: str) -> LocalMathError:
        return blaming(refusal(self.key, f"{name} {self.message}", hint=self.hint), self.remedies)


UNBOUND = Invalid("unbound_local", "is set on only some of the paths that lead here")


def parts_of(value: Any) -> Sequence[Any] | None:
    if isinstance(value, tuple | list):
        return tuple(value) if hasattr(value, "_fields") else value  # a record may have its own truth and length
    if isinstance(value, dict):
        return [value[key] for key in sorted(value, key=str)]
    if isinstance(value, Composite):
        return [getattr(value, name) for name in _compared(value)]
    return None


def _compared(value: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(value) if field.compare]


def rebuilt(values: Sequence[Any], parts: Sequence[Any]) -> Any:
    """A container like the first of these, with other parts."""
    model = values[0]
    if isinstance(model, tuple):
        return tuple.__new__(type(model), parts)
    if isinstance(model, list):
        return List(parts, frozenset().union(*(getattr(value, "owners", ()) for value in values)))
    if isinstance(model, dict):
        return model | dict(zip(sorted(model, key=str), parts, strict=True))
    return dataclasses.replace(model, **dict(zip(_compared(model), parts, strict=True)))


def _alike(first: Any, second: Any) -> bool:
    if isinstance(first, list) or isinstance(second, list):
        return isinstance(first, list) and isinstance(second, list) and len(first) == len(second)
    if isinstance(first, dict):
        return isinstance(second, dict) and first.keys() == second.keys()
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and getattr(first, "_fields", None) == getattr(second, "_fields", None)
    return type(first) is type(second)


def merge(values: Sequence[Any], pick: Pick, scopes: Sequence[Scope | None] = ()) -> Any:
    """One value for several of the same structure. Each is converted at the end of its own scope.

    What is the same in all of them, and visible from here, is left as it is, so it stays static if it was.
    """
    spend()
    present = [value for value in values if value is not UNSET]
    first = present[0] if present else UNSET
    if len(present) != 1 and all(value is first for value in present):
        return first
    if all(map(is_number, present)):
        return meet([None if value is UNSET else value for value in values], pick, scopes)
    if all(isinstance(value, Array) and value.shape == first.shape for value in present):
        return _merge_arrays(values, present, pick, scopes)
    composite = next((value for value in present if isinstance(value, Composite)), None)
    if composite is not None and (whole := composite.merge_whole(values, pick, scopes)) is not None:
        return whole
    if (parts := parts_of(first)) is not None and all(_alike(first, value) for value in present):
        if len(present) == 1 and in_stage() and id(first) in current().constants:
            return first
        rows = [[UNSET] * len(parts) if value is UNSET else parts_of(value) or () for value in values]
        merged = [merge(column, pick, scopes) for column in zip(*rows, strict=True)]
        unchanged = len(present) == 1 and all(new is old for new, old in zip(merged, parts, strict=True))
        return first if unchanged else rebuilt(present, merged)
    other = next((value for value in present if not _equal(first, value)), UNSET)
    if other is UNSET:
        return first
    for value, array in itertools.product(present, (each for each in present if isinstance(each, Array))):
        used_as_array(value, array.shape)
    if describe(first) == describe(other) and not isinstance(first, tuple | list | Array):
        hint = "only numbers, and tuples, records and arrays of them, can be chosen while the stage runs"
        raise refusal("not_static", f"is {describe(first)} that is chosen by a computed value", hint=hint)
    other = next((value for value in present if describe(value) != describe(first)), other)
    hint = "give it one shape on every path, such as `np.zeros(3)` for the start of a sum of vectors"
    raise refusal("type", f"is {describe(first)} on one path and {describe(other)} on another", hint=hint)


def _equal(first: Any, second: Any) -> bool:
    plain = isinstance(first, str | range | np.dtype) and type(first) is type(second)
    return first is second or (plain and first == second)


def _merge_arrays(values: Sequence[Any], present: Sequence[Any], pick: Pick, scopes: Sequence[Scope | None]) -> Any:
    first = present[0]
    if len(present) == 1 and isinstance(first, Window) and first.visible:
        return first
    rows = []
    for position, value in enumerate(values):
        with within_scope(scopes, position):
            rows.append([UNSET] * first.size if value is UNSET else value.scalars())
    dtype = np.result_type(*{value.dtype for value in present})
    owners = frozenset().union(*(value.owners for value in present))
    scalars = [without_cases(merge(column, pick, scopes)) for column in zip(*rows, strict=True)]
    merged = Array.of(scalars, first.shape, dtype, owners)
    merged.spilled = any(value.spilled for value in present)
    return merged


def merge_or_invalid(values: Sequence[Any], pick: Pick, scopes: Sequence[Scope | None] = ()) -> Any:
    for value in values:
        if isinstance(value, Invalid):
            return value
    try:
        return merge(values, pick, scopes)
    except LocalMathError as error:
        if error.key == "limit":
            raise
        message = error.message if error.message.startswith("is ") else f"has no common type: {error.message}"
        return Invalid(error.key, message, error.hint, blamed(error))


def valid(value: Any, name: str) -> Any:
    if isinstance(value, Invalid):
        raise value.error(name)
    return value


def selecting(condition: Any) -> Pick:
    return lambda numbers, kind: select(condition, *numbers)


def either(condition: Any, chosen: Any, otherwise: Any) -> Any:
    """One of two values that are both evaluated, in their common type."""
    return valid(merge_or_invalid([chosen, otherwise], selecting(condition)), "the value")
