"""Which accesses of a loop walk consecutive memory: stores can then go past the cache, and loads be fetched ahead."""

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import MemRefType, NoneAttr
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects.plan import LINE_BYTES
from localmath.dialects.scalars import known_strides, width
from localmath.passes.emit.memory import buffer_of
from localmath.passes.kernels import shift_of

Access = memref.LoadOp | memref.StoreOp

_MOST_PREFETCHES = 32
_WIDEST_INTERLEAVING = 4
_MOST_STRIDED = 64
_FARTHEST_APART = 4 * LINE_BYTES


def streamed_stores(body: Block) -> list[memref.StoreOp]:
    """All of the body's stores, or none: the points at the ends of a streamed row are evaluated twice."""
    stores = [op for op in body.walk() if isinstance(op, memref.StoreOp) and _is_shared(op)]
    read = {buffer_of(op) for op in body.walk() if isinstance(op, memref.LoadOp)}
    if any(isinstance(op, memref.AtomicRMWOp) for op in body.walk()):
        return []
    streamable = (op.nontemporal and buffer_of(op) not in read and _moving_axis(op, body) is not None for op in stores)
    return stores if all(streamable) else []


def strided(body: Block) -> list[Access]:
    """Accesses too far apart for a C compiler to vectorise, if the body computes enough to pay for copying them."""
    accesses = [op for op in body.ops if isinstance(op, Access) and _is_shared(op)]
    apart = [op for op in accesses if (step := _step(op, body)) and abs(step[1]) > _WIDEST_INTERLEAVING]
    work = sum(op.name.startswith(("arith.", "math.")) and op.name != "arith.constant" for op in body.walk())
    return apart if len(apart) <= _MOST_STRIDED and work >= 4 * len(apart) else []


def stride_of(access: Access, body: Block) -> int:
    """The elements by which one of the `strided` accesses moves from point to point."""
    step = _step(access, body)
    assert step
    return step[1]


def leading_loads(body: Block) -> list[tuple[memref.LoadOp, int]]:
    """One load from each array or plane, and the bytes between its points: of a stencil only the foremost is new."""
    streams: dict[object, list[tuple[memref.LoadOp, int]]] = {}
    for op in body.ops:
        if isinstance(op, memref.LoadOp) and _is_shared(op) and (step := _step(op, body)):
            (axis, stride), size = step, width(op.res.type) // 8
            plane = op.indices[axis + 1 :] if stride == 1 else ()
            if 0 < stride * size <= _FARTHEST_APART:
                streams.setdefault((op.memref, *plane), []).append((op, stride * size))
    return [max(loads, key=lambda load: _offsets(load[0])) for loads in streams.values()][:_MOST_PREFETCHES]


def reads_neighbours(body: Block) -> bool:
    return any(any(_offsets(op)) for op in body.ops if isinstance(op, memref.LoadOp))


def _offsets(load: memref.LoadOp) -> list[int]:
    return [shift.offset if (shift := shift_of(index.owner)) else 0 for index in load.indices]


def address_ops(access: Access, body: Block) -> list[Operation]:
    """The ops of the body that the address is computed by, in order."""
    needed, pending = set(), [access.memref, *access.indices]
    while pending:
        op = pending.pop().owner
        if isinstance(op, Operation) and op.parent is body and op not in needed:
            needed.add(op)
            pending += op.operands
    return sorted(needed, key=body.get_operation_index) if len(needed) > 1 else list(needed)


def _is_shared(access: Access) -> bool:
    return not isinstance(access.memref.owner, memref.AllocaOp)


def _moving_axis(access: Access, body: Block) -> int | None:
    """The one axis along which the access steps to the next element as the body's counter does."""
    step = _step(access, body)
    return step[0] if step and step[1] == 1 else None


def _step(access: Access, body: Block) -> tuple[int, int] | None:
    """The one axis that follows the body's counter, and its stride, if that is static."""
    counter, type_ = body.args[-1], access.memref.type
    assert isinstance(type_, MemRefType)
    if access.parent is not body or not isinstance(type_.memory_space, NoneAttr):
        return None
    moving: set[SSAValue] = {counter}
    for op in address_ops(access, body):
        if op.regions or isinstance(op, memref.LoadOp):
            return None
        if moving.intersection(op.operands):
            moving.update(op.results)
    axes = [axis for axis, index in enumerate(access.indices) if index in moving]
    if len(axes) != 1:
        return None
    index = access.indices[axes[0]]
    step = index.owner
    if index is not counter and not (_is_shift(step) and moving & set(step.operands) == {counter}):  # type: ignore[union-attr]
        return None
    stride = known_strides(type_)[axes[0]]
    return None if stride is None else (axes[0], stride)


def _is_shift(op: object) -> bool:
    shift = shift_of(op)
    return shift.wrap is None if shift else isinstance(op, arith.AddiOp) and op.lhs is not op.rhs
