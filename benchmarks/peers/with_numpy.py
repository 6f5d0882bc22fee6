"""The workloads as whole-array NumPy. Greedy matching has no such form."""

import numpy as np

from benchmarks.peers import Variants, stepping
from benchmarks.workloads import LINKS, RATE, STIFFNESS, VELOCITIES, collide

Array = np.ndarray


def heat2d(start: Array, steps: int) -> Variants:
    def step(old: Array, new: Array) -> None:
        inner = (slice(1, -1),) * old.ndim
        sides = (slice(None, -2), slice(2, None))
        first, *others = (old[(*inner[:k], side, *inner[k + 1 :])] for k in range(old.ndim) for side in sides)
        new[inner] = old[inner] + RATE * (sum(others, first) - 2 * old.ndim * old[inner])

    yield "", stepping(step, start, steps, start.copy)


heat3d = heat2d


def lbm(planes: Array) -> Variants:
    def run() -> list[Array]:
        arrived = [np.roll(plane, velocity, (0, 1)) for plane, velocity in zip(planes, VELOCITIES, strict=True)]
        return [np.moveaxis(np.array(collide(arrived)), 0, -1)]

    yield "", run


def fem(table: Array, weights: Array, values: Array) -> Variants:
    matrix = np.array(STIFFNESS).T
    yield "", lambda: [np.bincount(table.ravel(), (weights[:, None] * (values[table] @ matrix)).ravel(), len(values))]


def deposit(xs: Array, ys: Array, charges: Array, side: int) -> Variants:
    def run() -> list[Array]:
        (right, column), (up, row), density = np.modf(xs), np.modf(ys), np.zeros(side * side, np.float32)
        corner = row.astype(np.intp) * side + column.astype(np.intp)
        for offset, share in ((0, charges * (1 - up)), (side, charges * up)):
            np.add.at(density, corner + offset, share * (1 - right))
            np.add.at(density, corner + offset + 1, share * right)
        return [density.reshape(side, side)]

    yield "", run


def zbuffer(pixels: Array, depths: Array, ranks: Array, colours: Array, size: int) -> Variants:
    def run() -> list[Array]:
        keys = depths.view(np.uint32).astype(np.uint64) << 32 | ranks
        nearest, image = np.full(size, 2**64 - 1, np.uint64), np.zeros(size, np.uint32)
        np.minimum.at(nearest, pixels, keys)
        visible = nearest[pixels] == keys
        image[pixels[visible]] = colours[visible]
        return [image]

    yield "", run


def select(levels: Array, labels: Array) -> Variants:
    def run() -> list[Array]:
        (kept,) = np.nonzero(levels < 0.5)
        return [levels.take(kept), labels.take(kept)]

    yield "", run


def group(places: Array, labels: Array, bins: int) -> Variants:
    yield "", lambda: [labels[places.argsort(kind="stable")], np.r_[0, np.bincount(places, minlength=bins).cumsum()]]


def chain(values: Array) -> Variants:
    def run() -> list[Array]:
        value = values
        for link in LINKS:
            value = link(value, values)
        return [value]

    yield "", run
