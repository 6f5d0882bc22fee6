"""Singular values, eigenvalues, QR and Cholesky factors of small matrices.

A working matrix has one row for each column of the problem. Up to `_MOST_UNROLLED` rows it lives in registers, and
the loops over its rows are spelled out. A larger one lives in memory, under loops that stay loops.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from localmath.dialects import limits
from localmath.frontend.errors import brief, refusal
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.creation import make_array, require_array
from localmath.frontend.library.decomposition_rules import of_eigh, of_qr, of_svd, with_rule
from localmath.frontend.library.functions import constant, reinterpret
from localmath.frontend.library.indexing import replace, take
from localmath.frontend.library.iterators import loop
from localmath.frontend.library.linalg import floats
from localmath.frontend.library.reductions import squared_size
from localmath.frontend.trace.arrays import Array, private_copy
from localmath.frontend.trace.branches import choose
from localmath.frontend.trace.graph import current
from localmath.frontend.trace.kinds import Scalar, describe, parts_in
from localmath.frontend.trace.loops import MOST_COPIES
from localmath.frontend.trace.merge import either
from localmath.frontend.trace.scalars import convert

_MOST_UNROLLED = 3
_MOST_SWEEPS = 40
"""Jacobi's method converges quadratically: 3 rows take about 5 sweeps, and 32 about 10."""

Vector = list[Any]


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class QRResult(NamedTuple):
    Q: Any
    R: Any


def svd(a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False) -> Any:
    full, vectors = constant(full_matrices, "`full_matrices`"), constant(compute_uv, "`compute_uv`")
    mirror = constant(hermitian, "`hermitian`")

    def decompose(matrix: np.ndarray, complete: bool) -> Sequence[np.ndarray]:
        wide = matrix.shape[0] < matrix.shape[1]
        values, sides = _singular(matrix if wide else matrix.T, full or complete, vectors or complete)
        if sides is None:
            return [values]
        long, short = sides[0], _conjugated(sides[1])
        return (short.T, values, long) if wide else (long.T, values, short)

    def factors(matrix: np.ndarray) -> Any:
        picks = [1] if not vectors else None if full or matrix.shape[0] == matrix.shape[1] else range(3)
        found = with_rule(_mirrored(matrix) if mirror else matrix, decompose, of_svd, picks)
        return SVDResult(*found) if vectors else found[0]

    return _on_matrices(factors, a, square=mirror)


def svdvals(x: Any, /) -> Any:
    return svd(x, compute_uv=False)


def eigh(a: Any, UPLO: Any = "L") -> Any:
    upper = _is_upper(UPLO)
    return _on_matrices(lambda m: EighResult(*with_rule(_mirrored(m, upper), _eigen, of_eigh, None)), a, square=True)


def eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    upper = _is_upper(UPLO)
    return _on_matrices(lambda m: with_rule(_mirrored(m, upper), _eigen, of_eigh, [0])[0], a, square=True)


def qr(a: Any, mode: Any = "reduced") -> Any:
    if not isinstance(mode, str) or mode not in ("reduced", "complete", "r"):
        raise refusal("type", "`mode` is 'reduced', 'complete' or 'r'", actual=brief(mode))

    def decompose(matrix: np.ndarray, complete: bool) -> Sequence[np.ndarray]:
        count, has_basis = len(matrix) if complete else min(matrix.shape), complete or mode != "r"
        scales = [_scale(column) for column in matrix.T]
        columns = [_times(column, down) for column, (down, _) in zip(matrix.T, scales, strict=True)]
        basis, reduced = _householder(columns, count if has_basis else 0)
        triangle = np.array(
            [_times(column[:count], up) for column, (_, up) in zip(reduced, scales, strict=True)], object
        )
        triangle[np.triu_indices(len(triangle), 1, count)] = matrix[0, 0].dtype.type(0)
        return (basis.T, triangle.T) if has_basis else [triangle.T]

    def factors(matrix: np.ndarray) -> Any:
        picks = [1] if mode == "r" else None if mode == "complete" or len(matrix) <= len(matrix.T) else range(2)
        found = with_rule(matrix, decompose, of_qr, picks)
        return found[0] if mode == "r" else QRResult(*found)

    return _on_matrices(factors, a)


