"""Finds the pages of the split fields that a stage reads at computed keys, and fetches them into their copies.

A field whose keys depend on another such field has a higher *level*, and is fetched after it.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.facts import fact, set_fact
from localmath.passes.distribute.accesses import Shape, lies_in, site_op
from localmath.passes.distribute.distribution import Distribution, Paging
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.stamps import stamps_of
from localmath.passes.distribute.surveys import coordinates_of, deciding, marking, survey_of
from localmath.passes.distribute.writing import Declarations, Writer, before, place
from localmath.passes.emit.builder import Index
from localmath.passes.emit.memory import Site

PAGE = 256
"""Consecutive sites that are fetched together."""


@dataclass(frozen=True)
class Lead:
    """A site that follows from one element of another field, as a member of a cell does, or the cell's range of them.

    So its pages can be found from that field's, at the cost of those and not of every item's loops.
    """

    site: law.AtOp
    source: law.Store
    loop: law.LoopOp | None
    """The site's one coordinate is its counter."""
    ops: tuple[Operation, ...]
    """They compute the site's coordinates, or else the ends of the loop."""

    @property
    def values(self) -> Sequence[SSAValue]:
        return (self.loop.begin, self.loop.end) if self.loop else self.site.coordinates

    @property
    def form(self) -> Hashable:
        """The same for the copies of a read that unrolling has made."""
        numbers: dict[SSAValue, int] = {result: k for k, op in enumerate(self.ops) for result in op.results}
        operands = (
            [numbers.get(x, x) for x in op.operands[: 1 if isinstance(op, law.ReadOp) else None]] for op in self.ops
        )
        ops = [
            (op.name, *op.properties.items(), *op.result_types, *each)
            for op, each in zip(self.ops, operands, strict=True)
        ]
        site = self.site.shape, self.site.offsets, self.site.wrapped, self.loop is None
        return *site, *map(numbers.get, self.values), *ops


def lead_of(read: law.ReadOp, far: Collection[law.ReadOp]) -> Lead | None:
    site = site_op(read.site)
    first = site.coordinates[0]
    loop = first.block.parent_op() if isinstance(first, BlockArgument) and not first.index else None
    loop = loop if isinstance(loop, law.LoopOp) and len(site.coordinates) == 1 and not site.wrapped else None
    ops: dict[Operation, None] = {}
    pending: list[tuple[SSAValue, bool]] = [(x, False) for x in ((loop.begin, loop.end) if loop else site.coordinates)]
    while pending:
        value, is_ready = pending.pop()
        if isinstance(op := value.owner, Block):
            return None
        if is_ready or isinstance(op, law.ValueOp) or (isinstance(op, law.ReadOp) and op in far and not op.slot):
            ops.setdefault(op)
        elif op.name.partition(".")[0] not in ("arith", "math"):
            return None
        elif op not in ops:
            pending += [(value, True), *((operand, False) for operand in op.operands)]
    elements = {(op.store, op.site) for op in ops if isinstance(op, law.ReadOp)}
    return Lead(site, elements.pop()[0], loop, tuple(ops)) if len(elements) == 1 else None


