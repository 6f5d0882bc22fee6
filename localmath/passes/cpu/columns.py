"""A run of a sweep's items evaluated into columns by a loop that vectorises, apart from the loop that takes them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from localmath.dialects import plan
from localmath.dialects.scalars import value_type
from localmath.passes.analysis.sites import is_whole
from localmath.passes.cpu.prefetch import own_reads
from localmath.passes.emit.builder import Builder, Index, at_end, at_start, before, erase
from localmath.passes.emit.memory import I32, Array, Site
from localmath.passes.emit.steps import Plan

_GRANULE = 64
_AHEAD = 256

Entry = Callable[[Builder, Operation], tuple[Sequence[Index], SSAValue | None]]
"""Gives what an op leaves in its columns, and whether its item is to be chosen for it."""


class Batch:
    """Each of some `sources` in a sweep has a column for each of some types. One that did not run has -1 first.

    `room` is the bytes of all columns together. The processor overlaps the two loops of a short batch. A batch in
    which an item fails a check is left out.
    """

    def __init__(
        self, whole: Plan, sweep: plan.SweepOp, sources: Sequence[Operation], dtypes: Sequence[np.dtype], room: int
    ) -> None:
        self.plan, self.sweep, self.sources, self.dtypes = whole, sweep, sources, dtypes
        self.shape, self.length = sweep.shape, self.fitting(room)
        self.step: Index = self.length
        """The items of a batch, which may be fewer than the columns hold."""
        self.skips = not is_whole(sweep.box, self.shape)
        self.streams = dict.fromkeys(access.elements for access in own_reads(sweep).values())
        self.runs = [1] * len(sources)
        """Numbers of consecutive sources whose entries, but for the first, lie side by side."""

    def fitting(self, room: int) -> int:
        item_bytes = 8 + len(self.sources) * sum(dtype.itemsize for dtype in self.dtypes)
        return max(_GRANULE, min(room // item_bytes, self.plan.options.chunk) // _GRANULE * _GRANULE)

    @contextmanager
    def each(self, b: Builder, entry: Entry) -> Iterator[Index]:
        """A loop over the evaluated batches, which takes the sweep's body. Gives each one's number of items."""
        self.columns: list[list[tuple[Array, int]]] = []
        for run in self.runs:
            shape = (self.length, run) if run > 1 else (self.length,)
            shared = [Array.on_stack(b, dtype, *shape) for dtype in self.dtypes[1:]]
            for member in range(run):
                first = Array.on_stack(b, self.dtypes[0], self.length)
                self.columns.append([(first, 0), *((array, member) for array in shared)])
        self.chosen = Array.on_stack(b, I32, self.length)
        with b.loop(self.sweep.begin, self.sweep.end, step=self.step) as self.first:
            count = b.min(b.sub(self.sweep.end, self.first), self.step)
            with b.when(None if self.skips else b.compare("slt", count, self.step)):
                with b.loop(0, self.step, independent=True) as position:
                    self.chosen.store(b, 0, position)
            inner = plan.SweepOp(self.first, b.value(b.add(self.first, count)), self.shape, self.sweep.box)
            Rewriter.inline_block(self.sweep.body.block, InsertPoint.at_end(inner.body.block), inner.body.block.args)
            failed = b.local(i32, 0)
            b.insert(inner)
            has_checks = _note_failures(inner, failed)
            self._fill_columns(inner, entry)
            passed = b.compare("eq", b.load(failed), 0) if has_checks else None
            if passed:
                with b.when(b.negate(passed)):
                    self.plan.suspect(b, self.first)
            with b.when(passed):
                yield count

    def _fill_columns(self, sweep: plan.SweepOp, entry: Entry) -> None:
        with at_start(sweep) as b:
            held = [
                [b.local(value_type(dtype), -(k == 0)) for k, dtype in enumerate(self.dtypes)] for _ in self.sources
            ]
            is_chosen = b.local(i32, 0)
        for source, variables in zip(self.sources, held, strict=True):
            with before(source) as b:
                values, chosen = entry(b, source)
                b.assign(variables, values)
                b.store(b.either(b.load(is_chosen), b.convert(1 if chosen is None else chosen, i32)), is_chosen)
        with at_end(sweep) as b:
            position = b.sub(Site(self.shape, tuple(sweep.body.block.args)).flat(b), self.first)
            for columns, variables in zip(self.columns, held, strict=True):
                for (array, member), variable in zip(columns, variables, strict=True):
                    array.store(b, b.load(variable), position, member)
            self.chosen.store(b, b.load(is_chosen), position)

    def fetch_next(self, b: Builder, first: Index = 0, count: int | None = None) -> None:
        """A later batch's own reads, so that memory is busy while this one is taken."""
        later = b.add(b.add(self.first, first), b.max(self.step, _AHEAD))
        for source in self.streams:
            with b.loop(0, count or self.step, step=source.per_line) as position:
                source.prefetch(b, b.add(later, position))

    def load(self, b: Builder, source: int, position: Index) -> list[SSAValue]:
        return [array.load(b, position, member) for array, member in self.columns[source]]

    def compress(self, b: Builder, source: Array, target: Array, at: Index = 0) -> Index:
        """Copies the chosen items' entries to consecutive places. Gives the place after them."""
        operands = [self.chosen.memory, b.value(self.step), source.memory, target.memory, b.value(at)]
        return b.insert(plan.CompressOp(operands)).end


def _note_failures(sweep: plan.SweepOp, failed: SSAValue) -> bool:
    """Nothing is made of a failed item's emits, so their sites need not be in range."""
    inner = list(sweep.body.walk())
    notices = [op for op in inner if isinstance(op, plan.NoticeOp)]
    if not notices:
        return False
    with at_start(sweep) as b:
        passes = b.local(i1, 1)
    for notice in notices:
        with before(notice) as b:
            b.store(b.all(b.load(passes), notice.holds), passes)
        erase(notice)
    with at_end(sweep) as b:
        b.store(b.either(b.load(failed), b.convert(b.negate(b.load(passes)), i32)), failed)
    for op in inner:
        if isinstance(op, plan.AssumeOp) and all(isinstance(use.operation, plan.EmitOp) for use in op.result.uses):
            erase(op, op.value)
    return True
