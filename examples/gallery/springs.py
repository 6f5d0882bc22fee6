"""A notched sheet of springs is pulled until it tears. The springs are a packed relation that the host edits."""

import operator
from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection
from tqdm import tqdm

import localmath as lm
from examples.gallery.common import BadInput, Model, at_least, launch, new_parser, picture

ROW = 3**0.5 / 2
STIFFNESS = 3 * 3**0.5 / 4  # stress over strain for unit springs on a triangular lattice that cannot narrow
STRENGTH, DT, TOLERANCE = 0.01, 0.6, 1e-6


class Sheet:
    """A triangular lattice of `side` by `side` nodes, periodic along its rows, and gripped by the first and last."""

    def __init__(self, side: int) -> None:
        row, column = np.indices((side, side)).reshape(2, -1)
        self.side, self.points = side, np.column_stack([column + row % 2 / 2, row * ROW])
        targets = ((row, column + 1), (row + 1, column + row % 2), (row + 1, column + row % 2 - 1))
        pairs = np.concatenate([np.column_stack([row * side + column, r * side + c % side]) for r, c in targets])
        exists = pairs[:, 1] < side * side
        self.pairs, self.axes = pairs[exists], np.repeat([(1, 0), (0.5, ROW), (-0.5, ROW)], side * side, axis=0)[exists]
        self.intact, self.generation = np.ones(len(self.pairs), np.bool_), np.zeros(1, np.uint64)

    def cut(self, springs: np.ndarray) -> None:
        self.intact[springs] = False
        self.generation[0] += 1

    def notch(self, length: float) -> None:
        x, y = self.points[self.pairs[:, 0]].T
        self.cut((abs(x - self.side / 2) < length / 2) & (y == self.side // 2 * ROW) & (self.axes[:, 1] > 0))


def build(sheet: Sheet) -> Model:
    """Each execution moves the top row to `strain`, lets the sheet come to rest, and finds the most loaded spring."""
    side, height, damping = sheet.side, (sheet.side - 1) * ROW, 1 - 2 / sheet.side
    nodes, springs, one = lm.Space(side * side, name="nodes"), lm.Space(len(sheet.pairs), name="springs"), lm.Space(1)
    ends = lm.PackedRelation(springs, nodes, degree=2)
    shift, velocity, force = (lm.Field(nodes, (np.float64, 2)) for _ in range(3))
    axis, strength, tension = lm.Field(springs, (np.float64, 2)), *(lm.Field(springs, np.float64) for _ in range(2))
    at_rest, stress, weakest = lm.Field(one, np.bool_), lm.Field(one, np.float64), lm.Field(one, np.int32)

    @lm.law(nodes)
    def grip(n: int, *, strain: np.float64) -> None:
        if n >= side * (side - 1):
            shift[n][1] = strain * height

    @lm.law(springs)
    def pull(s: int) -> None:
        first, second = lm.samples(shift[ends(s)])  # a broken spring has no ends: it reads zeros and writes nothing
        stretch = (second.value - first.value) @ axis[s]
        tension[s] = stretch
        force[ends(s)] = lm.reduce((stretch * axis[s], -stretch * axis[s]), seed=0)

    @lm.law(nodes)
    def move(n: int, *, strain: np.float64) -> None:
        if side <= n < side * (side - 1):
            velocity[n] = damping * velocity[n] + DT * force[n]
            shift[n] += DT * velocity[n]
            calm = force[n] @ force[n] + velocity[n] @ velocity[n] <= (TOLERANCE * strain) ** 2
            at_rest[0] = lm.reduce(calm, op=operator.and_, seed=True)

    @lm.law(nodes)
    def weigh(n: int) -> None:
        if n < side:
            stress[0] = lm.reduce(force[n][1] / side, seed=0)

    @lm.law(springs)
    def find_weakest(s: int) -> None:
        weakest[0] = lm.resolve(score=tension[s] / strength[s], payload=s, sense="max")

    law = lm.sequence(grip, lm.repeat(lm.sequence(pull, move), 1000 * side, until=at_rest), weigh, find_weakest)
    tables = {
        "endpoints": sheet.pairs,
        "active": sheet.intact,
        "offsets": np.array([0]),
        "counts": np.array([springs.size]),
    }
    given = {axis: sheet.axes, strength: STRENGTH * np.random.default_rng(0).uniform(0.5, 1.5, springs.size)}
    given |= dict.fromkeys((shift, velocity, force, tension, at_rest, stress, weakest), 0)
    bindings = {key: lm.allocate(value) for key, value in given.items()}
    return Model(law, bindings | {ends: lm.MutableRelationStorage(tables, sheet.generation)})


def tear(sheet: Sheet, prepared: lm.Prepared) -> list[tuple[float, float]]:
    """Break the most loaded spring until the sheet carries nothing. Gives the strain and the stress at each break.

    The springs are linear, so one solution at any strain scales to the strain at which that spring gives way.
    """
    strength, curve = prepared.numpy("strength"), []
    with tqdm(unit="spring") as bar:
        while True:
            prepared.run(strain=STRENGTH)
            if not prepared.numpy("at_rest")[0]:
                raise BadInput("the sheet does not come to rest")
            (stress,), (weakest,) = prepared.numpy("stress"), prepared.numpy("weakest")
            if stress < 0.01 * STRENGTH:
                return curve
            scale = strength[weakest] / prepared.numpy("tension")[weakest]
            curve.append((scale * STRENGTH, scale * stress))
            sheet.cut(weakest)
            bar.update()


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("springs", __doc__)
    parser.add_argument("--side", type=at_least(6), default=48, help="nodes along each edge")
    options = parser.parse_args(arguments)

    sheet = Sheet(options.side)
    prepared = lm.prepare(*build(sheet), backend=options.backend)
    prepared.run(strain=STRENGTH)
    print(f"the whole sheet's stiffness is {prepared.numpy('stress')[0] / STRENGTH:.6f} (analytic {STIFFNESS:.6f})")
    sheet.notch(options.side / 6)
    strain, stress = np.transpose(tear(sheet, prepared))
    print(f"the notched sheet tears after {len(stress)} breaks, and bears a stress of {stress.max():.5f} at most")

    places = sheet.points + prepared.numpy("shift") * 0.08 / STRENGTH
    lines = places[sheet.pairs[sheet.intact]]
    with picture(options.picture) as (left, right):
        left.add_collection(LineCollection(lines[np.ptp(lines[..., 0], axis=1) < options.side / 2], linewidth=0.6))
        left.autoscale()
        left.set(title="When it bears no more load", aspect="equal")
        right.plot([0, *strain], [0, *stress], ".-", linewidth=0.6, label="at each break")
        right.axline((0, 0), slope=STIFFNESS, color="k", linestyle="--", label="whole sheet")
        right.set(title="Stress", xlabel="strain", xlim=(0, 1.5 * np.median(strain)), ylim=(0, None))
        right.locator_params(nbins=4)
        right.legend(loc="upper left")


if __name__ == "__main__":
    launch(main)
