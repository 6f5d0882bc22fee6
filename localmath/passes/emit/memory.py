"""Sites, and the arrays that hold fields, tables and workspace."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, MemRefType, NoneAttr, StridedLayoutAttr, i8, i64
from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from localmath.dialects import plan
from localmath.dialects.law.base import LawOperation
from localmath.dialects.locations import error_at
from localmath.dialects.manifest import UNALIGNED
from localmath.dialects.scalars import constant_value, value_type
from localmath.passes.emit.builder import Builder, Index, as_index
from localmath.passes.schedule.layouts import contiguous
from localmath.sizes import (
    at_most,
    greatest,
    is_static,
    most_items,
    same,
)

I32, I64, U32, U64 = map(np.dtype, ("int32", "int64", "uint32", "uint64"))


def index_dtype(size: int) -> np.dtype:
    return I32 if most_items(size) < 2**31 else I64


def unravel(b: Builder, flat: Index, shape: Sequence[int]) -> list[Index]:
    steps = contiguous(shape, 1)
    return [
        b.rem(b.div(flat, step), extent) if axis else b.div(flat, step)
        for axis, (step, extent) in enumerate(zip(steps, shape, strict=True))
    ]


@dataclass(frozen=True)
class Site:
    """A place in a space of `shape`, held as one coordinate per axis or as one flat index."""

    shape: tuple[int, ...]
    held: tuple[Index, ...]

    @staticmethod
    def of(emit: plan.EmitOp) -> Site:
        return Site(emit.shape, tuple(map(as_index, emit.site)))

    def operands(self, b: Builder) -> list[SSAValue]:
        return [*map(b.value, self.held)]

    def coordinates(self, b: Builder) -> Sequence[Index]:
        return self.held if len(self.held) == len(self.shape) else unravel(b, self.held[0], self.shape)

    def flat(self, b: Builder) -> Index:
        flat = self.held[0]
        for coordinate, extent in zip(self.held[1:], self.shape[1:], strict=False):
            flat = b.add(b.mul(flat, extent), coordinate)
        return flat

    def extended(self, b: Builder, position: Index, extent: int) -> Site:
        """In the space with one more axis."""
        is_flat = len(self.held) < len(self.shape)
        return Site(
            (*self.shape, extent),
            (b.add(b.mul(self.held[0], extent), position),) if is_flat else (*self.held, position),
        )

    def narrow(self, b: Builder, dtype: np.dtype) -> SSAValue:
        """The flat index, computed in a type that holds it: more of those fit a vector."""
        return b.value(Site(self.shape, tuple(b.convert(x, value_type(dtype)) for x in self.held)).flat(b))


def _flat_stride(shape: Sequence[int], strides: Sequence[int]) -> int | None:
    """The one stride that walks all the axes in row-major order, if there is one."""
    axes = [k for k, n in enumerate(shape) if not at_most(n, 1)]
    unit, steps = strides[axes[-1]] if axes else 0, contiguous(shape, 1)
    is_even = all(any(same(strides[k], step * unit) for step in (steps[k], math.prod(shape[k + 1 :]))) for k in axes)
    return unit if is_even else None


def stored_type(dtype: np.dtype) -> Attribute:
    return i8 if dtype.kind == "b" else value_type(dtype)


def _dimensions(shape: Sequence[int]) -> list[int]:
    return [extent if isinstance(extent, int) else DYNAMIC_INDEX for extent in shape]


def _mixed(b: Builder, sizes: Iterable[int]) -> list[int | SSAValue]:
    return [size if isinstance(size, int) else b.value(size) for size in sizes]


def memref_type(dtype: np.dtype, shape: Sequence[int], strides: Sequence[int], aligned: bool = True) -> MemRefType:
    """`strides` count bytes."""
    aligned = aligned and all(same(stride % dtype.itemsize, 0) for stride in strides)
    steps = [stride // dtype.itemsize for stride in strides] if aligned else list(strides)
    is_plain = aligned and is_static((*shape, *steps)) and steps == contiguous(shape, 1) and all(shape)
    layout = NoneAttr() if is_plain else StridedLayoutAttr([step if isinstance(step, int) else None for step in steps])
    return MemRefType(
        stored_type(dtype), _dimensions(shape), layout, NoneAttr() if aligned else IntegerAttr(UNALIGNED, i64)
    )


def strides_of(type_: MemRefType) -> Sequence[int | None]:
    """In elements. None for one that is chosen at run time."""
    if isinstance(type_.layout, StridedLayoutAttr):
        return type_.layout.get_strides()
    return contiguous(type_.get_shape(), 1)


def buffer_of(access: memref.LoadOp | memref.StoreOp) -> SSAValue:
    """What it reaches, through a view in another shape too."""
    view = access.memref.owner
    return view.source if isinstance(view, memref.ReinterpretCastOp) else access.memref


def subview(b: Builder, memory: SSAValue, first: Index, size: int) -> SSAValue:
    """Some of the first axis. The others are static."""
    assert isinstance(whole := memory.type, MemRefType)
    shape = (size, *whole.get_shape()[1:])
    steps = whole.layout.get_strides() if isinstance(whole.layout, StridedLayoutAttr) else contiguous(shape, 1)
    type_ = MemRefType(
        whole.element_type, _dimensions(shape), StridedLayoutAttr(steps, offset=None), whole.memory_space
    )
    starts: list[Index] = [b.value(first), *[0] * (len(shape) - 1)]
    return b.insert(memref.SubviewOp.get(memory, starts, _mixed(b, shape), [1] * len(starts), type_)).result


@dataclass(frozen=True)
class Array:
    """A buffer whose first `rank` axes are a space's, and whose others run over the scalars of one member.

    It may stand for only the `picked` scalars; or, `singly`, for a space with the member's scalars as its last axis.
    """

    memory: SSAValue
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    rank: int
    aligned: bool = True
    picked: tuple[int, ...] = ()
    singly: bool = False

    @staticmethod
    def of(memory: SSAValue) -> Array:
        """Of what a `plan.memory` gives, or of a window on that."""
        op, type_ = memory.owner, memory.type
        assert isinstance(type_, MemRefType) and isinstance(memory, OpResult)
        if isinstance(op, memref.SubviewOp):
            whole, size = Array.of(op.source), as_index(op.sizes[0]) if op.sizes else type_.get_shape()[0]
            return replace(whole, memory=memory, shape=(size, *whole.shape[1:]))  # type: ignore[arg-type]
        if not isinstance(op, plan.MemoryOp):
            raise error_at(memory.op, "invalid_ir", "forms work on what a plan.memory gives")
        dtype, aligned = np.dtype(op.facts.dtypes[memory.index]), isinstance(type_.memory_space, NoneAttr)
        if op.facts.shapes:
            return Array(
                memory, dtype, op.facts.shapes[memory.index], op.facts.strides[memory.index], op.facts.rank, aligned
            )
        strides = tuple(step * (dtype.itemsize if aligned else 1) for step in strides_of(type_) if step is not None)
        op.require(len(strides) == type_.get_num_dims(), "give the `shapes` and `strides` that its types leave open")
        return Array(memory, dtype, type_.get_shape(), strides, op.facts.rank, aligned)

    @staticmethod
    def on_stack(b: Builder, dtype: np.dtype, *shape: int) -> Array:
        return Array(
            b.local(stored_type(dtype), shape=shape), dtype, shape, tuple(contiguous(shape, dtype.itemsize)), 1
        )

    @property
    def is_empty(self) -> bool:
        return same(math.prod(self.shape), 0)

    @property
    def space(self) -> tuple[int, ...]:
        return (*self.shape[: self.rank], *[math.prod(self.shape[self.rank :])] * self.singly)

    @property
    def inner(self) -> tuple[int, ...]:
        return () if self.singly else (len(self.picked),) if self.picked else self.shape[self.rank :]

    @property
    def components(self) -> int:
        return math.prod(self.inner)

    def place(self, b: Builder, site: Site | Index, component: Index = 0) -> tuple[SSAValue, list[Index]]:
        """An index is a flat one."""
        space, member = self.shape[: self.rank], self.shape[self.rank :]
        site = site if isinstance(site, Site) else Site(space, (site,))
        if self.singly:
            *held, component = site.held if len(site.held) > 1 else unravel(b, site.held[0], (1, math.prod(member)))
            site = Site(space, tuple(held))
        elif self.picked:
            assert isinstance(component, int)
            component = self.picked[component]
        inner = unravel(b, component, member)
        unit = _flat_stride(space, self.strides[: self.rank])
        if len(site.held) == self.rank or unit is None:
            return self.memory, [*site.coordinates(b), *inner]
        shape = (math.prod(space), *member)
        strides = (unit, *self.strides[self.rank :])
        type_, cast = memref_type(self.dtype, shape, strides, self.aligned), memref.ReinterpretCastOp.from_dynamic
        steps = [stride // self.dtype.itemsize for stride in strides] if self.aligned else strides
        view = b.once(("flat", self.memory), lambda: cast(self.memory, [0], _mixed(b, shape), _mixed(b, steps), type_))
        return view, [site.held[0], *inner]

    @property
    def step(self) -> int:
        """The bytes between neighbouring elements. If that is not known, they are taken to lie together."""
        stride = self.strides[self.rank - 1]
        return abs(stride) if isinstance(stride, int) else self.dtype.itemsize * self.components

    def as_stored(self) -> Array:
        """With bools as bytes, which is what an op's own load gives."""
        return replace(self, dtype=np.dtype("uint8")) if self.dtype.kind == "b" else self

    def window(self, b: Builder, first: Index, size: int) -> Array:
        """Some of a space of one axis."""
        return replace(self, memory=subview(b, self.memory, first, size), shape=(size, *self.shape[1:]))

    def load(self, b: Builder, site: Site | Index, component: Index = 0) -> SSAValue:
        if self.is_empty:  # only an item that has already failed gets here
            return b.constant(0, value_type(self.dtype))
        memory, indices = self.place(b, site, component)
        value = b.load(memory, *indices)
        return b.compare("ne", value, 0) if self.dtype.kind == "b" else value

    def load_index(self, b: Builder, site: Site | Index, component: Index = 0) -> Index:
        return b.index(self.load(b, site, component), signed=self.dtype.kind == "i")

    def store(self, b: Builder, value: Index, site: Site | Index, component: Index = 0, stream: bool = False) -> None:
        if not self.is_empty:
            memory, indices = self.place(b, site, component)
            stored = value if self.dtype.kind == "f" else b.convert(value, stored_type(self.dtype))
            op = b.store(stored, memory, *indices)
            if stream:
                op.nontemporal = IntegerAttr.from_bool(True)

    def prefetch(self, b: Builder, site: Site | Index, component: Index = 0) -> None:
        """A flat index may be -1, for nowhere. As coordinates it would overflow the address."""
        if not self.is_empty:
            held = site.held if isinstance(site, Site) else (site,)
            is_split = self.singly or _flat_stride(self.shape[: self.rank], self.strides[: self.rank]) is None
            if len(held) < len(self.space) and is_split:
                site = b.max(held[0], 0)
            memory, indices = self.place(b, site, component)
            b.insert(plan.PrefetchOp(memory, [b.value(index) for index in indices]))

    def update(self, b: Builder, kind: str, value: Index, site: Site | Index, component: Index = 0) -> None:
        """Atomically."""
        if not self.is_empty:
            memory, indices = self.place(b, site, component)
            operand = b.value(value) if self.dtype.kind == "f" else b.convert(value, stored_type(self.dtype))
            b.atomic(kind, operand, memory, *indices)


