"""expand-arith: the law's fixed answers, where MLIR leaves a result undefined."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import affine, arith, math, scf
from xdsl.dialects.builtin import IntegerType, ModuleOp, i1, i8, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from localmath.dialects import plan
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.scalars import RemfOp, constant_value, width
from localmath.float_mode import in_default_float_mode
from localmath.passes.analysis.conversions import CAP
from localmath.passes.emit.builder import Builder, before
from localmath.passes.kernels import kernels_of
from localmath.passes.verify.plans import target_of

_UNSIGNED = (arith.DivUIOp, arith.RemUIOp)
_SIGNED = (arith.DivSIOp, arith.RemSIOp, arith.FloorDivSIOp)
_SHIFTS = (arith.ShLIOp, arith.ShRUIOp, arith.ShRSIOp)
_TO_INTEGER = (arith.FPToSIOp, arith.FPToUIOp)
_NARROWED = (arith.AddiOp, arith.SubiOp, arith.MinSIOp, arith.MaxSIOp, arith.CmpiOp)
_PARTIAL = frozenset((*_UNSIGNED, *_SIGNED, *_SHIFTS, *_TO_INTEGER))


@dataclass(frozen=True)
class ExpandArith(ModulePass):
    """Guards each division, shift and conversion to an integer, so that it has the law's result for every operand.

    The guarded op gets `plan.defined`. Safe constants need no guard, and an index that has been checked
    (`plan.fits`), or whose size past a cap does not matter (`plan.tentative`), is kept in 32 bits. On a CPU,
    a float's remainder calls the library only for a huge quotient.
    """

    name = "expand-arith"

    @in_default_float_mode
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        on_cpu = target_of(op, self.name) == "cpu"
        for kernel in kernels_of(op, self.name, "cpu", "cuda"):
            scalar = _in_scalar_loops(kernel) if any(isinstance(x, arith.FPToSIOp) for x in kernel.walk()) else ()
            for inner in list(kernel.walk()):
                _drop_promises(inner)
                if isinstance(inner, RemfOp) and on_cpu and not fact(inner, "plan.defined"):
                    with before(inner) as b:
                        remainder = _remainder(b, inner)
                    Rewriter.replace_op(inner, [], [remainder])
                if may_be_undefined(inner):
                    with before(inner) as b:
                        total = (
                            _conversion(b, inner, inner in scalar)
                            if isinstance(inner, _TO_INTEGER)
                            else _binary(b, inner)
                        )
                    total.name_hint = inner.results[0].name_hint
                    is_capped = fact(inner, "plan.tentative") or fact(inner, "plan.fits")
                    Rewriter.replace_op(inner, [], [total])
                    if is_capped and isinstance(widening := total.owner, arith.ExtSIOp):
                        _keep_narrow(total, widening.input, int(CAP))


def _keep_narrow(wide: SSAValue, narrow: SSAValue, most: int) -> None:
    """Shifts, clamps and compares a number of at most this size in 32 bits, of which twice as many fit a vector."""
    for op in dict.fromkeys(use.operation for use in wide.uses):
        if isinstance(op, arith.IndexCastOp):
            _keep_narrow(op.result, narrow, most)
        others = [constant_value(value) for value in op.operands if value is not wide]
        if not isinstance(op, _NARROWED) or len(others) != 1 or (number := others[0]) is None:
            continue
        size = most + abs(number) if isinstance(op, arith.AddiOp | arith.SubiOp) else max(most, abs(number))
        if size < 2**31:
            with before(op) as b:
                sides = [narrow if value is wide else b.constant(number, i32) for value in op.operands]
                type_ = i1 if isinstance(op, arith.CmpiOp) else i32
                made = b.insert(type(op).create(operands=sides, result_types=[type_], properties=dict(op.properties)))
                result = b.convert(made.results[0], op.result.type)
            Rewriter.replace_op(op, [], [result])
            if type_ == i32:
                _keep_narrow(result, made.results[0], int(size))


def _drop_promises(op: Operation) -> None:
    """A law ignores flags such as `nsw` and `nnan`, which in MLIR turn some results into poison."""
    for name, flags in op.properties.items():
        if isinstance(flags, arith.IntegerOverflowAttr | arith.FastMathFlagsAttr) and flags.data:
            op.properties[name] = type(flags)("none")


def may_be_undefined(op: Operation) -> bool:
    if type(op) not in _PARTIAL or fact(op, "plan.defined"):
        return False
    number, type_ = constant_value(op.operands[-1]), op.results[0].type
    if number is None or isinstance(op, _TO_INTEGER) or type_ == i1:
        return True
    if isinstance(op, _SHIFTS):
        return not 0 <= number < width(type_)
    return number == 0 or (isinstance(op, _SIGNED) and (number + 1) % 2 ** width(type_) == 0)


def _defined(b: Builder, like: Operation, type_: Attribute, *operands: SSAValue) -> SSAValue:
    op = b.insert(type(like).create(operands=operands, result_types=[type_]))
    set_fact(op, "plan.defined", True)
    return op.results[0]


def _binary(b: Builder, op: Operation) -> SSAValue:
    """An `i1` has no divisor that is always safe, so it is widened."""
    type_, is_signed = op.results[0].type, op.name.endswith("si")
    left, right = (
        b.insert((arith.ExtSIOp if is_signed else arith.ExtUIOp)(value, i8)).result if type_ == i1 else value
        for value in op.operands
    )
    return b.convert((_shift if isinstance(op, _SHIFTS) else _division)(b, op, left, right), type_)


def _shift(b: Builder, op: Operation, value: SSAValue, amount: SSAValue) -> SSAValue:
    last = width(value.type) - 1
    if isinstance(op, arith.ShRSIOp):
        return _defined(b, op, value.type, value, b.binary(arith.MinUIOp, amount, last))
    shifted = _defined(b, op, value.type, value, b.binary(arith.AndIOp, amount, last))
    return b.select(b.compare("ule", amount, last), shifted, 0)


def _division(b: Builder, op: Operation, dividend: SSAValue, divisor: SSAValue) -> SSAValue:
    """In place of 0 and -1 it divides by 1, which leaves no remainder. Their quotients are products."""
    is_signed = isinstance(op, _SIGNED)
    is_unsafe = b.compare("ule", b.add(divisor, 1), 1) if is_signed else b.compare("eq", divisor, 0)
    result = _defined(b, op, dividend.type, dividend, b.select(is_unsafe, 1, divisor))
    if isinstance(op, arith.RemSIOp | arith.RemUIOp):
        return result
    return b.select(is_unsafe, b.mul(dividend, divisor) if is_signed else 0, result)


def _remainder(b: Builder, op: Operation) -> SSAValue:
    """The library's takes a step for each bit. Where the quotient is exact, or one too large, so is a fused product."""
    x, y = op.operands

    def make(kind: Callable[..., Operation], *operands: object) -> SSAValue:
        return b.insert(kind(*operands)).results[0]

    def by_quotient() -> Sequence[SSAValue]:
        quotient = make(math.TruncOp, make(arith.DivfOp, size, modulus))
        rest = make(math.FmaOp, make(arith.NegfOp, quotient), modulus, size)
        rest = b.select(make(arith.CmpfOp, rest, b.constant(0, x.type), "olt"), make(arith.AddfOp, rest, modulus), rest)
        is_exact = make(arith.CmpfOp, quotient, b.constant(2 ** (52 if width(x.type) == 64 else 23), x.type), "olt")
        is_exact = b.all(is_exact, make(arith.CmpfOp, rest, modulus, "olt"))
        return b.branch(is_exact, lambda: [make(math.CopySignOp, rest, x)], lambda: [_defined(b, op, x.type, x, y)])

    size, modulus = make(math.AbsFOp, x), make(math.AbsFOp, y)
    return b.branch(make(arith.CmpfOp, size, modulus, "olt"), lambda: [x], by_quotient)[0]


