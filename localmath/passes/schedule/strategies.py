"""The table of strategies: each is a variant of a parallel form, with what it needs of a port to keep the port's law.

The chooser picks among those that a port allows, and the checker refuses the others.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum

from xdsl.dialects import scf
from xdsl.ir import Block, Operation

from localmath.dialects import law, plan
from localmath.dialects.law import Options, schedule_of
from localmath.dialects.law.schedules import PortSchedule
from localmath.dialects.scalars import ELEMENTARY_OPS, constant_value
from localmath.passes.analysis import regions, writes
from localmath.passes.analysis.companions import companions
from localmath.passes.analysis.sites import items_of, site_of
from localmath.passes.analysis.slices import Slice
from localmath.passes.analysis.usage import checks, components_read, usage
from localmath.passes.analysis.writes import writes_every_item
from localmath.sizes import (
    Extent,
    most_items,
    same,
)

Version = dict[law.Port, PortSchedule]

WITH_COPIES = ("private", "winners", "sift-copies", "logged")
TYPICAL_ROUNDS = 16
_MOST_QUEUED = 4096
"""Writes of one item, for which every queue between two threads needs room."""
_MOST_BATCHED = 48
"""Scalars that an item leaves in a batch."""
_MOST_RECALLED = 4
"""Writes in a body, each of which needs a copy of the body to break its ties."""
_COSTLY = {"arith.divf": 4, "math.sqrt": 4, "law.lane": 2, "law.publish": 4}


def cost(block: Block, part: Slice | None = None) -> int:
    """Roughly the operations of one item, or of a part of it."""
    total = 1
    for op in (op for op in block.ops if part is None or op in part.ops):
        if isinstance(op, law.LoopOp):
            total += _rounds(op) * cost(op.body.block, part)
        elif isinstance(op, scf.IfOp):
            total += max(cost(inner, part) for region in op.regions for inner in region.blocks)
        elif op.name != "arith.constant":
            total += _COSTLY.get(op.name, 12 if op.name.startswith("math.") else 1)
    return total


def slow_ops_in(ops: Iterable[Operation]) -> int:
    """Divisions and roots, which gain most from vectors. An elementary function counts as two."""
    return sum(2 if op.name in ELEMENTARY_OPS else op.name in ("arith.divf", "math.sqrt") for op in ops)


def _rounds(loop: law.LoopOp) -> int:
    """All of them if they are sure to run, and else a guess."""
    is_sure = loop.next.proceed is None and None not in (constant_value(loop.begin), constant_value(loop.end))
    return most_items(loop.maximum) if is_sure else min(most_items(loop.maximum), TYPICAL_ROUNDS)


def cost_of_writes(port: law.Port) -> int:
    return cost(law.stage_of(port).body.block, Slice(law.stage_of(port)).add_writes(port))


def has_loose_bound(port: law.Port) -> bool:
    """Whether items may make far fewer writes than their bound, so that workspace must follow a count of them."""
    return plan.Writes((), *writes.write_counts(port.publishes)).is_loose


def is_prefilled(port: law.Port) -> bool:
    """Whether a direct port's fill or seed needs a pass of its own, as the items do not visit every destination."""
    site = writes.private_site(port)
    return port.blank is not None and not (site and site.covers and law.stage_of(port).runs_every_item)


def assigns_every_item(port: law.Port) -> bool:
    return schedule_of(port).strategy == "direct" and law.stage_of(port).gate is None and writes_every_item(port)


def key_slice(port: law.Port) -> Slice:
    """What decides where the port's writes go."""
    return Slice(law.stage_of(port)).add_writes(port, values=False, keys=False)


def room_for_copies(port: law.Port, name: str, workers: int) -> Extent:
    """It is negative if a strategy's copies of the destination cost more than they save."""
    items, cells = items_of(law.stage_of(port)), port.store.size
    if name == "logged":  # its one copy spares an evaluation
        return items * cost_of_writes(port) - 2 * cells * port.store.dtype.itemsize
    if name == "sift-copies":  # they spare only tests
        margin = sum(plan.Writes(port.store.shape, stamp=writes.stamp(writes.in_order(port))).reach)
        return items * len(port.publishes) - 4 * (cells + 2 * workers * margin)
    return items * min(most_items(writes.most_writes(port)), TYPICAL_ROUNDS) - cells * workers


