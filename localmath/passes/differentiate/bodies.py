"""The reverse mode within one item: compute a block again, and then go through its ops from the last."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law, limits
from localmath.passes.differentiate.building import Stage, remove
from localmath.passes.differentiate.pruning import needed_by
from localmath.passes.differentiate.rules import carriers, scaled
from localmath.sizes import at_most

_TAPE = 2048
"""Scalars that one loop may keep of its rounds."""
_ROUNDS = 128
_MARKS = 32
"""Places in a longer loop from which it can run again."""
_EFFECTS = law.PublishOp | law.CheckOp | law.HaltOp

Cotangents = dict[Any, SSAValue]
"""By value of the law, or by whatever key a subclass gives to what is read."""


class Reversal(ABC):
    def __init__(self, b: Stage, active: set[SSAValue], undoing: Collection[Operation]) -> None:
        """`undoing` are the writes to arrays that are no part of the law."""
        self.b, self.values, self.active, self.undoing = b, b.values, active, undoing
        self.adjoints: dict[SSAValue, SSAValue] = {}
        """For each array, the one of its cotangents."""
        self.stops: dict[law.LoopOp, SSAValue] = {}
        """For each loop that may end early, the counter after its last round."""

    @abstractmethod
    def access(self, op: Operation, cotangents: Cotangents) -> None:
        """Reverses a write, a read, a site or a parameter's value."""

    def give(self, cotangents: Cotangents, key: Any, term: SSAValue) -> None:
        if not isinstance(key, SSAValue) or key in self.active:
            cotangents[key] = self.b("addf", cotangents[key], term) if key in cotangents else term

    def recompute(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, law.LoopOp) and op.next.proceed is not None:
                *final, self.stops[op] = self.replay(op, self.start(op), self.values[op.end])
                self.values.update(zip(op.final, final, strict=True))
            elif not isinstance(op, _EFFECTS | law.Port | scf.YieldOp | law.NextOp):
                for effect in [inner for inner in self.b.copy(op, self.values).walk() if isinstance(inner, _EFFECTS)]:
                    remove(effect)

    def block(self, block: Block | None, ends: Sequence[SSAValue | None] = ()) -> Cotangents:
        """From the cotangents of what the block ends with, to those of what it takes from outside."""
        b, values, cotangents = self.b, self.values, Cotangents()
        if block is None or block.last_op is None:
            return cotangents
        self.recompute(block)
        for op in block.ops:
            if isinstance(op, law.ArrayOp) and op.array in self.active:
                self.adjoints[op.array] = b.insert(law.ArrayOp(op.size, op.scalar)).array
        for value, cotangent in zip(block.last_op.operands, ends, strict=False):
            if cotangent is not None:
                self.give(cotangents, value, cotangent)
        for op in reversed(list(block.ops)):
            b.location = op.location
            if isinstance(op, law.PublishOp | law.ReadOp | law.ValueOp | law.AtOp):
                self.access(op, cotangents)
                continue
            results = [cotangents.pop(result, None) for result in op.results]
            if isinstance(op, scf.IfOp | law.LoopOp):
                if any(results) or any(self._is_active_write(inner) for inner in op.walk()):
                    found = self.branch(op, results) if isinstance(op, scf.IfOp) else self.loop(op, results)
                    for key, term in found:
                        self.give(cotangents, key, term)
            elif isinstance(op, law.GetOp | law.PutOp):
                if any(results) or self._is_active_write(op):
                    adjoint, slot = self.adjoints[op.array], values[op.slot]
                    held = b.insert(law.GetOp(adjoint, slot)).value
                    if isinstance(op, law.PutOp):
                        self.give(cotangents, op.value, held)
                    b.insert(law.PutOp(adjoint, slot, b("addf", held, *results) if results else b.number(0, held.type)))
            elif results and results[0] is not None:
                operands = [values[operand] for operand in op.operands]
                for k in (k for k in carriers(op) if op.operands[k] in self.active):
                    term = scaled(b, op, k, operands, values[op.results[0]], results[0])
                    self.give(cotangents, op.operands[k], b.resized(term, operands[k].type))
        return cotangents

    def _is_active_write(self, op: Operation) -> bool:
        if isinstance(op, law.PutOp):
            return op.array in self.active and op not in self.undoing
        return isinstance(op, law.PublishOp) and op.port.destination in self.active

    def is_in_order(self, op: Operation) -> bool:
        """Whether it matters in which order the rounds that hold this op are reversed."""
        return isinstance(op, law.PutOp)

    def branch(self, op: scf.IfOp, ends: Sequence[SSAValue | None]) -> list[tuple[Any, SSAValue]]:
        b, arms, found = self.b, [Block(), Block()], []
        for arm, region in zip(arms, op.regions, strict=True):
            with b.inside(arm):
                found.append(self.block(region.first_block, ends))
        passed = {key: term for key, term in found[0].items() if found[1].get(key) is term}
        found = [{key: term for key, term in each.items() if key not in passed} for each in found]
        zeros = {key: b.number(0, term.type) for key, term in (found[0] | found[1]).items()}
        results = b.branch(self.values[op.cond], arms, [[*(zeros | each).values()] for each in found])
        return [*passed.items(), *zip(zeros, results, strict=True)]

    def loop(self, op: law.LoopOp, ends: Sequence[SSAValue | None]) -> list[tuple[Any, SSAValue]]:
        """Rounds that need what was carried into them take it from a tape. A long loop fills that block by block."""
        b, stop = self.b, self.values[op.end]
        stop = b("minsi", self.stops[op], stop) if op in self.stops else stop
        pairs = enumerate(zip(op.body.block.args[1:], op.final, strict=True))
        chosen = [k for k, pair in pairs if self.active.intersection(pair)]
        carried = [ends[k] or b.number(0, op.final[k].type) for k in chosen]
        length = max(min(_ROUNDS, _TAPE // max(len(op.final), 1)), 1)
        if at_most(op.maximum, length):
            length = max(op.maximum, 1) if isinstance(op.maximum, int) else length
        elif self.needs_tape(op, chosen, carried, stop):
            return self.by_blocks(op, chosen, carried, stop, length)
        keys, results, _ = self.rounds(op, chosen, carried, self.start(op), stop, length, op.maximum)
        return list(zip([*(op.initial[k] for k in chosen), *keys], results, strict=True))

    def needs_tape(self, op: law.LoopOp, chosen: list[int], carried: list[SSAValue], stop: SSAValue) -> bool:
        with self.b.inside(Block()) as trial:
            _, results, tapes = self.rounds(op, chosen, carried, self.start(op), stop, 1, op.maximum)
        writes = [inner for inner in trial.walk() if isinstance(inner, law.PublishOp | law.PutOp)]
        own = {inner.array for inner in trial.walk() if isinstance(inner, law.ArrayOp)}
        needed = needed_by(self.b.op, [write for write in writes if write.operands[0] not in own], results)
        for inner in reversed(list(trial.ops)):
            remove(inner)
        return not needed.isdisjoint(tapes)

    def by_blocks(
        self, op: law.LoopOp, chosen: list[int], carried: list[SSAValue], stop: SSAValue, length: int
    ) -> list[tuple[Any, SSAValue]]:
        """Each block runs again from the mark before it. Marks are one block apart, if there are enough of them."""
        b, begin = self.b, self.values[op.begin]
        blocks = b("divsi", b("addi", b("subi", b("maxsi", stop, begin), begin), length - 1), length)
        most = limits.UNBOUNDED if op.most is None else op.maximum // length + 1
        count, last = min(most, _MARKS) if isinstance(most, int) else _MARKS, b("maxsi", b("subi", blocks, 1), 0)
        apart = b("addi", b("divsi", last, count), 1)
        start = self.start(op)
        marks = [b.insert(law.ArrayOp(count, value.type)).array for value in start]
        marked = b("addi", b("divsi", last, apart), 1)
        with b.inside(Block(arg_types=[i64, *(value.type for value in start)])) as body:
            end = b("addi", begin, b("muli", b("muli", body.args[0], apart), length))
            found = self.replay(op, self.resumed(op, body.args[1:]), b("minsi", end, self.values[op.end]))
            _put(b, marks, b.slot(body.args[0], count), found)
            b.insert(law.NextOp(found))
        b.insert(law.LoopOp(b.number(0), b.clamped(marked, count + 1), count, start, body))
        with b.inside(Block(arg_types=[i64, *(value.type for value in carried)])) as body:
            number = b("subi", last, body.args[0])
            low, slot = b("addi", begin, b("muli", number, length)), b.slot(b("divsi", number, apart), count)
            start, high = self.resumed(op, _get(b, marks, slot)), b("minsi", stop, b("addi", low, length))
            keys, results, _ = self.rounds(op, chosen, list(body.args[1:]), start, high, length, length, low)
            self.close(results[: len(chosen)], results[len(chosen) :])
        results = self.summing(b.number(0), blocks, most, carried, body)
        return list(zip([*(op.initial[k] for k in chosen), *keys], results, strict=True))

    def rounds(
        self,
        op: Any,
        chosen: list[int],
        carried: list[SSAValue],
        start: Sequence[SSAValue],
        high: Any,
        length: int,
        most: int,
        low: Any = None,
    ) -> tuple[list[Any], Sequence[SSAValue], list[SSAValue]]:
        """Reverses the rounds `low..high`. Its results are the carried cotangents, and then a sum for each key."""
        b, (counter, *arguments), low = self.b, op.body.block.args, low or start[-1]
        tapes: list[SSAValue] = [b.insert(law.ArrayOp(length, argument.type)).array for argument in arguments]

        def slot(number: SSAValue) -> SSAValue:
            return b.slot(b("subi", number, low), length)

        self.replay(op, start, high, lambda number, values: _put(b, tapes, slot(number), values))
        last = b("subi", b("addi", low, high), 1)
        with b.inside(Block(arg_types=[i64, *(value.type for value in carried)])) as body:
            number = b("subi", last, body.args[0])
            if high is not self.values[op.end]:
                number = b("maxsi", b("minsi", number, b("subi", self.values[op.end], 1)), self.values[op.begin])
            self.values[counter] = number
            self.values.update(zip(arguments, _get(b, tapes, slot(number)), strict=True))
            ends = dict(zip(chosen, body.args[1:], strict=True))
            found = self.block(op.body.block, [ends.get(k) for k in range(len(arguments))])
            before = [found.pop(arguments[k], b.number(0, arguments[k].type)) for k in chosen]
            if before == [*body.args[1:]] and not any(map(self.is_in_order, op.walk())):
                number.replace_all_uses_with(body.args[0])  # a sum's rounds keep their order, in which more is proved
            self.close(before, [*found.values()])
        results = [*self.summing(low, high, most, carried, body)]
        for k, (cotangent, argument) in enumerate(zip(before, body.args[1:], strict=False)):
            if cotangent is argument:  # that of a sum never changes, so its rounds do not depend on each other
                argument.replace_all_uses_with(carried[k])
                results[k] = carried[k]
        return [*found], results, tapes

    def close(self, carried: Sequence[SSAValue], terms: Sequence[SSAValue]) -> None:
        """Ends a round, which also carries the sum of each term."""
        body = self.b.block
        sums = [self.b("addf", body.insert_arg(term.type, len(body.args)), term) for term in terms]
        self.b.insert(law.NextOp([*carried, *sums]))

    def summing(self, begin: SSAValue, end: SSAValue, most: int, carried: list[SSAValue], body: Block) -> Any:
        zeros = [self.b.number(0, argument.type) for argument in body.args[1 + len(carried) :]]
        return self.b.insert(law.LoopOp(begin, end, most, [*carried, *zeros], body)).final

    def start(self, op: law.LoopOp) -> list[SSAValue]:
        return [self.values[value] for value in (*op.initial, op.begin)]

    def resumed(self, op: law.LoopOp, mark: Sequence[SSAValue]) -> list[SSAValue]:
        """The counter is in range already, but so it is proved."""
        return [*mark[:-1], self.b("maxsi", mark[-1], self.values[op.begin])]

    def replay(
        self, op: law.LoopOp, start: Sequence[SSAValue], end: SSAValue, begin_round: Callable[..., None] | None = None
    ) -> Sequence[SSAValue]:
        """Runs a loop's rounds again, up to `end` at most. `start` and the result end with the counter."""
        b, values = self.b, self.values
        with b.inside(Block(arg_types=[i64, *(value.type for value in start)])) as body:
            values.update(zip(op.body.block.args, body.args, strict=False))
            if begin_round:
                begin_round(body.args[0], body.args[1:-1])
            self.recompute(op.body.block)
            following = [*(values[value] for value in op.next.carried), b("addi", body.args[0], 1)]
            b.insert(law.NextOp(following, op.next.proceed and values[op.next.proceed]))
        return b.insert(law.LoopOp(start[-1], end, op.maximum, start, body)).final


def _put(b: Stage, arrays: Sequence[SSAValue], slot: SSAValue, values: Sequence[SSAValue]) -> None:
    for array, value in zip(arrays, values, strict=True):
        b.insert(law.PutOp(array, slot, value))


def _get(b: Stage, arrays: Sequence[SSAValue], slot: SSAValue) -> list[SSAValue]:
    return [b.insert(law.GetOp(array, slot)).value for array in arrays]
