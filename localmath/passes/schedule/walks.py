"""Which items of an ordered stage run side by side."""

import math

from localmath.dialects import law, limits
from localmath.dialects.law import Options, decide
from localmath.passes.analysis import sweeps
from localmath.passes.analysis.sites import items_of
from localmath.passes.schedule.strategies import cost
from localmath.sizes import most_items, typical, typical_shape

_FEWEST_LINES = {"cpu": 4, "cuda": 256}
"""With fewer, fronts keep more of the machine busy."""


def choose(stage: law.StageOp, options: Options) -> None:
    """It follows from the offsets, so a schedule in a text has no say."""
    lines, front = _side_by_side(stage, options) if stage.ordered else ((), ())
    events = stage.ordered and not (lines or front) and _may_run_as_events(stage, options)
    decide(stage, lines=lines, front=front, events=events)
    reason = "items that differ on some axes never meet, so their lines run side by side" if lines else None
    reason = "an item waits only for those on earlier fronts, so each front runs at once" if front else reason
    reason = "an item waits only for those that touch its elements, if no state decides which" if events else reason
    for port in law.ports_of(stage) if reason else ():
        decide(port, reason=reason)


def _may_run_as_events(stage: law.StageOp, options: Options) -> bool:
    """Not if each item of one axis waits for a neighbour, as the offsets show."""
    only_state = all(isinstance(port, law.StateOp) for port in law.ports_of(stage))
    if not options.on_gpu or not only_state or any(isinstance(op, law.HaltOp) for op in stage.walk()):
        return False
    items, found = items_of(stage), sweeps.distances(stage) or ()
    is_chain = len(stage.spans) == 1 and any(far in ((1,), (-1,)) for far in found)
    return typical(items) * 256 >= options.grain and most_items(items) <= limits.TABLE_ROWS and not is_chain


def _side_by_side(stage: law.StageOp, options: Options) -> tuple[tuple[int, ...], tuple[int, ...]]:
    counts, found = typical_shape([span.count for span in stage.spans]), sweeps.distances(stage)
    if found is None or math.prod(counts) * cost(stage.body.block) < options.grain // (64 if options.on_gpu else 1):
        return (), ()
    lines = tuple(axis for axis in sweeps.free_axes(found, len(counts)) if counts[axis] > 1)
    if (abreast := math.prod(counts[axis] for axis in lines)) < _FEWEST_LINES[options.target]:
        for axes in range(len(counts) if options.on_gpu else min(len(counts), 2), 1, -1):
            front = sweeps.front_weights(found, axes)
            fronts = 1 + sum(weight * (count - 1) for weight, count in zip(front, counts, strict=False))
            if any(front[:-1]) and math.prod(counts[:axes]) > abreast * fronts:
                return (), front
    return lines, ()
