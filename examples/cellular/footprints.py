"""The voxels that a cell touches, and their weights, in two representations with the same bits.

A centre at distance d from a cell of radius r weighs r² - d², if that is positive, over the sum of the cell's weights.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

import localmath as lm

from .model import Model
from .state import State

Touched = Iterable[tuple[int, np.float32]]
Tables = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Footprints:
    """After `law`, a stage loops over `touched(i)` for cell i's flat voxels and their weights."""

    law: lm.Law
    touched: Callable[[int], Touched]


def axis_tables(model: Model, position: np.ndarray, radius: np.float32) -> Tables:
    """For each axis: the first centre within the radius, how many there are, and their squared distances."""
    firsts, counts, squares = [], [], []
    for x, side, window in zip(position, model.shape, model.window, strict=True):
        first = math.floor(x - radius + 0.5)
        offsets = np.array([np.float32(first + k) + 0.5 - x for k in range(max(model.window))])
        if side < 2 * model.max_radius:  # a cell may reach round the box, and meets each voxel at its nearest image
            offsets = offsets - side * np.rint(offsets / side)
        firsts.append(first)
        counts.append(min(max(math.ceil(x + radius - 0.5) - first, 0), window))
        squares.append(offsets * offsets)
    return np.array(firsts, np.int32), np.array(counts, np.int32), np.array(squares)


def raw_weights(model: Model, tables: Tables, radius: np.float32) -> Touched:
    firsts, counts, squares = tables

    def along(axis: int, outer: Touched) -> Touched:
        side = model.shape[axis]
        return (
            (voxel * side + (firsts[axis] + k) % side, left - squares[axis, k])
            for voxel, left in outer
            for k in range(counts[axis])
            if left > squares[axis, k]
        )

    touched = ((0, radius * radius),)
    for axis in range(model.rank):
        touched = along(axis, touched)
    return touched


def stored(state: State) -> Footprints:
    """Each cell lists its voxels and weights. Memory grows as the product of the window's axes."""
    model, most = state.model, math.prod(state.model.window)
    count, scale = state.per_slot("voxel_count", np.int32), state.per_slot("weight_scale", np.float32)
    voxels, weights = state.per_slot("voxel_list", (np.int32, most)), state.per_slot("weight_list", (np.float32, most))

    @lm.law(state.slots, mask=state.alive)
    def store_weights(i: int) -> None:
        radius = state.radius[i]
        found, raw, n, total = np.zeros(most, np.int32), np.zeros(most, np.float32), 0, np.float32(0)
        for voxel, weight in raw_weights(model, axis_tables(model, state.position[i], radius), radius):
            found[n], raw[n] = voxel, weight
            n, total = n + 1, total + weight
        voxels[i], weights[i], count[i], scale[i] = found, raw, n, 1 / total

    def touched(i: int) -> Touched:
        return ((voxels[i][k], weights[i][k] * scale[i]) for k in range(count[i]))

    return Footprints(store_weights, touched)


def tabled(state: State) -> Footprints:
    """Each cell keeps a table per axis, and stages combine them. Memory grows as the sum of the window's axes."""
    model = state.model
    firsts, counts = (state.per_slot(name, (np.int32, model.rank)) for name in ("axis_first", "axis_count"))
    squares = state.per_slot("axis_squares", (np.float32, (model.rank, max(model.window))))
    radii, scale = state.per_slot("touch_radius", np.float32), state.per_slot("weight_scale", np.float32)

    @lm.law(state.slots, mask=state.alive)
    def store_tables(i: int) -> None:
        radius = state.radius[i]
        tables = axis_tables(model, state.position[i], radius)
        firsts[i], counts[i], squares[i] = tables
        radii[i], scale[i] = radius, 1 / sum(weight for _, weight in raw_weights(model, tables, radius))

    def touched(i: int) -> Touched:
        tables = firsts[i], counts[i], squares[i]
        return ((voxel, weight * scale[i]) for voxel, weight in raw_weights(model, tables, radii[i]))

    return Footprints(store_tables, touched)


REPRESENTATIONS = {"stored": stored, "tables": tabled}
