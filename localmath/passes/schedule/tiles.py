"""Runs of stencil stages that are worth doing tile by tile, for several rounds at a time if they repeat."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from localmath.dialects import law
from localmath.dialects.law import Options, schedule_of
from localmath.dialects.plan import VECTOR
from localmath.passes.analysis import topology
from localmath.passes.analysis.dependencies import can_fail
from localmath.passes.analysis.rotations import rotation_of
from localmath.passes.analysis.sites import StaticSite, meets_shifted, own_site
from localmath.passes.analysis.usage import is_temporary, usage
from localmath.passes.analysis.writes import private_site
from localmath.passes.schedule.strategies import assigns_every_item, cost
from localmath.sizes import (
    same,
    typical_shape,
)

MOST_ROUNDS = 32
_SMALLEST_TILE = 4096
_ROW_COST = 128
"""Starting a row, in points."""
_NEAR = 0.8
"""The cost of a point, if the rows that a stage takes in one turn stay in the first-level cache."""
_NEAR_BYTES = 24_000
"""The part of the first-level cache that rows can count on."""
BYTE_COST = 10
"""Moving a byte to or from memory, in scalar operations of a vectorised loop."""
WITH_PRODUCERS = "with its producers, whose temporaries stay in the cache"


def in_time(rounds: int) -> str:
    return f"in time, {rounds} rounds at once"


def obstacle(steps: Sequence[law.Step], options: Options, repeat: law.RepeatOp | None = None) -> str | None:
    """The first thing that tiling needs and some steps lack. `repeat` holds them, if a tile takes several rounds."""
    if options.on_gpu and not repeat:
        return "the target is cpu"
    if repeat and repeat.until:
        return "the repeat has no `until`"
    stages = [step for step in steps if isinstance(step, law.StageOp)]
    if not steps or not all(is_tileable(step, options.on_gpu) for step in steps):
        return "each step is a stage that cannot fail, reads no table, and assigns every item's own element directly"
    run = Run(stages, repeats=repeat is not None)
    if options.on_gpu and (len(run.shape) > 2 or any(map(_has_loop_or_array, stages))):
        return "the target is cpu, or the space has up to two axes and the stages have no loop or local array"
    if not run.is_valid:
        return "the stages share one space, and read what they write only at fixed offsets"
    return "all that passes between the stages is a temporary of theirs alone" if run.carried and not repeat else None


def _has_loop_or_array(stage: law.StageOp) -> bool:
    return any(isinstance(op, law.LoopOp) or (isinstance(op, law.ArrayOp) and op.values is None) for op in stage.walk())


def _keeps_to_own_element(port: law.Port) -> bool:
    """Whether all that it changes is each item's own element, from what that held."""
    stage = law.stage_of(port)
    is_plain = isinstance(port, law.UniqueOp | law.ReduceOp) and port.blank is None and not port.part
    runs_all = stage.runs_every_item and stage.gate is None and not stage.is_stepped
    return is_plain and runs_all and schedule_of(port).strategy == "direct" and private_site(port) == own_site(stage)


def _reads_of(stage: law.StageOp) -> dict[law.Store, list[StaticSite | None]]:
    """With the elements that it updates, or may leave as they are."""
    reads = {store: [*sites] for store, sites in usage(stage).reads.items()}
    for port in (port for port in law.ports_of(stage) if not assigns_every_item(port)):
        reads.setdefault(port.store, []).append(own_site(stage))
    return reads


def is_tileable(stage: law.Step, may_update: bool = False) -> bool:
    """On a CPU, stages that update an element do better in place, under cpu-skew."""
    if not isinstance(stage, law.StageOp):
        return False
    ports = law.ports_of(stage)
    if not ports or can_fail(stage) or not all(map(_keeps_to_own_element if may_update else assigns_every_item, ports)):
        return False
    used = usage(stage)
    computed = all(topology.stencil(part) and not part.is_stored and not part.fields for part in used.relations)
    return computed and all(isinstance(store, law.FieldOp) for store in used.reads)


