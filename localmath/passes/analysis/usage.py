"""What a stage, or a part of it, reads; and why it can fail."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from localmath.dialects import law, manifest
from localmath.dialects.facts import fact
from localmath.dialects.scalars import is_float
from localmath.passes.analysis import topology
from localmath.passes.analysis.sites import StaticSite, is_proved, own_site, site_of


@dataclass
class Usage:
    """The sites at which each store is read (None: anywhere), and the relations and parameters that are used."""

    reads: dict[law.Store, dict[StaticSite | None, None]] = field(default_factory=dict)
    relations: dict[law.Relation, None] = field(default_factory=dict)
    parameters: dict[law.ParameterOp, None] = field(default_factory=dict)

    @property
    def is_topological(self) -> bool:
        """Whether the outcome can change only when a relation's table does."""
        return not self.reads and not self.parameters

    def add(self, handle: SSAValue | None, site: StaticSite | None = None) -> None:
        source = handle and handle.owner
        if isinstance(source, law.Store):
            self.reads.setdefault(source, {})[site] = None
        elif isinstance(source, law.ParameterOp):
            self.parameters[source] = None
        elif isinstance(source, law.Relation) and source not in self.relations:
            self.relations[source] = None
            for key in topology.fields_of(source):
                self.add(key.handle)


def is_temporary(store: law.Declaration) -> bool:
    return fact(store, "storage", {}).get("kind") == "temporary"


def usage(stage: law.StageOp, ops: Iterable[Operation] | None = None) -> Usage:
    """Of some ops with the controls that choose items; by default of the whole stage with its gate."""
    used = Usage()
    if ops is None:
        used.add(stage.gate)
    for handle in (stage.over, stage.prefix, stage.subset):
        used.add(handle)
    for handle in (stage.mask, *stage.by):
        used.add(handle, own_site(stage))
    for op in stage.body.walk() if ops is None else ops:
        if isinstance(op, law.ReadOp):
            used.add(op.source, site_of(op))
        elif isinstance(op, law.StateOp):
            used.add(op.initial)
        elif isinstance(op, law.CollectionPort) and op.keep:
            used.add(op.destination)
        elif isinstance(op, law.AtOp | law.ValueOp | law.RelationRead | law.CollectionRead):
            used.add(op.operands[0])
    return used


def components_read(ops: Iterable[Operation], store: law.Store) -> set[int]:
    """A relation reads all of its key field."""
    ops = list(ops)
    if any(isinstance(op, law.RelationRead) and store in topology.fields_of(op.relation) for op in ops):
        return set(range(len(law.components(store.dtype))))
    reads = (op for op in ops if isinstance(op, law.ReadOp) and op.store is store)
    spans = ((op.component, op.target(op.slot, law.SlotOp, "a slot").extent if op.slot else 1) for op in reads)
    return {first + k for first, count in set(spans) for k in range(count)}


def checked_operands(op: Operation) -> tuple[SSAValue, ...]:
    """What decides whether the op fails; nothing if it cannot."""
    if is_proved(op):
        return ()
    match op:
        case law.AtOp() | law.SlotOp():
            return tuple(op.operands)
        case law.LoopOp():
            return op.begin, op.end
        case law.CheckOp():
            return (op.condition,)
        case law.LaneOp() if topology.can_fail(op.relation):
            return tuple(op.operands)
        case law.PublishOp() if isinstance(op.port, law.ResolveOp):
            return tuple(key for key in op.keys[: len(op.port.scores)] if is_float(key.type))
    return ()


def checks(stage: law.StageOp) -> list[Operation]:
    """The ops that can fail an item. The stage itself stands for its subset."""
    subset = stage.subset and stage.subset.owner
    own: list[Operation] = [stage] if isinstance(subset, law.Relation) and topology.can_fail(subset) else []
    return own + [op for op in stage.body.walk() if checked_operands(op)]


def may_be_endless(op: Operation) -> bool:
    """Such a loop counts as a check: it must have ended before anything is published."""
    return isinstance(op, law.LoopOp) and op.most is None and not is_proved(op)


def contract_of(check: Operation) -> str:
    if isinstance(check, law.CheckOp):
        return check.contract.data
    if may_be_endless(check):
        return manifest.INTERRUPTION
    return {law.LoopOp.name: "bound_exceeded", law.PublishOp.name: "invalid_score"}.get(check.name, "out_of_range")


def topology_failures(stage: law.StageOp) -> Iterator[str]:
    for relation in topology.closure(usage(stage).relations):
        if topology.is_mutable(relation):
            yield "out_of_range"
        elif isinstance(relation, law.InverseOp) and not topology.is_constant(relation):
            yield from ["out_of_range"] * topology.can_fail(relation.parts[0]) + ["bound_exceeded"]
