"""Which of the strategies that a port allows is likely to be the fastest, and why."""

from functools import partial

from localmath.dialects import law
from localmath.dialects.law import Options, decide, pin_of
from localmath.passes.analysis import topology, writes
from localmath.passes.analysis.companions import companions
from localmath.passes.analysis.sites import items_of, volume
from localmath.passes.analysis.slices import Slice
from localmath.passes.analysis.usage import Usage, checks, may_be_endless, usage
from localmath.passes.schedule.strategies import (
    TYPICAL_ROUNDS,
    WITH_COPIES,
    allows,
    cost,
    cost_of_writes,
    has_loose_bound,
    is_prefilled,
    key_slice,
    room_for_copies,
    slow_ops_in,
)
from localmath.sizes import (
    at_most,
    most_items,
    typical,
)

ASKED_FOR = "it was asked for"
_MOST_SIFTERS = 4
"""Threads that each evaluate every item. With more, routing the writes costs less."""
_COSTLY_WRITE = 24
"""Operations for each write, from which a second evaluation costs more than a log."""
_ROUTES_A_GRAIN = 1500
"""Writes that can be sent to another thread for the cost of starting one. Both mostly wait for cache lines."""


def workers_for(stage: law.StageOp, options: Options) -> int:
    return min(options.workers(_work(stage)), max(_items(stage), 1))


def refine(stage: law.StageOp, options: Options) -> None:
    """Once each port has its strategy."""
    ports = law.ports_of(stage)
    moved = sum(store.size * store.dtype.itemsize for store in {*usage(stage).reads, *(port.store for port in ports)})
    pays = {
        "batches": lambda port: _work(stage) >= options.grain and _gains_from_vectors(port),
        "checks": lambda _: _has_checks_of_data(stage),
        "streams": lambda _: not at_most(moved, options.cache),
    }
    for port in ports:
        for name, is_worth_it in pays.items():
            pinned = getattr(pin_of(port), name)
            decide(port, **{name: allows(port, options, name) and is_worth_it(port) if pinned is None else pinned})


def other_strategy(port: law.Port, options: Options, workers: int) -> str:
    """For the extents at which the best one's copies would be too large, if there are any."""
    name, _ = best_strategy(port, options, workers)
    if name not in WITH_COPIES or at_most(0, room_for_copies(port, name, workers)):
        return ""
    other, _ = _cpu_fold(port, options, workers, with_copies=False)
    return "" if other == name or most_items(port.store.size) * workers <= options.grain else other


def best_strategy(port: law.Port, options: Options, workers: int) -> tuple[str, str]:
    can = partial(allows, port, options)
    if can("walk"):
        return "walk", "each item sees the writes of those before it"
    if port.prints and law.stage_of(port).ordered:
        return "append", "each item prints in its turn"
    if can("merge"):
        return "merge", "the writes are sorted stably by key, after the held records, and each run is folded"
    if isinstance(port, law.CollectOp):
        return _collect(port, options)
    if can("tree"):
        return "tree", "the tree order was asked for"
    if can("shadow") and _checks_are_costly(law.stage_of(port)):
        return "shadow", "the checks need most of the body, so one evaluation makes them and writes a copy"
    if can("direct"):
        return "direct", "each item has a destination of its own"
    if can("scatter"):
        return "scatter", "writers claim their destinations first, which finds conflicts and gaps"
    if not options.on_gpu:
        return _cpu_fold(port, options, workers)
    if can("contest"):
        return "contest", "atomic minima over the keys and then the order find each winner"
    if can("atomic"):
        return "atomic", "the operation may go in any order"
    if key_slice(port).usage.is_topological:
        return "sorted", "the destinations follow from topology, so one sort turns the scatter into a gather"
    return "sorted", "writes are sorted stably by destination and folded by segment"


def _collect(port: law.CollectOp, options: Options) -> tuple[str, str]:
    can = partial(allows, port, options)
    if can("group"):
        return "group", "records are counted by group, which gives each its place"
    if can("sort") and port.keep:
        return "sort", "the held records and then the new ones are staged, and sorted stably by group and key"
    if can("sort"):
        return "sort", "records are staged in canonical order and sorted stably by group and key"
    if port.keep and not port.publishes:
        return "append", "there is nothing to add"
    if (
        can("compress")
        and not port.drops
        and not writes.write_counts(port.publishes)[0]
        and _work(law.stage_of(port)) >= options.grain
    ):
        if options.on_gpu:
            return "compress", "a block evaluates its items once, and looks back at earlier blocks for their place"
        return "compress", "records are evaluated in vectors, and those that are kept are moved together"
    return "append", "counts and a scan give each part of the items its place"


