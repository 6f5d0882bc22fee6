"""Reductions from a split domain into a field that every rank holds: local stages, a gather, and a last fold."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Region, SSAValue

from localmath.dialects import law
from localmath.dialects.plan import TREE_BLOCK as BLOCK
from localmath.dialects.scalars import value_type
from localmath.passes.analysis.writes import fold_kinds
from localmath.passes.distribute import parts
from localmath.passes.distribute.accesses import Tree, Work
from localmath.passes.distribute.distribution import Distribution, Fetch
from localmath.passes.distribute.localise import selecting
from localmath.passes.distribute.rosters import Away, Row
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.totals import Totals
from localmath.passes.distribute.writing import Declarations, Writer, before, erase, place, record_of, zeros
from localmath.passes.emit.builder import Index
from localmath.passes.emit.folds import identities
from localmath.passes.emit.memory import Site

_HALF = BLOCK // 2
MOST_GATHERED = 4 * BLOCK
"""Nodes of a tree that every rank may receive. Above this the ranks share another level."""


class Reductions:
    """The steps that follow one local stage."""

    def __init__(
        self,
        work: Work,
        scheme: Scheme,
        declarations: Declarations,
        distribution: Distribution,
        ranks: int,
        row: Row | None,
        stay: Away | None,
        totals: Totals,
    ) -> None:
        self.row, self.stay, self.totals = row, stay, totals
        self.work, self.scheme, self.declarations, self.distribution = work, scheme, declarations, distribution
        self.stage, self.part, self.ranks = work.stage, scheme.parts[work.items.shape], ranks
        self.last: law.Step = self.stage

    @functools.cached_property
    def gate(self) -> SSAValue | None:
        """The stage may change its own gate."""
        gate, unit = self.stage.gate, self.declarations.unit
        source = gate and gate.owner
        if not isinstance(source, law.FieldOp) or source not in [port.store for port in law.ports_of(self.stage)]:
            return gate
        copy = self.declarations.field(f"{source.label.data}_before", unit, source.dtype)
        stage = law.StageOp(f"{self.stage.label.data}.gate", unit.handle)
        previous = self.stage.prev_op
        place(stage, previous if isinstance(previous, law.ExchangeOp) else self.stage)
        b = Writer(stage.body.block, stage.location)
        b.overwrite(copy, b.at(unit, stage.binders), [b.read(source, b.at(source.space, [0]))])
        return copy.handle

    def _then(self, step: law.Step) -> None:
        place(step, self.last, after=True)
        self.last = step

    def _stage(self, suffix: str, space: law.SpaceOp) -> tuple[law.StageOp, Writer]:
        stage = law.StageOp(f"{self.stage.label.data}.{suffix}", space.handle, gate=self.gate)
        stage.location = self.stage.location
        return stage, Writer(stage.body.block, stage.location)

    def _total(self, port: law.Port, own: law.FieldOp, gathered: law.FieldOp) -> tuple[law.StageOp, Writer]:
        stage, b = self._stage("total", gathered.space)
        self.totals.pairs.append((own.handle, gathered.handle))
        self.totals.stages.append(stage)
        if isinstance(port, law.ReduceOp) and port.order == "relaxed":  # every rank must get the same bits
            port.ordering = StringAttr("canonical")
        port.detach()
        b.block.add_op(port)
        return stage, b

    def _field(self, name: str, shape: Sequence[int], dtype: np.dtype) -> law.FieldOp:
        return self.declarations.field(name, self.declarations.space(f"{name}_space", shape), dtype)

    def _redirect(self, port: law.ReduceOp, field: law.FieldOp, seed: Block, combine: Block) -> law.ReduceOp:
        with before(port) as b:
            order = "canonical" if port.order == "tree" else port.order
            return b.insert(law.ReduceOp(field.handle, combine, seed, order))

    def combine(self, trees: Mapping[law.Port, Tree | None]) -> None:
        for port, tree in trees.items():
            if isinstance(port, law.ResolveOp):
                self.resolve(port)
            elif isinstance(port, law.ReduceOp):
                self.order_free(port) if tree is None else self.tree(port, tree)

    def owns_item(self, b: Writer) -> SSAValue | None:
        return self._own(b)[0]

    def resolve(self, port: law.ResolveOp) -> None:
        """Each rank's winners go on with their keys and their items, which break the last ties."""
        store, scores, highest = port.store, port.dtypes_of(port.scores), port.highest is not None
        assert isinstance(store, law.FieldOp)
        ties, word, scalars = port.dtypes_of(port.ties), np.dtype(np.int64), len(port.value_types)
        element = record_of([np.dtype(bool), *law.components(store.dtype), *port.key_dtypes, word])
        share = self.declarations.field(f"{store.label.data}_share", store.space, element)
        with before(port) as b:
            local = b.insert(law.ResolveOp(share.handle, scores, ties, highest, zeros(element, port)))
            fill = port.blank and port.fill.detach_block(0)
            last = b.insert(law.ResolveOp(store.handle, scores, (*ties, word), highest, fill))
        for publish in port.publishes:
            with before(publish) as b:
                binders = self.row.binders if self.row else self.scheme.binders(b, self.work)
                item = b.number(Site(self.work.items.shape, tuple(binders)).flat(b))
                values = [b.truth(True), *publish.values, *publish.keys, item]
                b.insert(law.PublishOp(local.port, publish.site, values, publish.keys))
            erase(publish)
        erase(port)

        shares = self._field(f"{store.label.data}_shares", (self.ranks, store.size), element)
        stage, b = self._total(last, share, shares)
        present, *values = b.element(shares, b.at(shares.space, stage.binders))
        with b.when(present):
            b.insert(law.PublishOp(last.port, b.at(store.space, stage.binders[1:]), values[:scalars], values[scalars:]))

    def order_free(self, port: law.ReduceOp) -> None:
        """Each rank folds its own items onto the identity, and every rank folds those results."""
        store = port.store
        assert isinstance(store, law.FieldOp)
        name = store.label.data
        share = self.declarations.field(f"{name}_share", store.space, store.dtype)
        b = Writer(Block(), port.location)
        b.insert(law.YieldOp(identities(b, fold_kinds(port) or (), law.components(port.store.dtype))))
        local = self._redirect(port, share, b.block, _copy(port.combine))
        for publish in port.publishes:
            with before(publish) as b, b.when(self.owns_item(b)):
                b.publish(local, publish.site, publish.values)
            erase(publish)

        shares = self._field(f"{name}_shares", (self.ranks, store.size), store.dtype)
        stage, b = self._total(port, share, shares)
        b.publish(port, b.at(store.space, stage.binders[1:]), b.element(shares, b.at(shares.space, stage.binders)))

    @property
    def _domain(self) -> law.SpaceOp:
        return self.scheme.spaces[self.work.items.shape]

    @functools.cached_property
    def _owned(self) -> law.FixedOp:
        chosen = np.zeros(self.part.local_shape, bool)
        chosen[self.part.local_index] = True
        return selecting(self.declarations, f"{self.work.space.label.data}_owned", self._domain, chosen)

    def _own(self, b: Writer) -> tuple[SSAValue | None, SSAValue]:
        """Whether the rank owns the item, where it may not; and the item's site in its part or its stay."""
        if self.row and self.stay:
            return b.read(self.stay.residents, self.row.site), self.row.site
        if self.row:
            return self.scheme.place(b, self.work.space, self.row.binders)
        site = b.at(self._domain, self.stage.binders)
        return None if self.work.is_local else b.compare("sge", b.lane(self._owned, site), 0), site

    def tree(self, port: law.ReduceOp, tree: Tree) -> None:
        """Leaves go to the rank that has their block.

        A node is a flag that says whether it is present, and a value. The leaves of a dense tree are values alone.
        """
        store = port.store
        assert isinstance(store, law.FieldOp)
        name, node = store.label.data, np.dtype([("present", bool), ("value", store.dtype)])
        is_dense = tree.is_dense and (self.row is None or self.stay is not None)
        nodes = self.declarations.field(f"{name}_leaves", self._domain, store.dtype if is_dense else node)
        self._write_leaves(port, self.stay.roster.column(nodes) if self.stay else nodes, is_dense)
        if self.stay:
            self._then(self.stay.returning([nodes]))
        source, owners_of = self.part, self.scheme.owner_map(self.work.items.shape)
        while True:
            size = math.prod(source.shape)
            blocks = -(-size // (BLOCK * self.ranks))
            first = source.rank * blocks * BLOCK
            leaves = min(max(size - first, 0), blocks * BLOCK)
            run = self._field(f"{name}_run", (blocks * BLOCK,), nodes.dtype)
            route = parts.route_of_ranges(
                source, owners_of, [first], [first + leaves], functools.partial(np.add, -first)
            )
            fetch = Fetch(nodes.label.data, source, route)
            self._then(law.MoveOp(self.distribution.add(fetch), nodes.handle, run.handle))
            nodes = self._field(f"{name}_nodes", (blocks,), node)
            self._halve(port, run, nodes, leaves if is_dense else None)
            is_dense = False
            if blocks == 1 or blocks * self.ranks <= MOST_GATHERED:
                break
            source = parts.Block(source.rank, [parts.even_cuts(blocks * self.ranks, self.ranks)])
            owners_of = source.owners_of

        gathered = self._field(f"{name}_gathered", (blocks * self.ranks,), node)
        stage, b = self._total(port, nodes, gathered)
        present, *value = b.element(gathered, b.at(gathered.space, stage.binders))
        with b.when(present):
            b.publish(port, b.at(store.space, tree.destination), value)

    def _write_leaves(self, port: law.ReduceOp, leaves: law.FieldOp, is_dense: bool) -> None:
        if is_dense:
            with before(port) as b:
                local: law.Port = b.insert(law.UniqueOp(leaves.handle))
        elif self.stay and self.row:  # a seed would go through all the room
            with before(port) as b:
                local = b.insert(law.UniqueOp(leaves.handle))
                b.publish(local, self.row.site, b.inline(zeros(leaves.dtype, port), []))
        else:
            types = [value_type(dtype) for dtype in law.components(leaves.dtype)]
            combine = Writer(Block(arg_types=types * 2), port.location)
            total, write = combine.block.args[: len(types)], combine.block.args[len(types) :]
            combine.insert(law.YieldOp(_join(combine, port, total, write)))
            local = self._redirect(port, leaves, zeros(leaves.dtype, port), combine.block)
        for publish in port.publishes:
            with before(publish) as b:
                is_owned, site = self._own(b)
                with b.when(is_owned if self.row else None):  # nothing reads the leaf of a ghost
                    b.publish(local, site, publish.values if is_dense else [b.truth(True), *publish.values])
            erase(publish)

    def _halve(self, port: law.ReduceOp, run: law.FieldOp, nodes: law.FieldOp, dense: int | None) -> None:
        """Each item combines one block by halves. With `dense` the run has no flags, and that many leaves."""
        stage, b = self._stage("blocks", nodes.space)
        self._then(stage)
        rows = [b.insert(law.ArrayOp(_HALF, value_type(dtype))).array for dtype in law.components(run.dtype)]
        first = b.mul(stage.binders[0], BLOCK)
        leaves = BLOCK if dense is None else b.min(b.sub(dense, first), BLOCK)

        def get(position: Index) -> list[SSAValue]:
            slot = b.insert(law.SlotOp(b.number(position), _HALF)).slot
            return [b.insert(law.GetOp(row, slot)).value for row in rows]

        def put(position: SSAValue, node: Sequence[SSAValue]) -> None:
            slot = b.insert(law.SlotOp(position, _HALF)).slot
            for row, value in zip(rows, node, strict=True):
                b.insert(law.PutOp(row, slot, value))

        def join(left: Sequence[SSAValue], right: Sequence[SSAValue]) -> list[SSAValue]:
            return _join(b, port, left, right) if dense is None else b.inline(port.combine.block, [*left, *right])

        def leaf(k: Index, step: int) -> list[SSAValue]:
            return b.element(run, b.at(run.space, [b.add(first, k)], [step]))

        pairs = b.max(b.sub(leaves, _HALF), 0)
        with b.counting(pairs, _HALF) as k:
            put(k, join(leaf(k, 0), leaf(k, _HALF)))
        if dense is not None:
            with b.counting(_HALF, _HALF, begin=pairs) as k:
                put(k, leaf(k, 0))
        for half in (_HALF >> level for level in range(1, _HALF.bit_length())):
            with b.counting(b.min(b.sub(leaves, half), half), half) as k:
                put(k, join(get(k), get(b.add(k, half))))
        flag = [] if dense is None else [b.compare("sgt", leaves, 0)]
        b.overwrite(nodes, b.at(nodes.space, stage.binders), [*flag, *get(0)])


def _join(b: Writer, port: law.ReduceOp, left: Sequence[SSAValue], right: Sequence[SSAValue]) -> list[SSAValue]:
    values = zip(left[1:], right[1:], b.inline(port.combine.block, [*left[1:], *right[1:]]), strict=True)
    return [b.either(left[0], right[0]), *(b.select(right[0], b.select(left[0], both, y), x) for x, y, both in values)]


def _copy(region: Region) -> Block:
    return region.clone().detach_block(0)
