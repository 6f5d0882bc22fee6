"""What the 32 threads of a GPU's warp do together. All of them reach each of these calls."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects import arith, math
from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from localmath.dialects import plan
from localmath.dialects.plan import WARP
from localmath.passes.emit.builder import Builder, Index


def whole_warps(points: int) -> int:
    return (points + WARP - 1) // WARP * WARP


def lane_of(b: Builder, point: Index) -> SSAValue:
    return b.convert(b.rem(point, WARP), i32)


def shuffle(b: Builder, values: Sequence[SSAValue], lane: Index) -> list[SSAValue]:
    source = b.convert(lane, i32)
    return [b.insert(plan.CollectiveOp("shuffle", value, source)).results[0] for value in values]


def peers(b: Builder, key: SSAValue) -> SSAValue:
    return b.insert(plan.CollectiveOp("match", key)).results[0]


def in_any_lane(b: Builder, condition: SSAValue) -> SSAValue:
    return b.compare("ne", b.insert(plan.CollectiveOp("ballot", condition)).results[0], 0)


def lowest_lane(b: Builder, lanes: SSAValue) -> SSAValue:
    """Of a mask; 32 if it is empty."""
    below = b.binary(arith.AndIOp, b.sub(lanes, 1), b.binary(arith.XOrIOp, lanes, -1))
    return b.insert(math.CtPopOp(below)).result


def reduce(b: Builder, value: SSAValue, lane: SSAValue, kind: Callable) -> SSAValue:
    """Of every lane's value by a binary op, in no particular order."""
    for distance in (16, 8, 4, 2, 1):
        value = b.binary(kind, value, *shuffle(b, [value], b.binary(arith.XOrIOp, lane, distance)))
    return value


def sum_so_far(b: Builder, value: SSAValue, lane: SSAValue) -> SSAValue:
    """Of this lane's value and those of the lanes before it."""
    for distance in (1, 2, 4, 8, 16):
        (earlier,) = shuffle(b, [value], b.sub(lane, distance))
        value = b.select(b.compare("uge", lane, distance), b.add(value, earlier), value)
    return value
