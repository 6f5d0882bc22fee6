"""What a port's writes can and must do."""

from collections.abc import Collection, Sequence

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue

from localmath.dialects import law, limits
from localmath.dialects.scalars import constant_value, width
from localmath.passes.analysis.regions import never_collide
from localmath.passes.analysis.rows import keeps_to_rows, swept_box
from localmath.passes.analysis.sites import Box, StaticSite, is_empty, is_whole, items_of, own_site, premises, site_of
from localmath.sizes import (
    at_most,
    greatest,
    least,
    most_items,
    same,
)

EXACT_IN_ANY_ORDER = frozenset(
    ["addi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui", "minimumf", "maximumf"]
)
_WIDEST_STAMP = 16
"""Along an axis whose extent is open. It bounds the margins of a copy."""


def write_counts(publishes: Collection[law.PublishOp]) -> tuple[int, int]:
    """The least and the most of these writes that one item runs. The most may be UNBOUNDED."""
    holding: dict[Block, dict[Operation, None]] = {}
    for publish in publishes:
        op: Operation | None = publish
        while op is not None and op.parent is not None and not isinstance(op, law.StageOp):
            holding.setdefault(op.parent, {})[op] = None
            op = op.parent_op()

    def in_block(block: Block | None) -> tuple[int, int]:
        counts = [in_op(op) for op in holding.get(block, ())] if block else []
        return sum(least for least, _ in counts), sum(most for _, most in counts)

    def in_op(op: Operation) -> tuple[int, int]:
        if isinstance(op, scf.IfOp):
            arms = [in_block(region.first_block) for region in op.regions]
            return min(least for least, _ in arms), max(most for _, most in arms)
        if isinstance(op, law.LoopOp):
            least, most = in_block(op.body.block)
            begin, end = constant_value(op.begin), constant_value(op.end)
            rounds = 0 if begin is None or end is None else max(0, int(end - begin))
            return least * (rounds if op.next.proceed is None else min(rounds, 1)), most * op.maximum
        return 1, 1

    fewest, most = next((in_block(law.stage_of(publish).body.block) for publish in publishes), (0, 0))
    return min(fewest, limits.TRIPS), most if at_most(most, limits.TRIPS) else limits.UNBOUNDED


def in_order(port: law.Port) -> list[law.PublishOp]:
    """The port's writes as the body has them."""
    return [op for op in law.stage_of(port).body.walk() if isinstance(op, law.PublishOp) and op.port is port]


def most_writes(port: law.Port) -> int:
    return write_counts(port.publishes)[1]


def is_own_write(publish: law.PublishOp) -> bool:
    return publish.site is not None and isinstance(publish.site.owner, law.AtOp) and publish.site.owner.is_own


def may_replace(publish: law.PublishOp) -> bool:
    """Whether a Unique write may follow another of its item's to the same destination."""
    return isinstance(port := publish.port, law.UniqueOp) and (port.again is not None or is_own_write(publish))


def common_site(port: law.Port) -> StaticSite | None:
    """The one static site of all the port's writes."""
    sites = {site_of(publish) for publish in port.publishes}
    return sites.pop() if len(sites) == 1 else None


def stamp(publishes: Sequence[law.PublishOp]) -> tuple[tuple[int, ...], ...]:
    """Each write's offsets from the first one's destination, if all run and these are distinct constants."""
    places = [publish.site and publish.site.owner for publish in publishes]
    sites = [at for at in places if isinstance(at, law.AtOp) and not at.wrapped and most_items(at.place.size) < 2**30]
    if not sites or len(sites) < len(publishes) or write_counts(publishes)[0] < len(publishes):
        return ()
    parts = [[*map(without_constant, at.coordinates, at.offsets)] for at in sites]
    if len({tuple(base for base, _ in axes) for axes in parts}) > 1:
        return ()
    offsets = tuple(tuple(step - first for (_, step), (_, first) in zip(axes, parts[0], strict=True)) for axes in parts)
    widest = [extent if isinstance(extent, int) else _WIDEST_STAMP for extent in sites[0].extents]
    fits = all(max(steps) - min(steps) < most for *steps, most in zip(*offsets, widest, strict=True))
    leading = (0,) * (len(sites[0].shape) - len(widest))  # a flat distance is one along the last axis
    return tuple(leading + each for each in offsets) if fits and len(set(offsets)) == len(offsets) else ()


def without_constant(value: SSAValue, offset: int) -> tuple[SSAValue, int]:
    """Sums of 32 bits or more may wrap, but not between two indices that were both found to be in range."""
    op = value.owner
    if isinstance(op, arith.ExtSIOp | arith.ExtUIOp) and width(op.input.type) >= 32:
        return without_constant(op.input, offset)
    if isinstance(op, arith.AddiOp | arith.SubiOp) and (number := constant_value(op.rhs)) is not None:
        return without_constant(op.lhs, offset + int(number if isinstance(op, arith.AddiOp) else -number))
    return value, offset


