"""law-legalize. Its patterns are imported only for a law that needs them."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from localmath.dialects.law.vocabulary import first_illegal_op, has_domain_ops
from localmath.dialects.levels import level_of, require_level
from localmath.float_mode import in_default_float_mode


@dataclass(frozen=True)
class LawLegalize(ModulePass):
    """Rewrites the ordinary ops of `arith`, `math`, `scf` and `func` into the core ops that later passes know.

    Calls are inlined, `index` becomes `i64`, and `scf.for` and `scf.while` become `law.loop`.
    """

    name = "law-legalize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        legalize(op)
        require_level(op, "law", self.name)


@in_default_float_mode
def legalize(module: ModuleOp) -> None:
    """Leaves a law with a domain's own ops as it is, for the domain's pass."""
    if level_of(module) != "law" or not first_illegal_op(module) or has_domain_ops(module):
        return
    from localmath.passes.legalize import arithmetic, calls, control, indices, loops, validity

    validity.verify_unlegalized(module)
    if calls.inline_calls(module):
        validity.verify_unlegalized(module)
    validity.require_expressible(module)
    indices.replace_index_type(module)
    arithmetic.expand_arithmetic(module)
    control.simplify_control(module)
    loops.bound_loops(module)
