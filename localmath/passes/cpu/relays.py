"""Loops that pass their carried values straight on to each other, through the branches and loops around them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue, Use

from localmath.passes.cpu.counted import Counted, Known, given, yielded_by

Values = list[SSAValue]
Loop = scf.ForOp | scf.WhileOp


class Relay(NamedTuple):
    """Some ops of a block turn `initial` into `final` by the loops alone, and nothing else sees a value between."""

    block: Block
    span: list[Operation]
    initial: Values
    final: Values

    @staticmethod
    def of(loops: Sequence[Counted], block: Block) -> Relay | None:
        ops, by_op = [*block.ops], {loop.op: loop for loop in loops}
        places = [k for k, op in enumerate(ops) if any(op.is_ancestor(inner) for inner in by_op)]
        first, last, final = places[0], places[-1], Values()
        for k in range(len(loops[0].results)):
            if (
                len(seen := _seen_by_others([loop.results[k] for loop in loops], by_op, k, ops[first : places[-1] + 1]))
                != 1
            ):
                return None
            if (value := seen.pop()).owner not in ops:
                return None
            final.append(value)
            last = max(last, ops.index(value.owner))  # type: ignore[arg-type]
        span = ops[first : last + 1]
        if any(op.is_ancestor(use.operation) for value in final for use in value.uses for op in span):
            return None
        initial = _before(span, final, by_op, {})
        if initial is None or len({*final}) < len(final):
            return None
        is_early = [
            not any(op.is_ancestor(x.owner) for op in span) or isinstance(x.owner, arith.ConstantOp) for x in initial
        ]
        return Relay(block, span, initial, final) if all(is_early) else None


def _seen_by_others(
    results: Values, loops: dict[Operation, Counted], k: int, span: Sequence[Operation]
) -> set[SSAValue]:
    """The values that may hold the loops' `k`th result, and have a use that does not merely pass it on."""

    def passed_to(use: Use) -> Sequence[SSAValue]:
        op, parent = use.operation, use.operation.parent_op()
        is_inside = any(top.is_ancestor(op) for top in span)
        if op in loops:
            return [loops[op].results[k]] if use.index == (loops[op].skipped or 3) + k else []
        if isinstance(op, arith.SelectOp) and use.index and (is_inside or _is_a_branch_condition(op.cond, span)):
            return [op.result]
        if not is_inside or parent in loops:
            return []
        if isinstance(op, Loop) and (place := use.index - len(op.operands) + len(op.results)) >= 0:
            return _carrying(op, place)
        place = use.index - isinstance(op, scf.ConditionOp)
        if isinstance(op, scf.YieldOp | scf.ConditionOp) and isinstance(parent, scf.IfOp | Loop) and place >= 0:
            return _carrying(parent, place)
        return []

    holding, pending, seen = {*results}, [*results], set[SSAValue]()
    while pending:
        for use in (value := pending.pop()).uses:
            seen |= set() if (further := passed_to(use)) else {value}
            pending += [each for each in further if each not in holding]
            holding.update(further)
    return seen


def _carrying(op: Operation, place: int) -> Values:
    """A result, and the arguments that stand for it in a loop."""
    arguments = [each.block.args[place - len(op.results)] for each in op.regions] if isinstance(op, Loop) else []
    return [op.results[place], *arguments]


def _is_a_branch_condition(condition: SSAValue, span: Sequence[Operation]) -> bool:
    last = span[-1]
    return isinstance(last, scf.IfOp) and (condition is last.cond or condition.owner is last)


def _before(ops: Sequence[Operation], after: Values, loops: dict[Operation, Counted], known: Known) -> Values | None:
    """What the first of the loops among some ops would start from, if the last leaves `after`."""
    for op in (op for op in reversed(ops) if any(op.is_ancestor(inner) for inner in loops)):
        after = [given(value, known) for value in after]
        if op in loops:
            if after != [*loops[op].results]:
                return None
            after = [*loops[op].initial]
        elif isinstance(op, scf.IfOp):
            arms = zip(op.regions, (True, False), strict=True)
            then, otherwise = (
                _before([*arm.ops] if arm.blocks else [], after, loops, {**known, op.cond: holds})
                for arm, holds in arms
            )
            if then is None or then != otherwise:
                return None
            after = then
        elif isinstance(op, Loop) and all(value.owner is op for value in after):
            places, body = [op.results.index(value) - len(op.results) for value in after], op.regions[-1].block
            first = _before([*body.ops], [yielded_by(body)[k] for k in places], loops, known)
            if first != [body.args[k] for k in places]:
                return None
            after = [op.operands[k] for k in places]
        else:
            return None
    return [given(value, known) for value in after]
