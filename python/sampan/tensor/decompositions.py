"""Factors of matrices. The last two axes hold a matrix, and the others are a batch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import sampan
from sampan import _C
from sampan._decorators import keywords
from sampan._errors import explained
from sampan._shapes import may_match
from sampan.framework.mode import outside_autocast

if TYPE_CHECKING:
    from sampan._typing import Tensor

__all__ = [
    "cholesky",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "householder_product",
    "lu",
    "lu_unpack",
    "ormqr",
    "pca_lowrank",
    "qr",
    "svd",
    "svd_lowrank",
    "svdvals",
]


def adjoint(x: Tensor) -> Tensor:
    """The conjugate transpose."""
    return x.conj().mT


def matrix_sizes(x: Tensor) -> tuple[Any, Any]:
    """The numbers of rows and columns."""
    if x.ndim < 2:
        raise ValueError(f"a tensor of shape {list(x.shape)} holds no matrices; it needs at least two axes")
    return x.shape[-2], x.shape[-1]


def _will_need_vectors(x: Tensor) -> bool:
    return not x.stop_gradient and bool(_C.is_grad_enabled())


def _is_upper(triangle: str) -> bool:
    if triangle not in ("L", "U"):
        raise ValueError(f"UPLO is {triangle!r}; it must be 'L' or 'U'")
    return triangle == "U"


@explained
def cholesky(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The lower triangle L for which L L* is the positive definite `x`, or with `upper` L*. It reads that triangle."""
    return _C.cholesky(x, upper)


@explained
def lu(x: Tensor, pivot: bool = True, get_infos: bool = False, name: str | None = None) -> tuple[Tensor, ...]:
    """L and U in one matrix, and the row swaps, counted from 1. `get_infos` adds the first zero pivot, or 0."""
    return tuple(_C.lu(x, pivot)[: 3 if get_infos else 2])


@explained
def lu_unpack(
    x: Tensor, y: Tensor, unpack_ludata: bool = True, unpack_pivots: bool = True, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """P, L and U from the results of `lu`. Those that are not asked for are empty."""
    wanted = (unpack_pivots, unpack_ludata, unpack_ludata)
    p, lower, upper = (part if keep else _C.full([0], 0, x.dtype) for part, keep in zip(_C.lu_unpack(x, y), wanted))
    return p, lower, upper


@explained
def qr(x: Tensor, mode: str = "reduced", name: str | None = None) -> Any:
    """Orthonormal columns Q and an upper triangle R. With "complete" Q is square, and with "r" it is left out."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode is {mode!r}; it must be 'reduced', 'complete' or 'r'")
    factors = _C.qr(x, mode != "r", mode == "complete")
    return factors[0] if mode == "r" else tuple(factors)


@explained
@outside_autocast
def householder_product(x: Tensor, tau: Tensor, name: str | None = None) -> Tensor:
    """The first columns of a product of reflectors, given as LAPACK leaves them: below the diagonal, with scales."""
    rows, columns = matrix_sizes(x)
    fits = tau.ndim > 0 and may_match(x.shape[:-2], tau.shape[:-1])
    if not fits or (rows < columns) is True or (columns < tau.shape[-1]) is True:
        raise ValueError(
            f"x is {list(x.shape)} and tau is {list(tau.shape)}; they must be [..., m, n] and [..., k], for m >= n >= k"
        )
    # The product is I - V T V*, where T's inverse is a triangle of the reflectors' overlaps.
    v = _C.tril(x[..., : tau.shape[-1]], -1) + _C.eye(rows, tau.shape[-1], x.dtype)
    scaled = tau.unsqueeze(-1) * adjoint(v)
    return _C.eye(rows, columns, x.dtype) - v @ _C.triangular_solve(
        scaled @ v, scaled[..., :columns], True, False, True
    )


@explained
@outside_autocast
def ormqr(
    x: Tensor, tau: Tensor, y: Tensor, left: bool = True, transpose: bool = False, name: str | None = None
) -> Tensor:
    """Multiply `y` by `householder_product(x, tau)` or its transpose, from the left or the right."""
    q = householder_product(x, tau)
    return _C.matmul(q, y, transpose, False) if left else _C.matmul(y, q, False, transpose)


@keywords(out=True)
def svd(x: Tensor, full_matrices: bool = False, name: str | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """U, the singular values in falling order, and the adjoint of V. With `full_matrices` both are square."""
    u, s, vh = _C.svd(x, True, full_matrices)
    return u, s, vh


@explained
def svdvals(x: Tensor, name: str | None = None) -> Tensor:
    """The singular values, in falling order."""
    return _C.svd(x, True, False)[1] if _will_need_vectors(x) else _C.svd(x, False, False)[0]


@explained
def eigh(x: Tensor, UPLO: str = "L", name: str | None = None) -> tuple[Tensor, Tensor]:
    """The rising eigenvalues of a Hermitian matrix, of which one triangle is read, and its eigenvectors as columns."""
    values, vectors = _C.eigh(x, _is_upper(UPLO), True)
    return values, vectors


@explained
def eigvalsh(x: Tensor, UPLO: str = "L", name: str | None = None) -> Tensor:
    """The eigenvalues of `eigh`."""
    return _C.eigh(x, _is_upper(UPLO), _will_need_vectors(x))[0]


@explained
def eig(x: Tensor, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The complex eigenvalues of any square matrix, and its eigenvectors as columns of length 1."""
    values, vectors = _C.eig(x, True)
    return values, vectors


@explained
def eigvals(x: Tensor, name: str | None = None) -> Tensor:
    """The eigenvalues of `eig`, perhaps in another order."""
    return _C.eig(x.mT, True)[0] if x.ndim > 1 and _will_need_vectors(x) else _C.eig(x, False)[0]


@explained
@outside_autocast
def svd_lowrank(
    x: Tensor, q: int | None = None, niter: int = 2, M: Tensor | None = None, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V for about the `q` largest singular values of `x - M`, from `niter` steps on a random subspace."""
    rows, columns = matrix_sizes(x)
    most = min(rows, columns)
    q = min(6, most) if q is None else q if most else 0
    if not 0 <= q <= most or niter < 0:
        raise ValueError(f"q is {q} and niter is {niter}; q must be from 0 to {most}, and niter not negative")
    if M is not None:
        x = x - M
    basis = qr(x @ sampan.randn([columns, q], x.dtype))[0]
    for _ in range(niter):
        basis = qr(x @ qr(adjoint(x) @ basis)[0])[0]
    u, s, vh = svd(adjoint(basis) @ x)
    return basis @ u, s, adjoint(vh)


@explained
def pca_lowrank(
    x: Tensor, q: int | None = None, center: bool = True, niter: int = 2, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of the rows, less their mean. V holds the principal directions."""
    return svd_lowrank(x, q, niter, x.mean(-2, keepdim=True) if center else None)
