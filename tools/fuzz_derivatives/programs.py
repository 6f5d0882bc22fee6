"""Seeded programs in the notation, whose values stay moderate so that differences can check their derivatives."""

import random
from collections.abc import Callable

HEADER = """\
import math
from typing import NamedTuple

import numpy as np
import localmath as lm

class Body(NamedTuple):
    tag: np.int32
    mass: np.float64
    at: np.dtype((np.float64, 2))

N, M = {rows}, {columns}
n = {extent}
cells, faces, nodes, grid, one = lm.Space(n), lm.Space(n + 1), lm.Space(3), lm.Space((n, M)), lm.Space(1)
random = np.random.default_rng({seed})
values = {{"dt": 0.3, "rounds": {rounds}, "on": {on}}}

def field(name, space, shape, dtype=np.float64, given=None):
    values[name] = random.uniform(-1, 1, shape) if given is None else given
    return lm.Field(space, dtype, name=name)

a, b, c = (field(name, cells, N) for name in "abc")
g, h = (field(name, grid, (N, M)) for name in "gh")
f, q, s = field("f", faces, N + 1), field("q", nodes, 3), field("s", one, 1)
v = field("v", cells, (N, 3), (np.float64, 3))
bodies = np.zeros(N, [("tag", np.int32), ("mass", np.float64), ("at", np.float64, 2)])
bodies["mass"], bodies["at"] = random.uniform(-1, 1, N), random.uniform(-1, 1, (N, 2))
p = field("p", cells, N, Body, bodies)
key = field("key", cells, N, np.int32, random.integers(0, 3, N, np.int32))
order = field("order", cells, N, np.int32, random.permutation(N).astype(np.int32))
mask = field("mask", cells, N, np.bool_, random.random(N) < 0.6)
done = field("done", one, 1, np.bool_, np.array([False]))
home = lm.IndexRelation(key, nodes, name="home")
near = lm.BoundaryRelation(lm.AffineRelation(cells, cells, [(-1,), (1,)]), lm.PeriodicBoundary((0,)), name="near")
link, values["link"] = lm.FixedRelation(cells, cells, 2, name="link"), random.integers(0, N, (N, 2), np.int32)
dt, rounds, on = lm.Parameter("dt", np.float64), lm.Parameter("rounds", np.int32), lm.Parameter("on", np.bool_)
"""
_UNARY = (
    "np.sin({})",
    "np.cos({})",
    "np.tanh({})",
    "np.arctan({})",
    "np.arcsinh({})",
    "math.erf({})",
    "abs({})",
    "-({})",
    "np.exp(np.sin({}))",
    "np.log(2 + np.cos({}))",
    "np.sqrt(1 + np.square({}))",
    "np.floor(2 * {} + 0.123) / 4",
    "np.clip({}, -0.5, 0.6)",
)
_BINARY = (
    "({} + {})",
    "({} - {})",
    "np.tanh({} * {})",
    "np.sin({} * {})",
    "({} / (2 + np.sin({})))",
    "min({}, {})",
    "np.maximum({}, {})",
    "np.arctan2({}, 2 + np.cos({}))",
    "(2 + np.sin({})) ** np.cos({}) / 2",
    "np.logaddexp({}, {})",
)
_UNSAFE = (
    "(np.sqrt({0}) if {0} > 0.1 else {1})",
    "np.where({0} > 0.1, np.log({0}) * {1}, {1})",
    "({1} if {0} < 0.2 else np.sin({1} / np.sqrt({0} - 0.1)))",
)
_OWN = ("a[i]", "b[i]", "c[i]", "v[i][1]", "p[i].mass", "p[i].at[0]", "dt", "s[0]", "f[i + 1]", "f[i]", "g[i, 0]")
_GATHERED = ("q[key[i]]", "a[order[i]]", "b[order[i]]", "v[i][key[i]]", "v[order[i]][2]", "sum(q[home(i)])", "c[0]")
_LINKED = ("math.prod(np.sin(z) for z in c[link(i)])", "np.sin(2 * np.tanh(v[link(i)][1][2]))")
_GUARDED = ("(a[i + 1] if i + 1 < n else 0.5)", "(b[i - 1] if i else c[i])", "sum(c[near(i)])")
_AROUND = ("a[i - 1]", "a[i + 1]", "b[i + 1]", "c[i - 1]", "v[i + 1][0]", "p[i - 1].mass")
_WRITES = (
    "{F}[i] = {0}",
    "{F}[i] = {0}",
    "{F}[i] += {0}",
    "{F}[i] -= {0}",
    "{F}[order[i]] = {0}",
    "{F}[order[i]] += {0}",
    "if {0} > 0.05:\n    {F}[i] = {1}",
    "{F}[i] = {0}\nif {1} > 0.05:\n    {F}[i] = {0} * {1}",
    "if mask[i]:\n    {F}[i] = lm.unique({0}, onempty=0.25)",
    "for k in range(key[i]):\n    {F}[i] = {0} / (k + 1)",
    "q[key[i]] += {0} / 4",
    "q[key[i]] = lm.reduce({0} / 4, seed=0.5)",
    "q[key[i]] = lm.reduce({0}, op=np.maximum)",
    "q[key[i]] = lm.reduce({0}, op=np.minimum, seed=0.1)",
    "for k in range(key[i] + 1):\n    q[k] = lm.reduce(np.sin({0} + k), op=np.minimum)",
    "q[key[i]] = lm.resolve(score={0}, payload={1})",
    "q[key[i] // 2] = lm.resolve(score={0}, payload={1}, sense='max', onempty=0.0)",
    "s[0] += {0} / 4",
    "s[0] = lm.reduce({0} / 4, seed=0.0, order='tree')",
    "f[i + 1] = {0}",
    "f[i] += {0}\nf[i + 1] -= {1}",
    "v[i] = np.array([{0}, {1}, 0.5])",
    "v[i][key[i]] = {0}",
    "v[order[i]][key[i]] += {0}",
    "v[i][1:] = {0}",
    "v[key[i] % n] = lm.reduce(np.array([{0}, {1}, {0} * {1}]), op=np.maximum)",
    "p[i].mass = {0}",
    "p[i] = Body(key[i], {0}, np.array([{1}, 0.1]))",
    "p[order[i]].at[key[i] % 2] += {0}",
    "key[i] = (key[i] + ({0} > 0.05)) % 3",
    "mask[i] = {0} > 0.05",
    "q[key[i]] *= 1 + {0} / 4",
    "q[key[i]] *= max({0}, 0) * mask[i]",
    "v[key[i] % n] *= np.cos(np.array([{0}, {1}, 0.5]))",
    "q[key[i]] = lm.reduce(np.cos({0}), op=np.multiply, seed=dt)",
    "q[key[i]] = lm.reduce({0} / 4, seed=np.sin(dt))",
    "q[key[i]] = lm.reduce({0}, op=np.maximum, seed=dt)",
    "if mask[i]:\n    {F}[i] = lm.unique({0}, onempty=dt * dt)",
)
_MATRICES = (
    "np.array([[2 + {0}, {1}], [{2}, 3.0]])",
    "np.array([[2, {0}, 0.1], [{1}, 3, {2}], [0, {0}, 4 + {1}]])",
    "np.array([[3 + {0}, {1}], [0.5, 2 + {2}], [{1}, 1.0]])",
    "np.array([[3 + {0}, {1}, 0.3], [{2}, 2 + {2}, {0}]])",
)
_FACTORS = (
    "u, w, vh = np.linalg.svd(m, full_matrices=False)\nx = (u @ np.diag(np.log(1 + w)) @ vh)[0, 1]\ny = (u @ vh)[1, 0]",
    "u, w, vh = np.linalg.svd(m)\nx = np.sin(u[0, -1] ** 2 + vh[-1, 0] ** 2)\ny = np.sin(w[0])",
    "x = np.sin(np.linalg.svdvals(m).prod())",
    "w, u = np.linalg.eigh(m @ m.T)\nif y > 0:\n    w = np.sin(w / 4)\nx = np.sin(((u * w) @ u.T)[1, 0])",
    "u, w = np.linalg.qr(m)\nx, y = u[1, 1] * u[0, 1], np.sin(w[0, 1] * w[0, 0])",
)


