"""Random sequential adsorption of dimers, as an ordered fold, against the jammed coverage of a line and of a plane."""

import math
from collections.abc import Sequence

import numpy as np
from tqdm import trange

import localmath as lm
from examples.gallery.common import Model, at_least, launch, new_parser, picture

JAMMED = {"line": 1 - math.exp(-2), "square": 0.906823}  # Flory; Gan and Wang, cond-mat/9710340
EMPTY = -1


def build(shape: tuple[int, ...]) -> Model:
    """Every bond of a periodic lattice is tried once, in the random order that `seed` gives.

    A bond that is blocked stays blocked, so one round jams the lattice. `owner` is the bond that covers each site.
    """
    index = np.arange(math.prod(shape)).reshape(shape)
    pairs = np.stack([np.stack([index, np.roll(index, -1, axis)], axis=-1) for axis in range(len(shape))])
    sites, bonds = lm.Space(index.size, name="sites"), lm.Space(index.size * len(shape), name="bonds")
    ends = lm.FixedRelation(bonds, sites, degree=2)
    arrival, bare, owner = lm.Field(bonds, np.uint64), lm.Field(sites, np.int32), lm.Field(sites, np.int32)

    @lm.law(bonds)
    def shuffle(b: int, *, seed: np.uint32) -> None:
        # The bond's own number in the low word keeps the keys distinct.
        arrival[b] = np.uint64(lm.random.bits(seed, b)[0]) << 32 | np.uint64(b)

    @lm.ordered(bonds, by=arrival, state={owner: bare})
    def adsorb(b: int) -> None:
        if all(holder == EMPTY for holder in owner[ends(b)]):
            owner[ends(b)] = b

    given = {ends: pairs.reshape(-1, 2), bare: EMPTY, arrival: None, owner: None}
    return Model(lm.sequence(shuffle, adsorb), {key: lm.allocate(value) for key, value in given.items()})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("dimers", __doc__)
    parser.add_argument("--side", type=at_least(2), default=512, help="of the square; the line has as many sites")
    parser.add_argument("--trials", type=at_least(2), default=40, help="independent fillings of each lattice")
    options = parser.parse_args(arguments)

    with picture(options.picture) as (left, right):
        for name, shape in {"line": (options.side**2,), "square": (options.side,) * 2}.items():
            prepared, coverages = lm.prepare(*build(shape), backend=options.backend), []
            for trial in trange(options.trials, desc=name, unit="trial"):
                prepared.run(seed=trial)
                owner = prepared.numpy("owner")
                coverages.append(np.mean(owner != EMPTY))
            error = np.std(coverages, ddof=1) / options.trials**0.5
            print(f"{name}: coverage {np.mean(coverages):.6f} +- {error:.6f} (published {JAMMED[name]:.6f})")

            tried = np.linspace(0, 1, 100)
            landed = np.sort(prepared.numpy("arrival")[owner[owner != EMPTY]] / 2.0**64)
            (curve,) = right.plot(tried, np.searchsorted(landed, tried) / owner.size, label=name)
            right.axhline(JAMMED[name], color=curve.get_color(), linestyle=":", label=f"published: {JAMMED[name]:.4f}")
        right.set(title="Coverage", xlabel="share of the bonds tried")
        right.legend()

        for bond in np.unique(owner.reshape(shape)[:28, :28]):
            if bond != EMPTY:
                axis, row, column = np.unravel_index(bond, (2, *shape))
                left.plot([column, column + axis], [row, row + 1 - axis], f"C{2 + 2 * axis}", linewidth=6)
        left.set(title="A corner of the jammed square", xlim=(0.5, 27.5), ylim=(0.5, 27.5), aspect="equal")


if __name__ == "__main__":
    launch(main)
