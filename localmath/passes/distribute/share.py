"""The stages that touch split spaces: what each needs on its way, and then its form on one rank's parts."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

from xdsl.dialects.builtin import StringAttr
from xdsl.transforms.dead_code_elimination import region_dce

from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.passes.analysis.dependencies import can_fail
from localmath.passes.distribute import accesses, localise
from localmath.passes.distribute.accesses import Work
from localmath.passes.distribute.appends import keep_own_appends
from localmath.passes.distribute.copies import Copies
from localmath.passes.distribute.distribution import Agreement, Distribution
from localmath.passes.distribute.own_writes import OwnWrites
from localmath.passes.distribute.reductions import Reductions
from localmath.passes.distribute.rosters import Away, Row
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.simplify import spell_out_steps
from localmath.passes.distribute.stays import Stay
from localmath.passes.distribute.totals import Totals, only_totals
from localmath.passes.distribute.visits import Visit
from localmath.passes.distribute.ways import Way
from localmath.passes.distribute.writing import Declarations, erase


class Share:
    """Making it adds the surveys and returns that the stages need, to the whole law."""

    def __init__(
        self, ways: Mapping[law.StageOp, Way], stays: Mapping[law.StageOp, Away], copies: Copies, is_mesh: bool
    ) -> None:
        self.stays, self.copies, self.declarations, self.is_mesh = dict(stays), copies, copies.declarations, is_mesh
        self.works: dict[law.StageOp, Work] = {}
        self.visits: dict[law.StageOp, Visit] = {}
        self.sifted: dict[law.StageOp, OwnWrites] = {}
        for stage, way in ways.items():
            if way.kind == "whole":
                for back in copies.run_in_full(stage):
                    self._add(back)
            else:
                self._prepare(stage, way)

    def _add(self, stage: law.StageOp, goes_anywhere: bool = False) -> Work:
        self.works[stage] = accesses.work_of(
            stage, self.copies.split, self.is_mesh, goes_anywhere or stage in self.stays
        )
        return self.works[stage]

    def _prepare(self, stage: law.StageOp, way: Way) -> None:
        if stage.is_stepped and not stage.ordered:
            spell_out_steps(stage)
        work, stay = self._add(stage, way.kind in ("visited", "sifted")), self.stays.get(stage)
        if way.kind == "sifted":
            self.sifted[stage] = OwnWrites(law.ports_of(stage), self.copies.split)
        if way.kind == "visited":
            assert stay is None or isinstance(stay, Stay)
            self.visits[stage] = Visit(work, self.copies.split, self.declarations, stay)
        self.copies.read_far(work)
        if visit := self.visits.get(stage):
            self.stays |= {visit.survey: stay} if stay else {}
            self.copies.read_far(self._add(visit.survey))

    def described(self, stage: law.StageOp, way: Way) -> dict[str, object]:
        both = [stage, self.visits[stage].survey] if stage in self.visits else [stage]
        gathers, pages = (
            sorted({field.label.data for each in both for field in fields.get(each, ())})
            for fields in (self.copies.gathered, self.copies.paged)
        )
        needs = {"gathers": gathers, "pages": pages, "moves": stage in self.stays}
        return {"name": stage.label.data, "runs": way.kind, "reason": way.reason, **needs}

    def rewrite(self, scheme: Scheme, waiting: Collection[law.StageOp], distribution: Distribution, rank: int) -> None:
        """The totals of the stages that are `waiting` are gathered with the next one's."""
        declarations, module, ranks = self.declarations, self.declarations.module, self.copies.ranks
        fields = [op for op in module.ops if isinstance(op, law.FieldOp) and accesses.lies_in(op, scheme.parts)]
        fields = [op for op in fields if op.handle.first_use is not None or op in self.copies.of]
        scheme.spaces = {
            shape: declarations.space(f"{declarations.shapes[shape]}_part", part.local_shape)
            for shape, part in scheme.parts.items()
        }
        scheme.describe()
        for stage in law.stages_in(module):
            _fix_order(stage, self.works.get(stage), scheme)
        for each in self.visits.values():
            each.find_owners(scheme, rank)
        owning, totals = {}, Totals()
        for stage, work in self.works.items():
            trees = {port: accesses.tree_of(port) for port in work.combined}
            agreement = localise.agreement_of(work, scheme)
            costs_a_collective = agreement is not None and not agreement.once
            is_shared_failure = only_totals(work) and can_fail(stage) and (costs_a_collective or bool(totals.pairs))
            row = self._make_local(work, agreement, scheme, distribution)
            self.copies.fetch_pages(stage, scheme, distribution)
            if is_shared_failure:
                totals.carry_failure(stage, declarations, ranks)
            if work.items.shape in scheme.parts:
                reductions = Reductions(
                    work, scheme, declarations, distribution, ranks, row, self.stays.get(stage), totals
                )
                owning[stage] = reductions.owns_item
                reductions.combine(trees)
                if trees and stage not in waiting:
                    totals.place_after(reductions.last, distribution)
                    totals = Totals()
        for stage in law.stages_in(module):
            keep_own_appends(stage, owning.get(stage), rank, ranks)
        for stay in dict.fromkeys(self.stays.values()):
            stay.close()
        for split in fields:
            distribution.parts[split.label.data] = scheme.parts[split.shape]
            split.operands[0] = scheme.spaces[split.shape].handle
        _tidy(declarations, rank)

    def _make_local(
        self, work: Work, agreement: Agreement | None, scheme: Scheme, distribution: Distribution
    ) -> Row | None:
        stage, stay, row = work.stage, self.stays.get(work.stage), None
        if stage in self.sifted:  # only a conflict is not seen by every rank
            agreement = agreement if agreement and agreement.destinations else None
            self.sifted[stage].keep(scheme.place)
        elif work.visits:
            number, row = (stay.number, stay.host(work)) if stay else self.visits[stage].host(scheme, distribution)
            agreement = agreement and replace(agreement, domain=number)
            if stage in self.visits:
                self.visits[stage].keep_own_writes(scheme, distribution)
        else:
            localise.localise(work, scheme, self.declarations)
        if agreement is not None:
            set_fact(stage, "agreement", len(distribution.agreements))
            distribution.agreements.append(agreement)
        return row


def _fix_order(stage: law.StageOp, work: Work | None, scheme: Scheme) -> None:
    """Every rank makes these folds in full, on threads of its own. With other bits one could leave a repeat alone."""
    for port in law.ports_of(stage):
        is_shared = not accesses.lies_in(port.store, scheme.parts) and port not in (work.combined if work else ())
        if isinstance(port, law.ReduceOp) and port.order == "relaxed" and is_shared:
            port.ordering = StringAttr("canonical")


def _tidy(declarations: Declarations, rank: int) -> None:
    """Only the first rank prints. What was found of the whole law no longer holds."""
    for stage in law.stages_in(declarations.module):
        for port in [port for port in law.ports_of(stage) if port.prints and rank]:
            for printing in (*port.publishes, port):
                erase(printing)
        region_dce(stage.body)
    declarations.drop_unused()
    for op in declarations.module.walk():
        for finding in ("footprint", "proofs", "proved", "along", "beside", "level"):
            op.attributes.pop(finding, None)
