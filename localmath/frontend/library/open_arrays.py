"""NumPy's functions for arrays that cannot be spelled out, as loops."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from localmath.frontend.descriptors import Field
from localmath.frontend.errors import refusal
from localmath.frontend.library import einsum, iterators
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.creation import lengths_in, scalar_dtype
from localmath.frontend.library.operators import lazy_operand, map_numbers
from localmath.frontend.library.rearrange import ask_numpy, static_option
from localmath.frontend.library.reductions import RUNNING, running
from localmath.frontend.trace.arrays import Array, from_numbers
from localmath.frontend.trace.branches import choose, only_if
from localmath.frontend.trace.coercions import as_index
from localmath.frontend.trace.dispatch import DISPATCH
from localmath.frontend.trace.graph import in_stage
from localmath.frontend.trace.kinds import FLOAT64, INT64, Scalar, extent_value, is_number, same_number
from localmath.frontend.trace.lazy import (
    Flattened,
    Index,
    Lazy,
    as_lazy,
    can_spell,
    common_length,
    computed,
    entry_of,
    shape_of,
    shown,
)
from localmath.frontend.trace.loops import entries
from localmath.frontend.trace.memory import Local, allocate, in_memory, overwrite, tabulated
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import check, convert, strengthen
from localmath.frontend.trace.series import Range, integer, series_of, span
from localmath.frontend.trace.slicing import indexed

_LONGEST_NETWORK = 64
"""A vector of static length is sorted by selects, up to this length."""


def _require_count(count: Any) -> None:
    check(integer("greater_equal", count, 0), "invalid_value", "an array's length is negative", actual=count)


def _arange(*ends: Any, dtype: Any = None) -> Any:
    values, dtype = series_of(span(*ends)), scalar_dtype(int if dtype is None else dtype)

    def compute(index: Index, start: Any, step: Any) -> Any:
        return convert(integer("add", start, integer("multiply", index[0], step)), dtype)

    return computed(compute, [values.start, values.step], (values.length(),))


def _linspace(start: Any, stop: Any, num: Any, endpoint: Any = True) -> Any:
    """By NumPy's steps."""
    _require_count(count := as_index(num, "the number of points"))
    ends, has_end = [convert(end, FLOAT64) for end in (start, stop)], static_option(apply("multiply", endpoint, 1))

    def compute(index: Index, first: Any, last: Any, parts: Any) -> Any:
        step = apply("divide", apply("subtract", last, first), integer("maximum", parts, 1))
        point = apply("add", apply("multiply", index[0], step), first)
        return either(integer("equal", index[0], integer("maximum", parts, 1)), last, point)

    return computed(compute, [*ends, integer("subtract", count, has_end)], (count,))


def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:  # noqa: N803
    shape, dtype = lengths_in((N, N if M is None else M)), scalar_dtype(dtype)
    for length in shape:
        _require_count(length)

    def compute(index: Index, offset: Any) -> Any:
        return convert(integer("equal", integer("add", index[0], offset), index[1]), dtype)

    return computed(compute, [as_index(k)], shape)


def _axis(a: Any, axis: Any) -> int:
    return ask_numpy(np.lib.array_utils.normalize_axis_index, static_option(axis), len(a.shape))


def _moved(index: Index, axis: int, position: Any) -> Index:
    return [*index[:axis], position, *index[axis + 1 :]]


def _flip(m: Lazy, axis: Any = None) -> Any:
    axes = range(len(m.shape)) if axis is None else [_axis(m, axis)]
    return indexed(m, tuple(slice(None, None, -1 if k in axes else 1) for k in range(len(m.shape))))


def _flatten(a: Lazy) -> Any:
    return computed(lambda index, whole: Flattened(whole).item(index[0]), [a], (a.size,))


