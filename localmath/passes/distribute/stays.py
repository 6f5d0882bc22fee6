"""Particles move. For the *stay* of a repeat, each item lives on a rank that owns what it writes, and goes home after.

Every stage on their fields runs over one roster. A guest has all its elements, and updates them as its host does.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp

from localmath.dialects import law
from localmath.passes.analysis.sites import is_whole, own_site
from localmath.passes.analysis.usage import usage
from localmath.passes.distribute.accesses import Shape, Work, accesses, lies_in, path_of, site_op
from localmath.passes.distribute.distribution import Distribution, Staying
from localmath.passes.distribute.parts import Block
from localmath.passes.distribute.rosters import WORD, Away, Row, can_write_away
from localmath.passes.distribute.shifts import Shifts, is_worth_shifting
from localmath.passes.distribute.ways import Way
from localmath.passes.distribute.writing import Declarations, place

FEWEST_ROUNDS = 3
"""Moving out and back costs as much as two visits."""


class Stay(Away):
    """The items move before the `leader`. `terms` are fields that others read, straight after they are written."""

    def __init__(
        self,
        repeat: law.RepeatOp,
        leader: law.StageOp,
        stages: Sequence[law.StageOp],
        blocks: Mapping[Shape, Block],
        terms: Collection[law.Store],
        declarations: Declarations,
        distribution: Distribution,
    ) -> None:
        space, name = leader.domain, leader.label.data
        assert isinstance(space, law.SpaceOp)
        home = blocks[space.shape]
        super().__init__(name, space.size, home, declarations, distribution)
        self.repeat, self.leader, self.terms, self.number = repeat, leader, terms, distribution.add_live(Staying(home))
        self.goes = declarations.field(f"{name}_goes", space, WORD)
        self.seat = declarations.field(f"{name}_seat", space, WORD)
        grid = blocks[next(_far_writes(leader, space.shape, blocks)).shape]
        self.shifts = Shifts(name, grid, declarations) if is_worth_shifting(stages, grid) else None
        self.passing: set[law.Store] = {self.goes, self.seat, *terms}
        """Those whose columns need not last from one stage to the next."""
        self.surveys: dict[law.StageOp, bool] = {}
        """Whether items move after each."""

    def host(self, work: Work) -> Row:
        terms = [port.store for port in law.ports_of(work.stage) if port.store in self.terms]
        row = super().host(work)
        if terms:
            place(self.returning(terms), work.stage, after=True)
        return row

    def returning(self, fields: Sequence[law.Store], last: bool = False) -> law.ReturnOp:
        self.passing.update(() if last else fields)
        return super().returning(fields, last)

    def close(self) -> None:
        """Once all its stages are local, and so all the columns are known."""
        columns = {field: column for field, column in self.roster.columns.items() if field not in self.passing}
        pairs = [(field.handle, column.handle) for field, column in columns.items()]
        place(law.LodgeOp(self.number, self.listing, pairs), self.repeat)
        leading = [*self.listing, *(self.roster.column(field).handle for field in (self.goes, self.seat))]
        for survey, moves in self.surveys.items():
            number = self.distribution.add_live(
                Staying(self.home, moves, self.shifts.shifting if self.shifts else None)
            )
            place(law.MigrateOp(number, leading, [column for _, column in pairs]), survey, after=True)
        place(self.returning([field for field in self.written if field in columns], last=True), self.repeat, after=True)


def find_stays(
    parent: ModuleOp | law.RepeatOp,
    shapes: Collection[Shape],
    ways: Mapping[law.StageOp, Way],
    split: Collection[Shape],
    terms: Collection[law.Store],
) -> Iterator[tuple[law.RepeatOp, law.StageOp, list[law.StageOp]]]:
    """For each of the shapes: the outermost repeats that allow a stay, each with its leader and all its stages."""
    for repeat in (op for op in parent.body.ops if isinstance(op, law.RepeatOp)):
        left = list(shapes)
        for shape in shapes if repeat.rounds is None or repeat.rounds >= FEWEST_ROUNDS else ():
            stages = [stage for stage in law.stages_in(repeat) if _uses(stage, shape, terms)]
            leaders = (stage for stage in stages if _follows_its_data(stage, shape, split))
            dealt = {field for op in repeat.walk() if isinstance(op, law.DealOp) for field in op.fields}
            is_stale = any(lies_in(store, [shape]) for each in stages for store in dealt & {*usage(each).reads})
            can_lodge = not is_stale and all(_can_lodge(stage, ways[stage], shape, split) for stage in stages)
            if can_lodge and (leader := next(leaders, None)):
                left.remove(shape)
                yield repeat, leader, stages
        yield from find_stays(repeat, left, ways, split, terms)


def _uses(stage: law.StageOp, shape: Shape, terms: Collection[law.Store]) -> bool:
    reads = (store for store in usage(stage).reads if store not in terms)
    return any(lies_in(store, [shape]) for store in (*reads, *(port.store for port in law.ports_of(stage))))


def _far_writes(stage: law.StageOp, shape: Shape, split: Collection[Shape]) -> Iterator[law.Store]:
    return (port.store for port in law.ports_of(stage) if port.publishes and lies_in(port.store, {*split} - {shape}))


def _follows_its_data(stage: law.StageOp, shape: Shape, split: Collection[Shape]) -> bool:
    return any(_far_writes(stage, shape, split)) and any(lies_in(store, [shape]) for store in usage(stage).reads)


def _can_lodge(stage: law.StageOp, way: Way, shape: Shape, split: Collection[Shape]) -> bool:
    """Whether an item needs only its own elements of the shape, and nothing else that lies by its number."""
    if way.kind not in ("split", "visited") or stage.ordered or stage.domain.shape != shape:
        return False
    if stage.is_stepped or not is_whole(stage.box, shape):
        return False
    own, others = own_site(stage), {*split} - {shape}
    if any(site != own for store, sites in usage(stage).reads.items() if lies_in(store, [shape]) for site in sites):
        return False
    paths = (path_of(site_op(op.site), False) for op, store in accesses(stage) if lies_in(store, others))
    if any(axis.binder is not None for path in paths if path for axis in path.start.axes):
        return False

    def suits(port: law.Port) -> bool:
        if lies_in(port.store, others):
            return way.kind == "visited"
        return can_write_away(port, shape)

    return all(map(suits, law.ports_of(stage)))