def _cpu_fold(port: law.Port, options: Options, workers: int, with_copies: bool = True) -> tuple[str, str]:
    def can(name: str) -> bool:
        is_allowed = all(allows(each, options, name) for each in companions(port))
        return is_allowed and (name not in WITH_COPIES or (with_copies and may_have_room(name)))

    def may_have_room(name: str) -> bool:
        room = room_for_copies(port, name, workers)
        return room >= 0 if isinstance(room, int) else not at_most(room, 0)

    stage, keys = law.stage_of(port), key_slice(port).usage
    if _writes_in_open_loop(port):
        folds = [other for other in law.ports_of(stage) if allows(other, options, "logged") and not _is_own(other)]
        if workers > 1 and can("private") and all(allows(other, options, "private") for other in folds):
            return "private", "copies merged in the order of the threads give the same result, and they are small"
        if can("logged") and _pays_for_logs(port, workers):
            return "logged", "the evaluation that checks an item also makes its writes, to a copy or to a log"
        return "serial", "an item's writes are many and cheap, so moving them would cost more than folding them"
    batches = _work(stage) >= options.grain and can("sift")
    if batches and can("winners") and _pays_for_numbers(port):
        return "winners", "copies hold a write's leading keys and its number, and the winners are evaluated again"
    if workers == 1 and batches and not keys.is_topological:
        if _takes_checks(port) and can("sift-copies"):
            return "sift-copies", "one thread checks and evaluates the items in vectors, and applies them to a copy"
        return "sift", "one thread evaluates the items in vectors, and then applies their writes in order"
    if workers == 1 and _work(stage) >= options.grain and can("private"):
        return "private", "a copy lets the writes go in vectors, or share the evaluation that checks their item"
    if workers == 1:
        return "private" if port.law == "resolve" else "serial", "there is too little work for a second thread"
    if can("private"):
        return "private", "copies merged in the order of the threads give the same result, and they are small"
    if keys.is_topological and keys.relations and all(map(topology.is_coherent, keys.relations)):
        return "owner", "the topology is coherent: a thread owns some destinations and scans the items that touch them"
    if keys.is_topological and not keys.relations and writes.common_site(port) is None:
        return "owner", "the destinations follow from the item: a thread owns some and scans the items that touch them"
    if can("buckets") and keys.relations:
        return "buckets", "the topology is scattered: writes go to places counted once, and are folded in the cache"
    sifts, neighbours = batches and workers <= _MOST_SIFTERS, _writes_are_neighbours(port)
    if sifts and (neighbours or _takes_checks(port)) and can("sift-copies"):
        return "sift-copies", "a few threads sift many items into copies with margins, where an item's writes all fit"
    if sifts and (neighbours or len(port.publishes) == 1):
        return "sift", "each of a few threads evaluates the items in vectors, and applies the writes that it owns"
    if not _pays_for_routes(port, options, workers):
        if _is_steady(stage, keys):
            return "owner", "the repeat keeps the destinations: a thread owns some and scans the items that touch them"
        return "serial", "for so few threads, moving the writes would cost more than folding them"
    if neighbours:
        return "route-items", "an item's writes lie together, so the item is sent to the thread that owns them"
    if can("route-writes"):
        return "route-writes", "the destinations are scattered, so each write is sent to the thread that owns it"
    return "route-items", "an item may make more writes than a queue should hold, so the item is sent instead"


def _items(stage: law.StageOp) -> int:
    return typical(items_of(stage))


def _work(stage: law.StageOp) -> int:
    return _items(stage) * cost(stage.body.block)


def _is_own(port: law.Port) -> bool:
    return writes.private_site(port) is not None


def _has_open_loop(part: Slice) -> bool:
    return any(map(may_be_endless, part.ops))


