"""Seeded functions over mixed types.

The types that an expression may have are found by evaluating its form on an example of each type that its holes may
have, so nothing here restates the rules under test, except `keeps_its_types`: the manual's rule for where paths meet.
"""

from __future__ import annotations

import itertools
import random
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tools.fuzz_python import forms
from tools.fuzz_python.cpython import (
    ARGUMENTS,
    NARROW,
    WIDE_ARGUMENTS,
    example_of,
    is_half,
    is_supported,
    quiet_globals,
    type_of,
)

LITERALS = ["0", "1", "2", "3", "7", "100", "200", "(-1)", "(-100)", "900", "70000", "True", "0.5", "0.1", "(-2.0)"]
_HOLE = re.compile(r"\{([A-Z])\}")
GATHERS = re.compile(r"np\.(array|sum|max|mean|prod|append|hstack|polyval)\(([\[(]|\{V\}, \{N)")
_NEEDS_REALS = re.compile(
    r"[<>]|less|greater|\.[lg][te]\(|m(in|ax)|sort|clip|complex(64)?\(\{N\}, |int\d*\(|float\d*\(|\{T\}|(?<!c)math\."
)
"""NumPy orders complex numbers, and drops their imaginary part with a warning. A stage refuses both."""
_MOST_COMBINATIONS = 32
FIRST_WIDE = 1_000_000
"""From this seed on a body also has `match`, and the wide arguments and forms."""


@dataclass(frozen=True)
class Expression:
    """`examples` has a value of each type. A `final` one may be a result, and nothing else."""

    text: str
    examples: tuple[Any, ...]
    final: bool = False
    rounded: bool = False

    @property
    def types(self) -> set[Any]:
        return set(map(type_of, self.examples))


def keeps_its_types(types: set[Any], choice: bool) -> bool:
    """Whether a value that has these types on its paths goes on as it does in Python."""
    strong = types - {int}
    if len(types) == 1 or (len(strong) == 1 and strong <= {np.dtype(code).type for code in "bBhHiIL"}):
        return True
    return not choice and types in ({int, float}, {np.float32, float})  # a power; a float that was computed


def _rounds_a_constant(parts: list[Expression], form: str) -> bool:
    """Whether an array of these may have a constant beside a float32, which the manual lists."""
    singles = any(np.asarray(x).dtype in NARROW for part in parts for x in part.examples)
    weak = any(part.types & {bool, int, float, complex} and part.text not in "iwy" for part in parts)
    return singles and (weak or bool(re.search(r"\d\]|\(0\.5", form)))


def _distinct(values: Iterable[Any]) -> tuple[Any, ...]:
    return tuple({type_of(value): example_of(value) for value in values}.values())


