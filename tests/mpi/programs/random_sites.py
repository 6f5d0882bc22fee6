"""Random sites: transposed, staggered, constant, computed, wrapped or out of range. The arguments are FIRST COUNT."""

import random

import numpy as np
from harness import BACKEND, COMM, RANK, RANKS, bindings_of, run_seeds

import localmath as lm
from localmath.passes.distribute import accesses, collections, pages, relays, shifts
from localmath.runtime.ranks import balance, rosters

FOLD = """combine {
^bb0(%so_far: i64, %x: i64):
  %three = arith.constant 3 : i64
  %scaled = arith.muli %so_far, %three : i64
  %next = arith.addi %scaled, %x : i64
  law.yield %next : i64
}"""
SUM = "combine {\n^bb0(%so_far: i64, %x: i64):\n%next = arith.addi %so_far, %x : i64\nlaw.yield %next : i64\n}"
KINDS = ["own", "own", "unique", "reduce", "reduce", "sum", "resolve", "tree", "in order", "collect", "best"]
BLANK = "{\n%blank = arith.constant 7 : i64\nlaw.yield %blank : i64\n}"


class Stage:
    """`particles` are items of the last space that read only their own elements of it, and compute every other site."""

    def __init__(self, rng, number, shapes, computed, particles):
        self.rng, self.number, self.shapes = rng, number, shapes
        self.domain, self.particles = 3 if particles else rng.choice([0, 0, 0, 1, 2, 3]), particles
        self.computed = 1 if particles else computed
        self.binders = [f"%b{axis}" for axis in range(len(shapes[self.domain]))]
        self.lines, self.ports, self.value = ["%zero = arith.constant 0 : i64"], {}, "%item"

    def add(self, text):
        self.lines.append(f"{(name := f'%v{len(self.lines)}')} = {text}")
        return name

    def below(self, bound):
        """Computed from what has been read."""
        mixed = self.add(f"arith.addi {self.value}, {self.add(f'arith.constant {len(self.lines)} : i64')} : i64")
        return self.add(f"arith.remui {mixed}, {self.add(f'arith.constant {bound} : i64')} : i64")

    def own(self):
        return self.add(f"law.at %s{self.domain}[{', '.join(self.binders)}]")

    def site(self, space):
        rng, shape, binders = self.rng, self.shapes[space], self.binders
        if self.particles and space == self.domain:
            return self.own()
        if rng.random() < self.computed / 4:
            return self.add(f"law.at %s{space}[{self.below(np.prod(shape) + (rng.random() < 0.1))}]")
        plain = len(shape) == len(binders) and rng.random() < 0.8
        chosen = binders if plain else [rng.choice([*binders, *binders, "%zero"]) for _ in shape]
        chosen = [self.below(n) if rng.random() < self.computed else x for x, n in zip(chosen, shape, strict=True)]
        offsets = [rng.choice([0, 0, 1, -1, 2, -3]) for _ in shape]
        wrap = [axis for axis in range(len(shape)) if rng.random() < 0.97]
        return self.add(f"law.at %s{space}[{', '.join(chosen)}] offset {offsets}" + f" wrap {wrap}" * bool(wrap))

    def read(self):
        space = self.rng.choice([self.domain, self.domain, self.rng.randrange(4)])
        site = self.own() if space == self.domain and self.rng.random() < self.computed else self.site(space)
        x = self.add(f"law.read %f{space}_{self.rng.randrange(2)}[{site}] : i64")
        self.value = self.add(f"arith.addi {x}, {self.value} : i64")

    def write(self, kind, space=None):
        rng = self.rng
        if space is None:
            space = self.domain if kind in ("own", "state") else rng.choice([self.domain, rng.randrange(3)])
        store = {"tree": "%total", "in order": "%total", "best": "%total", "collect": f"%found{self.number}"}.get(kind)
        if (store := store or f"%f{space}_{rng.randrange(2)}") in self.ports:
            return
        name = f"%out{len(self.ports)}"
        seed, fill = (f"seed {BLANK}", f"fill {BLANK}") if rng.random() < 0.2 else ("", "")
        self.ports[store] = f"{name} = " + {
            "reduce": f'law.reduce {store} "canonical" {seed} {FOLD}',
            "in order": f'law.reduce {store} "canonical" {seed} {FOLD}',
            "tree": f'law.reduce {store} "tree" {FOLD}',
            "sum": f'law.reduce {store} "canonical" {SUM}',
            "resolve": f"law.resolve {store} scores [i64] {fill}",
            "best": f"law.resolve {store} scores [i64] highest {fill}",
            "collect": f"law.collect {store}",
            "state": f"law.state {store} from {store}",
        }.get(kind, f"law.unique {store} {fill}")
        for _ in range(1 if kind == "unique" else rng.randint(1, 2)):
            keys = f" keys {self.below(3)} : i64" if kind in ("resolve", "best") else ""
            at = self.add("law.at %one[%zero]") if store == "%total" else None
            at = at or (self.own() if kind in ("own", "state") else kind != "collect" and self.site(space))
            publish = f"law.publish {name} {f'at {at}' if at else ''} = {self.value} : i64{keys}"
            if rng.random() < (0.9 if kind in ("collect", "unique") else 0.2):
                is_chosen = self.add(f"arith.cmpi eq, {self.below(rng.choice([2, 9]))}, %zero : i64")
                publish = f"scf.if {is_chosen} {{\n{publish}\n}}"
            self.lines.append(publish)

    def read_neighbour(self, halo):
        offsets = [self.rng.randint(-max(depth, 1), max(depth, 1)) * (self.rng.random() < 0.6) for depth in halo]
        wrap = [axis for axis, depth in enumerate(halo) if offsets[axis] and not depth]
        near = f"law.at %s{self.domain}[{', '.join(self.binders)}] offset {offsets}" + f" wrap {wrap}" * bool(wrap)
        x = self.add(f"law.read %f{self.domain}_{self.rng.randrange(2)}[{self.add(near)}] : i64")
        self.value = self.add(f"arith.addi {x}, {self.add(f'arith.addi {self.value}, {self.value} : i64')} : i64")

    def text(self):
        rng, is_ordered = self.rng, not self.particles and self.rng.random() < 0.25
        halo, steps = [rng.choice([0, 0, 1, 2]) * (not self.particles) for _ in self.binders], [1] * len(self.binders)
        if is_ordered and rng.random() < 0.8:
            halo, steps = ([rng.choice(each) for _ in halo] for each in ([0, 1, 1, 1, 1, 2], [1, 1, 1, -1, -1, 2]))
            for _ in range(rng.randint(1, 4)):
                self.read_neighbour(halo)
        else:
            for _ in range(rng.randint(1, 3)):
                self.read()
        if self.particles and not self.number:
            self.write("reduce", rng.randrange(3))
        for _ in range(rng.randint(1, 3)):
            self.write("state" if is_ordered else rng.choice(KINDS))
        head = f'law.stage "s{self.number}" over %s{self.domain} halo {halo} step {steps} {"ordered" * is_ordered} {{'
        arguments = f"^bb0(%item: i64, {': i64, '.join(self.binders)}: i64):"
        return "\n".join([head, arguments, *self.ports.values(), *self.lines, "}"])