def _reshape(a: Lazy, *shape: Any) -> Any:
    """A view of an array in memory. Of any other it is a copy that cannot be changed, where NumPy may have a view."""
    given: Any = shape[0] if len(shape) == 1 else shape
    lengths = [
        as_index(length, "a shape") for length in ([given] if is_number(extent_value(given)) else entries(given))
    ]
    known = lengths_in([length for length in lengths if not same_number(length, -1)])
    if len(known) < len(lengths) - 1 or not lengths:
        raise refusal("type", "a shape has at least one length, and at most one that is -1")
    for length in known:
        _require_count(length)
    times = functools.partial(integer, "multiply")
    rest = integer("floor_divide", a.size, integer("maximum", functools.reduce(times, known, 1), 1))
    lengths = [rest if same_number(length, -1) else length for length in lengths]
    common_length(functools.reduce(times, lengths), a.size)
    if not (isinstance(a, Local) and a.is_evenly_spaced):
        a = DISPATCH.copy_of_view(a, True)
    return a.reshaped(tuple(lengths))


def _roll(a: Lazy, shift: Any, axis: Any = None) -> Any:
    along = _axis(a, axis) if axis is not None else len(vector(a, "is rolled without an `axis`").shape) - 1

    def compute(index: Index, whole: Lazy, steps: Any) -> Any:
        position = apply("remainder", integer("subtract", index[along], steps), whole.shape[along])
        return whole.entry(_moved(index, along, position))

    return computed(compute, [a, as_index(shift, "a shift")], a.shape)


def _concatenate(arrays: Any, axis: Any = 0) -> Any:
    parts = [*map(lazy_operand, entries(arrays))]
    shapes = [*map(shape_of, parts)]
    if len({*map(len, shapes)}) > 1:
        raise refusal("type", "the arrays to join differ in their number of axes", actual=", ".join(map(shown, shapes)))
    along = ask_numpy(np.lib.array_utils.normalize_axis_index, static_option(axis), len(shapes[0]))
    dtype = np.result_type(*(getattr(part, "vector_type", None) or part.dtype for part in parts))

    def compute(index: Index, first: Any, *others: Any) -> Any:
        def own() -> Any:
            return convert(entry_of(first, index), dtype)

        length = shape_of(first)[along]
        beyond = _moved(index, along, integer("subtract", index[along], length))
        return choose(integer("less", index[along], length), own, lambda: compute(beyond, *others)) if others else own()

    add = functools.partial(integer, "add")
    shape = (
        functools.reduce(add if k == along else common_length, each) for k, each in enumerate(zip(*shapes, strict=True))
    )
    return computed(compute, parts, tuple(shape))


def _append(arr: Any, values: Any) -> Any:
    pair = ([part] if is_number(part) else part for part in (arr, values))
    return _concatenate([vector(lazy_operand(part), "is appended to") for part in pair])


def _running(op: str, /, a: Lazy) -> Local:
    values, dtype = Flattened(a), running(op, from_numbers([0], (1,), a.dtype)).dtype
    sums = allocate((a.size,), dtype)

    def step(total: Any, position: Any) -> Any:
        sums.store([position], total := apply(op, total, convert(values.item(position), dtype)), is_first=True)
        return total

    start = 1 if op == "multiply" else complex(-0.0, -0.0) if dtype.kind == "c" else -0.0
    iterators.loop(Range(0, a.size, 1), step, dtype.type(start))
    return sums


def vector(a: Any, action: str) -> Any:
    if len(shape_of(a)) != 1:
        raise refusal("type", f"only a vector {action}", actual=shown(shape_of(a)))
    return a


