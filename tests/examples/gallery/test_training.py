import re

import pytest


@pytest.mark.long
def test_the_network_learns_the_same_weights_on_other_threads(program):
    printed = program(pytest.importorskip("examples.gallery.training").main, "--side=48")
    assert float(re.search(r"error (\S+)", printed)[1]) < 0.15 and "the same weights: True" in printed
