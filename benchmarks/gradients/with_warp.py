"""Warp's tape, on the CPU, where it has one thread. Each step has arrays of its own, as the tape needs."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import warp as wp

from benchmarks.gradients.problems import CELLS, DT, GRAVITY, MPM_STEPS, STIFFNESS, WAVE_STEPS, Arrays, Run

wp.config.log_level = wp.LOG_WARNING
Numbers, Grid, Vectors, Matrices = (
    wp.array(dtype=float),
    wp.array2d(dtype=float),
    wp.array(dtype=wp.vec2),
    wp.array(dtype=wp.mat22),
)
Flow, SIDE = wp.array2d(dtype=wp.vec2), float(CELLS)


@wp.kernel
def _leap(c: Grid, old: Grid, now: Grid, later: Grid):
    a, b = wp.tid()
    i, j = a + 1, b + 1
    bend = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1] - 4.0 * now[i, j]
    later[i, j] = 2.0 * now[i, j] - old[i, j] + c[i, j] * bend


@wp.kernel
def _distance(u: Grid, target: Grid, loss: Numbers):
    i, j = wp.tid()
    wp.atomic_add(loss, 0, (u[i, j] - target[i, j]) * (u[i, j] - target[i, j]))


@wp.kernel
def _energy(x: Vectors, corners: wp.array2d(dtype=int), inverse: Matrices, loss: Numbers):
    t = wp.tid()
    a = x[corners[t, 0]]
    strain = wp.matrix_from_cols(x[corners[t, 1]] - a, x[corners[t, 2]] - a) * inverse[t]
    volume = wp.log(wp.determinant(strain))
    wp.atomic_add(loss, 0, (wp.ddot(strain, strain) - 2.0) / 2.0 - volume + volume * volume)


@wp.kernel
def _spread(x: Vectors, density: Grid):
    place = x[wp.tid()]
    i, j = int(place[0]), int(place[1])
    u, v = place[0] - wp.floor(place[0]), place[1] - wp.floor(place[1])
    wp.atomic_add(density, i, j, (1.0 - u) * (1.0 - v))
    wp.atomic_add(density, i, j + 1, (1.0 - u) * v)
    wp.atomic_add(density, i + 1, j, u * (1.0 - v))
    wp.atomic_add(density, i + 1, j + 1, u * v)


@wp.func
def _base(x: wp.vec2):
    return wp.vec2(wp.floor(x[0] * SIDE - 0.5), wp.floor(x[1] * SIDE - 0.5))


@wp.func
def _weights(f: float):
    return wp.vec3(0.5 * (1.5 - f) * (1.5 - f), 0.75 - (f - 1.0) * (f - 1.0), 0.5 * (f - 0.5) * (f - 0.5))


@wp.kernel
def _to_grid(x: Vectors, v: Vectors, affine: Matrices, strain: Matrices, momentum: Flow, mass: Grid):
    p = wp.tid()
    base, m, velocity = _base(x[p]), strain[p], v[p]
    f = x[p] * SIDE - base
    wx, wy = _weights(f[0]), _weights(f[1])
    stress = m * wp.transpose(m) + (wp.log(wp.determinant(m)) - 1.0) * wp.identity(2, float)
    q = affine[p] / SIDE - 4.0 * DT * SIDE * STIFFNESS * stress
    for a in range(3):
        for b in range(3):
            i, j, weight = int(base[0]) + a, int(base[1]) + b, wx[a] * wy[b]
            wp.atomic_add(momentum, i, j, weight * (velocity + q * (wp.vec2(float(a), float(b)) - f)))
            wp.atomic_add(mass, i, j, weight)


@wp.kernel
def _update(momentum: Flow, mass: Grid, flow: Flow):
    i, j = wp.tid()
    flow[i, j] = momentum[i, j] / (mass[i, j] + 1e-6) - wp.vec2(0.0, DT * GRAVITY)


@wp.kernel
def _to_particles(
    flow: Flow, x: Vectors, strain: Matrices, x2: Vectors, v2: Vectors, affine2: Matrices, strain2: Matrices
):
    p = wp.tid()
    base = _base(x[p])
    f = x[p] * SIDE - base
    wx, wy, velocity, c = _weights(f[0]), _weights(f[1]), wp.vec2(), wp.mat22()
    for a in range(3):
        for b in range(3):
            share = wx[a] * wy[b] * flow[int(base[0]) + a, int(base[1]) + b]
            velocity = velocity + share
            c = c + 4.0 * SIDE * wp.outer(share, wp.vec2(float(a), float(b)) - f)
    x2[p] = x[p] + DT * velocity
    v2[p] = velocity
    affine2[p] = c
    strain2[p] = (wp.identity(2, float) + DT * c) * strain[p]


@wp.kernel
def _squares(x: Vectors, loss: Numbers):
    wp.atomic_add(loss, 0, wp.length_sq(x[wp.tid()]))


def _array(values: np.ndarray, dtype: Any = float, varies: bool = True) -> Any:
    return wp.array(values, dtype, device="cpu", requires_grad=varies)


def _zeros(shape: Any, dtype: Any = float) -> Any:
    return wp.zeros(shape, dtype, device="cpu", requires_grad=True)


def _launch(kernel: Any, items: Any, *arrays: Any) -> None:
    wp.launch(kernel, items, arrays, device="cpu")


def wave(loss: Any, courant: np.ndarray, start: np.ndarray) -> tuple[Any, Callable[[], None]]:
    c, nothing, side = _array(courant), _array(0 * start, varies=False), len(start)
    levels = [_array(start) for _ in range(WAVE_STEPS + 2)]

    def forward() -> None:
        for t in range(WAVE_STEPS):
            _launch(_leap, (side - 2, side - 2), c, *levels[t : t + 3])
        _launch(_distance, start.shape, levels[-1], nothing, loss)

    return c, forward


def mesh(loss: Any, places: np.ndarray, table: np.ndarray, inverses: np.ndarray) -> tuple[Any, Callable[[], None]]:
    x, corners, inverse = _array(places, wp.vec2), _array(table, int, False), _array(inverses, wp.mat22, False)
    return x, lambda: _launch(_energy, len(table), x, corners, inverse, loss)


def deposit(loss: Any, places: np.ndarray, wanted: np.ndarray) -> tuple[Any, Callable[[], None]]:
    x, target, density = _array(places, wp.vec2), _array(wanted, varies=False), _zeros(wanted.shape)

    def forward() -> None:
        density.zero_()
        _launch(_spread, len(places), x, density)
        _launch(_distance, wanted.shape, density, target, loss)

    return x, forward


def mpm(loss: Any, velocities: np.ndarray, places: np.ndarray) -> tuple[Any, Callable[[], None]]:
    count, shape = len(places), (CELLS, CELLS)
    eyes = np.tile(np.eye(2), (count, 1, 1))
    first = (places, wp.vec2), (velocities, wp.vec2), (0 * eyes, wp.mat22), (eyes, wp.mat22)
    states = [[_array(*each) for each in first] for _ in range(MPM_STEPS + 1)]
    grids = [(_zeros(shape, wp.vec2), _zeros(shape), _zeros(shape, wp.vec2)) for _ in range(MPM_STEPS)]

    def forward() -> None:
        for now, following, (momentum, mass, flow) in zip(states, states[1:], grids, strict=False):
            momentum.zero_()
            mass.zero_()
            _launch(_to_grid, count, *now, momentum, mass)
            _launch(_update, shape, momentum, mass, flow)
            _launch(_to_particles, count, flow, now[0], now[3], *following)
        _launch(_squares, count, states[-1][0], loss)

    return states[0][1], forward


def variants(name: str, arrays: Arrays) -> Iterator[Run]:
    varied, forward = globals()[name](loss := _zeros(1), *arrays)

    def run() -> tuple:
        loss.zero_()
        with wp.Tape() as tape:
            forward()
        tape.backward(loss)
        gradient = varied.grad.numpy().copy()
        tape.zero()
        return loss.numpy()[0], gradient

    yield run
