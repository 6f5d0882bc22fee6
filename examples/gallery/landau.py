"""Landau damping of a plasma wave at k = 0.5, by particles in cells, against the rate of linear theory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import localmath as lm
from examples.gallery.common import Model, at_least, in_batches, launch, new_parser, picture

WAVENUMBER, RIPPLE, DT, STEPS = 0.5, 0.001, 0.05, 600
FREQUENCY, RATE = 1.415662, -0.153359
LENGTH = 2 * np.pi / WAVENUMBER


def build(cells: int, beams: int) -> Model:
    """Electrons over fixed ions. Each execution takes `steps` leapfrog steps.

    The start is quiet: particles lie on a lattice in phase space, and their charges carry the Maxwellian and ripple.
    """
    places, speeds = np.meshgrid((np.arange(4 * cells) + 0.5) * LENGTH / (4 * cells), np.linspace(-6, 6, beams))
    charges = np.exp(-(speeds**2) / 2) * (1 + RIPPLE * np.cos(WAVENUMBER * places))
    grid, particles, width = lm.Space(cells, name="grid"), lm.Space(places.size, name="particles"), LENGTH / cells
    position, velocity, charge = (lm.Field(particles, np.float64) for _ in range(3))
    density, electric = lm.Field(grid, np.float64), lm.Field(grid, np.float64)

    def cloud(p: int) -> Any:
        """The two nodes beside a particle, each with its share."""
        left = np.floor(position[p] / width)
        share = position[p] / width - left
        return (int(left) % cells, 1 - share), ((int(left) + 1) % cells, share)

    @lm.law(particles)
    def deposit(p: int) -> None:
        for node, share in cloud(p):
            density[node] = lm.reduce(share * charge[p], seed=0)

    @lm.law(lm.periodic(grid))
    def solve(i: int) -> None:
        # Gauss's law: the field of a sheet of charge is a sawtooth, and that of the uniform ions is zero.
        electric[i] = width * sum((k / cells - 0.5) * density[i - k] for k in range(1, cells))

    @lm.law(particles)
    def push(p: int) -> None:
        velocity[p] -= DT * sum(share * electric[node] for node, share in cloud(p))
        position[p] += DT * velocity[p]

    law = lm.repeat(lm.sequence(deposit, solve, push), lm.Parameter("steps", np.int32))
    given = {position: places, velocity: speeds, charge: charges * cells / charges.sum()}
    bindings = {field: lm.allocate(values.ravel()) for field, values in given.items()}
    return Model(law, bindings | {density: lm.allocate(0), electric: lm.allocate(0)})


def fit(wave: np.ndarray) -> tuple[float, float]:
    """The frequency and the rate, by Prony's method, once the faster modes have died at time 6.

    Samples of a damped cosine, one unit of time apart, obey next = 2 exp(rate) cos(frequency) now - exp(2 rate) last.
    """
    lag = round(1 / DT)
    last, now, following = wave[6 * lag : -2 * lag], wave[7 * lag : -lag], wave[8 * lag :]
    first, second = np.linalg.lstsq(np.column_stack([now, -last]), following)[0]
    return np.arccos(first / (2 * second**0.5)), np.log(second) / 2


def main(arguments: Sequence[str] | None = None) -> None:
    parser = new_parser("landau", __doc__)
    parser.add_argument("--cells", type=at_least(64), default=256, help="cells in one wavelength")
    parser.add_argument("--beams", type=at_least(128), default=256, help="distinct velocities at the start")
    options = parser.parse_args(arguments)

    prepared, fields = lm.prepare(*build(options.cells, options.beams), backend=options.backend), []
    for steps in in_batches(STEPS, batches=STEPS):
        prepared.run(steps=steps)
        fields.append(prepared.numpy("electric"))
    time, wave = DT * np.arange(STEPS), np.fft.rfft(fields)[:, 1].imag * 2 / options.cells
    frequency, rate = fit(wave)
    print(f"frequency {frequency:.6f} (theory {FREQUENCY}), rate {rate:.6f} (theory {RATE})")

    with picture(options.picture) as (left, right):
        left.imshow(
            fields[: STEPS // 2], cmap="RdBu_r", origin="lower", aspect="auto", extent=(0, LENGTH, 0, time[-1] / 2)
        )
        left.set(title="Electric field", xlabel="x", ylabel="time")
        right.semilogy(time, abs(wave), label=f"measured: {rate:.4f}")
        theory = np.exp(RATE * time)
        right.semilogy(time, theory * abs(wave / theory)[time > 6].max(), "k--", label=f"theory: {RATE:.4f}")
        right.set(title="Amplitude and its rate", xlabel="time", ylim=(1e-6, None))
        right.legend()


if __name__ == "__main__":
    launch(main)
