"""A counted loop that turns out to be brief, as over a row of a sparse matrix, polls once and not in every round."""

from __future__ import annotations

from xdsl.dialects import scf
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from localmath.dialects import plan
from localmath.passes.cpu.counted import COUNTS_AS, ends_of
from localmath.passes.emit.builder import before, erase, inserting
from localmath.passes.emit.slices import is_flat

_MOST_ROUNDS = 1024
_MOST_OPS = 64
"""In a longer round a poll costs next to nothing."""


def add_brief_version(poll: plan.PollOp) -> None:
    loop = poll.parent_op()
    if not isinstance(loop, scf.WhileOp) or poll.parent is not loop.after_region.block or not (ends := ends_of(loop)):
        return
    inner = list(loop.after_region.walk())
    if len(inner) > _MOST_OPS or not is_flat(inner) or not _notices(poll):
        return
    uses = [[*result.uses] for result in loop.results]
    with inserting(InsertPoint.after(loop), loop.location) as b:

        def brief() -> list[SSAValue]:
            copy = b.insert(loop.clone(values := dict[SSAValue, SSAValue]()))
            assert isinstance(spared := values[poll.goes_on].owner, Operation)
            for notice in _notices(spared):
                erase(notice)
            with before(spared) as there:
                goes_on = there.truth(True)
            erase(spared, goes_on)
            b.insert(plan.NoticeOp(b.insert(plan.PollOp(COUNTS_AS)).goes_on))
            return [*copy.results]

        def watched() -> list[SSAValue]:
            loop.detach()
            return [*b.insert(loop).results]

        results = b.branch(b.compare("ule", b.sub(ends[1], ends[0]), _MOST_ROUNDS), brief, watched)
    for result, users in zip(results, uses, strict=True):
        for use in users:
            use.operation.operands[use.index] = result


def _notices(poll: Operation) -> list[Operation]:
    return [use.operation for use in poll.results[0].uses if isinstance(use.operation, plan.NoticeOp)]
