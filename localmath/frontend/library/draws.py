"""Random numbers, as pure functions of a key and counters.

Each is written once, in array operations that IEEE 754 or the integers fix exactly. NumPy runs that text outside a
stage, and the library runs it inside one, so the bits agree. That is why the logarithm and the sine are spelled out.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from localmath.float_mode import in_default_float_mode
from localmath.frontend.errors import brief, refusal
from localmath.frontend.library.creation import as_array, as_value, scalar_dtype, static_extents
from localmath.frontend.trace.arrays import require_length
from localmath.frontend.trace.coercions import as_integer
from localmath.frontend.trace.graph import in_stage
from localmath.frontend.trace.kinds import Scalar, describe
from localmath.frontend.trace.scalars import check

_ROUNDS = 10
_MULTIPLIERS = (np.uint64(0xD2511F53), np.uint64(0xCD9E8D57))
_KEY_STEPS = (np.uint32(0x9E3779B9), np.uint32(0xBB67AE85))
_LOW_HALF = np.uint64(2**32 - 1)

_BLOCK_STEP, _NORMAL, _INTEGERS, *_CARRY_STEPS = (
    np.uint64(math.isqrt(prime << 128) % 2**64 | 1) for prime in (7, 11, 13, 17, 19, 23, 29)
)
"""What moves the key: a further block, another distribution, and the upper half of each counter.

They are the fractions of square roots, so that no two keys which a program would choose lie that far apart.
"""

Values = Callable[[Sequence[Any]], Iterable[Any]]
"""The values that a block's four words give."""


@in_default_float_mode
def bits(key: Any, /, *counters: Any) -> Any:
    """Four `uint32` words of Philox4x32-10, along a last axis, from a 64-bit key and up to four counters."""
    return _draw(key, counters, (4,), 4, lambda words: words)


