"""What a stage may take from outside: only what cannot change afterwards."""

from __future__ import annotations

import dataclasses
import enum
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from localmath.frontend.descriptors import Descriptor, Parameter
from localmath.frontend.descriptors.base import Frozen
from localmath.frontend.descriptors.extents import Extent
from localmath.frontend.errors import refusal
from localmath.frontend.library.creation import parameter_value
from localmath.frontend.trace.graph import current
from localmath.frontend.trace.merge import rebuilt
from localmath.frontend.trace.records import anonymous_record
from localmath.frontend.trace.scalars import extent_value, is_number

_IMMUTABLE = (str, bytes, range, slice, type, enum.Enum, ModuleType, np.dtype, np.finfo, np.iinfo, Frozen)

_HINTS = {
    np.ndarray: "bind the data to an `lm.Field`; or, if it is a few constants, capture `tuple(array.tolist())`",
    list: "make it a tuple, or put the data in an `lm.Field`",
    dict: "use a NamedTuple or a frozen dataclass, or put the data in an `lm.Field`",
    set: "make it a tuple or a frozenset",
}


def is_frozen_dataclass(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and value.__dataclass_params__.frozen  # type: ignore[union-attr]


def freeze(value: Any, name: str) -> Any:
    """A captured value as the stage sees it. A descriptor without a name takes this one."""
    if isinstance(value, Parameter):
        return parameter_value(value)
    if isinstance(value, Extent):
        return extent_value(value)
    if isinstance(value, Descriptor):
        value.adopt_name(name)
    if isinstance(value, tuple):
        return _freeze_tuple(value, name)
    if isinstance(value, frozenset):
        _freeze_tuple(tuple(value), name)
        return value
    if isinstance(value, np.void) and value.dtype.names:
        names = value.dtype.names
        return anonymous_record(names)(*(freeze(value[member], member) for member in names))
    if is_number(value) or value is None or value is ... or isinstance(value, _IMMUTABLE):
        return value
    if callable(value) or is_frozen_dataclass(value):
        return value
    if isinstance(value, np.generic | complex):
        raise refusal("type", f"{name} is a {type(value).__name__}, which a stage cannot hold")
    if "random" in type(value).__module__:
        hint = "a stage has no hidden state: write `lm.random.uniform(seed, i)`, or `normal` or `integers`"
    else:
        default = "capture the values that it holds, or make it a frozen dataclass"
        hint = next((hint for kind, hint in _HINTS.items() if isinstance(value, kind)), default)
    raise refusal("capture", f"{name} is a {type(value).__name__}, which could change later", hint=hint)


def _freeze_tuple(value: tuple[Any, ...], name: str) -> Any:
    builder = current()
    if id(value) not in builder.constants:
        builder.spend(len(value) // 16)
        names = getattr(value, "_fields", None)
        parts = [
            part if type(part) in (int, float) else freeze(part, names[k] if names else f"{name}_{k}")
            for k, part in enumerate(value)
        ]
        frozen = value if all(new is old for new, old in zip(parts, value, strict=True)) else rebuilt([value], parts)
        builder.constants[id(value)] = builder.constants[id(frozen)] = (value, frozen)
    return builder.constants[id(value)][1]


def name_after_variables(frame: FrameType | None, wanted: list[Descriptor]) -> None:
    """Name descriptors that the function never mentions, such as its domain, after the caller's variables."""
    unnamed = {id(descriptor): descriptor for descriptor in wanted if descriptor.name is None}
    for variables in (frame.f_locals, frame.f_globals) if frame is not None and unnamed else ():
        for name, value in list(variables.items()):
            if id(value) in unnamed and isinstance(name, str) and name.isidentifier() and not name.startswith("_"):
                unnamed[id(value)].adopt_name(name)
