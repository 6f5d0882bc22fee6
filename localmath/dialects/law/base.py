"""What the ops of the law dialect share."""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from xdsl.dialects.builtin import I64, ArrayAttr, DenseArrayBase, IntegerAttr, StringAttr, UnitAttr, i64
from xdsl.ir import Attribute, Operation, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import IRDLOperation, irdl_attr_definition

from localmath import sizes
from localmath.dialects.locations import error_at

VERSION = 1
"""The version of law text, kept in the module's `law.version` attribute."""

DERIVATIVE = "law.derivative"
"""The attribute by which an `arith.select` tells law-differentiate of a derivative other than its own."""

Op = TypeVar("Op", bound=Operation)


if TYPE_CHECKING:
    remembered = cached_property
else:

    def remembered(compute: Callable) -> property:
        """A cached property, dressed as the plain one that an op definition may hold."""
        key = f"_{compute.__name__}"
        return property(lambda op: op.__dict__[key] if key in op.__dict__ else op.__dict__.setdefault(key, compute(op)))


@irdl_attr_definition
class HandleType(ParametrizedAttribute, TypeAttribute):
    """Refers to the op that made it: a declaration, a port, a site or an array. It never crosses a branch or a loop."""

    name = "law.handle"


HANDLE = HandleType()


class _ByInheritance(ABCMeta):
    """Passes ask of every op what it is. No class is registered as an op, so ABCMeta's slower test is not needed."""

    __instancecheck__ = type.__instancecheck__  # type: ignore[assignment]


class LawOperation(IRDLOperation, metaclass=_ByInheritance):
    """Its verifier raises coded, located errors.

    xDSL puts inherited operands last, so an op that adds operands repeats the inherited ones to keep them first.
    """

    def require(self, condition: object, message: str, **details: Any) -> None:
        if not condition:
            raise error_at(self, "invalid_ir", f"{self.name}: {message}", **details)

    def require_sizes(self, *attributes: Attribute) -> None:
        """Each string among them is a size, in extents."""
        for text in (each.data for each in attributes if isinstance(each, StringAttr)):
            try:
                names = sizes.symbols_in([sizes.parse(text)])
            except ValueError as error:
                raise error_at(self, "invalid_ir", f"{self.name}: {error}", actual=text[:80]) from None
            self.require(not any(name.startswith(sizes.STRIDE) for name in names), "a stride is not an extent")

    def target(self, handle: SSAValue, kind: type[Op], what: str) -> Op:
        """The op behind a handle, which must be `what`."""
        op = handle.owner
        if not isinstance(op, kind):
            actual = op.name if isinstance(op, Operation) else "a block argument"
            raise error_at(self, "invalid_ir", f"{self.name}: an operand is not {what}", expected=what, actual=actual)
        return op


def integers(values: Sequence[int]) -> DenseArrayBase:
    return DenseArrayBase.from_list(i64, list(values))


def optional_integers(values: Sequence[int]) -> DenseArrayBase | None:
    return integers(values) if values else None


def values_of(attribute: DenseArrayBase[Any] | None) -> tuple[int, ...]:
    return () if attribute is None else tuple(attribute.get_values())


SizeAttr: Any = IntegerAttr[I64] | StringAttr
Sizes: Any = DenseArrayBase[I64] | ArrayAttr[IntegerAttr | StringAttr]
"""Static sizes are an array of integers. Among others, one that is chosen at run time is a string."""


def size_attribute(size: sizes.Extent) -> IntegerAttr | StringAttr:
    return StringAttr(str(size)) if isinstance(size, sizes.Size) else IntegerAttr(size, i64)


def size_of(attribute: IntegerAttr | StringAttr) -> sizes.Extent:
    return sizes.parse(attribute.data) if isinstance(attribute, StringAttr) else attribute.value.data


def sizes_attribute(values: Sequence[sizes.Extent]) -> DenseArrayBase | ArrayAttr:
    if sizes.is_static(values):
        return integers(values)  # type: ignore[arg-type]
    return ArrayAttr([size_attribute(n) for n in values])


def sizes_of(attribute: Sizes) -> sizes.Shape:
    if isinstance(attribute, DenseArrayBase):
        return values_of(attribute)
    return tuple(map(size_of, attribute))


def flag(on: bool) -> UnitAttr | None:
    return UnitAttr() if on else None
