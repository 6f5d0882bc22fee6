"""The one printer, from the loop level to C. A target subclasses `CPrinter`; the printer knows no law."""

from localmath.backends.printer.statements import CPrinter

__all__ = ["CPrinter"]
