"""Refuses an offset that certainly leaves the space, in a stage over a part of it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from localmath.frontend.errors import refusal, relocate
from localmath.frontend.stages.builder import StageBuilder
from localmath.frontend.stages.domains import extents_of
from localmath.frontend.trace.graph import Node, Scope
from localmath.frontend.trace.kinds import static_range
from localmath.sizes import at_most, same


def refuse_certain_exits(builder: StageBuilder) -> None:
    """A branch, a halt or a control may keep an item from its offset, which is then checked as it runs."""
    spans = builder.domain.spans
    if not spans or builder.controls.keys() - {"gate"} or any(same(span.count, 0) for span in spans):
        return
    if any(node.op == "halt" for node in builder.root.every_node()):
        return
    for site in _unguarded_sites(builder.root):
        place, offsets, wrap = site.data
        for axis, (coordinate, offset, extent) in enumerate(zip(site.args, offsets, extents_of(place), strict=False)):
            binder, steps = _counted_offsets(coordinate)
            if axis in wrap or len(offsets) != len(extents_of(place)) or type(binder) is not Node or steps is None:
                continue
            if binder.op != "binder" or not (span := spans[binder.data]).is_tight:
                continue
            down, up = steps[0] + offset, steps[1] + offset
            if (is_low := at_most(span.low + down, -1)) or (up > 0 and at_most(extent, span.high - 1 + up)):
                step, room = (down, span.low) if is_low else (up, extent - span.high)
                message = f"the offset {step:+} on axis {binder.data} is past the halo"
                raise relocate(
                    refusal("halo", message, expected=f"an offset of at most {room}", actual=step), site.origin
                )


def _unguarded_sites(scope: Scope) -> Iterator[Node]:
    for node in scope.nodes:
        if node.op == "at" and node.kept:
            yield node
        elif node.op == "loop" and node.static and len(node.args) == 2:
            yield from _unguarded_sites(node.data[0])


def _counted_offsets(node: Any, depth: int = 4) -> tuple[Any, tuple[int, int] | None]:
    """A binder plus counters of constant loops that were not unrolled: those offsets are static too."""
    if type(node) is not Node or node.op not in ("add", "subtract") or not depth:
        return node, (0, 0)
    left, right = node.args
    if node.op == "add" and static_range(right) is None:
        left, right = right, left
    steps = static_range(right)
    base, offsets = _counted_offsets(left, depth - 1)
    if steps is None or offsets is None:
        return node, None
    low, high = steps if node.op == "add" else (-steps[1], -steps[0])
    return base, (offsets[0] + low, offsets[1] + high)
