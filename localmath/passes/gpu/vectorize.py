"""gpu-vectorize: a thread takes a few neighbouring items, and moves their elements up to 128 bits at a time."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.dialects.law.base import sizes_attribute
from localmath.dialects.scalars import constant_value
from localmath.passes.emit.builder import Builder, Index, move
from localmath.passes.emit.memory import Array
from localmath.passes.emit.steps import Plan
from localmath.passes.kernels import Shift, note_wraps, shift_of, with_axes
from localmath.passes.lowering import PlanPass
from localmath.sizes import greatest, is_static, least, typical_shape

_MOST_OPS = 200
_MOST_ROWS = 16
"""Each takes up to four registers."""
_SHORTEST_AXIS = 64


@dataclass(frozen=True)
class GpuVectorize(PlanPass):
    """Gives a thread two or four items of the last axis, if a large map reads and writes only along that axis.

    The kernel tests its addresses, and takes the items one by one if they are not aligned. Items at the ends of the
    axis have a thread each.
    """

    name = "gpu-vectorize"

    def takes(self, op: Operation, remover: str | None) -> bool:
        return isinstance(op, plan.KernelOp) and bool(fact(op, "plan.independent"))

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        grain = whole.options.grain
        for kernel in found if whole.options.on_gpu else ():
            assert isinstance(kernel, plan.KernelOp)
            if kernel.box:
                extents = typical_shape([greatest(high - low, 0) for low, high in kernel.box])
                is_large = math.prod(extents) >= 4 * grain and extents[-1] >= min(grain, _SHORTEST_AXIS)
                if is_large and (vectors := _Vectors.of(kernel)):
                    vectors.rewrite()


@dataclass(frozen=True)
class _Access:
    """Of elements that lie side by side for neighbouring items. Accesses with equal `row`s differ only by a shift."""

    array: Array
    axis: int
    shift: Shift
    row: Hashable


def _shift_from(index: SSAValue, coordinate: SSAValue) -> Shift | None:
    if index is coordinate:
        return Shift(0, None)
    shift = shift_of(index.owner)
    return shift if shift and index.owner.operands[0] is coordinate else None  # type: ignore[union-attr]


def _shared(index: SSAValue, body: Block) -> Hashable | None:
    """A name for an index that is the same all along the last axis."""
    if (number := constant_value(index)) is not None:
        return number
    if isinstance(index.owner, plan.SizeOp):
        return str(index.owner.size)
    shifts = ((axis, _shift_from(index, coordinate)) for axis, coordinate in enumerate(body.args[:-1]))
    return next(((axis, shift.offset, str(shift.wrap)) for axis, shift in shifts if shift), None)


def _access(op: memref.LoadOp | memref.StoreOp, body: Block) -> _Access | None:
    names = [_shared(index, body) for index in op.indices]
    if op.parent is not body or not isinstance(op.memref.owner, plan.MemoryOp) or names.count(None) != 1:
        return None
    array, axis = Array.of(op.memref), names.index(None)
    shift, stride = _shift_from(op.indices[axis], body.args[-1]), array.strides[axis]
    is_dense = array.aligned and isinstance(stride, int) and stride == array.dtype.itemsize
    return _Access(array, axis, shift, (op.memref, *names)) if shift and is_dense else None


class _Vectors:
    def __init__(self, kernel: plan.KernelOp, accesses: dict[Operation, _Access]) -> None:
        self.kernel, self.accesses = kernel, accesses
        self.width = 2 if any(access.array.dtype.itemsize == 8 for access in accesses.values()) else 4
        loads = [access for op, access in accesses.items() if isinstance(op, memref.LoadOp)]
        self.whole = {(load.row, load.shift.offset) for load in loads if load.shift.offset % self.width == 0}
        """The vectors of which every element is read."""

    @staticmethod
    def of(kernel: plan.KernelOp) -> _Vectors | None:
        """Stores are put off until all the items are evaluated, so no load may follow a store to its memory."""
        body, accesses, stored = kernel.body.block, {}, set()
        ops = [op for op in body.walk() if not isinstance(op, arith.ConstantOp)]
        for op in ops:
            if op.dialect_name() == "plan" and not isinstance(op, plan.SizeOp):
                return None
            if not isinstance(op, memref.LoadOp | memref.StoreOp):
                continue
            if isinstance(op.memref.owner, memref.AllocaOp | plan.TableOp):
                continue
            is_load = isinstance(op, memref.LoadOp)
            if not isinstance(op.memref.owner, plan.MemoryOp) or (is_load and op.memref in stored):
                return None
            if access := _access(op, body):
                accesses[op] = access
                stored |= set() if is_load else {op.memref}
            elif not is_load or any(_shared(index, body) is None for index in op.indices):
                return None
        vectors = _Vectors(kernel, accesses)  # type: ignore[arg-type]
        is_small = len(ops) <= _MOST_OPS and len({access.row for access in accesses.values()}) <= _MOST_ROWS
        return vectors if stored and is_small and all(map(vectors.pays_for, accesses)) else None

    def pays_for(self, op: Operation) -> bool:
        """A shifted load takes most of its elements from a vector that is loaded anyway."""
        access = self.accesses[op]
        offset, nearest = access.shift.offset, (access.shift.offset + self.width // 2) // self.width * self.width
        vectors = {(access.row, nearest)}
        vectors |= {(access.row, nearest - self.width)} if nearest - offset == self.width // 2 else set()
        is_served = offset == nearest or (isinstance(op, memref.LoadOp) and bool(vectors & self.whole))
        return is_served and not any(is_static([rest]) and rest for rest in self._remainders(access))

    def _remainders(self, access: _Access) -> list[int]:
        """Unless they are zero, some rows are not aligned."""
        array = access.array
        strides = (stride for axis, stride in enumerate(array.strides) if axis != access.axis)
        return [stride % (self.width * array.dtype.itemsize) for stride in strides]

    def rewrite(self) -> None:
        """The last axis then has a point for each vector, and after those one for each item that is left."""
        kernel, width, (*outer, (low, high)) = self.kernel, self.width, self.kernel.box
        begin, end = greatest(low, 0), high
        for offset, wrap in (access.shift for access in self.accesses.values()):
            if wrap is not None:
                begin, end = greatest(begin, -offset), least(end, wrap - offset)
        first = (begin + width - 1) // width * width
        count = greatest(end - first, 0) // width
        note_wraps(kernel)
        b, body = with_axes(kernel, *(high for _, high in outer), high - low - (width - 1) * count)
        kernel.lower = sizes_attribute([*(low for low, _ in outer), 0])  # type: ignore[assignment]
        *point, position = kernel.body.block.args
        is_vector = b.compare("slt", position, count)

        def together() -> list[Index]:
            self._jam(b, body, point, b.add(b.mul(position, width), first))
            return []

        def one_by_one() -> list[Index]:
            left = b.add(b.sub(position, count), low)
            left = b.select(b.compare("slt", left, first), left, b.add(left, width * count))
            start = b.select(is_vector, b.add(position, first), left)
            with b.loop(0, b.select(is_vector, width, 1)) as turn:
                move(b, body, [*point, b.add(b.mul(turn, count), start)])
            return []

        b.branch(b.all(is_vector, self._is_aligned(b)), together, one_by_one)

    def _is_aligned(self, b: Builder) -> SSAValue:
        tests = []
        for access in {access.array.memory: access for access in self.accesses.values()}.values():
            start = b.insert(plan.SkewOp(access.array.memory, [b.constant(0)] * len(access.array.shape))).before
            rests = [b.rem(start, self.width), *(rest for rest in self._remainders(access) if not is_static([rest]))]
            tests += [b.compare("eq", rest, 0) for rest in rests]
        return b.all(*tests)

    def _jam(self, b: Builder, body: Block, point: Sequence[SSAValue], first: Index) -> None:
        lines: dict[tuple[bool, Hashable, int], tuple[SSAValue, list[SSAValue]]] = {}
        """For a vector that is stored or else loaded: its local array, and its place."""
        for item in range(self.width):
            values: dict[SSAValue, SSAValue] = dict(zip(body.args, [*point, b.value(b.add(first, item))], strict=True))
            for op in body.ops:
                if not isinstance(op, memref.LoadOp | memref.StoreOp) or op not in self.accesses:
                    b.block.add_op(op.clone(values))
                    continue
                access, stores, b.location = self.accesses[op], isinstance(op, memref.StoreOp), op.location
                vector, lane = divmod(access.shift.offset + item, self.width)
                offset, indices = vector * self.width, [values.get(index, index) for index in op.indices]
                is_whole = stores or (access.row, offset) in self.whole
                indices[access.axis] = b.value(b.add(first, offset if is_whole else offset + lane))
                if is_whole and (key := (stores, access.row, offset)) not in lines:
                    assert isinstance(op.memref.type, MemRefType)
                    lines[key] = b.local(op.memref.type.element_type, shape=[self.width]), [op.memref, *indices]
                    if not stores:
                        b.insert(plan.WideOp("load", *lines[key]))
                if isinstance(op, memref.StoreOp):
                    lines[key] = lines.pop(key)  # an item's stores stay in order
                    b.store(values.get(op.value, op.value), lines[key][0], lane)
                else:
                    values[op.res] = b.load(lines[key][0], lane) if is_whole else b.load(op.memref, *indices)
        for (stores, _, _), (line, place) in lines.items():
            if stores:
                b.insert(plan.WideOp("store", line, place))
