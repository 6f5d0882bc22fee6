"""Stages that fold into a keyed collection, look keys up in it, and run over its records."""

from contextlib import ExitStack

from tools.fuzz.reads import Domain, domain_on
from tools.fuzz.stages import Stage, tally
from tools.fuzz.world import FLOATS, Collection, Element, Field, World


def keyed_steps(world: World) -> str:
    key, value, spaces = world.element(), world.element(), [world.space() for _ in range(world.between(1, 2))]
    capacity = world.between(0, 9) if world.chance(0.25) else 40 * sum(space.size for space in spaces) + 5
    name = world.declare("c", f"lm.KeyedCollection({key}, {value}, capacity={capacity})")
    world.bindings[name] = f"inputs.table({name}, {world.seed()})" if world.chance(0.5) else "lm.allocate()"
    table = Collection(name, Element("record", members=(("key", key), ("value", value))), capacity, None, False, None)
    domains = [domain_on(world, space) for space in spaces]
    domains += [Domain(name, ("i",), None, collection=table)] * world.chance(0.3)
    steps = []
    for domain in domains:
        stage = _KeyedStage(world, domain, table).generate()
        steps += [f"lm.repeat({stage}, 2)" if world.chance(0.15) else stage, tally(world, table)]
    return f"lm.sequence({', '.join(steps)})"


class _KeyedStage(Stage):
    def __init__(self, world: World, domain: Domain, table: Collection) -> None:
        super().__init__(world, domain)
        self.table, self.limit = table, world.choice([2, 5, 100, None])
        (_, self.key_element), (_, self.value_element) = table.element.members

    def generate(self) -> str:
        name, space = self.table.name, self.domain.space
        self.controls()
        if self.chance(0.5):
            found = self.let(f"{name}.get({self._key()}, {self.element(self.value_element, self.constant)})")
            self.let(*self.part(found, self.value_element))
            position = self.let(f"np.int64({name}.find({self._key()}) + ({self._key()} in {name}))", "int64")
            if space:
                seen = self.world.new_field(space, Element("int64"), reserved=True)
                self.line(f"{seen.name}[{self.domain.own}] = {position}")
        form = self._form()
        with ExitStack() as loops:
            if space and space.size < 3000 and self.chance(0.4):
                counter = self.world.name("n")
                loops.enter_context(self.block(f"for {counter} in range({self.below(self.choice([3, 50]))})"))
                self.locals.append((f"np.int64({counter})", "int64"))
            self._emit(self.table, lambda: f"{name}[{self._key()}] {form.format(self._value())}", repeats=bool(space))
        if space and self.chance(0.2):
            self.write()
        return self.finish()

    def _key(self) -> str:
        return self.element(self.key_element, self.limit and (lambda dtype: f"np.{dtype}({self.below(self.limit)})"))

    def _value(self) -> str:
        """Small numbers often add up to what is dropped."""
        small = self.chance(0.5) and (lambda dtype: f"np.{dtype}({self.below(3)} - {int(dtype in FLOATS)})")
        return self.element(self.value_element, small or None)

    def _form(self) -> str:
        form = self._reduction(Field("", self.world.one, self.value_element))
        if form.startswith("= lm.reduce") and self.chance(0.6):
            return f"{form[:-1]}, drop={self.element(self.value_element, 'np.{}(0)'.format)})"
        return form
