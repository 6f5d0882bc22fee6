"""What a loop runs over: anything with a range of positions and an item at each."""

from __future__ import annotations

import dataclasses
import enum
import functools
import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from localmath.dialects import limits
from localmath.frontend.errors import refusal
from localmath.frontend.trace.arrays import Array, Window, from_numbers, require_length
from localmath.frontend.trace.branches import choose
from localmath.frontend.trace.coercions import as_index, as_integer, needs_static, static_integer
from localmath.frontend.trace.dispatch import DISPATCH
from localmath.frontend.trace.graph import Node, current, in_stage
from localmath.frontend.trace.kinds import INT64, Scalar, describe, extent_value, fits, kind_or_none, size_of, weaken
from localmath.frontend.trace.merge import UNSET, Composite, merge
from localmath.frontend.trace.records import special_method
from localmath.frontend.trace.scalars import check, convert, primitive
from localmath.frontend.trace.symbolic import Dispatching, Unknown
from localmath.frontend.trace.unions import Pick, Scopes, within_scope
from localmath.frontend.trace.uses import used_as_array
from localmath.sizes import Size, greatest, least


def integer(op: str, left: Any, right: Any) -> Any:
    """Arithmetic on positions."""
    return weaken(primitive(op, convert(left, INT64), convert(right, INT64)))


class Span(NamedTuple):
    """Positions from `begin` up to `end`. `check` is the node that fails the stage if there are over `maximum`."""

    begin: Any
    end: Any
    maximum: int
    check: Node | None = None

    @property
    def constant(self) -> bool:
        return type(self.begin) is int and type(self.end) is int

    @property
    def length(self) -> Any:
        return (
            self.end - self.begin if self.constant else integer("maximum", integer("subtract", self.end, self.begin), 0)
        )


FOREVER = Span(0, limits.UNBOUNDED, limits.UNBOUNDED)


def fixed_span(length: int) -> Span:
    return Span(0, length, length)


class SingleUse:
    """An iterator. Python would find it empty the second time, which is never what was meant."""

    _clock = itertools.count()

    def __init__(self) -> None:
        self.made = SingleUse.now()

    @staticmethod
    def now() -> int:
        return next(SingleUse._clock)

    @staticmethod
    def made_since(thing: object, time: int) -> bool:
        return isinstance(thing, SingleUse) and thing.made > time

    def use_up(self) -> None:
        if in_stage():
            if self in current().written:
                raise refusal("unsupported_syntax", "an iterator is used a second time", hint="make it a tuple first")
            current().written |= {self}


class Series(Composite, Dispatching, Unknown):
    """`uniform`: its items are alike, so that one copy of a loop's body serves them all.

    `skips`: how many of its items count is known only when the stage runs.
    """

    noun = "a sequence"
    skips = False

    @property
    def uniform(self) -> bool:
        return True

    @property
    def source(self) -> Hashable:
        """What its items are read from, if their number is static. Those of one source meet part by part."""
        return None

    @property
    def vector_type(self) -> np.dtype | None:
        """The type of its items, if they are a static number of strong numbers, as those of an array are."""
        return None

    def span(self) -> Span:
        raise refusal("type", f"{self.noun} cannot be looped over")

    def item(self, position: Any) -> Any:
        """The item at a position that is known to be in the span."""
        return position

    def length(self) -> Any:
        return self.span().length

    def merge_whole(self, values: Sequence[Any], pick: Pick, scopes: Scopes) -> Any:
        return _chosen_among(values, pick, scopes)

    def __len__(self) -> int:
        length = self.length()
        if type(length) is Scalar:
            raise needs_static(
                length, "a length in Python", "use `lm.loop` or `lm.fold`; `lm.count(values)` is the length"
            )
        return length

    def __iter__(self) -> Iterator[Any]:
        return DISPATCH.iterate(self)

    def __getitem__(self, index: Any) -> Any:
        return DISPATCH.take(self, index)


@dataclasses.dataclass(frozen=True, eq=False)
class Entries(Series):
    """A tuple, a list or an array."""

    values: Any

    @property
    def uniform(self) -> bool:
        """A loop over computed values that are already spelled out saves no code."""
        values = self.values
        if isinstance(values, Array):
            return isinstance(values, Window) or not any(type(scalar) is Scalar for scalar in values.scalars())
        forms = {_constant_form(value) for value in values}
        return len(forms) == 1 and None not in forms

    def span(self) -> Span:
        return fixed_span(len(self.values))

    def item(self, position: Any) -> Any:
        return DISPATCH.take(self.values, position, safe=True)


def _constant_form(value: Any, depth: int = 3) -> Any:
    if isinstance(value, tuple) and depth and len(value) <= 64:
        forms = tuple(_constant_form(part, depth - 1) for part in value)
        return None if None in forms else (type(value), forms)
    return None if type(value) is Scalar else kind_or_none(value)


