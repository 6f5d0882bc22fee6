"""fold-by-logs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue

from localmath.dialects import manifest, plan
from localmath.dialects.facts import set_fact
from localmath.passes.emit.builder import Builder, Index, enclosing, erase
from localmath.passes.emit.folds import APART, Fold
from localmath.passes.emit.items import Items
from localmath.passes.emit.memory import I64, Site, index_dtype
from localmath.passes.emit.slices import Slice, effects_in
from localmath.passes.emit.steps import NOTHING, Plan, Steps
from localmath.passes.lowering import PlanPass

_FIRST_RUN = 16
_LONGEST_RUN = 2**24
_GROWTH = 8
"""How many times longer a run may be than the one before."""


@dataclass(frozen=True)
class FoldByLogs(PlanPass):
    """Folds in the one evaluation that does all else in a map, however many emits an item makes.

    Round by round, each thread takes a run of items. The first folds its emits, and the others log theirs for one
    thread to fold in order. Items that overflow a log are evaluated again, and the next runs are sized to fit.
    """

    name = "fold-by-logs"

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        maps: dict[plan.MapOp, list[Fold]] = {}
        for op in found:
            assert isinstance(op, plan.FoldOp)
            fold = Fold(op)
            with whole.before(op) as steps:
                fold.sow(steps)
            holders = {enclosing(emit, plan.MapOp) for emit in fold.emits}
            op.require(len(holders) <= 1 and None not in holders, "its emits stand in one map")
            for holder in filter(None, holders):
                maps.setdefault(holder, []).append(fold)
        for holder, folds in maps.items():
            with whole.before(holder) as steps:
                items = Items(whole, holder)
                _Rounds(items, folds, steps).build() if items.workers > 1 else _alone(items, folds, steps)
            erase(holder)
        for op in found:
            for commit in [use.operation for use in op.results[0].uses]:
                erase(commit)
            erase(op)


def _alone(items: Items, folds: Sequence[Fold], steps: Steps) -> None:
    with steps.kernel(items.op.label.data, 1) as (b, _):
        _fold_range(b, items, folds, effects_in(items.body), 0, items.end(b))


def _fold_range(
    b: Builder, items: Items, folds: Sequence[Fold], effects: Sequence[Operation], begin: Index, end: Index
) -> None:
    serial: dict[SSAValue, SSAValue] = {fold.op.handle: fold.serial(b).handle for fold in folds}
    with items.sweep(b, begin, end) as item:
        Slice(items.body, effects).copy(b, item.coordinates(b), replaced=serial)


class _Rounds:
    """A part's row of `ends` has its first item that is not logged, its longest log, and where each log then ended."""

    def __init__(self, items: Items, folds: Sequence[Fold], steps: Steps) -> None:
        self.items, self.folds, self.steps, self.room = items, folds, steps, steps.options.buffered(items.workers)
        self.effects = effects_in(items.body)
        self.emits = [emit for fold in folds for emit in items.emits(fold.op)]
        for op in self.effects:
            fold = op.to.owner if isinstance(op, plan.EmitOp) else None
            is_copied = isinstance(fold, plan.FoldOp) and fold.facts.method not in ("logged", "atomic")
            is_by_part = is_copied or isinstance(op, plan.BucketUse)
            items.op.require(not is_by_part, "beside logged folds, a map of several parts only stores and checks")
        entries = (items.workers - 1) * (self.room + APART)
        self.logs = [steps.cells("log", [index_dtype(fold.size), *fold.dtypes], entries) for fold in folds]
        self.ends = steps.array("log_ends", I64, items.workers, 2 + len(folds))
        self.first, self.length, self.going = (steps.word() for _ in range(3))

    def build(self) -> None:
        steps, repeat = self.steps, plan.RepeatOp(self.going, None)
        set_fact(repeat, "plan.whole", True)
        with steps.always():
            with steps.serial("first_round") as b:
                self._prepare_round(b, 0, _FIRST_RUN)
            with steps.within(repeat):
                with steps.kernel(self.items.op.label.data, self.items.workers) as (b, part):
                    self._log(b, part)
                with steps.serial("fold") as b:
                    self._replay(b)

    def _has_passed(self, b: Builder) -> SSAValue:
        return b.all(self.steps.is_set(b, manifest.OK), b.compare("eq", self.steps.get(b, plan.PENDING), NOTHING))

    def _prepare_round(self, b: Builder, first: Index, length: Index) -> None:
        self.steps.set(b, self.first, first)
        self.steps.set(b, self.length, length)
        self.steps.set(b, self.going, b.all(self._has_passed(b), b.compare("slt", first, self.items.end(b))))

    def _start_of(self, b: Builder, part: Index) -> Index:
        first, length = self.steps.get(b, self.first), self.steps.get(b, self.length)
        return b.min(b.add(first, b.mul(part, length)), self.items.end(b))

    def _base_of(self, b: Builder, part: Index) -> Index:
        return b.mul(b.sub(part, 1), self.room + APART)

    def _log(self, b: Builder, part: Index) -> None:
        begin, end, base = self._start_of(b, part), self._start_of(b, b.add(part, 1)), self._base_of(b, part)
        counts, kept = ([b.local(plan.INDEX, 0) for _ in self.folds] for _ in range(2))
        rest, longest, is_first = b.local(plan.INDEX, end), b.local(plan.INDEX, 0), b.compare("eq", part, 0)
        serials = [fold.serial(b).handle for fold in self.folds]

        def emit(op: Operation, inputs: list[SSAValue]) -> None:
            assert isinstance(op, plan.EmitOp)
            which = next(k for k, fold in enumerate(self.folds) if op.to is fold.op.handle)
            site, values = inputs[: len(op.site)], inputs[len(op.site) :]

            def fold() -> Sequence[Index]:
                b.insert(plan.EmitOp(serials[which], site, values))
                return []

            def log() -> Sequence[Index]:
                place = b.add(base, b.min(b.advance(counts[which]), self.room))
                self.logs[which].store(b, [Site(op.shape, tuple(site)).flat(b), *values], place)
                return []

            b.branch(is_first, fold, log)

        with self.items.sweep(b, begin, end) as item:
            inputs: dict[Operation, list[SSAValue]] = {op: [*op.site, *op.values] for op in self.emits}
            Slice(self.items.body, self.effects, inputs).copy(b, item.coordinates(b), emit)
            for count in counts:
                b.store(b.max(b.load(longest), b.load(count)), longest)

            def keep() -> Sequence[Index]:
                b.assign(kept, b.held(counts))
                return []

            def leave() -> Sequence[Index]:
                b.store(b.min(b.load(rest), item.flat(b)), rest)
                return []

            b.branch(b.compare("sle", b.load(longest), self.room), keep, leave)
        for column, value in enumerate(b.held([rest, longest, *kept])):
            self.ends.store(b, value, part, column)

    def _replay(self, b: Builder) -> None:
        steps, longest = self.steps, b.local(plan.INDEX, self.room // (2 * _GROWTH) + 1)
        with b.when(self._has_passed(b)), b.loop(1, self.items.workers) as part:
            base = self._base_of(b, part)
            for column, (fold, log) in enumerate(zip(self.folds, self.logs, strict=True), start=2):
                with b.loop(base, b.add(base, self.ends.load_index(b, part, column))) as position:
                    site, *values = log.load(b, position)
                    fold.into(b, b.index(site), values)
            rest, end = self.ends.load_index(b, part, 0), self._start_of(b, b.add(part, 1))
            _fold_range(b, self.items, self.folds, self.emits, rest, end)
            b.store(b.max(b.load(longest), self.ends.load_index(b, part, 1)), longest)
        with b.when(b.negate(steps.is_set(b, manifest.OK))):  # no report follows an interruption
            steps.set(b, plan.PENDING, NOTHING)
        half_full = b.binary(arith.DivUIOp, b.mul(steps.get(b, self.length), self.room // 2 + 1), b.load(longest))
        length = b.min(b.max(half_full, 1), _LONGEST_RUN)
        self._prepare_round(b, self._start_of(b, self.items.workers), length)
