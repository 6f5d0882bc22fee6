"""A *copy* has the whole shape of a split field. It serves the stages that run in full, and reads at computed keys."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from xdsl.ir import Operation

from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.passes.analysis import topology, writes
from localmath.passes.analysis.sites import items_of
from localmath.passes.analysis.usage import usage
from localmath.passes.distribute.accesses import Shape, Work, lies_in
from localmath.passes.distribute.distribution import Distribution, Fetch
from localmath.passes.distribute.pages import Pages
from localmath.passes.distribute.parts import route_of_ranges
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.writing import Declarations, Writer, place
from localmath.passes.footprint import describe

CHEAP = 2**17
"""Sites up to which a gather costs less than a survey of as many items."""


class Copies:
    def __init__(self, declarations: Declarations, split: Collection[Shape], ranks: int) -> None:
        self.declarations, self.split, self.ranks = declarations, split, ranks
        self.of: dict[law.FieldOp, law.FieldOp] = {}
        self.gathered: dict[law.StageOp, list[law.FieldOp]] = {}
        """The fields whose copies must be complete when a stage begins."""
        self.paged: dict[law.StageOp, list[law.FieldOp]] = {}
        """Those of which it needs only the pages that a survey finds."""
        self._pages: dict[law.StageOp, Pages] = {}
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
        stage, relations = work.stage, topology.closure(usage(work.stage).relations)
        self._redirect([*work.far, *relations])
        keys = [field for relation in relations for field in relation.fields]
        small = min(items_of(stage) // self.ranks, CHEAP)
        pages = self._pages[stage] = Pages(stage, work.far, keys, small, self.split)
        pages.prepare(self.declarations)
        self.gathered[stage], self.paged[stage] = self._fields(pages.complete), self._fields(pages.paged)

    def gather(self, field: law.FieldOp, step: law.Step, scheme: Scheme, distribution: Distribution) -> None:
        part = scheme.parts[field.shape]
        fetch = Fetch(field.label.data, part, route_of_ranges(part, scheme.owner_map(field.shape), [0], [field.size]))
        place(law.MoveOp(distribution.add(fetch), field.handle, self.of[field].handle), step)

    def fetch_pages(self, stage: law.StageOp, scheme: Scheme, distribution: Distribution) -> None:
        if stage in self._pages:
            self._pages[stage].fetch({copy: field for field, copy in self.of.items()}, scheme, distribution)


def _replaces_all(port: law.Port) -> bool:
    is_blind = isinstance(port, law.UniqueOp) and writes.is_covered(
        writes.whole(port.store), writes.certain_writes(port)
    )
    return is_blind or (port.blank is not None and not port.part)
