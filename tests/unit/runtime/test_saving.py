"""`prepared.save` and `prepared.load` in one process. tests/mpi/programs/saving.py has the ranks."""

import itertools
import os
import resource
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import localmath as lm
from localmath.runtime.saving import folder

h5py = pytest.importorskip("h5py")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

VERSION_1 = Path(__file__).parent / "saves" / "version1"
"""Three ranks wrote it, after one `run` of `sample`. It must never be written again."""


def sample(**options):
    cells, bins = lm.Space((5, 7)), lm.Space(4)
    u = lm.Field(cells, np.float32, name="u")
    pair = lm.Field(cells, np.dtype([("mass", np.float64), ("tags", np.int16, 2)]), name="pair")
    odd = lm.Collection(np.int64, capacity=4, name="odd")

    @lm.law(cells)
    def fill(i, j):
        u[i, j] += 7 * i + j
        pair[i, j].mass += i / 4
        pair[i, j].tags[1] = -j

    @lm.law(bins)
    def find(k):
        if k % 2:
            odd.append(k)

    bindings = {u: lm.allocate(0), pair: lm.allocate(np.zeros((), pair.dtype)), odd: lm.allocate()}
    return lm.prepare(lm.sequence(fill, find), bindings, **{"backend": "reference"} | options)


def state(prepared):
    return prepared.numpy("u").tobytes(), prepared.numpy("pair").tobytes(), prepared.numpy("odd").records.tobytes()


def holder(*fields):
    """A plan whose law uses none of the fields."""

    @lm.law(lm.Space(1))
    def nothing(i):
        assert i == 0

    return lm.prepare(nothing, {field: lm.allocate(np.zeros((), field.dtype.base)) for field in fields}, "reference")


def test_version_1_opens_and_resumes():
    loaded, run = sample(), sample()
    assert loaded.load(VERSION_1) == {"step": 1, "time": 0.1}
    assert loaded.numpy("u").ravel().tolist() == list(range(35)) and loaded.numpy("odd").records.tolist() == [1, 3]
    for prepared in (run, run, loaded):
        prepared.run()
    assert state(loaded) == state(run)
    with h5py.File(VERSION_1 / "fields.h5", locking=False) as file:
        assert file["pair"][4, 6].tolist()[0] == 1 and file["odd/records"][()].tolist() == [1, 3]


def test_every_bit_of_every_type_comes_back(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "TILE_BYTES", 40)
    record = np.dtype([("r", np.float32), ("i", np.float32)])
    nested = np.dtype([("ρ", np.complex64, 2), ("inner", record), ("half", np.float16)])
    elements = [np.uint8, np.int64, np.float16, np.float64, np.complex128, (np.float32, (2, 3)), record, nested, bool]
    spaces = [lm.Space(shape) for shape in ((), 9, (3, 0), (2, 3, 7))]
    fields = [lm.Field(space, element) for space, element in itertools.product(spaces, elements)]
    names = dict(zip(["a/b", ".", "%2F", "ρ \0", "", "\ud800", *map(str, range(99))], fields, strict=False))
    first, second, rng = holder(*fields), holder(*fields), np.random.default_rng(0)
    for field in fields:
        noise = rng.integers(0, 2 if field.dtype == bool else 256, first.numpy(field).nbytes, np.uint8)
        first.set(field, noise.view(field.dtype.base).reshape(first.numpy(field).shape))
    first.save(tmp_path, names, {"step": np.int64(2**60 + 1), "time": np.float32(0.1), "notes": ["é", None]})
    assert second.load(tmp_path, names) == {"step": 2**60 + 1, "time": float(np.float32(0.1)), "notes": ["é", None]}
    assert [field for field in fields if first.numpy(field).tobytes() != second.numpy(field).tobytes()] == []
    with h5py.File(tmp_path / "fields.h5") as file:
        assert len(file) == len(fields) and file["a%2Fb"][()].tobytes() == first.numpy(fields[0]).tobytes()


