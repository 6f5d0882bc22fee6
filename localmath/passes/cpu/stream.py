"""cpu-stream: which rows go through buffers, and what becomes of the loops around them."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import affine, memref, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from localmath import sizes
from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.dialects.scalars import constant_value
from localmath.passes.cpu.chunks import Chunks
from localmath.passes.cpu.lines import BAND, Band, Lines
from localmath.passes.cpu.rows import Loop, bounds_of, nested_kernels, row_of, wraps_of
from localmath.passes.cpu.strides import streamed_stores, strided
from localmath.passes.emit.builder import Builder, Index, before, move
from localmath.passes.kernels import size_fact, too_early

_FEW_STREAMS = 2
"""With more stores than this, one row already keeps the memory busy."""


@dataclass(frozen=True)
class CpuStream(ModulePass):
    """Sends the `nontemporal` stores of a long independent loop past the cache, a whole line at a time.

    Accesses that lie too far apart to vectorise are staged in local arrays. Both kinds prefetch what they read.
    Where sizes decide, a loop is kept both ways: it streams if it is long, and its kernel's `plan.bytes` exceed the
    manifest's `cache`.
    """

    name = "cpu-stream"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in nested_kernels(op, self.name):
            loops = [inner for inner in kernel.walk() if isinstance(inner, Loop)]
            for loop in loops:
                if row_of(loop) and wraps_of(loop):
                    raise too_early(loop, self.name, "cpu-peel")
            moved = size_fact(kernel, "plan.bytes")
            excess = None if moved is None else moved - fact(op, "plan.manifest").get("cache", 0)
            if any([_stream(loop, excess) for loop in reversed(loops) if fact(loop, "plan.independent")]):
                kernel.body.block.add_op(plan.FenceOp.create(location=kernel.location))
                for store in _nontemporal_stores(kernel):  # so that running again does nothing
                    del store.properties["nontemporal"]


def _nontemporal_stores(op: Operation) -> list[memref.StoreOp]:
    return [inner for inner in op.walk() if isinstance(inner, memref.StoreOp) and inner.nontemporal]


def _stream(loop: Loop, excess: int | None) -> bool:
    """Gives whether any store may now go past the cache. `excess` is the kernel's bytes beyond that, if they count."""
    row, stores = row_of(loop), streamed_stores(loop.body.block)
    if (constant_value(loop.step) if isinstance(loop, scf.ForOp) else loop.step.value.data) != 1:
        return False  # it fills no line
    if isinstance(loop, scf.ForOp):
        if stores:
            _stream_if_long(loop, excess)
    elif row is None or (row.shortest < plan.LINE_BYTES and sizes.is_static([row.lower, row.upper])):
        return False
    elif stores:
        if excess is not None or row.shortest < plan.LINE_BYTES:
            _stage(_set_apart(loop, row, excess), row)
        _stream_row(loop, row, len(stores) <= _FEW_STREAMS)
    else:
        _stage(loop, row)
    return bool(stores)


def _stage(loop: affine.ForOp, row: plan.Row) -> None:
    if strided(loop.body.block):
        with before(loop) as b:
            Chunks(b, loop.body.block).stage(*bounds_of(b, loop, row))
        Rewriter.erase_op(loop)


def _pays(b: Builder, begin: Index, end: Index, excess: int | None) -> SSAValue:
    is_long = b.compare("sge", b.sub(end, begin), plan.LINE_BYTES)
    return b.all(is_long, None if excess is None else b.compare("sgt", excess, 0))


def _stream_if_long(loop: scf.ForOp, excess: int | None) -> None:
    with before(loop) as b:
        pays = _pays(b, loop.lb, loop.ub, excess)
        with b.when(pays):
            Lines(b, loop.body.block, loop.lb, loop.ub).stream()
        with b.when(b.negate(pays)):
            b.block.add_op(loop.clone())
    Rewriter.erase_op(loop)


def _outermost(loop: affine.ForOp) -> affine.ForOp:
    return _outermost(parent) if isinstance(parent := loop.parent_op(), affine.ForOp) else loop


def _following(op: Operation) -> list[Operation]:
    ops = []
    while (after := op.next_op) and not isinstance(after, affine.YieldOp | scf.YieldOp):
        ops.append(op := after)
    return ops


def _set_apart(loop: affine.ForOp, row: plan.Row, excess: int | None) -> affine.ForOp:
    """Has a row's nest run only if streams pay, and else a copy of it. Gives the copy's row."""
    nest = [outermost := _outermost(loop), *_following(outermost)]
    values: dict[SSAValue, SSAValue] = {}
    with before(outermost) as b:
        pays = _pays(b, *bounds_of(b, loop, row), excess)
        with b.when(b.negate(pays)):
            b.block.add_ops([op.clone(values) for op in nest])
        with b.when(pays):
            streaming = b.block
    for op in nest:
        op.detach()
    assert streaming.last_op
    streaming.insert_ops_before(nest, streaming.last_op)
    copy = values[loop.body.block.args[0]].owner.parent_op()
    assert isinstance(copy, affine.ForOp)
    return copy


def _stream_row(loop: affine.ForOp, row: plan.Row, in_bands: bool) -> None:
    """Whatever follows a row in its loop is its peeled ends."""
    ends, outermost = _following(loop), _outermost(loop)
    for store in [store for op in ends for store in _nontemporal_stores(op)]:
        _stream_singly(store)
    band = _in_bands(outermost) if in_bands and outermost is not loop else None
    with before(loop) as b:
        Lines(b, loop.body.block, *bounds_of(b, loop, row), band, prefetches=True).stream()
        if band and ends:
            with b.loop(band.begin, band.end) as counter:
                values = {band.counter: counter}
                b.block.add_ops([op.clone(values) for op in ends])
    for op in reversed([loop, *ends] if band else [loop]):
        Rewriter.erase_op(op)


def _in_bands(outermost: affine.ForOp) -> Band:
    """Makes a loop step by whole bands."""
    body = outermost.body.block
    assert body.last_op
    Rewriter.erase_op(body.last_op)
    with before(outermost) as b:
        begin, end = bounds_of(b, outermost)
        with b.loop(begin, end, step=BAND) as first:
            band = Band(first, first, b.min(b.add(first, BAND), end))
            move(b, body, [first])
    Rewriter.erase_op(outermost)
    return band


def _stream_singly(store: memref.StoreOp) -> None:
    """It shares its cache line with streamed stores, and through the cache it would hold them up."""
    with before(store) as b:
        b.store(store.value, line := b.local(store.value.type, shape=[1]), 0)
        b.insert(plan.StreamOp(line, [b.constant(0), b.constant(1)], store.memref, store.indices))
    Rewriter.erase_op(store)
