"""`law.deal`: a sample sort of the ranks' records, and their way to the ranks that own their positions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from localmath.dialects import law
from localmath.passes.distribute.distribution import Dealing
from localmath.passes.distribute.parts import Block, Part, begins_run, even_cuts
from localmath.runtime.memory.arrays import Array
from localmath.runtime.ranks.ordering import first_at_least, key_words, stable_order, words_of
from localmath.runtime.ranks.team import Team
from localmath.runtime.ranks.wire import Wire

Rows = dict[Any, np.ndarray]
"""Columns: the members of the records by their numbers, and the others by their names."""

_SAMPLES = 32
"""From each rank, and two more for each rank that there is. No rank then gets more than 1.5 shares of distinct keys."""


class Dealer:
    """One call. `arrays` has the members of the op's fields, the count of its collection, and that one's members."""

    def __init__(
        self, team: Team, wire: Wire, op: law.DealOp, dealing: Dealing, parts: dict[str, Part], arrays: Sequence[Array]
    ) -> None:
        self.team, self.wire, self.dealing, self.dealt = team, wire, dealing, dealing.dealt
        self.fields, rest = dict(zip(dealing.roles, op.fields, strict=True)), iter(arrays)
        self.arrays = {role: [next(rest) for _ in law.members(field.dtype)] for role, field in self.fields.items()}
        self.parts = {role: parts[name] for role, name in self.dealt.fields.items() if name in parts}
        self.filled, *self.source = rest
        self.element, self.step = op.collection.dtype, getattr(self, op.does.data)

    def __call__(self) -> None:
        if "gate" not in self.arrays or self._single("gate"):
            self.step()

    def count(self) -> None:
        self._set("total", sum(self._each(int(self.wire.read(self.filled)[0]))) + self._kept)

    def spread(self) -> None:
        self._publish(dict(enumerate(self._own())), 0)

    def shuffle(self) -> None:
        rows = self._with_held(self._outbox())
        members = range(len(law.members(self.element["record"]["key"])))
        rows = self._routed(rows, lambda rows: key_words([rows[k] for k in members]))
        rows = _taken(rows, stable_order([words_of(rows["item"])]))
        for array, column in zip(self.arrays["inbox"], rows.values(), strict=True):
            self.wire.fill(array, len(column), column)
        self._set("arrived", len(rows["item"]))

    def sort(self) -> None:
        rows, tags = self._outbox(), self.fields["tags"].dtype if "tags" in self.fields else np.dtype([])
        items = rows["item"]
        if "source_item" in (tags.names or ()):
            lanes = np.zeros(len(items), np.int32) if self.dealing.is_once else _places_in_runs(items)
            rows |= {"source_item": items, "source_lane": lanes}
        for name in tags.names or ():  # keys are compared in the type that is stored; a stage with no append has none
            rows[name] = rows.get(name, items[:0]).astype(tags[name], copy=False)
        names = ["group"] * ("group" in rows) + [name for name in rows if str(name).startswith("key")]
        if names:
            rows = self._with_held(rows)

        def keys(rows: Rows) -> list[np.ndarray]:
            return [words_of(rows[name]) for name in (*names, "item")]

        rows = self._routed(rows, keys)
        self._publish(_taken(rows, stable_order(keys(rows))), 0 if names else self._kept)

    @property
    def _kept(self) -> int:
        return self._single("count") if self.dealing.keeps else 0

    def _single(self, role: str) -> int:
        return int(self.wire.read(self.arrays[role][0])[0])

    def _set(self, role: str, number: int) -> None:
        self.wire.fill(self.arrays[role][0], 1, number)

    def _each(self, own: Any) -> list[Any]:
        self.wire.count(collectives=1)
        return self.team.comm.allgather(own)

    def _own(self) -> list[np.ndarray]:
        count = int(self.wire.read(self.filled)[0])
        return [self.wire.read(array.head(count)) for array in self.source]

    def _outbox(self) -> Rows:
        numbers = itertools.count()
        names = (
            next(numbers) if member.path[0] == "record" else member.path[0] for member in law.members(self.element)
        )
        return dict(zip(names, self._own(), strict=True))

    def _stored(self) -> dict[Any, Array]:
        tags = self.fields["tags"].dtype.names or () if "tags" in self.fields else ()
        return dict(enumerate(self.arrays["records"])) | dict(zip(tags, self.arrays.get("tags", ()), strict=True))

    def _with_held(self, rows: Rows) -> Rows:
        """They come first, as the items below zero."""
        if not self.dealing.keeps:
            return rows
        count = self._kept
        if part := self.parts.get("records"):
            index, positions = part.index_within(((0, count),)), part.sites_within(((0, count),))
        else:
            first, end = even_cuts(count, self.team.size)[self.team.rank : self.team.rank + 2]
            index, positions = (slice(first, end),), np.arange(first, end)
        held = {name: self.wire.read(array)[index] for name, array in self._stored().items()}
        held["item"] = positions - count
        return {name: np.concatenate([held[name], column]) for name, column in rows.items()}

    def _routed(self, rows: Rows, keys: Callable[[Rows], list[np.ndarray]]) -> Rows:
        """Each rank gets a range of the keys, as one sorted run from each rank."""
        ranks, words = self.team.size, keys(rows)
        if (order := stable_order(words)) is not None:
            rows, words = _taken(rows, order), [word[order] for word in words]
        count = len(words[0])
        chosen = np.linspace(0, count - 1, min(count, _SAMPLES + 2 * ranks)).round().astype(np.int64)
        everyone = [each for each in self._each((count, np.stack([word[chosen] for word in words]))) if each[0]]
        if all(left[:, -1].tolist() < right[:, 0].tolist() for (_, left), (_, right) in itertools.pairwise(everyone)):
            return rows
        samples = np.concatenate([each for _, each in everyone], axis=1)
        weights = np.concatenate([np.full(each.shape[1], size / each.shape[1]) for size, each in everyone])
        order = np.lexsort(samples[::-1])
        reached = np.cumsum(weights[order])
        splitters = samples[:, order[reached.searchsorted(reached[-1] * np.arange(1, ranks) / ranks)]]
        return self._sent(rows, [0, *(first_at_least(words, key) for key in splitters.T), count])

    def _sent(self, rows: Rows, cuts: Sequence[int] | np.ndarray | None) -> Rows:
        """Each rank gets the rows between two cuts, or for None all of them. They arrive in the order of the ranks."""
        team, length = self.team, len(next(iter(rows.values())))
        counts = np.full(team.size, length) if cuts is None else np.diff(cuts)
        theirs = None if cuts is None else team.swap_counts(counts)  # `joined` finds its own
        self.wire.count(collectives=1)

        def send(column: np.ndarray) -> np.ndarray:
            self.wire.count_dealt(counts, team.rank, column[:1].nbytes)
            return team.joined(column) if cuts is None else team.deal(column, counts, theirs)[0]

        return _mapped(rows, send)

    def _to_owners(self, role: str, rows: Rows, first: int) -> Rows:
        """The rows are for consecutive sites, in the order of the ranks. So each gets its own in ascending order."""
        part, count = self.parts.get(role), len(next(iter(rows.values())))
        if part is None:
            return self._sent(rows, None)
        if isinstance(part, Block) and part.runs:
            return self._sent(rows, np.clip(np.subtract(part.runs, first), 0, count))
        owners = self.dealt.owners_of[role](np.arange(first, first + count))
        cuts = np.cumsum([0, *np.bincount(owners, minlength=self.team.size)])
        return self._sent(_taken(rows, stable_order([words_of(owners)])), cuts)

    def _publish(self, rows: Rows, start: int) -> None:
        """The ranks' rows are in order, and take the positions from `start` on."""
        ends = np.cumsum([start, *self._each(len(rows[0]))]).tolist()
        first, stored, part = ends[self.team.rank], self._stored(), self.parts.get("records")
        if "bounds" in self.arrays:
            self._find_bounds(rows["group"])
        if "firsts" in self.arrays:
            page, arrays = self.dealt.page, self.arrays["firsts"]
            keys = self._sent({k: rows[k][-first % page :: page] for k in range(len(arrays))}, None)
            self._write(arrays, keys, (slice(len(keys[0])),))
        arrived = self._to_owners("records", {name: rows[name] for name in stored}, first)
        index = part.index_within(((start, ends[-1]),)) if part else (slice(start, ends[-1]),)
        self._write([*stored.values()], arrived, index)
        self._set("count", ends[-1])

    def _write(self, arrays: Sequence[Array], rows: Rows, index: tuple) -> None:
        for array, column in zip(arrays, rows.values(), strict=True):
            with self.wire.writing(array) as elements:
                elements[index] = column

    def _find_bounds(self, groups: np.ndarray) -> None:
        """Each rank adds up the sizes of a run of the groups. Only those that have records are sent to it."""
        team, part = self.team, self.parts.get("bounds")
        shape = part.shape if part else self.fields["bounds"].shape
        runs = (isinstance(part, Block) and part.runs) or even_cuts(math.prod(shape), team.size)
        first, end = runs[team.rank : team.rank + 2]
        heads = np.flatnonzero(begins_run(groups))
        found = {"group": groups[heads], "size": np.diff(heads, append=len(groups))}
        found = self._sent(found, found["group"].searchsorted(runs))
        ends = np.zeros(end - first + 1, np.int64)
        np.add.at(ends, found["group"] - (first - 1), found["size"])
        ends[0] = sum(self._each(int(found["size"].sum()))[: team.rank])
        bounds = np.empty((end - first, 2), np.int32)
        bounds[:, 0], bounds[:, 1] = (ends := ends.cumsum())[:-1], ends[1:]
        (arrived,) = self._to_owners("bounds", {0: bounds}, first).values()
        arrived = arrived.reshape(*(part.owned_shape if part else shape), 2)
        self._write(self.arrays["bounds"], {0: arrived}, part.local_index if part else (...,))


def _places_in_runs(items: np.ndarray) -> np.ndarray:
    heads = np.flatnonzero(begins_run(items))
    return np.arange(len(items)) - np.repeat(heads, np.diff(heads, append=len(items)))


def _mapped(rows: Rows, change: Callable[[np.ndarray], np.ndarray]) -> Rows:
    """A column that stands under two names is changed once."""
    changed = {key: change(column) for key, column in {id(column): column for column in rows.values()}.items()}
    return {name: changed[id(column)] for name, column in rows.items()}


def _taken(rows: Rows, order: np.ndarray | None) -> Rows:
    return rows if order is None else _mapped(rows, lambda column: column.take(order, axis=0))
