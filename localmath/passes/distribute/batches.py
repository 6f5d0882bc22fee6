"""Deep halos. A repeat of stencils exchanges once for many rounds, which law-schedule can then tile in time."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from localmath.dialects import law
from localmath.dialects.facts import fact
from localmath.passes.analysis import writes
from localmath.passes.analysis.dependencies import can_fail
from localmath.passes.analysis.usage import usage
from localmath.passes.distribute.accesses import Items, Shape, Work
from localmath.passes.distribute.parts import Block
from localmath.passes.distribute.writing import Declarations, Writer, place

MOST_ROUNDS = 64
_FEWEST_ROUNDS = 4
_BLOCK_TO_HALO = 32
"""A halo is at most this fraction of its block, which bounds the work that two ranks both do."""


@dataclass(frozen=True)
class Batch:
    """Each round spoils the outermost ghosts, so `fields` need as many as all the rounds reach."""

    items: Items
    fields: Sequence[law.FieldOp]


def batch(
    repeat: law.RepeatOp,
    works: Mapping[law.StageOp, Work],
    blocks: Mapping[Shape, Block],
    declarations: Declarations,
    depth: int,
    cache: int,
) -> dict[law.RepeatOp, Batch]:
    """Cuts a repeat into batches of at most `depth` rounds. With 0 it does so if a rank's fields exceed the cache."""
    inside = [works[step] for step in repeat.body.ops if isinstance(step, law.StageOp) and step in works]
    if repeat.until or repeat.index or not inside or len(inside) < len(repeat.body.ops):
        return {}
    if not all(_is_stencil(work, inside[0].items.shape) for work in inside):
        return {}
    shape = inside[0].items.shape
    block, axes = blocks[shape], range(len(shape))
    sites = [[path.start for _, path in work.reads] for work in inside]
    reach = [sum(max((abs(site.offsets[k]) for site in read), default=0) for read in sites) for k in axes]
    periodic = tuple(any(site.axes[k].wraps for read in sites for site in read) for k in axes)
    cut = [k for k in axes if block.slabs[k] > 1 and reach[k]]
    if not cut or any(work.items.box[k] != (0, shape[k]) for work in inside for k in axes if periodic[k]):
        return {}
    if not depth:
        stores: list[law.Store] = [store for work in inside for store in {*(store for store, _ in work.reads)}]
        stores += [port.store for work in inside for port in law.ports_of(work.stage)]
        fits = sum(store.size * store.dtype.itemsize for store in stores) <= math.prod(block.slabs) * cache // 2
        depth = min(shape[k] // block.slabs[k] // (_BLOCK_TO_HALO * reach[k]) for k in cut)
        depth = 1 if fits or depth < _FEWEST_ROUNDS else depth
    if (depth := min(depth, MOST_ROUNDS, repeat.rounds if repeat.rounds is not None else depth)) < 2:
        return {}
    inner, depth = _nest(repeat, depth, declarations)
    margins = tuple(min(depth * reach[k], shape[k]) if k in cut else 0 for k in axes)
    for work in inside:
        work.items = Items(shape, work.items.box, work.items.paths, margins, periodic)
    return {inner: Batch(Items(shape, tuple((0, n) for n in shape), (), margins, periodic), _loaded(inside))}


def _is_stencil(work: Work, shape: Shape) -> bool:
    """An item far from what the rank owns sees spoilt values, so it must not be able to fail or to write elsewhere."""
    ports = law.ports_of(work.stage)
    stencils = all(path.shape == shape and path.start.is_stencil for path in work.paths.values())
    plain = bool(ports) and all(isinstance(port.store, law.FieldOp) and port.store.shape == shape for port in ports)
    stencils &= not work.stage.ordered and not any(fact(store, "whole") for store in usage(work.stage).reads)
    return work.is_local and work.items.shape == shape and stencils and plain and not can_fail(work.stage)


def _loaded(inside: Sequence[Work]) -> list[law.FieldOp]:
    """The fields of which a round may read, or keep, what it has not written."""
    written: dict[law.Store, list] = {}
    loaded: dict[law.FieldOp, None] = {}
    for work in inside:
        ports = law.ports_of(work.stage)
        needs = [(store, path.start.reach) for store, path in work.reads]
        folded = [port.store for port in ports if isinstance(port, law.ReduceOp) and not port.blank]
        needs += [(store, work.items.box) for store in folded if isinstance(store, law.FieldOp)]
        loaded |= {store: None for store, box in needs if not writes.is_covered(box, written.get(store, []))}
        for port in ports if work.stage.gate is None else ():
            written.setdefault(port.store, []).extend(writes.certain_writes(port))
    return list(loaded)


def _nest(repeat: law.RepeatOp, depth: int, declarations: Declarations) -> tuple[law.RepeatOp, int]:
    """The repeat that now holds the stages, and the most rounds that it runs."""
    rounds = repeat.rounds
    even = next((size for size in range(depth, depth // 2, -1) if rounds and rounds % size == 0), None)
    if rounds and even:
        outer, inner, depth = law.RepeatOp(rounds // even), law.RepeatOp(even), even
    else:
        unit, word = declarations.unit, np.dtype(np.int64)
        left, now = (declarations.field(name, unit, word) for name in ("rounds_left", "rounds_now"))
        done = declarations.field("rounds_done", unit, np.dtype(bool))
        outer, inner = law.RepeatOp(repeat.times or rounds or 0, done.handle), law.RepeatOp(now.handle)
        place(start := law.StageOp("count_rounds", unit.handle), repeat)
        b = Writer(start.body.block, repeat.location)
        b.overwrite(
            left, b.at(unit, start.binders), [b.single(repeat.times) if repeat.times else b.number(rounds or 0)]
        )
        outer.body.block.add_op(take := law.StageOp("take_rounds", unit.handle))
        b, take.location = Writer(take.body.block, repeat.location), repeat.location
        own = b.at(unit, take.binders)
        remaining = b.read(left, own)
        b.overwrite(now, own, [b.number(b.min(remaining, depth))])
        b.overwrite(left, own, [b.number(b.sub(remaining, depth))])
        b.overwrite(done, own, [b.compare("sle", remaining, depth)])
    place(outer, repeat)
    inner.location = repeat.location
    outer.body.block.add_op(inner)
    inner.body.block.add_ops([repeat.body.block.detach_op(step) for step in list(repeat.body.ops)])
    repeat.detach()
    repeat.erase()
    return inner, depth
