"""gpu-merge: fewer launches, where one thread's work follows another's."""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from localmath import sizes
from localmath.dialects import plan
from localmath.passes.kernels import buffers_with, is_on_grid
from localmath.passes.verify.plans import target_of

_MOST_OPS = 500
"""Larger kernels stay apart, so that share-kernels can find their copies."""


@dataclass(frozen=True)
class GpuMerge(ModulePass):
    """Makes one launch of consecutive kernels that have one thread each, such as those that count a repeat's rounds."""

    name = "gpu-merge"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if target_of(op, self.name) == "cuda":
            _merge(op.body.block, set(buffers_with(op, "workspace")))


def _in_turn(block: Block) -> Iterator[Operation]:
    for op in list(block.ops):
        yield from _in_turn(op.body.block) if isinstance(op, plan.StageOp) else [op]


def _merge(block: Block, workspace: set[SSAValue]) -> None:
    earlier: tuple[plan.KernelOp, set[SSAValue], int] | None = None
    for op in _in_turn(block):
        if not (isinstance(op, plan.KernelOp) and is_on_grid(op) and sizes.same(op.box, ((0, 1), (0, 1)))):
            if isinstance(op, plan.Container) and not isinstance(op, plan.KernelOp):
                _merge(op.body.block, workspace)
            earlier = None
            continue
        inner = list(op.body.walk())
        used, count = {value for each in inner for value in each.operands if value in workspace}, len(inner)
        # Buffers that no one kernel uses together may overlap, and a kernel's arguments must not.
        if earlier and (earlier[1] <= used or used <= earlier[1]) and earlier[2] + count <= _MOST_OPS:
            Rewriter.inline_block(earlier[0].body.block, InsertPoint.at_start(op.body.block), op.body.block.args)
            Rewriter.erase_op(earlier[0])
            used, count = used | earlier[1], count + earlier[2]
        earlier = op, used, count
