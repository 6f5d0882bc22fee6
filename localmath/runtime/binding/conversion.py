"""Array-likes as host arrays of a field's exact types. No integer is wrapped and no fraction dropped."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from localmath.dialects.scalars import stored_as
from localmath.frontend.errors import brief, refusal
from localmath.runtime.background import LENT, wait_for_memory
from localmath.runtime.cuda.options import CUDA
from localmath.runtime.memory.arrays import HOST, Array
from localmath.runtime.memory.borrow import borrowed, is_array, is_tensor, require_values


def host_array(values: Any, name: str) -> np.ndarray:
    """With whatever type and shape it has. It may be a view of `values`, which no execution is then writing."""
    array = _host_array(values, name)
    if LENT:
        wait_for_memory([Array.of(array).span])
    return array


def _host_array(values: Any, name: str) -> np.ndarray:
    if isinstance(values, np.ndarray):
        require_values(values, name)
        return np.asarray(values)
    if is_array(values):
        array = borrowed(values.resolve_neg().resolve_conj() if is_tensor(values) else values, name)
        if array.device == HOST:
            return array.on_host()
        from localmath.runtime.cuda.engine import cuda_engine

        if array.device.kind != "cuda" or not (engine := cuda_engine(CUDA(array.device.number or 0))).check(array):
            raise refusal("storage", f"the values of {name} cannot be copied from their device", actual=array.device)
        return engine.download(array)
    try:
        return np.asarray(values)
    except (TypeError, ValueError):
        raise refusal("storage", f"the values of {name} are not an array", actual=brief(values)) from None


def member_values(values: Any, element: np.dtype, shape: tuple[int, ...], name: str) -> list[np.ndarray]:
    """One array for each member, of `shape` and then the member's. One scalar or one element fills them."""
    return _split(values, element, shape, (), name)


def _split(values: Any, element: np.dtype, shape: tuple[int, ...], inner: tuple[int, ...], name: str) -> list:
    inner, names = inner + element.shape, element.base.names
    if names is None:
        numbers, stored = _spread(converted(values, element.base, name), shape, inner, name), stored_as(element.base)
        return [(numbers[..., None] if stored.shape else numbers).view(stored.base)]
    parts = by_member(values, names, name)
    return [array for key in names for array in _split(parts[key], element.base[key], shape, inner, f"{name}.{key}")]


def by_member(values: Any, names: tuple[str, ...], name: str) -> Mapping[str, Any]:
    parts: Mapping[str, Any]
    if isinstance(values, Mapping):
        parts = values
    elif isinstance(values, tuple) and hasattr(values, "_fields"):
        parts = dict(zip(values._fields, values, strict=True))
    elif isinstance(values, list | tuple):
        try:
            records = np.array(values, [(key, object) for key in names])
        except (TypeError, ValueError):
            raise refusal("storage", f"the values of {name} are not records", actual=brief(values)) from None
        parts = {key: records[key].tolist() for key in names}
    elif (array := host_array(values, name)).dtype.names:
        parts = {key: array[key] for key in array.dtype.names}
    elif array.ndim == 0:
        parts = dict.fromkeys(names, values)
    else:
        raise refusal("storage", f"{name} holds records", expected="a structured array or a dict", actual=array.dtype)
    require_members(list(parts), names, name)
    return parts


def require_members(given: list[Any], names: tuple[str, ...], name: str) -> None:
    if set(given) != set(names):
        raise refusal("storage", f"{name} is given other members than it has", expected=list(names), actual=given)


def _spread(array: np.ndarray, shape: tuple[int, ...], inner: tuple[int, ...], name: str) -> np.ndarray:
    whole = shape + inner
    if array.size == 0 and array.ndim == 1 and 0 in shape:
        return array.reshape(whole)
    if array.shape not in (whole, ()) and (array.shape != inner or inner == shape):
        hint = "give one value, or one for each item: of a rank's part with `local=True`, of a flat `at` in `lm.rows`"
        raise refusal(
            "storage", f"the values of {name} have the wrong shape", expected=whole, actual=array.shape, hint=hint
        )
    return np.broadcast_to(array, whole)


def converted(values: Any, dtype: np.dtype, name: str) -> np.ndarray:
    array = host_array(values, name)
    if array.dtype == dtype:
        return array
    if dtype.kind in "biu" and array.dtype.kind == "f" and isinstance(values, list | tuple):
        array = np.array(values, object)  # NumPy reads a list with integers past 2**63 as floats
    objects = array.dtype.kind == "O" and all(isinstance(entry, numbers.Real | np.bool_) for entry in array.flat)
    if array.dtype.kind not in ("biufc" if dtype.kind == "c" else "biuf") and not objects:
        actual = brief(values) if array.dtype.kind == "O" else array.dtype
        raise refusal(
            "storage",
            f"the values of {name} are not {'real ' * (dtype.kind != 'c')}numbers",
            expected=dtype,
            actual=actual,
        )
    with np.errstate(all="ignore"):
        try:
            if dtype.kind in "biu" and array.size:
                _require_fit(array, dtype, name)
            return array.astype(dtype)
        except OverflowError:
            raise refusal("storage", f"a value of {name} does not fit its type", expected=dtype) from None
        except MemoryError as error:
            raise refusal("memory", f"the values of {name} do not fit in memory", actual=str(error) or None) from None


def integer_range(dtype: np.dtype) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _require_fit(array: np.ndarray, dtype: np.dtype, name: str) -> None:
    lowest, highest = integer_range(dtype)
    flat = array.reshape(-1)
    misfits = list(flat[flat % 1 != 0][:1]) if array.dtype.kind in "fO" else []
    misfits = misfits or [end for end in (flat.min(), flat.max()) if not lowest <= int(end) <= highest]
    if misfits:
        raise refusal(
            "storage",
            f"a value of {name} does not fit its type, {dtype}",
            expected=f"a whole number in {lowest}..{highest}",
            actual=misfits[0],
            hint="round or clip the values first, or give the field a wider type",
        )