def _heapsort(array: Local, is_before: Callable[[Any, Any], Any]) -> None:
    def in_order(first: Any, second: Any) -> Any:
        return is_before(array.entry([first]), array.entry([second]))

    def swap(first: Any, second: Any) -> None:
        one, other = array.entry([first]), array.entry([second])
        array.store([first], other)
        array.store([second], one)

    def sink(root: Any, end: Any) -> None:
        def step(parent: Any, _: Any) -> Any:
            left = integer("add", integer("multiply", parent, 2), 1)
            right = integer("minimum", integer("add", left, 1), integer("subtract", end, 1))
            child = either(in_order(left, right), right, left)
            only_if(sinks := in_order(parent, child), lambda: swap(parent, child))
            return either(sinks, child, end)

        def is_leaf(parent: Any) -> Any:
            return integer("greater_equal", parent, integer("floor_divide", end, 2))

        choose(is_leaf(root), lambda: root, lambda: iterators.loop(range(64), step, root, until=is_leaf))

    def round_(_: Any, count: Any) -> None:
        """Down to the length it builds the heap, and then it moves the largest entry to the end."""
        only_if(integer("less", count, length), lambda: swap(0, count))
        sink(integer("maximum", integer("subtract", count, length), 0), integer("minimum", count, length))

    length = array.shape[0]
    rounds = integer("add", length, integer("floor_divide", length, 2))
    iterators.loop(Range(integer("subtract", rounds, 1), 0, -1), round_)


def _ranked(a: Lazy) -> tuple[Local, Local]:
    """A vector's entries, and their positions in NumPy's stable order, where NaN comes last."""
    keys = in_memory(vector(a if isinstance(a, Lazy) else as_lazy(a), "is sorted"))
    order = tabulated(a.shape, INT64, lambda index: index[0])

    def is_before(*positions: Any) -> Any:
        numbers = (keys.entry([as_index(position)]) for position in positions)
        rows = [
            (is_nan := apply("isnan", x), either(is_nan, a.dtype.type(0), x), k)
            for x, k in zip(numbers, positions, strict=True)
        ]
        return DISPATCH.operate("less", *rows)

    _heapsort(order, is_before)
    return keys, order


def _argsort(a: Lazy, *, kind: Any = None) -> Local:
    return _ranked(a)[1]


def sort(a: Lazy, *, kind: Any = None) -> Local:
    keys, order = _ranked(a)
    return tabulated(a.shape, a.dtype, lambda index: keys.entry([as_index(order.entry(index))]))


def _eliminated(a: Any, right: Any = None) -> tuple[Local, Any]:
    """A matrix with more columns beside it, made triangular with partial pivoting; and the sign of the swaps."""
    if len(a.shape) != 2:
        raise refusal("type", "a square matrix is needed here", actual=shown(a.shape))
    size, whole = common_length(*a.shape), a if right is None else _concatenate((a, right), axis=1)
    whole = whole if whole.dtype.kind in "fc" else whole.astype(FLOAT64)
    rows = in_memory(whole if isinstance(whole, Lazy) else as_lazy(whole))

    def column(sign: Any, k: Any) -> Any:
        best = integer("add", k, DISPATCH.call_known(np.argmax, [abs(rows[k:, k])], {}))
        pivot = in_memory(rows[best, k:])
        overwrite(rows[best, k:], rows[k, k:])
        overwrite(rows[k, k:], pivot)
        divisor = either(apply("equal", pivot[0], 0), 1, pivot[0])

        def clear(_: Any, j: Any) -> None:
            overwrite(row := rows[j, k:], row - apply("divide", rows[j, k], divisor) * pivot)

        iterators.loop(span(integer("add", k, 1), size), clear)
        return either(integer("equal", best, k), sign, apply("negative", sign))

    return rows, iterators.loop(span(size), column, 1)


def _det(a: Any) -> Any:
    rows, sign = _eliminated(a)
    return iterators.loop(
        span(a.shape[0]), lambda total, k: apply("multiply", total, rows[k, k]), convert(sign, rows.dtype)
    )


def _solve(a: Any, b: Any) -> Any:
    right = lazy_operand(b)
    rows, size = _eliminated(a, right[:, None] if len(shape_of(right)) == 1 else right)[0], a.shape[0]
    solution = in_memory(rows[:, size:])

    def substitute(_: Any, k: Any) -> None:
        later = integer("add", k, 1)
        overwrite(solution[k], (solution[k] - rows[k, later:size] @ solution[later:]) / rows[k, k])

    iterators.loop(span(integer("subtract", size, 1), -1, -1), substitute)
    return solution[:, 0] if len(shape_of(right)) == 1 else solution


