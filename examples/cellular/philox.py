"""Philox4x32-10, a counter-based generator. Each function runs inside a stage, or on the host as plain Python.

The same counter and key always give the same words, so an item draws its numbers without any shared state:

    words = philox((item, step, 0, 0), (seed, 0))
    chance = uniform(words[0])
"""

from typing import Any

import numpy as np

Integer = Any  # of any width or sign: only its low 32 bits count
Words = tuple[np.uint32, np.uint32, np.uint32, np.uint32]

ROUNDS = 10
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)


def low_word(value: Integer) -> np.uint32:
    return np.uint32(np.uint64(value) & 0xFFFFFFFF)


def high_word(value: Integer) -> np.uint32:
    return np.uint32(np.uint64(value) >> 32)


def philox(counter: tuple[Integer, Integer, Integer, Integer], key: tuple[Integer, Integer]) -> Words:
    """Four random words from four counter words and two key words."""
    a, b, c, d = low_word(counter[0]), low_word(counter[1]), low_word(counter[2]), low_word(counter[3])
    first_key, second_key = low_word(key[0]), low_word(key[1])
    for _ in range(ROUNDS):
        left = np.uint64(a) * MULTIPLIERS[0]
        right = np.uint64(c) * MULTIPLIERS[1]
        a, c = high_word(right) ^ b ^ first_key, high_word(left) ^ d ^ second_key
        b, d = np.uint32(right), np.uint32(left)
        first_key = np.uint32(np.uint64(first_key) + KEY_STEPS[0])
        second_key = np.uint32(np.uint64(second_key) + KEY_STEPS[1])
    return a, b, c, d


def uniform(word: np.uint32) -> np.float32:
    """A number in [0, 1) from the word's top 24 bits, which a float32 holds exactly."""
    return np.float32(word >> 8) * 2.0**-24


def symmetric(word: np.uint32) -> np.float32:
    """A number in [-1, 1)."""
    return uniform(word) * 2 - 1


def below(word: np.uint32, count: Integer) -> np.int32:
    """An integer in 0..count-1, biased by at most count / 2**32."""
    return np.int32(high_word(np.uint64(word) * np.uint64(count)))
