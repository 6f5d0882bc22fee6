"""A map's body for several items at once: the loops over those lanes are the innermost."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import MemRefType, i1, i32, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from localmath.dialects import plan
from localmath.dialects.scalars import is_float, width
from localmath.passes.cpu.bands import line_of
from localmath.passes.cpu.lanes import INDEXING, Lanes
from localmath.passes.emit.builder import Builder, Index, before, erase
from localmath.passes.emit.memory import Access
from localmath.passes.emit.slices import copy_op

Handover = Sequence[tuple[SSAValue, SSAValue]]
"""Values, each with the array that takes it for every lane."""
Values = dict[SSAValue, SSAValue]


class Lockstep:
    def __init__(self, b: Builder, lanes: Lanes, first: Index, count: Index, shared: Values) -> None:
        self.b, self.lanes, self.first, self.count, self.shared = b, lanes, first, count, shared
        self.held: Values = {}
        """An array with each lane's value, for what outlives one loop over the lanes."""
        self.widened: set[SSAValue] = set()
        self.truths: Attribute = i64 if any(width(x.type) == 64 for x in lanes.varying if is_float(x.type)) else i32
        """What holds a bool. A narrower type would narrow the vectors."""

    def _of(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [self.shared.get(value, value) for value in values]

    def _hold(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        self.held |= {value: self._array(value.type) for value in values}
        return [self.held[value] for value in values]

    def _array(self, type_: Attribute) -> SSAValue:
        return self.b.local(self.truths if type_ == i1 else type_, shape=[self.lanes.count])

    def _put(self, value: SSAValue, array: SSAValue, lane: SSAValue) -> None:
        self.b.store(self.b.convert(value, self.truths) if value.type == i1 else value, array, lane)

    def _get(self, array: SSAValue, lane: SSAValue, type_: Attribute) -> SSAValue:
        value = self.b.load(array, lane)
        return self.b.compare("ne", value, 0) if type_ == i1 else value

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
            elif op in self.lanes.voted:
                self._vote(op, run)  # type: ignore[arg-type]
                run = []
            elif op in self.lanes.alike:
                self._loop(op, run) if isinstance(op, scf.ForOp) else self._branch(op, run)  # type: ignore[arg-type]
                run = []
            elif isinstance(op, scf.WhileOp):
                self._open_loop(op, run)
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

    def _open_loop(self, op: scf.WhileOp, run: Sequence[Operation]) -> None:
        """It goes on while any lane is active. Those that have left keep the values that are used after it."""
        b, k, test, body = self.b, self.lanes.open[op], op.before_region.block, op.after_region.block
        assert test.last_op and body.last_op
        condition, yielded = test.last_op.operands[0], body.last_op.operands
        own = [value.index for value in body.args if value.index != k]
        arrays = dict(zip(own, self._hold([body.args[n] for n in own]), strict=True))
        self.held |= {op.results[n]: array for n, array in arrays.items()}
        active, going = self._array(i1), b.local(self.truths, 0)
        counter = None if k is None else b.local(body.args[k].type, self._of([op.arguments[k]])[0])

        def advance(lane: SSAValue, values: Values, sources: Sequence[SSAValue], was_active: SSAValue | None) -> None:
            state = [self._fetch(value, lane, values) for value in sources]
            for n, array in arrays.items():
                is_kept = was_active is not None and op.results[n].first_use is not None
                new = b.convert(state[n], self.truths) if state[n].type == i1 else state[n]
                b.store(b.blend(was_active, new, b.load(array, lane)) if was_active and is_kept else new, array, lane)
            values |= zip(test.args, state, strict=True)
            self._evaluate([*test.ops][:-1], lane, values)
            goes_on = b.convert(b.all(was_active, self._fetch(condition, lane, values)), self.truths)
            b.store(goes_on, active, lane)
            b.store(b.either(b.load(going), goes_on), going)

        self._across(run, (), lambda lane, values, _: advance(lane, values, op.arguments, None))
        with b.while_(lambda: b.compare("ne", b.load(going), 0)):
            b.store(0, going)
            if k is not None and counter is not None:
                self.shared[body.args[k]] = b.load(counter)
            *inner, _ = body.ops
            for each in (each for each in inner if each in self.lanes.shared):
                self.shared.update(zip(each.results, copy_op(b, each, self._of(each.operands)), strict=True))
            rest = [x for x in inner if x not in self.lanes.shared and not self.lanes.indexing.intersection(x.results)]
            self._across(rest, (), lambda lane, values, was: advance(lane, values, yielded, was), active)
            if k is not None and counter is not None:
                b.store(self.shared[yielded[k]], counter)

    def _prefetch(self, loop: scf.ForOp) -> None:
        """Each round asks for one of the next items' lines, since a processor follows few streams by itself."""
        b, counter = self.b, loop.body.block.args[0]
        lines: dict[tuple[Any, ...], Sequence[SSAValue]] = {}
        for op in loop.body.walk():
            if not (access := Access.of(op)) or len(access.site) < 2 or access.inner:
                continue
            *outer, last = map(line_of, access.site)
            moves = any(line.base is counter for line in (*outer, last))
            if moves and self.lanes.indexing.intersection(access.site) and all(map(self._is_ready, access.site)):
                memory = op.operands[isinstance(op, memref.StoreOp)]
                lines.setdefault((memory, *((line.base, str(line.offset)) for line in outer)), access.site)
        lane = b.value(b.add(b.binary(arith.AndIOp, self.shared[counter], self.lanes.count - 1), self.lanes.count))
        values: Values = {}
        for (memory, *_), site in lines.items():
            b.insert(plan.PrefetchOp(memory, [self._fetch(index, lane, values) for index in site]))

    def _is_ready(self, index: SSAValue) -> bool:
        if index in self.shared or not isinstance(op := index.owner, Operation):
            return index in self.shared or index in self.lanes.indexing
        is_known = index in self.lanes.indexing or op in self.lanes.shared
        return (
            is_known
            and isinstance(op, (*INDEXING, arith.ConstantOp, plan.SizeOp))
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

    def _vote(self, op: scf.IfOp, run: Sequence[Operation]) -> None:
        """Unless all the lanes take the first arm, they go through the branch one by one."""
        b, dissents = self.b, self.b.local(self.truths, 0)

        def count(lane: SSAValue, values: Values, _: object) -> None:
            refuses = b.convert(b.negate(self._fetch(op.cond, lane, values)), self.truths)
            b.store(b.either(b.load(dissents), refuses), dissents)

        self._across(run, (), count)
        arrays, agree = self._hold(op.results), b.compare("eq", b.load(dissents), 0)
        with b.when(b.negate(agree)), b.loop(0, self.count) as lane:
            self._evaluate([op], lane, values := Values())
            for result, array in zip(op.results, arrays, strict=True):
                self._put(values[result], array, lane)
        with b.when(agree):
            self.block(op.true_region.block, arrays)

    def _across(
        self,
        run: Sequence[Operation],
        handover: Handover,
        finish: Callable[[SSAValue, Values, SSAValue | None], None] | None = None,
        active: SSAValue | None = None,
    ) -> None:
        """A loop over the lanes, around some ops that follow each other. Only checks of the `active` lanes count."""
        if not run and not handover and not finish:
            return
        b, inside = self.b, {inner for op in run for inner in op.walk()}
        made = [result for op in run for result in op.results]
        lasting = [x for x in made if any(not self._stays(use.operation, inside, run[0]) for use in x.uses)]
        handover = [*handover, *zip(lasting, self._hold(lasting), strict=True)]
        failed = b.local(i32, 0) if any(isinstance(op, plan.NoticeOp) for op in inside) else None
        with b.loop(0, self.count, independent=True) as lane:
            values: Values = {}
            is_active = active and self._get(active, lane, i1)
            self._evaluate(run, lane, values)
            for value, array in [(self._fetch(value, lane, values), array) for value, array in handover]:
                self._put(value, array, lane)
            if finish:
                finish(lane, values, is_active)
            for notice in [op for op in b.block.walk() if isinstance(op, plan.NoticeOp)]:
                assert failed is not None
                with before(notice) as there:
                    fails = there.convert(there.all(is_active, there.negate(notice.holds)), i32)
                    there.store(there.either(there.load(failed), fails), failed)
                erase(notice)
        if failed:
            b.insert(plan.NoticeOp(b.compare("eq", b.load(failed), 0)))

    def _evaluate(self, run: Sequence[Operation], lane: SSAValue, values: Values) -> None:
        for op in run:
            for operand in (x for inner in op.walk() for x in inner.operands if not op.is_ancestor(x.owner)):
                self._fetch(operand, lane, values)
            self._copy(op, lane, values)

    def _stays(self, user: Operation, inside: set[Operation], member: Operation) -> bool:
        """Whether a use is in the run of `member`, or is the yield that ends it."""
        if not isinstance(user, scf.YieldOp) or user in inside or user.parent is not member.parent:
            return user in inside
        following: Operation | None = member
        while following is not None and following not in self.lanes.alike and following not in self.lanes.open:
            following = following.next_op
        return following is None

    def _fetch(self, value: SSAValue, lane: SSAValue, values: Values) -> SSAValue:
        if value not in values:
            b, op = self.b, value.owner
            if (
                value in self.shared
                or value in self.held
                or not (value in self.lanes.indexing or op in self.lanes.shared)
            ):
                values[value] = (
                    self._get(self.held[value], lane, value.type) if value in self.held else self._of([value])[0]
                )
            elif isinstance(op, Operation):
                values[value] = copy_op(b, op, [self._fetch(operand, lane, values) for operand in op.operands])[0]
            else:
                values[value] = b.value(b.add(self.first, lane))
        return values[value]

    def _copy(self, op: Operation, lane: SSAValue, values: Values) -> None:
        self.b.block.add_op(copy := op.clone(values))
        for access in copy.walk():
            if isinstance(access, memref.LoadOp | memref.StoreOp):
                access.properties.pop("nontemporal", None)
                if access.memref in self.widened:
                    access.operands = [*access.operands, lane]
