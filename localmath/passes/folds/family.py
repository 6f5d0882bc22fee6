"""What the passes that lower folds share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from localmath.dialects import plan
from localmath.passes.emit.builder import Builder, Index, enclosing, erase
from localmath.passes.emit.folds import Fold
from localmath.passes.emit.items import Items
from localmath.passes.emit.memory import Elements, Site
from localmath.passes.emit.slices import Slice, effects_in
from localmath.passes.emit.steps import Plan, Steps
from localmath.passes.lowering import PlanPass


@dataclass(frozen=True)
class FoldPass(PlanPass):
    @abstractmethod
    def lower(self, fold: Fold, opening: Steps, closing: Steps) -> None:
        """For a fold that has emits, which it removes. The steps take the places of the fold and of its commit."""

    def rewrite(self, whole: Plan, found: Sequence[Operation]) -> None:
        for op in found:
            assert isinstance(op, plan.FoldOp)
            commits = [use.operation for use in op.handle.uses if isinstance(use.operation, plan.CommitOp)]
            op.require(len(commits) == 1, "it has one plan.commit")
            with whole.before(op) as opening, whole.before(commits[0]) as closing:
                fold = Fold(op)
                self.lower(fold, opening, closing) if fold.emits else fold.sow(closing)
            erase(commits[0])
            erase(op)


class Feed(Items):
    """The one map that emits to a fold, and has no other effect but those `beside`. Other steps take its place."""

    def __init__(self, whole: Plan, fold: Fold, beside: tuple[type[Operation], ...] = ()) -> None:
        op = enclosing(fold.emits[0], plan.MapOp)
        fold.op.require(op, "its emits stand in a map")
        assert op is not None
        super().__init__(whole, op)
        self.fold, self.writes, self.effects = fold, self.emits(fold.op), effects_in(self.body)
        others = [op for op in self.effects if not isinstance(op, beside)]
        fold.op.require(others == self.writes and len(others) == len(fold.emits), "this method needs a map of its own")

    def apply(self, b: Builder, item: Site, serial: plan.FoldOp) -> None:
        """Evaluates an item, whose emits go to a serial fold."""
        Slice(self.body, self.effects).copy(b, item.coordinates(b), replaced={self.fold.op.handle: serial.handle})

    def fold_range(
        self,
        b: Builder,
        begin: Index,
        end: Index,
        owned: tuple[Index, int] | None = None,
        cells: Elements | None = None,
    ) -> None:
        """In a kernel. Cells other than the fold's own have margins."""
        serial = self.fold.serial(b, cells, owned, margins=cells is not None)
        with self.sweep(b, begin, end) as item:
            self.apply(b, item, serial)
