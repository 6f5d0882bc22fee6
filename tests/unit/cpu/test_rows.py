"""Rows that are streamed, staged or tiled, at every alignment."""

import platform
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import localmath as lm
from benchmarks import workloads
from benchmarks.peers import with_numpy

TINY_CACHE = {"grain": 1, "cache": 64}


def source_of(prepared):
    with open(lm.compilation_report(prepared)["artefacts"]["law.c"]) as source:
        return source.read().partition("noinline")[2]


@pytest.mark.parametrize("columns", [66, 67, 131, 256])
def test_streamed_rows_write_their_own_elements_alone(columns):
    cells = lm.Space((5, columns))
    x, wide, narrow = (lm.Field(cells, dtype) for dtype in (np.float32, np.float64, np.int16))

    @lm.law(lm.interior(cells, 1))
    def difference(i, j):
        wide[i, j] = x[i, j + 1] - x[i - 1, j]
        narrow[i, j] = np.int16(x[i, j - 1])

    values = np.random.default_rng(columns).uniform(1, 999, cells.shape).astype(np.float32)
    for skew in (0, 1, 7, 31):
        memories = [np.full(cells.size + 64, -1, field.dtype) for field in (wide, narrow)]
        expected = [memory.copy() for memory in memories]
        outputs, wanted = ([m[skew:][: cells.size].reshape(cells.shape) for m in pair] for pair in (memories, expected))
        prepared = lm.prepare(
            difference, {x: values, wide: outputs[0], narrow: outputs[1]}, threads=1, tuning=TINY_CACHE
        )
        prepared.run()
        wanted[0][1:-1, 1:-1], wanted[1][1:-1, 1:-1] = values[1:-1, 2:] - values[:-2, 1:-1], values[1:-1, :-2]
        assert all(map(np.array_equal, memories, expected))
    assert "lm_stream(&wide" in source_of(prepared)


@pytest.mark.parametrize("shape", [(1, 300), (9, 77), (27, 80), (11, 3, 69)])
@pytest.mark.parametrize("threads", [1, 3])
def test_bands_of_rows_cover_a_periodic_grid(shape, threads):
    cells = lm.Space(shape)
    x, y = lm.Field(cells, np.float32), lm.Field(cells, np.float32)

    def plate(i, j):
        y[i, j] = x[i - 1, j + 2] - x[i, j - 1]

    def block(i, j, k):
        y[i, j, k] = x[i - 1, j, k + 2] - x[i, j, k - 1]

    law, values = (
        lm.law(lm.periodic(cells))(plate if len(shape) == 2 else block),
        np.random.default_rng(1).random(shape, "f"),
    )
    prepared = lm.prepare(law, {x: values, y: lm.allocate(9)}, threads=threads, tuning=TINY_CACHE)
    prepared.run()
    assert_array_equal(prepared[y], np.roll(values, (1, -2), (0, -1)) - np.roll(values, 1, -1))
    assert "lm_stream(&y" in source_of(prepared)


@pytest.mark.parametrize("cache", [64, 1 << 25], ids=["streamed", "staged"])
def test_interleaved_components_go_through_buffers(tuned, cache):
    case = workloads.lattice_boltzmann(0.0015)
    if cache > 64:
        case.inputs[case.owned.popitem()[0]] = np.zeros_like(*case.inputs.values())
    ((_, by_numpy),) = with_numpy.lbm(*case.arguments)
    (after,), _, source = tuned(case, 2, bind=np.copy, cache=cache)
    assert f"[{16 if cache == 64 else 32}] __attribute__" in source
    assert_array_equal(after, by_numpy()[0])


