"""What a user of NumPy writes by habit: rows by one index, changes through a name, masks. Python is the judge."""

import textwrap

import numpy as np
import pytest

import localmath as lm

N = 5
RECORD = np.dtype([("vel", "f8", 3), ("hits", "i4"), ("bonds", [("rest", "f8")], 2)])
HELPERS = """
def swap(a, j, k):
    if j == k:
        return False
    a[j], a[k] = a[k], a[j]
    return True

def rotate(a, k):
    for j in range(k):
        swap(a, j, j + 1)
    a *= 2

def bounce(q):
    q.vel[0] = -q.vel[0]

def rebind(a):
    a[0] = 1
    a = a + 1
"""


def arrays():
    draw = np.random.default_rng(0).integers
    shapes = {"X": (N, 3), "Y": (N, 3), "G": (4, 6), "v": (N, 3), "w": (N, 3), "out": N, "long": (N, 40)}
    made = {name: draw(-4, 9, shape).astype(float) for name, shape in shapes.items()}
    made |= {"k": draw(0, 3, N), "order": np.arange(N)[::-1].copy(), "nb": draw(0, N, (N, 4))}
    return made | {name: np.ones(N, RECORD) for name in ("p", "new")}


@pytest.fixture
def translate(tmp_path):
    """The law of a body whose lines are split by `;;`, and what Python's loop makes of the arrays."""

    def translate(body, rows=None):
        source = f"{HELPERS}\ndef body(i):\n{textwrap.indent(body.replace(';; ', chr(10)), '    ')}\n"
        (file := tmp_path / "body.py").write_text(source)
        code, fields, rows = compile(source, str(file), "exec"), {}, rows or lm.Extent("n")
        for name, array in arrays().items():
            shape = (rows, *array.shape[1:]) if len(array) == N else array.shape
            fields[name] = lm.Field(lm.Space(shape), array.dtype, name=name)
        fields |= {name: lm.Field(lm.Space(rows), (np.float64, 3), name=name) for name in ("v", "w")}
        exec(code, names := {"np": np} | fields)
        law, used = lm.law(lm.Space(rows))(names["body"]), names["body"].__code__.co_names
        expected = {name: array.view(np.recarray) if array.dtype.names else array for name, array in arrays().items()}
        exec(code, names := {"np": np} | expected)
        for item in range(N):
            names["body"](item)
        return law, {name: array for name, array in expected.items() if name in used}

    return translate


def agrees(law, expected):
    given = {name: array for name, array in arrays().items() if name in expected}
    law.using(backend="reference")(**given)
    return all(given[name].tobytes() == expected[name].tobytes() for name in given)


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = np.linalg.norm(X[k[i]] - X[order[i]])",
        "d = X[k[i]] * 2;; out[i] = np.dot(d, d) + d @ d + len(d) + d[1] + (d > 0).sum()",
        "x, y, z = np.cross(X[k[i]], X[0]);; out[i] = x - z",
        "Y[i] = X[order[i]]",
        "Y[order[i]] = v[i]",
        "Y[k[i]] += X[i]",
        "v[i] = X[k[i]] / 2",
        "c = np.zeros(3);; for j in nb[i]:;;     c += X[j];; Y[i] = c",
        "best = np.zeros(3);; if k[i]:;;     best = X[k[i]];; v[i] = best",
        "s = X[4];; for j in range(k[i] + 1):;;     s = s + X[j];; out[i] = np.sum(s)",
        "out[i] = X[nb[i]].sum(axis=0)[1] + X[nb[i, :2]].max()",
        "G.flat[7 * k[i]] += X[i].sum();; out[i] = Y.flat[-1]",
        "q = p[i];; q.vel[2] -= 1;; out[i] = q.vel[2] ** 2",
        "q = p[k[i]];; q.hits += 1",
        "q = p[i];; for j in range(k[i]):;;     out[i] += q.hits;;     q.hits *= 2",
        "q = p[i];; for b in q.bonds:;;     b.rest += i;; q.vel = q.vel * q.bonds[1].rest;; bounce(q)",
        "q = p[i];; p[i].hits = 7;; out[i] = q.hits",
        "q = p[i];; q.vel[0] += 1;; p[i].hits += 1;; p[i] = q",
        "j = order[i];; q = p[j];; q.vel[0] += 1;; q.vel[1] += q.vel[0];; p[j] = q",
        "q = p[i].copy();; q.vel[0] = 5;; new[i] = q",
        "a = v[i];; if k[i]:;;     a[0] += 1;; v[i] = a",
        "a = v[i].copy();; a[0] += 1;; w[i] = a",
        "a = long[i].copy();; a[k[i]] = 9;; out[i] = a.sum()",
        "a = v[i];; rotate(a, k[i]);; v[i] = a",
        "a = long[i].copy();; for j in range(k[i]):;;     if swap(a, j, 1):;;         rotate(a=a, k=j);; long[i] = a",
        "a = [1, 2, 3];; moved = swap(a, 0, k[i]);; out[i] = a[0] + 10 * moved",
        "r = long[i, k[i]:];; s = r[r > 2];; out[i] = s.sum() + s.mean() + np.min(s) + len(s) + r[r > 99].sum()",
        "a = v[i];; out[i] = a[a > 0].prod() + a[a > 0].size + a[a < 99].max() + long[long[:] > 7].sum()",
        "a = np.empty(X.shape[1]);; a[:] = i;; Y[i] = a + X[i]",
    ],
)
def test_it_means_what_python_does(translate, body):
    assert agrees(*translate(body))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("out[i] = np.linalg.norm(X[k[i]] - X[0])", r"`X\[k, :\]` for the row, or `X.flat\[k\]`"),
        ("v[i] = w[i] * X[k[i]]", r"`X\[k, :\]`"),
        ("G[k[i]] += X[i].sum()", r"row of X, but a single element of G"),
        ("a = v[i];; a += 1", "a is a copy of part of v"),
        ("a = v[i];; swap(a, 0, 1);; w[i] = a", r"`\.copy\(\)`"),
        ("a = p[i].vel;; a[0] = 1", "a is a copy of part of p"),
        ("a = X[i].reshape(3, 1);; a[0, 0] = 1", "a is a copy of part of X"),
        ("a = X[i] if k[i] else Y[i];; a[0] = 1", "a is a copy of part of"),
        ("q = p[i] if k[i] else p[0];; q.vel[0] = 1", "q is a copy of part of p"),
        ("q = p[i];; q.vel[0] = 5;; new[i] = q", r"`p\[i\].copy\(\)`"),
        ("a = b = np.zeros(3);; swap(a, 0, 1);; v[i] = b", "second name"),
        ("a = np.zeros(3);; v[i] = a + swap(a, 0, 1)", "statement of its own"),
        ("a = np.zeros(3);; rebind(a);; v[i] = a", "does not rebind"),
        ("for j in range(k[i], 38, 2):;;     long[i, j] = long[order[i], j + 1]", "a part of the space"),
        ("out[i] = np.random.random()", "count the draws"),
    ],
)
def test_what_could_differ_is_refused(translate, body, reason):
    with pytest.raises(lm.LocalMathError, match=reason):
        translate(body, N)


