"""A law as a function. Most tests call twice or more, since a call like an earlier one takes the shortcut."""

import multiprocessing
import os
import pickle
import signal
import tracemalloc
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from xdsl.ir import Operation

import localmath as lm
from localmath.runtime.calls.function import Function
from localmath.runtime.compilation import Compilation

f32, f64 = np.float32, np.float64


def laws():
    cells = lm.Space(None)
    u, v, t = (lm.Field(cells, f64, name=name) for name in "uvt")

    @lm.law(cells)
    def scale(i, *, w: f32):
        assert u[i] >= 0, "negative"
        v[i] = w * u[i]

    @lm.law(lm.periodic(cells))
    def shift(i):
        u[i] = u[i - 1]

    @lm.law(cells)
    def fill(i):
        t[i] = 2 * u[i]

    @lm.law(lm.periodic(cells))
    def add(i):
        v[i] += t[i + 1]

    return SimpleNamespace(**locals())


@pytest.fixture(scope="module")
def some():
    return laws()


@pytest.fixture
def calls_of(monkeypatch):
    """`calls_of(kind, name)` is a list that gets an entry for each call of a method."""

    def calls_of(kind, name):
        calls, method = [], getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *arguments: calls.append(None) or method(*arguments))
        return calls

    return calls_of


def scaled(scale, u, v=None, w=2.0):
    v = np.empty_like(u) if v is None else v
    assert scale(u=u, v=v, w=w) is None
    assert np.array_equal(v, f32(w) * u)


def test_a_call_like_an_earlier_one_takes_the_shortcut(some, calls_of):
    for size in (0, 3, 16):
        scaled(some.scale, np.ones(size))
    long_way = calls_of(Function, "_check_and_run")
    for size in (16, 0, 3):
        for w in (0.1, 3, f32(0.7), f64(1e-3), 2**24 + 1, 2**53 + 2**29 + 1, 1e-42):
            scaled(some.scale, np.random.default_rng(size).random(size), w=w)
    scaled(some.scale, pickle.loads(pickle.dumps(np.ones(3))).copy(), np.empty((2, 3))[1])
    assert not long_way


def test_new_sizes_and_strides_of_a_known_class_touch_no_ir(some, monkeypatch):
    scaled(some.scale, np.ones(5))
    scaled(some.scale, np.ones(10)[::2])
    for name in ("walk", "clone", "verify"):
        monkeypatch.delattr(Operation, name)
    for size, step in (7, 1), (100_000, 1), (9, 3), (40, -1):
        scaled(some.scale, np.arange(size * 3.0)[::step][:size], np.empty(size))


def test_a_static_law_has_one_code_for_any_strides(copier, calls_of):
    law, _, _ = copier()
    compilations = calls_of(Compilation, "code")
    whole = np.arange(100.0).reshape(10, 10)
    for source in whole[:2, :3], whole[:4:2, 9:0:-3], whole.T[1:3, :3], np.broadcast_to(1.0, (2, 3)):
        law(source=source, target=(target := np.empty((2, 3))))
        assert np.array_equal(target, source)
    assert len(compilations) == 1


def read_only(array):
    array.flags.writeable = False
    return array


def unaligned(values):
    array = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype)
    array[:] = values
    return array


@pytest.mark.parametrize(
    ("change", "contract", "message"),
    [
        (lambda u, v: {"u": u.astype(f32)}, "storage", "u has the wrong type"),
        (lambda u, v: {"u": u.view(np.int64)}, "storage", "u has the wrong type"),
        (lambda u, v: {"u": u.astype(">f8")}, "storage", "u has the wrong type"),
        (lambda u, v: {"u": u.reshape(4, 1)}, "storage", "u has the wrong shape"),
        (lambda u, v: {"u": u[:3]}, "binding", r"u has the shape \(3,\)"),
        (lambda u, v: {"u": u.tolist()}, "storage", "u is not bound to an array"),
        (lambda u, v: {"u": np.ma.masked_less(u, 9)}, "storage", "u has masked"),
        (lambda u, v: {"u": v}, "alias", "v is written, and shares memory with u"),
        (lambda u, v: {"u": v.base[3:7]}, "alias", "v is written, and shares memory with u"),
        (lambda u, v: {"v": read_only(v[:])}, "storage", "v is written, and its array is read-only"),
        (lambda u, v: {"w": "2"}, "parameter", "w is of the wrong kind"),
        (lambda u, v: {"w": ...}, "parameter", "w is missing"),
        (lambda u, v: {"u": ...}, "missing_binding", "leaves out u"),
        (lambda u, v: {"v": ...}, "missing_binding", "leaves out v"),
        (lambda u, v: {"threads": 2}, "keyword", "no keyword threads"),
        (lambda u, v: {"w": ..., "ww": 2.0}, "keyword", "did you mean `w`"),
    ],
)
def test_a_bad_call_names_its_argument_and_changes_nothing(some, fails, change, contract, message):
    u, v = np.ones(4), np.zeros(8)[:4]
    scaled(some.scale, u)
    arguments = {"u": u, "v": v, "w": 2.0} | change(u, v)
    with fails(contract, message) as caught:
        some.scale(**{name: value for name, value in arguments.items() if value is not ...})
    assert caught.value.origin.file == __file__ and not v.any()


