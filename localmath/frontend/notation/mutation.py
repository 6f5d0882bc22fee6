"""Changes to local lists and arrays. Python's would show through every name, so only a value with one may change."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from localmath.frontend.errors import refusal
from localmath.frontend.library.indexing import replace, take
from localmath.frontend.library.iterators import sorted_
from localmath.frontend.library.masks import numpy
from localmath.frontend.library.operators import operate
from localmath.frontend.notation.frames import Closure, Frame
from localmath.frontend.notation.liveness import rebound_names
from localmath.frontend.trace.arrays import Array, List, require_length
from localmath.frontend.trace.branches import Variables
from localmath.frontend.trace.coercions import static_integer, stored
from localmath.frontend.trace.graph import Node, current
from localmath.frontend.trace.kinds import Scalar, describe, is_number
from localmath.frontend.trace.lazy import Lazy, mapped, shown
from localmath.frontend.trace.loops import entries
from localmath.frontend.trace.memory import Local, may_alias
from localmath.frontend.trace.merge import Invalid, parts_of, rebuilt
from localmath.frontend.trace.records import is_record_class
from localmath.frontend.trace.watches import Watch


def _containers(values: Iterable[Any], skipped: set[int]) -> Iterator[Array | List | Lazy]:
    """Every list and array that some values refer to, once for each reference."""
    builder, pending = current(), list(values)
    while pending:
        value = pending.pop()
        if type(value) is Scalar or id(value) in builder.constants:
            continue
        if isinstance(value, Lazy):
            yield value
            continue
        if isinstance(value, Array | List):
            yield value
        frame = (
            value.outer
            if isinstance(value, Closure)
            else getattr(value, "frame", None)
            if hasattr(value, "drive")
            else None
        )
        if frame is not None and id(frame) not in skipped:
            skipped.add(id(frame))
            pending += frame.variables.values()
        if hasattr(value, "drive"):
            pending.append(getattr(value, "source", None))
        elif isinstance(value, functools.partial):
            pending += [*value.args, *value.keywords.values()]
        elif (parts := parts_of(value)) is not None:
            builder.spend(1 + len(parts) // 16)
            pending += parts


def lendable(closure: Closure, variables: Variables, offered: dict[int, str]) -> dict[str, str]:
    """The arguments that a helper may change, each with the variable of its caller that gets the result."""
    if isinstance(closure.node, ast.Lambda):
        return {}
    lent = {name: offered[id(value)] for name, value in variables.items() if id(value) in offered}
    return {name: source for name, source in lent.items() if name not in rebound_names(closure.node)}


def borrow(frames: Sequence[Frame], name: str) -> None:
    """A helper is about to change its argument, so its callers cannot use theirs until it returns."""
    for frame, caller in zip(frames[::-1], frames[-2::-1], strict=False):
        if name not in frame.loans:
            return
        frame.borrowed.add(name)
        name = frame.loans[name]
        caller.variables[name] = Invalid(
            "shared_value", f"is used while {frame.label} changes it", "pass it on instead"
        )


def require_sole_name(frames: Sequence[Frame], name: str, value: Any, nested: bool) -> None:
    """`value` is the variable `name` of the last frame, or with `nested` lies inside it."""
    if not isinstance(value, Array | List | Lazy):
        return
    if watch := next((owner for owner in value.owners if isinstance(owner, Watch)), None):
        message = f"{name} is changed, and it refers to {watch.name}, which is captured"
        raise refusal("shared_value", message, hint="change a `.copy()`")
    if any(type(owner) is Node for owner in value.owners):
        message = f"{name} is changed, and it is a copy of part of an array, where NumPy has a view"
        raise refusal("shared_value", message, hint="change the array by its own name, or change a `.copy()`")
    skipped = {id(frame) for frame in frames}

    def references(values: Iterable[Any]) -> int:
        return sum(not value.owners.isdisjoint(other.owners) for other in _containers(values, skipped))

    own = frames[-1]
    for other, held in own.variables.items():
        if other != name and references([held]):
            raise refusal("shared_value", f"{name} is changed, and {other} refers to the same {_noun(value)}")
    if references(own.held):
        hint = (
            "make the change, or call the helper, in a statement of its own; give a helper a whole variable, which it "
            "does not rebind; or loop over `range(len(v))`"
        )
        message = f"{name} is changed, and it is an argument of {own.label}, an operand, or what a loop goes over"
        raise refusal("shared_value", message, hint=hint)
    outer = [held for frame in frames[:-1] for held in (*frame.variables.values(), *frame.held)]
    if references(outer) or (nested and references([own.variables[name]]) > 1):
        raise refusal("shared_value", f"a {_noun(value)} in {name} is changed, and it has a second name")


def require_no_copy(frames: Sequence[Frame], array: Local) -> None:
    """It is about to change, which a small array that stands for a view of it would not show."""
    for frame in frames:
        for name, value in frame.variables.items():
            copies = (each for each in _containers([value], {*map(id, frames)}) if not isinstance(each, Local))
            pointers = (owner for each in copies for owner in each.owners if type(owner) is Node)
            if any(may_alias(pointer, array.pointer.node) for pointer in pointers):
                message = f"an array is changed, and {name} is a copy of part of it, where NumPy has a view"
                raise refusal("shared_value", message, hint=f"make {name} a `.copy()`")


def require_same_object(now: Array | List, evaluated: Any) -> None:
    """Python changes the object that it found first, wherever the rest of the statement has moved it since."""
    if now.owners != getattr(evaluated, "owners", None):
        message = f"the {_noun(now)} to change is moved or replaced in the same statement"
        raise refusal("shared_value", message, hint="make the other change in a statement of its own")


def forget(frame: Frame, names: Sequence[str]) -> None:
    """Drop variables that are never read again, unless they are second names of others."""
    for name in (name for name in names if name not in frame.loans):
        value = frame.variables.pop(name, None)
        owners = frozenset().union(*(part.owners for part in _containers([value], {id(frame)})))
        others = [held for other, held in frame.variables.items() if other not in names] if owners else []
        if any(not owners.isdisjoint(part.owners) for part in _containers(others, {id(frame)})):
            frame.variables[name] = value


def _noun(value: Any) -> str:
    return "list" if isinstance(value, list) else "array"


def child(value: Any, step: Any) -> Any:
    """One step along the path to what is changed: an attribute's name or an index."""
    if isinstance(step, str) and not (is_record_class(type(value)) and step in value._fields):
        raise refusal("unsupported_syntax", f"{describe(value)} cannot be changed through .{step}")
    return value[value._fields.index(step)] if isinstance(step, str) else take(value, step)


