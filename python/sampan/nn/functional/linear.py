"""Linear and bilinear maps."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sampan import _C
from sampan._errors import explained

if TYPE_CHECKING:
    from sampan._typing import Tensor

__all__ = ["bilinear", "linear"]


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """`x @ weight + bias`, where `weight` is [inputs, outputs]."""
    return _C.linear(x, weight, bias)


@explained
def bilinear(x1: Tensor, x2: Tensor, weight: Tensor, bias: Tensor | None = None, name: str | None = None) -> Tensor:
    """Output k of sample n is `x1[n] @ weight[k] @ x2[n] + bias[k]`."""
    if (x1.ndim, x2.ndim, weight.ndim) != (2, 2, 3):
        shapes = [list(x.shape) for x in (x1, x2, weight)]
        raise ValueError(f"bilinear: x1, x2 and weight are {shapes}; they must be 2-D, 2-D and 3-D")
    rows = _C.matmul(x1, weight, False, False).transpose([1, 0, 2])
    y = _C.matmul(rows, x2.unsqueeze(2), False, False).squeeze(2)
    return y if bias is None else y + bias
