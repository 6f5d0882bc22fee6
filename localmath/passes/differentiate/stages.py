"""The reverse of a stage that is not ordered. A gather becomes a sum into computed keys, and a stencil a stencil."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.passes.analysis.sites import Axis, static_site
from localmath.passes.differentiate.bodies import Cotangents, Reversal
from localmath.passes.differentiate.building import (
    Stage,
    Workshop,
    before,
    copying,
    floats_of,
    loops_around,
    remove,
    type_of,
)
from localmath.passes.differentiate.contractions import contracted
from localmath.passes.differentiate.pruning import prune_stage
from localmath.passes.differentiate.staging import in_two_stages
from localmath.passes.differentiate.writers import Writer, writer_of
from localmath.sizes import greatest, is_static, same

_SINGLE = "single"


class _Share(NamedTuple):
    """What an item adds to one scalar of a partner. `place` is a site, a stencil's axes, or the only element."""

    partner: law.FieldOp
    place: Any
    component: int


def _stencil(site: Any, stage: law.StageOp) -> tuple[Axis, ...] | None:
    site.attributes["proved"] = UnitAttr()  # by the forward sweep
    found = static_site(site)
    del site.attributes["proved"]
    if found is None or not found.is_stencil or law.CollectionOp in (type(stage.domain), type(site.place)):
        return None
    extents = zip(found.axes, found.shape, stage.domain.shape, strict=True)
    return found.axes if all(same(n, m) or not axis.wraps for axis, n, m in extents) else None


def _hoist_sites(stage: law.StageOp) -> None:
    """What a loop adds at a site that does not change is then summed first, and written once."""
    sites = [op for op in stage.walk() if isinstance(op, law.AtOp) and loops_around(op)]
    with before(stage.body.block.first_op) as b:
        for op in sites:
            site = static_site(op) if isinstance(op.place, law.SpaceOp) else None
            if site and site.is_inside and all(axis.scale == 1 and not axis.wraps for axis in site.axes):
                b.location = op.location
                places = (
                    b.number(axis.offset) if axis.binder is None else stage.binders[axis.binder] for axis in site.axes
                )
                offsets = [0 if axis.binder is None else axis.offset for axis in site.axes]
                if is_static(offsets):
                    op.site.replace_all_uses_with(b.at(op.within, [*places], offsets))
                    remove(op)