def test_a_positional_argument_is_refused(some, fails):
    scaled(some.scale, u := np.ones(4))
    with fails("keyword", "no positional"):
        some.scale(u, u=u, v=np.ones(4), w=2.0)


def test_what_the_shortcut_declines_may_still_be_right(some):
    whole = np.ones(8)
    for _ in range(2):
        scaled(some.scale, np.ones(4))
        scaled(some.scale, whole[::2], whole[1::2])
        scaled(some.scale, unaligned(np.arange(4.0)))
        scaled(some.scale, np.frombuffer(bytes(32)))
        some.scale(u=np.ones(4), v=whole[:4], w=np.nan)
        assert np.isnan(whole[:4]).all()
        whole[:] = 1


def test_a_failed_stage_changes_nothing_and_the_next_call_is_clean(some, fails):
    for _ in range(2):
        scaled(some.scale, np.ones(4))
        with fails("assertion", "negative") as caught:
            some.scale(u=np.array([1.0, 1, -1, -1]), v=(v := np.zeros(4)), w=2.0)
        assert caught.value.item == 2 and not v.any()


def test_no_array_is_kept(some, backend):
    scale = some.scale.using(backend=backend)
    for _ in range(2):
        scaled(scale, u := np.ones(6), v := np.empty(6))
        v.resize(10**6, refcheck=False)
        watched = weakref.ref(u)
        del u
        assert watched() is None


def test_a_field_that_is_left_out_is_a_temporary_if_it_can_be(some, backend, fails):
    law, u, v = lm.sequence(some.fill, some.add).using(backend=backend), np.arange(3.0), np.zeros(3)
    for _ in range(2):
        law(u=u, v=v)
    assert v.tolist() == [4, 8, 0]
    with fails("missing_binding", "leaves out v"):
        law(u=u, t=np.empty(3))
    with fails("storage", "only temporaries: t, v"):
        law(u=u, v=lm.temporary())


def test_collections_and_allocated_fields_are_returned(backend):
    cells = lm.Space(n := lm.Extent("n"))
    u, total = lm.Field(cells, f64, name="u"), lm.Field(lm.Space(()), f64, name="total")
    found = lm.Collection(f64, capacity=2 * n, name="found")

    @lm.law(cells)
    def find(i):
        total[0] = lm.reduce(u[i], seed=0)
        if u[i] > 0:
            found.append(u[i], keep=True)

    find = find.using(backend=backend)
    first = find(u=np.array([1.0, -1, 2]), total=lm.allocate(0))
    second = find(u=np.array([0.0, 5, 0]), total=np.zeros(()), found=first["found"])
    third = find(u=np.array([7.0, 0, 0]), total=np.zeros(()))
    assert first["total"] == 2 and set(second) == {"found"}
    assert [each["found"].records.tolist() for each in (first, second, third)] == [[1, 2], [1, 2, 5], [7]]


