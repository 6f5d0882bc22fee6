"""Collect as a partition: tally the records, and evaluate again into the places that they then have."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i32, i64
from xdsl.ir import SSAValue

from localmath.dialects import law, plan
from localmath.dialects.facts import set_fact
from localmath.dialects.scalars import value_type
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.keys import Packing, bits_for, bits_of, encode
from localmath.passes.emit.memory import Array, Elements, Site
from localmath.passes.emit.sorting import Sorter, find_starts
from localmath.passes.emit.steps import Steps
from localmath.passes.publish.stage import Effects, Port, Stage
from localmath.sizes import (
    is_static,
    least,
    most_items,
)


class Collection:
    """`columns` has the records, and then their sources if it keeps those."""

    def __init__(self, stage: Stage, port: Port) -> None:
        self.stage, self.port, shape = stage, port, port.facts.writes.shape
        self.count, self.starts, *others = map(Array.of, port.op.parts)
        is_numbered = bool(others) and others[-1].memory.owner.facts.role == "field"  # type: ignore[union-attr]
        self.numbers = others.pop() if is_numbered else None
        """On a rank: each item's number in the whole law."""
        sources = [array for array in others if str(array.memory.owner.facts.parts[0]).startswith("source")]  # type: ignore[union-attr]
        self.columns, self.keys = Elements((*port.into.arrays, *sources)), Elements(tuple(others[len(sources) :]))
        self.groups, self.total = math.prod(shape) if shape else None, stage.judge.word()
        most = port.facts.writes.most_by(stage.size)
        self.drops = port.facts.drops or port.facts.target == law.PRINTED
        self.capacity = port.into.size if port.facts.keeps else least(port.into.size, most)

    def in_order(self) -> SSAValue:
        """A partition of one bucket, which is tallied and judged."""
        handle = self.stage.prepare.add(
            plan.PartitionOp(1, self.count.memory if self.port.facts.keeps else None)
        ).handle
        for b, _ in self.port.writes(self.stage.riders):
            b.insert(plan.TallyOp(handle, b.constant(0)))
        self.judge(handle, 1)
        return handle

    def judge(self, partition: SSAValue, buckets: int) -> None:
        self.stage.judge.add(plan.CommitOp(partition))
        self.judge_total(self.stage.judge, lambda b: b.insert(plan.StartOp(partition, b.constant(buckets))).position)

    def judge_total(self, steps: Steps, records: Callable[[Builder], Index]) -> None:
        facts, room = self.port.facts, self.port.into.size
        with steps.serial("total") as b:
            total = records(b)
            steps.set(b, self.total, total if self.drops else b.min(total, room))
            if "overflow" in facts.fails:
                reason = plan.Reason(
                    "overflow", f"there are more records than {facts.target!r} can hold", "at most"
                ).up_to(room)
                b.check(b.compare("sle", total, room), reason, total).location = self.port.op.location

    def row(self, b: Builder, item: Site, values: Sequence[SSAValue], lane: Index) -> list[Index]:
        """A scalar for each column."""
        number = self.stage.number(b, item)
        row = [*values[: self.port.scalars], self.numbers.load(b, number) if self.numbers else number, lane]
        return row[: len(self.columns.scalars)]

    def rows(self, effects: Effects) -> Iterator[tuple[Builder, plan.EmitOp, list[Index]]]:
        with self.port.at_start() as b:
            lane = b.local(plan.INDEX, 0)
        for b, emit in self.port.writes(effects):
            yield b, emit, self.row(b, self.stage.item, emit.values, b.advance(lane))

    def close(self) -> None:
        steps = self.stage.finish
        with steps.serial("count") as b:
            self.count.store(b, steps.get(b, self.total), 0)
            self.starts.store(b, steps.get(b, self.total), self.starts.shape[0] - 1)


def append(stage: Stage, port: Port) -> None:
    """Canonical order is the order of storage, so records go straight to the collection."""
    collection = Collection(stage, port)
    drops = collection.drops
    compresses = port.facts.strategy == "compress" and not drops
    partition, own = collection.in_order(), Effects()
    for b, _, row in collection.rows(own if compresses else stage.writes):
        place = b.insert(plan.PlaceOp(partition, b.constant(0)))
        set_fact(place, "plan.batches", compresses or None)
        with b.when(b.below(place.position, port.into.size) if drops else None):
            collection.columns.store(b, row, place.position, port.facts.streams and not drops)
    stage.run(stage.change, "compress", own)
    collection.close()


