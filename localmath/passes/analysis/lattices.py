"""Writes at every second or third place, and the boxes that several of them fill between them."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from localmath.dialects import law
from localmath.passes.analysis.sites import Box, StaticSite, site_of
from localmath.passes.analysis.writes import write_counts
from localmath.sizes import at_most, greatest, least
from localmath.spans import Span

Lattice = tuple[Span, ...]
"""Its steps are positive, and some are above 1."""


def certain_lattices(port: law.Port) -> list[Lattice]:
    """What is written whenever the stage runs and succeeds, beside the boxes of `certain_parts`."""
    stage = law.stage_of(port)
    if not stage.runs_every_item or isinstance(port, law.CollectionPort):
        return []
    by_site: dict[StaticSite | None, list[law.PublishOp]] = {}
    for publish in port.publishes:
        by_site.setdefault(site_of(publish), []).append(publish)
    found = (_lattice(site, stage) for site, ops in by_site.items() if site and write_counts(ops)[0])
    return [lattice for lattice in found if any(span.step > 1 for span in lattice)]


def _lattice(site: StaticSite, stage: law.StageOp) -> Lattice:
    binders, spans = [axis.binder for axis in site.axes if axis.binder is not None], stage.spans
    runs = all(binder in binders or at_most(1, span.count) for binder, span in enumerate(spans))
    if not runs or len(set(binders)) < len(binders) or any(axis.wraps for axis in site.axes):
        return ()
    lattice = []
    for axis, (low, high) in zip(site.axes, site.image, strict=True):
        span = Span(0, 1) if axis.binder is None else spans[axis.binder]
        if span.step * axis.scale < 0 and not span.is_tight:
            return ()
        lattice.append(Span(low, high, abs(span.step * axis.scale)))
    return tuple(lattice)


def boxes_in(written: Sequence[Box | Lattice]) -> list[Box]:
    """The boxes among these, and those that the lattices fill."""
    boxes: list[Box] = [each for each in written if not isinstance(each[0], Span)]  # type: ignore[misc]
    found: list[Lattice] = [each for each in written if isinstance(each[0], Span)]  # type: ignore[misc]
    for axis in range(len(found[0]) if found else 0):
        found += _merged_along(axis, found)
    dense = (each for each in found if all(span.step == 1 for span in each))
    return boxes + [tuple((span.low, span.high) for span in each) for each in dense]


def _merged_along(axis: int, lattices: Sequence[Lattice]) -> Iterator[Lattice]:
    """Those that differ only on this axis, and have each remainder between them, leave no gap on it."""
    groups: dict[tuple[Lattice, Lattice, int], dict[int, Span]] = {}
    for lattice in lattices:
        span = lattice[axis]
        if span.step > 1 and isinstance(remainder := span.low % span.step, int):
            groups.setdefault((lattice[:axis], lattice[axis + 1 :], span.step), {})[remainder] = span
    for (before, after, step), spans in groups.items():
        if len(spans) == step:
            low = functools.reduce(greatest, (span.low for span in spans.values())) - (step - 1)
            high = functools.reduce(least, (span.high + (step - 1) * span.is_tight for span in spans.values()))
            yield *before, Span(low, high), *after
