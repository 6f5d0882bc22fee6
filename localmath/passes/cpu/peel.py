"""cpu-peel: rows whose middle has no wrap, so that it vectorises."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import affine, arith, scf
from xdsl.dialects.builtin import AffineMapAttr, DenseArrayBase, ModuleOp, i32
from xdsl.ir import Block, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineExpr, AffineMap
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from localmath import sizes
from localmath.dialects import plan
from localmath.passes.cpu.bands import line_of
from localmath.passes.cpu.colours import split_by_colour
from localmath.passes.cpu.rows import Loop, bounds_of, copy_round, guards_of, nested_kernels, row_of, wraps_of
from localmath.passes.emit.builder import Builder, at_start, before


@dataclass(frozen=True)
class CpuPeel(ModulePass):
    """Gives the ends of a row a loop of their own, if an index wraps or is clamped there, or a guard differs.

    The middle is left without `mod`, clamps, and guards such as `j > 0`. If it tests `(i + j) % 2`, it takes each
    colour alone.
    """

    name = "cpu-peel"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in nested_kernels(op, self.name):
            for loop in reversed([inner for inner in kernel.walk() if "plan.row" in inner.attributes]):
                if isinstance(loop, Loop) and (row := row_of(loop)):
                    _peel(kernel, loop, row)
                    while (row := row_of(loop)) and wraps_of(loop):  # a wrap of a wrap now takes the counter itself
                        _peel(kernel, loop, row)
                    if "plan.independent" in loop.attributes:
                        split_by_colour(loop)


def _peel(kernel: plan.KernelOp, loop: Loop, row: plan.Row) -> None:
    first, last, wraps = row.lower, row.upper, wraps_of(loop)
    for offset, extent in wraps.values():
        first, last = sizes.greatest(first, -offset), sizes.least(last, extent - offset)
    guards = guards_of(loop, row) if "plan.independent" in loop.attributes else {}
    for begin, end, _ in guards.values():
        first, last = sizes.greatest(first, begin), sizes.least(last, end)
    if sizes.at_most(last, first):
        loop.attributes.clear()
        return
    if not sizes.same(peeled := (row.upper - row.lower) - (last - first), 0):
        if isinstance(loop, affine.ForOp):
            _ends_last(kernel, loop, first, last)
        else:
            _ends_in_order(loop, first, sizes.greatest(first, last))
        shortest = max(row.shortest - max(sizes.bounds(peeled)[1], 0), 0)
        loop.attributes["plan.row"] = plan.RowAttr(plan.Row(first, last, shortest))
    for op, (offset, _) in wraps.items():
        with before(op) as b:
            shifted = b.value(b.shift(op.operands[0], offset))
        Rewriter.replace_op(op, [], [shifted])
    for op, (_, _, settled) in reversed(guards.items()):  # so that a clamp's operand has yet to be replaced
        with before(op) as b:
            outcome = b.truth(settled) if isinstance(settled, bool) else settled
        Rewriter.replace_op(op, [], [outcome])
    if any(isinstance(settled.outcome, SSAValue) for settled in guards.values()):
        _as_shifts(loop)


def _as_shifts(loop: Loop) -> None:
    """The law's own sums may wrap, so a C compiler would not see that such an index follows the counter."""
    for op in [op for op in loop.body.walk() if isinstance(op, arith.IndexCastOp) and op.result.type == plan.INDEX]:
        base, scale, offset = line_of(op.result)
        if base is loop.body.block.args[0] and scale == 1 and isinstance(offset, int):
            with before(op) as b:
                shifted = b.value(b.shift(base, offset))
            Rewriter.replace_op(op, [], [shifted])


def _ends_last(kernel: plan.KernelOp, loop: affine.ForOp, first: int, last: int) -> None:
    """Both ends in one loop, which jumps over the middle. It comes last, when the rows that it reads are cached."""
    b = Builder(Block(), loop.location)
    begin, end = bounds_of(b, loop)
    jump_at = b.min(b.max(begin, first), end)
    jump = b.max(b.sub(b.min(end, last), jump_at), 0)
    with b.loop(begin, b.sub(end, jump)) as step:
        copy_round(b, loop, b.select(b.compare("slt", step, jump_at), step, b.add(step, jump)))
    Rewriter.inline_block(b.block, InsertPoint.after(loop))
    with at_start(kernel) as b:
        loop.lowerBoundMap, lower = _tightened(b, loop.lowerBoundMap.data, loop.lowerBoundOperands, first, max)
        loop.upperBoundMap, upper = _tightened(b, loop.upperBoundMap.data, loop.upperBoundOperands, last, min)
    loop.operands = [*lower, *upper]
    loop.properties["operandSegmentSizes"] = DenseArrayBase.from_list(i32, [len(lower), len(upper), 0])


def _tightened(
    b: Builder, bound: AffineMap, operands: Sequence[SSAValue], limit: int, pick: Callable[[list[int]], int]
) -> tuple[AffineMapAttr, Sequence[SSAValue]]:
    if isinstance(limit, sizes.Size):
        results = (*bound.results, AffineExpr.symbol(bound.num_symbols))
        return AffineMapAttr(AffineMap(bound.num_dims, bound.num_symbols + 1, results)), [*operands, b.value(limit)]
    limit = pick([limit, *(e.value for e in bound.results if isinstance(e, AffineConstantExpr))])
    computed = [e for e in bound.results if not isinstance(e, AffineConstantExpr)]
    results = (*computed, AffineExpr.constant(limit))
    return AffineMapAttr(AffineMap(bound.num_dims, bound.num_symbols, results)), [*operands]


def _ends_in_order(loop: scf.ForOp, first: int, last: int) -> None:
    """The first end, the middle, the other end. The two ends share their code."""
    begin, end = loop.lb, loop.ub
    with before(loop) as b, b.ends((begin, b.min(end, first)), (b.max(begin, last), end)) as (leading, low, high):
        with b.loop(low, high) as column:
            copy_round(b, loop, column)
        with b.when(leading):
            loop.operands = [b.value(b.max(begin, first)), b.value(b.min(end, last)), loop.step]
            middle = b.block
    loop.detach()
    assert middle.last_op
    middle.insert_op_before(loop, middle.last_op)
