"""The publication laws. Each gathers a stage's writes as they run, and changes storage only when told to commit."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, chain, count, product
from typing import Any, NamedTuple

import numpy as np
from xdsl.ir import Block

from localmath.backends.reference.storage import Element, Snapshot, as_number
from localmath.diagnostics import LocalMathError
from localmath.dialects import law
from localmath.dialects.locations import error_at

TREE_BLOCK = 1024

Compile = Callable[[Block], Callable[..., Element]]
Writer = Callable[[int, int, Element, Element], None]
"""Takes the item, the flat site, the element and the keys of one write. A scalar's site has its component too."""

_clock = count()
"""Orders conflicts across ports."""


def rank(keys: Sequence[Any], dtypes: Sequence[np.dtype]) -> tuple[tuple[bool, Any], ...]:
    """Keys in a form that sorts as numbers do, with NaN last."""
    numbers = map(as_number, keys, dtypes)
    return tuple((True, 0) if number != number else (False, number) for number in numbers)


class Publication(ABC):
    def __init__(self, port: law.Port, snapshot: Snapshot, compile_block: Compile) -> None:
        self.port, self.store, self.snapshot = port, port.store, snapshot
        self.name, self.key_dtypes = self.store.label.data, port.key_dtypes
        self.blank = None if port.blank is None else compile_block(port.blank)
        self.reset()

    def reset(self) -> None:
        self.elements: dict[int, Element] = {}

    def writer(self, op: law.PublishOp) -> Writer:
        return functools.partial(self.write, op)

    @abstractmethod
    def write(self, op: law.PublishOp, item: int, site: int, element: Element, keys: Element) -> None: ...

    def commit(self) -> None:
        sites: Any = range(self.store.size)
        sites = product(sites, self.port.part) if self.port.is_singly else sites
        elements = ({} if self.blank is None else dict.fromkeys(sites, self.blank())) | self.elements
        if not self.port.part:
            return self.snapshot.publish(self.store, elements)
        pairs = (zip(self.scalars_at(site), element, strict=True) for site, element in elements.items())
        self.snapshot.publish_scalars(self.store, dict(chain.from_iterable(pairs)))

    def scalars_at(self, site: Any) -> list[tuple[int, int]]:
        """The site and the component of each scalar that a write there gives."""
        return [site] if isinstance(site, tuple) else [(site, component) for component in self.port.components]


class Unique(Publication):
    def __init__(self, port: law.UniqueOp, snapshot: Snapshot, compile_block: Compile) -> None:
        super().__init__(port, snapshot, compile_block)
        self.total, self.again = port.total is not None, port.again is not None

    def reset(self) -> None:
        super().reset()
        self.owners: dict[int, int] = {}
        self.conflict: tuple[int, LocalMathError] | None = None

    def writer(self, op: law.PublishOp) -> Writer:
        site = op.site and op.site.owner
        may_replace = self.again or (isinstance(site, law.AtOp) and site.is_own)
        return functools.partial(self._write_own if may_replace else self.write, op)

    def _write_own(self, op: law.PublishOp, item: int, site: int, element: Element, keys: Element) -> None:
        if self.owners.get(site) == item:
            del self.elements[site]
        self.owners[site] = item
        self.write(op, item, site, element, keys)

    def write(self, op: law.PublishOp, item: int, site: int, element: Element, keys: Element) -> None:
        if site in self.elements and self.conflict is None:
            message = f"a destination in '{self.name}' is written twice"
            self.conflict = (
                next(_clock),
                error_at(op, "conflict", message, item=item, actual=self.scalars_at(site)[0][0]),
            )
        self.elements[site] = element

    def check_coverage(self) -> None:
        if self.total and len(self.elements) < self.store.size:
            missing = next(site for site in count() if site not in self.elements)
            raise error_at(self.port, "coverage", f"a destination in '{self.name}' is not written", item=missing)


class Reduce(Publication):
    """In canonical order, which is also one of the orders that "relaxed" allows."""

    def __init__(self, port: law.ReduceOp, snapshot: Snapshot, compile_block: Compile) -> None:
        super().__init__(port, snapshot, compile_block)
        self.combine = compile_block(port.combine.block)

    def fold(self, site: int, element: Element) -> None:
        total = self.elements.get(site)
        if total is None:
            columns = self.snapshot[self.name]
            total = self.blank() if self.blank else tuple(columns[k][at] for at, k in self.scalars_at(site))
        self.elements[site] = self.combine(*total, *element)

    def write(self, op: law.PublishOp, item: int, site: int, element: Element, keys: Element) -> None:
        self.fold(site, element)


