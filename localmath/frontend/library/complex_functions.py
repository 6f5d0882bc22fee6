"""`complex`, `cmath`, and NumPy's functions on the parts of a number."""

from __future__ import annotations

import cmath
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from localmath.frontend.library.arithmetic import apply, apply_numpy
from localmath.frontend.library.creation import as_array
from localmath.frontend.library.functions import constant, from_math, on_constants
from localmath.frontend.library.operators import elementwise, map_numbers
from localmath.frontend.trace.kinds import (
    COMPLEX128,
    FLOAT64,
    WEAK_BOOL,
    WEAK_COMPLEX,
    WEAK_INT,
    from_parts,
    is_number,
    kind_of,
    weaken,
)
from localmath.frontend.trace.scalars import convert, convert_to


def complex_(real: Any = 0, imag: Any = None) -> Any:
    if isinstance(real, str):
        return on_constants(complex, real)
    if imag is None:
        return convert_to(real, WEAK_COMPLEX)
    return weaken(from_parts(COMPLEX128, [convert(part, FLOAT64) for part in (real, imag)]))


def _constructor(dtype: np.dtype, real: Any = 0, imag: Any = None, /) -> Any:
    value = real if imag is None and not isinstance(real, str) else complex_(real, imag)
    return map_numbers(functools.partial(convert, dtype=dtype), value)


def _from_cmath(op: str, z: Any, /) -> Any:
    return apply(op, convert_to(z, WEAK_COMPLEX))


def _log(z: Any, base: Any = None, /) -> Any:
    return _from_cmath("log", z) if base is None else apply("divide", _log(z), _log(base))


def _rect(r: Any, phi: Any, /) -> Any:
    return complex_(*(from_math("multiply", r, from_math(op, phi)) for op in ("cos", "sin")))


def _angle(z: Any, deg: Any = False) -> Any:
    angle = map_numbers(functools.partial(apply_numpy, "angle"), z)
    return elementwise("multiply", angle, 180 / np.pi) if constant(deg, "`deg`") else angle


def part(op: str, value: Any, /) -> Any:
    """ "real", "imag" or "conjugate". Of one of Python's numbers it is one too."""
    if is_number(value) and kind_of(value) == WEAK_BOOL:
        value = convert_to(value, WEAK_INT)
    if op == "conjugate" and getattr(value, "dtype", COMPLEX128).kind != "c":
        return value
    return map_numbers(functools.partial(apply, op), value)


_AS_IN_NUMPY = "exp sqrt log10 sin cos tan sinh cosh tanh isnan isinf isfinite"

KNOWN: dict[Any, Callable[..., Any]] = {
    complex: complex_,
    **{kind: functools.partial(_constructor, np.dtype(kind)) for kind in (np.complex64, np.complex128)},
    **{getattr(cmath, op): functools.partial(_from_cmath, op) for op in _AS_IN_NUMPY.split()},
    cmath.log: _log,
    cmath.phase: functools.partial(_from_cmath, "angle"),
    cmath.polar: lambda z, /: (_from_cmath("absolute", z), _from_cmath("angle", z)),
    cmath.rect: _rect,
    np.real: functools.partial(part, "real"),
    np.imag: functools.partial(part, "imag"),
    np.angle: _angle,
    np.iscomplexobj: lambda x: as_array(x).dtype.kind == "c",
}
