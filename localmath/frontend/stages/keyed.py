"""What a stage does with a keyed collection: it looks keys up, and folds values into them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from localmath.dialects.law import components
from localmath.frontend.descriptors import KeyedCollection
from localmath.frontend.errors import refusal
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.creation import as_value
from localmath.frontend.stages.elements import from_scalars, negated, read_element, scalars_of
from localmath.frontend.stages.ports import open_port, subtracts_by_scalar
from localmath.frontend.stages.publications import Reduce, Write
from localmath.frontend.stages.sites import known_site, note_read
from localmath.frontend.trace.arrays import Array
from localmath.frontend.trace.branches import choose
from localmath.frontend.trace.dispatch import dispatched
from localmath.frontend.trace.graph import current, in_stage
from localmath.frontend.trace.kinds import INT64, Scalar, is_number, kind_of, raw
from localmath.frontend.trace.scalars import check, convert
from localmath.frontend.trace.series import Series


def _numbers(value: Any) -> list[Any]:
    if isinstance(value, Array):
        return list(value.scalars())
    return (
        [number for part in value for number in _numbers(part)] if isinstance(value, tuple | list | Series) else [value]
    )


def _key(collection: KeyedCollection, key: Any) -> tuple[list[Any], Any]:
    """Its scalars, and whether its integers fit their types. One that wrapped would be taken for another key."""
    part, key = collection.part("key"), as_value(key)
    scalars, holds = scalars_of(part, key), True
    given = _numbers(_in_order(key, part.dtype))
    for number, scalar, dtype in zip(given, scalars, components(part.dtype), strict=False):
        source = kind_of(number).dtype if is_number(number) else dtype
        if source.kind in "iu" and dtype.kind in "iu" and source.itemsize > dtype.itemsize:
            holds = apply("logical_and", holds, apply("equal", convert(scalar, source), convert(number, source)))
    return scalars, holds


def _in_order(value: Any, dtype: np.dtype) -> Any:
    """With the members of its records in the order of a type that it fits."""
    names = dtype.base.names
    if names is None:
        return value
    if dtype.shape:
        return [_in_order(row, np.dtype((dtype.base, dtype.shape[1:]))) for row in value]
    own = getattr(value, "_members", None) or getattr(value, "_fields", names)
    members = value if isinstance(value, dict) else dict(zip(own, value, strict=True))
    return [_in_order(members[name], dtype[name]) for name in names]


@dispatched
def find(collection: KeyedCollection, key: Any) -> Any:
    if not in_stage():
        raise refusal("outside_stage", f"{collection.label} holds no data: it can be searched only inside a stage")
    note_read(collection)
    builder, (scalars, holds) = current(), _key(collection, key)
    builder.searched.add(collection)
    _refuse_assignment_after_search(collection)
    position = Scalar(builder.share("find", [*map(raw, scalars)], INT64, collection), weak=True)
    return choose(holds, lambda: position, lambda: -1) if holds is not True else position


def _value_at(collection: KeyedCollection, position: Any) -> list[Any]:
    return scalars_of(collection.part("value"), read_element(collection, known_site(collection, position))[1])


@dispatched
def look_up(collection: KeyedCollection, key: Any, default: Any) -> Any:
    """`c.get(key, default)`."""
    part, position = collection.part("value"), find(collection, key)
    otherwise = tuple(scalars_of(part, as_value(default), fill=True))
    found = choose(
        apply("greater_equal", position, 0), lambda: tuple(_value_at(collection, position)), lambda: otherwise
    )
    return from_scalars(part, lambda component, _: found[component])


def read(collection: KeyedCollection, key: Any) -> Any:
    """`c[key]`."""
    position, number = find(collection, key), as_value(key)
    message = f"a key is not in {collection.label}"
    check(apply("greater_equal", position, 0), "out_of_range", message, actual=number if is_number(number) else None)
    return read_element(collection, known_site(collection, position))[1]


def _last(total: Any, value: Any) -> Any:
    return value


def write(collection: KeyedCollection, key: Any, value: Any) -> None:
    """`c[key] = value`, where the value may be a `lm.reduce`."""
    builder, part = current(), collection.part("value")
    if not isinstance(value, Write):
        builder.assigned.add(collection)
        _refuse_assignment_after_search(collection)
        value = Write(Reduce(_last), value)
    (key_scalars, holds), law, scalars = _key(collection, key), value.law, None
    check(holds, "out_of_range", f"a key does not fit the type of those of {collection.label}")
    if isinstance(law, Reduce):
        scalars = scalars_of(part, value.value)
        if law.op is operator.isub and subtracts_by_scalar(part):
            law, scalars = Reduce(np.add, law.seed, law.order, law.drop), scalars_of(part, negated(part, value.value))
    open_port(collection, law)
    record = [*map(raw, key_scalars), *map(raw, scalars or ())]
    builder.add("publish", record, data=(collection, None, record, []), kept=True)


def _refuse_assignment_after_search(collection: KeyedCollection) -> None:
    """A dict's reader expects a search to see what earlier items have assigned, and no conflict would tell them."""
    if collection in current().searched and collection in current().assigned:
        message = f"this stage assigns to {collection.label} and searches it, but would not see other items' writes"
        hint = (
            "`c[key] += v` needs no test, since it adds a missing key; `c[key] = lm.reduce(v, op=max)` folds in "
            "another way, and `op=lambda old, new: old` keeps the first value"
        )
        raise refusal("read_after_write", message, hint=hint)
