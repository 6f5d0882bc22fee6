"""Each stage's time and bandwidth in one execution."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from localmath.dialects import law
from localmath.dialects.manifest import Manifest


@dataclass(frozen=True)
class StageTime:
    """One stage after fusion. `runs` is None if a field decides it. `bytes` is the compiler's estimate for one run."""

    name: str
    seconds: float
    runs: int | None
    bytes: int | None

    @property
    def bandwidth(self) -> float | None:
        """In bytes a second."""
        return self.bytes * self.runs / self.seconds if self.bytes and self.runs and self.seconds else None


@dataclass(frozen=True, repr=False)
class Profile:
    stages: list[StageTime]

    @property
    def seconds(self) -> float:
        return sum(stage.seconds for stage in self.stages)

    def __repr__(self) -> str:
        width = max([len("stage"), *(len(stage.name) for stage in self.stages)])
        lines = [f"{'stage':<{width}} {'runs':>10} {'ms':>12} {'share':>6} {'GB/s':>8}"]
        for stage in self.stages:
            runs, share = "?" if stage.runs is None else stage.runs, stage.seconds / (self.seconds or 1)
            speed = "-" if stage.bandwidth is None else f"{stage.bandwidth / 1e9:.2f}"
            lines.append(f"{stage.name:<{width}} {runs:>10} {1000 * stage.seconds:>12.3f} {share:>6.0%} {speed:>8}")
        return "\n".join(lines)


def members_of(stage: Mapping[str, Any]) -> list[str]:
    """The names of the law's stages that one of the manifest's stands for."""
    return stage.get("schedule", {}).get("fused") or [stage["name"]]


def profile_of(
    module: ModuleOp, manifest: Manifest, seconds: Sequence[float], parameters: Mapping[str, Any]
) -> Profile:
    runs: dict[str, list[int | None]] = defaultdict(list)
    for name, count in _runs(module, parameters, 1):
        runs[name].append(count)
    stages = []
    for stage, time in zip(manifest.stages, seconds, strict=True):
        counts = [runs[name].pop(0) if runs[name] else None for name in members_of(stage)]
        stages.append(StageTime(" + ".join(members_of(stage)), time, counts[0], stage.get("bytes")))
    return Profile(stages)


def _runs(
    parent: ModuleOp | law.RepeatOp, parameters: Mapping[str, Any], outer: int | None
) -> Iterator[tuple[str, int | None]]:
    def times(count: int | None) -> int | None:
        return None if count is None or outer is None else count * outer

    def given(control: SSAValue | None, otherwise: int | None) -> int | None:
        if control is None or not isinstance(control.owner, law.ParameterOp):
            return otherwise if control is None else None
        if law.repeat_setting(control, op):
            return None
        value = parameters[control.owner.label.data]
        return int(bool(getattr(value, "succeeded", value)) if control.owner.dtype.kind == "b" else value)

    for op in parent.body.ops:
        if isinstance(op, law.StageOp):
            yield op.label.data, times(given(op.gate, 1))
        elif isinstance(op, law.RepeatOp):
            yield from _runs(op, parameters, None if op.until else times(given(op.times, op.rounds)))