@dataclasses.dataclass(frozen=True, eq=False)
class Range(Series):
    """`range`, whose ends may be computed. `maximum` is the bound that `lm.bounded` gave it."""

    noun = "a range"
    start: Any
    stop: Any
    step: Any
    maximum: range | Size | None = None
    check: Node | None = dataclasses.field(default=None, compare=False)

    def ends(self) -> tuple[Any, Any]:
        if type(self.step) is int and self.step == 1:
            return self.start, self.stop
        return 0, integer("subtract", 0, integer("floor_divide", integer("subtract", self.start, self.stop), self.step))

    def length(self) -> Any:
        begin, end = self.ends()
        return integer("maximum", integer("subtract", end, begin), 0)

    def span(self) -> Span:
        begin, end = self.ends()
        if type(begin) is int and type(end) is int:
            return Span(begin, max(begin, end), max(0, end - begin))
        if self.maximum is None and size_of(begin) is not None and size_of(end) is not None:
            return Span(begin, end, greatest(0, size_of(end) - size_of(begin)))
        if self.maximum is None:
            return Span(begin, end, limits.UNBOUNDED)
        return Span(begin, end, len(self.maximum) if isinstance(self.maximum, range) else self.maximum, self.check)

    def item(self, position: Any) -> Any:
        if type(self.step) is int and self.step == 1:
            return position
        return integer("add", integer("multiply", position, self.step), self.start)

    def bounded(self, maximum: int) -> Range:
        begin, end = self.ends()
        length = integer("subtract", end, begin)
        message = f"{self.noun} has more than {maximum} entries"
        node = check(
            integer("less_equal", length, extent_value(maximum)),
            "bound_exceeded",
            message,
            f"at most {maximum}",
            length,
        )
        if type(length) is int and type(maximum) is int and length > maximum:
            return dataclasses.replace(self, stop=self.item(begin + maximum))
        return dataclasses.replace(self, maximum=held_bound(maximum), check=node)


@dataclasses.dataclass(frozen=True, eq=False)
class Counter(Series):
    """`itertools.count`."""

    noun = "a count without end"
    start: Any
    step: Any
    once: SingleUse = dataclasses.field(default_factory=SingleUse, compare=False)

    def span(self) -> Span:
        return FOREVER

    def item(self, position: Any) -> Any:
        return integer("add", integer("multiply", position, self.step), self.start)


def held_bound(maximum: int) -> range | Size:
    """A range holds a number, which must stay static where values meet."""
    return maximum if isinstance(maximum, Size) else range(maximum)


