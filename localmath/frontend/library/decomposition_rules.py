"""The derivatives of `svd`, `eigh` and `qr` of a real matrix, from its complete factors as grids of numbers.

The vectors' derivatives divide by the gaps between the values. They are those of a nearby matrix whose values lie
apart, and travel with these in the shadows that passes/differentiate/nearby.py describes.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from localmath.frontend.library.arithmetic import apply
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import marked_select

MOST_ROWS = 6
"""A rule grows with the cube of the rows, and is traced whether or not the law will be differentiated."""

Grid = np.ndarray
Derived = tuple[Grid, Grid | None]
"""A factor with its own derivative, and its shadow."""


def with_rule(
    matrix: Grid, decompose: Callable[[Grid, bool], Sequence[Grid]], rule: Callable[..., Sequence[Derived]], picks: Any
) -> list[Grid]:
    """`decompose(matrix, complete)` gives all the factors, or else the leading parts of those at `picks`."""
    if matrix[0, 0].dtype.kind == "c" or max(matrix.shape) > MOST_ROWS:
        return list(decompose(matrix, picks is None))
    matrix = _marked("joins", matrix, matrix)
    held = _marked("held", matrix, matrix)
    complete = decompose(held, True)
    derived = rule(_marked("last", _zeros(matrix, matrix.shape), matrix), *complete)
    results = []
    for k, wanted in enumerate(complete) if picks is None else zip(picks, decompose(held, False), strict=True):
        (own, shadow), part = derived[k], tuple(map(slice, wanted.shape))
        factor = _marked("last", wanted, own[part])
        results.append(factor if shadow is None else _marked("beside", factor, shadow[part]))
    return results


def of_svd(change: Grid, u: Grid, s: Grid, vh: Grid) -> list[Derived]:
    if len(u) < len(vh):
        long, values, short = of_svd(change.T, vh.T, s, u.T)
        return [_transposed(short), values, _transposed(long)]
    p, apart = _product(_product(u.T, change), vh.T), _apart([s[0].dtype.type(0), *s[::-1]], s[0])[:0:-1]
    left, right = _zeros(change, u.shape), _zeros(change, vh.shape)
    for j, k in itertools.combinations(range(len(s)), 2):
        stretch = (p[j, k] + p[k, j]) / (2 * (apart[k] - apart[j]))
        turn = (p[j, k] - p[k, j]) / (2 * either(s[j] > apart[j] / 2, s[j] + s[k], apart[j] + apart[k]))
        left[j, k], right[j, k] = stretch + turn, stretch - turn
    for j, k in itertools.product(range(len(s)), range(len(s), len(u))):
        left[j, k] = -p[k, j] / apart[j]
    return [_turned(u, left), (p.diagonal(), apart), _transposed(_turned(vh.T, right))]


def of_eigh(change: Grid, w: Grid, v: Grid) -> list[Derived]:
    p, turn = _product(_product(v.T, change), v), _zeros(change, v.shape)
    apart = _apart(w, apply("maximum", -w[0], w[-1]))
    for j, k in itertools.combinations(range(len(w)), 2):
        turn[j, k] = p[j, k] / (apart[k] - apart[j])
    return [(p.diagonal(), apart), _turned(v, turn)]


def of_qr(change: Grid, q: Grid, r: Grid) -> list[Derived]:
    """Q turns so that nothing arises below the diagonal of R."""
    p, turn = _product(q.T, change), _zeros(change, q.shape)
    for j, k in itertools.combinations(range(len(q)), 2):
        if j < r.shape[1]:
            turn[j, k] = -sum((turn[n, k] * r[n, j] for n in range(j)), p[k, j]) / r[j, j]
    rest = p - _product(_skew(turn), r)
    rest[np.tril_indices(len(r), -1, r.shape[1])] = r[0, 0].dtype.type(0)
    return [(_product(q, _skew(turn)), None), (rest, None)]


def _apart(rising: Any, largest: Any) -> Grid:
    """Half the digits are lost by moving the values, and half by dividing rounding errors by their gaps."""
    info = np.finfo(largest.dtype)
    scale = either(largest > info.tiny / info.eps, largest, info.dtype.type(1))

    def above(last: Any, x: Any) -> Any:
        is_known = abs(x) > apply("maximum", 16 * info.eps * scale, last - x)
        return apply(
            "maximum", x, last + np.sqrt(info.eps) * scale * apply("sqrt", either(is_known, abs(x) / scale, 1))
        )

    return np.array([*itertools.accumulate(rising, above)], object)


def _skew(upper: Grid) -> Grid:
    whole = upper.copy()
    for j, k in itertools.combinations(range(len(upper)), 2):
        whole[k, j] = -upper[j, k]
    return whole


def _turned(columns: Grid, upper: Grid) -> Derived:
    return _zeros(columns, columns.shape), _marked("last", columns, _product(columns, _skew(upper)))


def _transposed(derived: Any) -> Derived:
    return derived[0].T, derived[1].T


def _product(left: Grid, right: Grid) -> Grid:
    def entry(row: Grid, column: Grid) -> Any:
        terms = [x * y for x, y in zip(row, column, strict=True) if not (_is_zero(x) or _is_zero(y))]
        return functools.reduce(operator.add, terms) if terms else row[0].dtype.type(0)

    return np.array([[entry(row, column) for column in right.T] for row in left], object)


def _is_zero(number: Any) -> bool:
    return isinstance(number, np.floating) and number == 0


def _zeros(like: Grid, shape: tuple[int, ...]) -> Grid:
    grid = np.empty(shape, object)
    grid.fill(like.flat[0].dtype.type(0))
    return grid


def _marked(mark: str, values: Grid, others: Grid) -> Grid:
    pairs = zip(values.flat, others.flat, strict=True)
    return np.array([marked_select(mark, np.True_, *pair) for pair in pairs], object).reshape(values.shape)
