"""The softened gravity of all pairs of bodies, and one step of their motion."""

import numba
import numpy as np

import localmath as lm
from benchmarks.ordinary import Prepare, Version

DT, SOFTENING = 0.001, 0.01
OTHER_BITS = "Numba takes `** -1.5` from the C library, and LocalMath has its own"


def _inputs(scale: float) -> tuple:
    """The number of pairs follows `scale`."""
    n, rng = round(2000 * scale**0.5), np.random.default_rng(16)
    return rng.normal(0, 1, (n, 3)), rng.normal(0, 0.1, (n, 3)), rng.uniform(0.5, 1.5, n) / n


def law_version(scale: float, prepare: Prepare) -> Version:
    positions, velocities, masses = _inputs(scale)
    bodies = lm.Space(len(masses))
    x, v, mass = lm.Field(bodies, (np.float64, 3)), lm.Field(bodies, (np.float64, 3)), lm.Field(bodies, np.float64)

    @lm.law(bodies)
    def step(i):
        pull = np.zeros(3)
        for j in range(bodies.size):
            d = x[j] - x[i]
            pull += mass[j] * (d @ d + SOFTENING) ** -1.5 * d
        v[i] += DT * pull
        x[i] += DT * v[i]

    prepared = prepare(step, {x: positions, v: velocities, mass: masses})
    return prepared.run, lambda: (positions, velocities)


def numba_version(scale: float, parallel: bool) -> Version:
    positions, velocities, masses = _inputs(scale)

    @numba.njit(parallel=parallel)
    def step(x, v, mass):
        for i in numba.prange(len(x)):
            ax = ay = az = 0.0
            for j in range(len(x)):
                dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
                s = mass[j] * (dx * dx + dy * dy + dz * dz + SOFTENING) ** -1.5
                ax, ay, az = ax + s * dx, ay + s * dy, az + s * dz
            v[i, 0], v[i, 1], v[i, 2] = v[i, 0] + DT * ax, v[i, 1] + DT * ay, v[i, 2] + DT * az
        x += DT * v

    return lambda: step(positions, velocities, masses), lambda: (positions, velocities)
