"""gpu-vectorize: a thread takes a few neighbouring items, which share their loads and move up to 128 bits at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import plan
from localmath.dialects.facts import fact
from localmath.dialects.law import Options
from localmath.dialects.law.base import sizes_attribute
from localmath.dialects.scalars import constant_value
from localmath.passes.emit.builder import Builder, Index, move
from localmath.passes.emit.memory import Array, buffer_of
from localmath.passes.emit.steps import Plan
from localmath.passes.kernels import Shift, note_wraps, shift_of, with_axes
from localmath.passes.lowering import PlanPass
from localmath.sizes import greatest, is_static, least, same, typical, typical_shape

_MOST_OPS = 800
"""Of all a thread's items."""
_MOST_BYTES = 256
"""That a thread loads and stores, and so may hold in registers."""
_SHORTEST_AXIS = 64
_BLOCK = 4, 64

Memory = memref.LoadOp | memref.StoreOp


@dataclass(frozen=True)
class GpuVectorize(PlanPass):
    """Gives a thread of a large map up to four items of the last axis, and a window of up to four rows of the first.

    The kernel tests its addresses, and takes the items one by one if they are not aligned. So it does at the ends of
    the axes. A stencil's block of threads spans several rows.
    """

    name = "gpu-vectorize"

    def takes(self, op: Operation, remover: str | None) -> bool:
        return isinstance(op, plan.KernelOp) and bool(fact(op, "plan.independent"))

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for kernel in found if whole.options.on_gpu else ():
            assert isinstance(kernel, plan.KernelOp)
            is_plain = all(op.dialect_name() != "plan" or isinstance(op, plan.SizeOp) for op in kernel.body.walk())
            if kernel.box and is_plain and (patch := _Patch(kernel, whole.options)).width * patch.depth > 1:
                spans_rows = patch.reads_other_rows()
                patch.rewrite()
                if spans_rows and typical(kernel.box[-1][1]) > min(2 * _BLOCK[1], whole.options.grain):
                    _in_blocks(kernel)


