"""The lid-driven cavity at Re = 100, by the D2Q9 lattice Boltzmann method, against the table of Ghia, Ghia and Shin."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import localmath as lm
from examples.gallery.common import Model, at_least, in_batches, launch, new_parser, picture

REYNOLDS, LID = 100, 0.1
DIRECTIONS = ((0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1))
OPPOSITE = tuple(DIRECTIONS.index((-x, -y)) for x, y in DIRECTIONS)
WEIGHTS = (4 / 9,) + (1 / 9,) * 4 + (1 / 36,) * 4

# Ghia, Ghia and Shin, J. Comput. Phys. 48 (1982), for a lid speed of 1: u along x = 0.5, and v along y = 0.5.
GHIA_U = {
    0.0547: -0.03717, 0.0625: -0.04192, 0.0703: -0.04775, 0.1016: -0.06434, 0.1719: -0.10150,
    0.2813: -0.15662, 0.4531: -0.21090, 0.5: -0.20581, 0.6172: -0.13641, 0.7344: 0.00332,
    0.8516: 0.23151, 0.9531: 0.68717, 0.9609: 0.73722, 0.9688: 0.78871, 0.9766: 0.84123,
}  # fmt: skip
GHIA_V = {
    0.0625: 0.09233, 0.0703: 0.10091, 0.0781: 0.10890, 0.0938: 0.12317, 0.1563: 0.16077,
    0.2266: 0.17507, 0.2344: 0.17527, 0.5: 0.05454, 0.8047: -0.24533, 0.8594: -0.22445,
    0.9063: -0.16914, 0.9453: -0.10313, 0.9531: -0.08864, 0.9609: -0.07391, 0.9688: -0.05906,
}  # fmt: skip


def moments(f: Any) -> tuple[Any, Any, Any]:
    """The density and the two components of the velocity."""
    density = sum(f)
    u = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / density
    v = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / density
    return density, u, v


def equilibrium(k: int, density: Any, u: Any, v: Any) -> Any:
    along = 3 * (DIRECTIONS[k][0] * u + DIRECTIONS[k][1] * v)
    return WEIGHTS[k] * density * (1 + along + 0.5 * along * along - 1.5 * (u * u + v * v))


def build(side: int) -> Model:
    """`side` by `side` cells of fluid inside a rim of wall. Each execution takes `steps` steps."""
    cells = lm.Space((side + 2, side + 2), name="cells")
    fluid = cells[1:-1, 1:-1]
    populations, velocity = lm.Field(cells, (np.float32, 9)), lm.Field(cells, (np.float32, 2))
    relaxation = 1 / (3 * LID * side / REYNOLDS + 0.5)

    def arriving(i: int, j: int, k: int) -> Any:
        """What streams in along direction k. A wall sends the cell's own population back, and the lid pushes it."""
        x, y = DIRECTIONS[k]
        streamed, bounced = populations[i - x, j - y][k], populations[i, j][OPPOSITE[k]]
        if y < 0 and j == side:
            return bounced + 6 * WEIGHTS[k] * x * LID
        return bounced if (x > 0 and i == 1) or (x < 0 and i == side) or (y > 0 and j == 1) else streamed

    @lm.law(fluid)
    def stream_and_collide(i: int, j: int) -> None:
        f = [arriving(i, j, k) for k in range(9)]
        density, u, v = moments(f)
        populations[i, j] = np.array([f[k] + relaxation * (equilibrium(k, density, u, v) - f[k]) for k in range(9)])

    @lm.law(fluid)
    def observe(i: int, j: int) -> None:
        _, u, v = moments(populations[i, j])
        velocity[i, j] = np.array([u, v]) / LID

    law = lm.sequence(lm.repeat(stream_and_collide, lm.Parameter("steps", np.int32)), observe)
    return Model(law, {populations: lm.allocate(WEIGHTS), velocity: lm.allocate(0)})


def centre_lines(velocity: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells' centres, u along x = 0.5 and v along y = 0.5. The walls lie halfway between fluid and rim."""
    fluid = velocity[1:-1, 1:-1]
    side = len(fluid)
    middle = [(side - 1) // 2, side // 2]
    return (np.arange(side) + 0.5) / side, fluid[middle, :, 0].mean(axis=0), fluid[:, middle, 1].mean(axis=1)


def distance_from_ghia(velocity: np.ndarray) -> float:
    places, *lines = centre_lines(velocity)
    pairs = zip(lines, (GHIA_U, GHIA_V), strict=True)
    return np.abs([np.interp(list(table), places, line) - list(table.values()) for line, table in pairs]).max()


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("cavity", __doc__)
    parser.add_argument("--side", type=at_least(16), default=128, help="cells along a wall")
    parser.add_argument("--crossings", type=at_least(1), default=30, help="how often the lid crosses the cavity")
    options = parser.parse_args(arguments)

    prepared = lm.prepare(*build(options.side), backend=options.backend)
    for steps in in_batches(round(options.crossings * options.side / LID)):
        prepared.run(steps=steps)
    velocity = prepared.numpy("velocity")
    print(f"the largest distance from Ghia's table is {distance_from_ghia(velocity):.4f} of the lid's speed")

    places, *lines = centre_lines(velocity)
    u, v = velocity[1:-1, 1:-1].T
    with picture(options.picture) as (left, right):
        left.imshow(np.hypot(u, v), origin="lower", extent=(0, 1, 0, 1), cmap="magma")
        left.streamplot(places, places, u, v, color="white", linewidth=0.5, arrowsize=0.6)
        left.set(title="Speed and streamlines", xlim=(0, 1), ylim=(0, 1))
        for line, table, label in zip(lines, (GHIA_U, GHIA_V), ("u at x = 0.5", "v at y = 0.5"), strict=True):
            right.plot(places, line, label=label)
            (marks,) = right.plot(list(table), list(table.values()), "k.")
        marks.set_label("Ghia et al.")
        right.set(title="Centre lines", xlabel="y for u, x for v")
        right.legend()


if __name__ == "__main__":
    launch(main)
