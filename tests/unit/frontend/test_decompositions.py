"""`np.linalg`'s decompositions, against their definitions and NumPy's results."""

import numpy as np
import pytest

import localmath as lm

f32, f64, c64, c128 = np.float32, np.float64, np.complex64, np.complex128


def matrices(shape, dtype, count=3):
    """Ordinary ones first. The last two are not finite."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    plain = random.standard_normal((count, *shape))
    if np.dtype(dtype).kind == "c":
        plain = plain + 1j * random.standard_normal(plain.shape)
    left, _, right = np.linalg.svd(plain[0], full_matrices=False)
    steps, holed, bad = np.arange(min(shape)), plain[1].copy(), plain[:2].copy()
    holed[0], holed[:, -1], bad[0, -1, 0], bad[1, 0, 0] = 0, 0, np.nan, np.inf
    spectra = [steps * 0 + 2, steps // 2, steps == 0, info.eps ** (steps / 2), 1 + steps * info.eps]
    special = [np.zeros(shape), np.eye(*shape), -np.eye(*shape)[::-1], np.ones(shape), holed]
    scaled = [plain[0] * float(info.tiny) * 64, plain[0] * (float(info.max) / 64)]
    return np.array([*plain, *(left * s @ right for s in spectra), *special, *scaled, *bad]).astype(dtype)


def staged(function, given, backend):
    """Each of the function's results, with the shapes and types that NumPy gives."""
    items = lm.Space(len(given))
    source = lm.Field(items, (given.dtype, given.shape[1:]))
    outputs = tuple(lm.Field(items, (model.dtype, model.shape)) for model in function(given[0]))

    @lm.law(items)
    def factor(i):
        for output, value in zip(outputs, function(source[i]), strict=True):
            assert value.dtype == output.dtype.base
            output[i] = value

    prepared = lm.prepare(factor, {source: given} | {output: lm.allocate() for output in outputs}, backend=backend)
    prepared.run()
    return [prepared.numpy(output) for output in outputs]


def close(actual, expected, model):
    """To within some roundings of the model's largest entry."""
    bound = 8 * max(model.shape) * np.finfo(model.dtype).eps * float(np.abs(model).max())
    assert np.abs(actual - expected).max() <= bound, model


def wide(matrix):
    return matrix.astype(np.result_type(matrix, f64))


def orthonormal(columns):
    close(wide(columns).conj().T @ columns, np.eye(columns.shape[1]), np.ones_like(columns))


def oriented(rows):
    for row in rows:
        assert np.isclose(row.real.max(), np.abs(row).max(), rtol=1e-6)


def judge_svd(a, u, s, vh, thin_u, thin_vh, alone):
    close(s, np.linalg.svd(wide(a))[1], a)
    close(wide(u)[:, : len(s)] * s @ vh[: len(s)], a, a)
    orthonormal(u), orthonormal(vh.T), oriented(vh if len(u) >= len(vh) else u.T)
    assert (np.diff(s) <= 0).all() and np.array_equal(s, alone)
    assert np.array_equal(thin_u, u[:, : len(s)]) and np.array_equal(thin_vh, vh[: len(s)])


def all_of_svd(a):
    thin = np.linalg.svd(a, full_matrices=False)
    return *np.linalg.svd(a), thin.U, thin.Vh, np.linalg.svd(a, compute_uv=False)


def judge_eigh(a, w, v, upper):
    close(w, np.linalg.eigvalsh(wide(a)), a), close(upper, np.linalg.eigvalsh(wide(a), "U"), a)
    close(np.tril(wide(v) * w @ v.conj().T), np.tril(a, -1) + np.diag(a.diagonal().real), a)
    orthonormal(v), oriented(v.T)
    assert (np.diff(w) >= 0).all()


def all_of_eigh(a):
    return *np.linalg.eigh(a), np.linalg.eigvalsh(a, UPLO="U")


