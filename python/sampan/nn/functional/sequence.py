"""Losses that align labels with frames, and the way back through a beam search."""

from __future__ import annotations

import math

from sampan import _C
from sampan._C import Tensor
from sampan._errors import explained
from sampan.nn.functional.loss import _reduce

__all__ = ["ctc_loss", "gather_tree", "rnnt_loss"]


@explained
def ctc_loss(
    log_probs: Tensor,
    labels: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Tensor:
    """Connectionist temporal classification, of logits or log-probabilities [time, batch, classes].

    A sample with too few frames for its labels has a loss of zero. The mean first divides each loss by its number of
    labels, and `norm_by_times` divides only the gradient by the number of frames.
    """
    loss = _C.ctc_loss(log_probs, labels, input_lengths, label_lengths, blank, norm_by_times)
    if zero_infinity:
        loss = _C.where(loss == math.inf, 0.0, loss)
    if reduction == "mean":
        loss = loss / label_lengths.flatten().clip(min=1).astype(loss.dtype)
    return _reduce("ctc_loss", loss, reduction)


@explained
def rnnt_loss(
    input: Tensor,
    label: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    fastemit_lambda: float = 0.001,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The RNN transducer's loss, of log-probabilities [batch, time, labels + 1, classes].

    The gradients of the labels' own probabilities are multiplied by `1 + fastemit_lambda`.
    """
    loss = _C.rnnt_loss(input, label, input_lengths, label_lengths, blank, fastemit_lambda)
    return _reduce("rnnt_loss", loss, reduction)


@explained
def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """The whole sequences that a beam search ends with, from each step's ids and beams, all [time, batch, beams]."""
    return _C.gather_tree(ids, parents)
