"""Compares seeded stages that make, share, swap and change arrays of open length with the same loop in CPython."""

from __future__ import annotations

import random
import sys
import textwrap
from pathlib import Path
from typing import Any

import numpy as np

import localmath as lm
from tools.fuzz_python.judging import Verdict
from tools.fuzz_python.places import campaign

NAMES = ("u", "v", "w")
HELPERS = """\
def bump(values, step):
    for j in range(len(values)):
        values[j] += step + j
def larger(first, second):
    if first.sum() > second.sum():
        return first
    return second
"""
NEW = [
    *("np.zeros(m)", "np.full(m, x[i])", "np.ones(len(t[i, :]))", "t[i, :].copy()", "t[key[i], ::-1] * 2"),
    *("np.arange(m) - 1.0", "np.zeros((2, m))[1]", "np.ones(2 * m)[::2]"),
]
DERIVED = [
    *("@", "@", "@[::-1]", "@.copy()", "@ + @", "@ - #", "np.zeros_like(@)", "np.where(@ > 0, @, #)", "np.sort(@)"),
    *("np.roll(@, key[i])", "np.cumsum(@)", "np.concatenate((@, @))[1 : m + 1]", "larger(@, @)", "(@, @, @)[key[i]]"),
    "@ if # > 0 else @",
]
CHANGES = [
    *("@[key[i] % m] = #", "@[-1] += #", "@[m - 2] -= #", "@[1:] = @[:-1]", "@[:] = @[::-1]", "@ += @", "@ *= -1"),
    *("@[: key[i]] = #", "@[key[i] :] -= @[key[i] :] * 2", "@[@ < 0] = #", "@.sort()", "@.fill(#)", "bump(@, #)"),
    *(
        "bump(@[1:], #)",
        "@[np.argsort(@, kind='stable')] = @",
        "@[:] = t[i, :] + @",
        "seen += (@ * @).sum()",
        "keep = @ > 0\n@[keep] += @[keep] * 2",
    ),
]


class Writer:
    """`@` stands for one of the arrays, and `#` for a number. All the numbers are whole, so no sum is rounded."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)

    def filled(self, forms: list[str]) -> str:
        text, choice = self.random.choice(forms), self.random.choice
        while "#" in text:
            text = text.replace("#", choice(["x[i]", "3.0", "@[0]", "@[-1]", "@.max()"]), 1)
        while "@" in text:
            text = text.replace("@", choice(NAMES), 1)
        return text

    def statement(self, depth: int, in_loop: bool) -> str:
        choice, test = self.random.random(), self.filled(["# > 0", "key[i] == 1"])
        if choice < 0.12 and depth < 3:
            otherwise = f"\nelse:\n{self.block(depth + 1, in_loop)}" * (choice < 0.05)
            return f"if {test}:\n{self.block(depth + 1, in_loop)}{otherwise}"
        if choice < 0.27 and depth < 3:
            heads = ["for k? in range(key[i] + 2):", "for k? in range(2):", "k? = 0\nwhile (k? := k? + 1) < 3:"]
            return f"{self.random.choice(heads).replace('?', str(depth))}\n{self.block(depth + 1, True)}"
        if choice < 0.32 and in_loop:
            return f"if {test}:\n    {self.random.choice(['break', 'continue'])}"
        if choice < 0.42:
            return f"{', '.join(NAMES)} = {', '.join(self.random.sample(NAMES, 3))}"
        if choice < 0.67:
            return f"{self.random.choice(NAMES)} = {self.filled(NEW if choice < 0.49 else DERIVED)}"
        return self.filled(CHANGES)

    def block(self, depth: int, in_loop: bool) -> str:
        count = self.random.randint(1, 3) + 2 * (not depth)
        return textwrap.indent("\n".join(self.statement(depth, in_loop) for _ in range(count)), "    ")

    def source(self) -> str:
        starts = "".join(f"    {name} = {self.filled(NEW)}\n" for name in NAMES)
        ending = "    out[i, :] = u + 3 * v - 7 * w + seen\n"
        return f"{HELPERS}def body(i):\n    seen = 0.0\n{starts}{self.block(0, False)}\n{ending}"


def judge(seed: int, folder: Path, options: dict[str, Any]) -> tuple[Verdict, str]:
    (file := folder / f"arrays{seed}.py").write_text(source := Writer(seed).source())
    code, generator, shape = compile(source, str(file), "exec"), np.random.default_rng(seed), (4, seed % 5 + 1)
    arrays = {"x": generator.integers(-3, 4, 4) * 1.0, "t": generator.integers(-3, 4, shape) * 1.0}
    arrays |= {"key": generator.permutation(4) % 3, "out": np.zeros(shape)}
    exec(code, names := {"np": np, "m": shape[1], **arrays, "out": (expected := np.zeros(shape))})
    for item in range(shape[0]):
        names["body"](item)

    extents = lm.Extent("n"), lm.Extent("m")
    fields = {name: lm.Field(lm.Space(extents[: a.ndim]), a.dtype, name=name) for name, a in arrays.items()}
    exec(code, names := {"np": np, "m": extents[1], **fields})
    try:
        law = lm.law(lm.Space(extents[0]))(names["body"])
        law.using(**options)(**{name: array for name, array in arrays.items() if name in law.descriptors})
    except lm.LocalMathError as error:
        return Verdict("differs", str(error)), source
    is_same = np.allclose(arrays["out"], expected, rtol=1e-13, atol=0)
    return Verdict("agrees") if is_same else Verdict("differs", f"{arrays['out']}, not {expected}"), source


if __name__ == "__main__":
    sys.exit(campaign(judge, __spec__.name, __doc__))
