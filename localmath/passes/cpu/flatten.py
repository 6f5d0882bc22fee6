"""Branches as masks, in a loop that is meant for vectors. GCC gives up where more than a few paths join."""

from __future__ import annotations

from collections.abc import Container

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import plan
from localmath.passes.cpu.counted import is_inert, yielded_by
from localmath.passes.emit.builder import Builder, before, erase


def flatten(body: Block, safe_loads: Container[Operation]) -> None:
    """Those that only compute and set scalar variables, from the inside out."""
    for branch in reversed([op for op in body.walk() if isinstance(op, scf.IfOp)]):
        arms = [region.block for region in branch.regions if region.blocks]
        if all(op in safe_loads or _is_harmless(op) for arm in arms for op in arm.ops):
            with before(branch) as b:
                for arm, holds in zip(arms, (True, False), strict=False):
                    _run_anyway(b, arm, branch.cond, holds)
                results = [_either(b, branch.cond, *pair) for pair in zip(*map(yielded_by, arms), strict=True)]
            erase(branch, *results)


def _either(b: Builder, condition: SSAValue, then: SSAValue, otherwise: SSAValue) -> SSAValue:
    """By masks, since GCC would make selects a branch again."""
    if then.type == i1:
        return b.either(b.all(condition, then), b.all(b.negate(condition), otherwise))
    return b.select(condition, then, otherwise) if then.type == plan.INDEX else b.blend(condition, then, otherwise)


def _is_harmless(op: Operation) -> bool:
    if isinstance(op, memref.LoadOp | memref.StoreOp):
        return isinstance(op.memref.owner, memref.AllocaOp) and not op.indices
    return is_inert(op) and not (
        op.regions or isinstance(op, plan.NoticeOp | plan.PollOp | arith.DivUIOp | arith.RemUIOp)
    )


def _run_anyway(b: Builder, arm: Block, condition: SSAValue, holds: bool) -> None:
    for op in [*arm.ops][:-1]:
        if isinstance(op, memref.StoreOp):
            new, old = op.value, b.load(op.memref)
            op.operands[0] = _either(b, condition, *((new, old) if holds else (old, new)))
        op.attributes.pop("plan.fits", None)  # only an item that takes the branch has been checked
        b.block.add_op(arm.detach_op(op))
