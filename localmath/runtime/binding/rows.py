"""Binding some rows of a field or of a table. Between them the ranks give all; one process gives all alone."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from localmath.frontend import Descriptor, Field, FixedRelation, Space
from localmath.frontend.errors import brief, refusal
from localmath.runtime.binding.conversion import host_array
from localmath.runtime.binding.fields import field_values
from localmath.runtime.binding.kinds import Allocation, Binding, Part, Piece, Rows
from localmath.runtime.binding.tables import bind_relation, table_facts


def bind_rows(descriptor: Descriptor, given: Rows, name: str) -> Binding:
    """It has `initial` values only if no row is missing."""
    if not isinstance(descriptor, Field | FixedRelation):
        hint = "give all of it on every rank"
        raise refusal("storage", f"{name} is no field or fixed relation, so it cannot be given by rows", hint=hint)
    key = "space" if isinstance(descriptor, Field) else "domain"
    space: Space = getattr(descriptor, key)
    items, order = listed(given.at, space.size, name)
    listing = object.__new__(type(descriptor))
    listing._set(**vars(descriptor) | {key: Space(len(items))})
    facts: dict[str, Any] = {"kind": "owned", "initialized": True}
    if isinstance(listing, Field):
        arrays, shape = field_values(listing, given.values, name), space.extents
    else:
        binding, shape = bind_relation(listing, Allocation(given.values), name), (space.size,)
        arrays = binding.initial
        tables = {part: table_facts(rows.dtype, shape + rows.shape[1:]) for part, rows in sorted(arrays.items())}
        facts = (binding.facts or {}) | {"tables": tables}
    piece = Piece(space.size, items, {part: rows[order] for part, rows in arrays.items()})
    binding = Binding("owned", facts, piece=piece)
    if len(items) < space.size:
        return binding
    return replace(binding, initial={part: rows.reshape(shape + rows.shape[1:]) for part, rows in piece.rows.items()})


def all_values(binding: Binding, name: str) -> dict[Part, np.ndarray]:
    if binding.piece is not None and not binding.initial:
        counts = {"expected": binding.piece.size, "actual": len(binding.piece.items)}
        hint = "give `comm=` too, and the other rows on the other ranks"
        raise refusal("storage", f"one process is given only some rows of {name}", **counts, hint=hint)
    return binding.initial


def listed(at: Any, size: int, name: str) -> tuple[np.ndarray, np.ndarray | slice]:
    """The items in ascending order, and what puts their rows in that order."""
    if isinstance(at, slice):
        try:
            at = range(*at.indices(size))
        except (TypeError, ValueError):
            raise refusal("storage", f"this is no slice of the rows of {name}", actual=brief(at)) from None
    if isinstance(at, range) and len(at) <= size:
        at = np.arange(at.start, at.stop, at.step)
    items = host_array(at, f"the items of {name}")
    if items.ndim != 1 or (items.size and items.dtype.kind not in "iu"):
        expected = "a slice, or an integer array with one axis"
        hint = "on a space with several axes, number the items as `np.ravel_multi_index` does"
        facts = {"expected": expected, "actual": brief(at), "hint": hint}
        raise refusal("storage", f"`at` does not list items of {name}", **facts)
    for item in items[(items < 0) | (items >= size)][:1].tolist():
        raise refusal(
            "storage", f"{name} has no such row", expected=f"0 <= item < {size}", actual=item, hint="items count from 0"
        )
    order = slice(None) if (items[1:] > items[:-1]).all() else np.argsort(items)
    items = items[order].astype(np.int64, copy=False)
    for item in items[1:][items[1:] == items[:-1]][:1].tolist():
        raise refusal("storage", f"a row of {name} is given twice", item=item, hint="list each item once")
    return items, order
