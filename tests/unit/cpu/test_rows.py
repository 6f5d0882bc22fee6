"""Rows that are streamed, staged or tiled, at every alignment."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import localmath as lm
from benchmarks import workloads
from benchmarks.peers import with_numpy

TINY_CACHE = {"grain": 1, "cache": 64}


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
    with open(lm.compilation_report(prepared)["artefacts"]["law.c"]) as source:
        assert "lm_stream(&wide" in source.read()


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
    with open(lm.compilation_report(prepared)["artefacts"]["law.c"]) as source:
        assert "lm_stream(&y" in source.read()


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
