"""Interval analysis of a stage's integers, which proves checks needless.

An interval bounds a value read as signed, by integers or by sizes.
What a branch or an earlier check has established narrows it.
"""

import functools
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerType, i1
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law, limits
from localmath.dialects.scalars import constant_value, width
from localmath.passes.analysis import topology
from localmath.passes.analysis.sites import premises
from localmath.sizes import (
    at_most,
    bounds,
    greatest,
    is_static,
    least,
    same,
)

Interval = tuple[int, int]

_DEEPEST = 6
_OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "le": "gt", "gt": "le"}


def proved_ops(stage: law.StageOp) -> set[Operation]:
    """The sites, slots, loops and checks that cannot fail once everything before them has passed."""
    analysis = Ranges(stage)
    analysis.visit(stage.body.block)
    return analysis.proved


def sure_indices(stage: law.StageOp) -> set[tuple[Operation, int]]:
    """The axes of sites, slots and loops that stay in their range even for an item that has failed a check."""
    analysis = _Unchecked(stage)
    analysis.visit(stage.body.block)
    return analysis.sure | {(op, 0) for op in analysis.proved}


def most_rounds(stage: law.StageOp) -> dict[Operation, int]:
    """A bound on the rounds of each `scf.for`, while the parameters lie within their own bounds."""
    analysis = _Rounds(stage)
    analysis.visit(stage.body.block)
    return analysis.rounds


def _whole(value: SSAValue) -> Interval:
    half = 1 << (width(value.type) - 1)
    return -half, half - 1


def _fits(value: SSAValue, interval: Interval) -> bool:
    (low, high), (lowest, highest) = in_integers(interval), _whole(value)
    return lowest <= low and high <= highest


def in_integers(interval: Interval) -> Interval:
    return bounds(interval[0])[0], bounds(interval[1])[1]


def _is_number(value: SSAValue) -> bool:
    return isinstance(value.type, IntegerType) and value.type != i1


def _hull(first: Interval, second: Interval) -> Interval:
    return least(first[0], second[0]), greatest(first[1], second[1])


