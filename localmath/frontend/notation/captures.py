"""What a stage may take from outside: what cannot change afterwards, and containers that are watched."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Sequence
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from localmath.dialects import limits
from localmath.frontend.descriptors import Descriptor, Parameter
from localmath.frontend.descriptors.base import Frozen
from localmath.frontend.descriptors.extents import Extent
from localmath.frontend.errors import refusal
from localmath.frontend.library.creation import from_numpy, parameter_value
from localmath.frontend.trace.arrays import List, Owners, RecordTable, require_length
from localmath.frontend.trace.graph import current
from localmath.frontend.trace.kinds import extent_value, is_number
from localmath.frontend.trace.merge import rebuilt
from localmath.frontend.trace.records import anonymous_record
from localmath.frontend.trace.watches import ArrayWatch, EntriesWatch

_IMMUTABLE = (str, bytes, range, slice, type, enum.Enum, ModuleType, np.dtype, np.finfo, np.iinfo, Frozen)

_CONTAINERS = (tuple, list, dict, set, np.ndarray)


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
    if isinstance(value, _CONTAINERS):
        return _freeze_container(value, name)
    if isinstance(value, frozenset):
        _each(tuple(value), name)
        return value
    if isinstance(value, np.void) and value.dtype.names:
        return _freeze_container(value, name)
    if is_number(value) or value is None or value is ... or isinstance(value, _IMMUTABLE):
        return value
    if callable(value) or is_frozen_dataclass(value):
        return value
    if isinstance(value, np.generic):
        raise refusal("type", f"{name} is a {type(value).__name__}, which a stage cannot hold")
    if "random" in type(value).__module__:
        hint = "a stage has no hidden state: write `lm.random.uniform(seed, i)`, or `normal` or `integers`"
    else:
        hint = "capture the values that it holds, or make it a frozen dataclass"
    raise refusal("capture", f"{name} is a {type(value).__name__}, which could change later", hint=hint)


def _freeze_container(value: Any, name: str) -> Any:
    """Each is frozen once, so it keeps its identity."""
    builder = current()
    if id(value) not in builder.constants:
        if isinstance(value, tuple):
            frozen = _tuple(value, name)
        else:
            is_plain = isinstance(value, np.ndarray | np.void) and not value.dtype.hasobject
            watch = (ArrayWatch if is_plain else EntriesWatch)(value, name, builder.here())
            frozen = _contents(value, name, frozenset([watch]))
            builder.watches.append(watch)
        builder.constants[id(value)] = builder.constants[id(frozen)] = (value, frozen)
    return builder.constants[id(value)][1]


def _each(values: Sequence[Any], name: str, names: Sequence[Any] | None = None) -> list[Any]:
    current().spend(len(values) // 16)
    return [
        part if type(part) in (int, float) else freeze(part, str(names[k]) if names else f"{name}_{k}")
        for k, part in enumerate(values)
    ]


def _tuple(value: tuple[Any, ...], name: str) -> Any:
    parts = _each(value, name, getattr(value, "_fields", None))
    return value if all(new is old for new, old in zip(parts, value, strict=True)) else rebuilt([value], parts)


def _contents(value: Any, name: str, owners: Owners) -> Any:
    if isinstance(value, np.ndarray | np.void):
        if isinstance(value, np.matrix) or hasattr(value, "mask") and not value.dtype.names:
            hint = "capture a plain array, such as `np.asarray(x)` or `x.filled(0)`"
            raise refusal("capture", f"{name} is a {type(value).__name__}, whose rules a stage lacks", hint=hint)
        return _array(np.asarray(value), name, owners)
    if len(value) > limits.LENGTH:
        hint = "make it a NumPy array, or keep the data in a field"
        raise refusal("limit", f"a list, a set or a dict in a stage has at most {limits.LENGTH} entries", hint=hint)
    if isinstance(value, dict):
        labels = [key if isinstance(key, str) and key.isidentifier() else f"{name}_{k}" for k, key in enumerate(value)]
        return dict(zip(value, _each(list(value.values()), name, labels), strict=True))
    return freeze(frozenset(value), name) if isinstance(value, set) else List(_each(value, name), owners)


def _array(values: np.ndarray, name: str, owners: Owners) -> Any:
    if members := values.dtype.names:
        columns = {member: _array(values[member], member, owners) for member in members}
        return _records(anonymous_record(members), columns, values.shape, owners)
    if values.dtype.kind in "OU":
        if not values.ndim:
            return freeze(values.item(), name)
        return List((_array(values[k, ...], f"{name}_{k}", owners) for k in range(len(values))), owners)
    return from_numpy(values, owners)


def _records(record: Any, columns: dict[str, Any], shape: tuple[int, ...], owners: Owners) -> Any:
    if not shape:
        return record(*columns.values())
    require_length(shape[0])
    rows = ({member: column[k] for member, column in columns.items()} for k in range(shape[0]))
    table = RecordTable((_records(record, row, shape[1:], owners) for row in rows), owners)
    table.columns = columns
    return table


def name_after_variables(frame: FrameType | None, wanted: list[Descriptor]) -> None:
    """Name descriptors that the function never mentions, such as its domain, after the caller's variables."""
    unnamed = {id(descriptor): descriptor for descriptor in wanted if descriptor.name is None}
    for variables in (frame.f_locals, frame.f_globals) if frame is not None and unnamed else ():
        for name, value in list(variables.items()):
            if id(value) in unnamed and isinstance(name, str) and name.isidentifier() and not name.startswith("_"):
                unnamed[id(value)].adopt_name(name)