def text_of(rng, particles):
    rows, columns, computed = rng.randint(2, 14), rng.randint(2, 9), rng.choice([0, 0.3, 0.6])
    shapes = [[rows, columns], [rows + rng.choice([1, -1, 3]), columns], [columns, rows], [rng.choice([rows, columns])]]
    shapes[3] = [rng.randint(2, 40)] if particles else shapes[3]
    lines = [f'%s{k} = law.space "s{k}" {shape}' for k, shape in enumerate(shapes)]
    lines += [f'%f{k}_{n} = law.field "f{k}_{n}" on %s{k} : i64' for k in range(4) for n in range(2)]
    lines += ['%one = law.space "one" [1]', '%total = law.field "total" on %one : i64']
    lines += [f'%found{k} = law.collection "found{k}" capacity 40 provenance : i64' for k in range(3)]
    moving = [particles and rng.random() < 0.9 for _ in range(rng.randint(1, 3))]
    stages = [Stage(rng, number, shapes, computed, each).text() for number, each in enumerate(moving)]
    return "\n".join(["builtin.module attributes {law.version = 1} {", *lines, "law.repeat rounds 3 {", *stages, "}}"])


def outcome(prepared, law):
    try:
        failure = prepared.run()
    except lm.LocalMathError as error:
        failure = error.contract, error.item, error.origin.line, error.actual
    stores = [prepared.numpy(name) for name in law.descriptors if name.startswith(("f", "total"))]
    return failure, [[*map(str, vars(each).values())] if hasattr(each, "count") else each.tolist() for each in stores]


def outcomes(prepared, law):
    """The second execution starts from what the first has left in the ranks' lists and copies."""
    return *outcome(prepared, law), *outcome(prepared, law)


def ways_taken(seed):
    """None if the law is not valid."""
    rng = random.Random(seed)
    rosters.MOST_SHARES = rng.choice([1, 2, 2])
    accesses.SMALL, pages.PAGE = rng.choice([2, 2, 64]), rng.choice([1, 3, 256])
    collections.FEWEST = 1 if seed % 3 else 2**16
    shifts.WRITES_A_SITE, balance.LEEWAY, balance.FEWEST = (
        0 if seed % 4 else 4,
        0.5,
        -100,
    )  # cuts always move
    relays.LEG_ITEMS = rng.choice([2, 8, 2**14])
    try:
        law = lm.parse(text_of(rng, particles := rng.random() < 0.4))
        owners = np.random.default_rng(seed).integers(RANKS, size=law.descriptors["s0"].shape)
        partition = rng.choice([{}, {}, {"s0": (1, RANKS)}, {"s0": owners}])
        partition = {"s3": (RANKS,)} | rng.choice([{}, {"s0": (1, RANKS)}]) if particles else partition
        partition = partition | {"s3": "whole", "s0": partition.get("s0", (RANKS, 1))} if seed % 5 == 0 else partition
        tuning = rng.choice([{}, {"grain": 1}, {"depth": 2}, {"depth": 3, "tile": 2}])
        prepared = lm.prepare(law, bindings_of(law), BACKEND, comm=COMM, partition=partition, tuning=tuning)
    except lm.LocalMathError as error:
        assert error.contract == "conflict", f"seed {seed}: {error}"
        return None
    actual = outcomes(prepared, law)
    assert all(other == actual for other in COMM.allgather(actual)), f"seed {seed}"
    if seed % RANKS == RANK:
        expected = outcomes(lm.prepare(law, bindings_of(law), backend="reference"), law)
        assert actual == expected, f"seed {seed}: {actual[0]}, {expected[0]}"
    stages = prepared.ranks()["stages"]
    found = {name for stage in stages for name in ("gathers", "pages", "moves") if stage[name]}
    found |= {"shifts" for _ in prepared.ranks()["balance"]}
    return {"fails" if actual[0] else "runs", *(stage["runs"] for stage in stages), *found}


if __name__ == "__main__":
    run_seeds(ways_taken)
