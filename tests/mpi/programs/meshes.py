import numpy as np
from harness import COMM, RANK, RANKS, bindings_of, case, compare, dealt, refused, rows_of

import localmath as lm
from examples.gallery.finite_elements import unit_square
from localmath.passes.distribute import multilevel

points, triangles = unit_square(11)
triangles = np.random.default_rng(0).permutation(len(points))[triangles]
nodes, elements = lm.Space(len(points), name="nodes"), lm.Space(len(triangles), name="elements")
corners = lm.FixedRelation(elements, nodes, degree=3, name="corners")
u, force = lm.Field(nodes, np.float32, name="u"), lm.Field(nodes, (np.float32, 2), name="force")
weight, winner = lm.Field(elements, np.float32, name="weight"), lm.Field(nodes, np.int64, name="winner")


@lm.law(elements)
def assemble(t):
    a, b, c = u[corners(t)]
    force[corners(t)] = lm.reduce([np.array([x, weight[t]]) for x in (a - b, b - c, c - a)], seed=0)
    winner[corners(t)] = lm.resolve(score=np.floor(weight[t]), payload=t)
    weight[t] = weight[t] + a * c


@lm.law(nodes)
def advance(n):
    u[n] = u[n] + 0.01 * force[n][0] + 0.001 * n


step = lm.repeat(lm.sequence(assemble, advance), 2)


def prepare(table, **options):
    return lm.prepare(step, bindings_of(step) | {corners: table}, comm=COMM, **options)


def slab(size):
    return slice(size * RANK // RANKS, size * (RANK + 1) // RANKS)


@case
def metis_gives_even_parts_with_few_ghosts():
    prepared, _ = compare(step, {corners: triangles}, threads=2, tuning={"grain": 1})
    (part,) = [part for part in lm.inspect(prepared)["ranks"]["parts"] if part["name"] == "u"]
    assert abs(part["owned"][0] * RANKS / nodes.size - 1) < 0.25 and part["held"][0] < 1.7 * part["owned"][0]


@case
def given_owners_are_kept_even_if_a_rank_has_none():
    owners = np.random.default_rng(1).integers(RANKS - 1, size=nodes.size)
    prepared, _ = compare(step, {corners: triangles}, partition={nodes: owners})
    assert prepared.owned(u)[0].tolist() == np.flatnonzero(owners == RANK).tolist()


@case
def inverses_compositions_absent_lanes_and_endpoints():
    around = lm.InverseRelation(corners, 8)
    ring, kinds = lm.compose(around, corners), lm.Space(4, name="kinds")
    kind, stiffness = lm.Field(elements, np.int8, name="kind"), lm.Field(kinds, np.float32, name="stiffness")
    material = lm.IndexRelation(kind, kinds)

    @lm.law(nodes)
    def smooth(n):
        u[n] = lm.mean(lm.samples(u[ring(n)])) + sum(lm.samples(weight[around(n)])) + u[7]
        winner[n] = lm.samples(weight[around(n)])[2].endpoint

    @lm.law(elements)
    def weigh(t):
        weight[t] = stiffness[material(t)][0] * sum(lm.samples(u[corners(t)]))

    counts = np.random.default_rng(2).integers(2, 4, elements.size)
    given = {corners: {"endpoints": triangles, "counts": counts}, kind: np.arange(elements.size) % 4}
    rows = {corners: dealt(elements.size, 0), u: dealt(nodes.size, 1), stiffness: dealt(kinds.size, 2)}
    compare(lm.repeat(lm.sequence(weigh, smooth), 2), given, rows=rows)


@case
def a_key_may_come_through_a_table_that_no_other_stage_uses():
    @lm.law(elements)
    def scatter(t):
        u[int(abs(u[corners(t)][0])) % nodes.size] += weight[t]

    compare(scatter, {corners: triangles}, rows={corners: dealt(elements.size, 6)})


@case
def a_bad_table_is_refused_as_on_one_process():
    bad = triangles.copy()
    bad[[200, 17], 1] = nodes.size, -5
    with refused("out_of_range", "item: 17", "actual: -5", "corners"):
        lm.prepare(step, bindings_of(step, {corners: bad}), comm=COMM)
    bad[5, 0] = 2**40
    with refused("out_of_range", "item: 5", f"actual: {2**40}"):
        prepare(rows_of(bad, dealt(elements.size, 3)))


@case
def rows_that_are_missing_or_differ_are_refused():
    with refused("storage", "no rank gives a row of corners", "item: 3"):
        prepare(rows_of(triangles, np.setdiff1d(dealt(elements.size, 4), [3, 200])))
    with refused("ranks_disagree", "ranks 0 and 1 give different rows of corners", "item: 0"):
        prepare(lm.rows(triangles[RANK:], slice(elements.size - RANK)))
    with refused("ranks_disagree"):
        prepare(lm.rows(triangles, slice(None)) if RANK else triangles)
    with refused("storage", "wrong shape"):
        prepare(lm.rows(triangles[:2], [0] * bool(RANK) + [1]))


@case
def fields_are_set_by_rows_and_rows_may_stay_where_they_are_given():
    mine = slab(elements.size)
    prepared = prepare(rows_of(triangles, mine), partition={elements: lm.rows(RANK, mine)})
    assert prepared.owned(weight)[0].tolist() == [*range(elements.size)[mine]]
    prepared.set(force, rows_of(points, dealt(nodes.size, 5)))
    assert (prepared.numpy(force) == points.astype(np.float32)).all()


@case
def a_graph_is_shrunk_for_metis_and_still_cut_well():
    side, small = 100, multilevel.SMALL_GRAPH
    rng, cells = np.random.default_rng(0), lm.Space(side**2, name="cells")
    numbers = rng.permutation(cells.size).reshape(side, side)
    table = np.zeros((cells.size, 2), int)
    table[numbers] = np.stack([np.roll(numbers, 1, axis) for axis in (0, 1)], -1)
    behind, x = lm.FixedRelation(cells, cells, degree=2), lm.Field(cells, np.float32, name="x")

    @lm.law(cells)
    def pull(c):
        x[c] = sum(x[behind(c)])

    multilevel.SMALL_GRAPH = 0
    prepared, _ = compare(pull, {behind: table}, against="cpu", rows={behind: slab(cells.size)})
    multilevel.SMALL_GRAPH = small
    (part,) = lm.inspect(prepared)["ranks"]["parts"]
    assert abs(part["owned"][0] * RANKS / cells.size - 1) < 0.15 and part["held"][0] - part["owned"][0] < 3 * side, part


@case
def a_graph_with_no_good_cut_is_still_shared_evenly():
    vertices, edges, small = lm.Space(4000), lm.Space(20_000), multilevel.SMALL_GRAPH
    ends, flow = lm.FixedRelation(edges, vertices, degree=2), lm.Field(vertices, np.float32)
    length = lm.Field(edges, np.float32)

    @lm.law(edges)
    def push(e):
        flow[ends(e)] += length[e]

    table = (np.random.default_rng(0).random((edges.size, 2)) ** [1.5, 3] * vertices.size).astype(int)
    multilevel.SMALL_GRAPH = 0
    prepared, _ = compare(push, {ends: table}, against="cpu")
    multilevel.SMALL_GRAPH = small
    assert prepared.numpy(length, local=True).size < 1.3 * edges.size / RANKS
