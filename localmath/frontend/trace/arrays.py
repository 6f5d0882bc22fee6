"""Small arrays and lists, with value semantics.

An array is a grid of scalars, or a window on memory: a field's element, or an item's own array for computed indices.
`owners` has a token for each Python object that a value may stand for, which is how a second name is noticed.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from localmath.dialects import limits
from localmath.dialects.scalars import stored_as
from localmath.frontend.errors import refusal
from localmath.frontend.trace.compounds import from_memory, to_memory, width_of
from localmath.frontend.trace.dispatch import DISPATCH
from localmath.frontend.trace.graph import Kept, Node, current, identity, spend
from localmath.frontend.trace.kinds import (
    FLOAT64,
    INT64,
    NARROW_FLOATS,
    Scalar,
    constants_in,
    kind_of,
    parts_in,
    promote,
    raw,
)
from localmath.frontend.trace.scalars import convert, primitive, strengthen
from localmath.frontend.trace.symbolic import Symbolic

Owners = frozenset[object]

_LONGEST_SPELLED_OUT = 256


def new_owner() -> Owners:
    return frozenset([object()])


class Maker:
    """The owner of an array that another trace could make in memory."""

    def __init__(self) -> None:
        self.remedy = Kept(current().here())


def new_maker() -> Owners:
    return frozenset([Maker()])


def ways_to_keep(array: Any) -> set[Kept]:
    """Those not yet tried."""
    return {owner.remedy for owner in array.owners if isinstance(owner, Maker)} - current().remedies


def require_length(length: int) -> None:
    if length > limits.LENGTH:
        hint = "keep large data in a field"
        raise refusal("limit", f"a tuple, list or array in a stage has at most {limits.LENGTH} entries", hint=hint)
    spend(length // 16)


class List(list):
    """A list made in notation. It is never changed: a change binds its name to a new one."""

    def __init__(self, entries: Iterable[Any] = (), owners: Owners | None = None) -> None:
        super().__init__(entries)
        self.owners = owners or new_owner()


class RecordTable(List):
    """A structured array that is captured: a list of records, which a member's name also indexes."""

    columns: dict[str, Any]


