"""The escape time of each pixel of the Mandelbrot set."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

MOST = 200


def _escape(i, j, n):
    cx, cy = 2.8 * j / n - 2.1, 2.5 * i / n - 1.25
    x, y, rounds = 0.0, 0.0, 0
    while rounds < MOST and x * x + y * y <= 4:
        x, y = x * x - y * y + cx, 2 * x * y + cy
        rounds += 1
    return rounds


def _inputs(scale: float) -> tuple:
    n = round(600 * scale**0.5)
    return np.zeros((n, n), np.int32), n


def law_version(scale: float, prepare: Prepare) -> Version:
    image, n = _inputs(scale)
    pixels = lm.Space((n, n))
    rounds = lm.Field(pixels, np.int32)

    @lm.law(pixels)
    def draw(i, j):
        rounds[i, j] = _escape(i, j, n)

    prepared = prepare(draw, {rounds: image})
    return prepared.run, lambda: (image,)


def numba_version(scale: float, parallel: bool) -> Version:
    (image, n), escape = _inputs(scale), numba.njit(_escape)

    @numba.njit(parallel=parallel)
    def draw(rounds):
        for i in numba.prange(n):
            for j in range(n):
                rounds[i, j] = escape(i, j, n)

    return lambda: draw(image), lambda: (image,)
