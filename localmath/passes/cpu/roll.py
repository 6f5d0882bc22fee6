"""cpu-roll."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from xdsl.dialects import arith, memref
from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.passes.cpu.bands import FARTHEST
from localmath.passes.emit.builder import Builder, Index, enclosing, erase, move
from localmath.passes.emit.memory import Access, Elements, Site
from localmath.passes.emit.slices import effects_in, is_flat
from localmath.passes.emit.steps import Plan, Steps
from localmath.passes.kernels import note_wraps, shift_of
from localmath.passes.lowering import PlanPass
from localmath.sizes import greatest, least, same, typical_shape

_SHORTEST_ROW = 32
_ROWS_FOR_EACH_HELD = 4


@dataclass(frozen=True)
class CpuRoll(PlanPass):
    """Spares the snapshot of a grid that a stencil replaces: a new row waits aside until no item needs the old one.

    Each thread has a slab of rows. Those at its ends, which its neighbours read, are stored once all have finished.
    """

    name = "cpu-roll"

    def takes(self, op: Operation, remover: str | None) -> bool:
        return isinstance(op, plan.MapOp)

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for op in () if whole.options.on_gpu else found:
            assert isinstance(op, plan.MapOp)
            if len(op.box) > 1 and (snapshots := [*_snapshots_for(op)]) and (roll := _Roll(op, snapshots)).pays(whole):
                with whole.before(op) as steps:
                    roll.build(steps)
                for done in (op, *(each for snapshot in snapshots for each in (snapshot.copy, snapshot.memory))):
                    erase(done)


@dataclass(frozen=True)
class _Snapshot:
    copy: plan.MapOp
    memory: plan.MemoryOp
    field: plan.MemoryOp
    reach: int


def _snapshots_for(op: plan.MapOp) -> Iterator[_Snapshot]:
    """Those made just before a map for it alone, which it reads at nearby rows of a field that it stores to."""
    earlier = op.prev_op
    while isinstance(earlier, plan.MemoryOp) or (isinstance(earlier, plan.MapOp) and _copied(earlier)):
        if isinstance(earlier, plan.MapOp) and (pair := _copied(earlier)):
            field, memory = pair
            users = [use.operation for array in memory.arrays for use in array.uses]
            rows = [_row_offset(user, op) for user in users if not earlier.is_ancestor(user)]
            stores = _stores(op, field)
            is_own = [[*store.indices[: len(op.box)]] == [*op.body.block.args] for store in stores]
            is_scratch = memory.facts.role == "workspace" and memory.parent is op.parent
            if is_scratch and same(earlier.shape, op.shape) and rows and None not in rows and stores and all(is_own):
                yield _Snapshot(earlier, memory, field, max(abs(row or 0) for row in rows))
        earlier = earlier.prev_op


def _copied(op: plan.MapOp) -> tuple[plan.MemoryOp, plan.MemoryOp] | None:
    """The source and the target of a map that only copies each item's element."""
    pairs, item = set(), [*op.body.block.args]
    for inner in (each for each in op.body.ops if not isinstance(each, arith.ConstantOp | memref.LoadOp)):
        load = inner.value.owner if isinstance(inner, memref.StoreOp) else None
        if not isinstance(load, memref.LoadOp) or [*load.indices] != [*inner.operands[2:]]:
            return None
        source, target = load.memref, inner.operands[1]
        if [*load.indices[: len(item)]] != item or source.index != target.index:  # type: ignore[attr-defined]
            return None
        pairs.add((source.owner, target.owner))
    is_plain = len(pairs) == 1 and op.count is None and all(isinstance(x, plan.MemoryOp) for x in [*pairs][0])
    return pairs.pop() if is_plain else None  # type: ignore[return-value]


def _row_offset(user: Operation, op: plan.MapOp) -> int | None:
    if not isinstance(user, memref.LoadOp) or enclosing(user, plan.MapOp) is not op:
        return None
    row, own = user.indices[0], op.body.block.args[0]
    shift = shift_of(row.owner)
    if not shift or row.owner.operands[0] is not own or abs(shift.offset) > FARTHEST:  # type: ignore[union-attr]
        return 0 if row is own else None
    return shift.offset if shift.wrap is None or same(shift.wrap, greatest(op.shape[0], 1)) else None


def _stores(op: plan.MapOp, field: plan.MemoryOp) -> list[memref.StoreOp]:
    stores = (each for each in op.body.walk() if isinstance(each, memref.StoreOp))
    return [store for store in stores if (access := Access.of(store)) and access.memory is field]


