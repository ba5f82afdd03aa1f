import numpy as np
import scipy.linalg

import sampan as paddle
from op_table import Row, fixed, uniform
from op_table.row import COMPLEX, WIDE_FLOATS, Input

L = paddle.linalg
WIDE = WIDE_FLOATS + COMPLEX


def adjoint(x):
    return x.conj().mT


def hermitian(x):
    return x + adjoint(x)


def regular(*shape):
    """Matrices with singular values that are well apart, and well above zero."""

    def draw(rng, shape):
        rows, columns = shape[-2:]
        return rng.uniform(-0.3, 0.3, shape) + np.eye(rows, columns) * (2 + np.arange(columns))

    return Input(shape, draw)


def shuffled(*shape):
    """The same, but LU has to swap rows."""
    return Input(shape, lambda rng, shape: np.roll(regular(*shape).draw(rng, shape), 1, -2))


def exact(values):
    return fixed(np.array(values, "float64"), follows_dtype=True)


def each(function):
    """A function of matrices, over a batch."""

    def batched(x, *others):
        if x.ndim == 2:
            return function(x, *others)
        return np.stack([batched(*parts) for parts in zip(x, *others)]) if len(x) else x

    return batched


def row(name, call, reference, inputs, **options):
    return Row(name, call, reference, inputs, **{"dtypes": WIDE, "tolerance": 4, **options})


def both(name, function, inputs, **options):
    """A row whose function takes either library."""
    return row(name, lambda *xs: function(L, *xs), lambda *xs: function(np.linalg, *xs), inputs, **options)


def triangular(upper, transpose, unit):
    def reference(a, b):
        a = np.triu(a, unit) if upper else np.tril(a, -unit)
        a = a + unit * np.eye(a.shape[-1])
        return np.linalg.solve(a.mT if transpose else a, b)

    return row(
        f"triangular_solve/{upper}{transpose}{unit}",
        lambda a, b: L.triangular_solve(a, b, bool(upper), bool(transpose), bool(unit)),
        reference,
        [regular(2, 1, 3, 3), uniform(2, 3, 2)],
    )


def outer_products(u, vh):
    """What is left of singular vectors once their arbitrary phases cancel."""
    return u[..., :, :, None] * vh[..., None, :, :]


def svd(library, x):
    u, s, vh = library.svd(x, full_matrices=False)
    return outer_products(u, vh), s


def null_space(library, x):
    u, _, vh = library.svd(x, full_matrices=True)
    rest = u[..., 2:] if x.shape[-2] > 2 else adjoint(vh)[..., 2:]
    return rest @ adjoint(rest)


def eigh(library, x):
    values, vectors = library.eigh(hermitian(x))
    return values, outer_products(vectors, adjoint(vectors))


def eig(library, x):
    values, vectors = library.eig(x)
    return (vectors * (values * values * values)[..., None, :]) @ adjoint(vectors) + 0j


def complete_qr(library, x):
    q, r = library.qr(x, "complete")
    return q[..., :2], q[..., 2:] @ adjoint(q[..., 2:]), r


def reflectors(x, tau):
    q = np.eye(len(x))
    for k, scale in enumerate(tau):
        v = np.concatenate([np.zeros(k), [1], x[k + 1 :, k]])
        q = q - scale * np.outer(q @ v, v.conj())
    return q[:, : x.shape[1]]


def lu_solve(trans, turn):
    return row(
        f"lu_solve/{trans}",
        lambda a, b: L.lu_solve(b, *L.lu(a), trans),
        lambda a, b: np.linalg.solve(turn(a), b),
        [shuffled(2, 3, 3), uniform(3, 2)],
    )


SHAPES = {"square": (2, 3, 3), "tall": (2, 4, 2), "wide": (2, 2, 4)}
SQUARE = [regular(2, 3, 3)]
NO_MATRICES = [(0, 3, 3)]
RANK_TWO, RANK_ONE = [[1, 2, 3], [2, 4, 6], [1, 0, 1]], [[1, 2, 0], [2, 4, 0], [-1, -2, 0]]

