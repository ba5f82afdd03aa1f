"""The best path of tags under a linear-chain model."""

from __future__ import annotations

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan._errors import explained
from sampan.nn import Layer


@explained
def viterbi_decode(
    potentials: Tensor,
    transition_params: Tensor,
    lengths: Tensor,
    include_bos_eos_tag: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The score [N] and tags [N, longest length] of the best path through each of `potentials` [N, time, tags].

    With `include_bos_eos_tag`, the last row of the transitions also scores the start, and the one before it the end.
    """
    if potentials.ndim != 3 or transition_params.ndim != 2:
        raise ValueError(
            f"potentials are {potentials.shape} and transitions {transition_params.shape}; they need 3 and 2 axes"
        )
    if include_bos_eos_tag:
        start, stop = transition_params[-1], transition_params[-2]
    else:
        start = stop = sampan.zeros_like(transition_params[0])
    paths, scores = _C.viterbi(potentials, lengths, transition_params, start, stop)
    return scores, paths[:, : sampan.concat([lengths, sampan.zeros([1], lengths.dtype)]).max()]


class ViterbiDecoder(Layer):
    """Applies `viterbi_decode` with these transitions."""

    def __init__(self, transitions: Tensor, include_bos_eos_tag: bool = True, name: str | None = None) -> None:
        super().__init__()
        self.transitions, self.include_bos_eos_tag, self.name = transitions, include_bos_eos_tag, name

    def forward(self, potentials: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return viterbi_decode(potentials, self.transitions, lengths, self.include_bos_eos_tag)
