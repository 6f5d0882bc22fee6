"""NumPy's basic indexing of lazy arrays, whose lengths and positions may be computed."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from localmath.dialects import limits
from localmath.frontend.errors import refusal
from localmath.frontend.trace.arrays import Array
from localmath.frontend.trace.coercions import as_index
from localmath.frontend.trace.dispatch import DISPATCH
from localmath.frontend.trace.graph import Node, current
from localmath.frontend.trace.kinds import (
    INT64,
    Scalar,
    extent_value,
    is_number,
    raw,
    same_number,
    size_of,
    static_range,
)
from localmath.frontend.trace.lazy import Index, Lazy, computed, entry_of, longest
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import check, convert
from localmath.frontend.trace.series import integer
from localmath.sizes import at_most, greatest, least, same


def from_the_end(position: Any, length: Any) -> Any:
    """A static negative position counts from the end. The counter of a constant loop is static, unrolled or not.

    So does one that would be static if the extents were numbers.
    """
    if type(position) is not Scalar:
        return integer("add", length, position) if -(2**62) < position < 0 else position
    if position.node.static:
        may_be_negative = (static_range(position.node) or (-1, 0))[0] < 0
    elif (size := size_of(position)) is not None and (whole := size_of(length)) is not None:
        return position if _never_wraps(size, whole) else _wrapped(size, whole)
    else:
        ends = _ends_in_extents(position.node, given := list[int]())
        may_be_negative = ends is not None and not at_most(0, ends[0], given)
    return (
        either(integer("less", position, 0), integer("add", position, length), position)
        if may_be_negative
        else position
    )


def _wrapped(size: int, length: int) -> Any:
    return extent_value(size + length * least(1, greatest(0, -size)))


def _never_wraps(size: int, length: int) -> bool:
    """Whether it lies outside the axis, wherever it is negative, from the end too."""
    return at_most(0, size) or at_most(size + length, -1, given=[-1 - size, 2 * (-1 - size)])


def _ends_in_extents(argument: Any, given: list[int], depth: int = 8) -> tuple[int, int] | None:
    """The lowest and highest value of sums and multiples of extents, and of the counters of loops between such.

    `given` gets sizes that are not negative, since those loops have a round.
    """
    if (size := size_of(argument)) is not None:
        return size, size
    if argument.op == "counter" and argument.scope.owner is not None:
        begin, end = map(size_of, argument.scope.owner.args[:2])
        if begin is None or end is None or same(end, limits.UNBOUNDED):
            return None
        given.append(end - 1 - begin)
        return begin, end - 1
    if argument.op not in ("add", "subtract", "multiply") or argument.dtype != INT64 or not depth:
        return None
    left, right = (_ends_in_extents(operand, given, depth - 1) for operand in argument.args)
    if left is None or right is None:
        return None
    if argument.op != "multiply":
        return (
            (left[0] + right[0], left[1] + right[1])
            if argument.op == "add"
            else (left[0] - right[1], left[1] - right[0])
        )
    if same(*right) and at_most(right[0], 0):
        return left[1] * right[0], left[0] * right[0]
    if at_most(0, right[0], given) and (same(*right) or at_most(0, left[0], given)):
        return left[0] * right[0], left[1] * right[1]
    corners = [x * y for x in left for y in right]
    return functools.reduce(least, corners), functools.reduce(greatest, corners)


def _terms(argument: Any, depth: int = 8) -> dict[Any, Any]:
    """An integer as a sum of nodes times sizes. The constant term is under None."""
    if (size := size_of(argument)) is not None:
        return {None: size}
    if argument.op == "convert" and depth and argument.args[0].dtype.name == "int32":
        return _terms(argument.args[0], depth - 1)  # a sum that wrapped was no index
    if argument.op not in ("add", "subtract", "multiply") or not depth:
        return {argument: 1}
    left, right = (_terms(each, depth - 1) for each in argument.args)
    if argument.op != "multiply":
        return _sum(left, right, 1 if argument.op == "add" else -1)
    if set(left) == {None}:
        left, right = right, left
    return _sum({}, left, right[None]) if set(right) == {None} else {argument: 1}


def _sum(left: dict[Any, Any], right: dict[Any, Any], factor: Any) -> dict[Any, Any]:
    return {key: left.get(key, 0) + factor * right.get(key, 0) for key in left | right}


def distance(start: Any, stop: Any) -> Any:
    """`stop - start` if it is a constant or made of extents, and else None."""
    terms = _sum(_terms(raw(convert(stop, INT64))), _terms(raw(convert(start, INT64))), -1)
    return None if any(type(key) is Node and not same(n, 0) for key, n in terms.items()) else terms.get(None, 0)


def _end(end: Any, length: Any, default: Any, lowest: int, highest: Any) -> Any:
    if end is None:
        return default
    if type(end) is int:
        end = max(-(2**62) + 1, min(end, 2**62))
        return integer("maximum", from_the_end(end, length), lowest) if end < 0 else integer("minimum", end, highest)
    if (size := size_of(end)) is not None and (whole := size_of(length)) is not None and not at_most(0, size):
        is_clipped = not lowest and _never_wraps(size, whole - 1)
        return integer("minimum", integer("maximum", end if is_clipped else _wrapped(size, whole), lowest), highest)
    message = "a computed end of a slice is negative"
    check(integer("greater_equal", end, 0), "out_of_range", message, "0 or more", end)
    return integer("minimum", end, highest)


def _cut(index: slice, length: Any, wraps: bool, checks_itself: bool) -> tuple[Any, Any, Any]:
    """The start, the step and the length of a slice.

    A window, whose computed ends are a fixed distance apart, keeps that length and must lie inside the axis.
    """
    start, stop, step = _ends(index)
    if type(step) is Scalar:
        check(integer("greater", step, 0), "invalid_value", "a computed step of a slice is not positive", actual=step)
    elif step == 0:
        raise refusal("type", "the step of a slice is not zero")
    backward, last = type(step) is int and step < 0, integer("subtract", length, 1)
    moving = start is not None and stop is not None and (size_of(start) is None or size_of(stop) is None)
    if moving and (fixed := distance(start, stop)) is not None:
        reach = extent_value(fixed)
        if not wraps and (not checks_itself or start.node.static or _ends_in_extents(start.node, [])):
            low, high = (integer("add", stop, 1), integer("add", start, 1)) if backward else (start, stop)
            inside = either(integer("greater_equal", low, 0), integer("less_equal", high, length), False)
            check(inside, "out_of_range", "a slice of fixed length leaves its axis", actual=start)
    elif moving and wraps:
        reach = integer("subtract", stop, start)
    else:
        lowest, highest = (-1, last) if backward else (0, length)
        first, end = (highest, lowest) if backward else (lowest, highest)
        stop = _end(stop, length, end, lowest, highest)
        is_plain = type(start) is int and start >= 0 and not backward  # past the end it leaves no entries anyway
        start = min(start, 2**62) if is_plain else _end(start, length, first, lowest, highest)
        reach = integer("subtract", stop, start)
    reach, stride = (integer("subtract", 0, reach), integer("subtract", 0, step)) if backward else (reach, step)
    if not same_number(stride, 1):
        reach = integer("add", integer("floor_divide", integer("subtract", reach, 1), stride), 1)
    is_size = (size := size_of(reach)) is not None and at_most(0, size)
    count = reach if is_size else integer("maximum", reach, 0)
    # All of a field would be far too large a bound for a run of it, such as a sparse row.
    if type(count) is Scalar and not (moving and checks_itself) and (most := longest(length)) is not None:
        current().longest[count.node] = most
    return start, step, count


def _ends(index: slice) -> tuple[Any, Any, Any]:
    given = index.start, index.stop, 1 if index.step is None else index.step
    start, stop, step = (end if end is None else as_index(end, "an end of a slice") for end in given)
    return start, stop, step


def position_in(index: Any, length: Any, checked: bool = True) -> Any:
    position = from_the_end(as_index(index), length)
    if checked:
        inside = either(integer("greater_equal", position, 0), integer("less", position, length), False)
        check(inside, "out_of_range", "the index is outside the slice", actual=position)
    return position


def is_list(part: Any) -> bool:
    """Whether a part of an index is several positions."""
    return isinstance(part, Array | Lazy | list | np.ndarray)


def _listed(array: Lazy, parts: list[Any]) -> Any:
    """With one vector of positions among the indices, as in `x[columns[a:b]]`."""
    where, *others = (k for k, part in enumerate(parts) if is_list(part))
    positions, before, after = parts[where], parts[:where], parts[where + 1 :]
    positions = positions if isinstance(positions, Array | Lazy) else DISPATCH.call_known(np.array, [positions], {})
    if positions.dtype.kind not in "iu":
        as_index(positions.dtype.type(0))
    is_plain = all(is_number(part) for part in before) and all(isinstance(part, slice) for part in after)
    if others or len(positions.shape) != 1 or not (is_plain or all(map(is_number, before + after))):
        message = "a field takes one vector of positions: after its integers, and before its slices"
        raise refusal("unsupported_syntax", message, hint="write a loop, or a generator: `sum(a[j, k] for j in rows)`")
    rest = indexed(array, (*before, slice(None), *after))

    def compute(index: Index, values: Any, listed: Any) -> Any:
        return DISPATCH.take(values, (entry_of(listed, index[:1]), *index[1:]))

    return computed(compute, [rest, positions], (*positions.shape, *rest.shape[1:]))


def indexed(array: Lazy, index: Any, checks_itself: bool = False) -> Any:
    """`array[index]`. A whole field `checks_itself`, as each entry is read."""
    parts = [extent_value(part) for part in (index if type(index) is tuple else [index])]
    if any(map(is_list, parts)):
        return _listed(array, parts)
    rank, used = len(array.shape), sum(part is not None and part is not ... for part in parts)
    dots = [k for k, part in enumerate(parts) if part is ...] or [len(parts)]
    if used > rank or len(dots) > 1:
        raise refusal("type", "there are too many indices", expected=f"at most {rank}", actual=used)
    parts[dots[0] : dots[0] + 1] = [slice(None)] * (rank - used)
    starts, steps, axes, shape = list[Any](), list[Any](), list[int | None](), list[Any]()
    for part in parts:
        if part is None:
            shape.append(1)
            continue
        axis = len(starts)
        if isinstance(part, slice):
            start, step, length = _cut(part, array.shape[axis], array.wraps(axis), checks_itself)
            axes.append(len(shape))
            shape.append(length)
        else:
            start, step = position_in(part, array.shape[axis], not checks_itself), 1
            axes.append(None)
        starts.append(start)
        steps.append(step)
    return array.viewed(starts, steps, axes, tuple(shape))
