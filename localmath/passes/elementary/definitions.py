"""The elementary functions as `func.func` helpers. These definitions are their meaning on every backend."""

import functools
from collections.abc import Callable

from xdsl.builder import ImplicitBuilder
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import SymbolTable

from localmath.passes.elementary import circular, exponential
from localmath.passes.elementary.terms import Term

_FORMULAS: dict[str, Callable[[Term], Term]] = {
    "exp": exponential.exp,
    "log": exponential.log,
    "tanh": exponential.tanh,
    "sin": circular.sin,
    "cos": circular.cos,
    "moderate_sin": functools.partial(circular.sin, moderate=True),
    "moderate_cos": functools.partial(circular.cos, moderate=True),
    "is_huge_angle": circular.is_huge,
}


class Helpers:
    """Adds each helper to the top of a module when it is first asked for."""

    def __init__(self, module: ModuleOp) -> None:
        self.module = module
        self._functions: dict[str, func.FuncOp] = {}

    def function(self, formula: str, type_: Attribute) -> func.FuncOp:
        symbol = f"lm_{formula}_{type_}"
        if symbol not in self._functions:
            function = self._provide(symbol, lambda: _build(symbol, formula, type_))
            assert isinstance(function, func.FuncOp)
            self._functions[symbol] = function
            if formula in ("sin", "cos"):
                self._provide(circular.TABLE, circular.table)
        return self._functions[symbol]

    def call(self, formula: str, op: Operation) -> func.CallOp:
        """A call on the operand of `op`, at its location."""
        callee = self.function(formula, op.operands[0].type)
        call = func.CallOp(callee.sym_name.data, op.operands, callee.function_type.outputs.data)
        call.location = op.location
        return call

    def _provide(self, symbol: str, build: Callable[[], Operation]) -> Operation:
        op = SymbolTable.lookup_symbol(self.module, symbol)
        if op is None:
            op = build()
            Rewriter.insert_op(op, InsertPoint.at_start(self.module.body.block))
        return op


def _build(symbol: str, formula: str, type_: Attribute) -> func.FuncOp:
    block = Block(arg_types=[type_])
    with ImplicitBuilder(block) as (x,):
        x.name_hint = "x"
        result = _FORMULAS[formula](Term(x))
        func.ReturnOp(result.value)
    return func.FuncOp(symbol, ([type_], [result.type]), Region(block), visibility="private")


@functools.cache
def definition(name: str, type_: Attribute) -> func.FuncOp:
    """The helper that replaces the op with this name, in a module of its own. Do not change it."""
    return Helpers(ModuleOp([])).function(name.removeprefix("math."), type_)
