"""law-fuse."""

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from localmath.dialects import law
from localmath.dialects.law.schedules import Pin
from localmath.dialects.levels import require_level
from localmath.float_mode import in_default_float_mode
from localmath.passes.analysis import writes
from localmath.passes.analysis.dependencies import can_fail, graph, sequences, steps_of
from localmath.passes.analysis.fingerprint import vouch
from localmath.passes.analysis.rotations import rotation_of
from localmath.passes.analysis.sites import own_site, site_of
from localmath.passes.analysis.usage import is_temporary, usage
from localmath.passes.footprint import annotate, describe
from localmath.sizes import (
    same,
)

LARGEST_BODY = 4000
"""Ops in a fused stage. Past this a C compiler slows down, and the loop runs out of registers."""
MOST_STREAMS = 24
"""Fields in a fused stage. Past this the processor's prefetchers lose track."""


@dataclass(frozen=True)
class LawFuse(ModulePass):
    """Joins stages that work item by item, passes values between them in registers, and drops unread temporaries."""

    name = "law-fuse"

    @in_default_float_mode
    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_level(op, "law", self.name)
        fuse(op)


def fuse(module: ModuleOp) -> None:
    annotate(module)
    for parent in sequences(module):
        groups: list[_Group] = []
        previous: _Group | None = None
        for step in _ordered_by_domain(parent):
            if not isinstance(step, law.StageOp):
                previous = None
                continue
            group = _Group(step)
            obstacle = previous.obstacle(group) if previous else "no stage comes just before it"
            if previous and obstacle is None:
                previous.absorb(group)
            else:
                law.decide(step, not_fused=obstacle)
                groups.append(previous := group)
        for group in groups:
            group.finish()
    _drop_unread_temporaries(module)
    vouch(module, "footprints")


def _ordered_by_domain(parent: ModuleOp | law.RepeatOp) -> list[law.Step]:
    """Brings independent stages over one domain together, wherever the dependencies allow."""
    steps = steps_of(parent)
    if len(steps) == 1:
        return steps
    import networkx as nx

    first: dict[object, int] = {}
    rank = [first.setdefault(s.spans if isinstance(s, law.StageOp) else s, k) for k, s in enumerate(steps)]
    order = [steps[k] for k in nx.lexicographical_topological_sort(graph(steps), key=lambda k: (rank[k], k))]
    for step in order:
        step.detach()
        parent.body.block.add_op(step)
    return order


def _plain_write(port: law.Port) -> law.PublishOp | None:
    """The port's one write, if every item assigns its own element and nothing else is touched."""
    if not isinstance(port, law.UniqueOp) or port.blank is not None or port.part or len(port.publishes) != 1:
        return None
    (publish,) = port.publishes
    stage = law.stage_of(port)
    own = writes.is_own_write(publish) and site_of(publish) == own_site(stage)
    return publish if publish.parent_op() is stage and own and not port.total else None


@dataclass
class _Group:
    stage: law.StageOp
    names: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        stage, own = self.stage, own_site(self.stage)
        self.names = list(law.schedule_of(stage).fused or [stage.label.data])
        self.fails = can_fail(stage)
        self.size = sum(1 for _ in stage.body.walk())
        self.ports = {port.store: port for port in law.ports_of(stage)}
        self.reads = {store: set(sites) == {own} for store, sites in usage(stage).reads.items()}
        self.streams = {store for store in (*self.reads, *self.ports) if not is_temporary(store)}
        self.is_local = all(writes.private_site(port) == own and port.blank is None for port in law.ports_of(stage))

    def obstacle(self, later: "_Group") -> str | None:
        first, second = self.stage, later.stage
        if not same((first.domain.shape, first.spans), (second.domain.shape, second.spans)):
            return "the stage before has another domain"
        pins = {law.pin_of(first), law.pin_of(second)} - {Pin()}
        if len(pins) > 1 or not all(pin.fuse for pin in pins):
            return "a pin keeps it apart from the stage before"
        if any((rotation := rotation_of(stage)) and rotation.is_pure for stage in (first, second)):
            return "it, or the stage before, only rotates fields, which takes no time in a repeat"
        if later.fails:
            return "it can fail, and the stage before must be published even then"
        if not (first.runs_every_item and second.runs_every_item) or first.ordered or second.ordered:
            return "it, or the stage before, runs only some items or runs them in order"
        if first.gate is not second.gate or (first.gate and first.gate.owner in self.ports):
            return "the stage before has another gate"
        if not self.is_local:
            return "the stage before writes to other items' elements"
        if self.size + later.size > LARGEST_BODY or len(self.streams | later.streams) > MOST_STREAMS:
            return "the fused stage would be too large"
        for store in (*later.reads, *later.ports):
            if store in self.ports and not self.can_forward(store, later):
                return f"it needs all of {store.label.data} from the stage before"
        for store, port in later.ports.items():
            if store in self.reads and not (self.reads[store] and _plain_write(port)):
                return f"it overwrites {store.label.data}, which the stage before reads elsewhere"
        return None

    def can_forward(self, store: law.Store, later: "_Group") -> bool:
        if _plain_write(self.ports[store]) is None or not later.reads.get(store, True):
            return False
        slots = (op.slot for op in later.stage.body.walk() if isinstance(op, law.ReadOp) and op.store is store)
        return not any(slots) and (store not in later.ports or _plain_write(later.ports[store]) is not None)

    def absorb(self, later: "_Group") -> None:
        body = self.stage.body.block
        for read in [op for op in later.stage.body.walk() if isinstance(op, law.ReadOp) and op.store in self.ports]:
            _replace(read.value, self.ports[read.store].publishes[0].values[read.component])
            read.detach()
            read.erase()
        for store in later.ports.keys() & self.ports.keys():
            _erase_port(self.ports[store])
        for old, new in zip(later.stage.body.block.args, body.args, strict=True):
            _replace(old, new)
        for op in list(later.stage.body.ops):
            op.detach()
            body.add_op(op)
        if law.pin_of(later.stage) != Pin():
            self.stage.attributes["pin"] = later.stage.attributes["pin"]
        later.stage.detach()
        later.stage.erase()
        for store, own in later.reads.items():
            if store not in self.ports:
                self.reads[store] = own and self.reads.get(store, True)
        self.ports |= later.ports
        self.streams |= later.streams
        self.names += later.names
        self.size += later.size
        self.is_local = later.is_local

    def finish(self) -> None:
        if len(self.names) > 1:
            law.decide(self.stage, fused=tuple(self.names))
            describe(self.stage)


def _replace(old: SSAValue, new: SSAValue) -> None:
    for use in list(old.uses):
        use.operation.operands[use.index] = new


def _erase_port(port: law.Port) -> None:
    for op in (*port.publishes, port):
        op.detach()
        op.erase()


def _drop_unread_temporaries(module: ModuleOp) -> None:
    changed: dict[law.StageOp, None] = {}
    for store in module.ops:
        if isinstance(store, law.FieldOp) and is_temporary(store):
            users = [use.operation for use in store.handle.uses]
            ports = [port for port in users if isinstance(port, law.UniqueOp) and not port.total]
            if len(ports) == len(users) and not any(map(writes.can_conflict, ports)):
                for port in ports:
                    changed[law.stage_of(port)] = None
                    _erase_port(port)
    for stage in changed:
        describe(stage)
