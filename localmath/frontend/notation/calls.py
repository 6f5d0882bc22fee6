"""Calls and attributes: which are walked, which are ours, and which are refused."""

from __future__ import annotations

import ast
import enum
import functools
import inspect
import os
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from localmath.diagnostics import SourceOrigin
from localmath.dialects import limits
from localmath.frontend.descriptors import Collection, Descriptor, Field
from localmath.frontend.descriptors.base import Frozen
from localmath.frontend.descriptors.relations import Relation
from localmath.frontend.errors import refusal
from localmath.frontend.library import dictionaries, registry
from localmath.frontend.library.arithmetic import apply
from localmath.frontend.library.creation import make_array
from localmath.frontend.library.functions import on_constants
from localmath.frontend.library.iterators import loop
from localmath.frontend.library.masks import Masked
from localmath.frontend.library.operators import condition, operate
from localmath.frontend.notation.captures import freeze, is_frozen_dataclass
from localmath.frontend.notation.frames import Closure, Frame
from localmath.frontend.notation.mutation import lendable
from localmath.frontend.notation.source import bound_names, find_definition, holds, parameter_names
from localmath.frontend.stages import printing
from localmath.frontend.stages.sections import field_attribute
from localmath.frontend.trace.arrays import Array, List
from localmath.frontend.trace.graph import current
from localmath.frontend.trace.kinds import describe, is_number
from localmath.frontend.trace.lazy import Lazy
from localmath.frontend.trace.loops import entries
from localmath.frontend.trace.merge import UNSET, Composite, either, parts_of, rebuilt, valid
from localmath.frontend.trace.records import is_record_class, member_names
from localmath.frontend.trace.scalars import check
from localmath.frontend.trace.series import Series, Zipped

_STANDARD_LIBRARY = os.path.dirname(os.__file__)
_OURS = ("localmath.frontend.trace.", "localmath.frontend.library.", "localmath.frontend.stages.", __name__)
_OF_COLLECTIONS = ("append", "get", "find", "items", "keys", "values")

Offered = dict[int, str] | None
"""The caller's variables that a helper may change, by the `id` of their values."""


def _is_walkable(function: Any) -> bool:
    if not isinstance(function, FunctionType):
        return False
    file, package = function.__code__.co_filename, str(function.__globals__.get("__name__")).partition(".")[0]
    standard = file.startswith((_STANDARD_LIBRARY, "<frozen")) and "-packages" not in file
    return not standard and package not in ("numpy", "localmath")


