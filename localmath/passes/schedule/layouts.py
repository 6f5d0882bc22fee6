"""How the storage that a plan owns lies in memory."""

import math
from collections.abc import Sequence

from xdsl.dialects.builtin import ModuleOp

from localmath.dialects import law
from localmath.dialects.facts import fact, set_fact
from localmath.passes.analysis.sites import site_of
from localmath.passes.schedule.options import Options

PAGE = 4096
SKEW = 17 * 64
"""Streams that start this far apart in a page fall into different sets of every cache."""


def contiguous(shape: Sequence[int], itemsize: int) -> list[int]:
    return [itemsize * math.prod(max(extent, 1) for extent in shape[axis + 1 :]) for axis in range(len(shape))]


def planes(shape: Sequence[int], member: law.Member) -> list[int]:
    """The strides of one plane per component."""
    size = max(math.prod(shape), 1) * member.dtype.itemsize
    plane = -(-size // PAGE) * PAGE + SKEW if size >= PAGE else size
    return contiguous(shape, member.dtype.itemsize) + contiguous(member.shape, plane)


def choose(module: ModuleOp, options: Options) -> None:
    for store in module.ops:
        if isinstance(store, law.Store):
            storage = fact(store, "storage", {})
            borrowed = isinstance(store, law.FieldOp) and storage.get("kind", "borrowed") == "borrowed"
            members = law.members(store.dtype)
            together = [contiguous((*store.shape, *member.shape), member.dtype.itemsize) for member in members]
            if borrowed:
                kind, strides = "borrowed", storage.get("strides", together)
            elif any(member.shape for member in members) and (options.on_gpu or _is_streamed(store)):
                kind, strides = "planes", [planes(store.shape, member) for member in members]
            else:
                kind, strides = "contiguous", together
            set_fact(store, "layout", {"kind": kind, "strides": strides})


def _is_streamed(store: law.Store) -> bool:
    """Whether items visit it in order, a few components each: then a vector spans items, not an element."""
    accesses: list[law.ReadOp | law.PublishOp] = []
    for use in store.handle.uses:
        op = use.operation
        accesses += op.publishes if isinstance(op, law.Port) else [op] if isinstance(op, law.ReadOp) else []
    if any(isinstance(op, law.ReadOp) and op.slot for op in accesses) or len(law.components(store.dtype)) > 32:
        return False
    return all(site_of(op) is not None for op in accesses)
