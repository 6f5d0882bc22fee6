import math
from pathlib import Path

import numpy as np
import pytest
import sympy

from examples.finite_differences import Scheme, equation, stencil, taylor_green_error

t, x, y, speed = sympy.symbols("t x y speed")
u, other = sympy.Function("u")(t, x), sympy.Function("other")(t, x)


@pytest.mark.long
def test_the_taylor_green_vortex_converges_at_order_two():
    assert math.log2(taylor_green_error(16, 2) / taylor_green_error(32, 2)) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize("accuracy", [4, 6])
def test_a_dispersive_wave_converges_at_the_order_asked_for(accuracy):
    errors = []
    for side in (16, 32):
        scheme = Scheme([equation(u.diff(t), -speed * u.diff(x) - u.diff(x, 3))], [side], accuracy)
        prepared = scheme.prepare({u: sympy.sin(x)})
        prepared.run(steps=500, dt=0.001, speed=3)
        errors.append(np.abs(prepared.numpy("u") - scheme.sample(sympy.sin(x - 2 * t), 0.5)).max())
    assert math.log2(errors[0] / errors[1]) == pytest.approx(accuracy, abs=0.1)


def test_time_converges_at_order_four(backend):
    scheme = Scheme([equation(u.diff(t), u * sympy.cos(t + x))], [3])
    exact = sympy.exp(sympy.sin(t + x))
    prepared, errors = scheme.prepare({u: exact}, backend=backend), []
    for steps in (10, 20):
        prepared.set("u", scheme.sample(exact))
        prepared.set("clock", 0)
        prepared.run(steps=steps, dt=1 / steps)
        errors.append(np.abs(prepared.numpy("u") - scheme.sample(exact, 1)).max())
    assert math.log2(errors[0] / errors[1]) == pytest.approx(4, abs=0.2)


def test_a_mixed_derivative_is_a_product_of_differences():
    weight = 4 * 8 / (4 * np.pi) ** 2
    assert stencil([1, 1], 2, [4, 8]) == pytest.approx({(a, b): a * b * weight for a in (-1, 1) for b in (-1, 1)})


def test_a_failure_at_run_time_points_at_its_equation(fails):
    calm = equation(other.diff(t), 1)
    explosive = equation(u.diff(t), u**2)
    prepared = Scheme([calm, explosive], [2]).prepare({u: 1, other: 0}, backend="reference")
    with fails("assertion", "u is no longer finite") as caught:
        prepared.run(steps=10, dt=5)
    assert "explosive = " in Path(caught.value.origin.file).read_text().splitlines()[caught.value.origin.line - 1]


@pytest.mark.parametrize(
    ("sides", "message"),
    [
        ([(u.diff(t, 2), u)], "not a first derivative in time"),
        ([(u.diff(t), u), (u.diff(t), 1)], "two equations"),
        ([(u.diff(t), other)], "has no equation"),
        ([(u.diff(t), u.diff(t, x))], "not an unknown's derivative in space"),
        ([(u.diff(t), sympy.Symbol("dt"))], "the name dt is taken"),
        ([(sympy.Function("w")(t, x, y).diff(t), 0)], "does not fit the grid"),
    ],
)
def test_an_equation_that_cannot_be_compiled_is_refused_at_its_line(fails, sides, message):
    with fails("type", message) as caught:
        Scheme([equation(*pair) for pair in sides], [8])
    assert caught.value.origin.file == __file__
