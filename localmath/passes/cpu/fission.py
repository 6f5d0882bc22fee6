"""A counted loop as several over a run of its rounds, which pass values on in columns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import MemRefType, i1, i32, i64
from xdsl.ir import Attribute, Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import set_fact
from localmath.dialects.scalars import is_float, width
from localmath.passes.cpu.counted import Counted, may_run_ahead
from localmath.passes.emit.builder import Builder, Index, before, erase
from localmath.passes.emit.slices import Slice, copy_op
from localmath.passes.schedule.strategies import slow_ops_in

RUN = 256
_LANES = 8
_MOST_COLUMNS = 16
_HEAVY = 15
"""Float operations, from which vectors pay for passing their operands in columns."""
_FREE = (arith.ConstantOp, plan.SizeOp, arith.IndexCastOp, arith.ExtSIOp)


def _weight(ops: Collection[Operation]) -> int:
    computed = (op for op in ops if op.operands and not op.regions and all(is_float(x.type) for x in op.operands))
    return sum(1 for _ in computed) + 7 * slow_ops_in(ops)


@contextmanager
def scalar_loop(b: Builder, count: Index) -> Iterator[SSAValue]:
    """Vectors would have to gather, which takes many processors longer than single loads."""
    with b.loop(0, count) as position:
        yield position
    assert b.block.last_op is not None
    set_fact(b.block.last_op, "plan.scalar", True)


class Fission:
    """The ops `late` and what they yield run last: for each round, or for those that take their arm of a `branch`."""

    def __init__(
        self,
        loop: Counted,
        late: Sequence[Operation],
        yielded: Sequence[SSAValue],
        branch: scf.IfOp | None = None,
        holds: bool = True,
    ) -> None:
        self.loop, self.late, self.yielded, self.branch, self.holds = loop, late, yielded, branch, holds
        self.inside = dict.fromkeys(op for top in late for op in top.walk())
        self.early = dict.fromkeys(op for top in loop.ops for op in top.walk() if op not in self.inside)
        self.notices = {op: op.operands for op in self.early if isinstance(op, plan.NoticeOp)}
        self.cut = branch or loop.block.last_op
        self._hand_over(lambda op: isinstance(op, _FREE))
        self.loads, self.gathers = self._loads()
        self.is_heavy = _weight(self.ahead.ops - self._gathering.ops) >= _HEAVY
        self.in_vectors = self.is_heavy or not self.gathers
        if branch and not self.in_vectors:  # then it costs less to compute again for a few than to store for all
            self._hand_over(lambda op: not op.regions and not slow_ops_in([op]))

    def _hand_over(self, is_made_again: Callable[[Operation], bool]) -> None:
        self.kept: list[SSAValue] = []
        pending = [*(operand for op in self.inside for operand in op.operands), *self.yielded]
        seen = set[SSAValue]()
        for value in pending:
            if value not in seen and isinstance(op := value.owner, Operation) and op in self.early:
                pending += op.operands if is_made_again(op) else ()
                self.kept += () if is_made_again(op) else [value]
            seen.add(value)
        self.handover = {self.cut: [*self.kept, *([self.branch.cond] if self.branch else [])]}
        self.ahead = self._slice(self.handover | self.notices)

    def _slice(self, effects: dict, more: dict | None = None) -> Slice:
        return Slice(self.loop.block, effects, effects | (more or {}), opened=())

    def _loads(self) -> tuple[list[memref.LoadOp], bool]:
        """Those that only a real round may make, and whether one has its place from another."""
        moving, loaded, loads, gathers = set[SSAValue](self.loop.block.args[:1]), set[SSAValue](), [], False
        for op in (op for op in self.early if op in self.ahead.ops):
            moves = bool(op.regions) or not moving.isdisjoint(op.operands)
            moving.update(op.results if moves else ())
            if isinstance(op, memref.LoadOp) and (moves or op.parent is not self.loop.block):
                loads.append(op)
                gathers |= not loaded.isdisjoint(op.operands)
            if (isinstance(op, memref.LoadOp) and moves) or not loaded.isdisjoint(op.operands):
                loaded.update(op.results)
        return loads, gathers

    @property
    def is_valid(self) -> bool:
        unknown = [*self.loop.block.args[1:], *(self.branch.results if self.branch else ())]
        return (
            len(self.kept) <= _MOST_COLUMNS
            and not any(isinstance(value.type, MemRefType) for value in self.kept)
            and self.ahead.values.isdisjoint(unknown)
            and may_run_ahead(self.early, self.inside)
        )

    def apply(self) -> None:
        loop, (begin, end) = self.loop, self.loop.ends
        self.truth = i64 if any(is_float(x.type) and width(x.type) == 64 for x in self.ahead.values) else i32
        with before(loop.op) as b:
            following, *totals = b.variables([begin, *loop.initial])
            with loop.runs(b, following, end):
                self.first = b.load(following)
                count = b.binary(arith.MinUIOp, b.sub(end, self.first), RUN)
                b.store(b.add(self.first, count), following)
                self.columns = [self._column(b, value.type) for value in self.kept]
                self.columns += [self._column(b, i32)] if self.branch else []
                self._run_ahead(b, count)
                passed = self._column(b, i32) if self.branch else None
                with scalar_loop(b, self._choose(b, count, passed) if passed else count) as k:
                    position = b.value(b.index(b.load(passed, k))) if passed else k
                    b.assign(totals, self._finish(b, position, b.held(totals)))
            results = b.held(totals)
        erase(loop.op, *[begin] * loop.skipped, *results)

    def _column(self, b: Builder, type_: Attribute) -> SSAValue:
        return b.local(self.truth if type_ == i1 else type_, shape=[RUN + plan.VECTOR])

    def _run_ahead(self, b: Builder, count: Index) -> None:
        if self.in_vectors:
            return self._in_vectors(b, count)
        with scalar_loop(b, count) as position:
            self._evaluate(b, self.ahead, position, {})

    def _choose(self, b: Builder, count: Index, passed: SSAValue) -> Index:
        """Lists the rounds that take the branch, and gives their number."""
        flags, numbers = self.columns[-1], self._column(b, i32)
        with b.loop(0, plan.VECTOR, independent=True) as lane:
            b.store(0, flags, b.add(count, lane))
        padded = b.binary(arith.AndIOp, b.add(count, plan.VECTOR - 1), -plan.VECTOR)
        with b.loop(0, padded, independent=True) as position:
            b.store(b.convert(position, i32), numbers, position)
        return b.insert(plan.CompressOp([flags, padded, numbers, passed, b.value(0)])).end

    @property
    def _gathering(self) -> Slice:
        return self._slice({load: load.operands for load in self.loads} | self.notices)

    def _in_vectors(self, b: Builder, count: Index) -> None:
        """After a loop that gathers, the rounds touch no memory, so they can be padded to whole vectors."""
        failed, part, gathered = b.local(i32, 0), self.ahead, {}
        if self.gathers:
            gathered = {load: self._column(b, load.res.type) for load in self.loads}
            self._gather(b, count, gathered)
            part = self._slice(self.handover, dict.fromkeys(gathered, ()))
            count = b.binary(arith.AndIOp, b.add(count, _LANES - 1), -_LANES)
        with b.loop(0, count, independent=True) as position:
            self._evaluate(b, part, position, gathered, failed)
        if not self.notices.keys().isdisjoint(part.ops):
            b.insert(plan.NoticeOp(b.compare("eq", b.load(failed), 0)))

    def _gather(self, b: Builder, count: Index, columns: dict[memref.LoadOp, SSAValue]) -> None:
        def visit(op: Operation, inputs: list[SSAValue]) -> Sequence[SSAValue]:
            results = copy_op(b, op, inputs)
            if isinstance(op, memref.LoadOp):
                b.store(b.convert(results[0], _held_in(columns[op])), columns[op], position)
            return results

        with b.loop(0, _LANES, independent=True) as lane:
            for column in columns.values():
                b.store(0, column, b.add(count, lane))
        with scalar_loop(b, count) as position:
            self._gathering.copy(b, [b.add(self.first, position), *self.loop.block.args[1:]], visit)

    def _evaluate(
        self, b: Builder, part: Slice, position: SSAValue, gathered: dict, failed: SSAValue | None = None
    ) -> None:
        """Stores a round's entry in each column. With `failed`, a notice only sets that."""
        types = [*map(_held_in, self.columns)]
        variables = [b.local(type_, 0) for type_ in types]

        def visit(op: Operation, inputs: list[SSAValue]) -> Sequence[SSAValue]:
            if op in gathered:
                return [b.convert(b.load(gathered[op], position), op.results[0].type)]
            if op is self.cut:
                inputs = inputs if self.holds else [*inputs[:-1], b.negate(inputs[-1])]
                b.assign(variables, [*map(b.convert, inputs, types)])
            elif failed:
                b.store(b.either(b.load(failed), b.convert(b.negate(inputs[0]), i32)), failed)
            else:
                copy_op(b, op, inputs)
            return []

        part.copy(b, [b.add(self.first, position), *self.loop.block.args[1:]], visit)
        for value, column in zip(b.held(variables), self.columns, strict=True):
            b.store(value, column, position)

    def _finish(self, b: Builder, position: SSAValue, totals: Sequence[SSAValue]) -> list[SSAValue]:
        values = {
            x: b.convert(b.load(column, position), x.type) for x, column in zip(self.kept, self.columns, strict=False)
        }
        values[self.loop.block.args[0]] = b.value(b.add(self.first, position))
        values |= zip(self.loop.carried, totals, strict=True)

        def fetch(value: SSAValue) -> SSAValue:
            if value not in values and isinstance(op := value.owner, Operation) and op in self.early:
                values[value] = copy_op(b, op, [*map(fetch, op.operands)])[0]
            return values.get(value, value)

        for top in self.late:
            for operand in (operand for op in top.walk() for operand in op.operands):
                fetch(operand)
            b.block.add_op(top.clone(values))
        return [*map(fetch, self.yielded)]


def _held_in(column: SSAValue) -> Attribute:
    assert isinstance(column.type, MemRefType)
    return column.type.element_type
