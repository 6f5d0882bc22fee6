import re

import pytest

from examples.gallery import inversion


@pytest.mark.long
def test_the_hidden_body_is_recovered(program):
    assert float(re.search(r"error (\S+)", program(inversion.main))[1]) < 0.15
