"""A *roster* lists items that are only known as the law runs, in global order, with their elements in columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from localmath.dialects import law
from localmath.passes.distribute.accesses import Work
from localmath.passes.distribute.writing import Declarations, before, replace, set_controls
from localmath.passes.emit.memory import unravel

WORD = np.dtype(np.int64)


class Row(NamedTuple):
    """In a stage over a roster: the item's site in the columns, and its global coordinates."""

    site: SSAValue
    binders: Sequence[SSAValue]


class Roster:
    """There is room for every item, but only what arrives is touched."""

    def __init__(self, name: str, size: int, declarations: Declarations) -> None:
        self.declarations, self.room = declarations, declarations.space(f"{name}_visitors", [size])
        self.count = declarations.field(f"{name}_count", declarations.unit, WORD)
        self.items = declarations.field(f"{name}_items", self.room, WORD)
        self.columns: dict[law.FieldOp, law.FieldOp] = {}

    def column(self, field: law.FieldOp) -> law.FieldOp:
        if field not in self.columns:
            self.columns[field] = self.declarations.field(f"{field.label.data}_visiting", self.room, field.dtype)
        return self.columns[field]

    def call(self, work: Work) -> Row:
        """Makes a stage run over the roster, and read its items' own elements there."""
        stage, body = work.stage, work.stage.body.block
        whole = tuple(body.args)
        for hint in ("item", "visitor"):
            body.insert_arg(i64, len(body.args)).name_hint = hint
        assert body.first_op is not None
        with before(body.first_op) as b:
            here = b.at(self.room, body.args[-1:])
            item = b.number(b.min(b.max(b.read(self.items, here), 0), work.space.size - 1))
            axes = zip(unravel(b, item, work.space.shape), work.items.box, strict=True)
            binders = [b.number(b.min(b.max(x, low), high - 1)) for x, (low, high) in axes]
        for argument, value in zip(whole, (item, *binders), strict=True):
            replace(argument, value)
            body.erase_arg(argument)
        set_controls(stage, self.room.handle, prefix=self.count.handle)
        stage.run_over(())
        for read in work.near:
            read.operands = [self.column(read.store).handle, here, *read.operands[2:]]  # type: ignore[arg-type]
        return Row(here, binders)
