"""The explicit form says what the notation says, without source text, and keeps a domain's origins."""

import math
import operator
from typing import NamedTuple

import numpy as np
import pytest

import localmath as lm


class Hit(NamedTuple):
    item: np.int32
    weight: np.float32


items, bins, one = lm.Space(6), lm.Space(3), lm.Space(1)
x, y, key = lm.Field(items, np.float32), lm.Field(items, np.float32), lm.Field(items, np.int32)
v, total, live = lm.Field(items, (np.float32, 2)), lm.Field(bins, np.float32), lm.Field(items, np.bool_)
best, limit = lm.Field(bins, Hit), lm.Field(one, np.int32)
own, near, owner = lm.IdentityRelation(items), lm.FixedRelation(items, items, 2), lm.IndexRelation(key, bins)
members, anywhere = lm.InverseRelation(owner, 3), lm.RuntimeRelation(items, items, 2)
hits, weights = lm.Collection(Hit, 12, groups=bins), lm.Collection(np.float32, 6, groups=bins)
VALUES = {
    **{x: [3, -1, 4, 1, -5, 9], y: -7, key: [2, 0, 2, 1, 0, 2], v: np.arange(12).reshape(6, 2), total: 100, best: 0},
    **{live: [1, 1, 0, 1, 1, 1], limit: 5, near: [[1, 2], [0, -1], [-1, -1], [5, 4], [3, 3], [0, 1]]},
    **{hits: None, weights: None},
}
STAGE, PORT, TERM = (
    lm.SourceOrigin("model.dsl", line, label) for line, label in enumerate(["step", "port", "term"], 1)
)


def explicit(evaluator, reads=None, over=items, **options):
    """Publications are the keywords that hold one."""
    publications = {name: options.pop(name) for name in list(options) if isinstance(options[name], lm.Publication)}
    return lm.Law(lm.Stage(over, reads, publications, evaluator, **options))


@pytest.fixture
def agree(prepare):
    def state(law, parameters):
        prepared = prepare(law, VALUES)
        prepared.run(**parameters)
        stores = [store for store in VALUES if store in law.descriptors.values() and store is not near]
        return {store: repr(prepared.numpy(store)) for store in stores}

    def agree(notation, other, **parameters):
        assert state(other, parameters) == state(notation, parameters)

    return agree


def test_gathers_samples_and_keys(agree):
    @lm.law(items)
    def notation(i, *, scale: np.float32):
        lanes = lm.samples(x[near(i)])
        y[i] = sum(lanes) * scale + lanes[1].endpoint + x[5 - i] + total[owner(i)][0] + (x[i + 3] if i < 3 else 0)
        v[i] = np.array([min(lanes, default=0), sum(lm.samples(x[members(key[i])]))])

    def evaluate(item, reads, parameters):
        lanes, lookup = reads["near"], reads["any"]
        value = sum(lanes) * parameters["scale"] + lanes[1].endpoint + lookup[5 - item] + reads["total"][0]
        pair = [lm.fold(lanes, combine=min, empty=0), lm.fold(lm.samples(x[members(reads["key"][0])]))]
        return {"first": value + reads["maybe"][item + 3].value, "second": np.array(pair)}

    reads = {"near": lm.Access(x, near, required=False), "any": lm.Access(x, anywhere), "key": lm.Access(key, own)}
    reads |= {"total": lm.Access(total, owner), "maybe": lm.Access(x, anywhere, required=False)}
    ports = {"first": lm.Publication(y, own, lm.Unique()), "second": lm.Publication(v)}
    agree(notation, explicit(evaluate, reads, parameters=[lm.Parameter("scale", np.float32)], **ports), scale=2)


def test_coordinates_give_the_notations_own_ir():
    grid = lm.Space((4, 5), name="grid")
    u = lm.Field(grid, np.float32, name="u")

    @lm.law(lm.periodic(grid))
    def step(i, j):
        u[i, j] = u[i - 1, j] + u[i, j + 1]

    def evaluate(item, reads, parameters):
        i, j = lm.coordinates()
        return {"next": reads["u"][i - 1, j] + reads["u"][i, j + 1]}

    law = explicit(evaluate, {"u": lm.Access(u)}, lm.periodic(grid), next=lm.Publication(u), name="step")
    assert law.to_mlir(locations=False) == step.to_mlir(locations=False)


