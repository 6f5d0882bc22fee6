"""How the storage that a plan owns lies in memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from localmath.dialects import law
from localmath.dialects.facts import fact
from localmath.dialects.law import Options
from localmath.dialects.law.schedules import LayoutKind, recorded
from localmath.passes.analysis.sites import site_of
from localmath.sizes import (
    at_most,
    greatest,
)

PAGE = 4096
SKEW = 17 * 64
"""Streams that start this far apart in a page fall into different sets of every cache."""


def contiguous(shape: Sequence[int], itemsize: int) -> list[int]:
    return [itemsize * math.prod(greatest(extent, 1) for extent in shape[axis + 1 :]) for axis in range(len(shape))]


def planes(shape: Sequence[int], member: law.Member) -> list[int]:
    """The strides of one plane per component. Complex numbers stay whole, so that they can be viewed as such."""
    if member.number.kind == "c":
        return contiguous((*shape, *member.shape), member.dtype.itemsize)
    size = greatest(math.prod(shape), 1) * member.dtype.itemsize
    plane = -(-size // PAGE) * PAGE + SKEW if not at_most(size + 1, PAGE) else size
    return contiguous(shape, member.dtype.itemsize) + contiguous(member.shape, plane)


@dataclass(frozen=True)
class Layout:
    """`strides` count bytes, and have a list for each member: the store's axes, and then the member's."""

    kind: str
    strides: list[list[int]]


def layout_of(store: law.Store) -> Layout:
    chosen = recorded(store, "layout", law.LayoutAttr)
    kind = "borrowed" if is_borrowed(store) else chosen.kind if chosen else "contiguous"
    given = law.storage_of(store, {}).get("strides") if kind == "borrowed" else None
    return Layout(kind, given or strides_of(store, kind))


def strides_of(store: law.Store, kind: str) -> list[list[int]]:
    members = law.members(store.dtype)
    if kind == "planes":
        return [planes(store.shape, member) for member in members]
    return [contiguous((*store.shape, *member.shape), member.dtype.itemsize) for member in members]


def is_borrowed(store: law.Store) -> bool:
    return isinstance(store, law.FieldOp) and fact(store, "storage", {}).get("kind", "borrowed") == "borrowed"


def choose(store: law.Store, options: Options) -> LayoutKind:
    if pinned := law.pin_of(store).layout:
        return LayoutKind(pinned)
    if is_borrowed(store):
        return LayoutKind("borrowed")
    has_components = any(member.shape and member.number.kind != "c" for member in law.members(store.dtype))
    return LayoutKind("planes" if has_components and (options.on_gpu or _is_streamed(store)) else "contiguous")


def _is_streamed(store: law.Store) -> bool:
    """Whether items visit it in order, a few components each: then a vector spans items, not an element."""
    accesses: list[law.ReadOp | law.PublishOp] = []
    for use in store.handle.uses:
        op = use.operation
        accesses += op.publishes if isinstance(op, law.Port) else [op] if isinstance(op, law.ReadOp) else []
    if any(isinstance(use.operation, law.TourOp) for use in store.handle.uses):  # it takes them in any order
        return False
    if any(isinstance(op, law.ReadOp) and op.slot for op in accesses) or len(law.components(store.dtype)) > 32:
        return False
    return all(site_of(op) is not None or _is_in_a_layer(op) for op in accesses)


def _is_in_a_layer(op: law.ReadOp | law.PublishOp) -> bool:
    """As in `history[t, i]`."""
    at = op.site and op.site.owner
    return isinstance(at, law.AtOp) and tuple(at.coordinates[1:]) == law.stage_of(op).binders
