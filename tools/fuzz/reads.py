"""A stage's domain, and every way in which its items read."""

from dataclasses import dataclass

from tools.fuzz.expressions import Expressions
from tools.fuzz.relations import Relation, relation_from
from tools.fuzz.world import FLOATS, INTEGERS, Collection, Element, Field, Space, World


@dataclass(frozen=True)
class Domain:
    """`reach` is how far a static offset may go on each axis and stay inside. A collection has no `space`."""

    text: str
    binders: tuple
    space: Space | None
    reach: tuple = ()
    collection: Collection | None = None

    @property
    def own(self) -> str:
        return ", ".join(self.binders)

    @property
    def size(self) -> int:
        return self.space.size if self.space else self.collection.capacity


def domain_on(world: World, space: Space, kind: str | None = None) -> Domain:
    binders, rank = tuple("ijk"[: len(space.shape)]), len(space.shape)
    match kind or world.weighted({"whole": 6, "flat": 1, "interior": 2, "periodic": 2}):
        case "interior":
            halo = tuple(world.choice([1, 1, 1, 2, 0]) for _ in binders)
            return Domain(f"lm.interior({space.name}, {halo})", binders, space, halo)
        case "periodic":
            axes = None if world.chance(0.8) else (world.between(0, rank - 1),)
            reach = tuple(world.choice([1, 1, 2, 7]) * (axes is None or axis in axes) for axis in range(rank))
            return Domain(f"lm.periodic({space.name}, {axes})", binders, space, reach)
        case "flat":
            return Domain(space.name, ("i",), space, (0,))
    return Domain(space.name, binders, space, (0,) * rank)


