"""The tree order: blocks of 1,024 combine by halves, level after level, whoever computes them."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from localmath.dialects.plan import INDEX
from localmath.dialects.scalars import value_type
from localmath.passes.analysis import writes
from localmath.passes.lower.body import Write
from localmath.passes.lower.buffers import I32
from localmath.passes.lower.builder import Builder, Index
from localmath.passes.lower.folds import fold_of
from localmath.passes.lower.memory import Elements, Site
from localmath.passes.lower.publisher import Publisher
from localmath.passes.lower.sweeps import Visitor

BLOCK = 1024
WARP = 32


def _blocks(entries: int) -> int:
    return max(1, -(-entries // BLOCK))


class Tree(Publisher):
    """A node is a flag that says whether it is present, and then the scalars of its value."""

    def gather(self) -> None:
        self.rule = fold_of(self.world, self.port)
        blocks = _blocks(self.sweeper.size)
        self.nodes = self._from_items_on_gpu(blocks) if self.sweeper.on_gpu else self._from_items(blocks)
        while blocks > 1:
            blocks = _blocks(blocks)
            self.nodes = self._next_level(self.nodes, blocks)

    def finish(self) -> None:
        self.prefill()
        static = writes.common_site(self.port)
        assert static is not None
        with self.planner.serial("root") as b:
            present, *value = self.nodes.load(b, 0)
            with b.when(b.compare("ne", present, 0)):
                self.rule.into(b, self.destination, Site(static.shape, static.offsets), value)

    def _allocate(self, entries: int) -> Elements:
        return Elements(tuple(self.buffers.array("nodes", dtype, entries) for dtype in (I32, *self.rule.dtypes)))

    def _level(self, entries: int) -> Elements:
        """Whole blocks of absent nodes."""
        nodes = self._allocate(_blocks(entries) * BLOCK if entries > 1 else 1)
        self.planner.fill("clear", Elements(nodes.arrays[:1]), lambda b: [0])
        return nodes

    def join(self, b: Builder, left: Sequence[SSAValue], right: Sequence[SSAValue]) -> list[SSAValue]:
        has_left, has_right = b.compare("ne", left[0], 0), b.compare("ne", right[0], 0)
        values = zip(left[1:], right[1:], self.rule.combine(b, left[1:], right[1:]), strict=True)
        return [
            b.either(left[0], right[0]),
            *(b.select(has_right, b.select(has_left, both, y), x) for x, y, both in values),
        ]

    def _halve(self, b: Builder, nodes: Elements, first: Index, count: int, stride: int = 1) -> None:
        """Leaves in the first of `count` nodes, `stride` apart, the result of them all."""
        half = b.local(INDEX, count // 2)
        with b.while_(lambda: b.compare("ne", b.load(half), 0)):
            distance = b.load(half)
            with b.loop(0, distance, independent=True) as k:
                left = b.add(first, b.mul(k, stride))
                nodes.store(
                    b, self.join(b, nodes.load(b, left), nodes.load(b, b.add(left, b.mul(distance, stride)))), left
                )
            b.store(b.div(distance, 2), half)

    def _from_items(self, blocks: int) -> Elements:
        sweeper, workers = self.sweeper, min(self.sweeper.workers, blocks)
        results, rows = self._level(blocks), self._allocate(workers * BLOCK)
        with self.planner.kernel("tree", ((0, workers),), workers) as (b, (worker,)):
            row = b.mul(worker, BLOCK)
            with b.loop(
                *self.planner.share(b, worker, workers, b.div(b.add(sweeper.end(b), BLOCK - 1), BLOCK))
            ) as block:
                begin = b.mul(block, BLOCK)
                with b.loop(row, b.add(row, BLOCK), independent=True) as position:
                    rows.arrays[0].store(b, 0, position)
                visitors = [_Leaf(self, rows, b.sub(row, begin))]
                with sweeper.items(b, begin, b.min(b.add(begin, BLOCK), sweeper.end(b))) as item:
                    sweeper.visit(b, item, sweeper.slice(visitors), visitors)
                self._halve(b, rows, row, BLOCK)
                results.store(b, rows.load(b, row), block)
        return results

    def _from_items_on_gpu(self, blocks: int) -> Elements:
        leaves = self._level(blocks * BLOCK)
        self.sweeper.sweep("leaves", [_Leaf(self, leaves, 0)])
        return self._next_level(leaves, blocks)

    def _next_level(self, nodes: Elements, blocks: int) -> Elements:
        """On a GPU, halves of 32 or more keep to one lane of a warp, so the lanes read side by side."""
        results, lanes = self._level(blocks), WARP if self.sweeper.on_gpu else BLOCK
        if self.sweeper.on_gpu:
            with self.planner.each("lanes", blocks * WARP) as (b, thread):
                self._halve(
                    b, nodes, b.add(b.mul(b.div(thread, WARP), BLOCK), b.rem(thread, WARP)), BLOCK // WARP, WARP
                )
        with self.planner.each("blocks", blocks, cost=BLOCK) as (b, block):
            self._halve(b, nodes, b.mul(block, BLOCK), lanes)
            results.store(b, nodes.load(b, b.mul(block, BLOCK)), block)
        return results


class _Leaf(Visitor):
    """An item folds its own writes into one node."""

    needs_sites = False

    def __init__(self, tree: Tree, nodes: Elements, shift: Index) -> None:
        super().__init__(tree.sweeper, tree.port)
        self.tree, self.nodes, self.shift = tree, nodes, shift

    def begin_item(self, b: Builder, item: Site) -> None:
        self.node = [b.local(value_type(array.dtype), 0) for array in self.nodes.arrays]

    def write(self, b: Builder, item: Site, write: Write) -> None:
        leaf = [b.constant(1, value_type(I32)), *write.values]
        for value, variable in zip(self.tree.join(b, [*map(b.load, self.node)], leaf), self.node, strict=True):
            b.store(value, variable)

    def end_item(self, b: Builder, item: Site) -> None:
        self.nodes.store(b, [*map(b.load, self.node)], b.add(item.flat(b), self.shift))
