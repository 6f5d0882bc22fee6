"""Random stages: controls, statements, and a write under each publication law."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tools.fuzz.extents import Drawn
from tools.fuzz.reads import Domain, Reads
from tools.fuzz.relations import mesh_on, relation_from
from tools.fuzz.world import COMMON, FLOATS, INTEGERS, Collection, Element, Field, Space, World

Place = tuple[Space, Callable[[], str], int | None]
"""A space, a function that gives indices into it, and the number of lanes of one."""


def _joined(keys: Sequence[str]) -> str:
    return keys[0] if len(keys) == 1 else f"({', '.join(keys)})"


def tally(world: World, collection: Collection) -> str:
    """A stage that reads a collection, which another may then replace."""
    field, name = world.declare("f", f"lm.Field({world.one.name}, np.int64)"), world.name("stage")
    world.bindings[field] = "lm.allocate(0)"
    head = [f"@lm.law({world.one.name})", f"def {name}(i):"]
    world.lines += ["", *head, f"    {field}[i] += lm.count({collection.name})", ""]
    return name


class Stage(Reads):
    def __init__(self, world: World, domain: Domain, local: bool = False) -> None:
        super().__init__(world, domain, local)
        self.lines, self.options, self._depth = [], [], 1
        self.destinations = set()
        self._produced, self._replaced = [], []

    def finish(self, decorator: str = "law") -> str:
        """Adds the stage to the program, and gives its law."""
        name = self.world.name("stage")
        head = f"@lm.{decorator}({', '.join([self.domain.text, *self.options])})"
        self.world.lines += ["", head, f"def {name}({self.domain.own}):", *self.lines, ""]
        self.world.collections += self._produced
        tallies = [tally(self.world, collection) for collection in self._replaced]
        return f"lm.sequence({', '.join([*tallies, name, *tallies])})" if tallies else name

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head}:")
        self._depth, outer = self._depth + 1, list(self.locals)
        yield
        self._depth, self.locals = self._depth - 1, outer

    def let(self, text: str, dtype: str | None = None) -> str:
        name = self.world.name("x")
        self.line(f"{name} = {text}")
        if dtype:
            self.locals.append((name, dtype))
        return name

    def controls(self) -> None:
        world, space = self.world, self.domain.space
        if self.chance(0.12):
            opened = [self.chance(0.7), self.chance(0.5)]
            self.options.append(
                f"gate={world.parameter('bool_', opened) if self.chance(0.5) else world.flag(world.one).name}"
            )
        if self.chance(0.12):
            counts = [
                f"lm.count({c.name})" for c in world.collections if c.capacity <= self.domain.size or world.risky()
            ]
            self.options.append(f"prefix={self.choice(counts) if counts else world.number_below(self.domain.size + 1)}")
        if space and self.chance(0.12):
            self.options.append(f"mask={world.flag(space).name}")
        if space and self.chance(0.1):
            self.options.append(f"subset={relation_from(world, space, single=True).name}")

    def statement(self) -> None:
        """Something that writes no field."""
        weights = {self._assign: 4, self._branch: 2, self._loop: 2, self._array: 1, self._assert: 1, self._leave: 0.5}
        self.world.weighted(weights)(self.choice(COMMON))

    def _assign(self, dtype: str) -> None:
        name = self.let(self.scalar(dtype), dtype)
        if self.world.style.random() < 0.15:
            self.line(f"print({self.domain.own}, {name})")

    def _branch(self, dtype: str) -> None:
        name = self.let(self.scalar(dtype, 1), dtype)
        for head in [f"if {self.condition()}", f"elif {self.condition()}", "else"][: self.world.between(1, 3)]:
            with self.block(head):
                self.line(f"{name} = {self.scalar(dtype, 1)}")

    @contextmanager
    def loop(self, lengths: Sequence[int] = (2, 3)) -> Iterator[None]:
        counter, length = self.world.name("n"), self.choice(lengths)
        end, is_computed = self.below(length + 1), self.chance(0.4)
        form = self.world.style.choice(["bounded", "range", "backward", "while", "while"])
        end, form = (end, form) if is_computed else (length, "while" if form == "while" else "range")
        if form == "while":
            last = self.let(f"int({end})")
            self.line(f"{counter} = -1")
            head = f"while ({counter} := {counter} + 1) < {last}"
        else:
            forms = {
                "bounded": f"lm.bounded(range({end}), maximum={length})",
                "backward": f"range(int({end}) - 1, -1, -1)",
            }
            head = f"for {counter} in {forms.get(form, f'range({end})')}"
        with self.block(head):
            self.locals.append((f"np.int64({counter})", "int64"))
            if self.chance(0.3):
                with self.block(f"if {self.condition()}"):
                    self.line(self.choice(["break", "continue"]))
            yield

    def _loop(self, dtype: str) -> None:
        name = self.let(self.scalar(dtype, 0), dtype)
        with self.loop((2, 3, 5, 70) if self.domain.size < 100 else (2, 3)):
            self.line(f"{name} = {name} {self.choice('+-*')} {self.scalar(dtype, 1)}")

    def _array(self, dtype: str) -> None:
        extent = self.choice([2, 3, 40])
        start = f"np.zeros({extent}, np.{dtype})"
        if extent == 40 and self.domain.size < 100:  # long ones are not spelled out
            start = [start, f"np.ones(300, np.{dtype})", f"np.zeros(70_000, np.{dtype})"][self.domain.size % 3]
        lengths = [n for space in self.world.spaces for n in space.shape if isinstance(n, Drawn) and n < 200]
        if is_open := bool(lengths) and self.domain.size < 1100:
            extent = self.world.style.choice(lengths) + 1
            start = f"np.{self.world.style.choice(['zeros', 'ones'])}({extent}, np.{dtype})"
        name = self.let(start)
        for _ in range(2):
            self.line(f"{name}[{self.below(extent)}] = {self.scalar(dtype, 1)}")
        if is_open and self.chance(0.6):
            other = self.let(f"{name}[::-1].copy()")
            with self.loop():
                self.line(f"{other}[1:] += {name}[:-1]")
                self.line(f"{name}, {other} = {other}, {self.choice([name, f'{name} - {other}', f'np.sort({name})'])}")
        self.let(f"{name}[{self.below(extent)}]", dtype)

    def _assert(self, dtype: str) -> None:
        """Unless it is risky it holds, but the compiler cannot know."""
        value = self.let(self.scalar(dtype, 1), dtype)
        self.line(f'assert {f"not {value} > 4" if self.world.risky() else f"{value} != 77.125"}, "planted"')

    def _leave(self, dtype: str) -> None:
        with self.block(f"if {self.condition()} and {self.condition()}"):
            self.line("return")

    def write(self) -> None:
        laws = {self._unique: 6, self._reduce: 4, self._total: 1.5, self._resolve: 2, self._collect: 2.5}
        self.world.weighted(laws)()

    def _destination(self, space: Space, element: Element | None = None) -> Field:
        field = self.world.field(space, element, self.destinations)
        self.destinations.add(field)
        return field

    def _part(self, field: Field, lanes: int | None, computed: bool = True) -> tuple[Field, str]:
        """Perhaps only part of its elements: a field of that part, and the text that leads to it."""
        element, text = field.element, ""
        may_split = self.world.writes_parts and not lanes and field.limit is None
        while may_split and not element.is_scalar and self.chance(0.6):
            if element.members:
                name, element = self.choice(element.members)
                text += f".{name}"
                continue
            extent, *rest = element.shape
            if extent > 1 and self.chance(0.3):
                text, rest = f"{text}[1:]", [extent - 1, *rest]
            else:
                text += (
                    f"[{self.below(extent) if computed and self.chance(0.5) else self.world.between(-1, extent - 1)}]"
                )
            element = Element(element.dtype, tuple(rest))
        return dataclasses.replace(field, element=element), text

    def _place(self, injective: bool = False) -> Place:
        world, space, own = self.world, self.domain.space, self.domain.own
        kind = world.weighted({"near": 5 * bool(space), "relation": 3 * bool(space), "key": 3, "single": not injective})
        if kind == "relation":
            relation = relation_from(world, space, self.written)
            if not injective or relation.crowding <= 1:
                self.destinations |= relation.fields
                return relation.codomain, lambda: f"{relation.name}({own})", relation.degree
        if kind == "single":
            return world.one, lambda: "0", None
        if kind == "key" and not injective:
            target = world.space(occupied=True)
            return target, lambda: self.key(target), None
        if space is None:
            return world.new_space((self.domain.size + 1,)), lambda: "i", None
        if kind == "key":
            keys = world.key_field(space, space.size, spread="even", reserved=True)
            return space, lambda: f"{keys.name}[{own}]", None
        return space, self.shifted if self.chance(0.5) else lambda: own, None

    def _emit(self, store: object, make_line: Callable[[], str], repeats: bool = True) -> None:
        """Writes once, under a condition, twice or in a loop."""
        with ExitStack() as stack:
            if repeats and self.chance(0.2):
                self.written.add(store)
                stack.enter_context(self.loop())
            if self.chance(0.35):
                stack.enter_context(self.block(f"if {self.condition()}"))
            for _ in range(1 + (repeats and self.chance(0.2))):
                self.line(make_line())
                self.written.add(store)

    def _values(self, field: Field, lanes: int | None) -> str:
        if lanes and lanes <= 4 and field.element.is_scalar and self.chance(0.5):
            return f"({''.join(f'{self.value_for(field)}, ' for _ in range(lanes))})"
        return self.value_for(field)

    def _blank(self, field: Field) -> str:
        """A seed or a fill."""
        return self.element(field.element, self.constant if field.limit is None else "np.{}(0)".format)

    def _unique(self) -> None:
        space, index, lanes = self._place(injective=not self.world.risky())
        field, own = self._destination(space), index() == self.domain.own and index != self.shifted
        whole, (field, part) = field, self._part(field, lanes, computed=not self.world.risk)
        form = self.world.weighted({"{}": 6, f"lm.unique({{}}, onempty={self._blank(field)})": 2})
        form = "lm.unique({}, total=True)" if self.world.risky() else form
        repeats = own or self.world.risky()
        self._emit(whole, lambda: f"{field.name}[{index()}]{part} = {form.format(self._values(field, lanes))}", repeats)

    def _reduce(self) -> None:
        space, index, lanes = self._place()
        field, part = self._part(whole := self._destination(space), lanes)
        form = self._reduction(field, relaxed=self.chance(0.2))
        self._emit(whole, lambda: f"{field.name}[{index()}]{part} {form.format(self._values(field, lanes))}")

    def deposit(self) -> None:
        """Plain folds, as in real programs: around the item, around a computed cell, at a key, or on a mesh."""
        world, space, lanes = self.world, self.domain.space, None
        match self.choice(["item", "cell", "key", "mesh", "mesh"]):
            case "item":
                indices = [self.shifted() for _ in range(world.between(2, 3))]
            case "cell":
                space = world.new_space(tuple(self.choice([2, 5, 33]) for _ in range(world.between(1, 2))))
                corner = [self.let(self.below(extent - 1)) for extent in space.shape]
                indices = [", ".join(f"{x} + {self.choice('01')}" for x in corner) for _ in range(world.between(2, 4))]
            case "key":
                space = world.space(occupied=True)
                indices = [self.key(space)]
            case _:
                mesh = mesh_on(world, space)
                space, lanes, indices = mesh.codomain, mesh.degree, [f"{mesh.name}({self.domain.own})"]
        if self.chance(0.2):
            return self._resolve((space, lambda: self.choice(indices), lanes))
        field, part = self._part(whole := self._destination(space), lanes)
        form = self._reduction(field)
        for target in (f"{field.name}[{index}]{part}" for index in indices):
            self._emit(whole, lambda target=target: f"{target} {form.format(self._values(field, lanes))}", False)

    def select(self) -> None:
        """One append under a condition: a filter, perhaps into groups."""
        collection = self.world.new_collection(self.domain.space, self.domain.size, grouping=0.3)
        self._produced.append(collection)
        with self.block(f"if {self.condition()}"):
            self.line(self._append(collection))

    def _total(self) -> None:
        field = self._destination(self.world.one if self.chance(0.8) else self.world.space(occupied=True))
        whole, (field, part) = field, self._part(field, None, computed=False)
        form, site = self._reduction(field, tree=True), self.world.between(0, field.space.size - 1)
        self._emit(whole, lambda: f"{field.name}[{site}]{part} {form.format(self.value_for(field))}")

    def _reduction(self, field: Field, tree: bool = False, relaxed: bool = False) -> str:
        """The text after the destination, with a place for the value."""
        element = field.element
        order = ['order="tree"'] * tree
        if element.members or field.limit is not None:
            operation = self.choice(["lambda total, v: v", "lambda total, v: total"])
        elif element.dtype == "bool_":
            operation = self.choice(["operator.or_", "operator.and_", "operator.xor"])
        elif relaxed and element.is_scalar:
            # A relaxed sum of floats has no one result to compare with.
            operation, order = (
                self.choice(["min", "max"] + ["operator.add"] * (element.dtype in INTEGERS)),
                ['order="relaxed"'],
            )
        elif not tree and self.chance(0.5):
            return self.choice(["+", "+", "+", "-", "*"] + ["|", "&", "^"] * (element.dtype in INTEGERS)) + "= {}"
        else:
            unordered = f"lambda total, v: total * {0.5 if element.dtype in FLOATS else 3} - v"
            operation = self.choice(["operator.add", "operator.add", unordered, "np.minimum", "np.maximum"])
        seed = [f"seed={self._blank(field)}"] * self.chance(0.5)
        return f"= lm.reduce({', '.join(['{}', f'op={operation}', *seed, *order])})"

    def _resolve(self, place: Place | None = None) -> None:
        space, index, lanes = place or self._place()
        whole, scores = self._destination(space), [self.let(key) for key in self.sort_keys()]
        field, part = self._part(whole, lanes)
        options = [f"score={_joined(scores)}", f"sense={self.choice(['min', 'max'])!r}"]
        options += [f"tie={self.let(self.sort_keys()[0])}"] * self.chance(0.5)
        options += [f"onempty={self._blank(field)}"] * self.chance(0.5)
        options += ["bounds=(0, 6)"] * (len(scores) == 1 and self.world.risky())
        with ExitStack() as stack:
            if not self.world.risky():
                stack.enter_context(self.block("if " + " and ".join(f"{score} == {score}" for score in scores)))
            rest = ", ".join(options)
            self._emit(
                whole, lambda: f"{field.name}[{index()}]{part} = lm.resolve(payload={self.value_for(field)}, {rest})"
            )

    def _collect(self) -> None:
        repeats = self.domain.size < 3000 and self.chance(0.5)
        most = self.domain.size * (6 if repeats else 1)
        roomy = [c for c in self.world.collections if c.capacity >= most and c not in self.written]
        if roomy and self.chance(0.3):
            collection = self.choice(roomy)
            self._replaced.append(collection)
        else:
            collection = self.world.new_collection(self.domain.space, most)
            self._produced.append(collection)
        by = f", by={_joined([self.let(key) for key in self.sort_keys()])}" if self.chance(0.4) else ""
        self._emit(collection, lambda: self._append(collection, by), repeats)

    def add_to(self, collection: Collection, keys: Sequence[Sequence[str]], keep: bool) -> None:
        """`keys` has the types that each key may have."""
        by = [self.let(self.scalar(self.choice(dtypes), 0)) for dtypes in keys]
        options = f", by={_joined(by)}" * bool(by) + ", keep=True" * keep
        reads_own_record = self.domain.collection is collection and (keys or collection.groups)
        repeats = self.domain.size < 3000 and not reads_own_record and self.chance(0.4)
        self._emit(collection, lambda: self._append(collection, options), repeats)

    def _append(self, collection: Collection, options: str = "") -> str:
        group = f", group=({self.key(collection.groups)})" if collection.groups else ""
        return f"{collection.name}.append({self.element(collection.element)}{group}{options})"


class OrderedStage(Stage):
    def generate(self) -> str:
        world, space = self.world, self.domain.space
        self.controls()
        if self.chance(0.7):
            by = [world.field(space, Element(self.choice(COMMON)))] * self.chance(0.5)
            if not by or not world.risky():
                by.append(world.key_field(space, space.size, spread="even", reserved=True))
            self.options.append(f"by=({''.join(f'{field.name}, ' for field in by)})")
        self.favourites = [self._destination(self.choice([space, world.space(occupied=True)])) for _ in range(2)]
        initials = [
            world.field(f.space, f.element) if self.chance(0.4) and f.limit is None else f for f in self.favourites
        ]
        pairs = zip(self.favourites, initials, strict=True)
        self.options.append(f"state={{{', '.join(f'{field.name}: {initial.name}' for field, initial in pairs)}}}")
        for field in self.favourites + self.favourites[: world.between(0, 2)]:
            if self.chance(0.4):
                self.statement()
            self._update(field)
        if self.chance(0.3):
            self.line(f"lm.halt_when({self.condition()} and {self.domain.binders[-1]} % 7 == 5)")
        return self.finish("ordered")

    def _update(self, field: Field) -> None:
        index = self.shifted() if field.space == self.domain.space else self.key(field.space)
        field, part = self._part(field, None)
        adds = not field.element.members and field.element.dtype != "bool_" and field.limit is None and self.chance(0.5)
        self._emit(None, lambda: f"{field.name}[{index}]{part} {'+=' if adds else '='} {self.value_for(field)}")
