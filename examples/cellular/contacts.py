"""Each cell's list of the cells that it can touch during this step, found through bins."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

import localmath as lm

from .faults import CROWDED
from .geometry import flat, separation
from .model import Model
from .state import State

SLACK = 1.01
"""Covers the rounding of positions, distances and bin edges."""


@dataclass(frozen=True)
class Contacts:
    law: lm.Law
    divisions: lm.Field
    count: lm.Field
    listed: lm.Field
    near: Callable[[int], Iterable[int]]


def skin(model: Model) -> float:
    """How much closer two cells can come in one step."""
    return 2 * model.top_speed * SLACK


def bins_around(home: list[int], divisions: np.ndarray) -> Iterable[int]:
    """Each adjacent bin once, also where an axis has only one or two."""

    def along(axis: int, outer: Iterable[int]) -> Iterable[int]:
        n = divisions[axis]
        return (index * n + (home[axis] + k - 1) % n for index in outer for k in range(min(n, 3)))

    indices = (0,)
    for axis in range(len(home)):
        indices = along(axis, indices)
    return indices


def contacts(state: State) -> Contacts:
    model, position, radius = state.model, state.position, state.radius
    finest = tuple(max(1, int(side / (2 * model.newborn_radius))) for side in model.shape)
    bins = lm.Collection(np.int32, model.capacity, lm.Space(math.prod(finest), name="bins"), False, name="binned")
    largest = lm.Field(state.one, np.float32, name="largest_radius")
    divisions = lm.Field(state.one, (np.int32, model.rank), name="divisions")
    count, listed = state.per_slot("near_count", np.int32), state.per_slot("near", (np.int32, model.most_neighbours))

    def home(i: int) -> list[int]:
        axes = zip(position[i], divisions[0], model.shape, strict=True)
        return [min(int(x * np.float32(n) / side), n - 1) for x, n, side in axes]

    @lm.law(state.slots, mask=state.alive)
    def find_largest(i: int) -> None:
        largest[0] = lm.reduce(radius[i], op=max, seed=0)

    @lm.law(state.one)
    def size_bins(_: int) -> None:
        reach = (2 * largest[0] + skin(model)) * SLACK
        divisions[0] = np.array(
            [min(max(int(side / reach), 1), n) for side, n in zip(model.shape, finest, strict=True)]
        )

    @lm.law(state.slots, mask=state.alive)
    def fill_bins(i: int) -> None:
        bins.append(i, group=flat(home(i), divisions[0]))

    @lm.law(state.slots, mask=state.alive)
    def list_neighbours(i: int) -> None:
        found, n = np.zeros(model.most_neighbours, np.int32), 0
        for index in bins_around(home(i), divisions[0]):
            for j in bins[index]:
                apart, reach = separation(model, position[i], position[j]), radius[i] + radius[j] + skin(model)
                if j != i and apart @ apart < reach * reach:
                    assert n < model.most_neighbours, CROWDED
                    found[n] = j
                    n += 1
        listed[i], count[i] = found, n

    def near(i: int) -> Iterable[int]:
        return (listed[i][k] for k in range(count[i]))

    return Contacts(lm.sequence(find_largest, size_bins, fill_bins, list_neighbours), divisions, count, listed, near)
