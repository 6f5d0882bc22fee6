"""What a `plan.fold` does with one cell."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Region, SSAValue

from localmath.dialects import plan
from localmath.dialects.scalars import value_type
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.keys import bits_of
from localmath.passes.emit.memory import Elements, Site
from localmath.passes.emit.slices import inline
from localmath.passes.emit.steps import Steps
from localmath.sizes import (
    greatest,
    same,
)

APART = 128
"""Cells between those of two threads, so that they share no cache line."""
_ARITH = {op.name: op for op in arith.Arith.operations}


def combine(
    b: Builder, kinds: Sequence[str], region: Region, cell: Sequence[SSAValue], values: Sequence[SSAValue]
) -> list[SSAValue]:
    if not kinds:
        return inline(b, region, [*cell, *values])
    return [b.binary(_ARITH[f"arith.{kind}"], x, y) for kind, x, y in zip(kinds, cell, values, strict=True)]


def identities(b: Builder, kinds: Sequence[str], dtypes: Sequence[np.dtype]) -> list[SSAValue]:
    """For each kind, what it leaves any scalar unchanged by."""

    def identity(kind: str, bits: int) -> float:
        floats = {"addf": -0.0, "minimumf": math.inf, "maximumf": -math.inf}
        integers = {"muli": 1, "andi": -1, "minui": -1, "minsi": 2 ** (bits - 1) - 1, "maxsi": 2 ** (bits - 1)}
        return floats.get(kind, integers.get(kind, 0))

    return [b.constant(identity(k, bits_of(dtype)), value_type(dtype)) for k, dtype in zip(kinds, dtypes, strict=True)]


class Fold:
    def __init__(self, op: plan.FoldOp) -> None:
        self.op, self.facts, self.writes = op, op.facts, op.facts.writes
        self.cells = Elements.of(op.cells).narrowed(op, op.facts.only, op.facts.singly)
        self.size, self.dtypes = math.prod(self.writes.shape), self.cells.dtypes
        self.emits = [use.operation for use in op.handle.uses if isinstance(use.operation, plan.EmitOp)]
        """In no particular order."""
        fits = same(greatest(self.size, 1), greatest(self.cells.size, 1))
        op.require(fits, "there is one cell for each site", expected=self.size, actual=self.cells.size)
        op.require(len(self.facts.kinds) in (0, len(self.dtypes)), "give one of `kinds` for each scalar of a cell")
        for emit in self.emits:
            emit.require([*emit.values.types] == self.cells.types, "these are not the scalars of one cell")

    def combine(self, b: Builder, cell: Sequence[SSAValue], values: Sequence[SSAValue]) -> list[SSAValue]:
        return combine(b, self.facts.kinds, self.op.combine, cell, values)

    def identity(self, b: Builder) -> list[SSAValue]:
        return identities(b, self.facts.kinds, self.dtypes) if self.facts.kinds else inline(b, self.op.seed)

    def start(self, b: Builder, site: Site | Index) -> list[SSAValue]:
        """A cell before any emit."""
        return inline(b, self.op.seed) if self.op.seed.blocks else self.cells.load(b, site)

    def sow(self, steps: Steps) -> None:
        """Makes the cells themselves what they start as."""
        if self.op.seed.blocks:
            steps.fill("fill", self.cells, lambda b: inline(b, self.op.seed))

    def into(self, b: Builder, site: Site | Index, values: Sequence[SSAValue]) -> None:
        site = site.flat(b) if isinstance(site, Site) and not same(site.shape, self.cells.shape) else site
        self.cells.store(b, self.combine(b, self.cells.load(b, site), values), site)

    def is_owned(self, b: Builder, site: Index, before: int = 0, after: int = 0) -> SSAValue | None:
        """Whether a flat site is among those owned, taken to start `before` earlier and to end `after` later."""
        if self.op.first is None:
            return None
        start = b.convert(b.sub(self.op.first, before), b.value(site).type)
        return b.below(b.sub(site, start), greatest(self.facts.owned + before + after, 0))

    def serial(
        self, b: Builder, cells: Elements | None = None, owned: tuple[Index, int] | None = None, margins: bool = False
    ) -> plan.FoldOp:
        """In a kernel: the same fold by one thread. `owned` is its first site and how many it has."""
        cells = cells or self.cells
        facts = dataclasses.replace(
            self.facts, method="serial", owned=owned[1] if owned else 0, margins=margins, **cells.part
        )
        regions = [Region(), self.op.combine.clone(), self.op.beats.clone()]
        return b.insert(plan.FoldOp(cells.memories, facts, regions, owned and b.value(owned[0])))
