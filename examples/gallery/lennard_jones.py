"""Lennard-Jones dynamics in a periodic box, with cell lists and a Verlet list that is rebuilt only when it is stale."""

import itertools
import operator
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import localmath as lm
from examples.gallery.common import BadInput, Model, at_least, in_batches, launch, new_parser, picture

CUTOFF, SKIN, DT, ROOM_PER_ATOM = 3.0, 0.3, 0.004, 256


def read_xyz(path: Path) -> tuple[np.ndarray, tuple[float, ...]]:
    """The first frame's positions and box. The second line holds `cell: a b c` or `Lattice="a 0 0 0 b 0 0 0 c"`."""
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None

    def numbers(line: int, pattern: str, expected: str) -> np.ndarray:
        match = re.search(pattern, lines[line], re.IGNORECASE) if line < len(lines) else None
        try:
            if match and np.isfinite(values := np.array([*filter(None, match.groups())], np.float64)).all():
                return values
        except ValueError:
            pass
        raise BadInput(f"{path}:{line + 1}: expected {expected}")

    three, zeros = r"(\S+)\s+(\S+)\s+(\S+)", r"(?:\s+-?0\.?0*(?:e[-+]?0+)?){3}\s+"
    (count,) = numbers(0, r"^\s*([1-9]\d*)\s*$", "the number of atoms")
    box_pattern = rf'cell:\s*{three}(?:\s+90\.?0*){{0,3}}\s*$|Lattice="\s*(\S+){zeros}(\S+){zeros}(\S+)\s*"'
    box = numbers(1, box_pattern, "a rectangular box, such as `cell: 10 10 10`")
    if box.min() < 2 * CUTOFF:
        raise BadInput(f"{path}:2: the box must be at least twice the cutoff of {CUTOFF} wide")
    atoms = [numbers(2 + k, rf"^\s*\S+\s+{three}", "an atom: its name, x, y and z") for k in range(int(count))]
    return np.array(atoms), tuple(box.tolist())


def crystal(side: int, density: float = 0.8) -> tuple[np.ndarray, tuple[float, ...]]:
    """A face-centred cubic crystal of `side` unit cells along each axis."""
    halves, spacing = np.indices((2 * side,) * 3).reshape(3, -1).T, (4 / density) ** (1 / 3)
    return (halves[halves.sum(axis=1) % 2 == 0] + 0.5) * spacing / 2, (side * spacing,) * 3


