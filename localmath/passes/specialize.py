"""law-specialize."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i64
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from localmath import sizes
from localmath.diagnostics import LocalMathError
from localmath.dialects import law, limits
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.levels import is_scheduled, require_level
from localmath.dialects.locations import error_at

_LEAST_ROOM = 64


@dataclass(frozen=True)
class LawSpecialize(ModulePass):
    """Gives extents their values, as in `law-specialize{extents="n=5","m=3"}`. With all of them the law is static."""

    name = "law-specialize"
    extents: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_level(op, "law", self.name)
        if is_scheduled(op):
            raise error_at(op, "pass_order", f"{self.name} runs before law-schedule", hint="start from the law's text")
        values, storages = dict(map(parse_extent, self.extents)), []
        for each in op.ops:
            law.with_sizes(fact(each, "storage"), lambda size: storages.append(size) or size)  # type: ignore[func-returns-value]
        known = [*law.extents_in(op), *sizes.symbols_in(storages)]
        if unknown := [name for name in values if name not in known]:
            raise error_at(op, "binding", f"the law has no extent {unknown[0]!r}", expected=list(dict.fromkeys(known)))
        specialize(op, values)


def parse_extent(text: str) -> tuple[str, int]:
    """`n=5`."""
    name, _, value = text.partition("=")
    try:
        if (number := int(value)) >= 0 or name.startswith(sizes.STRIDE):
            return name.strip(), number
    except ValueError:
        pass
    hint = "write the extent's name and a whole number, as in `n=5`"
    raise LocalMathError("binding", "this is not the value of an extent", actual=text[:60], hint=hint)


def specialize(module: ModuleOp, values: Mapping[str, int]) -> None:
    for op in list(module.walk()):
        if "storage" in op.attributes:
            set_fact(op, "storage", law.with_sizes(fact(op, "storage"), partial(sizes.substituted, values=values)))
        if not isinstance(op, law.ExtentOp):
            require_valid(op, values)
        law.substitute([op], values)
        if isinstance(op, law.ExtentOp) and isinstance(op.size, int):
            constant = arith.ConstantOp(IntegerAttr((op.size + 2**63) % 2**64 - 2**63, i64))
            constant.location = op.location
            Rewriter.replace_op(op, constant)


def make_room(module: ModuleOp, values: Mapping[str, int]) -> None:
    """Rooms are powers of two, so that sizes which keep growing are compiled for only now and then."""
    for op in law.open_arrays(module):
        if (size := sizes.evaluate(op.size, values)) > (op.capacity or 0):
            op.room = IntegerAttr(max(_LEAST_ROOM, 1 << (size - 1).bit_length()), i64)


def require_valid(op: Operation, values: Mapping[str, int]) -> None:
    """Refuses values at which a space, a capacity or a loop's maximum is negative or far too large."""
    for size in () if isinstance(op, law.StageOp) else law.sizes_in(op):
        number = sizes.substituted(size, values)
        if isinstance(size, sizes.Size) and isinstance(number, int) and not 0 <= number <= limits.ITEMS:
            nouns: dict[type, str] = {law.RepeatOp: "a repeat", law.LoopOp: "a loop"}
            what = op.label.data if isinstance(op, law.Declaration) else nouns.get(type(op), "an array")
            given = ", ".join(f"{name} = {values[name]}" for name in sizes.symbols_in([size]) if name in values)
            message = f"the size {size} of {what} is {number} where {given}"
            raise error_at(op, "binding", message, expected=f"0..{limits.ITEMS}", actual=number)
