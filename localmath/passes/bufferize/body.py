"""A stage's body as loads, checks and emits."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import UnknownLoc, i32, i64
from xdsl.ir import Block, Operation, Region, SSAValue

from localmath.dialects import law, limits, manifest, plan
from localmath.dialects.facts import set_fact
from localmath.dialects.locations import error_at
from localmath.dialects.scalars import constant_value, exposed_float, is_float
from localmath.passes.analysis import writes
from localmath.passes.analysis.conversions import Conversions, is_checked_index
from localmath.passes.analysis.gaps import idle_lane
from localmath.passes.analysis.ranges import sure_indices
from localmath.passes.analysis.sites import StaticSite, static_site
from localmath.passes.analysis.slices import Slice
from localmath.passes.analysis.usage import may_be_endless
from localmath.passes.bufferize.storage import Storage
from localmath.passes.emit.builder import Builder, Index, region
from localmath.passes.emit.keys import find
from localmath.passes.emit.memory import Site
from localmath.sizes import (
    Extent,
    at_most,
    most_items,
    same,
)


def place_static(b: Builder, static: StaticSite, item: Site) -> Site:
    if static.is_own and same(static.shape, item.shape):
        return item
    coordinates = item.coordinates(b)
    held = []
    for axis, extent in zip(static.axes, static.shape, strict=True):
        base = 0 if axis.binder is None else b.mul(coordinates[axis.binder], axis.scale)
        is_shift = isinstance(axis.offset, int)
        held.append(
            b.shift(base, axis.offset, extent if axis.wraps else None) if is_shift else b.add(base, axis.offset)
        )
    return Site(static.shape, tuple(held))


def _with_one_nan(b: Builder, x: SSAValue) -> SSAValue:
    return b.select(b.insert(arith.CmpfOp(x, x, "ord")).result, x, b.constant(math.nan, x.type))


def _rounds_in(block: Block) -> int:
    """One, and at most how many the loops in it may make without a poll."""
    total = 1
    for op in block.ops:
        inner = [_rounds_in(each) for region in op.regions for each in region.blocks]
        if not isinstance(op, law.LoopOp):
            total += max(inner, default=1) - 1
        elif not may_be_endless(op):
            total += most_items(op.maximum) * inner[0]
    return min(total, plan.ROUNDS_A_POLL)


class Body:
    """Converts the ops of a slice. An item goes on after a check fails, so every computed place is kept in range."""

    def __init__(self, storage: Storage, b: Builder, part: Slice, item: Site) -> None:
        self.storage, self.b, self.part, self.item = storage, b, part, item
        self.values: dict[SSAValue, Any] = {}

    @functools.cached_property
    def conversions(self) -> Conversions:
        return Conversions(self.part.stage)

    @functools.cached_property
    def sure(self) -> set[tuple[Operation, int]]:
        return sure_indices(self.part.stage)

    def bind_item(self) -> None:
        b, stage = self.b, self.part.stage
        if stage.item in self.part.values:
            self.values[stage.item] = b.convert(self.item.flat(b), i64)
        for binder, coordinate in zip(stage.binders, self.item.held, strict=True):
            if binder in self.part.values:
                self.values[binder] = b.convert(coordinate, i64)

    def index(self, value: SSAValue) -> Index:
        number = constant_value(value)
        return int(number) if number is not None and abs(number) < 2**62 else self.b.index(self.values[value])

    def block(self, block: Block) -> None:
        outer = self.b.location
        for op in block.ops:
            if op in self.part.ops or op in self.part.checks:
                self.b.location = outer if isinstance(op.location, UnknownLoc) else op.location
                self.operation(op)
        self.b.location = outer

    def check(self, op: Operation, holds: SSAValue, reason: plan.Reason, actual: Any) -> None:
        if op in self.part.checks:
            self.b.check(holds, reason, actual)

    def assume(self, holds: SSAValue, value: Index, fallback: Index) -> SSAValue:
        return self.b.insert(plan.AssumeOp(holds, self.b.value(value), self.b.value(fallback))).result

    def ask(
        self, question: plan.Question, relation: law.Relation, site: Site, lane: Index | None, checked: bool
    ) -> Index:
        b = self.b
        operands = [
            relation.handle,
            site.operands(b),
            None if lane is None else b.value(lane),
            self.storage.fields_of(relation),
        ]
        return b.insert(plan.LookupOp(question, operands, checked)).answer

    def operation(self, op: Operation) -> None:
        b, values = self.b, self.values
        match op:
            case scf.IfOp():
                self.branch(op)
            case law.LoopOp():
                self.loop(op)
            case law.AtOp():
                values[op.site] = self.site(op)
            case law.SlotOp():
                message = "an index lies outside its array"
                values[op.slot] = self.within(op, self.index(op.position), op.extent, message)
            case law.ScalarOp():
                values[op.site] = values[op.element], b.add(op.component, values[op.slot] if op.slot else 0)
            case law.ReadOp():
                slot = values[op.slot] if op.slot else 0
                values[op.value] = self.storage.source(op.store).read(b, values[op.site], op.component, slot)
            case law.ExtentOp():
                values[op.results[0]] = b.value(op.size, i64)
            case law.ValueOp():
                values[op.value] = self.storage.single(op.parameter).load(b, 0)
            case law.RelationRead() | law.CollectionRead():
                values.update(zip(op.results, (b.convert(found, i64) for found in self.look_up(op)), strict=True))
            case law.ArrayOp():
                values[op.array] = self.array(op)
            case law.GetOp():
                values[op.value] = b.load(values[op.array], values[op.slot])
            case law.PutOp():
                b.store(values[op.value], values[op.array], values[op.slot])
            case law.CheckOp():
                expected, actual = op.expected.data if op.expected else None, op.actual and values.get(op.actual)
                self.check(op, values[op.condition], plan.Reason(op.contract.data, op.message.data, expected), actual)
            case law.HaltOp():
                b.insert(plan.HaltOp(values[op.condition]))
            case law.PublishOp():
                self.publish(op)
            case _:
                operands = [values[value] for value in op.operands]
                if (exposed := exposed_float(op)) is not None:
                    operands[exposed] = _with_one_nan(b, operands[exposed])
                elif isinstance(op, arith.SIToFPOp) and self.conversions.has_narrow_source(op):
                    operands = [b.convert(operands[0], i32)]
                copy = type(op).create(operands=operands, result_types=op.result_types, properties=dict(op.properties))
                if isinstance(op, arith.FPToSIOp) and self.conversions.may_be_capped(op):
                    set_fact(copy, "plan.tentative", True)
                    set_fact(copy, "plan.indexes", is_checked_index(op.result) or None)
                values[op.results[0]] = b.insert(copy).results[0]

    def look_up(self, op: law.RelationRead | law.CollectionRead) -> Sequence[Index]:
        b, values = self.b, self.values
        match op:
            case law.LaneOp():
                return [self.ask("lane", op.relation, values[op.site], self.index(op.lane), op in self.part.checks)]
            case law.RelationRead():
                return [self.ask("lanes", op.relation, values[op.site], None, False)]
            case law.GroupOp():
                starts, group = self.storage.parts_of(op.collection).starts, values[op.site].flat(b)
                last = starts.shape[0] - 1  # which is 0 without groups, where the item has already failed
                following = b.add(group, 1) if at_most(1, last) else b.min(b.add(group, 1), last)
                return [starts.load_index(b, group), starts.load_index(b, following)]
            case law.FindOp():
                count, key = self.storage.control(b, op.source), [values[scalar] for scalar in op.key]
                return [find(b, self.storage.source(op.collection), count, key)]
            case law.PositionOp():
                item, lane = (b.value(b.index(values[value])) for value in (op.item, op.lane))
                return [b.insert(plan.LookupOp("position", [op.source, [item], lane, []])).answer]
        return [self.storage.control(b, op.source)]

    def within(self, op: Operation, position: Index, extent: Index, message: str, axis: int = 0) -> Index:
        if not self.part.checks or (op, axis) in self.sure:
            return position
        inside = self.b.below(position, extent)
        reason = plan.Reason(
            "out_of_range", message, "0 <= index <" if isinstance(extent, Extent) else "0 <= index < count"
        )
        self.check(op, inside, reason.up_to(extent) if isinstance(extent, Extent) else reason, position)
        return self.assume(inside, position, 0)

    def site(self, op: law.AtOp) -> Site:
        b, static = self.b, static_site(op)
        message = f"an index lies outside {op.place.label.data!r}"
        if isinstance(op.place, law.CollectionOp) and op in self.part.checks:
            count = self.storage.control(b, op.within)
            position = b.index(b.add(self.values[op.coordinates[0]], op.offsets[0]))
            return Site(op.shape, (self.within(op, position, count, message),))
        if static:
            site = place_static(b, static, self.item)
            if static.is_inside:
                return site
            axes = enumerate(zip(site.coordinates(b), op.shape, strict=True))
            return Site(op.shape, tuple(self.within(op, x, n, message, axis) for axis, (x, n) in axes))
        held = []
        for axis, (value, offset, extent) in enumerate(zip(op.coordinates, op.offsets, op.extents, strict=True)):
            if axis in op.wrapped and not same(extent, 0):
                turned = b.shift(self.index(value), 0, extent)
                turned = b.shift(turned, offset, extent) if offset else turned
                held.append(turned if at_most(1, extent) else self.within(op, turned, extent, message, axis))
            else:
                held.append(self.within(op, b.index(b.add(self.values[value], offset)), extent, message, axis))
        return Site(op.shape, tuple(held))

    def array(self, op: law.ArrayOp) -> SSAValue:
        if op.values is not None:
            return self.storage.plan.table(op.values.data, op.scalar)
        if op.capacity is None:
            hint = f"fix the extents with `--extent` or law-specialize; or bound it: `of {op.scalar} room 1024`"
            raise error_at(op, "binding", f"nothing bounds this array's size, {op.size}", hint=hint)
        memory = self.b.local(op.scalar, shape=[op.capacity])
        with self.b.loop(0, op.size) as position:
            self.b.store(0, memory, position)
        return memory

    def publish(self, op: law.PublishOp) -> None:
        values = self.values
        if op in self.part.checks:
            assert isinstance(op.port, law.ResolveOp)
            for key in filter(lambda key: is_float(key.type), op.keys[: len(op.port.scores)]):
                is_number = self.b.insert(arith.CmpfOp(values[key], values[key], "ord")).result
                self.check(op, is_number, plan.Reason("invalid_score", "a score is NaN", "a number"), values[key])
        place = op.scalar.at if op.scalar else op.site and op.site.owner
        if isinstance(place, law.AtOp) and same(place.place.size, 0):
            return  # a write into nothing has already failed
        site, given = values[op.site] if op.site else Site((), ()), [values[value] for value in (*op.values, *op.keys)]
        if op.scalar is not None:
            (site, component), first = values[op.scalar.site], op.scalar.member_in(op.port.store).first
            position = self.b.sub(component, first)
            if isinstance(op.port, law.StateOp):
                member = law.member_of(op.port.store.dtype, first)
                return self.storage.source(op.port.store).arrays[member].store(self.b, given[0], site, position)
            site = site.extended(self.b, position, len(op.port.part))
        if isinstance(op.port, law.StateOp):
            self.storage.source(op.port.store).store(self.b, given, site)
        elif law.stage_of(op).ordered:  # it prints, and its port's value counts the records
            position, records = values[op.through].load_index(self.b, 0), self.storage.home(op.port.store)
            values[op.through].store(self.b, self.b.add(position, 1), 0)
            with self.b.when(self.b.below(position, records.size)):
                records.store(self.b, given, position)
        else:
            self.b.insert(plan.EmitOp(values[op.through], site.operands(self.b), given, writes.may_replace(op)))

    def branch(self, op: scf.IfOp) -> None:
        kept = [result for result in op.results if result in self.part.values]

        def arm(block: Block | None) -> Callable[[], list[SSAValue]]:
            def evaluate() -> list[SSAValue]:
                if block is None or block.last_op is None:
                    return []
                self.block(block)
                return [self.values[block.last_op.operands[result.index]] for result in kept]

            return evaluate

        then, otherwise = (arm(side.first_block) for side in op.regions)
        results = self.b.branch(self.values[op.cond], then, otherwise)
        self.values.update(zip(kept, results, strict=True))

    def loop(self, op: law.LoopOp) -> None:
        b, begin, end = self.b, self.values[op.begin], self.values[op.end]
        first, last = b.convert(begin, plan.INDEX), b.convert(end, plan.INDEX)
        is_watched = may_be_endless(op)
        if self.part.checks and not is_watched and (op, 0) not in self.sure:
            rounds, most = b.sub(end, begin), limits.BRIEF if op.most is None else op.maximum
            bounded = b.either(b.compare("sle", end, begin), b.compare("ule", rounds, most))
            message = "there are more values than the maximum"
            self.check(op, bounded, plan.Reason("bound_exceeded", message, "at most").up_to(most), rounds)
            last = self.assume(bounded, last, first)
        if op not in self.part.ops:
            return
        kept = [k for k, argument in enumerate(op.body.block.args[1:]) if argument in self.part.values]
        initial = [self.values[op.initial[k]] for k in kept]

        def round_(counter: SSAValue, carried: Sequence[SSAValue]) -> list[SSAValue]:
            arguments = op.body.block.args
            self.values[arguments[0]] = b.convert(counter, i64)
            self.values.update(zip((arguments[k + 1] for k in kept), carried, strict=True))
            self.block(op.body.block)
            return [self.values[op.next.carried[k]] for k in kept]

        results: Sequence[SSAValue]
        idle = idle_lane(op, self.part)
        if op.next.proceed is None and idle is None and not is_watched:
            step = b.constant(1)
            with b.inside(Block(arg_types=[plan.INDEX, *(value.type for value in initial)])) as body:
                b.insert(scf.YieldOp(*round_(body.args[0], body.args[1:])))
            results = b.insert(scf.ForOp(first, last, step, initial, body)).results
        else:
            state = [first, b.truth(True), *initial]
            types = [value.type for value in state]
            with b.inside(Block(arg_types=types)) as test:
                is_counted = constant_value(op.end) != limits.UNBOUNDED or constant_value(op.begin) != 0
                within = b.compare("slt", test.args[0], last) if is_counted else None
                b.insert(scf.ConditionOp(b.all(test.args[1], within), *test.args))
            with b.inside(Block(arg_types=types)) as body:
                carried = round_(body.args[0], body.args[2:])
                following = self.leap(idle, body.args[0]) if idle else b.add(body.args[0], 1)
                proceed = self.values[op.next.proceed] if op.next.proceed else body.args[1]
                if is_watched:
                    goes_on = b.insert(plan.PollOp(_rounds_in(op.body.block))).goes_on
                    self.check(op, goes_on, plan.Reason(manifest.INTERRUPTION, "the loop was stopped"), None)
                    proceed = b.all(proceed, goes_on)
                b.insert(scf.YieldOp(b.value(following), proceed, *carried))
            results = b.insert(scf.WhileOp(state, types, Region(test), Region(body))).results[2:]
        self.values.update(zip((op.final[k] for k in kept), results, strict=True))

    def leap(self, lane: law.LaneOp, counter: SSAValue) -> Index:
        """The next round's counter, past the absent lanes that follow this round's."""
        b = self.b
        in_gap = b.all(b.compare("eq", self.values[lane.endpoint], law.ABSENT), b.below(counter, lane.relation.degree))
        end = b.choose(in_gap, lambda: self.ask("gap", lane.relation, self.values[lane.site], counter, False), counter)
        return b.max(end, b.add(counter, 1))


def port_region(storage: Storage, block: Block | None) -> Region:
    """A fill, a seed or a way to combine."""
    if block is None:
        return Region()
    port, end = block.parent_op(), block.last_op
    assert port is not None and end is not None
    part = Slice(law.stage_of(port))
    part.ops = dict.fromkeys(op for op in block.walk() if not isinstance(op, law.YieldOp | scf.YieldOp))
    part.values = {result for op in part.ops for result in op.results}

    def convert(b: Builder, *arguments: SSAValue) -> list[SSAValue]:
        body = Body(storage, b, part, Site((), ()))
        body.values.update(zip(block.args, arguments, strict=True))
        body.block(block)
        return [body.values[value] for value in end.operands]

    return region(block.arg_types, convert, port.location)
