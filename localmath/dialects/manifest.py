"""What compiled code asks of its caller. It is the module's `plan.manifest`: plain data, which can be cached."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from xdsl.dialects.builtin import ModuleOp

from localmath import sizes
from localmath.diagnostics import SourceOrigin
from localmath.dialects.facts import fact

# The first words of the status buffer (int64). The code uses the others as it likes.
OK = 0
"""1 until a stage fails. The caller sets it before the first call, and again to go on after a failure."""
FAILURE = 1
"""After a failure: its position in `Manifest.failures`, or INTERRUPTED."""
ITEM = 2
"""After a failure: the flat item or destination, or -1 for none."""
ACTUAL = 3
"""After a failure: an int64, or the bits of a float64, as the failure's `actual` says."""
REPORT_WORDS = 4
INTERRUPTED = -1
INTERRUPTION = "interrupted"
"""The key of the check that reports INTERRUPTED."""

UNSEEN = 2
"""The status word that says whether a mutable table is stale, until its generation is first looked at."""

UNALIGNED = 1
"""The memory space of a memref whose strides count bytes, and whose elements may lie at any address."""


def spare_words(target: str, threads: int, capacity: int) -> int:
    """The int64 words of `spare` memory that a scan or a sort of up to `capacity` entries may use."""
    return sizes.least(capacity // 16, 2**17) + 4096 if target == "cuda" else 256 * (threads + 1)


def sort_passes(bits: int) -> int:
    """On a GPU, where a digit has up to 8 bits. Each moves the entries to the spares, or back."""
    return -(-bits // 8)


@dataclass(frozen=True)
class Buffer:
    """One pointer that the code takes. It is never null, and has room for an extent of 0 as if that were 1.

    | role | owner | part |
    | --- | --- | --- |
    | field | the field | its member's number; the shape is the space's, then the member's |
    | collection | the collection | a member's number (shape: the capacity, then the member's), or "count" (1, int64), "starts" (groups + 1, int64; 0 and the count without groups), "source_item" (int64) or "source_lane" (int32) |
    | table | the relation | "endpoints", "counts", "active", "offsets" or "generation", as bound |
    | parameter | the parameter | none; one value |
    | extents | none | none; an int64 for each of `Manifest.extents` |
    | status | none | none |
    | workspace | none | none; at `offset` in one zeroed block of `Manifest.workspace` bytes, aligned to 4,096 |

    `strides` count bytes. Storage that the plan owns is zeroed and placed `offset` bytes past a multiple of 4,096; the
    strides may leave gaps. Workspace buffers overlap only if no data passes between them, so each may also be
    allocated on its own. The tables of an immutable relation are read by "setup" alone.
    """  # noqa: E501

    name: str
    role: Literal["field", "collection", "table", "parameter", "extents", "status", "workspace"]
    dtype: str
    shape: list[int]
    strides: list[int]
    owner: str | None = None
    part: int | str | None = None
    offset: int = 0
    written: bool = False


@dataclass(frozen=True)
class Failure:
    """One way to fail. `key` names its entry in the catalogue; `places` is the origin and then each caller.

    `bound` is a size in extents, which follows `expected`.
    """

    key: str
    message: str
    places: list[dict[str, Any]]
    stage: str | None = None
    expected: str | None = None
    actual: Literal["int64", "float64"] | None = None
    bound: str | None = None

    def expected_at(self, values: Mapping[str, int]) -> str | None:
        return (
            self.expected
            if self.bound is None
            else f"{self.expected} {sizes.substituted(sizes.parse(self.bound), values)}"
        )

    @property
    def origin(self) -> SourceOrigin | None:
        origin = None
        for place in reversed(self.places):
            origin = SourceOrigin(**place, caller=origin)
        return origin


@dataclass(frozen=True)
class Manifest:
    """Both entries take the buffers in this order. A field that has no buffer is never touched.

    Code for any extents has a string for each number that depends on them, until `at` gives it their values.
    """

    target: str
    threads: int
    workspace: int
    buffers: list[Buffer]
    failures: list[Failure]
    stages: list[dict[str, Any]] = field(default_factory=list)
    """For each stage after fusion: `name`, `footprint`, `schedule`, `ports`, `kernels` and `bytes` (moved a run)."""
    fastmath: bool = False
    calls: list[dict[str, Any]] = field(default_factory=list)
    """For each call of the host, on ranks: its `kind`, its `number` in the law, and the positions of its `buffers`."""
    extents: list[str] = field(default_factory=list)
    """The symbols in its sizes."""
    values: list[int] = field(default_factory=list)
    """After `at`: what the buffer of role `extents` holds."""
    multiprocessors: int | None = None
    grain: int | None = None
    cache: int | None = None
    """These two are law-schedule's, for the choices that are left until the extents are known."""
    validations: dict[str, list[int]] = field(default_factory=dict)
    """A mutable relation's status words: the generation seen, whether it is stale, the last valid one, their count."""

    def plain_sizes(self) -> Iterator[int | str]:
        yield self.workspace
        for buffer in self.buffers:
            yield from (*buffer.shape, *buffer.strides, buffer.offset)
        yield from (stage.get("bytes", 0) for stage in self.stages)

    @functools.cached_property
    def _evaluator(self) -> Callable[[Mapping[str, int]], list[int]]:
        return sizes.evaluator([*map(sizes.of_plain, self.plain_sizes())])

    def at(self, values: Mapping[str, int]) -> Manifest:
        """With a number for each size. `values` has each of `extents`."""
        if not self.extents or self.values:
            return self
        numbers = iter(self._evaluator(values))
        workspace, buffers = next(numbers), []
        for old in self.buffers:
            shape, strides = [next(numbers) for _ in old.shape], [next(numbers) for _ in old.strides]
            buffers.append(
                Buffer(old.name, old.role, old.dtype, shape, strides, old.owner, old.part, next(numbers), old.written)
            )
        stages = [stage | {"bytes": moved} for stage, moved in zip(self.stages, numbers, strict=True)]
        given = [values[name] for name in self.extents]
        return dataclasses.replace(self, workspace=workspace, buffers=buffers, stages=stages, values=given)

    @staticmethod
    def from_data(data: dict[str, Any]) -> Manifest:
        buffers = [Buffer(**entry) for entry in data["buffers"]]
        failures = [Failure(**entry) for entry in data["failures"]]
        return dataclasses.replace(Manifest(**data), buffers=buffers, failures=failures)

    @staticmethod
    def of(module: ModuleOp) -> Manifest:
        return Manifest.from_data(fact(module, "plan.manifest"))