def _position_in_part(stage: law.StageOp, item: int) -> int:
    position = 0
    for span, coordinate in zip(stage.spans, np.unravel_index(item, stage.domain.shape), strict=True):
        position = position * span.count + span.values().index(int(coordinate))
    return position


class TreeReduce(Reduce):
    def reset(self) -> None:
        super().reset()
        self.leaves: dict[int, dict[int, Element]] = defaultdict(dict)

    def write(self, op: law.PublishOp, item: int, site: int, element: Element, keys: Element) -> None:
        leaves = self.leaves[site]
        leaves[item] = self.combine(*leaves[item], *element) if item in leaves else element

    def commit(self) -> None:
        stage = law.stage_of(self.port)
        for site, level in self.leaves.items():
            if stage.is_stepped:
                level = {_position_in_part(stage, item): element for item, element in level.items()}
            while len(level) > 1:
                level = self._combine_blocks(level)
            self.fold(site, *level.values())
        super().commit()

    def _combine_blocks(self, level: dict[int, Element]) -> dict[int, Element]:
        half = TREE_BLOCK // 2
        while half:
            for upper in [position for position in level if position % TREE_BLOCK >= half]:
                lower, element = upper - half, level.pop(upper)
                level[lower] = self.combine(*level[lower], *element) if lower in level else element
            half //= 2
        return {position // TREE_BLOCK: element for position, element in level.items()}


class Resolve(Publication):
    def __init__(self, port: law.ResolveOp, snapshot: Snapshot, compile_block: Compile) -> None:
        super().__init__(port, snapshot, compile_block)
        self.scores, self.sign = len(port.scores), -1 if port.highest else 1

    def reset(self) -> None:
        super().reset()
        self.best: dict[int, tuple] = {}

    def write(self, op: law.PublishOp, item: int, site: int, element: Element, keys: Element) -> None:
        ranks = rank(keys, self.key_dtypes)
        scores, ties = ranks[: self.scores], ranks[self.scores :]
        if any(is_nan for is_nan, _ in scores):
            raise error_at(
                op, "invalid_score", f"a score for '{self.name}' is NaN", expected="a number", actual=math.nan
            )
        standing = [self.sign * score for _, score in scores], ties
        if site not in self.best or standing < self.best[site]:
            self.best[site], self.elements[site] = standing, element


class Record(NamedTuple):
    group: int
    keys: Element
    item: int
    lane: int
    element: Element


class Collect(Publication):
    def __init__(self, port: law.CollectOp, snapshot: Snapshot, compile_block: Compile) -> None:
        super().__init__(port, snapshot, compile_block)
        self.keeps, self.common_dtypes = port.keep is not None, law.stored_keys(port.store).dtypes or self.key_dtypes

    def reset(self) -> None:
        super().reset()
        self.records: list[Record] = []
        self.appends: Counter[int] = Counter()

    def write(self, op: law.PublishOp, item: int, site: int, element: Element, keys: Element) -> None:
        numbers = map(as_number, keys, self.key_dtypes)
        common = tuple(dtype.type(number).item() for number, dtype in zip(numbers, self.common_dtypes, strict=True))
        self.records.append(Record(site, common, item, self.appends[item], element))
        self.appends[item] += 1

    def held(self) -> list[Record]:
        state, count = self.snapshot.collection(self.store), self.snapshot.count(self.store)
        groups = np.repeat(np.arange(len(state.starts) - 1), np.diff(state.starts)).tolist()
        keys = [tuple(column[k].item() for column in state.by) for k in range(count)]
        items, lanes = (
            [-1] * count if a is None else a[:count].tolist() for a in (state.source_item, state.source_lane)
        )
        return list(map(Record, groups, keys, items, lanes, zip(*self.snapshot[self.name], strict=True)))

    def check_capacity(self) -> None:
        total = len(self.records) + (self.snapshot.count(self.store) if self.keeps else 0)
        if total > self.store.size:
            facts = {"expected": f"at most {self.store.size}", "actual": total}
            raise error_at(self.port, "overflow", f"'{self.name}' gets more records than its capacity", **facts)

    def commit(self) -> None:
        if self.keeps and not self.port.publishes:
            return
        records = [*(self.held() if self.keeps else ()), *self.records]
        records.sort(key=lambda record: (record.group, rank(record.keys, self.common_dtypes)))
        state, live = self.snapshot.collection(self.store), len(records)
        groups, keys, items, lanes, elements = zip(*records, strict=True) if live else [()] * 5
        self.snapshot.publish(self.store, dict(enumerate(elements)))
        sizes = Counter(groups)
        state.starts[:] = [0, *accumulate(sizes[group] for group in range(len(state.starts) - 1))]
        state.count[0] = live
        if state.source_item is not None and state.source_lane is not None:
            state.source_item[:live], state.source_lane[:live] = items, lanes
        for position, column in enumerate(state.by):
            column[:live] = [key[position] for key in keys]


class Printed(Collect):
    """Records past the capacity are only counted."""

    def check_capacity(self) -> None:
        pass

    def commit(self) -> None:
        count, elements = self.snapshot.collection(self.store).count, [record.element for record in self.records]
        self.snapshot.publish(self.store, dict(zip(range(count[0], self.store.size), elements, strict=False)))
        count[0] += len(elements)


class Keyed(Publication):
    """A dict of records, by the rank of their keys."""

    def __init__(self, port: law.KeyedOp, snapshot: Snapshot, compile_block: Compile) -> None:
        super().__init__(port, snapshot, compile_block)
        self.keeps, self.dtypes, self.split = port.keep, law.components(port.store.dtype), len(port.store.key_scalars)
        self.combine, self.drop = compile_block(port.combine.block), port.drop.blocks and compile_block(port.drop.block)

    def reset(self) -> None:
        self.writes: list[Element] = []

    def write(self, op: law.PublishOp, item: int, site: int, element: Element, keys: Element) -> None:
        self.writes.append(element)

    def check_capacity(self) -> None:
        split, key_dtypes, dtypes = self.split, self.dtypes[: self.split], self.dtypes[self.split :]
        held = zip(*self.snapshot[self.name], strict=True) if self.keeps else ()
        table = {rank(record[:split], key_dtypes): record for record in held}
        for write in self.writes:
            place, value = rank(write[:split], key_dtypes), write[split:]
            if total := table[place][split:] if place in table else self.blank and self.blank():
                value = self.combine(*total, *value)
            table[place] = (*(math.nan if x != x else x + 0 for x in write[:split]), *value)  # -0.0 + 0 is 0.0
        dropped = self.drop and rank(self.drop(), dtypes)
        self.records = [table[place] for place in sorted(table) if rank(table[place][split:], dtypes) != dropped]
        if len(self.records) > self.store.size:
            message = f"'{self.name}' gets more keys than its capacity"
            raise error_at(self.port, "overflow", message, expected=f"at most {self.store.size}")

    def commit(self) -> None:
        state = self.snapshot.collection(self.store)
        self.snapshot.publish(self.store, dict(enumerate(self.records)))
        state.count[0] = state.starts[1] = len(self.records)


class State(Publication):
    """Writes into the snapshot, where later reads find them."""

    def __init__(self, port: law.StateOp, snapshot: Snapshot, compile_block: Compile) -> None:
        super().__init__(port, snapshot, compile_block)
        self.source = port.source.label.data

    def initial(self) -> list[list[Any]]:
        return [column.copy() for column in self.snapshot[self.source]]

    def write(self, op: law.PublishOp, item: int, site: int, element: Element, keys: Element) -> None:
        for (at, component), scalar in zip(self.scalars_at(site), element, strict=True):
            self.snapshot[self.name][component][at] = scalar

    def commit(self) -> None:
        self.snapshot.publish(self.store, dict(enumerate(zip(*self.snapshot[self.name], strict=True))))


def publication_of(port: law.Port, snapshot: Snapshot, compile_block: Compile) -> Publication:
    if isinstance(port, law.ReduceOp) and port.order == "tree":
        return TreeReduce(port, snapshot, compile_block)
    kinds: dict[str, Any] = {kind.__name__.lower(): kind for kind in (Unique, Reduce, Resolve, Collect, Keyed, State)}
    kind: Any = Printed if port.prints else kinds[port.law]
    return kind(port, snapshot, compile_block)


def settle(publications: Sequence[Publication]) -> None:
    """Raises the first failure among a stage's publications, or else commits them all."""
    uniques = [publication for publication in publications if isinstance(publication, Unique)]
    if conflicts := [unique.conflict for unique in uniques if unique.conflict]:
        raise min(conflicts)[1]
    for publication in publications:
        if isinstance(publication, Collect | Keyed):
            publication.check_capacity()
    for unique in uniques:
        unique.check_coverage()
    for publication in publications:
        publication.commit()
