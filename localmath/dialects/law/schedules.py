"""How a law is to run: what law-fuse and law-schedule decide, and law-verify-schedule checks. It changes no bit."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal, overload

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.irdl import irdl_attr_definition

from localmath.dialects.attributes import Record
from localmath.dialects.law.ports import Port
from localmath.dialects.law.structure import RepeatOp, StageOp
from localmath.dialects.locations import error_at

MOST_THREADS = 4096
WIDEST_TILE = 2**20
_MOST_CHUNKS = 32


@dataclass(frozen=True)
class Options:
    """The machine that a schedule is made for."""

    target: str = "cpu"
    """Either cpu or cuda."""
    threads: int = 1
    """The most threads that a stage uses on a CPU."""
    fastmath: bool = False
    """Lets the target's compiler reassociate and contract float arithmetic."""
    grain: int = 100_000
    """The least work, in scalar operations, that is worth a thread."""
    chunk: int = 32_768
    """The writes that one thread of a keyed fold buffers at a time. More than 32 threads share 32 times this."""
    cache: int = 32 << 20
    """The bytes of last-level cache that the threads have."""
    core_cache: int = 0
    """The bytes of a core's own cache, or of a GPU block's shared memory; 0 stands for a 64th of `cache`."""
    tile: int = 0
    """Unless 0, it overrules the cost model: stencils are tiled wherever that is valid, this wide on each axis."""
    multiprocessors: int = 128
    """Those of a GPU. A kernel with few points gets smaller blocks, so that it reaches them all."""
    window: int = 0
    """Unless 0, the most rows of a large map that one thread of a GPU takes."""

    @property
    def on_gpu(self) -> bool:
        return self.target == "cuda"

    @property
    def own_cache(self) -> int:
        return self.core_cache or max(self.cache // 64, 1)

    def buffered(self, workers: int) -> int:
        """The writes that each of some threads buffers at a time."""
        return max(1, min(self.chunk, _MOST_CHUNKS * self.chunk // workers))

    def workers(self, work: int) -> int:
        return max(1, min(self.threads, work // self.grain))

    def validate(self, module: ModuleOp) -> None:
        if self.target not in ("cpu", "cuda"):
            raise error_at(module, "option", "unknown target", expected="cpu or cuda", actual=self.target)
        ranges = {"threads": (1, MOST_THREADS), "tile": (0, WIDEST_TILE), "core_cache": (0, 2**40)}
        ranges |= {"multiprocessors": (1, 2**16), "window": (0, 16)}
        for name, (lowest, highest) in (ranges | dict.fromkeys(("grain", "chunk", "cache"), (1, 2**40))).items():
            if not lowest <= (value := getattr(self, name)) <= highest:
                expected = f"an integer in {lowest}..{highest}"
                raise error_at(module, "option", f"`{name}` cannot have this value", expected=expected, actual=value)

    @staticmethod
    def of(module: ModuleOp) -> Options:
        if (options := recorded(module, "plan.options", OptionsAttr)) is None:
            raise error_at(module, "pass_order", "the law has no schedule: run law-schedule first")
        return options


@dataclass(frozen=True)
class StageSchedule:
    """The first stage of a tiled run has the run's `tiled_stages` and `tile`. See `plan.order` for the last three."""

    fused: tuple[str, ...] = ()
    not_fused: str = ""
    after: tuple[str, ...] = ()
    workers: int = 1
    snapshot: tuple[str, ...] = ()
    tiled_stages: int = 0
    tile: tuple[int, ...] = ()
    tiled: str = ""
    rotates: bool = False
    lines: tuple[int, ...] = ()
    front: tuple[int, ...] = ()
    events: bool = False


@dataclass(frozen=True)
class PortSchedule:
    strategy: str = ""
    reason: str = ""
    batches: bool = False
    checks: bool = False
    streams: bool = False
    alternates: bool = False
    otherwise: str = ""


@dataclass(frozen=True)
class RepeatSchedule:
    after: tuple[str, ...] = ()
    tile: tuple[int, ...] = ()
    rounds_per_tile: int = 1
    reason: str = ""


@dataclass(frozen=True)
class LayoutKind:
    """The strides follow from it."""

    kind: Literal["borrowed", "contiguous", "planes"]


@dataclass(frozen=True)
class Pin:
    """Choices that law-schedule must keep. It makes those that are None. An empty `tile` forbids tiling."""

    fuse: bool = True
    workers: int | None = None
    tile: tuple[int, ...] | None = None
    rounds_per_tile: int | None = None
    strategy: str | None = None
    batches: bool | None = None
    checks: bool | None = None
    streams: bool | None = None
    alternates: bool | None = None
    layout: Literal["contiguous", "planes"] | None = None

    OF_STAGE = ("fuse", "workers", "tile", "rounds_per_tile")
    OF_PORT = ("strategy", "batches", "checks", "streams", "alternates")
    OF_STORE = ("layout",)


@irdl_attr_definition
class PinAttr(Record[Pin]):
    name = "law.pin"
    fields = Pin


@irdl_attr_definition
class OptionsAttr(Record[Options]):
    name = "law.options"
    fields = Options


@irdl_attr_definition
class StageScheduleAttr(Record[StageSchedule]):
    name = "law.stage_schedule"
    fields = StageSchedule


@irdl_attr_definition
class PortScheduleAttr(Record[PortSchedule]):
    name = "law.port_schedule"
    fields = PortSchedule


@irdl_attr_definition
class RepeatScheduleAttr(Record[RepeatSchedule]):
    name = "law.repeat_schedule"
    fields = RepeatSchedule


@irdl_attr_definition
class LayoutAttr(Record[LayoutKind]):
    name = "law.layout"
    fields = LayoutKind


def recorded(op: Operation, name: str, kind: type[Record]) -> Any:
    """The dataclass in one of an op's attributes, or None."""
    attribute = op.attributes.get(name)
    if attribute is not None and not isinstance(attribute, kind):
        hint = f"write `{name} = #{kind.name}<key = value, ...>`, or start again from the law's own text"
        raise error_at(op, "invalid_ir", f"`{name}` is not a #{kind.name}", hint=hint)
    return None if attribute is None else attribute.data


def pin_of(op: Operation) -> Pin:
    return recorded(op, "pin", PinAttr) or Pin()


def _schedule_type(op: Operation) -> type[Record]:
    if isinstance(op, StageOp):
        return StageScheduleAttr
    return RepeatScheduleAttr if isinstance(op, RepeatOp) else PortScheduleAttr


@overload
def schedule_of(op: StageOp) -> StageSchedule: ...
@overload
def schedule_of(op: Port) -> PortSchedule: ...
@overload
def schedule_of(op: RepeatOp) -> RepeatSchedule: ...
def schedule_of(op: Operation) -> Any:
    kind = _schedule_type(op)
    return recorded(op, "schedule", kind) or kind.fields()


def decide(op: StageOp | Port | RepeatOp, **decisions: Any) -> None:
    op.attributes["schedule"] = _schedule_type(op)(dataclasses.replace(schedule_of(op), **decisions))
