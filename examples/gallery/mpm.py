"""The material point method on a corotated solid: a column that sags under sudden gravity, against the exact wave."""

from collections.abc import Sequence

import numpy as np

import localmath as lm
from examples.gallery.common import Model, at_least, in_batches, launch, new_parser, picture

GRAVITY = 0.1
"""The height, the density and Young's modulus are 1, so sound crosses the column in one unit of time."""
PERIOD, COURANT, FLOOR = 4.0, 0.2, 2


def build(cells: int) -> Model:
    """A column of `cells` in height and a quarter as wide. Each execution takes `steps` steps of MLS-MPM."""
    dx, width = 1 / cells, cells // 4
    dt, volume = COURANT * dx, (dx / 2) ** 2
    across, up = np.meshgrid(np.arange(2 * width) + 0.5, np.arange(2 * cells) + 0.5)
    start = (np.column_stack([across.ravel(), up.ravel()]) / 2 + [3, FLOOR]) * dx
    particles, grid = lm.Space(len(start), name="particles"), lm.Space((width + 7, cells + 7), name="grid")
    x, v = lm.Field(particles, (np.float64, 2)), lm.Field(particles, (np.float64, 2))
    C, F = lm.Field(particles, (np.float64, (2, 2))), lm.Field(particles, (np.float64, (2, 2)))  # noqa: N806
    grid_v, grid_m = lm.Field(grid, (np.float64, 2)), lm.Field(grid, np.float64)

    def stencil(p: int) -> list[tuple[np.ndarray, float, np.ndarray]]:
        """The nine nodes around a particle, each with its quadratic weight and the way to it."""
        base = (x[p] / dx - 0.5).astype(np.int32)
        fx = x[p] / dx - base
        w = [0.5 * (1.5 - fx) ** 2, 0.75 - (fx - 1) ** 2, 0.5 * (fx - 0.5) ** 2]
        return [(base + (i, j), w[i][0] * w[j][1], (np.array([i, j]) - fx) * dx) for i, j in np.ndindex(3, 3)]

    @lm.law(grid)
    def clear(i: int, j: int) -> None:
        grid_v[i, j], grid_m[i, j] = 0, 0

    @lm.law(particles)
    def particles_to_grid(p: int) -> None:
        F[p] = (np.eye(2) + dt * C[p]) @ F[p]
        left, _, right = np.linalg.svd(F[p])
        stress = (F[p] - left @ right) @ F[p].T  # Poisson's ratio is 0
        affine = volume * (C[p] - dt * 4 / dx**2 * stress)
        for node, weight, way in stencil(p):
            grid_v[node] += weight * (volume * v[p] + affine @ way)
            grid_m[node] += weight * volume

    @lm.law(grid)
    def move_grid(i: int, j: int) -> None:
        if grid_m[i, j] > 0:
            grid_v[i, j] /= grid_m[i, j]
            grid_v[i, j][1] -= dt * GRAVITY
        if j <= FLOOR:
            grid_v[i, j][1] = 0

    @lm.law(particles)
    def grid_to_particles(p: int) -> None:
        v[p], C[p] = 0, 0
        for node, weight, way in stencil(p):
            v[p] += weight * grid_v[node]
            C[p] += 4 / dx**2 * weight * np.outer(grid_v[node], way)
        x[p] += dt * v[p]

    # The material is isotropic, so a particle may start turned by any angle. Only a right SVD finds no strain in that.
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, len(start))
    turned = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], axis=1).reshape(-1, 2, 2)
    step = lm.sequence(clear, particles_to_grid, move_grid, grid_to_particles)
    given = {x: start, v: 0, C: 0, F: turned, grid_v: 0, grid_m: 0}
    return Model(
        lm.repeat(step, lm.Parameter("steps", np.int32)), {key: lm.allocate(each) for key, each in given.items()}
    )


def exact_sag(time: np.ndarray) -> np.ndarray:
    """Of the centre of mass. The nominal stress is linear in the stretch, so the wave is linear at any strain."""
    odd = np.arange(1, 200, 2)[:, None]
    return (32 * GRAVITY / (np.pi * odd) ** 4 * (1 - np.cos(2 * np.pi * odd * time / PERIOD))).sum(axis=0)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("mpm", __doc__)
    parser.add_argument("--cells", type=at_least(8), default=128, help="cells in the column's height")
    options = parser.parse_args(arguments)

    prepared = lm.prepare(*build(options.cells), backend=options.backend)
    places, stretches, times = [prepared.numpy("x")], [np.ones(1)], [0.0]
    for steps in in_batches(round(PERIOD * options.cells / COURANT), batches=80):
        prepared.run(steps=steps)
        places.append(prepared.numpy("x"))
        stretches.append(np.linalg.det(prepared.numpy("F")))
        times.append(times[-1] + steps * COURANT / options.cells)
    sag = places[0][:, 1].mean() - np.mean(places, axis=1)[:, 1]
    deepest, exact = sag.argmax(), exact_sag(np.array(times))
    print(f"the deepest sag is {sag[deepest]:.6f} (exact {2 * GRAVITY / 3:.6f}), at time {times[deepest]:.2f}")
    print(f"the largest distance from the exact curve is {np.abs(sag - exact).max():.6f}")

    with picture(options.picture) as (left, right):
        dots = left.scatter(*places[deepest].T, c=stretches[deepest], s=4, linewidths=0)
        left.figure.colorbar(dots, label="stretch")
        left.set(title="The column at its lowest", aspect="equal", ylim=(0, 1.1))
        right.plot(times, exact, label="exact")
        right.plot(times[::3], sag[::3], "k.", label="MPM")
        right.set(title="Sag of the centre of mass", xlabel="time")
        right.legend()


if __name__ == "__main__":
    launch(main)