class Ranges:
    def __init__(self, stage: law.StageOp) -> None:
        self.stage = stage
        self.proved: set[Operation] = set()
        self.at_most = functools.partial(at_most, given=premises(stage.box))
        self.known: ChainMap[SSAValue, Interval] = ChainMap({stage.item: (0, stage.domain.size - 1)})
        self.known.update(
            {binder: (low, high - 1) for binder, (low, high) in zip(stage.binders, stage.box, strict=True)}
        )

    def of(self, value: SSAValue, depth: int = 0) -> Interval:
        """A value computed before a fact was learnt gains from it too, if it is a short step from its operands."""
        low, high = self.known.get(value) or _whole(value)
        op = value.owner
        shifts = isinstance(op, arith.AddiOp | arith.SubiOp) and constant_value(op.rhs) is not None
        if depth < _DEEPEST and isinstance(op, Operation) and (shifts or isinstance(op, arith.ExtSIOp | arith.ExtUIOp)):
            fresh = self.compute(op, depth + 1)
            return greatest(low, fresh[0]), least(high, fresh[1])
        return low, high

    @contextmanager
    def assuming(self, condition: SSAValue | None, holds: bool = True) -> Iterator[None]:
        self.known = self.known.new_child()
        if condition is not None:
            self.assume(condition, holds)
        yield
        self.known = self.known.parents

    def assume(self, condition: SSAValue, holds: bool, depth: int = 0) -> None:
        op = condition.owner
        if depth > _DEEPEST:
            return
        if isinstance(op, arith.AndIOp if holds else arith.OrIOp):
            for side in op.operands:
                self.assume(side, holds, depth + 1)
        elif isinstance(op, arith.XOrIOp) and constant_value(op.rhs) == 1:
            self.assume(op.lhs, not holds, depth + 1)
        elif isinstance(op, arith.SelectOp) and constant_value(op.rhs if holds else op.lhs) == int(not holds):
            self.assume(op.cond, holds, depth + 1)
            self.assume(op.lhs if holds else op.rhs, holds, depth + 1)
        elif isinstance(op, arith.CmpiOp) and _is_number(op.lhs):
            predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
            relation = predicate[-2:] if holds else _OPPOSITE[predicate[-2:]]
            small, large = (op.rhs, op.lhs) if relation[0] == "g" else (op.lhs, op.rhs)
            self.order(small, large, relation, unsigned=predicate[0] == "u")

    def order(self, small: SSAValue, large: SSAValue, relation: str, unsigned: bool) -> None:
        below, above = self.of(small), self.of(large)
        gap = int(relation in ("lt", "gt"))
        if relation == "eq":
            self.narrow(small, above)
            self.narrow(large, below)
        elif relation == "ne":
            if same(*above):
                self.narrow(small, (below[0] + same(below[0], above[0]), below[1] - same(below[1], above[0])))
        elif not unsigned:
            self.narrow(small, (below[0], above[1] - gap))
            self.narrow(large, (below[0] + gap, above[1]))
        elif self.at_most(0, above[0]):
            self.narrow(small, (0, above[1] - gap))

    def narrow(self, value: SSAValue, ends: Interval, depth: int = 0) -> None:
        low, high = self.of(value)
        low, high = self.known[value] = greatest(low, ends[0]), least(high, ends[1])
        op = value.owner
        if depth < _DEEPEST and isinstance(op, arith.ExtSIOp) and _is_number(op.input):
            self.narrow(op.input, (low, high), depth + 1)
        elif depth < _DEEPEST and isinstance(op, arith.AddiOp | arith.SubiOp):
            step = constant_value(op.rhs)
            if step is not None:
                step = int(step if isinstance(op, arith.AddiOp) else -step)
                if _fits(value, (low - step, high - step)):
                    self.narrow(op.lhs, (low - step, high - step), depth + 1)

    def is_true(self, condition: SSAValue, depth: int = 0) -> bool:
        op = condition.owner
        if isinstance(op, arith.AndIOp):
            return depth < _DEEPEST and all(self.is_true(side, depth + 1) for side in op.operands)
        if isinstance(op, arith.CmpiOp) and _is_number(op.lhs):
            predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
            small, large = map(self.of, op.operands[:: -1 if predicate[-2] == "g" else 1])
            if predicate in ("eq", "ne") or (predicate[0] == "u" and not self.at_most(0, least(small[0], large[0]))):
                return False
            return self.at_most(small[1] + (predicate[-1] == "t"), large[0])
        return constant_value(condition) == 1

    def visit(self, block: Block) -> None:
        for op in block.ops:
            self.enter(op)
            match op:
                case scf.IfOp():
                    self.visit_if(op)
                case law.LoopOp():
                    (first, _), (_, end) = self.of(op.begin), self.of(op.end)
                    self.prove(op, self.at_most(end - first, limits.BRIEF if op.most is None else op.maximum))
                    end = end if op.most is None else least(end, self.of(op.begin)[1] + op.maximum)
                    with self.assuming(None):
                        self.known[op.body.block.args[0]] = first, end - 1
                        self.visit(op.body.block)
                case law.AtOp() if isinstance(op.place, law.CollectionOp):
                    self.prove(op, self.is_live_record(op))
                case law.AtOp():
                    axes = enumerate(zip(op.coordinates, op.offsets, op.extents, strict=True))
                    inside = [
                        self.at_most(1, n) if k in op.wrapped else self.bound(x, -step, n - step)
                        for k, (x, step, n) in axes
                    ]
                    self.prove(op, all(inside))
                case law.SlotOp():
                    self.prove(op, self.bound(op.position, 0, op.extent))
                case law.CheckOp():
                    self.visit_check(op)
                case _:
                    self.visit_other(op)

    def enter(self, op: Operation) -> None:
        """For a subclass that looks at what is known before each op."""

    def visit_check(self, op: law.CheckOp) -> None:
        self.prove(op, self.is_true(op.condition))
        self.assume(op.condition, True)

    def visit_other(self, op: Operation) -> None:
        self.known.update({result: self.compute(op) for result in op.results if _is_number(result)})

    def prove(self, op: Operation, holds: bool) -> None:
        if holds:
            self.proved.add(op)

    def bound(self, value: SSAValue, begin: int, end: int) -> bool:
        """Whether the value was known to lie in the range; from here on it is."""
        low, high = self.of(value)
        inside = self.at_most(begin, low) and self.at_most(high + 1, end)
        if not inside:
            self.narrow(value, (begin, end - 1))
        return inside

    def is_live_record(self, site: law.AtOp) -> bool:
        if any(site.offsets):
            return False
        if site.is_own:
            return self.stage.domain is site.place
        block = site.coordinates[0].owner
        if isinstance(block, law.FindOp):
            return block.collection is site.place and self.at_most(0, self.of(block.position)[0])
        loop = block.parent_op() if isinstance(block, Block) else None
        if not isinstance(loop, law.LoopOp) or site.coordinates[0] is not loop.body.block.args[0]:
            return False
        end = loop.end.owner
        within = isinstance(end, law.GroupOp | law.CountOp) and end.collection is site.place
        return within and self.at_most(0, self.of(loop.begin)[0])

    def visit_if(self, op: scf.IfOp) -> None:
        arms = []
        for region, holds in zip(op.regions, (True, False), strict=True):
            if region.first_block is not None:
                with self.assuming(op.cond, holds):
                    self.visit(region.block)
                    yielded = region.block.last_op.operands if region.block.last_op else ()
                    arms.append([self.of(value) if _is_number(value) else (0, 0) for value in yielded])
        for position, result in enumerate(op.results):
            if _is_number(result):
                self.known[result] = _hull(arms[0][position], arms[1][position])

    def compute(self, op: Operation, depth: int = 0) -> Interval:
        found = self.estimate(op, depth)
        return found if found and _fits(op.results[0], found) else _whole(op.results[0])

    def estimate(self, op: Operation, depth: int) -> Interval | None:
        match op:
            case arith.ConstantOp():
                number = int(constant_value(op.result) or 0)
                return number, number
            case law.LaneOp():
                first, last = in_integers(self.of(op.lane))
                present = topology.is_total(op.relation) and first >= 0 and last < op.relation.degree
                return 0 if present else -(2**32), op.relation.codomain.size - 1
            case law.ExtentOp():
                return op.size, op.size
            case law.ValueOp() if repeat := law.repeat_setting(op.parameter, op):
                return 0, (repeat.most_rounds if repeat.size is None else repeat.size) - 1
            case law.LanesOp():
                return 0, op.relation.degree
            case law.CollectionRead():
                is_search = isinstance(op, law.PositionOp | law.FindOp)
                return (-1, op.collection.size - 1) if is_search else (0, op.collection.size)
            case arith.SelectOp():
                with self.assuming(op.cond):
                    chosen = self.of(op.lhs)
                with self.assuming(op.cond, False):
                    return _hull(chosen, self.of(op.rhs))
            case arith.ExtUIOp():
                inner = self.of(op.input, depth) if _is_number(op.input) else (-1, 0)
                return inner if self.at_most(0, inner[0]) else (0, 2 ** width(op.input.type) - 1)
            case arith.ExtSIOp() | arith.TruncIOp() if _is_number(op.input):
                return self.of(op.input, depth)
        if len(op.operands) == 2 and all(map(_is_number, op.operands)) and op.name.startswith("arith."):
            left, right = (self.of(value, depth) for value in op.operands)
            return _binary(op.name.removeprefix("arith."), left, right, self.at_most)
        return None


