"""The inputs of the four problems, in float32. Each loss is differentiated by the first of its arrays."""

from collections.abc import Callable

import numpy as np

WAVE_STEPS, MPM_STEPS, CELLS = 200, 32, 128
DT, STIFFNESS, GRAVITY = 2e-4, 40.0, 9.8
"""Of MPM, on the unit square. The stiffness is over the density."""

Arrays = tuple[np.ndarray, ...]
Run = Callable[[], tuple]
"""Gives the loss and its gradient."""


def wave(scale: float) -> Arrays:
    """The squared Courant numbers, and a pulse at rest. The loss is the last level's sum of squares."""
    y, x = np.indices((side := max(round(512 * scale**0.5), 8), side)) / (side - 1)
    return np.float32(0.2 + 0.1 * x * y), np.float32(np.pad(np.exp(-8 * np.hypot(x - 0.4, y - 0.5))[1:-1, 1:-1], 1))


def mesh(scale: float) -> Arrays:
    """Displaced nodes, triangles, and the inverse of each one's edges at rest. The loss is a neo-Hookean energy."""
    side = max(round(500 * scale**0.5), 4)
    rest, node = np.indices((side, side)).reshape(2, -1).T, np.arange(side * side).reshape(side, side)
    a, b, c, d = (corner.ravel() for corner in (node[:-1, :-1], node[1:, :-1], node[1:, 1:], node[:-1, 1:]))
    triangles = np.stack([a, b, c, a, c, d], 1).reshape(-1, 3)
    edges = rest[triangles[:, 1:]] - rest[triangles[:, :1]]
    moved = rest + np.random.default_rng(0).uniform(-0.1, 0.1, rest.shape)
    return np.float32(moved), np.int32(triangles), np.float32(np.linalg.inv(edges.transpose(0, 2, 1))).copy()


def deposit(scale: float) -> Arrays:
    """Particles in no order, and a density. The loss is its squared distance from their bilinear deposit."""
    x = np.random.default_rng(1).uniform(0, 255, (count := round(2e6 * scale), 2))
    return np.float32(np.minimum(x, 254.999)), np.full((256, 256), count / 256**2, np.float32)


def mpm(scale: float) -> Arrays:
    """The velocities and places of an elastic block. The loss is the sum of its squared places in the end."""
    x = np.random.default_rng(2).uniform(0.25, 0.75, (round(16_000 * scale), 2))
    return np.float32((x[:, ::-1] - 0.5) * (-2, 3)), np.float32(x)


PROBLEMS = {"wave": wave, "mesh": mesh, "deposit": deposit, "mpm": mpm}
