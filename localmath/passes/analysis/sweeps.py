"""Which items of an ordered stage wait for which, as far as their offsets tell."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from localmath.dialects import law
from localmath.passes.analysis import regions
from localmath.passes.analysis.slices import Slice
from localmath.passes.analysis.usage import checks, may_be_endless
from localmath.sizes import at_most

Distance = tuple[int | None, ...]
"""From an item to one that touches the same element, in steps of each axis. None: any."""

_STEEPEST = 64
"""The most fronts between two neighbouring items."""


def checks_come_first(stage: law.StageOp) -> bool:
    """Whether the first item to fail can be found before any has run: no check depends on the state."""
    found, state = checks(stage), {port.store for port in law.ports_of(stage)}
    if stage.by or stage in found or _may_stop(stage):
        return False
    return state.isdisjoint(Slice(stage).add_checks(found, details=True).usage.reads)


def distances(stage: law.StageOp) -> set[Distance] | None:
    """Between any two items whose order matters. None if nothing is known."""
    if stage.by or _may_stop(stage) or not all(isinstance(port, law.StateOp) for port in law.ports_of(stage)):
        return None
    found: set[Distance] = set()
    for port in law.ports_of(stage):
        written, read = regions.written_by(port), regions.read_from(stage, port.store)
        if written and (read is None or len(written) * (len(written) + len(read)) > regions.MOST_PAIRS):
            return None
        for write in written:
            for other in (*written, *(read or ())):
                if not write.is_apart_from(other):
                    found.update(_in_steps(stage, write.distances(other)))
    return found


def _may_stop(stage: law.StageOp) -> bool:
    """Whether an item may keep later ones from running, other than by a failed check."""
    return any(isinstance(op, law.HaltOp) or (isinstance(op, law.LoopOp) and may_be_endless(op)) for op in stage.walk())


def _in_steps(stage: law.StageOp, known: dict[int, int]) -> Iterator[Distance]:
    spans = stage.spans
    if not any(far % spans[axis].step for axis, far in known.items()):
        yield tuple(
            known[axis] // span.step if axis in known else 0 if at_most(span.count, 1) else None
            for axis, span in enumerate(spans)
        )


def free_axes(found: set[Distance], rank: int) -> tuple[int, ...]:
    """Items that differ on one of these do not meet."""
    return tuple(axis for axis in range(rank) if all(distance[axis] == 0 for distance in found))


def front_weights(found: set[Distance], axes: int) -> tuple[int, ...]:
    """For some leading axes, so that an item waits only for those whose weighted sum is lower, or that share the axes.

    The last weight is 1. Empty if there are none.
    """
    leading = [distance[:axes] for distance in found]
    if any(None in distance for distance in leading):
        return ()
    forward: list[Sequence[int]] = [max(each, tuple(-far for far in each)) for each in leading]  # type: ignore[operator, misc]
    weights = [0] * (axes - 1) + [1]
    for axis in reversed(range(axes - 1)):
        for distance in (each for each in forward if each[axis] and not any(each[:axis])):
            later = sum(weight * far for weight, far in zip(weights[axis + 1 :], distance[axis + 1 :], strict=True))
            weights[axis] = max(weights[axis], -((later - 1) // distance[axis]))
    return tuple(weights) if max(weights) <= _STEEPEST else ()
