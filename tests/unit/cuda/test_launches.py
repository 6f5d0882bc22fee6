"""Rewrites that spare a GPU launches or traffic: merged kernels, counted repeats, tiles in time, and fronts."""

import numpy as np
import pytest

import localmath as lm
from localmath.backends.cuda import kernel_launches, launch_list

RANDOM = np.random.default_rng(0)


def compare(law, values, backend, **options):
    """Gives the kernels in the launch list, once the bits and the failure are the CPU's."""

    def outcome(backend, **options):
        bindings = {field: lm.allocate(start) for field, start in values.items()}
        plan = lm.plan(lm.bind(law, bindings), backend, **options)
        error = (prepared := lm.prepare(plan)).execute().settle()
        return plan, (error and (error.contract, error.item), [prepared.numpy(field).tobytes() for field in values])

    plan, found = outcome(backend, **options)
    assert found == outcome("cpu")[1]
    steps = kernel_launches(launch_list(plan.compilation.lowered()[0])["run"])
    return [step["kernel"].split("_")[1] for step in steps]


def test_the_edges_of_a_grid_share_launches(backend):
    grid = lm.Space((600, 530))
    u = lm.Field(grid, np.float32)

    @lm.law(grid[1:-1, 1:-1])
    def relax(i, j):
        u[i, j] = u[i - 1, j] + u[i, j + 1] - u[i + 1, j - 1]

    def edge(part, down, right):
        @lm.law(part)
        def copy(i, j):
            u[i, j] = u[i + down, j + right] / 2

        return copy

    edges = edge(grid[0, :], 1, 0), edge(grid[-1, :], -1, 0), edge(grid[:, 0], 0, 1), edge(grid[:, -1], 0, -1)
    kernels = compare(lm.repeat(lm.sequence(relax, *edges), 4), {u: RANDOM.random(grid.shape, np.float32)}, backend)
    assert kernels[: kernels.index("home")] == ["write"] * 6  # three for each of two rounds; the corners keep two apart


@pytest.mark.parametrize("failing_round", [-1, 37])
def test_a_counted_repeat_with_a_part_of_a_period_left(backend, failing_round):
    cells = lm.Space(9)
    u, broken = lm.Field(cells, np.int64), lm.Field(lm.Space(1), np.int64)

    @lm.law(lm.periodic(cells))
    def turn(i, *, t: np.int32):
        assert t != broken[0]
        u[i] = u[i - 1] + t * i

    compare(lm.repeat(lm.repeat(turn, 71, index="t"), 3), {u: np.arange(9), broken: failing_round}, backend)


@pytest.mark.parametrize(("shape", "periodic"), [((150, 201), False), ((70, 130), True), ((9000,), True)])
def test_tiles_in_time(backend, shape, periodic):
    cells = lm.Space(shape)
    u, v, speed = (lm.Field(cells, np.float32) for _ in range(3))
    domain = lm.periodic(cells) if periodic else lm.interior(cells, 1)

    def line(i, *, t: np.int32):
        v[i] += speed[i] * (u[i - 1] - u[i + 1]) + np.float32(t)

    def plate(i, j, *, t: np.int32):
        v[i, j] += speed[i, j] * (u[i - 1, j] - u[i, j + 1]) + np.float32(t * j)

    def along(i):
        u[i] = (u[i + 1] + v[i]) / 2

    def across(i, j):
        if speed[i, j] < 0.8:
            u[i, j] = (u[i + 1, j] + v[i, j - 1]) / 2

    stages = map(lm.law(domain), (line, along) if len(shape) == 1 else (plate, across))
    values = {field: RANDOM.random(shape, np.float32) for field in (u, v, speed)}
    assert "tiles" in compare(lm.repeat(lm.sequence(*stages), 7, index="t"), values, backend)


def test_time_levels_rotate_in_tiles(backend):
    cells = lm.Space(9000)
    old, now, new = fields = [lm.Field(cells, np.float64) for _ in range(3)]

    @lm.law(lm.interior(cells, 1))
    def leap(i):
        new[i] = now[i - 1] + now[i + 1] - old[i]

    law = lm.repeat(lm.sequence(leap, lm.rotate(old, now, new)), 11)
    assert "tiles" in compare(law, {field: RANDOM.random(9000) for field in fields}, backend)


def test_fronts_of_several_warps(backend):
    grid = lm.Space((101, 150))
    u = lm.Field(grid, np.float64)

    @lm.ordered(grid[1:-1, 1:-1], state=u)
    def sweep(i, j):
        u[i, j] = (u[i - 1, j + 1] + u[i, j - 1] + u[i + 1, j - 1]) / 3

    device = lm.CUDA(driver="emulated", reverse=True) if backend == "cuda-emulated" else backend
    assert "front" in compare(sweep, {u: RANDOM.random(grid.shape)}, device)
