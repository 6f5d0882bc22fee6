"""The declarations of one generated program, made as its stages ask for them."""

import math
import random
import re
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from tools.fuzz.extents import Drawn
from tools.fuzz.inputs import LAYOUTS

Choice = TypeVar("Choice")

FLOATS = ("float32", "float64")
INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
COMMON = (*FLOATS, *FLOATS, *FLOATS, "int32", "int32", "int64")
SCALARS = (*COMMON, *INTEGERS, "bool_", "bool_")
EXTENTS = {
    "small": [(1, 2, 3, 5, 8, 17, 31, 33, 64, 65, 100), (1, 2, 3, 5, 7, 9, 17), (1, 2, 3, 4, 5)],
    "medium": [(127, 255, 256, 257, 513, 1023, 1025, 2049), (3, 8, 19, 33, 41, 67), (3, 5, 6, 9, 18)],
    "large": [(4097, 4097, 9001, 33001), (5, 70, 131, 160), (4, 17, 21, 35)],
}


@dataclass(frozen=True)
class Space:
    name: str
    shape: tuple

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Element:
    """A scalar or an array of `dtype`; or, with `members`, the record class of that name."""

    dtype: str
    shape: tuple = ()
    members: tuple = ()

    @property
    def is_scalar(self) -> bool:
        return not self.shape and not self.members

    def __str__(self) -> str:
        if self.members:
            return self.dtype
        return f"np.dtype((np.{self.dtype}, {self.shape}))" if self.shape else f"np.{self.dtype}"


@dataclass(frozen=True)
class Field:
    """With a `limit` it holds keys below that. A `reserved` field is used only by what made it."""

    name: str
    space: Space
    element: Element
    limit: int | None = None
    reserved: bool = False


@dataclass(frozen=True)
class Collection:
    name: str
    element: Element
    capacity: int
    groups: Space | None
    provenance: bool
    source: Space | None


