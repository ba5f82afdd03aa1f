import numpy as np
import pytest
import scipy.linalg

import sampan as paddle

L = paddle.linalg
DTYPES = ["float32", "float64", "complex64", "complex128"]


def normal(*shape, dtype="float64", seed=0):
    real, imag = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


def run(function, *arrays, **options):
    results = function(*map(paddle.to_tensor, arrays), **options)
    return [x.numpy() for x in results] if isinstance(results, tuple) else results.numpy()


def assert_near(got, want, roundings=100, scale=None):
    scale = np.abs(want).max() if scale is None else scale
    assert np.abs(got - want).max() <= roundings * np.finfo(got.dtype).eps * float(scale)


def assert_orthonormal(columns):
    assert_near(columns.conj().mT @ columns, np.eye(columns.shape[-1]))


def gradient(function, values):
    x = paddle.to_tensor(np.array(values, "float64"), stop_gradient=False)
    return paddle.grad(function(x).sum(), x)[0].numpy()


@pytest.fixture(params=[1, 3])
def threads(request):
    before = paddle._C.thread_count()
    paddle._C.set_thread_count(request.param)
    yield
    paddle._C.set_thread_count(before)


def with_spectrum(values, rows=None):
    left = np.linalg.qr(normal(rows or len(values), len(values)))[0]
    return left * values @ (np.linalg.qr(normal(len(values), len(values), seed=1))[0] if rows else left).T


def band(diagonal, beside):
    return np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)


