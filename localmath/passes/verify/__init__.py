"""law-verify."""

import contextlib
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from localmath.diagnostics import Collector
from localmath.dialects import law
from localmath.dialects.facts import fact
from localmath.dialects.law.vocabulary import first_illegal_op
from localmath.dialects.levels import level_of, require_level
from localmath.dialects.locations import error_at, origin_of
from localmath.dialects.verification import verify_all
from localmath.float_mode import in_default_float_mode
from localmath.passes.legalize import legalize
from localmath.passes.legalize.validity import verify_unlegalized
from localmath.passes.manager import coded_errors, verify_alone
from localmath.passes.verify.bindings import verify_bindings
from localmath.passes.verify.collections import verify_collections
from localmath.passes.verify.flow import verify_flow
from localmath.passes.verify.publications import verify_publications
from localmath.passes.verify.structure import faulty_ops
from localmath.sizes import Undecided

FINDINGS = frozenset(["proved", "proofs", "footprint"])
"""The attributes that law-footprint writes. A schedule stays, for law-verify-schedule to check."""


@dataclass(frozen=True)
class LawVerify(ModulePass):
    """Refuses a law that is malformed, must conflict, loses records unread, or reads what nothing has given a value.

    It runs law-legalize first.
    """

    name = "law-verify"

    @in_default_float_mode
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        legalize(op)
        require_level(op, "law", self.name)
        verify_law(op)


def verify_structure(module: ModuleOp) -> None:
    """All that holds of a law whatever it is later joined with or bound to."""
    with Collector() as errors, contextlib.suppress(Undecided):  # that waits for the extents' values
        _has_sound_ops(module, errors)


def _has_sound_ops(module: ModuleOp, errors: Collector) -> bool:
    if first_illegal_op(module):  # the other checks wait for law-legalize, or for a domain's pass
        verify_unlegalized(module)
        return False
    faulty = faulty_ops(module, errors)
    for stage in module.walk() if faulty else law.stages_in(module):
        if isinstance(stage, law.StageOp) and stage not in faulty:
            verify_publications(stage, errors)
    return not faulty


def verify_ir(module: ModuleOp) -> None:
    """At any level, or at none. A law gets its own checks, if nothing of another dialect is beside it."""
    is_law = all(isinstance(op, law.Declaration | law.Step) for op in module.ops) and module.body.block.first_op
    with coded_errors(origin_of(module), "the IR is not valid"):
        if level_of(module) == "law" and (is_law or first_illegal_op(module)):
            return verify_structure(module)
        try:
            verify_all(module)
        except Exception:
            with Collector() as errors:  # xDSL gives the first error alone, and not its place
                _verify_each(module, set(), errors)
            raise
        if level_of(module) == "loops" and "plan.manifest" in module.attributes:
            with Collector() as errors:
                _verify_dominance(module, set(), errors)


def _verify_dominance(parent: Operation, visible: set[SSAValue], errors: Collector) -> None:
    """xDSL accepts a use before its definition. The blocks of a region are taken in the order of the text."""
    for region in parent.regions:
        defined: list[SSAValue] = []
        for block in region.blocks:
            defined += block.args
            visible.update(block.args)
            for op in block.ops:
                if not visible.issuperset(op.operands):
                    errors.add(error_at(op, "invalid_ir", f"{op.name} uses a value that is not defined before it"))
                _verify_dominance(op, visible, errors)
                defined += op.results
                visible.update(op.results)
        visible.difference_update(defined)


def _verify_each(op: Operation, faulty: set[SSAValue], errors: Collector) -> bool:
    inner = [child for region in op.regions for block in region.blocks for child in block.ops]
    if faulty.isdisjoint(op.operands) and all([_verify_each(child, faulty, errors) for child in inner]):
        with errors.attempt():
            verify_alone(op)
            return True
    faulty.update(op.results)
    return False


def verify_whole(module: ModuleOp) -> None:
    """For IR from outside. One rank's share of a law calls a host that only the runtime for ranks provides."""
    for op in module.walk():
        if isinstance(op, law.Transfer) or op.attributes.keys() & {"agreement", "drops", "law.rank"}:
            hint = "start from the whole law: it is distributed when it is prepared on several ranks"
            raise error_at(op, "pass_order", "this is one rank's share of a law, which cannot run alone", hint=hint)


def verify_law(module: ModuleOp) -> None:
    _forget_findings(module)
    with Collector() as errors:
        # On a rank the whole law has passed, and only some of its reads and writes are left.
        if _has_sound_ops(module, errors) and verify_bindings(module, errors) and fact(module, "law.rank") is None:
            verify_flow(module, errors)
            verify_collections(module, errors)


def _forget_findings(module: ModuleOp) -> None:
    """Text may come with what passes once found, which an edit or a binding has since made false."""
    for op in module.walk():
        for name in FINDINGS.intersection(op.attributes) if op.attributes else ():
            del op.attributes[name]
