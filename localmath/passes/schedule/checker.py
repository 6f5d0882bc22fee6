"""Refuses a schedule that could give other bits, and derives again all that only follows from its choices."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from localmath.diagnostics import LocalMathError
from localmath.dialects import law
from localmath.dialects.attributes import to_plain
from localmath.dialects.law import Options, decide, pin_of, schedule_of
from localmath.dialects.law.schedules import WIDEST_TILE, Pin, recorded
from localmath.dialects.locations import error_at
from localmath.dialects.plan import VECTOR
from localmath.passes.analysis.dependencies import sequences, steps_of
from localmath.passes.schedule import blocks, choice, dependencies, layouts, rotations, tiles, walks
from localmath.passes.schedule.description import describe
from localmath.passes.schedule.strategies import REFINEMENTS, STRATEGIES, WITH_COPIES, allows, obstacle, snapshots
from localmath.sizes import (
    same,
)

_HOLDERS = {
    "schedule": (law.StageOp, law.Port, law.RepeatOp),
    "layout": (law.Store,),
    "pin": (law.StageOp, law.Port, law.Store),
    "plan.options": (ModuleOp,),
}
_PINS = {law.StageOp: Pin.OF_STAGE, law.Port: Pin.OF_PORT, law.Store: Pin.OF_STORE}


def check(module: ModuleOp) -> None:
    """The footprints must be fresh."""
    options = Options.of(module)
    options.validate(module)
    _check_places(module)
    dependencies.record(module)
    for store in module.ops:
        if isinstance(store, law.Store):
            _check_layout(store, options)
    for stage in law.stages_in(module):
        _check_stage(stage, options)
    for parent in sequences(module):
        _check_tiles(parent, options)
    for stage in law.stages_in(module):
        if schedule_of(stage).rotates and not schedule_of(stage).tiled and (lack := rotations.obstacle(stage)):
            raise _refusal(stage, f"this stage cannot have `rotates` unless {lack}", hint="remove `rotates`")
    for op in module.walk():
        if "pin" in op.attributes:
            _check_pin(op)


def _refusal(op: Operation, message: str, **details: Any) -> LocalMathError:
    return error_at(op, "invalid_schedule", message, **details)


def _check_places(module: ModuleOp) -> None:
    for op in module.walk():
        for name in _HOLDERS.keys() & op.attributes.keys():
            if not isinstance(op, _HOLDERS[name]):
                raise _refusal(op, f"{op.name} takes no `{name}`", hint="remove it")


def _check_layout(store: law.Store, options: Options) -> None:
    """Binding may since have given a borrowed field to the plan, or taken the storage of one that nothing uses."""
    chosen = recorded(store, "layout", law.LayoutAttr)
    if chosen is None or chosen.kind == "borrowed" or store.handle.first_use is None:
        store.attributes["layout"] = law.LayoutAttr(layouts.choose(store, options))
    elif layouts.is_borrowed(store) and not same(
        layouts.strides_of(store, chosen.kind), layouts.layout_of(store).strides
    ):
        message = f"{store.label.data!r} is borrowed, so its array decides its layout"
        raise _refusal(store, message, hint="remove the `layout`, or bind the field with `lm.allocate`")


def check_strategy(port: law.Port, name: str, options: Options) -> None:
    reason = obstacle(port, name, options) if name in STRATEGIES else None
    if reason or name not in STRATEGIES:
        message = f"`{name}` cannot write {port.store.label.data!r} unless {reason}" if reason else "unknown strategy"
        allowed = [other for other in STRATEGIES if allows(port, options, other)]
        hint = f"use another, such as `{difflib.get_close_matches(name, allowed, 1, cutoff=0)[0]}`"
        raise _refusal(port, message, expected=", ".join(allowed), actual=name, hint=hint)


def _check_otherwise(port: law.Port, name: str, otherwise: str, options: Options) -> None:
    check_strategy(port, otherwise, options)
    if name not in WITH_COPIES or otherwise == "winners" or not STRATEGIES[otherwise].form.startswith("fold by key"):
        message = f"`{otherwise}` cannot stand in for `{name}`: only a fold by key can, for one that makes copies"
        raise _refusal(port, message, hint="remove `otherwise`")


def _check_stage(stage: law.StageOp, options: Options) -> None:
    ports, workers = law.ports_of(stage), schedule_of(stage).workers
    if not 1 <= workers <= options.threads:
        hint = "a stage has at most the law's `threads`, and at least one"
        raise _refusal(stage, "`workers` is out of range", expected=f"1..{options.threads}", actual=workers, hint=hint)
    for port in ports:
        best, reason = choice.best_strategy(port, options, workers)
        name = schedule_of(port).strategy or best
        check_strategy(port, name, options)
        if otherwise := schedule_of(port).otherwise:
            _check_otherwise(port, name, otherwise, options)
        batches = schedule_of(port).batches or name == "winners"
        decide(port, strategy=name, reason=reason if name == best else choice.ASKED_FOR, batches=batches)
    for port in ports:
        for name in REFINEMENTS:
            if getattr(schedule_of(port), name) and (lack := obstacle(port, name, options)):
                message = f"the writes to {port.store.label.data!r} cannot have `{name}` unless {lack}"
                raise _refusal(port, message, hint=f"remove `{name}`")
    decide(stage, tiled="")
    walks.choose(stage, options)
    _derive_snapshot(stage)


def _derive_snapshot(stage: law.StageOp) -> None:
    alternating = [port.store for port in law.ports_of(stage) if schedule_of(port).alternates]
    decide(stage, snapshot=tuple(store.label.data for store in snapshots(stage) if store not in alternating))


def _check_tiles(parent: ModuleOp | law.RepeatOp, options: Options) -> None:
    if isinstance(parent, law.RepeatOp):
        _check_repeat(parent, options)
    for stage in (step for step in steps_of(parent) if isinstance(step, law.StageOp)):
        schedule = schedule_of(stage)
        if not schedule.tile and not schedule.tiled_stages:
            continue
        if schedule.tiled:
            raise _refusal(stage, "this stage is already tiled with others", hint="remove `tile` and `tiled_stages`")
        steps = [step for _, step in zip(range(schedule.tiled_stages), _steps_from(stage), strict=False)]
        if not schedule.tile or not 2 <= len(steps) == schedule.tiled_stages:
            hint = "give both to the first of two or more consecutive stages; to tile in time, give the repeat a `tile`"
            raise _refusal(stage, "`tile` and `tiled_stages` do not describe a run of stages", hint=hint)
        _check_run(stage, steps, options, tiles.WITH_PRODUCERS)


def _steps_from(op: Operation | None) -> Iterator[law.Step]:
    while isinstance(op, law.Step):
        yield op
        op = op.next_op


def _check_repeat(repeat: law.RepeatOp, options: Options) -> None:
    depth = schedule_of(repeat).rounds_per_tile
    if not schedule_of(repeat).tile:
        decide(repeat, rounds_per_tile=1, reason="")
        if depth != 1:
            raise _refusal(repeat, "`rounds_per_tile` has no `tile`", hint="give both, or neither")
    elif 1 <= depth <= tiles.MOST_ROUNDS:
        _check_run(repeat, steps_of(repeat), options, tiles.in_time(depth))
    else:
        raise _refusal(repeat, "`rounds_per_tile` is out of range", expected=f"1..{tiles.MOST_ROUNDS}", actual=depth)


def _check_run(holder: law.StageOp | law.RepeatOp, steps: list[law.Step], options: Options, how: str) -> None:
    stages = [step for step in steps if isinstance(step, law.StageOp)]
    for stage in stages:  # a tile takes turns between planes of its own
        for port in law.ports_of(stage):
            decide(port, alternates=False)
        _derive_snapshot(stage)
        decide(stage, tiled=how)
    if lack := tiles.obstacle(steps, options, holder if isinstance(holder, law.RepeatOp) else None):
        raise _refusal(holder, f"this cannot be tiled unless {lack}", hint="remove the `tile`")
    run = tiles.Run(stages, repeats=isinstance(holder, law.RepeatOp))
    for stage in stages:
        decide(stage, rotates=stage in run.rotating and not options.on_gpu)
    tile = schedule_of(holder).tile
    *outer, last = (n if isinstance(n, int) else WIDEST_TILE for n in stages[0].domain.shape)
    widest = (*outer, -(-last // VECTOR) * VECTOR)
    is_within = len(tile) == len(widest) and all(1 <= a <= b for a, b in zip(tile, widest, strict=True))
    rounds = schedule_of(holder).rounds_per_tile if isinstance(holder, law.RepeatOp) else 1
    if is_within and options.on_gpu and not blocks.fits(run, tile, rounds, options):
        hint = "make it smaller, or give it fewer rounds"
        raise _refusal(holder, "this `tile` and its margins are too much for a block", actual=list(tile), hint=hint)
    if not is_within or (tile[-1] % VECTOR and not options.on_gpu):
        hint = f"give each axis an extent of at least 1, and on a CPU the last a multiple of {VECTOR}"
        expected = f"at most {list(widest)}"
        raise _refusal(holder, "this `tile` does not fit the space", expected=expected, actual=list(tile), hint=hint)


def _check_pin(op: Operation) -> None:
    actual: dict[str, Any]
    if isinstance(op, law.StageOp):
        schedule = schedule_of(op)
        actual = {"tile": [], "fuse": bool(schedule.fused), **describe(op)["schedule"]}
    elif isinstance(op, law.Port):
        actual = vars(schedule_of(op))
    else:
        actual = {"layout": recorded(op, "layout", law.LayoutAttr).kind}
    known = next(keys for kind, keys in _PINS.items() if isinstance(op, kind))
    for key, wanted in to_plain(pin_of(op)).items():
        if key not in known:
            raise _refusal(op, f"{op.name} has no `{key}` to pin", expected=", ".join(known))
        if wanted != actual.get(key):
            untiled = key in ("tile", "rounds_per_tile") and not actual.get(key)
            hint = "only stencils are tiled, in a repeat or with their temporaries" if untiled else "remove the pin"
            raise _refusal(op, f"the pin of `{key}` cannot be kept", expected=wanted, actual=actual.get(key), hint=hint)