@pytest.mark.parametrize(("rank", "tuning"), [(2, {"cache": 1 << 18}), (2, {"tile": 20}), (3, {"tile": 12})])
@pytest.mark.parametrize("steps", [7, 20])
def test_tiles_in_time_keep_the_bits(tuned, rank, tuning, steps):
    case = workloads.heat(0.002, rank, steps)
    ((_, by_numpy),) = with_numpy.heat2d(*case.arguments)
    (heat,), _, source = tuned(case, 3, **tuning)
    assert "lm_tiles" in source
    assert_array_equal(heat, by_numpy()[0])


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize("shape", [(700,), (9, 131), (7, 6, 70)])
@pytest.mark.parametrize("periodic", [False, True])
def test_a_window_gives_a_row_at_every_distance(shape, dtype, periodic):
    cells = lm.Space(shape)
    u = lm.Field(cells, dtype)
    distances = (-15, -1, 0, 8, 15, 17)

    def line(k):
        u[k] = sum(u[k + d] * (d + 2) for d in distances)

    def plate(j, k):
        u[j, k] = sum(u[j, k + d] * (d + 2) for d in distances)

    def block(i, j, k):
        u[i, j, k] = sum(u[i, j, k + d] * (d + 2) for d in distances)

    domain = lm.periodic(cells) if periodic else lm.interior(cells, (*[0] * (len(shape) - 1), 17))
    law = lm.repeat(lm.law(domain)((line, plate, block)[len(shape) - 1]), 5)
    expected = np.random.default_rng(2).uniform(-9, 9, shape).astype(dtype)
    prepared = lm.prepare(law, {u: expected.copy()}, threads=2, tuning={"tile": 48})
    prepared.run()
    inside = slice(None) if periodic else slice(17, -17)
    for _ in range(5):
        expected[..., inside] = sum(np.roll(expected, -d, -1) * (d + 2) for d in distances)[..., inside]
    assert "lm_shifted(" in source_of(prepared)
    assert_array_equal(prepared[u], expected)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these flags are x86's")
@pytest.mark.parametrize("flags", ["", "-mno-avx512f", "-mno-avx"])
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_windows_and_gathers_with_each_width_of_vector(monkeypatch, tuned, compiler, flags):
    if not shutil.which(compiler):
        pytest.skip(f"it needs {compiler}")
    monkeypatch.setenv("CC", compiler)
    monkeypatch.setenv("LOCALMATH_CFLAGS", flags)
    for case, primitive, tuning in (
        (workloads.heat(0.001, 2, 6), "lm_shifted(", {"tile": 64}),
        (workloads.lattice_boltzmann(0.0015), "LM_GATHER(", {"cache": 64}),
    ):
        ((_, by_numpy),) = getattr(with_numpy, case.kernel)(*case.arguments)
        (result,), _, source = tuned(case, 1, bind=np.copy, **tuning)
        assert primitive in source
        assert_array_equal(result, by_numpy()[0])


@pytest.mark.parametrize("cache", [64, 1 << 25], ids=["streamed", "staged"])
def test_a_gather_takes_wide_elements_backwards(cache):
    cells = lm.Space(333)
    x, y = lm.Field(cells, np.float64), lm.Field(cells, np.float64)

    @lm.law(cells)
    def polynomial(i):
        y[i] = ((x[i] + 1) * x[i] + 2) * x[i] + 3

    values = np.random.default_rng(3).random(7 * cells.size)[::-7]
    prepared = lm.prepare(polynomial, {x: values, y: lm.allocate()}, threads=1, tuning={"cache": cache})
    prepared.run()
    assert "LM_GATHER(64" in source_of(prepared)
    assert_array_equal(prepared[y], ((values + 1) * values + 2) * values + 3)


@pytest.mark.parametrize("shape", [(5, 300), (None, None)], ids=["static", "extents"])
def test_a_row_of_two_colours_keeps_both_past_the_cache(shape):
    cells = lm.Space(shape)
    u, v = (lm.Field(cells, np.float32, name=name) for name in "uv")

    @lm.law(cells)
    def chequer(i, j):
        v[i, j] = u[i, j] + 1 if (i + j) % 2 else -u[i, j]

    values, result = np.random.default_rng(0).random((5, 300), np.float32), np.zeros((5, 300), np.float32)
    lm.prepare(chequer, {u: values, v: result}, threads=1, tuning=TINY_CACHE).run()
    assert np.array_equal(result, np.where(np.indices((5, 300)).sum(0) % 2, values + 1, -values))
