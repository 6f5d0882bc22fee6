import numpy as np
import pytest

import localmath as lm


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_a_difference_of_two_zeros_is_positive(run, real):
    items = lm.Space(100)
    whole, results = lm.Field(items, np.int32), lm.Field(items, (real, 3))

    @lm.law(items)
    def subtract(i):
        total = real(0)
        for _ in range(40):
            total -= real(whole[i])
        results[i] = np.array([real(0) - real(whole[i]), real(0) - abs(real(whole[i])), total])

    assert not np.signbit(run(subtract, {whole: 0, results: None})(results)).any()
