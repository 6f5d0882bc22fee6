"""Keyed collections."""

from __future__ import annotations

from typing import Any

import numpy as np

from localmath.dialects import law
from localmath.frontend.descriptors.base import Handles
from localmath.frontend.descriptors.elements import element_of, record_of
from localmath.frontend.descriptors.extents import plain
from localmath.frontend.descriptors.stores import Collection, Store
from localmath.frontend.errors import refusal, require
from localmath.frontend.trace.dispatch import DISPATCH


class KeyedCollection(Collection):
    """At most `capacity` records of a `key` and a `value`, in ascending order of key. Each key is there once."""

    def __init__(self, key: Any, value: Any, capacity: int | None, *, name: str | None = None) -> None:
        dtype, classes = record_of({"key": _element(key), "value": _element(value)})
        plain_key = all(member.number == member.dtype for member in law.members(dtype["key"]))
        require(plain_key, "a key holds no float16 or complex number", hint="use float32, or a record of two floats")
        super().__init__(dtype, capacity, provenance=False, name=name)
        self._set(record_classes=classes)

    def part(self, name: str) -> Store:
        """The "key" or the "value" alone, as far as its type goes."""
        part = Store(f"{self.label}.{name}", self.dtype[name])
        part._set(record_classes={path[1:]: each for path, each in self.record_classes.items() if path[:1] == (name,)})
        return part

    def get(self, key: Any, default: Any = None) -> Any:
        """In a stage, the key's value, or else `default`."""
        if default is None:
            raise refusal("type", "`get` needs a default in a stage", hint="write `c.get(key, 0)`, or test `key in c`")
        return DISPATCH.look_up(self, key, default)

    def find(self, key: Any) -> Any:
        """In a stage, the key's position among the records, or -1."""
        return DISPATCH.find(self, key)

    def items(self) -> Any:
        """In a stage, each key with its value, in ascending order of key."""
        return DISPATCH.all_records(self)

    def keys(self) -> Any:
        return DISPATCH.all_records(self, 0)

    def values(self) -> Any:
        return DISPATCH.all_records(self, 1)

    as_series = keys

    def __contains__(self, key: Any) -> bool:
        hint = "in an evaluator, write `c.find(key) >= 0`; outside a stage, ask `prepared.numpy(c)`"
        raise refusal("not_static", f"only the notation can test whether a key is `in` {self.label}", hint=hint)

    def append(self, record: Any, group: Any = None, by: Any = None, *, keep: bool = False) -> None:
        raise refusal("type", f"{self.label} is keyed", hint="write to it with `c[key] += value`")

    def declare(self, handle: Handles) -> law.Declaration:
        return law.CollectionOp(self.label, self.dtype, plain(self.capacity), None, provenance=False, keyed=True)

    def __repr__(self) -> str:
        return self._show(*(self.part(name).element_text for name in ("key", "value")), f"capacity={self.capacity!r}")


def _element(spec: Any) -> tuple[np.dtype, dict[tuple[str, ...], type]]:
    """A tuple of types is a record of them, whose members NumPy would name `f0`, `f1` and so on."""
    is_array = isinstance(spec, tuple) and len(spec) == 2 and _is_shape(spec[1])
    if type(spec) is tuple and spec and not is_array:
        return record_of({f"f{k}": _element(part) for k, part in enumerate(spec)})
    return element_of(spec)


def _is_shape(shape: Any) -> bool:
    return all(
        isinstance(extent, int | np.integer) for extent in (shape if isinstance(shape, tuple | list) else [shape])
    )