def _in_blocks(kernel: plan.KernelOp) -> None:
    """Splits the last two axes, so that the threads of a block share several rows in their cache."""
    *outer, rows, columns = kernel.box
    counts = [(greatest(high - low, 0) + n - 1) // n for (low, high), n in zip((rows, columns), _BLOCK, strict=True)]
    b, body = with_axes(kernel, *(high for _, high in outer), *counts, *_BLOCK)
    kernel.lower = sizes_attribute([*(low for low, _ in outer), 0, 0, 0, 0])  # type: ignore[assignment]
    *point, down, across, row, column = b.block.args
    place = b.add(b.add(b.mul(down, _BLOCK[0]), row), rows[0]), b.add(b.mul(across, _BLOCK[1]), column)
    with b.when(b.all(b.compare("slt", place[0], rows[1]), b.compare("slt", place[1], columns[1]))):
        move(b, body, [*point, *place])


@dataclass(frozen=True)
class _Access:
    """Of elements that lie side by side for neighbouring items of the last axis."""

    array: Array
    axis: int
    shift: Shift


def _shift_from(index: SSAValue, coordinate: SSAValue) -> Shift | None:
    if index is coordinate:
        return Shift(0, None)
    shift = shift_of(index.owner)
    return shift if shift and index.owner.operands[0] is coordinate else None  # type: ignore[union-attr]


def _name(index: SSAValue, body: Block, row: int) -> Hashable | None:
    """Equal for indices that are equal in some rows of a window. None unless it is known, and the same along a row."""
    if (number := constant_value(index)) is not None:
        return number
    if isinstance(index.owner, plan.SizeOp):
        return str(index.owner.size)
    shifts = ((axis, _shift_from(index, coordinate)) for axis, coordinate in enumerate(body.args[:-1]))
    return next(((axis, shift.offset + row * (axis == 0), str(shift.wrap)) for axis, shift in shifts if shift), None)


def _access(op: Memory, body: Block) -> _Access | None:
    names = [_name(index, body, 0) for index in op.indices]
    if op.parent is not body or not isinstance(op.memref.owner, plan.MemoryOp) or names.count(None) != 1:
        return None
    shift = _shift_from(op.indices[axis := names.index(None)], body.args[-1])
    return shift and _Access(Array.of(op.memref), axis, shift)


class _Patch:
    """A thread's items: `depth` rows of `width`. They are evaluated op by op, so that all their loads come first."""

    def __init__(self, kernel: plan.KernelOp, options: Options) -> None:
        self.kernel, self.body, self.width, self.depth = kernel, kernel.body.block, 1, 1
        ops = [op for op in self.body.walk() if not isinstance(op, arith.ConstantOp)]
        self.moves = [op for op in ops if isinstance(op, Memory) and isinstance(buffer_of(op).owner, plan.MemoryOp)]
        self.accesses = {op: access for op in self.moves if (access := _access(op, self.body))}
        extents = typical_shape([greatest(high - low, 0) for low, high in kernel.box])

        def fits() -> bool:
            items = self.width * self.depth
            moved = {self._line(op, row): self.accesses[op] for op in self.accesses for row in range(self.depth)}
            held = self.width * sum(access.array.dtype.itemsize for access in moved.values())
            return math.prod(extents) >= items * options.grain and len(ops) * items <= _MOST_OPS and held <= _MOST_BYTES

        self.width = 2 if any(access.array.dtype.itemsize == 8 for access in self.accesses.values()) else 4
        if not (extents[-1] >= min(options.grain, _SHORTEST_AXIS) and fits() and self._vectors_pay()):
            self.width = 1
        if len(extents) > 1:
            loads = [op for op in self.accesses if isinstance(op, memref.LoadOp)]
            is_shared = {self._line(op, 1) for op in loads} & {self._line(op, 0) for op in loads}
            self.depth = options.window or (4 if self.width == 1 else 2 if is_shared else 1)
            while self.depth > 1 and not (extents[0] >= self.depth and fits()):
                self.depth //= 2

    def reads_other_rows(self) -> bool:
        """Whether its loads of one array differ on the axis before the last."""
        loads = [op for op in self.accesses if isinstance(op, memref.LoadOp) and len(self.body.args) > 1]
        shifts = ((op.memref, _shift_from(index, self.body.args[-2])) for op in loads for index in op.indices)
        rows = {(array, shift.offset) for array, shift in shifts if shift}
        return len(rows) > len({array for array, _ in rows})

    def _line(self, op: Memory, row: int) -> Hashable:
        """Accesses with equal ones differ only by a shift along the last axis."""
        return op.memref, *(_name(index, self.body, row) for index in op.indices)

    def _whole(self) -> set[tuple[Hashable, int]]:
        """The vectors of which every element is read."""
        loads = {op: access.shift.offset for op, access in self.accesses.items() if isinstance(op, memref.LoadOp)}
        aligned = (op for op, offset in loads.items() if offset % self.width == 0)
        return {(self._line(op, row), loads[op]) for op in aligned for row in range(self.depth)}

    def _vectors_pay(self) -> bool:
        """All stores are vectors, and a shifted load takes most of its elements from one that is loaded anyway."""
        width, whole = self.width, self._whole()

        def is_served(op: Memory, access: _Access) -> bool:
            array, offset = access.array, access.shift.offset
            nearest = {(offset + width // 2) // width * width, (offset + (width - 1) // 2) // width * width}
            is_dense = array.aligned and same(array.strides[access.axis], array.dtype.itemsize)
            if not is_dense or any(is_static([rest]) and rest for rest in self._remainders(access)):
                return False
            is_loaded = isinstance(op, memref.LoadOp) and any((self._line(op, 0), k) in whole for k in nearest)
            return offset % width == 0 or is_loaded

        others = [op for op in self.moves if op not in self.accesses]
        scattered = [op for op in others if any(_name(index, self.body, 0) is None for index in op.indices)]
        if any(isinstance(op, memref.StoreOp) for op in others) or 2 * len(scattered) >= len(self.accesses):
            return False
        return all(itertools.starmap(is_served, self.accesses.items()))

    def _remainders(self, access: _Access) -> list[int]:
        """Unless they are zero, some rows are not aligned."""
        array = access.array
        strides = (stride for axis, stride in enumerate(array.strides) if axis != access.axis)
        return [stride % (self.width * array.dtype.itemsize) for stride in strides]

    def rewrite(self) -> None:
        """The last axis then has a point for each vector, and after those one for each item that is left."""
        kernel, width, depth, (*outer, (low, high)) = self.kernel, self.width, self.depth, self.kernel.box
        begin, end = greatest(low, 0) if width > 1 else low, high
        for offset, wrap in (access.shift for access in self.accesses.values()):
            if wrap is not None and width > 1:
                begin, end = greatest(begin, -offset), least(end, wrap - offset)
        first = (begin + width - 1) // width * width
        count = greatest(end - first, 0) // width
        box = [*outer, (0, high - low - (width - 1) * count)]
        if depth > 1:
            box[0] = 0, (greatest(outer[0][1] - outer[0][0], 0) + depth - 1) // depth
        note_wraps(kernel)
        b, _ = with_axes(kernel, *(high for _, high in box))
        kernel.lower = sizes_attribute([low for low, _ in box])  # type: ignore[assignment]
        *point, position = kernel.body.block.args
        is_vector, tests = b.compare("slt", position, count), []
        if width > 1:
            tests += [is_vector, *self._alignment(b)]
        if depth > 1:
            point[0] = b.value(b.add(b.mul(point[0], depth), outer[0][0]))  # type: ignore[call-overload]
            bottom = b.min(b.add(point[0], depth), outer[0][1])
            tests.append(b.compare("eq", bottom, b.add(point[0], depth)))

        def together() -> list[Index]:
            self._jam(b, point, b.add(b.mul(position, width), first))
            return []

        def one_by_one() -> list[Index]:
            left = b.add(b.sub(position, count), low)
            left = b.select(b.compare("slt", left, first), left, b.add(left, width * count))
            start = b.select(is_vector, b.add(position, first), left)
            with b.loop(point[0], bottom) if depth > 1 else nullcontext() as row:
                with b.loop(0, b.select(is_vector, width, 1)) if width > 1 else nullcontext(0) as turn:
                    move(b, self.body, [*([row, *point[1:]] if row else point), b.add(b.mul(turn, count), start)])
            return []

        b.branch(b.all(*tests), together, one_by_one)

    def _alignment(self, b: Builder) -> list[SSAValue]:
        rests: list[Index] = []
        for access in {access.array.memory: access for access in self.accesses.values()}.values():
            start = b.insert(plan.SkewOp(access.array.memory, [b.constant(0)] * len(access.array.shape))).before
            rests += [b.rem(start, self.width), *(rest for rest in self._remainders(access) if not is_static([rest]))]
        return [b.compare("eq", rest, 0) for rest in rests]

    def _jam(self, b: Builder, point: Sequence[SSAValue], first: Index) -> None:
        def values_of(row: int, lane: int) -> dict[SSAValue, SSAValue]:
            coordinates = [*(b.add(x, row * (axis == 0)) for axis, x in enumerate(point)), b.add(first, lane)]
            return dict(zip(self.body.args, map(b.value, coordinates), strict=True))

        rows = [[values_of(row, lane) for lane in range(self.width)] for row in range(self.depth)]
        whole, loaded = self._whole() if self.width > 1 else set(), dict[SSAValue, dict[Hashable, SSAValue]]()
        """For each buffer, the elements and vectors that have been loaded since it was last stored to."""
        for op in self.body.ops:
            b.location = op.location
            for store in (inner for inner in op.walk() if isinstance(inner, memref.StoreOp)):
                loaded.pop(buffer_of(store), None)
            for row, lanes in enumerate(rows):
                if isinstance(op, memref.LoadOp) and op in self.accesses:
                    self._load(b, op, row, lanes, whole, loaded.setdefault(op.memref, {}))
                elif isinstance(op, memref.StoreOp) and op in self.accesses and self.width > 1:
                    vector = self._vector(b, op)
                    for lane, values in enumerate(lanes):
                        b.store(values.get(op.value, op.value), vector, lane)
                    b.insert(plan.WideOp("store", vector, [lanes[0].get(x, x) for x in (op.memref, *op.indices)]))
                else:
                    b.block.add_ops([op.clone(values) for values in lanes])

    def _vector(self, b: Builder, op: Memory) -> SSAValue:
        assert isinstance(op.memref.type, MemRefType)
        return b.local(op.memref.type.element_type, shape=[self.width])

    def _load(
        self,
        b: Builder,
        op: memref.LoadOp,
        row: int,
        lanes: Sequence[dict[SSAValue, SSAValue]],
        whole: set[tuple[Hashable, int]],
        loaded: dict[Hashable, SSAValue],
    ) -> None:
        access, line = self.accesses[op], self._line(op, row)
        for lane, values in enumerate(lanes):
            offset, indices = access.shift.offset + lane, [values.get(index, index) for index in op.indices]
            start = offset // self.width * self.width
            if (line, start) not in whole:
                if (key := (line, offset, str(access.shift.wrap))) not in loaded:
                    loaded[key] = b.load(op.memref, *indices)
                values[op.res] = loaded[key]
                continue
            if (line, start) not in loaded:
                indices[access.axis] = b.value(b.add(lanes[0][self.body.args[-1]], start))
                loaded[line, start] = self._vector(b, op)
                b.insert(plan.WideOp("load", loaded[line, start], [op.memref, *indices]))
            values[op.res] = b.load(loaded[line, start], offset - start)
