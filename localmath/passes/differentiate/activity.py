"""Which values carry a derivative: those on a path from one listed field or parameter to another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.scalars import PURE_OPS, is_float
from localmath.passes.differentiate.building import refused
from localmath.passes.differentiate.rules import carriers, mark_of

Carriers = Callable[[Operation], Sequence[int]]
_STOP = "if no derivative should pass here, use `lm.stop_gradient`"


def active_values(steps: Sequence[Operation], listed: Iterable[SSAValue]) -> set[SSAValue]:
    """A store, a parameter or an array is there as its handle. Refuses what neither mode can differentiate."""
    ops, listed = [op for step in steps for op in step.walk()], list(listed)
    flows = flows_in(steps, carriers)
    varied = reached(listed, flows)
    active = varied & reached(listed, [(to, source) for source, to in flows])
    for op in ops:
        if isinstance(op, arith.BitcastOp) and op.input in varied and _keeps_bits(op.result):
            what = "the bits of a float have no derivative: float16 and complex or large decompositions use them"
            raise refused(op, what, f"give a helper around it a rule with `lm.custom_derivative`; {_STOP}")
        if mark_of(op) == "spent" and op.results[0] in active:
            what = "`lm.custom_derivative`, a decomposition and the vjp of a product have no second derivative"
            raise refused(op, what, "a plain helper, or a loop of one item, has one")
        if isinstance(op, law.ValueOp) and op.value in active and _is_in_port(op):
            raise refused(op, "an `op=` uses a parameter that is listed", "put it into the value that is written")
        is_collection = isinstance(op, law.CollectionPort) and op.destination in active
        if is_collection and (isinstance(op, law.KeyedOp) or "keep" in op.properties):
            hint = f"sum into a field instead; {_STOP}"
            raise refused(op, "a collection that is keyed, or added to with `keep`, carries no derivative", hint)
    return active


def flows_in(steps: Iterable[Operation], through: Carriers) -> list[tuple[SSAValue, SSAValue]]:
    """From float to float, directly or by way of a store or an array. `through` picks the operands of a pure op."""
    pairs = (pair for step in steps for op in step.walk() for pair in _flows(op, through))
    return [pair for pair in pairs if all(is_float(value.type) or value.type == law.HANDLE for value in pair)]


def _flows(op: Operation, through: Carriers) -> Iterator[tuple[SSAValue, SSAValue]]:
    parent = op.parent_op()
    match op:
        case law.ReadOp() | law.ValueOp() | law.GetOp():
            yield op.operands[0], op.value
        case law.PutOp():
            yield op.value, op.array
        case law.PublishOp():
            yield from ((value, op.port.destination) for value in op.values)
        case law.StateOp():
            yield op.initial, op.destination
        case law.Port():
            yield from ((op.destination, arg) for region in op.regions for block in region.blocks for arg in block.args)
        case law.YieldOp() if isinstance(parent, law.Port):
            yield from ((value, parent.destination) for value in op.values)
        case scf.YieldOp() if parent is not None:
            yield from zip(op.operands, parent.results, strict=True)
        case law.LoopOp():
            for first, *others in zip(op.body.block.args[1:], op.initial, op.next.carried, op.final, strict=True):
                yield from ((source, to) for source in others[:2] for to in (first, others[2]))
        case _:
            yield from ((op.operands[k], op.results[0]) for k in through(op))


def reached(starts: Iterable[SSAValue], flows: Iterable[tuple[SSAValue, SSAValue]]) -> set[SSAValue]:
    onward: dict[SSAValue, list[SSAValue]] = {}
    for source, to in flows:
        onward.setdefault(source, []).append(to)
    reached, pending = set(), list(starts)
    while pending:
        if (value := pending.pop()) not in reached:
            reached.add(value)
            pending += onward.get(value, ())
    return reached


def _keeps_bits(bits: SSAValue) -> bool:
    """Whether they are used for more than a comparison, and so may become a float again."""
    seen, pending = set(), [bits] * (not is_float(bits.type))
    while pending:
        for user in (use.operation for use in pending.pop().uses):
            if not isinstance(user, arith.CmpiOp) and user not in seen:
                if user.name not in PURE_OPS or is_float(user.results[0].type):
                    return True
                seen.add(user)
                pending += user.results
    return False


def _is_in_port(op: Operation | None) -> bool:
    return op is not None and (isinstance(op, law.Port) or _is_in_port(op.parent_op()))


def fold_of(port: law.ReduceOp, floats: Sequence[int]) -> str | None:
    """The one op by which each of these components folds its writes, if that is a sum, a product or an extreme."""
    block, kinds = port.combine.block, set[str | None]()
    assert block.last_op is not None
    results = block.last_op.operands
    for position in map(list(port.components).index, floats[: 1 if port.is_singly else None]):
        op, pair = results[position].owner, (block.args[position], block.args[len(results) + position])
        if not isinstance(op, Operation):
            return None
        commutes = isinstance(op, arith.AddfOp | arith.MulfOp)
        is_plain = tuple(op.operands) == pair or (commutes and tuple(op.operands) == pair[::-1])
        kinds.add(op.name.removeprefix("arith.") if is_plain else None)
    return kinds.pop() if len(kinds) == 1 and kinds <= {"addf", "subf", "mulf", "minimumf", "maximumf"} else None
