"""A stage whose items may write anywhere keeps the writes to what its rank owns."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, SSAValue

from localmath.dialects import law
from localmath.passes.analysis import writes
from localmath.passes.distribute.accesses import Shape, lies_in, site_op
from localmath.passes.distribute.surveys import coordinates_of
from localmath.passes.distribute.writing import Writer, before, erase, replace

Place = Callable[[Writer, law.SpaceOp, Sequence[SSAValue]], tuple[SSAValue, SSAValue]]
"""As a scheme's."""


class OwnWrites:
    """It is made on the whole law, where the proofs still hold."""

    def __init__(self, ports: Sequence[law.Port], split: Collection[Shape]) -> None:
        self.ports, self.split = ports, split
        self.settled = [port for port in ports if not writes.can_conflict(port)]
        self.again = [port for port in ports if all(map(writes.may_replace, port.publishes))]

    def keep(self, place: Place) -> None:
        for port in self.ports:
            for publish in port.publishes if lies_in(port.store, self.split) else ():
                self._keep_if_owned(publish, port.store.space, place)  # type: ignore[attr-defined]
            if isinstance(port, law.UniqueOp):
                self._keep_meaning(port)

    @staticmethod
    def _keep_if_owned(publish: law.PublishOp, space: law.SpaceOp, place: Place) -> None:
        """A score is checked by the write itself, which the item's owner may now skip."""
        with before(publish) as b:
            if isinstance(port := publish.port, law.ResolveOp):
                b.check_scores(port, publish.keys)
            is_owned, site = place(b, space, coordinates_of(b, site_op(publish.site)))
            with b.when(is_owned):
                if (scalar := publish.scalar) is not None:
                    site = b.insert(law.ScalarOp(site, scalar.component, scalar.slot)).site
                b.insert(law.PublishOp(publish.through, site, publish.values, publish.keys))
        erase(publish)

    def _keep_meaning(self, port: law.UniqueOp) -> None:
        """No site is the item's own any more. Writes that cannot conflict need no claims: the last one stays."""
        if lies_in(port.store, self.split):
            port.properties.pop("total", None)  # it has been proved, and ghosts need not be written
        if port in self.settled and not port.total:
            last = Writer(Block(arg_types=port.value_types * 2), port.location)
            last.insert(law.YieldOp(last.block.args[len(port.value_types) :]))
            with before(port) as b:
                fold = b.insert(law.ReduceOp(port.destination, last.block, port.blank and port.fill.detach_block(0)))
            fold.narrow(port.part, port.is_singly)
            replace(port.port, fold.port)
            erase(port)
        elif port in self.settled or port in self.again:
            port.again = UnitAttr()
