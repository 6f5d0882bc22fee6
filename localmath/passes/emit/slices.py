"""The part of a body that some of its effects depend on, and copies of that part."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from xdsl.dialects import affine, arith, memref, scf
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue

from localmath.dialects import plan
from localmath.dialects.scalars import constant_value
from localmath.passes.emit.builder import Builder, Index

Visit = Callable[[Operation, list[SSAValue]], Sequence[SSAValue] | None]
"""Takes an op and the copies of its inputs. Gives the op's results, if it has any."""

_SHARED = (plan.SizeOp, arith.IndexCastOp, arith.AddiOp, arith.MuliOp, affine.ApplyOp, memref.ReinterpretCastOp)
"""What expansions of neighbouring ops each compute again."""


def effects_in(block: Block) -> list[Operation]:
    """The ops that do something which outlasts an item. What an item stores on the stack does not."""

    def is_effect(op: Operation) -> bool:
        if isinstance(op, memref.StoreOp):
            return not isinstance(op.memref.owner, memref.AllocaOp)
        acts = op.dialect_name() == "plan" and not isinstance(
            op, plan.AssumeOp | plan.PollOp | plan.SizeOp | plan.StartOp | plan.YieldOp
        )
        return acts or isinstance(op, memref.AtomicRMWOp)

    return [*filter(is_effect, block.walk())]


def is_flat(ops: Iterable[Operation]) -> bool:
    """Without loops or arrays of its own, which a vector of items would share."""
    return not any(
        isinstance(op, scf.ForOp | scf.WhileOp) or (isinstance(op, memref.AllocaOp) and op.memref.type.get_shape())
        for op in ops
    )


class Slice:
    """An op in `inputs` needs only those values, and a copy leaves it to its caller. Such an op need not be an effect.

    A slice that makes no check is for items that have passed theirs, unless it is given `opened` branches. It takes
    both arms of those.
    """

    def __init__(
        self,
        body: Block,
        effects: Iterable[Operation],
        inputs: Mapping[Operation, Sequence[SSAValue]] | None = None,
        opened: Container[scf.IfOp] | None = None,
    ) -> None:
        self.body, self.inputs, self.opened, effects = body, inputs or {}, opened or (), list(effects)
        self.has_passed = opened is None and not any(isinstance(op, plan.CheckOp | plan.NoticeOp) for op in effects)
        self.ops: set[Operation] = set()
        self.values: set[SSAValue] = set()
        self._pending: list[SSAValue] = []
        for op in effects:
            self._keep(op)
        while self._pending:
            if (value := self._pending.pop()) not in self.values:
                self.values.add(value)
                self._trace(value)

    @property
    def epochs(self) -> list[int] | None:
        """If the outcome follows from topology alone, the status words that change when that does."""
        memories = [value.owner.facts for value in self.values if isinstance(value.owner, plan.MemoryOp)]
        if any(facts.epochs is None for facts in memories):
            return None
        return sorted({word for facts in memories for word in facts.epochs or ()})

    def _keep(self, op: Operation | None) -> None:
        """An op runs only if the branches and loops around it do."""
        while op is not None and op not in self.ops and op is not self.body.parent_op():
            self.ops.add(op)
            self._pending += self._needs(op)
            op = op.parent_op()

    def _needs(self, op: Operation) -> Sequence[SSAValue]:
        if op in self.inputs:
            return self.inputs[op]
        match op:
            case scf.IfOp():
                return [] if self._is_taken(op) or op in self.opened else [op.cond]
            case scf.ForOp():
                return [op.lb, op.ub, op.step]
            case scf.WhileOp():
                return _last(op.before_region).operands[:1]
            case plan.AssumeOp() if self.has_passed:
                return [op.value]
        return op.operands

    def _is_taken(self, branch: scf.IfOp) -> bool:
        """Whether an item fails unless it takes the branch."""
        checks = (use.operation for use in branch.cond.uses if isinstance(use.operation, plan.CheckOp))
        return self.has_passed and any(
            op.holds is branch.cond and op.parent and op.parent.is_ancestor(branch) for op in checks
        )

    def _trace(self, value: SSAValue) -> None:
        assert isinstance(value, OpResult | BlockArgument)
        if value.owner is self.body or not self.body.is_ancestor(value.owner):
            return
        op = value.op if isinstance(value, OpResult) else value.block.parent_op()
        self._keep(op)
        if isinstance(op, scf.IfOp):
            arms = op.regions[:1] if self._is_taken(op) else op.regions
            self._pending += [_last(arm).operands[value.index] for arm in arms]
        elif isinstance(op, scf.ForOp):
            if (k := value.index - isinstance(value, BlockArgument)) >= 0:
                self._pending += [op.iter_args[k], op.body.block.args[k + 1], _last(op.body).operands[k]]
        elif isinstance(op, scf.WhileOp):  # its condition passes the carried values on unchanged
            k = value.index
            self._pending += [op.arguments[k], op.before_region.block.args[k], _last(op.after_region).operands[k]]
        elif isinstance(op, memref.AllocaOp):
            for use in value.uses:
                if isinstance(use.operation, memref.StoreOp):
                    self._keep(use.operation)

    def copy(
        self,
        b: Builder,
        arguments: Sequence[Index],
        visit: Visit | None = None,
        replaced: Mapping[SSAValue, SSAValue] | None = None,
    ) -> None:
        """`replaced` stands in for values from outside the body."""
        pairs = zip(self.body.args, arguments, strict=True)
        values: dict[SSAValue, SSAValue] = {
            argument: b.value(given) for argument, given in pairs if argument in self.values
        }
        _Copy(self, b, values | dict(replaced or {}), visit).block(self.body)


