"""Sorting entries by packed keys, and finding where each key's run starts."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import SSAValue

from localmath.passes.emit.builder import Builder, Index
from localmath.passes.emit.keys import Packing
from localmath.passes.emit.memory import U32, Array
from localmath.passes.emit.steps import Steps, share
from localmath.sizes import (
    typical,
)


class Sorter:
    """Entries are put in canonical order with their keys. Sorting gives `order`, and the first word in that order."""

    def __init__(self, steps: Steps, packing: Packing, capacity: int) -> None:
        self.packing, self.capacity = packing, capacity
        self.words = [steps.array("keys", dtype, capacity) for dtype in packing.dtypes]
        self.order = steps.array("order", U32, capacity)
        self.first_word = self.words[0]

    def put(self, b: Builder, position: Index, keys: Sequence[Index], carried: Index | None = None) -> None:
        """With one word, `order` may carry any 32 bits in place of the position."""
        for array, word in zip(self.words, self.packing.pack(b, keys), strict=True):
            array.store(b, word, position)
        self.order.store(b, position if carried is None else carried, position)

    def sort(self, steps: Steps, count: int, in_place: bool = False) -> None:
        """With several words, each is sorted in turn from the last, and `words` stay as they were put."""
        for word, bits in reversed(list(zip(self.words, self.packing.bits, strict=True))):
            if len(self.words) > 1:
                self.first_word = steps.array("sorted_keys", word.dtype, self.capacity)
                with steps.each("gather_keys", self.capacity, count) as (b, position):
                    self.first_word.store(b, word.load(b, self.order.load_index(b, position)), position)
            self.first_word, self.order = steps.sort(self.first_word, self.order, count, bits, in_place)

    def sorted_words(self, b: Builder, position: Index) -> list[SSAValue]:
        rest = [word.load(b, self.order.load_index(b, position)) for word in self.words[1:]]
        return [self.first_word.load(b, position), *rest]

    def leading(self, b: Builder, position: Index) -> Index:
        return self.packing.leading(b, self.first_word.load(b, position))


def find_starts(
    steps: Steps, key_at: Callable[[Builder, Index], Index], capacity: int, count: int, keys: int, starts: Array
) -> None:
    """For each key in `0..keys` inclusive, the first of the sorted entries whose key is not below it."""
    if steps.options.on_gpu:
        with steps.each("starts", keys + 1) as (b, key):
            starts.store(b, b.search(steps.get(b, count), lambda position: key_at(b, position), key), key)
        return
    workers = steps.options.workers(2 * typical(capacity + keys))
    with steps.kernel("starts", workers) as (b, part):
        total, (low, high) = steps.get(b, count), share(b, part, workers, keys + 1)
        begin, end = (b.search(total, lambda position: key_at(b, position), key) for key in (low, high))
        with b.loop(low, high, independent=True) as key:
            starts.store(b, end, key)
        # Two passes without a branch: each run marks its key, then a key without a run takes the next one's start.
        with b.loop(0, b.sub(end, begin)) as back:
            position = b.sub(b.sub(end, 1), back)
            starts.store(b, position, key_at(b, position))
        following = b.local(end.type, end)
        with b.loop(0, b.sub(high, low)) as back:
            key = b.sub(b.sub(high, 1), back)
            start = b.min(starts.load_index(b, key), b.load(following))
            starts.store(b, start, key)
            b.store(start, following)
