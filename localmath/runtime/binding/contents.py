"""A collection's contents: their columns, and the checks on contents that come from outside."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from localmath.dialects import law
from localmath.frontend import Collection, KeyedCollection
from localmath.frontend.errors import brief, refusal
from localmath.runtime.binding.conversion import converted, host_array, member_values
from localmath.runtime.binding.keyed import as_records, by_key
from localmath.runtime.binding.kinds import Allocation, Binding, Part

_PROVENANCE: dict[Part, np.dtype] = {"source_item": np.dtype(np.int64), "source_lane": np.dtype(np.int32)}
_WORD = np.dtype(np.int64)


@dataclass(frozen=True, eq=False)
class Contents:
    """The live records of a collection. Group `g` is `records[starts[g] : starts[g + 1]]`.

    Without groups, `starts` is 0 and the count. Without provenance, `source_item` and `source_lane` are None.
    `by` has each record's key if a stage merges records by key; several keys make a structured array.
    """

    count: Any
    records: Any
    starts: Any = None
    source_item: Any = None
    source_lane: Any = None
    by: Any = None


def columns_of(
    element: np.dtype, capacity: int, groups: int, provenance: bool, keys: law.StoredKeys
) -> dict[Part, tuple[np.dtype, tuple[int, ...]]]:
    """The type and shape of each part of a collection's storage."""
    columns: dict[Part, tuple[np.dtype, tuple[int, ...]]] = {
        number: (member.dtype, (capacity, *member.shape)) for number, member in enumerate(law.members(element))
    }
    columns |= {"count": (_WORD, (1,)), "starts": (_WORD, (groups + 1,))}
    others = [*(_PROVENANCE.items() if provenance else ()), *keys.columns.items()]
    return columns | {part: (dtype, (capacity,)) for part, dtype in others}


def bind_collection(collection: Collection, keys: law.StoredKeys, value: Any, name: str) -> Binding:
    if not isinstance(value, Allocation):
        hint = "bind it to `lm.allocate()`"
        raise refusal("storage", f"the collection {name} must be owned by the plan", actual=brief(value), hint=hint)
    initial = {} if value.values is None else collection_values(collection, keys, value.values, name)
    return Binding("owned", initial=initial, keys=keys)


def collection_values(collection: Collection, keys: law.StoredKeys, value: Any, name: str) -> dict[Part, np.ndarray]:
    """The live part of each column. Generated code trusts the count and the starts, so they are checked here."""
    is_keyed = isinstance(collection, KeyedCollection)
    given = _as_mapping(collection, as_records(value) if is_keyed else value)
    count = _length(given["records"], name)
    stated = count if given.get("count") is None else converted(given["count"], _WORD, f"{name}'s count").tolist()
    _require(stated in (count, [count]), f"the count of {name} is not the number of its records", count, stated)
    _require(
        count <= collection.capacity, f"{name} is given more records than its capacity", collection.capacity, count
    )

    members = member_values(given["records"], collection.dtype, (count,), name)
    values: dict[Part, np.ndarray] = dict(enumerate(by_key(members, collection.dtype, name) if is_keyed else members))
    values["count"] = np.array([count], _WORD)
    values["starts"] = _checked_starts(collection, given.get("starts"), count, name)
    for part, dtype in _PROVENANCE.items() if collection.provenance else ():
        column = given.get(str(part))
        (values[part],) = member_values(-1 if column is None else column, dtype, (count,), f"{name}'s {part}")
    if keys.dtypes and count:
        values.update(zip(keys.columns, _key_values(keys, given.get("by"), members, name), strict=True))
    return values


def _key_values(keys: law.StoredKeys, given: Any, members: list[np.ndarray], name: str) -> list[np.ndarray]:
    count, what = len(members[0]), f"{name}'s `by`"
    if given is not None:
        return member_values(given, keys.element, (count,), what)
    if keys.components is None:
        hint = 'give each record its key, as in `{"records": records, "by": keys}`'
        raise refusal("merge_keys", f"a stage merges records into {name} by key, and these have none", hint=hint)
    scalars = [column for member in members for column in member.reshape(count, -1).T]
    return [converted(scalars[k], dtype, what) for k, dtype in zip(keys.components, keys.dtypes, strict=True)]


def _as_mapping(collection: Collection, value: Any) -> Mapping[str, Any]:
    if isinstance(value, Mapping) and "records" in value and set(value) != set(collection.dtype.names or ()):
        return value
    if hasattr(value, "records") and not isinstance(value, np.ndarray | Collection):
        return {part: getattr(value, part, None) for part in Contents.__dataclass_fields__}
    return {"records": value}


def _length(records: Any, name: str) -> int:
    if isinstance(records, Mapping) and records:
        return _length(next(iter(records.values())), name)
    shape = (len(records),) if isinstance(records, list | tuple) else host_array(records, name).shape
    _require(shape != (), f"{name} is not given records", "a sequence of records", brief(records))
    return shape[0]


def _checked_starts(collection: Collection, given: Any, count: int, name: str) -> np.ndarray:
    shape = ((1 if collection.groups is None else collection.groups.size) + 1,)
    if given is None and (count == 0 or collection.groups is None):
        return np.array([0] * (shape[0] - 1) + [count], _WORD)
    _require(given is not None, f"{name} has groups, so its records need `starts`", shape, None)
    starts = converted(given, _WORD, f"{name}'s starts")
    _require(starts.shape == shape, f"{name} needs one start for each group, and the end", shape, starts.shape)
    rises = starts[0] == 0 and starts[-1] == count and (starts[:-1] <= starts[1:]).all()
    _require(rises, f"the starts of {name} do not divide its records", f"rising from 0 to {count}", brief(starts))
    return starts


def _require(condition: object, message: str, expected: object, actual: object) -> None:
    if not condition:
        hint = "give contents in the form that `prepared.numpy(collection)` returns"
        raise refusal("storage", message, expected=expected, actual=actual, hint=hint)
