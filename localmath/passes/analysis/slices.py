"""The part of a stage's body that some of its writes or checks depend on."""

from collections.abc import Iterable

from xdsl.dialects import scf
from xdsl.ir import Block, BlockArgument, Operation, OpResult, SSAValue

from localmath.dialects import law
from localmath.passes.analysis.usage import Usage, checked_operands, may_be_endless, usage


class Slice:
    """`ops` are evaluated for their `values` or their effects; `checks` are only tested."""

    def __init__(self, stage: law.StageOp) -> None:
        self.stage = stage
        self.ops: dict[Operation, None] = {}
        self.checks: dict[Operation, None] = {}
        self.values: set[SSAValue] = set()
        self._pending: list[SSAValue] = []

    def add_writes(self, port: law.Port, sites: bool = True, values: bool = True, keys: bool = True) -> "Slice":
        for publish in port.publishes:
            site = [publish.site] if sites and publish.site else []
            self.add(publish, [*site, *(publish.values if values else ()), *(publish.keys if keys else ())])
        return self

    def add_checks(self, checks: Iterable[Operation], details: bool = False) -> "Slice":
        """With `details`, also the values that a report shows."""
        for check in checks:
            self.checks[check] = None
            if check is not self.stage:
                self._keep(check if may_be_endless(check) else check.parent_op())
                self._pending += (
                    check.operands if details and isinstance(check, law.CheckOp) else checked_operands(check)
                )
        self._settle()
        return self

    def add(self, op: Operation, operands: Iterable[SSAValue]) -> None:
        self._keep(op)
        self._pending += operands
        self._settle()

    @property
    def usage(self) -> Usage:
        return usage(self.stage, [*self.ops, *self.checks])

    @property
    def is_flat(self) -> bool:
        """Without loops or arrays of its own, which a vector of items would share."""
        return not any(
            isinstance(op, law.LoopOp | law.FindOp) or (isinstance(op, law.ArrayOp) and op.values is None)
            for op in self.ops
        )

    def _keep(self, op: Operation | None) -> None:
        """An op runs only if the branches and loops around it do."""
        while op is not None and op is not self.stage and op not in self.ops:
            self.ops[op] = None
            if isinstance(op, scf.IfOp):
                self._pending.append(op.cond)
            elif isinstance(op, law.LoopOp):
                self._pending += [op.begin, op.end, *([op.next.proceed] if op.next.proceed else [])]
            op = op.parent_op()

    def _settle(self) -> None:
        while self._pending:
            value = self._pending.pop()
            if value not in self.values:
                self.values.add(value)
                self._trace(value)

    def _trace(self, value: SSAValue) -> None:
        assert isinstance(value, OpResult | BlockArgument)
        op = value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
        if op is None or op is self.stage or isinstance(op, law.Declaration):
            return
        self._keep(op)
        if isinstance(op, scf.IfOp):
            self._pending += [region.block.ops.last.operands[value.index] for region in op.regions]  # type: ignore[union-attr]
        elif isinstance(op, law.LoopOp):
            position = value.index - isinstance(value, BlockArgument)
            if position >= 0:
                self._pending += [op.initial[position], op.next.carried[position], op.body.block.args[position + 1]]
        elif isinstance(op, law.ArrayOp):
            for put in [use.operation for use in value.uses if isinstance(use.operation, law.PutOp)]:
                self._keep(put)
                self._pending += put.operands
        else:
            self._pending += op.operands