class Generator:
    def __init__(self, seed: int) -> None:
        self.random, self.names = random.Random(seed), itertools.count()
        self.wide = seed >= FIRST_WIDE
        self.globals = quiet_globals() | {name: example_of(column[1]) for name, column in ARGUMENTS.items()}
        known = [
            Expression(name, (self.globals[name],)) for name in ARGUMENTS if self.wide or name not in WIDE_ARGUMENTS
        ]
        self.numbers = [value for value in known if not np.ndim(value.examples[0])]
        self.vectors, self.matrices = ([value for value in known if np.ndim(value.examples[0]) == n] for n in (1, 2))
        self.numbers += [value for value in self.numbers if value.text in WIDE_ARGUMENTS]
        self.variables: list[Expression] = []

    def hole(self, letter: str, depth: int) -> Expression:
        choose = self.random.choice
        letter = choose("NNNV") if letter == "E" else letter
        if letter in "CK":
            name = choose("bchgnulw")
            test = choose([f"({name} % 2 == 1)", "p", "(i % 3 > 0)", "(x > 0)"])
            return Expression(test, (True,)) if letter == "C" else Expression(f"(int({name} % 3))", (1,))
        if letter == "T":
            return self.literal(choose(forms.TYPE_NAMES))
        if letter in "UM":
            return choose(self.vectors if letter == "U" else self.matrices)
        while depth > 0:
            found = self.expression(depth - self.random.randint(0, 1))
            if not found.final and np.shape(found.examples[0]) == ((3,) if letter == "V" else ()):
                return found
            depth -= self.random.random() < 0.3
        if letter == "V":
            return choose(self.vectors)
        weak = [value for value in self.numbers if value.text in "iwy"]
        return choose([self.literal(choose(LITERALS)), choose(weak), *[choose(self.numbers + self.variables * 4)] * 3])

    def literal(self, text: str) -> Expression:
        return Expression(text, (eval(text, self.globals),))

    def expression(self, depth: int) -> Expression:
        """One that Python can evaluate, at least for some types of its parts."""
        while True:
            (family,) = self.random.choices([forms.OPERATORS, forms.CHOICES, forms.EXACT, forms.ROUNDED], [4, 3, 6, 2])
            form = self.random.choice(family)
            if self.wide and family in (forms.EXACT, forms.ROUNDED) and self.random.random() < 0.4:
                form = self.random.choice(forms.WIDE_EXACT if family is forms.EXACT else forms.WIDE_ROUNDED)
            letters = _HOLE.findall(form)
            parts = [self.hole(letter, depth - 1) for letter in letters]
            choice = family is forms.CHOICES
            if choice:
                values = [x for k, part in zip(letters, parts, strict=True) if k in "NV" for x in part.examples]
            else:
                values = self.outcomes(form, parts)
            if _NEEDS_REALS.search(form) and any(np.iscomplexobj(x) for part in parts for x in part.examples):
                continue
            if GATHERS.match(form) and _rounds_a_constant(parts, form):
                continue
            has_half = "float16" in form or any(is_half(x) for part in parts for x in part.examples)
            if values and all(is_supported(x, self.wide) and (has_half or not is_half(x)) for x in values):
                texts = (part.text for part in parts)
                text, examples = _HOLE.sub(lambda _: next(texts), form), _distinct(values)  # noqa: B023
                mixed = not keeps_its_types(set(map(type_of, examples)), choice)
                return Expression(text, examples, mixed or family is forms.ROUNDED, family is forms.ROUNDED)

    def outcomes(self, form: str, parts: list[Expression]) -> list[Any]:
        names = (f"_{k}" for k in itertools.count())
        code = compile(_HOLE.sub(lambda _: next(names), form), "<form>", "eval")
        values = []
        combinations = list(itertools.product(*(part.examples for part in parts)))
        for examples in combinations if len(combinations) <= _MOST_COMBINATIONS else ():
            try:
                values.append(eval(code, self.globals | {f"_{k}": value for k, value in enumerate(examples)}))
            except (TypeError, ValueError, ArithmeticError, AttributeError, LookupError):
                return []
        if "**" in form and "** 2" not in form and {int, float} & set(map(type, values)):
            values += [1, 1.0]  # the exponent's sign decides
        if "< {N} <=" in form:
            values += [*self.outcomes("{N} < {N}", parts[:2]), *self.outcomes("{N} < {N}", parts[1:])]  # either link
        if form in ("(x if {C} else y)", "max(x, y)", "min(w, x)"):
            values += [np.float32(1), 1.0]
        return values

    def variable(self) -> str:
        """It will hold a weak integer or one narrow type, or else a single type."""
        first = self.hole("N", 2)
        other = self.random.choice(self.numbers)
        shared = keeps_its_types(first.types | other.types, choice=True)
        name = f"t{next(self.names)}"
        self.variables.append(Expression(name, _distinct(first.examples + other.examples * shared)))
        return f"{name} = {first.text}"

    def assignment(self) -> str:
        variable = self.random.choice(self.variables)
        for _ in range(40):
            value, symbol = self.hole("N", self.random.randint(0, 2)), self.random.choice(["", "", "+", "*", "^", "-"])
            after = self.outcomes(f"{{N}} {symbol} {{N}}", [variable, value]) if symbol else value.examples
            if after and set(map(type_of, after)) <= variable.types:
                return f"{variable.text} {symbol}= {value.text}"
        return "pass"

    def statement(self, depth: int, in_loop: bool = False) -> str:
        def block(in_loop: bool = in_loop) -> str:
            lines = [self.statement(depth - 1, in_loop) for _ in range(self.random.randint(1, 2))]
            return textwrap.indent("\n".join(lines), "    ")

        kind = self.random.choice(["set", "if", "else", "for", "for", *["leave"] * in_loop] if depth > 0 else ["set"])
        test = self.hole("C", 0).text
        if kind == "for":
            counter, end = f"k{next(self.names)}", self.hole("K", 0).text
            rounds = self.random.choice(["range(3)", "range(0, 350, 10)", "computed", "while"])
            computed = [f"lm.bounded(range({end}), maximum=2)", f"range({end})", f"range(5, {end}, -1 - {end})"]
            head = f"for {counter} in {self.random.choice(computed) if rounds == 'computed' else rounds}:"
            if rounds == "while":
                tests = [f"while ({counter} := {counter} + 1) <= {last}:" for last in (end, 2)]
                endless = f"while True:\n    {counter} += 1\n    if {counter} > {end}:\n        break"
                head = f"{counter} = 0\n{self.random.choice([*tests, endless])}"
            self.numbers.append(Expression(counter, (1,)))
            text = f"{head}\n{block(True)}"
            self.numbers.pop()
            return text + (f"\nelse:\n{block()}" if self.random.random() < 0.2 else "")
        if kind == "else" and self.wide:
            subject = f"{self.hole('K', 0).text}, {self.hole('N', 1).text}"
            patterns = [
                "(0, 1 | 3)",
                f"(1 | 2, _) if {test}",
                "(_, 0)",
                "[2, *_]",
                "(first, second) if first == second",
            ]
            cases = [*self.random.sample(patterns, 2), *["_"] * self.random.randint(0, 1)]
            return f"match {subject}:\n" + textwrap.indent(
                "\n".join(f"case {case}:\n{block()}" for case in cases), "    "
            )
        if kind in ("if", "else"):
            return f"if {test}:\n{block()}" + (f"\nelse:\n{block()}" if kind == "else" else "")
        return self.assignment() if kind == "set" else f"if {test}:\n    {self.random.choice(['break', 'continue'])}"

    def effect(self, form: str, depth: int = 2) -> str:
        def fill(hole: re.Match[str]) -> str:
            options = forms.LISTS if hole[1] == "L" else forms.STATIC_EFFECTS
            options = [option for option in options if depth > 0 or "{" not in option]
            return self.effect(self.random.choice(options), depth - 1)

        return _HOLE.sub(fill, form)

    def attempt(self) -> tuple[list[str], list[Expression]]:
        """A body's statements and its results."""
        self.variables = []
        if self.random.random() < 0.1:
            start = "order, rows, grid, t = [1, 0, 1, 0, 0, 1], [[0, 1, 1], [1, 0], [1]], np.zeros((2, 2), int), 0"
            texts = [f"sum(3**k * (entry + 9) for k, entry in enumerate({each}))" for each in ("order", "grid.ravel()")]
            texts += ["sum(5**k * sum(2**j * (e + 9) for j, e in enumerate(row)) for k, row in enumerate(rows))", "t"]
            lines = [start, *(self.effect(self.random.choice(forms.CHANGES)) for _ in range(2))]
            return lines, [Expression(text, (1, np.int64(1))) for text in texts]
        lines = [self.variable() for _ in range(self.random.randint(0, 2))]
        lines += [self.statement(2) for _ in range(2 if self.variables else 0)]
        return lines, [*self.variables, *(self.expression(self.random.randint(1, 3)) for _ in range(3))]