class Run:
    """Consecutive stages, and what a tile of them holds."""

    def __init__(self, stages: Sequence[law.StageOp], repeats: bool) -> None:
        self.stages, self.shape, self.repeats = stages, stages[0].domain.shape, repeats
        self.reads = [*map(_reads_of, stages)]
        self.writers: dict[law.Store, list[law.StageOp]] = {}
        self.ports = [port for stage in stages for port in law.ports_of(stage)]
        for port in self.ports:
            self.writers.setdefault(port.store, []).append(law.stage_of(port))
        read = list(dict.fromkeys(store for reads in self.reads for store in reads))
        sites = [site for store in read if self._is_stencil(store) for site in self._sites(store)]
        self.periodic = [any(site.axes[axis].wraps for site in sites) for axis in range(len(self.shape))]
        self.hidden = [store for store in self.writers if is_temporary(store) and self._stays_inside(store)]
        """Temporaries that exist only in tiles."""
        self.carried = [s for s, by in self.writers.items() if s not in self.hidden and (s in read or len(by) > 1)]
        """Fields that are loaded and stored: other tiles still need their old values, so they go to a spare buffer."""
        copies = repeats or any(self.periodic)
        self.copied = [store for store in read if store not in self.writers and copies and self._is_stencil(store)]
        self.fetched = [store for store in read if store not in self.hidden and self._is_stencil(store)]
        self.held = [*self.writers, *self.copied]
        self.is_valid = self._is_valid()

    def _sites(self, store: law.Store) -> list[StaticSite]:
        return [site for reads in self.reads for site in reads.get(store, ()) if site]

    def _is_stencil(self, store: law.Store) -> bool:
        sites = (site for reads in self.reads for site in reads.get(store, ()))
        return same(store.shape, self.shape) and all(site and site.is_stencil for site in sites)

    def _stays_inside(self, store: law.Store) -> bool:
        users = [use.operation for use in store.handle.uses]
        return all(isinstance(op, law.Port | law.ReadOp) and law.stage_of(op) in self.stages for op in users)

    def _is_valid(self) -> bool:
        if not all(same(stage.domain.shape, self.shape) for stage in self.stages) or same(math.prod(self.shape), 0):
            return False
        axes = [axis for axis, wraps in enumerate(self.periodic) if wraps]
        whole_turns = all(same(stage.box[axis], (0, self.shape[axis])) for stage in self.stages for axis in axes)
        if not all(map(self._is_stencil, self.writers)):
            return False
        turning = [store for stage in self.stages for store in self.turns(stage)]
        planes_agree = all(len({writer.box for writer in self.writers[store]}) == 1 for store in turning)
        return whole_turns and planes_agree

    def radius(self, position: int) -> list[int]:
        """How far one stage reads into what the tile holds, along each axis."""
        sites = [site for store, sites in self.reads[position].items() if store in self.held for site in sites if site]
        return [max((abs(site.offsets[axis]) for site in sites), default=0) for axis in range(len(self.shape))]

    @functools.cached_property
    def reach(self) -> list[int]:
        """The same for a whole round."""
        return [sum(steps) for steps in zip(*map(self.radius, range(len(self.stages))), strict=True)]

    @functools.cached_property
    def lag(self) -> int:
        """The rows by which a stage follows the one before: it neither reads a row too soon nor overwrites one."""
        return max(self.radius(position)[0] for position in range(len(self.stages)))

    @property
    def workers(self) -> int:
        return max(schedule_of(stage).workers for stage in self.stages)

    @functools.cached_property
    def rotating(self) -> list[law.StageOp]:
        """Stages that a tile need not run, since their fields can trade its planes."""
        taken, found = {store for stage in self.stages for store in self.turns(stage)}, []
        for rotation in map(rotation_of, self.stages if self.repeats else ()):
            if rotation and rotation.is_pure and taken.isdisjoint(rotation.fields):
                taken.update(rotation.fields)
                found.append(rotation.stage)
        return found if len(found) < len(self.stages) else []

    def ring(self, rounds: int) -> int:
        return (rounds * (len(self.stages) - len(self.rotating)) + 1) * self.lag + 1

    def turns(self, stage: law.StageOp) -> list[law.Store]:
        """The fields that a stage reads around an item and replaces: a tile has two planes for each."""
        reads = self.reads[self.stages.index(stage)]
        return [
            port.store
            for port in law.ports_of(stage)
            if any(
                not site or meets_shifted(stage.box, site.offsets, self.periodic) for site in reads.get(port.store, ())
            )
        ]

    def margins(self, rounds: int) -> list[int]:
        *outer, last = (rounds * reach for reach in self.reach)
        return [*outer, -(-last // VECTOR) * VECTOR]


@dataclass(frozen=True)
class Tiling:
    rounds: int
    extents: tuple[int, ...]
    cost: float


def best_tiling(run: Run, rounds: int | None, options: Options) -> Tiling | None:
    """By a model of one point's cost in one round. None if whole sweeps are as good."""
    if options.tile:
        *outer, last = (min(options.tile, whole) for whole in typical_shape(run.shape))
        depth = max(depth for depth in depths(rounds) if depth <= max(options.tile, min(depths(rounds))))
        return Tiling(depth, (*outer, -(-last // VECTOR) * VECTOR), 0.0)
    size = math.prod(typical_shape(run.shape))
    moved = sum(
        store.dtype.itemsize
        for stage, reads in zip(run.stages, run.reads, strict=True)
        if not rotation_of(stage)
        for store in (*reads, *(port.store for port in law.ports_of(stage)))
    )
    if size * moved <= options.cache // 2:
        return None
    work = sum(cost(stage.body.block) for stage in run.stages if stage not in run.rotating)
    doubled = {store for stage in run.stages for store in run.turns(stage)}
    held = sum(store.dtype.itemsize * (1 + (store in doubled)) for store in run.held)
    loaded = sum(store.dtype.itemsize for store in {store for reads in run.reads for store in reads} - set(run.hidden))
    stored = sum(store.dtype.itemsize for store in run.writers if store not in run.hidden)
    candidates, near = [], min(_NEAR_BYTES, options.own_cache * 3 // 64)
    for budget, slowness in ((options.own_cache, 1.0), (options.cache // (4 * options.threads), 1.2)):
        for depth in depths(rounds):
            margins = run.margins(depth)
            for extents in _extents(run, depth, max(budget // held, _SMALLEST_TILE), options.threads):
                axes = zip(extents, margins, typical_shape(run.shape), run.periodic, strict=True)
                spread = [margin / extent * (wraps or extent < whole) for extent, margin, whole, wraps in axes]
                computed = math.prod(1 + part for part in spread[:-1]) * (1 + 2 * spread[-1] + _ROW_COST / extents[-1])
                traffic = BYTE_COST * (loaded * math.prod(1 + 2 * part for part in spread) + stored)
                turn_bytes = (run.lag + 1) * math.prod(extents[1:]) * held
                pace = slowness * (_NEAR if extents[1:] and turn_bytes <= near else 1)
                candidates.append(Tiling(depth, extents, work * pace * computed + traffic / depth))
    best = min(candidates, key=lambda tiling: tiling.cost, default=None)
    return best if best and best.cost < 0.9 * max(work, BYTE_COST * moved) else None


def depths(rounds: int | None) -> list[int]:
    """An even number of passes ends in the caller's own buffer."""
    if rounds is None:
        return [2, 4, 8]
    evenly = {-(-rounds // passes) for passes in range(2, min(rounds, 64) + 2, 2)}
    return sorted(depth for depth in evenly | {d for d in (2, 4, 8, 12) if 16 * d < rounds} if depth <= MOST_ROUNDS)


def _extents(run: Run, depth: int, points: int, threads: int) -> Iterator[tuple[int, ...]]:
    """Tiles that fit some points with their margins, divide the space evenly, and give every thread as many."""
    shape, margins = typical_shape(run.shape), run.margins(depth)
    for width in (2**power for power in range(5, 18)):
        extents = [-(-_even(shape[-1], min(width, shape[-1])) // VECTOR) * VECTOR]
        room = points // (extents[0] + 2 * margins[-1]) // (run.ring(depth) if len(shape) > 1 else 1)
        for axis in reversed(range(1, len(shape) - 1)):
            side = int(room ** (1 / axis) + 1e-9) - 2 * margins[axis]
            extents.insert(0, _even(shape[axis], max(1, min(side, shape[axis]))))
            room //= extents[0] + 2 * margins[axis]
        tiles = math.prod(-(-whole // extent) for whole, extent in zip(shape[::-1], extents[::-1], strict=False))
        if len(shape) > 1:
            pieces = min(shape[0], 1 if tiles >= 8 * threads else threads // math.gcd(threads, tiles))
            extents.insert(0, -(-shape[0] // pieces))
            tiles *= pieces
        if room >= 1 and tiles >= min(threads, math.prod(shape) // _SMALLEST_TILE):
            yield tuple(extents)


def _even(whole: int, most: int) -> int:
    return -(-whole // -(-whole // most))


def producer_runs(stages: Sequence[law.StageOp]) -> Iterator[Run]:
    """The shortest runs that hold a temporary from its first writer to its last reader."""
    last_use = {store: k for k, stage in enumerate(stages) for store in usage(stage).reads if is_temporary(store)}
    start = end = 0
    for position, stage in enumerate(stages):
        end = max([end, position, *(last_use.get(port.store, 0) for port in law.ports_of(stage))])
        if position == end:
            if end > start and (run := Run(stages[start : end + 1], repeats=False)).is_valid and not run.carried:
                yield run
            start = end + 1