def sort(stage: Stage, port: Port) -> None:
    """A record of at most 32 bits, with no other column, rides through the sort in place of its position.

    If every item has as many records, their places need no count, and the evaluation that checks them stages them.
    """
    collection, steps, facts = Collection(stage, port), stage.gather, port.facts
    each, groups, capacity = facts.writes.most, collection.groups, collection.capacity
    is_even = is_static([each]) and facts.writes.least == each and stage.is_whole
    partition = None if is_even and not facts.keeps and "overflow" not in facts.fails else collection.in_order()
    if partition is None:
        collection.judge_total(steps, lambda b: stage.size * each)
        with port.at_start() as b:
            cursor = b.local(plan.INDEX, b.mul(stage.item.flat(b), each))
    opening = stage.prepare if partition is None else steps
    key_dtypes = collection.keys.dtypes or port.key_dtypes
    widths = [*([] if groups is None else [bits_for(most_items(groups))]), *map(bits_of, key_dtypes)]
    sorter, columns = (
        Sorter(opening, Packing(tuple(widths)), capacity),
        Elements((*collection.columns.arrays, *collection.keys.arrays)),
    )
    rides = len(columns.scalars) == len(sorter.words) == 1 and columns.itemsize <= 4
    staged = None if rides else opening.cells("staged", columns.dtypes, capacity)

    def put(
        b: Builder, position: Index, group: Sequence[Index], keys: Sequence[SSAValue], row: Sequence[Index]
    ) -> None:
        words = [*group, *(encode(b, key, dtype) for key, dtype in zip(keys, key_dtypes, strict=True))]
        value = b.value(row[0])
        sorter.put(b, position, words, None if staged else b.bitcast(value, i32) if value.type == f32 else value)
        if staged:
            staged.store(b, row, position)

    if port.facts.keeps:
        with steps.serial("held") as b:
            steps.set(b, held := steps.word(), collection.count.load_index(b, 0))
        with steps.each("stage_held", capacity, held, cost=16) as (b, position):

            def end_of(group: Index) -> Index:
                return collection.starts.load_index(b, b.add(group, 1))

            group = [] if groups is None else [b.search(groups, end_of, b.add(position, 1))]
            put(b, position, group, collection.keys.load(b, position), columns.load(b, position))
    own: Effects = []
    for b, emit, row in collection.rows(stage.riders if partition is None else own):
        typed = zip(port.keys(emit), port.key_dtypes, key_dtypes, strict=True)
        keys = [_promoted(b, key, dtype, common) for key, dtype, common in typed]
        position = b.advance(cursor) if partition is None else b.insert(plan.PlaceOp(partition, b.constant(0))).position
        put(b, position, [] if groups is None else [Site.of(emit).flat(b)], keys, [*row, *keys][: len(columns.scalars)])
    stage.run(steps, "stage", own)
    sorter.sort(steps, collection.total)

    with stage.finish.each("place", capacity, collection.total) as (b, position):
        if staged:
            columns.store(b, staged.load(b, sorter.order.load_index(b, position)), position)
        else:
            bits, (type_,) = sorter.order.load(b, position), columns.types
            columns.store(b, [b.bitcast(bits, f32) if type_ == f32 else b.convert(bits, type_)], position)
    if groups is not None:
        find_starts(stage.finish, sorter.leading, capacity, collection.total, groups, collection.starts)
    collection.close()


def _promoted(b: Builder, key: SSAValue, dtype: np.dtype, common: np.dtype) -> SSAValue:
    """A key in the type that those of all the collection's producers share."""
    type_, signed = value_type(common), dtype.kind == "i"
    if common.kind != "f" or key.type == type_:
        return b.convert(key, type_, signed)
    if dtype.kind == "f":
        return b.insert(arith.ExtFOp(key, type_)).result  # type: ignore[arg-type]
    return b.insert((arith.SIToFPOp if signed else arith.UIToFPOp)(b.convert(key, i64, signed), type_)).result  # type: ignore[arg-type]
