"""Complex numbers, against NumPy and Python."""

import cmath
import pickle
import warnings
from typing import NamedTuple

import numpy as np
import pytest
from unit.frontend.oracle import staged_results

import localmath as lm

f32, f64, c64, c128 = np.float32, np.float64, np.complex64, np.complex128
ALL = ["reference", "cpu", "cuda-emulated"]
Z = np.array([3 + 4j, -2j, -1.5 + 0.25j, 0.6 + 0.8j, -4, 1e-3 - 7j, 0.5 + 0.5j, 30 - 1j])
W, X, N = np.roll(Z, 3).astype(c64), np.linspace(-2, 3, 8, dtype=f32), np.array([0, 1, 2, 3, -1, -3, 7, 5], np.int32)
TABLE = np.exp(1j * np.arange(300.0))


def compare(function, columns, backend, ulps=0):
    """Each result has the type that it has in Python, and its value to within some last places."""
    with warnings.catch_warnings(action="ignore"):
        rows = [function(*row) for row in zip(*columns, strict=True)]
    wanted = [np.array(column) for column in zip(*rows, strict=True)]
    dtype = np.dtype([("", want.dtype, want.shape[1:]) for want in wanted])

    def typed(*arguments):
        results = function(*arguments)
        for k, (result, want) in enumerate(zip(results, wanted, strict=True)):
            assert np.asarray(result).dtype == want.dtype, f"the type of result {k}"
        return results

    got = staged_results(typed, columns, dtype, backend)
    for k, (name, want) in enumerate(zip(dtype.names, wanted, strict=True)):
        tolerance = ulps * np.finfo(want.dtype).eps if want.dtype.kind in "fc" else 0
        np.testing.assert_allclose(got[name], want, rtol=tolerance, err_msg=f"result {k}")


def exact(z, w, x, n):
    orbit = 0j
    for _ in range(40):
        orbit = orbit * 0.5 + w
        if orbit.real > 4:
            break
    own = np.zeros(20, c64)
    own[n + 3] = w
    own[2:4] += (1j, x)
    parts = z.real, w.imag, x.imag, np.real(w), w.conjugate(), np.conj(z), complex(x, n), c64(x, 2), c128(w)
    sums = z + w, w - 1, x - 1j, n * 1j, -w, w / x, z / w, 2 / z, complex(z) / complex(w), complex(z) * complex(w)
    tests = z == w, w != w, z == -4, bool(z.real * 1j), np.isfinite(z), z in (-4, -2j)
    chosen = w if x > 0 else c64(2), (z, 1j, z)[n % 3] + z, np.where(n > 1, w, 1), TABLE[n * 9 + 30]
    return *parts, *sums, *tests, *chosen, orbit, own, own[n + 4], own.imag.sum()


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_arithmetic_has_pythons_bits_and_types(backend):
    compare(exact, [Z, W, X, N], backend)


def rounded(z, w, x, n):
    plain = np.exp, np.log, np.log10, np.sqrt, np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh, np.sign, np.angle, abs
    powers = z**2, w**3, z**-2, z**n, z**0, w**0.5, z ** (w / 8), 2**w, np.square(w), np.reciprocal(z)
    standard = cmath.exp(1j * x), cmath.sqrt(n), cmath.phase(z), cmath.rect(2, x), cmath.log(z, 3), cmath.polar(z)[0]
    v, m = np.array([z, w, 1]), np.array([[z, 1j], [x, 2 - w]])
    arrays = v.sum(), v.mean(), v.var(), np.vdot(v, v[::-1]), np.linalg.norm(v), m @ m.conj().T, np.linalg.inv(m)
    others = np.angle(x, deg=True), np.isclose(z, z + 1e-9j), abs(v), np.linalg.det(m)
    return *[f(y) for f in plain for y in (z, w)], *powers, *standard, *arrays, *others


def test_functions_are_close_to_numpys():
    compare(rounded, [Z, W, X, N], "reference", ulps=24)


def test_special_values():
    ends = [0.0, -0.0, 5e-324, -1.0, 1.7e308, np.inf, -np.inf, np.nan]
    z = np.array([complex(re, im) for re in ends for im in ends])
    dtype = np.dtype("c16, f8, f8, c16")
    got = staged_results(lambda z: (np.sqrt(z), abs(z), np.angle(z), 1 / z), [z], dtype, "reference")
    with np.errstate(all="ignore"):
        for name, want in zip(dtype.names, (np.sqrt(z), abs(z), np.angle(z), [1 / each for each in z]), strict=True):
            for part in (np.real, np.imag):
                np.testing.assert_allclose(part(got[name]), part(want), rtol=1e-15, err_msg=name)


class Wave(NamedTuple):
    count: np.int8
    modes: np.dtype((c64, 3))


@pytest.mark.parametrize("backend", ALL)
def test_storage_folds_and_parameters(backend):
    items, one = lm.Space(lm.Extent("n")), lm.Space(1)
    z, wave, total, product = lm.Field(items, c128), lm.Field(items, Wave), lm.Field(one, c128), lm.Field(one, c128)
    found = lm.Collection(c64, 8)

    @lm.law(items)
    def step(i, *, c: c128):
        total[0] -= z[i]
        product[0] *= z[i]
        if z[i].imag < 0:
            found.append(wave[i].modes[i % 3])
        wave[i] = Wave(1, wave[i].modes + z[i])
        z[i] = z[i] + c

    modes = np.stack([W, 2 * W, W + 1], axis=1)
    given = {"z": Z, "wave": {"count": 0, "modes": modes}, "total": 1j, "product": 1, "found": None}
    law = pickle.loads(pickle.dumps(step))
    prepared = lm.prepare(law, {name: lm.allocate(value) for name, value in given.items()}, backend=backend)
    prepared.run(c=1 - 2j)
    assert prepared["z"].dtype == c128 and prepared["wave"]["modes"].shape == (8, 3)
    assert np.array_equal(prepared.numpy("z"), Z + (1 - 2j))
    assert np.array_equal(prepared.numpy("wave")["modes"], (modes + Z[:, None]).astype(c64))
    assert prepared.numpy("found").records.tolist() == [modes[1, 1], modes[5, 2], modes[7, 1]]
    assert prepared.numpy("total")[0] == sum(-Z, 1j) and prepared.numpy("product")[0] == np.multiply.reduce(
        Z.astype(object)
    )


def test_a_call_borrows_any_layout(fails):
    z = lm.Field(lm.Space(None), c64)

    @lm.law(z.space)
    def shift(i, *, c: c64):
        z[i] += c

    array = W.copy()
    for c in (1j, 2, c64(1 + 1j), np.array(0.5)):
        shift(z=array, c=c)
    shift(z=array[::-2], c=1)
    assert np.array_equal(array, W + 1j + 2 + (1 + 1j) + 0.5 + np.arange(8, dtype=f32) % 2)
    for contract, arguments in [("parameter", {"c": "1j"}), ("parameter", {}), ("storage", {"z": Z, "c": 1})]:
        with fails(contract):
            shift(**{"z": array} | arguments)


@pytest.mark.parametrize(
    "misuse",
    [lambda z: z, lambda z: z < 1, float, f32, np.floor, np.arcsin, lambda z: max(z, 1), lambda z: z % 2]
    + [lambda z: lm.resolve(score=z, payload=1), lambda z: z.view(f64), lambda z: (1, 2)[z]],
)
def test_what_needs_a_real_number_is_refused(misuse, fails):
    z, out = lm.Field(items := lm.Space(1), c64), lm.Field(items, f64)
    with fails("type"):

        @lm.law(items)
        def step(i):
            out[i] = misuse(z[i])