class StageReversal(Reversal):
    def __init__(
        self,
        shop: Workshop,
        stage: law.StageOp,
        partner: Callable[[Any], Any],
        active: set[Any],
        undoing: Collection[Operation],
    ) -> None:
        _hoist_sites(stage)
        super().__init__(Stage(f"{stage.label.data}.adjoint", stage), active, undoing)
        self.shop, self.stage, self.partner = shop, stage, partner
        ports = [port for port in law.ports_of(stage) if floats_of(port.store, port.components)]
        self.writers = {p: writer_of(shop, p, partner(p.store)) for p in ports if p.destination in active}
        reads = [op for op in stage.walk() if isinstance(op, law.ReadOp) and op.value in active]
        self.singly = {partner(op.store) for op in reads if op.slot}
        self.places = {op: _SINGLE if self.is_single(op) else _stencil(op.site.owner, stage) for op in reads}
        self.scattered = self.singly | {partner(op.store) for op, place in self.places.items() if place is None}
        """Partners that the main stage adds to at computed sites."""
        self.ports: dict[Any, SSAValue] = {}
        # What is replaced is cleared before anything is added to it, so the main stage may need a copy.
        added_to = self.scattered | {partner(op.store) for op, place in self.places.items() if place == _SINGLE}
        self.cleared = {writer.partner: None for writer in self.writers.values() if writer.replaces}
        self.copies = {field: shop.like(field, "final") for field in self.cleared if field in added_to}

    def is_single(self, read: law.ReadOp) -> bool:
        return isinstance(read.store, law.FieldOp) and same(read.store.size, 1)

    def steps(self) -> list[Operation]:
        b, writers = self.b, list(self.writers.values())
        shares: dict[Any, dict[Any, dict[int, SSAValue]]] = {}
        for key, term in self.block(self.stage.body.block).items():
            shares.setdefault(key.partner, {}).setdefault(key.place, {})[key.component] = term
        b.location, own = self.stage.location, tuple(Axis(axis, 0) for axis in range(len(self.stage.binders)))
        for writer in [w for w in writers if w.partner not in self.copies and self.replaces_its_own(w)]:
            terms = shares.get(writer.partner, {}).pop(own, {})
            b.assign(writer.partner, self.filled(writer.partner, terms), writer.floats)
            writers.remove(writer)
        gathers, spread = [], dict[Any, law.FieldOp]()
        for partner, places in shares.items():
            if _SINGLE in places:
                self.add_to(partner, b.at(partner.on, [0]), places.pop(_SINGLE), "tree")
            elif own in places and partner not in self.cleared:
                self.add_to(partner, b.own(partner), places.pop(own))
            if places:
                gathers.append(self.gather(partner, places, spread))
        return [
            *(each for writer in self.writers.values() for step in writer.before() for each in self.split(step)),
            *(copying(field, copy, self.stage) for field, copy in self.copies.items()),
            *(step for writer in writers if writer.partner in self.copies for step in writer.after()),
            *(each for step in contracted(self.shop, prune_stage(b.op)) for each in self.split(step)),
            *(step for writer in writers if writer.partner not in self.copies for step in writer.after()),
            *gathers,
        ]

    def split(self, stage: Any) -> list[law.StageOp]:
        return in_two_stages(self.shop, stage) if law.ports_of(stage) else []

    def replaces_its_own(self, writer: Writer) -> bool:
        return writer.kind == "unique" and writes.writes_every_item(writer.port)

    def access(self, op: Any, cotangents: Cotangents) -> None:
        if isinstance(op, law.PublishOp):
            if writer := self.writers.get(op.port):
                for value, term in writer.cotangents(self.b, op, self.copies.get(writer.partner, writer.partner)):
                    self.give(cotangents, value, term)
        elif isinstance(op, law.AtOp):
            here = [key for key in cotangents if isinstance(key, _Share) and key.place is op.site]
            for partner in dict.fromkeys(key.partner for key in here):
                terms = {key.component: cotangents.pop(key) for key in here if key.partner is partner}
                self.add_to(partner, self.site_in(partner, op), terms)
        elif (cotangent := cotangents.pop(op.value, None)) is None:
            return
        elif isinstance(op, law.ValueOp):
            self.give(cotangents, _Share(self.partner(op.parameter.owner), _SINGLE, 0), cotangent)
        elif (partner := self.partner(op.store)) in self.singly:
            member = law.members(partner.dtype)[law.member_of(partner.dtype, op.component)]
            site = law.ScalarOp(self.site_in(partner, op.site.owner), op.component, self.values.get(op.slot))
            part = range(member.first, member.first + member.size)
            self.b.insert(law.PublishOp(self.port(partner, part, True), self.b.insert(site).site, [cotangent]))
        else:
            place = op.site if partner in self.scattered else self.places[op]
            self.give(cotangents, _Share(partner, place, op.component), cotangent)

    def site_in(self, partner: law.FieldOp, at: law.AtOp) -> SSAValue:
        if isinstance(at.place, law.SpaceOp):
            return self.values[at.site]
        return self.b.at(partner.on, [self.values[at.coordinates[0]]], at.offsets)

    def port(self, partner: law.FieldOp, part: Any, singly: bool = False, order: str = "canonical") -> SSAValue:
        if (key := (partner, part[0])) not in self.ports:
            self.ports[key] = self.b.port(self.b.fold("addf", partner, part, singly, order))
        return self.ports[key]

    def filled(self, partner: law.FieldOp, terms: dict[int, SSAValue], part: Any = None) -> list[SSAValue]:
        return [terms.get(k) or self.b.number(0, type_of(partner, k)) for k in part or floats_of(partner)]

    def add_to(
        self, partner: law.FieldOp, site: SSAValue, terms: dict[int, SSAValue], order: str = "canonical"
    ) -> None:
        part = sorted({op.component for op in self.places if self.partner(op.store) is partner}) or [0]
        self.b.insert(law.PublishOp(self.port(partner, part, order=order), site, self.filled(partner, terms, part)))

    def gather(self, partner: Any, places: dict[Any, Any], spread: dict[Any, law.FieldOp]) -> Operation:
        """Each item leaves its terms at its own site, and each element of the partner sums those meant for it.

        The terms have a margin of zeros on each axis that does not wrap, so that no read leaves them.
        """
        main, b = self.b, Stage(f"{self.stage.label.data}.gather", self.stage, partner.on, self.stage.gate)
        part = sorted({component for terms in places.values() for component in terms})
        totals = {k: b.read(partner, b.own(partner), k) for k in part}
        margins, shape, wrap = [], [], []
        for k, (n, m) in enumerate(zip(partner.shape, self.stage.domain.shape, strict=True)):
            offsets = [0] if any(axes[k].wraps for axes in places) else [0, *(axes[k].offset for axes in places)]
            margins.append(max(offsets))
            shape.append(greatest(n - min(offsets), m) + max(offsets))
            wrap += [k] * any(axes[k].wraps for axes in places)
        space = self.stage.over if same(tuple(shape), self.stage.domain.shape) else self.shop.space(tuple(shape))
        for axes, terms in places.items():
            site = b.at(space, b.op.binders, [m - axis.offset for m, axis in zip(margins, axes, strict=True)], wrap)
            for component, term in terms.items():
                if (key := (term, space, *margins)) not in spread:
                    dtype = law.components(partner.dtype)[component]
                    spread[key] = field = self.shop.field(f"{partner.label.data}.term", space, dtype)
                    fill = None if self.stage.runs_every_item else main.constants([0], [term.type])
                    port = main.port(law.UniqueOp(field.handle, fill=fill))
                    main.insert(law.PublishOp(port, main.at(space, main.op.binders, margins), [term]))
                totals[component] = b("addf", totals[component], b.read(spread[key], site))
        b.assign(partner, [*totals.values()], part)
        return b.op
