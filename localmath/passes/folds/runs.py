"""For a GPU: entries are partitioned stably by site, and warps fold them in order, 32 at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, SSAValue

from localmath.dialects import plan
from localmath.dialects.plan import WARP
from localmath.dialects.scalars import value_type, width
from localmath.passes.emit import warps
from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.keys import bits_for
from localmath.passes.emit.memory import U32, U64, Elements
from localmath.passes.emit.steps import Steps
from localmath.sizes import most_items

Read = Callable[[Builder, SSAValue], Sequence[SSAValue]]
"""An entry's values, from the word that it carries."""
Combine = Callable[[Builder, Sequence[SSAValue], Sequence[SSAValue]], Sequence[Index]]

ENTRY_BYTES = 16
"""A key and a word, and the sort's spares for them."""
_SORTED_BITS = 16
"""Two passes of the sort, which leave many more buckets than a GPU has warps."""
_NEIGHBOUR_BITS = 5
_STRETCH = 256
"""A warp folds the buckets that begin among this many entries."""


class Runs:
    """A key is a site with its bits rotated, and its low bits are its bucket. No key is all ones.

    Where there are more sites than buckets, neighbours share a bucket, so that a warp's cells share cache lines.
    """

    def __init__(self, steps: Steps, sites: int, capacity: int, kept: bool = False) -> None:
        self.sites, self.capacity, self.bits = sites, capacity, min(bits_for(most_items(sites)), _SORTED_BITS)
        self.keys = steps.array("keys", U32 if most_items(sites) <= 2**31 else U64, capacity, kept=kept)
        self.carried, self.count = steps.array("carried", U32, capacity, kept=kept), steps.word()
        self.is_kept = kept

    def put(self, b: Builder, position: Index, site: Index, carried: Index) -> None:
        word = b.convert(site, value_type(self.keys.dtype))
        self.keys.store(b, self._rotated(b, word, arith.ShRUIOp, arith.ShLIOp), position)
        self.carried.store(b, carried, position)

    def sort(self, steps: Steps) -> None:
        self.keys, self.carried = steps.sort(self.keys, self.carried, self.count, self.bits, self.is_kept)

    def _rotated(self, b: Builder, word: SSAValue, towards: Callable, back: Callable) -> SSAValue:
        distance: Index = 0
        for limit in (2 ** (_SORTED_BITS + k) for k in range(_NEIGHBOUR_BITS)):
            distance = b.add(distance, b.min(b.max(self.sites - limit, 0), 1))
        if isinstance(distance, int) and not distance:
            return word
        distance = b.convert(distance, word.type)
        around = b.binary(back, b.binary(back, word, 1), b.sub(width(word.type) - 1, distance))
        return b.either(b.binary(towards, word, distance), around)

    def _bucket(self, b: Builder, key: SSAValue) -> SSAValue:
        return b.binary(arith.AndIOp, b.convert(key, i32), 2**self.bits - 1)

    def fold(self, steps: Steps, name: str, cells: Elements, read: Read, combine: Combine) -> None:
        stretch = min(_STRETCH, WARP * steps.options.chunk)
        with steps.kernel(name, (self.capacity + stretch - 1) // stretch * WARP) as (b, point):
            first, count = b.mul(b.div(point, WARP), stretch), steps.get(b, self.count)
            with b.when(b.compare("slt", first, count)):
                ends = b.max(b.sub(first, 1), 0), b.sub(b.min(b.add(first, stretch), count), 1)
                low, high = (self._bucket(b, self.keys.load(b, position)) for position in ends)
                low = b.select(b.compare("eq", first, 0), -1, low)
                with b.when(b.compare("slt", low, high)):
                    warp = _Warp(b, warps.lane_of(b, point), cells, combine, value_type(self.keys.dtype))
                    self._fold_buckets(warp, b.add(first, b.rem(point, WARP)), count, (low, high), read)

    def _fold_buckets(self, warp: _Warp, first: Index, count: Index, span: Sequence[SSAValue], read: Read) -> None:
        """Those above the span's first, up to its second. The next entries are on their way while some are folded."""
        b, (low, high) = warp.b, span

        def fetch(position: Index) -> list[SSAValue]:
            return [array.load(b, b.min(position, b.sub(count, 1))) for array in (self.keys, self.carried)]

        def is_reached() -> SSAValue:
            return b.all(b.below(b.load(position), count), b.compare("sle", self._bucket(b, b.load(ahead[0])), high))

        position, ahead = b.local(plan.INDEX, first), b.variables(fetch(first))
        with b.while_(lambda: warps.in_any_lane(b, is_reached())):
            key, carried = b.held(ahead)
            is_own = b.all(is_reached(), b.compare("sgt", self._bucket(b, key), low))
            b.assign(ahead, fetch(b.add(b.advance(position, WARP), WARP)))
            site = b.index(self._rotated(b, key, arith.ShLIOp, arith.ShRUIOp), signed=False)
            warp.take(is_own, key, site, read(b, carried))


class _Warp:
    """The first lane with each key folds the values of them all. It keeps the total, in case it is first again."""

    def __init__(self, b: Builder, lane: SSAValue, cells: Elements, combine: Combine, key_type: Attribute) -> None:
        self.b, self.lane, self.cells, self.combine = b, lane, cells, combine
        self.key, self.total = b.local(key_type, -1), [b.local(type_, 0) for type_ in cells.types]

    def take(self, is_own: SSAValue, key: SSAValue, site: Index, values: Sequence[SSAValue]) -> None:
        b = self.b
        peers = warps.peers(b, b.select(is_own, key, -1))
        leads = b.all(is_own, b.compare("eq", warps.lowest_lane(b, peers), self.lane))
        with b.when(b.all(leads, b.compare("ne", key, b.load(self.key)))):
            b.assign(self.total, self.cells.load(b, site))
        b.store(b.select(leads, key, -1), self.key)

        def add(lane: Index, is_wanted: SSAValue) -> None:
            taken = warps.shuffle(b, values, lane)
            with b.when(is_wanted):
                b.assign(self.total, self.combine(b, b.held(self.total), taken))

        def all_in_turn() -> list[Index]:
            with b.loop(0, WARP) as lane:
                add(lane, leads)
            return []

        def peers_in_turn() -> list[Index]:
            left = b.local(i32, b.select(leads, peers, 0))
            with b.while_(lambda: warps.in_any_lane(b, b.compare("ne", b.load(left), 0))):
                lanes = b.load(left)
                add(warps.lowest_lane(b, lanes), b.compare("ne", lanes, 0))
                b.store(b.binary(arith.AndIOp, lanes, b.sub(lanes, 1)), left)
            return []

        b.branch(b.compare("eq", peers, -1), all_in_turn, peers_in_turn)
        with b.when(leads):
            self.cells.store(b, b.held(self.total), site)
        b.insert(plan.CollectiveOp("sync_warp"))  # another lane may be next to load that cell