ROWS = [
    both("solve", lambda la, a, b: la.solve(a, b), [shuffled(2, 1, 3, 3), uniform(2, 3, 2)], empty=[(1, 0, 0), (0, 2)]),
    both("solve/vector", lambda la, a, b: la.solve(a, b), [shuffled(2, 3, 3), uniform(3)]),
    both("solve/large", lambda la, a, b: la.solve(a, b), [shuffled(14, 14), uniform(14, 13)], order=1),
    row("solve/right", lambda a, b: L.solve(a, b, False), lambda a, b: b @ np.linalg.inv(a), [*SQUARE, uniform(2, 3)]),
    both("inv", lambda la, x: la.inv(x), [shuffled(2, 3, 3)], empty=NO_MATRICES),
    *(triangular(*flags) for flags in [(1, 0, 0), (0, 0, 1), (1, 1, 1), (0, 1, 0)]),
    both("det", lambda la, x: la.det(x), [shuffled(2, 3, 3)], empty=[(2, 0, 0)]),
    row(
        "det/singular",
        lambda x: L.det(x) + 1,
        lambda x: np.linalg.det(x) + 1,
        [exact([RANK_TWO, RANK_ONE, np.zeros((3, 3)), np.eye(3)])],
        # Differences of the second derivative, taken at nearly singular matrices, are too noisy to check the third.
        order=2,
    ),
    row("slogdet", L.slogdet, lambda x: np.stack(np.linalg.slogdet(x)), [shuffled(2, 4, 4)], empty=NO_MATRICES),
    both("cholesky", lambda la, x: la.cholesky(hermitian(x)), SQUARE, empty=NO_MATRICES),
    both("cholesky/upper", lambda la, x: la.cholesky(hermitian(x), upper=True), SQUARE),
    row(
        "cholesky_solve",
        lambda b, x: L.cholesky_solve(b, x),
        lambda b, x: np.linalg.solve(np.tril(x) @ adjoint(np.tril(x)), b),
        [uniform(2, 3, 2), *SQUARE],
    ),
    row(
        "cholesky_inverse",
        lambda x: L.cholesky_inverse(x, True),
        lambda x: np.linalg.inv(adjoint(np.triu(x)) @ np.triu(x)),
        [regular(3, 3)],
    ),
    *(
        row(f"lu/{name}", lambda x: L.lu_unpack(*L.lu(x))[1:], lambda x: scipy.linalg.lu(x)[1:], [shuffled(*shape)])
        for name, shape in SHAPES.items()
    ),
    lu_solve("N", lambda a: a),
    lu_solve("T", lambda a: a.mT),
    lu_solve("C", adjoint),
    *(
        both(f"qr/{name}", lambda la, x: tuple(la.qr(x)), [regular(*shape)], empty=[(2, 0, 3)])
        for name, shape in SHAPES.items()
    ),
    both("qr/r", lambda la, x: la.qr(x, "r"), [regular(4, 3)]),
    both("qr/complete", complete_qr, [regular(4, 2)]),
    row(
        "householder_product", L.householder_product, each(reflectors), [uniform(2, 4, 3), uniform(2, 2, low=0, high=1)]
    ),
    row(
        "ormqr",
        lambda x, tau, y: L.ormqr(x, tau, y, left=False, transpose=True),
        lambda x, tau, y: y @ reflectors(x, tau).T,
        [uniform(3, 3), uniform(3, low=0, high=1), uniform(2, 3)],
    ),
    *(both(f"svd/{name}", svd, [regular(*shape)], empty=[(2, 0, 3)]) for name, shape in SHAPES.items()),
    both("svd/full_tall", null_space, [regular(4, 2)], needs_batch_size=True),
    both("svd/full_wide", null_space, [regular(2, 4)], needs_batch_size=True),
    both("svdvals", lambda la, x: la.svdvals(x), [regular(2, 3, 4)], empty=[(2, 3, 0)]),
    both("eigh", eigh, SQUARE, empty=[(2, 0, 0)]),
    both("eigvalsh", lambda la, x: la.eigvalsh(hermitian(x), "U"), SQUARE, empty=NO_MATRICES),
    both("eig", eig, SQUARE),
    both("eig/pairs", eig, [exact([[0, -2, 0.1], [1, 0.3, 0.2], [0.4, 0, 3]])]),
    both("eigvals", lambda la, x: (la.eigvals(x) ** 3).sum(-1) + 0j, SQUARE),
    *(
        both(f"pinv/{name}", lambda la, x: la.pinv(x), [regular(*shape)], empty=[(2, 0, 3)])
        for name, shape in SHAPES.items()
    ),
    both("pinv/hermitian", lambda la, x: la.pinv(hermitian(x), hermitian=True), SQUARE),
    both("pinv/tied", lambda la, x: la.pinv(x), [exact(np.eye(4, 3))]),
    both("pinv/deficient", lambda la, x, y: la.pinv(x @ y, 1e-4), [regular(4, 2), regular(2, 3)]),
    row(
        "lstsq",
        lambda a, b: L.lstsq(a, b, driver="gelsd")[:2],
        lambda a, b: np.linalg.lstsq(a, b)[:2],
        [regular(5, 3), uniform(5, 2)],
        needs_batch_size=True,
    ),
    *(both(f"matrix_power/{n}", lambda la, x, n=n: la.matrix_power(x, n), SQUARE) for n in (-2, 0, 1, 5)),
    row("matrix_exp", L.matrix_exp, scipy.linalg.expm, [uniform(2, 3, 3, low=-3, high=3)]),
    both("matrix_rank", lambda la, x: la.matrix_rank(x), [exact([RANK_TWO, RANK_ONE, np.eye(3)])]),
    *(both(f"cond/{p}", lambda la, x, p=p: la.cond(x, p), SQUARE) for p in (None, -2, "nuc", 1)),
    *(
        both(f"norm/matrix_{p}", lambda la, x, p=p: la.norm(x, p, (2, 0), True), [uniform(3, 2, 4)])
        for p in (-2, "nuc")
    ),
    both("multi_dot", lambda la, *xs: la.multi_dot(xs), [uniform(3), uniform(3, 5), uniform(5, 2), uniform(2, 4)]),
    both("vecdot", lambda la, x, y: la.vecdot(x, y), [uniform(2, 1, 4), uniform(3, 4)]),
    row("cross", L.cross, lambda x, y: np.cross(x, y, axis=1), [uniform(2, 3, 3), uniform(2, 3, 3)]),
    row("cov", lambda x: L.cov(x, False), lambda x: np.cov(x, rowvar=False), [uniform(6, 3)]),
    row(
        "cov/weighted",
        lambda x, f, a: L.cov(x, fweights=f, aweights=a),
        lambda x, f, a: np.cov(x, fweights=f, aweights=a),
        [uniform(3, 4), fixed([1, 3, 0, 2]), fixed([0.5, 1, 2, 0.25])],
    ),
    row("corrcoef", L.corrcoef, np.corrcoef, [uniform(3, 6)]),
    row(
        "tensordot",
        lambda x, y: paddle.tensordot(x, y, [[2, 0], [0, 1]]),
        lambda x, y: np.tensordot(x, y, [[2, 0], [0, 1]]),
        [uniform(2, 3, 4), uniform(4, 2, 5)],
        empty=[(0, 3, 4), (4, 0, 5)],
    ),
    *(
        row(
            f"einsum/{name}",
            lambda *xs, equation=equation: paddle.einsum(equation, *xs),
            lambda *xs, equation=equation: np.einsum(equation, *xs),
            [uniform(*shape) for shape in shapes],
        )
        for name, equation, shapes in [
            ("diagonal", "iij->ji", [(3, 3, 2)]),
            ("ellipsis", "...ij,...jk", [(2, 1, 3, 4), (2, 4, 2)]),
            ("chain", "ab,cd,bc,d->a", [(2, 3), (4, 5), (3, 4), (5,)]),
        ]
    ),
]
