"""A destination's law in one stage, in a form that tells whether two writes agree."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from localmath.diagnostics import LocalMathError, SourceOrigin
from localmath.dialects.law import components
from localmath.frontend.descriptors import KeyedCollection, Store
from localmath.frontend.errors import refusal
from localmath.frontend.library.creation import as_value, parameter_value
from localmath.frontend.library.folds import extreme
from localmath.frontend.library.operators import augmented, elementwise, operate, overloads
from localmath.frontend.stages.elements import from_scalars, scalars_of
from localmath.frontend.stages.publications import Keep, Reduce, Resolve, Unique
from localmath.frontend.trace.graph import Node, current
from localmath.frontend.trace.kinds import Scalar, extent_value, raw, wrap
from localmath.frontend.trace.merge import rebuilt

_IMPURE = frozenset(
    [
        "binder",
        "item",
        "counter",
        "carried",
        "read",
        "get",
        "load",
        "lane",
        "lanes",
        "count",
        "end",
        "position",
        "find",
        "recall",
    ]
)

_COMPONENTWISE = {
    function: op
    for op, functions in {
        "add": (operator.add, operator.iadd, np.add),
        "subtract": (operator.sub, operator.isub, np.subtract),
        "multiply": (operator.mul, operator.imul, np.multiply),
        "minimum": (min, np.minimum),
        "maximum": (max, np.maximum),
        "bitwise_and": (operator.and_, operator.iand, np.bitwise_and),
        "bitwise_or": (operator.or_, operator.ior, np.bitwise_or),
        "bitwise_xor": (operator.xor, operator.ixor, np.bitwise_xor),
    }.items()
    for function in functions
}


class Instruction(NamedTuple):
    """`args` number earlier instructions. `data` is a constant's bytes, a parameter, or an argument's position."""

    op: str
    dtype: np.dtype
    data: Any
    args: tuple[int, ...]


class Program(NamedTuple):
    """A port's region: straight-line code on constants, parameters and its own arguments."""

    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]


def _program(results: Sequence[Any], what: str) -> Program:
    numbers: dict[Instruction, int] = {}
    visited: dict[Node, int] = {}

    def number(instruction: Instruction) -> int:
        return numbers.setdefault(instruction, len(numbers))

    def visit(node: Any) -> int:
        if type(node) is not Node:
            return number(Instruction("constant", node.dtype, node.tobytes(), ()))
        if node not in visited:
            op, args, data = node.op, node.args, node.data
            if op in _IMPURE or (op == "result" and data.op == "loop"):
                hint = "a value that differs from item to item belongs in the contribution"
                raise refusal(
                    "not_static", f"{what} may use only constants and parameters, and no long loop", hint=hint
                )
            if op == "result":  # every op here is total, so both arms may run
                op, args, data = "select", [data.args[0], *args], None
            visited[node] = number(Instruction(op, node.dtype, data, tuple(map(visit, args))))
        return visited[node]

    outputs = tuple(visit(raw(result)) for result in results)
    return Program(tuple(numbers), outputs)


@dataclasses.dataclass(frozen=True)
class Port:
    """`keys` counts a write's scores and its ties, or a record's keys."""

    law: str
    option: Any = None
    blank: Program | None = None
    combine: Program | None = None
    keys: tuple[int, ...] | None = None
    drop: Program | None = None
    again: bool = False
    origin: SourceOrigin | None = dataclasses.field(default=None, compare=False)


def _blank(store: Store, value: Any, what: str) -> Program | None:
    return None if isinstance(value, Keep) else _program(scalars_of(store, as_value(value), fill=True), what)


