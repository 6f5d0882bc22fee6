"""A law as a function that changes no argument, and its derivatives as such functions: what the frameworks wrap."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from localmath import sizes
from localmath.diagnostics import LocalMathError
from localmath.dialects import law as ops
from localmath.frontend import Descriptor, Field, FixedRelation, Law, Parameter, Space, jvp, vjp
from localmath.frontend.descriptors.extents import plain
from localmath.frontend.errors import brief, listed, refusal, require, require_instance
from localmath.runtime.binding.extents import Equation, solve

Shape = tuple[Any, ...]
_BATCH = "for a batch, put the function under `vmap`"


class Functional:
    """Its arguments are the arrays of `inputs`, and then the `parameters`. Everything goes by its name in the law.

    The fields of `zeroed` start as zeros: outputs that are no input, for example.
    """

    def __init__(
        self, law: Law, inputs: Sequence[str], outputs: Sequence[str], zeroed: Iterable[str], memory: int | None
    ) -> None:
        self.law, self.inputs, self.outputs, self.memory = law, [*inputs], [*outputs], memory
        self.zeroed = [name for name in dict.fromkeys([*outputs, *zeroed]) if name not in inputs]
        self.parameters = {name: op.dtype for name, op in ops.given_parameters(law.interface).items()}
        self.arguments = [*inputs, *self.parameters]
        self._copied = ops.written_storage(law.interface).union(outputs)
        self._descriptors: Mapping[str, Any] = law.descriptors

    @classmethod
    def of(cls, law: Law, inputs: Any, outputs: Any, memory: int | None) -> Functional:
        require_instance(law, Law, "a function is made of a law")
        given, wanted = ([_name_in(law, key) for key in listed(keys)] for keys in (inputs, outputs))
        for names in (given, wanted):
            require(len(set(names)) == len(names), "a field is listed twice", actual=names)
        are_fields = all(isinstance(law.descriptors[name], Field) for name in wanted)
        require(wanted and are_fields, "the outputs are one or more fields", actual=wanted)
        return cls(law, given, wanted, (), memory)

    def check(self, count: int, parameters: Collection[str]) -> None:
        if count != len(self.inputs):
            raise refusal("keyword", "the function takes one array for each input", expected=self.inputs, actual=count)
        if set(parameters) != set(self.parameters):
            facts = {"expected": [*self.parameters], "actual": [*parameters]}
            raise refusal("parameter", "the parameters do not match the law's", **facts)

    def check_arrays(self, arguments: Sequence[Any]) -> None:
        """Early, since a framework may run the law long after the call."""
        for name, each in zip(self.arguments, arguments, strict=True):
            shape, dtype = tuple(each.shape), str(each.dtype).rpartition(".")[2]
            if name in self.parameters and math.prod(shape) != 1:
                raise refusal("parameter", f"{name} is one number", actual=shape, hint=_BATCH)
            if isinstance(self._descriptors[name], Field):
                if dtype != self.dtype(name).name:
                    facts = {"expected": self.dtype(name), "actual": dtype}
                    raise refusal("storage", f"{name} has the wrong type", hint="convert it before the call", **facts)
                if len(shape) != len(self._sizes(name)):
                    facts = {"expected": len(self._sizes(name)), "actual": shape}
                    raise refusal("storage", f"{name} has the wrong number of axes", hint=_BATCH, **facts)
        self._extents([each.shape for each in arguments])

    def dtype(self, name: str) -> np.dtype:
        return self._descriptors[name].dtype.base

    def is_float(self, name: str) -> bool:
        return isinstance(self._descriptors[name], Field | Parameter) and self.dtype(name).kind in "fc"

    def _sizes(self, name: str) -> Shape:
        each = self._descriptors[name]
        if isinstance(each, FixedRelation):
            return plain(each.domain.size), each.degree
        return *map(plain, each.space.shape), *each.dtype.shape

    def _axes(self, given: Sequence[Shape]) -> list[tuple[Any, Any, str]]:
        return [
            (size, length, name)
            for name, shape in zip(self.inputs, given, strict=False)
            if len(shape) == len(self._sizes(name))
            for size, length in zip(self._sizes(name), shape, strict=True)
        ]

    def _extents(self, given: Sequence[Shape]) -> dict[str, int]:
        equations = [Equation(size, int(n), f"{name} has an axis of {n}") for size, n, name in self._axes(given)]
        solve(equations, values := dict[str, int]())
        return values

    def shapes(self, given: Sequence[Shape], wanted: Sequence[str]) -> list[Shape]:
        """Of some fields, from those of the inputs. An axis that an input has too is passed on as it is."""
        axes = self._axes(given)

        def length_of(size: Any, name: str) -> Any:
            if isinstance(size, int):
                return size
            for other, length, _ in axes:
                if sizes.same(size, other):
                    return length
            if not isinstance(length := sizes.substituted(size, self._extents(given)), int):
                hint = "add an input with these extents, such as the field itself"
                raise refusal("binding", f"the inputs do not give the shape of {name}", hint=hint)
            return length

        return [tuple(length_of(size, name) for size in self._sizes(name)) for name in wanted]

    def run(
        self, arguments: Sequence[Any], copy: Callable[[Any], Any], zeros: Callable[[Shape, np.dtype], Any]
    ) -> list[Any]:
        """A parameter is an array of one number."""
        given = dict(zip(self.arguments, arguments, strict=True))
        shapes = self.shapes([given[name].shape for name in self.inputs], self.zeroed)
        given |= {name: given[name].item() for name in self.parameters}
        given |= {name: copy(given[name]) for name in self.inputs if name in self._copied}
        given |= {name: zeros(shape, self.dtype(name)) for name, shape in zip(self.zeroed, shapes, strict=True)}
        try:
            self.law(**given)
        except LocalMathError as error:
            if error.key == "missing_binding":
                error.hint = "list each among the `inputs`, or among the `outputs` to start it as zeros"
            raise
        return [given[name] for name in self.outputs]

    def derivative(self, varied: Sequence[str], reverse: bool) -> Functional:
        """It has more inputs, after these: a cotangent for each float output, or a tangent for each varied argument.

        It gives the cotangents of the varied arguments, or the tangents of the float outputs.
        """
        results = [name for name in self.outputs if self.is_float(name)]
        partners = {name: self._partner(name) for name in dict.fromkeys([*varied, *results])}
        law = vjp(self.law, partners, memory=self.memory) if reverse else jvp(self.law, partners)
        names = {name: _name_in(law, partner) for name, partner in partners.items()}
        seeds, found = ([names[name] for name in group] for group in (results, varied)[:: 1 if reverse else -1])
        return Functional(law, [*self.inputs, *seeds], found, [*self.zeroed, *names.values()], self.memory)

    def _partner(self, name: str) -> Field:
        source, label = self._descriptors[name], f"{name}'"
        while label in self._descriptors:
            label += "'"
        return Field(source.space if isinstance(source, Field) else Space(1), source.dtype, name=label)

    def arranged(self, forward: Functional, arguments: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        """Its arguments, from those of the function that it is a derivative of."""
        given = dict(zip(forward.arguments, arguments, strict=True))
        return [*arguments[: len(forward.inputs)], *seeds, *(given[name] for name in self.parameters)]


def _name_in(law: Law, key: Any) -> str:
    for name, each in law.descriptors.items():
        if each is key or (isinstance(key, str) and name == key):
            is_array = isinstance(each, FixedRelation) or (isinstance(each, Field) and each.dtype.base.names is None)
            hint = "a parameter is a keyword of the function; give a record's members fields of their own"
            require(is_array, f"{name} is neither a field of numbers nor a fixed relation", hint=hint)
            return name
    actual = key.label if isinstance(key, Descriptor) else brief(key)
    raise refusal("descriptor", "the law has no such field", actual=actual)