def _polyval(p: Any, x: Any) -> Any:
    coefficients = vector(lazy_operand(p), "holds coefficients")

    def at(number: Any) -> Any:
        def step(total: Any, coefficient: Any) -> Any:
            return apply("add", apply("multiply", total, number), coefficient)

        return iterators.loop(coefficients, step, number.dtype.type(0))

    return map_numbers(at, strengthen(x) if is_number(x) else lazy_operand(x))


def _einsum(subscripts: Any, /, *operands: Any) -> Any:
    arrays = [strengthen(each) if is_number(each) else lazy_operand(each) for each in operands]
    inputs, output = einsum.letters_in(subscripts, len(arrays))
    if [*map(len, inputs)] != [len(shape_of(array)) for array in arrays]:
        raise refusal("type", "the subscripts do not suit the operands", actual=subscripts)
    lengths: dict[str, Any] = {}
    for letter, length in zip("".join(inputs), itertools.chain(*map(shape_of, arrays)), strict=True):
        lengths[letter] = common_length(lengths.get(letter, length), length)
    summed = [letter for letter in lengths if letter not in output]
    dtype = np.result_type(*(getattr(array, "vector_type", None) or array.dtype for array in arrays))

    def compute(index: Index, sizes: Any, *sides: Any) -> Any:
        def step(total: Any, rest: Any) -> Any:
            at = dict(zip((*output, *summed), (*index, *rest), strict=True))
            factors = (
                convert(entry_of(side, [at[k] for k in own]), dtype) for own, side in zip(inputs, sides, strict=True)
            )
            term = functools.reduce(functools.partial(apply, "multiply"), factors)
            return apply("bitwise_or" if dtype.kind == "b" else "add", total, term)

        return iterators.loop(iterators.ndindex(sizes), step, dtype.type(0))

    return computed(compute, [tuple(lengths[k] for k in summed), *arrays], tuple(lengths[k] for k in output))


def _on_slices(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(function)(lambda a, *more, **options: function(lazy_operand(a), *more, **options))


_OF_LENGTHS: dict[Any, Any] = {np.arange: _arange, np.linspace: _linspace, np.eye: _eye}
_OF_LENGTHS[np.identity] = lambda n, dtype=float: _eye(n, dtype=dtype)
_OF_ONE: dict[str, Any] = {
    **{name: functools.partial(_running, op) for name, op in RUNNING.items()},
    "argsort": _argsort,
    "reshape": _reshape,
    "ravel": lambda a: _reshape(a, -1),
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **_OF_LENGTHS,
    **{
        getattr(np, name): _on_slices(function)
        for name, function in [*_OF_ONE.items(), ("sort", sort), ("flip", _flip), ("roll", _roll)]
    },
    **{np.concatenate: _concatenate, np.append: _append, np.polyval: _polyval, np.einsum: _einsum},
    **{np.linalg.solve: _on_slices(_solve), np.linalg.det: _on_slices(_det)},
    np.linalg.inv: _on_slices(lambda a: _solve(a, _eye(a.shape[0], dtype=a.dtype))),
}
METHODS = _OF_ONE | {"flatten": _flatten}


def takes(function: Any, arguments: Sequence[Any]) -> bool:
    """Whether a call is one of `FUNCTIONS`, with a length that is not static."""
    if function in _OF_LENGTHS:
        lengths = map(extent_value, arguments[2:3] if function is np.linspace else arguments)
        return any(type(length) is Scalar and not length.node.static for length in lengths)
    if function not in FUNCTIONS:
        return False
    given = [part for each in arguments for part in (each if isinstance(each, tuple | list) else [each])]
    shapes = [lazy_operand(each).shape for each in given if isinstance(each, Array | Lazy | Field)]
    if function in (np.sort, np.argsort) and any(
        type(n) is int and n > _LONGEST_NETWORK for each in shapes for n in each
    ):
        return in_stage()
    return not all(map(can_spell, shapes)) and any(isinstance(each, Lazy | Field) for each in given)
