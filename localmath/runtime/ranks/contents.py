"""A split collection between executions: its contents, out of and into the fields that hold them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from localmath.dialects import law
from localmath.frontend import Collection, KeyedCollection
from localmath.passes.distribute.distribution import Dealt
from localmath.passes.distribute.parts import Block, Part
from localmath.runtime.binding.contents import Contents
from localmath.runtime.binding.conversion import member_values
from localmath.runtime.ranks.ordering import rises
from localmath.runtime.storage import Held, joined

Pieces = dict[str, list[np.ndarray]]
"""For each field by its name: the members of what this rank owns."""
Reader = Callable[[str, tuple], np.ndarray]
"""Gives an array of `Contents`, by its name, at an index. All ranks call it alike, each with its own index."""


class Loaded(NamedTuple):
    """What `set` takes from `load`."""

    pieces: Pieces


class SplitContents:
    """`read` gives the rank's part of one of the fields, by its name. `held` has no arrays."""

    def __init__(
        self, held: Held, dealt: Dealt, fields: Mapping[str, Any], parts: Mapping[str, Part], read: Callable[[str], Any]
    ) -> None:
        assert isinstance(held.descriptor, Collection)
        self.held, self.collection, self.keys = held, held.descriptor, held.binding.keys
        self.names, self.page, self._read = dealt.fields, dealt.page, read
        self.fields = {role: fields[name] for role, name in self.names.items()}
        whole = {role: Block(0, [[0, n] for n in field.space.shape]) for role, field in self.fields.items()}
        self.parts = {role: parts.get(name) or whole[role] for role, name in self.names.items()}

    @property
    def count(self) -> int:
        return int(self._read(self.names["count"])[0])

    def owned(self, count: int | None = None) -> tuple:
        """The positions of the rank's live records. They come first in its part."""
        (index,), count = self.parts["records"].index, self.count if count is None else count
        is_run = isinstance(index, slice)
        return (slice(min(index.start, count), min(index.stop, count)) if is_run else index[index < count],)

    def _groups(self) -> np.ndarray:
        return self.parts["bounds"].sites_within()

    def own(self) -> Contents:
        """The rank's records. The starts of groups are not among them."""
        live = len(np.r_[self.owned()])
        tags: Any = self._read(self.names["tags"])[:live] if "tags" in self.names else None
        sources = {name: tags[name].copy() for name in ("source_item", "source_lane") if self.collection.provenance}
        by = joined(self.keys.element, (live,), lambda k: tags[f"key{k}"].copy()) if self.keys.dtypes else None
        return Contents(live, self._read(self.names["records"])[:live].copy(), by=by, **sources)

    def arrays(self) -> Iterator[tuple[str, int, tuple, np.ndarray]]:
        """Each array of the contents: its name and length, and an index with the rank's values there."""
        count, groups = self.count, self.collection.groups
        for name, values in vars(self.own()).items():
            if name == "starts" and groups is None:
                yield name, 2, (slice(0, 2),), np.array([0, count])
            elif name == "starts" and groups:
                ends = self._read(self.names["bounds"])[..., 1].ravel().astype(np.int64)
                yield name, groups.size + 1, (np.append(0, self._groups() + 1),), np.append(0, ends)
            elif isinstance(values, np.ndarray):
                yield name, count, self.owned(), values

    def pieces_of(self, values: Mapping[Any, np.ndarray]) -> Pieces:
        """From all the contents, as `collection_values` has checked them."""
        count, members = int(values["count"][0]), range(len(law.members(self.collection.dtype)))
        index, starts = self.owned(count), values["starts"]
        tags = {name: values[name][index] for name in ("source_item", "source_lane") if name in values}
        tags |= {f"key{k}": values[name][index] for k, name in enumerate(self.keys.columns) if count}
        firsts = [values[k][:: self.page] for k in members]
        return self._pieces(count, [values[k][index] for k in members], tags, firsts, starts.__getitem__)

    def pieces_from(self, count: int, read: Reader) -> tuple[Loaded, bool]:
        """From contents that no rank has all of. Gives too whether these are sure to be valid, and in order."""
        element, index, groups = self.collection.dtype, self.owned(count), self.collection.groups

        def members(name: str, dtype: np.dtype, at: tuple) -> list[np.ndarray]:
            return member_values(found := read(name, at), dtype, found.shape[:1], name)

        def starts_at(at: np.ndarray) -> np.ndarray:
            distinct, inverse = np.unique(at, return_inverse=True)
            return read("starts", (distinct,))[inverse]

        records = members("records", element, index)
        tags = {name: read(name, index) for name in ("source_item", "source_lane") if self.collection.provenance}
        keys = members("by", self.keys.element, index) if self.keys.dtypes else ()
        tags |= {f"key{k}": column for k, column in enumerate(keys)}
        firsts = members("records", element, (np.arange(0, count, self.page),)) if "firsts" in self.names else []
        pieces = self._pieces(count, records, tags, firsts, starts_at)
        is_valid = starts_at(np.array([0, groups.size if groups else 1])).tolist() == [0, count]
        if groups is not None:
            is_valid &= bool((np.diff(pieces[self.names["bounds"]][0]) >= 0).all())
        if isinstance(self.collection, KeyedCollection):
            split, positions = len(law.members(element["key"])), np.r_[index].astype(np.int64)
            before = members("records", element, (np.maximum(positions - 1, 0),))
            is_valid &= bool((rises(before[:split], records[:split]) | (positions == 0)).all())
        return Loaded(pieces), is_valid

    def _pieces(
        self,
        count: int,
        records: list[np.ndarray],
        tags: dict[str, np.ndarray],
        firsts: list[np.ndarray],
        starts_at: Callable[[np.ndarray], np.ndarray],
    ) -> Pieces:
        names = self.fields["tags"].dtype.names if "tags" in self.fields else ()
        live = {"count": [np.array([count])], "records": records, "firsts": firsts}
        if "group" in names:
            positions = np.r_[self.owned(count)].astype(np.int64)
            tags["group"] = _groups_at(positions, math.prod(self.parts["bounds"].shape), starts_at)
        live["tags"] = [tags.get(name, np.zeros(0)) for name in names]
        if "bounds" in self.names:
            bounds = np.stack([starts_at(self._groups() + side) for side in (0, 1)], axis=1)
            live["bounds"] = [np.clip(bounds, -1, count + 1).reshape(*self.parts["bounds"].owned_shape, 2)]
        pieces: Pieces = {}
        for role, name in self.names.items():
            shape = self.parts[role].owned_shape
            pieces[name] = [
                np.zeros((*shape, *each.shape), each.dtype) for each in law.members(self.fields[role].dtype)
            ]
            for piece, column in zip(pieces[name], live[role], strict=False):  # `firsts` takes only the keys
                piece[: len(column)] = column
        return pieces


def _groups_at(positions: np.ndarray, groups: int, starts_at: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The last group that starts at or before each position, by halving."""
    found = np.zeros(len(positions), np.int64)
    for bit in reversed(range((groups - 1).bit_length())):
        further = np.minimum(found + 2**bit, groups - 1)
        found = np.where(starts_at(further) <= positions, further, found)
    return found
