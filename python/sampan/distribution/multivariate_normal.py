"""The multivariate normal distribution."""

from __future__ import annotations

import math

import sampan
from sampan import _C
from sampan._typing import Tensor, TensorLike
from sampan.distribution.distribution import (
    Distribution,
    Shape,
    check_kind,
    parameters,
)
from sampan.distribution.kl import own_kl


def _solved(lower: Tensor, columns: Tensor) -> Tensor:
    return sampan.linalg.triangular_solve(lower, columns, upper=False)


def _mahalanobis(lower: Tensor, x: Tensor) -> Tensor:
    """|lower^-1 x|^2. The vectors that share a matrix are the columns of one solve, so no matrix is copied."""
    extra = x.ndim - lower.ndim + 1
    if extra <= 0:
        return _C.square(_solved(lower, _C.unsqueeze(x, [-1]))).sum([-2, -1])
    squares = _C.square(_solved(lower, _C.move_axis(_C.flatten(x, 0, extra - 1), 0, -1))).sum(-2)
    return _C.reshape(_C.move_axis(squares, -1, 0), [*x.shape[:extra], *squares.shape[:-1]])


@own_kl
class MultivariateNormal(Distribution):
    """Vectors with mean `loc`. Give the covariance, its inverse or its lower Cholesky factor."""

    def __init__(
        self,
        loc: TensorLike,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
    ) -> None:
        forms = [covariance_matrix, precision_matrix, scale_tril]
        given = [form for form in forms if form is not None]
        if len(given) != 1:
            raise ValueError("MultivariateNormal: give one of covariance_matrix, precision_matrix and scale_tril")
        mean, matrix = parameters(self, loc, given[0], broadcasts=False)
        matrix = _C.cast(matrix, mean.dtype)
        if (
            matrix.ndim < 2
            or matrix.shape[-1] != matrix.shape[-2]
            or (mean.shape or [1])[-1] not in (1, matrix.shape[-1])
        ):
            raise ValueError(f"MultivariateNormal: loc is {list(mean.shape)} and the matrix is {list(matrix.shape)}")
        self.loc = parameters(self, mean, matrix[..., 0])[0]
        self._like(self.loc, 1)
        whole = _C.broadcast_to(matrix, [*self.loc.shape, self.loc.shape[-1]])
        self.covariance_matrix, self.precision_matrix, self.scale_tril = (None if x is None else whole for x in forms)
        if scale_tril is not None:
            self._lower = _C.tril(matrix, 0)
        elif covariance_matrix is not None:
            self._lower = sampan.linalg.cholesky(matrix)
        else:
            # Reversing the axes turns the precision's lower factor into the inverse transpose of the covariance's.
            inverse = _C.flip(sampan.linalg.cholesky(_C.flip(matrix, [-2, -1])), [-2, -1]).mT
            self._lower = _solved(inverse, sampan.eye(matrix.shape[-1], dtype=self.dtype))

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return _C.expand(_C.square(self._lower).sum(-1), self.loc.shape)

    def _log_volume(self) -> Tensor:
        return _C.log(_C.abs(self._lower.diagonal(0, -2, -1))).sum(-1) + self.event_shape[0] * math.log(math.tau) / 2

    def rsample(self, shape: Shape = ()) -> Tensor:
        noise = _C.normal(self._extend_shape(shape), 0.0, 1.0, self.dtype, 0)
        return self.loc + _C.squeeze(_C.unsqueeze(noise, [-2]) @ self._lower.mT, [-2])

    def log_prob(self, value: Tensor) -> Tensor:
        return _mahalanobis(self._lower, self._value(value) - self.loc) / -2 - self._log_volume()

    def entropy(self) -> Tensor:
        return _C.expand(self._log_volume() + self.event_shape[0] / 2, self.batch_shape)

    def kl_divergence(self, other: MultivariateNormal) -> Tensor:
        check_kind(other, MultivariateNormal)
        if self.event_shape != other.event_shape:
            raise ValueError(f"kl_divergence: the events are {list(self.event_shape)} and {list(other.event_shape)}")
        spread = _C.square(_solved(other._lower, self._lower)).sum([-2, -1])
        return spread / 2 - other.log_prob(self.loc) - self.entropy()
