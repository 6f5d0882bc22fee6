"""The elements of an ordered map's state that an item may touch, found without reading that state."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from xdsl.dialects import memref, scf
from xdsl.ir import Operation, SSAValue

from localmath.dialects import plan
from localmath.passes.emit.builder import Builder, Index, as_index
from localmath.passes.emit.items import Items
from localmath.passes.emit.memory import Access, Site, load_within
from localmath.passes.emit.slices import Slice
from localmath.passes.publish.counters import Count, counts_in


class Foresight:
    """Where the state decides a branch, both arms count. Elements are numbered through all of the state."""

    def __init__(self, items: Items, effects: Sequence[Operation]) -> None:
        self.body = body = items.body
        accesses = {op: access for op in body.walk() if (access := Access.of(op))}
        state = {accesses[op].memory for op in effects if op in accesses}
        self.reads = {op for op, access in accesses.items() if access.memory in state and op.results}
        shared = {access.memory for access in accesses.values() if not access.is_at(body.args, items.shape)} & state
        self.counts: dict[Operation, Count] = {}
        for memory in list(shared):
            counts = counts_in([op for op, access in accesses.items() if access.memory is memory])
            self.counts |= {count.store: count for count in counts}
            shared -= {memory} if counts else set()
        self.touches = {op: access for op, access in accesses.items() if access.memory in shared}
        self.firsts, self.elements = dict[plan.MemoryOp, int](), 0
        for access in self.touches.values():
            if access.memory not in self.firsts:
                self.firsts[access.memory], self.elements = self.elements, self.elements + access.elements.size
        around = {outer for op in self.touches for outer in self._around(op)}
        self.opened: set[scf.IfOp] = set()
        for branch in (op for op in body.walk() if isinstance(op, scf.IfOp) and op in around):
            if self._needs_state(Slice(body, [branch], {branch: [branch.cond]}, self.opened)):
                self.opened.add(branch)
        self.most = None if any(isinstance(op, scf.ForOp | scf.WhileOp) for op in around) else len(self.touches)
        """Touches of one item."""
        guesses = (op for branch in self.opened for op in branch.walk() if isinstance(op, memref.LoadOp))
        inputs: dict[Operation, Sequence[SSAValue]] = {op: op.operands for op in guesses}
        inputs |= {op: () for op in body.walk() if isinstance(op, plan.PollOp)}
        inputs |= {op: access.site for op, access in self.touches.items()}
        self.part = Slice(body, self.touches, inputs, self.opened)

    @property
    def pays(self) -> bool:
        """Not if the state decides a place, or if all items meet at one."""
        sites = (access.site for access in self.touches.values())
        return not self._needs_state(self.part) and not any(all(isinstance(as_index(x), int) for x in s) for s in sites)

    def _around(self, op: Operation) -> Iterator[Operation]:
        while op.parent is not self.body and (op := op.parent_op()):  # type: ignore[assignment]
            yield op

    def _needs_state(self, part: Slice) -> bool:
        def is_undecided(store: memref.StoreOp) -> bool:
            return any(op in self.opened and not op.is_ancestor(store.memref.owner) for op in self._around(store))

        local_stores = (op for op in part.ops if isinstance(op, memref.StoreOp) and not Access.of(op))
        unknown = (value for op in (*self.reads, *self.opened) for value in op.results)
        return not part.values.isdisjoint(unknown) or any(map(is_undecided, local_stores))

    def visit(self, b: Builder, item: Site, touch: Callable[[Index], object], poll: Callable[[], SSAValue]) -> None:
        """An element that is one of the last two is left out, since a write tends to follow a read."""
        recent = [b.local(plan.INDEX, -1) for _ in range(2)]

        def visit(op: Operation, inputs: list[SSAValue]) -> Sequence[SSAValue]:
            if isinstance(op, plan.PollOp):
                return [poll()]
            if access := self.touches.get(op):
                flat = Site(access.elements.shape, tuple(inputs)).flat(b)
                element, held = b.value(b.add(flat, self.firsts[access.memory])), b.held(recent)
                with b.when(b.all(*(b.compare("ne", element, each) for each in held))):
                    b.assign(recent, [element, held[0]])
                    touch(element)
                return []
            return [load_within(b, op, inputs)]  # the arm that is not taken may read out of range

        self.part.copy(b, item.coordinates(b), visit)
