"""What a repeat does about the fields that its stages update in place."""

from xdsl.dialects.builtin import ModuleOp

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.passes.analysis.sites import own_site
from localmath.passes.schedule.dependencies import sequences, steps_of
from localmath.passes.schedule.notes import decided, note
from localmath.passes.schedule.options import Options

LARGEST_DOUBLED = 6000
"""Ops in a repeat whose code is written twice, once for each way round of its buffers."""


def choose(module: ModuleOp, options: Options) -> None:
    for repeat in sequences(module):
        if isinstance(repeat, law.RepeatOp):
            _alternate(repeat)


def assigns_every_item(port: law.Port) -> bool:
    stage = law.stage_of(port)
    if not isinstance(port, law.UniqueOp) or port.blank is not None or decided(port, "strategy") != "direct":
        return False
    own = writes.private_site(port) == own_site(stage)
    return own and stage.runs_every_item and stage.gate is None and writes.write_counts(port.publishes)[0] > 0


def _alternate(repeat: law.RepeatOp) -> None:
    """A stencil that replaces its own field takes turns between two buffers, rather than copying a snapshot."""
    stages = law.stages_in(repeat)
    if stages != steps_of(repeat) or sum(1 for _ in repeat.walk()) > LARGEST_DOUBLED:
        return
    ports = [port for stage in stages for port in law.ports_of(stage)]
    stores = [port.store for port in ports]
    for port in ports:
        stage, name = law.stage_of(port), port.store.label.data
        if name in decided(stage, "snapshot") and stores.count(port.store) == 1 and assigns_every_item(port):
            note(stage, snapshot=[other for other in decided(stage, "snapshot") if other != name])
            note(port, alternates=True)
