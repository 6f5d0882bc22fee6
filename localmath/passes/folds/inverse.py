"""For a GPU: each site's list of the slots that hold its emits, and a fold that gathers them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from localmath.dialects import plan
from localmath.dialects.plan import WARP
from localmath.passes.emit import warps
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.folds import Fold
from localmath.passes.emit.memory import I64, U32, Elements
from localmath.passes.emit.steps import Steps
from localmath.passes.folds.runs import Runs

_LONG = 256
"""A list of this many slots has a warp to itself."""


class Inverse:
    """The lists lie one after another in `slots`, which has `capacity` entries, and never more than `most`.

    For each stretch of those, `long` has the site whose long list begins there, or -1.
    """

    def __init__(self, steps: Steps, sites: int, capacity: int, most: int) -> None:
        self.sites, self.stretch = sites, min(_LONG, 4 * steps.options.chunk)
        self.stretches = capacity // self.stretch
        self.slots = steps.array("slots", U32 if most <= 2**32 else I64, capacity, kept=True)
        # The first stays zero, as it must: a scan that is guarded out still stores its total of zero there.
        self.ends = steps.array("ends", I64, sites + 2, kept=True)
        self.long = steps.array("long", I64, self.stretches, kept=True)

    def clear(self, steps: Steps) -> None:
        steps.fill("clear", Elements((self.ends,)), lambda b: [0])
        steps.fill("clear", Elements((self.long,)), lambda b: [-1])

    def end_of(self, b: Builder, site: Index) -> Index:
        """A place in `ends`, and the key by which `extend` knows the site."""
        return b.add(site, 1)

    def tally(self, b: Builder, site: Index) -> None:
        self.ends.update(b, "addi", 1, self.end_of(b, site))

    def open(self, steps: Steps) -> None:
        """After the tallies. Each list is then empty, and ends where it begins."""
        steps.scan(self.ends)
        with steps.each("long", self.sites) as (b, site):
            begin, end = self._list(b, self.end_of(b, site))
            with b.when(b.compare("sge", b.sub(end, begin), self.stretch)):
                self.long.store(b, site, b.div(begin, self.stretch))

    def extend(self, steps: Steps, runs: Runs, slot_of: Callable[[Builder, Index], Index]) -> None:
        def append(b: Builder, end: Sequence[SSAValue], carried: Sequence[SSAValue]) -> list[Index]:
            self.slots.store(b, slot_of(b, b.index(carried[0], signed=False)), b.index(end[0]))
            return [b.add(end[0], 1)]

        runs.fold(steps, "invert", Elements((self.ends,)), lambda b, carried: [carried], append)

    def _list(self, b: Builder, site: Index) -> tuple[Index, Index]:
        return self.ends.load_index(b, site), self.ends.load_index(b, self.end_of(b, site))

    def fold(self, steps: Steps, fold: Fold, staged: Elements) -> None:
        """The long lists come first, so that they start early."""
        in_warps = self.stretches * WARP
        with steps.kernel("fold", in_warps + warps.whole_warps(self.sites)) as (b, point):
            with b.when(b.compare("slt", point, in_warps)):
                site = self.long.load_index(b, b.div(point, WARP))
                with b.when(b.compare("sge", site, 0)):
                    self._by_warp(b, fold, staged, site, b.rem(point, WARP))
            with b.when(b.below(site := b.sub(point, in_warps), self.sites)):
                begin, end = self._list(b, site)
                with b.when(b.below(b.sub(b.sub(end, begin), 1), self.stretch - 1)):
                    total = b.variables(fold.cells.load(b, site))
                    with b.loop(begin, end) as position:
                        values = staged.load(b, self.slots.load_index(b, position))
                        b.assign(total, fold.combine(b, b.held(total), values))
                    fold.cells.store(b, b.held(total), site)

    def _by_warp(self, b: Builder, fold: Fold, staged: Elements, site: Index, lane: Index) -> None:
        """Each lane loads one of 32 values, a turn before they are folded, and its slot a turn before that."""
        begin, end = self._list(b, site)

        def slot(first: Index) -> Index:
            return self.slots.load_index(b, b.min(b.add(first, lane), b.sub(end, 1)))

        total, ahead = b.variables(fold.cells.load(b, site)), b.variables(staged.load(b, slot(begin)))
        following = b.local(plan.INDEX, slot(b.add(begin, WARP)))
        with b.loop(begin, end, step=WARP) as first:
            values, left = b.held(ahead), b.convert(b.min(b.sub(end, first), WARP), i32)
            b.assign([*ahead, following], [*staged.load(b, b.load(following)), slot(b.add(first, 2 * WARP))])
            with b.loop(0, WARP) as turn:
                taken = warps.shuffle(b, values, turn)
                with b.when(b.below(b.convert(turn, i32), left)):
                    b.assign(total, fold.combine(b, b.held(total), taken))
        b.insert(plan.CollectiveOp("sync_warp"))  # every lane has loaded the cell
        with b.when(b.compare("eq", lane, 0)):
            fold.cells.store(b, b.held(total), site)
