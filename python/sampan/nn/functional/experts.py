"""Sorting tokens by their experts, and back."""

from __future__ import annotations

from collections.abc import Sequence

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan._errors import explained

__all__ = ["moe_permute", "moe_unpermute"]


def _rows_or_zeros(x: Tensor, rows: Tensor) -> Tensor:
    """Those rows of x, where -1 names one of zeros."""
    return _C.take(sampan.concat([x, sampan.zeros([1, *x.shape[1:]], x.dtype)]), rows, 0)


@explained
def moe_permute(
    hidden_states: Tensor,
    scale: Tensor | None,
    expert_routemap_topk: Tensor,
    expert_prob_topk: Tensor,
    num_experts: int,
    tokens_per_expert: Sequence[int],
    padding_alignment: int,
    do_gather: bool = True,
    using_ue8m0_scale: bool = False,
    return_expert_indices: bool = False,
    override_buffer_size: int = -1,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """Copies each token to the experts in its row of `expert_routemap_topk`, where -1 is none.

    Each expert's rows are padded with zeros to a multiple of `padding_alignment`. Returns the rows, each token's row at
    each expert or -1, the rows' probabilities, their rows of `scale` whatever its format, and perhaps their experts.
    """
    op = "moe_permute"
    if padding_alignment < 1:
        raise ValueError(f"{op}: padding_alignment is {padding_alignment}; it must be positive")
    _C.class_indices(expert_routemap_topk, num_experts, -1, op)
    chosen = expert_routemap_topk.unsqueeze(2) == sampan.arange(num_experts)
    routed = chosen.any(1)
    counts = routed.sum(0)
    room = counts if override_buffer_size >= 0 else sampan.to_tensor(tokens_per_expert, "int64")
    room = (room + (padding_alignment - 1)) // padding_alignment * padding_alignment
    total = int(room.sum()) if override_buffer_size < 0 else override_buffer_size
    if room.shape != counts.shape or (room < counts).any() or total < room.sum():
        raise ValueError(
            f"{op}: the experts get {counts.tolist()} tokens, but have room for {room.tolist()} of {total}"
        )
    rowmap = _C.where(routed, routed.astype("int64").cumsum(0) - 1 + room.cumsum(0) - room, -1)
    # For each row, its place in the rowmap.
    places = sampan.full([total], -1, "int64")
    places[rowmap[routed]] = routed.flatten().nonzero().flatten()
    tokens = places // num_experts
    probabilities = _C.where(chosen, expert_prob_topk.unsqueeze(2), 0.0).sum(1).flatten()
    results = (
        _rows_or_zeros(hidden_states, tokens if do_gather else tokens[:0]),
        rowmap.astype("int32"),
        _rows_or_zeros(probabilities, places),
        sampan.zeros([0], "float32") if scale is None else _rows_or_zeros(scale, tokens if do_gather else tokens[:0]),
        _C.where(places < 0, -1, places % num_experts).astype("int32"),
    )
    return results if return_expert_indices else results[:4]


@explained
def moe_unpermute(
    hidden_states_unzipped: Tensor,
    zipped_expertwise_rowmap: Tensor,
    expert_routemap_topk: Tensor,
    token_prob_unzipped: Tensor,
    total_zipped_tokens: int,
    num_experts: int,
    using_mix_precision: bool = True,
    using_weighted_combine: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Undoes `moe_permute`: the sum of each token's rows, perhaps weighted, and its probabilities.

    Narrow floats are added in float32 whatever `using_mix_precision` says.
    """
    if list(zipped_expertwise_rowmap.shape) != [total_zipped_tokens, num_experts]:
        raise ValueError(
            f"moe_unpermute: the rowmap is {list(zipped_expertwise_rowmap.shape)}, "
            f"but there are {total_zipped_tokens} tokens and {num_experts} experts"
        )
    experts = _C.class_indices(expert_routemap_topk, num_experts, -1, "moe_unpermute")
    rows = _C.where(expert_routemap_topk < 0, -1, _C.take_along_axis(zipped_expertwise_rowmap, experts, 1))
    probabilities = _rows_or_zeros(token_prob_unzipped.flatten(), rows)
    parts = _rows_or_zeros(hidden_states_unzipped, rows)
    if using_weighted_combine:
        parts = parts * probabilities.unsqueeze(2)
    return parts.sum(1).astype(hidden_states_unzipped.dtype), probabilities
