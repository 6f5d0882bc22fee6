"""Random static sites: transposed, staggered, constant, wrapped or out of range. The arguments are FIRST COUNT."""

import random
import sys

import numpy as np
from harness import COMM, RANK, RANKS, bindings_of

import localmath as lm

FOLD = """combine {
^bb0(%total: i64, %x: i64):
  %three = arith.constant 3 : i64
  %scaled = arith.muli %total, %three : i64
  %next = arith.addi %scaled, %x : i64
  law.yield %next : i64
}"""


def stage(rng, number, shapes):
    domain = rng.choice([0, 0, 0, 1, 2, 3])
    binders = [f"%b{axis}" for axis in range(len(shapes[domain]))]
    lines = ["%zero = arith.constant 0 : i64"]
    halo = [rng.choice([0, 0, 1, 2]) for _ in binders]

    def site(name, space):
        shape = shapes[space]
        plain = len(shape) == len(binders) and rng.random() < 0.8
        chosen = binders if plain else [rng.choice([*binders, *binders, "%zero"]) for _ in shape]
        offsets = [rng.choice([0, 0, 1, -1, 2, -3]) for _ in shape]
        wrap = [axis for axis in range(len(shape)) if rng.random() < 0.93]
        lines.append(f"%{name} = law.at %s{space}[{', '.join(chosen)}] offset {offsets}" + f" wrap {wrap}" * bool(wrap))

    value = "%item"
    for k in range(rng.randint(1, 3)):
        space = rng.choice([domain, domain, rng.randrange(4)])
        site(f"from{k}", space)
        lines += [f"%x{k} = law.read %f{space}_{rng.randrange(2)}[%from{k}] : i64"]
        lines += [f"%v{k} = arith.addi %x{k}, {value} : i64"]
        value = f"%v{k}"
    space, kind = rng.choice([domain, rng.randrange(3)]), rng.choice(["own", "own", "unique", "reduce", "reduce"])
    field = f"%f{domain if kind == 'own' else space}_{rng.randrange(2)}"
    port = f'law.reduce {field} "canonical" {FOLD}' if kind == "reduce" else f"law.unique {field}"
    for k in range(rng.randint(1, 3) if kind == "reduce" else 1):
        site(f"to{k}", space) if kind != "own" else lines.append(f"%to0 = law.at %s{domain}[{', '.join(binders)}]")
        lines.append(f"law.publish %out at %to{k} = {value} : i64")
    head = f'law.stage "s{number}" over %s{domain} halo {halo} {{\n^bb0(%item: i64, {": i64, ".join(binders)}: i64):'
    return "\n".join([head, f"%out = {port}", *lines, "}"])


def text_of(rng):
    rows, columns = rng.randint(2, 14), rng.randint(2, 9)
    shapes = [[rows, columns], [rows + rng.choice([1, -1, 3]), columns], [columns, rows], [rng.choice([rows, columns])]]
    lines = [f'%s{k} = law.space "s{k}" {shape}' for k, shape in enumerate(shapes)]
    lines += [f'%f{k}_{n} = law.field "f{k}_{n}" on %s{k} : i64' for k in range(4) for n in range(2)]
    lines += ["law.repeat rounds 3 {", *(stage(rng, number, shapes) for number in range(rng.randint(1, 3))), "}"]
    return "\n".join(["builtin.module attributes {law.version = 1} {", *lines, "}"])


def outcome(prepared, law):
    try:
        failure = prepared.run()
    except lm.LocalMathError as error:
        failure = error.contract, error.item, error.origin.line
    return failure, [prepared.numpy(name).tolist() for name in law.descriptors if name.startswith("f")]


def agrees(seed):
    """False if the law is refused."""
    rng = random.Random(seed)
    try:
        law = lm.parse(text_of(rng))
        owners = np.random.default_rng(seed).integers(RANKS, size=law.descriptors["s0"].shape)
        partition = rng.choice([{}, {}, {"s0": (1, RANKS)}, {"s0": owners}])
        tuning = rng.choice([{}, {"grain": 1}, {"depth": 2}, {"depth": 3, "tile": 2}])
        prepared = lm.prepare(law, bindings_of(law), comm=COMM, partition=partition, tuning=tuning)
    except lm.LocalMathError as error:
        assert error.contract in ("conflict", "not_distributable"), str(error)
        return False
    assert outcome(prepared, law) == outcome(lm.prepare(law, bindings_of(law), backend="reference"), law), seed
    return True


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    agreeing = sum(map(agrees, range(first, first + count)))
    if RANK == 0:
        print(agreeing, "agree")