class _Writer:
    def __init__(self, seed: int) -> None:
        self.random, self.lines, self.count = random.Random(seed), list[str](), 0
        self.pick = self.random.choice

    def expression(self, leaves: list[str], depth: int = 2) -> str:
        draw = self.random.random()
        if not depth or draw < 0.15:
            return self.pick(leaves)
        if draw < 0.3:
            return self.pick(_UNSAFE).format(self.pick(leaves), self.expression(leaves, depth - 1))
        form = self.pick(_UNARY if draw < 0.5 else _BINARY)
        return f"({form.format(*(self.expression(leaves, depth - 1) for _ in range(2)))})"

    def local(self, leaves: list[str], depth: int = 2) -> list[str]:
        """Statements that change `x` and `y`."""

        def e(*more: str) -> str:
            return self.expression([*leaves, "x", "y", "x", "y", *more * 4], 1)

        inner = ["    " + line for line in self.local(leaves, depth - 1)] if depth else [f"    y = {e()}"]
        k, w = f"k{depth}", f"w{depth}"
        return self.pick(
            [
                [f"x = {e()}"],
                [f"if {e()} > 0.05:", *inner, "else:", f"    x = {e()}"],
                [f"for {k} in range(key[i] + 1):", f"    x += {e(f'q[{k}]')} / 3"],
                [f"for {k} in range(key[i] + 1):", f"    x = np.sin(x * {e(f'q[{k}]')} + y)", *inner],
                [f"for {k} in range(40):", "    x, y = np.sin(y + x / 2), x", f"    if {e()} > 0.4:", "        break"],
                [f"{k} = 0", f"while {k} < {self.pick([2, 150 if depth == 2 else 1])} * key[i]:", f"    {k} += 1"]
                + [f"    x += 0.01 * np.sin(x + {e()})"],
                [f"{w} = np.array([x, y, {e()}])", f"{w}[key[i]] = {e()}", f"x = {w}[(key[i] + i) % 3] * {w}[0]"],
                [f"{w} = np.zeros(3)", f"for {k} in range(key[i] + 2):", f"    {w}[{k} % 3] += {w}[i % 3] * y + {e()}"]
                + [f"x = np.tanh({w}.sum())"],
                [f"{w} = np.zeros(20)", f"for {k} in lm.bounded(range(key[i] + 2), maximum=4):"]
                + [f"    {w}[({k} + i) % 3] = np.sin({w}[({k} + 1) % 3] * y + {e()})", *inner]
                + ["    if y > 0:", f"        {w}[{k}] *= {w}[key[i]] + x", f"x = np.tanh({w}[key[i]] + {w}[i % 3])"],
                [f"{w} = np.zeros(20)", f"{w}[key[i]] = {e()}", f"{w}[i % 3] += x"]
                + [f"for {k} in range(key[i] + 1):", f"    y = np.sin(y + {w}[{k}] * x)"],
            ]
        )

    def define(self, decorator: str, body: list[str], arguments: str = "i") -> str:
        self.count += 1
        lines = [f"    {line}" for text in body for line in text.split("\n")]
        self.lines += ["", f"@lm.{decorator}", f"def stage{self.count}({arguments}):", *lines]
        return f"stage{self.count}"

    def with_locals(self, leaves: list[str]) -> list[str]:
        first = [f"{name} = {self.expression(leaves)}" for name in "xy"]
        if self.random.random() < 0.04:
            matrix = self.pick(_MATRICES).format(*(f"np.sin({self.pick(['x', 'y', *leaves])})" for _ in range(3)))
            first += [f"m = {matrix}", self.pick(_FACTORS)]
        return first + (self.local(leaves) if self.random.random() < 0.4 else [])

    def plain(self, rounds: list[str]) -> str:
        domain = self.pick(["cells"] * 3 + ["lm.periodic(cells)", "cells[1:-1]", "cells[::2]", "cells[::-1]"])
        leaves = self.random.sample([*_OWN, *_GATHERED, *_LINKED, *_GUARDED], 4) + [f"np.sin({t})" for t in rounds]
        if domain in ("lm.periodic(cells)", "cells[1:-1]"):
            leaves = [leaf for leaf in leaves if "f[" not in leaf and " if " not in leaf] + self.random.sample(
                _AROUND, 4
            )
        body, written = self.with_locals(leaves), set()
        for write in self.random.sample(_WRITES, self.pick([1, 1, 2, 3])):
            text = write.format(*self.random.sample("xy", 2), F=self.pick("abc"))
            store = text.split("\n")[-1].strip().partition("[")[0]
            if not written & {store, "key", "mask"} and not ("periodic" in domain and store == "f"):
                written.add(store)
                body.append(text)
        control = self.pick([""] * 6 + [", mask=mask", ", gate=on"])
        return self.define(
            f"law({domain}{control})", body + ["assert x < 1.2"] * (self.random.random() < 0.03), _head(rounds)
        )

    def on_grid(self, rounds: list[str]) -> str:
        domain = self.pick(["lm.periodic(grid)", "grid[1:-1, 1:-1]", "lm.periodic(grid[1:-1, :], axes=1)"])
        steps = ("", " + 1", " - 1")
        leaves = [f"{self.pick('gh')}[i{self.pick(steps)}, j{self.pick(steps)}]" for _ in range(5)] + ["dt", "a[i]"]
        write = self.pick(["g[i, j] = {}", "h[i, j] = {}", "h[i, j] += {}", "g[i, j + 1] += {}", "c[i] += {} / 4"])
        return self.define(f"law({domain})", [write.format(self.expression(leaves, 3))], _head(rounds, "i, j"))

    def ordered(self, rounds: list[str]) -> str:
        leaves = ["a[i]", "b[i]", "c[i]", "dt", "q[key[i]]", "a[order[i]]", "s[0]", _GUARDED[0], _GUARDED[1]]
        domain, by = self.pick(["cells", "cells[::-1]", "cells[1::2]"]), self.pick(["", "", ", by=order"])
        state = self.pick(["[a, q, v]", "{a: b, q: q, v: v}", "{a: b, b: a, q: q, v: v}"])
        body = [f"{name} = {self.expression(leaves)}" for name in "xy"] + [f"a[{self.pick(['i', 'order[i]'])}] = x"]
        more = [
            f"q[key[i]] += {self.expression(leaves, 1)} / 2",
            "v[i][key[i]] = y * v[i][0]",
            "for k in lm.bounded(range(key[i] + 1), maximum=3):\n    q[k] = np.sin(q[k] * y + a[i])",
            "for k in lm.bounded(range(key[i] + 1), maximum=3):\n    q[(k + 1) % 3] = np.sin(q[k] + y)",
            "lm.halt_when(y > 0.6)",
        ]
        if self.random.random() < 0.3:
            body.insert(2, "for k in range(key[i] + 1):\n    x = np.sin(x + a[(i + k) % n] * v[k % n][k])")
        return self.define(f"ordered({domain}{by}, state={state})", body + self.random.sample(more, 2), _head(rounds))

    def with_records(self, rounds: list[str]) -> str:
        name, leaves = f"records{self.count}", [*_OWN]
        self.lines += ["", f"{name} = lm.Collection(np.float64, 3 * n, nodes, name='{name}')"]
        by = self.pick(["", ", by=y"])
        append = self.pick(["{}", "if y > 0.05:\n    {}", "for k in range(key[i] + 1):\n    x = x * y + k / 4\n    {}"])
        fill = self.define("law(cells)", [*self.with_locals(leaves), append.format(f"{name}.append(x, key[i]{by})")])
        if self.random.random() < 0.5:
            use = self.define(f"law({name})", [f"c[i % n] += np.sin({name}.records[i] * b[i % n]) / 2"])
        else:
            use = self.define("law(nodes)", ["x = q[i]", f"for r in {name}[i]:", "    x = np.sin(x + r)", "q[i] = x"])
        return f"lm.sequence({fill}, {use})"

    def contraction(self, rounds: list[str]) -> str:
        """Many items read the same places, in a loop or at their own row."""
        on_grid = self.random.random() < 0.4
        own = ["g[i, j]", "h[i, j]", "a[i]", "f[i + 1]", "dt"] if on_grid else [*_OWN]
        shared = ["a[k]", "b[k]", "b[n - 1 - k]", "f[k + 1]", "v[k][1]", "p[k].mass", "g[k, 1]", "q[1]", "a[k // 2]"]
        leaves = self.random.sample(shared + ["h[k, j]"] * 4 * on_grid, 3) + self.random.sample(own, 2) + ["y"]
        term = f"x += {self.expression(leaves)} * np.sin({leaves[0]}) / 4"
        inner = [
            [term],
            [term],
            ["if k != i:", f"    {term}"],
            [f"if {self.pick(leaves)} < 0.3:", "    continue", term],
        ]
        inner.append(["for m in range(n):", f"    {term} * c[m]"])
        loop = [f"for k in {self.pick(['range(n)', 'range(1, n)'])}:", *(f"    {line}" for line in self.pick(inner))]
        if self.random.random() < 0.25:
            loop = ["if y < 0.3:", *(f"    {line}" for line in loop)]
        if on_grid and self.random.random() < 0.3:
            loop = ["x = y * (a[i] * g[i, j] + b[i] * h[i, j] + f[i] + f[i + 1] * h[i, j] + v[i] @ v[i])"]
        place = f"{self.pick('gh')}[i, j]" if on_grid else f"{self.pick('abc')}[i]"
        body = [f"x, y = 0.0, {self.expression(own)}", *loop, f"{place} {self.pick(['=', '+='])} np.sin(x)"]
        domain = self.pick(["grid", "grid[1:, :]"] if on_grid else ["cells", "cells[1:]", "cells, gate=on"])
        return self.define(f"law({domain})", body, "i, j" if on_grid else "i")

    def with_temporary(self, rounds: list[str]) -> str:
        name, domain = f"work{self.count}", self.pick(["cells", "cells[1:-1]"])
        self.lines += ["", f"{name} = lm.Field(cells, np.float64, name='{name}')"]
        first = self.define(f"law({domain})", [f"{name}[i] = {self.expression([*_OWN])}"])
        second = self.define(f"law({domain})", [f"{self.pick('abc')}[i] = np.sin({name}[i] * a[i] + {name}[i])"])
        return f"lm.sequence({first}, {second})"

    def simulation(self, rounds: list[str]) -> str:
        """Its tape holds a residual, or what a costly stage wrote."""
        domain, e = self.pick(["lm.periodic(cells)", "cells[1:-1]"]), self.expression([*_OWN[:8]], 1)
        bend = self.pick(["a[i - 1] - a[i + 1]", "a[i] * a[i + 1]", "v[i + 1][0] + v[i - 1][2] * a[i]"])
        steps = [self.define(f"law({domain})", [f"{self.pick('ab')}[i] = c[i] * ({bend}) / 2 + b[i] / 2"])]
        if self.random.random() < 0.4:
            wave = f"sum(np.sin(np.exp(np.cos({e} + k))) for k in range(3))"
            steps.append(self.define("law(cells)", [f"q[key[i]] = lm.reduce({wave} / 4, seed=0.0)"]))
            steps.append(self.define("law(cells)", ["b[i] = np.sin(b[i] * q[i % 3])"]))
        elif self.random.random() < 0.6:
            other = self.pick(["a[i] += c[i] * (b[i + 1] - b[i]) / 4", "b[i] -= dt * a[i - 1]", "a[i] *= np.cos(b[i])"])
            steps.append(self.define(f"law({domain})", [other]))
        steps += self.random.sample(["lm.rotate(a, b)", self.plain(rounds)], self.pick([0, 1]))
        self.random.shuffle(steps)
        return f"lm.repeat(lm.sequence({', '.join(steps)}), {self.pick(['2', '5', '9', 'rounds'])})"

    def rotation(self, rounds: list[str]) -> str:
        return self.pick(["lm.rotate(a, b, c)", "lm.rotate(b, a)", "lm.rotate(g, h)"])

    def repeat(self, rounds: list[str]) -> str:
        if len(rounds) >= 2:
            return self.plain(rounds)
        index = f"t{len(rounds)}"
        body = self.sequence([*rounds, index if self.random.random() < 0.4 else "0"])
        times = self.pick(["0", "1", "3", "2" if rounds else "7", "rounds", "n"])
        options = f", index=lm.Parameter('{index}', int)" * any(f"{index}: int" in line for line in self.lines)
        if self.random.random() < 0.2:
            body = f"lm.sequence({body}, {self.define('law(one)', ['done[0] = a[0] > 0.3'])})"
            options += ", until=done"
        return f"lm.repeat({body}, {times}{options})"

    def sequence(self, rounds: list[str]) -> str:
        kinds: list[Callable[[list[str]], str]] = (
            [self.plain] * 7 + [self.on_grid, self.contraction] * 2 + [self.repeat] * (3 - len(rounds))
        )
        kinds += [self.ordered, self.with_records, self.with_temporary, self.rotation] + [self.simulation] * (
            not rounds
        )
        count = self.pick([1, 1, 2, 2, 3 - len(rounds)])
        return f"lm.sequence({', '.join(self.pick(kinds)(rounds) for _ in range(count))})"


def _head(rounds: list[str], binders: str = "i") -> str:
    named = [f"{name}: int" for name in rounds if name != "0"]
    return ", ".join([binders, *["*"] * bool(named), *named])


def program(seed: int) -> str:
    """A module that defines `law` and its `values`."""
    writer = _Writer(seed)
    pick = writer.pick
    sizes = {"rows": pick([1, 2, 4, 5, 5, 6]), "columns": pick([3, 4]), "extent": pick(["N", "N", 'lm.Extent("n")'])}
    header = HEADER.format(seed=seed, rounds=pick([0, 2, 4]), on=pick([True, True, False]), **sizes)
    law = writer.sequence([])
    return "\n".join([header, *writer.lines, "", f"law = {law}", ""])
