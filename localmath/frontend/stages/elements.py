"""Between a value and the scalars of a field's element."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from localmath.dialects.law import Member, components, members
from localmath.dialects.scalars import stored_as
from localmath.frontend.descriptors import Store
from localmath.frontend.errors import refusal
from localmath.frontend.library.creation import spread
from localmath.frontend.library.operators import elementwise
from localmath.frontend.trace.arrays import Array, Window, positions_of, read
from localmath.frontend.trace.coercions import stored
from localmath.frontend.trace.compounds import from_memory, to_memory, width_of
from localmath.frontend.trace.graph import Node, current
from localmath.frontend.trace.hints import number_hint
from localmath.frontend.trace.kinds import describe, is_number
from localmath.frontend.trace.lazy import Lazy
from localmath.frontend.trace.loops import entries
from localmath.frontend.trace.merge import rebuilt
from localmath.frontend.trace.records import anonymous_record, is_record_class, member_names
from localmath.frontend.trace.series import Chosen, Series

Path = tuple[str, ...]


@functools.cache
def _members(element: np.dtype) -> dict[Path, Member]:
    return {member.path: member for member in members(element)}


def assemble(store: Store, make: Any) -> Any:
    """An element whose scalars and arrays are `make(first component, dtype, shape)`. An array of records is a tuple."""

    def build(base: np.dtype, shape: tuple[int, ...], path: Path, outer: int) -> Any:
        if base.names is None:
            return make(_members(store.dtype)[path].first + outer * math.prod(shape) * width_of(base), base, shape)
        if shape:
            return tuple(build(base, shape[1:], path, outer * shape[0] + k) for k in range(shape[0]))
        record: Any = store.record_classes.get(path) or anonymous_record(base.names)
        parts = [build(base[name].base, base[name].shape, (*path, name), outer) for name in base.names]
        return tuple.__new__(record, parts)

    return build(store.dtype.base, store.dtype.shape, (), 0)


def _number(scalar: Any, first: int, dtype: np.dtype) -> Any:
    return from_memory(dtype, [scalar(first + k, stored_as(dtype).base) for k in range(width_of(dtype))])


def from_scalars(store: Store, scalar: Any) -> Any:
    """An element whose scalars are `scalar(component, dtype)`."""

    def make(first: int, dtype: np.dtype, shape: tuple[int, ...]) -> Any:
        numbers = [_number(scalar, start, dtype) for start in positions_of(shape, dtype, first).ravel().tolist()]
        return Array.of(numbers, shape, dtype) if shape else numbers[0]

    return assemble(store, make)


def zero_element(store: Store) -> Any:
    return from_scalars(store, lambda _, dtype: dtype.type(0))


def read_element(store: Store, site: Node) -> Any:
    """An array's scalars are read as they are used, except from state, which may change meanwhile."""
    if store in current().state:
        return from_scalars(store, functools.partial(read, store, site))

    def make(first: int, dtype: np.dtype, shape: tuple[int, ...]) -> Any:
        if not shape:
            return _number(functools.partial(read, store, site), first, dtype)
        return Window(site, store, positions_of(shape, dtype, first), dtype)

    return assemble(store, make)


def scalars_of(store: Store, value: Any, fill: bool = False) -> list[Any]:
    """A value as one element, converted as a store is. Only a `fill` spreads a scalar."""
    scalars: list[Any] = [None] * len(components(store.dtype))

    def visit(value: Any, base: np.dtype, shape: tuple[int, ...], path: Path, outer: int) -> None:
        what = ".".join((store.label, *path))
        spreads = fill and is_number(value)
        if base.names is None:
            size = math.prod(shape)
            numbers = [value] * size if spreads else _numbers(value, shape, what)
            parts = [part for number in numbers for part in to_memory(stored(number, base, what))]
            first = _members(store.dtype)[path].first + outer * len(parts)
            scalars[first : first + len(parts)] = parts
        elif shape:
            for k, part in enumerate([value] * shape[0] if spreads else _rows(value, shape[0], what)):
                visit(part, base, shape[1:], path, outer * shape[0] + k)
        else:
            parts = [value] * len(base.names) if spreads else _record(value, base.names, what)
            for name, part in zip(base.names, parts, strict=True):
                visit(part, base[name].base, base[name].shape, (*path, name), outer)

    visit(value, store.dtype.base, store.dtype.shape, (), 0)
    return scalars


def negated(store: Store, value: Any) -> Any:
    """A value as one element, with each number's sign turned."""

    def turned(part: Any) -> Any:
        return rebuilt([part], [*map(turned, part)]) if isinstance(part, tuple) else elementwise("negative", part)

    scalars = scalars_of(store, value)
    return turned(from_scalars(store, lambda component, _: scalars[component]))


def _numbers(value: Any, shape: tuple[int, ...], what: str) -> list[Any]:
    if is_number(value) and not shape:
        return [value]
    if isinstance(value, Lazy) and len(value.shape) == len(shape):
        value = value.spelled_out(shape)
    if shape and isinstance(value, tuple | list | Array | Series | np.ndarray):
        numbers, own = spread(value)
        if own == shape:
            return numbers
    hint = number_hint(value) if not shape else "give a value of the element's shape, or write a part: `f[i][:2] = v`"
    hint = "a scalar is not spread over an array here: use `np.full`" if is_number(value) else hint
    expected = f"an array of shape {shape}" if shape else "a number"
    raise refusal("type", f"this is not one element of {what}", expected=expected, actual=describe(value), hint=hint)


def _rows(value: Any, count: int, what: str) -> list[Any]:
    if not isinstance(value, tuple | list | Series) or is_record_class(type(value)) or len(value) != count:
        raise refusal("type", f"{what} holds {count} records", expected=f"a tuple of {count}", actual=describe(value))
    return entries(value)


def _record(value: Any, names: tuple[str, ...], what: str) -> list[Any]:
    if isinstance(value, dict) and value.keys() == set(names):
        return [value[name] for name in names]
    if is_record_class(type(value)):
        own = member_names(value)
        if set(own) == set(names):
            return [tuple(value)[own.index(name)] for name in names]
    elif isinstance(value, tuple | Series) and len(value) == len(names):
        return list(value)
    expected = f"a record of {', '.join(names)}"
    raise refusal("type", f"this is not one element of {what}", expected=expected, actual=describe(value))


def _depth(value: Any) -> int:
    if isinstance(value, Array | np.ndarray):
        return len(value.shape)
    if isinstance(value, Chosen):
        return _depth(value.options[0])
    if isinstance(value, Series):
        return 1 + (len(value.field.dtype.shape) if hasattr(value, "field") else 0)
    return 1 + _depth(value[0]) if isinstance(value, tuple | list) and not hasattr(value, "_fields") and value else 0


def is_one_element(value: Any, element: np.dtype) -> bool:
    """Whether a value stands for one element rather than for one per lane."""
    names = element.base.names
    if names is None or element.shape:
        return _depth(value) <= len(element.shape)
    if type(value) is tuple:
        return len(value) == len(names) and all(
            is_one_element(part, element[name])
            and (element[name].base.names is not None or not hasattr(part, "_fields"))
            for part, name in zip(value, names, strict=True)
        )
    return not isinstance(value, list | Series)
