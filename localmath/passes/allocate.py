"""allocate."""

from __future__ import annotations

import bisect
import dataclasses
import functools
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint

from localmath.dialects import limits, manifest, plan
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.locations import error_at
from localmath.passes.emit.builder import erase, steps_in
from localmath.passes.emit.memory import Array
from localmath.passes.emit.steps import Plan
from localmath.passes.lowering import PlanPass
from localmath.passes.schedule.layouts import PAGE, SKEW
from localmath.sizes import (
    Size,
    greatest,
    is_static,
    same,
)

Span = tuple[int, int]


@dataclass(frozen=True)
class Allocate(PlanPass):
    """Makes memory buffers, and places workspace so that scratch which is not live at once shares its bytes."""

    name = "allocate"

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        module, facts = whole.module, fact(whole.module, "plan.manifest")
        if "failures" not in facts:
            raise error_at(module, "pass_order", "allocate takes a plan with guards", hint="run lower-failure first")
        _initialise_words(whole)
        memories = [op for op in found if isinstance(op, plan.MemoryOp)]
        for op in memories:
            _shrink_if_unreached(whole, op)
        used = {_owner(op) for op in memories if any(array.first_use for array in op.arrays)}
        workspace = _Workspace(whole, [op for op in memories if op.facts.role == "workspace" and op in used])
        count = 0
        for op in memories:
            buffers = []
            for k in range(len(op.arrays)) if _owner(op) in used else ():
                skew = count * SKEW % PAGE if op.facts.role in ("field", "collection") else 0
                buffers.append(whole.declare(_buffer(whole, op, k, workspace.offsets.get((op, k), skew))).memory)
                count += 1
            erase(op, *buffers)
        for stage in (op for op in steps_in(whole.run.body.block) if isinstance(op, plan.StageOp)):
            named = (
                op for op in steps_in(stage.body.block) if isinstance(op, plan.KernelOp | plan.ScanOp | plan.SortOp)
            )
            kernels = [
                op.label.data if isinstance(op, plan.KernelOp) else op.name.removeprefix("plan.") for op in named
            ]
            facts["stages"][stage.number.value.data]["kernels"] = kernels
        lists = {name: facts.pop(name, None) for name in ("failures", "stages")}  # last, as they are long
        facts |= {"multiprocessors": whole.options.multiprocessors} if whole.options.on_gpu else {}
        set_fact(module, "plan.manifest", {**facts, "workspace": workspace.size, **lists})
        del module.attributes["plan.options"]
        module.attributes.pop("plan.words", None)


def _shrink_if_unreached(whole: Plan, op: plan.MemoryOp) -> None:
    """Scratch has no rows at the extents that clear the word of the guard around it."""
    guard = op.parent_op()
    if isinstance(guard, plan.GuardOp) and isinstance(word := whole.words[guard.word.value.data], Size):
        shapes = tuple((rows * word if isinstance(rows, Size) else rows, *rest) for rows, *rest in op.facts.shapes)
        op.storage = plan.StorageAttr(dataclasses.replace(op.facts, shapes=shapes))


def _owner(op: plan.MemoryOp) -> object:
    """What the caller binds is kept whole if any of it is used."""
    return op if op.facts.role == "workspace" else (op.facts.role, op.label.data)


def _buffer(whole: Plan, op: plan.MemoryOp, k: int, offset: int) -> plan.BufferOp:
    array, role = Array.of(op.arrays[k]), op.facts.role
    facts: dict[str, Any] = {
        "role": role,
        "dtype": array.dtype.name,
        "shape": [len(whole.words)] if role == "status" else array.shape,
        "strides": array.strides,
        "owner": None if role in ("status", "workspace") else op.label.data,
        "part": op.facts.parts[k] if op.facts.parts else None,
        "offset": None if same(offset, 0) else offset,
        "written": op.facts.written or role in ("status", "workspace") or None,
    }
    buffer = plan.BufferOp(op.names[k], op.arrays[k].type, facts)
    buffer.location, buffer.memory.name_hint = op.location, op.arrays[k].name_hint
    return buffer


def _initialise_words(whole: Plan) -> None:
    """Setup starts by giving each status word its first value, so it may be run again."""
    with whole.steps(InsertPoint.at_start(whole.setup.body.block), whole.module.location) as steps:
        with steps.serial("words") as b:
            with b.loop(manifest.REPORT_WORDS, len(whole.words)) as word:
                b.store(0, whole.status, word)
            for number, value in enumerate(whole.words):
                if not same(value, 0):
                    steps.set(b, number, value)


