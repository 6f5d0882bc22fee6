"""Arrays whose entries are computed where they are used, so that a long one stays a loop."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from localmath.dialects import limits
from localmath.frontend.errors import refusal
from localmath.frontend.trace.arrays import Array, Owners, Window, from_numbers, new_maker, require_length, ways_to_keep
from localmath.frontend.trace.branches import NEXT, Outcomes, Variables, leave
from localmath.frontend.trace.coercions import needs_static
from localmath.frontend.trace.dispatch import DISPATCH
from localmath.frontend.trace.graph import Kept, Node, blaming, current
from localmath.frontend.trace.kinds import INT64, Scalar, describe, is_number, raw, same_number, size_of
from localmath.frontend.trace.loops import SHORT, loop
from localmath.frontend.trace.merge import UNSET, merge
from localmath.frontend.trace.scalars import check, convert, strengthen
from localmath.frontend.trace.series import Range, Series, SingleUse, Span, integer
from localmath.frontend.trace.symbolic import Symbolic
from localmath.frontend.trace.unions import Pick, Scopes, within_scope
from localmath.sizes import bounds, greatest, least

Index = Sequence[Any]
Shape = tuple[Any, ...]
"""Each length is a weak integer, static or computed."""

_BOUNDED: dict[str, Any] = {
    "minimum": least,
    "convert": least,
    "maximum": greatest,
    "select": greatest,
    "add": operator.add,
}


def is_short(shape: Shape) -> bool:
    return Scalar not in map(type, shape) and math.prod(shape) <= SHORT


def shown(shape: Shape) -> str:
    lengths = ("?" if size_of(length) is None else str(size_of(length)) for length in shape)
    return f"[{', '.join(lengths)}]"


def _spelled_length(length: Any) -> int | None:
    size = size_of(length)
    return None if size is None or (type(length) is Scalar and bounds(size)[1] > SHORT) else bounds(size)[1]


def _most(length: Any) -> int:
    if (most := _spelled_length(length)) is None:
        hint = "this takes only an array of static length: write a loop over its entries, or use a constant length"
        raise needs_static(length, "the array's length", hint)
    return most


def can_spell(shape: Shape) -> bool:
    lengths: list[Any] = [*map(_spelled_length, shape)]
    return None not in lengths and math.prod(lengths) <= limits.UNROLL


def longest(length: Any, depth: int = 8) -> Any:
    """A size that an integer cannot exceed, where one is plain."""
    if (size := size_of(length)) is not None:
        return size
    node = raw(length)
    noted = current().longest.get(node)
    operands = node.args[node.op == "select" :] if depth and node.op in _BOUNDED else ()
    known = [most for operand in operands if (most := longest(operand, depth - 1)) is not None]
    if len(known) < (1 if node.op in ("minimum", "convert") else 2):
        return noted
    derived = functools.reduce(_BOUNDED[node.op], known)
    return derived if noted is None else least(noted, derived)


class Moment(SingleUse):
    """When values were taken from a field or an array that can change. Its next write uses this up."""

    def __init__(self, source: Any) -> None:
        super().__init__()
        self._remedy = Kept(current().here())
        current().moments.setdefault(source, []).append(self)

    def require_current(self, name: str) -> None:
        if self in current().written:
            message = f"a long array was computed from {name}, which has been written since"
            hint = "use it before the write, or give it a length that a constant or an extent bounds"
            raise blaming(refusal("read_after_write", message, hint=hint), [self._remedy])


class Lazy(Symbolic, Series, ABC):
    shape: Shape
    dtype: np.dtype
    owners: Owners
    """As an array's. A view of a field has none: it is changed in the field."""

    @abstractmethod
    def entry(self, index: Index) -> Any:
        """At one position for each axis."""

    def frozen(self) -> Lazy:
        """The values that it has now. A slice of a field is a view until then, as in NumPy."""
        return self

    @property
    def parts(self) -> Sequence[Any]:
        """What it is made of."""
        return ()

    @property
    @abstractmethod
    def form(self) -> Hashable:
        """Those of one form meet part by part."""

    @property
    def is_field_view(self) -> bool:
        return not self.owners

    def wraps(self, axis: int) -> bool:
        return False

    def standing_in(self, array: Any) -> Any:
        """An array of its entries, where NumPy would still have a view."""
        return array

    def viewed(self, starts: Index, steps: Index, axes: Sequence[int | None], shape: Shape) -> Any:
        """See `View`."""
        return settled(View(self, tuple(starts), tuple(steps), tuple(axes), shape)) if shape else self.entry(starts)

    @property
    def size(self) -> Any:
        return functools.reduce(functools.partial(integer, "multiply"), self.shape, 1)

    def span(self) -> Span:
        return Range(0, self.shape[0], 1).span()

    def length(self) -> Any:
        return self.shape[0]

    def item(self, position: Any) -> Any:
        rest = range(len(self.shape) - 1)
        return self.viewed([position, *(0 for _ in rest)], [1] * len(self.shape), [None, *rest], self.shape[1:])

    def transposed(self) -> Any:
        rank = len(self.shape)
        return self.viewed([0] * rank, [1] * rank, range(rank)[::-1], self.shape[::-1])

    def spelled_out(self, wanted: Shape | None = None) -> Array:
        """A computed length is checked to be the `wanted` one, or the most that it can be, as in `a[i, :3]`."""
        shape = tuple(common_length(*pair) for pair in zip(wanted or map(_most, self.shape), self.shape, strict=True))
        require_length(math.prod(shape))
        if math.prod(shape) > limits.UNROLL:
            hint = "combine the slice entry by entry, reduce it, or assign it to a slice of a field"
            raise refusal("limit", f"an array made of a slice has at most {limits.UNROLL} entries", hint=hint)
        return from_numbers([self.entry(index) for index in np.ndindex(shape)], shape, self.dtype)

    def merge_whole(self, values: Sequence[Any], pick: Pick, scopes: Scopes) -> Any:
        present = [value for value in values if value is not UNSET]
        if all(isinstance(value, Lazy) and value.form == self.form for value in present):
            return None
        if all(isinstance(value, Lazy) for value in present) and not all(can_spell(each.shape) for each in present):
            return _meet_in_memory(values, pick, scopes)
        arrays = []
        for position, value in enumerate(values):
            with within_scope(scopes, position):
                arrays.append(value.standing_in(value.spelled_out()) if isinstance(value, Lazy) else value)
        return merge(arrays, pick, scopes)

    def __repr__(self) -> str:
        return f"<symbolic {self.dtype}{shown(self.shape)}>"


