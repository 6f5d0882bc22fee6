"""cpu-tails."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import affine, arith, memref, scf
from xdsl.dialects.builtin import MemRefType, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from localmath.dialects import plan
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.plan import LINE_BYTES
from localmath.dialects.scalars import constant_value, known_strides, width
from localmath.passes.cpu.bands import line_of
from localmath.passes.cpu.chunks import Chunks
from localmath.passes.cpu.counted import is_inert, memories_of
from localmath.passes.cpu.rows import Bound, Loop, affine_loop, bounds_of, copy_round, nested_kernels, row_of
from localmath.passes.cpu.strides import Access
from localmath.passes.emit.builder import Builder, Index, as_index, before, erase
from localmath.passes.emit.slices import is_flat

_MOST_VECTORS = 24
"""In a longer row the points that are left cost less than a cache miss at its end, which no prefetcher expects."""
_MOST_OPS = 600


class _Tail(NamedTuple):
    lanes: int
    fewest: int
    """The points that take as long one by one as those do together."""


@dataclass(frozen=True)
class CpuTails(ModulePass):
    """Ends a short row with one whole vector, which overlaps the one before, in place of points taken one by one.

    That vector is evaluated first and stored last, so the row may update its elements in place.
    """

    name = "cpu-tails"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in nested_kernels(op, self.name):
            for loop in [inner for inner in kernel.walk() if isinstance(inner, Loop) and _is_inner_row(inner)]:
                if tail := _tail_of(loop):
                    _overlap(loop, tail)


def _is_inner_row(loop: Loop) -> bool:
    step = constant_value(loop.step) if isinstance(loop, scf.ForOp) else loop.step.value.data
    return bool(fact(loop, "plan.independent") and row_of(loop)) and step == 1 and _is_nested(loop)


def _is_nested(op: Operation) -> bool:
    parent = op.parent_op()
    return isinstance(parent, Loop) or (isinstance(parent, scf.IfOp) and _is_nested(parent))


def _is_shared(op: Operation, loop: Loop) -> bool:
    return isinstance(op, Access) and not any(loop.is_ancestor(memory.owner) for memory in memories_of(op))


def _tail_of(loop: Loop) -> _Tail | None:
    """If the row is likely to go in vectors and its stores can wait."""
    ops, row = [*loop.body.walk()], row_of(loop)
    moving, stored, widths = set[SSAValue](loop.body.block.args), set[SSAValue](), []
    for op in ops[:-1]:
        moving.update(op.results if op.regions or not moving.isdisjoint(op.operands) else ())
        if not _is_shared(op, loop):
            if not (is_inert(op) or isinstance(op, memref.AllocaOp | memref.StoreOp)) or isinstance(op, plan.NoticeOp):
                return None
            moving.update(op.results if isinstance(op, memref.LoadOp) else ())
            continue
        assert isinstance(op, Access) and isinstance(type_ := op.memref.type, MemRefType)
        steps = [(x, step) for x, step in zip(op.indices, known_strides(type_), strict=True) if x in moving]
        walks = [(*line_of(x)[:2], step) for x, step in steps] == [(loop.body.block.args[0], 1, 1)]
        if isinstance(op, memref.StoreOp):
            if not walks or op.parent is not loop.body.block:
                return None
            stored |= memories_of(op)
        elif (steps and not walks) or op.memref in moving or not stored.isdisjoint(memories_of(op)):
            return None
        widths += [max(width(type_.element_type), 8)] if walks else []
    if not stored or not is_flat(ops) or len(ops) > _MOST_OPS or row is None:
        return None
    lanes, length = 8 * LINE_BYTES // min(widths), row.upper - row.lower
    tail = _Tail(lanes, 1 + 2 * max(widths) // min(widths))
    if isinstance(length, int) and (length % lanes < tail.fewest or not 1 <= length // lanes <= _MOST_VECTORS):
        return None
    return tail


def _overlap(loop: Loop, tail: _Tail) -> None:
    lanes = tail.lanes
    body = loop.body.block
    stores = [op for op in body.ops if isinstance(op, memref.StoreOp) and _is_shared(op, loop)]
    with before(loop) as b:
        begin, end = bounds_of(b, loop) if isinstance(loop, affine.ForOp) else map(as_index, (loop.lb, loop.ub))
        chunks, last, (whole, overlaps) = Chunks(b, body), b.sub(end, lanes), _whole_vectors(b, begin, end, tail)
        buffers = chunks.buffers(stores, lanes)
        with b.when(overlaps):
            chunks.chunk({}, last, lanes, lanes, buffers)
        with _loop(b, begin, b.add(begin, whole)) as column:
            copy_round(b, loop, column)
        with b.when(overlaps), b.loop(0, lanes, independent=True) as lane:
            for store, buffer in buffers.items():
                memory, indices = chunks.address(store, {}, b.add(last, lane))
                b.store(b.load(buffer, lane), memory, *indices)
    erase(loop)


@contextmanager
def _loop(b: Builder, begin: Index, end: Index) -> Iterator[SSAValue]:
    if isinstance(begin, int) and isinstance(end, int):
        with affine_loop(b, Bound.of(b, begin), Bound.of(b, end)) as loop:
            set_fact(loop, "plan.independent", True)
            yield loop.body.block.args[0]
    else:
        with b.loop(begin, end, independent=True) as counter:
            yield counter


def _whole_vectors(b: Builder, begin: Index, end: Index, tail: _Tail) -> tuple[Index, SSAValue | None]:
    """The points that the row itself keeps, and whether those are fewer than it had."""
    length, lanes = b.sub(end, begin), tail.lanes
    if isinstance(length, int) and length > lanes:
        return length - length % lanes, None
    left = b.binary(arith.AndIOp, length, lanes - 1)
    overlaps = b.all(b.compare("sgt", length, lanes), b.compare("sge", left, tail.fewest))
    overlaps = b.all(overlaps, b.compare("slt", length, (_MOST_VECTORS + 1) * lanes))
    return b.select(overlaps, b.sub(length, left), length), overlaps
