"""An optimisation that needs the domain's knowledge, and the lowering to the law dialect."""

from collections import Counter

import numpy as np
from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, ModuleOp, f64
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from examples.reactions.dialect import NetworkOp, RuleOp, SpeciesOp
from localmath.dialects import law

FLOAT = np.dtype(np.float64)


class Simplify(ModulePass):
    """Removes the rules that change nothing, and adds up the rates of equal rules."""

    name = "reaction-simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        seen: dict[object, RuleOp] = {}
        for rule in [rule for rule in op.walk() if isinstance(rule, RuleOp)]:
            key = (frozenset(Counter(rule.reactants).items()), frozenset(rule.changes.items()))
            if rule.changes and rule.rate.value.data:
                first = seen.setdefault(key, rule)
                if first is rule:
                    continue
                first.rate = FloatAttr(first.rate.value.data + rule.rate.value.data, f64)
            rule.detach()
            rule.erase()


class ReactionToLaw(ModulePass):
    """Lowers a network to a repeated stage: one Euler step, which fails where a concentration would turn negative."""

    name = "reaction-to-law"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for network in [network for network in op.ops if isinstance(network, NetworkOp)]:
            op.attributes.update(law.new_module().attributes)
            Lowering(network).lower()
            network.detach()
            network.erase()


class Lowering:
    """Each new op takes the location of the `source` op that it comes from."""

    def __init__(self, network: NetworkOp) -> None:
        self.network, self.builder = network, Builder(InsertPoint.before(network))
        self.source: Operation = network

    def emit(self, op: Operation) -> SSAValue:
        self.place(op)
        return op.results[0]

    def place(self, op: Operation) -> None:
        op.location = self.source.location
        self.builder.insert(op)

    def constant(self, value: float) -> SSAValue:
        return self.emit(arith.ConstantOp(FloatAttr(float(value), f64)))

    def plus_multiple(self, total: SSAValue, factor: float, value: SSAValue) -> SSAValue:
        return self.emit(arith.AddfOp(total, self.emit(arith.MulfOp(self.constant(factor), value))))

    def lower(self) -> None:
        species = [op for op in self.network.body.ops if isinstance(op, SpeciesOp)]
        grid = self.emit(law.SpaceOp("grid", self.network.extents.get_values()))
        fields = {op: self.emit(law.FieldOp(op.label.data, grid, FLOAT)) for op in species}
        dt = self.emit(law.ParameterOp("dt", FLOAT, (0, None)))
        self.place(repeat := law.RepeatOp(self.emit(law.ParameterOp("steps", np.dtype(np.int32)))))
        self.builder = Builder(InsertPoint.at_end(repeat.body.block))
        self.place(stage := law.StageOp("react", grid))
        self.builder = Builder(InsertPoint.at_end(stage.body.block))

        here, axes = self.emit(law.AtOp(grid, stage.binders)), range(len(stage.binders))
        offsets = [[step * (k == axis) for k in axes] for axis in axes for step in (-1, 1)]
        around = [self.emit(law.AtOp(grid, stage.binders, offset, wrap=axes)) for offset in offsets]
        amounts = {op.species: self.emit(law.ReadOp(field, here)) for op, field in fields.items()}
        rates = {op.species: self.diffusion(op, fields[op], amounts[op.species], around) for op in species}
        for rule in self.network.body.ops:
            if isinstance(rule, RuleOp):
                self.react(rule, amounts, rates)
        step = self.emit(law.ValueOp(dt))
        for op, field in fields.items():
            self.source = op
            amount = self.emit(arith.AddfOp(amounts[op.species], self.emit(arith.MulfOp(step, rates[op.species]))))
            valid = self.emit(arith.CmpfOp(amount, self.constant(0), "oge"))
            self.place(
                law.CheckOp(valid, "assertion", f"{op.label.data} turns negative: dt is too long", actual=amount)
            )
            self.place(law.PublishOp(self.emit(law.UniqueOp(field)), here, [amount]))

    def diffusion(self, op: SpeciesOp, field: SSAValue, amount: SSAValue, around: list[SSAValue]) -> SSAValue:
        self.source = op
        if not op.diffusivity:
            return self.constant(0)
        laplacian = self.emit(arith.MulfOp(self.constant(-len(around)), amount))
        for site in around:
            laplacian = self.emit(arith.AddfOp(laplacian, self.emit(law.ReadOp(field, site))))
        return self.emit(arith.MulfOp(self.constant(op.diffusivity), laplacian))

    def react(self, rule: RuleOp, amounts: dict[SSAValue, SSAValue], rates: dict[SSAValue, SSAValue]) -> None:
        self.source = rule
        flux = self.constant(rule.rate.value.data)
        for reactant in rule.reactants:
            flux = self.emit(arith.MulfOp(flux, amounts[reactant]))
        for species, count in rule.changes.items():
            rates[species] = self.plus_multiple(rates[species], count, flux)
