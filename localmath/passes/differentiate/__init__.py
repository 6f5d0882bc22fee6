"""law-differentiate."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.dialects.law.vocabulary import first_illegal_op
from localmath.dialects.levels import is_scheduled, require_level
from localmath.dialects.locations import error_at
from localmath.float_mode import in_default_float_mode
from localmath.passes.differentiate.activity import active_values
from localmath.passes.differentiate.building import Workshop, clearing, floats_of, refused, remove
from localmath.passes.differentiate.nearby import with_shadows
from localmath.passes.differentiate.pruning import inherited
from localmath.passes.differentiate.rules import mark_of
from localmath.passes.differentiate.seeds import without_seeds
from localmath.passes.differentiate.sweeps import pull_back
from localmath.passes.differentiate.tangents import push_forward
from localmath.passes.legalize import legalize
from localmath.passes.verify import FINDINGS, verify_structure, verify_whole
from localmath.sizes import same


@dataclass(frozen=True)
class LawDifferentiate(ModulePass):
    """Makes a law its [derivative](derivatives.md), as in `law-differentiate{mode=vjp pairs="u=du","dt=ddt"}`."""

    name = "law-differentiate"
    pairs: tuple[str, ...] = ()
    """Each field or parameter with its partner, which is declared if the text has no such field."""
    mode: str = "vjp"
    """`vjp` or `jvp`."""
    memory: int | None = None
    """Bytes for the checkpoints of a `vjp`."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        legalize(op)
        require_level(op, "law", self.name)
        if self.mode not in ("jvp", "vjp") or not all("=" in pair for pair in self.pairs):
            raise error_at(op, "option", f"{self.name} takes `mode=jvp` or `vjp`, and pairs such as `u=du`")
        verify_structure(op)
        pairs: Any = [pair.split("=", 1) for pair in self.pairs]
        differentiate(op, dict(pairs), self.mode == "vjp", self.memory)


@in_default_float_mode
def differentiate(module: ModuleOp, pairs: Mapping[str, str], reverse: bool, memory: int | None = None) -> None:
    """`pairs` holds the names of declarations."""
    verify_whole(module)
    if is_scheduled(module):
        raise error_at(module, "pass_order", "a law is differentiated before it is scheduled")
    if foreign := first_illegal_op(module):
        raise refused(foreign, f"{foreign.name} has no derivative", "lower a domain's own ops first")
    for op in module.walk():
        for name in FINDINGS.intersection(op.attributes):
            del op.attributes[name]
    shop = Workshop(module)
    partners = _partners(shop, pairs)
    indices = [op for op in module.ops if law.is_round(op)]
    varying = {each.handle for each in (*partners, *(indices if reverse else ()))}  # type: ignore[union-attr]
    for stage in list(law.stages_in(module)):
        if (shadowed := with_shadows(stage)) is not stage:
            Rewriter.replace_op(stage, shadowed)
        first, last = without_seeds(shop, shadowed, varying)
        Rewriter.insert_op(first, InsertPoint.before(shadowed))
        Rewriter.insert_op(last, InsertPoint.after(shadowed))
    steps = [step for step in module.ops if isinstance(step, law.Step)]
    for step in steps:
        step.detach()
    if reverse:
        made = pull_back(shop, steps, partners, memory)
    else:
        made = push_forward(shop, steps, partners, active_values(steps, [each.handle for each in partners]))
    blank = inherited(made, [op for op in shop.added if isinstance(op, law.FieldOp) and op not in shop.unread])
    module.body.block.add_ops([*(clearing(field, steps[0]) for field in blank), *made])
    for step in steps:
        remove(step)
    for op in module.walk():
        if mark_of(op) == "held":
            set_fact(op, law.DERIVATIVE, "spent")
    _drop_unused(module, {*shop.added, *indices})


def _drop_unused(module: ModuleOp, among: set[Any]) -> None:
    """Drafts still count as users, and would make a field seem to be written."""
    ops = set(module.walk())
    for op in reversed([op for op in module.ops if isinstance(op, law.Declaration)]):
        for user in {use.operation for use in op.handle.uses} - ops:
            user.operands = ()
        if op in among and op.handle.first_use is None:
            remove(op)


def _partners(shop: Workshop, pairs: Mapping[str, str]) -> dict[Any, Any]:
    declared, partners = law.declarations(shop.module), dict[Any, Any]()
    if not pairs:
        raise error_at(shop.module, "descriptor", "a derivative needs a field or a parameter, with its partner")
    for name, partner_name in pairs.items():
        source: Any = declared.get(name)
        if not isinstance(source, law.FieldOp | law.ParameterOp):
            raise error_at(shop.module, "descriptor", f"the law has no field or parameter {name!r}")
        if not floats_of(source) or any(member.number == np.float16 for member in law.members(source.dtype)):  # type: ignore[arg-type]
            message = f"{name} has no derivative: it must hold float32, float64 or complex numbers"
            raise error_at(source, "not_differentiable", message, actual=source.dtype, hint="leave it out of the list")
        shape = source.shape if isinstance(source, law.FieldOp) else (1,)
        if partner_name not in declared:
            space = source.on if isinstance(source, law.FieldOp) else shop.space(shape)
            declared[partner_name] = law.FieldOp(shop.name(partner_name), space, source.dtype)
            shop.module.body.block.add_op(declared[partner_name])
        partner = declared[partner_name]
        if not (isinstance(partner, law.FieldOp) and partner.dtype == source.dtype and same(partner.shape, shape)):
            message = f"the partner of {name} is a field of its type, and of its space or with one element"
            raise error_at(partner, "descriptor", message, expected=f"{source.dtype} on {shape}")
        if partner.handle.first_use or partner in partners.values() or partner_name in pairs:
            raise error_at(partner, "descriptor", f"the partner of {name} has another use", hint="give it a new field")
        partners[source] = partner
    return partners
