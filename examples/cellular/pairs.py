"""Compensated float32 pairs: arrays whose first axis holds a high and a low part, about 48 bits together.

Every transfer is one float32 that leaves one pair and enters another, so totals are conserved to the pairs' precision.
"""

import numpy as np

from .faults import LOST

RESOLUTION = 2.0**-47
"""A debit of this part of an account always changes it."""
DUST = 2.0**-40
"""A share of a stock dwindles with that stock. Below this it stays where it is, so an account up to 128 feels each."""


def pair_of(amount: np.ndarray) -> np.ndarray:
    return np.array([amount, np.zeros_like(amount)])


def add(pair: np.ndarray, amount: np.ndarray) -> np.ndarray:
    total, error = _two_sum(pair[0], amount)
    return _normalised(total, error + pair[1])


def post(pair: np.ndarray, amount: np.ndarray) -> np.ndarray:
    """`add`, where another account gets what this one gives. A debit that changed nothing would create its amount."""
    after = add(pair, amount)
    assert not np.any((amount < 0) & (after[0] == pair[0]) & (after[1] == pair[1])), LOST
    return after


def dustless(share: np.ndarray) -> np.ndarray:
    return np.where(np.abs(share) < DUST, np.float32(0), share)


def merge(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    total, error = _two_sum(first[0], second[0])
    return _normalised(total, error + (first[1] + second[1]))


def spendable(pair: np.ndarray) -> np.ndarray:
    """A float32 that is at most the pair's value, so that spending it all leaves no debt."""
    return np.where(pair[1] < 0, pair[0] * (1 - 2.0**-23), pair[0])


def _two_sum(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _normalised(large: np.ndarray, small: np.ndarray) -> np.ndarray:
    high = large + small
    return np.array([high, small - (high - large)])
