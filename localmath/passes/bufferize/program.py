"""A law's sequence of stages and repeats as the steps of one entry, in which buffers may take turns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from localmath.dialects import law, manifest, plan
from localmath.dialects.facts import set_fact
from localmath.dialects.law import schedule_of
from localmath.passes.analysis import regions, writes
from localmath.passes.analysis.dependencies import steps_of
from localmath.passes.analysis.sites import Box
from localmath.passes.bufferize.ranks import communicate, forgiving
from localmath.passes.bufferize.rotation import Rotor
from localmath.passes.bufferize.stage import Stage
from localmath.passes.bufferize.storage import Storage
from localmath.passes.bufferize.walk import Walk
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.memory import Array, Elements
from localmath.passes.emit.steps import Plan, Steps
from localmath.passes.schedule.rotations import rotations_in
from localmath.passes.schedule.tiles import Run
from localmath.sizes import at_most

_FEW_ROUNDS = 64


class Program:
    def __init__(self, whole: Plan) -> None:
        module = whole.module
        self.steps, self.storage = Steps(whole, module.location), Storage(whole)
        self.declared = {op: number for number, op in enumerate(law.declarations(module).values())}
        self.numbers = {stage: number for number, stage in enumerate(law.stages_in(module))}
        self.spares: dict[law.Store, tuple[Elements, int]] = {}
        """For a field that alternates: the memory that it is not in, and the status word set while it is away."""
        self.homes: dict[law.Store, Elements] = {}
        """Where such a field was when its repeat began."""
        self.is_sure = True
        """Whether every repeat around the step in hand is counted."""

    def sequence(self, parent: ModuleOp | law.RepeatOp, rotors: Sequence[Rotor] = ()) -> None:
        ops, by_stage = iter(steps_of(parent)), {rotor.rotation.stage: rotor for rotor in rotors}
        for op in ops:
            self.steps.location = op.location
            count = schedule_of(op).tiled_stages if isinstance(op, law.StageOp) else 0
            together = [op, *itertools.islice(ops, max(count - 1, 0))]
            with ExitStack() as debts:
                for rotor in rotors:
                    debts.enter_context(rotor.around(together))
                if count:
                    run = Run(together, repeats=False)  # type: ignore[arg-type]
                    self.tiles(run, plan.Tiling(schedule_of(run.stages[0]).tile, tuple(run.periodic)))
                elif isinstance(op, law.StageOp) and op in by_stage:
                    with self.stage(op, []):
                        by_stage[op].turn()
                else:
                    self.step(parent, op)

    def step(self, parent: ModuleOp | law.RepeatOp, op: law.Step) -> None:
        if isinstance(op, law.StageOp):
            turning = [port.store for port in law.ports_of(op) if schedule_of(port).alternates]
            with self.stage(op, turning), forgiving(self.steps, op):
                elsewhere = {store: self.spares[store][0] for store in turning}
                for store in turning:
                    if _changes_rim(parent, store):
                        self.copy_rim(store, op.box)
                (Walk if op.ordered else Stage)(self.storage, self.steps, op, elsewhere).lower(self.declared)
        elif isinstance(op, law.RepeatOp):
            self.repeat(op)
        elif isinstance(op, law.Transfer):
            communicate(self.storage, self.steps, op)

    @contextmanager
    def stage(self, op: law.StageOp, turning: list[law.Store]) -> Iterator[None]:
        """After its steps, the spares hold the fields that are `turning`."""
        steps, storage = self.steps, self.storage
        steps.location = op.location
        with steps.within(plan.StageOp(self.numbers[op])):
            yield
            if turning:
                with steps.serial("turn") as b:
                    for store in turning:
                        spare, away = self.spares[store]
                        self.spares[store] = storage.source(store), away
                        storage.moved = storage.moved | {store: spare}
                        steps.set(b, away, int(spare is not self.homes[store]))

    def copy_rim(self, store: law.Store, box: Box) -> None:
        """Gives the spare what a stage over a box does not write."""
        for rim in writes.subtract(writes.whole(store), box):
            self.steps.copy("rim", self.storage.source(store), self.spares[store][0], rim)

    def tiles(self, run: Run, tiling: plan.Tiling, index: Array | None = None) -> None:
        def named(stores: Iterable[law.Store]) -> list[SSAValue]:
            return [self.storage.source(store).arrays[0].memory for store in stores]

        spares = [self.spares[store][0].arrays[0].memory for store in run.carried]
        operands = [
            named(run.carried),
            spares,
            *map(named, (run.hidden, run.copied, run.fetched)),
            [index.memory] if index else [],
        ]
        with self.stage(run.stages[0], run.carried), self.steps.within(plan.TilesOp(operands, tiling)):
            for stage in run.stages:
                Stage(self.storage, self.steps, stage).map(stage.box)
                if schedule_of(stage).rotates and self.steps.block.last_op:
                    set_fact(self.steps.block.last_op, "plan.rotates", True)

    def _may_count(self, repeat: law.RepeatOp) -> bool:
        """Its rounds are launched even if the repeat around it has ended, so then they must be few."""
        if not repeat.rounds or repeat.until or (repeat.counter and repeat.rounds > repeat.most_rounds):
            return False
        is_innermost = not any(isinstance(op, law.RepeatOp) for op in repeat.body.ops)
        return self.is_sure or (is_innermost and repeat.rounds <= _FEW_ROUNDS)

    def repeat(self, repeat: law.RepeatOp) -> None:
        steps, storage, schedule = self.steps, self.storage, schedule_of(repeat)
        stages, depth = [op for op in repeat.body.ops if isinstance(op, law.StageOp)], schedule.rounds_per_tile
        ports = [(port, stage) for stage in stages for port in law.ports_of(stage)]
        turning = {port.store: stage.box for port, stage in ports if schedule_of(port).alternates}
        turning |= {store: writes.whole(store) for store in turning if _changes_rim(repeat, store)}
        if run := Run(stages, repeats=True) if schedule.tile else None:
            turning = {store: writes.whole(store) for store in run.carried}
        for store, box in turning.items():
            spare = steps.like(f"{store.label.data}.spare", storage.source(store))
            self.spares[store], self.homes[store] = (spare, steps.word()), storage.source(store)
            self.copy_rim(store, box)
        rotors = [Rotor(storage, steps, rotation) for rotation in ([] if run else rotations_in(repeat))]
        period = math.lcm(2 if turning else 1, *(rotor.rotation.period for rotor in rotors))
        is_counted = steps.options.on_gpu and not run and self._may_count(repeat)
        rounds = _Counted(steps, repeat, period) if is_counted else _Rounds(storage, steps, repeat)
        bound = None if repeat.rounds is None else -(-repeat.rounds // (period * depth))
        loop = plan.RepeatOp(rounds.going, bound)
        set_fact(loop, "plan.untiled", any(law.pin_of(stage).tile is not None for stage in stages) or None)
        set_fact(loop, "plan.counted", True if is_counted else None)
        set_fact(loop, "plan.early", True if repeat.until else None)

        def one_way_round() -> None:
            if run:
                self.tiles(run, plan.Tiling(schedule.tile, tuple(run.periodic), depth, rounds.left), rounds.index)
            else:
                self.sequence(repeat, rotors)
            rounds.count(depth)

        outside = storage.rounds
        if repeat.index and rounds.index:
            storage.rounds = outside | {repeat.index: rounds.index}
        is_sure, self.is_sure = self.is_sure, self.is_sure and is_counted
        with steps.within(loop):
            for way in range(period):
                with rounds.guard(way):
                    one_way_round()
        storage.rounds, self.is_sure = outside, is_sure
        for rotor in rotors:
            rotor.go_home()
        for store, box in turning.items():
            spare, away = self.spares.pop(store)
            with steps.within(plan.GuardOp(away)), steps.always():
                steps.copy("home", spare, storage.source(store), box)
                with steps.serial("home") as b:
                    steps.set(b, away, 0)


def _changes_rim(parent: ModuleOp | law.RepeatOp, store: law.Store) -> bool:
    """Whether a step may write outside the box of a stage in which the field alternates.

    An exchange does not count: it writes only ghosts, and does so before each read.
    """
    moves = (op for op in parent.walk() if isinstance(op, law.Transfer) and not isinstance(op, law.ExchangeOp))
    ports = [port for stage in law.stages_in(parent) for port in law.ports_of(stage) if port.store is store]
    return any(store in move.destinations for move in moves) or not all(
        _keeps_within(other, law.stage_of(port).box)
        for port in ports
        for other in ports
        if other is not port and schedule_of(port).alternates
    )


def _keeps_within(port: law.Port, box: Box) -> bool:
    is_plain = isinstance(port, law.UniqueOp | law.ReduceOp) and port.blank is None
    return is_plain and all(writes.is_covered(region.box, [box]) for region in regions.written_by(port))


class _Rounds:
    """The status words of a repeat: the rounds that are left, and whether to go on."""

    def __init__(self, storage: Storage, steps: Steps, repeat: law.RepeatOp) -> None:
        self.storage, self.steps, self.repeat = storage, steps, repeat
        self.left, self.going = steps.word(), steps.word()
        self.index = steps.array("round", repeat.counter.dtype, 1) if repeat.counter else None
        with steps.always(), steps.serial("first_round") as b:
            times = storage.control(b, repeat.times) if repeat.times else repeat.size
            assert times is not None
            if repeat.size is None or not at_most(0, repeat.size):
                reason = plan.Reason("invalid_control", "the number of rounds is negative", "at least 0")
                b.check(b.compare("sge", times, 0), reason, times)
            if self.index:
                self.index.store(b, 0, 0)
                if repeat.size is None or not at_most(repeat.size, repeat.most_rounds):
                    most = repeat.most_rounds
                    reason = plan.Reason("invalid_control", "the index cannot hold every round", f"at most {most}")
                    b.check(b.compare("sle", times, most), reason, times)
            self._leave(b, times, None)

    def guard(self, way: int) -> AbstractContextManager[None]:
        """Around each of the rounds that are written out."""
        return self.steps.within(plan.GuardOp(self.going)) if way else nullcontext()

    def count(self, done: int) -> None:
        steps, until = self.steps, self.repeat.until
        steps.location = self.repeat.location
        with steps.always(), steps.serial("next_round") as b:
            if self.index:
                self.index.store(b, b.add(self.index.load(b, 0), done), 0)
            proceed = until and b.negate(b.value(self.storage.control(b, until)))
            self._leave(b, b.sub(steps.get(b, self.left), done), proceed)

    def _leave(self, b: Builder, rounds: Index, proceed: SSAValue | None) -> None:
        self.steps.set(b, self.left, rounds)
        self.steps.set(b, self.going, b.all(self.steps.is_set(b, manifest.OK), b.compare("sgt", rounds, 0), proceed))


class _Counted:
    """On a GPU a known number of rounds is launched, so that no kernel waits for one that counts them."""

    going, left = manifest.OK, None

    def __init__(self, steps: Steps, repeat: law.RepeatOp, period: int) -> None:
        assert repeat.rounds is not None
        self.steps, self.period, self.last_ways = steps, period, repeat.rounds % period or period
        self.index = steps.array("round", repeat.counter.dtype, 1) if repeat.counter else None
        self.whole_periods = steps.word() if self.last_ways < period else None
        if self.index or self.whole_periods:
            with steps.serial("first_round") as b:
                if self.index:
                    self.index.store(b, 0, 0)
                if self.whole_periods:
                    steps.set(b, self.whole_periods, repeat.rounds // period + 1)

    def guard(self, way: int) -> AbstractContextManager[None]:
        steps, word = self.steps, self.whole_periods
        if word and not way:
            with steps.serial("next_period") as b:
                steps.set(b, word, b.sub(steps.get(b, word), 1))
        return steps.within(plan.GuardOp(word)) if word and way >= self.last_ways else nullcontext()

    def count(self, done: int) -> None:
        if self.index:
            with self.steps.serial("next_round") as b:
                self.index.store(b, b.add(self.index.load(b, 0), done), 0)
