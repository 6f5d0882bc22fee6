"""What the maps of a `plan.tiles` read and write, and so what a tile holds."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects import affine, memref
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.passes.analysis.sites import meets_shifted
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.folds import combine
from localmath.passes.emit.memory import Access, Elements
from localmath.passes.emit.slices import Slice

Memory = plan.MemoryOp


def memories(arrays: Sequence[SSAValue]) -> list[Memory]:
    return [array.owner for array in arrays if isinstance(array.owner, Memory)]


def _offset(index: SSAValue, coordinate: SSAValue) -> int | None:
    """Of an index that is a coordinate plus a constant, which may wrap."""
    if not isinstance(shift := index.owner, affine.ApplyOp) or shift.operands[0] is not coordinate:
        return 0 if index is coordinate else None
    moved = shift.map.data.results[0]
    wraps = isinstance(moved, AffineBinaryOpExpr) and moved.kind == AffineBinaryOpKind.Mod
    return (moved.lhs if wraps else moved).eval([0], [])  # type: ignore[attr-defined]


class Stencil:
    """One map. `loads` has the offsets of those that read what a tile holds."""

    def __init__(self, op: plan.MapOp, held: Sequence[Memory], tiles: plan.TilesOp) -> None:
        self.op, self.box, body = op, op.box, op.body.block
        ports: dict[SSAValue, Memory] = {
            port.handle: memories(port.into)[0] for port in body.ops if isinstance(port, plan.PortOp)
        }
        self.emits = {emit: ports[emit.to] for emit in body.walk() if isinstance(emit, plan.EmitOp)}
        self.updated = {
            ports[port.handle]: port
            for port in body.ops
            if isinstance(port, plan.PortOp) and (port.facts.law != "unique" or not port.facts.writes.least)
        }
        """The ports that start from what the element holds."""
        self.written = list(dict.fromkeys(self.emits.values()))
        self.loads: dict[Operation, tuple[Access, list[int]]] = {}
        for load in body.walk():
            if isinstance(load, memref.LoadOp) and (access := Access.of(load)) and access.memory in held:
                offsets = [offset for offset in map(_offset, access.site, body.args) if offset is not None]
                op.require(len(offsets) == len(op.box), "it reads what a tile holds other than at an offset")
                self.loads[load] = access, offsets
        inputs: dict[Operation, Sequence[SSAValue]] = {load: access.inner for load, (access, _) in self.loads.items()}
        inputs |= {load: () for load in body.walk() if isinstance(load, memref.LoadOp) and load.memref in tiles.round}
        self.part = Slice(body, self.emits, inputs | {emit: emit.values for emit in self.emits})
        self.loads = {load: found for load, found in self.loads.items() if load in self.part.ops}
        reaches = [offsets for _, offsets in self.loads.values()]
        self.radius = [max((abs(offsets[axis]) for offsets in reaches), default=0) for axis in range(len(op.box))]
        around = (found for found in self.loads.values() if meets_shifted(op.box, found[1], tiles.tiling.data.periodic))
        self.turns = {access.memory for access, _ in around} & {*self.written}
        """What it reads around an item and replaces: a tile has two planes for each."""

    def evaluate(
        self,
        b: Builder,
        item: Sequence[Index],
        step: Index,
        read: Callable[[Operation, Sequence[SSAValue]], SSAValue],
        held: Callable[[Memory], Sequence[SSAValue]],
    ) -> dict[Memory, list[SSAValue]]:
        """Gives locals with what it writes. `read` takes one of `loads`, and the indices within its element."""

        def visit(op: Operation, inputs: list[SSAValue]) -> Sequence[SSAValue]:
            if isinstance(op, plan.EmitOp):
                cell, port = results[self.emits[op]], self.updated.get(self.emits[op])
                folds = port and port.facts.law == "reduce"
                b.assign(
                    cell, combine(b, port.facts.kinds, port.combine, b.held(cell), inputs) if port and folds else inputs
                )
                return ()
            if op in self.loads:
                return [read(op, inputs)]
            first_round = b.load(op.operands[0], 0)
            return [b.value(b.add(first_round, b.convert(step, first_round.type)))]

        results = {memory: [*map(b.local, Elements.of(memory.arrays).types)] for memory in self.written}
        for memory in (memory for memory in self.written if memory in self.updated):
            b.assign(results[memory], held(memory))
        self.part.copy(b, item, visit)
        return results

    def cycles(self) -> list[list[Memory]]:
        """Of a map that rotates: each memory takes the elements of the next."""
        sources = {
            memory: self.loads[op][0].memory
            for emit, memory in self.emits.items()
            for op in Slice(self.op.body.block, [emit], {emit: emit.values}).ops
            if op in self.loads
        }
        self.op.require({*sources.values()} == {*self.written}, "it does not pass elements round in cycles")
        cycles: list[list[Memory]] = []
        for memory in self.written:
            cycles.append([])
            while memory in sources:
                cycles[-1].append(memory)
                memory = sources.pop(memory)
        return [*filter(None, cycles)]


class Stencils:
    def __init__(self, op: plan.TilesOp) -> None:
        maps = [inner for inner in op.body.ops if isinstance(inner, plan.MapOp)]
        ports = (port for inner in maps for port in inner.body.ops if isinstance(port, plan.PortOp))
        written = list(dict.fromkeys(memories(port.into)[0] for port in ports))
        self.spares = dict(zip(memories(op.carried), memories(op.spares), strict=True))
        self.hidden, self.copied, self.fetched = map(memories, (op.hidden, op.copied, op.fetched))
        self.held, self.shape, self.periodic = [*written, *self.copied], maps[0].shape, op.tiling.data.periodic
        self.stages: list[Stencil] = []
        self.cycles: dict[Memory, tuple[list[Memory], int]] = {}
        """For a memory that rotates: its cycle, and how many stages of a round come before the turn."""
        for inner in maps:
            stage = Stencil(inner, self.held, op)
            if fact(inner, "plan.rotates"):
                self.cycles |= {memory: (cycle, len(self.stages)) for cycle in stage.cycles() for memory in cycle}
            else:
                self.stages.append(stage)
        op.require(self.stages, "some map does more than rotate")
        self.writers = {memory: [stage for stage in self.stages if memory in stage.written] for memory in written}
        self.reach = [sum(steps) for steps in zip(*(stage.radius for stage in self.stages), strict=True)]
        self.lag = max(stage.radius[0] for stage in self.stages)
        """The rows by which a stage follows the one before: it neither reads a row too soon nor overwrites one."""
