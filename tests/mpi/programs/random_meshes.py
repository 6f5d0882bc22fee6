"""Random sites through tables, their inverses and compositions, given whole or by rows. The arguments: FIRST COUNT."""

import random

import numpy as np
from harness import BACKEND, COMM, RANK, RANKS, bindings_of, dealt, rows_of, run_seeds
from random_sites import Stage, outcomes

import localmath as lm
from localmath.passes.distribute import accesses, multilevel, owners, pages

PAIRS = [(a, b) for a in range(4) for b in range(4)]


class MeshStage(Stage):
    def lane(self, space, kinds):
        relation, lane = f"%{self.rng.choice(kinds)}{self.domain}{space}", self.rng.randrange(2)
        return self.add(f"law.lane {relation}[{self.own()}, {self.add(f'arith.constant {lane} : i64')}]")

    def site(self, space):
        if self.rng.random() < 0.3:
            return super().site(space)
        return self.add(f"law.at %s{space}[{self.lane(space, ['r', 'r', 'r', 'twice'])}]")

    def read(self):
        if self.rng.random() < 0.6:
            return super().read()
        lane = self.lane(space := self.rng.randrange(4), ["back"])
        there, x = f"%there{len(self.lines)}", f"%x{len(self.lines)}"
        read = f"{there} = law.at %s{space}[{lane}]\n{x} = law.read %f{space}_0[{there}] : i64\nscf.yield {x} : i64"
        is_present = self.add(f"arith.cmpi sge, {lane}, %zero : i64")
        x = self.add(f"scf.if {is_present} -> (i64) {{\n{read}\n}} else {{\nscf.yield {lane} : i64\n}}")
        self.value = self.add(f"arith.addi {x}, {self.value} : i64")


def text_of(rng, shapes):
    lines = [f'%s{k} = law.space "s{k}" {shape}' for k, shape in enumerate(shapes)]
    lines += [f'%f{k}_{n} = law.field "f{k}_{n}" on %s{k} : i64' for k in range(4) for n in range(2)]
    lines += ['%one = law.space "one" [1]', '%total = law.field "total" on %one : i64']
    lines += [f'%found{k} = law.collection "found{k}" capacity 400 provenance : i64' for k in range(3)]
    lines += [f'%r{a}{b} = law.fixed "r{a}{b}" %s{a} to %s{b} degree 2' for a, b in PAIRS]
    lines += [f'%back{a}{b} = law.inverse "back{a}{b}" %r{b}{a} degree {rng.choice([9, 80, 80])}' for a, b in PAIRS]
    lines += [f'%twice{a}{b} = law.compose "twice{a}{b}" %r{a}{(a + 1) % 4}, %r{(a + 1) % 4}{b}' for a, b in PAIRS]
    computed = rng.choice([0, 0, 0.3])
    stages = [MeshStage(rng, number, shapes, computed, False).text() for number in range(rng.randint(1, 3))]
    return "\n".join(["builtin.module attributes {law.version = 1} {", *lines, "law.repeat rounds 2 {", *stages, "}}"])


def table_of(rng, rows, size):
    """Its lanes lead nearby or anywhere. Now and then one is absent, or bad."""
    table = (np.arange(rows)[:, np.newaxis] * size // rows + rng.integers(rng.choice([2, size]), size=(rows, 2))) % size
    if rng.random() < 0.05:
        table[rng.integers(rows), 1] = rng.choice([-1, -1, size])
    return table


def observed(law, bindings, **options):
    try:
        prepared = lm.prepare(law, bindings, **options)
    except lm.LocalMathError as error:
        return None, (error.contract, error.item, error.actual)
    return prepared, outcomes(prepared, law)


def ways_taken(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    accesses.SMALL, pages.PAGE, owners.LANES_TO_CUT = rng.choice([2, 64]), rng.choice([1, 3, 256]), rng.choice([2, 64])
    multilevel.SMALL_GRAPH, multilevel.ROOM_A_RANK = rng.choice([0, 2**18]), 64
    shapes = [[rng.randint(2, 120)], [rng.randint(2, 60)], [rng.randint(2, 8), rng.randint(2, 8)], [rng.randint(2, 9)]]
    try:
        law = lm.parse(text_of(rng, shapes))
    except lm.LocalMathError as error:
        assert error.contract == "conflict", f"seed {seed}: {error}"
        return None
    named, sizes = law.descriptors, [int(np.prod(shape)) for shape in shapes]
    whole = bindings_of(law, {named[f"r{a}{b}"]: table_of(numbers, sizes[a], sizes[b]) for a, b in PAIRS})
    own, even = dict(whole), np.array_split(numbers.permutation(sizes[0]), RANKS)[RANK]
    for a, b in PAIRS if rng.random() < 0.8 else ():
        at = even if a == 0 and seed % 2 else dealt(sizes[a], seed + a + b)
        own |= {
            key: rows_of(whole[key].values, at)
            for key in (named[f"r{a}{b}"], named["f0_0"])
            if a == 0 or key.name[0] == "r"
        }
    asked = rows_of(numbers.integers(RANKS, size=sizes[1]), dealt(sizes[1], seed))
    partition = rng.choice([{}, {}, {}, {"s1": asked}, {"s2": (1, RANKS)}, {"s3": "whole"}])
    prepared, actual = observed(law, own, backend=BACKEND, comm=COMM, partition=partition)
    assert all(other == actual for other in COMM.allgather(actual)), f"seed {seed}"
    if seed % RANKS == RANK:
        expected = observed(law, whole, backend="reference")[1]
        assert actual == expected, f"seed {seed}: {actual[0]}, {expected[0]}"
    if prepared is None:
        return {"is refused"}
    stages = prepared.ranks()["stages"]
    found = {name for stage in stages for name in ("gathers", "pages") if stage[name]}
    return {"fails" if actual[0] else "runs", *(stage["runs"] for stage in stages), *found}


if __name__ == "__main__":
    run_seeds(ways_taken)
