"""Weight decay that an optimizer adds to a parameter's gradient."""

from __future__ import annotations

from sampan._C import Tensor

__all__ = ["L1Decay", "L2Decay"]


class WeightDecayRegularizer:
    """Calling a regularizer gives the term to add to a parameter's gradient."""

    _coeff: float

    def __call__(self, param: Tensor, grad: Tensor | None = None, block: None = None) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")

    def __str__(self) -> str:
        return f"{type(self).__name__}, coeff={self._coeff:f}" if hasattr(self, "_coeff") else repr(self)


class L1Decay(WeightDecayRegularizer):
    """The gradient of `coeff * sum(|param|)`."""

    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = coeff

    def __call__(self, param: Tensor, grad: Tensor | None = None, block: None = None) -> Tensor:
        return param.sign() * self._coeff


class L2Decay(WeightDecayRegularizer):
    """The gradient of `coeff / 2 * sum(param ** 2)`."""

    def __init__(self, coeff: float = 0.0) -> None:
        self._coeff = coeff

    def __call__(self, param: Tensor, grad: Tensor | None = None, block: None = None) -> Tensor:
        return param * self._coeff