def with_child(value: Any, step: Any, new: Any) -> Any:
    if isinstance(step, str):
        return rebuilt([value], [new if name == step else old for name, old in zip(value._fields, value, strict=True)])
    return replace(value, step, new)


def joined_indices(value: Any, steps: Sequence[Any]) -> list[Any]:
    """`m[j][k]` on an array is `m[j, k]`, which needs no copy of the row."""
    if (
        isinstance(value, Array)
        and len(steps) > 1
        and all(map(is_number, steps[:-1]))
        and not isinstance(steps[-1], str)
    ):
        return [(*steps[:-1], *(steps[-1] if type(steps[-1]) is tuple else steps[-1:]))]
    return list(steps)


def in_place(op: str, old: Any, operand: Any) -> Any:
    """`old += operand` and its like, on a list or an array. An array keeps its type and shape."""
    if isinstance(old, List):
        new = operate(op, old, List(entries(operand)) if op == "add" else operand)
        return List(new, old.owners) if isinstance(new, list) else new
    if isinstance(old, Lazy):
        result = mapped(lambda number: stored(number, old.dtype, "the array"), [operate(op, old, operand)])
        if len(result.shape) != len(old.shape):
            raise refusal("type", "the shapes do not match", expected=shown(old.shape), actual=shown(result.shape))
        return result
    return replace(old, ..., operate(op, old, operand))


def _append(values: List, value: Any, /) -> tuple[Any, Any]:
    return _extend(values, [value])


def _extend(values: List, more: Any, /) -> tuple[Any, Any]:
    longer = List([*values, *entries(more)], values.owners)
    require_length(len(longer))
    return longer, None


def _insert(values: List, index: Any, value: Any, /) -> tuple[Any, Any]:
    position = static_integer(index, "where a list grows")
    return List([*values[:position], value, *values[position:]], values.owners), None


def _pop(values: List, index: Any = -1, /) -> tuple[Any, Any]:
    position = static_integer(index, "where a list shrinks")
    if not -len(values) <= position < len(values):
        raise refusal("out_of_range", f"the index is outside these {len(values)} entries", actual=position)
    rest = List(values, values.owners)
    return rest, rest.pop(position)


def _reverse(values: List, /) -> tuple[Any, Any]:
    return List(reversed(values), values.owners), None


def _sort(values: Any, /, *, key: Any = None, reverse: Any = False) -> tuple[Any, Any]:
    values = _spelled(values)
    ordered = numpy(np.sort, values) if isinstance(values, Array) else sorted_(values, key=key, reverse=reverse)
    return replace(values, slice(None), ordered), None


def _fill(values: Array, value: Any, /) -> tuple[Any, Any]:
    return replace(_spelled(values), ..., value), None


def _spelled(values: Any) -> Any:
    return values.spelled_out() if isinstance(values, Lazy) else values


METHODS: dict[str, tuple[Any, Any]] = {
    "append": (List, _append),
    "extend": (List, _extend),
    "insert": (List, _insert),
    "pop": (List, _pop),
    "reverse": (List, _reverse),
    "sort": (List | Array | Lazy, _sort),
    "fill": (Array | Lazy, _fill),
}
"""The methods that change their object: what they apply to, and a function that gives the new value and the result."""
