"""Numbers as indices, as static values and as stored ones, with the refusals of those that cannot be."""

from __future__ import annotations

from typing import Any

import numpy as np

from localmath.diagnostics import LocalMathError
from localmath.frontend.errors import refusal
from localmath.frontend.trace.graph import blaming, loops_behind
from localmath.frontend.trace.hints import number_hint
from localmath.frontend.trace.kinds import (
    BOOL,
    INT64,
    RANKS,
    UINT64,
    WEAK_INT,
    Scalar,
    describe,
    extent_value,
    is_approximate,
    is_float,
    is_union,
    kind_of,
    kind_or_none,
)
from localmath.frontend.trace.scalars import REAL_PARTS, check, convert, convert_to, negate, of_cases


def as_integer(value: Any) -> Any:
    """A power of integers where only an integer will do: it fails the stage if it is a fraction. Others stay."""
    value = extent_value(value)
    if not is_approximate(value):
        return value
    whole = [case for case in value.cases if not is_float(case.value)]
    for case in value.cases:
        if is_float(case.value):
            message = "an integer is needed here, and this power is a fraction or has more than 63 bits"
            check(negate(convert(case.flag, BOOL)), "invalid_value", message)
    if len(whole) == 1:
        return whole[0].value
    dtype = UINT64 if any(kind_of(case.value).dtype == UINT64 for case in whole) else INT64
    integer = of_cases(whole, dtype)
    return Scalar(integer.node, cases=tuple(whole)) if type(integer) is Scalar else integer


def stored(value: Any, dtype: np.dtype, what: str) -> Any:
    """Convert as a store does: to any type that loses no kind."""
    for case in value.cases if is_union(value) else ():
        if isinstance(case.value, int):
            convert(case.value, dtype)  # refuses a constant that does not fit
    value = value if dtype.kind in "fc" else as_integer(value)
    kind = kind_of(value)
    if RANKS[kind.dtype.kind] > RANKS[dtype.kind]:
        hint = "compare instead, as in `x != 0`" if dtype == BOOL else f"convert explicitly, as in `np.{dtype.name}(x)`"
        hint = REAL_PARTS if kind.dtype.kind == "c" else hint
        message = f"{what} holds {dtype.name}, and this value is {kind}"
        raise refusal("type", message, expected=dtype.name, actual=str(kind), hint=hint)
    return convert(value, dtype)


def needs_static(value: Any, what: str, hint: str | None = None) -> LocalMathError:
    error = refusal("not_static", f"{what} must be static, and this is computed", hint=hint)
    return blaming(error, loops_behind(value.node) if type(value) is Scalar else ())


def require_integer(value: Any, what: str) -> None:
    kind = kind_or_none(value)
    if kind is None or kind.dtype.kind not in "iu":
        hint = "convert it, as in `int(x)`, or divide with `//`" if kind else number_hint(value)
        if (kind.dtype if kind else getattr(value, "dtype", None)) == BOOL:
            hint = "a mask picks no fixed number of entries: write `np.where(mask, a, b)`; `int(b)` makes a bool 0 or 1"
        raise refusal("type", f"{what} is an integer", expected="an integer", actual=describe(value), hint=hint)


def static_integer(value: Any, what: str) -> int:
    require_integer(value := as_integer(value), what)
    if type(value) is Scalar:
        raise needs_static(value, what)
    return int(value)


def as_index(value: Any, what: str = "an index") -> Any:
    """An integer as a weak one."""
    require_integer(value := as_integer(value), what)
    return convert_to(value, WEAK_INT)
