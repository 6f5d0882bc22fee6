"""Columns of rows as the *planes* that backends/cpu/rosters.h copies: an address, a step and a width."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np


def planes_of(columns: Sequence[np.ndarray], apart: Sequence[bool] = ()) -> np.ndarray:
    """A column's components make one plane if they lie together, unless they are wanted `apart`."""
    planes = []
    for column, is_apart in zip(columns, apart or [False] * len(columns), strict=True):
        address, step = column.ctypes.data, column.strides[0]
        if lies_together(column) and not is_apart:
            planes.append((address, step, column.itemsize * int(np.prod(column.shape[1:]))))
        else:
            offsets = (np.dot(index, column.strides[1:]) for index in np.ndindex(column.shape[1:]))
            planes += [(address + int(offset), step, column.itemsize) for offset in offsets]
    return np.array(planes, np.int64).reshape(-1, 3)


def lies_together(column: np.ndarray) -> bool:
    return column.ndim == 1 or column[:1].flags.c_contiguous
