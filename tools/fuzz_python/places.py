"""Compares seeded stages that write parts, slices and their own places with the same loop in CPython, on arrays.

No item reads what another writes, unless the stage is ordered, so the plain loop is what the stage means.
"""

from __future__ import annotations

import argparse
import os
import random
import sys
import tempfile
import textwrap
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import localmath as lm
from tools.fuzz_python.judging import Verdict

ITEMS = 6
RECORD = np.dtype([("age", "i4"), ("x", "f8", 3), ("bonds", [("rest", "f8"), ("d", "f8", 2)], 3)])
ELEMENTS: dict[str, Any] = {"s": "f8", "v": ("f8", 3), "m": ("f8", (3, 3)), "b": ("f8", 20), "r": RECORD, "e": "f8"}
SCALARS = {
    "s": ["s[@]"],
    "v": ["v[@][#]", "v[@, #]", "v[@][::-1][#]"],
    "m": ["m[@][#, #]", "m[@][#][#]"],
    "b": ["b[@][#]", "b[@][6 * # + 1]", "b[@][-1]"],
    "r": ["r[@].x[#]", "r[@].bonds[#].rest", "r[@]['x'][#]", "r[@].bonds[#].d[1]"],
    "e": ["e[@, #]", "e[@, -1]", "e[@, :][#]"],
}
VECTORS = {"v": ["v[@]", "v[@][:]"], "m": ["m[@][#]", "m[@][:, #]"], "b": ["b[@][2:5]"], "r": ["r[@].x"]}
HELPER = "def shift(a, k):\n    for j in range(k):\n        a[j] += a[j + 1]\n"
SETTINGS: list[dict[str, Any]] = [
    {"backend": "cpu", "threads": 3, "tuning": {"grain": 1, "chunk": 2}},
    {"backend": "cuda-emulated"},
]


