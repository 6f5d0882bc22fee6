"""Notes where a number is used as an array. If one index read it from a grid, its author meant a row: see `rows`."""

from __future__ import annotations

from typing import Any, NamedTuple

from localmath.frontend.trace.graph import Node, current, in_stage
from localmath.frontend.trace.kinds import Scalar


class Use(NamedTuple):
    """`beside` is the shape of an array that it only meets, as a number may. A slice's is `sliced`."""

    node: Node
    beside: tuple[Any, ...] | None
    sliced: bool
    origin: Any


def used_as_array(value: Any, beside: tuple[Any, ...] | None = None, sliced: bool = False) -> None:
    if type(value) is Scalar and in_stage() and current().lone_sites:
        current().array_uses.append(Use(value.node, beside, sliced, current().here()))
