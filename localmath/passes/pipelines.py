"""The compiler's table of contents. Passes are imported when they are asked for, so that a cached law pays for none."""

from __future__ import annotations

import dataclasses
import functools
import importlib
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from localmath.dialects.levels import is_scheduled, level_of, require_machine

_FORMS_TO_KERNELS = {
    "lower-relations": "relations.LowerRelations",
    "gpu-tile": "gpu.tile.GpuTile",  # while a map still means a whole stage, with its snapshot
    "cpu-tile": "cpu.tile.CpuTile",
    "lower-publications": "publish.LowerPublications",
    "lower-checks": "failure.checks.LowerChecks",  # while each map's body is whole, for its report to copy
    "cpu-skew": "cpu.skew.CpuSkew",  # while a small fold is still a map
    "cpu-roll": "cpu.roll.CpuRoll",  # of the maps that cpu-skew has left
    "fold-by-logs": "folds.logs.FoldByLogs",  # it copies the emits to other folds
    "fold-by-owner": "folds.owner.FoldByOwner",
    "fold-by-partition": "folds.partition.FoldByPartition",
    "fold-by-tree": "folds.tree.FoldByTree",
    "fold-by-atomics": "folds.atomics.FoldByAtomics",
    "fold-by-copies": "folds.copies.FoldByCopies",
    "cpu-jam": "cpu.jam.CpuJam",
    "lower-maps": "maps.LowerMaps",
    "lower-partitions": "partitions.LowerPartitions",
    "cpu-batch": "cpu.batch.CpuBatch",
    "cpu-prefetch": "cpu.prefetch.CpuPrefetch",  # of the sweeps that are still scalar
    "cpu-chain": "cpu.chain.CpuChain",
    "cpu-sieve": "cpu.sieve.CpuSieve",
    "lower-effects": "effects.LowerEffects",
    "cpu-weigh": "cpu.weigh.CpuWeigh",
    "gpu-reach": "gpu.reach.GpuReach",
    "gpu-combine": "gpu.combine.GpuCombine",
    "gpu-vectorize": "gpu.vectorize.GpuVectorize",
    "lower-failure": "failure.guards.LowerFailure",
    "allocate": "allocate.Allocate",
}
FORMS_TO_KERNELS = tuple(_FORMS_TO_KERNELS)

_HOMES = {
    "stencil-to-law": "stencil.StencilToLaw",
    "law-legalize": "legalize.LawLegalize",
    "law-specialize": "specialize.LawSpecialize",
    "law-differentiate": "differentiate.LawDifferentiate",
    "law-verify": "verify.LawVerify",
    "law-footprint": "footprint.LawFootprint",
    "law-distribute": "distribute.LawDistribute",
    "law-fuse": "fuse.LawFuse",
    "law-schedule": "schedule.LawSchedule",
    "law-verify-schedule": "schedule.LawVerifySchedule",
    "law-lower": "pipelines.LawLower",
    "law-bufferize": "bufferize.LawBufferize",
    **_FORMS_TO_KERNELS,
    "plan-to-loops": "pipelines.PlanToLoops",
    "plan-verify": "verify.plans.PlanVerify",
    "cpu-nest": "cpu.nest.CpuNest",
    "cpu-peel": "cpu.peel.CpuPeel",
    "cpu-stream": "cpu.stream.CpuStream",
    "cpu-tails": "cpu.tails.CpuTails",
    "gpu-frames": "gpu.frames.GpuFrames",
    "gpu-grid": "gpu.grid.GpuGrid",
    "gpu-guards": "gpu.guards.GpuGuards",
    "gpu-merge": "gpu.merge.GpuMerge",
    "expand-sizes": "expand.sizes.ExpandSizes",
    "expand-arith": "expand.arithmetic.ExpandArith",
    "expand-unaligned": "expand.unaligned.ExpandUnaligned",
    "raise-affine": "affine.RaiseAffine",
    "plan-outline": "outline.PlanOutline",
    "share-kernels": "share.ShareKernels",
    "expand-math": "elementary.ExpandMath",
    "lower-to-cpu": "pipelines.LowerToCpu",
    "lower-to-cuda": "pipelines.LowerToCuda",
}