class Writer:
    """`@` stands for an item and `#` for a position below 3. A name that starts with `h` is summed into by all."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.ordered = self.random.random() < 0.15
        self.own = self.random.sample(list(ELEMENTS), self.random.randint(1, 2))
        self.shared = self.random.sample(list(ELEMENTS), self.random.randint(0, 2))
        self.item = self.random.choice(["i"] * 6 + ["p"])
        self.counters: list[str] = []

    def filled(self, pattern: str, item: str) -> str:
        positions = ["0", "1", "2", *(["key[i]"] if self.random.random() < 0.5 else []), *self.counters * 3]
        first, *rest = pattern.replace("@", item).split("#")
        return first + "".join(self.random.choice(positions) + text for text in rest)

    def place(self, forms: dict[str, list[str]]) -> str | None:
        names = [name for name in self.own if name in forms]
        item = self.random.choice(["i", "p"]) if self.ordered else self.item
        return self.filled(self.random.choice(forms[self.random.choice(names)]), item) if names else None

    def number(self) -> str:
        terms = ["x[i]", "0.3", *self.counters, self.place(SCALARS), "sum(t[i, 1:])"]
        return f"({self.random.choice(terms)} {self.random.choice('+-*')} {self.random.choice(terms)})"

    def write(self) -> str:
        choice, op = self.random.random(), self.random.choice(["=", "=", "+=", "+=", "-=", "*=", "/="])
        operand = "2.5" if op == "/=" else self.number()
        vector = f"np.array([1.0, -0.0, x[i]]) * {self.number()}"
        if choice < 0.3 and self.shared:
            name, op = self.random.choice(self.shared), self.random.choice(["+=", "-="])
            if name == "e" and choice < 0.1:
                return f"he[key[i], 1:] {op} t[i, :-1]"
            forms, operand = (VECTORS, vector) if name in VECTORS and choice < 0.12 else (SCALARS, self.number())
            return (
                f"h{self.filled(self.random.choice(forms[name]), self.random.choice(['0', 'key[i]']))} {op} {operand}"
            )
        if choice < 0.45 and op != "/=" and (target := self.place(VECTORS)):
            return f"{target} {op} {vector}"
        if 0.55 <= choice < 0.7 and self.item == "i":
            return self.through_a_name(op, operand)
        if choice < 0.55 and "e" in self.own:
            return self.filled(
                f"e[@, :] {op} {self.random.choice([operand, 't[i, :] + 9', 'e[@, :] * 0 + 3'])}", self.item
            )
        if choice < 0.55 and "r" in self.own:
            return f"r[{self.item}].age {self.random.choice(['=', '+=', '|='])} key[i]"
        return f"seen += {self.number()}" if choice > 0.85 else f"{self.place(SCALARS)} {op} {operand}"

    def through_a_name(self, op: str, operand: str) -> str:
        """A record, an array or a row that is named, or given to a helper, and then changed or used."""
        name = self.random.choice(self.own)
        if name == "r":
            part = self.random.choice(["q.x[#]", "q.bonds[#].rest", "q['x'][#]"])
            ending = self.random.choice(["seen += q.x[#] + r[i].x[#]", "r[i] = q", "shift(q.x, #)", "q.age += 1"])
            return self.filled(f"q = r[i]\n{part} {op} {operand}\n{ending}", "i")
        if name in ("v", "b"):
            change = self.random.choice([f"a[#] {op} {operand}", "shift(a, #)"])
            start, ending = self.random.choice(["", ".copy()"]), self.random.choice([f"{name}[i] = a", "seen += a[#]"])
            if ending.startswith("seen") and change.startswith("a"):  # NumPy would change the field, and we a copy
                start = ".copy()"
            return self.filled(f"a = {name}[i]{start}\n{change}\n{ending}\ndel a", "i")
        uses = ["sum(t[p] - t[key[i]])", "(t[p] * t[i]).max()", "t.flat[p]", "len(t[p])", "t[p, :][t[i, :] > 0].size"]
        return f"seen += {self.random.choice(uses)}"

    def block(self, depth: int) -> str:
        lines = []
        for _ in range(self.random.randint(1, 3 if depth else 4)):
            choice = self.random.random() if depth < 2 else 1
            test = f"{self.number()} > {self.random.choice([0, 0.4])}"
            if choice < 0.2:
                otherwise = f"\nelse:\n{self.block(depth + 1)}" if choice < 0.08 else ""
                lines.append(f"if {test}:\n{self.block(depth + 1)}{otherwise}")
            elif choice < 0.35:
                rounds = self.random.choice(["range(2)", "range(key[i])", "range(key[i] + 1)"])
                self.counters.append(f"k{depth}")
                heads = [f"for @ in lm.bounded({rounds}, maximum=3):", f"for @ in {rounds}:"]
                head = self.random.choice([*heads, "@ = -1\nwhile @ < key[i]:\n    @ += 1"]).replace("@", f"k{depth}")
                lines.append(f"{head}\n{self.block(depth + 1)}")
                self.counters.pop()
            elif choice < 0.42:
                lines.append(
                    f"if {test}:\n    {self.random.choice(['break', 'continue']) if self.counters else 'return'}"
                )
            else:
                lines.append(self.write())
        return textwrap.indent("\n".join(lines), "    ")

    def source(self) -> str:
        ending = "    assert i != 4\n" if self.random.random() < 0.1 else ""
        shared = "    u[i // 3][i % 3] = x[i]\n" if self.random.random() < 0.2 else ""
        return (
            f"{HELPER}def body(i):\n    p, seen = order[i], 0.0\n{shared}{self.block(0)}\n    out[i] = seen\n{ending}"
        )


def _arrays(seed: int, columns: int) -> dict[str, np.ndarray]:
    generator = np.random.default_rng(seed)

    def drawn(element: Any, *shape: int) -> np.ndarray:
        array = np.zeros(shape, element)
        leaves = [array["x"], array["bonds"]["rest"], array["bonds"]["d"]] if array.dtype.names else [array]
        for leaf in leaves:
            leaf[...] = generator.choice([-0.0, 0.7, -1.3, 0.1, 2.0], leaf.shape)
        return array

    arrays = {"x": drawn("f8", ITEMS), "t": drawn("f8", ITEMS, columns), "out": np.zeros(ITEMS), "u": np.zeros((2, 3))}
    arrays |= {"key": generator.integers(0, 3, ITEMS), "order": generator.permutation(ITEMS)}
    for name, element in ELEMENTS.items():
        row = (columns,) * (name == "e")
        arrays |= {name: drawn(element, ITEMS, *row), f"h{name}": drawn(element, 3, *row)}
    return arrays


def judge(seed: int, folder: Path, options: dict[str, Any]) -> tuple[Verdict, str]:
    writer = Writer(seed)
    source, columns = writer.source(), writer.random.choice([3, 4, 40])
    (file := folder / f"places{seed}.py").write_text(source)
    code, arrays = compile(source, str(file), "exec"), _arrays(seed, columns)

    expected = {
        name: array.copy().view(np.recarray) if array.dtype.names else array.copy() for name, array in arrays.items()
    }
    names: dict[str, Any] = {"np": np, "lm": argparse.Namespace(bounded=lambda values, maximum: values)} | expected
    exec(code, names)
    try:
        with np.errstate(all="ignore"):
            for item in range(ITEMS):
                names["body"](item)
        fails = False
    except AssertionError:
        expected, fails = {name: array.copy() for name, array in arrays.items()}, True

    items, width = (lm.Extent("n"), lm.Extent("m")) if seed % 3 == 0 else (ITEMS, columns)
    fields = {}
    for name, array in arrays.items():
        rows, is_grid = items if len(array) == ITEMS else len(array), name in ("t", "e", "he")
        element = array.dtype if is_grid or array.ndim == 1 else (array.dtype, array.shape[1:])
        fields[name] = lm.Field(lm.Space((rows, width) if is_grid else rows), element, name=name)
    exec(code, names := {"np": np, "lm": lm} | fields)
    used = {name: field for name, field in fields.items() if name in names["body"].__code__.co_names}
    state = [field for name, field in used.items() if name not in ("x", "t", "key", "order")]
    try:
        space = lm.Space(items)
        law = (lm.ordered(space, state=state) if writer.ordered else lm.law(space))(names["body"])
        prepared = lm.prepare(law, {field: arrays[name] for name, field in used.items()}, **options)
    except lm.LocalMathError as error:
        foreseen = error.__cause__ is None and error.contract != "invalid_ir" and error.origin is not None
        return Verdict("refused" if foreseen else "differs", f"{error.code} {error.message}"), source
    try:
        prepared.run()
    except lm.LocalMathError as error:
        if error.contract == "conflict" and writer.item == "p":
            return Verdict("fails", "an item writes twice to a computed place"), source
        if not fails or error.contract != "assertion":
            return Verdict("differs", f"{error.code} {error.message}"), source
    wrong = [name for name in used if arrays[name].tobytes() != expected[name].tobytes()]
    return Verdict("differs", f"in {wrong}") if wrong else Verdict("agrees"), source


def campaign(judge: Callable[..., tuple[Verdict, str]], module: str, description: str) -> int:
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument("--seed", type=int, default=0, help="of the first stage; the others follow it")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--compiled", type=int, default=20, help="one stage in this many runs on a compiled backend")
    options, kinds, reasons = parser.parse_args(), Counter[str](), Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LOCALMATH_CACHE"] = str(Path(folder, "cache"))
        for seed in range(options.seed, options.seed + options.count):
            turn, rest = divmod(seed, options.compiled)
            verdict, source = judge(seed, Path(folder), {"backend": "reference"} if rest else SETTINGS[turn % 2])
            kinds[verdict.kind] += 1
            if verdict.kind == "differs":
                print(f"seed {seed}: {verdict.detail}\n{source}", flush=True)
            elif verdict.detail:
                reasons[verdict.detail] += 1
    for reason, count in reasons.most_common():
        print(f"{count:6} {reason}")
    print(f"{kinds.total()} stages: {dict(kinds)}")
    return int(kinds["differs"] > 0)


if __name__ == "__main__":
    sys.exit(campaign(judge, __spec__.name, __doc__))
