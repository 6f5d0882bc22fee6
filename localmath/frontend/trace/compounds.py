"""The numbers that the IR has no type for. A complex number is two floats, and a float16 a float32 that is rounded.

Such a number's node only lists its parts. It lies in no scope and never becomes an op.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from localmath.dialects.scalars import COMPOUND_NAMES, stored_as
from localmath.frontend.trace.dispatch import dispatched
from localmath.frontend.trace.graph import current
from localmath.frontend.trace.kinds import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    Scalar,
    from_parts,
    kind_of,
    part_dtype,
    parts_in,
)
from localmath.frontend.trace.scalars import convert, primitive, select

_INT32, _UINT16 = np.dtype(np.int32), np.dtype(np.uint16)
_REBIAS = (127 - 15) << 10
"""The difference of the two formats' exponents, at its place in a float16."""


@dispatched
def convert_compound(value: Scalar, dtype: np.dtype) -> Any:
    parts = parts_in(value)
    if dtype == BOOL:
        truths = [convert(part, BOOL) for part in parts]
        return primitive("bitwise_or", *truths) if len(truths) == 2 else truths[0]
    if dtype.kind == "c":
        return from_parts(dtype, [convert(part, part_dtype(dtype)) for part in (*parts, 0)[:2]])
    if dtype != FLOAT16:
        return convert(parts[0], dtype)
    wide = convert(value, FLOAT64 if value.kind.dtype == FLOAT64 else FLOAT32)
    return from_parts(FLOAT16, [convert(_nearest_half(wide), FLOAT32)])


def _bits_as(number: Any, dtype: np.dtype) -> Any:
    return Scalar(current().share("bitcast", (number.node,), dtype))


def _nearest_half(x: Any) -> Any:
    """Scaled so that a float16's last place is 1, rounded there, and scaled back."""
    dtype = x.kind.dtype
    signed, places = np.dtype(f"i{dtype.itemsize}"), np.finfo(dtype).nmant
    lowest, one, highest, mask = np.array([2.0**-14, 1, 2.0**16, math.inf], dtype).view(signed)
    power = primitive("minimum", primitive("maximum", _bits_as(x, signed) & mask, lowest), highest)
    last_place = power - (10 << places)
    rounded = primitive("rint", x * _bits_as(one - last_place + one, dtype)) * _bits_as(last_place, dtype)
    return select(abs(rounded) > 65504, rounded * math.inf, rounded)


def _encoded(x: Any) -> Any:
    """The 16 bits of a float32 that a float16 holds exactly. Nothing here is subnormal, which would be slow."""
    bits = _bits_as(x, _INT32)
    high = (bits >> 13) & 0x3FFFF
    subnormal = _bits_as(abs(x) + 0.5, _INT32) & 0x3FF
    size = select(high < _REBIAS + 0x400, subnormal, select(high < 0x3FC00, high - _REBIAS, high & 0x7FFF))
    return convert(size | ((bits >> 16) & 0x8000), _UINT16)


def _decoded(bits: Any) -> Any:
    word = convert(bits, _INT32)
    size = word & 0x7FFF
    normal = _bits_as((size + select(size < 0x7C00, np.int32(_REBIAS), np.int32(2 * _REBIAS))) << 13, FLOAT32)
    magnitude = select(size < 0x400, convert(size, FLOAT32) * 2.0**-24, normal)
    return select(word > 0x7FFF, -magnitude, magnitude)


def width_of(dtype: np.dtype) -> int:
    """How many scalars of memory a number takes."""
    return math.prod(stored_as(dtype).shape)


def to_memory(number: Any) -> list[Any]:
    """A strong number as the scalars that memory holds."""
    if kind_of(number).dtype != FLOAT16:
        return parts_in(number)
    return [_encoded(*parts_in(number)) if type(number) is Scalar else number.view(_UINT16)]


def from_memory(dtype: np.dtype, scalars: Sequence[Any]) -> Any:
    if dtype not in COMPOUND_NAMES:
        return scalars[0]
    if dtype == FLOAT16:
        return from_parts(dtype, [_decoded(scalars[0])]) if type(scalars[0]) is Scalar else scalars[0].view(dtype)
    return from_parts(dtype, scalars)
