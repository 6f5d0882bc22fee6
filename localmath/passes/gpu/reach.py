"""gpu-reach: which parts of its buffers a kernel may read and write, noted while its points are still its items."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import arith, memref
from xdsl.ir import BlockArgument, Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact, set_fact
from localmath.passes.emit.builder import as_index
from localmath.passes.emit.memory import Array, buffer_of
from localmath.passes.emit.steps import Plan
from localmath.passes.kernels import is_on_grid, shift_of
from localmath.passes.lowering import PlanPass
from localmath.sizes import Extent, at_most, greatest, least, of_plain

Span = tuple[Extent, Extent]


class Reach(NamedTuple):
    """`box` is empty for all of a buffer."""

    buffer: SSAValue
    writes: bool
    box: Sequence[Span]

    def meets(self, other: Reach) -> bool:
        spans = zip(self.box, other.box, strict=False)
        is_apart = any(at_most(first[1], second[0]) or at_most(second[1], first[0]) for first, second in spans)
        return self.buffer is other.buffer and (self.writes or other.writes) and not is_apart


@dataclass(frozen=True)
class GpuReach(PlanPass):
    """Gives a kernel `plan.reach`: by buffer, a box around its loads and one around its stores, unless that is all."""

    name = "gpu-reach"

    def takes(self, op: Operation, remover: str | None) -> bool:
        return isinstance(op, plan.KernelOp)

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for kernel in found if whole.options.on_gpu else ():
            assert isinstance(kernel, plan.KernelOp)
            if not is_on_grid(kernel):
                set_fact(kernel, "plan.reach", _boxes(kernel) or None)


def _boxes(kernel: plan.KernelOp) -> list[list[object]]:
    """Each entry is a name, whether it is written, and each axis's ends. Buffers may share a name."""
    boxes: dict[tuple[str, bool], list[Span]] = {}
    for op in (op for op in kernel.walk() if isinstance(op, memref.LoadOp | memref.StoreOp)):
        if isinstance(memory := (buffer := buffer_of(op)).owner, plan.MemoryOp) and memory.facts.role != "status":
            spans = (_span(index, kernel) for index in op.indices) if buffer is op.memref else ()
            box = [span or (0, extent) for span, extent in zip(spans, Array.of(buffer).shape, strict=False)]
            key = memory.names[memory.arrays.index(buffer)], isinstance(op, memref.StoreOp)  # type: ignore[arg-type]
            pairs = zip(box, boxes.get(key, box), strict=False)
            boxes[key] = [(least(new[0], old[0]), greatest(new[1], old[1])) for new, old in pairs]
    return [[*key, *map(list, box)] for key, box in boxes.items() if box]


def _span(index: SSAValue, kernel: plan.KernelOp) -> Span | None:
    op = index.owner
    if isinstance(number := as_index(index), Extent):
        return number, number + 1
    if isinstance(index, BlockArgument):
        return kernel.box[index.index] if op is kernel.body.block else None
    if (shift := shift_of(op)) and shift.wrap is None and (span := _span(index.op.operands[0], kernel)):  # type: ignore[attr-defined]
        return span[0] + shift.offset, span[1] + shift.offset
    if isinstance(op, arith.AddiOp) and (left := _span(op.lhs, kernel)) and (right := _span(op.rhs, kernel)):
        return left[0] + right[0], left[1] + right[1] - 1
    return None


def reaches_of(kernel: plan.KernelOp) -> list[Reach]:
    """Of a kernel whose memories have become buffers. A constant place, such as a status word, needs no note."""
    noted = {(name, writes): [*map(_plain, box)] for name, writes, *box in fact(kernel, "plan.reach", ())}
    found: dict[object, Reach] = {}
    for op, value in ((user, operand) for user in kernel.walk() for operand in user.operands):
        source = value
        while isinstance(view := source.owner, memref.ReinterpretCastOp | memref.SubviewOp):
            source = view.source
        if not isinstance(source.owner, plan.BufferOp) or isinstance(op, _TAKE_ADDRESSES):
            continue
        is_wide = isinstance(op, plan.WideOp)
        writes = op.kind.data == "store" if isinstance(op, plan.WideOp) else not isinstance(op, memref.LoadOp)
        box: Sequence[Span] = ()
        if source is value and isinstance(op, memref.LoadOp | memref.StoreOp | memref.AtomicRMWOp | plan.WideOp):
            place = [*map(as_index, op.indices)]
            if not is_wide and all(isinstance(index, int) for index in place):
                box = [(index, index + 1) for index in place]  # type: ignore[misc, operator]
            elif not isinstance(op, memref.AtomicRMWOp):
                box = noted.get((source.owner.label.data, writes), ())
        found[source, writes, str(box)] = Reach(source, writes, box)
    return [*found.values()]


_TAKE_ADDRESSES = (memref.ReinterpretCastOp, memref.SubviewOp, plan.SkewOp)


def _plain(span: Sequence[int | str]) -> Span:
    return of_plain(span[0]), of_plain(span[1])