@in_default_float_mode
def uniform(key: Any, /, *counters: Any, dtype: Any = np.float64, shape: Any = ()) -> Any:
    """A float in [0, 1), or an array of `shape` independent ones, for each key and counters."""
    dtype = _dtype_of("f", dtype)
    width = _words_in(dtype)

    def values(words: Sequence[Any]) -> Iterator[Any]:
        return (_fraction(words[k : k + width], dtype) for k in range(0, 4, width))

    return _draw(key, counters, shape, 4 // width, values)


@in_default_float_mode
def normal(key: Any, /, *counters: Any, dtype: Any = np.float64, shape: Any = ()) -> Any:
    """A float of mean 0 and variance 1, or an array of `shape` independent ones, for each key and counters."""
    dtype = _dtype_of("f", dtype)
    working = np.promote_types(dtype, np.float32)
    width = _words_in(working)

    def values(words: Sequence[Any]) -> Iterator[Any]:
        for k in range(0, 4, 2 * width):
            for value in _box_muller(words[k : k + width], words[k + width : k + 2 * width], working):
                yield value.astype(dtype)

    return _draw(key, counters, shape, 4 // width, values, _NORMAL)


@in_default_float_mode
def integers(key: Any, /, *counters: Any, low: Any = 0, high: Any, dtype: Any = np.int64, shape: Any = ()) -> Any:
    """An integer from `low` up to but not including `high`, or an array of `shape` independent ones."""
    dtype, low, high = _dtype_of("iu", dtype), _integer(low, "`low`"), _integer(high, "`high`", 2**64)
    words = _draw(key, counters, shape, 1, lambda words: [np.stack(words[:3], axis=-1)], _INTEGERS, (3,))
    shapes = [np.shape(words)[:-1], np.shape(low), np.shape(high)]
    if _common_shape(shapes) != shapes[0]:
        hint = "say `shape=`, so that each pair of ends has a draw of its own"
        raise refusal("type", "there are more ends than draws", expected=shapes[0], actual=shapes[1:], hint=hint)
    _require(low < high, "`low` is not below `high`")
    _require((low >= np.iinfo(dtype).min) & (high <= np.iinfo(dtype).max + 1), f"the ends do not fit {dtype}")
    with np.errstate(over="ignore"):
        first = _unsigned(low)
        return (first + _scaled(words, _unsigned(high) - first - 1)).astype(dtype)


def _draw(
    key: Any,
    counters: Sequence[Any],
    shape: Any,
    per_block: int,
    values: Values,
    stream: Any = 0,
    inner: tuple[int, ...] = (),
) -> Any:
    """The arguments broadcast, and `shape` follows their axes. Each value has the axes `inner`."""
    if len(counters) > 4:
        hint = "a counter has 64 bits, so two numbers can share one, as in `i * n + j`"
        raise refusal("type", "a draw takes a key and at most four counters", actual=len(counters), hint=hint)
    numbers = [_integer(key, "a key"), *(_integer(counter, "a counter") for counter in counters)]
    outer, shape = _common_shape(map(np.shape, numbers)), static_extents(shape)
    count = math.prod(shape)
    if in_stage():
        require_length(count)
    blocks = -(-count // per_block)
    key, *counters = (_with_axis(_unsigned(number)) for number in numbers)
    key = key + (np.arange(blocks, dtype=np.uint64) * _BLOCK_STEP + stream)
    for counter, number, step in zip(counters, numbers[1:], _CARRY_STEPS, strict=False):
        if isinstance(number, int) or number.dtype.kind == "i" or number.dtype.itemsize == 8:
            key = key + (counter >> 32) * step
    words = _philox(key, [*counters, *[np.zeros(1, np.uint64)] * (4 - len(counters))])
    columns = list(itertools.islice(values(words), max(count, 1)))
    drawn = np.stack(columns, axis=len(outer) + 1).reshape((*outer, blocks * len(columns), *inner))
    drawn = drawn[(slice(None),) * len(outer) + (slice(count),)].reshape((*outer, *shape, *inner))
    drawn = drawn[()] if isinstance(drawn, np.ndarray) else drawn
    return as_value(drawn) if in_stage() else drawn


def _philox(key: Any, counters: Sequence[Any]) -> tuple[Any, ...]:
    """Salmon, Moraes, Dror and Shaw (2011). Only the low half of each counter counts."""
    a, b, c, d = (counter.astype(np.uint32) for counter in counters)
    first, second = _halves(key)
    for _ in range(_ROUNDS):
        left_low, left_high = _halves(a.astype(np.uint64) * _MULTIPLIERS[0])
        right_low, right_high = _halves(c.astype(np.uint64) * _MULTIPLIERS[1])
        a, b, c, d = right_high ^ b ^ first, right_low, left_high ^ d ^ second, left_low
        first, second = first + _KEY_STEPS[0], second + _KEY_STEPS[1]
    return a, b, c, d


def _halves(number: Any) -> tuple[Any, Any]:
    return number.astype(np.uint32), (number >> 32).astype(np.uint32)


def _scaled(words: Any, largest: Any) -> Any:
    """A fraction of 96 bits times `largest + 1`, rounded down. Its bias is below one part in 2^32."""
    carry = np.uint64(0)
    for position in (2, 1, 0):
        word = words[..., position].astype(np.uint64)
        lower = word * (largest & _LOW_HALF) + word + (carry & _LOW_HALF)
        carry = word * (largest >> 32) + (carry >> 32) + (lower >> 32)
    return carry


def _words_in(dtype: np.dtype) -> int:
    return 2 if dtype.itemsize == 8 else 1


def _leading(word: Any, count: int, dtype: np.dtype) -> Any:
    """Its first bits as a fraction. Processors convert signed integers of 32 bits fastest."""
    return (word >> (32 - count)).astype(np.int32).astype(dtype) * 2.0**-count


def _fraction(words: Sequence[Any], dtype: np.dtype) -> Any:
    """In [0, 1), with as many bits as the type holds exactly."""
    if len(words) == 1:
        return _leading(words[0], np.finfo(dtype).nmant + 1, dtype)
    return _leading(words[0], 27, dtype) + _leading(words[1], 26, dtype) * 2.0**-27


def _box_muller(radial: Sequence[Any], angular: Sequence[Any], dtype: np.dtype) -> Iterator[Any]:
    """Two independent normal numbers. The angle covers half a turn, and a spare bit picks the half."""
    step = float(np.finfo(dtype).epsneg)
    spare = (radial[-1] & 63).astype(np.int32).astype(dtype)
    level = _fraction(radial, dtype) + (spare + 0.5) * (step / 64)  # the spare bits lengthen the tails
    radius = np.sqrt(_logarithm(np.minimum(level, 1 - step)) * -2)
    angle = (_fraction(angular, dtype) - 0.5 + step / 2) * math.pi
    square, terms = angle * angle, range(12 if dtype.itemsize == 8 else 7)
    yield radius * angle * _polynomial(square, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])
    side = (angular[-1] & 1).astype(np.int32).astype(dtype) * 2 - 1
    yield radius * side * _polynomial(square, [(-1) ** k / math.factorial(2 * k) for k in terms])


def _logarithm(x: Any) -> Any:
    """Of a positive normal number, as n log 2 + 2 atanh((m - 1) / (m + 1)), where x = 2^n m and m is near 1."""
    dtype, signed, places = x.dtype, np.dtype(f"i{x.dtype.itemsize}"), np.finfo(x.dtype).nmant
    pattern = x.view(signed)
    exponent = (pattern - dtype.type(math.sqrt(0.5)).view(signed)) >> places
    near_one = (pattern - (exponent << places)).view(dtype)
    ratio = (near_one - 1) / (near_one + 1)
    series = _polynomial(ratio * ratio, [2 / (2 * k + 1) for k in range(places // 5 + 1)])
    return exponent.astype(np.int32).astype(dtype) * math.log(2) + ratio * series


def _polynomial(x: Any, rising: Sequence[float]) -> Any:
    total = rising[-1]
    for coefficient in rising[-2::-1]:
        total = x * total + coefficient
    return total


def _dtype_of(kinds: str, spec: Any) -> np.dtype:
    if (dtype := scalar_dtype(spec)).kind not in kinds:
        raise refusal("type", f"`dtype` is {'a float' if kinds == 'f' else 'an integer'} type here", actual=dtype)
    return dtype


def _integer(value: Any, what: str, highest: int = 2**64 - 1) -> Any:
    """A Python integer, or strong integers."""
    if isinstance(value, int):
        if not -(2**63) <= value <= highest:
            raise refusal("type", f"{what} has at most 64 bits", actual=f"{value.bit_length()} bits")
        return int(value)
    try:
        numbers = as_array(as_integer(as_value(value))) if in_stage() else np.asarray(value)
    except ValueError:
        numbers = np.asarray(None)
    if numbers.dtype.kind not in "biu":
        hint = "convert it, as in `int(x)`, or take its bits, as in `x.view(np.int64)`"
        actual = describe(value) if in_stage() else brief(value)
        raise refusal("type", f"{what} is an integer", actual=actual, hint=hint if numbers.dtype.kind == "f" else None)
    return numbers


def _unsigned(number: Any) -> Any:
    return np.uint64(number % 2**64) if isinstance(number, int) else number.astype(np.uint64)


def _with_axis(number: Any) -> Any:
    return as_array([number]) if type(number) is Scalar else number[..., None]


def _common_shape(shapes: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    listed = list(shapes)
    try:
        return np.broadcast_shapes(*listed)
    except ValueError:
        raise refusal("type", "the shapes do not match", actual=" and ".join(map(str, listed))) from None


def _require(holds: Any, message: str) -> None:
    holds = np.all(holds)
    if in_stage():
        check(holds, "invalid_value", message)
    elif not holds:
        raise refusal("invalid_value", message)