def judge_qr(a, q, r, thin_q, alone):
    close(wide(q) @ r, a, a), orthonormal(q)
    assert not np.tril(r, -1).any() and np.array_equal(alone, r[: len(alone)])
    assert np.array_equal(thin_q, q[:, : len(alone)])
    if a.all() and np.linalg.cond(wide(a)) < 100:
        assert np.allclose(q, np.linalg.qr(wide(a), "complete").Q, atol=1e-4)


def all_of_qr(a):
    return *np.linalg.qr(a, mode="complete"), np.linalg.qr(a).Q, np.linalg.qr(a, "r")


KINDS = {"svd": (all_of_svd, judge_svd), "eigh": (all_of_eigh, judge_eigh), "qr": (all_of_qr, judge_qr)}
CASES = [
    *[("svd", *case) for case in [((3, 3), f32), ((2, 3), f64), ((4, 2), f64), ((1, 1), f32), ((2, 3), c64)]],
    *[("eigh", *case) for case in [((3, 3), f64), ((2, 2), f32), ((4, 4), f32), ((3, 3), c128)]],
    *[("qr", *case) for case in [((3, 2), f32), ((4, 5), f64), ((1, 2), f64), ((2, 2), c128)]],
]


@pytest.mark.parametrize(("kind", "shape", "dtype"), CASES)
def test_the_factors_are_right(kind, shape, dtype, backend):
    (function, judge), given = KINDS[kind], matrices(shape, dtype)
    results = staged(function, given, backend)
    for row in list(zip(given, *results, strict=True))[:-2]:
        judge(*row)
    assert all(not np.isfinite(values).all() for values in results[1][-2:])


@pytest.mark.parametrize(("size", "dtype"), [(1, f64), (3, f32), (5, f64), (3, c128)])
def test_cholesky(size, dtype, backend):
    roots = matrices((size, size), dtype)[:3]
    squares, info = roots @ roots.conj().transpose(0, 2, 1) + np.eye(size, dtype=dtype), np.finfo(dtype)
    given = np.array([*squares, squares[0] * info.tiny * 64, squares[0] * (info.max / 64), squares[0] * 0, -squares[0]])
    lower, upper = staged(
        lambda a: (np.linalg.cholesky(np.tril(a)), np.linalg.cholesky(np.triu(a), upper=True)), given, backend
    )
    for a, factor, other in zip(given[:-2], lower, upper, strict=False):
        close(factor, np.linalg.cholesky(a), factor), close(other, factor.conj().T, factor)
    assert np.isnan(lower[-2:, -1, -1]).all()


def several(a):
    stack = np.stack([a[:2, :2], a[2:, 2:]])
    return *np.linalg.svd(a[:3, :2]), np.linalg.eigvalsh(a), np.linalg.qr(stack).R


@pytest.mark.long
def test_every_backend_gives_the_same_bits():
    given = matrices((4, 4), f32)[:-2]
    first, *others = (staged(several, given, backend) for backend in ("reference", "cpu", "cuda-emulated"))
    assert np.allclose(first[-1][:3], [several(a)[-1] for a in given[:3]], atol=1e-5)
    for other in others:
        assert [result.tobytes() for result in other] == [result.tobytes() for result in first]


@pytest.mark.parametrize(
    ("call", "contract"),
    [
        (lambda a: np.linalg.svd(a[0]), "type"),
        (lambda a: np.linalg.eigh(a), "type"),
        (lambda a: np.linalg.qr(a, mode="raw"), "type"),
        (lambda a: np.linalg.svd(a, compute_uv=a[0, 0] > 0), "unsupported_syntax"),
        (lambda a: np.linalg.cholesky(np.eye(33)), "limit"),
    ],
)
def test_refusals(call, contract, fails):
    source = lm.Field(lm.Space(1), (f64, (2, 3)))
    with fails(contract):
        lm.law(source.space)(lambda i: call(source[i]))
