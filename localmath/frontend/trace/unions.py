"""Where numbers of different types meet.

Promotion gives them one type. Where that could change a value, or make later arithmetic wrap where Python's does not,
the result is a union: a `Scalar` in a type that holds them all, whose `cases` say what Python has on each path. Cases
that nothing asks for are dead code.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from localmath.dialects.scalars import COMPOUND_NAMES
from localmath.frontend.trace.graph import Scope, current
from localmath.frontend.trace.kinds import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    INT64,
    NARROW_FLOATS,
    UINT64,
    WEAK_BOOL,
    WEAK_COMPLEX,
    WEAK_FLOAT,
    WEAK_INT,
    Case,
    Kind,
    Scalar,
    cases_of,
    constants_in,
    fits,
    from_parts,
    is_float,
    is_union,
    kind_of,
    part_dtype,
    parts_in,
    promote,
    promote_kinds,
    raw,
    same_number,
    surely_fits,
    weaken,
    without_cases,
)
from localmath.frontend.trace.scalars import convert, primitive, select

Pick = Callable[[list[Any], Kind], Any]
"""Makes one number from those that meet, which are already converted to their common type."""

Scopes = Sequence[Scope | None]


def within_scope(scopes: Scopes, path: int) -> Any:
    return current().inside(scopes[path]) if scopes else contextlib.nullcontext()


def meet(numbers: Sequence[Any], pick: Pick, scopes: Scopes = (), apart: bool = False) -> Any:
    """One number for those of several paths. None stands for a path on which it is not looked at.

    An integer that meets a float becomes one, unless they are kept `apart`.
    """
    if Kind(UINT64) in {kind_of(case.value) for number in numbers if number is not None for case in cases_of(number)}:
        numbers = [convert(number, UINT64) if _is_huge(number) else number for number in numbers]
    present = [number for number in numbers if number is not None]
    targets = _case_kinds(present, apart or any(map(has_integer_and_float, present)))
    kinds = sorted(set(targets.values()), key=lambda kind: (kind.weak, kind.dtype.num))
    if len(kinds) == 1:
        return _meet_as(kinds[0], numbers, pick, scopes)
    holder = _meet_as(_holder_kind(present, kinds), numbers, pick, scopes)
    if type(holder) is not Scalar:
        return holder
    cases = []
    for kind in kinds:
        flags, values = zip(
            *(_case_in(kind, number, targets, scopes, path) for path, number in enumerate(numbers)), strict=True
        )
        value = holder if kind == holder.kind and not is_float(holder) else _meet_as(kind, values, pick, scopes)
        cases.append(Case(_meet_as(WEAK_BOOL, flags, pick, scopes), value))
    return Scalar(holder.node, cases=tuple(cases))


def with_holder(union: Scalar, holder: Any) -> Any:
    """A union of integers, with the same value computed in a cheaper way."""
    cases = (case._replace(value=holder) if kind_of(case.value) == union.kind else case for case in union.cases)
    return Scalar(holder.node, cases=tuple(cases)) if type(holder) is Scalar else union


def has_integer_and_float(number: Any) -> bool:
    """Only a power of integers is one or the other, as the sign of its exponent decides."""
    return len({is_float(case.value) for case in cases_of(number)}) > 1


def _is_huge(number: Any) -> bool:
    return isinstance(number, int) and not fits(number, INT64)


def _case_kinds(numbers: Sequence[Any], apart: bool) -> dict[Kind, Kind]:
    """The kind of case that each kind of value becomes."""
    kinds = {kind_of(case.value) for number in numbers for case in cases_of(number)}
    floats = {kind for kind in kinds if kind.dtype.kind in "fc"}
    targets: dict[Kind, Kind] = {}
    for group in filter(None, (floats, kinds - floats) if apart else (kinds,)):
        whole = promote_kinds(group)
        if whole.dtype == FLOAT64 and not group & floats:
            targets |= {kind: Kind(UINT64 if kind.dtype.kind == "u" else INT64) for kind in group}
        elif whole.dtype in (BOOL, INT64, FLOAT64, COMPLEX128) or (
            whole.dtype in NARROW_FLOATS and not any(map(_needs_64_bits, numbers))
        ):
            targets |= dict.fromkeys(group, whole)
        else:
            weak = {"f": WEAK_FLOAT, "c": WEAK_COMPLEX}.get(whole.dtype.kind, WEAK_INT)
            targets |= {kind: weak if kind.weak else whole for kind in group}
    return targets


def _needs_64_bits(number: Any) -> bool:
    """A literal that meets a float32 is rounded to one, but nothing that was computed is."""
    weak = [case.value for case in cases_of(number) if kind_of(case.value).weak]
    return bool(weak) and (is_union(number) and is_float(number) or constants_in(weak[0]) is None)


def _holder_kind(numbers: Sequence[Any], kinds: Sequence[Kind]) -> Kind:
    """The narrowest type that holds every value; float64, which nearly does, if there is none."""
    if floats := [kind.dtype for kind in kinds if kind.dtype.kind in "fc"]:
        return Kind(np.result_type(FLOAT64, *floats))
    kind = promote(numbers)
    if all(surely_fits(number, kind.dtype) for number in numbers if kind_of(number).weak):
        return kind
    return Kind(np.promote_types(kind.dtype, INT64))


def _case_in(kind: Kind, number: Any, targets: dict[Kind, Kind], scopes: Scopes, path: int) -> Case:
    """The cases of a path's number that become this kind, as one."""
    if number is None:
        return Case(None, None)
    own = [case for case in cases_of(number) if targets[kind_of(case.value)] == kind]
    flag, value = own[0] if own else (False, None)
    for case in own[1:]:
        with within_scope(scopes, path):
            value = weaken(select(case.flag, convert(case.value, kind.dtype), convert(value, kind.dtype)), kind.weak)
            flag = weaken(primitive("bitwise_or", convert(flag, BOOL), convert(case.flag, BOOL)))
    return Case(flag, value)


def _meet_as(kind: Kind, numbers: Sequence[Any], pick: Pick, scopes: Scopes) -> Any:
    """What is the same on every path, and visible from here, is left as it is, so it stays static if it was."""
    first, *others = (without_cases(number) for number in numbers if number is not None)
    unchanged = kind_of(first) == kind and all(same_number(first, other) for other in others)
    is_compound = kind.dtype in COMPOUND_NAMES
    if unchanged and not is_compound and (type(first) is not Scalar or raw(first).visible):
        return first
    converted = []
    for path, number in enumerate(numbers):
        with within_scope(scopes if type(number) is Scalar and number.node.dtype != kind.dtype else (), path):
            converted.append(convert(0 if number is None else number, kind.dtype))
    if not is_compound:
        return weaken(pick(converted, kind), kind.weak)
    rows = [[None] * 2 if number is None else parts_in(new) for number, new in zip(numbers, converted, strict=True)]
    parts = [_meet_as(Kind(part_dtype(kind.dtype)), column, pick, scopes) for column in zip(*rows, strict=False)]
    return weaken(from_parts(kind.dtype, parts), kind.weak)