class Reads(Expressions):
    """A `local` stage reads only at static offsets, which is what fusion and tiling look for."""

    def __init__(self, world: World, domain: Domain, local: bool = False) -> None:
        super().__init__(world)
        self.domain, self.local = domain, local
        self.locals = []
        self.written = set()
        self.favourites = []
        self._nesting = 0

    def leaf(self, dtype: str) -> tuple[str, str]:
        space, far = self.domain.space is not None, not self.local and self._nesting < 2
        weights = {
            self._constant: 1,
            self._parameter: 0.5,
            self._binder: 1,
            self._local: 5 * bool(self.locals),
            self._near: 12 * space,
            self._own_record: 12 * (not space),
            self._guarded: 0.7 * (space and self._nesting < 2),
            self._keyed: 1.5 * far,
            self._gathered: 2.5 * (far and space),
            self._collected: 5 * (far and bool(self.world.collections)),
            self._from_tuple: 0.3 * far,
        }
        make = self.world.weighted(weights)
        self._nesting += 1
        leaf = make(dtype)
        self._nesting -= 1
        return leaf

    def below(self, extent: int) -> str:
        """An integer in 0..extent, unless the stage is to fail."""
        text, dtype = self.leaf("int32")
        return f"{self.converted(text, dtype, 'int64')} % {extent + self.world.risky()}"

    def key(self, space: Space) -> str:
        """An index into a space that has items: computed per axis or flat, or read from a field of keys."""
        if self.domain.space and self.chance(0.5):
            return f"{self.world.key_field(self.domain.space, space.size).name}[{self.domain.own}]"
        return ", ".join(self.below(extent) for extent in self.choice([space.shape, (space.size,)]))

    def shifted(self) -> str:
        offsets = [self.world.between(-reach, reach) for reach in self.domain.reach]
        pairs = zip(self.domain.binders, offsets, strict=True)
        return ", ".join(f"{binder} {'+-'[step < 0]} {abs(step)}" if step else binder for binder, step in pairs)

    def source(self, space: Space, element: Element | None = None) -> Field:
        liked = [
            f for f in self.favourites if f.space == space and element in (None, f.element) and f not in self.written
        ]
        return self.choice(liked) if liked and self.chance(0.85) else self.world.field(space, element, self.written)

    def _read(self, field: Field, index: str) -> tuple[str, str]:
        return self.part(f"{field.name}[{index}]", field.element, None if self.local else self.below)

    def _constant(self, dtype: str) -> tuple[str, str]:
        return self.constant(dtype), dtype

    def _parameter(self, dtype: str) -> tuple[str, str]:
        return self.world.parameter(dtype, [self.literal(dtype), self.literal(dtype)]), dtype

    def _binder(self, dtype: str) -> tuple[str, str]:
        return f"np.int64({self.choice(self.domain.binders)})", "int64"

    def _local(self, dtype: str) -> tuple[str, str]:
        return self.choice(self.locals)

    def _near(self, dtype: str) -> tuple[str, str]:
        return self._read(self.source(self.domain.space), self.shifted())

    def _own_record(self, dtype: str) -> tuple[str, str]:
        return self.part(f"{self.domain.collection.name}.records[i]", self.domain.collection.element)

    def _guarded(self, dtype: str) -> tuple[str, str]:
        """A neighbour that may not exist, behind the test that a user would write."""
        binders, space = self.domain.binders, self.domain.space
        if self.domain.text != space.name:
            return self._near(dtype)
        axis, step = self.world.between(0, len(binders) - 1), self.choice([-2, -1, 1, 3])
        extent = (space.shape if len(binders) > 1 else [space.size])[axis] + self.world.risky()
        moved = f"{binders[axis]} + {step}"
        text, dtype = self._read(self.source(space), ", ".join([*binders[:axis], moved, *binders[axis + 1 :]]))
        return f"({text} if 0 <= {moved} < {extent} else {self.constant(dtype)})", dtype

    def _keyed(self, dtype: str) -> tuple[str, str]:
        space = self.world.one if self.chance(0.25) else self.world.space(occupied=True)
        return self._read(self.source(space), "0" if space == self.world.one else self.key(space))

    def _from_tuple(self, dtype: str) -> tuple[str, str]:
        return f"({', '.join(self.scalar(dtype, 0) for _ in range(3))})[{self.below(3)}]", dtype

    def gather(self) -> tuple[str, Relation, Field]:
        """Text for the values through a relation, the relation, and the field."""
        relation = relation_from(self.world, self.domain.space, self.written)
        field = self.source(relation.codomain)
        ghost = f", {self.source(relation.ghosts, field.element).name}" if relation.ghosts else ""
        return f"{field.name}[{relation.name}({self.domain.own}){ghost}]", relation, field

    def _gathered(self, dtype: str) -> tuple[str, str]:
        values, relation, field = self.gather()
        required = self.chance(0.6) if relation.total else self.world.risky()
        if self.chance(0.3):
            lane = self.below(relation.degree) if self.chance(0.3) else self.world.between(0, relation.degree - 1)
            if required:
                return self.part(f"{values}[{lane}]", field.element)
            sample = f"lm.samples({values})[{lane}]"
            facts = [(f"{sample}.present", "bool_"), (f"{sample}.exterior", "bool_")]
            return self.choice(
                [*facts, (f"np.int64({sample}.endpoint)", "int64"), self.part(f"{sample}.value", field.element)]
            )
        return self._folded(values if required else f"lm.samples({values})", field.element, required)

    def _folded(self, values: str, element: Element, never_empty: bool) -> tuple[str, str]:
        part, dtype = self.part("v", element)
        if element.is_scalar and self.chance(0.5):
            names = ["any", "all"] if dtype == "bool_" else ["sum", "sum", "lm.mean"]
            if dtype != "bool_" and (never_empty or self.world.risky()):
                names += ["min", "max"] + ["lm.geometric_mean"] * self.world.risky()
            return f"np.{dtype}({self.choice(names)}({values}))", dtype
        wide = dtype if dtype in FLOATS else "int64"
        options = [f"map=lambda v: np.{wide}({part})", f"init={self.constant(wide)}"]
        options += self.choice([[], ["combine=max"], ["combine=lambda total, v: total * 3 - v"]])
        options += self.choice([[], [], ["finish=lambda total, count: total - count"]])
        if element.is_scalar and dtype != "bool_" and self.chance(0.4):
            invalid = '"reject"' if self.world.risky() else self.choice(['"skip"', self.constant(dtype)])
            options += ["domain=lambda v: v > 0", f"invalid={invalid}"]
        options += ['empty="reject"' if self.world.risky() else f"empty={self.constant(wide)}"]
        return f"np.{wide}(lm.fold({values}, {', '.join(options)}))", wide

    def _collected(self, dtype: str) -> tuple[str, str]:
        readable = [collection for collection in self.world.collections if collection not in self.written]
        if not readable:
            return self._constant(dtype)
        collection = self.choice(readable)
        name, groups, count = collection.name, collection.groups, f"lm.count({collection.name})"
        cheap = groups is not None and (groups == self.domain.space or self.domain.size * collection.capacity < 50_000)
        placed = collection.provenance and collection.source is not None and collection.source == self.domain.space
        match self.world.weighted({"count": 1, "record": 1, "group": 4 * cheap, "position": 3 * placed}):
            case "group":
                group = self.domain.own if groups == self.domain.space else self.key(groups)
                maximum = self.world.between(1, 4) if self.world.risky() else max(collection.capacity, 1)
                is_whole = maximum >= collection.capacity and self.world.style.random() < 0.5
                records = f"{name}[{group}]" if is_whole else f"lm.bounded({name}[{group}], maximum={maximum})"
                return self._folded(records, collection.element, False)
            case "position" if len(self.domain.binders) == 1:
                return f"np.int64(lm.source_position({name}, i, lane={self.choice('0012')}))", "int64"
            case "record":
                text, dtype = self.part(f"{name}.records[{self.below(1000)} % {count}]", collection.element)
                return text if self.world.risky() else f"({text} if {count} > 0 else {self.constant(dtype)})", dtype
        return f"np.int64({count})", "int64"

    def value_for(self, field: Field) -> str:
        """An element that keeps a field of keys below its limit."""
        if field.limit is None:
            return self.element(field.element)
        return self.element(field.element, lambda dtype: f"np.{dtype}({self.below(max(field.limit, 1))})")

    def sort_keys(self) -> list[str]:
        """Texts of one or two scalars with many ties."""
        dtypes = [self.choice((*FLOATS, *FLOATS, *INTEGERS)) for _ in range(self.choice([1, 1, 2]))]
        return [self.scalar(dtype, 0) for dtype in dtypes]