def versions(stage: law.StageOp) -> list[Version]:
    """A second one runs at the extents for which some port with an `otherwise` has no room for its copies."""
    first = {port: schedule_of(port) for port in law.ports_of(stage)}
    second = {port: PortSchedule(schedule.otherwise) for port, schedule in first.items() if schedule.otherwise}
    return [first, first | second] if second else [first]


def folded_together(version: Version) -> list[list[law.Port]]:
    """Each port once. Companions with the same strategy are one fold, with the first one's schedule."""

    def group(port: law.Port) -> tuple[law.Port, ...]:
        name = version[port].strategy
        others = companions(port) if name not in ("direct", "shadow") else [port]
        return tuple(other for other in others if version[other].strategy == name)

    return [*map(list, dict.fromkeys(map(group, version)))]


def snapshots(stage: law.StageOp) -> list[law.Store]:
    """What the stage's strategies would change while they still read it."""
    return list(dict.fromkeys(store for version in versions(stage) for store in _snapshots(stage, version)))


def _snapshots(stage: law.StageOp, version: Version) -> list[law.Store]:
    phases = {port: STRATEGIES[schedule.strategy].phase for port, schedule in version.items()}
    passes = [ports for ports in folded_together(version) if phases[ports[0]] is Phase.OWN_PASS]
    passes.append([port for port, phase in phases.items() if phase is Phase.LAST_PASS])
    changed: list[law.Port] = []
    needed: dict[law.Store, None] = {}
    for members in filter(None, passes):
        part = Slice(stage)
        for port in members:
            part.add_writes(port)
        reads = part.usage.reads
        for port in members:
            if writes.keeps_records(port):  # it writes past the count, where nothing reads
                continue
            if not _works_in_place(port, version[port].strategy, part):
                changed.append(port)
        spoilt = {port.store for port in changed if _meets_reads(port, part)}
        needed |= dict.fromkeys(store for store in reads if store in spoilt)
    return list(needed)


def _works_in_place(port: law.Port, strategy: str, part: Slice) -> bool:
    """Whether the last evaluation changes nothing that it reads, but for what an item stores when it has read all."""
    stage = law.stage_of(port)
    if strategy not in ("direct", "scatter") or (is_prefilled(port) if strategy == "direct" else port.blank):
        return False
    own, sites = writes.private_site(port) if strategy == "direct" else None, part.usage.reads.get(port.store, ())
    if all(own and site == own for site in sites):
        return True
    read = regions.read_from(stage, port.store, part.ops)
    if read is None or port.blank is not None:
        return False
    others = [each for each in read if not own or site_of(each.op) != own]
    return regions.spare_the_reads(regions.written_by(port), others)


def _meets_reads(port: law.Port, part: Slice) -> bool:
    is_whole = len(port.components) == len(law.components(port.store.dtype))
    return is_whole or not components_read(part.ops, port.store).isdisjoint(port.components)


def _is_tree(port: law.Port) -> bool:
    return isinstance(port, law.ReduceOp) and port.order == "tree" and bool(port.publishes)


def _is_inside(port: law.Port) -> bool:
    site = writes.private_site(port)
    return site is not None and site.is_inside


def _has_own_destinations(port: law.Port) -> bool:
    return writes.private_site(port) is not None if isinstance(port, law.UniqueOp) else _is_inside(port)


def _fits_batches(port: law.Port) -> bool:
    scalars = len(port.publishes) * (1 + len(port.value_types) + len(port.key_dtypes))
    return (
        not same(port.store.size, 0)
        and 0 < scalars <= _MOST_BATCHED
        and Slice(law.stage_of(port)).add_writes(port).is_flat
    )


def _can_be_numbered(port: law.Port) -> bool:
    return (
        len(port.publishes) <= _MOST_RECALLED
        and most_items(law.stage_of(port).domain.size) * len(port.publishes) < 2**32
    )


def _is_grouped(port: law.Port) -> bool:
    return isinstance(port, law.CollectOp) and port.store.groups is not None


def _needs_sorting(port: law.Port) -> bool:
    adds_nothing = writes.keeps_records(port) and not port.publishes
    return (_is_grouped(port) or bool(port.key_dtypes)) and not adds_nothing


def _has_flat_checks(port: law.Port) -> bool:
    stage = law.stage_of(port)
    return schedule_of(port).strategy == "sorted" or Slice(stage).add_checks(checks(stage)).is_flat


