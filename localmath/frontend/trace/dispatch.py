"""The table through which special methods reach the layers above them, as an array's reach NumPy's functions.

`a + b`, `v[k]` and `f[i] = x` are methods of values and descriptors, but what they do is written on top of those.
"""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class _Table:
    # Filled by `compounds`.
    convert_compound: Callable[..., Any]
    # Filled by `loops`.
    count_up: Callable[..., None]
    # Filled by `memory`.
    in_memory: Callable[..., Any]
    copy_of_view: Callable[..., Any]
    # Filled by `library`.
    operate: Callable[..., Any]
    call_known: Callable[..., Any]
    attribute: Callable[..., Any]
    take: Callable[..., Any]
    value_for: Callable[..., Any]
    iterate: Callable[..., Any]
    # Filled by `stages`.
    read: Callable[..., Any]
    whole_field: Callable[..., Any]
    read_record: Callable[..., Any]
    all_records: Callable[..., Any]
    write_from_python: Callable[..., None]
    append: Callable[..., None]
    find: Callable[..., Any]
    look_up: Callable[..., Any]
    # Filled by the runtime's `calls`.
    function_of: Callable[..., Any]
    # Filled by the runtime's `displays`.
    describe: Callable[..., Any]


DISPATCH = _Table()


def dispatched(function: Function) -> Function:
    """Put a function in the table, under its name."""
    assert function.__name__ in _Table.__annotations__
    setattr(DISPATCH, function.__name__, function)
    return function
