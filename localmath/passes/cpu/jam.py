"""cpu-jam."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import affine, arith, memref, scf
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, Region, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.dialects.law.base import sizes_attribute
from localmath.dialects.scalars import is_float
from localmath.passes.analysis.sites import is_empty, volume
from localmath.passes.cpu.bands import line_of
from localmath.passes.emit.builder import Builder, Index, as_index, erase
from localmath.passes.emit.memory import Access
from localmath.passes.emit.slices import copy_op, is_flat
from localmath.passes.emit.steps import Plan
from localmath.passes.lowering import PlanPass
from localmath.sizes import greatest, typical

_FEWEST = 8
_FEWEST_ROUNDS = 24
"""A processor overlaps shorter chains by itself."""
_MOST_LOCAL = 2**16
"""Scalars in the arrays of all the lanes."""
_INDEXING = (arith.IndexCastOp, arith.AddiOp, arith.SubiOp, arith.MuliOp, affine.ApplyOp)

Handover = Sequence[tuple[SSAValue, SSAValue]]
"""Values, each with the array that takes it for every lane."""


@dataclass(frozen=True)
class CpuJam(PlanPass):
    """Has neighbouring items go through a loop together, where each round waits for a float of the round before.

    The loop over those items is innermost, so their chains overlap and share vectors, and each keeps its own order.
    """

    name = "cpu-jam"

    def takes(self, op: Operation, remover: str | None) -> bool:
        return isinstance(op, plan.MapOp)

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for op in () if whole.options.on_gpu else found:
            assert isinstance(op, plan.MapOp)
            if _can_jam(op, whole.options.grain) and (lanes := _Lanes(op)).pays:
                _jam(whole, op, lanes)


def _can_jam(op: plan.MapOp, grain: int) -> bool:
    (low, high), inner = op.box[-1], list(op.body.walk())
    if op.count is not None or fact(op, "plan.prefetches") or is_flat(inner):
        return False
    if typical(high - low) < _FEWEST or typical(volume(op.box)) * _FEWEST_ROUNDS * len(inner) < grain:
        return False
    arrays = [each.memref for each in inner if isinstance(each, memref.AllocaOp)]
    is_plain = all(isinstance(use.operation, memref.LoadOp | memref.StoreOp) for array in arrays for use in array.uses)
    acts = any(
        isinstance(each, memref.AtomicRMWOp) or (each.dialect_name() == "plan" and not isinstance(each, plan.SizeOp))
        for each in inner
    )
    return is_plain and not acts and _FEWEST * _local_scalars(op) <= _MOST_LOCAL


def _local_scalars(op: plan.MapOp) -> int:
    shapes = (each.memref.type.get_shape() for each in op.body.walk() if isinstance(each, memref.AllocaOp))
    return sum(math.prod(shape) for shape in shapes if shape)


def _memory(access: memref.LoadOp | memref.StoreOp) -> SSAValue:
    view = access.memref.owner
    return view.source if isinstance(view, memref.ReinterpretCastOp) else access.memref


class _Lanes:
    """What differs between neighbouring items, and the loops and branches that they all take alike."""

    def __init__(self, op: plan.MapOp) -> None:
        low, high = op.box[-1]
        is_roomy = 0 < 2 * _FEWEST * _local_scalars(op) <= _MOST_LOCAL and typical(high - low) >= 32 * _FEWEST
        self.count = _FEWEST * (1 + is_roomy)
        """A chain that goes through an array is longer; without one, more lanes would not fit the registers."""
        self.written = {_memory(each) for each in op.body.walk() if isinstance(each, memref.StoreOp)}
        self.varying: set[SSAValue] = {op.body.block.args[-1]}
        self.indexing: set[SSAValue] = set(self.varying)
        """What a few sums give from the item. Each loop computes it again, so that addresses stay plain."""
        self.shared: set[Operation] = set()
        self.alike: list[scf.ForOp | scf.IfOp] = []
        self.diverges = False
        self._visit(op.body.block)

    def _visit(self, block: Block) -> None:
        for op in block.ops:
            controls = op.operands[:3] if isinstance(op, scf.ForOp) else op.operands
            differing = self.varying.intersection(controls)
            if isinstance(op, scf.ForOp | scf.IfOp) and not differing:
                self.alike.append(op)
                for inner in (inner for region in op.regions for inner in region.blocks):
                    self.varying.update(inner.args[1:])
                    self._visit(inner)
            elif op.regions:
                self.diverges |= not is_flat(op.walk())
            elif isinstance(op, _INDEXING) and differing and differing <= self.indexing:
                self.indexing.update(op.results)
            elif not differing and self._is_pure(op):
                self.shared.add(op)
                continue
            self.varying.update(op.results)

    def _is_pure(self, op: Operation) -> bool:
        if isinstance(op, memref.LoadOp):
            return _memory(op) not in self.written
        return not isinstance(op, memref.AllocaOp | memref.StoreOp)

    @property
    def pays(self) -> bool:
        return not self.diverges and any(isinstance(op, scf.ForOp) and _is_long_chain(op) for op in self.alike)


def _is_long_chain(loop: scf.ForOp) -> bool:
    begin, end = as_index(loop.lb), as_index(loop.ub)
    if isinstance(begin, int) and isinstance(end, int) and end - begin < _FEWEST_ROUNDS:
        return False
    inner = list(loop.body.walk())
    stored = {_memory(op) for op in inner if isinstance(op, memref.StoreOp) and is_float(op.value.type)}
    loaded = {_memory(op) for op in inner if isinstance(op, memref.LoadOp)}
    return any(is_float(value.type) for value in loop.iter_args) or not stored.isdisjoint(loaded)


def _jam(whole: Plan, op: plan.MapOp, lanes: _Lanes) -> None:
    """The map itself is left with the items of each row that fill no group."""
    *outer, (low, high) = op.box
    groups = greatest(high - low, 0) // lanes.count
    jammed = plan.MapOp(op.label.data, (*op.shape[:-1], groups), (*outer, (0, groups)), None)
    with whole.before(op) as steps, steps.loop(jammed, fact(op, "plan.workers", 1)) as b:
        jammed.attributes |= {name: value for name, value in op.attributes.items() if name != "plan.numbers"}
        *there, group = b.block.args
        first = b.add(b.mul(group, lanes.count), low)
        _Jam(b, lanes, first, dict(zip(op.body.block.args, there, strict=False))).block(op.body.block, ())
    op.lower = sizes_attribute([*(begin for begin, _ in outer), low + groups * lanes.count])
    if is_empty(op.box):
        erase(op)


class _Jam:
    def __init__(self, b: Builder, lanes: _Lanes, first: Index, shared: dict[SSAValue, SSAValue]) -> None:
        self.b, self.lanes, self.first, self.shared = b, lanes, first, shared
        self.held: dict[SSAValue, SSAValue] = {}
        """An array with each lane's value, for what outlives one loop over the lanes."""
        self.widened: set[SSAValue] = set()

    def _of(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [self.shared.get(value, value) for value in values]

    def _hold(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        self.held |= {value: self.b.local(value.type, shape=[self.lanes.count]) for value in values}
        return [self.held[value] for value in values]

    def block(self, block: Block, results: Sequence[SSAValue]) -> None:
        """`results` take what it yields."""
        b, run = self.b, list[Operation]()
        for op in block.ops:
            b.location = op.location
            if isinstance(op, scf.YieldOp):
                return self._across(run, [*zip(op.operands, results, strict=True)])
            if op in self.lanes.shared:
                self.shared.update(zip(op.results, copy_op(b, op, self._of(op.operands)), strict=True))
            elif isinstance(op, memref.AllocaOp):
                assert isinstance(type_ := op.memref.type, MemRefType)
                self.shared[op.memref] = b.local(type_.element_type, shape=[*type_.get_shape(), self.lanes.count])
                self.widened.add(self.shared[op.memref])
            elif op in self.lanes.alike:
                self._loop(op, run) if isinstance(op, scf.ForOp) else self._branch(op, run)  # type: ignore[arg-type]
                run = []
            elif not (op.results and op.results[0] in self.lanes.indexing):
                run.append(op)
        return self._across(run, ())

    def _loop(self, op: scf.ForOp, run: Sequence[Operation]) -> None:
        b, (counter, *carried) = self.b, op.body.block.args
        arrays = self._hold(carried)
        self.held.update(zip(op.results, arrays, strict=True))
        self._across(run, [*zip(op.iter_args, arrays, strict=True)])
        with b.inside(Block(arg_types=[counter.type])) as body:
            self.shared[counter] = body.args[0]
            self._prefetch(op)
            self.block(op.body.block, arrays)
            b.insert(scf.YieldOp())
        begin, end, step = self._of(op.operands[:3])
        b.insert(scf.ForOp(begin, end, step, [], body))

    def _prefetch(self, loop: scf.ForOp) -> None:
        """Each round asks for one of the next items' lines, since a processor follows few streams by itself."""
        b, counter, lines = self.b, loop.body.block.args[0], {}
        for op in loop.body.walk():
            if not (access := Access.of(op)) or len(access.site) < 2 or access.inner:
                continue
            *outer, last = map(line_of, access.site)
            moves = any(line.base is counter for line in (*outer, last))
            if moves and self.lanes.indexing.intersection(access.site) and all(map(self._is_ready, access.site)):
                memory = op.operands[isinstance(op, memref.StoreOp)]
                lines.setdefault((memory, *((line.base, str(line.offset)) for line in outer)), access.site)
        lane = b.value(b.add(b.binary(arith.AndIOp, self.shared[counter], self.lanes.count - 1), self.lanes.count))
        values: dict[SSAValue, SSAValue] = {}
        for (memory, *_), site in lines.items():
            b.insert(plan.PrefetchOp(memory, [self._fetch(index, lane, values) for index in site]))

    def _is_ready(self, index: SSAValue) -> bool:
        if index in self.shared or not isinstance(op := index.owner, Operation):
            return index in self.shared or index in self.lanes.indexing
        is_known = index in self.lanes.indexing or op in self.lanes.shared
        return (
            is_known
            and isinstance(op, (*_INDEXING, arith.ConstantOp, plan.SizeOp))
            and all(map(self._is_ready, op.operands))
        )

    def _branch(self, op: scf.IfOp, run: Sequence[Operation]) -> None:
        b, arms = self.b, []
        self._across(run, ())
        arrays = self._hold(op.results)
        for region in op.regions:
            with b.inside(Block()) as arm:
                for block in region.blocks:
                    self.block(block, arrays)
                b.insert(scf.YieldOp())
            arms.append(Region(arm))
        b.insert(scf.IfOp(self._of([op.cond])[0], [], arms[0], arms[1]))

    def _across(self, run: Sequence[Operation], handover: Handover) -> None:
        """A loop over the lanes, around some ops that follow each other."""
        if not run and not handover:
            return
        b, inside = self.b, {inner for op in run for inner in op.walk()}
        made = [result for op in run for result in op.results]
        lasting = [x for x in made if any(not self._stays(use.operation, inside, run[0]) for use in x.uses)]
        handover = [*handover, *zip(lasting, self._hold(lasting), strict=True)]
        with b.loop(0, self.lanes.count, independent=True) as lane:
            values: dict[SSAValue, SSAValue] = {}
            for op in run:
                for operand in (x for inner in op.walk() for x in inner.operands if not op.is_ancestor(x.owner)):
                    self._fetch(operand, lane, values)
                self._copy(op, lane, values)
            for value, array in [(self._fetch(value, lane, values), array) for value, array in handover]:
                b.store(value, array, lane)

    def _stays(self, user: Operation, inside: set[Operation], member: Operation) -> bool:
        """Whether a use is in the run of `member`, or is the yield that ends it."""
        if not isinstance(user, scf.YieldOp) or user in inside or user.parent is not member.parent:
            return user in inside
        following: Operation | None = member
        while following is not None and following not in self.lanes.alike:
            following = following.next_op
        return following is None

    def _fetch(self, value: SSAValue, lane: SSAValue, values: dict[SSAValue, SSAValue]) -> SSAValue:
        if value not in values:
            b, op = self.b, value.owner
            if (
                value in self.shared
                or value in self.held
                or not (value in self.lanes.indexing or op in self.lanes.shared)
            ):
                values[value] = b.load(self.held[value], lane) if value in self.held else self._of([value])[0]
            elif isinstance(op, Operation):
                values[value] = copy_op(b, op, [self._fetch(operand, lane, values) for operand in op.operands])[0]
            else:
                values[value] = b.value(b.add(self.first, lane))
        return values[value]

    def _copy(self, op: Operation, lane: SSAValue, values: dict[SSAValue, SSAValue]) -> None:
        self.b.block.add_op(copy := op.clone(values))
        for access in copy.walk():
            if isinstance(access, memref.LoadOp | memref.StoreOp):
                access.properties.pop("nontemporal", None)
                if access.memref in self.widened:
                    access.operands = [*access.operands, lane]