def build(positions: np.ndarray, box: tuple[float, ...], temperature: float = 0.0) -> Model:
    """Each execution takes `steps` steps of velocity Verlet. The potential is cut at 3, unshifted and with no tail."""
    shape = tuple(min(max(1, int(width / (CUTOFF + SKIN))), 128) for width in box)
    # With under three cells on an axis, the cells to the left and to the right are the same one.
    nearby = tuple(itertools.product(*((-1, 0, 1) if extent >= 3 else range(extent) for extent in shape)))
    atoms, cells, one = lm.Space(len(positions), name="atoms"), lm.Space(shape, name="cells"), lm.Space(1)
    position, velocity, force, listed_at = (lm.Field(atoms, (np.float64, 3)) for _ in range(4))
    energy, potential, kinetic = lm.Field(atoms, np.float64), lm.Field(one, np.float64), lm.Field(one, np.float64)
    stale, rebuilds = lm.Field(one, np.bool_), lm.Field(one, np.int32)
    residents = lm.Collection(np.int32, atoms.size, groups=cells, provenance=False)
    neighbours = lm.Collection(np.int32, atoms.size * ROOM_PER_ATOM, groups=atoms, provenance=False)

    def separation(i: int, j: int) -> Any:
        apart = position[i] - position[j]
        return apart - np.array(box) * np.rint(apart * (1 / np.array(box)))

    def cell_of(i: int, offset: tuple[int, ...]) -> Any:
        return tuple((int(np.floor(position[i][k] * (shape[k] / box[k]))) + offset[k]) % shape[k] for k in range(3))

    @lm.law(atoms)
    def watch(i: int) -> None:
        moved = position[i] - listed_at[i]
        stale[0] = lm.reduce(moved @ moved > (SKIN / 2) ** 2, op=operator.or_, seed=False)

    @lm.law(atoms, gate=stale)
    def sort_into_cells(i: int) -> None:
        residents.append(i, group=cell_of(i, (0, 0, 0)))
        listed_at[i] = position[i]
        if i == 0:
            rebuilds[0] += 1

    @lm.law(atoms, gate=stale)
    def list_neighbours(i: int) -> None:
        for offset in nearby:
            for j in residents[cell_of(i, offset)]:
                apart = separation(i, j)
                if j != i and apart @ apart < (CUTOFF + SKIN) ** 2:
                    neighbours.append(j, group=i)

    @lm.law(atoms)
    def interact(i: int) -> None:
        force[i], energy[i] = 0, 0
        for j in neighbours[i]:
            apart = separation(i, j)
            if apart @ apart < CUTOFF**2:
                inverse = 1 / (apart @ apart)
                sixth = inverse * inverse * inverse
                force[i] += 24 * inverse * sixth * (2 * sixth - 1) * apart
                energy[i] += 2 * sixth * (sixth - 1)
        assert np.isfinite(energy[i]), "two atoms are in one place"

    @lm.law(atoms)
    def kick(i: int) -> None:
        velocity[i] += DT / 2 * force[i]

    @lm.law(atoms)
    def drift(i: int) -> None:
        position[i] += DT * velocity[i]

    @lm.law(atoms)
    def add_up(i: int) -> None:
        potential[0] = lm.reduce(energy[i], seed=0, order="tree")
        kinetic[0] = lm.reduce(velocity[i] @ velocity[i] / 2, seed=0, order="tree")

    forces = lm.sequence(watch, sort_into_cells, list_neighbours, interact)
    law = lm.sequence(
        forces, lm.repeat(lm.sequence(kick, drift, forces, kick), lm.Parameter("steps", np.int32)), add_up
    )
    speeds = np.random.default_rng(0).normal(0, temperature**0.5, positions.shape)
    given = {position: positions, velocity: speeds - speeds.mean(axis=0), listed_at: np.inf, rebuilds: 0}
    computed = (force, energy, potential, kinetic, stale, residents, neighbours)
    return Model(law, {key: lm.allocate(value) for key, value in (given | dict.fromkeys(computed)).items()})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("lennard_jones", __doc__)
    parser.add_argument("file", nargs="?", type=Path, metavar="XYZ", help="a configuration, instead of a crystal")
    parser.add_argument("--temperature", type=at_least(0, float), default=2.0, help="that of the first velocities")
    parser.add_argument("--steps", type=at_least(0), default=1000, help=f"steps of {DT}")
    options = parser.parse_args(arguments)

    positions, box = read_xyz(options.file) if options.file else crystal(7)
    prepared = lm.prepare(*build(positions, box, options.temperature), backend=options.backend)
    history, done = [], 0
    for steps in itertools.chain([0], in_batches(options.steps, batches=100)):
        prepared.run(steps=steps)
        done += steps
        history.append((done * DT, prepared.numpy("potential")[0], prepared.numpy("kinetic")[0]))
    time, potential, kinetic = np.transpose(history)
    print(f"{len(positions)} atoms start with the potential energy {potential[0]:.8g}")
    print(f"the total energy varies by {np.ptp(potential + kinetic) / len(positions):.2g} an atom")
    print(f"the Verlet list was built {prepared.numpy('rebuilds')[0]} times in {done} steps")

    places = prepared.numpy("position") % box
    order = places[:, 2].argsort()
    with picture(options.picture) as (left, right):
        left.scatter(*places[order, :2].T, c=places[order, 2], s=(170 / max(box[:2])) ** 2, edgecolors="k", lw=0.4)
        left.set(title="Atoms, coloured by depth", aspect="equal")
        for label, values in {"kinetic": kinetic, "total": potential + kinetic, "potential": potential}.items():
            right.plot(time, values / len(positions), label=label)
        right.set(title="Energy of an atom", xlabel="time")
        right.legend()


if __name__ == "__main__":
    launch(main)
