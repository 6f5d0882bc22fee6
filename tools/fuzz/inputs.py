"""The data that a generated program binds. Each array has a seed of its own, so removing one changes no other."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import localmath as lm
from localmath.dialects.law import members
from localmath.frontend.descriptors.extents import plain
from localmath.sizes import evaluate

LAYOUTS = ("contiguous", "fortran", "negative", "gaps", "unaligned")
FILLER = 0xA5
MARGIN = 64


def numbers(rng: np.random.Generator, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """Mostly tame values. Some arrays have many ties, and some have special values."""
    if dtype.kind == "b":
        return rng.random(shape) < rng.choice([0.2, 0.6, 0.9])
    if dtype.kind == "c":
        return numbers(rng, np.finfo(dtype).dtype, (*shape, 2)).view(dtype)[..., 0]
    if dtype.kind == "f":
        info = np.finfo(dtype)
        tame = rng.standard_normal(shape) * 3 if rng.random() < 0.8 else rng.integers(-2, 3, shape) * 0.5
        special = [0.0, -0.0, np.nan, np.inf, -np.inf, info.max, -info.max, info.smallest_subnormal]
        special += [2.0**31, 2.0**63] if info.bits > 16 else []
    else:
        info = np.iinfo(dtype)
        wide = rng.random() < 0.25
        tame = rng.integers(info.min if wide else max(info.min, -9), info.max if wide else 10, shape, dtype)
        special = [0, 1, info.min, info.max, info.max // 2 + 1, info.bits]
    rare = rng.random(shape) < rng.choice([0, 0, 0.02, 0.3])
    return np.where(rare, rng.choice(np.array(special, dtype), shape), tame.astype(dtype))


def keys(rng: np.random.Generator, shape: tuple[int, ...], limit: int, spread: str) -> np.ndarray:
    """Values below `limit`. With the spread "even", none is used more often than it must be."""
    count, limit = math.prod(shape), max(limit, 1)
    match spread:
        case "even":
            values = rng.permutation(max(count, limit))[:count] % limit
        case "sorted":
            values = np.arange(count) * limit // max(count, 1)
        case "skewed":
            values = rng.zipf(1.5, count) % limit
        case _:
            values = np.full(count, rng.integers(limit))
    return values.reshape(shape)


def spoil(rng: np.random.Generator, array: np.ndarray, bad_values: Sequence[int]) -> None:
    if array.size:
        array.flat[rng.integers(array.size, size=2)] = rng.choice(bad_values, 2)


class Inputs:
    """Makes one set of bindings, and remembers what the comparison needs of them. A GPU borrows no host field."""

    def __init__(self, borrows: bool = True, extents: Mapping[str, int] | None = None) -> None:
        self.borrows, self.extents = borrows, extents or {}
        self.borrowed = []
        self.edits = []
        self.temporaries = set()

    def number(self, size: Any) -> Any:
        return evaluate(plain(size), self.extents) if isinstance(size, lm.Extent) else size

    def temporary(self, field: lm.Field) -> Any:
        self.temporaries.add(field)
        return lm.temporary()

    def field(
        self, field: lm.Field, seed: int, layout: str, limit: int | None = None, spread: str = "even", bad: bool = False
    ) -> Any:
        rng, shape = np.random.default_rng(seed), tuple(map(self.number, field.space.shape))
        limit = self.number(limit)
        values = np.zeros(shape, field.dtype)
        if limit is not None:
            values = keys(rng, values.shape, limit, spread)
            if bad:
                spoil(rng, values, [-1, -2, limit, 0, 2**31, 2**32])
            values = values.astype(field.dtype.base)
            if values.size == 1:  # it may count a repeat's rounds, which must end
                values = np.minimum(values, min(limit, np.iinfo(values.dtype).max))
        elif values.dtype.names is None:
            values = numbers(rng, values.dtype, values.shape)
        else:
            for member in members(field.dtype):
                values[member.path[0]] = numbers(rng, member.dtype, shape + member.shape)
        if layout == "owned" or not self.borrows:
            return lm.allocate(values)
        if values.dtype.names and rng.random() < 0.5:
            return {name: self.laid_out(values[name], layout) for name in values.dtype.names}
        return self.laid_out(values, layout)

    def contents(self, collection: lm.Collection, seed: int, key_count: int) -> Any:
        """The keys are in no order, and fit every type."""
        rng = np.random.default_rng(seed)
        count = int(rng.integers(self.number(collection.capacity) // 3 + 1))
        groups = self.number(collection.groups.size) if collection.groups else 1
        if not groups:
            return lm.allocate()
        records = Inputs(borrows=False).field(lm.Field(lm.Space(count), collection.dtype), seed, "owned").values
        by = {f"f{k}": rng.integers(2, size=count) for k in range(key_count)}
        starts = [0, *np.sort(rng.integers(count + 1, size=groups - 1)), count]
        return lm.allocate({"records": records, "starts": starts, "by": by["f0"] if key_count == 1 else by})

    def table(self, collection: lm.KeyedCollection, seed: int) -> Any:
        """Records in no order, whose keys differ."""
        count = min(self.number(collection.capacity), 9)
        records = np.zeros(count, collection.dtype)
        for own_seed, name in enumerate(("key", "value"), seed):
            field = lm.Field(lm.Space(count), collection.dtype[name])
            records[name] = Inputs(borrows=False).field(field, own_seed, "owned").values
        keys = records["key"][records["key"].dtype.names[0]] if records["key"].dtype.names else records["key"]
        _, firsts = np.unique(keys.reshape(count, -1)[:, 0] if count else [], return_index=True)
        return lm.allocate(records[firsts[::-1]])

    def laid_out(self, values: np.ndarray, layout: str) -> np.ndarray:
        """A copy, inside a block whose other bytes nothing may write."""
        step = 2 if layout == "gaps" else 1
        shape = [extent * step for extent in values.shape]
        block = np.full(math.prod(shape) * values.itemsize + 2 * MARGIN, FILLER, np.uint8)
        offset, order = MARGIN + (layout == "unaligned"), "F" if layout == "fortran" else "C"
        whole = np.ndarray(shape, values.dtype, block, offset, order=order)
        view = whole[(slice(None, None, -1 if layout == "negative" else step),) * values.ndim]
        view[...] = values
        self.borrowed.append((block, view))
        return view

    def relation(
        self,
        relation: Any,
        seed: int,
        spread: str = "even",
        holes: bool = False,
        bad: bool = False,
        layout: str | None = None,
    ) -> Any:
        """With a `layout` the tables are mutable, and get new contents after the first execution."""
        rng = np.random.default_rng(seed)
        dtype, counted, slot = rng.choice(["int32", "int64"]), rng.random() < 0.5, int(rng.integers(2))
        spoiled = int(rng.integers(2)) if layout else 0

        def version(number: int) -> dict[str, np.ndarray]:
            tables = _tables(rng, relation, self.number, spread, holes, counted, bad and number == spoiled)
            return {name: table if name == "active" else table.astype(dtype) for name, table in tables.items()}

        if layout is None:
            return version(0)
        tables = {name: self.laid_out(table, layout) for name, table in version(0).items()}
        generation = np.ones(2, np.uint64)
        self.edits += [(tables[name], table) for name, table in version(1).items()] + [(generation, 2)]
        return lm.MutableRelationStorage(tables, generation, slot=slot)

    def advance(self) -> None:
        for array, values in self.edits:
            array[...] = values

    def has_stray_writes(self) -> bool:
        """Overwrites the borrowed arrays, so ask last."""
        for _, view in self.borrowed:
            view[...] = np.full(view.itemsize, FILLER, np.uint8).view(view.dtype if view.dtype != bool else "u1")[0]
        expected = ((block, FILLER, 1 if view.dtype == bool else FILLER) for block, view in self.borrowed)
        return any(((block != outside) & (block != inside)).any() for block, outside, inside in expected)


def _tables(
    rng: np.random.Generator, relation: Any, number: Callable, spread: str, holes: bool, counted: bool, bad: bool
) -> dict[str, np.ndarray]:
    size, degree = number(relation.domain.size), relation.degree
    packed, ghostly = isinstance(relation, lm.PackedRelation), isinstance(relation, lm.BoundaryRelation)
    shape, limit = (size + 3 * packed, degree), number(relation.codomain.size)
    if ghostly:
        padded = map(sum, zip(map(number, relation.codomain.shape), relation.lower, relation.upper, strict=True))
        shape, limit = (math.prod(padded),), number(relation.ghosts.size)
    endpoints = keys(rng, shape, limit, spread)
    endpoints[rng.random(shape) < (1 if limit == 0 else 0.2 * holes)] = -1
    tables = {"endpoints": endpoints}
    if packed:
        tables["active"] = rng.random(shape[0]) >= 0.2 * holes
        tables["offsets"] = rng.integers(4, size=2)
        tables["counts"] = rng.integers(size // 2 if holes else size, size + 1, size=2)
    elif counted and not ghostly:
        tables["counts"] = rng.integers(0 if holes else degree, degree + 1, size)
    if bad:
        name = rng.choice([name for name in tables if name != "active"])
        spoil(rng, tables[name], [-2, limit, size + degree + 1, 2**31 - 1, 2**32])
    return tables
