import contextlib
import linecache

import numpy as np
import pytest

import localmath as lm


@pytest.fixture
def fails_at(fails):
    """Expects a contract, an item, and some text on the source line that the failure points at."""

    @contextlib.contextmanager
    def fails_at(contract, item, text):
        with fails(contract) as caught:
            yield caught
        assert caught.value.item == item
        assert text in linecache.getline(caught.value.origin.file, caught.value.origin.line)

    return fails_at


@pytest.fixture
def lanes(run):
    """Each item's endpoints, with None for an absent lane and "out" for an exterior one."""

    def lanes(relation, values=()):
        source, seen = lm.Field(relation.codomain, np.int8), lm.Field(relation.domain, (np.int64, (relation.degree,)))

        @lm.law(relation.domain)
        def look(i):
            seen[i] = np.array([-2 if lane.exterior else lane.endpoint for lane in lm.samples(source[relation(i)])])

        rows = run(look, {source: 0, seen: None, **dict(values)})(seen).reshape(-1, relation.degree).tolist()
        return [[{-1: None, -2: "out"}.get(endpoint, endpoint) for endpoint in row] for row in rows]

    return lanes
