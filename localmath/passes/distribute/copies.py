"""A *copy* has the whole shape of a split field. It serves the stages that run in full, and reads at computed keys."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np
from xdsl.ir import Block, Operation

from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.passes.analysis import topology, writes
from localmath.passes.analysis.sites import items_of
from localmath.passes.analysis.usage import usage
from localmath.passes.distribute.accesses import Shape, Work, lies_in, site_op
from localmath.passes.distribute.distribution import Distribution, Fetch, Paging
from localmath.passes.distribute.parts import Route
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.surveys import coordinates_of, deciding, marking, survey_of
from localmath.passes.distribute.writing import Declarations, Writer, before, place
from localmath.passes.emit.memory import Site
from localmath.passes.footprint import describe

PAGE = 256
"""Consecutive sites that are fetched together."""
_CHEAP = 2**17
"""Sites up to which a gather costs less than a survey of as many items."""


class Copies:
    def __init__(self, declarations: Declarations, split: Collection[Shape], ranks: int) -> None:
        self.declarations, self.split, self.ranks = declarations, split, ranks
        self.of: dict[law.FieldOp, law.FieldOp] = {}
        self.gathered: dict[law.StageOp, list[law.FieldOp]] = {}
        """The fields whose copies must be complete when a stage begins."""
        self.paged: dict[law.StageOp, list[law.FieldOp]] = {}
        """Those of which it needs only the pages that a survey finds."""
        self.returns: dict[law.StageOp, list[law.FieldOp]] = {}
        """The stages that give some fields what was written to their copies."""

    def _redirect(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            for position, handle in enumerate(op.operands):
                if isinstance(field := handle.owner, law.FieldOp) and lies_in(field, self.split):
                    if field not in self.of:
                        self.of[field] = self.declarations.copy_of(field)
                        set_fact(self.of[field], "whole", True)
                    op.operands[position] = self.of[field].handle

    def _fields(self, stores: Iterable[law.Store]) -> list[law.FieldOp]:
        stores = set(stores)
        return [field for field, copy in self.of.items() if copy in stores]

    def run_in_full(self, stage: law.StageOp) -> list[law.StageOp]:
        """Gives the stages that follow it, in which each rank takes its part of what was written."""
        self._redirect([*stage.walk(), *topology.closure(usage(stage).relations)])
        ports = law.ports_of(stage)
        kept = [port.store for port in ports if stage.gate or not _replaces_all(port)]
        self.gathered[stage] = self._fields([*usage(stage).reads, *kept])
        written, returns = self._fields(port.store for port in ports), []
        for shape in dict.fromkeys(field.shape for field in written):
            fields = [field for field in written if field.shape == shape]
            place(back := law.StageOp(f"{stage.label.data}.return", fields[0].on), stage, after=True)
            b = Writer(back.body.block, stage.location)
            own = b.at(fields[0].space, back.binders)
            for field in fields:
                b.overwrite(field, own, b.element(self.of[field], own))
            describe(back)
            self.returns[back] = fields
            returns.append(back)
        return returns

    def read_far(self, work: Work) -> None:
        """A copy is complete if sites depend on it, or loop through something whole as large; or if it is small."""
        stage, relations = work.stage, topology.closure(usage(work.stage).relations)
        self._redirect([*work.far, *relations])
        needed: list[law.Store] = [field for relation in relations for field in relation.fields]
        keys = deciding(stage, {read: [read.site] for read in work.far})
        needed += keys.usage.reads if work.far else ()
        held = [store.size for store in needed if not lies_in(store, self.split) and not keys.is_flat]
        small = max([*held, min(items_of(stage) // self.ranks, _CHEAP)])
        needed += [read.store for read in work.far if read.store.size <= small]
        self.gathered[stage] = self._fields(needed)
        self.paged[stage] = self._fields(read.store for read in work.far if read.store not in needed)

    def gather(self, field: law.FieldOp, step: law.Step, scheme: Scheme, distribution: Distribution) -> None:
        sites = np.arange(field.size)
        fetch = Fetch(
            field.label.data, scheme.parts[field.shape], Route(sites, scheme.owner_map(field.shape)(sites), sites)
        )
        place(law.MoveOp(distribution.add(fetch), field.handle, self.of[field].handle), step)

    def fetch_pages(self, stage: law.StageOp, scheme: Scheme, distribution: Distribution) -> None:
        """Before a stage that is local already. A survey that fails leaves every page wanted."""
        if not (fields := self.paged.get(stage)):
            return
        wanted = {}
        for shape in dict.fromkeys(self.of[field].shape for field in fields):
            pages = self.declarations.space("pages", [-(-int(np.prod(shape)) // PAGE)])
            wanted[shape] = self.declarations.field(f"{stage.label.data}_pages", pages, np.dtype(bool))
        place(every := law.StageOp(f"{stage.label.data}.pages", self.declarations.unit.handle, gate=stage.gate), stage)
        for flags in wanted.values():
            seed = Writer(Block(), stage.location)
            seed.insert(law.YieldOp([seed.truth(True)]))
            Writer(every.body.block, stage.location).insert(law.UniqueOp(flags.handle, fill=seed.block))
        copies = [self.of[field] for field in fields]

        def mark(survey: law.StageOp) -> list[law.PublishOp]:
            ports, marks = {shape: marking(survey, flags) for shape, flags in wanted.items()}, []
            reads = (op for op in survey.body.walk() if isinstance(op, law.ReadOp) and op.store in copies)
            for _, read in {(read.site, read.parent): read for read in reads}.items():
                with before(read) as b:
                    site = site_op(read.site)
                    page = b.div(Site(site.shape, tuple(coordinates_of(b, site))).flat(b), PAGE)
                    there = b.at(wanted[site.shape].space, [page])
                    marks.append(b.publish(ports[site.shape], there, [b.truth(True)]))
            return marks

        survey_of(stage, mark)
        for shape, flags in wanted.items():
            alike = [field for field in fields if self.of[field].shape == shape]
            number = distribution.add_live(Paging(scheme.parts[shape], scheme.owner_map(shape), PAGE))
            place(law.FetchOp(number, flags.handle, [(field.handle, self.of[field].handle) for field in alike]), stage)


def _replaces_all(port: law.Port) -> bool:
    is_blind = isinstance(port, law.UniqueOp) and writes.is_covered(
        writes.whole(port.store), writes.certain_writes(port)
    )
    return is_blind or (port.blank is not None and not port.part)
