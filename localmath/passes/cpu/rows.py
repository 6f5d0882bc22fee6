"""Rows, the innermost loops that cpu-nest makes, and the indices that follow their counters."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.dialects import affine, arith, scf
from xdsl.dialects.builtin import AffineMapAttr, ModuleOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineExpr, AffineMap

from localmath import sizes
from localmath.dialects import plan
from localmath.dialects.scalars import COMPARISONS
from localmath.passes.cpu.bands import Line, line_of
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.kernels import is_on_threads, kernels_of, shift_of, too_early

Loop = affine.ForOp | scf.ForOp
_WIDEST_END = 8
_CLAMPS = {"arith.minsi": "slt", "arith.maxsi": "sgt"}


def wraps_of(loop: Loop) -> dict[Operation, tuple[int, int]]:
    """The ops that wrap the counter, with their offsets and extents."""
    shifts = {use.operation: shift_of(use.operation) for use in loop.body.block.args[0].uses}
    return {op: (shift.offset, shift.wrap) for op, shift in shifts.items() if shift and shift.wrap is not None}


class Settled(NamedTuple):
    """What a comparison gives, or which operand a minimum or a maximum does, while a counter lies in a range."""

    begin: int
    end: int
    outcome: bool | SSAValue


def guards_of(loop: Loop, row: plan.Row) -> dict[Operation, Settled]:
    """The comparisons and clamps of the counter that come out alike in all but an end of the row."""
    found: dict[Operation, Settled] = {}
    for op in loop.body.walk():
        if isinstance(op, arith.CmpiOp):
            predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        elif (predicate := _CLAMPS.get(op.name, "")) == "":
            continue
        left, right = (_line_past(value, found) for value in op.operands)
        sign, (moving, fixed) = (1, (left, right)) if right.base is None else (-1, (right, left))
        if predicate[0] == "u" or fixed.base or moving.base is not loop.body.block.args[0] or moving.scale != 1:
            continue
        if max(abs(end) for line in (left, right) for end in sizes.bounds(line.offset)) >= 2**61:
            continue
        equal = fixed.offset - moving.offset
        below, at, above = (COMPARISONS[predicate[-2:]](sign * side, 0) for side in (-1, 0, 1))
        is_clamp = op.name in _CLAMPS
        if sizes.at_most(equal, row.lower + _WIDEST_END):
            begin, end, holds = equal + (at != above and not is_clamp), row.upper, above
        elif sizes.at_most(row.upper - _WIDEST_END, equal):
            begin, end, holds = row.lower, equal + (at == below or is_clamp), below
        else:
            continue
        found[op] = Settled(begin, end, op.operands[not holds] if is_clamp else holds)
    return found


def _line_past(value: SSAValue, settled: dict[Operation, Settled]) -> Line:
    line = line_of(value)
    clamp = line.base and settled.get(line.base.owner)  # type: ignore[arg-type]
    if not clamp or isinstance(clamp.outcome, bool) or line.scale != 1:
        return line
    base, scale, offset = _line_past(clamp.outcome, settled)
    return Line(base, scale, offset + line.offset)


def row_of(op: Operation) -> plan.Row | None:
    row = op.attributes.get("plan.row")
    return row.data if isinstance(row, plan.RowAttr) and isinstance(op, Loop) and not op.results else None


def nested_kernels(module: ModuleOp, user: str) -> list[plan.KernelOp]:
    kernels = kernels_of(module, user, "cpu")
    for kernel in kernels:
        if not is_on_threads(kernel):
            raise too_early(kernel, user, "cpu-nest")
    return kernels


class Bound(NamedTuple):
    """One end of an `affine.for`. Its symbols are defined at the top of the kernel."""

    expression: AffineExpr
    symbols: Sequence[SSAValue] = ()

    @staticmethod
    def of(b: Builder, end: Index) -> "Bound":
        return Bound(AffineExpr.constant(end)) if isinstance(end, int) else Bound(AffineExpr.symbol(0), [b.value(end)])


@contextmanager
def affine_loop(b: Builder, low: Bound, high: Bound) -> Iterator[affine.ForOp]:
    lower, upper = (AffineMapAttr(AffineMap(0, len(end.symbols), (end.expression,))) for end in (low, high))
    body = Block(arg_types=[plan.INDEX])
    loop = b.insert(affine.ForOp.from_region(low.symbols, high.symbols, [], [], lower, upper, Region(body)))
    with b.inside(body):
        yield loop
        b.insert(affine.YieldOp.get())


def bounds_of(b: Builder, loop: affine.ForOp, row: plan.Row | None = None) -> tuple[Index, Index]:
    """The first counter and the one past the last. With `row` they are clamped, so that a C compiler sees the range."""

    def bound(map_: AffineMap, operands: Sequence[SSAValue], is_lower: bool) -> Index:
        constants = [e.value for e in map_.results if isinstance(e, AffineConstantExpr)]
        constants += [row.lower if is_lower else row.upper] if row else []
        computed = [e for e in map_.results if not isinstance(e, AffineConstantExpr)]
        maps = [AffineMapAttr(AffineMap(map_.num_dims, map_.num_symbols, (e,))) for e in computed]
        terms: list[Index] = [b.insert(affine.ApplyOp(operands, each)).result for each in maps]
        terms += [functools.reduce(sizes.greatest if is_lower else sizes.least, constants)] if constants else []
        return functools.reduce(b.max if is_lower else b.min, terms)

    return (
        bound(loop.lowerBoundMap.data, loop.lowerBoundOperands, True),
        bound(loop.upperBoundMap.data, loop.upperBoundOperands, False),
    )


def copy_round(b: Builder, loop: Loop, counter: Index) -> None:
    values: dict[SSAValue, SSAValue] = {loop.body.block.args[0]: b.value(counter)}
    b.block.add_ops([op.clone(values) for op in loop.body.block.ops if op.next_op])