def _meet_in_memory(values: Sequence[Any], pick: Pick, scopes: Scopes) -> Any:
    """Arrays are put there only if a trace has used what their meeting gives."""
    present, here = [value for value in values if value is not UNSET], Kept(current().here())
    if len({(value.dtype, len(value.shape)) for value in present}) > 1:
        first, *_, last = dict.fromkeys(map(describe, present))
        raise refusal("type", f"is {first} on one path and {last} on another", hint="give it one type and one rank")
    has_views = any(value.is_field_view for value in present)
    remedies = next(filter(None, map(ways_to_keep, present)), {here} - current().remedies if has_views else ())
    if remedies or not has_views or present[0].dtype.names is not None:
        hint = "give it a length that a constant or an extent bounds"
        raise blaming(refusal("not_static", "is one of several arrays that cannot be kept", hint=hint), remedies)
    copies = list(values)
    for path, value in enumerate(values):
        if value is not UNSET and value.is_field_view:
            with within_scope(scopes, path):
                copies[path] = DISPATCH.copy_of_view(value, _is_taken(path, values, pick, scopes))
    return merge(copies, pick, scopes)


def _is_taken(path: int, values: Sequence[Any], pick: Pick, scopes: Scopes) -> Any:
    """Paths that have no scopes of their own meet where all of them run."""
    return True if scopes else merge([other == path for other in range(len(values))], pick)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class View(Lazy):
    """Each axis of `base` is at its start, plus its step times the position on its one of `axes`, if it has one."""

    base: Lazy
    starts: tuple[Any, ...]
    steps: tuple[Any, ...]
    axes: tuple[int | None, ...]
    shape: Shape

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return self.base.dtype

    @property
    def parts(self) -> Sequence[Any]:
        return (self.base,)

    @property
    def form(self) -> Hashable:
        return self.base.form, self.axes, len(self.shape)

    @property
    def owners(self) -> Owners:  # type: ignore[override]
        return self.base.owners

    def in_base(self, index: Index) -> list[Any]:
        return [
            start if axis is None else integer("add", start, integer("multiply", index[axis], step))
            for start, step, axis in zip(self.starts, self.steps, self.axes, strict=True)
        ]

    def entry(self, index: Index) -> Any:
        return self.base.entry(self.in_base(index))

    def standing_in(self, array: Any) -> Any:
        return self.base.standing_in(array)

    def frozen(self) -> Lazy:
        return dataclasses.replace(self, base=self.base.frozen())

    def viewed(self, starts: Index, steps: Index, axes: Sequence[int | None], shape: Shape) -> Any:
        strides = [
            1 if axis is None else integer("multiply", step, steps[axis])
            for step, axis in zip(self.steps, self.axes, strict=True)
        ]
        return self.base.viewed(
            self.in_base(starts), strides, [None if a is None else axes[a] for a in self.axes], shape
        )


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Computed(Lazy):
    """Each entry is `compute(index, *operands)`."""

    compute: Callable[..., Any]
    operands: tuple[Any, ...]
    shape: Shape
    dtype: np.dtype
    is_entrywise: bool = False
    owners: Owners = dataclasses.field(default_factory=new_maker, compare=False)

    @property
    def parts(self) -> Sequence[Any]:
        return self.operands

    @property
    def form(self) -> Hashable:
        return self.compute, tuple(each.form if isinstance(each, Lazy) else None for each in self.operands)

    def entry(self, index: Index) -> Any:
        return convert(self.compute(index, *self.operands), self.dtype)


