"""Monte Carlo transport of light through a turbid slab, against van de Hulst's reflectance and transmittance."""

from collections.abc import Sequence

import numpy as np
from tqdm import trange

import localmath as lm
from examples.gallery.common import Model, at_least, launch, new_parser, picture

THICKNESS, ALBEDO, ANISOTROPY = 2.0, 0.9, 0.75
PUBLISHED = {"reflected": 0.09739, "transmitted": 0.66096}
LAYERS, ANGLES = 40, 20
FAINT, SURVIVAL = 0.1, 0.25


def deflection(chance: float) -> float:
    """The cosine of an angle from Henyey and Greenstein's distribution."""
    g = ANISOTROPY
    return min(max((1 + g * g - ((1 - g * g) / (1 - g + 2 * g * chance)) ** 2) / (2 * g), -1.0), 1.0)


def build(count: int) -> Model:
    """Each execution sends `count` photons straight into the slab, and adds their weights to the tallies."""
    photons, exits = lm.Space(count, name="photons"), lm.Space(ANGLES, name="angles")
    absorbed = lm.Field(lm.Space(LAYERS, name="layers"), np.float64)
    reflected, transmitted = lm.Field(exits, np.float64), lm.Field(exits, np.float64)

    @lm.law(photons)
    def follow(p: int, *, seed: np.uint32) -> None:
        depth, cosine, weight, collisions = 0.0, 1.0, 1.0, 0
        while True:
            flight, polar, azimuth, luck = lm.random.uniform(seed, p, collisions, shape=4)
            depth -= cosine * np.log(1 - flight)
            if not 0 <= depth < THICKNESS:
                break
            absorbed[int(depth * (LAYERS / THICKNESS))] += weight * (1 - ALBEDO)
            weight *= ALBEDO
            if weight < FAINT:  # Russian roulette
                if luck >= SURVIVAL:
                    return
                weight /= SURVIVAL
            turn = deflection(polar)
            across = np.sqrt(max((1 - cosine * cosine) * (1 - turn * turn), 0.0))
            cosine = cosine * turn + across * np.cos(2 * np.pi * azimuth)
            collisions += 1
        angle = min(int(abs(cosine) * ANGLES), ANGLES - 1)
        if depth < 0:
            reflected[angle] += weight
        else:
            transmitted[angle] += weight

    return Model(follow, {tally: lm.allocate(0) for tally in (absorbed, reflected, transmitted)})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("transport", __doc__)
    parser.add_argument("--photons", type=at_least(1), default=500_000, help="in each batch")
    parser.add_argument("--batches", type=at_least(2), default=20, help="each has a seed of its own")
    options = parser.parse_args(arguments)

    prepared, totals = lm.prepare(*build(options.photons), backend=options.backend), [[0.0, 0.0]]
    for batch in trange(options.batches, unit="batch"):
        prepared.run(seed=batch)
        totals.append([prepared.numpy(name).sum() / options.photons for name in PUBLISHED])
    for (name, value), shares in zip(PUBLISHED.items(), np.diff(totals, axis=0).T, strict=True):
        print(f"{name}: {shares.mean():.5f} +- {shares.std(ddof=1) / options.batches**0.5:.5f} (published {value})")

    sent = options.photons * options.batches
    with picture(options.picture) as (left, right):
        density = prepared.numpy("absorbed") / sent * LAYERS / THICKNESS
        left.stairs(density, np.linspace(0, THICKNESS, LAYERS + 1), fill=True)
        left.set(title="Absorbed, per unit of depth", xlabel="optical depth")
        for name in PUBLISHED:
            right.stairs(prepared.numpy(name) / sent, np.linspace(0, 1, ANGLES + 1), label=name, linewidth=2)
        right.set(title="Share that leaves", xlabel="cosine of the angle to the normal", yscale="log")
        right.legend(loc="upper left")


if __name__ == "__main__":
    launch(main)
