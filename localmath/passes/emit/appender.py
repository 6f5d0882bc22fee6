"""What the builders of stages and of kernels share."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from xdsl.dialects.builtin import LocationAttr, UnknownLoc
from xdsl.ir import Block, Operation, SSAValue

Op = TypeVar("Op", bound=Operation)


class Appender:
    def __init__(self, block: Block, location: LocationAttr | None = None) -> None:
        self.block = block
        self.location: LocationAttr = location or UnknownLoc()
        self._known: ChainMap[Hashable, SSAValue] = ChainMap()

    def insert(self, op: Op) -> Op:
        op.location = self.location
        self.block.add_op(op)
        return op

    def once(self, key: Hashable, make: Callable[[], Operation]) -> SSAValue:
        """A pure value, built only if it is not yet in reach."""
        if key not in self._known:
            self._known[key] = self.insert(make()).results[0]
        return self._known[key]

    @contextmanager
    def inside(self, block: Block, isolated: bool = False) -> Iterator[Block]:
        """An isolated block uses no value from outside."""
        outer = self.block, self._known, self.location
        self.block, self._known = block, ChainMap() if isolated else self._known.new_child()
        yield block
        self.block, self._known, self.location = outer
