"""Slices of a field. As in NumPy they are views: an entry is read where it is used, and can be assigned."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from localmath.frontend.descriptors import Field
from localmath.frontend.library.creation import as_value
from localmath.frontend.library.indexing import take
from localmath.frontend.stages.elements import read_element
from localmath.frontend.stages.pieces import read_now, read_piece, whole_element
from localmath.frontend.stages.references import remember
from localmath.frontend.stages.rows import takes_row
from localmath.frontend.stages.sites import locate
from localmath.frontend.trace.dispatch import DISPATCH, dispatched
from localmath.frontend.trace.graph import Node, current
from localmath.frontend.trace.kinds import extent_value, is_number
from localmath.frontend.trace.lazy import Index, Lazy, Moment, Shape, View
from localmath.frontend.trace.slicing import indexed, is_list


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Whole(Lazy):
    """The axes of a field's space, and then those of its element. A frozen one has `then`."""

    field: Field
    then: Moment | str | None = None
    owners = frozenset[object]()

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return (*map(extent_value, self.field.space.extents), *self.field.dtype.shape)

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return self.field.dtype.base

    @property
    def rank(self) -> int:
        return len(self.field.space.extents)

    @property
    def form(self) -> Hashable:
        return self.field, self.then

    def wraps(self, axis: int) -> bool:
        domain = current().domain
        return self.field.space is domain.over and axis in domain.wrap

    def standing_in(self, array: Any) -> Any:
        return remember(self.field, None, array) if self.then is None else array

    def frozen(self) -> Lazy:
        builder = current()
        if self.then is not None:
            return self
        if self.field not in builder.written and self.field not in builder.state:
            return Whole(self.field, "the snapshot")
        return Whole(self.field, Moment(self.field))

    def entry(self, index: Index) -> Any:
        builder, inner = current(), tuple(index[self.rank :])
        if isinstance(self.then, Moment):
            self.then.require_current(self.field.label)
        site = locate(self.field.space, tuple(index[: self.rank]))
        if self.then is None and not inner:
            return read_now(self.field, site)
        if not isinstance(self.then, str) and (self.field in builder.written or self.field in builder.state):
            piece = whole_element(self.field)
            return read_piece(piece.at(inner) if inner else piece, site)
        return functools.reduce(take, inner, read_element(self.field, site))

    def viewed(self, starts: Index, steps: Index, axes: Sequence[int | None], shape: Shape) -> Any:
        return View(self, tuple(starts), tuple(steps), tuple(axes), shape) if shape else self.entry(starts)


@dispatched
def whole_field(field: Field) -> Any:
    return indexed(Whole(field), ..., checks_itself=True)


def field_attribute(field: Field, name: str) -> Any:
    """Its shape is its space's. It has the methods of the array of all its elements."""
    space = field.space
    facts = {"shape": as_value(space.shape), "size": as_value(space.size), "ndim": len(space.shape)}
    return facts[name] if name in facts else DISPATCH.attribute(whole_field(field), name)


def spread_index(field: Field, index: Any) -> tuple[Any, ...] | None:
    """An index that takes other than one element, as a tuple: with a slice, or with too few or too many integers."""
    builder, rank = current(), len(field.space.extents)
    parts = index if type(index) is tuple else (index,)
    if any(isinstance(part, slice) or part is ... or part is None for part in parts):
        return as_value(parts)
    if len(parts) > 1 and any(map(is_list, parts)):
        return as_value(parts)
    if len(parts) == 1 < rank and builder.notation and (is_number(parts[0]) or is_list(index)):
        return as_value(parts) if takes_row(field, parts[0]) else None
    if not all(is_number(part) for part in parts):  # with one entry, a vector is the coordinate
        return (
            as_value(parts) if rank == 1 and is_list(index) and (isinstance(index, Lazy) or len(index) != 1) else None
        )
    return parts if 1 < len(parts) < rank or rank < len(parts) <= rank + len(field.dtype.shape) else None


def is_row_of_numbers(value: Any, index: Any) -> bool:
    """Whether `value[index][k]` can only mean `value[index, k]`."""
    is_grid = isinstance(value, Field) and len(value.space.extents) > 1
    return is_grid and is_number(index) and not value.dtype.shape and value.dtype.names is None


class Unread(NamedTuple):
    """An element that can change, of which only what the next index picks need be read."""

    field: Field
    site: Node

    def read(self, index: Any) -> Any:
        if is_list(index) or (type(index) is tuple and any(map(is_list, index))):
            return take(read_now(self.field, self.site), index)
        return remember(self.field, self.site, read_piece(whole_element(self.field).at(index), self.site), (None,))


def before_index(value: Any, index: Any) -> Any:
    """`value[index]` where another index follows at once, if that makes a difference; else None."""
    if is_row_of_numbers(value, index):
        current().wants_rows.add(value)
        return section(value, (index, ...))
    builder = current()
    if (
        not isinstance(value, Field)
        or not value.dtype.shape
        or not (value in builder.state or value in builder.written)
    ):
        return None
    is_element = all(map(is_number, index if type(index) is tuple else [index])) and spread_index(value, index) is None
    return Unread(value, locate(value.space, index)) if is_element else None


def section(field: Field, index: tuple[Any, ...]) -> Any:
    return indexed(Whole(field), index, checks_itself=True)
