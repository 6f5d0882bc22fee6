"""Sizes that are chosen at run time: integer expressions in named extents, which stand wherever an int does.

Arithmetic gives a plain int whenever it can. Two sizes are `==` only if they are the same expression. Any other test
whose answer depends on the extents raises `Undecided`, so code that was written for ints cannot go wrong in silence:
ask `at_most` for a proof, `typical` for a guess, or take the `least` or the `greatest`.
"""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

LARGEST = 2**30 - 1
"""Code for any extents serves up to this many items in a space. A larger one is compiled for its own size."""
STRIDE = "_stride"
"""The start of a symbol that is a stride, and so may be negative."""
_TYPICAL_ITEMS = 2**22
_MOST_TERMS = 1024


class Undecided(Exception):
    """The answer depends on the extents."""


@dataclass(frozen=True, order=True)
class Atom:
    """A symbol, or else `//`, `min` or `max` of two sizes."""

    text: str
    kind: str = field(default="", compare=False)
    sides: tuple[Extent, ...] = field(default=(), compare=False)


Terms = dict[tuple[Atom, ...], int]


if TYPE_CHECKING:
    _Number = int  # so that `int` in a signature takes a size too
else:
    _Number = object


class Size(_Number):
    """A polynomial in atoms, which is not constant."""

    __slots__ = ("terms",)

    def __init__(self, terms: Terms) -> None:
        self.terms = tuple(sorted(terms.items(), key=lambda term: (-len(term[0]), term[0])))

    def __str__(self) -> str:
        def term(atoms: tuple[Atom, ...], factor: int) -> str:
            shown = [str(abs(factor))] * (abs(factor) != 1 or not atoms) + [atom.text for atom in atoms]
            return ("- " if factor < 0 else "+ ") + " * ".join(shown)

        text = " ".join(term(*each) for each in self.terms)
        return text[2:] if text[0] == "+" else f"-{text[2:]}"

    __repr__ = __str__

    def __hash__(self) -> int:
        return hash(self.terms)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int) and not (at_most(self, other - 1) or at_most(other + 1, self)):
            raise Undecided(f"{self} == {other}")
        return isinstance(other, Size) and self.terms == other.terms

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        raise Undecided(f"the value of {self}")

    def __le__(self, other: Extent) -> bool:
        if not (holds := at_most(self, other)) and not at_most(other + 1, self):
            raise Undecided(f"{self} <= {other}")
        return holds

    def __lt__(self, other: Extent) -> bool:
        return self <= other - 1

    def __gt__(self, other: Extent) -> bool:
        return not self <= other

    def __ge__(self, other: Extent) -> bool:
        return not self < other

    def __add__(self, other: Extent) -> Extent:
        if not isinstance(other, Extent):
            return NotImplemented
        return _total([*self.terms, *_terms(other)])

    def __mul__(self, other: Extent) -> Extent:
        if not isinstance(other, Extent):
            return NotImplemented
        return _total((tuple(sorted(x + y)), a * b) for x, a in self.terms for y, b in _terms(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other

    def __rsub__(self, other: int) -> Extent:
        return -self + other

    def __abs__(self) -> Extent:
        return greatest(self, -self)

    def __floordiv__(self, other: Extent) -> Extent:
        """The divisor is positive."""
        if isinstance(other, int) and all(factor % other == 0 for atoms, factor in self.terms if atoms):
            return _total((atoms, factor // other) for atoms, factor in self.terms)
        return _atom("//", self, other)

    def __rfloordiv__(self, other: int) -> Extent:
        return _atom("//", other, self)

    def __mod__(self, other: Extent) -> Extent:
        return self - self // other * other

    def __rmod__(self, other: int) -> Extent:
        return other - other // self * self


Extent: TypeAlias = int | Size
Shape: TypeAlias = tuple[Extent, ...]


def _terms(size: Extent) -> Sequence[tuple[tuple[Atom, ...], int]]:
    return size.terms if isinstance(size, Size) else [((), size)]


def _total(terms: Iterable[tuple[tuple[Atom, ...], int]]) -> Extent:
    sums: Terms = {}
    for atoms, factor in terms:
        sums[atoms] = sums.get(atoms, 0) + factor
    sums = {atoms: factor for atoms, factor in sums.items() if factor}
    return Size(sums) if sums.keys() - {()} else sums.get((), 0)


def _atom(kind: str, left: Extent, right: Extent) -> Size:
    def enclosed(side: Extent) -> str:
        return str(side) if str(side).isidentifier() or str(side).isdigit() else f"({side})"

    text = f"({enclosed(left)} // {enclosed(right)})" if kind == "//" else f"{kind}({left}, {right})"
    return Size({(Atom(text, kind, (left, right)),): 1})


def symbol(name: str) -> Size:
    """`name` is an identifier."""
    return Size({(Atom(name),): 1})


def least(left: Extent, right: Extent) -> Extent:
    return (
        left
        if at_most(left, right)
        else right
        if at_most(right, left)
        else _atom("min", *sorted((left, right), key=str))
    )


def greatest(left: Extent, right: Extent) -> Extent:
    return (
        right
        if at_most(left, right)
        else left
        if at_most(right, left)
        else _atom("max", *sorted((left, right), key=str))
    )


def product(sizes: Iterable[Extent]) -> Extent:
    return functools.reduce(operator.mul, sizes, 1)


def same(left: Any, right: Any) -> bool:
    """Whether two sizes, or two tuples of them, are equal for all extents."""
    try:
        return bool(left == right)
    except Undecided:
        return False


def is_static(sizes: Iterable[Extent]) -> bool:
    return not any(isinstance(size, Size) for size in sizes)


def bounds(size: Extent) -> tuple[int, int]:
    """The lowest and the highest that it can be."""
    low = high = 0
    for atoms, factor in _terms(size):
        ends = (factor, factor)
        for atom in atoms:
            corners = [x * y for x in ends for y in _atom_bounds(atom)]
            ends = min(corners), max(corners)
        low, high = low + ends[0], high + ends[1]
    return low, high


@functools.lru_cache(maxsize=4096)
def _atom_bounds(atom: Atom) -> tuple[int, int]:
    if not atom.kind:
        return (-(2**48), 2**48) if atom.text.startswith(STRIDE) else (0, LARGEST)
    left, right = map(bounds, atom.sides)
    corners = [_OPERATIONS[atom.kind](x, max(y, 1) if atom.kind == "//" else y) for x in left for y in right]
    return min(corners), max(corners)


def most_items(size: Extent) -> int:
    """A bound on the size of a space, a collection, or one of their axes."""
    return size if isinstance(size, int) else min(bounds(size)[1], LARGEST)


def at_most(left: Extent, right: Extent, given: Sequence[Extent] = ()) -> bool:
    """Whether it is proved, for all the extents at which none of `given` is negative."""
    gap = right - left
    if isinstance(gap, int):
        return gap >= 0
    return _is_never_negative(gap, given) or any(_is_never_negative(gap - known) for known in given)


def may_be_at_most(left: Extent, right: Extent) -> bool:
    """Whether the opposite is not proved."""
    return not at_most(right + 1, left)


def _is_never_negative(size: Extent, given: Sequence[Extent] = (), depth: int = 4) -> bool:
    holds = any(bounds(size - known)[0] >= 0 for known in (0, *given))
    if holds or isinstance(size, int) or not depth:
        return holds
    for (atom,), factor in (term for term in size.terms if len(term[0]) == 1 and term[0][0].kind):
        rest, (left, right) = size - Size({(atom,): factor}), atom.sides
        if atom.kind != "//":
            either = any if (atom.kind == "max") == (factor > 0) else all
            return either(_is_never_negative(rest + factor * side, given, depth - 1) for side in atom.sides)
        if isinstance(right, int):
            return _is_never_negative(rest * right + factor * (left - (right - 1) * (factor > 0)), given, depth - 1)
    return False


_OPERATIONS = {"//": operator.floordiv, "min": least, "max": greatest}


def evaluate(size: Extent, values: Mapping[str, Any]) -> Any:
    """`values` has an int, or another size, for each symbol."""

    def of(atom: Atom) -> Any:
        return (
            _OPERATIONS[atom.kind](*(evaluate(side, values) for side in atom.sides)) if atom.kind else values[atom.text]
        )

    return size if isinstance(size, int) else sum(factor * product(map(of, atoms)) for atoms, factor in size.terms)


def substituted(size: Extent, values: Mapping[str, Extent]) -> Extent:
    """`evaluate`, where a symbol without a value stays."""
    return evaluate(size, {name: values[name] if name in values else symbol(name) for name in symbols_in([size])})


def spelled(size: Extent, symbols: Mapping[str, str], prefix: str = "", suffix: str = "") -> str:
    """In a language that has `min`, `max` and `floordiv` with a prefix. Each integer gets the suffix."""

    def of(atom: Atom) -> str:
        sides = ", ".join(spelled(side, symbols, prefix, suffix) for side in atom.sides)
        return f"{prefix}{atom.kind.replace('//', 'floordiv')}({sides})" if atom.kind else symbols[atom.text]

    text = ""
    for atoms, factor in _terms(size):
        factors = [f"{abs(factor)}{suffix}"] * (abs(factor) != 1 or not atoms) + [*map(of, atoms)]
        text += (" - " if factor < 0 else " + ") + " * ".join(factors)
    return text[3:] if text[1] == "+" else f"-{text[3:]}"


def evaluator(sizes: Sequence[Extent]) -> Callable[[Mapping[str, int]], list[int]]:
    """`evaluate` for them all, compiled, for sizes that are evaluated often."""
    symbols = {name: f"values[{name!r}]" for name in symbols_in(sizes)}
    listed = ", ".join(spelled(size, symbols) for size in sizes)
    return eval(f"lambda values: [{listed}]", {"floordiv": operator.floordiv})


def of_plain(size: int | str) -> Extent:
    """From a manifest or a dictionary of facts."""
    return parse(size) if isinstance(size, str) else size


def symbols_in(sizes: Iterable[Extent]) -> list[str]:
    atoms = (atom for size in sizes for atoms, _ in _terms(size) for atom in atoms)
    return list(
        dict.fromkeys(name for atom in atoms for name in (symbols_in(atom.sides) if atom.kind else [atom.text]))
    )


def typical_shape(shape: Sequence[Extent]) -> tuple[int, ...]:
    """A guess, for choices that change no result: a few million items, shared evenly among the open axes."""
    if is_static(shape):
        return tuple(shape)
    axes = sum(max(len(atoms) for atoms, _ in _terms(size)) for size in shape)
    each = math.ceil((_TYPICAL_ITEMS / max(1, math.prod(n for n in shape if isinstance(n, int)))) ** (1 / axes))
    return tuple(evaluate(size, dict.fromkeys(symbols_in(shape), max(each, 16))) for size in shape)


def typical(size: Extent) -> int:
    return typical_shape([size])[0]


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Extent:
    """What `str` gives. Raises ValueError for anything else."""

    def read(node: ast.AST) -> Extent:
        match node:
            case ast.Constant(int(number)) if abs(number) < 2**63 and not isinstance(number, bool):
                return number
            case ast.Name(name):
                return symbol(name)
            case ast.UnaryOp(ast.USub(), operand):
                return -read(operand)
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() as op, right):
                sides = read(left), read(right)
                if isinstance(op, ast.Mult) and len(_terms(sides[0])) * len(_terms(sides[1])) > _MOST_TERMS:
                    raise ValueError(f"a product of sizes has at most {_MOST_TERMS} terms")
                return {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}[type(op)](*sides)
            case ast.BinOp(left, ast.FloorDiv(), right) if at_most(1, divisor := read(right)):
                return read(left) // divisor
            case ast.Call(ast.Name("min" | "max" as kind), [left, right], []):
                sides = read(left), read(right)  # not folded by their bounds, which a specialised law may exceed
                return _OPERATIONS[kind](*sides) if is_static(sides) else _atom(kind, *sorted(sides, key=str))
        raise ValueError("a size is made of names, integers, + - *, // by what is positive, min and max")

    try:
        return read(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"{text[:40]!r} is not a size") from None