def span(*ends: Any) -> Any:
    """Like `range`, but its ends may be symbolic."""
    if not 1 <= len(ends) <= 3:
        raise refusal("type", "a range takes one to three integers")
    numbers = [as_index(end, "an end of a range") for end in ends]
    start, stop, step = (0, numbers[0], 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    if type(step) is int and step == 0:
        raise refusal("type", "the step of a range is not zero")
    if type(step) is Scalar:
        check(step, "assertion", "the step of a range is zero")
    return Range(start, stop, step) if Scalar in map(type, numbers) else range(start, stop, step)


def bounded(values: Any, maximum: int) -> Any:
    """A group or a range, which fails the stage if it has more than `maximum` entries."""
    size = size_of(maximum := as_integer(maximum))
    maximum = greatest(0, size) if isinstance(size, Size) else static_integer(maximum, "a maximum")
    if type(maximum) is int and not 0 <= maximum <= limits.TRIPS:
        raise refusal("limit" if maximum > 0 else "type", f"a maximum lies in 0..{limits.TRIPS}")
    if not isinstance(values, range | Range) and not hasattr(type(values), "as_series"):
        expected = "a group, such as `c[g]`, or a range"
        raise refusal("type", "lm.bounded takes a group or a range", expected=expected, actual=describe(values))
    return series_of(values).bounded(maximum)


@dataclasses.dataclass(frozen=True, eq=False)
class Zipped(Series):
    """`zip`, and with a `start` `enumerate`. It keeps the first part's positions, which a group's proofs rely on."""

    parts: tuple[Series, ...]
    start: Any = None
    once: SingleUse = dataclasses.field(default_factory=SingleUse, compare=False)

    @property
    def uniform(self) -> bool:
        return all(part.uniform for part in self.parts)

    def span(self) -> Span:
        spans = [part.span() for part in self.parts]
        if len(spans) <= 1:
            return spans[0] if spans else fixed_span(0)
        length = spans[0].length
        for other in spans[1:]:
            length = integer("minimum", length, other.length)
        maximum = functools.reduce(least, (other.maximum for other in spans))
        return Span(spans[0].begin, integer("add", spans[0].begin, length), maximum)

    def item(self, position: Any) -> Any:
        count = integer("subtract", position, self.parts[0].span().begin)
        others = [part.item(integer("add", count, part.span().begin)) for part in self.parts[1:]]
        counted = [] if self.start is None else [integer("add", count, self.start)]
        return (*counted, self.parts[0].item(position), *others)


@dataclasses.dataclass(frozen=True, eq=False)
class Reversed(Series):
    forward: Series

    @property
    def uniform(self) -> bool:
        return self.forward.uniform

    def span(self) -> Span:
        return self.forward.span()

    def item(self, position: Any) -> Any:
        begin, end, *_ = self.forward.span()
        return self.forward.item(integer("subtract", integer("add", integer("add", begin, end), -1), position))


@dataclasses.dataclass(frozen=True, eq=False)
class Sliced(Series):
    """A static slice of a vector, whose items are read as they are used."""

    noun = "a slice of a gather"
    whole: Series
    places: range

    @property
    def source(self) -> Hashable:
        return self.whole.source, self.places

    @property
    def vector_type(self) -> np.dtype | None:
        return self.whole.vector_type

    def span(self) -> Span:
        return fixed_span(len(self.places))

    def item(self, position: Any) -> Any:
        return self.whole.item(integer("add", integer("multiply", position, self.places.step), self.places.start))


@dataclasses.dataclass(frozen=True, eq=False)
class Chosen(Series):
    """Where different gathers meet, as in `u[rel(i)] if c else v[rel(i)]`: the option at position `which`.

    No lane is read until it is used. There is one option for each source, so a loop that chooses again settles.
    """

    noun = "a choice of gathers"
    which: Any
    options: tuple[Any, ...]
    sources: tuple[Hashable, ...] = dataclasses.field(compare=False)

    @property
    def source(self) -> Hashable:
        return self.sources

    @property
    def skips(self) -> bool:  # type: ignore[override]
        return any(getattr(option, "skips", False) for option in self.options)

    def span(self) -> Span:
        return fixed_span(len(self.options[0]))

    def item(self, position: Any) -> Any:
        def among(first: int) -> Any:
            def entry() -> Any:
                option = self.options[first]
                return (
                    option.item(position) if isinstance(option, Series) else DISPATCH.take(option, position, safe=True)
                )

            if first == len(self.options) - 1:
                return entry()
            return choose(integer("equal", self.which, first), entry, lambda: among(first + 1))

        return among(0)


def _source(value: Any) -> Hashable:
    return tuple if type(value) is tuple else value.source if isinstance(value, Series) else None


def _options(value: Any) -> dict[Hashable, Any]:
    if isinstance(value, Chosen):
        return dict(zip(value.sources, value.options, strict=True))
    return {} if value is UNSET else {_source(value): value}


def _chosen_among(values: Sequence[Any], pick: Pick, scopes: Scopes) -> Chosen | None:
    """None unless these are gathers or tuples of one length, which cannot meet part by part."""
    present = [value for value in values if value is not UNSET]
    kinds = set(map(_source, present))
    if len(kinds) == 1 or None in kinds or len(set(map(len, present))) > 1:
        return None
    options = [_options(value) for value in values]
    sources = tuple(dict.fromkeys(source for own in options for source in own))
    positions = []
    for path, (value, own) in enumerate(zip(values, options, strict=True)):
        places = tuple(map(sources.index, own))
        if not isinstance(value, Chosen):
            positions.append(places[0] if places else UNSET)
        elif places == tuple(range(len(places))):
            positions.append(value.which)
        else:
            with within_scope(scopes, path):
                positions.append(DISPATCH.take(places, value.which, safe=True))
    met = tuple(merge([own.get(source, UNSET) for own in options], pick, scopes) for source in sources)
    return Chosen(merge(positions, pick, scopes), met, sources)


def series_of(value: Any) -> Any:
    if hasattr(type(value), "as_series"):
        return value.as_series()
    if type(value).__name__ == "Field":
        return DISPATCH.whole_field(value)
    if isinstance(value, Zipped | Counter):
        value.once.use_up()
    if isinstance(value, Series):
        return value
    if isinstance(value, range):
        if not all(fits(end, INT64) for end in (value.start, value.stop, value.step, value.stop - value.start)):
            raise refusal("limit", "the ends of a range, and their distance, have at most 64 bits")
        return Range(value.start, value.stop, value.step)
    if isinstance(value, np.ndarray) and value.ndim:
        require_length(value.size)
        return Entries(from_numbers(list(value.ravel()), value.shape))
    if method := special_method(value, "iter"):
        raise refusal("unsupported_syntax", f"a stage cannot use {method.__qualname__}", hint="name the members")
    if isinstance(value, tuple | list | Array):
        return Entries(tuple(value) if hasattr(value, "_fields") else value)
    if isinstance(value, str | dict | enum.EnumType):
        return Entries(tuple(value))
    used_as_array(value)
    hint = "loop over a range, a tuple, a gather such as `f[rel(i)]`, or a group `c[g]`"
    if type(value).__name__ == "Space":
        hint = "loop over `range(space.size)`, or over a `range` of each entry of `space.shape`"
    if type(value).__name__ == "Lanes":
        hint = "gather a field through the lanes, as in `f[rel(i)]`; each of its `lm.samples` has an `.endpoint`"
    raise refusal("type", f"{describe(value)} cannot be looped over or unpacked", hint=hint)
