"""One gather for the reductions of consecutive stages, and for whether those have failed."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from xdsl.ir import SSAValue

from localmath.dialects import law
from localmath.dialects.facts import set_fact
from localmath.passes.analysis.dependencies import can_fail, touched
from localmath.passes.distribute.accesses import Work
from localmath.passes.distribute.distribution import Distribution
from localmath.passes.distribute.surveys import marking
from localmath.passes.distribute.writing import Declarations, Writer, flag_success, place, remove_ports, set_controls


def only_totals(work: Work) -> bool:
    """Whether it publishes nothing before the gather, so that the ranks need not agree until then."""
    return 0 < len(work.combined) == len(law.ports_of(work.stage)) and not (work.visits or work.stage.gate)


def sharing_gathers(works: Mapping[law.StageOp, Work]) -> set[law.StageOp]:
    """The stages whose totals can wait for those of the next, which does not look at them."""
    found: set[law.StageOp] = set()
    waiting, is_in_doubt = set[str](), False
    for stage, work in works.items():
        if stage.prev_op not in found:
            waiting, is_in_doubt = set(), False
        waiting |= {port.store.label.data for port in work.combined}
        is_in_doubt |= only_totals(work) and can_fail(stage)
        following = works.get(stage.next_op) if isinstance(stage.next_op, law.StageOp) else None
        if not (work.combined and following and following.combined) or stage.gate:
            continue
        if only_totals(following) or not (is_in_doubt or can_fail(following.stage)):
            found |= set() if waiting & set().union(*touched(following.stage)) else {stage}
    return found


class Totals:
    """What some stages have left for one gather, and the stages that then finish their reductions."""

    def __init__(self) -> None:
        self.pairs: list[tuple[SSAValue, SSAValue]] = []
        self.stages: list[law.StageOp] = []

    def carry_failure(self, stage: law.StageOp, declarations: Declarations, ranks: int) -> None:
        """The stage is forgiven, and flags its success. If any rank has none, all make its checks again, and agree."""
        name, unit, flag = stage.label.data, declarations.unit, np.dtype(bool)
        passed, doubt = (declarations.field(f"{name}_{suffix}", unit, flag) for suffix in ("passed", "doubt"))
        flags = declarations.field(f"{name}_flags", declarations.space("ranks", [ranks]), flag, whole=True)

        place(again := stage.clone(), stage)
        remove_ports(law.ports_of(again))
        set_controls(again, again.over, gate=doubt.handle, subset=again.subset)
        again.detach()
        set_fact(stage, "agreement", None)
        set_fact(stage, "forgiven", True)

        flag_success(stage, passed, declarations)

        joining = law.StageOp(f"{name}.flags", flags.on)
        joining.location, b = stage.location, Writer(joining.body.block, stage.location)
        port = marking(joining, doubt)
        b.publish(port, b.at(unit, [0]), [b.negate(b.read(flags, b.at(flags.space, joining.binders)))])
        self.pairs.append((passed.handle, flags.handle))
        self.stages += [joining, again]

    def place_after(self, step: law.Step, distribution: Distribution) -> None:
        for stage in reversed(self.stages):
            location = stage.location
            place(stage, step, after=True)
            stage.location = location
        place(law.GatherOp(distribution.add(), self.pairs), step, after=True)
