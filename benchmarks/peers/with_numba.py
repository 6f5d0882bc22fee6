"""The workloads in Numba, without checks: the serial loop, whose bits are the reference, and the best parallel form."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numba import get_num_threads, njit, prange, uint64

from benchmarks.peers import Variants, stepping
from benchmarks.workloads import RATE, STIFFNESS, collide

Array = np.ndarray
f32 = np.float32
parallel = njit(parallel=True, error_model="numpy")
serial = njit(error_model="numpy")


def _both(loop: Callable[..., Any]) -> Iterator[tuple[str, Callable[..., Any]]]:
    yield "serial", serial(loop)
    yield "parallel", parallel(loop)


@serial
def _share(part: int, parts: int, size: int) -> slice:
    return slice(np.int64(part) * size // parts, (np.int64(part) + 1) * size // parts)


def heat2d(start: Array, steps: int) -> Variants:
    def step(old: Array, new: Array) -> None:
        for i in prange(len(old) - 2):
            above, row, below, out = old[i], old[i + 1], old[i + 2], new[i + 1]
            for j in range(len(row) - 2):
                around = above[j + 1] + below[j + 1] + row[j] + row[j + 2]
                out[j + 1] = row[j + 1] + RATE * (around - f32(4) * row[j + 1])

    for name, kernel in _both(step):
        yield name, stepping(kernel, start, steps, start.copy)


def heat3d(start: Array, steps: int) -> Variants:
    def step(old: Array, new: Array) -> None:
        for i in prange(len(old) - 2):
            for j in range(1, old.shape[1] - 1):
                row, out = old[i + 1, j], new[i + 1, j]
                front, back, above, below = old[i, j], old[i + 2, j], old[i + 1, j - 1], old[i + 1, j + 1]
                for k in range(len(row) - 2):
                    around = front[k + 1] + back[k + 1] + above[k + 1] + below[k + 1] + row[k] + row[k + 2]
                    out[k + 1] = row[k + 1] + RATE * (around - f32(6) * row[k + 1])

    for name, kernel in _both(step):
        yield name, stepping(kernel, start, steps, start.copy)


_collide = njit(inline="always", error_model="numpy")(collide)


@njit(inline="always", error_model="numpy")
def _node(f: Array, g: Array, south: int, y: int, north: int, west: int, x: int, east: int) -> None:
    lower = f[0, north, east], f[1, north, x], f[2, north, west]
    level = f[3, y, east], f[4, y, x], f[5, y, west]
    r = _collide(lower + level + (f[6, south, east], f[7, south, x], f[8, south, west]))
    g[0, y, x], g[1, y, x], g[2, y, x], g[3, y, x], g[4, y, x], g[5, y, x], g[6, y, x], g[7, y, x], g[8, y, x] = r


def lbm(planes: Array) -> Variants:
    _, rows, columns = planes.shape

    def step(f: Array, g: Array) -> list[Array]:
        for row in prange(rows):
            south, y, north = uint64((row + rows - 1) % rows), uint64(row), uint64((np.int64(row) + 1) % rows)
            _node(f, g, south, y, north, columns - 1, 0, 1)
            for x in range(columns - 2):
                _node(f, g, south, y, north, x, x + 1, x + 2)
            _node(f, g, south, y, north, columns - 2, columns - 1, 0)
        return [g.transpose(1, 2, 0)]

    for name, kernel in _both(step):
        yield name, partial(kernel, planes, np.empty_like(planes))


def fem(table: Array, weights: Array, values: Array) -> Variants:
    @serial
    def scatter(corners: Array, weight: Array, x: Array, y: Array) -> list[Array]:
        y[:] = 0
        for t in range(len(corners)):
            a, b, c = x[corners[t, 0]], x[corners[t, 1]], x[corners[t, 2]]
            for lane in range(3):
                k = STIFFNESS[lane]
                y[corners[t, lane]] += weight[t] * (k[0] * a + k[1] * b + k[2] * c)
        return [y]

    yield "serial", partial(scatter, table.view(np.uint32), weights, values, np.empty_like(values))


@serial
def _spread(xs: Array, ys: Array, charges: Array, density: Array) -> list[Array]:
    density[:] = 0
    for p in range(len(xs)):
        row, column = np.uint32(ys[p]), np.uint32(xs[p])
        up, right = ys[p] - f32(row), xs[p] - f32(column)
        lower, upper = charges[p] * (f32(1) - up), charges[p] * up
        density[row, column] += lower * (f32(1) - right)
        density[row, column + uint64(1)] += lower * right
        density[row + uint64(1), column] += upper * (f32(1) - right)
        density[row + uint64(1), column + uint64(1)] += upper * right
    return [density]


def deposit(xs: Array, ys: Array, charges: Array, side: int) -> Variants:
    @parallel
    def privately(xs: Array, ys: Array, charges: Array, grids: Array) -> list[Array]:
        for part in prange(len(grids)):
            mine = _share(part, len(grids), len(xs))
            _spread(xs[mine], ys[mine], charges[mine], grids[part])
        for part in range(1, len(grids)):
            grids[0] += grids[part]
        return [grids[0]]

    yield "serial", partial(_spread, xs, ys, charges, np.empty((side, side), f32))
    yield "a grid a thread", partial(privately, xs, ys, charges, np.empty((get_num_threads(), side, side), f32))


@serial
def _draw(pixels: Array, depths: Array, ranks: Array, colours: Array, nearest: Array, image: Array) -> list[Array]:
    nearest[:] = ~uint64(0)
    image[:] = 0
    for f in range(len(pixels)):
        key = uint64(depths[f]) << uint64(32) | uint64(ranks[f])
        if key < nearest[pixels[f]]:
            nearest[pixels[f]] = key
            image[pixels[f]] = colours[f]
    return [image]


def zbuffer(pixels: Array, depths: Array, ranks: Array, colours: Array, size: int) -> Variants:
    @parallel
    def privately(a: Array, b: Array, c: Array, d: Array, nearest: Array, images: Array) -> list[Array]:
        for part in prange(len(images)):
            mine = _share(part, len(images), len(a))
            _draw(a[mine], b[mine], c[mine], d[mine], nearest[part], images[part])
        for pixel in prange(size):
            best = 0
            for other in range(1, len(images)):
                best = other if nearest[other, pixel] < nearest[best, pixel] else best
            images[0, pixel] = images[best, pixel]
        return [images[0]]

    fragments, shape = (pixels.view(np.uint32), depths.view(np.uint32), ranks, colours), (get_num_threads(), size)
    yield "serial", partial(_draw, *fragments, np.empty(size, np.uint64), np.empty(size, np.uint32))
    yield "an image a thread", partial(privately, *fragments, np.empty(shape, np.uint64), np.empty(shape, np.uint32))


@serial
def _keep(levels: Array, labels: Array, kept_levels: Array, kept_labels: Array) -> int:
    """Without a branch. It stops when the outputs are full, so that it writes nothing past them."""
    count = uint64(0)
    for r in range(len(levels)):
        if count == len(kept_levels):
            break
        kept_levels[count], kept_labels[count] = levels[r], labels[r]
        count += uint64(levels[r] < 0.5)
    return count


def select(levels: Array, labels: Array) -> Variants:
    @parallel
    def counted(levels: Array, labels: Array, kept_levels: Array, kept_labels: Array, parts: int) -> int:
        counts = np.zeros(parts + 1, np.int64)
        for part in prange(parts):
            count = 0
            for level in levels[_share(part, parts, len(levels))]:
                count += level < 0.5
            counts[part + 1] = count
        ends = np.cumsum(counts)
        for part in prange(parts):
            mine, first, last = _share(part, parts, len(levels)), ends[part], ends[part + 1]
            _keep(levels[mine], labels[mine], kept_levels[first:last], kept_labels[first:last])
        return ends[parts]

    def run(kernel: Callable[..., int], outputs: list[Array], *extra: int) -> list[Array]:
        count = kernel(levels, labels, *outputs, *extra)
        return [output[:count] for output in outputs]

    yield "serial", partial(run, _keep, [np.empty_like(levels), np.empty_like(labels)])
    yield "two passes", partial(run, counted, [np.empty_like(levels), np.empty_like(labels)], get_num_threads())


def group(places: Array, labels: Array, bins: int) -> Variants:
    def counting_sort(places: Array, labels: Array, cursors: Array, records: Array, starts: Array) -> tuple[Array, ...]:
        parts = len(cursors)
        for part in prange(parts):
            mine = cursors[part]
            mine[:] = 0
            for place in places[_share(part, parts, len(places))]:
                mine[place] += 1
        total = 0
        for number in range(bins):
            starts[number] = total
            for other in range(parts):
                cursors[other, number], total = total, total + cursors[other, number]
        starts[bins] = total
        for part in prange(parts):
            mine, items = cursors[part], _share(part, parts, len(places))
            keys, values = places[items], labels[items]
            for r in range(len(keys)):
                records[mine[keys[r]]] = values[r]
                mine[keys[r]] += 1
        return records, starts

    for (name, kernel), parts in zip(_both(counting_sort), (1, get_num_threads()), strict=True):
        outputs = np.empty((parts, bins), np.uint32), np.empty_like(labels), np.empty(bins + 1, np.int64)
        yield name, partial(kernel, places.view(np.uint32), labels, *outputs)


def matching(ranks: Array, labels: Array, tails: Array, heads: Array, vertices: int) -> Variants:
    @serial
    def greedy(order: Array, labels: Array, tails: Array, heads: Array) -> tuple[Array, Array]:
        taken, partner = np.zeros(len(order), np.uint8), np.zeros(vertices, np.uint32)
        for e in order:
            if partner[tails[e]] == 0 and partner[heads[e]] == 0:
                partner[tails[e]] = partner[heads[e]] = labels[e] + 1
                taken[e] = 1
        return taken, partner

    yield "serial", lambda: greedy(np.argsort(ranks.astype(np.uint64) << 32 | labels), labels, tails, heads)


def chain(values: Array) -> Variants:
    def fused(x: Array, y: Array) -> list[Array]:
        for p in prange(len(x)):
            value = x[p] * f32(1.5) + f32(0.25)
            y[p] = np.sqrt(value * value - x[p]) * x[p]
        return [y]

    for name, kernel in _both(fused):
        yield name, partial(kernel, values, np.empty_like(values))


def exponential(values: Array) -> Variants:
    def loop(x: Array, y: Array) -> list[Array]:
        for p in prange(len(x)):
            y[p] = np.exp(x[p])
        return [y]

    for name, kernel in _both(loop):
        yield name, partial(kernel, values, np.empty_like(values))
