"""Branches and early exits.

Running some code gives its outcomes: for each way of leaving it, a flag and the variables on that path. What follows
an exit runs once, under the flag of the path that goes on, so code is never copied.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from localmath.frontend.trace.graph import Node, Scope, current, in_stage, require_visible
from localmath.frontend.trace.kinds import Kind, Scalar, raw, weaken
from localmath.frontend.trace.merge import UNBOUND, UNSET, merge, merge_or_invalid, selecting, valid
from localmath.frontend.trace.scalars import select, truth
from localmath.frontend.trace.unions import Pick

NEXT, CONTINUE, BREAK, RETURN = "next", "continue", "break", "return"
RESULT = "the result"

Variables = dict[str, Any]


class Path(NamedTuple):
    """The variables mean something only where the flag is true. A lone path's flag is True."""

    flag: Any
    variables: Variables
    written: frozenset[Any]


Outcomes = dict[Any, Path]

_CHEAP_OPS = """add subtract multiply negative fabs minimum maximum bitwise_and bitwise_or bitwise_xor left_shift
right_shift less less_equal greater greater_equal equal not_equal convert select copysign"""
_CHEAP = frozenset(_CHEAP_OPS.split())
_MOST_SPECULATED = 12


def leave(way: Any, variables: Variables) -> Outcomes:
    return {way: Path(True, variables, current().written if in_stage() else frozenset())}


def arrive(path: Path) -> Variables:
    """Go on along a path."""
    if in_stage():
        current().written = path.written
    return path.variables


def branch(condition: Any, then: Callable[[], Outcomes], otherwise: Callable[[], Outcomes]) -> Outcomes:
    """Trace the arms that can run. Arms that are short and cannot fail become selects."""
    condition = truth(condition)
    if type(condition) is not Scalar:
        return then() if condition else otherwise()
    builder = current()
    require_visible(condition.node)
    origin, written = builder.origin, builder.written
    scopes, arms = (builder.new_scope(), builder.new_scope()), []
    for scope, arm in zip(scopes, (then, otherwise), strict=True):
        builder.written = written
        with builder.inside(scope):
            arms.append(arm())
    builder.origin = origin
    nodes = scopes[0].nodes + scopes[1].nodes
    if len(nodes) <= _MOST_SPECULATED and all(node.op in _CHEAP for node in nodes):
        for node in nodes:
            node.scope = builder.scope
        builder.scope.nodes += nodes
        builder.scope.known.update(scopes[0].known | scopes[1].known)
        return _merge_arms(arms, selecting(condition), ())
    results: list[Node] = []
    op = Node("if", (condition.node,), None, (scopes, results), builder.scope)

    def pick(numbers: list[Any], kind: Kind) -> Any:
        if all(type(number) is not Scalar or number.node.visible for number in numbers):
            return select(condition, *numbers)
        results.append(Node("result", [raw(number) for number in numbers], kind.dtype, op, builder.scope))
        return Scalar(results[-1])

    outcomes = _merge_arms(arms, pick, scopes)
    op.origin = builder.here()
    scopes[0].owner = scopes[1].owner = op
    builder.scope.nodes.append(op)
    return outcomes


def _merge_arms(arms: Sequence[Outcomes], pick: Pick, scopes: Sequence[Scope]) -> Outcomes:
    ways, merged = arms[0] | arms[1], {}
    for way in ways:
        paths = [arm.get(way) for arm in arms]
        flags = [False if path is None else path.flag for path in paths]
        merged[way] = _join(merge(flags, pick, scopes) if len(ways) > 1 else True, paths, pick, scopes)
    return merged


def _join(flag: Any, paths: Sequence[Path | None], pick: Pick, scopes: Sequence[Scope] = ()) -> Path:
    taken = [path for path in paths if path is not None]
    variables = {}
    for name in taken[0].variables | taken[-1].variables:
        values = [UNSET if path is None else path.variables.get(name, UNBOUND) for path in paths]
        variables[name] = values[0] if values[0] is values[1] else merge_or_invalid(values, pick, scopes)
    return Path(flag, variables, taken[0].written | taken[-1].written)


def resume(outcomes: Outcomes, step: Callable[[Variables], Outcomes]) -> Outcomes:
    """Run a step on the path that goes on, if there is one."""
    if NEXT not in outcomes:
        return outcomes
    if len(outcomes) == 1:
        return step(arrive(outcomes[NEXT]))
    others = _normalised({way: path for way, path in outcomes.items() if way != NEXT})
    return branch(outcomes[NEXT].flag, lambda: step(arrive(outcomes[NEXT])), lambda: others)


def rejoin(outcomes: Outcomes, way: Any, into: Any = NEXT) -> Outcomes:
    """Let the path that left in one way meet another."""
    if way not in outcomes:
        return outcomes
    outcomes = dict(outcomes)
    path = outcomes.pop(way)
    if into in outcomes:
        other, left = outcomes[into], truth(path.flag)
        flag = merge([True, other.flag], selecting(left))
        path = _join(flag, [path, other], selecting(left))
    return _normalised(outcomes | {into: path})


def _normalised(outcomes: Outcomes) -> Outcomes:
    return {way: path._replace(flag=True) for way, path in outcomes.items()} if len(outcomes) == 1 else outcomes


def choose(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any], name: str = "the value") -> Any:
    """A conditional expression."""
    outcomes = branch(condition, lambda: leave(NEXT, {RESULT: then()}), lambda: leave(NEXT, {RESULT: otherwise()}))
    return valid(arrive(outcomes[NEXT])[RESULT], name)


def only_if(condition: Any, action: Callable[[], Any]) -> None:
    def then() -> None:
        action()

    choose(condition, then, lambda: None)


def weak_truth(value: Any) -> Any:
    """A condition as Python's own `bool` gives it."""
    condition = truth(value)
    return weaken(condition) if type(condition) is Scalar else condition