class World:
    def __init__(self, seed: int, scale: str | None = None, has_extents: bool = False) -> None:
        self.extents = {} if has_extents else None
        self._openings = random.Random(seed)
        self.random = random.Random(seed)
        self.writes_parts = seed % 4 != 2
        self.style = random.Random(f"style {seed}")
        """For choices between ways to say one thing, which leave the other draws as they are."""
        self.choice, self.between = self.random.choice, self.random.randint
        self.scale = scale or self.weighted({"small": 28, "medium": 11, "large": 1})
        self.risk = self.choice([0, 0, 0, 0.05, 0.2])
        self.borrowing = self.choice([0, 0.3, 1])
        self.lines, self.bindings, self.parameters = [], {}, {}
        self.spaces, self.fields, self.collections, self.relations = [], [], [], []
        self._counts = Counter()
        self.one = self.new_space((1,))
        self.spaces = []

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def risky(self) -> bool:
        """Whether to write something that may well fail a stage."""
        return self.chance(self.risk)

    def weighted(self, weights: Mapping[Choice, float]) -> Choice:
        return self.random.choices(list(weights), list(weights.values()))[0]

    def seed(self) -> int:
        return self.between(0, 9999)

    def name(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem]}"

    def declare(self, stem: str, source: str) -> str:
        name = self.name(stem)
        self.lines.append(f"{name} = {source}")
        return name

    def twin(self, law: str) -> str:
        """Declares everything again, with other names, extents and inputs, so that the two laws can share kernels."""
        names = re.compile(rf"\b({'|'.join(self._counts)})(\d+)\b")

        def renamed(text: str) -> str:
            return names.sub(lambda name: f"{name[1]}{int(name[2]) + 1000}", text)

        self.lines += [*map(renamed, self.lines)]
        for name, binding in list(self.bindings.items()):
            self.bindings[renamed(name)] = re.sub(r"(inputs\.\w+\(\w+, )(\d+)", r"\g<1>1\2", renamed(binding))
        for name, values in list(self.parameters.items()):
            self.parameters[renamed(name)] = [Drawn(v, renamed(v.text)) if isinstance(v, Drawn) else v for v in values]
        if self.extents:
            self.extents |= {renamed(name): size for name, size in self.extents.items()}
        return renamed(law)

    def new_space(
        self, shape: tuple[int, ...] | None = None, rank: int | None = None, scale: str | None = None
    ) -> Space:
        if shape is None:
            rank = rank or self.choice([1, 1, 1, 2, 2, 3])
            extents = EXTENTS[scale or (self.choice([self.scale, "small"]) if self.spaces else self.scale)][rank - 1]
            shape = tuple(0 if self.chance(0.015) else self.choice(extents) for _ in range(rank))
            shape = tuple(map(self._opened, shape))
        self.spaces.append(Space(self.declare("space", f"lm.Space({shape})"), shape))
        return self.spaces[-1]

    def _opened(self, size: int) -> int:
        """Most axes get an extent of their own; some share one, or are one longer than it, and some stay static."""
        draw = self._openings.random()
        if self.extents is None or draw < 0.15:
            return size
        rest = int(size > 0 and draw > 0.85)
        alike = [name for name, value in self.extents.items() if value == size - rest]
        name = alike[0] if alike and draw < 0.6 else self.name("n")
        if name not in self.extents:
            self.lines.append(f"{name} = extent({name!r})")
            self.extents[name] = size - rest
        return Drawn(size - rest, name) + rest

    def space(self, occupied: bool = False) -> Space:
        """The first space is the likeliest, so that stages meet."""
        space = self.choice(self.spaces[:1] * 2 + self.spaces) if self.spaces and self.chance(0.8) else self.new_space()
        return self.space(occupied) if occupied and not space.size else space

    def element(self, records: bool = True) -> Element:
        kind = self.weighted({"scalar": 12, "array": 2, "record": 2 * records})
        if kind == "record":
            members = tuple((name, self.element(records=False)) for name in "abc"[: self.between(1, 3)])
            name = self.name("Record")
            self.lines.append(f"{name} = NamedTuple({name!r}, [{', '.join(f'({m!r}, {e})' for m, e in members)}])")
            return Element(name, members=members)
        return Element(self.choice(SCALARS), self.choice([(1,), (2,), (3,), (2, 2)]) if kind == "array" else ())

    def layout(self) -> str:
        return self.choice(("contiguous", *LAYOUTS)) if self.chance(self.borrowing) else "owned"

    def new_field(
        self,
        space: Space,
        element: Element | None = None,
        limit: int | None = None,
        reserved: bool = False,
        spread: str | None = None,
        layout: str | None = None,
    ) -> Field:
        element = element or self.element()
        name = self.declare("f", f"lm.Field({space.name}, {element})")
        options = "" if limit is None else f", {limit}, {spread or self.spread()!r}, bad={self.risky()}"
        self.bindings[name] = f"inputs.field({name}, {self.seed()}, {layout or self.layout()!r}{options})"
        self.fields.append(Field(name, space, element, limit, reserved))
        return self.fields[-1]

    def field(self, space: Space, element: Element | None = None, avoid: Container[object] = ()) -> Field:
        """Mostly one that exists, and the later ones more often."""
        fitting = [
            field
            for field in self.fields
            if field.space == space and element in (None, field.element) and not field.reserved and field not in avoid
        ]
        if fitting and self.chance(0.6 if len(fitting) == 1 else 0.9):
            return self.choice(fitting + fitting[-2:])
        return self.new_field(space, element)

    def flag(self, space: Space, avoid: Container[object] = ()) -> Field:
        return self.field(space, Element("bool_"), avoid)

    def spread(self) -> str:
        return self.weighted({"even": 4, "sorted": 2, "skewed": 2, "equal": 1})

    def plain_field(self, space: Space, dtype: str) -> str:
        """The name of a new field of numbers, which no other stage takes."""
        return self.new_field(space, Element(dtype), reserved=True).name

    def key_field(
        self, space: Space, limit: int, shape: tuple[int, ...] = (), spread: str | None = None, reserved: bool = False
    ) -> Field:
        narrow = ("int8", "uint8") * (limit < 127) + ("int16", "uint16") * (limit < 32767)
        dtype = self.choice(("int32", "int32", "int64", "uint32", "uint64", *narrow))
        return self.new_field(space, Element(dtype, shape), limit, reserved, spread)

    def parameter(self, dtype: str, values: list[Any]) -> str:
        """`values` has one for each execution."""
        name = self.name("p")
        self.lines.append(f"{name} = lm.Parameter({name!r}, np.{dtype})")
        self.parameters[name] = values
        return name

    def number_below(self, limit: int) -> str:
        """A parameter or a field of one element, for a control."""
        if self.chance(0.5):
            return self.key_field(self.one, limit).name
        values = [self.choice([-1, limit]) if self.risky() else self.between(0, limit - 1) for _ in range(2)]
        if isinstance(limit, Drawn):  # the same share of whatever size it has
            values = [Drawn(v, f"({limit} - 1) * {v} // {max(limit - 1, 1):d}") if 0 < v < limit else v for v in values]
        return self.parameter(self.choice(["int32", "int64"]), values)

    def new_collection(self, source: Space | None, most: int, grouping: float = 0.6) -> Collection:
        capacity = self.between(0, most) if self.risky() else most + self.choice([0, 0, 3])
        element, provenance = self.element(), self.chance(0.7)
        groups = self.space(occupied=True) if self.chance(grouping) else None
        options = f"capacity={capacity}, groups={groups and groups.name}, provenance={provenance}"
        name = self.declare("c", f"lm.Collection({element}, {options})")
        self.bindings[name] = "lm.allocate()"
        return Collection(name, element, capacity, groups, provenance, source)