@pytest.mark.parametrize("backend", ["reference", pytest.param("cuda-emulated", marks=pytest.mark.long)])
def test_a_run_resumes_with_its_collections_and_tables(backend, tmp_path):
    items, bins = lm.Space(None), lm.Space(2)
    weight, fixed, spare = (lm.Field(items, np.float32) for _ in range(3))
    owner, sums = lm.FixedRelation(items, bins, degree=1), lm.KeyedCollection(np.int32, np.float32, capacity=4)
    grouped = lm.Collection(np.float32, capacity=3, groups=bins)
    label = lm.Field(bins, np.int32)

    @lm.law(items)
    def double(i):
        spare[i] = 2 * weight[i] + fixed[i]

    @lm.law(items)
    def add(i):
        weight[i] = spare[i]
        grouped.append(spare[i], group=label[owner(i)][0])
        sums[label[owner(i)][0]] += spare[i]

    def plan(table, backend):
        mutable = lm.MutableRelationStorage(np.array(table), np.zeros(1, np.uint64))
        bindings = {weight: lm.allocate([1, 2, 3]), fixed: lm.allocate(1), spare: lm.temporary(), owner: mutable}
        bindings[label] = lm.allocate([0, 1])
        return lm.prepare(lm.sequence(double, add), bindings | dict.fromkeys((sums, grouped), lm.allocate()), backend)

    first, second = plan([1, 0, 1], "reference"), plan([0, 0, 0], backend)
    first.execute()
    first.save(tmp_path)
    second.load(tmp_path)
    assert second.numpy(grouped).starts.tolist() == [0, 1, 3] and second.numpy(grouped).source_item.tolist() == [
        1,
        0,
        2,
    ]
    second.run()
    assert second.numpy(sums).records.tolist() == [(0, 5 + 11), (1, 3 + 7 + 7 + 15)]


def test_a_read_only_array_is_left_as_it_is(copier, tmp_path, fails):
    law, source, target = copier(2)
    first = lm.prepare(law, {source: lm.allocate([1, 2]), target: lm.allocate([3, 4])}, "reference")
    first.save(tmp_path)
    second = lm.prepare(law, {source: np.broadcast_to(source.dtype.type(9), 2), target: lm.allocate(0)}, "reference")
    second.load(tmp_path)
    assert (second.numpy(source).tolist(), second.numpy(target).tolist()) == ([9, 9], [3, 4])
    with fails("storage", "read-only"):
        second.load(tmp_path, [source])


def test_what_does_not_fit_is_refused_and_changes_nothing(tmp_path, fails, monkeypatch):
    fit, wide, long = (lm.Field(lm.Space(shape), t) for shape, t in (((5, 7), "f4"), ((5, 7), "f8"), ((5, 8), "f4")))
    prepared = holder(fit, wide, long)
    for which, words in (({"pair": wide}, "another type"), ({"odd": long}, "no field"), ({"v": long}, "no field 'v'")):
        with fails("load", words):
            prepared.load(VERSION_1, {"u": fit} | which)
    with fails("load", "another shape"):
        prepared.load(VERSION_1, {"u": long})
    assert not prepared.numpy(fit).any()
    for path, words in ((tmp_path / "none", "cannot be opened"), (tmp_path, "no fields.h5"), (__file__, "opened")):
        with fails("load", words):
            prepared.load(path)
    for arguments in ((3,), ("",), (tmp_path, {1: fit}), (tmp_path, None, [1]), (tmp_path, None, {"x": object()})):
        with fails("option"):
            prepared.save(*arguments)
    with fails("storage"):
        prepared.save(tmp_path, "unknown")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with fails("save", "h5py"):
        prepared.save(tmp_path)


def test_a_foreign_index_is_neither_loaded_nor_replaced(tmp_path, fails):
    prepared, index = sample(), tmp_path / "fields.h5"
    ours = {"format": np.bytes_("localmath-fields"), "version": 1}
    cases = [({}, "did not write"), (ours | {"version": 2}, "version"), (ours | {"header": "[]"}, "damaged")]
    for attributes, words in [*cases, (None, "no HDF5 file")]:
        with h5py.File(index, "w") as file:
            file.attrs.update(attributes or {})
        if attributes is None:
            index.write_text("someone's notes")
        before = index.read_bytes()
        for contract, method in (("load", prepared.load), ("save", prepared.save)):
            with fails(contract, words):
                method(tmp_path)
        assert index.read_bytes() == before and os.listdir(tmp_path) == ["fields.h5"]


