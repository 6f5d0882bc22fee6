"""Footprints as boxes with strides: where a stage's reads and writes of a field lie, and which of them cannot meet."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects import arith, scf
from xdsl.ir import Operation, SSAValue

from localmath.dialects import law
from localmath.dialects.scalars import COMPARISONS, constant_value
from localmath.passes.analysis.forms import Form, form_of, is_uniform, span_of
from localmath.passes.analysis.sites import Axis, Box, is_empty, premises, static_site, volume
from localmath.passes.analysis.usage import usage
from localmath.sizes import Extent, at_most, greatest, is_static, least, same, typical

MOST_PAIRS = 4096
"""Of accesses that are compared. With more, they are taken to meet."""
_MOST_BOXES = 8


class Region:
    """Where a read or a write goes, over all items. `axes` has a form for each coordinate, or None if it wraps."""

    def __init__(self, op: law.ReadOp | law.PublishOp) -> None:
        site = op.site and op.site.owner
        site = site.at if isinstance(site, law.ScalarOp) else site
        assert isinstance(site, law.AtOp)
        self.op, self.shape, self.stage = op, site.shape, law.stage_of(op)
        self.given = premises(self.stage.box)
        self.axes: list[Form | None]
        if static := static_site(site):
            self.axes = [None if axis.wraps else self._form_of(axis) for axis in static.axes]
        else:
            forms = (
                form_of(value).plus(Form(step)) for value, step in zip(site.coordinates, site.offsets, strict=True)
            )
            self.axes = [None if axis in site.wrapped else form for axis, form in enumerate(forms)]

    def _form_of(self, axis: Axis) -> Form:
        return Form(axis.offset, {} if axis.binder is None else {self.stage.binders[axis.binder]: axis.scale})

    @property
    def box(self) -> Box:
        """It holds every site that lies inside the space."""
        ends = (
            [form.ends if form else None for form in self.axes]
            if len(self.axes) == len(self.shape)
            else [None] * len(self.shape)
        )
        pairs = zip(ends, self.shape, strict=True)
        return tuple((greatest(each[0], 0), least(each[1] + 1, n)) if each else (0, n) for each, n in pairs)

    def beside(self, other: Region) -> Iterator[tuple[Form, Form]]:
        """Their coordinates on each axis, less what both add for every item."""
        for first, second in zip(self.axes, other.axes, strict=True) if len(self.axes) == len(other.axes) else ():
            if first and second:
                shared = {x: k for x, k in first.terms.items() if same(second.terms.get(x), k) and is_uniform(x)}
                yield first.plus(Form(0, shared), -1), second.plus(Form(0, shared), -1)

    def is_apart_from(self, other: Region) -> bool:
        """Whether no item's site here is any item's site there."""
        if any(_never_equal(*pair, self.given) for pair in self.beside(other)):
            return True
        return self._has_other_colour(other) or self._avoids(other) or other._avoids(self)

    def _avoids(self, other: Region) -> bool:
        """It lies behind a test such as `i > k`, on an axis where the other is at `k` for every item."""
        for own, fixed in zip(self.axes, other.axes, strict=True) if len(self.axes) == len(other.axes) else ():
            if own and fixed and own.ends and [*fixed.terms.values()] == [1] and all(map(is_uniform, fixed.terms)):
                tests = (test for branch in _branches(self.op) for test in _comparisons(*branch))
                if any(_rules_out(*test, own, fixed) for test in tests):
                    return True
        return False

    def distances(self, other: Region) -> dict[int, int]:
        """If an item's site here is another's there, how far on the other's coordinates are, where that is known."""
        binders: dict[SSAValue, int] = {binder: axis for axis, binder in enumerate(self.stage.binders)}
        found = {}
        for first, second in self.beside(other):
            gap = first.constant - second.constant
            if len(first.terms) == 1 and same(first.terms, second.terms) and isinstance(gap, int):
                ((value, times),) = first.terms.items()
                if value in binders and isinstance(times, int) and gap % times == 0:
                    found[binders[value]] = gap // times
        return found

    def meets_only_later_in_its_item(self, write: Region) -> bool:
        """Whether only the item that makes this read can write there, and then after it has read."""
        distances = self.distances(write)
        is_own = all(distances.get(axis) == 0 or _is_single(x) for axis, x in enumerate(self.stage.binders))
        if not is_own or any(isinstance(op, law.LoopOp) and op.is_ancestor(write.op) for op in _enclosing(self.op)):
            return False
        return next(op for op in self.stage.body.walk() if op in (self.op, write.op)) is self.op

    def _has_other_colour(self, other: Region) -> bool:
        """Both lie behind a test such as `(i + j) % 2 == colour`, which items at their distance cannot both pass."""
        if not (tests := _branches(self.op) & _branches(other.op)):
            return False
        distances: dict[SSAValue, int] = {self.stage.binders[axis]: far for axis, far in self.distances(other).items()}
        for form, modulus in filter(None, (_congruence(*test) for branch in tests for test in _comparisons(*branch))):
            moving: dict[SSAValue, int] = {value: times for value, times in form.terms.items() if not is_uniform(value)}
            is_known = all(value in distances and isinstance(times, int) for value, times in moving.items())
            if is_known and sum(times * distances[value] for value, times in moving.items()) % modulus:
                return True
        return False

    @property
    def is_injective(self) -> bool:
        """Whether the site tells which item, and which round of each loop around it, this is."""
        loops = list(_enclosing(self.op))
        if not all(isinstance(op, scf.IfOp | law.LoopOp) for op in loops):
            return False
        counters = [op.body.block.args[0] for op in loops if isinstance(op, law.LoopOp)]
        unknown: set[SSAValue] = {value for value in (*self.stage.binders, *counters) if not _is_single(value)}
        while told := {value for form in self.axes if form for value in self._told_by(form, unknown)}:
            unknown -= told
        return not unknown

    def _told_by(self, form: Form, unknown: set[SSAValue]) -> Iterator[SSAValue]:
        """Those whose least step moves the sum further than all the other terms together can."""
        terms = {x: k for x, k in form.terms.items() if x in unknown or not (is_uniform(x) or span_of(x))}
        for value in unknown & terms.keys():
            span, rest = span_of(value), Form(0, {x: k for x, k in terms.items() if x is not value}).ends
            stride = abs(terms[value]) * abs(span.step if span else 1)
            if rest and (span or same(stride, 1)) and at_most(rest[1] - rest[0] + 1, stride, self.given):
                yield value


