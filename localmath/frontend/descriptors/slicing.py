"""NumPy's basic indexing, on axes whose lengths may be chosen at run time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from localmath import sizes
from localmath.dialects import limits
from localmath.frontend.descriptors.extents import plain
from localmath.frontend.errors import brief, require, whole_number
from localmath.sizes import Extent, at_most, greatest, least
from localmath.spans import Span

_MOST_TRIED = 4096
"""Values of an extent at which an end such as `n - 1` may be negative, and still be taken as it stands."""


def spans_of(shape: Sequence[Extent], index: Any) -> tuple[Span, ...]:
    entries = list(index) if isinstance(index, tuple) else [index]
    dots = [position for position, entry in enumerate(entries) if entry is ...] or [len(entries)]
    given = [entry for entry in entries if entry is not ...]
    require(len(dots) == 1, "an index has at most one `...`")
    require(len(given) <= len(shape), "there are more indices than axes", expected=len(shape), actual=len(given))
    given[dots[0] : dots[0]] = [slice(None)] * (len(shape) - len(given))
    return tuple(_span(entry, extent).tight(extent) for entry, extent in zip(given, shape, strict=True))


def _span(entry: Any, extent: Extent) -> Span:
    if not isinstance(entry, slice):
        position = _number(entry)
        valid = sizes.may_be_at_most(-extent, position) and sizes.may_be_at_most(position + 1, extent)
        require(valid, "an index lies outside the space", expected=f"{-extent} <= index < {extent}", actual=position)
        return _resolved(extent, position, None, 0)
    start, stop = (None if end is None else _number(end) for end in (entry.start, entry.stop))
    step = 1 if entry.step is None else whole_number(entry.step, "a slice's step", -limits.ITEMS, limits.ITEMS)
    require(step, "a slice's step is not 0")
    return _resolved(extent, start, stop, step)


def _number(value: Any) -> Extent:
    if isinstance(size := plain(value), sizes.Size):
        return size
    hint = "choose other items with `mask=` or `subset=`"
    valid = isinstance(value, int | np.integer) and not isinstance(value, bool)
    require(valid, "a part of a space is given by integers, extents and slices", actual=brief(value), hint=hint)
    return max(-2 * limits.ITEMS, min(int(value), 2 * limits.ITEMS))


def _resolved(extent: Extent, start: Extent | None, stop: Extent | None, step: int) -> Span:
    """A step of 0 stands for the one position `start`."""

    def counted(end: Extent | None, is_exact: bool) -> Extent | None:
        if end is None or at_most(0, end):
            return end
        return end + extent * (1 if at_most(end, -1) else least(greatest(-end, 0), 1) if is_exact else 0)

    exact, simple = (_clipped(extent, counted(start, how), counted(stop, how), step) for how in (True, False))
    span = simple if exact == simple or _agree(exact, simple, extent, [start, stop]) else exact
    return Span(0, 0) if at_most(span.high, span.low) else span


def _clipped(extent: Extent, start: Extent | None, stop: Extent | None, step: int) -> Span:
    if step == 0 and start is not None:
        stop = start + 1
    if step < 0:
        start, stop = (None if end is None else end + 1 for end in (stop, start))
    return Span(0 if start is None else greatest(start, 0), extent if stop is None else least(stop, extent), step or 1)


def _agree(exact: Span, simple: Span, extent: Extent, ends: Sequence[Extent | None]) -> bool:
    """`1:n - 1` is empty where n is 0, counted from the end or not. The simple form lets offsets be proved."""
    given = [end for end in ends if end is not None]
    names = sizes.symbols_in([extent, *given])
    if len(names) > 1:
        return False
    later = {names[0]: sizes.symbol(names[0]) + _MOST_TRIED}
    if not all(at_most(end, -1) or at_most(0, sizes.evaluate(end, later)) for end in given):
        return False
    numbers = sizes.evaluator([exact.low, exact.high, simple.low, simple.high])
    found = (numbers({names[0]: value}) for value in range(_MOST_TRIED))
    return all(Span(a, b, exact.step).values() == Span(c, d, exact.step).values() for a, b, c, d in found)