class Pages:
    """It is made on the whole law, so that all ranks fetch alike.

    `complete` has the copies that are gathered instead: those that it is given, those of up to `small` sites, those
    that decide their own keys, and those whose survey would loop through something whole that is as large.
    """

    def __init__(
        self,
        stage: law.StageOp,
        far: Sequence[law.ReadOp],
        complete: Collection[law.Store],
        small: int,
        split: Collection[Shape],
    ) -> None:
        self.stage, self.split, self.complete = stage, split, set(complete)
        self.copies = list(dict.fromkeys(read.store for read in far))
        reads = {(read.store, read.site, read.parent): read for read in far if not fact(read, "beside")}.values()
        slices = {read: deciding(stage, {read: [read.site]}) for read in reads}
        self.needs = {read: set(part.usage.reads) for read, part in slices.items()}
        self.looping = [read for read, part in slices.items() if not part.is_flat]
        self.leads = {read: lead for read in self.looping if (lead := lead_of(read, far))}

        leading = nx.DiGraph((lead.source, read.store) for read, lead in self.leads.items())
        for store in self.copies:  # a small one is still paged if that finds the pages of a large one
            led = nx.descendants(leading, store) if store in leading else ()
            self.complete |= {store} if all(each.size <= small for each in (store, *led)) else set()
        while found := self._cyclic() or self._costly():
            self.complete |= found
        generations = enumerate(nx.topological_generations(self._graph()))
        self.levels = {store: level for level, stores in generations for store in stores}

    @property
    def paged(self) -> list[law.Store]:
        return [store for store in self.copies if store not in self.complete]

    def _lead(self, read: law.ReadOp) -> Lead | None:
        lead = self.leads.get(read)
        return lead if lead and lead.source not in self.complete else None

    def _graph(self) -> nx.DiGraph:
        graph = nx.DiGraph()
        graph.add_nodes_from(self.copies)
        for read, needs in self.needs.items():
            lead = self._lead(read)
            graph.add_edges_from((store, read.store) for store in ([lead.source] if lead else needs))
        return graph.subgraph(self.paged)

    def _cyclic(self) -> set[law.Store]:
        graph = self._graph()
        knots = (knot for knot in nx.strongly_connected_components(graph) if graph.subgraph(knot).edges)
        return {min(knot, key=lambda store: (store.size, self.copies.index(store))) for knot in knots}

    def _costly(self) -> set[law.Store]:
        paged = self.paged

        def is_costly(read: law.ReadOp) -> bool:
            held = (store for store in self.needs[read] if store not in paged and not lies_in(store, self.split))
            return any(store.size >= read.store.size for store in held)

        return {read.store for read in self.looping if read.store in paged and not self._lead(read) and is_costly(read)}

    def prepare(self, declarations: Declarations) -> None:
        """Before the stage is made local, which leaves nothing of its body on a rank that has no items."""
        name, self.unit = self.stage.label.data, declarations.unit
        self.flags: dict[tuple[int, Shape], law.FieldOp] = {}
        for store in sorted(self.paged, key=self.levels.__getitem__):
            if self._key(store) not in self.flags:
                space = declarations.space("pages", [-(-store.size // PAGE)])
                self.flags[self._key(store)] = declarations.field(f"{name}_pages", space, np.dtype(bool), whole=True)
        self.followers: list[tuple[int, law.StageOp]] = []
        self.surveyed: set[int] = set()
        led: dict[tuple[law.FieldOp, law.FieldOp], dict[Hashable, Lead]] = {}
        for read in (read for read in self.needs if read.store in self.levels):
            if lead := self._lead(read):
                ends = self.flags[self._key(lead.source)], self.flags[self._key(read.store)]
                led.setdefault(ends, {})[lead.form] = lead
            else:
                set_fact(read, "level", self.levels[read.store])
                self.surveyed.add(self.levels[read.store])
        levels = {flags: level for (level, _), flags in self.flags.items()}
        for (source, flags), leads in led.items():
            self.followers.append((levels[flags], self._follower(source, flags, [*leads.values()])))

    def _key(self, store: law.Store) -> tuple[int, Shape]:
        return self.levels[store], store.shape

    def _follower(self, source: law.FieldOp, flags: law.FieldOp, leads: Sequence[Lead]) -> law.StageOp:
        """A stage over the pages of the leads' source, which goes through the elements of those that are wanted."""
        stage = law.StageOp(f"{self.stage.label.data}.follow", source.on, gate=self.stage.gate)
        stage.location, field = self.stage.location, leads[0].source
        assert isinstance(field, law.FieldOp)
        port, b = marking(stage, flags, clears=False), Writer(stage.body.block, stage.location)
        first = b.mul(stage.binders[0], PAGE)
        with (
            b.when(b.read(source, b.at(source.space, stage.binders))),
            b.counting(b.min(b.sub(field.size, first), PAGE), PAGE) as k,
        ):
            here = b.at(field.space, [b.clamped(b.add(first, k), field.size)])
            for lead in leads:
                values: dict[SSAValue, SSAValue] = {op.site: here for op in lead.ops if isinstance(op, law.ReadOp)}
                b.block.add_ops([op.clone(values) for op in lead.ops])
                found = [values[value] for value in lead.values]
                if lead.loop is None:
                    _mark(b, port, _page_of(b, lead.site, found))
                    continue
                (begin, end), (offset,), size = found, lead.site.offsets, lead.site.place.size
                low, high = (
                    b.div(b.clamped(b.add(x, offset - less), size), PAGE) for x, less in ((begin, 0), (end, 1))
                )
                with b.when(b.compare("slt", begin, end)), b.counting(b.add(high, 1), flags.size, low) as page:
                    _mark(b, port, page)
        return stage

    def fetch(self, fields: Mapping[law.Store, law.FieldOp], scheme: Scheme, distribution: Distribution) -> None:
        """Before the stage, once that is local. `fields` has the one that each copy stands for."""
        stage = self.stage
        for level in sorted({level for level, _ in self.flags}):
            flags = {shape: field for (other, shape), field in self.flags.items() if other == level}
            self._survey(level, flags)
            for follower in (follower for other, follower in self.followers if other == level):
                place(follower, stage)
            for shape, guide in flags.items():
                copies = (copy for copy in self.paged if self._key(copy) == (level, shape))
                number = distribution.add_live(Paging(scheme.parts[shape], scheme.owner_map(shape), PAGE))
                place(law.FetchOp(number, guide.handle, [(fields[copy].handle, copy.handle) for copy in copies]), stage)

    def _survey(self, level: int, flags: Mapping[Shape, law.FieldOp]) -> None:
        """One that fails leaves every page wanted."""
        stage, is_surveyed = self.stage, level in self.surveyed
        place(every := law.StageOp(f"{stage.label.data}.pages", self.unit.handle, gate=stage.gate), stage)
        for field in flags.values():
            seed = Writer(Block(), stage.location)
            seed.insert(law.YieldOp([seed.truth(is_surveyed)]))
            Writer(every.body.block, stage.location).insert(law.UniqueOp(field.handle, fill=seed.block))

        steps: dict[law.FieldOp, set[int]] = {}

        def mark(survey: law.StageOp) -> list[law.PublishOp]:
            ports, marks = {shape: marking(survey, field) for shape, field in flags.items()}, []
            reads = [op for op in survey.body.walk() if isinstance(op, law.ReadOp) and fact(op, "level") == level]
            for stamp in stamps_of(dict.fromkeys(site_op(read.site) for read in reads)):
                with before(stamp.anchor) as b:
                    marks.append(_mark(b, ports[stamp.sites[0].shape], b.div(stamp.corner(b), PAGE)))
                steps.setdefault(flags[stamp.sites[0].shape], set()).update(stamp.steps(PAGE))
                reads = [read for read in reads if site_op(read.site) not in stamp.sites]
            for read in {(read.site, read.parent): read for read in reads}.values():
                with before(read) as b:
                    marks.append(_mark(b, ports[read.store.shape], _page_of(b, site_op(read.site))))
            return marks

        if is_surveyed:
            survey_of(stage, mark)
        for field, reach in steps.items():
            self._widen(field, reach)

    def _widen(self, flags: law.FieldOp, steps: Collection[int]) -> None:
        """From the pages of the stamps' corners to all that they reach."""
        place(stage := law.StageOp(f"{self.stage.label.data}.widen", flags.on, gate=self.stage.gate), self.stage)
        b, (page,) = Writer(stage.body.block, stage.location), stage.binders
        corners = [b.read(flags, b.at(flags.space, [b.max(b.sub(page, step), 0)])) for step in sorted(steps)]
        b.overwrite(flags, b.at(flags.space, [page]), [functools.reduce(b.either, corners)])


def _page_of(b: Writer, site: law.AtOp, given: Sequence[SSAValue] = ()) -> Index:
    return b.div(Site(site.shape, tuple(coordinates_of(b, site, given))).flat(b), PAGE)


def _mark(b: Writer, port: law.Port, page: Index) -> law.PublishOp:
    return b.publish(port, b.at(port.store.space, [page]), [b.truth(True)])  # type: ignore[attr-defined]
