"""Normalisation of each sample by itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from sampan import _C
from sampan._decorators import keywords, store
from sampan._errors import explained
from sampan._shapes import may_match

if TYPE_CHECKING:
    from sampan._typing import Tensor

__all__ = ["layer_norm", "normalize", "rms_norm"]


def _first_axis(op: str, x: Tensor, normalized_shape: int | Sequence[int]) -> int:
    wanted = list(normalized_shape) if isinstance(normalized_shape, (list, tuple)) else [normalized_shape]
    if not may_match(x.shape[-len(wanted) :], wanted):
        raise ValueError(f"{op}: x is {list(x.shape)}, which does not end in the normalized_shape {wanted}")
    return -len(wanted)


@keywords(x="input", epsilon="eps")
def layer_norm(
    x: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-05,
    name: str | None = None,
) -> Tensor:
    """Give the last axes, of sizes `normalized_shape`, zero mean and unit variance; then scale and shift them."""
    return _C.layer_norm(x, weight, bias, _first_axis("layer_norm", x, normalized_shape), epsilon)


@explained
def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float = 1e-05,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Divide the last axes by their root mean square, and scale them. Also gives one over that root for each row."""
    first = _first_axis("rms_norm", input, normalized_shape)
    result = _C.rms_norm(input, weight, first, eps)
    wide = _C.stop_gradient(input if input.element_size() >= 4 else input.astype("float32"))
    return result, (wide.square().mean(list(range(first, 0))) + eps).rsqrt().flatten()


@keywords(x="input", axis="dim", epsilon="eps")
def normalize(
    x: Tensor, p: float = 2, axis: int = 1, epsilon: float = 1e-12, out: Tensor | None = None, name: str | None = None
) -> Tensor:
    """Divide by the p-norm along `axis`, or by `epsilon` where that is larger."""
    result = x / _C.maximum(_C.vector_norm(x, p, axis, True), epsilon)
    return result if out is None else store(out, result)
