"""The stencils and the scatters in Taichi, on the CPU. Its `+=` is an atomic."""

import os
from functools import partial
from typing import Any

import numpy as np

os.environ.setdefault("TI_SKIP_VERSION_CHECK", "ON")
os.environ.setdefault("ENABLE_TAICHI_HEADER_PRINT", "0")

import taichi as ti

from benchmarks.peers import Variants, stepping
from benchmarks.workloads import RATE, STIFFNESS

ti.init(arch=ti.cpu, log_level=ti.ERROR)
Array = ti.types.ndarray()


def _finished(kernel: Any, *arrays: np.ndarray) -> list[np.ndarray]:
    kernel(*arrays)
    ti.sync()
    return [arrays[-1]]


@ti.kernel
def _plate(old: Array, new: Array):
    for i in range(1, old.shape[0] - 1):
        for j in range(1, old.shape[1] - 1):
            around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
            new[i, j] = old[i, j] + RATE * (around - 4 * old[i, j])


@ti.kernel
def _block(old: Array, new: Array):
    for i, j in ti.ndrange((1, old.shape[0] - 1), (1, old.shape[1] - 1)):
        for k in range(1, old.shape[2] - 1):
            across = old[i - 1, j, k] + old[i + 1, j, k] + old[i, j - 1, k] + old[i, j + 1, k]
            new[i, j, k] = old[i, j, k] + RATE * (across + old[i, j, k - 1] + old[i, j, k + 1] - 6 * old[i, j, k])


def heat2d(start: np.ndarray, steps: int) -> Variants:
    yield "", stepping(partial(_finished, _plate if start.ndim == 2 else _block), start, steps, start.copy)


heat3d = heat2d


@ti.kernel
def _multiply(corners: Array, weight: Array, matrix: Array, x: Array, y: Array):
    for node in range(y.shape[0]):
        y[node] = 0
    for t in range(corners.shape[0]):
        a, b, c = x[corners[t, 0]], x[corners[t, 1]], x[corners[t, 2]]
        for lane in ti.static(range(3)):
            y[corners[t, lane]] += weight[t] * (matrix[lane, 0] * a + matrix[lane, 1] * b + matrix[lane, 2] * c)


def fem(table: np.ndarray, weights: np.ndarray, values: np.ndarray) -> Variants:
    yield "", partial(_finished, _multiply, table, weights, np.array(STIFFNESS), values, np.empty_like(values))


@ti.kernel
def _spread(xs: Array, ys: Array, charges: Array, density: Array):
    for i, j in ti.ndrange(density.shape[0], density.shape[1]):
        density[i, j] = 0
    for p in range(xs.shape[0]):
        row, column = int(ys[p]), int(xs[p])
        for up, right in ti.static(ti.ndrange(2, 2)):
            share = abs(1 - up - (ys[p] - row)) * abs(1 - right - (xs[p] - column))
            density[row + up, column + right] += charges[p] * share


def deposit(xs: np.ndarray, ys: np.ndarray, charges: np.ndarray, side: int) -> Variants:
    yield "", partial(_finished, _spread, xs, ys, charges, np.empty((side, side), np.float32))
