"""cpu-chain."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import MemRefType, i1
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.passes.cpu.counted import Counted, may_run_ahead
from localmath.passes.cpu.fission import RUN
from localmath.passes.cpu.relays import Loop, Relay
from localmath.passes.emit.builder import Builder, Index, before, erase, inserting
from localmath.passes.emit.slices import copy_op
from localmath.passes.emit.steps import Plan
from localmath.passes.lowering import PlanPass

_AT_ONCE = 8
"""Counters that are listed whether or not a range has as many."""
_ROOM = 64
"""Ranges, where loops decide their number."""
_MOST_VARYING = 8
_FEWEST_ALIKE = 4


@dataclass(frozen=True)
class CpuChain(PlanPass):
    """Makes one loop of the like loops that an item runs in turn, such as those over the cells around a particle.

    The data decide their lengths, so a processor would mispredict the end of each. They now only note their ranges,
    and one loop goes through a list of all their counters.
    """

    name = "cpu-chain"

    def takes(self, op: Operation, remover: str | None) -> bool:
        return isinstance(op, plan.KernelOp) and not fact(op, "plan.cold")

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for kernel in () if whole.options.on_gpu else found:
            alike: dict[Hashable, list[Counted]] = defaultdict(list)
            for loop in filter(None, map(Counted.of, kernel.walk())):
                if _is_loaded(loop.ends[1]):
                    alike[tuple(_outline(loop))].append(loop)
            for loops in alike.values():
                if chain := next((each for each in _chains(loops) if each.is_valid), None):
                    chain.apply()


def _is_loaded(value: SSAValue, depth: int = 6) -> bool:
    """From a table of integers."""
    op = value.owner
    if isinstance(op, memref.LoadOp):
        return isinstance(op.memref.owner, plan.MemoryOp) and op.memref.owner.facts.role != "status"
    is_index = isinstance(op, plan.AssumeOp) or (isinstance(op, Operation) and op.dialect_name() == "arith")
    return is_index and depth > 0 and any(_is_loaded(x, depth - 1) for x in op.operands if x.type != i1)  # type: ignore[union-attr]


def _taken(loop: Counted) -> list[SSAValue]:
    """Each use of a value from outside."""
    used = (value for top in loop.ops for op in top.walk() for value in op.operands)
    return [value for value in (*used, *loop.yielded) if not loop.block.is_ancestor(value.owner)]


def _outline(loop: Counted) -> Iterator[Hashable]:
    """All that a round means, but for which values it takes from outside."""
    numbers: dict[SSAValue, int] = {value: number for number, value in enumerate(loop.block.args)}
    yield loop.op.name, loop.block.arg_types, len(loop.control)
    for op in (op for top in loop.ops for op in top.walk()):
        operands = (numbers.get(value, value.type) for value in op.operands)
        yield op.name, *operands, *op.properties.items(), *op.attributes.items(), *op.result_types
        yield tuple(len(block.ops) for region in op.regions for block in region.blocks)
        numbers |= {value: len(numbers) + value.index for value in op.results}
    yield tuple(numbers.get(value) for value in loop.yielded)


def _chains(loops: Sequence[Counted]) -> Iterator[_Chain]:
    """One for each block of the item that holds all the loops, from the outside in."""
    blocks, op = list[Block](), loops[0].op
    while (block := op.parent) and (parent := block.parent_op()):
        blocks += [block] if all(block.is_ancestor(loop.op) for loop in loops) else []
        if not isinstance(op := parent, scf.IfOp | Loop):
            break
    for block in reversed(blocks):
        if relay := Relay.of(loops, block):
            yield _Chain(loops, relay)


class _Chain:
    def __init__(self, loops: Sequence[Counted], relay: Relay) -> None:
        self.loops, self.relay, self.model = loops, relay, loops[0]
        self.repeating = {self._loop_around(loop.op) for loop in loops}
        self.taken: dict[SSAValue, tuple[SSAValue, ...]] = {}
        """For each value that the first loop takes, what each of them has in its place."""
        places = zip(*map(_taken, loops), strict=True)
        self.agrees = all(self.taken.setdefault(values[0], values) == values for values in places)
        self.varying = [value for value, values in self.taken.items() if not self._is_shared(values)]

    def _loop_around(self, op: Operation) -> Loop | None:
        parent = None if op.parent is self.relay.block else op.parent_op()
        return parent if parent is None or isinstance(parent, Loop) else self._loop_around(parent)

    def _is_shared(self, values: Sequence[SSAValue]) -> bool:
        first = values[0].owner
        if isinstance(first, arith.ConstantOp | plan.SizeOp):
            return all(type(x.owner) is type(first) and x.owner.properties == first.properties for x in values)
        return len({*values}) == 1 and not any(op.is_ancestor(first) for op in self.relay.span)

    @property
    def is_valid(self) -> bool:
        late = dict.fromkeys(op for loop in self.loops for op in loop.op.walk())
        early = [op for top in self.relay.span for op in top.walk() if op not in late]
        return (
            self.agrees
            and len(self.repeating) == 1
            and (len(self.loops) >= _FEWEST_ALIKE or None not in self.repeating)
            and len(self.varying) <= _MOST_VARYING
            and not any(isinstance(x.type, MemRefType) or isinstance(x.owner, plan.FoldOp) for x in self.varying)
            and may_run_ahead(early, late)
        )

    def apply(self) -> None:
        (repeating,), relay = self.repeating, self.relay
        room = len(self.loops) + (_ROOM if repeating else 0)
        with before(relay.span[0]) as b:
            self.totals = b.variables([self._at_hand(b, value) for value in relay.initial])
            self.count, self.last_end = b.local(plan.INDEX, 0), b.local(plan.INDEX, 0)
            self.table = [b.local(x.type, shape=[room]) for x in (*self.model.ends, *self.varying)]
        if repeating:
            with inserting(InsertPoint.at_start(repeating.regions[-1].block), repeating.location) as b:
                with b.when(b.compare("sgt", b.load(self.count), _ROOM)):
                    self._run(b)
                    b.store(0, self.count)
        with inserting(InsertPoint.after(relay.span[-1]), self.model.op.location) as b:
            self._run(b)
            for final, total in zip(relay.final, b.held(self.totals), strict=True):
                final.replace_all_uses_with(total)
        for number, loop in enumerate(self.loops):
            with before(loop.op) as b:
                self._note(b, loop.ends[0], loop.ends[1], [self.taken[value][number] for value in self.varying])
        for loop in self.loops:
            erase(loop.op, *loop.op.operands[: loop.skipped], *loop.initial)

    def _note(self, b: Builder, begin: Index, end: Index, varying: Sequence[SSAValue]) -> None:
        """A range that begins where the last one ended, as the next cell's does, only makes that longer."""
        row, end = b.load(self.count), b.max(begin, end)
        for value, column in zip((begin, end, *varying), self.table, strict=True):
            b.store(value, column, row)
        if varying:
            b.store(b.add(row, 1), self.count)
            return
        is_new = b.either(b.compare("eq", row, 0), b.compare("ne", begin, b.load(self.last_end)))
        b.store(count := b.add(row, b.index(is_new)), self.count)
        b.store(end, self.table[1], b.sub(count, 1))
        b.store(end, self.last_end)

    @staticmethod
    def _at_hand(b: Builder, value: SSAValue) -> SSAValue:
        return copy_op(b, op, [])[0] if isinstance(op := value.owner, arith.ConstantOp | plan.SizeOp) else value

    def _run(self, b: Builder) -> None:
        """The ranges that are noted."""
        model, (begins, ends, *columns) = self.model, self.table
        counters, *rows = lists = [b.local(plan.INDEX, shape=[RUN + _AT_ONCE]) for _ in range(1 + bool(columns))]
        following, count = b.local(plan.INDEX, 0), b.load(self.count)
        with model.runs(b, following, count):
            listed = b.local(plan.INDEX, 0)
            with b.while_(lambda: b.all(b.below(b.load(following), count), b.below(b.load(listed), RUN))):
                row, first = b.advance(following), b.load(listed)
                begin = b.load(begins, row)
                length = b.sub(b.load(ends, row), begin)
                self._list(b, lists, first, begin, row)
                b.store(b.add(first, length), listed)
                with b.when(b.compare("ugt", length, _AT_ONCE)):
                    taken = b.binary(arith.MinUIOp, length, b.sub(RUN, first))
                    with b.loop(_AT_ONCE, taken, step=_AT_ONCE) as more:
                        self._list(b, lists, b.add(first, more), b.add(begin, more), row)
                    b.store(b.add(first, taken), listed)
                    with b.when(b.compare("ult", taken, length)):
                        b.store(b.add(begin, taken), begins, row)
                        b.store(row, following)
            initial, total = b.held(self.totals), b.load(listed)
            with b.inside(Block(arg_types=[plan.INDEX, *(value.type for value in initial)])) as body:
                position, *carried = body.args
                values = {x: self._at_hand(b, x) for x in self.taken if x not in self.varying}
                row = b.load(rows[0], position) if rows else position
                values |= {x: b.load(column, row) for x, column in zip(self.varying, columns, strict=True)}
                values |= zip(
                    [model.block.args[0], *model.carried], [b.load(counters, position), *carried], strict=True
                )
                b.block.add_ops([op.clone(values) for op in model.ops])
                b.insert(scf.YieldOp(*(values[value] for value in model.yielded)))
            b.assign(self.totals, b.insert(scf.ForOp(b.value(0), total, b.value(1), initial, body)).results)

    @staticmethod
    def _list(b: Builder, lists: Sequence[SSAValue], at: Index, begin: Index, row: SSAValue) -> None:
        with b.loop(0, _AT_ONCE, independent=True) as k:
            for list_, value in zip(lists, (b.add(begin, k), row), strict=False):
                b.store(value, list_, b.add(at, k))