def inline(b: Builder, region: Region, arguments: Sequence[SSAValue] = ()) -> list[SSAValue]:
    """What a region of a fold or a port yields."""
    yielded: list[SSAValue] = []
    end = _last(region)
    part = Slice(region.block, [end], {end: end.operands})
    part.copy(b, arguments, lambda _, values: yielded.extend(values))
    return yielded


def _last(region: Region) -> Operation:
    assert region.block.last_op is not None
    return region.block.last_op


def copy_op(b: Builder, op: Operation, operands: Sequence[SSAValue]) -> Sequence[SSAValue]:
    """Of an op without regions."""
    if isinstance(op, arith.ConstantOp) and (number := constant_value(op.result)) is not None and number == number:
        return [b.constant(number, op.result.type)]

    def make() -> Operation:
        details = {"properties": op.properties, "attributes": op.attributes}
        return type(op).create(operands=operands, result_types=op.result_types, **details)  # type: ignore[arg-type]

    if isinstance(op, _SHARED):
        return [b.once((op.name, *operands, *op.properties.values(), *op.result_types), make)]
    return b.insert(make()).results


class _Copy:
    def __init__(self, part: Slice, b: Builder, values: dict[SSAValue, SSAValue], visit: Visit | None) -> None:
        self.part, self.b, self.values, self.visit = part, b, values, visit

    def of(self, values: Iterable[SSAValue]) -> list[SSAValue]:
        return [self.values.get(value, value) for value in values]

    def block(self, block: Block) -> None:
        outer = self.b.location
        for op in block.ops:
            if op in self.part.ops:
                self.b.location = op.location
                self.operation(op)
        self.b.location = outer

    def operation(self, op: Operation) -> None:
        results: Sequence[SSAValue] | None = None
        if op in self.part.inputs:
            assert self.visit is not None
            results = self.visit(op, self.of(self.part.inputs[op]))
        elif isinstance(op, scf.IfOp):
            self.branch(op)
        elif isinstance(op, scf.ForOp):
            self.counted_loop(op)
        elif isinstance(op, scf.WhileOp):
            self.open_loop(op)
        elif isinstance(op, plan.AssumeOp) and self.part.has_passed:
            results = self.of([op.value])
        elif isinstance(op, plan.PollOp) and self.part.has_passed:
            results = [self.b.truth(True)]
        else:
            results = copy_op(self.b, op, self.of(op.operands))
            if self.part.has_passed and "plan.indexes" in op.attributes:
                assert isinstance(copy := results[0].owner, Operation)
                copy.attributes["plan.fits"] = copy.attributes.pop("plan.indexes")
        self.values.update(zip(op.results, results or (), strict=False))

    def yielded(self, region: Region, kept: Sequence[int]) -> list[SSAValue]:
        if region.first_block is None:
            return []
        self.block(region.block)
        return self.of(_last(region).operands[k] for k in kept)

    def bind(self, old: Sequence[SSAValue], kept: Sequence[int], new: Sequence[SSAValue]) -> None:
        self.values.update(zip((old[k] for k in kept), new, strict=True))

    def kept(self, values: Sequence[SSAValue]) -> list[int]:
        return [k for k, value in enumerate(values) if value in self.part.values]

    def branch(self, op: scf.IfOp) -> None:
        kept, (then, otherwise) = self.kept(op.results), op.regions
        if self.part._is_taken(op):
            results: Sequence[SSAValue] = self.yielded(then, kept)
        elif op in self.part.opened:
            results = self.yielded(then, ()) + self.yielded(otherwise, ())
        else:
            (condition,) = self.of([op.cond])
            results = self.b.branch(condition, lambda: self.yielded(then, kept), lambda: self.yielded(otherwise, kept))
        self.bind(op.results, kept, results)

    def counted_loop(self, op: scf.ForOp) -> None:
        b, (counter, *carried) = self.b, op.body.block.args
        kept = self.kept(carried)
        begin, end, step, *initial = self.of([op.lb, op.ub, op.step, *(op.iter_args[k] for k in kept)])
        with b.inside(Block(arg_types=[plan.INDEX, *(value.type for value in initial)])) as body:
            self.values[counter] = body.args[0]
            self.bind(carried, kept, body.args[1:])
            b.insert(scf.YieldOp(*self.yielded(op.body, kept)))
        self.bind(op.results, kept, b.insert(scf.ForOp(begin, end, step, initial, body)).results)

    def open_loop(self, op: scf.WhileOp) -> None:
        b, kept = self.b, self.kept(op.before_region.block.args)
        initial = self.of(op.arguments[k] for k in kept)
        types = [value.type for value in initial]
        with b.inside(Block(arg_types=types)) as test:
            self.bind(op.before_region.block.args, kept, test.args)
            b.insert(scf.ConditionOp(*self.yielded(op.before_region, [0]), *test.args))
        with b.inside(Block(arg_types=types)) as body:
            self.bind(op.after_region.block.args, kept, body.args)
            b.insert(scf.YieldOp(*self.yielded(op.after_region, kept)))
        self.bind(op.results, kept, b.insert(scf.WhileOp(initial, types, Region(test), Region(body))).results)
