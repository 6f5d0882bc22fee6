"""What the ops of the plan dialect share."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects.builtin import (
    ArrayAttr,
    IndexType,
    IntegerAttr,
    StringAttr,
    i64,
)
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    prop_def,
    region_def,
    traits_def,
)
from xdsl.traits import NoTerminator

from localmath.dialects.facts import fact
from localmath.dialects.law.base import LawOperation, Sizes, sizes_of
from localmath.dialects.law.schedules import MOST_THREADS
from localmath.dialects.law.syntax import SizeList, Steps
from localmath.dialects.manifest import REPORT_WORDS
from localmath.sizes import Extent

INDEX = IndexType()

PENDING = REPORT_WORDS
"""The status word that holds the lowest position that has failed, until a serial kernel reports it."""
GUARDED_COUNT = REPORT_WORDS + 1
"""The status word that a GPU's scan or sort takes its count from: zero unless the guards around it hold."""


MARKS = {
    "plan.workers": "The threads that share a map or a kernel",
    "plan.work": "A size: with less than twice the manifest's `grain`, the kernel wakes no other thread",
    "plan.bytes": "A size: with more than the manifest's `cache`, the kernel's stores may go past the cache",
    "plan.numbers": "What failures and sources call the items: the first one's number, and each axis's step",
    "plan.rotates": "The map of a tile only passes elements round in cycles, so its memories trade planes instead",
    "plan.always": "The step runs even after a failure",
    "plan.independent": "Neighbouring points may share a vector",
    "plan.scalar": "The loop would be slower in vectors",
    "plan.cold": "The kernel only reports a failure",
    "plan.prefetches": "The loop misses the cache, and is worth prefetches",
    "plan.agreement": "The host's call by which ranks agree whether the stage has failed",
    "plan.early": "The repeat may end well before its bound",
    "plan.counted": "The repeat makes exactly its bound's rounds, though it may stop once its word is clear",
    "plan.whole": "The repeat is part of a stage, so nothing interrupts it",
    "plan.untiled": "A pin has settled how the repeat is tiled",
    "plan.grid": "The blocks that a GPU launches",
    "plan.reach": "The parts of its buffers that a GPU's kernel may read and write",
    "plan.on_grid": "The kernel's axes are a GPU's blocks and threads",
    "plan.tested": "The kernel tests its own guards",
}
"""The attributes that a step may have."""


def word_attribute(number: int | None) -> IntegerAttr | None:
    return None if number is None else IntegerAttr(number, i64)


class Container(LawOperation):
    body = region_def("single_block")
    traits = traits_def(NoTerminator())
    custom_directives = (Steps, SizeList)

    def hold(self, rank: int = 0, operands: Sequence[SSAValue] = (), **properties: Attribute | None) -> None:
        super().__init__(operands=operands, properties=properties, regions=[Region(Block(arg_types=[INDEX] * rank))])

    def verify(self, verify_nested_ops: bool = True) -> None:
        super().verify(verify_nested_ops)
        for name in self.attributes.keys() - MARKS.keys():
            self.require(not name.startswith("plan."), "unknown attribute", expected=", ".join(MARKS), actual=name)
        numbers = self.attributes.get("plan.numbers")
        if numbers is not None:
            fits = isinstance(numbers, ArrayAttr) and len(numbers) == 1 + len(self.body.block.args)
            self.require(fits and all(isinstance(n, IntegerAttr | StringAttr) for n in numbers), "bad `plan.numbers`")  # type: ignore[attr-defined]
            self.require_sizes(*numbers)  # type: ignore[misc]
        workers = fact(self, "plan.workers", 1)
        self.require(type(workers) is int and 1 <= workers <= MOST_THREADS, f"`plan.workers` lies in 1..{MOST_THREADS}")


class BoxLoop(Container):
    lower = prop_def(Sizes)
    upper = prop_def(Sizes)

    @property
    def box(self) -> tuple[tuple[Extent, Extent], ...]:
        return tuple(zip(sizes_of(self.lower), sizes_of(self.upper), strict=False))

    def verify_(self) -> None:
        self.require(len(self.lower) == len(self.upper), "the two corners differ in rank")
        self.require(all(type_ == INDEX for type_ in self.body.block.arg_types), "the body takes indices")
        self.require(len(self.body.block.args) == len(self.lower), "the body takes one index per axis")