def _is_single(value: SSAValue) -> bool:
    return (span := span_of(value)) is not None and at_most(span.high - span.low, 1)


def _never_equal(first: Form, second: Form, given: Sequence[Extent]) -> bool:
    if not ((a := first.ends) and (b := second.ends)):
        return False
    if at_most(a[1] + 1, b[0], given) or at_most(b[1] + 1, a[0], given):
        return True
    gap, stride = first.constant - second.constant, 0
    for sign, form in ((1, first), (-1, second)):
        for value, times in form.terms.items():
            span = span_of(value)
            assert span is not None
            gap += sign * times * span.first
            stride = math.gcd(stride, 0 if _is_single(value) else span.step * (times if isinstance(times, int) else 1))
    rest = gap % stride if stride else gap
    return isinstance(rest, int) and rest != 0


def _enclosing(op: Operation) -> Iterator[Operation]:
    while (parent := op.parent_op()) is not None and not isinstance(parent, law.StageOp):
        yield (op := parent)


def _branches(op: Operation) -> set[tuple[SSAValue, bool]]:
    """The conditions under which it runs."""
    pairs = itertools.pairwise([op, *_enclosing(op)])
    return {(up.cond, inner.parent_region() is up.true_region) for inner, up in pairs if isinstance(up, scf.IfOp)}


def _comparisons(condition: SSAValue, holds: bool) -> Iterator[tuple[arith.CmpiOp, bool]]:
    """Those whose outcomes follow from a condition's."""
    test = condition.owner
    if isinstance(test, arith.XOrIOp) and constant_value(test.rhs) == 1:
        yield from _comparisons(test.lhs, not holds)
    elif isinstance(test, arith.AndIOp if holds else arith.OrIOp):
        yield from (found for side in test.operands for found in _comparisons(side, holds))
    elif isinstance(test, arith.CmpiOp):
        yield test, holds


