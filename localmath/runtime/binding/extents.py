"""The values of a law's extents, from the shapes of what is bound to it."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from localmath import sizes
from localmath.dialects import limits
from localmath.dialects.law import sizes_in
from localmath.frontend import BoundaryRelation, Collection, Descriptor, Extent, Field, FixedRelation, Law, Space
from localmath.frontend.descriptors.extents import plain, shown
from localmath.frontend.errors import brief, refusal
from localmath.passes.specialize import require_valid
from localmath.runtime.binding.conversion import by_member, host_array, require_members
from localmath.runtime.binding.kinds import Allocation, MutableRelationStorage, Rows, Temporary
from localmath.runtime.binding.tables import tables_in
from localmath.runtime.memory.borrow import borrowed, is_array

Sized = TypeVar("Sized", bound=Descriptor)


class _Sizes:
    """What is worked out once for a law: the ops whose sizes need checking, and sizes in the module's names."""

    def __init__(self, law: Law) -> None:
        walk = (op for op in law.interface.walk() if op.name != "law.extent") if law.extents else ()
        self.ops = [op for op in walk if not sizes.is_static(sizes_in(op))]
        self._names = {str(extent): sizes.symbol(name) for name, extent in law.extents.items()}
        self._known: dict[object, int] = {}

    def named(self, size: int) -> int:
        if not isinstance(size, sizes.Size):
            return size
        if size.terms not in self._known:
            self._known[size.terms] = sizes.substituted(plain(size), self._names)
        return self._known[size.terms]


_sizes: weakref.WeakKeyDictionary[Law, _Sizes] = weakref.WeakKeyDictionary()


class Equation(NamedTuple):
    size: int
    value: int
    source: str


def solve(equations: Sequence[Equation], values: dict[str, int]) -> None:
    """Add to `values` each symbol that an equation gives once the others in it are known. Refuses a disagreement."""
    sources: dict[str, str] = {}
    pending = list(equations)
    while pending:
        before = len(pending), len(values)
        pending = [equation for equation in pending if not _settle(equation, values, sources)]
        if before == (len(pending), len(values)):
            return


def _settle(equation: Equation, values: dict[str, int], sources: dict[str, str]) -> bool:
    rest = sizes.substituted(equation.size, values)
    if isinstance(rest, sizes.Size):
        (atoms, factor), constant = rest.terms[0], dict(rest.terms).get((), 0)
        if len(atoms) > 1 or atoms[0].kind or len(rest.terms) > 1 + bool(constant):
            return False
        value, left = divmod(equation.value - constant, factor)
        if not left and (value >= 0 or atoms[0].text.startswith(sizes.STRIDE)):
            values[atoms[0].text], sources[atoms[0].text] = value, equation.source
            return True
    elif rest == equation.value:
        return True
    known = [name for name in sizes.symbols_in([equation.size]) if name in sources]
    reasons = "".join(f", but {sources[name]}, so {shown(sizes.symbol(name))!r} = {values[name]}" for name in known)
    message = f"{equation.source}, so {shown(equation.size)!r} = {equation.value}"
    raise refusal("binding", message + (reasons or ", which no extent's value gives"))


class Extents:
    """`values` has each extent by its name in the law's module."""

    def __init__(self, law: Law, bindings: Mapping[Descriptor, tuple[str, Any]], given: Any) -> None:
        """Each binding comes with its name."""
        known = _sizes.get(law) or _sizes.setdefault(law, _Sizes(law))
        self._law, self._named = law, known.named
        self.values: dict[str, int] = {}
        equations = list(self._given({} if given is None else given))
        needed = {name: "the law" for name in law.extents}
        for descriptor, (name, value) in bindings.items():
            if not sizes.is_static(own := _sizes_of(descriptor)):
                needed |= dict.fromkeys(sizes.symbols_in(map(self._named, own)), name)
                equations += _observed(descriptor, value, name)
        solve([equation._replace(size=self._named(equation.size)) for equation in equations], self.values)
        for symbol, user in needed.items():
            if symbol not in self.values:
                hint = (
                    f"bind an array with this extent, or give it: `{symbol}=5` in a call, "
                    f'`extents={{"{symbol}": 5}}` to `lm.prepare`, or `--extent {symbol}=5` in a command'
                )
                message = f"nothing gives a value to the extent {shown(sizes.symbol(symbol))!r}, which {user} needs"
                raise refusal("binding", message, hint=hint)
        for op in known.ops:
            require_valid(op, self.values)

    def _given(self, given: Any) -> Iterator[Equation]:
        if not isinstance(given, Mapping):
            raise refusal("option", "`extents` is not a mapping", expected="{extent: integer}", actual=brief(given))
        for key, value in given.items():
            extent = self._law.extents.get(key) if isinstance(key, str) else key
            if not isinstance(extent, Extent):
                hint = "a key of `extents` is an lm.Extent, or the name of one in the law"
                names = list(self._law.extents)
                raise refusal("binding", f"the law has no extent {brief(key)}", expected=names, hint=hint)
            if isinstance(value, bool) or not isinstance(value, int | np.integer) or not 0 <= value <= limits.ITEMS:
                facts = {"expected": f"an integer in 0..{limits.ITEMS}", "actual": brief(value)}
                raise refusal("binding", f"this is no value for the extent {brief(key)}", hint="give its size", **facts)
            yield Equation(extent, int(value), f"{key if isinstance(key, str) else brief(key)} is given as {value}")

    def _of(self, size: int) -> int:
        return sizes.evaluate(self._named(size), self.values)

    def sized(self, descriptor: Sized) -> Sized:
        """A static stand-in, which has the shapes of its storage. It cannot be used in a law."""
        if sizes.is_static(_sizes_of(descriptor)):
            return descriptor
        twin = object.__new__(type(descriptor))
        twin._set(**vars(descriptor))
        for name, part in vars(descriptor).items():
            if isinstance(part, Space):
                twin._set(**{name: Space(tuple(map(self._of, part.shape)), part.tag, name=part.name)})
        if isinstance(descriptor, Collection):
            twin._set(capacity=Space(self._of(descriptor.capacity)).size)
        return twin


