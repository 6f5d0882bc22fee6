"""The caller's arrays, and the Python numbers that a stage sees in their place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from localmath.dialects import law

Element = tuple[Any, ...]
"""The scalars of one element, in the form that `arithmetic` describes."""


@dataclass(frozen=True)
class CollectionState:
    """A collection's storage. Stages write these arrays in place; only the first `count[0]` records are live.

    `members` has one array per member: the capacity, then the member's shape. `starts` has one entry per group and the
    end, or 0 and the count without groups. `source_item` and `source_lane` are None without provenance.
    `by` has one array for each key that the collection stores.
    """

    members: Sequence[np.ndarray]
    count: np.ndarray
    starts: np.ndarray
    source_item: np.ndarray | None = None
    source_lane: np.ndarray | None = None
    by: Sequence[np.ndarray] = ()

    @staticmethod
    def empty(collection: law.CollectionOp) -> CollectionState:
        capacity, groups = collection.size, collection.groups
        return CollectionState(
            members=[np.zeros((capacity, *member.shape), member.dtype) for member in law.members(collection.dtype)],
            count=np.zeros(1, np.int64),
            starts=np.zeros((1 if groups is None else groups.size) + 1, np.int64),
            source_item=np.zeros(capacity, np.int64) if collection.provenance else None,
            source_lane=np.zeros(capacity, np.int32) if collection.provenance else None,
            by=[np.zeros(capacity, dtype) for dtype in law.stored_keys(collection).dtypes],
        )


def held_as(dtype: np.dtype) -> np.dtype:
    """The type whose `tolist` gives a stage's values."""
    return np.dtype(np.float64 if dtype.kind == "f" else f"i{dtype.itemsize}")


def as_number(value: Any, dtype: np.dtype) -> Any:
    """The number that a stage's signless value stands for."""
    return value % 2 ** (8 * dtype.itemsize) if dtype.kind == "u" else value


class Snapshot(dict[str, list[list[Any]]]):
    """What the running stage reads: by a store's name, one flat list for each scalar of its element.

    A store is copied when it is first read, which is early enough because a stage publishes only as it ends.
    """

    def __init__(self, storage: Mapping[str, Any]) -> None:
        super().__init__()
        self.storage = storage
        self.parameters: Mapping[str, Any] = {}
        self.stores: dict[str, law.Store] = {}
        self._positions: dict[str, dict[tuple[int, int], int]] = {}

    def __missing__(self, name: str) -> list[list[Any]]:
        store, columns = self.stores[name], []
        for member, array in zip(law.members(store.dtype), self.arrays(store), strict=True):
            live = array[: self.count(store)] if isinstance(store, law.CollectionOp) else array
            with np.errstate(all="ignore"):
                columns += live.astype(held_as(member.dtype)).reshape(-1, member.size).T.tolist()
        self[name] = columns
        return columns

    def renew(self) -> None:
        self.clear()
        self._positions.clear()

    def arrays(self, store: law.Store) -> Sequence[np.ndarray]:
        bound = self.storage[store.label.data]
        return bound.members if isinstance(store, law.CollectionOp) else bound

    def collection(self, collection: law.Store) -> CollectionState:
        return self.storage[collection.label.data]

    def count(self, collection: law.Store) -> int:
        return int(self.collection(collection).count[0])

    def control(self, source: Any) -> int:
        """The number in a parameter or in a field of one element; a collection's count."""
        if isinstance(source, law.CollectionOp):
            return self.count(source)
        if isinstance(source, law.ParameterOp):
            return int(as_number(self.parameters[source.label.data], source.dtype))
        return int(self.arrays(source)[0].item())

    def position(self, collection: law.CollectionOp, item: int, lane: int) -> int:
        name = collection.label.data
        if name not in self._positions:
            state, count = self.collection(collection), self.count(collection)
            assert state.source_item is not None and state.source_lane is not None
            sources = zip(state.source_item[:count].tolist(), state.source_lane[:count].tolist(), strict=True)
            self._positions[name] = {source: position for position, source in enumerate(sources)}
        return self._positions[name].get((item, lane), -1)

    def publish_scalars(self, store: law.Store, scalars: Mapping[tuple[int, int], Any]) -> None:
        """Writes scalars, given by their flat site and their component, and touches no others."""
        members, arrays = law.members(store.dtype), self.arrays(store)
        for (site, component), scalar in scalars.items():
            member = members[number := law.member_of(store.dtype, component)]
            index = (*np.unravel_index(site, store.shape), *np.unravel_index(component - member.first, member.shape))
            with np.errstate(all="ignore"):
                arrays[number][index] = np.array(scalar, held_as(member.dtype)).astype(member.dtype)

    def publish(self, store: law.Store, elements: Mapping[int, Element]) -> None:
        """Writes elements, given by their flat site, into the caller's arrays."""
        if not elements:
            return
        sites = np.unravel_index(list(elements), store.shape)
        for member, array in zip(law.members(store.dtype), self.arrays(store), strict=True):
            scalars = [element[member.first : member.first + member.size] for element in elements.values()]
            with np.errstate(all="ignore"):
                array[sites] = np.array(scalars, held_as(member.dtype)).astype(member.dtype).reshape(-1, *member.shape)
