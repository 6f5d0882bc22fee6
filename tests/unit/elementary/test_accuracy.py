"""The definitions of the elementary functions, evaluated by the interpreter, against mpmath."""

import json
import math

import mpmath
import numpy as np
import pytest

from localmath.backends.reference.evaluation import Evaluator
from localmath.dialects.scalars import value_type
from localmath.passes.elementary import definition
from tools import fit_elementary, measure_ulps

FUNCTIONS = ["exp", "log", "sin", "cos", "tanh"]
widths = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def evaluate(name, values):
    function = Evaluator().function(definition(f"math.{name}", value_type(values.dtype)).body.block)
    return np.array([function(x)[0] for x in values.tolist()], values.dtype)


@widths
@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_two_ulps_over_the_whole_range(name, dtype):
    values = measure_ulps.arguments(name, dtype, 1500)
    assert measure_ulps.worst_error(name, values, evaluate(name, values))[0] < 2


@pytest.mark.parametrize("name", ["sin", "cos"])
@pytest.mark.parametrize(
    "angle", [np.float64(6381956970095103 * 2.0**797), np.float64(45.553093477052), np.float32(16367173 * 2.0**72)]
)
def test_angles_nearest_to_a_quarter_turn(name, angle):
    values = np.array([angle, -angle, 2 * angle])
    assert measure_ulps.worst_error(name, values, evaluate(name, values))[0] < 1


@widths
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("exp", [1.0, 1.0, math.inf, 0.0]),
        ("log", [-math.inf, -math.inf, math.inf, math.nan]),
        ("sin", [0.0, -0.0, math.nan, math.nan]),
        ("cos", [1.0, 1.0, math.nan, math.nan]),
        ("tanh", [0.0, -0.0, 1.0, -1.0]),
    ],
)
def test_zeros_infinities_and_nan(name, expected, dtype):
    results = evaluate(name, np.array([0.0, -0.0, math.inf, -math.inf, math.nan], dtype))
    assert repr(results.tolist()) == repr([*expected, math.nan])


@widths
def test_the_ends_of_the_range(dtype):
    info = np.finfo(dtype)
    tiny = info.smallest_subnormal
    edge = dtype(float(mpmath.log(float(info.max))))
    below, above = evaluate("exp", np.array([np.nextafter(edge, 0), np.nextafter(edge, math.inf)], dtype))
    assert np.isfinite(below) and above == math.inf
    assert evaluate("exp", np.array([np.log(tiny), np.log(tiny) - 1, -info.max], dtype)).tolist() == [tiny, 0, 0]
    assert repr(evaluate("log", np.array([1, -tiny], dtype)).tolist()) == "[0.0, nan]"
    assert evaluate("sin", np.array([tiny]))[0] == evaluate("tanh", np.array([tiny]))[0] == tiny


def test_the_constants_are_what_the_script_derives():
    assert json.loads(fit_elementary.DESTINATION.read_text()) == fit_elementary.derive()
