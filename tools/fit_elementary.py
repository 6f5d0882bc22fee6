"""Derives the constants of exp, log, sin, cos and tanh. `python tools/fit_elementary.py` rewrites their file.

Each polynomial interpolates at Chebyshev nodes, with the fewest terms that keep its share of the error under 1/8 ulp.
"""

import json
from pathlib import Path

import mpmath as mp

DESTINATION = Path(__file__).parent.parent / "localmath" / "passes" / "elementary" / "constants.json"
PRECISIONS = {"f32": 24, "f64": 53}
TANH_POLYNOMIAL_END = 0.625
WORDS = 21
"""Enough of 2/pi for the largest float64: one word before the point, 1,024 bits, and a window of four words."""


def rounded(number, precision):
    with mp.workprec(precision):
        return float(+number)


def split(number, parts, precision):
    """Floats whose sum is the number, the largest first."""
    pieces = []
    for _ in range(parts):
        pieces.append(rounded(number - mp.fsum(pieces), precision))
    return pieces


def fit(function, interval, weight, precision):
    """Coefficients from the highest power down. `weight` bounds what the polynomial is multiplied by, relatively."""

    def away_from_zero(x):
        return function(x if abs(x) > 2**-100 else mp.mpf(2) ** -100)

    for terms in range(2, 30):
        coefficients, error = mp.chebyfit(away_from_zero, interval, terms, error=True)
        if error * weight < mp.mpf(2) ** -(precision + 3):
            return [rounded(coefficient, precision) for coefficient in coefficients]
    raise ArithmeticError("no polynomial is close enough")


def odd_tail(function):
    """P, where function(x) = x + x^3 P(x^2)."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def constants(precision):
    half_step = mp.ln2 / 2 * 1.001
    ratio_squared = (3 - 2 * mp.sqrt(2)) ** 2 * 1.001
    angle_squared = (mp.pi / 4 * 1.01) ** 2
    tanh_squared = TANH_POLYNOMIAL_END**2
    polynomials = {
        "exp": (lambda r: (mp.expm1(r) - r) / r**2, [-half_step, half_step], half_step**2),
        "log": (lambda z: 2 * odd_tail(mp.atanh)(z), [0, ratio_squared], ratio_squared / 2),
        "sin": (odd_tail(mp.sin), [0, angle_squared], angle_squared),
        "cos": (lambda z: (mp.cos(mp.sqrt(z)) - 1) / z, [0, angle_squared], angle_squared),
        "tanh": (odd_tail(mp.tanh), [0, tanh_squared], tanh_squared),
    }
    return {
        "ln2": split(mp.ln2, 2, precision),
        "half_pi": split(mp.pi / 2, 3, precision),
        **{name: fit(*problem, precision) for name, problem in polynomials.items()},
    }


def derive():
    with mp.workprec(64 * WORDS + 64):
        bits = int(2 / mp.pi * 2 ** (64 * (WORDS - 1)))
    words = [f"{bits >> 64 * k & 2**64 - 1:016x}" for k in reversed(range(WORDS))]
    with mp.workprec(400):
        widths = {name: constants(precision) for name, precision in PRECISIONS.items()}
    return widths | {"tanh_polynomial_end": TANH_POLYNOMIAL_END, "two_over_pi": words}


if __name__ == "__main__":
    DESTINATION.write_text(json.dumps(derive(), indent=1) + "\n")
