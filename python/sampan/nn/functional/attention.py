"""Scaled dot-product attention."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sampan import _C
from sampan._errors import explained
from sampan.framework.mode import by_phase

if TYPE_CHECKING:
    from sampan._typing import Tensor

__all__ = ["scaled_dot_product_attention"]


@explained
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: str | None = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """`softmax(scale * query @ key.T + attn_mask) @ value` for each head, on [batch, time, head, width].

    The batch axis may be left out. A boolean mask is true where a key is seen. With `enable_gqa`, consecutive heads of
    `query` may share a head of `key` and `value`. `backend` is only a hint.
    """
    unbatched = query.ndim == key.ndim == value.ndim == 3
    if unbatched:
        query, key, value = query.unsqueeze(0), key.unsqueeze(0), value.unsqueeze(0)
    if not enable_gqa and query.shape[2:3] != key.shape[2:3]:
        raise ValueError(
            f"attention: query is {list(query.shape)} and key is {list(key.shape)}; unequal heads need enable_gqa"
        )
    result = by_phase(
        lambda drops: _C.attention(query, key, value, attn_mask, is_causal, scale, dropout_p if drops else 0.0),
        training,
    )
    return result.squeeze(0) if unbatched else result
