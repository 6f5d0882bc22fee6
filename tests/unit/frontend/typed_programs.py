"""Random functions that mean the same in a stage and in Python.

Python does not promote where paths meet, so each variable keeps one type. The type of an expression is found by
evaluating it on examples, so nothing here restates the rules under test.
"""

import random
import textwrap
import warnings

import numpy as np

PRELUDE = """
import math
from typing import NamedTuple
import numpy as np
import localmath as lm

class Pair(NamedTuple):
    first: np.float32
    second: np.int32

TABLE = tuple(k * 7 % 11 - 3 for k in range(40))
state = np.zeros(4, np.int32)
"""
TYPES = [np.bool_, np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64]
OPERATORS = ["+", "-", "*", "+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>", "<", "<=", "==", "!=", ">", ">="]
FUNCTIONS = ["-{}", "~{}", "abs({})", "np.sqrt({})", "np.floor({})", "np.square({})", "np.sign({})", "np.isnan({})"]
LITERALS = ["0", "1", "2", "3", "7", "100", "0.5", "0.1", "2.0", "(-1.5)", "(-0.0)", "True"]


class Generator:
    """With `stateful`, functions also read and write `state`: an array in Python, and a field of an ordered stage."""

    def __init__(self, seed, stateful=False):
        self.stateful = stateful
        self.random, self.count, self.helpers = random.Random(seed), 0, []
        self.globals = {}
        exec(PRELUDE, self.globals)

    def program(self):
        """The source of a module with a `function(i, ...)`, and the types of its other arguments."""
        source = PRELUDE
        for name in ("inner", "outer", "function"):
            types = self.random.choices(TYPES, k=3)
            text = self.function(name, types)
            exec(text, self.globals)
            self.helpers.append((name, types))
            source += f"\n{text}\n"
        return source, types

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def function(self, name, types):
        scope = {"i": 1} | {self.fresh("x"): dtype(1) for dtype in types}
        variables = list(scope)[1:]
        lines = [f"def {name}({', '.join(scope)}):"]
        vector = f"np.array([{', '.join(f'np.float32({variable})' for variable in variables)}])"
        pair = f"Pair(np.float32({variables[1]}), np.int32(i))"
        starts = {"v": vector, "big": "np.zeros(20, np.int32)", "r": pair, "items": f"[{variables[0]}] * 3"}
        for variable, text in starts.items():
            scope[variable] = self.value(text, scope)
        whole = f"{', '.join(variables)}, v, big, items, r.first, r.second"
        self.result = whole if name == "function" else self.random.choice(variables)
        body = [f"{variable} = {text}" for variable, text in starts.items()]
        body += [self.block(scope, 3 if name == "function" else 1, in_loop=False), f"return {self.result}"]
        return "\n".join([*lines, textwrap.indent("\n".join(body), "    ")])

    def value(self, text, scope):
        with warnings.catch_warnings(action="ignore"):
            return eval(text, self.globals | scope)

    def expression(self, scope, depth):
        """One that NumPy accepts, of any type but float16."""
        while True:
            text = self.attempt(scope, depth)
            try:
                if type(self.value(text, scope)) in (*TYPES, int, float, bool):
                    return text
            except (TypeError, ArithmeticError, ValueError):
                pass

    def attempt(self, scope, depth):
        choose = self.random.choice
        if depth <= 0:
            return choose([name for name, value in scope.items() if np.isscalar(value)] + ["r.first", "r.second"])

        def part():
            return self.expression(scope, depth - self.random.randint(1, 2))

        def typed(dtype):
            return self.typed(dtype, scope, depth - 1)

        def arithmetic():
            sides = self.random.sample([self.strong(scope, depth - 1), choose([part(), part(), choose(LITERALS)])], 2)
            both_bool = all(np.asarray(self.value(side, scope)).dtype == bool for side in sides)
            return f"({sides[0]} {choose('&|^<' if both_bool else OPERATORS)} {sides[1]})"

        dtype, counter = choose(TYPES), self.fresh("k")
        inner = scope | {counter: 1}
        forms = [
            *[arithmetic] * 10,
            lambda: choose(FUNCTIONS).format(f"({self.strong(scope, depth - 1)})"),
            lambda: typed(dtype),
            lambda: f"({typed(dtype)} if {part()} else {typed(dtype)})",
            lambda: f"({typed(dtype)} {choose(['and', 'or'])} {typed(dtype)})",
            lambda: f"np.bool_(not {part()} or {part()} < {part()} <= {part()})",
            lambda: f"{choose(['min', 'max'])}({typed(np.int16)}, {typed(np.int16)})",
            lambda: f"{choose(['v', 'items', '(v * 2 - v[0])'])}[{self.position(scope, 3)}]",
            lambda: f"{choose(['big', 'TABLE'])}[{self.position(scope, 20)}]",
            lambda: f"(lambda {counter}: {self.expression(inner, depth - 1)})(i + 1)",
            lambda: (
                f"sum(({self.typed(np.float32, inner, depth - 1)} for {counter} in {self.counted(scope)} "
                f"if {self.expression(inner, 1)}), np.float32(0))"
            ),
            lambda: f"np.bool_(any({self.expression(inner, depth - 1)} for {counter} in {self.counted(scope)}))",
        ]
        if self.stateful:
            forms += [lambda: f"state[{self.position(scope, 4, '3')}]"] * 4
        if self.helpers and depth > 1:
            name, types = choose(self.helpers)
            forms += [lambda: f"{name}(i, {', '.join(self.typed(dtype, scope, 0) for dtype in types)})"] * 2
        return choose(forms)()

    def strong(self, scope, depth):
        text = self.expression(scope, depth)
        return text if isinstance(self.value(text, scope), np.generic) else f"np.int64({text})"

    def typed(self, dtype, scope, depth):
        text = self.strong(scope, depth)
        value = self.value(text, scope)
        if type(value) is dtype:
            return text
        if isinstance(value, np.floating) and issubclass(dtype, np.integer):  # NumPy does not saturate
            return f"(lambda x: np.{dtype.__name__}(x) if 0 <= x < 128 else np.{dtype.__name__}(5))({text})"
        return f"np.{dtype.__name__}({text})"

    def position(self, scope, length, last="-1"):
        return self.random.choice([f"{self.typed(np.uint8, scope, 0)} % {length}", f"i % {length}", "0", last])

    def counted(self, scope):
        end = self.position(scope, 5)
        computed = [f"lm.bounded(range({end}), maximum=5)", f"lm.bounded(range(6, {end}, -2), maximum=9)"]
        return self.random.choice(["range(2)", "range(1, 6, 2)", "range(34)", "(3, 1)", *computed])

    def block(self, scope, depth, in_loop):
        scope = dict(scope)
        return "\n".join(self.statement(scope, depth, in_loop) for _ in range(self.random.randint(1, 3)))

    def statement(self, scope, depth, in_loop):
        choose = self.random.choice
        variable = choose([name for name in scope if name.startswith("x")])

        def typed(example):
            return self.typed(type(example), scope, 2)

        def nested(scope=scope, in_loop=in_loop):
            ways = ["", "", "", f"\nreturn {self.result}", *(["\nbreak", "\ncontinue"] if in_loop else [])]
            return textwrap.indent(self.block(scope, depth - 1, in_loop) + choose(ways), "    ")

        def define():
            name, text = self.fresh("x"), self.strong(scope, 3)
            scope[name] = self.value(text, scope)
            return f"{name} = {text}"

        def branch():
            words = ["if", *["elif"] * self.random.randint(0, 1)]
            arms = [f"{word} {self.expression(scope, 2)}:\n{nested()}" for word in words]
            return "\n".join(arms + choose([[], [f"else:\n{nested()}"]]))

        def loop():
            counter = self.fresh("k")
            head = f"for {counter} in {self.counted(scope)}:\n{nested(scope | {counter: 1}, True)}"
            return head + (f"\nelse:\n{nested()}" if self.random.random() < 0.2 else "")

        simple = [
            define,
            lambda: f"{variable} = {typed(scope[variable])}",
            lambda: (
                f"{variable} {'^' if type(scope[variable]) is np.bool_ else choose('+-*')}= {typed(scope[variable])}"
            ),
            lambda: f"{variable}, r = {typed(scope[variable])}, r._replace(second={typed(np.int32())})",
            lambda: f"v[{self.position(scope, 3)}] = {typed(np.float32())}",
            lambda: f"v = v[::-1] * 0.5 + {typed(np.float32())}",
            lambda: f"big[{self.position(scope, 20)}] += {typed(np.int32())}",
            lambda: f"items[{self.position(scope, 3)}] = {typed(scope['items'][0])}",
        ]
        if self.stateful:
            target = f"state[{self.position(scope, 4, '3')}]"
            simple += [lambda: f"{target} {choose(['=', '+=', '^='])} {typed(np.int32())}"] * 4
        return choose(simple + [branch, loop] * 4 * (depth > 0))()