def test_tables_are_read_at_each_call_and_an_extent_is_a_keyword(backend, fails):
    items, bins = lm.Space(None), lm.Space(lm.Extent("bins"))
    owner, total = lm.FixedRelation(items, bins, degree=1, name="owner"), lm.Field(bins, np.int32, name="total")

    @lm.law(items)
    def add(i):
        total[owner(i)] = lm.reduce(i + 1, seed=0)

    add, table, totals = add.using(backend=backend), np.zeros(3, np.int32), np.zeros(2, np.int32)
    for step in range(5):
        table[:] = [step % 2, step // 2 % 2, 1]
        add(owner=np.ma.array(table) if step == 3 else table, total=totals, bins=2)
        assert totals.tolist() == np.bincount(table, [1, 2, 3]).tolist()
    with fails("binding", "bins"):
        add(owner=table, total=totals, bins=3)
    assert add(owner=[2, 0], total=lm.allocate(), bins=3)["total"].tolist() == [2, 0, 1]


def test_records_are_structured_arrays_or_dicts(copier, particle, fails):
    law, source, _ = copier(2, particle)
    values = np.array([(1, [2, 3]), (4, [5, 6])], np.dtype(source.dtype.descr, align=True))
    for _ in range(2):
        law(source=values, target=(target := np.zeros_like(values)))
        assert np.array_equal(target, values)
    values.dtype.names = "name", "speed"
    with fails("storage", "other members"):
        law(source=values, target=target)


def test_workspace_is_kept_within_a_bound(some, monkeypatch):
    def held_after(*sizes):
        for size in sizes:
            shift(u=(u := np.arange(size * 2.0**17)))
            assert u[:2].tolist() == [u.size - 1, 0]
        del u
        return tracemalloc.get_traced_memory()[0] >> 20

    shift = some.shift.using(threads=1)
    shift(u=np.ones(3))
    monkeypatch.setenv("LOCALMATH_WORKSPACE_MB", "8")
    tracemalloc.start()
    try:
        assert [held_after(2, 2), held_after(3, 2), held_after(4), held_after(9)] == [2, 5, 7, 7]
        shift = None
        assert tracemalloc.get_traced_memory()[0] >> 20 == 0
    finally:
        tracemalloc.stop()


def test_options_go_with_the_law(some, fails):
    law = some.shift.using(backend="reference", threads=3)
    assert not some.shift.options and law.using(backend=None).options == {"threads": 3}
    for whole in law, lm.repeat(law, 2), lm.sequence(law, law), pickle.loads(pickle.dumps(law)):
        assert "backend='reference'" in repr(lm.prepare(whole, {"u": np.ones(2)}))
    assert "threads=3" in repr(lm.plan(lm.bind(law, {"u": np.ones(2)}), "cpu"))
    for bad in {"threads": 0}, {"backend": "gpu"}, {"latch": True}:
        with fails("option"):
            law.using(**bad)
    with fails("option", "different options"):
        lm.sequence(law, some.fill)


def test_a_law_cannot_be_called_in_a_stage(some, fails):
    shift = some.shift
    with fails("unsupported_syntax", "inside a stage"):

        @lm.law(some.cells)
        def outer(i):
            shift()


def test_threads_run_one_law_at_once_and_compile_it_once(some, calls_of):
    def work(seed):
        u = np.random.default_rng(seed).random(20_000 + seed % 2)
        expected = np.roll(u, 50)
        for _ in range(50):
            shift(u=u)
        return np.array_equal(u, expected)

    shift, compilations = some.shift.using(threads=1), calls_of(Compilation, "code")
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(16)))
    assert len(compilations) == 1


def test_a_signals_handler_may_call_the_law_that_it_interrupts(some):
    def handler(*_):
        law(u=inner, times=1)
        raise KeyboardInterrupt

    law, u, inner = lm.repeat(some.shift, lm.Parameter("times", np.int64)), np.arange(3.0), np.arange(3.0)
    law(u=u, times=0)
    before = signal.signal(signal.SIGALRM, handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            law(u=u, times=2**60)
    finally:
        signal.signal(signal.SIGALRM, before)
    law(u=inner, times=1)
    assert sorted(u) == [0, 1, 2] and inner.tolist() == [1, 2, 0]


def test_a_pickle_keeps_origins_and_shared_descriptors(some, fails):
    class Local(NamedTuple):
        x: f64

    point = lm.Field(lm.Space((), tag=lambda: 0), Local, name="point")

    @lm.law(lm.Space(1))
    def move(i):
        point[0] = Local(point[0].x + 1)

    move, scale, fill, add, u = pickle.loads(pickle.dumps((move, some.scale, some.fill, some.add, some.u)))
    move(point={"x": (x := np.zeros(()))})
    lm.prepare(lm.sequence(fill, add), {u: np.ones(2), "t": lm.temporary(), "v": (v := np.zeros(2))}, "reference").run()
    assert x == 1 and v.tolist() == [2, 2]
    with fails("assertion", 'assert u.i. >= 0, "negative"'):
        scale(u=-v, v=v, w=1)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_pool_of_forked_processes_runs_a_law(some):
    scaled(some.scale, np.ones(300_000))
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        futures = [pool.submit(some.scale, u=np.ones(size), v=lm.allocate(), w=3) for size in (2, 300_000)]
        assert [future.result(60)["v"].sum() for future in futures] == [6, 900_000]
    if (child := os.fork()) == 0:
        try:
            scaled(some.scale, np.ones(300_000))
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