def _is_only_fold(port: law.Port) -> bool:
    return all(len(folded_together(version)) == 1 for version in versions(law.stage_of(port)))


def _is_unread(port: law.Port) -> bool:
    stage = law.stage_of(port)
    return port.store not in usage(stage).reads or port.store in snapshots(stage)


def _is_in_innermost_repeat(port: law.Port) -> bool:
    repeat = law.stage_of(port).parent_op()
    return isinstance(repeat, law.RepeatOp) and not any(isinstance(step, law.RepeatOp) for step in repeat.body.ops)


@dataclass(frozen=True)
class Need:
    text: str
    holds: Callable[[law.Port], object]


OWN_DESTINATIONS = Need("each item has a static destination of its own", _has_own_destinations)
INSIDE = Need("each item has a static destination of its own, inside the field", _is_inside)
NO_GAPS = Need("a total port is proved to cover its field", lambda port: not writes.can_miss(port))
TREE = Need("the order is `tree`", _is_tree)
NO_TREE = Need("the order is not `tree`", lambda port: not _is_tree(port))
ANY_ORDER = Need(
    "the writes may combine in any order", lambda port: isinstance(port, law.ResolveOp) or writes.is_order_free(port)
)
TOPOLOGY = Need("no field or parameter decides the destinations", lambda port: key_slice(port).usage.is_topological)
TIGHT_BOUND = Need("items make about as many writes as they may", lambda port: not has_loose_bound(port))
FEW_WRITES = Need(f"an item makes at most {_MOST_QUEUED} writes", lambda port: writes.most_writes(port) <= _MOST_QUEUED)
BATCHABLE = Need(f"an item writes 1 to {_MOST_BATCHED} scalars, with no loop or local array", _fits_batches)
STAMP = Need("an item always writes, at fixed distances", lambda port: writes.stamp(writes.in_order(port)))
NUMBERED = Need(f"the body has at most {_MOST_RECALLED} writes, and all items' fit 32 bits", _can_be_numbered)
UNSORTED = Need("the records have no groups or keys", lambda port: not _needs_sorting(port))
SORTED = Need("the records have groups or keys", _needs_sorting)
GROUPS_ONLY = Need("the records have groups and no keys", lambda port: _is_grouped(port) and not port.key_dtypes)
REPLACES = Need("it keeps no records", lambda port: not writes.keeps_records(port))
ONE_WRITE = Need("the body has one write", lambda port: len(port.publishes) == 1)
ONLY_PORT = Need("the stage has no other port", lambda port: len(law.ports_of(law.stage_of(port))) == 1)
ONLY_FOLD = Need("the stage has no other port, or they fold as one", _is_only_fold)
FLAT_CHECKS = Need("on a CPU, the checks need no loop or local array", _has_flat_checks)
IN_BATCHES = Need(
    "`private` also has `batches`", lambda port: schedule_of(port).batches or schedule_of(port).strategy != "private"
)
EVERY_ITEM = Need("every item always assigns its own element", assigns_every_item)
FILLS_LINES = Need(
    "every item always assigns its own element, or the strategy is `compress`",
    lambda port: assigns_every_item(port) or schedule_of(port).strategy == "compress",
)
UNREAD = Need("the stage does not update the field in place", _is_unread)
INNERMOST = Need("its stage stands in an innermost repeat", _is_in_innermost_repeat)


class Phase(Enum):
    """When a strategy evaluates the stage, which decides what needs a snapshot."""

    BEFORE = "before anything has changed"
    OWN_PASS = "by itself, port after port, while it changes its destination"
    LAST_PASS = "in one last evaluation, which all such ports share"


@dataclass(frozen=True)
class Strategy:
    form: str
    laws: tuple[str, ...]
    targets: tuple[str, ...]
    phase: Phase
    needs: tuple[Need, ...] = ()


@dataclass(frozen=True)
class Refinement:
    """A flag in a port's schedule, for some strategies."""

    strategies: tuple[str, ...]
    targets: tuple[str, ...]
    needs: tuple[Need, ...]


_CPU, _GPU, _BOTH = ("cpu",), ("cuda",), ("cpu", "cuda")
_FOLDS, _COLLECT = ("reduce", "resolve"), ("collect",)
_BEFORE, _OWN, _LAST = Phase
_COPIES, _OWNERS, _PARTITION, _ATOMICS = (
    f"fold by key: {family}" for family in ("private copies", "owner filter", "partition then fold", "atomics")
)

