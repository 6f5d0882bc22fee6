"""From what a user writes as a `dtype` to a packed NumPy dtype and the record classes in it."""

import math
import sys
import typing
from typing import Any

import numpy as np

from localmath.dialects import limits
from localmath.dialects.law import members
from localmath.dialects.scalars import NUMBER_NAMES
from localmath.frontend.errors import brief, refusal, require, user_frame, whole_numbers
from localmath.frontend.trace.records import is_record_class

RecordClasses = dict[tuple[str, ...], type]
"""The class of each record in an element, by its path."""

_EXPECTED = "a NumPy bool, integer, float or complex type; a fixed array of one; or a record of those"


def element_of(spec: Any) -> tuple[np.dtype, RecordClasses]:
    classes: RecordClasses = {}
    dtype = _convert(spec, (), classes)
    if any(len(member.shape) > limits.RANK for member in members(dtype)):
        raise refusal("limit", f"an element has at most {limits.RANK} axes")
    return dtype, classes


def record_of(parts: dict[str, tuple[np.dtype, RecordClasses]]) -> tuple[np.dtype, RecordClasses]:
    """A record with no class of its own, of what `element_of` gives."""
    dtype, _ = element_of([(name, part) for name, (part, _) in parts.items()])
    return dtype, {(name, *path): each for name, (_, classes) in parts.items() for path, each in classes.items()}


def _convert(spec: Any, path: tuple[str, ...], classes: RecordClasses) -> np.dtype:
    if len(path) > limits.NESTING:
        raise refusal("limit", f"records nest at most {limits.NESTING} deep")
    if is_record_class(spec):
        classes[path] = spec
        annotations = member_types(spec)
        require(len(annotations) == len(spec._fields), f"each member of {spec.__name__} needs a type")
        return _record(annotations, path, classes)
    if isinstance(spec, tuple) and len(spec) == 2:
        inner = _convert(spec[0], path, classes)
        shape = whole_numbers(spec[1], "an array's extent", 1, limits.COMPONENTS) + inner.shape
        _require_small(math.prod(shape) * _scalars(inner.base))
        return np.dtype((inner.base, shape)) if shape else inner
    try:
        dtype: np.dtype = np.dtype(object if spec is None else spec)
    except (TypeError, ValueError, SyntaxError):
        dtype = np.dtype(object)
    if dtype.shape:
        return _convert((dtype.base, dtype.shape), path, classes)
    if dtype.names is not None:
        return _record({name: dtype[name] for name in dtype.names}, path, classes)
    require(dtype in NUMBER_NAMES, "this is not the type of an element", expected=_EXPECTED, actual=brief(spec))
    return np.dtype(dtype.name)


def _record(specs: dict[str, Any], path: tuple[str, ...], classes: RecordClasses) -> np.dtype:
    require(specs, "a record has at least one member")
    dtype = np.dtype([(name, _convert(spec, (*path, name), classes)) for name, spec in specs.items()])
    _require_small(_scalars(dtype))
    return dtype


def _scalars(dtype: np.dtype) -> int:
    return sum(member.size for member in members(dtype))


def _require_small(scalars: int) -> None:
    if scalars > limits.COMPONENTS:
        raise refusal("limit", f"an element holds at most {limits.COMPONENTS} scalars", actual=scalars)


def member_types(record: Any) -> dict[str, Any]:
    """A record class's annotations, with postponed ones evaluated."""
    owner = next((base for base in record.__mro__ if "_fields" in vars(base)), record)
    annotations = getattr(owner, "__annotations__", {})
    return {
        name: evaluate_annotation(annotations[name], owner.__module__) for name in record._fields if name in annotations
    }


def evaluate_annotation(annotation: Any, namespace: str | dict[str, Any]) -> Any:
    """Evaluate a postponed annotation in a module, or failing that among the locals of the running functions."""
    text = annotation.__forward_arg__ if isinstance(annotation, typing.ForwardRef) else annotation
    if not isinstance(text, str):
        return annotation
    names = getattr(sys.modules.get(namespace), "__dict__", {}) if isinstance(namespace, str) else namespace
    frame = user_frame()
    try:
        return eval(text, {**(frame.f_globals if frame else {}), **names}, dict(frame.f_locals) if frame else {})
    except Exception:  # it may still be the name of a dtype
        return text


def describe_element(dtype: np.dtype, classes: RecordClasses, path: tuple[str, ...] = ()) -> str:
    base = dtype.base
    if base.names is None:
        text = base.name
    elif path in classes:
        text = classes[path].__name__
    else:
        parts = (f"{name}: {describe_element(base[name], classes, (*path, name))}" for name in base.names)
        text = "{" + ", ".join(parts) + "}"
    return text + (str(list(dtype.shape)) if dtype.shape else "")
