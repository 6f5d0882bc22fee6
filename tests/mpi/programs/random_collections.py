"""Random laws on split collections, with a save and a load between two executions. The arguments are FIRST COUNT."""

import random
import runpy

import numpy as np
from harness import BACKEND, COMM, RANK, RANKS, bindings_of, require_same, run_seeds, shared_folder

import localmath as lm
from localmath.passes.distribute import accesses, collections, copies, pages

HEAD = """import numpy as np
import localmath as lm
items, grid, few, one = lm.Space({items}), lm.Space({grid}), lm.Space(2), lm.Space(1)
x, n, far = lm.Field(items, np.float32), lm.Field(items, np.int64), lm.Field(items, np.int64)
u, total, go = lm.Field(grid, np.int64), lm.Field(one, np.float32), lm.Field(one, np.bool_)
Pair = np.dtype([("who", np.int32), ("w", np.float32, 2)])
c = {collection}
"""
FLOAT_KEYS = "np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -1.5, 2.5], np.float32)[{} % 7]"


class Program:
    """In each stage `h` is a number from the item's data, and `y` a float."""

    def __init__(self, rng):
        self.rng, self.stages = rng, []
        self.items, self.grid = rng.randint(2, 40), (rng.randint(1, 7), rng.randint(2, 7))
        self.capacity = rng.choice([self.items, self.items, 3, 17, 60, 200, 400])
        self.kind = rng.choice(["plain", "groups", "groups", "keyed"])
        self.groups = rng.choice(["grid", "grid", "items", "few"]) if self.kind == "groups" else None
        keys = ["np.int8({} % 9 - 4)", FLOAT_KEYS, "({0} % 2 == 0, np.uint64({0} % 5) << np.uint64(61))"]
        self.by, self.has_pairs = rng.choice([None, None, *keys]), rng.random() < 0.3
        self.key_type, self.key = rng.choice(
            [("np.int64", "({} % 23 - 9) * 2**57"), ("np.float32", FLOAT_KEYS), ("(np.int8, 2)", "({0} % 3, {0} % 5)")]
        )

    def group(self, h):
        rows, columns = self.grid
        sizes = {"grid": f"({h} % {rows}, {h} // 3 % {columns})", "items": f"{h} % {self.items}", "few": f"{h} % 2"}
        return sizes[self.groups]

    def number(self, record):
        return f"int({record}.value) % 50" if self.kind == "keyed" else f"{record}.who" if self.has_pairs else record

    def stage(self, domain, lines, controls=""):
        binders, h, y = {
            "items": ("p", "n[p]", "x[p]"),
            "grid": ("p, q", "u[p, q]", "np.float32(u[p, q]) / 7"),
            "few": ("p", "p + 5", "np.float32(0.1)"),
            "c": ("p", self.number("c.records[p]"), "np.float32(p) / 3"),
        }[domain]
        gate = self.rng.choice(["", "", "", "", ", gate=go"])
        body = "\n    ".join([f"h, y = np.int64({h}), {y}", *lines])
        self.stages.append(f"@lm.law({domain}{controls}{gate})\ndef s{len(self.stages)}({binders}):\n    {body}\n")

    def write(self, h, keep, fold):
        if self.kind == "keyed":
            return f"c[{self.key.format(h)}] {fold}"
        who = f"np.int32({h} % {self.items})"
        options = [f"({who}, (y, y + 1))" if self.has_pairs else who, *["keep=True"] * keep]
        options += [f"group={self.group(h)}"] if self.groups else []
        return f"c.append({', '.join(options + ([f'by={self.by.format(h)}'] if self.by else []))})"

    def producer(self, domain, keep):
        rng, folds = self.rng, ["+= y", "+= y", "= lm.reduce(y, op=lambda a, b: a / 2 + b)", "= y"]
        folds += ["= lm.reduce(np.floor(y) % 2, drop=1)"]
        fold = rng.choice(folds) if keep else "= lm.reduce(y, seed=0.5)"
        write, second = self.write("h", keep, fold), self.write("(h + k)", keep, fold)
        lines = rng.choice(
            [
                [write],
                [f"if h % {rng.choice([2, 3, 9])} == 0:", f"    {write}"],
                ["for k in range(h % 3):", f"    {second}"],
                ["k = 1", write, "if y > 0:", f"    {second}"],
            ]
        )
        others = ["total[0] += y", "go[0] = lm.reduce(h % 31 == 0, op=max, seed=False)", "assert h != 77"]
        others += [
            f"u[h % {self.grid[0]}, 1] += h % 5",
            "x[h % 2] = y",
            *["n[p] = (h * 5 + 1) % 101"] * 3 * (domain == "items"),
        ]
        self.stage(domain, [*lines, *rng.sample(sorted(set(others)), rng.choice([0, 0, 1, 2]))])

    def consumer(self):
        rng = self.rng
        domain = rng.choice(["items", "items", "grid", "c"])
        reads = [["h += lm.count(c)"], [f"h += {self.number('c.records[h % max(lm.count(c), 1)]')}"]]
        reads += [["if p + 1 < lm.count(c):", f"    h += {self.number('c.records[p + 1]')}"]]
        if self.kind == "keyed":
            key, other = self.key.format("h"), self.key.format("(h + 1)")
            reads += [
                [f"h += int(c.get({key}, 3)) % 9 + c.find({other})"],
                [f"if {key} in c:", f"    y += c[{key}]"],
            ] * 3
        elif self.groups:
            own = {("grid", "grid"): "p, q", ("items", "items"): "p"}.get((domain, self.groups))
            member = self.number("r")
            for group in [self.group("h")] * 2 + [own] * 3 * bool(own):
                inner = rng.choice([f"h = (3 * h + {member}) % 1009", f"y = y / 2 + x[{member}] * far[{member}]"])
                reads += [[f"for r in c[{group}]:", f"    {inner}"], [f"h += len(c[{group}])"]][
                    : rng.choice([1, 2])
                ] * 2
        lines = [*rng.choice(reads), *rng.choice([[], [], [f"h += far[far[n[h % {self.items}] % {self.items}] % 2]"]])]
        lines += {"items": ["n[p], x[p] = h % 101, y"], "grid": ["u[p, q] = (h + int(y) % 9) % 101"]}.get(
            domain, [rng.choice(["total[0] += y + h", "total[0] = lm.reduce(y + h, order='tree')", "n[h % 2] += p"])]
        )
        self.stage(domain, lines, ", prefix=lm.count(c)" * (domain == "items" and rng.random() < 0.2))

    def text(self):
        rng = self.rng
        self.producer(rng.choice(["items", "items", "grid", "few"]), rng.random() < 0.4)
        for _ in range(rng.randint(1, 2)):
            self.consumer()
            if rng.random() < 0.4:
                domain = rng.choice(["items", "grid", "few", "c"])
                self.producer(domain, domain != "c" or rng.random() < 0.3)
        self.consumer()
        options = f"{self.capacity}, groups={self.groups}, provenance={rng.random() < 0.7}"
        collection = f"lm.Collection({'Pair' if self.has_pairs else 'np.int32'}, {options})"
        if self.kind == "keyed":
            collection = f"lm.KeyedCollection({self.key_type}, np.float32, {self.capacity})"
        steps = f"lm.sequence({', '.join(f's{k}' for k in range(len(self.stages)))})"
        head = HEAD.format(items=self.items, grid=self.grid, collection=collection)
        return "\n".join([head, *self.stages, f"law = lm.repeat({steps}, {rng.choice([1, 3])})"])


