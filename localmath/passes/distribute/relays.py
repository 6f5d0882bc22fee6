"""An ordered stage whose state crosses the cuts. A rank runs it in *legs*, and passes each one's edge on.

Blocks and legs are tiles. They keep the order if no item waits for one that lies further along any axis that is tiled.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.passes.analysis.sites import items_of
from localmath.passes.distribute.accesses import Path, Shape, Work
from localmath.passes.distribute.distribution import Distribution, Fetch
from localmath.passes.distribute.lines import state_paths
from localmath.passes.distribute.parts import Block, even_cuts
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.writing import erase, place
from localmath.spans import Span

MOST_LEGS = 8
"""Each has code of its own. A rank waits for one leg of its neighbour's."""
LEG_ITEMS = 2**14
"""The fewest that are worth a message."""


def _stencils(stage: law.StageOp, split: Collection[Shape]) -> list[Path]:
    """Its paths to the state, if each item updates its own element in place from static offsets."""
    paths, ports = state_paths(stage, split, {}), law.ports_of(stage)
    in_place = all(isinstance(port, law.StateOp) and port.source is port.store for port in ports)
    is_own = all(writes.is_own_write(publish) for port in ports for publish in port.publishes)
    are_stencils = all(path.start.is_stencil and path.shape == stage.domain.shape for path in paths)
    return paths if in_place and is_own and are_stencils else []


def _directions(stage: law.StageOp, path: Path) -> Iterator[tuple[int, ...]]:
    """On each axis, whether the site comes before its item (-1) or after it."""
    axes = zip(path.start.axes, stage.steps, strict=True)
    return itertools.product(
        *((-1, 0, 1) if axis.wraps else (int(np.sign(axis.offset * step)),) for axis, step in axes)
    )


def _can_tile(stage: law.StageOp, paths: Sequence[Path], axes: Collection[int]) -> bool:
    if any(abs(stage.steps[k]) > 1 or path.start.axes[k].wraps for k in axes for path in paths):
        return False
    directions = (each for path in paths for each in _directions(stage, path))
    return all(each[k] in (0, next(filter(None, each), 0)) for each in directions for k in axes)


def relay_wishes(stages: Sequence[law.StageOp], split: Collection[Shape]) -> Iterator[tuple[Shape, set[int]]]:
    """A cut of the first axis keeps any order, and leaves the others for legs."""
    for stage in stages:
        if (paths := _stencils(stage, split)) and _can_tile(stage, paths, [0]):
            yield stage.domain.shape, {0}


@dataclass(frozen=True)
class Relay:
    behind: list[Path]
    """The paths to what other ranks write first."""
    axis: int
    legs: Sequence[Span | None]
    """Along that axis, which is not cut, in the order in which they run. None is all of the stage."""

    def lay(self, work: Work, scheme: Scheme, distribution: Distribution) -> None:
        """Replaces a stage that is local already."""
        stage, part = work.stage, scheme.parts[work.items.shape]
        state, edges = [port.store for port in law.ports_of(stage)], dict[law.FieldOp, list[np.ndarray]]()
        for field, path in work.reads:
            if field in state and path in self.behind:
                edges.setdefault(field, []).append(scheme.reached(work.items, path))
        if not edges:  # it reads across the cuts only what is written later
            return
        handles = [field.handle for field in edges]
        for span in self.legs:
            leg, spans, fetches = stage.clone(), list(stage.spans), []
            for field, sites in zip(edges, map(np.concatenate, edges.values()), strict=True):
                along = np.unravel_index(sites, part.shape)[self.axis]
                route = part.route(sites[(span.low <= along) & (along < span.high)] if span else sites)
                fetches.append(Fetch(field.label.data, part, route))
            if span and items_of(stage):
                spans[self.axis] = span
            leg.run_over(spans)
            number = distribution.add(*fetches)
            for step in (law.RelayOp(number, handles), leg, law.RelayOp(number, handles, onward=True)):
                place(step, stage)
        erase(stage)


def relay_of(stage: law.StageOp, blocks: Mapping[Shape, Block]) -> Relay | None:
    if not (paths := _stencils(stage, blocks)):
        return None
    slabs = blocks[stage.domain.shape].slabs
    cut = [k for k, count in enumerate(slabs) if count > 1]
    if not _can_tile(stage, paths, cut):
        return None
    behind = [path for path in paths if any(path.start.offsets[k] * stage.steps[k] < 0 for k in cut)]
    uncut = [k for k in range(len(slabs)) if k not in cut and _can_tile(stage, paths, [*cut, k])]
    if not uncut:
        return Relay(behind, 0, [None])
    axis = max(uncut, key=lambda k: min(stage.spans[k].count, MOST_LEGS))
    span = stage.spans[axis]
    count = max(1, min(MOST_LEGS, span.count, items_of(stage) // (int(np.prod(slabs)) * LEG_ITEMS)))
    ends = itertools.pairwise(span.low + end for end in even_cuts(span.count, count))
    return Relay(behind, axis, [Span(low, high, span.step) for low, high in ends][:: span.step])
