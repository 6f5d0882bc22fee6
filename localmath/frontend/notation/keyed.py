"""`c[key].member += x` and `c[key][k] -= x`, as a write of a whole value whose other scalars add nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from localmath.frontend.descriptors import KeyedCollection
from localmath.frontend.errors import refusal
from localmath.frontend.library.operators import augmented
from localmath.frontend.notation.mutation import child, with_child
from localmath.frontend.stages import writes
from localmath.frontend.stages.elements import from_scalars
from localmath.frontend.stages.publications import Reduce, Write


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
