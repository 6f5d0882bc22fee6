"""Waveform inversion: the gradient of a misfit, through an acoustic wave, recovers a hidden body from its echoes."""

from collections.abc import Sequence

import numpy as np
import scipy.optimize
from tqdm import tqdm

import localmath as lm
from examples.gallery.common import at_least, launch, new_parser, picture

SHOTS, RECEIVERS, SPONGE, BACKGROUND = 6, 24, 8, 0.5


def on_ring(count: int, side: int, turn: float) -> np.ndarray:
    angles = 2 * np.pi * (np.arange(count) + turn) / count
    return np.rint(side / 2 + (side / 2 - SPONGE - 1) * np.stack([np.cos(angles), np.sin(angles)], 1)).astype(int)


def build(side: int) -> tuple[lm.Law, lm.Law]:
    """The law from `speed` to `traces`, and the one that also gives the misfit with `heard`, and its gradient."""
    steps = 3 * side
    ground, waves, one = lm.Space((side, side)), lm.Space((SHOTS, side, side)), lm.Space(1)
    ears, record = lm.Space((SHOTS, RECEIVERS)), lm.Space((steps, SHOTS, RECEIVERS))
    old, now, new, squared = (lm.Field(waves, float, name=name) for name in ("old", "now", "new", "squared"))
    speed, traces = lm.Field(ground, float, name="speed"), lm.Field(record, float, name="traces")
    heard, misfit = lm.Field(record, float, name="heard"), lm.Field(one, float, name="misfit")
    guns, places = on_ring(SHOTS, side, 0.1), on_ring(RECEIVERS, side, 0)

    @lm.law(waves)
    def rest(s: int, i: int, j: int) -> None:
        old[s, i, j] = now[s, i, j] = new[s, i, j] = 0.0
        squared[s, i, j] = speed[i, j] ** 2

    @lm.law(waves[:, 1:-1, 1:-1])
    def propagate(s: int, i: int, j: int) -> None:
        damping = 0.3 * (max(SPONGE - min(i, j, side - 1 - i, side - 1 - j), 0) / SPONGE) ** 2
        bend = now[s, i - 1, j] + now[s, i + 1, j] + now[s, i, j - 1] + now[s, i, j + 1] - 4 * now[s, i, j]
        new[s, i, j] = (2 * now[s, i, j] - (1 - damping) * old[s, i, j] + squared[s, i, j] * bend) / (1 + damping)

    @lm.law(lm.Space(SHOTS))
    def shoot(s: int, *, t: int) -> None:
        phase = ((t - 24) / 7) ** 2
        new[s, guns[s, 0], guns[s, 1]] += (1 - 2 * phase) * np.exp(-phase)  # Ricker's wavelet

    @lm.law(ears)
    def listen(s: int, r: int, *, t: int) -> None:
        traces[t, s, r] += new[s, places[r, 0], places[r, 1]]

    @lm.law(record)
    def compare(t: int, s: int, r: int) -> None:
        misfit[0] += (traces[t, s, r] - heard[t, s, r]) ** 2

    step = lm.sequence(propagate, shoot, listen, lm.rotate(old, now, new))
    survey = lm.sequence(rest, lm.repeat(step, steps, index="t"))
    partners = {speed: lm.Field(ground, float, name="gradient"), misfit: lm.Field(one, float, name="weight")}
    return survey, lm.vjp(lm.sequence(survey, compare), partners)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("inversion", __doc__)
    parser.add_argument("--side", type=at_least(32), default=64, help="cells along each axis")
    parser.add_argument("--iterations", type=at_least(1), default=40, help="of L-BFGS")
    options = parser.parse_args(arguments)
    side = options.side
    survey, descend = (law.using(backend=options.backend) for law in build(side))
    y, x = np.indices((side, side)) / side
    truth = BACKGROUND * (1 + 0.15 * np.exp(-((((x - 0.56) / 0.1) ** 2 + ((y - 0.44) / 0.07) ** 2) ** 2)))
    heard, misfits = np.zeros((3 * side, SHOTS, RECEIVERS)), []
    survey(speed=truth, traces=heard)

    def evaluate(speed: np.ndarray) -> tuple[float, np.ndarray]:
        misfit, gradient = np.zeros(1), np.zeros((side, side))
        fields = {"speed": speed.reshape(side, side), "traces": np.zeros_like(heard), "heard": heard}
        descend(**fields, misfit=misfit, gradient=gradient, weight=np.ones(1))
        misfits.append(misfit[0])
        return misfit[0], gradient.ravel()

    with tqdm(total=options.iterations, unit="iteration") as bar:
        found = scipy.optimize.minimize(
            evaluate,
            np.full(side * side, BACKGROUND),
            jac=True,
            method="L-BFGS-B",
            bounds=scipy.optimize.Bounds(0.4, 0.65),
            callback=lambda _: bar.update(),
            options={"maxiter": options.iterations},
        ).x.reshape(side, side)
    error = np.linalg.norm(found - truth) / np.linalg.norm(BACKGROUND - truth)
    print(f"misfit {min(misfits) / misfits[0]:.2e} of the first; error {error:.3f} of the body")

    with picture(options.picture, 3) as (left, middle, right):
        for axes, title, speed in ((left, "The hidden body", truth), (middle, "Recovered", found)):
            axes.imshow(speed, vmin=0.48, vmax=0.58)
            axes.plot(*on_ring(RECEIVERS, side, 0).T[::-1], "w.")
            axes.plot(*on_ring(SHOTS, side, 0.1).T[::-1], "r*")
            axes.set(title=title)
        right.semilogy(misfits)
        right.set(title="Misfit", xlabel="gradients")


if __name__ == "__main__":
    launch(main)
