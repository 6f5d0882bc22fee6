"""Whether one index into a grid is flat or takes a row. It is flat until the stage uses what it takes as an array."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from localmath.frontend.descriptors import Field, Space
from localmath.frontend.errors import refusal, relocate
from localmath.frontend.stages.sites import binder_of, locate
from localmath.frontend.trace.graph import Node, current
from localmath.frontend.trace.kinds import is_number, size_of
from localmath.frontend.trace.slicing import is_list
from localmath.frontend.trace.uses import Use
from localmath.sizes import same


class MeansRows(Exception):  # noqa: N818
    """The stage must be traced again, with rows for these fields."""

    def __init__(self, fields: set[Field]) -> None:
        self.fields = fields


def takes_row(field: Field, index: Any) -> bool:
    """For one integer, or one vector, on a grid."""
    builder, extents = current(), field.space.extents
    binder, over = binder_of(index), builder.domain.over
    if binder is builder.item and same(math.prod(extents), math.prod(builder.domain.extents)):
        return False
    if is_list(index):
        length = size_of(index.shape[0]) if hasattr(index, "shape") else len(index)
        is_row = field in builder.rows or not (type(length) is int and length in (1, len(extents)))
    elif binder is builder.item:
        is_row = field in builder.rows or (isinstance(over, Space) and same(over.extents, extents[:1]))
    else:
        on_one_axis = binder in builder.binders and not same(extents, builder.domain.extents)
        is_row = field in builder.rows or on_one_axis
    if is_number(index):
        builder.lone_indices[is_row].setdefault(field, builder.here())
    if not is_row and not field.dtype.shape and field.dtype.names is None:
        builder.lone_sites[field, locate(field.space, index)] = is_number(index)
    return is_row


def note_array_stored(field: Field, site: Node) -> None:
    if (field, site) in current().lone_sites:
        current().wants_rows.add(field)


def _lone_reads(use: Use, seen: set[Node]) -> Iterator[tuple[Field, bool]]:
    """The reads that a number is computed from, and whether each had an integer. Conditions do not count."""
    sites, pending = current().lone_sites, [use.node]
    while pending:
        node = pending.pop()
        if type(node) is not Node or node in seen:
            continue
        seen.add(node)
        if node.op not in ("read", "recall"):
            pending += node.args[1:] if node.op == "select" else () if node.op in ("get", "load", "lane") else node.args
        elif (key := (node.data[0], node.args[0])) in sites:
            yield node.data[0], sites[key]


def _fits(field: Field, shape: tuple[Any, ...]) -> bool | None:
    """Whether its rows have this shape on their last axes, or None if only a run can tell."""
    pairs = [*zip(field.space.extents[:0:-1], map(size_of, shape[::-1]), strict=False)]
    if same(math.prod(field.space.extents[1:]), 1) or any(type(a) is type(b) is int and a != b for a, b in pairs):
        return False
    return all(b is not None and same(a, b) for a, b in pairs) or None


def settle_rows(is_refused: bool) -> None:
    """Raises `MeansRows`, or refuses an index that could mean either.

    A stage on a grid of static shape that is valid with flat indices has always meant them, so it never gets rows.
    """
    builder, seen, unclear = current(), dict[Any, set[Node]](), dict[Field, Use]()
    rows = builder.wants_rows & {field for field, _ in builder.lone_sites}
    for use in builder.array_uses:
        kind = use.beside and (*map(str, map(size_of, use.beside)), use.sliced)
        for field, is_integer in _lone_reads(use, seen.setdefault(kind, set())):
            fits = use.beside is None or (is_integer and _fits(field, use.beside))
            may_change = is_refused or use.sliced or any(type(extent) is not int for extent in field.space.extents)
            if fits is not False and (builder.lone_indices[True] or (fits and may_change)):
                rows.add(field)
            elif fits is not False:
                unclear.setdefault(field, use)
    if rows - builder.rows:
        raise MeansRows(rows)
    for field, use in unclear.items() if not is_refused else ():
        message = f"one index into {field.label} could take a row or one number, and it is used as an array or with one"
        raise relocate(refusal("type", message, hint=_both_spellings(field)), use.origin)


def refuse_both_kinds() -> None:
    """Where one index takes rows, the stage was written for NumPy, and no other may quietly be flat."""
    rows, flat = (current().lone_indices[is_row] for is_row in (True, False))
    for field, origin in flat.items() if rows else ():
        message = f"one index takes a row of {next(iter(rows)).label}, but a single element of {field.label}"
        raise relocate(refusal("type", f"{message}, by its flat position", hint=_both_spellings(field)), origin)


def _both_spellings(field: Field) -> str:
    return f"write `{field.label}[k, :]` for the row, or `{field.label}.flat[k]` for one element"
