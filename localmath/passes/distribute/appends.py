"""Writes to split collections. A rank keeps those of its own items in an *outbox*, and a `law.deal` takes them on."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np
from xdsl.dialects.builtin import i64
from xdsl.ir import Block, SSAValue

from localmath.dialects import law, limits
from localmath.dialects.facts import set_fact
from localmath.dialects.scalars import value_type
from localmath.passes.analysis import writes
from localmath.passes.distribute.accesses import is_outbox, site_op
from localmath.passes.distribute.distribution import Dealing, Distribution
from localmath.passes.distribute.parts import even_cuts
from localmath.passes.distribute.records import POSITION, Records
from localmath.passes.distribute.rosters import WORD
from localmath.passes.distribute.surveys import coordinates_of
from localmath.passes.distribute.writing import Declarations, Writer, before, erase, place, remove_ports
from localmath.passes.emit.memory import Site

Fields = Mapping[str, law.FieldOp]


class Appends:
    def __init__(
        self, split: Mapping[law.CollectionOp, Records], declarations: Declarations, distribution: Distribution
    ) -> None:
        self.split, self.declarations, self.distribution = split, declarations, distribution
        self.local: set[law.StageOp] = set()
        """The stages that fold a rank's inbox. They are its own business, and need no more of the pass."""

    def rewrite(self, stage: law.StageOp) -> None:
        """Every overflow is found before anything is published, and so before the stage's other writes."""
        for port in self._ports(stage):
            if isinstance(port, law.CollectOp) and port.keep and not port.publishes:
                erase(port)
        if not (ports := self._ports(stage)):
            return
        gate, first = self._lasting_gate(stage), stage
        if any(map(writes.can_overflow, ports)) and len(ports) < len(law.ports_of(stage)):
            place(first := stage.clone(), stage)
            remove_ports([port for port in law.ports_of(first) if port.store not in self.split])
            remove_ports(ports)
        steps = [_Port(self, port, gate) for port in self._ports(first)]
        for each in reversed(steps):
            place(each.last, stage, after=True)
        for step in reversed([step for each in steps for step in each.early]):
            place(step, first, after=True)

    def _ports(self, stage: law.StageOp) -> list[law.CollectionPort]:
        ports = law.ports_of(stage)
        return [port for port in ports if isinstance(port, law.CollectionPort) and port.store in self.split]

    def _lasting_gate(self, stage: law.StageOp) -> law.FieldOp | None:
        """A transfer takes only fields, and the stage may change its own gate."""
        if stage.gate is None:
            return None
        name, unit, source = stage.label.data, self.declarations.unit, stage.gate.owner
        gate = self.declarations.field(f"{name}_open", unit, np.dtype(bool))
        place(copying := law.StageOp(f"{name}.gate", unit.handle), stage)
        b = Writer(copying.body.block, stage.location)
        is_field = isinstance(source, law.FieldOp)
        is_open = b.read(source, b.at(source.space, [0])) if is_field else b.insert(law.ValueOp(stage.gate)).value  # type: ignore[arg-type,union-attr]
        b.overwrite(gate, b.at(unit, copying.binders), [is_open])
        return gate


