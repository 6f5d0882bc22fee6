"""Dicts, whose keys are static. The key that is looked up may be computed."""

from __future__ import annotations

import functools
from typing import Any

from localmath.frontend.errors import brief, refusal
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.functions import constant
from localmath.frontend.library.indexing import MOST_SELECTS, take
from localmath.frontend.library.lookups import searchsorted
from localmath.frontend.library.operators import condition, operate
from localmath.frontend.trace.arrays import Array, List
from localmath.frontend.trace.branches import choose, weak_truth
from localmath.frontend.trace.dispatch import dispatched
from localmath.frontend.trace.graph import current
from localmath.frontend.trace.kinds import INT64, Scalar, describe, fits, is_number
from localmath.frontend.trace.merge import UNSET, either
from localmath.frontend.trace.scalars import check


def static_key(key: Any) -> Any:
    _require_hashable(key)
    return constant(key, "a key of a dict")


def _require_hashable(key: Any) -> None:
    if isinstance(key, Array | List | dict):
        raise refusal("type", f"{describe(key)} cannot be a key", hint="make it a tuple")
    for part in key if isinstance(key, tuple) else ():
        _require_hashable(part)


def _is_computed(key: Any) -> bool:
    return any(map(_is_computed, key)) if isinstance(key, tuple) else type(key) is Scalar


def may_equal(first: Any, second: Any) -> bool:
    """Whether both are numbers in the same places, so that `==` can compare them."""
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(may_equal, first, second))
    return is_number(first) == is_number(second)


def _search(table: dict[Any, Any], key: Any) -> tuple[tuple[Any, ...], Any, Any]:
    """The values that a computed key may have, the position of its own, and whether it has one."""
    keys = [each for each in table if may_equal(key, each)]
    if not keys and table:
        hint = "key it by numbers, such as the members of an IntEnum"
        raise refusal("type", f"no key of this dict can equal {describe(key)} that is computed", hint=hint)
    if len(keys) > MOST_SELECTS and all(isinstance(each, int) and fits(each, INT64) for each in keys):
        keys.sort()
        numbers = tuple(map(int, keys))
        position = apply("minimum", searchsorted(numbers, key), len(keys) - 1)
        found = apply("equal", take(numbers, position, safe=True), key)
    else:
        position, found = 0, False
        for place, each in enumerate(keys):
            equal = condition(operate("equal", key, each))
            position, found = either(equal, place, position), apply("logical_or", found, equal)
    return tuple(table[each] for each in keys), position, weak_truth(found)


def has_key(table: dict[Any, Any], key: Any) -> Any:
    _require_hashable(key)
    return _search(table, key)[2] if _is_computed(key) else key in table


def get(table: dict[Any, Any], key: Any, default: Any = None, /) -> Any:
    _require_hashable(key)
    if not _is_computed(key):
        return table.get(key, default)
    values, position, found = _search(table, key)
    return choose(found, lambda: take(values, position, safe=True), lambda: default)


@dispatched
def value_for(table: dict[Any, Any], key: Any) -> Any:
    """`table[key]`. As with an index, a missing key can fail only the branch that runs."""
    found = has_key(table, key)
    if found is False and not (table and current().scope.depth and is_number(key)):
        raise refusal("out_of_range", "the dict has no such key", expected=brief(list(table)), actual=brief(key))
    check(found, "out_of_range", "the dict has no such key", actual=key if is_number(key) else None)
    return next(iter(table.values())) if found is False else get(table, key, UNSET)


def method(table: dict[Any, Any], name: str) -> Any:
    if name == "get":
        return functools.partial(get, table)
    return functools.partial(_view, table, name) if name in ("keys", "values", "items") else None


def _view(table: dict[Any, Any], name: str, /) -> tuple[Any, ...]:
    return tuple(getattr(table, name)())