def test_ghosts(run):
    halo = lm.Space(2)
    outside = lm.Field(halo, np.float32)
    sides = lm.BoundaryRelation(lm.AffineRelation(items, items, [-1, 1]), lm.GhostBoundary(1, 1, halo))
    reads = {"x": lm.Access(x, sides, ghost=outside)}
    law = explicit(lambda item, reads, _: {"out": sum(reads["x"])}, reads, out=lm.Publication(y))
    got = run(law, VALUES | {outside: [10, 20], sides: [0, *[-1] * 6, 1]})(y)
    assert got.tolist() == [9, 7, 0, -1, 10, 15]


def test_every_law_of_a_field(agree):
    @lm.law(items)
    def notation(i):
        y[near(i)] = lm.reduce((x[i], 1), op=lambda a, b: a * 2 + b, seed=0)
        total[key[i]] -= x[i]
        best[owner(i)] = lm.resolve(score=abs(x[i]) // 2, payload=Hit(i, x[i]), tie=-i, sense="max", bounds=(0, 9))
        limit[0] = lm.reduce(key[i], op=operator.xor, order="tree")
        v[near(5 - i)] += np.array([x[i], 1])
        if x[i] > 3:
            live[5 - i] = lm.unique(True, onempty=False)

    def evaluate(item, reads, parameters):
        value, bin_ = x[item], key[item]
        return {
            "spread": [value, 1],
            "deposit": lm.Emit(-value, key=bin_),
            "pick": lm.Emit(Hit(item, value), score=abs(value) // 2, tie=-item),
            "parity": lm.Emit(bin_, key=0),
            "push": lm.Emit(np.array([value, 1]), key=near(5 - item)),
            "flag": lm.Emit(True, when=value > 3, key=5 - item),
        }

    ports = {
        "spread": lm.Publication(y, near, lm.Reduce(lambda a, b: a * 2 + b, seed=0)),
        "deposit": lm.Publication(total, lm.RuntimeRelation(items, bins, 1), lm.Reduce()),
        "pick": lm.Publication(best, owner, lm.Resolve(sense="max", bounds=(0, 9))),
        "parity": lm.Publication(limit, law=lm.Reduce(operator.xor, order="tree")),
        "push": lm.Publication(v, law=lm.Reduce()),
        "flag": lm.Publication(live, anywhere, lm.Unique(onempty=False)),
    }
    agree(notation, explicit(evaluate, **ports))


def test_a_list_has_one_write_per_lane(agree):
    @lm.law(items)
    def notation(i):
        first, second = lm.samples(x[near(i)])
        if first.present and x[i] > 0:
            y[first.endpoint] += 1
        if second.present:
            y[second.endpoint] += x[i]

    port = lm.Publication(y, near, lm.Reduce())
    agree(notation, explicit(lambda item, *_: {"out": [lm.Emit(1, when=x[item] > 0), x[item]]}, out=port))


def test_collections(agree):
    @lm.law(items)
    def fill(i):
        hits.append(Hit(i, x[i]), group=key[i], by=-i)
        if x[i] > 0:
            hits.append(Hit(-i, 1), group=0, by=0)
        weights.append(x[i], group=key[i])

    @lm.law(bins)
    def look(g):
        group = lm.bounded(hits[g], maximum=6)
        total[g] = sum(hit.weight for hit in group) + len(group) + max(lm.bounded(weights[g], maximum=3))
        best[g] = Hit(lm.source_position(hits, g, 1) + lm.count(hits), hits.records[g].weight)

    @lm.law(hits)
    def each(k):
        y[hits.records[k].item % 6] += k

    def produce(item, reads, parameters):
        both = [
            lm.Emit(Hit(item, x[item]), group=key[item], by=-item),
            lm.Emit((-item, 1), when=x[item] > 0, group=0, by=0),
        ]
        return {"both": both, "plain": lm.Emit(x[item], group=key[item])}

    def consume(item, reads, parameters):
        weight = lm.fold(reads["hits"], map=lambda hit: hit.weight) + lm.count(reads["hits"]) + np.max(reads["weights"])
        return {"sum": weight, "hit": Hit(reads["where"] + reads["count"], reads["hits"].records[item].weight)}

    def scatter(item, reads, parameters):
        return {"out": lm.Emit(item, key=reads["hits"].records[item].item % 6)}

    reads = {"hits": lm.CollectionAccess(hits, 6), "weights": lm.CollectionAccess(weights, 3)}
    reads |= {"count": lm.CollectionCount(hits), "where": lm.SourcePositionAccess(hits, 1)}
    stages = [
        explicit(produce, both=lm.Publication(hits, law=lm.Collect()), plain=lm.Publication(weights)),
        explicit(consume, reads, bins, sum=lm.Publication(total), hit=lm.Publication(best)),
        explicit(scatter, reads, hits, out=lm.Publication(y, law=lm.Reduce())),
    ]
    agree(lm.sequence(fill, look, each), lm.sequence(*stages))


def test_an_ordered_stage_under_every_control(agree):
    controls = {"mask": live, "prefix": limit, "gate": lm.Parameter("go", np.bool_), "subset": owner}

    @lm.ordered(items, by=x, state={y: x, total: total}, **controls)
    def notation(i):
        total[key[i]] += y[i]
        y[5 - i] = total[key[i]]
        lm.halt_when(x[i] > 0)

    def evaluate(item, reads, parameters):
        lm.publish("sum", reads["total"][0] + reads["y"][item])
        lm.halt_when(x[item] > 0)
        return {"copy": lm.Emit(reads["total"][0], key=5 - item)}

    ports = {"sum": lm.Publication(total, owner, lm.OrderedFold(by=x))}
    ports["copy"] = lm.Publication(y, anywhere, lm.OrderedFold(initial=x))
    reads = {"total": lm.Access(total, owner), "y": lm.Access(y)}
    agree(notation, explicit(evaluate, reads, control=lm.Control(**controls), **ports), go=True)


def test_branches_loops_and_small_arrays(agree):
    @lm.law(items)
    def notation(i):
        value, counts = x[i + 1] if i < 5 else 0, np.zeros(2, np.float32)
        for k in lm.bounded(range(i), maximum=5):
            counts[k % 2] += v[k][k % 2]
            total[k % 3] += value
            if counts.sum() > 6:
                break
        y[i] = (1.5, value, 3)[key[i]] + int(np.linalg.norm(v[i])) if i % 2 else -1
        v[i] = counts @ np.array([[1, 0], [value, 2]], np.float32)

    def evaluate(item, reads, parameters):
        def step(counts, k):
            lm.publish("sum", lm.Emit(value, key=k % 3))
            return lm.put(counts, k % 2, counts[k % 2] + v[k][k % 2])

        value = lm.cond(item < 5, lambda: reads["x"][item + 1], lambda: 0)
        rounds = lm.bounded(lm.span(item), maximum=5)
        counts = lm.loop(rounds, step, np.zeros(2, np.float32), until=lambda counts: counts.sum() > 6)
        chosen = lm.take((1.5, value, 3), key[item]) + lm.inline(int, np.linalg.norm(v[item]))
        return {"vector": counts @ np.array([[1, 0], [value, 2]]), "scalar": lm.where(item % 2, chosen, -1)}

    ports = {"sum": lm.Publication(total, law=lm.Reduce()), "vector": lm.Publication(v), "scalar": lm.Publication(y)}
    agree(notation, explicit(evaluate, {"x": lm.Access(x)}, **ports))


def root(value, *, floor=0):
    assert value > -2, "too low"
    if value < floor:
        return 0
    return math.sqrt(value)


def test_an_inlined_helper_is_notation_and_is_called_from_the_origin(run, fails):
    law = explicit(lambda item, *_: {"out": lm.inline(root, x[item], floor=2)}, out=lm.Publication(y), origin=STAGE)
    assert run(law, {x: [1, 4, 9, -1, 16, 0], y: None})(y).tolist() == [0, 2, 3, 0, 4, 0]
    with fails("assertion") as caught:
        run(law, VALUES)
    assert (caught.value.origin.label, caught.value.origin.caller) == ("root", STAGE)


def checked_term(item, reads, parameters):
    with lm.located(TERM):
        lm.check(x[item] > -2, "too low", x[item])
    return {"out": 0}


@pytest.mark.parametrize(
    ("contract", "item", "origin", "evaluator", "law"),
    [
        ("assertion", 4, TERM, checked_term, lm.Unique()),
        ("assertion", 3, STAGE, lambda item, *_: {"out": lm.check(item < 3, "too far")}, lm.Unique()),
        ("absent_lane", 1, STAGE, lambda item, reads, _: {"out": reads["near"][0]}, lm.Unique()),
        ("out_of_range", 5, STAGE, lambda item, *_: {"out": x[item + 1]}, lm.Unique()),
        ("out_of_range", 3, PORT, lambda item, *_: {"out": lm.Emit(0, key=item * 2)}, lm.Reduce()),
        ("conflict", 2, PORT, lambda item, *_: {"out": lm.Emit(0, key=key[item])}, lm.Unique()),
        ("coverage", 1, PORT, lambda item, *_: {"out": lm.Emit(0, when=x[item] > 0)}, lm.Unique(total=True)),
        ("invalid_score", 1, PORT, lambda item, *_: {"out": lm.Emit(0, score=np.sqrt(x[item]))}, lm.Resolve()),
        ("bound_exceeded", 3, STAGE, lambda item, *_: {"out": lm.fold(lm.bounded(lm.span(item), 2))}, lm.Unique()),
    ],
)
@pytest.mark.parametrize("backend", ["reference", "cpu", "cuda-emulated"])
def test_a_failure_keeps_its_origin_through_text(run, fails, contract, item, origin, evaluator, law):
    port = lm.Publication(y, law=law, origin=PORT)
    made = explicit(evaluator, {"near": lm.Access(x, near)}, out=port, origin=STAGE)
    again = lm.parse(made.to_mlir())
    values = {again.descriptors[name]: VALUES[old] for name, old in made.descriptors.items() if old in VALUES}
    with fails(contract) as caught:
        run(again, values)
    assert (caught.value.item, caught.value.origin) == (item, origin)


def test_a_failure_shows_the_line_of_the_domains_own_file(tmp_path, prepare, fails):
    (tmp_path / "model.dsl").write_text("model decay\n  y = 1 / x\n", encoding="utf-8")
    origin = lm.SourceOrigin(str(tmp_path / "model.dsl"), 2, label="decay", column=9)
    with fails("assertion") as caught:
        prepare(explicit(lambda item, *_: lm.check(x[item] != 1, "a pole"), origin=origin), VALUES).run()
    assert "      2 |   y = 1 / x\n        |         ^\n" in str(caught.value)


def escaping(item, reads, parameters):
    found = []
    lm.cond(item > 2, lambda: found.append(x[item + 1]))
    return {"out": found[0]}


def changing(item, reads, parameters):
    vector = np.zeros(2)
    vector[0] = x[item]


@pytest.mark.parametrize(
    ("evaluator", "contract", "text"),
    [
        (lambda item, *_: {"out": 1 if item else 0}, "unsupported_syntax", "lm.where"),
        (lambda item, *_: {"out": max(x[item], 0)}, "unsupported_syntax", "np.maximum"),
        (lambda item, *_: {"out": math.sqrt(x[item])}, "unsupported_syntax", "NumPy's functions"),
        (lambda item, *_: {"out": np.float32(item)}, "unsupported_syntax", "astype"),
        (lambda item, *_: {"out": (1, 2)[item]}, "unsupported_syntax", "lm.take"),
        (changing, "unsupported_syntax", "lm.put"),
        (lambda item, reads, _: {"out": reads["missing"]}, "evaluator", "no read 'missing'"),
        (lambda item, *_: {"out": 1, "other": 2}, "evaluator", "no publication 'other'"),
        (lambda item, *_: {}, "evaluator", "gives 'out' no result"),
        (lambda item, *_: 3, "evaluator", "returns a dict"),
        (lambda item: None, "evaluator", "TypeError"),
        (lambda item, *_: {"out": 1 / 0}, "evaluator", "ZeroDivisionError"),
        (lambda item, *_: {"out": lm.Emit(1, group=0)}, "evaluator", "takes no `group`"),
        (lambda item, *_: {"out": lm.Emit(1, score=0)}, "type", "Resolve"),
        (lambda item, *_: {"out": v[item]}, "type", "a number"),
        (escaping, "outside_stage", "outside the branch"),
    ],
)
def test_mistakes_of_an_evaluator(evaluator, contract, text, fails):
    with fails(contract) as caught:
        explicit(evaluator, out=lm.Publication(y))
    assert text in str(caught.value) and caught.value.origin.file == __file__


def test_the_evaluator_is_called_once():
    calls = []

    def evaluate(item, reads, parameters):
        calls.append(item)
        return {"out": lm.loop(range(1000), lambda total, k: total + x[item] * k, 0)}

    law = lm.repeat(explicit(evaluate, out=lm.Publication(y)), 2)
    assert law.to_mlir().count("arith.mulf") == len(calls) == 1
