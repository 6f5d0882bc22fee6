"""What the order of a law's stages means for its collections: no record is lost unread, and a source is one stage's."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from localmath.diagnostics import Collector, LocalMathError
from localmath.dialects import law
from localmath.dialects.facts import fact
from localmath.dialects.locations import error_at, origin_of
from localmath.passes.analysis import writes
from localmath.passes.analysis.usage import usage
from localmath.sizes import same

Conditions = frozenset[tuple[SSAValue, int]]
"""The gates and computed numbers of rounds that let a stage run, each with how often it had been written by then."""


@dataclass(frozen=True)
class _Append:
    port: law.CollectionPort
    conditions: Conditions

    def is_same_stage(self, other: "_Append") -> bool:
        """A stage that a sequence lists twice is there as two copies."""
        first, second = law.stage_of(self.port), law.stage_of(other.port)
        assert first.parent and second.parent
        return first is second or first.is_structurally_equivalent(second, {first.parent: second.parent})

    def is_alternative(self, other: "_Append") -> bool:
        """Whether each may run without the other."""
        return not (self.conditions <= other.conditions or other.conditions <= self.conditions)


def verify_collections(module: ModuleOp, errors: Collector) -> None:
    collections = [op for op in module.ops if isinstance(op, law.CollectionOp)]
    for collection in collections:
        with errors.attempt():
            law.stored_keys(collection)
    if collections:
        history = _History()
        history.steps(module, frozenset())
        for store, dropped in history.dropped.items():
            for earlier, later in dropped:
                history.faults.setdefault(store, _lost(earlier, later))
        for error in history.faults.values():
            errors.add(error)


def _lost(earlier: _Append, later: _Append) -> LocalMathError:
    name, stage = later.port.store.label.data, law.stage_of(earlier.port).label.data
    place = f" at {origin}" if (origin := origin_of(earlier.port)) else ""
    message = f"this replaces the records of {name!r} that {stage!r} appends{place}, and nothing has read them"
    hint = "leave out `seed=`, which starts from an empty collection" if later.port.store.keyed else None
    return error_at(later.port, "lost_records", message, hint=hint)


class _History:
    """Follows the stages in the order in which they run."""

    def __init__(self) -> None:
        self.faults: dict[law.Store, LocalMathError] = {}
        """The first of each collection, from which later ones may follow."""
        self.versions: Counter[SSAValue] = Counter()
        self.unread: dict[law.Store, list[_Append]] = defaultdict(list)
        self.replacers: list[_Append] = []
        self.dropped: dict[law.Store, list[tuple[_Append, _Append]]] = defaultdict(list)
        """Appends that went when the stage that they followed ran again, with that run. Lost unless they do too."""
        self.replaced: dict[law.Store, list[Conditions]] = defaultdict(list)
        """When a collection is sure to hold the records of one stage alone."""

    def under(self, conditions: Conditions, control: SSAValue | None) -> Conditions:
        return conditions if control is None else conditions | {(control, self.versions[control])}

    def steps(self, parent: ModuleOp | law.RepeatOp, conditions: Conditions, is_rerun: bool = False) -> None:
        """A second round shows what the end of one round means for the start of the next."""
        for step in parent.body.ops:
            if isinstance(step, law.StageOp):
                self.stage(step, self.under(conditions, step.gate))
            elif isinstance(step, law.RepeatOp) and step.rounds != 0:
                inner = self.under(conditions, step.times)
                self.steps(step, inner, is_rerun)
                if step.rounds != 1 and not is_rerun:
                    self.steps(step, inner, True)

    def stage(self, stage: law.StageOp, conditions: Conditions) -> None:
        ports, ops = law.ports_of(stage), list(stage.body.walk())
        for op in ops:
            if isinstance(op, law.PositionOp):
                self.require_one_source(op, conditions)
        # Neither keeping a collection's records, nor asking how much room they leave, looks at them.
        appended = {port.store for port in ports}
        looks = (
            op
            for op in ops
            if not isinstance(op, law.Port) and not (isinstance(op, law.CountOp) and op.collection in appended)
        )
        for store in usage(stage, looks).reads:
            self.unread.pop(store, None)
        for port in ports:
            self.versions[port.destination] += 1
            if isinstance(port, law.CollectionPort):
                self.append(_Append(port, conditions))

    def append(self, new: _Append) -> None:
        store = new.port.store
        self.dropped[store] = [pair for pair in self.dropped[store] if not pair[0].is_same_stage(new)]
        if new.port.keep:
            self.replaced[store].clear()
        else:
            # A stage with no append at all can only be meant to empty the collection. A derivative's own may go unread.
            if new.port.publishes and not fact(store, "scratch"):
                self.require_no_loss(new)
            self.unread[store] = [old for old in self.unread[store] if not new.conditions <= old.conditions]
            self.replaced[store].append(new.conditions)
            self.replacers.append(new)
        if not same(writes.most_records(new.port), 0):
            self.unread[store].append(new)

    def require_no_loss(self, new: _Append) -> None:
        unread = self.unread[new.port.store]
        lost = [old for old in unread if not (new.is_alternative(old) or new.is_same_stage(old))]
        if lost and any(map(new.is_same_stage, self.replacers)):
            # A gated stage that comes round again is a restart, which the gate asks for.
            lost = [old for old in lost if new.conditions <= old.conditions]
        if lost and not any(map(new.is_same_stage, unread)):
            self.faults.setdefault(new.port.store, _lost(lost[0], new))
        self.dropped[new.port.store] += [(old, new) for old in lost]

    def require_one_source(self, op: law.PositionOp, conditions: Conditions) -> None:
        if not any(sure <= conditions for sure in self.replaced[op.collection]):
            for port in law.producers_of(op.collection):
                if port.keep:
                    name, stage = op.collection.label.data, law.stage_of(port).label.data
                    message = f"{name!r} may hold records of several runs or stages, as {stage!r} keeps what it held"
                    self.faults.setdefault(op.collection, error_at(op, "ambiguous_source", message))
