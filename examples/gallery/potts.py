"""Cell sorting in the cellular Potts model, in parallel, and its Ising limit against Onsager's magnetisation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import localmath as lm
from examples.gallery.common import Model, at_least, in_batches, launch, new_parser, picture

SIDES = ((1, 0), (0, 1), (-1, 0), (0, -1))
CORNERS = ((1, 1), (-1, 1), (-1, -1), (1, -1))
MEDIUM, DARK, LIGHT = range(3)
NOTHING = -1


@dataclass(frozen=True)
class Energy:
    """`contact[a][b]` for each pair of neighbours in different cells, and `stiffness[a] * (area - target) ** 2`."""

    neighbours: tuple[tuple[int, int], ...]
    contact: tuple[tuple[int, ...], ...]
    stiffness: tuple[int, ...]
    target: int
    nucleates: bool  # a site may take any other label, and not only a neighbour's


SORTING = Energy(SIDES + CORNERS, ((0, 16, 16), (16, 2, 11), (16, 11, 14)), (0, 1, 1), 36, nucleates=False)
ISING = Energy(SIDES, ((0, 2), (2, 0)), (0, 0), 0, nucleates=True)


def build(labels: np.ndarray, kinds: np.ndarray, energy: Energy, seed: int = 0) -> Model:
    """Each execution takes `rounds` rounds at `temperature`. A round tries one site of each 2 by 2 block.

    Those sites are never neighbours, and Resolve gives each cell to one move, so all changes of energy are exact.
    """
    side, cells = len(labels), lm.Space(len(kinds), name="cells")
    sites, blocks, one = lm.Space((side, side), name="sites"), lm.Space((side // 2,) * 2, name="blocks"), lm.Space(1)
    label, proposal, clock = lm.Field(sites, np.int32), lm.Field(blocks, np.int32), lm.Field(one, np.uint32)
    kind, area, winner = (lm.Field(cells, np.int32) for _ in range(3))

    def site_of(a: int, b: int) -> Any:
        corner = lm.random.bits(seed, 0, 0, clock[0], 1)[0]
        return 2 * a + int(corner & 1), 2 * b + int(corner >> 1 & 1)

    def contact(cell: int, around: list[int]) -> int:
        return sum(energy.contact[kind[cell]][kind[other]] if other != cell else 0 for other in around)

    def strain(cell: int, growth: int) -> int:
        return energy.stiffness[kind[cell]] * (2 * growth * (area[cell] - energy.target) + 1)

    @lm.law(blocks)
    def propose(a: int, b: int, *, temperature: np.float32) -> None:
        x, y = site_of(a, b)
        choice, chance, priority = lm.random.uniform(seed, a, b, clock[0], dtype=np.float32, shape=3)
        old, around = label[x, y], [label[(x + dx) % side, (y + dy) % side] for dx, dy in energy.neighbours]
        if energy.nucleates:
            new = (old + 1 + int(choice * (cells.size - 1))) % cells.size
        else:
            new = around[int(choice * len(around))]
        proposal[a, b] = NOTHING
        if new != old:
            cost = contact(new, around) - contact(old, around) + strain(new, 1) + strain(old, -1)
            if chance < np.exp(np.float32(-cost) / temperature):
                proposal[a, b] = new
                for cell in (old, new):
                    if energy.stiffness[kind[cell]]:
                        winner[cell] = lm.resolve(score=priority, payload=a * side + b, onempty=NOTHING)

    @lm.law(blocks)
    def commit(a: int, b: int) -> None:
        x, y = site_of(a, b)
        old, new = label[x, y], proposal[a, b]
        if new != NOTHING and all(not energy.stiffness[kind[c]] or winner[c] == a * side + b for c in (old, new)):
            label[x, y] = new
            area[old] -= 1
            area[new] += 1

    @lm.law(one)
    def tick(i: int) -> None:
        clock[i] += 1

    law = lm.repeat(lm.sequence(propose, commit, tick), lm.Parameter("rounds", np.int32))
    areas = np.bincount(labels.ravel(), minlength=cells.size)
    given = {label: labels, kind: kinds, area: areas, clock: 0, proposal: NOTHING, winner: NOTHING}
    return Model(law, {key: lm.allocate(value) for key, value in given.items()})


def aggregate(side: int) -> tuple[np.ndarray, np.ndarray]:
    """A disc of square cells of two kinds, mixed at random. Cell 0 is the medium around them."""
    row, column = np.indices((side, side)) // 6
    inside = np.hypot(6 * row + 3 - side / 2, 6 * column + 3 - side / 2) < 0.42 * side
    _, labels = np.unique(np.where(inside, row * side + column, -1), return_inverse=True)
    return labels, np.array([MEDIUM, *np.random.default_rng(0).integers(DARK, LIGHT + 1, labels.max())])


def contacts(kinds: np.ndarray, first: int, second: int) -> int:
    """The length of the border between two kinds, in a picture of kinds."""
    return sum(((kinds == first) & (np.roll(kinds, step, (0, 1)) == second)).sum() for step in SIDES)


def onsager(temperature: Any) -> Any:
    return np.maximum(0, 1 - np.sinh(2 / temperature) ** -4) ** (1 / 8)


def magnetisation(prepared: lm.Prepared, temperature: float, samples: int) -> float:
    """The mean after a fifth as many samples have been dropped, 10 sweeps apart."""
    values = []
    for _ in range(samples + samples // 5):
        prepared.run(rounds=40, temperature=temperature)
        down, up = prepared.numpy("area")
        values.append(abs(up - down) / (up + down))
    return np.mean(values[-samples:])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("potts", __doc__)
    parser.add_argument("--blocks", type=at_least(12), default=64, help="half the lattice's side")
    parser.add_argument("--sweeps", type=at_least(1), default=5000, help="tries for each site while the cells sort")
    parser.add_argument("--samples", type=at_least(1), default=100, help="samples at each of the Ising temperatures")
    options = parser.parse_args(arguments)

    first, kinds = aggregate(2 * options.blocks)
    prepared = lm.prepare(*build(first, kinds, SORTING), backend=options.backend)
    for sweeps in in_batches(options.sweeps, unit="sweep"):
        prepared.run(rounds=4 * sweeps, temperature=10)
    last = prepared.numpy("label")
    for name, other in {"light cells": LIGHT, "the medium": MEDIUM}.items():
        before, after = (contacts(kinds[labels], DARK, other) for labels in (first, last))
        print(f"the dark cells' border with {name} goes from {before} to {after}")

    spins = lm.prepare(*build(np.zeros_like(first), np.arange(2), ISING), backend=options.backend)
    measured = {heat: magnetisation(spins, heat, options.samples) for heat in (1.7, 2.0, 2.1, 2.2)}
    print(f"magnetisation at T = 2: {measured[2.0]:.6f} (Onsager {onsager(2.0):.6f})")

    with picture(options.picture, panels=3) as (*views, right):
        for axes, labels, title in zip(views, (first, last), ("Mixed", f"After {options.sweeps} sweeps"), strict=True):
            fine = labels.repeat(2, axis=0).repeat(2, axis=1)
            border = (fine != np.roll(fine, 1, 0)) | (fine != np.roll(fine, 1, 1))
            axes.imshow(
                np.array([(255, 255, 255), (50, 90, 170), (250, 200, 90), (30, 30, 30)])[kinds[fine] | 3 * border]
            )
            axes.set(title=title, xticks=[], yticks=[])
        temperatures = np.linspace(1.5, 2.35, 800)
        right.plot(temperatures, onsager(temperatures), "k", label="Onsager")
        right.plot(list(measured), list(measured.values()), "o", label="measured")
        right.set(title="Ising magnetisation", xlabel="temperature")
        right.legend()


if __name__ == "__main__":
    launch(main)
