"""Blocks that leave some axes uncut. Along those a stage may have computed keys, or pass state from item to item."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.passes.analysis import sweeps, topology
from localmath.passes.analysis.dependencies import can_fail
from localmath.passes.analysis.sites import Axis, static_site
from localmath.passes.analysis.usage import usage
from localmath.passes.distribute.accesses import Path, Shape, accesses, lies_in, path_of, site_op
from localmath.passes.distribute.parts import Block


def _partly_computed(stage: law.StageOp, split: Collection[Shape]) -> Iterator[tuple[law.AtOp, Path]]:
    """The sites that have no path, but follow a binder on some axis."""
    sites = dict.fromkeys(site_op(op.site) for op, store in accesses(stage) if lies_in(store, split))
    for site in sites if stage.domain.shape in split else ():
        axes = range(len(site.shape))
        if len(site.coordinates) == len(axes) > 1 and path_of(site, False) is None:
            alone = (static_site(site, {*axes} - {k}) for k in axes)
            along = tuple(k for k, static in enumerate(alone) if static is None or static.axes[k].scale != 1)
            if (start := static_site(site, along)) and any(axis.binder is not None for axis in start.axes):
                yield site, Path(start, (), along)


def state_paths(stage: law.StageOp, split: Collection[Shape], partial: Mapping[law.AtOp, Path]) -> list[Path]:
    """Of an ordered stage that needs nothing but ghosts to run on a part of its items. Else there are none."""
    state = [port.store for port in law.ports_of(stage)]
    if not stage.ordered or not stage.runs_every_item or stage.domain.shape not in split or can_fail(stage):
        return []
    keys = (field for relation in usage(stage).relations for field in topology.fields_of(relation))
    if any(lies_in(field, split) for field in keys) or not all(lies_in(store, split) for store in state):
        return []
    sites = [(site_op(op.site), store) for op, store in accesses(stage) if lies_in(store, split)]
    paths = [(partial.get(site) or path_of(site, False), store) for site, store in sites]
    if sweeps.distances(stage) is None or any(path is None or path.hops for path, _ in paths):
        return []
    return [path for path, store in paths if path and store in state]


def _binders(stage: law.StageOp, path: Path) -> list[int | None]:
    """For each axis of a site, the binder that is its coordinate and that takes every value."""
    plain = [Axis(binder, 0) for binder, step in enumerate(stage.steps) if step == 1]
    return [axis.binder if axis in plain else None for axis in path.start.axes]


def wishes(stages: Sequence[law.StageOp], split: Collection[Shape]) -> Iterator[tuple[Shape, set[int]]]:
    """The axes along which a stage would have a shape cut. Ordered stages have more to lose, and come first."""
    for stage in sorted(stages, key=lambda stage: not stage.ordered):
        partial = dict(_partly_computed(stage, split))
        if paths := state_paths(stage, split, partial):
            free = {*range(len(stage.binders))}.intersection(*(_binders(stage, path) for path in paths))
            yield stage.domain.shape, free
            for path in paths:
                yield path.shape, {k for k, binder in enumerate(_binders(stage, path)) if binder in free}
        for path in partial.values():
            yield path.shape, {k for k, axis in enumerate(path.start.axes) if axis.binder is not None}


def mark_sites(stage: law.StageOp, blocks: Mapping[Shape, Block]) -> None:
    """Gives a path to each site that is computed only along axes which are not cut."""
    for site, path in _partly_computed(stage, blocks):
        if all(blocks[path.shape].slabs[axis] == 1 for axis in path.along):
            set_fact(site, "along", path.along)


def has_own_lines(stage: law.StageOp, blocks: Mapping[Shape, Block]) -> bool:
    """Whether an ordered stage's items touch only the state that their own rank owns."""

    def cuts(shape: Shape, binders: Sequence[int | None]) -> list[tuple[int | None, Sequence[int]]]:
        return [(binder, each) for binder, each in zip(binders, blocks[shape].cuts, strict=True) if len(each) > 2]

    paths, shape = state_paths(stage, blocks, {}), stage.domain.shape
    own = cuts(shape, range(len(shape))) if paths else None
    return bool(paths) and all(cuts(path.shape, _binders(stage, path)) == own for path in paths)
