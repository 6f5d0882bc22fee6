"""What a repeat keeps. Its rounds are reversed block by block, from a tape of what their adjoints read.

A block starts from a stack of checkpoints, placed at run time by Griewank's binomial rule: with `c` of them, and
each block run at most `r` times, binomial(c + r, c) blocks can be reached.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import f64, i64
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.scalars import value_type
from localmath.passes.differentiate.building import BOOL, INT64, Body, Stage, Workshop, instead_of, refused
from localmath.passes.differentiate.pruning import pruned
from localmath.passes.differentiate.tapes import Shelves, Slot, Tape
from localmath.sizes import Extent

_MOST_RUNS = 2**10
"""Past these the rule is not followed exactly, which costs only time."""


def repeating(like: law.RepeatOp, times: Any, steps: Sequence[Operation], **controls: Any) -> law.RepeatOp:
    repeat = law.RepeatOp(times, **controls)
    repeat.location = like.location
    repeat.body.block.add_ops(steps)
    return repeat


class Rounds:
    """Counts a repeat's rounds. Backwards, those from `target` on have been reversed, or are about to be."""

    def __init__(self, shop: Workshop, repeat: law.RepeatOp) -> None:
        self.shop, self.repeat, self.one = shop, repeat, shop.space((1,))
        self.target = self.word("target")
        self.index = None if repeat.counter is None else self.word("index", repeat.counter.dtype)

    def word(self, name: str, dtype: Any = INT64) -> law.FieldOp:
        return self.shop.field(f"rounds.{name}", self.one, dtype)

    def counter(self, below: Extent | None) -> law.ParameterOp:
        bounds = (0, below - 1) if isinstance(below, int) else (None, None)
        return self.shop.declare(law.ParameterOp(self.shop.name("rounds.counter"), INT64, bounds))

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
            with instead_of(op) as b:
                value = b.single(index)
                if self.repeat.rounds is not None:
                    value = b.cast("trunci", b.clamped(b.widened(value, index.dtype), self.repeat.rounds), value.type)
                return op.value.replace_all_uses_with(value)
        if isinstance(op, law.Port) and any(counter in inner.operands for inner in op.walk()):
            raise refused(op, "lm.vjp cannot follow an `op=` that uses the round's number")
        is_shadowed = isinstance(op, law.RepeatOp) and op.index is counter
        operands = [index.handle if operand is counter else operand for operand in op.operands]
        op.operands = [*operands[:-1], counter] if is_shadowed else operands
        for inner in () if is_shadowed else [inner for r in op.regions for b in r.blocks for inner in b.ops]:
            self._read_index(inner)

    def number(self, value: Slot) -> list[Operation]:
        if self.index is None:
            return []
        b = self.control("number the round")
        b.assign(self.index, [b.cast("trunci", value(b), value_type(self.index.dtype))])
        return [b.op]

    def start(self) -> Stage:
        """`target` becomes the number of rounds, or 0 if they are to be counted."""
        b, repeat = self.control("count the rounds"), self.repeat
        source: Any = repeat.times and repeat.times.owner
        count = 0 if repeat.until else b.widened(b.single(source), source.dtype) if source else repeat.size
        b.assign(self.target, [count])
        return b

    def move(self, by: int) -> Operation:
        b = self.control("count a round")
        b.assign(self.target, [b("addi", b.single(self.target), by)])
        return b.op


def from_one_tape(rounds: Rounds, tape: Tape, reverse: list[Operation]) -> tuple[list[Any], list[Any]]:
    """Both sweeps of a repeat whose tape holds every round, so that none runs twice."""
    repeat = rounds.repeat
    counter = rounds.counter(tape.count)
    index = repeat.counter or counter

    def down(b: Body) -> SSAValue:
        return b("subi", b("subi", tape.count, 1), b.single(counter))

    forward = tape.recording(
        [step.clone() for step in repeat.body.ops], lambda b: b.widened(b.single(index), index.dtype)
    )
    backward = [*rounds.number(down), *tape.playing(reverse, down)]
    return (
        [repeating(repeat, tape.count, forward, index=index.handle)],
        [repeating(repeat, tape.count, backward, index=counter.handle)],
    )


