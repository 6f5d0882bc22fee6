"""fold-by-tree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from localmath.dialects.plan import GROUP, ExchangeOp
from localmath.dialects.plan import TREE_BLOCK as BLOCK
from localmath.passes.analysis.sites import is_whole
from localmath.passes.emit.builder import Builder, Index, erase
from localmath.passes.emit.folds import Fold
from localmath.passes.emit.memory import I32, Array, Elements, Site
from localmath.passes.emit.slices import Slice
from localmath.passes.emit.steps import Steps, share
from localmath.passes.folds.family import Feed, FoldPass
from localmath.sizes import (
    greatest,
    most_items,
    same,
)


@dataclass(frozen=True)
class FoldByTree(FoldPass):
    """Folds into one site in the tree order: blocks of 1,024 items combine by halves, level after level."""

    name = "fold-by-tree"

    def lower(self, fold: Fold, opening: Steps, closing: Steps) -> None:
        feed = Feed(opening.plan, fold, beside=(memref.StoreOp,))
        with opening.plan.before(feed.op) as steps:
            root = _Tree(feed, steps).root()
        erase(feed.op)
        fold.sow(closing)
        with closing.serial("root") as b:
            node = root.load(b, 0)
            with b.when(None if fold.facts.kinds else b.compare("ne", node[0], 0)):
                fold.into(b, Site(fold.writes.shape, fold.facts.root), node[-len(fold.dtypes) :])


def _blocks(entries: int) -> int:
    return greatest(1, -(-entries // BLOCK))


class _Tree:
    """A node is the scalars of its value. Unless the fold has an identity, a flag first says whether it is present."""

    def __init__(self, feed: Feed, steps: Steps) -> None:
        self.feed, self.fold, self.steps = feed, feed.fold, steps
        self.flags = [] if self.fold.facts.kinds else [I32]

    def root(self) -> Elements:
        blocks = _blocks(self.feed.size)
        nodes = self._by_groups(blocks, self._fetch_leaf) if self.steps.options.on_gpu else self._from_items(blocks)
        most = _blocks(most_items(self.feed.size))  # a level over one node leaves it as it is
        while most > 1:
            blocks, most = _blocks(blocks), _blocks(most)
            nodes = self._next_level(nodes, blocks)
        return nodes

    def _allocate(self, entries: int) -> Elements:
        return Elements(tuple(self.steps.array("nodes", dtype, entries) for dtype in (*self.flags, *self.fold.dtypes)))

    def _level(self, entries: int) -> Elements:
        """Whole blocks of absent nodes."""
        nodes = self._allocate(1 if same(entries, 1) else _blocks(entries) * BLOCK)
        self.steps.fill("clear", self._marks(nodes), self._absence)
        return nodes

    def _marks(self, nodes: Elements) -> Elements:
        """What holds a node's `_absence`."""
        return Elements(nodes.arrays[:1]) if self.flags else nodes

    def _absence(self, b: Builder) -> Sequence[Index]:
        return [0] if self.flags else self.fold.identity(b)

    def _join(self, b: Builder, left: Sequence[SSAValue], right: Sequence[SSAValue]) -> list[SSAValue]:
        if not self.flags:
            return self.fold.combine(b, left, right)
        has_left, has_right = b.compare("ne", left[0], 0), b.compare("ne", right[0], 0)
        values = zip(left[1:], right[1:], self.fold.combine(b, left[1:], right[1:]), strict=True)
        joined = [b.select(has_right, b.select(has_left, both, y), x) for x, y, both in values]
        return [b.either(left[0], right[0]), *joined]

    def _absent(self, b: Builder) -> list[SSAValue]:
        """A node in locals."""
        if not self.flags:
            return b.variables(self.fold.identity(b))
        return [b.local(type_, 0) for type_ in (i32, *self.fold.cells.types)]

    def _absorb(self, b: Builder, node: Sequence[SSAValue], right: Sequence[SSAValue]) -> None:
        b.assign(node, self._join(b, b.held(node), right))

    def _leaf(self, b: Builder, item: Site, node: Sequence[SSAValue]) -> None:
        """An item folds its own emits into one node, and makes its stores."""

        def absorb(_: Operation, values: list[SSAValue]) -> None:
            self._absorb(b, node, [*(b.constant(1, i32) for _ in self.flags), *values])

        feed = self.feed
        Slice(feed.body, feed.effects, {op: op.values for op in feed.writes}).copy(b, item.coordinates(b), absorb)

    def _halve(self, b: Builder, nodes: Elements, first: Index) -> None:
        """Leaves in the first node of a block the result of them all."""
        with b.halvings(BLOCK) as distance, b.loop(0, distance, independent=True) as k:
            left = b.add(first, k)
            nodes.store(b, self._join(b, nodes.load(b, left), nodes.load(b, b.add(left, distance))), left)

    def _from_items(self, blocks: int) -> Elements:
        feed, workers = self.feed, min(self.feed.workers, most_items(blocks))
        results = self._level(blocks)
        with self.steps.kernel("tree", workers) as (b, worker):
            row = Elements(tuple(Array.on_stack(b, dtype, BLOCK) for dtype in (*self.flags, *self.fold.dtypes)))
            with b.loop(*share(b, worker, workers, b.div(b.add(feed.end(b), BLOCK - 1), BLOCK))) as block:
                begin = b.mul(block, BLOCK)
                is_short = (
                    b.compare("sgt", b.add(begin, BLOCK), feed.end(b)) if is_whole(feed.box, feed.shape) else None
                )
                with b.when(is_short), b.loop(0, BLOCK, independent=True) as position:
                    self._marks(row).store(b, self._absence(b), position)
                with feed.sweep(b, begin, b.min(b.add(begin, BLOCK), feed.end(b))) as item:
                    self._leaf(b, item, node := self._absent(b))
                    row.store(b, b.held(node), b.sub(item.flat(b), begin))
                self._halve(b, row, 0)
                results.store(b, row.load(b, 0), block)
        return results

    def _fetch_leaf(self, b: Builder, flat: Index, node: Sequence[SSAValue]) -> None:
        item = Site(self.feed.shape, (flat,))
        with b.when(b.below(flat, self.feed.size)), b.when(self.feed.contains(b, item)):
            self._leaf(b, item, node)

    def _next_level(self, nodes: Elements, blocks: int) -> Elements:
        if self.steps.options.on_gpu:

            def fetch(b: Builder, flat: Index, node: Sequence[SSAValue]) -> None:
                with b.when(b.below(flat, nodes.size)):
                    b.assign(node, nodes.load(b, flat))

            return self._by_groups(blocks, fetch)
        results = self._level(blocks)
        with self.steps.each("blocks", blocks, cost=BLOCK) as (b, block):
            self._halve(b, nodes, b.mul(block, BLOCK))
            results.store(b, nodes.load(b, b.mul(block, BLOCK)), block)
        return results

    def _by_groups(self, blocks: int, fetch: Callable[[Builder, Index, Sequence[SSAValue]], None]) -> Elements:
        """A group of GPU threads has each block. A thread takes the first two halvings by itself, over four nodes."""
        results = self._allocate(blocks)
        with self.steps.kernel("tree", blocks * GROUP) as (b, point):
            block, thread, total = b.div(point, GROUP), b.rem(point, GROUP), self._absent(b)
            first = b.add(b.mul(block, BLOCK), thread)
            with b.loop(0, BLOCK // 2, step=GROUP) as quarter:
                pair = self._absent(b)
                with b.loop(0, BLOCK, step=BLOCK // 2) as half:
                    fetch(b, b.add(first, b.add(quarter, half)), node := self._absent(b))
                    self._absorb(b, pair, b.held(node))
                self._absorb(b, total, b.held(pair))
            with b.halvings(GROUP) as distance:
                further = b.variables(b.held(total))
                for variable in further:
                    b.insert(ExchangeOp(variable, distance))
                self._absorb(b, total, b.held(further))
            with b.when(b.compare("eq", thread, 0)):
                results.store(b, b.held(total), block)
        return results
