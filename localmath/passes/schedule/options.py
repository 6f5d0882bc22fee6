"""The machine that a schedule is made for."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from localmath.dialects.facts import fact
from localmath.dialects.locations import error_at

MOST_THREADS = 4096
WIDEST_TILE = 2**20


@dataclass(frozen=True)
class Options:
    target: str = "cpu"
    """Either cpu or cuda."""
    threads: int = 1
    """The most threads that a stage uses on a CPU."""
    fastmath: bool = False
    """Lets the target's compiler reassociate and contract float arithmetic."""
    grain: int = 100_000
    """The least work, in scalar operations, that is worth a thread."""
    chunk: int = 32_768
    """The writes that one thread of a keyed fold buffers at a time."""
    cache: int = 32 << 20
    """The bytes of last-level cache; a core's own cache is taken to be a 64th of it."""
    tile: int = 0
    """Unless 0, it overrules the cost model: stencils are tiled wherever that is valid, this wide on each axis."""

    @property
    def on_gpu(self) -> bool:
        return self.target == "cuda"

    def workers(self, work: int) -> int:
        return max(1, min(self.threads, work // self.grain))

    def validate(self, module: ModuleOp) -> None:
        if self.target not in ("cpu", "cuda"):
            raise error_at(module, "option", "unknown target", expected="cpu or cuda", actual=self.target)
        ranges = {"threads": (1, MOST_THREADS), "tile": (0, WIDEST_TILE)}
        for name, (lowest, highest) in (ranges | dict.fromkeys(("grain", "chunk", "cache"), (1, 2**40))).items():
            if not lowest <= (value := getattr(self, name)) <= highest:
                expected = f"an integer in {lowest}..{highest}"
                raise error_at(module, "option", f"`{name}` cannot have this value", expected=expected, actual=value)

    @staticmethod
    def of(module: ModuleOp) -> Options:
        recorded = fact(module, "plan.options")
        if recorded is None:
            raise error_at(module, "pass_order", "the law has no schedule: run law-schedule first")
        return Options(**recorded)
