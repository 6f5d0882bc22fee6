"""A quick slice of the fuzzer: every backend has the bits and the failures of the reference."""

import numpy as np
import pytest

from localmath.passes.schedule.strategies import STRATEGIES
from tools.fuzz.comparison import ON_HOST, Verdict, compare, difference
from tools.fuzz.inputs import Inputs
from tools.fuzz.journal import Journal
from tools.fuzz.programs import generate
from tools.fuzz.shrinking import shrink

# A short program for each thing that a schedule can do, and for each failure. After a change to the generator, a
# campaign's journal says which seeds have them.
SEEDS = {
    498: {"direct", "alternates"},
    847: {"streams"},
    1056: {"fused", "time tiles"},
    85: {"time tiles"},
    46: {"time tiles"},
    382: {"producer tiles"},
    967: {"producer tiles"},
    583: {"shadow"},
    1188: {"scatter"},
    1367: {"serial", "sorted"},
    1292: {"sift", "route-writes"},
    490: {"sift-copies"},
    120: {"winners", "checks"},
    760: {"route-items"},
    104: {"buckets"},
    769: {"private", "batches", "atomic"},
    56: {"contest"},
    163: {"chain", "sieve"},
    4027: {"logged"},
    729: {"tree"},
    7930: {"merge"},
    2640: {"rotates"},
    1071: {"append", "compress", "group", "sort"},
    523: {"walk"},
    1066: {"out_of_range"},
    1007: {"absent_lane"},
    841: {"invalid_control"},
    170: {"conflict", "owner"},
    1235: {"coverage"},
    522: {"overflow"},
    1057: {"bound_exceeded"},
}
LARGE_SEEDS = [7, 10, 19, *(pytest.param(seed, marks=pytest.mark.long) for seed in (43, 52, 57))]
"""Thousands of items, which cross a GPU's blocks and its sort's tiles."""


@pytest.fixture
def agreed(tmp_path):
    def agreed(source, backends):
        path = tmp_path / "program.py"
        path.write_text(source)
        verdict = compare(path, backends)
        assert verdict.kind == "agrees", f"{verdict.backend}: {verdict.detail}\n{source}"
        return verdict

    return agreed


@pytest.mark.parametrize("seed", SEEDS)
def test_both_targets_agree_with_the_reference(agreed, seed):
    missing = {*SEEDS[seed]}
    for backends in (["cpu2", "forward"], ["cpu7"], ["cpu1"], ["reverse"]):
        if missing:
            verdict = agreed(generate(seed), backends)
            missing -= {*verdict.features, *verdict.contracts}
    assert not missing


@pytest.mark.long
@pytest.mark.parametrize("seed", SEEDS)
def test_every_backend_agrees_with_the_reference(agreed, seed):
    agreed(generate(seed), ON_HOST)


@pytest.mark.parametrize(("seed", "backend"), [(1292, "cpu64"), (760, "cpu256"), (4027, "cpu64")])
def test_they_agree_on_many_threads(agreed, seed, backend):
    assert SEEDS[seed] & {*agreed(generate(seed), [backend]).features}


def test_they_agree_at_three_values_of_the_extents(agreed):
    verdict = agreed(generate(1, "small", has_extents=True), ["cpu2", "static"])
    assert verdict.ways[1:] == ["generic, from the cache"] * 2


def test_they_agree_on_stages_that_add_to_a_collection(agreed):
    sources = (source for source in map(generate, range(6, 9999, 16)) if source.count("@lm") <= 3)
    agreed(next(source for source in sources if "inputs.contents" in source and ", by=" in source), ["cpu2", "reverse"])


@pytest.mark.parametrize(
    ("seed", "backend"), [pytest.param(1056, "cpu7-edited", marks=pytest.mark.long), (769, "cpu2-edited")]
)
def test_an_edited_schedule_has_the_same_bits_or_is_refused(agreed, seed, backend):
    assert "edited" in agreed(generate(seed), [backend]).features


def test_a_planted_failure_leaves_the_same_state(agreed):
    sources = (generate(seed, "small") for seed in range(17, 9999, 32))
    sorting = next(source for source in sources if "(space2, by=f1, state={f2: f3})" in source and "] = 0" in source)
    assert "duplicate_order" in agreed(sorting, ["cpu2"]).contracts


def test_the_seeds_reach_every_strategy():
    assert set(STRATEGIES) <= set().union(*SEEDS.values())


@pytest.mark.parametrize("seed", LARGE_SEEDS)
def test_they_agree_on_large_spaces(agreed, seed):
    assert agreed(generate(seed, "large"), ["cpu7", "forward", "reverse"]).features


def test_bits_are_compared_but_not_those_of_nan():
    assert difference(np.array([np.nan, 1.0]), np.array([-np.nan, 1.0])) is None
    assert "at (1,)" in difference(np.array([1.0, 0.0]), np.array([1.0, -0.0]))
    assert "at (0,)" in difference(np.array([np.nan]), np.array([0.0]))


def test_a_write_between_borrowed_elements_is_noticed():
    for stray in (False, True):
        inputs = Inputs()
        view = inputs.laid_out(np.arange(4.0), "gaps")
        np.lib.stride_tricks.as_strided(view, (3,), (8,))[1 if stray else 2] = 9
        assert inputs.has_stray_writes() == stray


def test_shrinking_keeps_what_fails():
    source = next(source for source in map(generate, range(99)) if "lm.resolve(" in source and source.count("@lm") > 2)
    small = shrink(source, lambda text: "lm.resolve(" in text)
    assert "lm.resolve(" in small and len(small) < len(source)


def test_a_journal_resumes_and_counts_each_program_once(tmp_path):
    path = tmp_path / "journal.jsonl"
    Journal(path).add("first", "gcc", Verdict("differs"))
    resumed = Journal(path)
    assert resumed.has_faults and not resumed.has_agreed("first")
    resumed.add("first", "gcc", Verdict("agrees", features=["fused"]))
    assert not Journal(path).has_faults
    assert Journal(path).tally().startswith("1 programs: agrees (1)\nagreed on: gcc (1)\nschedules used: fused (1)")
