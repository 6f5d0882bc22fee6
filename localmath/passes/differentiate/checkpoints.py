"""A repeat's checkpoints: a stack of states, placed at run time by Griewank's binomial rule.

With `c` of them, and each round run at most `r` times, binomial(c + r, c) rounds can be reversed.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import f64, i64
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law, limits
from localmath.dialects.scalars import value_type
from localmath.passes.differentiate.building import BOOL, INT64, Body, Stage, Workshop, refused
from localmath.passes.differentiate.writers import put_in_place_of
from localmath.sizes import Extent

_MOST_RUNS = 2**10
"""Past these the rule is not followed exactly, which costs only time."""


def repeating(like: law.RepeatOp, times: Any, steps: Sequence[Operation], **controls: Any) -> law.RepeatOp:
    repeat = law.RepeatOp(times, **controls)
    repeat.location = like.location
    repeat.body.block.add_ops(steps)
    return repeat


class Rounds:
    """Counts a repeat's rounds. Backwards, `target` is the round that is being reversed."""

    def __init__(self, shop: Workshop, repeat: law.RepeatOp) -> None:
        self.shop, self.repeat, self.one = shop, repeat, shop.space((1,))
        self.target = self.word("target")
        self.index = None if repeat.counter is None else self.word("index", repeat.counter.dtype)

    def word(self, name: str, dtype: Any = INT64) -> law.FieldOp:
        return self.shop.field(f"rounds.{name}", self.one, dtype)

    def control(self, label: str) -> Stage:
        return Stage(label, self.repeat, self.one)

    def steps(self) -> list[Any]:
        """A copy of a round, which takes its number from the field `index`."""
        steps = [step.clone() for step in self.repeat.body.ops]
        for step in steps if self.index else ():
            self._read_index(step)
        return steps

    def _read_index(self, op: Any) -> None:
        counter, index = self.repeat.index, self.index
        assert index is not None
        if isinstance(op, law.ValueOp) and op.parameter is counter:
            b = Body(Block(), op.location)
            value = b.single(index)
            if self.repeat.rounds is not None:
                value = b.cast("trunci", b.clamped(b.widened(value, index.dtype), self.repeat.rounds), value.type)
            op.value.replace_all_uses_with(value)
            return put_in_place_of(op, b.block)
        if isinstance(op, law.Port) and any(counter in inner.operands for inner in op.walk()):
            raise refused(op, "lm.vjp cannot follow a seed, a fill or an `op=` that uses the round's number")
        is_shadowed = isinstance(op, law.RepeatOp) and op.index is counter
        operands = [index.handle if operand is counter else operand for operand in op.operands]
        op.operands = [*operands[:-1], counter] if is_shadowed else operands
        for inner in () if is_shadowed else [inner for r in op.regions for b in r.blocks for inner in b.ops]:
            self._read_index(inner)

    def number(self, *terms: Any) -> list[Operation]:
        """Sets `index` to the sum of some words and parameters."""
        if self.index is None:
            return []
        b = self.control("number the round")
        total = b("addi", *map(b.single, terms)) if len(terms) > 1 else b.single(terms[0])
        b.assign(self.index, [b.cast("trunci", total, value_type(self.index.dtype))])
        return [b.op]

    def start(self) -> Stage:
        """`target` becomes the number of rounds, or 0 if they are to be counted."""
        b, repeat = self.control("count the rounds"), self.repeat
        source: Any = repeat.times and repeat.times.owner
        count = 0 if repeat.until else b.widened(b.single(source), source.dtype) if source else repeat.size
        b.assign(self.target, [count])
        return b

    def move(self, by: int) -> tuple[Stage, SSAValue]:
        b = self.control("count a round")
        b.assign(self.target, [target := b("addi", b.single(self.target), by)])
        return b, target