def cholesky(a: Any, /, *, upper: Any = False) -> Any:
    """From the first pivot that is not positive on, the factor is NaN."""
    upper = constant(upper, "`upper`")

    def factor(matrix: np.ndarray) -> Any:
        columns = _mirrored(matrix, upper).T

        def step(work: Array, k: Any) -> Array:
            def subtract(rest: Any, j: Any) -> Any:
                def less() -> Any:
                    return tuple(_less(rest, take(work, (j, k), safe=True).conjugate(), _row(work, j)))

                return choose(j < k, less, lambda: rest)

            rest = _each(len(work), subtract, tuple(_row(work, k)))
            pivot = take(rest, k, safe=True).real
            root = either(pivot > 0, apply("sqrt", pivot), np.nan)
            return _with_row(work, k, [either(k == j, root, apply("divide", x, root)) for j, x in enumerate(rest)])

        done = _each(len(columns), step, _working(columns)).grid().copy()
        done[np.tril_indices(len(done), -1)] = matrix[0, 0].dtype.type(0)
        return _conjugated(done) if upper else done.T

    return _on_matrices(factor, a, square=True)


def _on_matrices(function: Callable[[np.ndarray], Any], a: Any, square: bool = False) -> Any:
    """`function` takes and gives grids of numbers. A stack of matrices gives stacks of results."""
    array = floats(require_array(a))
    if array.dtype == np.float16:
        raise refusal("type", "a float16 matrix is not decomposed, as in NumPy", hint="use `.astype(np.float32)`")
    if len(array.shape) < 2 or not array.size or (square and array.shape[-1] != array.shape[-2]):
        raise refusal("type", f"a {'square ' * bool(square)}matrix is needed here", actual=describe(array))
    if max(array.shape[-2:]) > limits.DECOMPOSED:
        raise refusal("limit", f"a matrix that is decomposed has at most {limits.DECOMPOSED} rows and columns")
    builder, grid = current(), array.grid()
    copies = builder.copies
    builder.copies = MOST_COPIES if max(array.shape[-2:]) > _MOST_UNROLLED else 1
    try:
        with np.errstate(all="ignore"):
            results = [function(grid[at]) for at in np.ndindex(array.shape[:-2])]
    finally:
        builder.copies = copies

    def stacked(grids: Sequence[np.ndarray]) -> Array:
        return make_array(np.stack(grids).reshape(array.shape[:-2] + grids[0].shape))

    several = isinstance(results[0], tuple)
    return type(results[0])(*map(stacked, zip(*results, strict=True))) if several else stacked(results)


def _is_upper(side: Any) -> bool:
    if not isinstance(side, str) or side.upper() not in ("L", "U"):
        raise refusal("type", "`UPLO` is 'L' or 'U'", actual=brief(side))
    return side.upper() == "U"


def _mirrored(matrix: np.ndarray, upper: bool = False) -> np.ndarray:
    """The Hermitian matrix that one triangle stands for."""
    whole = np.where(np.tri(len(matrix), dtype=bool) != upper, matrix, _conjugated(matrix).T)
    np.fill_diagonal(whole, np.array([convert(x.real, x.dtype) for x in matrix.diagonal()], object))
    return whole


def _conjugated(grid: np.ndarray) -> np.ndarray:
    return np.array([x.conjugate() for x in grid.flat], object).reshape(grid.shape)


def _singular(columns: np.ndarray, full: bool, vectors: bool) -> tuple[np.ndarray, Any]:
    """Hestenes' method turns pairs of columns until all are orthogonal. Their lengths are the singular values.

    Gives those, and as rows the long and the short vectors. The long ones come from a QR factorisation of the turned
    columns, so they are orthonormal even where a column has vanished.
    """
    count, length = columns.shape
    down, up = _scale(columns.ravel())
    eps = float(np.finfo(down.dtype).eps)

    def turn(work: Array, p: Any, q: Any) -> Any:
        first, second = _row(work, p), _row(work, q)
        u, v = first[:length], second[:length]
        alpha, beta, gamma = _dot(u, u).real, _dot(v, v).real, _dot(u, v)

        def turned() -> Any:
            return _with_rows(work, p, q, _rotated(first, second, *_rotation(beta - alpha, gamma))), True

        return choose(squared_size(gamma) > alpha * beta * (length * eps**2) + eps**4, turned, lambda: (work, False))

    work = _sweep(turn, _beside_identity([_times(column, down) for column in columns], vectors))
    scaled, rows = _sorted([_length(row[:length]) for row in work.grid()], work, operator.gt)
    values = np.array(_times(scaled, up), object)
    if not vectors:
        return values, None
    rows = [_times(row, _orientation(row[length:], down * up)) for row in rows]
    basis, reduced = _householder([row[:length] for row in rows], length if full else count)
    for k in range(count):
        basis[k] = _times(basis[k], _sign(reduced[k][k].real))
    return values, (basis, np.array([row[length:] for row in rows], object))


