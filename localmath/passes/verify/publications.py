"""The rules of a stage's publication laws that can be decided from its text."""

from localmath.diagnostics import Collector
from localmath.dialects import law
from localmath.dialects.locations import error_at
from localmath.passes.analysis import writes
from localmath.passes.analysis.ranges import proved_ops
from localmath.passes.analysis.sites import site_of, volume
from localmath.passes.analysis.usage import checks
from localmath.sizes import Size, Undecided, at_most, is_static

RELAXED_KINDS = frozenset(["addf", "addi", "minimumf", "maximumf", "minsi", "maxsi", "minui", "maxui", "ori", "andi"])


def verify_publications(stage: law.StageOp, errors: Collector) -> None:
    owned: dict[law.Store, set[int]] = {}
    for port in law.ports_of(stage):
        with errors.attempt():
            taken = owned.setdefault(port.store, set())
            port.require(
                taken.isdisjoint(port.components), f"{port.store.label.data!r} already has a port in this stage"
            )
            taken.update(port.components)
            if isinstance(port, law.ReduceOp):
                _verify_order(port)
    _refuse_certain_conflict(stage, errors)


def _verify_order(port: law.ReduceOp) -> None:
    name = port.store.label.data
    if port.order == "relaxed" and not RELAXED_KINDS.issuperset(writes.fold_kinds(port) or ["other"]):
        raise error_at(port, "invalid_order", f"the relaxed reduction into {name!r} is not an add, a min or a max")
    if port.order == "tree" and port.publishes:
        site = writes.common_site(port)
        is_single = site is not None and all(axis.binder is None for axis in site.axes)
        places = zip(site.offsets, site.shape, strict=True) if site and is_single else ()
        # A flat index into a grid becomes coordinates once the grid has its sizes.
        may_be_flat = site is None and len(port.store.shape) > 1 and not is_static(port.store.shape)
        if may_be_flat or any(
            isinstance(offset, Size) or isinstance(extent, Size) and not at_most(offset + 1, extent)
            for offset, extent in places
        ):
            raise Undecided(f"whether {name} has the destination of its tree reduction")
        if not (site and is_single and site.is_inside):
            raise error_at(port, "invalid_order", f"the tree reduction into {name!r} has no single static destination")


def _refuse_certain_conflict(stage: law.StageOp, errors: Collector) -> None:
    """Only where a run could end no other way: every item makes a write whose site ignores which item it is."""
    if not stage.runs_every_item or stage.gate is not None:
        return
    for publish in stage.body.ops:
        if isinstance(publish, law.PublishOp) and isinstance(publish.port, law.UniqueOp):
            site = site_of(publish)
            if site is None or site.is_injective or (site.skips and any(axis.wraps for axis in site.axes)):
                continue
            if not is_static((*stage.domain.shape, *stage.ends, *site.shape, *site.offsets)):
                raise Undecided(f"whether several items write one element of {publish.port.store.label.data}")
            if volume(stage.box) and site.is_inside and _only_static_checks(stage):
                message = f"several items write the same element of {publish.port.store.label.data!r}"
                errors.add(error_at(publish, "conflict", message))


def _only_static_checks(stage: law.StageOp) -> bool:
    proved = proved_ops(stage)
    return all(check in proved for check in checks(stage))
