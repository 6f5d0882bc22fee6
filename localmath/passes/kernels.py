"""What the passes over a plan's kernels share: finding them, and building inside them without copying them."""

from typing import Any, NamedTuple

from xdsl.dialects import affine, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr

from localmath import sizes
from localmath.diagnostics import LocalMathError
from localmath.dialects import plan
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.law.base import sizes_attribute
from localmath.dialects.locations import error_at
from localmath.passes.emit.builder import Builder, Index, steps_in
from localmath.passes.verify.plans import target_of


def kernels_of(module: ModuleOp, user: str, *targets: str) -> list[plan.KernelOp]:
    """None of them, unless the module is a plan for one of the targets."""
    steps = steps_in(module.body.block) if target_of(module, user) in targets else ()
    return [op for op in steps if isinstance(op, plan.KernelOp)]


def buffers_with(module: ModuleOp, role: str) -> list[SSAValue]:
    buffers = (op for op in module.ops if isinstance(op, plan.BufferOp))
    return [op.memory for op in buffers if op.facts.data.role == role]


def status_of(module: ModuleOp) -> SSAValue:
    match buffers_with(module, "status"):
        case [status]:
            return status
    raise error_at(module, "invalid_ir", "a plan has one status buffer")


def is_on_threads(kernel: plan.KernelOp) -> bool:
    """Whether each point is one of a CPU's threads."""
    workers = fact(kernel, "plan.workers", 1)
    return sizes.same(kernel.box, () if workers == 1 else ((0, workers),))


def is_on_grid(kernel: plan.KernelOp) -> bool:
    """Whether the two axes are a GPU's blocks and the threads of each."""
    return bool(fact(kernel, "plan.on_grid")) and sizes.same([low for low, _ in kernel.box], [0, 0])


def is_shared(op: Operation) -> bool:
    """Whether it declares memory for all the threads of a GPU's block."""
    return isinstance(op, memref.AllocaOp) and op.memref.type.memory_space == plan.WORKGROUP


def is_barrier(op: Operation) -> bool:
    """Whether it waits for them all."""
    return isinstance(op, plan.ExchangeOp) or (isinstance(op, plan.CollectiveOp) and op.kind.data == "sync_block")


def is_between(b: Builder, position: Index, low: int, high: int) -> SSAValue:
    return b.below(b.sub(position, low), sizes.greatest(high - low, 0))


def size_fact(op: Operation, name: str, default: Any = None) -> Any:
    return sizes.of_plain(fact(op, name, default))


class Shift(NamedTuple):
    offset: int
    wrap: int | None


def shift_of(op: object) -> Shift | None:
    """Of an `affine.apply` that is `d0 + offset`, or that modulo `wrap`."""
    if not isinstance(op, affine.ApplyOp):
        return None
    match op.map.data.results[0], [value.owner for value in op.operands]:
        case whole, [_]:
            moved, wrap = _split(whole, AffineBinaryOpKind.Mod)
        case AffineBinaryOpExpr(AffineBinaryOpKind.Mod, moved, modulus), [_, plan.SizeOp(size=wrap)] if (
            modulus == AffineExpr.symbol(0)
        ):
            pass
        case _:
            return None
    position, offset = _split(moved, AffineBinaryOpKind.Add)
    return Shift(offset or 0, wrap) if position == AffineExpr.dimension(0) else None


def _split(expression: AffineExpr, kind: AffineBinaryOpKind) -> tuple[AffineExpr, int | None]:
    match expression:
        case AffineBinaryOpExpr(rhs=AffineConstantExpr(value=constant)) if expression.kind == kind:
            return expression.lhs, constant
    return expression, None


def note_wraps(loop: plan.BoxLoop) -> None:
    """A wrap by a size gets `plan.within` if its position is a coordinate that lies within that size."""
    for coordinate, (low, high) in zip(loop.body.block.args, loop.box, strict=True):
        for op in (use.operation for use in coordinate.uses):
            if (shift := shift_of(op)) and isinstance(shift.wrap, sizes.Size):
                set_fact(op, "plan.within", (sizes.at_most(0, low) and sizes.at_most(high, shift.wrap)) or None)


def too_early(op: Operation, user: str, missing: str) -> LocalMathError:
    hint = f"run {missing} first, or plan-to-loops in place of both"
    return error_at(op, "pass_order", f"{user} takes this {op.name} only after {missing}", hint=hint)


def with_axes(kernel: plan.KernelOp, *extents: int) -> tuple[Builder, Block]:
    """Gives a kernel another box and an empty body. Returns a builder for that, and the old body."""
    old = kernel.body.detach_block(0)
    kernel.body.add_block(Block(arg_types=[plan.INDEX] * len(extents)))
    kernel.properties |= {"lower": sizes_attribute([0] * len(extents)), "upper": sizes_attribute(extents)}
    return Builder(kernel.body.block, kernel.location), old
