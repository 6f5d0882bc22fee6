import time

import numpy as np
from harness import COMM, RANKS, case, compare

import localmath as lm

cells = lm.Space((13, 10), name="cells")
u, v, w = (lm.Field(cells, np.float32, name=name) for name in "uvw")


@lm.law(lm.periodic(cells))
def diffuse(i, j):
    u[i, j] = 0.2 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] + u[i, j]) + 0.01 * i - 0.02 * j


def kernels(prepared):
    return [kernel for stage in lm.inspect(prepared, "kernels")["stages"] for kernel in stage["kernels"]]


@case
def the_inside_is_computed_while_the_halo_is_on_its_way():
    prepared, _ = compare(lm.repeat(diffuse, 3), executions=[{}, {}], tuning={"grain": 1}, threads=2)
    assert kernels(prepared)[:2] == ["write", "write"]
    assert [call["kind"] for call in prepared.manifest.calls] == ["send", "receive"] * 2


@case
def time_levels_trade_their_memory():
    @lm.law(lm.periodic(cells))
    def leap(i, j):
        w[i, j] = 0.5 * (v[i - 1, j] + v[i, j + 1]) - u[i, j]

    prepared, _ = compare(lm.repeat(lm.sequence(leap, lm.rotate(u, v, w)), 5), tuning={"grain": 1})
    assert lm.inspect(prepared, "kernels")["stages"][-1]["schedule"]["rotates"]


@case
def parts_with_steps_and_a_repeat_that_counts():
    @lm.law(cells[1:-1:2, -2:0:-3])
    def stripes(i, j, *, t: int):
        u[i, j] = u[i - 1, j] * 0.5 + u[i + 1, j + 1] + t

    @lm.law(cells[-1, :])
    def wall(i, j):
        u[i, j] = u[i - 1, j]

    @lm.law(cells[:6, ::2])
    def spread(i, j):
        v[i + 1, j], v[i + 1, j + 1] = u[i, j], -u[i + 2, j]

    compare(lm.repeat(lm.sequence(diffuse, stripes, wall, spread), 3, index="t"))


@case
def a_halo_is_exchanged_only_when_it_is_stale():
    @lm.law(lm.periodic(cells))
    def first(i, j):
        v[i, j] = u[i + 1, j] * w[i - 1, j]

    @lm.law(lm.periodic(cells))
    def second(i, j):
        v[i, j] = v[i, j] + u[i + 1, j]

    @lm.law(cells)
    def change(i, j):
        u[i, j] = 0.5 * v[i, j]

    law = lm.repeat(lm.sequence(first, change, second), 5)
    prepared, _ = compare(law, partition={cells: (RANKS, 1)})
    # Once before the repeat, and once a round; never for w, which nothing writes.
    assert (prepared.traffic.messages, prepared.traffic.bytes, prepared.traffic.collectives) == (6, 6 * 10 * 4, 0)


@case
def a_deep_halo_serves_several_rounds():
    between = lm.Field(cells, np.float32, name="between")

    @lm.law(lm.periodic(cells))
    def spread(i, j):
        between[i, j] = u[i - 1, j] - w[i, j + 1] + i

    @lm.law(lm.periodic(cells))
    def settle(i, j):
        u[i, j] = 0.25 * between[i, j + 1]

    law = lm.repeat(lm.sequence(spread, settle), lm.Parameter("rounds", np.int32))
    executions = [{"rounds": rounds} for rounds in (5, 0, 2)]
    options = {"tuning": {"depth": 2, "tile": 4}, "partition": {cells: (RANKS, 1)}}
    prepared, _ = compare(law, {between: lm.temporary()}, executions, **options)
    assert "tiles" in kernels(prepared) and prepared.traffic.messages == 2 * (3 + 1)


@case
def folds_across_the_seam_keep_their_order():
    @lm.law(lm.periodic(cells))
    def scatter(i, j):
        v[i + 1, j] += u[i, j]
        v[i - 1, j + 1] += 3 * u[i, j] + i
        v[i, j - 2] += w[i + 1, j]

    compare(scatter)


