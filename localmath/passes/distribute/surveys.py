"""A *survey* runs before a stage, and evaluates only as much of it as says where its items read or write."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.dialects.scalars import value_type
from localmath.passes.analysis.slices import Slice
from localmath.passes.analysis.usage import checks, may_be_endless
from localmath.passes.distribute.writing import Writer, before, erase, place, replace, zeros
from localmath.passes.emit.memory import unravel
from localmath.passes.footprint import describe


def deciding(stage: law.StageOp, needs: Mapping[Operation, Sequence[SSAValue]]) -> Slice:
    """What gives some ops these values. A loop may end only because a check has passed, so it brings them all."""
    part = Slice(stage)
    for op, values in needs.items():
        part.add(op.parent_op() or stage, values)
    if any(map(may_be_endless, part.ops)):
        part.add_checks(check for check in checks(stage) if not isinstance(check, law.PublishOp))
    return part


def survey_of(stage: law.StageOp, mark: Callable[[law.StageOp], Sequence[law.PublishOp]]) -> law.StageOp:
    """`mark` adds writes to a clone of the stage, of which only they are kept.

    If it fails then so will the stage, which finds the failure that comes first. So its own is `forgiven`.
    """
    place(survey := stage.clone(), stage)
    survey.label, survey.attributes = StringAttr(f"{stage.label.data}.survey"), {}
    set_fact(survey, "forgiven", True)
    old = law.ports_of(survey)
    marks = mark(survey)
    part = deciding(survey, {op: op.operands[1:] for op in marks})
    kept = {*part.ops, *part.checks, *marks, *(port for port in law.ports_of(survey) if port not in old)}

    def prune(block: Block) -> None:
        for op in reversed(list(block.ops)):
            if op in kept and not isinstance(op, law.Port):
                for inner in (inner for region in op.regions for inner in region.blocks):
                    prune(inner)
            elif op not in kept and not op.has_trait(IsTerminator):
                with before(op) as b:
                    for result in (result for result in op.results if result.first_use is not None):
                        replace(result, b.constant(0, result.type))
                erase(op)

    prune(survey.body.block)
    describe(survey)
    return survey


def marking(survey: law.StageOp, flags: law.FieldOp, kind: type = arith.OrIOp, clears: bool = True) -> law.ReduceOp:
    """A port that sets bits in a field, or folds into it with another `kind` of op."""
    combine = Writer(Block(arg_types=[value_type(flags.dtype)] * 2), survey.location)
    combine.insert(law.YieldOp(combine.insert(kind(*combine.block.args)).results))
    port, body = (
        law.ReduceOp(flags.handle, combine.block, zeros(flags.dtype, survey) if clears else None),
        survey.body.block,
    )
    port.location = survey.location
    body.add_op(port) if body.first_op is None else body.insert_op_before(port, body.first_op)
    return port


def coordinates_of(b: Writer, site: law.AtOp, given: Sequence[SSAValue] = ()) -> list[SSAValue]:
    """One for each axis. They lie in the space even if the site does not. `given` stands in for its operands."""
    found, given = [], given or site.coordinates
    for axis, (x, offset, extent) in enumerate(zip(given, site.offsets, site.extents, strict=True)):
        if axis in site.wrapped:
            found.append(b.rem(b.add(b.binary(arith.RemSIOp, x, extent), offset % extent + extent), extent))
        else:
            found.append(b.min(b.max(b.add(x, offset), 0), extent - 1))
    return [*map(b.number, found if len(found) == len(site.shape) else unravel(b, found[0], site.shape))]
