"""Finds loops over a relation's lanes that do nothing with the absent ones, and so may leap over a run of them."""

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.scalars import COMPARISONS, constant_value, is_float
from localmath.passes.analysis.slices import Slice

_WIDEST_WALKED = 16
"""Lanes of a row that cost less to visit than to leap over."""

Listed = law.FixedOp | law.PackedOp | law.InverseOp
"""Relations that know where each item's lanes end."""
Known = SSAValue | int
"""A number, or a value that another one equals."""


def is_ragged(relation: law.Relation) -> bool:
    """Whether its degree is a bound that may lie far above an item's number of lanes."""
    if isinstance(relation, Listed):
        return relation.degree > _WIDEST_WALKED
    return any(map(is_ragged, relation.parts))


def idle_lane(loop: law.LoopOp, part: Slice) -> law.LaneOp | None:
    """The lane at the loop's counter, if a second round in which it is absent changes nothing in the slice."""
    block = loop.body.block
    for op in block.ops:
        if not isinstance(op, law.LaneOp) or op not in part.ops or op.lane is not block.args[0]:
            continue
        ends_early = isinstance(loop.end.owner, law.LanesOp) and isinstance(op.relation, Listed)
        if is_ragged(op.relation) and not ends_early and op.site.owner not in block.ops:
            rounds = [_Round(part, op, endpoint).outcome(loop) for endpoint in (law.ABSENT, law.EXTERIOR)]
            if rounds[0] is not None and rounds[0] == rounds[1]:
                return op
    return None


class _Round:
    """What can be told of one round from the lane's endpoint alone."""

    def __init__(self, part: Slice, lane: law.LaneOp, endpoint: int) -> None:
        self.part, self.lane = part, lane
        self.known: dict[SSAValue, Known] = {lane.endpoint: endpoint}

    def of(self, value: SSAValue) -> Known:
        number = None if is_float(value.type) else constant_value(value)
        return self.known.get(value, value) if number is None else int(number)

    def outcome(self, loop: law.LoopOp) -> list[Known] | None:
        """What the round carries on, if it has no effect and each value is as it was or a constant."""
        pairs = zip(loop.body.block.args[1:], loop.next.carried, strict=True)
        if not self.is_idle(loop.body.block) or (loop.next.proceed and self.of(loop.next.proceed) != 1):
            return None
        carried = {before: self.of(after) for before, after in pairs if before in self.part.values}
        is_settled = all(after is before or isinstance(after, int) for before, after in carried.items())
        return [*carried.values()] if is_settled else None

    def is_idle(self, block: Block) -> bool:
        return all(self.visit(op) for op in block.ops if op in self.part.ops or op in self.part.checks)

    def visit(self, op: Operation) -> bool:
        if op is self.lane:
            return True
        if op in self.part.checks or isinstance(op, law.PublishOp | law.PutOp | law.HaltOp | law.LoopOp):
            return False
        if isinstance(op, scf.IfOp):
            holds = self.of(op.cond)
            if not isinstance(holds, int):
                return all(self.is_idle(block) for region in op.regions for block in region.blocks)
            block = op.regions[0 if holds else 1].first_block
            if block is not None and block.last_op is not None:
                if not self.is_idle(block):
                    return False
                self.known.update(zip(op.results, map(self.of, block.last_op.operands), strict=True))
        elif op.name.startswith("arith.") and (result := self.fold(op)) is not None:
            self.known[op.results[0]] = result
        return True

    def fold(self, op: Operation) -> Known | None:
        operands = [self.of(operand) for operand in op.operands]
        match op, *operands:
            case arith.SelectOp(), int(holds), _, _:
                return operands[1 if holds else 2]
            case arith.CmpiOp() as comparison, int(left), int(right) if comparison.lhs.type != i1:
                predicate = arith.CMPI_COMPARISON_OPERATIONS[comparison.predicate.value.data]
                test = COMPARISONS.get(predicate.removeprefix("s"))  # an unsigned one stays undecided
                return int(test(left, right)) if test else None
            case arith.MaxSIOp(), int(left), int(right) if op.results[0].type != i1:
                return max(left, right)
            case arith.XOrIOp(), int(left), int(right):
                return left ^ right
            case arith.OrIOp(), int(left), int(right):
                return left | right
            case (arith.AndIOp(), 0, _) | (arith.AndIOp(), _, 0):
                return 0
        return None
