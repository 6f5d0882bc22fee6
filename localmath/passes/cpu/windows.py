"""Rows of a tile that a stencil reads at several columns, taken a vector at a time through a window."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.plan import VECTOR
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.memory import Array, Site
from localmath.passes.emit.slices import is_flat
from localmath.passes.emit.stencils import Memory, Stencil


class Row(NamedTuple):
    """One scalar of a memory, at some offsets along all axes but the last."""

    memory: Memory
    member: int
    component: int
    offsets: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.memory.facts.dtypes[self.member])


Locate = Callable[[Row, Index], tuple[Array, Site]]
"""Finds a column of a row in a tile."""

_MOST_REGISTERS = 18
_COSTLIEST = 56
"""A larger body is not bound by its loads, and is not worth a second copy."""


class Windows:
    """`distances` is empty unless windows pay. The caller's rows need a spare vector beyond either end."""

    def __init__(self, stage: Stencil) -> None:
        self.reads: dict[Operation, tuple[Row, int]] = {}
        distances: dict[Row, set[int]] = {}
        for load, (access, (*outer, distance)) in stage.loads.items():
            row = Row(access.memory, access.member, access.component, tuple(outer))
            if access.is_fixed and abs(distance) < VECTOR and row.dtype.itemsize in (4, 8):
                self.reads[load] = row, distance
                distances.setdefault(row, set()).add(distance)
        self.distances = {row: sorted(found) for row, found in distances.items() if len(found) > 1}
        registers = sum(3 * row.dtype.itemsize // 4 for row in self.distances)
        cost = sum(12 if op.dialect_name() == "math" else op.name != "arith.constant" for op in stage.part.ops)
        if registers > _MOST_REGISTERS or not is_flat(stage.part.ops) or cost > _COSTLIEST:
            self.distances = {}
        self._shifted: dict[tuple[Row, int], Array] = {}

    @contextmanager
    def columns(self, b: Builder, begin: Index, end: Index, locate: Locate) -> Iterator[Index]:
        """A loop over the columns of one or more whole vectors, inside which `read` works."""

        def slide(row: Row, column: Index, distances: Sequence[int]) -> None:
            array, site = locate(row, column)
            shifted = [self._shifted[row, distance].memory for distance in distances]
            memory, indices = array.place(b, site, row.component)
            b.insert(plan.SlideOp(windows[row].memory, memory, [*map(b.value, indices)], shifted, distances))

        windows = {row: Array.on_stack(b, row.dtype, 3 * VECTOR) for row in self.distances}
        for row, distances in self.distances.items():
            self._shifted |= {(row, distance): Array.on_stack(b, row.dtype, VECTOR) for distance in distances}
            for vectors in (2, 1):
                slide(row, b.sub(begin, vectors * VECTOR), ())
        with b.loop(begin, end, step=VECTOR) as first:
            for row, distances in self.distances.items():
                slide(row, first, distances)
            with b.loop(0, VECTOR, independent=True) as self._lane:
                yield b.add(first, self._lane)
        self._shifted = {}

    def read(self, b: Builder, op: Operation) -> SSAValue | None:
        shifted = self._shifted.get(self.reads[op]) if op in self.reads else None
        return shifted.load(b, self._lane) if shifted else None
