"""A prepared plan's fields, collections and tables: where they lie, and copying them in and out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from localmath.dialects import law as ops
from localmath.dialects.manifest import Buffer, Manifest
from localmath.frontend import Collection, Descriptor, Field, Relation
from localmath.frontend.errors import refusal
from localmath.runtime.background import Span
from localmath.runtime.binding.bind import Bound, descriptor_for, name_in
from localmath.runtime.binding.contents import Contents, columns_of
from localmath.runtime.binding.kinds import Binding, Part
from localmath.runtime.binding.lowered import require_fit
from localmath.runtime.binding.rows import all_values
from localmath.runtime.engine import Backend
from localmath.runtime.memory.arrays import HOST, LEGACY_STREAM, Array, contiguous_strides, span_of
from localmath.runtime.memory.loans import Loan


@dataclass(eq=False)
class Held:
    """One descriptor's storage. `arrays` are the engine's; `originals` are host tables that those mirror.

    `descriptor` has the extents' values in its shapes.
    """

    descriptor: Descriptor
    name: str
    binding: Binding
    arrays: dict[Part, Array]
    originals: dict[Part, Array]
    mirrored_generation: int | None = None
    exposed: Any = None

    @property
    def slot(self) -> int:
        return (self.binding.facts or {})["slot"]


def place(engine: Backend, dtype: Any, shape: Sequence[int], strides: Sequence[int] = (), offset: int = 0) -> Array:
    """Zeroed storage, with room for one element even if the shape has none."""
    dtype = np.dtype(dtype)
    strides = strides or contiguous_strides(shape, dtype.itemsize)
    low, high = span_of([max(extent, 1) for extent in shape], strides, dtype.itemsize)
    return engine.allocate(offset + high - low).view(offset - low, dtype, shape, strides)


class Storage:
    """`buffers` has the array of each field, collection and table buffer, by its position in the manifest."""

    def __init__(self, bound: Bound, engine: Backend, manifest: Manifest) -> None:
        bound.require_intact()
        self.law, self.engine, self.manifest = bound.law, engine, manifest
        self.extents = bound.extents
        self._used = set(bound.used)
        wanted = {(buffer.owner, buffer.part): buffer for buffer in manifest.buffers}
        self.held = {
            descriptor: self._hold(descriptor, bound.bindings[descriptor], wanted) for descriptor in bound.bindings
        }
        self.mirrors = [held for held in self.held.values() if held.originals]
        declared = set(self.law.descriptors.values())
        self.loans = [loan for key, held in self.held.items() if key in declared for loan in held.binding.loans]
        self._lenders: Iterable[int] = ()
        self.buffers = {
            position: self._array_for(buffer)
            for position, buffer in enumerate(manifest.buffers)
            if buffer.role in ("field", "collection", "table")
        }

    def _hold(self, descriptor: Descriptor, binding: Binding, wanted: Mapping[Any, Buffer]) -> Held:
        name = name_in(self.law, descriptor)
        used = name in self._used and self.law.descriptors[name] is descriptor
        sized = binding.sized or descriptor
        held = Held(sized, name, replace(binding, initial={}, piece=None), {}, {})
        initial = all_values(binding, name)
        for part, array in binding.borrowed.items():
            if not array.size or self.engine.check(array) or (not used and array.device == HOST):
                held.arrays[part] = array
            elif (
                isinstance(descriptor, Relation)
                and binding.borrowed.get("generation", array).device == HOST == array.device
            ):
                held.originals[part] = array
                held.arrays[part] = place(self.engine, array.dtype, array.shape, array.strides)
            else:
                hint = "move the array to the backend's device, or bind `lm.allocate(values)` for a copy"
                devices = {"expected": str(self.engine.device), "actual": str(array.device)}
                raise refusal("storage", f"the array of {name} is on another device", **devices, hint=hint)
        for part, (dtype, shape) in _owned_parts(sized, binding).items():
            buffer = wanted.get((name, part)) if used else None
            layout = (buffer.strides, buffer.offset) if buffer else ()
            array = held.arrays[part] = place(self.engine, dtype, shape, *layout)
            if buffer and part in initial:
                rank = len(sized.space.extents) if isinstance(sized, Field) else 1
                self.engine.spread(array.head(len(initial[part])), rank, self.manifest.threads)
        self.write(held, initial)
        return held

    def _array_for(self, buffer: Buffer) -> Array:
        held = self.held.get(self.law.descriptors.get(buffer.owner))  # type: ignore[arg-type]
        array = held.arrays.get(buffer.part) if held and buffer.owner in self._used else None  # type: ignore[arg-type]
        if held and array is not None and self.law.is_lowered:
            require_fit(buffer, array, buffer.part in held.binding.borrowed)
        if array is not None and array.size:
            return array
        return place(self.engine, buffer.dtype, buffer.shape, buffer.strides, buffer.offset)

    def find(self, key: object) -> Held:
        descriptor = descriptor_for(self.law, key)
        if descriptor not in self.held:
            raise refusal("missing_binding", f"{descriptor.label} is not bound in this plan")
        held = self.held[descriptor]
        if held.binding.kind == "temporary":
            hint = "bind it to `lm.allocate()` to keep its values"
            raise refusal("storage", f"{held.name} is a temporary, so its values are not kept", hint=hint)
        return held

    @property
    def is_reachable(self) -> bool:
        """Whether the caller can reach any of it without asking, since it is borrowed or has been viewed."""
        return any(held.binding.borrowed or held.exposed is not None for held in self.held.values())

    def reachable(self) -> list[Span]:
        return [
            array.span
            for held in self.held.values()
            for array in (held.binding.borrowed if held.exposed is None else held.arrays).values()
        ]

    def acquire(self) -> None:
        """Before the law's code runs: what it borrows is still there, and its owners' work comes first."""
        if self.loans:
            self._lenders = self._renew(self.loans)
        self._refresh_mirrors()

    def release(self) -> None:
        """Once the code is queued: whatever the owners do next comes behind it."""
        for stream in self._lenders:
            self.engine.order(self.engine.stream, stream)

    def _renew(self, loans: Iterable[Loan]) -> list[int]:
        """Gives the owners' streams other than the plan's, which now waits for them."""
        own = self.engine.stream
        others: list[int] = []
        for loan in loans:
            if (stream := loan.renew(own)) is not None and (stream := stream or LEGACY_STREAM) not in (own, *others):
                self.engine.order(stream, own)
                others.append(stream)
        return others

    def _refresh_mirrors(self) -> None:
        """Copy to the device each mutable relation whose tables are on the host and whose generation has changed."""
        for held in self.mirrors:
            generation = held.originals.get("generation")
            current = None if generation is None else int(generation.on_host()[held.slot])
            if current is None or current != held.mirrored_generation:
                for part, original in held.originals.items():
                    self.engine.upload(held.arrays[part], original.on_host())
                held.mirrored_generation = current

    def write(self, held: Held, values: Mapping[Part, np.ndarray]) -> None:
        """Each of the values replaces the first rows of its part."""
        self._renew(held.binding.loans)
        targets = {part: held.originals.get(part, held.arrays[part]) for part in values}
        if not all(array.writable for array in targets.values()):
            raise refusal("storage", f"the array of {held.name} is read-only", hint="bind a writable array")
        for part, array in targets.items():
            if values[part].size and array.device == HOST != self.engine.device:
                np.copyto(array.on_host(), values[part])
            elif values[part].size:
                self.engine.upload(array.head(len(values[part])), values[part])

    def read(self, held: Held, part: Part, rows: int | None = None) -> np.ndarray:
        array = held.originals.get(part, held.arrays[part])
        self._renew([array.loan] if array.loan else [])
        array = array if rows is None else array.head(rows)
        if not array.size:
            return np.zeros(array.shape, array.dtype)
        return array.on_host().copy() if array.device == HOST != self.engine.device else self.engine.download(array)

    def copy(self, held: Held) -> Any:
        """A host copy."""
        descriptor = held.descriptor
        if isinstance(descriptor, Field):
            values = joined(descriptor.dtype, descriptor.space.extents, functools.partial(self.read, held))
            return values.reshape(descriptor.space.shape + descriptor.dtype.shape)
        if isinstance(descriptor, Collection):
            count = int(self.read(held, "count")[0])
            records = joined(descriptor.dtype, (count,), lambda number: self.read(held, number, count))
            sources = [self.read(held, part, count) for part in ("source_item", "source_lane") if descriptor.provenance]
            keys, columns = held.binding.keys, list(held.binding.keys.columns)
            by = joined(keys.element, (count,), lambda k: self.read(held, columns[k], count)) if columns else None
            return replace(Contents(count, records, self.read(held, "starts"), *sources), by=by)
        return _tables({part: self.read(held, part) for part in held.arrays if part != "generation"})

    def expose(self, held: Held) -> Any:
        """The storage itself, and the same object each time."""
        if held.binding.kind == "borrowed":
            return held.binding.source
        if held.exposed is None:
            held.exposed = self._views(held)
        return held.exposed

    def _views(self, held: Held) -> Any:
        descriptor, arrays, expose = held.descriptor, held.arrays, self.engine.expose
        if isinstance(descriptor, Field):
            unlisted = len(descriptor.space.extents) - len(descriptor.space.shape)
            views = [
                array.view(0, array.dtype, array.shape[unlisted:], array.strides[unlisted:])
                for array in arrays.values()
            ]
            return _nested(descriptor.dtype, views, expose)
        if isinstance(descriptor, Collection):
            # Generated code trusts a collection's count and starts, so they change only through `set`.
            read_only = {
                part: replace(array, writable=False) for part, array in arrays.items() if isinstance(part, str)
            }
            members = [array for part, array in arrays.items() if isinstance(part, int)]
            keys = held.binding.keys
            by = _nested(keys.element, [read_only.pop(part) for part in keys.columns], expose) if keys.dtypes else None
            named = {part: expose(array) for part, array in read_only.items()}
            return Contents(records=_nested(descriptor.dtype, members, expose), by=by, **named)
        mutable = "generation" in arrays
        return _tables({part: expose(replace(array, writable=mutable)) for part, array in arrays.items()})


def _owned_parts(descriptor: Descriptor, binding: Binding) -> dict[Part, tuple[np.dtype, tuple[int, ...]]]:
    if isinstance(descriptor, Collection):
        groups = 1 if descriptor.groups is None else descriptor.groups.size
        return columns_of(descriptor.dtype, descriptor.capacity, groups, descriptor.provenance, binding.keys)
    if isinstance(descriptor, Field) and binding.kind == "owned":
        members = enumerate(ops.members(descriptor.dtype))
        return {number: (member.dtype, descriptor.space.extents + member.shape) for number, member in members}
    return {part: (table.dtype, table.shape) for part, table in binding.initial.items()}


def joined(element: np.dtype, shape: tuple[int, ...], read: Callable[[int], np.ndarray]) -> np.ndarray:
    """The members as one array, which is structured if the element is a record."""

    def numbers(number: int, dtype: np.dtype) -> np.ndarray:
        return np.ascontiguousarray(read(number)).view(dtype)[..., 0] if dtype.kind == "c" else read(number).view(dtype)

    if element.base.names is None:
        return numbers(0, element.base)
    whole = np.zeros(shape, element)
    for number, member in enumerate(ops.members(element)):
        functools.reduce(lambda array, key: array[key], member.path, whole)[...] = numbers(number, member.number)
    return whole


def _nested(element: np.dtype, views: list[Array], expose: Callable[[Array], Any]) -> Any:
    """The members as one array, or as a dict for each record."""
    if element.base.names is None:
        view = views.pop(0)
        rank = len(view.shape) - (element.base.kind == "c")
        return expose(view.view(0, element.base, view.shape[:rank], view.strides[:rank]))
    return {key: _nested(element.base[key], views, expose) for key in element.base.names}


def _tables(tables: dict[Part, Any]) -> Any:
    return tables["endpoints"] if len(tables) == 1 else tables
