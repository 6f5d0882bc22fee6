import numpy as np
import pytest

import localmath as lm
from localmath.dialects.text import from_text, new_context, to_text
from localmath.passes.elementary import ExpandMath
from tools import measure_ulps
from tools.fuzz.comparison import difference

LOAD, SINE = "%x = memref.load %u[%i] : memref<8xf32>", "%y = math.sin %x : f32"
STORE = "memref.store %y, %u[%i] : memref<8xf32>"


def expanded(*body, attributes="{plan.independent = true}"):
    lines = "\n".join(body)
    module = from_text(f"""
        func.func @kernel(%u: memref<8xf32>, %c: i1, %z: f32, %begin: index, %end: index, %step: index) {{
          scf.for %i = %begin to %end step %step {{
            {lines}
          }} {attributes}
          func.return
        }}""")
    ExpandMath().apply(new_context(), module)
    module.verify()
    return to_text(module)


def test_each_helper_is_added_once():
    text = expanded(LOAD, "%e = math.exp %x : f32", "%t = math.tan %e : f32", "%y = math.exp %t : f32", STORE)
    assert (text.count("func.func private"), text.count("func.call @lm_exp_f32")) == (1, 2)
    assert "math.exp" not in text and "math.tan" in text


@pytest.mark.parametrize(
    "body",
    [
        (LOAD, SINE, STORE),
        ("scf.if %c {", LOAD, SINE, STORE, "}"),
        (
            "%y = scf.if %c -> (f32) {",
            LOAD,
            "%s = math.sin %x : f32 scf.yield %s : f32",
            "} else { scf.yield %z : f32 }",
            STORE,
        ),
    ],
)
def test_a_probe_chooses_between_two_versions_of_a_loop(body):
    _, probe, quick, general = expanded(*body).split("scf.for")
    assert "@lm_is_huge_angle_f32" in probe and ", %u[" not in probe
    assert "@lm_moderate_sin_f32" in quick and "@lm_sin_f32" in general


@pytest.mark.parametrize(
    ("body", "options"),
    [
        ((LOAD, SINE, STORE), {"attributes": ""}),
        ((STORE.replace("%y", "%z"), LOAD, SINE, STORE), {}),
        ((LOAD, "%s = math.cos %x : f32", "%y = math.sin %s : f32", STORE), {}),
    ],
    ids=["dependent rounds", "an angle that the loop stores", "an angle from another"],
)
def test_a_loop_whose_angles_cannot_be_known_early_is_kept(body, options):
    text = expanded(*body, **options)
    assert text.count("scf.for") == 1 and "moderate" not in text


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_backend_has_the_same_bits(prepare, dtype):
    wild = np.append(measure_ulps.arguments("sin", dtype, 600), np.array([np.nan, np.inf, -np.inf, 0.0, -0.0], dtype))
    items = lm.Space(len(wild))
    x, outputs = lm.Field(items, dtype), tuple(lm.Field(items, dtype) for _ in range(5))

    @lm.law(items)
    def each(i):
        for out, function in zip(outputs, (np.exp, np.log, np.sin, np.cos, np.tanh)):  # noqa: B905
            out[i] = function(x[i])

    prepared = prepare(each, {x: 0} | dict.fromkeys(outputs))
    for values in (wild, np.where(abs(wild) > 1000, 1, wild)):
        prepared.set(x, values)
        prepared.run()
        for out, name in zip(outputs, measure_ulps.SHARED, strict=True):
            assert difference(measure_ulps.defined(name, values), prepared.numpy(out)) is None, name
