"""One product of a vector with a CSR matrix, whose rows have 4 to 20 entries in a wide band."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version


def _inputs(scale: float) -> tuple:
    n, rng = round(400_000 * scale), np.random.default_rng(17)
    lengths = rng.integers(4, 21, n)
    starts, rows = np.concatenate(([0], np.cumsum(lengths))), np.repeat(np.arange(n), lengths)
    columns = np.sort(rows * n + (rows + rng.integers(-2000, 2001, len(rows))) % n) % n
    return (starts.astype(np.int32), columns.astype(np.int32), rng.normal(0, 1, len(rows)), rng.random(n), np.zeros(n))


def law_version(scale: float, prepare: Prepare) -> Version:
    arrays = _inputs(scale)
    start, column, value, x, y = fields = [lm.Field(lm.Space(len(a)), a.dtype) for a in arrays]

    @lm.law(y.space)
    def multiply(i):
        y[i] = sum(value[k] * x[column[k]] for k in range(start[i], start[i + 1]))

    prepared = prepare(multiply, dict(zip(fields, arrays, strict=True)))
    return prepared.run, lambda: arrays[-1:]


def numba_version(scale: float, parallel: bool) -> Version:
    arrays = _inputs(scale)

    @numba.njit(parallel=parallel)
    def multiply(start, column, value, x, y):
        for i in numba.prange(len(y)):
            total = 0.0
            for k in range(start[i], start[i + 1]):
                total += value[k] * x[column[k]]
            y[i] = total

    return lambda: multiply(*arrays), lambda: arrays[-1:]
