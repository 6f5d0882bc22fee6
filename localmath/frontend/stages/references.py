"""What a record or an array that was read from a field stands for. In NumPy each is a view of the element.

Here each is a copy, so a change to it must be used or stored back. If one to a record is not stored, the stage is
traced again with changes to records made in their fields. What has happened on the path so far is kept as marks in
`Builder.written`, which branches and loops already join.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from localmath.frontend.descriptors import Field
from localmath.frontend.errors import refusal, relocate
from localmath.frontend.trace.arrays import Array
from localmath.frontend.trace.graph import Node, current


class WritesThrough(Exception):  # noqa: N818
    """The stage must be traced again, with changes to records made in their fields."""


class Reference(NamedTuple):
    """`steps` lead from the element to `value`. A slice that became an array has no site."""

    field: Field
    site: Node | None
    steps: tuple[Any, ...]
    origin: Any
    value: Any


class PartWritten(NamedTuple):
    """A part of some record of the field has been written, perhaps `by_name`."""

    field: Field
    by_name: bool


class Unstored(NamedTuple):
    """An array that was read at `origin` has been changed, and not stored back."""

    field: Field
    origin: Any
    steps: tuple[Any, ...]


def remember(field: Field, site: Node | None, value: Any, steps: tuple[Any, ...] = ()) -> Any:
    builder = current()
    if builder.notation and isinstance(value, Array | tuple):
        reference = Reference(field, site, steps, builder.here(), value)
        builder.references.update(dict.fromkeys(value.owners if isinstance(value, Array) else [id(value)], reference))
        for position, part in enumerate(value) if isinstance(value, tuple) else ():
            remember(field, site, part, (*steps, position))
    return value


def record_reference(value: Any) -> Reference | None:
    found = current().references.get(id(value)) if isinstance(value, tuple) else None
    return found if found is not None and found.site.visible else None


def is_written_through(value: Any) -> bool:
    return current().writes_through and record_reference(value) is not None


def note_changed_record(value: Any) -> None:
    if reference := record_reference(value):
        current().changed_records.add(reference.field)


def retry_with_records(is_refused: bool) -> None:
    """If copies of records will not do: the stage is refused, or it also writes their parts directly."""
    builder = current()
    changed = builder.changed_records
    if changed and not builder.writes_through and (is_refused or not changed.isdisjoint(builder.part_places)):
        raise WritesThrough


def note_change(name: str, array: Any) -> None:
    builder = current()
    for reference in filter(None, map(builder.references.get, array.owners)):
        mark = Unstored(reference.field, reference.origin, reference.steps)
        builder.changes[mark] = name, reference, builder.here()
        builder.written |= {mark}


def unstored(field: Field) -> list[tuple[Unstored, Reference]]:
    builder = current()
    marks = (mark for mark in builder.changes if mark.field is field and mark in builder.written)
    return [(mark, builder.changes[mark][1]) for mark in marks]


def refuse_lost_changes() -> None:
    builder = current()
    for mark, (name, _, origin) in builder.changes.items():
        if mark in builder.written:
            label = mark.field.label
            message = f"{name} is a copy of part of {label}, so this change misses {label}, unlike in NumPy"
            hint = f"to change {label}, write `{label}[i][k] = x` or store {name} back; else change a `.copy()`"
            raise relocate(refusal("shared_value", message, hint=hint), origin)
