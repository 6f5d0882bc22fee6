"""The workloads as a user of CuPy, PyTorch or JAX writes them. Greedy matching has no such form."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from benchmarks.workloads import RATE, STIFFNESS, VELOCITIES, collide

if TYPE_CHECKING:
    from tools.gpu_timing.libraries import CuPy as Library

Array = Any
NO_FRAGMENT = 2**62


def heat(library: Library, start: Array, steps: int) -> list[Array]:
    inner, u = (slice(1, -1),) * start.ndim, library.cast(start, "float32")
    sides = [
        (*inner[:axis], side, *inner[axis + 1 :]) for axis in range(u.ndim) for side in (slice(-2), slice(2, None))
    ]
    for _ in range(steps):
        around = sum((u[side] for side in sides[1:]), u[sides[0]])
        u = library.put(u, inner, u[inner] + float(RATE) * (around - len(sides) * u[inner]))
    return [u]


def lbm(library: Library, planes: Array) -> list[Array]:
    arrived = [library.xp.roll(planes[k], velocity, (0, 1)) for k, velocity in enumerate(VELOCITIES)]
    return [library.xp.stack(collide(arrived))]


def fem(library: Library, corners: Array, weights: Array, x: Array) -> list[Array]:
    (a, b, c), y = (x[corners[:, k]] for k in range(3)), library.full(len(x), 0, "float64")
    for corner, row in enumerate(STIFFNESS):
        y = library.add_at(y, corners[:, corner], weights * (row[0] * a + row[1] * b + row[2] * c))
    return [y]


def deposit(library: Library, x: Array, y: Array, charge: Array, side: int) -> list[Array]:
    cell = library.cast(y, "int32") * side + library.cast(x, "int32")
    up, right, density = y % 1, x % 1, library.full(side * side, 0, "float32")
    for row, share in ((0, charge * (1 - up)), (side, charge * up)):
        density = library.add_at(density, cell + row, share * (1 - right))
        density = library.add_at(density, cell + row + 1, share * right)
    return [density]


def zbuffer(library: Library, pixel: Array, depth: Array, rank: Array, colour: Array, pixels: int) -> list[Array]:
    key = library.cast(depth.view(library.xp.int32), "int64") << 32 | library.cast(rank, "int64")
    nearest = library.least_at(library.full(pixels, NO_FRAGMENT, "int64"), pixel, key)
    place = library.xp.where(nearest[pixel] == key, pixel, pixels)
    return [library.put(library.full(pixels + 1, 0, "int32"), place, colour)[:pixels]]


def select(library: Library, levels: Array, labels: Array) -> list[Array]:
    (kept,) = library.xp.where(levels < 0.5)
    return [levels[kept], labels[kept]]


def group(library: Library, places: Array, labels: Array, bins: int) -> list[Array]:
    counts = library.add_at(library.full(bins + 1, 0, "int32"), places + 1, library.full(len(places), 1, "int32"))
    return [labels[library.stable_order(places)], counts.cumsum(0)]


def chain(library: Library, x: Array) -> list[Array]:
    value = x * 1.5 + 0.25
    return [library.xp.sqrt(value * value - x) * x]


KERNELS: dict[str, Callable[..., list[Array]]] = {"heat2d": heat, "heat3d": heat} | {
    function.__name__: function for function in (lbm, fem, deposit, zbuffer, select, group, chain)
}