def _eigen(matrix: np.ndarray, vectors: bool) -> Sequence[np.ndarray]:
    """Jacobi's method."""
    count = len(matrix)
    down, up = _scale(matrix[np.tril_indices(count)])
    eps = float(np.finfo(down.dtype).eps)

    def turn(work: Array, p: Any, q: Any) -> Any:
        alpha, beta = (take(work, (k, k), safe=True).real for k in (p, q))
        gamma = take(work, (q, p), safe=True)

        def turned() -> Any:
            cosine, sine = _rotation(beta - alpha, gamma)
            rows, shift = (
                _rotated(_row(work, p), _row(work, q), cosine, sine),
                apply("multiply", sine, gamma.conjugate()).real / cosine,
            )
            new = _with_rows(work, p, q, rows)
            for k, row in zip((p, q), rows, strict=True):
                new = replace(new, (slice(None), k), [x.conjugate() for x in row[:count]], safe=True)
            for at, entry in (((p, p), alpha - shift), ((q, q), beta + shift), ((p, q), 0), ((q, p), 0)):
                new = replace(new, at, entry, safe=True)
            return new, True

        return choose(squared_size(gamma) > abs(alpha * beta) * (eps**2 / 4) + eps**4, turned, lambda: (work, False))

    grid = _sweep(turn, _beside_identity([_times(row, down) for row in matrix.T], vectors)).grid()
    scaled, rows = _sorted(list(grid.diagonal()), grid[:, count:], operator.lt)
    values = np.array(_times(scaled, up), object)
    if not vectors:
        return [values]
    return values, np.array([_times(row, _orientation(row, down * up)) for row in rows], object).T


