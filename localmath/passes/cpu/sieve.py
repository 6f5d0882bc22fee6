"""cpu-sieve."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.dialects.scalars import constant_value
from localmath.passes.cpu.counted import Counted, Known, given, is_inert
from localmath.passes.cpu.fission import Fission
from localmath.passes.emit.slices import Slice
from localmath.passes.emit.steps import Plan
from localmath.passes.lowering import PlanPass

_FEWEST_ROUNDS = 12
_FEWEST_OPS = 6
"""A C compiler has no branch for a shorter arm."""


@dataclass(frozen=True)
class CpuSieve(PlanPass):
    """Splits an item's loop in two, over a run of rounds at a time: what needs no earlier round, and then the rest.

    The first part can go in vectors. If the rest stands under a test of floats, such as a cutoff, it runs only for
    the rounds that have passed, with no branch to mispredict. Either way it runs in order.
    """

    name = "cpu-sieve"

    def takes(self, op: Operation, remover: str | None) -> bool:
        return isinstance(op, plan.KernelOp) and not fact(op, "plan.cold")

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for kernel in () if whole.options.on_gpu else found:
            for loop in filter(_may_be_long, [*filter(None, map(Counted.of, kernel.walk()))]):
                candidates = [*_at_tests(loop, loop.ops, {})][::-1] + [*_at_sums(loop)]
                if fission := next((each for each in candidates if each.is_valid), None):
                    fission.apply()


def _may_be_long(loop: Counted) -> bool:
    begin, end = (constant_value(x.owner.input if isinstance(x.owner, arith.IndexCastOp) else x) for x in loop.ends)
    return begin is None or end is None or end - begin >= _FEWEST_ROUNDS


def _at_tests(loop: Counted, ops: Sequence[Operation], known: Known) -> Iterator[Fission]:
    """From the outside in, each arm without which a round changes no carried value."""
    for branch in (op for op in ops if isinstance(op, scf.IfOp)):
        for holds, (arm, other) in ((True, branch.regions), (False, branch.regions[::-1])):
            idle = [given(value, {**known, branch.cond: not holds}) for value in loop.yielded]
            if not arm.blocks or idle != [*loop.carried]:
                continue
            late, taken = [*arm.ops][:-1], {**known, branch.cond: holds}
            test = Slice(loop.block, [branch], {branch: [branch.cond]}, opened=())
            is_long = sum(not isinstance(op, arith.ConstantOp) for op in arm.walk()) > _FEWEST_OPS
            is_erratic = loop.block.args[0] in test.values and any(isinstance(op, arith.CmpfOp) for op in test.ops)
            if is_long and is_erratic and not any(isinstance(op, plan.NoticeOp) for op in other.walk()):
                yield Fission(loop, late, [given(value, taken) for value in loop.yielded], branch, holds)
            yield from _at_tests(loop, late, taken)


def _at_sums(loop: Counted) -> Iterator[Fission]:
    """Where the terms are costly, and a C compiler would not put them in vectors by itself."""
    waiting, late = set[SSAValue](loop.carried), []
    for op in loop.ops:
        if any(not is_inert(inner) or not waiting.isdisjoint(inner.operands) for inner in op.walk()):
            waiting.update(op.results)
            late.append(op)
    fission = Fission(loop, late, loop.yielded)
    is_hindered = fission.gathers or loop.control or any(not op.results and not op.regions for op in loop.ops)
    if is_hindered and fission.is_heavy:
        yield fission
