"""Syntax that a stage cannot hold, each with its alternative."""

import ast
from typing import Any

from localmath.diagnostics import LocalMathError
from localmath.frontend.errors import refusal

_CONSTANTS = "pass the value in and return the new one; results leave a stage through its fields"

_ALTERNATIVES: dict[str, tuple[str, str | None]] = {
    "Try": ("`try`", "test the condition with `if` first"),
    "TryStar": ("`try`", "test the condition with `if` first"),
    "With": ("`with`", "a stage has no effects to manage: remove it"),
    "Global": ("`global`", _CONSTANTS),
    "Nonlocal": ("`nonlocal`", _CONSTANTS),
    "ClassDef": ("class definitions", "define the class before the law"),
    "Import": ("`import`", "import before the law"),
    "ImportFrom": ("`import`", "import before the law"),
    "DictComp": ("a comprehension of a dict", "make the dict before the law, or use a list"),
    "Set": ("sets", "use a tuple"),
    "SetComp": ("sets", "use a tuple"),
}


def unsupported(node: Any) -> LocalMathError:
    name = type(node).__name__
    what, hint = _ALTERNATIVES.get(name, (f"`{ast.unparse(node).splitlines()[0][:40]}`", None))
    return refusal("unsupported_syntax", f"a stage cannot hold {what}", hint=hint)