def _rules_out(test: arith.CmpiOp, holds: bool, first: Form, second: Form) -> bool:
    """Whether a comparison would have had its other outcome, were two coordinates equal."""
    predicate = arith.CMPI_COMPARISON_OPERATIONS[test.predicate.value.data]
    for forms in (first, second), (second, first):
        left, right = (form_of(side).plus(form, -1) for side, form in zip(test.operands, forms, strict=True))
        if not (left.terms or right.terms) and is_static((left.constant, right.constant)) and predicate[0] != "u":
            return COMPARISONS[predicate[-2:]](left.constant, right.constant) != holds
    return False


def _congruence(test: arith.CmpiOp, holds: bool) -> tuple[Form, int] | None:
    """A form and a modulus, if all the items that get this outcome leave the same remainder."""
    predicate = arith.CMPI_COMPARISON_OPERATIONS[test.predicate.value.data]
    for side, colour in (test.operands, test.operands[::-1]):
        if predicate in ("eq", "ne") and is_uniform(colour) and (found := _remainder(side)):
            is_other_of_two = found[1] == 2 and constant_value(colour) in (0, 1)
            return found if (predicate == "eq") == holds or is_other_of_two else None
    return None


def _remainder(value: SSAValue) -> tuple[Form, int] | None:
    """Of `x & (m - 1)`, which is also what `x % m` becomes where m is a small power of two."""
    op = value.owner.input.owner if isinstance(value.owner, arith.TruncIOp) else value.owner
    if isinstance(op, arith.AndIOp) and (mask := constant_value(op.rhs) or 0) in (1, 3, 7, 15):
        return form_of(op.lhs), int(mask) + 1
    return None


def written_by(port: law.Port) -> list[Region]:
    """Of a port on a field."""
    return [Region(publish) for publish in port.publishes]


def read_from(stage: law.StageOp, store: law.Store, ops: Iterable[Operation] | None = None) -> list[Region] | None:
    """By some ops, or by all. None if a control, a relation or anything else but `law.read` looks at the store too."""
    ops = list(stage.body.walk() if ops is None else ops)
    others = [op for op in ops if not isinstance(op, law.ReadOp | law.StateOp)]
    if not isinstance(store, law.FieldOp) or store in usage(stage, others).reads:
        return None
    reads = (op for op in ops if isinstance(op, law.ReadOp) and op.store is store)
    return [*map(Region, {(read.site, read.parent): read for read in reads}.values())]


def spare_the_reads(writes: Sequence[Region], reads: Sequence[Region]) -> bool:
    """Whether no write changes what is yet to be read."""
    if len(writes) * len(reads) > MOST_PAIRS:
        return False
    return all(w.is_apart_from(r) or r.meets_only_later_in_its_item(w) for w in writes for r in reads)


def never_collide(port: law.Port) -> bool:
    """Whether no two writes, of one item or of two, reach one element."""
    if len(port.publishes) ** 2 > 2 * MOST_PAIRS:
        return False
    regions = written_by(port)
    pairs = itertools.combinations(regions, 2)
    return all(region.is_injective for region in regions) and all(a.is_apart_from(b) for a, b in pairs)


def boxes_around(regions: Sequence[Region] | None, store: law.Store) -> list[Box]:
    """A few boxes that hold the regions, and little else. With None, the whole store."""
    whole = tuple((0, extent) for extent in store.shape)
    if regions is None:
        return [whole]
    boxes: list[Box] = []
    for box in (region.box for region in regions):
        if 2 * typical(volume(box)) > typical(store.size):
            return [whole]
        if not is_empty(box) and not any(same(box, known) for known in boxes):
            boxes.append(box)
    if len(boxes) < 2:
        return boxes
    around = functools.reduce(_hull, boxes)
    is_sparse = sum(typical(volume(box)) for box in boxes) < typical(volume(around))
    return boxes if is_sparse and len(boxes) <= _MOST_BOXES else [around]


def _hull(first: Box, second: Box) -> Box:
    return tuple((least(a, c), greatest(b, d)) for (a, b), (c, d) in zip(first, second, strict=True))
