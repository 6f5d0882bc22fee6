"""An evaluator's mistakes that plain Python would answer quietly, by a length or by identity."""

import numpy as np
import pytest

import localmath as lm

items = lm.Space(3)
flag, x, y = lm.Field(items, np.bool_), lm.Field(items, np.float32), lm.Field(items, np.float32)
kept, mode = lm.Collection(np.int32, 3, groups=items), lm.Parameter("mode", np.int32)
own, pair = lm.IdentityRelation(items), lm.AffineRelation(items, items, [0, 0])
READS = {
    "gather": lm.Access(flag, own),
    "pair": lm.Access(flag, pair),
    "samples": lm.Access(flag, own, required=False),
    "keyed": lm.Access(flag),
    "maybe": lm.Access(x, required=False),
    "group": lm.CollectionAccess(kept, 3),
}


def giving(result, over=items):
    def evaluate(item, reads, parameters):
        return {"y": result(item, reads)}

    return lm.Law(lm.Stage(over, READS, {"y": lm.Publication(y)}, evaluate, [mode]))


@pytest.mark.parametrize(
    "result",
    [
        lambda i, reads: lm.Emit(1, when=reads["gather"]),
        lambda i, reads: lm.Emit(1, when=[i > 0, i > 1]),
        lambda i, reads: lm.Emit(1, when=None),
        lambda i, reads: lm.cond(reads["keyed"], lambda: 1, lambda: 2),
        lambda i, reads: lm.check((i > 0, "a message")),
        lambda i, reads: lm.loop(range(3), lambda total, k: total + k, 0, until=lambda total: (total > i,)),
        lambda i, reads: lm.where(reads["gather"] == 0, 1, 2),
        lambda i, reads: lm.where(reads["samples"][0] != 0, 1, 2),
        lambda i, reads: lm.where(reads["keyed"] == 0, 1, 2),
        lambda i, reads: 1 if any(reads["samples"]) else 2,
    ],
)
def test_several_values_are_not_one_condition(fails, result):
    with fails("type"):
        giving(result)


@pytest.mark.parametrize(
    "test",
    [lambda reads: reads["gather"], lambda reads: reads["group"], lambda reads: kept.records, lambda reads: mode],
)
def test_an_if_cannot_know_what_only_the_running_stage_does(fails, test):
    with fails("unsupported_syntax", match="no truth"):
        giving(lambda i, reads: 1 if test(reads) else 2)


def test_where_selects_lane_by_lane_and_a_parameter_compares_by_value(run):
    law = giving(lambda i, reads: lm.where(reads["pair"], (1, 2), 0).sum() + lm.where(mode == 4, 10, 20))
    assert run(law, {flag: [1, 0, 1], y: None}, mode=4)(y).tolist() == [13, 10, 13]


@pytest.mark.parametrize(("over", "expected"), [(items, [2, 3, 0]), (lm.periodic(items), [2, 3, 1])])
def test_a_sample_by_keys_wraps_where_a_read_does(run, over, expected):
    law = giving(lambda i, reads: reads["maybe"][i + 1].value, over)
    assert run(law, {x: [1, 2, 3], y: None}, mode=0)(y).tolist() == expected


def test_an_option_that_would_have_no_effect_is_refused(fails):
    with fails("descriptor", match="GhostBoundary"):
        lm.Access(x, ghost=y)
    with fails("descriptor", match="relation's lanes"):
        lm.Publication(kept, pair, lm.Collect())
    with pytest.raises(lm.LocalMathError, match="takes no `key`"):
        lm.Law(lm.Stage(items, {}, {"c": lm.Publication(kept)}, lambda i, *_: {"c": lm.Emit(i, key=0, group=i)}))


@pytest.mark.parametrize("result", [lambda i, reads: int(i in {0, 1}), lambda i, reads: {0: 5}.get(i, 2)])
def test_a_set_or_a_dict_cannot_find_a_symbolic_value(fails, result):
    with fails("unsupported_syntax", match="a set or a dict"):
        giving(result)


def test_a_stage_built_in_an_evaluator_cannot_use_its_values(run, fails):
    with fails("outside_stage"):
        giving(lambda i, reads: giving(lambda j, reads: i + j))

    def after_building_another(i, reads):
        giving(lambda j, reads: j)
        return i * 2

    assert run(giving(after_building_another), {y: None}, mode=0)(y).tolist() == [0, 2, 4]


def test_state_has_one_initial_field(fails):
    ports = {"a": lm.Publication(y, lm.OrderedFold(initial=x)), "b": lm.Publication(y, lm.OrderedFold(initial=y))}
    with fails("descriptor", match="disagree on an initial field"):
        lm.Stage(items, {}, ports, lambda *_: {})


def test_numpy_is_not_left_to_guess(fails):
    with fails("type", match="a sample"):
        giving(lambda i, reads: np.array(reads["samples"]).sum())
    with pytest.raises(lm.LocalMathError, match="lm.take"):
        giving(lambda i, reads: np.ones(3)[i])


def test_an_empty_list_of_records_empties_the_collection(run):
    records = lm.Collection(np.int32, 3)
    law = lm.Law(lm.Stage(items, {}, {"records": lm.Publication(records)}, lambda *_: {"records": []}))
    assert run(law, {records: [1, 2]})(records).count == 0
