"""Reductions that always write at the same sites, such as a particle's mass and its momentum. They fold as one."""

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.sizes import same


def companions(port: law.Port) -> list[law.Port]:
    """The port and those that go with it, in the order of the stage."""
    others = law.ports_of(law.stage_of(port)) if _is_plain(port) else []
    return [other for other in others if other is port or (_is_plain(other) and _go_together(port, other))] or [port]


def _is_plain(port: law.Port) -> bool:
    is_whole = isinstance(port, law.ReduceOp) and not port.part and not port.is_singly
    return is_whole and bool(port.publishes) and writes.fold_kinds(port) is not None  # type: ignore[arg-type]


def _go_together(port: law.Port, other: law.Port) -> bool:
    def kind(each: law.Port) -> tuple[object, ...]:
        assert isinstance(each, law.ReduceOp)
        return each.store.shape, each.order == "tree", each.blank is None, len(each.publishes)

    if not same(kind(port), kind(other)):
        return False
    pairs = zip(writes.in_order(port), writes.in_order(other), strict=True)
    return all(one.parent is two.parent and _place(one) == _place(two) for one, two in pairs)


def _place(publish: law.PublishOp) -> object:
    at = publish.site and publish.site.owner
    return (*at.coordinates, *at.offsets, *at.wrapped) if isinstance(at, law.AtOp) else at
