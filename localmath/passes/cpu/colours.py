"""A row that tests `(i + j) % 2` as two rows with a step of 2, in each of which the test is settled."""

from xdsl.dialects import affine, arith, memref
from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.scalars import constant_value
from localmath.passes.cpu.rows import Loop, bounds_of
from localmath.passes.emit.builder import Builder, before, erase
from localmath.passes.emit.slices import copy_op

_DEEPEST = 8
_SUMS = (arith.AddiOp, arith.SubiOp, arith.IndexCastOp, arith.TruncIOp, arith.ExtSIOp)


def split_by_colour(loop: Loop) -> None:
    """Of a row whose points are independent."""
    test = next((op for op in loop.body.ops if isinstance(op, arith.CmpiOp) and _alternates(op, loop)), None)
    if test is None:
        return
    with before(loop) as b:
        begin, end = bounds_of(b, loop) if isinstance(loop, affine.ForOp) else (loop.lb, loop.ub)
        with b.loop(begin, b.min(b.add(begin, 2), end)) as first:
            holds = _at(b, test.result, loop, first)
            for outcome in (True, False):
                with b.when(holds if outcome else b.negate(holds)), b.loop(first, end, True, step=2) as counter:
                    values: dict[SSAValue, SSAValue] = {loop.body.block.args[0]: counter, test.result: b.truth(outcome)}
                    b.block.add_ops([op.clone(values) for op in loop.body.ops if op.next_op and op is not test])
    erase(loop)


def _alternates(test: arith.CmpiOp, loop: Loop) -> bool:
    bit = test.lhs.owner.input.owner if isinstance(test.lhs.owner, arith.TruncIOp) else test.lhs.owner
    is_parity = isinstance(bit, arith.AndIOp) and constant_value(bit.rhs) == 1 and _counters_in(bit.lhs, loop) == 1
    return is_parity and _counters_in(test.rhs, loop) == 0


def _counters_in(value: SSAValue, loop: Loop, depth: int = _DEEPEST) -> int | None:
    """How often a sum has the loop's counter. None if it changes along the row in another way."""
    op = value.owner
    if value is loop.body.block.args[0] or not loop.is_ancestor(op):
        return int(value is loop.body.block.args[0])
    if not isinstance(op, Operation) or not depth:
        return None
    if isinstance(op, memref.LoadOp):
        is_parameter = isinstance(source := op.memref.owner, plan.BufferOp) and source.facts.data.role == "parameter"
        return 0 if is_parameter and all(constant_value(index) == 0 for index in op.indices) else None
    counts = [_counters_in(operand, loop, depth - 1) for operand in op.operands]
    if None in counts or not (op.name.startswith("arith.") or isinstance(op, plan.SizeOp)):
        return None
    total = sum(count or 0 for count in counts)
    return total if not total or isinstance(op, _SUMS) else None


def _at(b: Builder, value: SSAValue, loop: Loop, counter: SSAValue) -> SSAValue:
    if not isinstance(op := value.owner, Operation) or not loop.is_ancestor(op):
        return counter if value is loop.body.block.args[0] else value
    return copy_op(b, op, [_at(b, operand, loop, counter) for operand in op.operands])[0]
