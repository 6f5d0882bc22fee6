"""What a field or a collection holds at each item: a scalar, a fixed array, or a record of those."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np
from xdsl.ir import Data
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from localmath.dialects import limits
from localmath.dialects.scalars import NUMBER_NAMES, stored_as

_DTYPES = {name: dtype for dtype, name in NUMBER_NAMES.items()}


@dataclass(frozen=True)
class Member:
    """A scalar or an array in an element. `path` leads to it through records; `first` is its first component.

    It holds numbers of the type `number`. `dtype` and `shape` are those of the scalars that they are stored as.
    """

    path: tuple[str, ...]
    dtype: np.dtype
    shape: tuple[int, ...]
    first: int
    number: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@functools.cache
def members(element: np.dtype) -> tuple[Member, ...]:
    """The members, depth first. An array of records is one array for each member of the record."""
    found: list[Member] = []

    def visit(dtype: np.dtype, path: tuple[str, ...], shape: tuple[int, ...]) -> None:
        base, shape = dtype.base, shape + dtype.shape
        if base.names is not None:
            for name in base.names:
                visit(base[name], (*path, name), shape)
        else:
            stored, first = stored_as(base), found[-1].first + found[-1].size if found else 0
            found.append(Member(path, stored.base, shape + stored.shape, first, base))

    visit(element, (), ())
    return tuple(found)


@functools.cache
def components(element: np.dtype) -> tuple[np.dtype, ...]:
    """The type of each scalar in an element: member after member, each in row-major order."""
    return tuple(member.dtype for member in members(element) for _ in range(member.size))


@functools.cache
def member_of(element: np.dtype, component: int) -> int:
    return next(k for k, member in enumerate(members(element)) if component < member.first + member.size)


@irdl_attr_definition
class ElementAttr(Data[np.dtype]):
    """`f32`, `ui8`, `f64[3, 3]` or `{"x": f32, "v": f64[3]}`, held as a packed NumPy dtype."""

    name = "law.element"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> np.dtype:
        with parser.in_angle_brackets():
            return parse_element(parser)

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_angle_brackets():
            print_element(printer, self.data)


def parse_element(parser: AttrParser, depth: int = 0) -> np.dtype:
    def member() -> tuple[str, np.dtype]:
        name = parser.parse_str_literal(" for a member's name")
        parser.parse_punctuation(":")
        return name, parse_element(parser, depth + 1)

    start = parser.pos
    if depth > limits.NESTING:
        parser.raise_error(f"records nest at most {limits.NESTING} deep")
    record = parser.parse_optional_comma_separated_list(parser.Delimiter.BRACES, member)
    if record is None:
        base = _DTYPES[parser.parse_keyword_in(_DTYPES.keys())]
    elif record and all(name for name, _ in record) and len(dict(record)) == len(record):
        base = np.dtype(record)
    else:
        parser.raise_error("a record has at least one member, each with a name of its own", start)
    shape = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer) or []
    scalars = math.prod(shape) * sum(member.size for member in members(base))
    if len(shape) > limits.RANK or min(shape, default=1) < 1 or scalars > limits.COMPONENTS:
        parser.raise_error(f"an element holds 1 to {limits.COMPONENTS} scalars, on at most {limits.RANK} axes", start)
    return np.dtype((base, tuple(shape))) if shape else base


def print_element(printer: Printer, element: np.dtype) -> None:
    def member(name: str) -> None:
        printer.print_string_literal(name)
        printer.print_string(": ")
        print_element(printer, element.base[name])

    if element.base.names is None:
        printer.print_string(NUMBER_NAMES[element.base])
    else:
        with printer.in_braces():
            printer.print_list(element.base.names, member)
    if element.shape:
        printer.print_string(str(list(element.shape)))
