"""cpu-nest: a slab of each kernel's box for each thread, and loops over it."""

import functools
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineExpr
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from localmath import sizes
from localmath.dialects import plan
from localmath.dialects.facts import fact, set_fact
from localmath.passes.analysis.sites import Box
from localmath.passes.cpu.narrowing import Narrowing
from localmath.passes.cpu.rows import Bound, affine_loop
from localmath.passes.emit.builder import Builder, Index, before, floordiv, move
from localmath.passes.emit.memory import unravel
from localmath.passes.emit.steps import share
from localmath.passes.kernels import is_between, is_on_threads, kernels_of, note_wraps, with_axes


@dataclass(frozen=True)
class CpuNest(ModulePass):
    """Leaves each kernel one point for each of its `plan.workers`, which loops over a slab of the box.

    A sweep becomes loops too. Each innermost loop gets a `plan.row`. Where a point does nothing unless it passes a test
    such as `j > k`, the loops take only those that do.
    """

    name = "cpu-nest"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for kernel in kernels_of(op, self.name, "cpu"):
            for sweep in [inner for inner in kernel.walk() if isinstance(inner, plan.SweepOp)]:
                _sweep_by_rows(sweep)
            if not is_on_threads(kernel):
                _share_out(kernel)


def _share_out(kernel: plan.KernelOp) -> None:
    box, extents = kernel.box, [high - low for low, high in kernel.box]
    workers = max(1, min(fact(kernel, "plan.workers", 1), max(map(sizes.most_items, extents), default=1)))
    independent = kernel.attributes.pop("plan.independent", None)
    set_fact(kernel, "plan.workers", workers if workers > 1 else None)
    note_wraps(kernel)
    b, body = with_axes(kernel, *[workers] * (workers > 1))
    thread = b.block.args
    if not box or sizes.same(box, ((0, workers),)):
        return move(b, body, thread or [0] * len(box))
    split = _axes_to_split(extents, workers) if workers > 1 else []
    if split[:1] in ([], [0]) and (narrowing := Narrowing(body)).limits:
        return _narrowed(b, narrowing, box, workers, independent is not None)
    slabs = _slabs(b, {axis: box[axis] for axis in split}, workers)
    bounds = [slabs.get(axis) or [Bound.of(b, end) for end in ends] for axis, ends in enumerate(box)]
    with ExitStack() as nest:
        loops = [nest.enter_context(affine_loop(b, low, high)) for low, high in bounds]
        move(b, body, [loop.body.block.args[0] for loop in loops])
    shortest = max(sizes.bounds(extents[-1])[0], 0) // (workers if len(box) - 1 in split else 1)
    loops[-1].attributes["plan.row"] = plan.RowAttr(plan.Row(*box[-1], shortest))
    if independent is not None:
        loops[-1].attributes["plan.independent"] = independent


def _narrowed(b: Builder, narrowing: Narrowing, box: Box, workers: int, independent: bool) -> None:
    """The threads share out what is left of the first axis."""
    thread, point = b.block.args, list[Index]()
    with ExitStack() as nest:
        for ends in box:
            low, high = narrowing.ends(b, point, *ends)
            if not point and workers > 1:
                low, high = [b.add(low, end) for end in share(b, thread[0], workers, b.max(b.sub(high, low), 0))]
            point.append(nest.enter_context(b.loop(low, high, independent and len(point) == len(box) - 1)))
        narrowing.settle()
        move(b, narrowing.body, point)
        row = b.block
    assert (loop := row.parent_op()) is not None
    loop.attributes["plan.row"] = plan.RowAttr(plan.Row(*box[-1]))


def _axes_to_split(extents: Sequence[int], workers: int) -> list[int]:
    """The outermost axis that shares out evenly enough, or else the longest. Several, if their sizes must decide."""
    static = {axis: extent for axis, extent in enumerate(extents) if isinstance(extent, int)}
    even = [axis for axis, extent in static.items() if extent % workers == 0 or extent >= 8 * workers][:1]
    others = [axis for axis in range(even[0] if even else len(extents)) if axis not in static]
    return others + even or [extents.index(max(extents))]


def _slabs(b: Builder, ends: Mapping[int, tuple[int, int]], workers: int) -> dict[int, list[Bound]]:
    """A thread's part of each axis that may be split. One of them is, and the others are whole."""
    thread = b.block.args
    match [*ends.items()]:
        case [(axis, (int(low), int(high)))]:
            starts = [floordiv((AffineExpr.symbol(0) + side) * (high - low), workers) + low for side in (0, 1)]
            return {axis: [Bound(start, thread) for start in starts]}
    extents = {axis: sizes.greatest(high - low, 0) for axis, (low, high) in ends.items()}
    slabs, chosen = {}, _best_axis(b, extents, workers) if len(ends) > 1 else None
    for axis, (low, high) in ends.items():
        slab = [b.add(b.div(b.mul(b.add(thread[0], side), extents[axis]), workers), low) for side in (0, 1)]
        if chosen is not None:
            is_split = b.compare("eq", chosen, axis)
            slab = [b.select(is_split, slab[0], low), b.select(is_split, slab[1], high)]
        slabs[axis] = [Bound.of(b, end) for end in slab]
    return slabs


def _best_axis(b: Builder, extents: Mapping[int, int], workers: int) -> Index:
    """The rule of `_axes_to_split`, at run time."""
    enough, merits = 8 * workers, {}
    for axis, extent in extents.items():
        merits[axis] = b.select(b.compare("eq", b.rem(b.value(extent), workers), 0), enough, b.min(extent, enough))
    best, chosen = functools.reduce(b.max, merits.values()), max(extents)  # type: ignore[arg-type]
    for axis in sorted(extents)[-2::-1]:
        chosen = b.select(b.compare("eq", merits[axis], best), axis, chosen)  # type: ignore[assignment]
    return chosen


def _sweep_by_rows(sweep: plan.SweepOp) -> None:
    *shape, columns = sweep.shape
    note_wraps(sweep)
    narrowing = Narrowing(sweep.body.block)
    with before(sweep) as b:
        if not shape:
            _row(b, sweep, narrowing, [], sweep.begin, sweep.end)
        else:
            beyond = sizes.greatest(columns - 1, 0)
            with b.loop(b.div(sweep.begin, columns), b.div(b.add(sweep.end, beyond), columns)) as row:
                outer, start, tests = unravel(b, row, shape), b.mul(row, columns), []
                for axis, (x, ends, n) in enumerate(zip(outer, sweep.box, shape, strict=False)):
                    tests += [] if sizes.same(ends, (0, n)) else [is_between(b, x, *ends)]
                    low, high = narrowing.ends(b, outer[:axis], *ends)
                    tests += [b.compare("sge", x, low)] if isinstance(low, SSAValue) else []
                    tests += [b.compare("slt", x, high)] if isinstance(high, SSAValue) else []
                with b.when(b.all(*tests) if tests else None):
                    _row(b, sweep, narrowing, outer, b.sub(sweep.begin, start), b.sub(sweep.end, start))
    Rewriter.erase_op(sweep)


def _row(
    b: Builder, sweep: plan.SweepOp, narrowing: Narrowing, outer: Sequence[Index], begin: Index, end: Index
) -> None:
    low, high = sweep.box[-1]
    with b.loop(*narrowing.ends(b, outer, b.max(begin, low), b.min(end, high))) as column:
        narrowing.settle()
        move(b, sweep.body.block, [*outer, column])
    assert b.block.last_op
    b.block.last_op.attributes["plan.row"] = plan.RowAttr(plan.Row(low, high))
