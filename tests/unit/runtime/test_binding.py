import copy
import gc
import mmap
import pickle
import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import localmath as lm
from localmath.dialects import law as ops
from localmath.dialects.facts import fact

VALUES = np.arange(6.0).reshape(2, 3)
VIEWS = {
    "fortran": lambda: np.zeros((2, 3), order="F"),
    "reversed": lambda: np.zeros((2, 3))[::-1, ::-1],
    "unaligned": lambda: np.zeros(49, np.uint8)[1:].view(np.float64).reshape(2, 3),
    "member": lambda: np.zeros((2, 3), [("flag", np.int8), ("x", np.float64)])["x"],
}


@pytest.fixture
def on_host(backend):
    if backend == "cuda":
        pytest.skip("a GPU does not borrow host arrays")
    return backend


def storage_of(bound, name):
    return fact(ops.declarations(bound.module)[name], "storage")


def test_binding_records_facts_on_a_copy(copier):
    law, source, target = copier()
    bound = lm.bind(law, {source: VIEWS["member"](), "target": lm.allocate()})
    assert storage_of(bound, "source") == {"kind": "borrowed", "strides": [[27, 9]], "aligned": False}
    assert storage_of(bound, "target") == {"kind": "owned", "initialized": False}
    assert storage_of(law, "source") is None
    assert repr(bound) == "Bound(Law(copy), {source: borrowed, target: owned})"


@pytest.mark.parametrize("view", VIEWS)
def test_borrowed_arrays_are_used_in_place(copier, on_host, view):
    law, source, target = copier()
    given, result = VIEWS[view](), VIEWS[view]()
    prepared = lm.prepare(law, {source: given, target: result}, on_host)
    given[...] = VALUES
    prepared.run()
    assert lm.storage(prepared, target) is result and np.array_equal(result, VALUES)
    assert not np.shares_memory(prepared.numpy(target), result)


def test_a_broadcast_array_can_be_read(copier, on_host):
    law, source, target = copier()
    prepared = lm.prepare(law, {source: np.broadcast_to(VALUES[0], (2, 3)), target: lm.allocate()}, on_host)
    prepared.run()
    assert prepared[target].tolist() == [[0, 1, 2]] * 2


def test_records_borrow_structured_arrays_and_dicts(copier, on_host, particle):
    law, source, target = copier(2, particle)
    given = np.array([(1, (2, 3)), (4, (5, 6))], np.dtype([("label", "i2"), ("velocity", "f8", 2)], align=True))
    result = {"velocity": np.zeros((2, 2)).T, "label": np.zeros(2, np.int16)}
    prepared = lm.prepare(law, {source: given, target: result}, on_host)
    prepared.run()
    assert result["label"].tolist() == [1, 4] and result["velocity"].tolist() == [[2, 3], [5, 6]]
    assert prepared.numpy(target).dtype == target.dtype


@pytest.mark.parametrize("shape", [0, (3, 0), ()])
def test_spaces_without_items_or_axes(copier, on_host, shape):
    law, source, target = copier(shape)
    prepared = lm.prepare(law, {source: np.full(shape, 7.0), target: lm.allocate()}, on_host)
    prepared.run()
    assert np.array_equal(prepared.numpy(target), np.full(shape, 7.0)) and prepared[target].shape == target.space.shape


def test_all_missing_bindings_are_named(copier, fails):
    with fails("missing_binding") as caught:
        lm.bind(copier()[0], {})
    assert sorted(caught.value.expected) == ["source", "target"] and caught.value.origin.file == __file__


@pytest.mark.parametrize(
    "bad",
    [
        np.zeros(6),
        np.zeros((2, 3), "f4"),
        np.zeros((2, 3), ">f8"),
        np.broadcast_to(0.0, (2, 3)),
        VALUES.tolist(),
        None,
        {},
    ],
    ids=["shape", "type", "byte order", "read-only", "list", "none", "dict"],
)
def test_unfit_storage_is_refused_by_name(copier, fails, bad):
    law, source, target = copier()
    with fails("storage", "target"):
        lm.bind(law, {source: VALUES, target: bad})


def test_only_storage_can_be_bound(copier, fails):
    law, source, target = copier()
    for key in (source.space, lm.Parameter("dt", np.float32), lm.IdentityRelation(source.space), "nothing", 3):
        with fails("storage"):
            lm.bind(law, {source: VALUES, target: lm.allocate(), key: lm.allocate(0)})


def test_written_storage_overlaps_nothing(copier, fails, particle):
    law, source, target = copier(3)
    memory = np.zeros(8)
    for read, written in (
        (memory[:3], memory[2:5]),
        (memory[:3], memory[:3]),
        (memory[4::-2], memory[2:5]),
        (np.zeros(3), as_strided(memory, (3,), (0,))),
        (np.zeros(3), as_strided(memory, (3,), (4,))),
    ):
        with fails("alias", "target is written"):
            lm.bind(law, {source: read, target: written})
    assert lm.bind(law, {source: memory[0:6:2], target: memory[1:7:2]})

    law, source, target = copier(2, particle)
    with fails("alias", "itself"):
        lm.bind(
            law,
            {source: lm.allocate(0), target: {"label": memory.view("i2")[:2], "velocity": memory[:4].reshape(2, 2)}},
        )