def lazies_in(value: Any) -> Iterator[Lazy]:
    if isinstance(value, Lazy):
        yield value
        for part in value.parts:
            yield from lazies_in(part)


def settled(value: Lazy) -> Any:
    """What is short and no view of a field is an ordinary array."""
    is_computed = isinstance(value.base if isinstance(value, View) else value, Computed)
    return value.spelled_out() if is_computed and is_short(value.shape) else value


def _held(operand: Any) -> Any:
    if isinstance(operand, Array) and (not isinstance(operand, Window) or operand.private):
        return Array(operand.grid(), operand.dtype)
    return operand.frozen() if isinstance(operand, Lazy) else operand


def computed(compute: Callable[..., Any], operands: Sequence[Any], shape: Shape, is_entrywise: bool = False) -> Any:
    """An array of `compute(index, *operands)`, or without axes a number."""
    if not shape:
        return strengthen(compute((), *operands))
    builder, held = current(), tuple(map(_held, operands))
    with builder.inside(scope := builder.new_scope()):
        index = [Scalar(Node("counter", (), INT64, None, scope), weak=True) for _ in shape]
        dtype = strengthen(compute(index, *held)).dtype
    array = Computed(compute, held, shape, dtype, is_entrywise)
    is_kept = Kept(builder.here()) in builder.remedies and None not in map(longest, shape)
    return DISPATCH.in_memory(array) if is_kept and not is_short(shape) else settled(array)


def as_lazy(array: Array) -> Lazy:
    return Computed(_own_entry, (_held(array),), array.shape, array.dtype, owners=array.owners)


def _own_entry(index: Index, array: Array) -> Any:
    return entry_of(array, index)


def for_each_index(shape: Shape, action: Callable[[Index], None], index: Index = ()) -> None:
    """In row-major order."""
    if len(index) == len(shape):
        return action(index)

    def round_(position: Any, variables: Variables) -> Outcomes:
        for_each_index(shape, action, [*index, position])
        return leave(NEXT, variables)

    loop(Range(0, shape[len(index)], 1), {}, round_)


def shape_of(value: Any) -> Shape:
    """Of a number, an array of either kind, or a gather of numbers."""
    return () if is_number(value) else value.shape if isinstance(value, Array | Lazy) else (len(value),)


def entry_of(value: Any, index: Index) -> Any:
    """With NumPy's broadcasting."""
    if not (shape := shape_of(value)):
        return value
    own = [0 if same_number(n, 1) else k for k, n in zip(index[len(index) - len(shape) :], shape, strict=True)]
    if isinstance(value, Array):
        return DISPATCH.take(value, tuple(own), safe=True)
    return value.entry(own) if isinstance(value, Lazy) else value.item(own[0])


def common_length(first: Any, second: Any) -> Any:
    """Of two axes that must agree. Where only the running stage can tell, it is checked."""
    if not same_number(first, second):
        if Scalar not in (type(first), type(second)):
            hint = "a slice has as many entries as NumPy gives it: `a[1:]` and `a[:-1]` have one less than `a[:]`"
            raise refusal("type", "the shapes do not match", expected=first, actual=second, hint=hint)
        check(integer("equal", first, second), "invalid_value", "two arrays differ in length", actual=second)
    return first if type(first) is int or size_of(second) is None else second


def require_fit(shape: Shape, value: Any) -> None:
    """Of a value that is broadcast to a shape."""
    if len(own := shape_of(value)) > len(shape):
        raise refusal("type", "the value has more axes than the slice", expected=shown(shape), actual=shown(own))
    for wanted, length in zip(shape[len(shape) - len(own) :], own, strict=True):
        if not same_number(length, 1):
            common_length(wanted, length)


def common_shape(shapes: Sequence[Shape]) -> Shape:
    """Only a static length of 1 is stretched."""
    rank, lengths = max(map(len, shapes)), []
    for axis in range(-rank, 0):
        own = [shape[axis] for shape in shapes if len(shape) >= -axis and not same_number(shape[axis], 1)]
        lengths.append(functools.reduce(common_length, own) if own else 1)
    return tuple(lengths)


def mapped(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """A function of numbers, entry by entry. Beside an array of its own size there is no code to save."""

    def compute(index: Index, *values: Any) -> Any:
        return function(*(entry_of(value, index) for value in values))

    result = computed(compute, operands, common_shape([*map(shape_of, operands)]), is_entrywise=True)
    spelled = (each for each in operands if type(each) is Array and Scalar in map(type, each.scalars()))
    if isinstance(result, Lazy) and any(same_number(each.size, result.size) for each in spelled):
        return result.spelled_out()
    return result


@dataclasses.dataclass(frozen=True, eq=False)
class Flattened(Series):
    """Every entry, in row-major order."""

    array: Lazy

    def span(self) -> Span:
        return Range(0, self.array.size, 1).span()

    def item(self, position: Any) -> Any:
        index = []
        for length in self.array.shape[:0:-1]:
            outer = integer("floor_divide", position, length)
            index.append(integer("subtract", position, integer("multiply", outer, length)))
            position = outer
        return self.array.entry([position, *reversed(index)])
