"""`scf.for` and `scf.while` as `law.loop`. In a port, which has no loops, an `scf.for` is unrolled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce

from xdsl.builder import ImplicitBuilder
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, ModuleOp, i64
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from localmath.dialects import law, limits
from localmath.dialects.locations import error_at
from localmath.dialects.scalars import is_float
from localmath.passes.analysis.ranges import most_rounds
from localmath.passes.elementary.terms import Term, where
from localmath.passes.legalize.control import branch
from localmath.passes.legalize.rewriting import Expand, binary, less, replace, resized, rewrite_once, splice


@dataclass
class BoundLoop(RewritePattern):
    bounds: dict[Operation, int]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        if op not in self.bounds:
            return  # it stands outside any stage, which law-verify reports
        if _is_in_port(op):
            replace(rewriter, op, partial(_unroll, [op.body.clone().block for _ in range(self.bounds[op])]))
        else:
            most = self.bounds[op] if self.bounds[op] <= limits.BRIEF else limits.UNBOUNDED
            replace(rewriter, op, partial(_count, most))


def bound_loops(module: ModuleOp) -> None:
    bounds: dict[Operation, int] = {}
    for stage in module.walk():
        if isinstance(stage, law.StageOp) and any(isinstance(op, scf.ForOp) for op in stage.walk()):
            bounds |= most_rounds(stage)
    room = limits.OPS
    for loop in filter(_is_in_port, bounds):
        room -= _size(loop, bounds)
        if bounds[loop] > limits.UNROLL or room < 0:
            message = f"a loop in a port is unrolled, to at most {limits.UNROLL} rounds and {limits.OPS} ops"
            raise error_at(loop, "limit", message, actual=bounds[loop], hint="compute it in the stage's body")
    rewrite_once(module, BoundLoop(bounds))
    for op in module.walk():
        if isinstance(op, scf.WhileOp) and _is_in_port(op):
            raise error_at(op, "invalid_ir", "a port has no scf.while", hint="compute it in the stage's body")
    rewrite_once(module, Expand({scf.WhileOp: _repeat}))


def _is_in_port(op: Operation | None) -> bool:
    return op is not None and (isinstance(op, law.Port) or _is_in_port(op.parent_op()))


def _size(op: Operation, bounds: dict[Operation, int]) -> int:
    inner = sum(_size(child, bounds) for region in op.regions for block in region.blocks for child in block.ops)
    return (1 + inner) * bounds.get(op, 1)


def count_rounds(begin: Term, end: Term, step: Term) -> Term:
    """A step that is not positive, which MLIR leaves undefined, gives none."""
    return where(less(begin, end) & less(step.like(0), step), binary(arith.DivUIOp, end - begin - 1, step) + 1, 0)


def _count(most: int, op: scf.ForOp, block: Block) -> Sequence[SSAValue]:
    begin, end, step = (resized(Term(value), i64) for value in (op.lb, op.ub, op.step))
    direct = step.constant == 1
    first, last = (begin, end) if direct else (begin.like(0), count_rounds(begin, end, step))
    loop = law.LoopOp(first.value, last.value, most, op.iter_args)
    counter, *carried = (body := loop.body.block).args
    for new, old in zip(body.args, op.body.block.args, strict=True):
        new.name_hint = old.name_hint
    with ImplicitBuilder(body):
        position = resized(Term(counter) if direct else begin + Term(counter) * step, op.lb.type)
        law.NextOp(splice(op.body.block, body, [position.value, *carried]))
    return loop.results


def _repeat(op: scf.WhileOp, block: Block) -> Sequence[SSAValue]:
    """It carries the arguments of both regions, since the second one's are the results."""
    test, count = op.before_region.block, len(op.arguments)
    zeros = [(FloatAttr if is_float(type_) else IntegerAttr)(0, type_) for type_ in op.result_types]  # type: ignore[call-overload]
    begin, end = (arith.ConstantOp(IntegerAttr(number, i64)).result for number in (0, limits.UNBOUNDED))
    loop = law.LoopOp(begin, end, limits.UNBOUNDED, [*op.arguments, *(arith.ConstantOp(zero).result for zero in zeros)])
    with ImplicitBuilder(body := loop.body.block):
        carried = body.args[1 : 1 + count]
        holds, *passed = splice(test, body, carried)
        rest = partial(splice, op.after_region.block, arguments=passed)
        law.NextOp([*branch(Term(holds), op.arguments.types, rest, lambda block: carried), *passed], holds)
    return loop.results[count:]


def _unroll(bodies: list[Block], op: scf.ForOp, block: Block) -> Sequence[SSAValue]:
    begin, end, step = (resized(Term(value), i64) for value in (op.lb, op.ub, op.step))
    rounds = count_rounds(begin, end, step)

    def run(carried: Sequence[SSAValue], number: int) -> Sequence[SSAValue]:
        runs, position = rounds > number, resized(begin + step * number, op.lb.type)
        body = partial(splice, bodies[number], arguments=[position.value, *carried])
        return body(block) if runs.constant else branch(runs, op.result_types, body, lambda block: carried)

    return reduce(run, range(len(bodies)), op.iter_args)
