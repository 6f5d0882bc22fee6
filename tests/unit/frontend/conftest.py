import pytest


@pytest.fixture
def backend():
    """The front end gives every backend the same IR. A test that needs more than the interpreter names them."""
    return "reference"