STRATEGIES = {
    "direct": Strategy("map", ("unique", *_FOLDS), _BOTH, _LAST, (NO_TREE, OWN_DESTINATIONS, NO_GAPS)),
    "shadow": Strategy("map", ("unique", *_FOLDS), _BOTH, _BEFORE, (NO_TREE, INSIDE, NO_GAPS)),
    "private": Strategy(_COPIES, _FOLDS, _CPU, _BEFORE, (NO_TREE, ANY_ORDER)),
    "winners": Strategy(_COPIES, ("resolve",), _CPU, _OWN, (BATCHABLE, NUMBERED)),
    "logged": Strategy("fold by key: logs", _FOLDS, _CPU, _BEFORE, (NO_TREE,)),
    "serial": Strategy(_OWNERS, _FOLDS, _CPU, _OWN, (NO_TREE,)),
    "sift": Strategy(_OWNERS, _FOLDS, _CPU, _OWN, (NO_TREE, BATCHABLE)),
    "sift-copies": Strategy(_OWNERS, _FOLDS, _CPU, _BEFORE, (NO_TREE, BATCHABLE, STAMP)),
    "owner": Strategy(_OWNERS, _FOLDS, _CPU, _OWN, (NO_TREE,)),
    "buckets": Strategy(_PARTITION, _FOLDS, _CPU, _OWN, (NO_TREE, TOPOLOGY, TIGHT_BOUND)),
    "route-items": Strategy(_PARTITION, _FOLDS, _CPU, _OWN, (NO_TREE,)),
    "route-writes": Strategy(_PARTITION, _FOLDS, _CPU, _OWN, (NO_TREE, FEW_WRITES)),
    "sorted": Strategy(_PARTITION, ("reduce",), _GPU, _OWN, (NO_TREE,)),
    "atomic": Strategy(_ATOMICS, ("reduce",), _GPU, _LAST, (NO_TREE, ANY_ORDER)),
    "contest": Strategy(_ATOMICS, ("resolve",), _GPU, _LAST),
    "scatter": Strategy(_ATOMICS, ("unique",), _BOTH, _LAST),
    "tree": Strategy("tree", ("reduce",), _BOTH, _BEFORE, (TREE,)),
    "append": Strategy("partition", _COLLECT, _BOTH, _LAST, (UNSORTED,)),
    "compress": Strategy("partition", _COLLECT, _BOTH, _OWN, (UNSORTED, ONLY_PORT, ONE_WRITE, BATCHABLE)),
    "group": Strategy("partition", _COLLECT, _CPU, _LAST, (GROUPS_ONLY, REPLACES)),
    "sort": Strategy("partition", _COLLECT, _BOTH, _BEFORE, (SORTED,)),
    "merge": Strategy("sort, then partition", ("keyed",), _BOTH, _BEFORE),
    "walk": Strategy("sweep", ("state",), _BOTH, _BEFORE),
}

REFINEMENTS = {
    "batches": Refinement(("private", "winners", "owner", "serial"), _CPU, (BATCHABLE,)),
    "checks": Refinement(("private", "winners", "sift-copies", "sorted"), _BOTH, (IN_BATCHES, ONLY_FOLD, FLAT_CHECKS)),
    "streams": Refinement(("direct", "compress"), _CPU, (FILLS_LINES, UNREAD)),
    "alternates": Refinement(("direct",), _BOTH, (INNERMOST, EVERY_ITEM)),
}


def obstacle(port: law.Port, name: str, options: Options) -> str | None:
    """The first thing that a strategy or a refinement needs and the port lacks."""
    rule = STRATEGIES.get(name) or REFINEMENTS[name]
    if isinstance(rule, Strategy) and port.law not in rule.laws:
        return f"the port's law is {' or '.join(rule.laws)}"
    if isinstance(rule, Refinement) and schedule_of(port).strategy not in rule.strategies:
        return f"the strategy is {' or '.join(rule.strategies)}"
    if options.target not in rule.targets:
        return f"the target is {' or '.join(rule.targets)}"
    return next((need.text for need in rule.needs if not need.holds(port)), None)


def allows(port: law.Port, options: Options, name: str) -> bool:
    return obstacle(port, name, options) is None