@pytest.mark.parametrize("count", [30, pytest.param(600, marks=pytest.mark.long)])
def test_damage_is_refused_or_harmless(count, tmp_path):
    prepared, rng, refused = sample(), np.random.default_rng(count), 0
    shutil.copytree(VERSION_1, tmp_path / "save")
    prepared.load(VERSION_1)
    expected, files = state(prepared), sorted((tmp_path / "save").iterdir())
    for _ in range(count):
        whole = (file := files[rng.integers(len(files))]).read_bytes()
        at = rng.choice(np.flatnonzero(np.frombuffer(whole, np.uint8)))
        flipped, zeroed = bytes([whole[at] ^ 1 << rng.integers(8)]) + whole[at + 1 :], bytes(64) + whole[at + 64 :]
        other = files[rng.integers(len(files))].read_bytes()
        file.write_bytes([whole[:at] + flipped, whole[:at] + zeroed, whole[:at], other][rng.integers(4)])
        try:
            assert prepared.load(tmp_path / "save") == {"step": 1, "time": 0.1}
        except lm.LocalMathError as error:
            assert error.contract == "load"
            refused += 1
        assert state(prepared) == expected
        file.write_bytes(whole)
    assert refused > count // 2


def in_child(function):
    if not (child := os.fork()):
        try:
            function()
            os._exit(0)
        finally:
            os._exit(1)
    return child


@pytest.fixture(scope="module")
def steps_in():
    """Gives the number of runs that a save is of, once it has been seen to be whole."""
    loaded = sample()
    states = [state(loaded), loaded.run() or state(loaded)]

    def steps_in(path):
        steps = loaded.load(path)["steps"]
        assert state(loaded) == states[steps]
        return steps

    return steps_in


def test_a_save_that_is_killed_at_any_step_leaves_a_whole_one(tmp_path, steps_in):
    prepared, found = sample(), []
    (tmp_path / "notes.txt").write_text("mine")
    old = sample()
    prepared.run()

    def save_until(step):
        calls = itertools.count()

        def fatal(function):
            return lambda *a, **k: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == step else function(*a, **k)

        for owner, name in ((os, "fsync"), (os, "replace"), (os, "unlink"), (h5py.Group, "create_virtual_dataset")):
            setattr(owner, name, fatal(getattr(owner, name)))
        folder._checksum = fatal(folder._checksum)
        prepared.save(tmp_path, attributes={"steps": 1})

    for step in itertools.count():
        old.save(tmp_path, attributes={"steps": 0})
        assert len(os.listdir(tmp_path)) == 3
        status = os.waitpid(in_child(lambda: save_until(step)), 0)[1]  # noqa: B023
        found.append(steps_in(tmp_path))
        if status != signal.SIGKILL:
            break
    assert status == 0 and found == sorted(found) and found.count(0) > 10 and found.count(1) > 1


@pytest.mark.long
def test_two_processes_that_save_for_ever_are_killed_at_random(tmp_path):
    big = lm.Field(lm.Space(1 << 18), np.int64, name="big")
    prepared, rng, seen = holder(big), np.random.default_rng(0), set()

    def save_for_ever(first):
        for step in itertools.count(first):
            prepared.set(big, step)
            prepared.save(tmp_path, [big], {"step": step})

    prepared.save(tmp_path, [big], {"step": 0})
    for trial in range(40):
        children = [in_child(lambda: save_for_ever(1000 * trial + 500 * k)) for k in range(2)]  # noqa: B023
        time.sleep(rng.uniform(0.01, 0.1))
        for child in children:
            os.kill(child, signal.SIGKILL)
        assert [os.waitpid(child, 0)[1] for child in children] == [signal.SIGKILL] * 2
        seen.add(step := prepared.load(tmp_path, [big])["step"])
        assert (prepared.numpy(big) == step).all()
    assert len(seen) > 5


def test_a_full_disk_is_an_error_that_leaves_the_last_save(tmp_path, fails, steps_in):
    prepared = sample()
    prepared.save(tmp_path, attributes={"steps": 0})
    prepared.run()

    def save():
        for room in (30_000, *range(6000, -1, -500)):  # the first is enough for all but the index
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
            with fails("save", "(?s)cannot be written.*File too large"):
                prepared.save(tmp_path, attributes={"steps": 1, "notes": 40_000 * "x"})

    assert os.waitpid(in_child(save), 0)[1] == 0
    assert steps_in(tmp_path) == 0 and len(os.listdir(tmp_path)) == 2


@pytest.mark.long
def test_ctrl_c_at_any_moment_of_a_save_is_raised_and_leaves_a_whole_one(tmp_path, steps_in):
    prepared, rng = sample(), np.random.default_rng(0)
    prepared.save(tmp_path, attributes={"steps": 0})
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(200):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-4, 2e-2))
                for _ in range(1000):
                    prepared.save(tmp_path, attributes={"steps": 0})
            assert steps_in(tmp_path) == 0
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
