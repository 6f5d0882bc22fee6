"""Writes at computed keys. An item *visits* each rank that holds a site that it writes, with its own elements.

A rank then runs the stage itself over its own items and its visitors, in global order, and keeps the writes to what it
holds. So every publication law means there what it does on one process.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import UnitAttr, i64
from xdsl.ir import Block, SSAValue

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.passes.distribute.accesses import Shape, Work, accesses, is_combinable, lies_in, path_of, site_op
from localmath.passes.distribute.distribution import Distribution, Visiting
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.surveys import coordinates_of, marking, survey_of
from localmath.passes.distribute.writing import Declarations, Writer, before, erase, place, replace, set_controls
from localmath.passes.emit.memory import unravel

_WORD = np.dtype(np.int64)


class Visit:
    """It is made on the whole law, where it adds the survey. That gives each item a bit for each rank, modulo 64."""

    def __init__(self, work: Work, split: Collection[Shape], declarations: Declarations) -> None:
        self.work, self.split, self.declarations = work, split, declarations
        stage = work.stage
        self.goes = declarations.field(f"{stage.label.data}_goes", work.space, _WORD)
        self.marks: dict[law.PublishOp, law.SpaceOp] = {}
        """Until the owners are known, each of these writes the coordinates of a site in its space."""
        self.survey = survey_of(stage, self._mark)
        self.binders: Sequence[SSAValue] = ()
        """The item's global coordinates, once the stage is local."""
        self.settled = [port for port in law.ports_of(stage) if not writes.can_conflict(port)]
        self.again = [port for port in law.ports_of(stage) if all(map(writes.may_replace, port.publishes))]
        self.own_reads = [
            op
            for op, store in accesses(stage)
            if isinstance(op, law.ReadOp) and lies_in(store, split) and op not in work.far
        ]

    def _mark(self, survey: law.StageOp) -> list[law.PublishOp]:
        publishes = [op for op in survey.body.walk() if isinstance(op, law.PublishOp)]
        port, marks = marking(survey, self.goes), []
        for publish in publishes:
            store = publish.port.store
            is_split = lies_in(store, self.split)
            if path_of(site_op(publish.site), False) == self.work.own if is_split else is_combinable(publish.port):
                continue
            with before(publish) as b:
                everyone = 1 if publish.port.prints else -1
                values = coordinates_of(b, site_op(publish.site)) if is_split else [b.number(everyone)]
                marks.append(b.publish(port, b.at(self.work.space, survey.binders), values))
            if is_split:
                self.marks[marks[-1]] = store.space  # type: ignore[attr-defined]
        return marks

    def find_owners(self, scheme: Scheme, rank: int) -> None:
        """Before the survey is made local."""
        for mark, space in self.marks.items():
            with before(mark) as b:
                owner = scheme.owner(b, space, mark.values)
                bit = b.binary(arith.ShLIOp, 1, b.binary(arith.AndIOp, owner, 63))
                b.publish(mark.port, mark.site, [b.select(b.compare("eq", owner, rank), b.number(0), bit)])
            erase(mark)

    def localise(self, scheme: Scheme, distribution: Distribution) -> int:
        """Gives the number of the transfer. There is room for every item, but only what arrives is touched."""
        work, stage, declare = self.work, self.work.stage, self.declarations
        name, body = stage.label.data, stage.body.block
        room = declare.space(f"{name}_visitors", [work.space.size])
        count, items = declare.field(f"{name}_count", declare.unit, _WORD), declare.field(f"{name}_items", room, _WORD)
        fields = dict.fromkeys(read.store for read in self.own_reads)
        columns = {field: declare.field(f"{field.label.data}_visiting", room, field.dtype) for field in fields}
        number = distribution.add_live(Visiting(*scheme.parts[work.items.shape].within(work.items.box)))
        pairs = [(field.handle, column.handle) for field, column in columns.items()]
        place(law.VisitOp(number, self.goes.handle, count.handle, items.handle, pairs), self.survey, after=True)

        whole, publishes = tuple(body.args), [op for op, store in accesses(stage) if isinstance(op, law.PublishOp)]
        for hint in ("item", "visitor"):
            body.insert_arg(i64, len(body.args)).name_hint = hint
        assert body.first_op is not None
        with before(body.first_op) as b:
            here = b.at(room, body.args[-1:])
            item = b.number(b.min(b.max(b.read(items, here), 0), work.space.size - 1))
            axes = zip(unravel(b, item, work.space.shape), work.items.box, strict=True)
            self.binders = [b.number(b.min(b.max(x, low), high - 1)) for x, (low, high) in axes]
        for argument, value in zip(whole, (item, *self.binders), strict=True):
            replace(argument, value)
            body.erase_arg(argument)
        set_controls(stage, room.handle, None, count.handle)
        stage.run_over(())
        for read in self.own_reads:
            read.operands = [columns[read.store].handle, here, *read.operands[2:]]
        for publish in publishes:
            if lies_in(store := publish.port.store, self.split):
                self._keep_if_owned(publish, store.space, scheme)  # type: ignore[attr-defined]
        for port in law.ports_of(stage):
            if isinstance(port, law.UniqueOp):
                self._keep_meaning(port)
        return number

    @staticmethod
    def _keep_if_owned(publish: law.PublishOp, space: law.SpaceOp, scheme: Scheme) -> None:
        """A score is checked by the write itself, which the item's owner may now skip."""
        with before(publish) as b:
            if isinstance(port := publish.port, law.ResolveOp):
                b.check_scores(port, publish.keys)
            is_owned, site = scheme.place(b, space, coordinates_of(b, site_op(publish.site)))
            with b.when(is_owned):
                if (scalar := publish.scalar) is not None:
                    site = b.insert(law.ScalarOp(site, scalar.component, scalar.slot)).site
                b.insert(law.PublishOp(publish.through, site, publish.values, publish.keys))
        erase(publish)

    def _keep_meaning(self, port: law.UniqueOp) -> None:
        """No site is the item's own any more. Writes that cannot conflict need no claims: the last one stays."""
        if lies_in(port.store, self.split):
            port.properties.pop("total", None)  # it has been proved, and ghosts need not be written
        if port in self.settled and not port.total:
            last = Writer(Block(arg_types=port.value_types * 2), port.location)
            last.insert(law.YieldOp(last.block.args[len(port.value_types) :]))
            with before(port) as b:
                fold = b.insert(law.ReduceOp(port.destination, last.block, port.blank and port.fill.detach_block(0)))
            fold.narrow(port.part, port.is_singly)
            replace(port.port, fold.port)
            erase(port)
        elif port in self.settled or port in self.again:
            port.again = UnitAttr()
