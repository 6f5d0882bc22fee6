"""One stage as steps: its controls, its topology, the copies that keep its snapshot, and a map with its ports."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

from xdsl.dialects.builtin import UnknownLoc
from xdsl.ir import SSAValue

from localmath.dialects import law, plan
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.law.schedules import PortSchedule
from localmath.passes.analysis import regions, topology, writes
from localmath.passes.analysis.sites import Box, is_whole, volume
from localmath.passes.analysis.slices import Slice
from localmath.passes.analysis.usage import checks, usage
from localmath.passes.bufferize.body import Body, place_static, port_region
from localmath.passes.bufferize.joins import join
from localmath.passes.bufferize.ranks import call_host, inside_of, item_numbers
from localmath.passes.bufferize.storage import Storage
from localmath.passes.emit.builder import Builder
from localmath.passes.emit.memory import Elements, Site
from localmath.passes.emit.steps import Steps
from localmath.passes.schedule.layouts import contiguous
from localmath.passes.schedule.strategies import Version, folded_together, is_prefilled, room_for_copies, versions
from localmath.sizes import (
    greatest,
    least,
    same,
)


class Stage:
    """`elsewhere` has the destinations that are written to other memory than they are read from."""

    def __init__(
        self, storage: Storage, steps: Steps, op: law.StageOp, elsewhere: Mapping[law.Store, Elements] | None = None
    ) -> None:
        self.storage, self.steps, self.op, self.ports = storage, steps, op, law.ports_of(op)
        self.destinations = {port.store: storage.source(port.store) for port in self.ports} | dict(elsewhere or {})
        self.count = steps.word() if op.prefix or isinstance(op.domain, law.CollectionOp) else None
        self.part = self._effects(Slice(op).add_checks(checks(op), details=True))

    def _effects(self, part: Slice) -> Slice:
        for port in self.ports:
            part.add_writes(port)
        for halt in [inner for inner in self.op.walk() if isinstance(inner, law.HaltOp)]:
            part.add(halt, halt.operands)
        return part

    def lower(self, declared: Mapping[law.Declaration, int]) -> None:
        storage, outside = self.storage, self.storage.moved
        with self._gated():
            self._count_items()
            self._refresh(declared)
            self._publish()
        storage.moved = outside

    @contextmanager
    def _gated(self) -> Iterator[None]:
        """The gate is kept in a status word, since the stage may change what it came from. So is the count."""
        steps, gate = self.steps, self.op.gate
        if gate:
            with steps.serial("controls") as b:
                steps.set(b, word := steps.word(), self.storage.control(b, gate))
        with steps.within(plan.GuardOp(word)) if gate else nullcontext():
            yield

    def _count_items(self) -> None:
        stage, size = self.op, self.op.domain.size
        if self.count is not None:
            with self.steps.serial("controls") as b:
                count = self.storage.control(b, stage.over) if isinstance(stage.domain, law.CollectionOp) else size
                if stage.prefix:
                    prefix, message = self.storage.control(b, stage.prefix), "the prefix lies outside the domain"
                    b.check(
                        b.below(prefix, size + 1),
                        plan.Reason("invalid_control", message, "0 <= prefix <=").up_to(size),
                        prefix,
                    )
                    count = b.min(count, prefix)
                self.steps.set(b, self.count, count)

    def _refresh(self, declared: Mapping[law.Declaration, int]) -> None:
        for relation in sorted(topology.closure(usage(self.op).relations), key=declared.__getitem__):
            if relation.is_stored or isinstance(relation, law.InverseOp):
                self.steps.add(plan.RefreshOp(relation.handle, self.storage.fields_of(relation)))
        for collection in dict.fromkeys(op.collection for op in self.op.walk() if isinstance(op, law.PositionOp)):
            parts, producers = self.storage.parts_of(collection), law.producers_of(collection)
            items = functools.reduce(greatest, (law.stage_of(port).domain.size for port in producers), 0)
            collection.attributes["sources"] = law.sizes_attribute([items])
            self.steps.add(plan.RefreshOp(collection.handle, [parts.count.memory, *parts.sources]))

    def _publish(self) -> None:
        """After an exchange it does the inside first, and the rim once the ghosts are there."""
        storage, steps, stage = self.storage, self.steps, self.op
        for store in self.destinations:
            if store.label.data in law.schedule_of(stage).snapshot:
                snapshot = steps.like("snapshot", storage.source(store))
                for box in regions.boxes_around(regions.read_from(stage, store), store):
                    steps.copy("snapshot", storage.source(store), snapshot, box)
                storage.moved = storage.moved | {store: snapshot}
        inside = inside_of(stage, steps.options)
        self._by_size(inside or stage.box)
        if inside:
            assert isinstance(stage.prev_op, law.ExchangeOp)
            call_host(storage, steps, "receive", stage.prev_op)
            for rim in writes.subtract(stage.box, inside):
                self.map(rim)

    def _by_size(self, box: Box) -> None:
        """A map for each version, under a word that the extents set."""
        first, *others = versions(self.op)
        if not others:
            return self.map(box)
        workers = law.schedule_of(self.op).workers
        rooms = (room_for_copies(port, own.strategy, workers) for port, own in first.items() if own.otherwise)
        fits = least(greatest(functools.reduce(least, rooms) + 1, 0), 1)
        for version, is_chosen in ((first, fits), (others[0], 1 - fits)):
            with self.steps.within(plan.GuardOp(self.steps.word(is_chosen))):
                self.map(box, version)

    def _add_map(self, box: Box) -> tuple[plan.MapOp, Builder, Site]:
        """With a step, it counts the items of the slice, so that their order is that of any other map."""
        stage, shape, spans = self.op, self.op.domain.shape, self.op.spans
        if not stage.is_stepped:
            op = self.steps.add(plan.MapOp(stage.label.data, shape, box, self.count))
            return op, Builder(op.body.block, stage.location), Site(shape, tuple(op.body.block.args))
        counts = [span.count for span in spans]
        op = self.steps.add(plan.MapOp(stage.label.data, counts, [(0, count) for count in counts], None))
        b, axes = Builder(op.body.block, stage.location), list(zip(spans, contiguous(shape, 1), strict=True))
        first = sum(span.first * stride for span, stride in axes)
        set_fact(op, "plan.numbers", [first, *(span.step * stride for span, stride in axes)])
        held = (b.add(b.mul(k, span.step), span.first) for k, span in zip(b.block.args, spans, strict=True))
        return op, b, Site(shape, tuple(held))

    def _open(self, box: Box) -> tuple[Body, SSAValue | None]:
        """A map, as far as whether the controls let an item run."""
        stage, options = self.op, self.steps.options
        op, b, item = self._add_map(box)
        workers = law.schedule_of(stage).workers
        workers = workers if same(box, stage.box) else min(workers, workers * volume(box) // volume(stage.box) + 1)
        set_fact(op, "plan.workers", workers if workers > 1 and not options.on_gpu else None)
        set_fact(op, "plan.agreement", fact(stage, "agreement"))
        body = Body(self.storage, b, self.part, item)
        body.bind_item()
        mask, subset = (handle and handle.owner for handle in (stage.mask, stage.subset))
        chosen = self.storage.source(mask).read(b, body.item) if isinstance(mask, law.FieldOp) else None
        if stage.is_stepped and self.count is not None:
            chosen = b.all(chosen, b.below(item.flat(b), self.steps.get(b, self.count)))
        if isinstance(subset, law.Relation):

            def is_present() -> list[SSAValue]:
                return [b.is_present(subset, body.ask("lane", subset, body.item, 0, stage in self.part.checks))]

            (chosen,) = b.branch(chosen, is_present, lambda: [b.truth(False)]) if chosen else is_present()
        return body, chosen

    def map(self, box: Box, version: Version | None = None) -> None:
        body, chosen = self._open(box)
        version = version or versions(self.op)[0]
        ports = {port: self._port(body, port, schedule) for port, schedule in version.items()}
        body.values |= {port.port: op.handle for port, op in ports.items()}
        with body.b.when(chosen):
            body.block(self.op.body.block)
        for group in folded_together(version):
            if len(group) > 1:
                join([ports[port] for port in group])

    def _port(self, body: Body, port: law.Port, schedule: PortSchedule) -> plan.PortOp:
        b, facts, parts, site = body.b, _publication(port, schedule), [], []
        if isinstance(port, law.CollectionPort):
            held = self.storage.parts_of(port.store)
            parts = [held.count.memory, held.starts.memory, *held.sources, *held.keys]
            parts += item_numbers(self.storage, self.op) if held.sources else ()
        elif facts.strategy in ("direct", "shadow", "tree") and (static := writes.common_site(port)):
            site = place_static(b, static, body.item).operands(b)
        combine = port.combine.block if isinstance(port, law.ReduceOp | law.KeyedOp) and not facts.kinds else None
        drop = port.drop.first_block if isinstance(port, law.KeyedOp) else None
        regions = [port_region(self.storage, block) for block in (port.blank, combine, drop)]
        op = b.insert(plan.PortOp([self.destinations[port.store].memories, parts, site], facts, regions))
        op.location = op.location if isinstance(port.location, UnknownLoc) else port.location
        return op


def _publication(port: law.Port, schedule: PortSchedule) -> plan.Publication:
    stage, store = law.stage_of(port), port.store
    fewest, most = writes.write_counts(port.publishes)
    space = store.groups if isinstance(store, law.CollectionOp) else store
    stamp = writes.stamp(writes.in_order(port)) if schedule.batches or "sift" in schedule.strategy else ()
    cans = {"conflict": writes.can_conflict, "overflow": writes.can_overflow, "coverage": writes.can_miss}
    is_guarded = stage.mask or stage.subset or (stage.prefix and stage.is_stepped)
    site = writes.private_site(port) if schedule.strategy == "shadow" and not is_prefilled(port) else None
    shape = (*(space.shape if space else ()), *[len(port.part)] * port.is_singly)
    facts: dict[str, Any] = {
        "only": port.part,
        "singly": port.is_singly,
        "reach": tuple(end for ends in site.reach for end in ends)
        if site and not is_whole(site.reach, store.shape)
        else (),
        "writes": plan.Writes(shape, 0 if is_guarded else fewest, most, stamp),
        "keys": tuple(dtype.name for dtype in port.key_dtypes),
        "descending": len(port.scores) if isinstance(port, law.ResolveOp) and port.highest else 0,
        "key_scalars": len(port.store.key_scalars) if isinstance(port, law.KeyedOp) else 0,
        "kinds": tuple((isinstance(port, law.ReduceOp) and writes.fold_kinds(port)) or ()),
        "fails": tuple(contract for contract, can in cans.items() if can(port)),
        "keeps": writes.keeps_records(port),
        "drops": port.drops and not port.prints,
        "prefills": is_prefilled(port),
        "covers": bool(site and port.law == "unique" and writes.certain_writes(port)),
    }
    flags = {"batches": schedule.batches, "checks": schedule.checks, "streams": schedule.streams}
    return plan.Publication(port.law, store.label.data, schedule.strategy, **facts, **flags)  # type: ignore[arg-type]
