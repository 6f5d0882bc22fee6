"""law-distribute."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from localmath.dialects import law
from localmath.dialects.facts import fact, set_fact
from localmath.dialects.levels import require_level
from localmath.dialects.locations import error_at
from localmath.float_mode import in_default_float_mode
from localmath.passes.distribute import accesses
from localmath.passes.distribute.accesses import Shape
from localmath.passes.distribute.batches import Batch, batch
from localmath.passes.distribute.collections import Collections
from localmath.passes.distribute.copies import Copies
from localmath.passes.distribute.directory import Alone, Directory, Peers
from localmath.passes.distribute.distribution import Distribution
from localmath.passes.distribute.freshness import Freshness
from localmath.passes.distribute.grids import Grids, blocks_of
from localmath.passes.distribute.lines import wishes
from localmath.passes.distribute.meshes import Meshes
from localmath.passes.distribute.postponing import postpone_folds
from localmath.passes.distribute.relays import relay_wishes
from localmath.passes.distribute.rosters import Away
from localmath.passes.distribute.scheme import Scheme
from localmath.passes.distribute.share import Share
from localmath.passes.distribute.simplify import simplify
from localmath.passes.distribute.stays import Stay, find_stays
from localmath.passes.distribute.tables import Bound, Tables
from localmath.passes.distribute.totals import sharing_gathers
from localmath.passes.distribute.tours import Tour, find_tours
from localmath.passes.distribute.ways import Way, way_of
from localmath.passes.distribute.windows import unroll_windows
from localmath.passes.distribute.writing import Declarations
from localmath.passes.footprint import annotate, describe
from localmath.passes.verify import verify_law

_PUBLISHES = Way("whole", "it publishes what the stage before has kept, in order")
_CHAINS = Way("relayed", "it folds what the stage before has kept onto the total of the rank before")


@dataclass
class Partition:
    """What the user asks of some shapes: to stay whole, a number of ranks along each axis, or each site's owner.

    `givers` has the rank that brought each row of some tables. Like `owners`, it has only this process's run.
    """

    whole: set[Shape | str] = field(default_factory=set)
    """With the names of the collections that stay so."""
    slabs: dict[Shape, Sequence[int]] = field(default_factory=dict)
    owners: dict[Shape, np.ndarray] = field(default_factory=dict)
    givers: dict[Shape, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class LawDistribute(ModulePass):
    """Rewrites a law as one rank's share of it: local spaces, the items that touch them, and communication.

    `depth` is the most rounds of a stencil between two exchanges, or 0 to go by `cache`. In text a fixed relation
    gives its `endpoints`, and a space may give its `owners`.
    """

    name = "law-distribute"
    rank: int = 0
    ranks: int = 1
    depth: int = 0
    cache: int = law.Options.cache

    @in_default_float_mode
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_level(op, "law", self.name)
        partition = Partition()
        for space in op.ops:
            if isinstance(space, law.SpaceOp) and (owners := fact(space, "owners")) is not None:
                fits = isinstance(owners, list) and len(owners) == space.size and set(owners) <= set(range(self.ranks))
                space.require(fits, "`owners` has one rank for each item")
                partition.owners[space.shape] = np.array(owners)
        self.distribute(op, {}, partition)

    def distribute(
        self, module: ModuleOp, bound: Bound, partition: Partition, peers: Peers | None = None
    ) -> Distribution:
        """With `peers`, the ranks do this together."""
        if not 0 <= self.rank < self.ranks or self.depth < 0 or fact(module, "law.rank") is not None:
            raise error_at(module, "pass_order", "law-distribute runs once, with 0 <= rank < ranks and 0 <= depth")
        verify_law(module)
        annotate(module)
        declarations, distribution = Declarations(module), Distribution()
        collections = Collections(module, partition.whole, declarations, distribution)
        stages = [stage for stage in law.stages_in(module) if stage not in collections.appends.local]
        for stage in stages:
            simplify(stage, declarations)
            describe(stage)
        split = _split_shapes(stages, partition, collections.shapes)
        folds = {stage: postpone_folds(stage, split, declarations, self.rank, self.ranks) for stage in stages}
        known = [stage for stage in stages if way_of(stage, split).kind == "split"]
        is_mesh = bool(partition.owners) or any(accesses.needs_tables(stage, split) for stage in known)
        wished = [*wishes(stages, split), *relay_wishes(stages, split)]
        blocks = {} if is_mesh else blocks_of(split, self.rank, self.ranks, partition.slabs, wished)
        ways: dict[law.StageOp, Way] = {}
        for stage in stages:
            ways[stage] = way_of(stage, split, blocks)
            ways |= {fold.stage: _PUBLISHES if fold.run is None else _CHAINS for fold in folds[stage]}
        terms = {terms for each in folds.values() for fold in each for terms in fold.terms}
        lines = [shape for shape in blocks if len(shape) == 1 and self.ranks > 1]
        stays: dict[law.StageOp, Away] = {}
        for repeat, leader, lodged in [*find_stays(module, lines, ways, split, terms)]:
            stay = Stay(repeat, leader, lodged, blocks, terms, declarations, distribution)
            stays |= dict.fromkeys(lodged, stay)
        at_home = [stage for stage, way in ways.items() if way.kind == "split" and stage not in stays and lines]
        for stage, records, joins in [*find_tours(at_home, [*collections.split.values()], blocks)]:
            stays[stage] = Tour(stage, records, joins, blocks, declarations, distribution)
        copies = Copies(declarations, split, self.ranks)
        share = Share({stage: way for stage, way in ways.items() if way is not _CHAINS}, stays, copies, is_mesh)
        works = share.works
        distribution.stages = [share.described(stage, way) for stage, way in ways.items() if stage.body.ops]
        distribution.copies = {copy.label.data: field.label.data for field, copy in copies.of.items()}

        batches: dict[law.RepeatOp, Batch] = {}
        scheme: Scheme
        if is_mesh:
            tables, givers = Tables(bound, peers or Alone()), partition.givers
            owners = partition.owners | _owners_by_blocks(partition.slabs, tables.peers)
            scheme = Meshes(split, [*works.values()], declarations, tables, owners, givers, self.rank, self.ranks)
            distribution.replaced = {relation.label.data for relation in tables if relation.is_stored}
            tables.clear()
        else:
            for repeat in [op for op in module.walk() if isinstance(op, law.RepeatOp)]:
                batches |= batch(repeat, works, blocks, declarations, self.depth, self.cache)
            scheme = Grids(blocks, [*works.values()])
        waiting = sharing_gathers(works)
        Freshness(module, works, batches, copies).insert_transfers(scheme, distribution)
        for fold in (fold for each in folds.values() for fold in each):
            fold.link(scheme, distribution, self.rank, self.ranks)
        collections.find_owners(scheme)
        share.rewrite(scheme, waiting, distribution, self.rank)
        for stage, way in ways.items():
            if way.relay:
                way.relay.lay(works[stage], scheme, distribution)
        set_fact(module, "law.rank", {"rank": self.rank, "ranks": self.ranks})
        distribution.tables = declarations.tables
        return distribution


def _split_shapes(stages: Sequence[law.StageOp], partition: Partition, others: Sequence[Shape]) -> list[Shape]:
    asked = [*partition.slabs, *partition.owners, *others]
    split = accesses.split_shapes(stages, asked, partition.whole)
    for stage in stages:
        if unroll_windows(stage, split):
            describe(stage)
    return accesses.split_shapes(stages, asked, partition.whole)  # a stencil that has come to light ties its spaces


def _owners_by_blocks(slabs: Mapping[Shape, Sequence[int]], peers: Peers) -> dict[Shape, np.ndarray]:
    blocks = blocks_of(list(slabs), 0, 1, slabs)
    return {shape: block.owners_of(Directory(peers, math.prod(shape)).sites) for shape, block in blocks.items()}
