"""Functions that are composed of others, against NumPy's and `math`'s."""

import math

import numpy as np
import pytest
from unit.frontend.oracle import evaluated

import localmath as lm


def of_a_sample(v, w):
    holed = np.where(v > 0.7, np.nan, v)
    spreads = [v.std(ddof=1), np.var(np.outer(v, w), axis=1, ddof=2)[1], v[w > 0.3].std(), np.ptp(v)]
    middles = [np.median(v), np.median(v[1:]), np.percentile(v, 85), np.average(np.outer(v, w), 0, w)[2]]
    return [*spreads, *middles, np.nanmean(holed), np.nansum(holed) + np.nanmax(holed) - np.nanmin(holed)]


def of_a_signal(v, w):
    modes = [np.convolve(v, w[:4], mode) for mode in ("full", "same", "valid")]
    slopes = np.gradient(v, 0.5)
    return [*(each @ each for each in modes), slopes @ w, np.trapezoid(v, w), np.cumprod(v).sum(), np.polyval(v, 0.7)]


def of_matrices(v, w):
    matrix = np.outer(v, w) + np.eye(len(v))[::-1]
    solved = np.linalg.solve(matrix, v) @ w, np.linalg.inv(matrix)[1, 2], np.linalg.det(matrix)
    return [*solved, np.einsum("ij,j,i", matrix, v, w), sum(matrix[j, k] * j for j, k in np.ndindex(matrix.shape))]


def through_masks_and_positions(v, w):
    changed, ranks = v.copy(), np.zeros(len(v))
    changed[w > 0.5] += 2 * w[w > 0.5]
    changed[changed < 0.3] = -1
    ranks[np.argsort(v)] = np.arange(len(v))
    return [changed @ w, ranks @ w, np.sum(v[v > 0.2] * np.log(v[v > 0.2]))]


@pytest.mark.parametrize("length", [6, lm.Extent("m")], ids=["static", "open"])
@pytest.mark.parametrize("function", [of_a_sample, of_a_signal, of_matrices, through_masks_and_positions])
def test_like_numpy(function, length):
    values = np.random.default_rng(1).random((3, 2, 6))
    expected = np.array([function(*pair) for pair in values])
    rows, table = lm.Space(3), lm.Field(lm.Space((3, 2, length)), np.float64)
    out = lm.Field(rows, (np.float64, expected.shape[1]))

    @lm.law(rows)
    def each(i):
        out[i] = function(table[i, 0, :], table[i, 1, :])

    found = each.using(backend="reference")(table=values, out=lm.allocate())["out"]
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_two_masks_must_pick_the_same_places(fails):
    with fails("invalid_value"):
        evaluated(lambda v: (v[v > 0] * v[v < 0]).sum(), np.array([[1.0, -1.0]]), result=float)


def test_erfc_and_gamma():
    rng = np.random.default_rng(2)
    x = np.concatenate([rng.uniform(-6, 26, 150), rng.uniform(-1, 1, 50), [1e-300, -1e-9, 1, 2, 9.999, 10, 171.5]])
    found = np.array(evaluated(lambda x: np.array([math.erfc(x), math.gamma(x), math.lgamma(x)]), x, result=(float, 3)))
    np.testing.assert_allclose(found[:, 0], [*map(math.erfc, x)], rtol=1e-15)
    np.testing.assert_allclose(found[:, 1], [*map(math.gamma, x)], rtol=1e-14)
    np.testing.assert_allclose(found[:, 2], [*map(math.lgamma, x)], rtol=1e-15, atol=1e-14)
    whole = evaluated(lambda k: math.gamma(k), np.arange(1, 18), result=float)
    assert whole == [math.factorial(k) for k in range(17)]
    edges = np.array([0.0, -0.0, -2, np.inf, -np.inf, np.nan, 200])
    found = evaluated(lambda x: np.array([math.erfc(x), math.gamma(x), math.lgamma(x)]), edges, result=(float, 3))
    inf, nan = np.inf, np.nan
    expected = [[1, inf, inf], [1, -inf, inf], [math.erfc(-2), nan, inf], [0, inf, inf], [2, nan, inf], [nan] * 3]
    np.testing.assert_allclose(found, [*expected, [0, inf, math.lgamma(200)]], rtol=1e-15)


def test_integer_roots_and_divisors():
    n = np.array([0, 1, 15, 16, 2**63 - 1, 3_037_000_499**2 - 1, 7_540_113_804_746_346_429])
    m = np.array([0, -5, 6, 0, 7, 10**18, 4_660_046_610_375_530_309])
    found = evaluated(lambda n, m: np.array([math.isqrt(n), math.gcd(m, n), np.gcd(m, 12)]), n, m, result=(int, 3))
    assert np.array(found).tolist() == [
        [math.isqrt(a), math.gcd(a, b), math.gcd(b, 12)] for a, b in zip(n, m, strict=True)
    ]