class Calls:
    """The part of the walker that keeps the stack of frames."""

    run_function: Callable[[Closure, Frame], Any]

    def __init__(self, caller: SourceOrigin | None = None) -> None:
        self.caller = caller
        self.stack: list[tuple[Closure, Frame]] = []
        self.closures: dict[FunctionType, Closure] = {}

    def callback(self, function: Any, *arguments: Any) -> Any:
        return valid(self.call(function, list(arguments), {}), "the result")

    def call(self, function: Any, arguments: list[Any], options: dict[str, Any], offered: Offered = None) -> Any:
        """The result is `Invalid` if the function's paths disagree on it."""
        current().spend()
        if isinstance(function, Closure):
            return self._walk(function, arguments, options, offered)
        if function is getattr and len(arguments) == 2 and isinstance(arguments[1], str):
            return self.attribute(*arguments)
        if function is print:
            return registry.call_checked("print", printing.show, arguments, options)
        if (function is str or function is repr) and len(arguments) == 1 and not options:
            return printing.formatted("{!s}" if function is str else "{!r}", tuple(arguments))
        name = registry.name_of(function)
        if registry.implementation(function) is not None:
            return registry.call_known(function, arguments, options)
        if isinstance(function, functools.partial):
            ours = self._is_ours(function.func)
            fixed = [value if ours else _argument(value, name) for value in function.args]
            named = {key: _argument(value, key) for key, value in function.keywords.items()}
            return self.call(function.func, [*fixed, *arguments], named | options)
        if self._is_ours(function) or isinstance(function, Relation):
            return registry.call_checked(name, function, arguments, options)
        if isinstance(function, MethodType) and function.__name__ == "_make" and is_record_class(function.__self__):
            return _record(function.__self__, [part for values in arguments for part in entries(values)], options)
        if isinstance(function, MethodType) and _is_walkable(function.__func__):
            return self.call(function.__func__, [_argument(function.__self__, "self"), *arguments], options)
        if _is_walkable(function):
            return self._walk(self.closure(function), arguments, options, offered)
        if is_record_class(function):
            return _record(function, arguments, options)
        if isinstance(function, enum.EnumType):
            return on_constants(function, *arguments, **options)
        return self._call_object(function, arguments, options)

    @staticmethod
    def _is_ours(function: Any) -> bool:
        if isinstance(function, MethodType):
            return isinstance(function.__self__, Collection) and function.__name__ in _OF_COLLECTIONS
        if isinstance(function, functools.partial):
            return Calls._is_ours(function.func)
        return (
            isinstance(function, FunctionType) and function.__module__.startswith(_OURS)
            if getattr(function, "__module__", None)
            else False
        )

    def _call_object(self, function: Any, arguments: list[Any], options: dict[str, Any]) -> Any:
        if hasattr(function, "cache_info") and hasattr(function, "__wrapped__"):
            return self.call(function.__wrapped__, arguments, options)
        if not callable(function):
            hint = "a field is indexed with brackets: `f[i]`" if isinstance(function, Descriptor) else None
            raise refusal("type", f"{describe(function)} cannot be called", hint=hint)
        if not isinstance(function, type) and _is_walkable(
            method := inspect.getattr_static(function, "__call__", None)
        ):
            return self.call(method, [_argument(function, "self", callables=False), *arguments], options)
        if hasattr(function, "to_mlir"):
            hint = "join laws with `lm.sequence`; a helper that a stage calls needs no decorator"
            raise refusal("unsupported_syntax", "a law cannot be called inside a stage", hint=hint)
        if isinstance(function, type) and (issubclass(function, Frozen) or is_frozen_dataclass(function)):
            hint = "make it before the law and capture it; for computed values, use a NamedTuple"
            raise refusal("unsupported_syntax", f"a {function.__name__} cannot be made inside a stage", hint=hint)
        raise registry.unknown_function(function)

    def closure(self, function: FunctionType) -> Closure:
        if function not in self.closures:
            file, node = find_definition(function)
            positional = function.__code__.co_varnames[: function.__code__.co_argcount]
            given = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
            given |= function.__kwdefaults__ or {}
            defaults: dict[str, Any] = {name: functools.partial(freeze, value, name) for name, value in given.items()}
            self.closures[function] = Closure(node, file, function, None, defaults)
        return self.closures[function]

    def _walk(self, closure: Closure, arguments: list[Any], options: dict[str, Any], offered: Offered) -> Any:
        builder, node = current(), closure.node
        if isinstance(node, ast.AsyncFunctionDef) or holds(node, (ast.Yield, ast.YieldFrom)):
            hint = "return a tuple or a generator expression"
            raise refusal("unsupported_syntax", f"{closure.label} is a generator or a coroutine", hint=hint)
        if any(_is_same(closure, running) for running, _ in self.stack):
            raise refusal(
                "unsupported_syntax",
                f"{closure.label} calls itself",
                hint="write it as a loop, with a local array for a stack",
            )
        if len(self.stack) >= limits.CALLS:
            raise refusal("limit", f"calls nest at most {limits.CALLS} deep")
        origin, variables = builder.origin, closure.bind(arguments, options)
        names = {*parameter_names(node), *bound_names(node)}
        caller = origin if self.stack else self.caller
        frame = Frame(closure.file, closure.label, caller, closure.function, names, closure.outer, variables)
        frame.loans = lendable(closure, variables, offered) if offered else {}
        frame.held += (value for name, value in variables.items() if name not in frame.loans)
        self.stack.append((closure, frame))
        try:
            result = self.run_function(closure, frame)
        finally:
            self.stack.pop()
        builder.origin = origin
        for name in frame.borrowed:
            self.stack[-1][1].variables[frame.loans[name]] = frame.variables.get(name, UNSET)
        return result

    def attribute(self, value: Any, name: str) -> Any:
        if isinstance(value, enum.Enum) and name in ("name", "value"):
            return freeze(getattr(value, name), name)
        if is_number(value) and not isinstance(value, enum.Enum) or isinstance(value, Array | Lazy):
            found = registry.attribute(value, name)
        elif isinstance(value, Field) and not hasattr(value, name):
            found = field_attribute(value, name)
        elif isinstance(value, tuple | list | Series):
            found = self._sequence_attribute(value, name)
        elif isinstance(value, Masked):
            found = value.attribute(name)
        elif isinstance(value, dict):
            found = dictionaries.method(value, name)
        elif isinstance(value, str) and name == "format":
            found = functools.partial(printing.format_method, value)
        elif isinstance(value, Composite | Closure | str | printing.Text) or hasattr(value, "drive"):
            found = None
        else:
            return self._constant_attribute(value, name)
        if found is None and name not in getattr(value, "_fields", ()):
            hint = _attribute_hint(value, name)
            raise refusal("type", f"{describe(value)} has no attribute {name} in a stage", hint=hint)
        return found

    def _sequence_attribute(self, value: Any, name: str) -> Any:
        if is_record_class(type(value)):
            if name in value._fields:
                return tuple(value)[value._fields.index(name)]  # its class may index in its own way
            if name in ("_replace", "_asdict"):
                return functools.partial(_replace if name == "_replace" else _as_dictionary, value)
            if any(name in vars(base) for base in type(value).__mro__[:-2]):
                return self._constant_attribute(value, name)
            if name == "copy":
                return functools.partial(_copy_of_record, value)
        methods: dict[str, Any] = {"count": _count, "index": _index} | (
            {"copy": _copy} if isinstance(value, list) else {}
        )
        return functools.partial(methods[name], value) if name in methods else None

    def _constant_attribute(self, value: Any, name: str) -> Any:
        found = None if isinstance(value, ModuleType | type) else inspect.getattr_static(value, name, None)
        getter = found.fget if isinstance(found, property) else None
        if getter is not None and isinstance(value, tuple) and _is_walkable(getter):
            return self.callback(getter, value)
        try:
            found = getattr(value, name)
        except Exception as error:  # a captured object's property may raise anything
            hint = "`lm.count(c)` is its number of records" if isinstance(value, Collection) else "check the spelling"
            raise refusal("type", f"{describe(value)} gives no attribute {name}: {error}", hint=hint) from None
        return found if isinstance(found, MethodType) else freeze(found, name)


