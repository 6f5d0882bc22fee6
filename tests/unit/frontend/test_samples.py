import numpy as np
import pytest

import localmath as lm


@pytest.mark.parametrize("element", [(), (2,)])
def test_samples_can_be_named_and_then_go_out_of_use(run, element):
    cells = lm.Space(3)
    u, slope = lm.Field(cells, (np.float64, element)), lm.Field(cells, (np.float64, element))
    sides = lm.AffineRelation(cells, cells, [(-1,), (1,)])

    @lm.law(cells)
    def differentiate(i):
        left, right = lm.samples(u[sides(i)])
        difference = right.value - left.value
        slope[i] = difference

    ones = np.ones(element)
    result = run(differentiate, {u: np.multiply.outer([1, 2, 4], ones), slope: 0})
    assert np.array_equal(result(slope), np.multiply.outer([2, 3, -2], ones))
