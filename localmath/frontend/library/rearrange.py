"""NumPy's functions that move, repeat and join the entries of small arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from localmath.frontend.errors import listed, refusal
from localmath.frontend.library.creation import make_array, require_array, spread
from localmath.frontend.library.operators import elementwise
from localmath.frontend.trace.arrays import from_numbers, require_length
from localmath.frontend.trace.coercions import static_integer
from localmath.frontend.trace.kinds import is_number
from localmath.frontend.trace.loops import entries


def ask_numpy(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Let NumPy arrange positions, and turn its complaints into refusals."""
    try:
        return function(*arguments, **options)
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise refusal("type", f"the shapes or axes do not suit this function: {error}") from None


def static_option(option: Any) -> Any:
    if isinstance(option, tuple | list):
        return tuple(static_integer(part, "a shape or an axis") for part in option)
    return option if option is None else static_integer(option, "a shape or an axis")


def view(function: Callable[..., Any], a: Any, *arguments: Any, **options: Any) -> Any:
    """One of NumPy's functions that only moves entries about."""
    static, named = (
        [static_option(argument) for argument in arguments],
        {key: static_option(options[key]) for key in options},
    )
    return require_array(a).rearranged(lambda grid: ask_numpy(function, grid, *static, **named))


def view_method(function: Callable[..., Any], a: Any, *arguments: Any) -> Any:
    return view(function, a, *(arguments if len(arguments) <= 1 else [arguments]))


def copied(function: Callable[..., Any], a: Any, *arguments: Any, **options: Any) -> Any:
    return make_array(view(function, a, *arguments, **options))


def repeated(function: Callable[..., Any], a: Any, counts: Any, *arguments: Any, **options: Any) -> Any:
    """`np.tile` and `np.repeat`, whose results are larger than their argument."""
    array, times = make_array([a]) if is_number(a) else require_array(a), listed(static_option(counts))
    if None not in times:
        require_length(array.size * abs(math.prod(times) if function is np.tile else max(times, default=0)))
    return copied(function, array, counts, *arguments, **options)


def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return join(lambda pair, axis: np.append(pair[0], pair[1], axis), (arr, values), axis)


def triangle(function: Callable[..., Any], m: Any, k: Any = 0) -> Any:
    array = require_array(m)
    return elementwise(
        "where", ask_numpy(function, np.ones(array.shape, bool), static_option(k)), array, array.dtype.type(0)
    )


def diff(a: Any) -> Any:
    array = require_array(a)
    later, earlier = (array.rearranged(lambda grid, part=part: grid[..., part]) for part in np.s_[1:, :-1])
    return elementwise("not_equal" if array.dtype.kind == "b" else "subtract", later, earlier)


def join(function: Callable[..., Any], arrays: Any, *arguments: Any, **options: Any) -> Any:
    """`np.concatenate`, `np.stack` and their like."""
    numbers: list[Any] = []
    places = []
    for array in entries(arrays):
        own, shape = spread(array)
        places.append(np.arange(len(numbers), len(numbers) + len(own)).reshape(shape))
        numbers += own
        require_length(len(numbers))
    joined = ask_numpy(
        function, places, *map(static_option, arguments), **{key: static_option(options[key]) for key in options}
    )
    return from_numbers([numbers[place] for place in joined.ravel().tolist()], joined.shape)
