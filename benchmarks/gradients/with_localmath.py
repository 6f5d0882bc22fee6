"""The problems as laws. Each gives the law and its inputs, of which the first is varied."""

from collections.abc import Callable

import numpy as np

import localmath as lm
from benchmarks.gradients.problems import CELLS, DT, GRAVITY, MPM_STEPS, STIFFNESS, WAVE_STEPS, Run

f32 = np.float32
one = lm.Space(1)
loss = lm.Field(one, f32, name="loss")
Model = tuple[lm.Law, dict]


def wave(courant: np.ndarray, start: np.ndarray) -> Model:
    grid = lm.Space(start.shape)
    c, pulse, old, now, new = (lm.Field(grid, f32) for _ in range(5))

    @lm.law(grid)
    def begin(i, j):
        old[i, j] = now[i, j] = new[i, j] = pulse[i, j]

    @lm.law(grid[1:-1, 1:-1])
    def step(i, j):
        bend = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1] - 4 * now[i, j]
        new[i, j] = 2 * now[i, j] - old[i, j] + c[i, j] * bend

    @lm.law(grid)
    def measure(i, j):
        loss[0] = lm.reduce(now[i, j] ** 2, seed=0, order="tree")

    law = lm.sequence(begin, lm.repeat(lm.sequence(step, lm.rotate(old, now, new)), WAVE_STEPS), measure)
    return law, {c: courant, pulse: start}


def mesh(places: np.ndarray, table: np.ndarray, inverses: np.ndarray) -> Model:
    nodes, triangles = lm.Space(len(places)), lm.Space(len(table))
    x, inverse, corners = (
        lm.Field(nodes, (f32, 2)),
        lm.Field(triangles, (f32, (2, 2))),
        lm.FixedRelation(triangles, nodes, 3),
    )

    @lm.law(triangles)
    def energy(t):
        a, b, c = x[corners(t)]
        strain = np.stack([b - a, c - a], 1) @ inverse[t]
        volume = np.log(np.linalg.det(strain))
        loss[0] = lm.reduce((np.sum(strain**2) - 2) / 2 - volume + volume**2, seed=0, order="tree")

    return energy, {x: places, corners: table, inverse: inverses}


def deposit(places: np.ndarray, wanted: np.ndarray) -> Model:
    particles, grid = lm.Space(len(places)), lm.Space(wanted.shape)
    x, density, target = lm.Field(particles, (f32, 2)), lm.Field(grid, f32), lm.Field(grid, f32)

    @lm.law(particles)
    def spread(p):
        i, j = x[p].astype(np.int32)
        u, v = x[p] - np.floor(x[p])
        for a, b in np.ndindex(2, 2):
            density[i + a, j + b] = lm.reduce((u if a else 1 - u) * (v if b else 1 - v), seed=0)

    @lm.law(grid)
    def measure(i, j):
        loss[0] = lm.reduce((density[i, j] - target[i, j]) ** 2, seed=0, order="tree")

    return lm.sequence(spread, measure), {x: places, target: wanted}


def mpm(velocities: np.ndarray, places: np.ndarray) -> Model:
    particles, grid, eye = lm.Space(len(places)), lm.Space((CELLS, CELLS)), np.eye(2, dtype=f32)
    x0, v0, x, v = (lm.Field(particles, (f32, 2)) for _ in range(4))
    affine, strain = (lm.Field(particles, (f32, (2, 2))) for _ in range(2))
    mass, flow = lm.Field(grid, f32), lm.Field(grid, (f32, 2))

    def nodes(p):
        base = (x[p] * CELLS - 0.5).astype(np.int32)
        f = x[p] * CELLS - base.astype(f32)
        w = 0.5 * (1.5 - f) ** 2, 0.75 - (f - 1) ** 2, 0.5 * (f - 0.5) ** 2
        return [(base[0] + a, base[1] + b, w[a][0] * w[b][1], np.array([a, b], f32) - f) for a, b in np.ndindex(3, 3)]

    @lm.law(particles)
    def begin(p):
        x[p], v[p], affine[p], strain[p] = x0[p], v0[p], 0, eye

    @lm.law(particles)
    def to_grid(p):
        f = strain[p]
        stress = STIFFNESS * (f @ f.T + (np.log(np.linalg.det(f)) - 1) * eye)
        q = affine[p] / CELLS - 4 * DT * CELLS * stress
        for i, j, weight, offset in nodes(p):
            flow[i, j] = lm.reduce(weight * (v[p] + q @ offset), seed=0)
            mass[i, j] = lm.reduce(weight, seed=0)

    @lm.law(grid)
    def update(i, j):
        flow[i, j] = flow[i, j] / (mass[i, j] + 1e-6) - np.array([0, DT * GRAVITY], f32)

    @lm.law(particles)
    def to_particles(p):
        velocity, c = np.zeros(2, f32), np.zeros((2, 2), f32)
        for i, j, weight, offset in nodes(p):
            velocity += weight * flow[i, j]
            c += 4 * CELLS * np.outer(weight * flow[i, j], offset)
        x[p], v[p], affine[p], strain[p] = x[p] + DT * velocity, velocity, c, (eye + DT * c) @ strain[p]

    @lm.law(particles)
    def measure(p):
        loss[0] = lm.reduce(x[p] @ x[p], seed=0, order="tree")

    return lm.sequence(begin, lm.repeat(lm.sequence(to_grid, update, to_particles), MPM_STEPS), measure), {
        v0: velocities,
        x0: places,
    }


def prepared(law: lm.Law, given: dict, **options: int) -> lm.Prepared:
    fields = (each for each in law.descriptors.values() if isinstance(each, lm.Field) and not each.is_scratch)
    return lm.prepare(law, dict.fromkeys(fields, lm.temporary()) | given, **options)


def value(law: lm.Law, inputs: dict) -> Callable[[], None]:
    return prepared(law, inputs | {loss: np.zeros(1, f32)}).run


def value_and_gradient(law: lm.Law, inputs: dict, memory: int | None = None) -> Run:
    (varied, start), *_ = inputs.items()
    pairs = {varied: lm.Field(varied.space, varied.dtype), loss: lm.Field(one, f32)}
    total, gradient, weight = np.zeros(1, f32), np.zeros_like(start), np.ones(1, f32)
    given = inputs | {loss: total, pairs[varied]: gradient, pairs[loss]: weight}
    backward = prepared(lm.vjp(law, pairs, memory=memory), given)

    def run() -> tuple:
        gradient[...], weight[...] = 0, 1
        backward.run()
        return total[0], gradient

    return run