def _sizes_of(descriptor: Descriptor) -> list[int]:
    found = [size for part in vars(descriptor).values() if isinstance(part, Space) for size in part.extents]
    return [*found, descriptor.capacity] if isinstance(descriptor, Collection) else found


def _observed(descriptor: Descriptor, value: Any, name: str) -> Iterator[Equation]:
    if isinstance(value, Rows | Temporary) and isinstance(descriptor, Field | FixedRelation):
        return
    if isinstance(descriptor, Field):
        yield from _of_field(descriptor, value, name)
    elif isinstance(descriptor, FixedRelation | BoundaryRelation):
        tables = tables_in(descriptor, value.storage if isinstance(value, MutableRelationStorage) else value, name)
        table = tables["endpoints"]
        while isinstance(table, Allocation):
            table = table.values
        yield from _of_table(descriptor, _shape_of(table, name), name)


def _of_field(field: Field, value: Any, name: str) -> Iterator[Equation]:
    is_copied, extents = isinstance(value, Allocation), field.space.extents
    if is_copied and value.values is None:
        return
    for what, shape, inner in _member_shapes(value.values if is_copied else value, field.dtype, (), name, is_copied):
        if len(shape) == len(extents) + len(inner) or (is_copied and shape == (0,) and len(extents) == 1):
            yield from _axes(extents, shape, f"{what} has the shape {shape}")
        elif not is_copied or shape not in ((), (0,), inner):
            expected = (*field.space.shape, *inner)
            raise refusal("storage", f"the array of {what} has the wrong shape", expected=expected, actual=shape)


def _member_shapes(
    value: Any, element: np.dtype, inner: tuple[int, ...], name: str, is_copied: bool
) -> Iterator[tuple[str, tuple[int, ...], tuple[int, ...]]]:
    """Each array's name, its shape, and the axes of it that lie inside an element."""
    inner, names = inner + element.shape, element.base.names
    if names is None or not (is_copied or isinstance(value, Mapping)):
        yield name, _shape_of(value, name) if is_copied else borrowed(value, name).shape, inner
        return
    parts = by_member(value, names, name)
    require_members(list(parts), names, name)
    for key in names:
        yield from _member_shapes(parts[key], element.base[key], inner, f"{name}.{key}", is_copied)


def _shape_of(values: Any, name: str) -> tuple[int, ...]:
    """Without a copy from a device."""
    shape = getattr(values, "shape", None) if is_array(values) else None
    return tuple(map(int, host_array(values, name).shape if shape is None else shape))


def _of_table(relation: FixedRelation | BoundaryRelation, shape: tuple[int, ...], name: str) -> Iterator[Equation]:
    """Its rows are flat, or have the axes of their space."""
    extents, lanes = relation.domain.extents, relation.degree
    if isinstance(relation, BoundaryRelation):
        extents, lanes = tuple(map(sum, zip(relation.codomain.extents, relation.lower, relation.upper, strict=True))), 1
    has_lanes = len(shape) > 1 and (lanes > 1 or (shape[-1] == 1 and len(shape) != len(extents)) or shape[1:] == (1,))
    rows, source = shape[:-1] if has_lanes else shape, f"the table of {name} has the shape {shape}"
    if len(rows) not in (1, len(extents)) or (lanes > 1 and shape != (0,) and shape[1:][-1:] != (lanes,)):
        expected = (shown(math.prod(extents)), lanes)
        raise refusal("storage", f"the table of {name} has the wrong shape", expected=expected, actual=shape)
    yield from _axes([math.prod(extents)] if len(rows) == 1 else extents, rows, source)


def _axes(extents: Sequence[int], shape: Sequence[int], source: str) -> Iterator[Equation]:
    """A static axis is checked with the rest of the storage."""
    pairs = zip(extents, shape, strict=False)
    return (Equation(size, value, source) for size, value in pairs if isinstance(size, sizes.Size))