def combined(store: Store, op: Any, totals: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    """`op` on the scalars of two elements."""
    name = next((name for function, name in _COMPONENTWISE.items() if function is op), None)
    total, value = (from_scalars(store, lambda k, _, side=side: side[k]) for side in (totals, values))
    origin = current().origin
    result = current().call(op, total, value) if name is None else _by_member(op, name, total, value)
    current().origin = origin
    return scalars_of(store, result)


def _by_member(op: Any, name: str, total: Any, value: Any) -> Any:
    """Python's and NumPy's own functions go scalar by scalar, unless Python gives them a meaning on a record."""
    if not isinstance(total, tuple):
        return elementwise(name, total, value)
    if op in (min, max):
        try:
            return extreme(name, total, value)
        except LocalMathError as error:
            error.hint = f"{op.__name__} picks one whole record, as in Python; `op=np.{name}` goes scalar by scalar"
            raise
    if not isinstance(op, np.ufunc) and overloads(total, name):
        in_place = op.__name__.startswith("i")
        return (augmented if in_place else operate)(name, total, value)
    return rebuilt([total], [_by_member(op, name, *pair) for pair in zip(total, value, strict=True)])


def subtracts_by_scalar(store: Store) -> bool:
    """Whether `-=` is `+=` of the negated scalars, so that a stage may use both."""
    overloaded = any(
        hasattr(record, name) for record in store.record_classes.values() for name in ("__sub__", "__isub__")
    )
    return not overloaded or _combiner(store, operator.isub) == _combiner(store, np.subtract)


def _combiner(store: Store, op: Any) -> Program:
    builder, dtypes = current(), components(store.dtype)
    scope = builder.new_scope()
    arguments = [Scalar(Node("argument", (), dtype, k, scope)) for k, dtype in enumerate(dtypes * 2)]
    with builder.inside(scope):
        results = combined(store, op, arguments[: len(dtypes)], arguments[len(dtypes) :])
    if any(node.kept for node in scope.every_node()):
        hint = "check the contribution before it is written"
        raise refusal("unsupported_syntax", "a reduction's `op` is pure: it cannot write, assert or fail", hint=hint)
    return _program(results, "a reduction's `op`, besides its arguments,")


def _keyed_port(collection: KeyedCollection, law: Any) -> Port:
    """A new key begins at the seed; for a sum or a difference at zero; and else as its first write."""
    if not isinstance(law, Reduce) or law.order == "tree":
        hint = "write `c[key] += v` or `c[key] = lm.reduce(v, op=...)`; `op=min` on records keeps the best one"
        raise refusal(
            "mixed_laws", f"{collection.label} is keyed, so it folds its writes in canonical order", hint=hint
        )
    value, keeps = collection.part("value"), isinstance(law.seed, Keep)
    combine, start = _combiner(value, law.op), law.seed
    name = next((name for function, name in _COMPONENTWISE.items() if function is law.op), None)
    has_bools = np.dtype(bool) in components(value.dtype)
    # A record's own `+` need not go scalar by scalar, and then zeros need not be its identity.
    if keeps and (name == "subtract" or (name == "add" and not has_bools and combine == _combiner(value, np.add))):
        start = False
    drop = None if law.drop is None else _blank(value, law.drop, "`drop`")
    return Port("keyed", keeps, _blank(value, start, "a seed"), combine, drop=drop)


def port_of(store: Store, law: Any, keys: tuple[int, ...] | None = None) -> Port:
    if isinstance(store, KeyedCollection):
        port = _keyed_port(store, law)
    elif isinstance(law, Reduce) and law.drop is not None:
        raise refusal("type", f"`drop` leaves out keys, and {store.label} is a field", hint="use an lm.KeyedCollection")
    elif isinstance(law, Unique):
        blank = _blank(store, law.onempty, "a fill")
        port = Port("unique", bool(law.total) and blank is None, blank)
    elif isinstance(law, Reduce):
        port = Port("reduce", law.order, _blank(store, law.seed, "a seed"), _combiner(store, law.op))
    elif isinstance(law, Resolve):
        port = Port("resolve", law.sense == "max", _blank(store, law.onempty, "a fill"), keys=keys)
    else:
        port = Port("collect", bool(law.keep), keys=keys)
    return dataclasses.replace(port, origin=current().here())


def open_port(store: Store, law: Any, keys: tuple[int, ...] | None = None) -> None:
    """Give a destination its law, or check that it has this one already."""
    builder, port = current(), port_of(store, law, keys)
    known = builder.ports.get(store)
    if known is None or (known.keys is None and keys is not None and known == dataclasses.replace(port, keys=None)):
        builder.ports[store] = dataclasses.replace(port, origin=(known or port).origin)
    elif known != port:
        raise disagreement(store, known, port)


def disagreement(store: Store, known: Port, port: Port) -> LocalMathError:
    how = f"under {known.law} and under {port.law}" if known.law != port.law else _difference(known, port)
    earlier, hint = f"as at {known.origin}" if known.origin else None, None
    if {known.law, port.law} == {"unique", "reduce"}:
        hint = f"to start a sum afresh write `{store.label}[k] = lm.reduce(x, seed=0)`, or assign in an earlier stage"
    return refusal("mixed_laws", f"{store.label} is written {how}", expected=earlier, hint=hint)


def restricted(port: Port, positions: Sequence[int], count: int) -> Port | None:
    """The law of a write's `count` scalars, on some of them. None if its operation needs the others."""
    if [*positions] == [*range(count)]:
        return port
    arguments = {
        old + side * count: new + side * len(positions) for new, old in enumerate(positions) for side in (0, 1)
    }

    def narrowed(program: Program) -> Program:
        numbers: dict[Instruction, int] = {}

        @functools.cache
        def visit(number: int) -> int:
            op, dtype, data, args = program.instructions[number]
            instruction = Instruction(op, dtype, arguments[data] if op == "argument" else data, tuple(map(visit, args)))
            return numbers.setdefault(instruction, len(numbers))

        results = tuple(visit(program.results[position]) for position in positions)
        return Program(tuple(numbers), results)

    try:
        blank, combine = (program and narrowed(program) for program in (port.blank, port.combine))
    except KeyError:
        return None
    return dataclasses.replace(port, blank=blank, combine=combine)


def evaluate(program: Program, arguments: Sequence[Any]) -> list[Any]:
    """A port's region, as nodes of the stage."""
    values: list[Any] = []
    for op, dtype, data, args in program.instructions:
        if op in ("argument", "constant"):
            value = arguments[data] if op == "argument" else np.frombuffer(data, dtype)[0]
        elif op in ("parameter", "extent"):
            value = parameter_value(data) if op == "parameter" else extent_value(data)
        else:
            value = Scalar(current().share(op, [values[k] for k in args], dtype, data))
        values.append(raw(value))
    return [wrap(values[k]) for k in program.results]


def _difference(known: Port, port: Port) -> str:
    differences = {"combine": "operations", "blank": "seeds or fills", "keys": "numbers of keys", "option": "options"}
    differences["drop"] = "values to drop"
    name = next(name for name in differences if getattr(known, name) != getattr(port, name))
    if (port.law, name) == ("collect", "option"):
        return "both with `keep=True` and without it"
    return f"with two different {differences[name]}"