def private_site(port: law.Port) -> StaticSite | None:
    """The site, if each item writes only to one of its own and cannot conflict with itself."""
    site = None if isinstance(port, law.CollectionPort | law.StateOp) else common_site(port)
    if site is None or not site.is_injective:
        return None
    if isinstance(port, law.UniqueOp) and not all(map(may_replace, port.publishes)) and most_writes(port) > 1:
        return None
    return site


def writes_every_item(port: law.Port) -> bool:
    """Whether, with the gate open, each item of the domain replaces its own element and nothing else changes."""
    stage = law.stage_of(port)
    if not isinstance(port, law.UniqueOp) or port.blank is not None or port.part:
        return False
    own = private_site(port) == own_site(stage)
    return own and stage.runs_every_item and not stage.is_stepped and write_counts(port.publishes)[0] > 0


def can_conflict(port: law.Port) -> bool:
    if not isinstance(port, law.UniqueOp) or not port.publishes or private_site(port) is not None:
        return False
    return not (port.again is not None and keeps_to_rows(port.publishes)) and not never_collide(port)


def can_overflow(port: law.Port) -> bool:
    if port.drops:
        return False
    return isinstance(port, law.CollectionPort) and not at_most(most_records(port), 0 if port.keep else port.store.size)


def most_records(port: law.Port) -> int:
    """The writes of all the items together."""
    return most_writes(port) * items_of(law.stage_of(port))


def keeps_records(port: law.Port) -> bool:
    return isinstance(port, law.CollectionPort) and port.keep is not None


def can_miss(port: law.Port) -> bool:
    return (
        isinstance(port, law.UniqueOp) and bool(port.total) and not is_covered(whole(port.store), certain_parts(port))
    )


def whole(store: law.Store) -> Box:
    return tuple((0, extent) for extent in store.shape)


def certain_writes(port: law.Port) -> list[Box]:
    """Boxes of destinations whose whole elements are written whenever the stage runs and succeeds."""
    return [] if port.part else certain_parts(port)


def certain_parts(port: law.Port) -> list[Box]:
    """The same for the components that the port has."""
    stage = law.stage_of(port)
    if not stage.runs_every_item or isinstance(
        port, law.CollectionPort
    ):  # an append's site is a group, not a destination
        return []
    by_site: dict[StaticSite | None, list[law.PublishOp]] = {}
    for publish in port.publishes:
        by_site.setdefault(site_of(publish), []).append(publish)
    boxes = [site.reach for site, ops in by_site.items() if site and site.fills_reach and write_counts(ops)[0]]
    boxes += filter(None, (swept_box(op) for site, ops in by_site.items() for op in ops if site is None))
    flat = [publish for publish in by_site.get(None, ()) if is_own_write(publish)]
    is_all = is_whole(stage.box, stage.domain.shape) and not own_site(stage).skips
    if is_all and same(stage.domain.size, port.store.size) and write_counts(flat)[0]:
        boxes.append(whole(port.store))
    return boxes


def is_covered(box: Box, by: Sequence[Box]) -> bool:
    rest = [] if is_empty(box) else [box]
    for hole in by:
        rest = [piece for part in rest if not _lies_in(part, hole) for piece in subtract(part, hole)]
    return not rest


def _lies_in(box: Box, hole: Box) -> bool:
    given = premises(box)
    return all(at_most(c, a, given) and at_most(b, d, given) for (a, b), (c, d) in zip(box, hole, strict=True))


def subtract(box: Box, hole: Box) -> list[Box]:
    starts = [least(greatest(a, c), b) for (a, b), (c, _) in zip(box, hole, strict=True)]
    inner = tuple(
        (start, greatest(least(b, d), start)) for start, (_, b), (_, d) in zip(starts, box, hole, strict=True)
    )
    if is_empty(inner):
        return [box]
    pieces = [
        (*inner[:axis], side, *box[axis + 1 :])
        for axis, ((low, high), (start, stop)) in enumerate(zip(box, inner, strict=True))
        for side in ((low, start), (stop, high))
    ]
    return [piece for piece in pieces if not is_empty(piece)]


def fold_kinds(port: law.ReduceOp) -> list[str] | None:
    """For each scalar, the one `arith` op that combines its total with its write; None for any other operation."""
    block, kinds = port.combine.block, []
    assert block.last_op is not None
    count = len(block.last_op.operands)
    for position, result in enumerate(block.last_op.operands):
        op, pair = result.owner, {block.args[position], block.args[count + position]}
        if not isinstance(op, Operation) or len(op.operands) != 2 or set(op.operands) != pair:
            return None
        kinds.append(op.name.removeprefix("arith."))
    return kinds if all(kind in EXACT_IN_ANY_ORDER or kind == "addf" for kind in kinds) else None


def is_order_free(port: law.Port) -> bool:
    if not isinstance(port, law.ReduceOp) or (kinds := fold_kinds(port)) is None:
        return False
    return port.order == "relaxed" or EXACT_IN_ANY_ORDER.issuperset(kinds)