class Array(Symbolic):
    spilled = False
    """Whether it was written at a computed position on some path to here, so that a loop should keep it in memory."""

    def __init__(self, grid: np.ndarray, dtype: np.dtype, owners: Owners | None = None) -> None:
        self._grid, self.dtype, self.shape, self.owners = grid, dtype, grid.shape, owners or new_owner()

    @staticmethod
    def of(scalars: Iterable[Any], shape: Sequence[int], dtype: np.dtype, owners: Owners | None = None) -> Array:
        """From strong scalars of this type, in row-major order."""
        require_length(math.prod(shape))
        return Array(np.fromiter(scalars, object, math.prod(shape)).reshape(shape), dtype, owners)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def grid(self) -> np.ndarray:
        """Its scalars, in a NumPy array of objects."""
        return self._grid

    def scalars(self) -> list[Any]:
        spend(self.size // 16)
        return self.grid().ravel().tolist()

    def rearranged(self, arrange: Any) -> Any:
        """A view: `arrange` picks from or reorders a NumPy array of this shape."""
        grid = arrange(self._grid)
        return Array(grid, self.dtype, self.owners) if isinstance(grid, np.ndarray) and grid.ndim else _only(grid)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[position] for position in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        return DISPATCH.take(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        raise refusal("shared_value", "a symbolic array cannot be changed", hint="write `v = lm.put(v, k, x)`")

    def __repr__(self) -> str:
        return f"<symbolic {self.dtype}{list(self.shape)}>"


def _common_dtype(numbers: Any) -> np.dtype:
    """As in NumPy, a weak number counts with its 64 bits; but a constant beside a float32 is rounded to one."""
    computed = [number for number in numbers if not kind_of(number).weak or constants_in(number) is None]
    for counted in filter(None, (computed, numbers)):
        dtype = functools.reduce(np.promote_types, dict.fromkeys(strengthen(number).dtype for number in counted))
        if counted is numbers:
            return dtype
        if dtype in NARROW_FLOATS:
            return promote([dtype.type(0), *(number for number in numbers if kind_of(number).weak)]).dtype
    return FLOAT64


def from_numbers(numbers: Any, shape: tuple[int, ...], dtype: np.dtype | None = None) -> Any:
    """An array, or a strong scalar if there are no axes."""
    dtype = _common_dtype(numbers) if dtype is None else dtype
    scalars = [convert(number, dtype) for number in numbers]
    return Array.of(scalars, shape, dtype) if shape else scalars[0]


def _only(grid: Any) -> Any:
    return grid[()] if isinstance(grid, np.ndarray) else grid


class Window(Array):
    """Scalars at `positions` plus a computed `shift` below `reach`, loaded when they are used.

    `anchor` is a site of `store`, or without a store an item's array, which may be written if it is `private`.
    """

    def __init__(
        self,
        anchor: Node,
        store: Any,
        positions: np.ndarray,
        dtype: np.dtype,
        owners: Owners | None = None,
        *,
        shift: Any = None,
        reach: int = 1,
        private: bool = False,
    ) -> None:
        super().__init__(positions, dtype, owners)
        self.anchor, self.store, self.shift, self.reach, self.private = anchor, store, shift, reach, private
        self.spilled = private

    @property
    def visible(self) -> bool:
        return self.anchor.visible and (self.shift is None or self.shift.node.visible)

    def grid(self) -> np.ndarray:
        return Array.of(map(self.load, self._grid.ravel().tolist()), self.shape, self.dtype).grid()

    def rearranged(self, arrange: Any, shift: Any = None, reach: int = 1) -> Any:
        window = self.narrowed(arrange, shift, reach)
        return window if window.shape else window.load(int(window._grid))

    def narrowed(self, arrange: Any, shift: Any, reach: int) -> Window:
        if shift is not None and self.shift is not None:
            shift = primitive("add", self.shift, shift)
        return Window(
            self.anchor,
            self.store,
            np.asarray(arrange(self._grid)),
            self.dtype,
            self.owners,
            shift=self.shift if shift is None else shift,
            reach=self.reach + reach - 1,
            private=self.private,
        )

    def strides(self) -> list[int] | None:
        """The step in memory along each axis, if the positions are evenly spaced and rising."""
        differences = (np.diff(self._grid, axis=axis) for axis in range(len(self.shape)))
        steps = [(int(each.min()), int(each.max())) if each.size else (0, 0) for each in differences]
        return [low for low, _ in steps] if all(0 <= low == high for low, high in steps) else None

    def load(self, position: int) -> Any:
        dtype = stored_as(self.dtype).base
        return from_memory(self.dtype, [self._load(position + k, dtype) for k in range(width_of(self.dtype))])

    def _load(self, position: int, dtype: np.dtype) -> Any:
        if self.store is not None:
            plus = None if self.shift is None else slot(self.shift, self.reach, safe=True)
            return read(self.store, self.anchor, position, dtype, plus)
        if (values := self.anchor.args) and self.shift is None:
            return values[position]
        node = current().add("get", (self.anchor, self._slot(position)), dtype)
        if values and self.shift.node.static:
            node.static, node.data = True, (int(min(values)), int(max(values))) if self.dtype == INT64 else None
        return Scalar(node)

    def overwrite(self, scalars: Sequence[Any]) -> None:
        for position, scalar in zip(self._grid.ravel().tolist(), scalars, strict=True):
            for offset, part in enumerate(to_memory(scalar)):
                current().add("put", (self.anchor, self._slot(position + offset), raw(part)))

    def _slot(self, position: int) -> Node:
        offset = np.int64(position)
        return slot(offset if self.shift is None else primitive("add", self.shift, offset), self.anchor.data, True)


def positions_of(shape: Sequence[int], dtype: np.dtype, first: int = 0) -> np.ndarray:
    """Where each number of an array starts in memory."""
    return first + np.arange(math.prod(shape)).reshape(shape) * width_of(dtype)


def read(store: Any, site: Node, component: int, dtype: np.dtype, plus: Node | None = None) -> Scalar:
    builder = current()
    make = builder.add if store in builder.state else builder.share
    return Scalar(make("read", (site,) if plus is None else (site, plus), dtype, (store, component)))


def slot(position: Any, extent: int, safe: bool = False) -> Node:
    """A position in a small array. Unless it is known to be safe, it is checked even if nothing uses it."""
    return current().share("slot", (raw(convert(position, INT64)),), data=extent, kept=not safe)


def private_copy(array: Array) -> Window:
    """The array in memory of its own, where computed positions can be written."""
    scalars = array.scalars()
    keys = [*map(identity, map(raw, scalars))]
    usual, count = Counter(keys).most_common(1)[0] if keys else (None, 0)
    is_filled = count > _LONGEST_SPELLED_OUT
    if is_filled:
        window = filled_with(scalars[keys.index(usual)], array.shape, array.owners)
    else:
        window = _allocate(array, (), private=True)
    for position, scalar in enumerate(scalars):
        if keys[position] != usual if is_filled else not is_zero(scalar):
            window.narrowed(lambda positions, position=position: positions.flat[position], None, 1).overwrite([scalar])
    return window


def filled_with(scalar: Any, shape: tuple[int, ...], owners: Owners | None = None) -> Window:
    """An array in memory of its own, whose entries are never spelled out."""
    size, width = math.prod(shape), width_of(scalar.dtype)
    if size * width > limits.LOCAL_ARRAY:
        message, hint = f"a stage's own arrays hold at most {limits.LOCAL_ARRAY} scalars", "keep large data in a field"
        raise refusal("limit", message, actual=size * width, hint=hint)
    window = _allocate(Array(np.broadcast_to(0, shape), scalar.dtype, owners), (), private=True)

    def store(position: Scalar) -> None:
        shift = primitive("multiply", convert(position, INT64), np.int64(width))
        window.narrowed(lambda positions: positions.flat[0], shift, (size - 1) * width + 1).overwrite([scalar])

    if not is_zero(scalar):
        DISPATCH.count_up(size, store)
    return window


def is_zero(scalar: Any) -> bool:
    return type(scalar) is not Scalar and not any(scalar.tobytes())


def _allocate(array: Array, values: Sequence[Any], private: bool) -> Window:
    anchor = current().add("array", values, stored_as(array.dtype).base, array.size * width_of(array.dtype))
    return _window_on(anchor, array, private)


def _window_on(anchor: Node, array: Array, private: bool) -> Window:
    return Window(anchor, None, positions_of(array.shape, array.dtype), array.dtype, array.owners, private=private)


def table_of(values: np.ndarray, owners: Owners | None = None) -> Array:
    """A NumPy array of a stage's type. A long one is a window on constant memory, and is not spelled out."""
    if values.size <= _LONGEST_SPELLED_OUT:
        return Array.of(values.flat, values.shape, values.dtype, owners)
    if values.size > limits.TABLE:
        hint = "keep large data in a field"
        raise refusal("limit", f"a constant table has at most {limits.TABLE} entries", actual=values.size, hint=hint)
    builder, key = current(), ("table", values.dtype, values.tobytes())
    if key not in builder.root.known:
        with builder.inside(builder.root):
            scalars = values.flatten().view(stored_as(values.dtype).base)
            builder.root.known[key] = builder.add("array", list(scalars), scalars.dtype, scalars.size)
    return Window(builder.root.known[key], None, positions_of(values.shape, values.dtype), values.dtype, owners)


def shared_copy(array: Array) -> Window:
    """The array in memory that is only read. It is filled outside every loop and branch that does not make it."""
    builder, plain = current(), Array(array.grid(), array.dtype, array.owners)
    args = [raw(part) for scalar in plain.scalars() for part in parts_in(scalar)]
    scopes = [argument.scope for argument in args if type(argument) is Node and argument.scope and argument.visible]
    scope = max(scopes, key=lambda scope: scope.depth, default=builder.root)
    key = ("array", array.dtype, *map(identity, args))
    if key not in scope.known:
        with builder.inside(scope):
            constant = not any(type(argument) is Node for argument in args)
            values = [part for scalar in plain.scalars() for part in to_memory(scalar)] if constant else []
            scope.known[key] = (_allocate(plain, values, False) if constant else private_copy(plain)).anchor
    return _window_on(scope.known[key], plain, private=False)
