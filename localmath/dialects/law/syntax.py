"""The pieces of custom syntax that xDSL's assembly format lacks."""

from xdsl.ir import Block
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    RegionVariable,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from localmath import sizes
from localmath.dialects import limits
from localmath.dialects.facts import from_attribute, to_attribute
from localmath.dialects.law.base import size_attribute, size_of, sizes_attribute, sizes_of
from localmath.dialects.law.elements import ElementAttr, parse_element, print_element


@irdl_custom_directive
class Element(CustomDirective):
    """An element type with nothing around it."""

    variable: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.variable.set(state, ElementAttr(parse_element(parser)))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        element = self.variable.get(op)
        assert isinstance(element, ElementAttr)
        state.print_whitespace(printer)
        print_element(printer, element.data)


@irdl_custom_directive
class Rows(CustomDirective):
    """A list of lists of integers: `[[-1, 0], [1, 0]]`."""

    variable: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        def entry() -> int:
            value = parser.parse_integer()
            if abs(value) > limits.ITEMS:
                parser.raise_error(f"an offset is at most {limits.ITEMS}")
            return value

        def row() -> list[int]:
            return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, entry)

        self.variable.set(state, to_attribute(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, row)))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        state.print_whitespace(printer)
        printer.print_string(str(from_attribute(op.properties[self.variable.name])))


def _parse_size(parser: Parser) -> sizes.Extent:
    start, text = parser.pos, parser.parse_optional_str_literal()
    try:
        size = parser.parse_integer() if text is None else sizes.parse(text)
    except ValueError as error:
        parser.raise_error(str(error), start)
    if isinstance(size, int) and not -(2**63) <= size < 2**63:
        parser.raise_error("a size has 64 bits", start)
    return size


def _print_size(printer: Printer, size: sizes.Extent) -> None:
    if isinstance(size, sizes.Size):
        printer.print_bytes_literal(str(size).encode())
    else:
        printer.print_string(str(size))


class _Optional(CustomDirective):
    """Of one property, which may be left out."""

    variable: AttributeVariable

    def is_anchorable(self) -> bool:
        return True

    def is_present(self, op: IRDLOperation) -> bool:
        return self.variable.name in op.properties

    def set_empty(self, state: ParsingState) -> None:
        pass


@irdl_custom_directive
class OneSize(_Optional):
    """`8` or `"n + 1"`."""

    variable: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        self.variable.set(state, size_attribute(_parse_size(parser)))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        state.print_whitespace(printer)
        _print_size(printer, size_of(op.properties[self.variable.name]))  # type: ignore[arg-type]


@irdl_custom_directive
class SizeList(_Optional):
    """`[8, "n + 1"]`."""

    variable: AttributeVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        entries = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: _parse_size(parser))
        self.variable.set(state, sizes_attribute(entries))

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        state.print_whitespace(printer)
        with printer.in_square_brackets():
            entries = sizes_of(op.properties[self.variable.name])  # type: ignore[arg-type]
            printer.print_list(entries, lambda size: _print_size(printer, size))


@irdl_custom_directive
class Steps(CustomDirective):
    """A region of one block, also when it is empty: xDSL reads `{}` as a region of none."""

    variable: RegionVariable

    def parse(self, parser: Parser, state: ParsingState) -> None:
        region = parser.parse_region()
        if not region.blocks:
            region.add_block(Block())
        self.variable.set(state, region)

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        state.print_whitespace(printer)
        printer.print_region(self.variable.get(op), print_empty_block=False)