class _Roll:
    """A slab's first rows have places of their own among those that are held. The others take turns in a ring."""

    def __init__(self, op: plan.MapOp, snapshots: Sequence[_Snapshot]) -> None:
        self.op, self.snapshots, self.workers = op, snapshots, fact(op, "plan.workers", 1)
        self.reach = max(snapshot.reach for snapshot in snapshots)
        self.held, (self.top, bottom) = 2 * self.reach + 1, op.box[0]
        self.height = greatest(bottom - self.top, 0)
        self.slabs = greatest(least(self.height // self.held, self.workers), 1)

    def pays(self, whole: Plan) -> bool:
        rows, *others = typical_shape([high - low for low, high in self.op.box])
        body = self.op.body.block
        only_stores = all(isinstance(effect, memref.StoreOp) for effect in effects_in(body))
        is_large = rows >= _ROWS_FOR_EACH_HELD * self.held * self.workers and math.prod(others) >= _SHORTEST_ROW
        return self.op.count is None and only_stores and is_flat(body.walk()) and bool(is_large or whole.options.tile)

    def build(self, steps: Steps) -> None:
        op, self.rows = self.op, dict[Elements, Elements]()
        for snapshot in self.snapshots:
            field = Elements.of(snapshot.field.arrays)
            self.rows[field] = steps.like("rows", field, (self.slabs * self.held, *op.shape[1:]))
        note_wraps(op)
        with self._slabs(steps, op.label.data) as (b, begin, end), b.loop(begin, end) as row:
            place = self._place(b, begin, row)
            for snapshot, (field, rows) in zip(self.snapshots, self.rows.items(), strict=True):
                if not self._redirect(snapshot, rows, b.value(place)):
                    self._copy(b, field, row, rows, place)
            with self._across(b) as point:
                move(b, op.body.block, [row, *point])
            with b.when(b.compare("sge", b.sub(row, begin), 2 * self.reach)):
                self._settle(b, begin, b.sub(row, self.reach))
        with self._slabs(steps, "settle") as (b, begin, end):
            first = b.min(b.add(begin, self.reach), end)
            with b.ends((begin, first), (b.max(b.sub(end, self.reach), first), end)) as (_, low, high):
                with b.loop(low, high) as row:
                    self._settle(b, begin, row)

    def _redirect(self, snapshot: _Snapshot, rows: Elements, place: SSAValue) -> bool:
        """Has the body read the field and store aside. Gives whether each item is sure to store all its element."""
        stores, sure = _stores(self.op, snapshot.field), set()
        for store in stores:
            member = store.memref.index  # type: ignore[attr-defined]
            inner = [each.owner.properties.get("value") for each in store.indices[len(self.op.box) :]]  # type: ignore[union-attr]
            sure |= {(member, *inner)} if store.parent is self.op.body.block and None not in inner else set()
            store.operands = [store.value, rows.arrays[member].memory, place, *store.indices[1:]]
            store.properties.pop("nontemporal", None)
        for kept, own in zip(snapshot.memory.arrays, snapshot.field.arrays, strict=True):
            for use in [use for use in kept.uses if not snapshot.copy.is_ancestor(use.operation)]:
                use.operation.operands[use.index] = own
        return len(sure) == len(rows.scalars)

    @contextmanager
    def _slabs(self, steps: Steps, name: str) -> Iterator[tuple[Builder, Index, Index]]:
        with steps.kernel(name, self.workers) as (b, thread), b.when(b.below(thread, self.slabs)):
            self.base = b.mul(thread, self.held)
            begin, end = (b.add(b.div(b.mul(b.add(thread, k), self.height), self.slabs), self.top) for k in (0, 1))
            yield b, begin, end

    def _place(self, b: Builder, begin: Index, row: Index) -> Index:
        depth = b.sub(row, begin)
        turn = b.add(b.rem(depth, self.reach + 1), self.reach)
        return b.add(self.base, b.select(b.compare("slt", depth, self.reach), depth, turn))

    @contextmanager
    def _across(self, b: Builder) -> Iterator[list[SSAValue]]:
        *outer, last = self.op.box[1:]
        with ExitStack() as nest:
            point = [nest.enter_context(b.loop(*ends)) for ends in outer]
            with b.loop(*last, independent=True) as column:
                yield [*point, column]
            assert b.block.last_op is not None
            b.block.last_op.attributes["plan.row"] = plan.RowAttr(plan.Row(*last))

    def _settle(self, b: Builder, begin: Index, row: Index) -> None:
        for field, rows in self.rows.items():
            self._copy(b, rows, self._place(b, begin, row), field, row)

    def _copy(self, b: Builder, source: Elements, source_row: Index, target: Elements, target_row: Index) -> None:
        with self._across(b) as point:
            values = source.load(b, Site(source.shape, (source_row, *point)))
            target.store(b, values, Site(target.shape, (target_row, *point)))