class _Port:
    """The steps for one port: the `early` ones, which may fail, and the `last`, which changes the collection."""

    def __init__(self, appends: Appends, port: law.CollectionPort, gate: law.FieldOp | None) -> None:
        self.appends, self.port, self.gate, self.declarations = appends, port, gate, appends.declarations
        self.records, self.stage, self.name = appends.split[port.store], law.stage_of(port), port.store.label.data
        self.is_once, self.most = writes.most_writes(port) <= 1, writes.most_records(port)
        self.early: list[law.Step] = []
        can_overflow, outbox = writes.can_overflow(port), self._outbox()
        if isinstance(port, law.KeyedOp):
            outbox = self._fold(port, outbox)
        if can_overflow:
            self._check(outbox)
        self.last = self._deal("spread" if port.store.keyed else "sort", outbox, self.records.fields)
        erase(port)

    def _deal(self, does: str, source: law.CollectionOp, fields: Fields) -> law.DealOp:
        fields = {**fields, **({"gate": self.gate} if self.gate else {})}
        keeps = self.port.keep is not None and not source.keyed
        number = self.appends.distribution.add_live(Dealing(self.records.dealt, tuple(fields), keeps, self.is_once))
        return law.DealOp(number, does, source.handle, [field.handle for field in fields.values()])

    def _then(self, name: str, space: law.SpaceOp, prefix: SSAValue | None = None) -> tuple[law.StageOp, Writer]:
        self.early.append(
            stage := law.StageOp(name, space.handle, gate=self.gate.handle if self.gate else None, prefix=prefix)
        )
        return stage, Writer(stage.body.block, self.port.location)

    def _outbox(self) -> law.CollectionOp:
        """A row has the item, the record, and what orders it."""
        port, store = self.port, self.port.store
        row = [("item", WORD), ("record", store.dtype), *[("group", POSITION)] * bool(store.groups)]
        row += [(f"key{k}", dtype) for k, dtype in enumerate(port.key_dtypes)]
        holds_all = store.keyed or self.most <= (limits.TABLE_ROWS if self.is_once else store.size)
        outbox = self.declarations.collection(
            f"{self.name}_outbox", np.dtype(row), self.most if holds_all else store.size
        )
        set_fact(outbox, "drops", None if holds_all else True)
        with before(port) as b:
            local = b.insert(law.CollectOp(outbox.handle))
        for publish in port.publishes:
            with before(publish) as b:
                sites = [site_op(publish.site)] if store.groups else []
                groups = [Site(site.shape, tuple(coordinates_of(b, site))).flat(b) for site in sites]
                group = [b.convert(number, value_type(POSITION)) for number in groups]
                b.publish(local, None, [self.stage.item, *publish.values, *group, *publish.keys])
            erase(publish)
        return outbox

    def _fold(self, port: law.KeyedOp, outbox: law.CollectionOp) -> law.CollectionOp:
        """Each rank folds a range of the keys. The records that are held come as writes of items below zero."""
        declarations, size = self.declarations, max(self.most + (port.store.size if port.keep else 0), 1)
        room, table = declarations.space(f"{self.name}_room", [size]), port.store.dtype
        inbox = declarations.field(f"{self.name}_inbox", room, outbox.dtype, whole=True)
        arrived = declarations.field(f"{self.name}_arrived", declarations.unit, WORD)
        folded = declarations.collection(f"{self.name}_folded", table, size, keyed=True)
        held = {role: self.records.fields[role] for role in ("count", "records") if port.keep}
        self.early.append(self._deal("shuffle", outbox, {"inbox": inbox, "arrived": arrived, **held}))
        for is_held in [True, False] if port.keep else [False]:
            suffix = "held" if is_held else "fold"
            stage, b = self._then(f"{self.stage.label.data}.{suffix}", room, arrived.handle)
            self.appends.local.add(stage)
            combine, start, drop = (_copy(region.first_block) for region in (port.combine, port.start, port.drop))
            options = (None, None, False) if is_held else (start, drop, port.keep is not None)
            local = b.insert(law.KeyedOp(folded.handle, combine, *options))  # type: ignore[arg-type]
            item, *record = b.element(inbox, b.at(room, stage.binders))
            with b.when(b.compare("slt" if is_held else "sge", item, 0) if port.keep else None):
                b.publish(local, None, record)
        return folded

    def _check(self, source: law.CollectionOp) -> None:
        store, unit = self.port.store, self.declarations.unit
        total = self.declarations.field(f"{self.name}_total", unit, WORD)
        self.early.append(self._deal("count", source, {"total": total, "count": self.records.fields["count"]}))
        _, b = self._then(f"{self.stage.label.data}.room", unit)
        found = b.convert(b.single(total.handle), i64)
        message = f"there are more {'keys' if store.keyed else 'records'} than {self.name!r} can hold"
        fits, actual = b.compare("sle", found, store.size), None if store.keyed else found
        b.insert(law.CheckOp(fits, "overflow", message, f"at most {store.size}", actual))


def _copy(block: Block | None) -> Block | None:
    return None if block is None or block.parent is None else block.parent.clone().detach_block(0)


def keep_own_appends(
    stage: law.StageOp, owns_item: Callable[[Writer], SSAValue | None] | None, rank: int, ranks: int
) -> None:
    """Several ranks may evaluate an item. Where all of them evaluate every item, each keeps the records of a run."""
    for port in filter(is_outbox, law.ports_of(stage)):
        first, end = even_cuts(stage.domain.size, ranks)[rank : rank + 2]
        for publish in port.publishes if isinstance(port, law.CollectOp) else ():
            with before(publish) as b:
                is_own = owns_item(b) if owns_item else b.compare("ult", b.sub(publish.values[0], first), end - first)
                with b.when(is_own):
                    b.publish(port, None, publish.values)
            erase(publish)
