import numpy as np
from harness import COMM, RANK, RANKS, bindings_of, case, compare, refused

import localmath as lm
from examples.gallery.finite_elements import unit_square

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
    compare(lm.repeat(lm.sequence(weigh, smooth), 2), given)


@case
def a_bad_table_is_refused_as_on_one_process():
    bad = triangles.copy()
    bad[[200, 17], 1] = nodes.size, -5
    with refused("out_of_range", "item: 17", "actual: -5", "corners"):
        lm.prepare(step, bindings_of(step, {corners: bad}), comm=COMM)
