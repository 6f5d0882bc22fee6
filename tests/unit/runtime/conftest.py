"""Small laws for the runtime's tests. Each has one source line, so the tests share its compiled code."""

from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import localmath as lm


class Particle(NamedTuple):
    label: np.int16
    velocity: np.dtype((np.float64, 2))


@pytest.fixture
def copier():
    def copier(shape=(2, 3), dtype=np.float64):
        cells = lm.Space(shape)
        source, target = lm.Field(cells, dtype, name="source"), lm.Field(cells, dtype, name="target")

        @lm.law(cells)
        def copy(i):
            target[i] = source[i]

        return copy, source, target

    return copier


@pytest.fixture
def particle():
    return Particle


@pytest.fixture
def counter():
    one = lm.Space(1)
    ticks = lm.Field(one, np.int64, name="ticks")

    @lm.law(one)
    def tick(i, *, ok: np.bool_):
        assert ok, "stopped"
        ticks[i] += 1

    return SimpleNamespace(law=tick, ticks=ticks)


@pytest.fixture
def scatter():
    """Item `i` adds `i + 1` to the total of each endpoint."""

    def scatter(link):
        total = lm.Field(link.codomain, np.int32, name="total")

        @lm.law(link.domain)
        def add(i):
            total[link(i)] = lm.reduce(i + 1, seed=0)

        return add, total

    return scatter
