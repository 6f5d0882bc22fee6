"""The `partition` option."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from localmath.dialects.law import SpaceOp
from localmath.frontend import Collection, Law, Space
from localmath.frontend.errors import brief, refusal
from localmath.passes.distribute import Partition
from localmath.runtime.binding.bind import name_in
from localmath.runtime.binding.conversion import host_array
from localmath.runtime.binding.kinds import Piece, Rows
from localmath.runtime.binding.rows import listed
from localmath.runtime.ranks.spread import Spread, own_run
from localmath.runtime.ranks.team import Team

_FORMS = '"whole", a tuple with the ranks along each axis, or an array with each item\'s rank'


def partition_of(law: Law, module: ModuleOp, given: Any, team: Team) -> Partition:
    """Spaces of one shape are split alike, since a binder of one may index the other. This is collective."""
    if not isinstance(given, Mapping | None):
        raise refusal("partition", "`partition` is not a mapping", expected="{space: how}", actual=brief(given))
    partition, seen, ranks = Partition(), set(), team.size
    arrays: dict[tuple[int, ...], np.ndarray] = {}
    pieces: dict[tuple[int, ...], tuple[Piece, str]] = {}
    shapes = {law.descriptors.get(op.label.data): op.shape for op in module.ops if isinstance(op, SpaceOp)}
    for key, how in (given or {}).items():
        space = law.descriptors.get(key) if isinstance(key, str) else key
        if isinstance(space, Collection) and space in law.descriptors.values():
            if not isinstance(how, str) or how != "whole":
                hint = "to choose how its records are split, partition a space that is as large as its capacity"
                raise refusal("partition", "a collection can only be kept whole", actual=brief(how), hint=hint)
            partition.whole.add(name_in(law, space))
            continue
        if not isinstance(space, Space) or space not in shapes:
            raise refusal("partition", f"{brief(key)} is not a space of this law")
        shape, name = shapes[space], space.label
        if shape in seen:
            raise refusal("partition", f"{name} has the shape of another space here", hint="name only one of them")
        seen.add(shape)
        if isinstance(how, str) and how == "whole":
            partition.whole.add(shape)
        elif isinstance(how, tuple):
            counts = all(isinstance(count, int | np.integer) and count > 0 for count in how)
            if not counts or len(how) != len(shape) or math.prod(how) != ranks:
                expected = f"{len(shape)} counts whose product is {ranks}"
                raise refusal("partition", f"these are not the blocks of {name}", expected=expected, actual=brief(how))
            partition.slabs[shape] = tuple(map(int, how))
        elif isinstance(how, Rows):
            pieces[shape] = _piece(how, math.prod(shape), name, ranks), f"the owners of {name}"
        else:
            arrays[shape] = _owners(how, (shape, (math.prod(shape),)), name).ravel()
            _require_ranks(arrays[shape], range(math.prod(shape)), name, ranks)
    asked = sorted(partition.whole), sorted(partition.slabs.items()), sorted(arrays), sorted(pieces)
    team.note(repr(asked).encode())
    for shape, owners in sorted(arrays.items()):
        team.note(owners.astype(np.int32))
        partition.owners[shape] = own_run(team, owners)
    team.meet("law, options and partition")
    for shape, (piece, name) in sorted(pieces.items()):
        partition.owners[shape] = Spread(team, piece, name).runs[0]
    return partition


def _piece(how: Rows, size: int, name: str, ranks: int) -> Piece:
    items, order = listed(how.at, size, name)
    owners = np.broadcast_to(_owners(how.values, (items.shape, ()), name), items.shape)[order]
    _require_ranks(owners, items, name, ranks)
    return Piece(size, items, {0: owners.astype(np.int32)})


def _owners(how: Any, shapes: tuple[tuple[int, ...], ...], name: str) -> np.ndarray:
    owners = host_array(how, f"the owners of {name}")
    if (owners.size and owners.dtype.kind not in "iu") or owners.shape not in shapes:
        raise refusal("partition", f"this is no way to split {name}", expected=_FORMS, actual=brief(how))
    return owners


def _require_ranks(owners: np.ndarray, items: range | np.ndarray, name: str, ranks: int) -> None:
    for row in np.flatnonzero((owners < 0) | (owners >= ranks))[:1].tolist():
        facts = {"item": int(items[row]), "expected": f"0 <= rank < {ranks}", "actual": owners[row]}
        raise refusal("partition", f"an owner in {name} is not a rank", **facts)
