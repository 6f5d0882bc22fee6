import copy
from typing import NamedTuple

import numpy as np
import pytest

import localmath as lm


class Body(NamedTuple):
    position: np.dtype((np.float64, 3))
    mass: np.float32


class Postponed(NamedTuple):
    body: "Body"
    alive: "np.bool_"


def test_spaces():
    shapes = [(space.shape, space.size) for space in map(lm.Space, (5, (2, 3), [4, 0], np.int32(7), ()))]
    assert shapes == [((5,), 5), ((2, 3), 6), ((4, 0), 0), ((7,), 7), ((), 1)]


def test_descriptors_are_immutable_and_compared_by_identity():
    cells = lm.Space(4)
    for make in (
        lambda: lm.Space(4),
        lambda: lm.Field(cells, np.int8),
        lambda: lm.Collection(Body, 4),
        lambda: lm.Parameter("dt", np.float32),
        lambda: lm.IdentityRelation(cells),
    ):
        descriptor = make()
        assert len({descriptor, make(), copy.deepcopy(descriptor)}) == 2
        with pytest.raises(AttributeError):
            descriptor.name = "other"


def test_reprs():
    cells = lm.Space((4, 5), tag="faces")
    assert repr(cells) == "Space((4, 5), tag='faces')"
    assert repr(lm.Field(cells, (np.float64, (3, 3)), name="stress")) == "Field(4x5, float64[3, 3], name='stress')"
    assert repr(lm.Collection(Body, 9, groups=cells)) == "Collection(Body, capacity=9, groups=4x5)"
    assert repr(lm.Parameter("dt", np.float32, (0, 1))) == "Parameter('dt', float32, bounds=(0, 1))"
    assert repr(lm.FixedRelation(lm.Space(3, name="edges"), cells, 2)) == "FixedRelation(edges -> 4x5, degree=2)"


@pytest.mark.parametrize(
    "dtype",
    [
        np.bool_,
        np.uint64,
        float,
        "int16",
        (np.float32, 3),
        (np.float64, (3, 3)),
        Body,
        Postponed,
        (Body, 2),
        np.dtype([("a b", np.int8), ("class", np.float64, 2)], align=True),
    ],
    ids=str,
)
def test_every_kind_of_element_is_copied_whole(dtype, run):
    cells = lm.Space(3)
    source, target = lm.Field(cells, dtype), lm.Field(cells, dtype)

    @lm.law(cells)
    def flip(i):
        target[i] = source[2 - i]

    values = np.zeros(3, source.dtype)
    values[0] = np.ones(1, source.dtype)[0]
    assert np.array_equal(run(flip, {source: values, target: None})(target), values[::-1])


def test_a_descriptor_takes_its_name_from_the_first_law():
    cells = lm.Space(4)
    heat, parts = lm.Field(cells, np.float32), (lm.Field(cells, np.float32), lm.Field(cells, np.float32, name="heat"))

    @lm.law(cells)
    def first(i):
        heat[i] = parts[0][i] + parts[1][i]

    alias = heat

    @lm.law(cells)
    def second(i):
        alias[i] = 0

    assert (cells.name, heat.name, parts[0].name) == ("cells", "heat", "parts_0")
    assert sorted(lm.sequence(first, second).descriptors) == ["cells", "heat", "heat_2", "parts_0"]
    assert repr(lm.repeat(lm.sequence(first, second), 3)) == "Law(repeat[3](first, second))"


def test_a_binder_indexes_spaces_of_its_rank_and_tag(run, fails):
    cells, faces, other = lm.Space((2, 2)), lm.Space((3, 2)), lm.Space((2, 2), tag="particles")
    flux, change, foreign = lm.Field(faces, np.int32), lm.Field(cells, np.int32), lm.Field(other, np.int32)

    @lm.law(cells)
    def divergence(i, j):
        change[i, j] = flux[i + 1, j] - flux[i, j]

    assert run(divergence, {flux: [[0, 1], [2, 4], [7, 7]], change: None})(change).tolist() == [[2, 3], [5, 3]]
    with fails("type", "another tag"):
        lm.law(cells)(lambda i, j: foreign[i, j])
    with fails("type", "alone cannot index"):
        lm.law(cells)(lambda i, j: change[i])


def test_parameters_of_one_name_are_one_with_inclusive_bounds(prepare, fails):
    x, bounded = lm.Field(lm.Space(1), np.float32), lm.Parameter("step", np.float32, bounds=(0, 2))

    @lm.law(x.space)
    def annotated(i, *, step: np.float32):
        x[i] += step

    @lm.law(x.space)
    def captured(i):
        x[i] *= bounded

    prepared = prepare(lm.sequence(annotated, captured), {x: 1})
    prepared.run(step=2)
    assert prepared.numpy(x).tolist() == [6]
    with fails("parameter"):
        prepared.run(step=2.5)
    with fails("type", "two types"):
        lm.repeat(annotated, lm.Parameter("step", np.int32))


CELLS, GRID = lm.Space(4), lm.Space((2, 2))
KEYS, FLOATS, NEXT = lm.Field(CELLS, np.int32), lm.Field(CELLS, np.float32), lm.AffineRelation(CELLS, CELLS, [1])


@pytest.mark.parametrize(
    "make",
    [
        lambda: lm.Space(-1),
        lambda: lm.Space(2.5),
        lambda: lm.Space(4, name=""),
        lambda: lm.Field(4, np.float32),
        lambda: lm.Field(CELLS, np.longdouble),
        lambda: lm.Field(CELLS, (np.float32, 0)),
        lambda: lm.Field(CELLS, ">f4"),
        lambda: lm.Field(CELLS, NamedTuple("Bad", [("text", str)])),
        lambda: lm.Collection(np.int32, -1),
        lambda: lm.Collection(np.int32, 4, groups=3),
        lambda: lm.Parameter("p", Body),
        lambda: lm.Parameter("p", np.int32, bounds=(2, 1)),
        lambda: lm.AffineRelation(CELLS, GRID, [1]),
        lambda: lm.AffineRelation(GRID, GRID, [1, 2]),
        lambda: lm.AffineRelation(CELLS, CELLS, []),
        lambda: lm.BoundaryRelation(NEXT, lm.PeriodicBoundary),
        lambda: lm.BoundaryRelation(NEXT, lm.PeriodicBoundary(axes=1)),
        lambda: lm.MaskedBoundary(KEYS),
        lambda: lm.FixedRelation(CELLS, CELLS, 0),
        lambda: lm.IndexRelation(FLOATS, CELLS),
        lambda: lm.compose(NEXT, lm.IdentityRelation(GRID)),
        lambda: lm.SelectedRelation(NEXT, lm.FixedRelation(CELLS, CELLS, 2)),
        lambda: lm.InverseRelation(lm.RuntimeRelation(CELLS, CELLS), 2),
        lambda: lm.ProductRelation(GRID, GRID, (NEXT, NEXT)),
        lambda: lm.interior(GRID, (1, 1, 1)),
        lambda: lm.law(lambda i: None),
        lambda: lm.law(CELLS, mask=KEYS),
        lambda: lm.law(CELLS, prefix=3),
        lambda: lm.law(CELLS, gate=lm.Parameter("p", np.int32)),
        lambda: lm.ordered(CELLS, state={KEYS: FLOATS}),
        lambda: lm.repeat(lm.sequence(), -1),
        lambda: lm.sequence([lm.sequence()]),
    ],
)
def test_nonsense_is_refused_at_the_users_line(make, fails):
    with fails("descriptor") as caught:
        make()
    assert (caught.value.origin.file, caught.value.origin.line) == (__file__, make.__code__.co_firstlineno)