def _writes_in_open_loop(port: law.Port) -> bool:
    """Whether the data decide how long it takes to find the port's writes."""
    part = Slice(law.stage_of(port)).add_writes(port)
    may_break = any(isinstance(op, law.LoopOp) and op.next.proceed for op in part.ops)
    is_searched = may_break or not key_slice(port).usage.is_topological
    return _has_open_loop(part) or (is_searched and (has_loose_bound(port) or _is_beside_loose_fold(port)))


def _is_beside_loose_fold(port: law.Port) -> bool:
    """It then shares that fold's evaluation."""
    return any(isinstance(other, law.ReduceOp) and has_loose_bound(other) for other in law.ports_of(law.stage_of(port)))


def _pays_for_logs(port: law.Port, workers: int) -> bool:
    """One thread needs no log. It still pays for the copy, unless only a few items may be running."""
    stage = law.stage_of(port)
    if workers == 1 and checks(stage) and stage.prefix is None and isinstance(stage.domain, law.SpaceOp):
        return True
    return cost_of_writes(port) >= _COSTLY_WRITE * min(most_items(writes.most_writes(port)), TYPICAL_ROUNDS)


def _pays_for_routes(port: law.Port, options: Options, workers: int) -> bool:
    writes_an_item = min(most_items(writes.most_writes(port)), TYPICAL_ROUNDS)
    return cost_of_writes(port) * (workers - 1) > options.grain // _ROUTES_A_GRAIN * writes_an_item


def _is_steady(stage: law.StageOp, used: Usage) -> bool:
    """Whether the stage's repeat has several rounds, and changes nothing that is used."""
    repeat = stage.parent_op()
    if not isinstance(repeat, law.RepeatOp) or repeat.rounds in (0, 1, 2, 3) or stage.prefix is not None:
        return False
    written = {port.store for other in law.stages_in(repeat) for port in law.ports_of(other)}
    return written.isdisjoint(used.reads) and all(each.handle is not repeat.index for each in used.parameters)


def _gains_from_vectors(port: law.Port) -> bool:
    if law.schedule_of(port).strategy in WITH_COPIES:
        return not _gathers_beside_other_copies(port)
    return slow_ops_in(Slice(law.stage_of(port)).add_writes(port).ops) > 2


def _gathers_beside_other_copies(port: law.Port) -> bool:
    """Batches would then gain little, and cost an evaluation of their own."""
    stage = law.stage_of(port)
    copied = [each for each in law.ports_of(stage) if law.schedule_of(each).strategy == "private"]
    if port not in copied or {*copied} <= {*companions(port)}:
        return False
    return any(None in sites for sites in Slice(stage).add_writes(port).usage.reads.values())


def _pays_for_numbers(port: law.Port) -> bool:
    """Whether one word is less than the keys and the payload, and is likely to decide between two writes."""
    first, size = port.key_dtypes[0], sum(dtype.itemsize for dtype in (*port.key_dtypes, port.store.dtype))
    return size > 8 and (first.kind == "f" or first.itemsize <= 4)


def _writes_are_neighbours(port: law.Port) -> bool:
    sites = [publish.site.owner for publish in port.publishes if publish.site]
    bases = {writes.without_constant(site.coordinates[0], 0)[0] for site in sites if isinstance(site, law.AtOp)}
    return len(bases) == 1 and 1 < writes.most_writes(port) <= len(sites)


def _takes_checks(port: law.Port) -> bool:
    """Whether folding into a copy would spare the stage a pass of checks."""
    stage = law.stage_of(port)
    return len(companions(port)) == len(law.ports_of(stage)) and _has_checks_of_data(stage)


def _has_checks_of_data(stage: law.StageOp) -> bool:
    """Checks of topology alone are made only once."""
    part = Slice(stage).add_checks(checks(stage))
    return bool(part.checks) and not part.usage.is_topological


def _most_written(port: law.Port) -> int:
    site = None if is_prefilled(port) else writes.private_site(port)
    return typical(volume(site.reach) if site else port.store.size)


def _checks_are_costly(stage: law.StageOp) -> bool:
    """Against copying what the stage writes."""
    part = Slice(stage).add_checks(checks(stage))
    copied = sum(_most_written(port) * port.store.dtype.itemsize for port in law.ports_of(stage))
    is_made_once = part.usage.is_topological and not _has_open_loop(part)
    return not is_made_once and cost(stage.body.block, part) * _items(stage) > 8 * copied
