"""Builds the steps of a plan: maps, serial kernels, scans and sorts, with their workspace and status words."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    ArrayAttr,
    DenseArrayBase,
    LocationAttr,
    MemRefType,
    ModuleOp,
    UnitAttr,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from localmath.dialects import law, limits, manifest, plan
from localmath.dialects.facts import fact, set_fact
from localmath.passes.analysis.sites import Box, is_empty, volume
from localmath.passes.emit.builder import Builder, Index, Op, enclosing, steps_in
from localmath.passes.emit.memory import I64, U32, Array, Elements, Site, memref_type
from localmath.passes.schedule.layouts import contiguous, planes
from localmath.sizes import (
    at_most,
    greatest,
    is_static,
    typical,
)

NOTHING = 2**63 - 1
"""What a minimum of positions starts from."""
_COST_OF_A_ROW = 64
"""However short a row of a copy is, it takes whole cache lines from the threads that use them."""


class Plan:
    """A module that is being lowered. `plan.words` has the value that setup gives each status word.

    Text may leave out the status memory, the entries and the manifest.
    """

    def __init__(self, module: ModuleOp) -> None:
        self.module, self.options, top = module, law.Options.of(module), module.body.block
        entries = {op.label.data: op for op in module.ops if isinstance(op, plan.EntryOp)}
        self.run, self.setup = entries.get("run") or plan.EntryOp("run"), entries.get("setup") or plan.EntryOp("setup")
        if self.run.parent is None:
            top.add_op(self.run)
        if self.setup.parent is None:
            top.insert_op_before(self.setup, self.run)
        statuses = [op for op in module.ops if isinstance(op, plan.MemoryOp) and op.facts.role == "status"]
        if not statuses:
            statuses = [plan.MemoryOp("status", [MemRefType(i64, [DYNAMIC_INDEX])], plan.Storage(("int64",), "status"))]
            Rewriter.insert_op(statuses, InsertPoint.at_start(top))
        self.status = statuses[0].arrays[0]
        if "plan.manifest" not in module.attributes:
            set_fact(
                module, "plan.manifest", {key: getattr(self.options, key) for key in ("target", "threads", "fastmath")}
            )
        given = module.attributes.get("plan.words")
        words = law.sizes_of(given) if isinstance(given, DenseArrayBase | ArrayAttr) else ()
        self.words = [*[0] * plan.PENDING, NOTHING, 0, *words[plan.GUARDED_COUNT + 1 :]]
        self._tables: dict[object, SSAValue] = {}

    @property
    def has_extents(self) -> bool:
        """Whether any size is chosen at run time."""
        ops = list(steps_in(self.module.body.block))
        boxes = (op.box for op in ops if isinstance(op, plan.BoxLoop))
        is_sized = any(isinstance(op, plan.MemoryOp) and op.facts.shapes for op in ops)
        return is_sized or not is_static(high for box in boxes for _, high in box)

    def save(self) -> None:
        self.module.attributes["plan.words"] = law.sizes_attribute(self.words)

    def declare(self, op: Op) -> Op:
        Rewriter.insert_op(op, InsertPoint.before(self.setup))
        return op

    def suspect(self, b: Builder, item: Index) -> None:
        """In a parallel kernel: this item or a later one has failed a check."""
        b.atomic("minsi", b.convert(item, i64), self.status, plan.PENDING)

    def stage_name(self, op: Operation) -> str | None:
        stage = enclosing(op, plan.StageOp)
        return None if stage is None else self._stages[stage.number.value.data]["name"]

    @functools.cached_property
    def _stages(self) -> list[dict[str, Any]]:
        return fact(self.module, "plan.manifest")["stages"]

    def table(self, values: Sequence[Attribute], scalar: Attribute) -> SSAValue:
        # As text, since the two zeros are equal as numbers.
        key = (scalar, repr([value.value.data for value in values]))  # type: ignore[attr-defined]
        if key not in self._tables:
            self._tables[key] = self.declare(plan.TableOp(values, scalar)).memory
        return self._tables[key]

    @contextmanager
    def steps(self, point: InsertPoint, location: LocationAttr) -> Iterator[Steps]:
        steps = Steps(self, location)
        yield steps
        Rewriter.inline_block(steps.block, point)

    @contextmanager
    def before(self, op: Operation) -> Iterator[Steps]:
        with self.steps(InsertPoint.before(op), op.location) as steps:
            yield steps


def share(b: Builder, part: Index, parts: int, size: Index) -> tuple[Index, Index]:
    """One of some equal, consecutive parts of `0..size`."""
    return (0, size) if parts == 1 else (b.div(b.mul(part, size), parts), b.div(b.mul(b.add(part, 1), size), parts))


def memory_op(
    label: str, arrays: Sequence[tuple[np.dtype, Sequence[int], Sequence[int]]], **facts: Any
) -> plan.MemoryOp:
    """Each array is a dtype, a shape and strides in bytes. Unless `aligned`, elements may lie at any address."""
    aligned, offsets = facts.pop("aligned", True), facts.get("offsets") or [0] * len(arrays)
    types = [
        memref_type(dtype, shape, strides, aligned and offset % dtype.itemsize == 0)
        for (dtype, shape, strides), offset in zip(arrays, offsets, strict=True)
    ]
    if not is_static(size for _, shape, strides in arrays for size in (*shape, *strides)):
        facts |= {"shapes": tuple((*array[1],) for array in arrays), "strides": tuple((*array[2],) for array in arrays)}
    return plan.MemoryOp(label, types, plan.Storage(tuple(dtype.name for dtype, _, _ in arrays), **facts))  # type: ignore[misc]


class Steps:
    """A sequence of steps. After a failure only those that are built under `always` run."""

    def __init__(self, whole: Plan, location: LocationAttr) -> None:
        self.plan, self.options, self.location, self.block = whole, whole.options, location, Block()
        self._always = False

    def add(self, op: Op) -> Op:
        op.location = self.location
        if self._always and not isinstance(op, plan.GuardOp | plan.RepeatOp | plan.MemoryOp):
            set_fact(op, "plan.always", True)
        self.block.add_op(op)
        return op

    def extend(self, other: Steps) -> None:
        Rewriter.inline_block(other.block, InsertPoint.at_end(self.block))

    @contextmanager
    def within(self, container: plan.Container) -> Iterator[None]:
        outer, self.block = self.block, self.add(container).body.block
        yield
        self.block = outer

    @contextmanager
    def always(self) -> Iterator[None]:
        outer, self._always = self._always, True
        yield
        self._always = outer

    def word(self, initial: int = 0) -> int:
        self.plan.words.append(initial)
        return len(self.plan.words) - 1

    def get(self, b: Builder, word: int) -> Index:
        return b.index(b.load(self.plan.status, word))

    def is_set(self, b: Builder, word: int) -> SSAValue:
        return b.compare("ne", b.load(self.plan.status, word), 0)

    def set(self, b: Builder, word: int, value: Index) -> None:
        b.store(b.convert(value, i64), self.plan.status, word)

    def _workspace(self, name: str, arrays: Sequence[Any], kept: bool = False, **facts: Any) -> Elements:
        op = memory_op(name, arrays, **facts)
        op.location = self.location
        return Elements.of((self.plan.declare(op) if kept else self.add(op)).arrays)

    def _rows(self, dtype: np.dtype, size: int, width: int | None) -> tuple[np.dtype, Sequence[int], Sequence[int]]:
        shape = (greatest(size, 1),) if width is None else (greatest(size, 1), width)
        by_columns = contiguous(shape[::-1], dtype.itemsize)[::-1]
        return dtype, shape, by_columns if self.options.on_gpu else contiguous(shape, dtype.itemsize)

    def array(self, name: str, dtype: np.dtype, size: int, width: int | None = None, **facts: Any) -> Array:
        """`size` rows, of `width` scalars if that is given. With `kept` it lasts between executions."""
        return self._workspace(name, [self._rows(dtype, size, width)], **facts).arrays[0]

    def cells(self, name: str, dtypes: Sequence[np.dtype], size: int, packed: bool = False) -> Elements:
        """`size` records of some scalars. On a CPU one record shares a cache line; on a GPU one scalar of many does."""
        runs = [(dtype, len(list(run))) for dtype, run in itertools.groupby(dtypes)]
        if self.options.on_gpu:
            return self._workspace(name, [self._rows(dtype, size, count) for dtype, count in runs])
        layout = np.dtype([("", dtype, (count,)) for dtype, count in runs], align=not packed)
        arrays = [(dtype, (greatest(size, 1), count), (layout.itemsize, dtype.itemsize)) for dtype, count in runs]
        return self._workspace(name, arrays, offsets=tuple(entry[1] for entry in (layout.fields or {}).values()))

    def like(self, name: str, model: Elements, shape: Sequence[int] | None = None) -> Elements:
        """Scratch for the same elements, on their own space or another."""
        space, arrays = model.shape if shape is None else tuple(shape), []
        for array in model.arrays:
            inner, last = array.inner, array.strides[-1]
            strides = contiguous((*space, *inner), array.dtype.itemsize)
            is_planar = array.step == array.dtype.itemsize and not at_most(abs(last), array.step)
            if shape or self.options.on_gpu or is_planar:
                strides = planes(space, law.Member((), array.dtype, inner, 0, array.dtype))
            arrays.append((array.dtype, (*space, *inner), strides))
        return self._workspace(name, arrays, rank=len(space))

    @contextmanager
    def loop(self, op: plan.BoxLoop, workers: int) -> Iterator[Builder]:
        """A map or a kernel, unless it has no points."""
        yield Builder(op.body.block, self.location)
        if not is_empty(op.box):
            set_fact(self.add(op), "plan.workers", None if self.options.on_gpu or workers == 1 else workers)
        else:
            op.drop_all_references()

    @contextmanager
    def each(
        self, name: str, size: int, count: int | None = None, cost: int = 4, prefetches: bool = False
    ) -> Iterator[tuple[Builder, Index]]:
        """A map over `0..size`, or over as many of those as the status word `count` says."""
        op = plan.MapOp(name, (size,), ((0, size),), count)
        set_fact(op, "plan.prefetches", (prefetches and not self.options.on_gpu) or None)
        with self.loop(op, self.options.workers(typical(size) * cost)) as b:
            yield b, b.block.args[0]

    @contextmanager
    def kernel(self, name: str, threads: int) -> Iterator[tuple[Builder, Index]]:
        with self.loop(plan.KernelOp(name, ((0, threads),)), threads) as b:
            yield b, b.block.args[0]

    @contextmanager
    def serial(self, name: str, cold: bool = False) -> Iterator[Builder]:
        op = plan.KernelOp(name, ())
        set_fact(op, "plan.cold", cold or None)
        with self.loop(op, 1) as b:
            yield b

    def fill(self, name: str, target: Elements, values: Callable[[Builder], Sequence[Index]]) -> None:
        self._assign(name, target, None, lambda b, _: values(b))

    def copy(
        self, name: str, source: Elements, target: Elements, box: Box | None = None, count: int | None = None
    ) -> None:
        """With `count`, only as many leading elements as that status word says."""
        self._assign(name, target, box, source.load, count)

    def _assign(
        self,
        name: str,
        target: Elements,
        box: Box | None,
        values: Callable[[Builder, Site], Sequence[Index]],
        count: int | None = None,
    ) -> None:
        box = tuple((0, extent) for extent in target.shape) if box is None else box
        rows = typical(volume(box[:-1])) * _COST_OF_A_ROW
        workers = self.options.workers((2 * typical(volume(box)) + rows) * len(target.scalars))
        with self.loop(plan.MapOp(name, target.shape, box, count), workers) as b:
            site = Site(target.shape, tuple(b.block.args))
            target.store(b, values(b, site), site)

    def _spare(self, capacity: int) -> SSAValue:
        return self.array(
            "spare", I64, manifest.spare_words(self.options.target, self.options.threads, capacity)
        ).memory

    def scan(self, data: Array) -> None:
        """Of all the entries but the last, which takes the total."""
        self.add(plan.ScanOp(data.memory, self._spare(data.shape[0]), self.word(data.shape[0] - 1)))

    def sort(self, keys: Array, values: Array, count: int, bits: int, in_place: bool = False) -> tuple[Array, Array]:
        """Gives the sorted keys and values, which may lie elsewhere if that spares a copy."""
        size, bits = math.prod(keys.shape), max(bits, 1)
        spares = self.array("spare", keys.dtype, size), self.array("spare", U32, size)
        op = self.add(plan.SortOp([*(each.memory for each in (keys, values, *spares)), self._spare(size)], count, bits))
        if in_place or not self.options.on_gpu or manifest.sort_passes(bits) % 2 == 0:
            return keys, values
        op.in_spares = UnitAttr()
        return spares

    @contextmanager
    def until_done(self, words: tuple[int, int], version: Callable[[Builder], Index] | None) -> Iterator[None]:
        """Steps that run until they have succeeded once, and again whenever a version changes."""
        seen, stale = words
        if version:
            with self.serial("version") as b:
                now = version(b)
                self.set(b, stale, b.either(self.is_set(b, stale), b.compare("ne", now, self.get(b, seen))))
                self.set(b, seen, now)
        with self.within(plan.GuardOp(stale)):
            yield
            with self.serial("settled") as b:
                self.set(b, stale, 0)

    @contextmanager
    def when_stale(self, epochs: Sequence[int] | None, words: tuple[int, int] | None = None) -> Iterator[None]:
        """Steps whose outcome holds until one of some status words changes. With None it holds for one execution."""

        def version(b: Builder) -> Index:
            return functools.reduce(b.add, [self.get(b, epoch) for epoch in epochs or ()])

        if epochs is None:
            yield
        else:
            with self.until_done(words or (self.word(), self.word(1)), version if epochs else None):
                yield

    @contextmanager
    def rounds(
        self, total: Callable[[Builder], Index], step: int, most: int = limits.UNBOUNDED, bound: int | None = None
    ) -> Iterator[int]:
        """Repeats steps while a status word, which is given, counts by `step` up to a total of at most `most`.

        `bound` is the most rounds that this takes, if the caller knows better than the sizes show.
        """
        done, going = self.word(), self.word()

        def count_to(b: Builder, reached: Index) -> None:
            self.set(b, done, reached)
            self.set(b, going, b.all(self.is_set(b, manifest.OK), b.compare("slt", reached, total(b))))

        with self.always(), self.serial("first_round") as b:
            count_to(b, 0)
            may_end_early = isinstance(total(b), SSAValue)
        bound = -(-most // step) if is_static((most, step)) and most < limits.UNBOUNDED else bound
        repeat = plan.RepeatOp(going, bound)
        set_fact(repeat, "plan.early", True if bound and may_end_early else None)
        set_fact(repeat, "plan.whole", True)
        with self.always(), self.within(repeat):
            yield done
            with self.serial("next_round") as b:
                count_to(b, b.add(self.get(b, done), step))