class Checkpoints:
    """The live state is that before round `position`. The top of the stack holds that before round `places[top]`."""

    def __init__(self, rounds: Rounds, state: Sequence[Any], slots: Extent, block: Extent) -> None:
        self.rounds, self.repeat, self.slots, self.block, shop = rounds, rounds.repeat, slots, block, rounds.shop
        self.position, self.base, self.stride, self.top = map(rounds.word, ("position", "base", "stride", "top"))
        self.keeps, self.arrived = rounds.word("keeps", BOOL), rounds.word("arrived", BOOL)
        self.length = rounds.word("length")
        """Of the block that is being reversed."""
        self.places = shop.field("rounds.places", shop.space((slots,)), INT64)
        self.counter, self.turn = rounds.counter(None), rounds.counter(block)
        """Of the rounds of an advance, and of a block."""
        self.stack = Shelves(shop, self.repeat, state, slots, "checkpoints")

    def place(self, b: Body, slot: SSAValue) -> SSAValue:
        return b.at(self.places.on, [b.clamped(slot, self.slots)])

    def blocks(self, b: Body, rounds: SSAValue) -> SSAValue:
        return b("subi", 0, b("floordivsi", b("subi", 0, rounds), self.block))

    def start(self) -> list[Operation]:
        b = self.rounds.start()
        for word in (self.position, self.top, self.places):
            b.assign(word, [0], site=b.at(word.on, [0]))
        return [b.op, *self.stack.transfers(lambda b: b.number(0), saves=True)]

    def backward(self, state: Sequence[Any], tape: Tape | None, reverse: list[Operation]) -> list[Operation]:
        """A block of one round needs no tape."""
        rounds, target = self.rounds, self.rounds.target
        if tape is None:
            within = [*rounds.number(lambda b: b.single(target)), *reverse]
        else:

            def up(b: Body) -> SSAValue:
                return b.single(self.turn)

            def down(b: Body) -> SSAValue:
                return b("subi", b("subi", b.single(self.length), 1), up(b))

            recording = pruned(tape.recording(rounds.steps(), up), [*state, *tape.copies.values()])
            within = [
                self.counting(self.turn, self.length, target, up, recording),
                self.counting(self.turn, self.length, target, down, tape.playing(reverse, down)),
            ]
        b, count = rounds.control("count the blocks"), rounds.word("blocks")
        b.assign(count, [self.blocks(b, b.single(target))])
        advance = self.advance(pruned(rounds.steps(), state))
        return [b.op, repeating(self.repeat, count.handle, [*self.retreat(), advance, *within])]

    def counting(self, counter: Any, times: Any, first: Any, offset: Slot, steps: Sequence[Any]) -> Operation:
        steps = [*self.rounds.number(lambda b: b("addi", b.single(first), offset(b))), *steps]
        is_counted = any(counter.handle in op.operands for step in steps for op in step.walk())
        return repeating(self.repeat, times.handle, steps, index=counter.handle if is_counted else None)

    def retreat(self) -> list[Operation]:
        """To the last checkpoint that is not after the start of the block before."""
        b = self.rounds.control("go back a block")
        end, top = b.single(self.rounds.target), b.single(self.top)
        target = b("muli", b("subi", self.blocks(b, end), 1), self.block)
        top = b.select(b.compare("sgt", b.read(self.places, self.place(b, top)), target), b("subi", top, 1), top)
        words = {self.rounds.target: target, self.length: b("subi", end, target), self.top: top}
        for word, value in (words | {self.position: b.read(self.places, self.place(b, top))}).items():
            b.assign(word, [value])
        return [b.op, *self.stack.transfers(lambda b: b.single(self.top), saves=False)]

    def advance(self, steps: Sequence[Operation]) -> Operation:
        """Runs the rounds up to `target`, and leaves checkpoints on the way."""
        leg = self.counting(self.counter, self.stride, self.base, lambda b: b.single(self.counter), steps)
        saves = self.stack.transfers(lambda b: b.single(self.top), saves=True, gate=self.keeps.handle)
        return repeating(self.repeat, self.slots, [self.plan(), leg, *saves], until=self.arrived.handle)

    def plan(self) -> Operation:
        b = self.rounds.control("place a checkpoint")
        position, top = b.single(self.position), b.single(self.top)
        left, held = b("subi", b.single(self.rounds.target), position), b("subi", self.slots, top)
        wanted = b("minsi", b("muli", b("maxsi", _stride(b, self.blocks(b, left), held), 1), self.block), left)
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
    """The blocks to the next checkpoint, with `held` of them from the top one on. Floats cannot overflow here."""
    states, c = b("addf", b.cast("sitofp", left, f64), 1), b.cast("sitofp", held, f64)
    first = [b.number(number, f64) for number in (0, 0, 1)]
    with b.inside(Block(arg_types=[i64, f64, f64, f64])) as body:
        runs, (_, fewer, reach) = b.cast("sitofp", body.args[0], f64), body.args[1:]
        further = b("divf", b("mulf", reach, b("addf", c, runs)), runs)
        b.insert(law.NextOp([fewer, reach, further], b.compare("olt", further, states)))
    fewest, before, within = b.insert(law.LoopOp(b.number(1), b.number(_MOST_RUNS + 1), _MOST_RUNS, first, body)).final
    least = b("maximumf", fewest, b("subf", states, b("subf", within, before)))
    return b.cast("fptosi", b("minimumf", least, before), i64)