def _in_scalar_loops(kernel: plan.KernelOp) -> set[Operation]:
    """The ops whose innermost loop no C compiler vectorises."""
    found = set[Operation]()
    for loop in (op for op in kernel.walk() if isinstance(op, scf.WhileOp | scf.ForOp | affine.ForOp)):
        inner = {op for region in loop.regions for op in region.walk()}
        has_call = any(isinstance(op, RemfOp | plan.PrefetchOp) or fact(op, "plan.gives_up") for op in inner)
        is_scalar = isinstance(loop, scf.WhileOp) or fact(loop, "plan.scalar") or has_call
        found = found | inner if is_scalar else found - inner
    return found


def _conversion(b: Builder, op: Operation, is_scalar: bool) -> SSAValue:
    """In scalar code a branch takes the usual numbers past the masks."""
    x, type_ = op.operands[0], op.results[0].type
    if not (is_scalar and isinstance(op, arith.FPToSIOp) and width(type_) >= 32):
        return _to_integer(b, op)
    is_small = b.insert(arith.CmpfOp(b.insert(math.AbsFOp(x)).result, b.constant(CAP, x.type), "olt")).result
    return b.branch(is_small, lambda: [_defined(b, op, type_, x)], lambda: [_to_integer(b, op)])[0]


def _to_integer(b: Builder, op: Operation) -> SSAValue:
    """With masks, as C compilers thread a chain of selects into branches that they cannot vectorise."""
    x, type_ = op.operands[0], op.results[0].type
    bits, limit = IntegerType(width(x.type)), 2 ** width(type_)

    def holds(predicate: str, bound: float | None = None) -> SSAValue:
        return b.insert(arith.CmpfOp(x, x if bound is None else b.constant(bound, x.type), predicate)).result

    def masked(value: SSAValue, condition: SSAValue) -> SSAValue:
        return b.binary(arith.AndIOp, value, b.binary(arith.SubiOp, 0, b.convert(condition, value.type)))

    def converted(pattern: SSAValue, fits: SSAValue, through: Attribute = type_) -> SSAValue:
        return b.convert(_defined(b, op, through, b.bitcast(masked(pattern, fits), x.type)), type_)

    if type_ == i1:
        return holds("oge", 1) if isinstance(op, arith.FPToUIOp) else holds("ole", -1)
    pattern = b.bitcast(x, bits)
    if isinstance(op, arith.FPToUIOp):
        inside = converted(pattern, b.all(holds("ogt", 0), holds("olt", limit)))
        return b.either(inside, masked(b.constant(-1, type_), holds("oge", limit)))
    if fact(op, "plan.fits"):  # or is NaN
        return converted(pattern, holds("oeq"), i32)
    if fact(op, "plan.tentative"):
        size = b.binary(arith.AndIOp, pattern, 2 ** (width(bits) - 1) - 1)
        capped = b.binary(arith.MinUIOp, size, b.bitcast(b.constant(CAP, x.type), bits))
        return converted(b.either(capped, b.binary(arith.XOrIOp, pattern, size)), holds("oeq"), i32)
    half = limit // 2
    is_low = holds("olt", -half)
    inside = converted(pattern, b.all(holds("olt", half), b.negate(is_low)))
    highest, lowest = masked(b.constant(half - 1, type_), holds("oge", half)), masked(b.constant(-half, type_), is_low)
    return b.either(b.either(inside, highest), lowest)