class _Unchecked(Ranges):
    """It learns nothing from checks, nor from what they say of tables."""

    def __init__(self, stage: law.StageOp) -> None:
        super().__init__(stage)
        self.sure: set[tuple[Operation, int]] = set()

    def enter(self, op: Operation) -> None:
        if isinstance(op, law.AtOp) and not isinstance(op.place, law.CollectionOp):
            axes = enumerate(zip(op.coordinates, op.offsets, op.extents, strict=True))
            self.sure |= {(op, k) for k, (x, step, n) in axes if self.bound(x, -step, n - step)}

    def visit_check(self, op: law.CheckOp) -> None:
        pass

    def bound(self, value: SSAValue, begin: int, end: int) -> bool:
        low, high = self.of(value)
        return self.at_most(begin, low) and self.at_most(high + 1, end)

    def estimate(self, op: Operation, depth: int) -> Interval | None:
        return None if isinstance(op, law.RelationRead | law.PositionOp) else super().estimate(op, depth)


class _Rounds(Ranges):
    def __init__(self, stage: law.StageOp) -> None:
        super().__init__(stage)
        self.rounds: dict[Operation, int] = {}

    def visit_other(self, op: Operation) -> None:
        if isinstance(op, scf.ForOp):
            (first, _), (_, end), (step, _) = (in_integers(self.of(value)) for value in (op.lb, op.ub, op.step))
            (lower, below), (upper, above) = _less_constants(op.lb), _less_constants(op.ub)
            span = min(end - first, above - below) if lower is upper else end - first
            self.rounds[op] = max(0, -(-span // max(step, 1)))
            self.known[op.body.block.args[0]] = first, max(first, end - 1)
        elif not op.regions:
            super().visit_other(op)
        for block in (block for region in op.regions for block in region.blocks):
            with self.assuming(None):
                self.visit(block)

    def estimate(self, op: Operation, depth: int) -> Interval | None:
        if not (isinstance(op, law.ValueOp) and isinstance(parameter := op.parameter.owner, law.ParameterOp)):
            return super().estimate(op, depth)
        (lowest, highest), ends = parameter.bounds, np.iinfo(parameter.dtype)
        low = ends.min if lowest is None else min(max(lowest, ends.min), ends.max)
        return int(low), int(ends.max if highest is None else max(min(highest, ends.max), low))


def _less_constants(value: SSAValue) -> tuple[SSAValue, int]:
    """A value as another plus a constant."""
    offset = 0
    while isinstance(op := value.owner, arith.AddiOp | arith.SubiOp) and (step := constant_value(op.rhs)) is not None:
        value, offset = op.lhs, offset + int(step if isinstance(op, arith.AddiOp) else -step)
    return value, offset


def _binary(name: str, left: Interval, right: Interval, ordered: Callable[[int, int], bool]) -> Interval | None:
    (a, b), (c, d) = left, right
    match name:
        case "addi":
            return a + c, b + d
        case "subi":
            return a - d, b - c
        case "muli" if ordered(0, a) and ordered(0, c):
            return a * c, b * d
        case "muli":
            corners = [x * y for x in in_integers(left) for y in in_integers(right)]
            return min(corners), max(corners)
        case "minsi":
            return least(a, c), least(b, d)
        case "maxsi":
            return greatest(a, c), greatest(b, d)
        case "andi" | "minui" if ordered(0, a) or ordered(0, c):
            return 0, functools.reduce(least, [high for low, high in (left, right) if ordered(0, low)])
        case "remui" if ordered(1, c):
            return 0, d - 1
        case "remsi" if ordered(1, c):
            return (0 if ordered(0, a) else 1 - d), d - 1
        case "floordivsi" | "divsi" | "divui" if is_static(right) and c > 0 and (ordered(0, a) or name == "floordivsi"):
            return least(a // c, a // d), greatest(b // c, b // d)
        case "shrsi" | "shrui" if is_static(right) and 0 <= c == d < 64 and (ordered(0, a) or name == "shrsi"):
            return a // 2**c, b // 2**c
    return None