def _attribute_hint(value: Any, name: str) -> str:
    if hasattr(value, "_fields"):
        return f"its members are {', '.join(value._fields)}"
    if isinstance(value, Masked):
        return "it has .size, and reductions such as .sum(), .mean(), .std() and .max(); or loop, with an `if`"
    if isinstance(value, Field):
        is_member = name in (value.dtype.names or ())
        return (
            f"the item comes first: `{value.label}[i].{name}`"
            if is_member
            else "it has .shape, .size, .ndim and .dtype"
        )
    if isinstance(value, Array | Lazy) and name in ("x", "y", "z", "w"):
        return f"an array takes positions: `v[{'xyzw'.index(name)}]`"
    for module, path in ((np, "np"), (np.linalg, "np.linalg")):
        if (is_number(value) or isinstance(value, Array | Lazy)) and registry.implementation(vars(module).get(name)):
            return f"write `{path}.{name}(v)`"
    return "the language reference lists what each kind of value can do"


def _is_same(first: Closure, second: Closure) -> bool:
    """Closures that one factory made may call each other: only the same one twice is recursion."""
    return first.node is second.node and first.function is second.function and first.outer is second.outer


def _argument(value: Any, name: str, callables: bool = True) -> Any:
    """What a partial or a method holds: a value of this stage, or a capture."""
    if not callables and not is_frozen_dataclass(value) and not isinstance(value, tuple):
        hint = "use a plain function, or make its class a frozen dataclass"
        raise refusal("capture", f"a {type(value).__name__} is called, and it could change later", hint=hint)
    ours = isinstance(value, Array | List | Series | Composite) or (isinstance(value, tuple) and _holds_ours(value))
    return value if ours else freeze(value, name)


def _holds_ours(values: tuple[Any, ...]) -> bool:
    current().spend(len(values))
    return any(
        hasattr(type(part), "__array_function__")
        and not hasattr(part, "flags")
        or isinstance(part, List)
        or (isinstance(part, tuple) and _holds_ours(part))
        for part in values
    )


def _record(record: Any, arguments: list[Any], options: dict[str, Any]) -> Any:
    try:
        return record(*arguments, **options)
    except TypeError as error:
        problem = str(error).partition("() ")[2] or str(error)
        raise refusal("type", f"{record.__name__}(...) {problem}", expected=", ".join(record._fields)) from None


def _replace(record: Any, /, **changes: Any) -> Any:
    names = member_names(record)
    for name in changes:
        if name not in names:
            raise refusal("type", f"{describe(record)} has no member {name}", expected=", ".join(names))
    return rebuilt([record], [changes.get(name, old) for name, old in zip(names, record, strict=True)])


def _count(values: Any, value: Any, /) -> Any:
    def step(total: Any, entry: Any) -> Any:
        return apply("add", total, registry.KNOWN[int](condition(operate("equal", entry, value))))

    return loop(values, step, 0) if isinstance(values, Series) else functools.reduce(step, values, 0)


def _index(values: Any, value: Any, /) -> Any:
    def step(otherwise: Any, numbered: Any) -> Any:
        return either(condition(operate("equal", numbered[1], value)), numbered[0], otherwise)

    if isinstance(values, Series):
        position = loop(Zipped((values,), 0), step, -1, until=lambda found: apply("greater_equal", found, 0))
    else:
        position = functools.reduce(step, reversed(list(enumerate(entries(values)))), -1)
    check(apply("greater_equal", position, 0), "out_of_range", "no entry has this value")
    return position


def _as_dictionary(record: Any, /) -> Any:
    return dict(zip(member_names(record), record, strict=True))


def _copy_of_record(value: Any, /) -> Any:
    if isinstance(value, tuple):
        return rebuilt([value], [*map(_copy_of_record, parts_of(value) or ())])
    return make_array(value) if isinstance(value, Array) else value


def _copy(values: Any, /) -> Any:
    return List(values)
