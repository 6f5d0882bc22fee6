"""The reaction dialect: species that diffuse on a periodic grid, and rules of mass action between them."""

import math
from collections import Counter

from xdsl.dialects.builtin import I64, DenseArrayBase, Float64Type, FloatAttr, ModuleOp, StringAttr
from xdsl.ir import Dialect, Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import HasParent, NoTerminator

from localmath.dialects.locations import error_at


def require(op: Operation, condition: object, message: str, hint: str) -> None:
    """Errors are LocalMath's own, so they show the line of the file."""
    if not condition:
        raise error_at(op, "invalid_ir", f"{op.name}: {message}", hint=hint)


@irdl_attr_definition
class SpeciesType(ParametrizedAttribute, TypeAttribute):
    name = "reaction.species"


@irdl_op_definition
class NetworkOp(IRDLOperation):
    """Species and rules on a periodic grid of unit spacing."""

    name = "reaction.network"
    extents = prop_def(DenseArrayBase[I64])
    body = region_def("single_block")
    traits = traits_def(NoTerminator())
    assembly_format = "`on` $extents attr-dict-with-keyword $body"

    def verify_(self) -> None:
        module = self.parent_op()
        require(self, isinstance(module, ModuleOp) and len(module.ops) == 1, "it is not alone", "keep one in a file")
        extents = self.extents.get_values()
        require(self, extents and min(extents) > 0, "the grid is empty", "give each axis a positive extent")
        names = {"grid", "dt", "steps"}  # those of the law's other declarations
        for op in self.body.ops:
            require(op, isinstance(op, SpeciesOp | RuleOp), "a network holds only species and rules", "remove this")
            if isinstance(op, SpeciesOp):
                require(op, op.label.data not in names, f"the name {op.label.data!r} is taken", "rename the species")
                names.add(op.label.data)


@irdl_op_definition
class SpeciesOp(IRDLOperation):
    """A concentration at each point of the grid."""

    name = "reaction.species"
    label = prop_def(StringAttr)
    diffusion = opt_prop_def(FloatAttr[Float64Type])
    species = result_def(SpeciesType())
    traits = traits_def(HasParent(NetworkOp))
    assembly_format = "$label (`diffusion` $diffusion^)? attr-dict"

    @property
    def diffusivity(self) -> float:
        return self.diffusion.value.data if self.diffusion is not None else 0.0

    def verify_(self) -> None:
        require(self, 0 <= self.diffusivity < math.inf, "the diffusion is negative or not finite", "make it positive")


@irdl_op_definition
class RuleOp(IRDLOperation):
    """Turns its reactants into its products, at `rate` times the product of the reactants' concentrations."""

    name = "reaction.rule"
    reactants = var_operand_def(SpeciesType())
    products = var_operand_def(SpeciesType())
    rate = prop_def(FloatAttr[Float64Type])
    traits = traits_def(HasParent(NetworkOp))
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = "` ` `(` $reactants `)` `->` `(` $products `)` `rate` $rate attr-dict"

    @property
    def changes(self) -> dict[SSAValue, int]:
        """How much of each species one reaction makes, without the catalysts."""
        net = Counter(self.products)
        net.subtract(self.reactants)
        return {species: count for species, count in net.items() if count}

    def verify_(self) -> None:
        hint = "write a reverse reaction as a rule of its own"
        require(self, 0 <= self.rate.value.data < math.inf, "the rate is negative or not finite", hint)


REACTION = Dialect("reaction", [NetworkOp, SpeciesOp, RuleOp], [SpeciesType])