def test_interleaved_axes_that_never_meet_are_not_an_alias(copier, fails):
    law, source, target = copier((3, 2))
    assert lm.bind(law, {source: lm.allocate(0), target: as_strided(np.zeros(9), (3, 2), (16, 24))})
    with fails("alias"):
        lm.bind(law, {source: lm.allocate(0), target: as_strided(np.zeros(9), (3, 2), (16, 32))})


def test_a_field_that_is_read_first_needs_values(copier, fails, backend):
    law, source, target = copier()
    for empty in (lm.allocate(), lm.temporary()):
        with fails("uninitialized"):
            lm.bind(law, {source: empty, target: lm.allocate()})
        with fails("uninitialized"):
            lm.prepare(law, {source: empty, target: lm.allocate()}, backend)


@pytest.mark.long_on("reference", "cuda-emulated")
def test_a_plan_keeps_what_it_borrows_and_drops_what_it_copied(copier, on_host):
    law, source, target = copier()
    lent, copied = VALUES.copy(), VALUES.copy()
    prepared = lm.prepare(law, {source: lent, target: lm.allocate(copied)}, on_host)
    with pytest.raises(ValueError):
        lent.resize(1000)
    lent, copied = weakref.ref(lent), weakref.ref(copied)
    gc.collect()
    assert lent() is not None and copied() is None
    view = prepared[target]
    prepared.run()
    del prepared
    gc.collect()
    assert lent() is None and np.array_equal(view, VALUES)


@pytest.mark.parametrize(
    ("make", "free"),
    [
        (lambda: np.zeros(6), lambda owner: owner.resize(1000, refcheck=False)),
        (lambda: bytearray(48), bytearray.clear),
        (lambda: mmap.mmap(-1, 48), mmap.mmap.close),
    ],
)
def test_an_owner_cannot_free_what_a_plan_has_borrowed(copier, on_host, make, free):
    law, source, target = copier()
    owner = make()
    prepared = lm.prepare(law, {source: lm.allocate(VALUES), target: np.ndarray((2, 3), buffer=owner)}, on_host)
    with pytest.raises((ValueError, BufferError)):
        free(owner)
    prepared.run()
    assert bytes(owner) == VALUES.tobytes()
    del prepared
    gc.collect()
    free(owner)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickle.dumps])
def test_addresses_are_never_copied(copier, fails, duplicate):
    law, source, target = copier()
    bound = lm.bind(law, {source: VALUES, target: lm.allocate()})
    for holder in (bound, lm.plan(bound), lm.prepare(bound, backend="reference")):
        with fails("storage", "cannot be pickled"):
            duplicate(holder)


@pytest.mark.parametrize("bind", [lambda array: array, lm.allocate])
def test_masked_entries_are_not_taken_for_data(copier, on_host, fails, bind):
    law, source, target = copier()
    with fails("storage", "source has masked entries"):
        lm.bind(law, {source: bind(np.ma.masked_less(VALUES, 1)), target: lm.allocate()})
    prepared = lm.prepare(law, {source: bind(np.ma.masked_less(VALUES, 0)), target: lm.allocate()}, on_host)
    prepared.run()
    assert prepared.numpy(target).tolist() == VALUES.tolist()


def test_a_conversion_that_exceeds_memory_is_refused(copier, fails):
    law, source, target = copier()
    with fails("memory", "values of source"):
        lm.bind(law, {source: lm.allocate(np.broadcast_to(np.float32(1), 2**56)), target: lm.allocate()})


class Exporter:
    """An array of some other library, with the DLPack of before version 1."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return 1, 0


def test_any_dlpack_array_is_borrowed(copier, on_host):
    law, source, target = copier()
    result = Exporter(np.zeros((3, 2)).T)
    prepared = lm.prepare(law, {source: lm.allocate(Exporter(VALUES)), target: result}, on_host)
    prepared.run()
    assert prepared[target] is result and np.array_equal(result.array, VALUES)


def test_pytorch_tensors_are_borrowed(copier, fails):
    torch = pytest.importorskip("torch")
    law, source, target = copier()
    result = torch.zeros(4, 2, dtype=torch.float64)[1:].T
    prepared = lm.prepare(law, {source: torch.tensor(VALUES), target: result})
    prepared.run()
    assert result.tolist() == VALUES.tolist()
    for bad in (torch.zeros(2, 3), torch.zeros(2, 3, dtype=torch.bfloat16), torch.tensor(VALUES, requires_grad=True)):
        with fails("storage", "source"):
            lm.bind(law, {source: bad, target: lm.allocate()})


def test_a_device_array_is_refused_on_the_host(copier, fails):
    class OnDevice:
        __cuda_array_interface__ = {"version": 3, "shape": (2, 3), "typestr": "<f8", "data": (4096, False)}

    law, source, target = copier()
    with fails("storage", "another device") as caught:
        lm.prepare(law, {source: OnDevice(), target: lm.allocate()}, "reference")
    assert (caught.value.expected, caught.value.actual) == ("cpu", "cuda")
