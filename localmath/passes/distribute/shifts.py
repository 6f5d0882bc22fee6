"""Balance. In a stay the ranks fold a grid's writes in blocks whose cuts *shift* to where the particles are.

The grid itself stays evenly split. Around each such stage a `law.shift` brings a rank its block, and takes it back.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.passes.distribute.accesses import lies_in
from localmath.passes.distribute.distribution import Distribution, Shift, Shifting
from localmath.passes.distribute.parts import Block
from localmath.passes.distribute.rosters import WORD
from localmath.passes.distribute.writing import Declarations, Writer, place
from localmath.passes.emit.builder import Index

WRITES_A_SITE = 4
"""With fewer, copying the grid costs too much beside the fold, and the grid's own stages take much of the time."""


def is_worth_shifting(stages: Sequence[law.StageOp], grid: Block) -> bool:
    ports = [port for stage in stages for port in law.ports_of(stage) if lies_in(port.store, [grid.shape])]
    is_dense = sum(map(writes.most_records, ports)) >= WRITES_A_SITE * sum(port.store.size for port in ports)
    return is_dense and not any(map(writes.can_conflict, ports))


class Shifts:
    """`moved` has, for each axis, how far each cut is from where it is in the grid's own blocks."""

    def __init__(self, name: str, grid: Block, declarations: Declarations) -> None:
        widest = 4 if sum(slabs > 1 for slabs in grid.slabs) == 1 else 2
        room = tuple(min(widest * -(-n // slabs), n) for n, slabs in zip(grid.shape, grid.slabs, strict=True))
        self.shifting, self.grid, self.declarations = Shifting(grid, room), grid, declarations
        self.room = declarations.space(f"{name}_block", room)
        cuts = declarations.space(f"{name}_cuts", [len(room), max(grid.slabs) + 1])
        self.moved = declarations.field(f"{name}_moved", cuts, WORD, whole=True)
        self.blocks: dict[law.FieldOp, law.FieldOp] = {}

    def _cut(self, b: Writer, axis: int, number: Index) -> Index:
        even = b.div(b.mul(number, self.grid.shape[axis]), self.grid.slabs[axis])
        return b.add(b.read(self.moved, b.at(self.moved.space, [axis, number])), even)

    def owner(self, b: Writer, space: law.SpaceOp, coordinates: Sequence[SSAValue]) -> SSAValue:
        """As a scheme's, by halving along each axis."""
        rank: Index = 0
        for axis, (x, slabs) in enumerate(zip(coordinates, self.grid.slabs, strict=True)):
            slab: Index = 0
            for bit in reversed(range((slabs - 1).bit_length())):
                further = b.min(b.add(slab, 2**bit), slabs - 1)
                slab = b.select(b.compare("sge", x, self._cut(b, axis, further)), b.number(further), b.number(slab))
            rank = b.add(b.mul(rank, slabs), slab)
        return b.number(rank)

    def place(self, b: Writer, space: law.SpaceOp, coordinates: Sequence[SSAValue]) -> tuple[SSAValue, SSAValue]:
        tests, local = [], list[Index](coordinates)
        for axis, slab in enumerate(map(int, np.unravel_index(self.grid.rank, self.grid.slabs))):
            if self.grid.slabs[axis] > 1:
                x, room, low = coordinates[axis], self.room.shape[axis], self._cut(b, axis, slab)
                tests.append(b.compare("ult", b.sub(x, low), b.sub(self._cut(b, axis, slab + 1), low)))
                if room < space.shape[axis]:
                    local[axis] = b.clamped(b.sub(x, b.min(low, space.shape[axis] - room)), room)
        return b.all(*tests), b.at(self.room, local)

    def fold_in_blocks(self, stage: law.StageOp, distribution: Distribution) -> None:
        """Once its writes have their sites from `place`."""
        pairs = []
        for port in law.ports_of(stage):
            if isinstance(field := port.store, law.FieldOp) and lies_in(field, [self.grid.shape]):
                if field not in self.blocks:
                    name = f"{field.label.data}_shifted"
                    self.blocks[field] = self.declarations.field(name, self.room, field.dtype, whole=True)
                port.operands[0] = self.blocks[field].handle
                pairs.append((field.handle, port.operands[0]))
        for back in (False, True) if pairs else ():
            number = distribution.add_live(Shift(self.shifting, back))
            carried = [pair[::-1] if back else pair for pair in dict.fromkeys(pairs)]
            place(law.ShiftOp(number, self.moved.handle, carried), stage, after=back)
