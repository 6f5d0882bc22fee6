"""Binding a stored relation. Only types and shapes are checked here: generated code validates the contents."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from localmath.frontend import BoundaryRelation, FixedRelation, PackedRelation, Relation
from localmath.frontend.errors import brief, refusal
from localmath.runtime.binding.conversion import converted, host_array, integer_range
from localmath.runtime.binding.kinds import Allocation, Binding, MutableRelationStorage, Part
from localmath.runtime.memory.arrays import HOST, Array, contiguous_strides
from localmath.runtime.memory.borrow import borrowed

_INDEX = np.dtype(np.int32)
_SAMPLES, _WINDOW = 33, 32


def is_stored(relation: Relation) -> bool:
    ghosts = isinstance(relation, BoundaryRelation) and relation.ghosts is not None
    return ghosts or isinstance(relation, FixedRelation | PackedRelation)


def bind_relation(relation: Relation, value: Any, name: str) -> Binding:
    """An immutable relation's tables are always copied. A mutable one's are borrowed, unless they are allocated."""
    mutable = isinstance(value, MutableRelationStorage)
    given = tables_in(relation, value.storage if mutable else value, name)
    slot = value.slot if mutable else 0
    if mutable:
        given["generation"] = value.generation
    if not isinstance(slot, int | np.integer) or isinstance(slot, bool) or slot < 0:
        raise refusal("storage", f"the slot of {name} is not an index", actual=brief(slot))

    lent: dict[Part, Array] = {}
    copied: dict[Part, np.ndarray] = {}
    for part, table in given.items():
        if mutable and not isinstance(table, Allocation):
            lent[part] = _borrowed_table(relation, part, table, name)
        else:
            copied[part] = table_values(relation, part, table, name)
    tables = {part: table_facts(table.dtype, table.shape) for part, table in (lent | copied).items()}
    for key, array in lent.items():
        tables[key] |= {"strides": array.strides, "aligned": array.aligned}
    _require_agreement(relation, {part: facts["shape"] for part, facts in tables.items()}, int(slot), name)

    endpoints = copied.get("endpoints")
    if endpoints is None and lent["endpoints"].device == HOST:
        endpoints = lent["endpoints"].on_host()
    coherent = endpoints is not None and _is_coherent(endpoints, relation.codomain.size)
    facts = {"mutable": mutable, "slot": int(slot), "coherent": coherent, "tables": dict(sorted(tables.items()))}
    return Binding("borrowed" if "endpoints" in lent else "owned", facts, lent, copied, value if mutable else None)


def tables_in(relation: Relation, value: Any, name: str) -> dict[str, Any]:
    """Each table by its name. One that is to be owned is wrapped in an Allocation."""
    if isinstance(value, Allocation):
        return {part: Allocation(table) for part, table in tables_in(relation, value.values, name).items()}
    tables = dict(value) if isinstance(value, Mapping) else {"endpoints": value}
    needed = ["endpoints", "active", "offsets", "counts"] if isinstance(relation, PackedRelation) else ["endpoints"]
    known = needed + ["counts"] * isinstance(relation, FixedRelation)
    if not set(needed) <= set(tables) <= set(known):
        hint = "bind the tables as a dict with the expected keys"
        raise refusal("storage", f"these are not the tables of {name}", expected=known, actual=list(tables), hint=hint)
    return tables


def table_values(relation: Relation, part: str, table: Any, name: str) -> np.ndarray:
    """A host table in the shape that the code expects, and as int32 if it fits."""
    while isinstance(table, Allocation):
        table = table.values
    what = _describe(part, name)
    array = host_array(table, what)
    if part == "generation":
        array = converted(array, np.dtype(np.uint64), what)
    elif array.size == 0 and not isinstance(table, np.ndarray):
        array = array.astype(np.bool_ if part == "active" else _INDEX)
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    _require_type(part, array.dtype, what)
    array = array.reshape(_table_shape(relation, part, array.shape, what))
    if part in ("active", "generation"):
        return array.astype(np.bool_ if part == "active" else np.uint64, copy=False)
    lowest, highest = integer_range(_INDEX)
    fits = np.can_cast(array.dtype, _INDEX) or not array.size or lowest <= array.min() and array.max() <= highest
    return array.astype(_INDEX, copy=False) if fits else array


def replacement_tables(relation: Any, value: Any, bound: Mapping[Part, Array], name: str) -> dict[Part, np.ndarray]:
    """New values for tables that are already bound, with their types and shapes."""
    tables: dict[Part, np.ndarray] = {}
    given = tables_in(relation, value, name)
    if set(given) != set(bound) - {"generation"}:
        expected = [part for part in bound if part != "generation"]
        raise refusal("storage", f"{name} was bound to other tables", expected=expected, actual=list(given))
    for part, table in given.items():
        values, what = table_values(relation, part, table, name), _describe(part, name)
        if values.shape != bound[part].shape:
            shapes = {"expected": bound[part].shape, "actual": values.shape}
            raise refusal("storage", f"the table of {what} has the wrong shape", **shapes)
        tables[part] = converted(values, bound[part].dtype, what)
    return tables


def _borrowed_table(relation: Relation, part: str, table: Any, name: str) -> Array:
    what = _describe(part, name)
    array = borrowed(table, what)
    _require_type(part, array.dtype, what)
    shape = _table_shape(relation, part, array.shape, what)
    lanes = len(shape) == 2 and shape[1] > 1
    flat = array.reshaped(len(array.shape) - lanes, shape[:1] if lanes else shape)
    if flat is None:
        hint = "bind a table with one row for each item, or a contiguous one"
        raise refusal("storage", f"the rows of {what} are not evenly spaced", actual=array.strides, hint=hint)
    return flat.canonical()


def _describe(part: str, name: str) -> str:
    return name if part == "endpoints" else f"{name}'s {part}"


def _require_type(part: str, dtype: np.dtype, what: str) -> None:
    if part == "generation":
        fits, expected = dtype == np.uint64, "uint64"
    elif part == "active":
        fits, expected = dtype.kind in "biu", "bool"
    else:
        fits, expected = dtype.kind in "iu", "integers"
    if not fits or not dtype.isnative:
        hint = f"bind a table of {expected} in this machine's byte order"
        raise refusal("storage", f"the table of {what} has the wrong type", expected=expected, actual=dtype, hint=hint)


def _table_shape(relation: Relation, part: str, given: tuple[int, ...], what: str) -> tuple[int, ...]:
    """The shape in the IR, if `given` is one of the shapes that stand for it."""
    size, degree = relation.domain.size, relation.degree
    lanes = [(degree,)] + [()] * (degree == 1) if part == "endpoints" else [()]
    if isinstance(relation, BoundaryRelation) and part == "endpoints":
        padded = tuple(map(sum, zip(relation.codomain.extents, relation.lower, relation.upper, strict=True)))
        accepted = [(math.prod(padded),), padded, (math.prod(padded), 1)]
    elif isinstance(relation, FixedRelation) and part != "generation":
        accepted = [rows + lane for rows in ((size,), relation.domain.shape) for lane in lanes]
        accepted += [(0,)] * (size == 0)
    else:
        accepted = [(given[:1] or (1,)) + lane for lane in lanes] + [()] * (part != "endpoints")
    if given not in accepted:
        hint = "a table has one row for each item, and a row of endpoints has one entry for each lane"
        raise refusal(
            "storage", f"the table of {what} has the wrong shape", expected=accepted[0], actual=given, hint=hint
        )
    return accepted[0]


def _require_agreement(relation: Relation, shapes: dict[Part, tuple[int, ...]], slot: int, name: str) -> None:
    rows = shapes["endpoints"][:1]
    if shapes.get("active", rows) != rows:
        raise refusal("storage", f"{name} needs one active flag for each row", expected=rows, actual=shapes["active"])
    for part in ("generation", "offsets", "counts") if isinstance(relation, PackedRelation) else ("generation",):
        if part in shapes and slot >= shapes[part][0]:
            hint = "give each slot of a bank its own entry"
            raise refusal("storage", f"{name}'s {part} has no slot {slot}", actual=shapes[part], hint=hint)


def table_facts(dtype: np.dtype, shape: tuple[int, ...]) -> dict[str, Any]:
    """Of one that the plan owns."""
    return {"dtype": dtype.name, "shape": shape, "strides": contiguous_strides(shape, dtype.itemsize), "aligned": True}


def _is_coherent(endpoints: np.ndarray, codomain: int) -> bool:
    """Whether most short runs of rows reach only a small part of the codomain."""
    spreads = []
    for sample in range(_SAMPLES):
        start = sample * len(endpoints) // _SAMPLES
        window = endpoints[start : start + _WINDOW]
        present = window[(window >= 0) & (window < codomain)]
        spreads.append(int(present.max()) - int(present.min()) if present.size else 0)
    return sorted(spreads)[_SAMPLES // 2] <= max(codomain // 16, 2 * _WINDOW)
