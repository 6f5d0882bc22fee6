"""An ordered map on a GPU, whose items each wait only for the earlier ones that touch the same elements."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from xdsl.dialects import arith
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from localmath.dialects import limits, plan
from localmath.dialects.plan import WARP
from localmath.passes.emit import warps
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.items import Items
from localmath.passes.emit.keys import bits_for
from localmath.passes.emit.memory import I32, I64, U32, Site
from localmath.passes.emit.slices import Slice
from localmath.passes.emit.steps import Steps
from localmath.passes.publish.foresight import Foresight
from localmath.sizes import greatest, least, most_items, typical

_MOST_BITS = 24
"""Of an element's number. Elements that agree in these count as one."""
_TOUCHES_AN_ITEM = 8
_SMALL_WINDOW = 32
"""Chunks, whose room is not worth a second round."""
_MOST_THREADS = 2**16
"""More would only poll."""
_PATIENCE = 2**20
"""Rounds of loops without a bound. An item that needs more raises the doubt, since an earlier one may be failing."""


class Events:
    """Each touch is an entry. A stable sort by element gives it the entry before it, whose item it waits for.

    Warps draw their items in order, so the earliest one that has not run always has a thread, and waits for nothing.
    Entries are taken in windows of whole items. An item with more than a window holds has one to itself.
    """

    def __init__(self, items: Items, order: plan.OrderOp, steps: Steps, effects: Sequence[Operation]) -> None:
        self.items, self.order, self.steps, self.foresight = items, order, steps, Foresight(items, effects)
        inputs: dict[Operation, Sequence[SSAValue]] = {op: [op.holds] for op in effects if isinstance(op, plan.CheckOp)}
        inputs |= {op: () for op in items.body.walk() if isinstance(op, plan.PollOp)}
        inputs |= {op: count.inputs for op, count in self.foresight.counts.items()}
        self.part = Slice(items.body, effects, inputs)

    def lower(self, count: int, item_at: Callable[[Builder, Index], Index]) -> None:
        """The status word `count` has the number of positions in the order."""
        steps, size, most = self.steps, self.items.size, self.foresight.most
        self.item_at, self.offsets = item_at, steps.array("offsets", I64, size + 1)
        with steps.each("count", size) as (b, position):
            touches = b.local(plan.INDEX, 0)
            with b.when(b.below(position, steps.get(b, count))):
                self._foresee(b, position, lambda _: b.advance(touches))
            self.offsets.store(b, b.load(touches), position)
        steps.scan(self.offsets)
        each = min(_TOUCHES_AN_ITEM if most is None else most, _TOUCHES_AN_ITEM, steps.options.chunk)
        if typical(size) * each > _SMALL_WINDOW * steps.options.chunk:  # a read and the write after it are one entry
            each = (each + 1) // 2
        self.room = least(greatest(size * each, 1), limits.TABLE_ROWS)
        is_single = each == most and most_items(size) * each <= limits.TABLE_ROWS
        with nullcontext() if is_single else steps.rounds(lambda b: steps.get(b, count), 1) as done:
            self._open_window(count, done)
            self._link()
            self._run()

    def _open_window(self, count: int, done: int | None) -> None:
        steps = self.steps
        self.first, self.last, self.entries, self.ticket = (steps.word() for _ in range(4))
        with steps.serial("window") as b:
            first, last = 0 if done is None else steps.get(b, done), steps.get(b, count)
            base = self.offsets.load_index(b, first)
            if done is not None:
                beyond = b.search(last, lambda k: self.offsets.load_index(b, b.add(k, 1)), b.add(base, self.room + 1))
                last = b.max(beyond, b.add(first, 1))
                steps.set(b, done, b.sub(last, 1))
            entries = b.min(b.sub(self.offsets.load_index(b, last), base), self.room)
            for word, value in {self.first: first, self.ticket: first, self.last: last, self.entries: entries}.items():
                steps.set(b, word, value)

    def _entry(self, b: Builder, position: Index) -> Index:
        """The first one of an item, in the window."""
        base = self.offsets.load_index(b, self.steps.get(b, self.first))
        return b.min(b.sub(self.offsets.load_index(b, position), base), self.room)

    def _link(self) -> None:
        """An entry that is the first of its element waits for itself."""
        steps, bits = self.steps, min(bits_for(most_items(self.foresight.elements)), _MOST_BITS)
        keys, carried = (steps.array(name, U32, self.room) for name in ("keys", "carried"))
        with steps.each("touches", self.items.size, self.last) as (b, position):
            with b.when(b.compare("sge", position, steps.get(b, self.first))):
                cursor = b.local(plan.INDEX, self._entry(b, position))

                def put(element: Index) -> None:
                    with b.when(b.below(entry := b.advance(cursor), self.room)):
                        keys.store(b, b.binary(arith.AndIOp, element, 2**bits - 1), entry)
                        carried.store(b, entry, entry)

                self._foresee(b, position, put)
        keys, carried = steps.sort(keys, carried, self.entries, bits)
        self.awaited, self.done = steps.array("awaited", U32, self.room), steps.array("done", I32, self.room)
        with steps.each("link", self.room, self.entries) as (b, place):
            before = b.max(b.sub(place, 1), 0)
            other = b.select(b.compare("eq", keys.load(b, before), keys.load(b, place)), before, place)
            self.awaited.store(b, carried.load(b, other), carried.load_index(b, place))
            self.done.store(b, 0, place)

    def _run(self) -> None:
        steps = self.steps
        with steps.kernel("events", least(warps.whole_warps(self.items.size), _MOST_THREADS)) as (b, thread):
            lane, drawn, last = b.rem(thread, WARP), b.local(plan.INDEX, 0), steps.get(b, self.last)

            def draw() -> SSAValue:
                with b.when(b.compare("eq", lane, 0)):
                    b.store(b.index(b.atomic("addi", b.constant(WARP, i64), steps.plan.status, self.ticket)), drawn)
                b.assign([drawn], warps.shuffle(b, [b.load(drawn)], 0))
                return b.compare("slt", b.load(drawn), last)

            with b.while_(draw):
                self._run_when_ready(b, b.add(b.load(drawn), lane), last)

    def _run_when_ready(self, b: Builder, position: Index, last: Index) -> None:
        """No lane blocks, since it may be waiting for another lane of its warp."""
        begin, end = (self._entry(b, b.min(b.add(position, side), last)) for side in (0, 1))
        (is_pending,), cursor = b.variables([b.compare("slt", position, last)]), b.local(plan.INDEX, begin)

        def is_released() -> list[Index]:
            other = self.awaited.load_index(b, b.load(cursor))
            is_done = b.compare("ne", b.insert(plan.PeekOp(self.done.memory, [b.value(other)])).value, 0)
            return [b.either(b.compare("sge", other, begin), is_done)]

        def can_advance() -> SSAValue:
            return b.branch(b.compare("slt", b.load(cursor), end), is_released, lambda: [b.truth(False)])[0]

        with b.while_(lambda: warps.in_any_lane(b, b.load(is_pending))):
            with b.while_(can_advance):
                b.advance(cursor)
            with b.when(b.all(b.load(is_pending), b.compare("eq", b.load(cursor), end))):
                b.insert(plan.FenceOp())
                with b.when(self._may_start(b)), self._item(b, position) as (item, poll):

                    def visit(op: Operation, inputs: list[SSAValue]) -> Sequence[SSAValue] | None:
                        if count := self.foresight.counts.get(op):
                            count.add(b, *inputs)
                            return None
                        return [poll()] if isinstance(op, plan.PollOp) else [self._doubt_unless(b, inputs[0])]

                    self.part.copy(b, item.coordinates(b), visit)
                b.insert(plan.FenceOp())
                with b.loop(begin, end) as entry:
                    self.done.update(b, "ori", 1, entry)
                b.store(0, is_pending)

    def _may_start(self, b: Builder) -> SSAValue | None:
        """After a failure the state is wrong, so every item of a chain might use up its patience in turn."""
        if self.order.doubt is None or not any(isinstance(op, plan.PollOp) for op in self.part.ops):
            return None
        return b.negate(self.steps.is_set(b, self.order.doubt.value.data))

    def _foresee(self, b: Builder, position: Index, touch: Callable[[Index], object]) -> None:
        with self._item(b, position) as (item, poll):
            self.foresight.visit(b, item, touch, poll)

    @contextmanager
    def _item(self, b: Builder, position: Index) -> Iterator[tuple[Site, Callable[[], SSAValue]]]:
        """The item at a position, if it runs; and what stands for a poll in it."""
        item, rounds = Site(self.items.shape, (self.item_at(b, position),)), b.local(i32, 0)
        with b.when(self.items.contains(b, item)):
            yield item, lambda: self._doubt_unless(b, b.compare("slt", b.advance(rounds), _PATIENCE))

    def _doubt_unless(self, b: Builder, holds: SSAValue) -> SSAValue:
        assert self.order.doubt is not None
        with b.when(b.negate(holds)):
            b.atomic("maxsi", b.constant(1, i64), self.steps.plan.status, self.order.doubt.value.data)
        return holds
