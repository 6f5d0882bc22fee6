"""The counter-based generator, against Random123's known answers."""

import numpy as np

import localmath as lm
from examples.cellular.philox import below, philox, symmetric, uniform

KNOWN = {
    0: [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
    0xFFFFFFFF: [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD],
}


def test_known_answers_on_the_host():
    for word, answer in KNOWN.items():
        assert list(philox((word,) * 4, (word,) * 2)) == answer


def test_known_answers_in_a_stage(run):
    items = lm.Space(2)
    given, words = lm.Field(items, np.uint32), lm.Field(items, (np.uint32, 4))

    @lm.law(items)
    def draw(i):
        word = given[i]
        words[i] = np.array(philox((word, word, word, word), (word, word)))

    assert run(draw, {given: list(KNOWN), words: 0})(words).tolist() == list(KNOWN.values())


def test_the_extreme_words_stay_in_range():
    least, most = np.uint32(0), np.uint32(0xFFFFFFFF)
    assert (uniform(least), symmetric(least), below(least, 7)) == (0, -1, 0)
    assert uniform(most) < 1 and symmetric(most) < 1 and below(most, 7) == 6
