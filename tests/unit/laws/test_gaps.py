"""A degree is only a bound: loops leap over runs of absent lanes, and give what they would give lane by lane."""

import numpy as np
import pytest

import localmath as lm

EDGES, NODES, GRID = lm.Space(9), lm.Space(7), lm.Space((7, 7))
ENDS = np.array([[0, 1], [1, 2], [2, 0], [-1, 3], [3, 3], [0, -1], [5, 0], [-1, -1], [2, 5]])
ALLOWED = np.array([True, False, True, True, True, False, True])
ends, allowed = lm.FixedRelation(EDGES, NODES, 2), lm.Field(NODES, np.bool_)


def touching(node):
    return [edge for edge, row in enumerate(ENDS) for end in row if end == node]


def neighbours(node):
    return [end for edge in touching(node) for end in ENDS[edge] if end >= 0]


def ragged(kind, bound):
    """A relation with room for `bound` edges at a node, and the endpoints that an item has."""
    edges = lm.InverseRelation(ends, bound)
    match kind:
        case "masked":
            return lm.MaskedRelation(edges, allowed), lambda node: touching(node) * int(ALLOWED[node])
        case "bound first":
            return lm.compose(edges, ends), neighbours
        case "bound last":
            return lm.compose(ends, edges), lambda edge: [e for end in ENDS[edge] if end >= 0 for e in touching(end)]
        case "bound twice":
            return lm.compose(edges, ends, edges), lambda node: [e for end in neighbours(node) for e in touching(end)]
    pairs = lm.ProductRelation(GRID, lm.Space((9, 9)), (edges, edges))
    return pairs, lambda cell: [9 * row + column for row in touching(cell // 7) for column in touching(cell % 7)]


KINDS = ("masked", "bound first", "bound last", "bound twice", "product")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.long_on("cuda-emulated")
def test_reads_and_writes_meet_every_present_lane_in_order(run, kind):
    relation, endpoints = ragged(kind, 40)
    items, places = relation.domain, relation.codomain
    number, hits = lm.Field(places, np.int64), lm.Field(places, np.int64)
    digest, lanes = lm.Field(items, np.int64), lm.Field(items, np.int64)

    @lm.law(items)
    def visit(i):
        digest[i] = lm.fold(lm.samples(number[relation(i)]), combine=lambda a, b: (3 * a + b) % 1009, init=0, empty=0)
        hits[relation(i)] += 1
        count = 0
        for lane in lm.samples(number[relation(i)]):
            count += 2 if lane.present else 1
        lanes[i] = count

    values = {ends: ENDS, allowed: ALLOWED, number: np.arange(places.size).reshape(places.shape) + 1}
    result = run(visit, values | {hits: 0, digest: 0, lanes: 0})
    rows = [endpoints(item) for item in range(items.size)]
    digests = [sum(3**power * (int(end) + 1) for power, end in enumerate(reversed(row))) % 1009 for row in rows]
    assert result(digest).ravel().tolist() == digests
    assert result(hits).ravel().tolist() == np.bincount(sum(rows, []), minlength=places.size).tolist()
    assert result(lanes).ravel().tolist() == [relation.degree + len(row) for row in rows]


@pytest.mark.parametrize("backend", ["cpu", "cuda-emulated"])
def test_a_vast_bound_costs_no_time(run, backend):
    """Lane by lane, this would be 10^12 rounds."""
    nodes, edges = lm.Space(1000), lm.Space(1000)
    ring = lm.FixedRelation(edges, nodes, 2)
    around = lm.InverseRelation(ring, 700)
    two_steps = lm.compose(around, ring, around)
    one, total = lm.Field(edges, np.int32), lm.Field(nodes, np.int32)

    @lm.law(nodes)
    def count(i):
        total[i] = sum(lm.samples(one[two_steps(i)]))

    table = (np.arange(1000)[:, None] + [0, 1]) % 1000
    assert set(run(lm.repeat(count, 1000), {ring: table, one: 1, total: 0})(total)) == {8}
