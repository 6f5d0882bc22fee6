"""A long loop over static offsets stays a loop, and hides a stencil. Unrolled, its halo is known."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i1, i64
from xdsl.ir import Block, SSAValue

from localmath.dialects import law, limits
from localmath.dialects.scalars import constant_value
from localmath.passes.analysis.sites import static_site
from localmath.passes.distribute.writing import before, erase, replace

MOST_OPS = 2**15
"""In one unrolled loop. Past this its sites count as computed keys."""
_SHORT = 16
"""Rounds of a loop along an axis, and not around the item, up to which it is unrolled too."""

_ON_NUMBERS: dict[type, Callable[[int, int], int]] = {
    arith.MuliOp: operator.mul,
    arith.MinSIOp: min,
    arith.MaxSIOp: max,
    arith.FloorDivSIOp: lambda left, right: right and left // right,
    arith.RemSIOp: lambda left, right: right and abs(left) % abs(right) * (-1 if left < 0 else 1),
}


class _Form(NamedTuple):
    """A binder (None: zero) plus an offset, in the first round of each of the loops."""

    binder: SSAValue | None
    offset: int
    loops: frozenset[law.LoopOp] = frozenset()


def unroll_windows(stage: law.StageOp, split: Collection[tuple[int, ...]]) -> bool:
    """Makes static each site in a split space that is so in every round. Whether there was one."""
    if stage.ordered or not isinstance(stage.domain, law.SpaceOp):
        return False
    hidden = [form for forms in _hidden_sites(stage, split).values() for form in forms]
    loops = {loop for form in hidden for loop in form.loops if form.binder or len(_rounds(loop)) <= _SHORT}
    for op in reversed(list(stage.body.walk())):
        if isinstance(op, law.LoopOp) and op in loops:
            _unroll(op)
    sites = _hidden_sites(stage, split)
    found = {site: forms for site, forms in sites.items() if not any(form.loops for form in forms)}
    for site, forms in found.items():
        with before(site) as b:
            for axis, (binder, offset, _) in enumerate(forms, start=len(site.operands) - len(forms)):
                # A zero is added too: a write at the bare binder could replace the item's own, where this conflicts.
                site.operands[axis] = b.number(offset) if binder is None else b.binary(arith.AddiOp, binder, offset)
    return bool(loops or found)


def _hidden_sites(stage: law.StageOp, split: Collection[tuple[int, ...]]) -> dict[law.AtOp, list[_Form]]:
    forms: dict[SSAValue, _Form] = {binder: _Form(binder, 0) for binder in stage.binders}
    if len(stage.binders) == 1:
        forms[stage.item] = forms[stage.binders[0]]
    sites = {}
    for op in stage.body.walk():
        if isinstance(op, law.LoopOp) and (rounds := _rounds(op)):
            forms[op.body.block.args[0]] = _Form(None, rounds[0], frozenset([op]))
        elif isinstance(op, law.AtOp) and isinstance(op.place, law.SpaceOp) and op.shape in split:
            if all(value in forms for value in op.coordinates) and static_site(op) is None:
                sites[op] = [forms[value] for value in op.coordinates]
        elif (isinstance(op, law.GetOp) or op.name.startswith("arith.")) and op.results[0].type in (i1, i64):
            form = _entry_of(op, forms) if isinstance(op, law.GetOp) else _form_of(op.results[0], forms)
            if form is not None and abs(form.offset) <= limits.ITEMS:
                forms[op.results[0]] = form
    return sites


def _form_of(value: SSAValue, forms: dict[SSAValue, _Form]) -> _Form | None:
    op = value.owner
    if isinstance(op, arith.ConstantOp):
        return _Form(None, int(constant_value(value) or 0))
    if isinstance(op, Block) or not all(operand in forms for operand in op.operands):
        return None
    parts = [forms[operand] for operand in op.operands]
    binders, numbers = [part.binder for part in parts], [part.offset for part in parts]
    form = partial(_Form, loops=frozenset().union(*(part.loops for part in parts)))
    if isinstance(op, arith.SelectOp) and binders[1] is binders[2]:
        return form(binders[1], numbers[1 if numbers[0] else 2])
    if op.operands[0].type != i64:
        return None
    if isinstance(op, arith.AddiOp) and None in binders:
        return form(binders[0] or binders[1], sum(numbers))
    if isinstance(op, arith.SubiOp) and binders[1] is None:
        return form(binders[0], numbers[0] - numbers[1])
    if any(binders):
        return None
    if isinstance(op, arith.CmpiOp) and arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data] == "slt":
        return form(None, int(numbers[0] < numbers[1]))  # the test in Python's `%`
    return form(None, _ON_NUMBERS[type(op)](*numbers)) if type(op) in _ON_NUMBERS else None


def _entry_of(get: law.GetOp, forms: dict[SSAValue, _Form]) -> _Form | None:
    """A loop over a tuple of offsets reads them from a table."""
    table, slot = get.array.owner, get.slot.owner
    assert isinstance(table, law.ArrayOp) and isinstance(slot, law.SlotOp)
    position = forms.get(slot.position)
    if table.values is None or position is None or position.binder or not 0 <= position.offset < slot.extent:
        return None
    entry = table.values.data[position.offset]
    assert isinstance(entry, IntegerAttr)
    return position._replace(offset=entry.value.data)


def _rounds(loop: law.LoopOp) -> range:
    """None of them unless they are constant and within the loop's bound."""
    begin, end = constant_value(loop.begin), constant_value(loop.end)
    if begin is None or end is None or end - begin > loop.maximum or abs(begin) > limits.ITEMS:
        return range(0)
    return range(int(begin), int(end))


def _unroll(loop: law.LoopOp) -> None:
    rounds, ops = _rounds(loop), list(loop.body.walk())
    takes_stack = any(isinstance(op, law.ArrayOp) and op.values is None for op in ops)  # each copy would take more
    if takes_stack or len(rounds) * len(ops) > MOST_OPS:
        return
    with before(loop) as b:
        going: list[SSAValue] = []  # whether to go on, where the loop can end early
        carried: Sequence[SSAValue] = list(loop.initial)
        for counter in rounds:
            one_round = partial(b.inline, loop.body.block, [b.number(counter), *carried])
            results = b.branch(going[0], one_round, partial(list, [*carried, *going])) if going else one_round()
            carried, going = results[: len(carried)], list(results[len(carried) :])
    for old, new in zip(loop.final, carried, strict=True):
        replace(old, new)
    erase(loop)
