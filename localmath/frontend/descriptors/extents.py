"""Extents: the sizes that are chosen when a law is bound."""

from __future__ import annotations

import itertools
import keyword
import operator
import os
import re
from collections.abc import Callable
from typing import Any, NoReturn

from localmath import sizes
from localmath.frontend.errors import brief, refusal, require, whole_number
from localmath.frontend.trace.dispatch import DISPATCH
from localmath.frontend.trace.graph import in_stage
from localmath.frontend.trace.kinds import extent_value
from localmath.frontend.trace.symbolic import BINARY, COMPARISONS, UNARY, Dispatching

_UNNAMED = re.compile(r"\b_u\d+_\w+")
_numbers = itertools.count()


class Extent(sizes.Size, Dispatching):
    """A size that the bound arrays give. Extents of one name are the same; one without a name is like no other.

    It takes `+`, `-` and `*`, and `//` by a positive integer. Inside a stage it is a weak integer.
    """

    __slots__ = ()
    __hash__ = sizes.Size.__hash__

    def __new__(cls, name: str | None = None) -> Extent:
        return super().__new__(cls)

    def __init__(self, name: str | None = None) -> None:
        if name is None:  # it sorts in the order of making, and stays unique when it is sent to another process
            name = f"_u{next(_numbers):09}_{os.urandom(8).hex()}"
        else:
            valid = isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)
            message = "an extent's name is an ASCII identifier that starts with a letter"
            require(valid and not keyword.iskeyword(name), message, actual=brief(name))
        self.terms = sizes.symbol(name).terms

    def __repr__(self) -> str:
        return _UNNAMED.sub("?", str(self))

    def __bool__(self) -> NoReturn:
        if in_stage():
            bool(extent_value(self))
        self.__index__()

    def __index__(self) -> NoReturn:
        if in_stage():
            operator.index(extent_value(self))
        hint = "use it in a shape, a capacity or a stage; its value is in `lm.bind(law, bindings).extents`"
        raise refusal("not_static", f"the extent {self!r} has no value until a law is bound", hint=hint)

    __int__ = __float__ = __index__

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if in_stage() or ufunc.__name__ not in BINARY.values():
            return super().__array_ufunc__(ufunc, method, *inputs, **options)
        special = next(special for special, op in BINARY.items() if op == ufunc.__name__)
        return _method(special, ufunc.__name__)(*inputs)  # a NumPy integer stands on the left

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "terms" or not in_stage():
            raise AttributeError(f"an extent has no attribute {name!r}")
        return getattr(extent_value(self), name)


def shown(size: int) -> Any:
    """A size as users get it."""
    if not isinstance(size, sizes.Size):
        return size
    extent = Extent.__new__(Extent)
    extent.terms = size.terms
    return extent


def plain(size: Any) -> Any:
    """A size as the compiler takes it."""
    return sizes.Size(dict(size.terms)) if isinstance(size, Extent) else size


def size_argument(value: Any, what: str, highest: int) -> int:
    """An integer, an extent, or None for a new extent."""
    size = plain(Extent() if value is None else value)
    if not isinstance(size, sizes.Size):
        return whole_number(size, what, 0, highest)
    require(sizes.may_be_at_most(0, size), f"{what} is at least 0", actual=repr(shown(size)))
    require_at_most(what, highest, size)
    return size


def require_at_most(what: str, highest: int, *counts: int) -> None:
    """What depends on extents is checked again when they have values."""
    whole_number(max(0, *(sizes.bounds(plain(count))[0] for count in counts)), what, 0, highest)


def _method(special: str, op: str, reflected: bool = False) -> Callable[..., Any]:
    def method(*given: Any) -> Any:
        operands = [plain(operand) for operand in (reversed(given) if reflected else given)]
        if in_stage():
            return DISPATCH.operate(op, *(extent_value(x) if isinstance(x, sizes.Size) else x for x in operands))
        if special in ("eq", "ne"):
            return sizes.same(*operands) == (special == "eq")
        if special in COMPARISONS:
            operator.index(given[0])
        numbers = [
            x if isinstance(x, sizes.Size) else whole_number(x, "a term of a size", -(2**62), 2**62) for x in operands
        ]
        divides = special == "floordiv" and isinstance(numbers[1], int) and numbers[1] > 0
        message = "outside a stage, an extent takes +, - and *, and // by a positive integer"
        require(divides or special in ("add", "sub", "mul", "neg"), message, actual=op)
        return shown(getattr(operator, special)(*numbers))

    return method


for _special, _op in (BINARY | COMPARISONS | UNARY).items():
    setattr(Extent, f"__{_special}__", _method(_special, _op))
for _special, _op in BINARY.items():
    setattr(Extent, f"__r{_special}__", _method(_special, _op, reflected=True))