def test_an_array_that_is_read_is_a_copy():
    items = lm.Space(2)
    x, y = lm.Field(items, (float, 2)), lm.Field(items, (float, 2))

    @lm.law(items)
    def shifted(i):
        a = x[i]
        a[0] += 1
        y[i] = a

    old, new = np.zeros((2, 2)), np.zeros((2, 2))
    shifted.using(backend="reference")(x=old, y=new)
    assert not old.any() and new.tolist() == [[1, 0], [1, 0]]


def test_one_index_stays_flat_where_it_gives_a_number():
    items, grid, given = lm.Space(N), lm.Field(lm.Space((4, 6)), np.float64), arrays()
    v, w, k = lm.Field(items, (np.float64, 3)), lm.Field(items, (np.float64, 3)), lm.Field(items, np.int64)

    @lm.law(items)
    def gather(i):
        w[i] = v[i] * grid[7 * k[i]]
        grid[k[i]] += np.sum(v[i])

    flat = given["G"].ravel().copy()
    gather.using(backend="reference")(grid=given["G"], **{name: given[name] for name in "vwk"})
    assert (given["w"] == given["v"] * flat[7 * given["k"], None]).all()
    assert (given["G"].ravel() == flat + np.bincount(given["k"], given["v"].sum(1), 24)).all()


def test_each_binder_of_a_pair_takes_a_row():
    n = lm.Extent("n")
    points, apart = lm.Field(lm.Space((n, 2)), np.float64), lm.Field(lm.Space((n, n)), np.float64)

    @lm.law(apart.space)
    def measure(i, j):
        apart[i, j] = np.linalg.norm(points[i] - points[j])

    measure.using(backend="reference")(points=np.array([[0.0, 0], [3, 4]]), apart=(found := np.zeros((2, 2))))
    assert found.tolist() == [[0, 5], [5, 0]]


def test_a_lone_item_reads_what_it_wrote_anywhere():
    u = lm.Field(lm.Space((None, None)), np.int64)

    def edges(_):
        u[0, :] = u[1, :]
        u[:, 0] = u[:, -1]

    lm.law(lm.Space(1))(edges).using(backend="reference")(u=(grid := np.arange(6).reshape(2, 3)))
    assert grid.tolist() == [[5, 4, 5], [5, 4, 5]]


def test_a_keyed_collection_is_used_as_a_dict(fails):
    items, table = lm.Space(4), lm.KeyedCollection(np.int64, np.int64, 4)
    key, found = lm.Field(items, np.int64), lm.Field(items, np.int64)

    def count(i):
        table[key[i]] = table.get(key[i], 0) + i

    def report(_):
        found[:] = np.array([sum(k * v for k, v in table.items()), sum(table), max(table.values()), len(table)])

    law = lm.sequence(lm.law(items)(count), lm.law(lm.Space(1))(report)).using(backend="reference")
    law(key=np.array([5, 7, 5, 5]), found=(totals := np.zeros(4, np.int64)))
    assert totals.tolist() == [32, 12, 5, 2]
    with fails("descriptor", "a collection cannot be"):
        lm.ordered(items, state=[found, table])
