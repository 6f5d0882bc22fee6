"""What stays the same through the rounds of a repeat, and so is worked out only in the first."""

from __future__ import annotations

from collections.abc import Iterable

from xdsl.dialects import memref
from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.passes.emit.builder import enclosing
from localmath.passes.emit.slices import Slice
from localmath.passes.emit.steps import Plan

_USERS_OWN = ("field", "collection", "parameter")


def steady_epochs(whole: Plan, op: plan.MapOp, part: Slice) -> list[int] | None:
    """If a part of a map reads nothing that a repeat around it changes, the status words that change when it may.

    One of them is new, and counts the times that the repeat begins.
    """
    memories = {value.owner for value in part.values if isinstance(value.owner, plan.MemoryOp)}
    loose = [memory for memory in memories if memory.facts.epochs is None]
    if whole.options.on_gpu or op.count is not None or any(memory.facts.role not in _USERS_OWN for memory in loose):
        return None
    changers = [user for memory in loose for user in _changers(memory.arrays)]
    chosen, repeat = None, enclosing(op, plan.RepeatOp)
    while repeat and not any(map(repeat.is_ancestor, changers)) and not fact(repeat, "plan.whole"):
        chosen, repeat = repeat, enclosing(repeat, plan.RepeatOp)
    if chosen is None:
        return None
    with whole.before(chosen) as steps, steps.serial("next_epoch") as b:
        steps.set(b, begun := steps.word(), b.add(steps.get(b, begun), 1))
    return sorted({begun, *(word for memory in memories for word in memory.facts.epochs or ())})


def _changers(buffers: Iterable[SSAValue]) -> Iterable[Operation]:
    for user in (use.operation for buffer in buffers for use in buffer.uses):
        if isinstance(user, memref.ReinterpretCastOp | memref.SubviewOp):
            yield from _changers(user.results)
        elif not isinstance(user, memref.LoadOp):
            yield user
