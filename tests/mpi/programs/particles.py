"""Prints a digest of every field after the material point method, and after a gradient through particles."""

import hashlib

import numpy as np

import localmath as lm
from examples.gallery import mpm


def gradient():
    particles, grid, one = lm.Space(300), lm.Space(70), lm.Space(1)
    x, dx, rho, loss, dloss = (lm.Field(space, float) for space in (particles, particles, grid, one, one))

    @lm.law(particles)
    def deposit(p):
        cell = int(x[p])
        rho[cell % 70] += 1 - (x[p] - cell)
        rho[(cell + 1) % 70] += x[p] - cell

    @lm.law(particles)
    def push(p):
        x[p] += 0.01 * rho[int(x[p]) % 70]

    @lm.law(grid)
    def measure(i):
        loss[0] = lm.reduce(rho[i] ** 2, order="tree")

    law = lm.vjp(lm.sequence(lm.repeat(lm.sequence(deposit, push), 5), measure), {x: dx, loss: dloss})
    given = {x: np.random.default_rng(0).uniform(0, 70, 300), dx: 0, rho: 0, loss: 0, dloss: 1}
    return law, {field: lm.allocate(values) for field, values in given.items()}


def digests(**options):
    for (law, bindings), parameters in ((mpm.build(24), {"steps": 60}), (gradient(), {})):
        prepared = lm.prepare(law, bindings, **options)
        prepared.run(**parameters)
        fields = [prepared.numpy(field) for field in bindings]
        assert all(values.any() for values in fields[:4])
        yield hashlib.sha256(b"".join(values.tobytes() for values in fields)).hexdigest()


if __name__ == "__main__":
    from harness import BACKEND, COMM, RANK

    found = list(digests(backend=BACKEND, comm=COMM))
    if RANK == 0:
        print(*found)
