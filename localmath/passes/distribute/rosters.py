"""A *roster* lists items that are only known as the law runs, with their elements in columns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import i64
from xdsl.ir import SSAValue

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.passes.analysis.sites import own_site
from localmath.passes.distribute.accesses import Shape, Work, lies_in, tree_of
from localmath.passes.distribute.distribution import Distribution, Staying
from localmath.passes.distribute.parts import Block
from localmath.passes.distribute.writing import Declarations, before, erase, replace, set_controls
from localmath.passes.emit.memory import unravel

WORD = np.dtype(np.int64)


class Row(NamedTuple):
    """In a stage over a roster: the item's site in the columns, and its global coordinates."""

    site: SSAValue
    binders: Sequence[SSAValue]


class Roster:
    """Only the room that the items take is touched."""

    def __init__(self, name: str, size: int, declarations: Declarations) -> None:
        self.declarations, self.room = declarations, declarations.space(f"{name}_visitors", [size])
        self.count = declarations.field(f"{name}_count", declarations.unit, WORD)
        self.items = declarations.field(f"{name}_items", self.room, WORD, whole=True)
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


class Away(ABC):
    """Items of a space with one axis that may run on any rank, and write their own elements there."""

    number: int
    """That of the transfer which lists them."""

    def __init__(
        self, name: str, room: int, home: Block, declarations: Declarations, distribution: Distribution
    ) -> None:
        self.roster, self.home, self.distribution = Roster(name, room, declarations), home, distribution
        self.residents = declarations.field(f"{name}_residents", self.roster.room, np.dtype(bool), whole=True)
        self.written: dict[law.FieldOp, None] = {}

    @property
    def listing(self) -> list[SSAValue]:
        return [self.roster.count.handle, self.roster.items.handle, self.residents.handle]

    def host(self, work: Work) -> Row:
        ports = [port for port in law.ports_of(work.stage) if lies_in(port.store, [self.home.shape])]
        row = self.roster.call(work)
        for port in ports:
            assert isinstance(port.store, law.FieldOp)
            self.written[port.store] = None
            _write_column(port, self.roster.column(port.store), row.site)
        return row

    def returning(self, fields: Sequence[law.Store], last: bool = False) -> law.ReturnOp:
        pairs = [(self.roster.columns[field].handle, field.handle) for field in fields]  # type: ignore[index]
        return law.ReturnOp(self.distribution.add_live(Staying(self.home)), self.listing, pairs, last)

    @abstractmethod
    def close(self) -> None:
        """Once all its stages are local."""


def can_write_away(port: law.Port, shape: Shape) -> bool:
    """For a port into the items' own shape, or into something whole."""
    if not lies_in(port.store, [shape]):
        return tree_of(port) is None or writes.most_writes(port) <= 1
    own = own_site(law.stage_of(port))
    is_own = writes.private_site(port) == own and all(map(writes.is_own_write, port.publishes))
    return is_own and (port.blank is None or (isinstance(port, law.UniqueOp) and not port.part))


def _write_column(port: law.Port, column: law.FieldOp, site: SSAValue) -> None:
    """A fill would go through all the room, so each item writes it first."""
    for publish in port.publishes:
        publish.operands[1] = site
    port.operands[0] = column.handle
    port.properties.pop("total", None)
    if port.blank is not None:
        with before(port) as b:
            plain = b.insert(law.UniqueOp(column.handle))
            b.publish(plain, site, b.inline(port.blank, []))
        replace(port.port, plain.port)
        erase(port)