SYMMETRIC = {
    "random": lambda n: normal(n, n) + normal(n, n).T,
    "zero": lambda n: np.zeros((n, n)),
    "ones": lambda n: np.ones((n, n)),
    "diagonal": lambda n: np.diag(normal(n)),
    "tied": lambda n: with_spectrum(np.arange(n) % 3 - 1.0),
    "clustered": lambda n: with_spectrum(1 + normal(n) * np.logspace(-16, -4, n)),
    "graded": lambda n: with_spectrum(np.logspace(0, -20, n)),
    "scaled": lambda n: (normal(n, n) + normal(n, n).T) * np.outer(*[np.logspace(-18, 0, n)] * 2),
    "wilkinson": lambda n: band(np.abs(np.arange(n) - n // 2), np.ones(n - 1)),
    "glued": lambda n: band(np.abs(np.arange(n) % 21 - 10), np.where(np.arange(1, n) % 21, 1, 1e-6)),
    "laplacian": lambda n: band(np.full(n, 2), -np.ones(n - 1)),
    "huge": lambda n: with_spectrum(normal(n)) * 1e37,
    "tiny": lambda n: with_spectrum(normal(n)) * 1e-33,
}


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("kind", SYMMETRIC)
def test_eigh_of_hard_matrices(kind, dtype, threads):
    for n in (26, 64, 203):
        a = SYMMETRIC[kind](n).astype(dtype)
        want = np.linalg.eigvalsh(a.astype("float64"))
        values, vectors = run(L.eigh, np.tril(a))
        assert_near(values, want)
        assert_near(run(L.eigvalsh, np.triu(a), UPLO="U"), want)
        assert_orthonormal(vectors)
        assert_near(vectors * values @ vectors.T, a, scale=np.abs(want).max())


@pytest.mark.parametrize("smallest", [1, 0.1, 1e-4, 3e-7, 1e-12])
@pytest.mark.parametrize("rows, columns", [(30, 30), (100, 97), (120, 27)])
@pytest.mark.parametrize("dtype", DTYPES[:2])
def test_svd_at_any_condition(rows, columns, smallest, dtype, threads):
    tall = with_spectrum(np.geomspace(1, smallest, columns), rows).astype(dtype)
    for a in (tall, tall.T * 1e30, np.pad(tall, (0, 1))):
        u, s, vh = run(L.svd, a)
        want = np.linalg.svdvals(a.astype("float64"))
        assert_near(s, want, 30)
        assert_near(run(L.svdvals, a), want, 30)
        assert_orthonormal(u)
        assert_orthonormal(vh.T)
        assert_near(u * s @ vh, a, 30, want[0])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows, columns", [(13, 13), (64, 65), (65, 64), (270, 70), (70, 270), (200, 200)])
def test_large_factors(rows, columns, dtype, threads):
    a = normal(rows, columns, dtype=dtype)
    p, lower, upper = run(lambda x: L.lu_unpack(*L.lu(x)), a)
    assert_near(p @ lower @ upper, a)
    q, r = run(L.qr, a)
    assert_near(q @ r, a)
    assert_orthonormal(q)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n, width", [(13, 1), (40, 3), (33, 70), (150, 40)])
def test_large_systems(n, width, dtype, threads):
    a, b = normal(n, n, dtype=dtype) / n + np.eye(n, dtype=dtype), normal(n, width, dtype=dtype)
    assert_near(a[::-1] @ run(L.solve, a[::-1], b), b)
    assert_near(a @ run(L.inv, a), np.eye(n))
    for upper in (False, True):
        triangle = np.triu(a) if upper else np.tril(a)
        assert_near(triangle @ run(L.triangular_solve, a, b, upper=upper), b)
        assert_near(triangle.T @ run(L.triangular_solve, a, b, upper=upper, transpose=True), b)
    factor = run(L.cholesky, a @ a.conj().T)
    assert_near(factor @ factor.conj().T, a @ a.conj().T)


@pytest.mark.parametrize("n", [3, 30])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(
    "name",
    [
        "cholesky",
        "det",
        "eig",
        "eigh",
        "eigvals",
        "eigvalsh",
        "inv",
        "matrix_exp",
        "pinv",
        "qr",
        "svd",
        "svdvals",
        "cond",
    ],
)
def test_a_matrix_that_is_not_finite_spoils_only_its_own_result(name, bad, n):
    a = np.stack([np.eye(n) + 0.1] * 2).astype("float32")
    a[0, 1:, :] = bad
    together, alone = (run(getattr(L, name), x) for x in (a, a[1]))
    for both, clean in zip(together, alone) if isinstance(alone, list) else [(together, alone)]:
        assert not np.isfinite(both[0]).all()
        np.testing.assert_allclose(both[1], clean, atol=1e-6)


def test_determinants_overflow_only_when_they_must():
    assert run(L.det, np.diag([1e300, -1e300, 1e-300, 1e-290])) == pytest.approx(-1e10)
    assert run(L.slogdet, np.eye(3, dtype="float32") * -1e30) == pytest.approx([-1, 90 * np.log(10)])
    assert run(L.slogdet, np.ones((2, 2))).tolist() == [0, -np.inf]
    assert run(L.det, np.zeros((0, 0))) == 1


def test_the_gradient_of_an_overflowing_determinant():
    x = paddle.to_tensor(np.diag(np.float32([1e25, 1e25, 2])), stop_gradient=False)
    np.testing.assert_allclose(paddle.grad(L.det(x), x)[0], np.diag([2e25, 2e25, np.inf]), rtol=1e-6)


@pytest.mark.parametrize("x", [[2, -3, 5], [2, 0, 5], [1e-200, 1e-200, 3], [1e200, 1e200, 3], [np.inf, 2, 3]])
def test_the_gradient_of_a_product_out_of_range(x):
    np.testing.assert_allclose(gradient(paddle.prod, x), [x[1] * x[2], x[0] * x[2], x[0] * x[1]], rtol=1e-14)


def test_gradients_at_singular_matrices_and_ties():
    np.testing.assert_allclose(gradient(L.det, [[1, 2], [2, 4]]), [[4, -2], [-2, 1]])
    np.testing.assert_allclose(gradient(L.det, np.eye(2) * 1e-200), np.eye(2) * 1e-200)
    assert gradient(L.det, [[0]]) == 1
    turn, weights = np.linalg.qr(normal(4, 4))[0], normal(4, 4, seed=1)
    np.testing.assert_allclose(gradient(lambda x: L.norm(x, "nuc"), turn), turn)

    def polar(x):
        u, _, vh = L.svd(x)
        return u @ vh * paddle.to_tensor(weights)

    np.testing.assert_allclose(gradient(polar, turn), (weights - turn @ weights.T @ turn) / 2, atol=1e-12)

    def leading_pair(x):
        vectors = L.eigh(x)[1][:, 2:]
        return vectors @ vectors.T * paddle.to_tensor(weights)

    a, step = with_spectrum(np.array([1.0, 1, 3, 3])), (weights + weights.T) * 1e-6
    slope = (run(leading_pair, a + step) - run(leading_pair, a - step)).sum() / 2
    assert (gradient(leading_pair, a) * step).sum() == pytest.approx(slope)


@pytest.mark.parametrize("scale", [0, 1e-3, 1, 40])
def test_matrix_exp(scale):
    a = normal(2, 5, 5) * np.array([scale, 1])[:, None, None]
    np.testing.assert_allclose(run(L.matrix_exp, a), scipy.linalg.expm(a), rtol=1e-9)


def test_rank_cond_and_least_squares():
    a = np.diag([4, 1, 1e-3, 0])
    options = [{}, {"tol": 0.5}, {"atol": 2}, {"rtol": 1e-3, "hermitian": True}, {"tol": paddle.to_tensor([0.1, 5])}]
    assert [run(L.matrix_rank, a, **each).tolist() for each in options] == [3, 2, 1, 2, [2, 0]]
    assert [run(L.cond, a, p=p) for p in (2, -2, 1, "fro")] == [np.inf, 0, np.inf, np.inf]
    x, y = normal(6, 2) @ normal(2, 4), normal(6, 3)
    for got, want in zip(run(L.lstsq, x, y, driver="gelss"), np.linalg.lstsq(x, y), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-12)


@pytest.mark.parametrize("shape", [(2, 20, 9), (9, 20)])
def test_low_rank(shape):
    a = normal(*shape[:-1], 3) @ normal(3, shape[-1])
    u, s, v = run(L.svd_lowrank, a, q=4)
    assert_near(u * s[..., None, :] @ v.mT, a)
    assert_near(run(L.pca_lowrank, a)[1], np.linalg.svdvals(a - a.mean(-2, keepdims=True))[..., :6])


def test_other_dtypes_and_no_pivoting():
    x = paddle.to_tensor([[1, 2], [4, 4]])
    assert L.det(x).item() == -4
    assert x.astype("bfloat16").inverse().dtype == paddle.bfloat16
    assert [each.tolist() for each in L.lu(x, pivot=False, get_infos=True)] == [[[1, 2], [4, -4]], [1, 2], 0]
    narrow = x.astype("float8_e4m3fn")
    product = L.fp8_fp8_half_gemm_fused(narrow, narrow, True, bias=paddle.full([2], -9.0), scale=0.5, act="relu")
    assert (product.dtype, product.tolist()) == (paddle.float16, [[0, 0], [0, 1]])


@pytest.mark.parametrize(
    "name, shapes, cause",
    [
        ("solve", [(2, 2), (2, 1)], "matrix 0 of x is singular"),
        ("solve", [(2, 2), (3, 1)], "equally many rows"),
        ("inv", [(20, 20)], "singular"),
        ("cholesky", [(2, 2)], "not positive definite"),
        ("det", [(2, 3)], "square"),
        ("eigvalsh", [(3,)], "square"),
        ("svd", [(3,)], "two axes"),
        ("matrix_exp", [(2, 3)], "square"),
        ("householder_product", [(2, 3), (2,)], "m >= n"),
        ("cross", [(2, 2), (2, 2)], "size of 3"),
    ],
)
def test_bad_input(name, shapes, cause):
    with pytest.raises(ValueError, match=f"^{name}.*{cause}"):
        getattr(L, name)(*map(paddle.ones, shapes))


def test_pivots_are_checked():
    with pytest.raises(ValueError, match="pivot is 3"):
        L.lu_unpack(paddle.eye(2), paddle.to_tensor([3, 2]))


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_every_derivative_of_a_singular_determinant_is_the_polynomials(rank):
    def slopes(det):
        x = paddle.to_tensor(normal(3, rank) @ normal(rank, 3, seed=1), stop_gradient=False)
        score, found = det(x), []
        for order in range(3):
            found.append(paddle.grad(score, x, create_graph=True)[0])
            score = (found[-1] * paddle.to_tensor(normal(3, 3, seed=2 + order))).sum()
        return paddle.stack(found).numpy()

    np.testing.assert_allclose(slopes(L.det), slopes(lambda x: x[0].dot(x[1].cross(x[2]))), atol=1e-11)
