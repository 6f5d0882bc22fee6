"""Taichi's tape, on the CPU. Each step has a layer of its own in every field, as the tape needs."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

os.environ.setdefault("TI_SKIP_VERSION_CHECK", "ON")
os.environ.setdefault("ENABLE_TAICHI_HEADER_PRINT", "0")

import taichi as ti

from benchmarks.gradients.problems import CELLS, DT, GRAVITY, MPM_STEPS, STIFFNESS, WAVE_STEPS, Arrays, Run

Model = tuple[Any, Callable[[], None], list[Any]]
"""The field to differentiate by, the forward run, and the fields that it sums into."""


def _field(values: np.ndarray, axes: int = 0, varies: bool = True) -> Any:
    """The last `axes` of the array are those of an element."""
    shape, element = values.shape[: values.ndim - axes], values.shape[values.ndim - axes :]
    make = (ti.field, ti.Vector.field, ti.Matrix.field)[axes]
    field = make(*element, ti.f32 if values.dtype.kind == "f" else ti.i32, shape=shape, needs_grad=varies)
    field.from_numpy(values)
    return field


def _zeros(*shape: int, axes: int = 0) -> Any:
    return _field(np.zeros(shape, np.float32), axes)


def wave(loss: Any, courant: np.ndarray, start: np.ndarray) -> Model:
    c, u, side = _field(courant), _field(np.tile(start, (WAVE_STEPS + 2, 1, 1))), len(start)

    @ti.kernel
    def leap(t: ti.i32):
        for i, j in ti.ndrange((1, side - 1), (1, side - 1)):
            bend = u[t, i - 1, j] + u[t, i + 1, j] + u[t, i, j - 1] + u[t, i, j + 1] - 4 * u[t, i, j]
            u[t + 1, i, j] = 2 * u[t, i, j] - u[t - 1, i, j] + c[i, j] * bend

    @ti.kernel
    def measure():
        for i, j in c:
            loss[None] += u[WAVE_STEPS + 1, i, j] ** 2

    def forward() -> None:
        for t in range(1, WAVE_STEPS + 1):
            leap(t)
        measure()

    return c, forward, []


def mesh(loss: Any, places: np.ndarray, table: np.ndarray, inverses: np.ndarray) -> Model:
    x, corners, inverse = _field(places, 1), _field(table, 1, False), _field(inverses, 2, False)

    @ti.kernel
    def energy():
        for t in corners:
            a = x[corners[t][0]]
            strain = ti.Matrix.cols([x[corners[t][1]] - a, x[corners[t][2]] - a]) @ inverse[t]
            volume = ti.log(strain.determinant())
            loss[None] += (strain.norm_sqr() - 2) / 2 - volume + volume**2

    return x, energy, []


def deposit(loss: Any, places: np.ndarray, wanted: np.ndarray) -> Model:
    x, target, density = _field(places, 1), _field(wanted, varies=False), _zeros(*wanted.shape)

    @ti.kernel
    def spread():
        for p in x:
            base = int(x[p])
            w = [1 - (x[p] - base), x[p] - base]
            for a, b in ti.static(ti.ndrange(2, 2)):
                density[base[0] + a, base[1] + b] += w[a][0] * w[b][1]

    @ti.kernel
    def measure():
        for i, j in density:
            loss[None] += (density[i, j] - target[i, j]) ** 2

    return x, lambda: (spread(), measure()), [density]


def mpm(loss: Any, velocities: np.ndarray, places: np.ndarray) -> Model:
    count, layers, grid = len(places), MPM_STEPS + 1, (MPM_STEPS, CELLS, CELLS)
    v0, x, v = _field(velocities, 1), _field(np.tile(places, (layers, 1, 1)), 1), _zeros(layers, count, 2, axes=1)
    affine, strain = (
        _zeros(layers, count, 2, 2, axes=2),
        _field(np.tile(np.eye(2, dtype="f"), (layers, count, 1, 1)), 2),
    )
    momentum, mass, flow = _zeros(*grid, 2, axes=1), _zeros(*grid), _zeros(*grid, 2, axes=1)

    @ti.kernel
    def begin():
        for p in v0:
            v[0, p] = v0[p]

    @ti.kernel
    def to_grid(t: ti.i32):
        for p in v0:
            base, m = int(x[t, p] * CELLS - 0.5), strain[t, p]
            f = x[t, p] * CELLS - base
            w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
            stress = m @ m.transpose() + (ti.log(m.determinant()) - 1) * ti.Matrix.identity(ti.f32, 2)
            q = affine[t, p] / CELLS - 4 * DT * CELLS * STIFFNESS * stress
            for a, b in ti.static(ti.ndrange(3, 3)):
                momentum[t, base[0] + a, base[1] + b] += w[a][0] * w[b][1] * (v[t, p] + q @ (ti.Vector([a, b]) - f))
                mass[t, base[0] + a, base[1] + b] += w[a][0] * w[b][1]

    @ti.kernel
    def update(t: ti.i32):
        for i, j in ti.ndrange(CELLS, CELLS):
            flow[t, i, j] = momentum[t, i, j] / (mass[t, i, j] + 1e-6) - ti.Vector([0, DT * GRAVITY])

    @ti.kernel
    def to_particles(t: ti.i32):
        for p in v0:
            base = int(x[t, p] * CELLS - 0.5)
            f = x[t, p] * CELLS - base
            w = [0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2]
            velocity, c = ti.Vector.zero(ti.f32, 2), ti.Matrix.zero(ti.f32, 2, 2)
            for a, b in ti.static(ti.ndrange(3, 3)):
                share = w[a][0] * w[b][1] * flow[t, base[0] + a, base[1] + b]
                velocity += share
                c += 4 * CELLS * share.outer_product(ti.Vector([a, b]) - f)
            x[t + 1, p], v[t + 1, p], affine[t + 1, p] = x[t, p] + DT * velocity, velocity, c
            strain[t + 1, p] = (ti.Matrix.identity(ti.f32, 2) + DT * c) @ strain[t, p]

    @ti.kernel
    def measure():
        for p in v0:
            loss[None] += x[MPM_STEPS, p].norm_sqr()

    def forward() -> None:
        begin()
        for t in range(MPM_STEPS):
            to_grid(t)
            update(t)
            to_particles(t)
        measure()

    return v0, forward, [momentum, mass]


def variants(name: str, arrays: Arrays) -> Iterator[Run]:
    with contextlib.redirect_stdout(None):
        ti.init(arch=ti.cpu, log_level=ti.ERROR)  # anew, since a tape clears every gradient there is
    loss = ti.field(ti.f32, (), needs_grad=True)
    varied, forward, sums = globals()[name](loss, *arrays)

    def run() -> tuple:
        for field in sums:
            field.fill(0)
        with ti.ad.Tape(loss):
            forward()
        return loss[None], varied.grad.to_numpy()

    yield run
