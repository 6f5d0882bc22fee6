import os

import pytest


@pytest.fixture(params=[name for name in os.environ.get("LM_BACKENDS", "cuda-emulated").split(",") if "cuda" in name])
def backend(request):
    return request.param