@dataclass(frozen=True)
class Elements:
    """An element at each site of a space, as one array for each member."""

    arrays: tuple[Array, ...]

    @staticmethod
    def of(memories: Iterable[SSAValue]) -> Elements:
        return Elements(tuple(map(Array.of, memories)))

    def narrowed(self, op: LawOperation, only: Sequence[int], singly: bool) -> Elements:
        """To some components, as the facts of a port or a fold give them."""
        scalars, arrays = self.scalars, []
        op.require([*only] == sorted({*only} & {*range(len(scalars))}), "`only` lists components, in rising order")
        for array, run in itertools.groupby((scalars[k] for k in only), key=lambda scalar: scalar[0]):
            picked = tuple(component for _, component in run)
            arrays.append(replace(array, picked=picked if len(picked) < array.components else (), singly=singly))
        op.require(not singly or (len(arrays) == 1 and not arrays[0].picked), "`singly` takes one whole member")
        return Elements(tuple(arrays)) if only else self

    @property
    def part(self) -> dict[str, Any]:
        """The facts that narrow its `memories` to it."""
        only, first = list[int](), 0
        for array in self.arrays:
            size = math.prod(array.shape[array.rank :])
            only += (first + k for k in array.picked or range(size))
            first += size
        singly = any(array.singly for array in self.arrays)
        return {"only": tuple(only) if singly or len(only) < first else (), "singly": singly}

    @property
    def memories(self) -> list[SSAValue]:
        return [array.memory for array in self.arrays]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.arrays[0].space

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtypes(self) -> list[np.dtype]:
        return [array.dtype for array, _ in self.scalars]

    @property
    def types(self) -> list[Attribute]:
        return [*map(value_type, self.dtypes)]

    @property
    def itemsize(self) -> int:
        return sum(array.dtype.itemsize * array.components for array in self.arrays)

    @property
    def per_line(self) -> int:
        """Neighbouring elements in a cache line."""
        return max(1, 64 // max(1, *(array.step for array in self.arrays)))

    @property
    def scalars(self) -> list[tuple[Array, int]]:
        return [(array, component) for array in self.arrays for component in range(array.components)]

    def window(self, b: Builder, first: Index, size: int) -> Elements:
        return Elements(tuple(array.window(b, first, size) for array in self.arrays))

    def read(self, b: Builder, site: Site | Index, component: int = 0, slot: Index = 0) -> SSAValue:
        for array in self.arrays:
            if component < array.components:
                break
            component -= array.components
        return array.load(b, site, b.add(component, slot))

    def load(self, b: Builder, site: Site | Index) -> list[SSAValue]:
        return [array.load(b, site, component) for array, component in self.scalars]

    def store(self, b: Builder, values: Sequence[Index], site: Site | Index, stream: bool = False) -> None:
        for (array, component), value in zip(self.scalars, values, strict=True):
            array.store(b, value, site, component, stream)

    def prefetch(self, b: Builder, site: Site | Index) -> None:
        """Of scalars that lie together, the first, and the last if it may be in the next line."""
        scalars, first = self.scalars, self.arrays[0]
        step = first.step
        if step >= sum(array.dtype.itemsize for array, _ in scalars) > first.dtype.itemsize:
            scalars = scalars[:1] if 64 % step == 0 else [scalars[0], scalars[-1]]
        for array, component in scalars[:32]:
            array.prefetch(b, site, component)


@dataclass(frozen=True)
class Access:
    """A load or a store of a `plan.memory`: the indices of its site, which may be one flat one, and of its scalar."""

    memory: plan.MemoryOp
    member: int
    site: tuple[SSAValue, ...]
    inner: tuple[SSAValue, ...]

    @staticmethod
    def of(op: Operation) -> Access | None:
        if not isinstance(op, memref.LoadOp | memref.StoreOp):
            return None
        array = buffer_of(op)
        if not isinstance(array, OpResult) or not isinstance(array.op, plan.MemoryOp):
            return None
        rank = array.op.facts.rank if array is op.memref else 1
        return Access(array.op, array.index, tuple(op.indices[:rank]), tuple(op.indices[rank:]))

    @property
    def elements(self) -> Elements:
        return Elements.of(self.memory.arrays)

    @property
    def is_fixed(self) -> bool:
        """Whether it takes the same scalar of an element for every item."""
        return all(isinstance(as_index(index), int) for index in self.inner)

    @property
    def component(self) -> int:
        """Of one that is fixed."""
        array = Array.of(self.memory.arrays[self.member])
        steps = contiguous(array.shape[array.rank :], 1)
        return sum(step * int(constant_value(index) or 0) for step, index in zip(steps, self.inner, strict=True))

    def is_at(self, item: Sequence[SSAValue], shape: tuple[int, ...]) -> bool:
        """Whether the site is that of an item of a space, so that it is in range for every item."""
        space = self.elements.shape
        if len(self.site) > 1:
            return self.site == tuple(item) and same(space, shape)
        return same(*(greatest(math.prod(each), 1) for each in (space, shape))) and _is_flat(self.site[0], item, shape)


def load_within(b: Builder, load: Operation, operands: Sequence[SSAValue]) -> SSAValue:
    """A copy of a load that may be out of range, and then takes index 0."""
    if access := Access.of(load):
        array = Array.of(access.memory.arrays[access.member])
        space = array.shape[: array.rank]
        extents = (*(space if len(access.site) == array.rank else [math.prod(space)]), *array.shape[array.rank :])
    else:
        assert isinstance(type_ := load.operands[0].type, MemRefType)
        extents = type_.get_shape()
    indices = zip(operands[1:], extents, strict=True)
    return b.load(operands[0], *(b.select(b.below(index, extent), index, 0) for index, extent in indices))


def _is_flat(index: SSAValue, coordinates: Sequence[SSAValue], shape: Sequence[int]) -> bool:
    """As `Site.flat` builds it."""
    if len(coordinates) == 1:
        return index is coordinates[0]
    if not isinstance(total := index.owner, arith.AddiOp) or total.rhs is not coordinates[-1]:
        return False
    if isinstance(rows := total.lhs.owner, arith.MuliOp) and same(as_index(rows.rhs), shape[-1]):
        return _is_flat(rows.lhs, coordinates[:-1], shape[:-1])
    return False
