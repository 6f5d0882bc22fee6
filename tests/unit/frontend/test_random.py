"""`lm.random`: published words, the same bits inside a stage and outside, and the right distributions."""

import math

import numpy as np
import pytest

import localmath as lm

f32, f64, i64, u64 = np.float32, np.float64, np.int64, np.uint64
MANY = np.arange(200_000)


def test_the_known_answers_of_random123():
    assert lm.random.bits(0).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert lm.random.bits(2**64 - 1, *[2**32 - 1] * 4).tolist() == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    words = lm.random.bits(0x299F31D0A4093822, 0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344)
    assert words.tolist() == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


def draws(key, i, wide):
    return (
        lm.random.normal(key, i, shape=2),
        lm.random.integers(key, i, high=2**64, dtype=u64),
        lm.random.bits(key, i, wide),
        lm.random.uniform(key, wide),
        lm.random.uniform(3, i, 1, 2, wide, dtype=f32, shape=(2, 3)),
        lm.random.normal(key, wide, dtype=f32, shape=3),
        lm.random.integers(key, i, low=-i, high=i + 1, dtype=np.int32),
        lm.random.integers(key, wide, high=(3, 1000), shape=2),
        lm.random.normal(5) + i,
    )


@pytest.mark.parametrize("backend", ["reference", "cpu", "cuda-emulated"])
def test_a_stage_draws_what_numpy_does(run, backend):
    counters = np.random.default_rng(0).integers(-(2**63), 2**63, 37) >> np.arange(37)
    count = None if backend == "reference" else 3
    items, wanted = lm.Space(37), draws(2**63 + 5, np.arange(37), counters)[:count]
    wide, outputs = lm.Field(items, i64), tuple(lm.Field(items, (want.dtype, want.shape[1:])) for want in wanted)

    @lm.law(items)
    def draw(i, *, key: u64):
        for output, value in zip(outputs, draws(key, i, wide[i])[:count], strict=True):
            output[i] = value

    got = run(draw, {wide: counters, **dict.fromkeys(outputs)}, key=2**63 + 5)
    assert [got(output).tobytes() for output in outputs] == [want.tobytes() for want in wanted]


def test_a_counter_counts_by_its_value_and_no_stream_repeats():
    values = [0, 1, -1, 2**32 - 1, 2**32, 2**32 + 1, 2**33, 2**62, -(2**32)]
    words = lm.random.bits(1, *np.ix_(values, values, values, values)).reshape(-1, 4)
    assert len(np.unique(words, axis=0)) == len(values) ** 4
    for counter in (np.int8(-1), np.uint32(2**32 - 1), u64(2**32)):
        assert np.array_equal(lm.random.bits(1, counter), lm.random.bits(1, int(counter)))


def distance(samples, distribution):
    """Kolmogorov's, scaled so that 2 is exceeded once in 1,500."""
    ranks = np.linspace(0, 1, len(samples))
    return np.abs(distribution(np.sort(samples).astype(f64)) - ranks).max() * math.sqrt(len(samples))


@pytest.mark.parametrize("dtype", [f32, f64])
def test_the_distributions_are_right_and_independent(dtype):
    flat, bell = (draw(1, MANY[:50_000], dtype=dtype, shape=5).T for draw in (lm.random.uniform, lm.random.normal))
    assert flat.dtype == bell.dtype == dtype and flat.min() >= 0 and flat.max() < 1
    assert distance(flat.ravel(), lambda x: x) < 2
    assert distance(bell.ravel(), np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2)) < 2
    rows = [*flat, *bell, *bell**2, lm.random.integers(1, MANY[:50_000], high=10)]
    assert np.abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 0.03


def test_integers_have_no_bias_and_reach_both_ends():
    drawn = lm.random.integers(2, MANY, high=3 * 2**62, dtype=u64)
    for thirds in (drawn % 3, drawn >> 62):
        assert np.abs(np.bincount(thirds.astype(i64)) / len(MANY) - 1 / 3).max() < 0.005
    assert np.unique(lm.random.integers(2, low=-128, high=128, dtype=np.int8, shape=5000)).size == 256


@pytest.mark.parametrize(
    ("call", "contract"),
    [
        (lambda i: lm.random.bits(0.5, i), "type"),
        (lambda i: lm.random.bits(0, i * 0.5), "type"),
        (lambda i: lm.random.bits(2**64, i), "type"),
        (lambda i: lm.random.bits(0, i, i, i, i, i), "type"),
        (lambda i: lm.random.bits(0, (i, i), (1, 2, 3)), "type"),
        (lambda i: lm.random.normal(0, i, dtype=i64), "type"),
        (lambda i: lm.random.integers(0, i, high=(2, 3)), "type"),
        (lambda i: lm.random.integers(0, i, high=i), "invalid_value"),
        (lambda i: lm.random.integers(0, i, high=i + 257, dtype=np.uint8), "invalid_value"),
    ],
)
def test_bad_arguments_inside_and_outside(call, contract, run, fails):
    out = lm.Field(lm.Space(1), f64)
    with fails(contract):
        call(0)
    with fails(contract):

        @lm.law(out.space)
        def draw(i):
            out[i] = np.sum(call(i))

        run(draw, {out: None})
