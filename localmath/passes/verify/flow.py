"""Nothing is read before it has a value: a collection has its producer, and uninitialised storage is written first."""

from collections.abc import Iterable, Sequence

from xdsl.dialects.builtin import ModuleOp

from localmath.diagnostics import Collector, LocalMathError
from localmath.dialects import law
from localmath.dialects.facts import fact
from localmath.dialects.locations import error_at
from localmath.passes.analysis import writes
from localmath.passes.analysis.lattices import Lattice, boxes_in, certain_lattices
from localmath.passes.analysis.sites import Box, site_of
from localmath.passes.analysis.topology import fields_of
from localmath.passes.analysis.usage import Usage, components_read, is_temporary, usage

Piece = tuple[Sequence[int], Box | Lattice]
"""Some components of the elements in a box, or at strides in one."""
Written = dict[tuple[law.Store, object], list[Piece]]
"""What is certain to be written of each field: always (None), or when a gate parameter is true."""


def _is_defined(box: Box, components: Iterable[int], pieces: Sequence[Piece]) -> bool:
    choices = {tuple(k for k, (part, _) in enumerate(pieces) if component in part) for component in components}
    return all(writes.is_covered(box, boxes_in([pieces[k][1] for k in choice])) for choice in choices)


def verify_flow(module: ModuleOp, errors: Collector) -> None:
    """law-differentiate answers for its `scratch`, whose tapes are written at slots that are found as it runs."""
    fields = (op for op in module.ops if isinstance(op, law.FieldOp) and "scratch" not in op.attributes)
    blank = [
        field for field in fields if is_temporary(field) or not fact(field, "storage", {}).get("initialized", True)
    ]
    for error in without_values(module, blank).values():
        errors.add(error)


def without_values(module: ModuleOp, blank: list[law.FieldOp]) -> dict[law.Store, LocalMathError]:
    """Each store's first fault, if the `blank` fields start with no values."""
    flow = _Flow(module, blank)
    written = flow.steps(module, {})
    for field in blank:
        is_kept = field.handle.first_use is not None and not is_temporary(field) and field not in flow.faults
        if is_kept and not _is_defined(writes.whole(field), _every_component(field), written.get((field, None), [])):
            writer = next((use.operation for use in field.handle.uses if isinstance(use.operation, law.Port)), field)
            message = f"the law may leave part of {field.label.data!r} unwritten, and it has no initial value"
            flow.faults[field] = error_at(writer, "uninitialized", message)
    return flow.faults


class _Flow:
    def __init__(self, module: ModuleOp, blank: list[law.FieldOp]) -> None:
        self.blank = set(blank)
        self.faults: dict[law.Store, LocalMathError] = {}
        ports = (port for stage in law.stages_in(module) for port in law.ports_of(stage))
        # What a stage adds to is meant to last from one execution to the next, so it may be read at any point.
        self.produced: set[law.Store] = {port.store for port in ports if writes.keeps_records(port)}

    def steps(self, parent: ModuleOp | law.RepeatOp, written: Written) -> Written:
        for step in parent.body.ops:
            if isinstance(step, law.StageOp):
                written = self.stage(step, written)
            elif isinstance(step, law.RepeatOp):
                before, after = Usage(), Usage()
                before.add(step.times)
                after.add(step.until)
                self.require(step, before, written)
                round_written = self.steps(step, written)
                self.require(step, after, round_written)
                written = round_written if step.rounds else written
        return written

    def require(self, step: law.Step, used: Usage, written: Written, gate: object = None) -> None:
        for store, sites in used.reads.items():
            name = store.label.data
            if store in self.faults:
                continue
            if isinstance(store, law.CollectionOp) and not store.keyed and store not in self.produced:
                self.faults[store] = error_at(
                    step, "missing_producer", f"no earlier stage of the law appends to {name!r}"
                )
            if store in self.blank:
                pieces, needed = written.get((store, None), []) + written.get((store, gate), []), _needed(step, store)
                if not all(_is_defined(site.reach if site else writes.whole(store), needed, pieces) for site in sites):
                    message = f"{name!r} has no initial value, and may be read where nothing has written it"
                    self.faults[store] = error_at(step, "uninitialized", message)

    def stage(self, stage: law.StageOp, written: Written) -> Written:
        gate: object = stage.gate and stage.gate.owner
        used, ports = usage(stage), law.ports_of(stage)
        for port in ports:
            if isinstance(port, law.ReduceOp) and port.blank is None:
                for publish in port.publishes:
                    used.add(port.destination, site_of(publish))
            if isinstance(port, law.StateOp) and not _reads_snapshot(stage, port.store, used):
                used.reads.pop(port.store, None)
        self.require(stage, used, written, gate)
        self.produced.update(port.store for port in ports)
        if isinstance(gate, law.FieldOp):
            return written
        written = dict(written)
        for port in (port for port in ports if port.store in self.blank):
            places: list[Box | Lattice] = [*_defined_by(port), *certain_lattices(port)]
            pieces = [(port.components, place) for place in places]
            written[port.store, gate] = written.get((port.store, gate), []) + pieces
        return written


def _every_component(store: law.Store) -> range:
    return range(len(law.components(store.dtype)))


def _needed(step: law.Step, store: law.Store) -> Iterable[int]:
    """The components that a step may read."""
    if not isinstance(step, law.StageOp) or step.ordered:
        return _every_component(store)
    folds = (port for port in law.ports_of(step) if isinstance(port, law.ReduceOp) and port.store is store)
    read = components_read(step.body.walk(), store).union(*(port.components for port in folds if port.blank is None))
    return read or _every_component(store)


def _reads_snapshot(stage: law.StageOp, state: law.Store, used: Usage) -> bool:
    """Whether an ordered stage needs the value that a state field had before it."""
    ports = [port for port in law.ports_of(stage) if isinstance(port, law.StateOp)]
    is_read = bool(components_read(stage.body.walk(), state))
    initials = [port.initial for port in ports if is_read or port.store is not state]
    return state.handle in (*stage.operands, *initials) or any(state in fields_of(each) for each in used.relations)


def _defined_by(port: law.Port) -> list[Box]:
    if isinstance(port, law.StateOp):
        total = port.source is not port.store
        if not total and any(isinstance(op, law.HaltOp) for op in law.stage_of(port).walk()):
            return []
    else:
        total = isinstance(port, law.UniqueOp) and bool(port.total)
    return [writes.whole(port.store)] if total or port.blank is not None else writes.certain_parts(port)