class _Piece(NamedTuple):
    """Bytes that some arrays of one memory share, with each one's offset, and the steps between which they are live."""

    op: plan.MemoryOp
    arrays: dict[int, int]
    size: int
    first: int
    last: int


class _Workspace:
    """What is kept is always live."""

    def __init__(self, whole: Plan, memories: Sequence[plan.MemoryOp]) -> None:
        self.times = {
            op: time for time, op in enumerate([*steps_in(whole.setup.body.block), *steps_in(whole.run.body.block)])
        }
        pieces: list[_Piece] = []
        for life, op in sorted(((self._life(op), op) for op in memories), key=lambda entry: entry[0][0]):
            sizes = [_extent(Array.of(array)) for array in op.arrays]
            if inner := op.facts.offsets:
                size = functools.reduce(greatest, map(operator.add, inner, sizes))
                pieces.append(_Piece(op, dict(enumerate(inner)), size, *life))
            else:
                pieces += [_Piece(op, {k: 0}, size, *life) for k, size in enumerate(sizes)]
        starts, self.size = (_by_bytes if is_static(piece.size for piece in pieces) else _by_slots)(pieces)
        placed = zip(pieces, starts, strict=True)
        self.offsets = {(piece.op, k): start + offset for piece, start in placed for k, offset in piece.arrays.items()}

    def _life(self, op: plan.MemoryOp) -> Span:
        """From its first use to its last. What a repeat uses, but does not hold, lives through all of it."""
        if op not in self.times:
            return -1, len(self.times)
        times, steps = [], {self._step_of(use.operation) for array in op.arrays for use in array.uses}
        for step in steps:
            parent: Operation | None = step
            while parent is not None and not parent.is_ancestor(op):
                step, parent = parent if isinstance(parent, plan.RepeatOp) else step, parent.parent_op()
            inner = steps_in(step.body.block) if isinstance(step, plan.RepeatOp) else ()
            times += [self.times[each] for each in (step, *inner)]
        return min(times), max(times)

    def _step_of(self, op: Operation) -> Operation:
        return op if op in self.times else self._step_of(op.parent_op())  # type: ignore[arg-type]


def _by_bytes(pieces: Sequence[_Piece]) -> tuple[list[int], int]:
    """Each takes the lowest place that nothing else has while it is live. Gives those, and the end of them all."""
    starts, total = [], 0
    taken: list[tuple[int, int, int]] = []  # the first byte, the end and the last step of each live piece, in order
    for piece in pieces:
        taken = [entry for entry in taken if entry[2] >= piece.first]
        skew, page = (len(taken) * SKEW, PAGE) if piece.size >= 16 * PAGE else (0, 1)
        room, start = -(-piece.size // 64) * 64, skew % page
        for begin, end, _ in taken:
            if start + room <= begin:
                break
            start = max(start, end + (skew - end) % page)
        bisect.insort(taken, (start, start + room, piece.last))
        starts.append(start)
        if (total := max(total, start + room)) > limits.WORKSPACE:
            raise error_at(piece.op, "limit", f"a law's workspace is at most {limits.WORKSPACE} bytes", actual=total)
    return starts, total


def _by_slots(pieces: Sequence[_Piece]) -> tuple[list[int], int]:
    """Sizes that are chosen at run time cannot be compared, so pieces take turns in slots as large as any of them."""
    slots: list[list[_Piece]] = []
    numbers = []
    for piece in pieces:
        free = [k for k, slot in enumerate(slots) if slot[-1].last < piece.first]
        numbers.append(min(free, key=lambda k: not same(slots[k][-1].size, piece.size), default=len(slots)))
        slots[numbers[-1]].append(piece) if free else slots.append([piece])
    sizes = (functools.reduce(greatest, dict.fromkeys(piece.size for piece in slot)) for slot in slots)
    rooms = (-(-size // 64) * 64 if isinstance(size, int) else -(-size // PAGE) * PAGE + SKEW for size in sizes)
    *starts, total = itertools.accumulate(rooms, initial=0)
    return [starts[number] for number in numbers], total


def _extent(array: Array) -> int:
    return array.dtype.itemsize + sum(
        greatest(n - 1, 0) * step for n, step in zip(array.shape, array.strides, strict=True)
    )
