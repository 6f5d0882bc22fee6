"""Builds the inside of a kernel. Arithmetic takes Python integers too, and folds them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from xdsl.dialects import affine, arith, memref, scf
from xdsl.dialects.builtin import (
    AffineMapAttr,
    FloatAttr,
    IntegerAttr,
    IntegerType,
    LocationAttr,
    MemRefType,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineExpr, AffineMap
from xdsl.rewriter import InsertPoint, Rewriter

from localmath import sizes
from localmath.dialects import law, plan
from localmath.dialects.facts import set_fact
from localmath.dialects.plan import ATOMIC_KINDS, INDEX
from localmath.dialects.scalars import COMPARISONS, constant_value, is_float, width
from localmath.passes.emit.appender import Appender, Op
from localmath.sizes import Extent, Size

Index = int | Size | SSAValue


def modulo(expression: AffineExpr, extent: int) -> AffineExpr:
    return AffineBinaryOpExpr(AffineBinaryOpKind.Mod, expression, AffineExpr.constant(extent))


def floordiv(expression: AffineExpr, divisor: int) -> AffineExpr:
    return AffineBinaryOpExpr(AffineBinaryOpKind.FloorDiv, expression, AffineExpr.constant(divisor))


def _before_widening(value: SSAValue) -> SSAValue | None:
    op = value.owner
    if isinstance(op, arith.IndexCastOp) and op.input.type == i64:
        return _before_widening(op.input)
    return op.input if isinstance(op, arith.ExtSIOp | arith.ExtUIOp) and op.input.type != i1 else None


def as_index(value: SSAValue) -> Index:
    if isinstance(value.owner, plan.SizeOp):
        return value.owner.size
    number = constant_value(value)
    return value if number is None else int(number)


def _by_what_is_positive(kind: type[arith.DivUIOp | arith.RemUIOp], left: SSAValue, right: SSAValue) -> Operation:
    op = kind(left, right)
    set_fact(op, "plan.defined", constant_value(right) is None or None)
    return op


_quotient, _remainder = (functools.partial(_by_what_is_positive, kind) for kind in (arith.DivUIOp, arith.RemUIOp))


class Builder(Appender):
    def constant(self, number: float, type_: Attribute = INDEX) -> SSAValue:
        def make() -> Operation:
            if is_float(type_):
                return arith.ConstantOp(FloatAttr(float(number), type_))  # type: ignore[call-overload]
            half = 1 << (width(type_) - 1)
            return arith.ConstantOp(IntegerAttr((int(number) + half) % (2 * half) - half, type_))  # type: ignore[call-overload]

        return self.once((repr(number), type_), make)

    def value(self, number: Index, type_: Attribute = INDEX) -> SSAValue:
        if isinstance(number, Size):
            return self.convert(self.once(str(number), lambda: plan.SizeOp(number)), type_)
        return self.constant(number, type_) if isinstance(number, int) else number

    def pair(self, left: Index, right: Index) -> tuple[SSAValue, SSAValue]:
        type_ = next((side.type for side in (left, right) if isinstance(side, SSAValue)), INDEX)
        return self.value(left, type_), self.value(right, type_)

    def binary(self, kind: Callable[[SSAValue, SSAValue], Operation], left: Index, right: Index) -> SSAValue:
        first, second = self.pair(left, right)
        return self.once((kind, first, second), lambda: kind(first, second))

    def _folded(self, kind: Callable, fold: Callable, left: Index, right: Index, neutral: int | None = None) -> Index:
        if isinstance(left, Extent) and isinstance(right, Extent):
            return fold(left, right)
        return left if isinstance(right, int) and right == neutral else self.binary(kind, left, right)

    def add(self, left: Index, right: Index) -> Index:
        left, right = (right, left) if isinstance(left, Extent) else (left, right)
        return self._folded(arith.AddiOp, operator.add, left, right, 0)

    def sub(self, left: Index, right: Index) -> Index:
        return self._folded(arith.SubiOp, operator.sub, left, right, 0)

    def mul(self, left: Index, right: Index) -> Index:
        return self._folded(arith.MuliOp, operator.mul, left, right, 1)

    def div(self, left: Index, right: Extent) -> Index:
        """Of what is not negative; as is `rem`."""
        return self._folded(_quotient, operator.floordiv, left, sizes.greatest(right, 1), 1)

    def rem(self, left: Index, right: Extent) -> Index:
        return 0 if sizes.at_most(right, 1) else self._folded(_remainder, operator.mod, left, sizes.greatest(right, 1))

    def min(self, left: Index, right: Index) -> Index:
        return self._folded(arith.MinSIOp, sizes.least, left, right)

    def max(self, left: Index, right: Index) -> Index:
        return self._folded(arith.MaxSIOp, sizes.greatest, left, right)

    def compare(self, predicate: str, left: Index, right: Index) -> SSAValue:
        if isinstance(left, int) and isinstance(right, int):
            sides = (left % 2**64, right % 2**64) if predicate[0] == "u" else (left, right)
            return self.truth(COMPARISONS[predicate[-2:]](*sides))
        first, second = self.pair(left, right)
        return self.once((predicate, first, second), lambda: arith.CmpiOp(first, second, predicate))

    def below(self, position: Index, extent: Index) -> SSAValue:
        """A narrow integer is compared as it is: more of those fit a vector."""
        narrow = _before_widening(position) if isinstance(position, SSAValue) else None
        low, high = (-1, 0) if isinstance(extent, SSAValue) else sizes.bounds(extent)
        if narrow and low >= 0 and high < 2 ** (width(narrow.type) - 1):
            position = narrow
        return self.compare("ult", position, extent)

    def truth(self, holds: bool) -> SSAValue:
        return self.constant(int(holds), i1)

    def all(self, *conditions: SSAValue | None) -> SSAValue:
        """None stands for true."""
        first, *rest = [condition for condition in conditions if condition is not None] or [self.truth(True)]
        for condition in rest:
            first = self.binary(arith.AndIOp, first, condition)
        return first

    def either(self, left: SSAValue, right: SSAValue) -> SSAValue:
        return self.binary(arith.OrIOp, left, right)

    def is_present(self, relation: law.Relation, lane: Index) -> SSAValue:
        """Whether the value of a lane is an endpoint or a ghost."""
        inside = self.compare("sge", lane, 0)
        return inside if relation.ghosts is None else self.either(inside, self.compare("sle", lane, law.FIRST_GHOST))

    def negate(self, condition: SSAValue) -> SSAValue:
        return self.binary(arith.XOrIOp, condition, 1)

    def select(self, condition: SSAValue, then: Index, otherwise: Index) -> SSAValue:
        return self.insert(arith.SelectOp(condition, *self.pair(then, otherwise))).result

    def blend(self, condition: SSAValue, then: SSAValue, otherwise: SSAValue) -> SSAValue:
        """A select by masks, for conditions that a processor cannot predict: C compilers turn selects into branches."""
        bits = IntegerType(width(then.type))
        first, second = self.bitcast(then, bits), self.bitcast(otherwise, bits)
        mask = self.binary(arith.SubiOp, 0, self.convert(condition, bits))
        change = self.binary(arith.AndIOp, self.binary(arith.XOrIOp, first, second), mask)
        return self.bitcast(self.binary(arith.XOrIOp, second, change), then.type)

    def convert(self, number: Index, type_: Attribute, signed: bool = True) -> SSAValue:
        """Between integer types and `index`."""
        if isinstance(number, Extent) or number.type == type_:
            return self.value(number, type_)
        source, kind = number, arith.ExtSIOp if signed and number.type != i1 else arith.ExtUIOp
        if INDEX in (source.type, type_):
            if i64 not in (source.type, type_):
                return self.convert(self.convert(source, i64, signed), type_, signed)
            undone = source.owner.input if isinstance(source.owner, arith.IndexCastOp) else None
            return undone or self.once(("cast", source), lambda: arith.IndexCastOp(source, type_))
        make = arith.TruncIOp if width(type_) < width(source.type) else kind
        return self.once((make, source, type_), lambda: make(source, type_))  # type: ignore[arg-type]

    def index(self, number: Index, signed: bool = True) -> Index:
        return number if isinstance(number, Extent) else self.convert(number, INDEX, signed)

    def bitcast(self, value: SSAValue, type_: Attribute) -> SSAValue:
        return value if value.type == type_ else self.insert(arith.BitcastOp(value, type_)).result

    def apply(self, expression: AffineExpr, *dims: SSAValue) -> SSAValue:
        map_ = AffineMap(len(dims), 0, (expression,))
        return self.once((map_, dims), lambda: affine.ApplyOp(dims, AffineMapAttr(map_)))

    def shift(self, position: Index, offset: int, wrap: Extent | None = None) -> Index:
        """Position plus offset, perhaps modulo an extent, in the form that cpu-peel knows."""
        wrap = None if wrap is None else sizes.greatest(wrap, 1)
        if isinstance(position, Extent):
            return position + offset if wrap is None else (position + offset) % wrap
        moved = AffineExpr.dimension(0) + offset
        if isinstance(wrap, Size):
            map_ = AffineMap(1, 1, (AffineBinaryOpExpr(AffineBinaryOpKind.Mod, moved, AffineExpr.symbol(0)),))
            operands = position, self.value(wrap)
            return self.once((map_, operands), lambda: affine.ApplyOp(operands, AffineMapAttr(map_)))
        return self.apply(modulo(moved, wrap) if wrap else moved, position) if wrap or offset else position

    def load(self, memory: SSAValue, *indices: Index) -> SSAValue:
        return self.insert(memref.LoadOp.get(memory, [self.value(index) for index in indices])).res

    def store(self, value: Index, memory: SSAValue, *indices: Index) -> memref.StoreOp:
        assert isinstance(memory.type, MemRefType)
        stored = self.value(value, memory.type.element_type)
        return self.insert(memref.StoreOp.get(stored, memory, [self.value(index) for index in indices]))

    def atomic(self, kind: str, value: SSAValue, memory: SSAValue, *indices: Index) -> SSAValue:
        """Gives what the memory held. Only a sum of integers may use that."""
        operands = [value, memory, *map(self.value, indices)]
        number = IntegerAttr(ATOMIC_KINDS[kind], i64)
        op = memref.AtomicRMWOp.create(operands=operands, result_types=[value.type], properties={"kind": number})
        return self.insert(op).result

    def local(self, type_: Attribute, initial: Index | None = None, shape: Sequence[int] = ()) -> SSAValue:
        variable = self.insert(memref.AllocaOp.get(type_, shape=list(shape))).memref
        if initial is not None:
            self.store(initial, variable)
        return variable

    def advance(self, counter: SSAValue, step: Index = 1) -> SSAValue:
        """Adds to a local, and gives what it held."""
        held = self.load(counter)
        self.store(self.add(held, step), counter)
        return held

    def variables(self, values: Sequence[SSAValue]) -> list[SSAValue]:
        return [self.local(value.type, value) for value in values]

    def held(self, variables: Sequence[SSAValue]) -> list[SSAValue]:
        return [*map(self.load, variables)]

    def assign(self, variables: Sequence[SSAValue], values: Sequence[Index]) -> None:
        for variable, value in zip(variables, values, strict=True):
            self.store(value, variable)

    def check(
        self, holds: SSAValue, reason: plan.Reason, actual: Index | None = None, item: Index | None = None
    ) -> plan.CheckOp:
        details = (None if number is None else self.value(number) for number in (actual, item))
        return self.insert(plan.CheckOp(holds, reason, *details))

    @contextmanager
    def when(self, condition: SSAValue | None) -> Iterator[None]:
        """None stands for true."""
        if condition is None:
            yield
            return
        with self.inside(Block()) as block:
            yield
            self.insert(scf.YieldOp())
        self.insert(scf.IfOp(condition, [], Region(block)))

    def branch(
        self, condition: SSAValue, then: Callable[[], Sequence[Index]], otherwise: Callable[[], Sequence[Index]]
    ) -> Sequence[SSAValue]:
        regions = []
        for arm in (then, otherwise):
            with self.inside(Block()) as block:
                yielded = self.insert(scf.YieldOp(*map(self.value, arm())))
            regions.append(Region(block))
        return self.insert(scf.IfOp(condition, yielded.operand_types, regions[0], regions[1])).results

    def choose(self, condition: SSAValue | None, then: Callable[[], Index], otherwise: Index) -> Index:
        """An index that is computed only if the condition holds."""
        return then() if condition is None else self.branch(condition, lambda: [then()], lambda: [otherwise])[0]

    @contextmanager
    def loop(self, begin: Index, end: Index, independent: bool = False, step: Index = 1) -> Iterator[SSAValue]:
        bounds = self.value(begin), self.value(end), self.value(step)
        with self.inside(Block(arg_types=[INDEX])) as block:
            yield block.args[0]
            self.insert(scf.YieldOp())
        set_fact(self.insert(scf.ForOp(*bounds, [], block)), "plan.independent", independent or None)

    @contextmanager
    def ends(
        self, head: tuple[Index, Index], tail: tuple[Index, Index]
    ) -> Iterator[tuple[SSAValue, SSAValue, SSAValue]]:
        """A loop over two ranges, so that they share their code. Gives whether it is at the head, and the range."""
        with self.loop(0, 2) as side:
            is_head = self.compare("eq", side, 0)
            yield is_head, self.select(is_head, head[0], tail[0]), self.select(is_head, head[1], tail[1])

    @contextmanager
    def while_(self, condition: Callable[[], SSAValue]) -> Iterator[scf.WhileOp]:
        op = scf.WhileOp([], [], Region(Block()), Region(Block()))
        with self.inside(op.before_region.block):
            self.insert(scf.ConditionOp(condition()))
        with self.inside(op.after_region.block):
            yield op
            self.insert(scf.YieldOp())
        self.insert(op)

    @contextmanager
    def halvings(self, count: int, last: int = 1) -> Iterator[SSAValue]:
        """A loop over count / 2, count / 4, ... `last`."""
        half = self.local(INDEX, count // 2)
        with self.while_(lambda: self.compare("sge", self.load(half), last)):
            distance = self.load(half)
            yield distance
            self.store(self.div(distance, 2), half)

    def is_uniform(self, begin: Index, end: Index, key_at: Callable[[Index], SSAValue]) -> SSAValue:
        """Whether the integer keys of a range that is not empty are all equal."""
        first = key_at(begin)
        differences = self.local(first.type, 0)
        with self.loop(begin, end) as position:
            self.store(
                self.either(self.load(differences), self.binary(arith.XOrIOp, key_at(position), first)), differences
            )
        return self.compare("eq", self.load(differences), 0)

    def search(self, count: Index, key_at: Callable[[Index], Index], wanted: Index) -> SSAValue:
        """The first position below `count` whose key, in ascending keys, is at least `wanted`; else `count`."""
        low, high = self.local(INDEX, 0), self.local(INDEX, count)
        with self.while_(lambda: self.compare("slt", self.load(low), self.load(high))):
            first, last = self.load(low), self.load(high)
            middle = self.div(self.add(first, last), 2)
            short = self.compare("slt", key_at(middle), wanted)
            self.store(self.select(short, self.add(middle, 1), first), low)
            self.store(self.select(short, last, middle), high)
        return self.load(low)


@contextmanager
def inserting(point: InsertPoint, location: LocationAttr) -> Iterator[Builder]:
    b = Builder(Block(), location)
    yield b
    Rewriter.inline_block(b.block, point)


def before(op: Operation) -> AbstractContextManager[Builder]:
    return inserting(InsertPoint.before(op), op.location)


def at_start(op: plan.Container) -> AbstractContextManager[Builder]:
    return inserting(InsertPoint.at_start(op.body.block), op.location)


def at_end(op: plan.Container) -> AbstractContextManager[Builder]:
    return inserting(InsertPoint.at_end(op.body.block), op.location)


def erase(op: Operation, *replacements: SSAValue) -> None:
    for result, value in zip(op.results, replacements, strict=False):
        result.replace_all_uses_with(value)
    op.detach()
    op.erase()


def enclosing(op: Operation, kind: type[Op]) -> Op | None:
    parent = op.parent_op()
    return parent if parent is None or isinstance(parent, kind) else enclosing(parent, kind)


def region(types: Sequence[Attribute], compute: Callable[..., Sequence[SSAValue]], location: LocationAttr) -> Region:
    """Of a fold or a port. `compute` takes a builder, and the region's arguments."""
    b = Builder(Block(arg_types=types), location)
    b.insert(plan.YieldOp(compute(b, *b.block.args)))
    return Region(b.block)


def move(b: Builder, block: Block, arguments: Sequence[Index] = ()) -> None:
    """Takes all the ops of a block, with these values for its arguments."""
    values = [b.value(argument) for argument in arguments]
    Rewriter.inline_block(block, InsertPoint.at_end(b.block), values)


def steps_in(block: Block) -> Iterator[Operation]:
    """A walk that stays out of kernels."""
    for op in block.ops:
        yield op
        if isinstance(op, plan.Container) and not isinstance(op, plan.BoxLoop):
            yield from steps_in(op.body.block)
