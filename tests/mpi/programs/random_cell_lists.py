"""Random stages that read their neighbours through a cell list. The arguments are FIRST COUNT."""

import random
import runpy

from harness import BACKEND, COMM, RANK, RANKS, bindings_of, require_same, run_seeds, shared_folder
from random_collections import outcome

import localmath as lm
from localmath.passes.distribute import accesses, collections, copies, pages

LAW = """import numpy as np
import localmath as lm
items, cells, one = lm.Space({items}), lm.Space({cells}), lm.Space(1)
n, x, v = lm.Field(items, np.int64), lm.Field(items, (np.float32, 3)), lm.Field(items, np.float64)
f = lm.Field(items, np.dtype([("w", np.float32, (2, 2)), ("k", np.int8)]))
total, most, go = lm.Field(one, np.float32), lm.Field(one, np.int64), lm.Field(one, np.bool_)
Record = np.dtype([("tag", np.uint8), ("who", np.int32, 2)])
members = lm.Collection({record}, {capacity}, groups=cells)
pairs = lm.Collection(np.int64, {items} * 9)

@lm.law(items)
def sort(p):
    if {listed}:
        q = {name}
        members.append({value}, group=n[p] % {cells})

@lm.law(items{gate})
def meet(p):
    h, y = n[p], x[p][1]
    for step in (-1, 0, 1):
        for member in members[(n[p] + step) % {cells}]:
            q = {member}
            if q != p:
                {inner}
    {writes}

@lm.law(items)
def move(p):
    n[p] = (n[p] * 7 + p + f[p].k) % 101
    x[p] += 0.25

law = lm.repeat(lm.sequence({steps}), {rounds})
"""
INNER = ["y = y / 2 + x[q][p % 3]", "h = (3 * h + n[q] + f[q].k) % 1009", "y += np.float32(v[q] * v[p])"]
INNER += ["h += n[n[q] % 2]", "if h % 9 == 0: pairs.append(p * 100 + q)"]
WRITES = [
    "f[p] = (np.full((2, 2), y), h % 50)",
    "if h % 2: v[p] = y",
    "x[p] = x[p] * 0.5 + y % 3",
    "if h % 3 < 9: total[0] += y",
]
WRITES += ["most[0] = lm.reduce(h, op=max)", "assert h % 7 != 5 or p < 2", "n[p] = h % 101"]


def text_of(rng):
    items, is_record = rng.randint(4, 40), rng.random() < 0.4
    writes = rng.sample(WRITES, rng.randint(1, 3))
    writes = [line.replace("+= y", rng.choice(["+= y", "= lm.reduce(y, order='tree')"])) for line in writes]
    writes = [line.replace("if h % 3 < 9: ", rng.choice(["", "if h % 3: "])) for line in writes]
    return LAW.format(
        items=items,
        cells=rng.choice([2, 3, 47]),
        record="Record" if is_record else rng.choice(["np.int64", "np.int32", "np.uint8"]),
        capacity=items + rng.choice([0, 0, 1, items // 3, 2 * items]),
        listed=rng.choice(["True", "True", "n[p] % 4", "p < 3"]),
        name=rng.choice(["p", "p", "p", "p // 2", "p + (n[p] % 20 == 0) * 50"]),
        value="(1, (0, q))" if is_record else "q",
        member="member.who[1]" if is_record else "member",
        gate=rng.choice(["", "", ", gate=go"]),
        inner="\n                ".join([rng.choice(INNER[:3]), *rng.sample(INNER, rng.randint(0, 2))]),
        writes="\n    ".join(writes),
        steps=rng.choice(["sort, meet, move", "sort, move, meet"]),
        rounds=rng.choice([1, 3]),
    )


def ways_taken(seed, folder):
    rng = random.Random(seed)
    collections.FEWEST, accesses.SMALL, pages.PAGE = 1, rng.choice([2, 64]), rng.choice([1, 3, 8])
    copies.CHEAP = rng.choice([0, 0, 2**17])
    (path := folder / f"law_{seed}_{RANK}.py").write_text(text_of(rng))
    law, items = map(runpy.run_path(str(path)).get, ("law", "items"))
    named = {field.label: field for field in law.descriptors.values()}
    given = {named["f"]: 0} | ({named["go"]: [seed % 5 > 0]} if "go" in named else {})
    bindings = bindings_of(law, given)
    try:
        alone = lm.prepare(law, bindings, backend="reference")
    except lm.LocalMathError as error:
        assert error.contract == "lost_records", error
        return None
    options = {"partition": {items: (RANKS,)}, "tuning": rng.choice([{}, {"grain": 1}])}
    ranked = lm.prepare(law, bindings, BACKEND, 1 + seed % 2, comm=COMM, **options)
    for _ in range(2):
        assert (found := outcome(ranked)) == (expected := outcome(alone)), (found, expected)
        require_same(ranked, alone, bindings)
    return {found[0] if found else "runs", *("moves" for stage in ranked.ranks()["stages"] if stage["moves"])}


if __name__ == "__main__":
    with shared_folder() as folder:
        run_seeds(lambda seed: ways_taken(seed, folder))