@case
def staggered_grids_edges_and_profiles():
    faces, edge = lm.Space((14, 10), name="faces"), lm.Space(10, name="edge")
    flux, inflow = lm.Field(faces, (np.float64, 2), name="flux"), lm.Field(edge, np.float32, name="inflow")

    @lm.law(edge)
    def wall(k):
        u[12, k] = u[11, k] + inflow[k]

    @lm.law(cells)
    def flow(i, j):
        flux[i + 1, j] = np.array([u[i, j] - (u[i + 1, j] if i < 12 else 0), inflow[j]])

    @lm.law(lm.interior(cells, (0, 1)))
    def update(i, j):
        u[i, j] = np.float32(flux[i + 1, j][0] - flux[i, j - 1][1])

    prepared, _ = compare(lm.repeat(lm.sequence(wall, flow, update), 2))
    parts = {part["name"]: part for part in lm.inspect(prepared)["ranks"]["parts"]}
    assert set(parts) == {"u", "flux"} and np.prod(parts["u"]["held"]) < cells.size / 2


@case
def more_ranks_than_rows_and_a_halo_wider_than_a_block():
    line = lm.Space(3, name="line")
    x = lm.Field(line, np.int64, name="x")

    @lm.law(lm.periodic(line))
    def turn(i):
        x[i] = 3 * x[i + 2] - x[i - 4] + i

    compare(lm.repeat(turn, 3))


@case
def controls_and_masked_relations():
    fluid, one = lm.Field(cells, np.bool_, name="fluid"), lm.Space(1)
    count = lm.Field(one, np.uint8, name="count")
    cross = lm.AffineRelation(cells, cells, [(-1, 0), (1, 0), (0, 1)])
    around = lm.BoundaryRelation(cross, lm.MaskedBoundary(fluid, lm.ExteriorBoundary()))

    @lm.law(cells, mask=fluid, prefix=count, gate=lm.Parameter("on", np.bool_))
    def average(i, j):
        samples = lm.samples(u[around(i, j)])
        u[i, j] = sum(samples) + samples[0].exterior + samples[1].endpoint

    @lm.law(cells)
    def melt(item):
        fluid[item] = u[item] > 1 or item % 3 == 0

    compare(lm.sequence(average, melt), {count: 101}, [{"on": on} for on in (True, False, True)])


@case
def long_loops_over_static_offsets_are_stencils():
    weights = tuple(0.5**k for k in range(35))
    disc = tuple((a, b) for a in range(-4, 5) for b in range(-4, 5) if a * a + b * b <= 11)

    @lm.law(lm.periodic(cells))
    def blur(i, j):
        total = sum(u[i + k // 7 - 3, (k - 20) % 7 + j] * weights[k] for k in range(35))
        for step in range(0, 70, 2):
            if v[i - step, j] > 30:
                break
            total += v[i, j + 1 - step]
        u[i, j] = total + sum(v[i + a, j - b] for a, b in disc)

    @lm.law(cells)
    def spread(i, j, *, reach: np.int64):
        for step in range(-17, 18):
            if abs(step) <= reach and i == 6:
                w[i + step, j] += u[i, j] * step

    @lm.law(cells)
    def twice(i, j):
        v[i, j] = 1
        for step in range(33):
            if step == 0 and i == 11:
                v[i + step, j] = 2

    _, failures = compare(lm.sequence(blur, spread, twice), None, [{"reach": 6}, {"reach": 7}], against="cpu")
    assert [(failure.contract, failure.item) for failure in failures] == [("conflict", 110), ("out_of_range", 60)]


@case
def blocks_that_are_alike_are_compiled_once():
    line = lm.Space(10 * RANKS)
    heat = lm.Field(line, np.float32, name=COMM.bcast(f"new_{time.time_ns()}"))

    @lm.law(lm.periodic(line))
    def turn(i):
        heat[i] = heat[i - 1] + 0.5 * heat[i + 1]

    hits = COMM.allgather(lm.compilation_report(compare(turn)[0])["cache"]["hit"])
    assert hits == [1 < rank < RANKS - 1 for rank in range(RANKS)]
