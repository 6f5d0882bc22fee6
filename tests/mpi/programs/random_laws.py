"""The fuzzer's programs on ranks, against the reference: `mpiexec -n 3 python random_laws.py FIRST COUNT`."""

import math
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from harness import BACKEND, COMM, dealt, rows_of

import localmath as lm
from localmath.passes.distribute import accesses, collections, multilevel, pages
from tools.fuzz import comparison, inputs, programs


class OwnedInputs(inputs.Inputs):
    by_rows = False
    """Whether each rank gives only some rows of most fields and fixed tables."""

    def field(self, field, seed, layout, *rest, **options):
        whole, axes = super().field(field, seed, "owned", *rest, **options), len(field.space.shape)
        if not self.by_rows or seed % 3 == 0:
            return whole
        size = math.prod(whole.values.shape[:axes])
        return rows_of(whole.values.reshape(size, *whole.values.shape[axes:]), dealt(size, seed))

    def relation(self, relation, seed, *rest, **options):
        whole = super().relation(relation, seed, *rest, **options)
        if self.by_rows and seed % 5 and isinstance(relation, lm.FixedRelation) and isinstance(whole, dict):
            return rows_of(whole, dealt(len(whole["endpoints"]), seed))
        return whole


def partition_for(law, seed):
    """Now and then every item gets a random owner, or the last axis is cut."""
    rng = np.random.default_rng(seed)
    spaces = [space for space in law.descriptors.values() if isinstance(space, lm.Space) and space.size > 1]
    if not spaces or (kind := rng.integers(5)) > 1:
        return {}
    space = max(spaces, key=lambda space: space.size)
    owners = rng.integers(COMM.size, size=space.shape)
    owners = rows_of(owners.ravel(), dealt(space.size, seed)) if seed % 2 else owners
    return {space: owners if kind else (1,) * (len(space.shape) - 1) + (COMM.size,)}


def compare(seed, folder, ways):
    path = folder / f"program_{seed}.py"
    path.write_text(programs.generate(seed))
    try:
        program = comparison.load(path)
    except lm.LocalMathError:
        return "invalid"
    rng = random.Random(seed)
    tuning = program.tunings[0] | {"depth": rng.choice([0, 2, 3, 5])}
    options = {"threads": 1 + seed % 2, "tuning": tuning, "partition": partition_for(program.law, seed)}
    accesses.SMALL, pages.PAGE = rng.choice([2, 64]), rng.choice([1, 3, 256])  # the programs' spaces are small
    collections.FEWEST = rng.choice([1, 1, 1, 2**16])
    OwnedInputs.by_rows, multilevel.SMALL_GRAPH, multilevel.ROOM_A_RANK = rng.random() < 0.7, rng.choice([0, 2**18]), 64
    try:
        actual = comparison.observe(program, features := set(), backend=BACKEND, comm=COMM, **options)
    except lm.LocalMathError as error:
        if error.contract == "uninitialized":
            return "invalid"
        raise
    OwnedInputs.by_rows = False
    ways.update(feature for feature in features if feature.startswith("ranks"))
    if COMM.rank == seed % COMM.size:
        for name, value in comparison.observe(program, set(), backend="reference").items():
            value = "" if name.startswith("lines") and COMM.rank else value  # the first rank prints
            assert not (found := comparison.difference(value, actual[name])), f"seed {seed}: {name}: {found}"
    return "agrees"


def ways_of(prepared):
    yield from ["ranks on tables"] * bool(getattr(prepared, "_replaced", None))
    yield from ["ranks collections"] if prepared.ranks() and prepared.ranks()["collections"] else ()
    for stage in prepared.ranks()["stages"] if prepared.ranks() else ():
        yield from (f"ranks {name}" for name in (stage["runs"], "gathers", "pages", "moves") if stage.get(name, True))


def main(first, count):
    comparison.Inputs, comparison._features, ways, verdicts = OwnedInputs, ways_of, Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first, first + count):
            try:
                verdicts[compare(seed, Path(folder), ways)] += 1
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
    COMM.Barrier()
    if COMM.rank == 0:
        print(verdicts["agrees"], "agree,", verdicts["invalid"], "are not valid;", dict(ways))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
