"""float16, which is rounded after each operation as NumPy's scalars are."""

import numpy as np
import pytest
from unit.frontend.oracle import staged_results
from unit.frontend.test_complex import ALL, compare

import localmath as lm

f16, f32, f64, u16 = np.float16, np.float32, np.float64, np.uint16
EVERY = np.arange(2**16).astype(u16).view(f16)


def bits(values):
    return np.where(np.isnan(values), f16("nan"), values).view(u16)


@pytest.mark.parametrize("backend", ALL)
def test_every_value_and_every_tie_converts(backend):
    halves = EVERY[:: 257 if backend == "reference" else 1]
    with np.errstate(all="ignore"):
        ties = (
            halves.astype(f64)
            + np.where(abs(halves) == 65504, np.sign(halves) * f64(65536), np.nextafter(halves, halves * 2 + f16(1e-7)))
        ) / 2
        wide = np.stack([ties, np.nextafter(ties, 0), np.nextafter(ties, ties * 2), ties * 1e30, ties * 1e-30], axis=1)
        single = np.stack([ties.astype(f32), np.nextafter(ties.astype(f32), f32(0))], axis=1)
        dtype = np.dtype([("", f32), ("", f16), ("", f16, 5), ("", f16, 2)])
        got = staged_results(lambda h, w, s: (h, h, w, s), [halves, wide, single], dtype, backend)
        assert np.array_equal(got["f0"], halves, equal_nan=True)
        for name, want in zip(dtype.names[1:], (halves, wide.astype(f16), single.astype(f16)), strict=True):
            assert np.array_equal(bits(got[name]), bits(want))


def arithmetic(a, b, n):
    total = 0.0
    for k in range(40):
        total += a * k / 64
    v = np.array([a, b, f16(2048), f16(1), f16(1)])
    plain = a + b, a - b, a * b + a, a / b, a // b, a % b, a * 0.1, a**2, np.sqrt(abs(a)), -a, max(a, b), np.floor(a)
    mixed = a + np.int8(n), a + n, a + f32(b), f16(n), int(b), a < b, a == 0.1, a.view(u16), u16(n).view(f16), a * 1j
    return *plain, *mixed, total, v[n % 5], v.sum(), v.mean(), v[:2] @ v[1:3], a if n > 0 else b


def test_arithmetic_has_numpys_bits_and_types(backend):
    a = np.array([0.1, -3.3, 6e-5, 1000.5, 60000, 3e-7, -0.7, 255], f16)
    compare(arithmetic, [a, np.roll(a, 3), np.array([0, 1, -2, 2049, 4, 30000, 7, 3], np.int32)], backend)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_folds_scores_and_parameters(backend, prepare):
    items, one = lm.Space(300), lm.Space(1)
    x, total, best = lm.Field(items, f16), lm.Field(one, (f16, 2)), lm.Field(one, f16)

    @lm.law(items)
    def step(i, *, scale: f16):
        total[0] -= np.array([x[i], x[i] * scale])
        best[0] = lm.resolve(score=x[i], payload=x[i])

    values, want = np.random.default_rng(0).normal(9, 8, 300).astype(f16), np.ones(2, f16)
    prepared = prepare(step, {x: values, total: 1, best: 0})
    prepared.run(scale=0.1)
    for value in values:
        want -= np.array([value, value * f16(0.1)])
    assert prepared[total].dtype == f16 and np.array_equal(prepared.numpy(total)[0], want)
    assert prepared.numpy(best)[0] == values.min() < 0