def _load(name: str) -> Any:
    module, _, class_name = _HOMES[name].rpartition(".")
    return getattr(importlib.import_module(f"localmath.passes.{module}"), class_name)


PASSES: dict[str, Callable[[], type[ModulePass]]] = {name: functools.partial(_load, name) for name in _HOMES}


def pipeline(target: str, threads: int = 1, fastmath: bool = False, **tuning: int) -> list[ModulePass]:
    """From a law to the loop level. `tuning` holds the other options of law-schedule."""
    return [
        _load("law-verify")(),
        _load("law-footprint")(),
        _load("law-fuse")(),
        _load("law-schedule")(target=target, threads=threads, fastmath=fastmath, **tuning),
        _load("law-lower")(),
        _load("plan-to-loops")(),
        # Last, so that a function is expanded once, however many kernels evaluate its stage.
        _load("expand-math")(),
    ]


def pipeline_for(module: ModuleOp, target: str, **options: Any) -> list[ModulePass]:
    """The rest of the pipeline, for IR at any level. A schedule is kept. A pass leaves IR that is past it."""
    require_machine(module, {"target": target, **options})
    if not is_scheduled(module):
        return pipeline(target, **options)
    steps = [step for step in pipeline(target) if step.name not in ("law-fuse", "law-schedule")]
    first = {"plan": "law-lower", "loops": "expand-math"}.get(str(level_of(module)), steps[0].name)
    return steps[[step.name for step in steps].index(first) :]


@dataclass(frozen=True)
class Group(ModulePass):
    """Several passes under one name."""

    @abstractmethod
    def passes_for(self, module: ModuleOp) -> list[ModulePass]: ...

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for step in self.passes_for(op):
            step.apply(ctx, op)


@dataclass(frozen=True)
class LawLower(Group):
    """Runs the passes from law-bufferize to allocate, which make a scheduled law a plan of kernels."""

    name = "law-lower"

    def passes_for(self, module: ModuleOp) -> list[ModulePass]:
        first = [] if level_of(module) == "plan" else ["law-bufferize"]
        return [_load(name)() for name in (*first, *FORMS_TO_KERNELS)]


@dataclass(frozen=True)
class PlanToLoops(Group):
    """Runs the passes from plan-verify to share-kernels. Each leaves alone other targets, and IR that is past it."""

    name = "plan-to-loops"

    def passes_for(self, module: ModuleOp) -> list[ModulePass]:
        on_cpu = ["cpu-nest", "cpu-peel", "cpu-stream", "cpu-tails"]
        on_gpu = ["gpu-frames", "gpu-grid", "gpu-guards", "gpu-merge"]
        # Expansion comes after cpu-stream, which weighs a loop by the law's own arithmetic.
        expansions = ["expand-sizes", "expand-arith", "expand-unaligned"]
        names = ["plan-verify", *on_cpu, *on_gpu, *expansions, "raise-affine", "plan-outline", "share-kernels"]
        return [_load(name)() for name in names]


@dataclass(frozen=True)
class _WholePipeline(Group):
    target: ClassVar[str]
    threads: int | None = None
    fastmath: bool | None = None
    grain: int | None = None
    chunk: int | None = None
    cache: int | None = None
    tile: int | None = None

    def passes_for(self, module: ModuleOp) -> list[ModulePass]:
        options = {name: value for name, value in dataclasses.asdict(self).items() if value is not None}
        return pipeline_for(module, self.target, **options)


@dataclass(frozen=True)
class LowerToCpu(_WholePipeline):
    """Runs every pass that is left, from any level to loops for the CPU, with the options of law-schedule."""

    name = "lower-to-cpu"
    target = "cpu"


@dataclass(frozen=True)
class LowerToCuda(_WholePipeline):
    """Runs every pass that is left, from any level to loops for a GPU, with the options of law-schedule."""

    name = "lower-to-cuda"
    target = "cuda"