class Checkpoints:
    """The live state is that before round `position`. The top of the stack holds that before round `places[top]`."""

    def __init__(self, rounds: Rounds, state: Sequence[Any], slots: Extent) -> None:
        self.rounds, self.slots, shop = rounds, slots, rounds.shop
        self.position, self.base, self.stride, self.top = map(rounds.word, ("position", "base", "stride", "top"))
        self.keeps, self.arrived = rounds.word("keeps", BOOL), rounds.word("arrived", BOOL)
        self.places = shop.field("rounds.places", shop.space((slots,)), INT64)
        self.counter = shop.declare(law.ParameterOp(shop.name("rounds.counter"), INT64)) if rounds.index else None
        if any(len(field.shape) == limits.RANK for field in state):
            raise refused(rounds.repeat, f"a checkpoint needs one more axis, and a space has at most {limits.RANK}")
        self.tapes = {
            field: shop.field(f"{field.label.data}.checkpoints", shop.space((slots, *field.shape)), field.dtype)
            for field in state
        }

    def place(self, b: Body, slot: SSAValue) -> SSAValue:
        return b.at(self.places.on, [b.clamped(slot, self.slots)])

    def start(self) -> list[Operation]:
        b = self.rounds.start()
        for word in (self.position, self.top, self.places):
            b.assign(word, [0], site=b.at(word.on, [0]))
        return [b.op, *self.transfer(saves=True)]

    def transfer(self, saves: bool, gate: SSAValue | None = None) -> list[Operation]:
        steps: list[Operation] = []
        for field, tape in self.tapes.items():
            b = Stage(f"{'save' if saves else 'restore'} {field.label.data}", self.rounds.repeat, field.on, gate)
            here, there = b.own(field), b.at(tape.on, [b.clamped(b.single(self.top), self.slots), *b.op.binders])
            if saves:
                b.assign(tape, b.element(field, here), site=there)
            else:
                b.assign(field, b.element(tape, there))
            steps.append(b.op)
        return steps

    def retreat(self) -> list[Operation]:
        """To the last checkpoint that is not after the round before."""
        b, target = self.rounds.move(-1)
        top = b.single(self.top)
        top = b.select(b.compare("sgt", b.read(self.places, self.place(b, top)), target), b("subi", top, 1), top)
        b.assign(self.top, [top])
        b.assign(self.position, [b.read(self.places, self.place(b, top))])
        return [b.op, *self.transfer(saves=False)]

    def advance(self, steps: Sequence[Operation]) -> Operation:
        """Runs the rounds up to `target`, and leaves checkpoints on the way."""
        rounds, repeat = self.rounds, self.rounds.repeat
        numbered = [*rounds.number(self.base, self.counter), *steps]
        leg = repeating(repeat, self.stride.handle, numbered, index=self.counter and self.counter.handle)
        saves = self.transfer(saves=True, gate=self.keeps.handle)
        return repeating(repeat, self.slots, [self.plan(), leg, *saves], until=self.arrived.handle)

    def plan(self) -> Operation:
        b = self.rounds.control("place a checkpoint")
        position, top = b.single(self.position), b.single(self.top)
        left, held = b("subi", b.single(self.rounds.target), position), b("subi", self.slots, top)
        wanted = b("minsi", b("maxsi", _stride(b, left, held), 1), left)
        stride = b.select(b.compare("sgt", held, 1), wanted, left)
        keeps, following = b.compare("slt", stride, left), b("addi", position, stride)
        top = b.select(keeps, b("addi", top, 1), top)
        site = self.place(b, top)
        b.assign(self.places, [b.select(keeps, following, b.read(self.places, site))], site=site)
        words = {self.base: position, self.stride: stride, self.position: following, self.top: top, self.keeps: keeps}
        for word, value in (words | {self.arrived: b.compare("sge", stride, left)}).items():
            b.assign(word, [value])
        return b.op


def _stride(b: Body, left: SSAValue, held: SSAValue) -> SSAValue:
    """The rounds to the next checkpoint, with `held` of them from the top one on. Floats cannot overflow here."""
    states, c = b("addf", b.cast("sitofp", left, f64), 1), b.cast("sitofp", held, f64)
    first = [b.number(number, f64) for number in (0, 0, 1)]
    with b.inside(Block(arg_types=[i64, f64, f64, f64])) as body:
        runs, (_, fewer, reach) = b.cast("sitofp", body.args[0], f64), body.args[1:]
        further = b("divf", b("mulf", reach, b("addf", c, runs)), runs)
        b.add(law.NextOp([fewer, reach, further], b.compare("olt", further, states)))
    fewest, fewer, reach = b.add(law.LoopOp(b.number(1), b.number(_MOST_RUNS + 1), _MOST_RUNS, first, body)).final
    return b.cast(
        "fptosi", b("minimumf", b("maximumf", fewest, b("subf", states, b("subf", reach, fewer))), fewer), i64
    )
