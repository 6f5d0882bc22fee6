"""The contents of a keyed collection that come from outside."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from localmath.dialects import law
from localmath.frontend.errors import refusal


def as_records(value: Any) -> Any:
    """A dict from keys to values as a list of records. A key is never a string, so other dicts stay as they are."""
    is_table = isinstance(value, Mapping) and not any(isinstance(key, str) for key in value)
    return list(value.items()) if is_table else value


def by_key(members: list[np.ndarray], element: np.dtype, name: str) -> list[np.ndarray]:
    """In ascending order of key, with one zero and one NaN among float keys. A key that comes twice is refused."""
    split, count = len(law.members(element["key"])), len(members[0])
    if not count:
        return members
    keys = [np.where(np.isnan(m), m.dtype.type("nan"), m + 0) if m.dtype.kind == "f" else m for m in members[:split]]
    columns = [column for member in keys for column in member.reshape(count, -1).T]
    order = np.lexsort(columns[::-1])
    bits = [column[order].view(f"u{column.itemsize}") for column in columns]
    repeated = np.flatnonzero(np.logical_and.reduce([column[1:] == column[:-1] for column in bits]))
    if len(repeated):
        key = tuple(column[order[repeated[0]]].item() for column in columns)
        hint = "give each key once; to add values up, write them in a stage with `c[key] += value`"
        raise refusal("storage", f"{name} is given a key twice", actual=key if key[1:] else key[0], hint=hint)
    return [member[order] for member in (*keys, *members[split:])]
