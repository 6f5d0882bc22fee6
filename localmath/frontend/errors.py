"""Refusals, located at the user's line."""

import contextlib
import functools
import operator
import os
import sys
from types import FrameType
from typing import Any

from localmath.diagnostics import LocalMathError, SourceOrigin
from localmath.dialects import limits

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = ("numpy", "torch", "jax")


def is_users(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return (
        not file.startswith(_PACKAGE)
        and str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES
        and file not in ("<string>", contextlib.__file__, functools.__file__)
    )


def user_frame() -> FrameType | None:
    """The innermost running frame that is not LocalMath's."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and not is_users(frame):
        frame = frame.f_back
    return frame


def caller_origin() -> SourceOrigin | None:
    frame = user_frame()
    return None if frame is None else SourceOrigin(frame.f_code.co_filename, frame.f_lineno or 0)


def refusal(key: str, message: str, **details: Any) -> LocalMathError:
    """An error at the line that called LocalMath. A stage being built moves it to the line that it has reached."""
    error = LocalMathError(key, message, origin=caller_origin(), **details)
    error.__dict__["provisional"] = True
    return error


def relocate(error: LocalMathError, origin: SourceOrigin | None) -> LocalMathError:
    if error.__dict__.pop("provisional", False) and origin is not None:
        error.origin = origin
    return error


def brief(value: object) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) <= 60 else text[:57] + "..."


def require(condition: object, message: str, **details: Any) -> None:
    """Check an argument of a descriptor."""
    if not condition:
        raise refusal("descriptor", message, **details)


def require_instance(value: object, kind: Any, message: str) -> None:
    if not isinstance(value, kind):
        raise refusal("descriptor", message, actual=brief(value))


def whole_number(value: Any, what: str, lowest: int, highest: int) -> int:
    """An integer argument. Its highest value is one of the compiler's limits."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or getattr(value, "shape", None):
        raise refusal("descriptor", f"{what} is an integer", actual=brief(value))
    try:
        number = operator.index(value)
    except TypeError:
        raise refusal("descriptor", f"{what} is an integer", actual=brief(value)) from None
    require(number >= lowest, f"{what} is at least {lowest}", actual=number)
    if number > highest:
        raise refusal("limit", f"{what} is at most {highest}", actual=number)
    return number


def listed(value: Any) -> tuple[Any, ...]:
    """The entries of an argument that is either one thing or several."""
    several = isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) > 0
    if several and len(value[: limits.DEGREE + 1]) > limits.DEGREE:
        raise refusal("limit", f"an argument has at most {limits.DEGREE} entries")
    return tuple(value) if several else (value,)


def whole_numbers(value: Any, what: str, lowest: int, highest: int) -> tuple[int, ...]:
    return tuple(whole_number(entry, what, lowest, highest) for entry in listed(value))
