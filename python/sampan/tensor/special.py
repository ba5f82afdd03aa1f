"""Special functions of each element. Outside its domain, each is NaN."""

from __future__ import annotations

import math

from sampan import _C
from sampan._decorators import binary, unary
from sampan._typing import Tensor
from sampan.framework import dtypes

__all__ = [
    "acosh",
    "asinh",
    "atanh",
    "digamma",
    "erfinv",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "lgamma",
    "logaddexp",
    "multigammaln",
    "polygamma",
    "sinc",
]


@unary
def asinh(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse hyperbolic sine."""
    return _C.asinh(x)


@unary
def acosh(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse hyperbolic cosine."""
    return _C.acosh(x)


@unary
def atanh(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse hyperbolic tangent."""
    return _C.atanh(x)


@unary
def erfinv(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse of `erf`."""
    return _C.erfinv(x)


@unary
def sinc(x: Tensor, name: str | None = None) -> Tensor:
    """sin(pi x) / (pi x), which is 1 at 0."""
    return _C.sinc(x)


@unary
def lgamma(x: Tensor, name: str | None = None) -> Tensor:
    """The logarithm of the gamma function's magnitude."""
    return _C.lgamma(x)


@unary
def gammaln(x: Tensor, name: str | None = None) -> Tensor:
    """The same as `lgamma`."""
    return _C.lgamma(x)


@unary
def digamma(x: Tensor, name: str | None = None) -> Tensor:
    """The derivative of `lgamma`."""
    return _C.digamma(x)


@unary
def i0(x: Tensor, name: str | None = None) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return _C.bessel_i(x, 0, False)


@unary
def i0e(x: Tensor, name: str | None = None) -> Tensor:
    """i0(x) * exp(-|x|), which does not overflow."""
    return _C.bessel_i(x, 0, True)


@unary
def i1(x: Tensor, name: str | None = None) -> Tensor:
    """The modified Bessel function of the first kind, of order 1."""
    return _C.bessel_i(x, 1, False)


@unary
def i1e(x: Tensor, name: str | None = None) -> Tensor:
    """i1(x) * exp(-|x|), which does not overflow."""
    return _C.bessel_i(x, 1, True)


@unary
def polygamma(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """The nth derivative of `digamma`, for n up to 500."""
    return _C.polygamma(x, n)


@unary
def multigammaln(x: Tensor, p: int, name: str | None = None) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension p."""
    if p < 1:
        raise ValueError(f"multigammaln: p must be at least 1, not {p}")
    x = _C.to_inexact(x)
    wide = _C.cast(x, _C.promote_types(x.dtype, dtypes.float32))
    terms = _C.lgamma(_C.unsqueeze(wide, [-1]) - _C.iota(p, wide.dtype) / 2)
    return _C.cast(_C.sum(terms, [-1], False) + p * (p - 1) / 4 * math.log(math.pi), x.dtype)


@binary
def gammainc(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The regularised lower incomplete gamma function: the chance that a gamma variable of shape x is under y."""
    return _C.gammainc(x, y)


@binary
def gammaincc(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """1 - gammainc(x, y), accurate where that is small."""
    return _C.gammaincc(x, y)


@binary
def logaddexp(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """log(exp(x) + exp(y)), without overflow."""
    return _C.logaddexp(x, y)
