"""Other ways to write `c[key] += x`. To a part of a value, it adds a whole one whose other scalars add nothing."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from localmath.frontend.descriptors import KeyedCollection
from localmath.frontend.errors import refusal
from localmath.frontend.library.operators import augmented
from localmath.frontend.notation.mutation import child, with_child
from localmath.frontend.stages import writes
from localmath.frontend.stages.elements import from_scalars
from localmath.frontend.stages.publications import Reduce, Write
from localmath.frontend.trace.arrays import Array


def as_update(node: ast.Assign, evaluate: Callable[[ast.expr], Any]) -> ast.AugAssign | None:
    """`c[key] = c.get(key, 0) + x` on a keyed collection, as the `c[key] += x` that it is in Python."""
    match node:
        case ast.Assign([ast.Subscript(ast.Name() as table, key) as target], ast.BinOp(left, op, right)):
            lookup = f"{table.id}.get({ast.unparse(key)}, "
        case _:
            return None
    sides = {ast.Add: [(left, right), (right, left)], ast.Sub: [(left, right)]}.get(type(op), [])
    for old, operand in sides:
        if not (isinstance(old, ast.Call) and len(old.args) == 2 and ast.unparse(old).startswith(lookup)):
            continue
        if isinstance(evaluate(table), KeyedCollection) and _is_zero(evaluate(old.args[1])):
            return ast.copy_location(ast.AugAssign(target, op, operand), node)
    return None


def _is_zero(value: Any) -> bool:
    numbers = value.scalars() if isinstance(value, Array) else [value]
    return all(isinstance(number, int | float | complex | np.number) and number == 0 for number in numbers)


def is_in_value(root: Any, steps: Sequence[Any]) -> bool:
    """Whether some steps from a root begin with a key of a keyed collection."""
    return isinstance(root, KeyedCollection) and bool(steps) and not isinstance(steps[0], str)


def add_to_part(collection: KeyedCollection, steps: Sequence[Any], op: str | None, operand: Any) -> None:
    """`op` is None for a plain assignment."""
    if op not in ("add", "subtract"):
        hint = "write the whole value, as in `c[key] = lm.reduce(value, op=...)`"
        raise refusal("unsupported_syntax", f"part of a value of {collection.label} takes only += and -=", hint=hint)

    def changed(value: Any, path: Sequence[Any]) -> Any:
        if not path:
            return augmented(op, value, operand)
        return with_child(value, path[0], changed(child(value, path[0]), path[1:]))

    # Only -0.0 leaves both zeros as they are.
    nothing = from_scalars(collection.part("value"), lambda _, dtype: dtype.type(-0.0))
    writes.assign(collection, steps[0], Write(Reduce(np.add), changed(nothing, steps[1:])))
