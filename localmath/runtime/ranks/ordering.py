"""Sorting rows on the host, by keys that order as a law's do: as numbers, with the two zeros equal and NaN last."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

_TOP = np.uint64(2**63)


def words_of(keys: np.ndarray) -> np.ndarray:
    """Unsigned, and in the same order."""
    if keys.dtype.kind != "f":
        return (
            keys.astype(np.int64, copy=False).view(np.uint64) ^ _TOP
            if keys.dtype.kind == "i"
            else keys.astype(np.uint64)
        )
    bits = keys.view(f"i{keys.itemsize}")
    magnitude = (bits & np.iinfo(bits.dtype).max).astype(np.int64)
    infinity = int(np.array(np.inf, keys.dtype).view(bits.dtype))
    return words_of(np.where(magnitude > infinity, infinity + 1, np.where(bits < 0, -magnitude, magnitude)))


def stable_order(words: Sequence[np.ndarray]) -> np.ndarray | None:
    """None if the rows are in order. The first word counts most.

    NumPy sorts words many times faster than it sorts their indices. So each row's index rides below as many bits of its
    keys as fit, from the least significant on.
    """
    count, order = len(words[0]), None
    low = max(count - 1, 0).bit_length()
    digits: list[tuple[np.ndarray, int]] = []
    for word in reversed(words) if count > 1 else ():
        if not digits and (word[:-1] <= word[1:]).all():
            continue
        word, room = word - word.min(), 64 - low
        width = int(word.max()).bit_length()
        pieces = [word] if width <= room else [word >> shift & 2**room - 1 for shift in range(0, width, room)]
        digits += [(piece, min(room, width - k * room)) for k, piece in enumerate(pieces)]
    while digits:
        packed, used = np.arange(count, dtype=np.uint64), low
        while digits and used + digits[0][1] <= 64:
            digit, width = digits.pop(0)
            packed |= (digit if order is None else digit[order]) << used
            used += width
        packed.sort()
        step = (packed & 2**low - 1).view(np.int64)
        order = step if order is None else order[step]
    return order


def first_at_least(words: Sequence[np.ndarray], key: Sequence[int]) -> int:
    """In rows that are sorted."""
    low, high = 0, len(words[0])
    for word, wanted in zip(words, np.array(key, np.uint64), strict=True):
        run = word[low:high]
        low, high = low + int(run.searchsorted(wanted)), low + int(run.searchsorted(wanted, "right"))
    return low


def key_words(members: Sequence[np.ndarray]) -> list[np.ndarray]:
    """One for each scalar of a key."""
    return [words_of(column) for each in members for column in each.reshape(len(each), math.prod(each.shape[1:])).T]


def rises(before: Sequence[np.ndarray], after: Sequence[np.ndarray]) -> np.ndarray:
    """For each row of two keys' members, whether the second is higher."""
    is_higher = np.zeros(len(after[0]), bool)
    for low, high in zip(key_words(before)[::-1], key_words(after)[::-1], strict=True):
        is_higher = (low < high) | ((low == high) & is_higher)
    return is_higher