def _householder(columns: Sequence[Vector], count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first `count` columns of Q, and the columns of R down to its diagonal, with LAPACK's signs."""
    length, one = len(columns[0]), columns[0][0].dtype.type(1)
    steps, zero = min(length - (one.dtype.kind == "f"), len(columns)), one * 0  # a last one makes R's diagonal real

    def normal_of(column: Vector, k: Any, head: Any = one) -> Vector:
        return [either(k < j, x, either(k == j, head, zero)) for j, x in enumerate(column)]

    def reflect(work: Array, first: Any, normal: Vector, weight: Any) -> Array:
        def step(work: Array, j: Any) -> Array:
            def reflected() -> Array:
                row = _row(work, j)
                return _with_row(work, j, _less(row, apply("multiply", weight, _dot(normal, row)), normal))

            return choose(j >= first, reflected, lambda: work)

        return _each(len(work), step, work)

    def reduce(state: tuple[Array, Array], k: Any) -> tuple[Array, Array]:
        """The normal takes the place of the entries that it clears."""
        work, weights = state
        column = _row(work, k)
        head, tail = take(column, k, safe=True), normal_of(column, k, zero)
        down, up = _scale(normal_of(column, k, head))
        start, *scaled = _times([head, *tail], down)
        rest = _dot(scaled, scaled).real
        image = apply("copysign", apply("sqrt", squared_size(start) + rest), -start.real)
        weight, factor, pivot = either(
            (rest == 0) & (start.imag == 0),
            (zero, zero, head),
            (apply("divide", image - start, image), apply("divide", 1, start - image), image * up),
        )
        normal = normal_of(_times(scaled, factor), k)
        kept = [
            either(k < j, x, either(k == j, pivot, old)) for j, (x, old) in enumerate(zip(normal, column, strict=True))
        ]
        return reflect(_with_row(work, k, kept), k + 1, normal, weight.conjugate()), replace(
            weights, k, weight, safe=True
        )

    work, weights = _each(steps, reduce, (_working(columns), make_array([zero] * max(steps, 1))))
    if not count:
        return np.empty((0, length), object), work.grid()

    def build(basis: Array, back: Any) -> Array:
        k = steps - 1 - back
        return reflect(basis, k, normal_of(_row(work, k), k), take(weights, k, safe=True))

    return _each(steps, build, _working(np.eye(count, length, dtype=one.dtype))).grid().copy(), work.grid()


def _rotation(gap: Any, coupling: Any) -> tuple[Any, Any]:
    """The cosine and sine of the least turn that makes a Hermitian 2 by 2 matrix diagonal."""
    twice = coupling + coupling
    spread = apply("sqrt", gap * gap + squared_size(twice))
    adjacent = abs(gap) + spread
    inverse = 1 / apply("sqrt", adjacent * (spread + spread))
    return adjacent * inverse, apply("multiply", twice, _sign(gap) * inverse)


def _rotated(first: Vector, second: Vector, cosine: Any, sine: Any) -> tuple[Vector, Vector]:
    return _less(_times(first, cosine), sine.conjugate(), second), _less(_times(second, cosine), -sine, first)


def _sweep(turn: Callable[[Array, Any, Any], Any], work: Array) -> Array:
    """Turn every pair of rows, again and again, until `turn` leaves them all alone."""

    def step(state: Any, p: Any, q: Any) -> Any:
        work, moved = turn(state[0], p, q)
        return work, apply("logical_or", state[1], moved)

    def sweep(state: Any, _: Any) -> Any:
        return _each_pair(len(work), step, (state[0], False))

    if len(work) == 1:
        return work
    return loop(range(_MOST_SWEEPS), sweep, (work, True), until=lambda state: apply("logical_not", state[1]))[0]


def _sorted(values: Vector, rows: Any, before: Callable[[Any, Any], Any]) -> tuple[Vector, list[Vector]]:
    def order(work: Array, p: Any, q: Any) -> Array:
        first, second = tuple(_row(work, p)), tuple(_row(work, q))
        return _with_rows(work, p, q, either(before(second[0].real, first[0].real), (second, first), (first, second)))

    keyed = [[value, *row] for value, row in zip(values, rows, strict=True)]
    grid = _each_pair(len(values), order, _working(keyed)).grid()
    return [value.real for value in grid[:, 0]], grid[:, 1:].tolist()


def _each(count: int, body: Callable[[Any, Any], Any], state: Any) -> Any:
    return loop(range(count), body, state)


def _each_pair(count: int, body: Callable[[Any, Any, Any], Any], state: Any) -> Any:
    pairs = tuple(itertools.combinations(range(count), 2))
    return _each(len(pairs), lambda state, k: body(state, *take(pairs, k, safe=True)), state)


def _working(rows: Any) -> Array:
    array = make_array([list(row) for row in rows])
    return private_copy(array) if current().copies >= MOST_COPIES else array


def _beside_identity(rows: list[Vector], wanted: bool) -> Array:
    identity = np.eye(len(rows), len(rows) if wanted else 0, dtype=rows[0][0].dtype)
    return _working([[*row, *unit] for row, unit in zip(rows, identity, strict=True)])


def _row(work: Array, k: Any) -> Vector:
    return take(work, k, safe=True).scalars()


def _with_row(work: Array, k: Any, row: Sequence[Any]) -> Array:
    return replace(work, k, row, safe=True)


def _with_rows(work: Array, p: Any, q: Any, rows: Sequence[Sequence[Any]]) -> Array:
    return _with_row(_with_row(work, p, rows[0]), q, rows[1])


def _is_zero(number: Any) -> bool:
    """A static zero marks where a vector has no entry."""
    return type(number) is not Scalar and number == 0


def _times(vector: Any, factor: Any) -> Vector:
    return [apply("multiply", x, factor) for x in vector]


def _less(vector: Sequence[Any], factor: Any, other: Vector) -> Vector:
    return [x if _is_zero(y) else x - apply("multiply", factor, y) for x, y in zip(vector, other, strict=True)]


def _dot(first: Vector, second: Vector) -> Any:
    products = [apply("multiply", x.conjugate(), y) for x, y in zip(first, second, strict=True) if not _is_zero(x)]
    return functools.reduce(operator.add, products) if products else first[0]


def _length(vector: Any) -> Any:
    down, up = _scale(vector)
    return apply("sqrt", _dot(scaled := _times(vector, down), scaled).real) * up


def _scale(numbers: Any) -> tuple[Any, Any]:
    """A power of two that brings the largest of these near 1, or NaN if one is not finite; and its inverse."""
    numbers = [part for number in numbers for part in parts_in(number)]
    dtype = numbers[0].dtype
    info, signed = np.finfo(dtype), np.dtype(f"i{dtype.itemsize}")
    unit, one = 1 << info.nmant, int(dtype.type(1).view(signed))
    largest = functools.reduce(functools.partial(apply, "maximum"), map(abs, numbers))
    power = apply("maximum", apply("minimum", reinterpret(largest, signed) & -unit, 2 * one - unit), unit)
    return either(largest < np.inf, reinterpret(2 * one - power, dtype), np.nan), reinterpret(power, dtype)


def _sign(number: Any) -> Any:
    one = number.dtype.type(1)
    return either(number < 0, -one, one)


def _orientation(vector: Vector, one: Any) -> Any:
    """What makes its first largest entry positive. `one` is NaN for a matrix that is not finite."""
    best = functools.reduce(lambda best, x: either(squared_size(x) > squared_size(best), x, best), vector)
    return apply("multiply", _sign(best) if best.dtype.kind == "f" else apply("sign", best).conjugate(), one)
