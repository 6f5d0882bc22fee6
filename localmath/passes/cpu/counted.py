"""An item's inner loops that count to their end, and what a pass must know to run part of their rounds later."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects import affine, arith, memref, scf
from xdsl.dialects.builtin import MemRefType, i1
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.dialects.scalars import constant_value
from localmath.passes.emit.builder import Builder
from localmath.passes.emit.slices import is_flat

Known = Mapping[SSAValue, bool]
"""The outcomes of some conditions."""

COUNTS_AS = 16
"""Rounds, in a poll after a run of them."""
_INERT = (
    *(scf.IfOp, scf.ForOp, scf.WhileOp, scf.YieldOp, scf.ConditionOp, affine.ApplyOp),
    *(memref.LoadOp, memref.ReinterpretCastOp, memref.SubviewOp),
    *(plan.AssumeOp, plan.SizeOp, plan.NoticeOp, plan.PollOp),
)


@dataclass(frozen=True)
class Counted:
    """An `scf.for`, or an `scf.while` that only a poll can end early. It has no loop inside."""

    op: Operation
    block: Block
    ends: Sequence[SSAValue]
    skipped: int
    """The values before those that the law carries."""
    control: frozenset[Operation] = frozenset()

    @staticmethod
    def of(op: Operation) -> Counted | None:
        if not isinstance(op, scf.ForOp | scf.WhileOp) or not is_flat(op.regions[-1].walk()):
            return None
        if isinstance(op, scf.ForOp):
            is_plain = constant_value(op.step) == 1 and not (fact(op, "plan.independent") or fact(op, "plan.scalar"))
            return Counted(op, op.body.block, (op.lb, op.ub), 0) if is_plain and op.lb.type == plan.INDEX else None
        ends, body = ends_of(op), op.after_region.block
        if not ends or ends[0] is not op.arguments[0] or any(result.first_use for result in op.results[:2]):
            return None
        flag, control = body.args[1], [op for op in body.ops if isinstance(op, plan.PollOp)]
        control += [use.operation for value in (flag, *(poll.results[0] for poll in control)) for use in value.uses]
        goes_on = yielded_by(body)[1]
        terms = goes_on.owner.operands if isinstance(goes_on.owner, arith.AndIOp) else [goes_on]
        if constant_value(op.arguments[1]) and all(x is flag or x.owner in control or constant_value(x) for x in terms):
            return Counted(op, body, ends, 2, frozenset(control)) if flag in terms else None
        return None

    @property
    def initial(self) -> Sequence[SSAValue]:
        return self.op.operands[self.skipped or 3 :]

    @property
    def carried(self) -> Sequence[SSAValue]:
        return self.block.args[self.skipped or 1 :]

    @property
    def yielded(self) -> Sequence[SSAValue]:
        return yielded_by(self.block)[self.skipped :]

    @property
    def results(self) -> Sequence[SSAValue]:
        return self.op.results[self.skipped :]

    @property
    def ops(self) -> list[Operation]:
        """Those of a round, but for the ones that end it."""
        return [op for op in self.block.ops if op.next_op and op not in self.control]

    @contextmanager
    def runs(self, b: Builder, following: SSAValue, end: SSAValue) -> Iterator[None]:
        """A loop while a local is below `end`, for runs of rounds. It polls if this one does."""
        goes_on = b.local(i1, 1)
        with b.while_(lambda: b.all(b.load(goes_on), b.compare("slt", b.load(following), end))):
            yield
            for poll in (op for op in self.control if isinstance(op, plan.PollOp)):
                rounds = min(COUNTS_AS * poll.rounds.value.data, plan.ROUNDS_A_POLL)
                b.store(answer := b.insert(plan.PollOp(rounds)).goes_on, goes_on)
                b.insert(plan.NoticeOp(answer))


def ends_of(loop: scf.WhileOp) -> tuple[SSAValue, SSAValue] | None:
    """Of a counter that goes up by one, for `while proceeds and counter < last`."""
    test, body = loop.before_region.block, loop.after_region.block
    match [*test.ops]:
        case [arith.CmpiOp() as within, arith.AndIOp() as both, scf.ConditionOp() as end]:
            is_below = arith.CMPI_COMPARISON_OPERATIONS[within.predicate.value.data] == "slt"
            is_tested = is_below and both.rhs is within.result and end.condition is both.result
            if is_tested and within.lhs in test.args and within.rhs not in test.args:
                step = yielded_by(body)[k := test.args.index(within.lhs)].owner
                if isinstance(step, arith.AddiOp) and step.lhs is body.args[k] and constant_value(step.rhs) == 1:
                    return loop.arguments[k], within.rhs
    return None


def yielded_by(block: Block) -> Sequence[SSAValue]:
    assert block.last_op is not None
    return block.last_op.operands


def given(value: SSAValue, known: Known) -> SSAValue:
    """Where a value comes from, past the selects and branches that are decided."""
    op = value.owner
    if isinstance(op, arith.SelectOp | scf.IfOp) and (holds := outcome_of(op.cond, known)) is not None:
        if isinstance(op, arith.SelectOp):
            return given(op.lhs if holds else op.rhs, known)
        return given(yielded_by(op.regions[not holds].block)[op.results.index(value)], known)
    return value


def outcome_of(condition: SSAValue, known: Known) -> bool | None:
    if condition in known or (condition := given(condition, known)) in known:
        return known[condition]
    op, number = condition.owner, constant_value(condition)
    if not isinstance(op, arith.AndIOp | arith.OrIOp | arith.XOrIOp):
        return None if number is None else bool(number)
    left, right = outcome_of(op.lhs, known), outcome_of(op.rhs, known)
    if left is None or right is None:
        decisive = isinstance(op, arith.OrIOp)
        return decisive if not isinstance(op, arith.XOrIOp) and decisive in (left, right) else None
    return (
        left & right if isinstance(op, arith.AndIOp) else left | right if isinstance(op, arith.OrIOp) else left ^ right
    )


def may_run_ahead(early: Iterable[Operation], late: Iterable[Operation]) -> bool:
    """Whether some ops change nothing, and read nothing that the others change. A notice may come at any time."""
    changed = set[SSAValue]()
    for op in (op for op in late if not is_inert(op)):
        if not isinstance(op, memref.StoreOp | memref.AllocaOp | plan.EmitOp | plan.TakeOp):
            return False
        changed |= memories_of(op.to.owner if isinstance(op, plan.EmitOp) else op)  # type: ignore[arg-type]
    return all(is_inert(op) and changed.isdisjoint(memories_of(op)) for op in early)


def is_inert(op: Operation) -> bool:
    return isinstance(op, _INERT) or op.dialect_name() in ("arith", "math")


def memories_of(op: Operation) -> set[SSAValue]:
    found = set[SSAValue]()
    for value in (value for value in op.operands if isinstance(value.type, MemRefType)):
        view = value.owner
        found |= memories_of(view) if isinstance(view, memref.ReinterpretCastOp | memref.SubviewOp) else {value}
    return found
