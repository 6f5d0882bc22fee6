"""What can be verified of a law that still holds ordinary ops or a domain's own. law-verify does the rest later."""

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from localmath.diagnostics import Collector
from localmath.dialects import law, limits
from localmath.dialects.law.vocabulary import is_domain_op
from localmath.dialects.locations import error_at
from localmath.dialects.scalars import SCALAR_TYPES, constant_value
from localmath.passes.manager import verify_alone


def verify_unlegalized(module: ModuleOp) -> None:
    """Each op passes its own verifier, and uses only values that are defined before it."""
    verify_nested(module)
    named = law.declarations(module)
    for op in module.ops:
        if isinstance(op, law.Declaration):
            op.require(named[op.label.data] is op, "another declaration has this name", actual=op.label.data)


def verify_nested(module: ModuleOp) -> None:
    verify_alone(module)
    with Collector() as errors:
        _Walk(errors).block(module.body.block, 0, False)


class _Walk:
    """A law op is verified against its stage and the ops behind its handles, so it waits while either is unknown."""

    def __init__(self, errors: Collector) -> None:
        self.errors, self.ops = errors, 0
        self.visible: set[SSAValue] = set()
        self.opaque: set[SSAValue] = set()

    def block(self, block: Block, depth: int, waits: bool) -> None:
        defined: list[SSAValue] = list(block.args)
        self.visible.update(defined)
        for op in block.ops:
            self.ops += 1
            if self.ops > limits.OPS or depth > limits.NESTING:
                raise error_at(op, "limit", f"a law has at most {limits.OPS} ops, nested at most {limits.NESTING} deep")
            self.opaque.update(result for result in op.results if result.type == law.HANDLE)
            with self.errors.attempt():
                self.op(op, depth, waits)
            defined += op.results
            self.visible.update(op.results)
        self.visible.difference_update(defined)

    def op(self, op: Operation, depth: int, waits: bool) -> None:
        if not self.visible.issuperset(op.operands):
            raise error_at(op, "invalid_ir", f"{op.name} uses a value that is not defined before it, or not in reach")
        if any(len(region.blocks) > 1 for region in op.regions):
            raise error_at(op, "invalid_ir", f"{op.name} has a region of several blocks", hint="branch with scf.if")
        if op.dialect_name() == "law":
            waits = waits or not self.opaque.isdisjoint(op.operands)
            if isinstance(op, law.Declaration) and (waits or depth) and not len(self.errors):
                raise error_at(op, "invalid_ir", f"{op.name} stands in the module, and refers only to declarations")
            if not waits:
                verify_alone(op)
                self.opaque.difference_update(op.results)
        elif not isinstance(op, func.CallOp):  # inlining verifies calls
            verify_alone(op)
        for block in (block for region in op.regions for block in region.blocks):
            self.block(block, depth + 1, waits or is_domain_op(op) or isinstance(op, func.FuncOp))


def require_expressible(module: ModuleOp) -> None:
    """All that the patterns rely on. Calls have been inlined."""
    with Collector() as errors:
        for op in module.walk():
            if op.dialect_name() in ("arith", "math", "scf"):
                with errors.attempt():
                    _require_expressible(op)


def _require_expressible(op: Operation) -> None:
    if isinstance(op, scf.WhileOp) and not _passes_values(op):
        raise error_at(op, "invalid_ir", f"{op.name}: its operands, results or regions do not fit together")
    if isinstance(op.parent_op(), ModuleOp | law.RepeatOp):
        hint = "only stages compute; steps run again with law.repeat"
        raise error_at(op, "invalid_ir", f"{op.name} may not stand in a module", hint=hint)
    if any(value.type not in (*SCALAR_TYPES, IndexType()) for value in (*op.operands, *op.results)):
        message = f"{op.name}: a stage computes on i1, i8, i16, i32, i64, index, f32 and f64 only"
        raise error_at(op, "invalid_ir", message)
    if isinstance(op, scf.ForOp | scf.IfOp | scf.ExecuteRegionOp | scf.IndexSwitchOp) and not _yields_results(op):
        raise error_at(op, "invalid_ir", f"{op.name}: its operands, results or regions do not fit together")
    if isinstance(op, arith.CmpiOp) and not 0 <= op.predicate.value.data < len(arith.CMPI_COMPARISON_OPERATIONS):
        raise error_at(op, "invalid_ir", "arith.cmpi: the predicate is unknown")
    if isinstance(op, scf.ParallelOp) and not 1 <= len(op.step) <= limits.RANK:
        raise error_at(op, "limit", f"an scf.parallel has 1 to {limits.RANK} axes")
    steps = [op.step] if isinstance(op, scf.ForOp) else op.step if isinstance(op, scf.ParallelOp) else []
    if any((number := constant_value(step)) is not None and number <= 0 for step in steps):
        raise error_at(op, "invalid_ir", f"{op.name}: a step is positive", hint="count up, and subtract")


def _passes_values(op: scf.WhileOp) -> bool:
    test, body = (region.first_block for region in op.regions)
    if not (test and body and isinstance(test.last_op, scf.ConditionOp) and isinstance(body.last_op, scf.YieldOp)):
        return False
    enters = op.operand_types == test.arg_types == body.last_op.operand_types
    return enters and test.last_op.operand_types[1:] == body.arg_types == op.result_types


def _yields_results(op: Operation) -> bool:
    def fits(block: Block | None) -> bool:
        if block is None:
            return not op.results
        yields = isinstance(block.last_op, scf.YieldOp) and block.last_op.operand_types == op.result_types
        return yields and (isinstance(op, scf.ForOp) or not block.args)

    return op.regions[0].first_block is not None and all(fits(region.first_block) for region in op.regions)
