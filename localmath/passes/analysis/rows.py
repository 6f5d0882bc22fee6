"""Writes along rows: the sites that have an item's binders on some axes, and anything on the others."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from localmath.dialects import law
from localmath.passes.analysis.forms import form_of
from localmath.passes.analysis.sites import Box
from localmath.sizes import Extent, at_most, same


def keeps_to_rows(publishes: Sequence[law.PublishOp]) -> bool:
    """Whether each binder stands on the same axis of all their sites, so that no two items reach one element."""
    stage, shared = law.stage_of(publishes[0]), None
    for publish in publishes:
        at = publish.scalar.at if publish.scalar else publish.site and publish.site.owner
        assert isinstance(at, law.AtOp)
        axes = enumerate(zip(at.coordinates, at.offsets, strict=True))
        own = {(len(at.coordinates), k, base, offset) for k, (base, offset) in axes if k not in at.wrapped}
        shared = own if shared is None else shared & own
    bases = {base for _, _, base, _ in shared or ()}
    return stage.item in bases or bases.issuperset(stage.binders)


def swept_box(publish: law.PublishOp) -> Box | None:
    """The destinations that a write fills, if it stands only in loops whose ends are sizes and that never end early."""
    stage, at = law.stage_of(publish), publish.site and publish.site.owner
    if not isinstance(at, law.AtOp) or at.wrapped or stage.is_stepped or len(at.coordinates) != len(at.shape):
        return None
    spans: dict[SSAValue, tuple[Extent, Extent]] = dict(zip(stage.binders, stage.box, strict=True))
    around = publish.parent_op()
    while around is not stage:
        if not isinstance(around, law.LoopOp) or around.next.proceed is not None:
            return None
        begin, end = form_of(around.begin), form_of(around.end)
        if begin.terms or end.terms:
            return None
        spans[around.body.block.args[0]], around = (begin.constant, end.constant), around.parent_op()
    box = []
    for coordinate, offset in zip(at.coordinates, at.offsets, strict=True):
        form = form_of(coordinate)
        if len(form.terms) > 1 or not all(base in spans and same(times, 1) for base, times in form.terms.items()):
            return None
        low, high = spans.pop(*form.terms) if form.terms else (0, 1)
        box.append((low + offset + form.constant, high + offset + form.constant))
    return tuple(box) if all(at_most(begin + 1, end) for begin, end in spans.values()) else None
