"""What spans several stages: tiles across stencils and rounds, and buffers that take turns or rotate."""

import dataclasses
import itertools

from xdsl.dialects.builtin import ModuleOp

from localmath.dialects import law
from localmath.dialects.law import Options, decide, pin_of, schedule_of
from localmath.passes.analysis.dependencies import sequences, steps_of
from localmath.passes.analysis.sites import volume
from localmath.passes.schedule import blocks, rotations, tiles
from localmath.passes.schedule.choice import ASKED_FOR
from localmath.passes.schedule.strategies import allows
from localmath.sizes import typical

LARGEST_DOUBLED = 6000
"""Ops in a repeat whose code is written twice, once for each way round of its buffers."""
_USUAL_TILE = 64


def choose(module: ModuleOp, options: Options) -> None:
    for parent in sequences(module):
        doubles = isinstance(parent, law.RepeatOp) and sum(1 for _ in parent.walk()) <= LARGEST_DOUBLED
        if not (isinstance(parent, law.RepeatOp) and doubles and _tile_in_time(parent, options)):
            _tile_producers(steps_of(parent), options)
        for stage in (step for step in steps_of(parent) if isinstance(step, law.StageOp)):
            for port in law.ports_of(stage):
                _alternate(port, options, doubles)
        if isinstance(parent, law.RepeatOp):
            rotations.choose(parent, options)


def _tile_in_time(repeat: law.RepeatOp, options: Options) -> bool:
    if repeat.rounds in (0, 1) or tiles.obstacle(steps_of(repeat), options, repeat):
        return False
    run = tiles.Run(law.stages_in(repeat), repeats=True)
    if tiling := _tiling(run, repeat.rounds, options):
        reason = "the fields exceed the cache, so each tile takes several rounds while it is there"
        reason = "each tile takes several rounds in a block's shared memory" if options.on_gpu else reason
        decide(repeat, tile=tiling.extents, rounds_per_tile=tiling.rounds, reason=reason if tiling.cost else ASKED_FOR)
        _share_tiles(run, tiles.in_time(tiling.rounds), options)
    return tiling is not None


def _tile_producers(steps: list[law.Step], options: Options) -> None:
    for tileable, group in itertools.groupby([] if options.on_gpu else steps, tiles.is_tileable):
        for run in tiles.producer_runs([step for step in group if tileable and isinstance(step, law.StageOp)]):
            if tiling := _tiling(run, 1, options):
                decide(run.stages[0], tiled_stages=len(run.stages), tile=tiling.extents)
                _share_tiles(run, tiles.WITH_PRODUCERS, options)


def _tiling(run: tiles.Run, rounds: int | None, options: Options) -> tiles.Tiling | None:
    """The cost model fills in what no stage of the run has pinned."""
    pins = [pin_of(stage) for stage in run.stages]
    if any(pin.tile == () for pin in pins) or any(pin_of(port).alternates for port in run.ports):
        return None
    extents = next((pin.tile for pin in pins if pin.tile), None)
    depth = next((pin.rounds_per_tile for pin in pins if pin.rounds_per_tile is not None), None)
    best_tiling = blocks.best_tiling if options.on_gpu else tiles.best_tiling
    best = best_tiling(run, rounds, options)
    if extents is None and depth is None:
        return best
    best = best or best_tiling(run, rounds, dataclasses.replace(options, tile=_USUAL_TILE))
    return best and tiles.Tiling(best.rounds if depth is None else depth, extents or best.extents, 0.0)


def _share_tiles(run: tiles.Run, how: str, options: Options) -> None:
    workers = next((count for stage in run.stages if (count := pin_of(stage).workers)), options.threads)
    for stage in run.stages:
        decide(stage, tiled=how, workers=workers, rotates=stage in run.rotating and not options.on_gpu)


def _alternate(port: law.Port, options: Options, is_cheap: bool) -> None:
    """A stencil that replaces its own field takes turns between two buffers, rather than copying a snapshot."""
    stage, name, pinned = law.stage_of(port), port.store.label.data, pin_of(port).alternates
    schedule = schedule_of(stage)
    pays = is_cheap and name in schedule.snapshot and not schedule.tiled
    pays = pays and 2 * typical(volume(stage.box)) > typical(port.store.size)
    if pays and allows(port, options, "alternates") if pinned is None else pinned:
        decide(stage, snapshot=tuple(other for other in schedule.snapshot if other != name))
        decide(port, alternates=True)
