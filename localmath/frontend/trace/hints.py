"""What to write instead, where a value is not the number that is needed."""

from __future__ import annotations

from typing import Any

from localmath.frontend.trace.symbolic import Symbolic

_INSTEAD_OF_A_NUMBER = {
    "Field": "read a field at an index, as in `f[i]`, or take all of it: `f[:]`",
    "Sample": "a sample's number is its `.value`",
    "Lanes": "gather a field through the lanes, as in `f[rel(i)]`",
    "NoneType": "a function gives None on a path that has no `return`",
    "str": "a field holds numbers: use an IntEnum, or a constant; a member comes after the item, as in `f[i].x`",
}


def number_hint(value: Any) -> str | None:
    """For what stands where one number should."""
    if isinstance(value, Symbolic):
        return (
            "pick an entry, as in `v[0]`, or reduce it, as in `v.sum()`; NumPy's functions take arrays, `math`'s do not"
        )
    if isinstance(value, tuple | list) and type(value).__name__ != "Sample":
        return f"pick a member: {', '.join(value._fields)}" if hasattr(value, "_fields") else "pick an entry: `t[0]`"
    return _INSTEAD_OF_A_NUMBER.get(type(value).__name__)
