"""How much stack a kernel needs. One that needs much runs on a stack that the plan owns, and not on its thread's."""

from collections.abc import Mapping

from xdsl.dialects import func, memref
from xdsl.ir import Operation

from localmath.dialects.scalars import width

_VECTOR = 64
_SMALL_FRAME = 16 << 10
"""Any thread that can run Python has this much to spare."""
_MARGIN = 128 << 10
"""For the C library, and for the handler of a signal."""
_PAGE = 4096


def own_stacks(functions: Mapping[str, Operation]) -> dict[str, int]:
    """The bytes for each kernel that needs one. Its first megabyte counts twice, for sanitizers and unrolled loops."""
    functions = {name: op for name, op in functions.items() if "plan.primitive" not in op.attributes}
    helpers = {name: _frame(op, {}) for name, op in functions.items() if "plan.kernel" not in op.attributes}
    frames = {name: _frame(op, helpers) for name, op in functions.items() if name not in helpers}
    large = {name: frame for name, frame in frames.items() if frame > _SMALL_FRAME}
    return {name: (frame + min(frame, 1 << 20) + _MARGIN) // _PAGE * _PAGE for name, frame in large.items()}


def _frame(function: Operation, inlined: Mapping[str, int]) -> int:
    """As if nothing shared a place, and every value were spilled as a whole vector."""
    total = 0
    for op in function.walk():
        total += _VECTOR * len(op.results)
        if isinstance(op, memref.AllocaOp):
            total += op.memref.type.element_count() * -(-width(op.memref.type.element_type) // 8)
        elif isinstance(op, func.CallOp):
            total += inlined.get(op.callee.string_value(), 0)
    return total
