"""Spells out the controls and the relations that hide a read, so that every access to a field is an op in a body."""

from __future__ import annotations

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.ir import Block, Operation, Region, SSAValue

from localmath.dialects import law
from localmath.dialects.scalars import constant_value
from localmath.passes.analysis import topology
from localmath.passes.analysis.sites import is_proved
from localmath.passes.distribute.writing import Declarations, Writer, before, erase, place, replace, set_controls
from localmath.spans import Span


def simplify(stage: law.StageOp, declarations: Declarations) -> None:
    """The stage has its proofs. Afterwards a site behind a lane is that very lane, and is proved."""
    if stage.ordered or not isinstance(stage.domain, law.SpaceOp):
        return
    _spell_out_controls(stage, stage.domain)
    bare: dict[SSAValue, SSAValue] = {}
    for op in list(stage.body.walk()):
        if isinstance(op, law.LaneOp) and _can_spell_out(op.relation):
            with before(op) as b:
                value, lane = _lane(b, op.relation, op.site, op.lane, declarations)
            replace(op.endpoint, value)
            erase(op)
            bare |= {} if lane is None else {value: lane}
        elif isinstance(op, law.LanesOp) and not isinstance(op.relation, law.FixedOp | law.PackedOp | law.InverseOp):
            with before(op) as b:
                replace(op.count, b.number(op.relation.degree))
            erase(op)
        elif isinstance(op, law.AtOp) and len(op.coordinates) == 1 and not any(op.offsets) and not op.wrapped:
            _follow_lane(op, bare)


def _spell_out_controls(stage: law.StageOp, domain: law.SpaceOp) -> None:
    """The prefix is still checked, by a stage with no body."""
    prefix, mask, subset = stage.prefix, stage.mask, stage.subset
    if not (prefix or mask or subset):
        return
    if prefix:
        place(law.StageOp(stage.label.data, stage.over, gate=stage.gate, prefix=prefix), stage)
    set_controls(stage, stage.over)
    body = [op for op in stage.body.ops if not isinstance(op, law.Port)]
    b = Writer(stage.body.block, stage.location)
    own = b.at(domain, stage.binders)

    def only_if(condition: SSAValue) -> None:
        inner = b.insert(scf.IfOp(condition, [], Region(Block()))).true_region.block
        branches.append(inner)
        b.block = inner

    branches: list[Block] = []
    if prefix:
        only_if(b.compare("slt", stage.item, b.single(prefix)))
    if mask and isinstance(mask.owner, law.FieldOp):
        only_if(b.read(mask.owner, own))
    if subset and isinstance(subset.owner, law.Relation):
        only_if(b.is_present(subset.owner, b.lane(subset.owner, own)))
    b.block.add_ops([stage.body.block.detach_op(op) for op in body])
    for branch in branches:
        branch.add_op(scf.YieldOp())


def spell_out_steps(stage: law.StageOp) -> None:
    """The stage goes through its whole box, and skips the items between its steps."""
    spans, body = stage.spans, [op for op in stage.body.ops if not isinstance(op, law.Port)]
    stage.run_over([Span(span.low, span.high) for span in spans])
    b = Writer(stage.body.block, stage.location)
    axes = [(binder, span) for binder, span in zip(stage.binders, spans, strict=True) if abs(span.step) > 1]
    if axes:
        chosen = b.all(*(b.compare("eq", b.rem(b.sub(x, span.low), abs(span.step)), 0) for x, span in axes))
        inner = Block([*map(stage.body.block.detach_op, body), scf.YieldOp()])
        b.insert(scf.IfOp(chosen, [], Region(inner)))


def _can_spell_out(relation: law.Relation) -> bool:
    """A mask is applied after its base is read, so that must not be able to fail."""
    if isinstance(relation, law.MaskedOp):
        base = relation.parts[0]
        return not topology.can_fail(base) and (not topology.fields_of(base) or _can_spell_out(base))
    return bool(relation.fields) and relation.ghosts is None


def _lane(
    b: Writer, relation: law.Relation, site: SSAValue, number: SSAValue, declarations: Declarations
) -> tuple[SSAValue, SSAValue | None]:
    """The lane's value, and the lane of a relation without fields that it equals wherever it is present."""
    absent = b.number(law.ABSENT)
    if isinstance(relation, law.IndexOp):
        return _key(b, relation, site, number), None
    if isinstance(relation, law.MaskedOp):
        value, bare = _lane(b, relation.parts[0], site, number, declarations)
        return b.select(b.read(relation.fields[0], site), value, absent), bare
    if not isinstance(relation, law.BoundaryOp) or not relation.fields:
        lane = b.lane(relation, site, number)
        return lane, lane
    lane = b.lane(declarations.unmasked(relation), site, number)

    def allowed() -> list[SSAValue]:
        there = b.at(relation.codomain, [lane])
        return [b.select(b.all(*(b.read(mask, there) for mask in relation.fields)), lane, absent)]

    return b.branch(b.compare("sge", lane, 0), allowed, lambda: [lane])[0], lane


def _key(b: Writer, relation: law.IndexOp, site: SSAValue, number: SSAValue) -> SSAValue:
    keys, size = relation.fields[0], relation.codomain.size
    slot = b.insert(law.SlotOp(b.binary(arith.MinUIOp, number, relation.degree - 1), relation.degree))
    slot.attributes["proved"] = UnitAttr()
    key = b.convert(b.read(keys, site, 0, slot.slot), i64, signed=keys.dtype.base.kind == "i")
    exists, inside = b.below(number, relation.degree), b.below(key, size)
    if not relation.optional:
        message = f"a key of {keys.label.data!r} lies outside {relation.codomain.label.data!r}"
        b.insert(law.CheckOp(b.either(inside, b.negate(exists)), "out_of_range", message, f"0 <= key < {size}", key))
    return b.select(b.all(exists, inside), b.min(key, size - 1), law.ABSENT)


def _follow_lane(site: law.AtOp, bare: dict[SSAValue, SSAValue]) -> None:
    """A site that can fail stays as a check, and a twin takes over its uses."""
    value = site.coordinates[0]
    if isinstance(value.owner, arith.MaxSIOp) and constant_value(value.owner.rhs) == law.ABSENT:
        value = value.owner.lhs
    lane = bare.get(value, value).owner
    if not isinstance(lane, law.LaneOp) or lane.relation.codomain.shape != site.shape:
        return
    if isinstance(site.place, law.SpaceOp) and not (is_proved(site) and lane.endpoint is site.coordinates[0]):
        following: Operation | None = site.next_op
        if following is not None:
            with before(following) as b:
                b.location = site.location
                replace(site.site, b.at(site.place, [lane.endpoint]))
