"""Functions of unions: each case is computed as Python would on its path, and the results meet again."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from localmath.diagnostics import LocalMathError
from localmath.frontend.trace.branches import choose
from localmath.frontend.trace.kinds import (
    INT64,
    UINT64,
    WEAK_INT,
    Case,
    Kind,
    Scalar,
    fits,
    is_approximate,
    is_float,
    is_number,
    is_union,
    kind_of,
    without_cases,
)
from localmath.frontend.trace.merge import UNSET, selecting
from localmath.frontend.trace.scalars import convert, convert_to
from localmath.frontend.trace.unions import has_integer_and_float, meet, with_holder


def by_case(function: Callable[..., Any], *operands: Any, can_fail: bool = False) -> Any:
    """A function of numbers, some of which may be unions. If it `can_fail`, a case is computed only on its path."""
    union = next(filter(is_union, operands), None)
    if union is None:
        return function(*operands)
    fractional = has_integer_and_float(union)
    result = None
    for case in reversed(union.cases):
        compute = functools.partial(_in_case, function, operands, union, case, can_fail)
        value = choose(case.flag, compute, lambda: UNSET) if can_fail or fractional else compute()
        if value is not UNSET:
            result = value if result is None else meet([value, result], selecting(case.flag), apart=fractional)
    return _without_selects(result, function, operands)


def _in_case(function: Callable[..., Any], operands: Sequence[Any], union: Scalar, case: Case, can_fail: bool) -> Any:
    def given(value: Any) -> Any:
        return by_case(function, *(value if each is union else each for each in operands), can_fail=can_fail)

    # Beside a strong number the cases mostly become one type. Taken from the holder they are then one node.
    beside_strong = any(is_number(each) and not is_union(each) and not kind_of(each).weak for each in operands)
    from_holder = beside_strong and not is_approximate(union)
    try:
        result = given(convert_to(without_cases(union), kind_of(case.value)) if from_holder else case.value)
        if is_float(case.value) or not isinstance(result, int) or fits(result, INT64):
            return result
    except LocalMathError as error:
        if error.key != "type" or is_float(case.value):
            raise
    # A constant does not fit this case's type, so the widest one stands in.
    unsigned = any(kind_of(each.value) == Kind(UINT64) for each in union.cases)
    return given(convert(union, UINT64) if unsigned else convert_to(union, WEAK_INT))


def _without_selects(result: Any, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """If every case fits the one integer type that is involved, computing in that type is right for them all."""
    if not is_union(result) or is_float(result):
        return result
    if any(kind_of(each) != result.kind for each in operands if is_number(each) and not kind_of(each).weak):
        return result
    if not any(kind_of(case.value) == result.kind for case in result.cases):
        return result
    holder = function(*map(without_cases, operands))
    return with_holder(result, holder) if type(holder) is Scalar and holder.kind == result.kind else result
