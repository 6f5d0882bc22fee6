"""What differs between neighbouring items of a map, and whether it pays to run them in lockstep."""

from __future__ import annotations

import math

from xdsl.dialects import affine, arith, memref, scf
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.dialects.scalars import constant_value, is_float, known_strides, width
from localmath.passes.analysis.sites import volume
from localmath.passes.cpu.bands import line_of
from localmath.passes.emit.builder import as_index
from localmath.passes.emit.memory import buffer_of
from localmath.passes.emit.slices import is_flat
from localmath.sizes import typical

FEWEST = 8
FEWEST_ROUNDS = 24
"""A processor overlaps shorter chains by itself."""
_WIDE, _LIGHT = 32, 10
MOST_LOCAL = 2**16
"""Scalars in the arrays of all the lanes."""
INDEXING = (arith.IndexCastOp, arith.AddiOp, arith.SubiOp, arith.MuliOp, affine.ApplyOp)
_SCALAR = (
    *(f"arith.{name}" for name in ("divsi", "divui", "floordivsi", "remsi", "remui", "remf")),
    *(f"math.{name}" for name in ("sin", "cos", "tan")),
)


def local_scalars(op: plan.MapOp) -> int:
    shapes = (each.memref.type.get_shape() for each in op.body.walk() if isinstance(each, memref.AllocaOp))
    return sum(math.prod(shape) for shape in shapes if shape)


class Lanes:
    def __init__(self, op: plan.MapOp) -> None:
        self.written = {buffer_of(each) for each in op.body.walk() if isinstance(each, memref.StoreOp)}
        self.varying: set[SSAValue] = {op.body.block.args[-1]}
        self.indexing: set[SSAValue] = set(self.varying)
        """What a few sums give from the item. Each loop computes it again, so that addresses stay plain."""
        self.shared: set[Operation] = set()
        self.alike: list[scf.ForOp | scf.IfOp] = []
        """The loops and branches that all lanes take alike."""
        self.voted: list[scf.IfOp] = []
        """Those of the branches that are alike only if every lane takes the first arm."""
        self.open: dict[Operation, int | None] = {}
        """The loops that each lane leaves when it will, with the position of a counter that they share."""
        self.diverges = False
        self._visit(op.body.block)
        low, high = op.box[-1]
        is_roomy = 0 < 2 * FEWEST * local_scalars(op) <= MOST_LOCAL and typical(high - low) >= 32 * FEWEST
        self.count = FEWEST * (1 + (is_roomy or bool(self.open)))
        """A chain that goes through an array is longer; without one, more lanes would not fit the registers."""
        self.across = self._loads_across(op)
        if (
            self.across
            and typical(volume(op.box)) >= 4 * _WIDE * fact(op, "plan.workers", 1)
            and typical(high - low) >= 2 * _WIDE
        ):
            self.count = _WIDE

    def _loads_across(self, op: plan.MapOp) -> list[memref.LoadOp]:
        """The loops' loads of neighbouring elements, if they do little else: then one vector would wait for itself."""
        inner = [each for loop in self.alike if isinstance(loop, scf.ForOp) for each in loop.body.walk()]
        own = [each for each in dict.fromkeys(inner) if not self.varying.isdisjoint(each.results)]
        loads = [each for each in own if isinstance(each, memref.LoadOp)]
        is_light = sum(is_float(each.results[0].type) for each in own) <= _LIGHT
        if self.open or self.voted or local_scalars(op) or not is_light:
            return []
        return loads if all(self._is_contiguous(load, op.body.block.args[-1]) for load in loads) else []

    def _is_contiguous(self, load: memref.LoadOp, item: SSAValue) -> bool:
        steps = zip(load.indices, known_strides(load.memref.type), strict=True)  # type: ignore[arg-type]
        return [(*line_of(x)[:2], step) for x, step in steps if x in self.varying] == [(item, 1, 1)]

    def _visit(self, block: Block, splits: bool = True) -> None:
        for op in block.ops:
            controls = op.operands[:3] if isinstance(op, scf.ForOp) else op.operands
            differing = self.varying.intersection(controls)
            is_voted = splits and differing and isinstance(op, scf.IfOp) and not is_flat(op.true_region.walk())
            if is_voted or (splits and isinstance(op, scf.ForOp | scf.IfOp) and not differing):
                self.alike.append(op)  # type: ignore[arg-type]
                self.voted += [op] if is_voted else []  # type: ignore[list-item]
                for inner in (inner for region in op.regions[: 1 if is_voted else 2] for inner in region.blocks):
                    self.varying.update(inner.args[1:])
                    self._visit(inner)
            elif splits and isinstance(op, scf.WhileOp):
                self._visit_open(op)
            elif op.regions:
                self.diverges |= not is_flat(op.walk())
            elif isinstance(op, INDEXING) and differing and differing <= self.indexing:
                self.indexing.update(op.results)
            elif not differing and self._is_pure(op):
                self.shared.add(op)
                continue
            self.varying.update(op.results)

    def _visit_open(self, loop: scf.WhileOp) -> None:
        """A lane that has left goes on computing, so only what all lanes share may touch memory."""
        body = loop.after_region.block
        self.open[loop] = counter = next((k for k in range(len(body.args)) if self._counts(loop, k)), None)
        self.varying.update(value for value in body.args if value.index != counter)
        self._visit(body, splits=False)
        inner = (op for region in loop.regions for op in region.walk())
        self.diverges |= not all(op in self.shared or _suits_vectors(op) for op in inner)

    def _counts(self, loop: scf.WhileOp, k: int) -> bool:
        body = loop.after_region.block
        step = body.last_op.operands[k].owner if body.last_op else None
        advances = isinstance(step, arith.AddiOp) and step.lhs is body.args[k] and constant_value(step.rhs) is not None
        return advances and loop.arguments[k] not in self.varying and loop.results[k].first_use is None

    def _is_pure(self, op: Operation) -> bool:
        if isinstance(op, memref.LoadOp):
            return buffer_of(op) not in self.written
        return not isinstance(op, memref.AllocaOp | memref.StoreOp)

    @property
    def pays(self) -> bool:
        chains = [_is_long_chain(op) for op in self.alike if isinstance(op, scf.ForOp)]
        chains += [any(is_float(value.type) for value in loop.results) for loop in self.open]
        return not self.diverges and any(chains)


def _suits_vectors(op: Operation) -> bool:
    """It is safe for any operands, and common processors have it in vectors."""
    if isinstance(op, arith.FPToSIOp | arith.FPToUIOp):
        return not fact(op, "plan.fits") and bool(width(op.result.type) <= 32 or fact(op, "plan.tentative"))
    if isinstance(op, arith.SIToFPOp | arith.UIToFPOp):
        return width(op.input.type) <= 32
    if op.dialect_name() in ("arith", "math"):
        return op.name not in _SCALAR
    return isinstance(op, scf.IfOp | scf.YieldOp | scf.ConditionOp | plan.NoticeOp | plan.SizeOp)


def _is_long_chain(loop: scf.ForOp) -> bool:
    begin, end = as_index(loop.lb), as_index(loop.ub)
    if isinstance(begin, int) and isinstance(end, int) and end - begin < FEWEST_ROUNDS:
        return False
    inner = list(loop.body.walk())
    stored = {buffer_of(op) for op in inner if isinstance(op, memref.StoreOp) and is_float(op.value.type)}
    loaded = {buffer_of(op) for op in inner if isinstance(op, memref.LoadOp)}
    return any(is_float(value.type) for value in loop.iter_args) or not stored.isdisjoint(loaded)
