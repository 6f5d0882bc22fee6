import numpy as np
import pytest

import localmath as lm


@pytest.fixture(scope="module")
def model():
    """A law from `u`, `key` and `dt` to `u` and `loss`, which gathers, branches, repeats and sums."""
    cells, one = lm.Space(None), lm.Space(1)
    u, key = lm.Field(cells, float, name="u"), lm.Field(cells, np.int64, name="key")
    loss = lm.Field(one, float, name="loss")

    @lm.law(lm.periodic(cells))
    def step(i, *, dt: float):
        u[i] = u[i] + dt * (u[i - 1] * u[i + 1] if u[i] > 0.5 else -u[i])

    @lm.law(cells)
    def measure(i):
        loss[0] += u[key[i]] ** 2

    return lm.sequence(lm.repeat(step, 3), measure).using(backend="reference"), (u, key), (u, loss)


@pytest.fixture(scope="module")
def plain_model():
    """The same on whole arrays, given the framework's `roll` and `where`."""

    def plain_model(library, u, key, dt):
        for _ in range(3):
            u = u + dt * library.where(u > 0.5, library.roll(u, 1) * library.roll(u, -1), -u)
        return u, (u[key] ** 2).sum().reshape(1)

    return plain_model