def outcome(prepared):
    try:
        return prepared.run()
    except lm.LocalMathError as error:
        return error.contract, error.item, error.origin.line, error.actual


def ways_taken(seed, folder):
    """None if the law is not valid."""
    rng = random.Random(seed)
    collections.FEWEST, accesses.SMALL, pages.PAGE = (
        rng.choice([1, 1, 18]),
        rng.choice([2, 2, 64]),
        rng.choice([1, 3, 8]),
    )
    copies.CHEAP = rng.choice([0, 0, 0, 2**17])
    (path := folder / f"law_{seed}_{RANK}.py").write_text(Program(rng).text())
    law, c, items, grid = map(runpy.run_path(str(path)).get, ("law", "c", "items", "grid"))
    owners = np.random.default_rng(seed).integers(RANKS, size=items.shape)
    choices = [{}, {}, {grid: (1, RANKS), items: (RANKS,)}, {items: (RANKS,)}, {items: owners}]
    partition = {space: how for space, how in rng.choice(choices).items() if space in law.descriptors.values()}
    bindings = bindings_of(law, {field: [True] for field in law.descriptors.values() if field.label == "go"})
    try:
        alone = lm.prepare(law, bindings, backend="reference")
    except lm.LocalMathError as error:
        assert error.contract in ("conflict", "lost_records"), error
        return None
    tuning = rng.choice([{}, {"grain": 1}])
    ranked = lm.prepare(law, bindings, BACKEND, 1 + seed % 2, comm=COMM, partition=partition, tuning=tuning)
    assert (first := outcome(ranked)) == (expected := outcome(alone)), (first, expected)
    require_same(ranked, alone, bindings)
    if seed % 3 < 2:
        ranked.save(folder / "save")
        ranked.set(c, alone.numpy(c).records[:0])
        ranked.load(folder / "save") if seed % 3 else ranked.set(c, alone.numpy(c))
    assert (second := outcome(ranked)) == (expected := outcome(alone)), (second, expected)
    require_same(ranked, alone, bindings)
    facts = ranked.ranks()
    taken = {name for stage in facts["stages"] for name in ("gathers", "pages", "moves") if stage[name]}
    return taken | {first[0] if first else "runs", "split" if facts["collections"] else "whole"}


if __name__ == "__main__":
    with shared_folder() as folder:
        run_seeds(lambda seed: ways_taken(seed, folder))
