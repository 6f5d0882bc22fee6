"""State of an ordered map that is only ever added to. Sums of integers need no order, so atomics can make them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import MemRefType, NoneAttr, i32, i64
from xdsl.ir import Operation, SSAValue

from localmath.passes.emit.builder import Builder
from localmath.passes.emit.memory import Access


@dataclass(frozen=True)
class Count:
    """A load whose only use is a sum or a difference, which the next access stores in its place."""

    store: memref.StoreOp
    addend: SSAValue
    is_negated: bool

    @property
    def inputs(self) -> list[SSAValue]:
        return [self.addend, self.store.memref, *self.store.indices]

    def add(self, b: Builder, addend: SSAValue, memory: SSAValue, *indices: SSAValue) -> None:
        b.atomic("addi", b.binary(arith.SubiOp, 0, addend) if self.is_negated else addend, memory, *indices)


def counts_in(accesses: Sequence[Operation]) -> list[Count]:
    """From all the accesses of one memory, in the body's order. There are none unless each is part of one."""
    counts = [*filter(None, map(_count, accesses[::2], accesses[1::2]))]
    return counts if 2 * len(counts) == len(accesses) else []


def _count(load: Operation, store: Operation) -> Count | None:
    if not isinstance(load, memref.LoadOp) or not isinstance(store, memref.StoreOp) or load.parent is not store.parent:
        return None
    total = load.res.get_user_of_unique_use()
    if not isinstance(total, arith.AddiOp | arith.SubiOp) or total.result.get_user_of_unique_use() is not store:
        return None
    is_aligned = isinstance(type_ := load.memref.type, MemRefType) and isinstance(type_.memory_space, NoneAttr)
    is_negated = isinstance(total, arith.SubiOp)
    is_sum = is_aligned and load.res.type in (i32, i64) and (total.lhs is load.res or not is_negated)
    addend = total.rhs if total.lhs is load.res else total.lhs
    return Count(store, addend, is_negated) if is_sum and Access.of(load) == Access.of(store) else None
