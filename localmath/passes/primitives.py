"""What each primitive means, as a function in upstream ops. A printer may replace a call of one by tuned code.

Each definition takes a builder, the function's arguments and its facts, and gives its results.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import MemRefType, NoneAttr, StridedLayoutAttr, i64
from xdsl.ir import Attribute, SSAValue

from localmath.dialects import manifest, plan
from localmath.dialects.scalars import known_strides, width
from localmath.passes.emit.builder import Builder, Index

Results = Sequence[Index]


def _type(memory: SSAValue) -> MemRefType:
    assert isinstance(memory.type, MemRefType)
    return memory.type


def _offset(b: Builder, memory: SSAValue, indices: Sequence[SSAValue]) -> tuple[SSAValue, Index]:
    """The start of the allocation, and the elements from there to a place."""
    metadata = b.insert(memref.ExtractStridedMetaDataOp(memory))
    offset: Index = metadata.offset
    for index, known, stride in zip(indices, known_strides(_type(memory)), metadata.strides, strict=True):
        offset = b.add(offset, b.mul(index, stride if known is None else known))
    return metadata.base_buffer, offset


def _view(b: Builder, line: SSAValue, place: Sequence[SSAValue], stride: int = 1, distance: int = 0) -> SSAValue:
    """As many elements as `line` has, from a place on."""
    base, offset = _offset(b, place[0], place[1:])
    type_ = MemRefType(_type(line).element_type, _type(line).shape, StridedLayoutAttr([stride], NoneAttr()))
    start = b.add(offset, distance)
    return b.insert(memref.ReinterpretCastOp.from_dynamic(base, [start], type_.get_shape(), [stride], type_)).result


def _copy(b: Builder, source: SSAValue, target: SSAValue, *span: Index) -> Results:
    begin, end = span or (0, _type(source).element_count())
    with b.loop(begin, end) as k:
        b.store(b.load(source, k), target, k)
    return []


def scan(b: Builder, data: SSAValue, spare: SSAValue, status: SSAValue, *, word: int) -> Results:
    count, total = b.index(b.load(status, word)), b.local(i64, 0)
    with b.loop(0, count) as k:
        b.store(b.advance(total, b.load(data, k)), data, k)
    b.store(b.load(total), data, count)
    return []


def sort(b: Builder, *buffers: SSAValue, word: int, bits: int, in_spares: bool = False) -> Results:
    """For each bit from the lowest up, the keys that lack it go before those that have it. Both pairs end sorted."""
    keys, values, spare_keys, spare_values, _, status = buffers
    count, type_, placed = b.index(b.load(status, word)), _type(keys).element_type, b.local(plan.INDEX)
    with b.loop(0, min(bits, width(type_))) as bit:
        b.store(0, placed)
        with b.loop(0, 2) as side, b.loop(0, count) as k:
            key = b.load(keys, k)
            digit = b.binary(arith.AndIOp, b.binary(arith.ShRUIOp, key, b.convert(bit, type_)), 1)
            with b.when(b.compare("eq", digit, b.convert(side, type_))):
                b.store(key, spare_keys, place := b.advance(placed))
                b.store(b.load(values, k), spare_values, place)
        _copy(b, spare_keys, keys, 0, count)
        _copy(b, spare_values, values, 0, count)
    return []


def compress(
    b: Builder, flags: SSAValue, count: SSAValue, source: SSAValue, packed: SSAValue, start: SSAValue
) -> Results:
    end = b.local(plan.INDEX, start)
    with b.loop(0, count) as k, b.when(b.compare("ne", b.load(flags, k), 0)):
        b.store(b.load(source, k), packed, b.advance(end))
    return [b.load(end)]


def gather(b: Builder, line: SSAValue, *place: SSAValue, stride: int) -> Results:
    return _copy(b, _view(b, line, place, stride), line)


def shifted(b: Builder, line: SSAValue, window: SSAValue, *place: SSAValue, distance: int) -> Results:
    return _copy(b, _view(b, line, place, distance=distance), line)


def stream(b: Builder, line: SSAValue, *place: SSAValue) -> Results:
    return _copy(b, line, _view(b, line, place))


def stream_part(b: Builder, line: SSAValue, begin: SSAValue, end: SSAValue, *place: SSAValue) -> Results:
    return _copy(b, line, _view(b, line, place), begin, end)


def skew(b: Builder, memory: SSAValue, *indices: SSAValue) -> Results:
    size, (base, offset) = width(_type(memory).element_type) // 8, _offset(b, memory, indices)
    address = b.insert(memref.ExtractAlignedPointerAsIndexOp.get(base)).aligned_pointer
    return [b.rem(b.add(b.div(address, size), offset), plan.LINE_BYTES // size)]


def watch(b: Builder, status: SSAValue, item: SSAValue) -> Results:
    suspect = b.index(b.load(status, plan.PENDING))
    return [b.all(b.compare("ne", b.load(status, manifest.OK), 0), b.compare("sgt", suspect, item))]


def workgroup_type(scalar: Attribute) -> MemRefType:
    return MemRefType(scalar, [plan.GROUP], memory_space=plan.WORKGROUP)


def exchange(b: Builder, value: SSAValue, distance: SSAValue, *, memory: str) -> Results:
    from xdsl.dialects import gpu

    offered = b.insert(memref.GetGlobalOp(memory, workgroup_type(value.type))).memref
    thread = b.insert(gpu.ThreadIdOp(gpu.DimensionAttr(gpu.DimensionEnum.X))).result
    b.store(value, offered, thread)
    b.insert(gpu.BarrierOp())
    taken = b.load(offered, b.rem(b.add(thread, distance), plan.GROUP))
    b.insert(gpu.BarrierOp())  # the next call writes `offered` again
    return [taken]


def _nothing(b: Builder, *arguments: SSAValue, **facts: Any) -> Results:
    return []


DEFINITIONS: dict[str, Callable[..., Results]] = {
    **{
        define.__name__: define
        for define in (scan, sort, compress, gather, shifted, stream, stream_part, skew, watch, exchange)
    },
    "wide_load": lambda b, *operands: gather(b, *operands, stride=1),
    "wide_store": stream,
    "peek": lambda b, *place: [b.atomic("ori", b.constant(0, _type(place[0]).element_type), *place)],
    # These matter only to a profile, or to the tuned code of the others.
    **dict.fromkeys(("mark", "slide", "fence"), _nothing),
    "slides": lambda b: [b.truth(True)],
}
