"""Each op is valid, stands where it may, and uses only values that are defined before it."""

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from localmath.diagnostics import Collector, LocalMathError
from localmath.dialects import law, limits
from localmath.dialects.facts import fact
from localmath.dialects.locations import error_at
from localmath.dialects.scalars import PURE_OPS, SCALAR_TYPES, constant_value, is_float, width
from localmath.passes.manager import verify_alone

_CONVERSIONS = ("arith.sitofp", "arith.uitofp", "arith.fptosi", "arith.fptoui")
_WIDENS = {"arith.extsi": 1, "arith.extui": 1, "arith.extf": 1, "arith.trunci": -1, "arith.truncf": -1}


def faulty_ops(module: ModuleOp, errors: Collector) -> set[Operation]:
    """Each op that has an error, that depends on such an op, or that holds one."""
    version = fact(module, "law.version")
    if type(version) is not int or version != law.VERSION:
        message = "the module has no `law.version`" if version is None else "this version of law text is unknown"
        raise error_at(module, "version", message, expected=law.VERSION, actual=version)
    verify_alone(module)
    walk = _Walk(errors)
    walk.block(module.body.block, "module", set(), 0)
    return walk.faulty


def _belongs(op: Operation, place: str) -> bool:
    if place == "module":
        return isinstance(op, law.Declaration | law.Step)
    if op.name in PURE_OPS or isinstance(op, scf.IfOp | scf.YieldOp):
        return True
    return isinstance(op, law.BodyOperation if place == "stage" else law.ValueOp | law.ExtentOp | law.YieldOp)


class _Walk:
    def __init__(self, errors: Collector) -> None:
        self.errors = errors
        self.faulty: set[Operation] = set()
        self.ops = self.local_scalars = 0
        self.names: set[str] = set()
        self.parameters: set[SSAValue] = set()

    def block(self, block: Block, place: str, visible: set[SSAValue], depth: int) -> None:
        defined: list[SSAValue] = list(block.args)
        visible.update(defined)
        for op in block.ops:
            self.op(op, place, visible, depth)
            defined += op.results
            visible.update(op.results)
        visible.difference_update(defined)

    def op(self, op: Operation, place: str, visible: set[SSAValue], depth: int) -> None:
        self.ops += 1
        if self.ops > limits.OPS:
            raise error_at(op, "limit", f"a law has at most {limits.OPS} ops")
        if isinstance(op, law.ParameterOp) and op.results:
            self.parameters.add(op.results[0])
        if self.faulty and any(value.owner in self.faulty for value in op.operands):
            return self.give_up(op)
        try:
            self.check(op, place, visible, depth)
        except LocalMathError as error:
            self.errors.add(error)
            return self.give_up(op)
        if isinstance(op, law.Port):
            place, visible = "port", self.parameters
        for region in op.regions:
            for block in region.blocks:
                self.block(block, "stage" if isinstance(op, law.StageOp) else place, visible, depth + 1)

    def give_up(self, op: Operation) -> None:
        """What it holds stays unchecked, as does what reads a collection that it fills: they rely on it."""
        for inner in op.walk():
            self.faulty.add(inner)
            port = inner.operands[0].owner if isinstance(inner, law.PublishOp) and inner.operands else inner
            if isinstance(port, law.CollectionPort):
                self.faulty.update(value.owner for value in port.operands[:1] if isinstance(value.owner, Operation))
        around: Operation | None = op
        while around is not None:
            self.faulty.add(around)
            around = around.parent_op()

    def check(self, op: Operation, place: str, visible: set[SSAValue], depth: int) -> None:
        if depth > limits.NESTING:
            raise error_at(op, "limit", f"a law's ops are nested at most {limits.NESTING} deep")
        if not _belongs(op, place):
            raise error_at(op, "invalid_ir", f"{op.name} may not stand in a {place}")
        if not visible.issuperset(op.operands):
            raise error_at(op, "invalid_ir", f"{op.name} uses a value that is not defined before it, or not in reach")
        if any(len(region.blocks) > 1 for region in op.regions):
            raise error_at(op, "invalid_ir", f"{op.name} has a region of several blocks")
        verify_alone(op)
        _verify_types(op)
        self.count_locals(op)
        if isinstance(op, law.Declaration):
            op.require(op.label.data not in self.names, "another declaration has this name", actual=op.label.data)
            self.names.add(op.label.data)

    def count_locals(self, op: Operation) -> None:
        if isinstance(op, law.StageOp):
            self.local_scalars = 0
        elif isinstance(op, law.ArrayOp) and op.values is None:
            self.local_scalars += (size := op.capacity or 0)
            if self.local_scalars - size <= limits.LOCAL_ARRAY < self.local_scalars:
                message = f"a stage's own arrays hold at most {limits.LOCAL_ARRAY} scalars"
                raise error_at(op, "limit", message, actual=self.local_scalars)


def _verify_types(op: Operation) -> None:
    """What xDSL's own verifiers leave unchecked."""
    values = [*op.operands, *op.results]
    if isinstance(op, law.LoopOp):
        values = list(op.initial)
    elif op.name.startswith("law."):
        return
    if any(value.type not in SCALAR_TYPES for value in values):
        raise error_at(op, "invalid_ir", f"{op.name}: a stage computes on i1, i8, i16, i32, i64, f32 and f64 only")
    if not _is_well_formed(op):
        raise error_at(op, "invalid_ir", f"{op.name}: its operands, results or regions do not fit together")


def _is_well_formed(op: Operation) -> bool:
    match op:
        case arith.ConstantOp():
            return constant_value(op.result) is not None
        case arith.CmpiOp() | arith.CmpfOp():
            floating = isinstance(op, arith.CmpfOp)
            known = 0 <= op.predicate.value.data < (16 if floating else 10)
            return known and op.lhs.type == op.rhs.type and is_float(op.lhs.type) == floating
        case arith.SelectOp():
            return op.lhs.type == op.rhs.type == op.result.type
        case arith.BitcastOp():
            return width(op.input.type) == width(op.result.type)
        case scf.YieldOp():
            return isinstance(op.parent_op(), scf.IfOp)
        case scf.IfOp():
            arms = [region.first_block for region in op.regions]
            return arms[0] is not None and all(_yields(arm, op) for arm in arms)
        case law.LoopOp():
            return True
    if op.name in _WIDENS:
        return (width(op.results[0].type) - width(op.operands[0].type)) * _WIDENS[op.name] > 0
    return op.name in _CONVERSIONS or all(value.type == op.results[0].type for value in op.operands)


def _yields(arm: Block | None, op: scf.IfOp) -> bool:
    if arm is None:
        return not op.results
    return not arm.args and isinstance(arm.last_op, scf.YieldOp) and arm.last_op.operand_types == op.result_types
