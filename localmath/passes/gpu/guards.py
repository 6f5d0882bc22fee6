"""gpu-guards: control by status words, without a host that reads them."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from localmath.dialects import plan
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.plan.base import word_attribute
from localmath.passes.emit.builder import Builder, move
from localmath.passes.gpu.grid import put_on_grid
from localmath.passes.kernels import is_on_grid, kernels_of, status_of, too_early, with_axes
from localmath.passes.verify.plans import target_of

Words = tuple[int, ...]


@dataclass(frozen=True)
class GpuGuards(ModulePass):
    """Has each kernel test the guards and the repeats around it, so that an entry is a fixed list of launches.

    A scan or a sort takes its count from a word that is zero unless they hold. A rank's host reads that too.
    """

    name = "gpu-guards"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels_of(op, self.name, "cuda"):
            if not is_on_grid(kernel):
                raise too_early(kernel, self.name, "gpu-grid")
        if target_of(op, self.name) == "cuda":
            _sink(op.body.block, status_of(op), ())


def needs_host(op: Operation) -> bool:
    """Whether a step has yet to be seen by this pass."""
    if isinstance(op, plan.ScanOp | plan.SortOp):
        return op.word.value.data != plan.GUARDED_COUNT
    is_open = isinstance(op, plan.RepeatOp) and not fact(op, "plan.tested") and not fact(op, "plan.counted")
    return is_open or isinstance(op, plan.GuardOp)


def _sink(block: Block, status: SSAValue, words: Words) -> None:
    for op in list(block.ops):
        match op:
            case plan.KernelOp():
                _test_first(op, status, words)
            case plan.GuardOp():
                _sink(op.body.block, status, (*words, op.word.value.data))
                Rewriter.inline_block(op.body.block, InsertPoint.before(op))
                Rewriter.erase_op(op)
            case plan.RepeatOp() if needs_host(op):
                _sink(op.body.block, status, (*words, op.word.value.data))
                set_fact(op, "plan.tested", True)
                # An interrupted repeat leaves its word set.
                block.insert_op_after(_set_word(op, status, op.word.value.data, None, ()), op)
            case plan.ScanOp() | plan.SortOp() if needs_host(op):
                block.insert_op_before(_set_word(op, status, plan.GUARDED_COUNT, op.word.value.data, words), op)
                op.word = word_attribute(plan.GUARDED_COUNT)  # type: ignore[assignment]
            case plan.CallOp() if words:
                block.insert_op_before(_set_word(op, status, plan.GUARDED_COUNT, words[-1], words), op)
            case plan.Container():
                _sink(op.body.block, status, words)


def _all_set(b: Builder, status: SSAValue, words: Words) -> SSAValue:
    return b.all(*(b.compare("ne", b.load(status, word), 0) for word in dict.fromkeys(words)))


def _test_first(kernel: plan.KernelOp, status: SSAValue, words: Words) -> None:
    if words:
        b, body = with_axes(kernel, *(high for _, high in kernel.box))
        with b.when(_all_set(b, status, words)):
            move(b, body, kernel.body.block.args)


def _set_word(step: Operation, status: SSAValue, word: int, source: int | None, words: Words) -> plan.KernelOp:
    """A kernel that sets it to the word `source` while `words` are set, and else to zero."""
    kernel = plan.KernelOp("word", ())
    kernel.location = step.location
    b = Builder(kernel.body.block, step.location)
    b.store(0 if source is None else b.select(_all_set(b, status, words), b.load(status, source), 0), status, word)
    put_on_grid(kernel)
    return kernel
