"""Choosing among boxes. None of these has a gradient."""

from __future__ import annotations

from collections.abc import Sequence

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan._errors import explained
from sampan._shapes import may_match


@explained
def nms(
    boxes: Tensor,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Tensor:
    """The indices, best first, of the boxes that no better one that stays overlaps by more than `iou_threshold`.

    Without `scores`, earlier boxes are better. With `category_idxs`, each of `categories` is treated apart, and boxes
    of other categories are dropped.
    """
    for values in (scores, category_idxs):
        if values is not None and not may_match(values.shape, boxes.shape[:1]):
            raise ValueError(f"nms: the boxes are {boxes.shape}, and their scores or categories {values.shape}")
    if top_k is not None and top_k < 0:
        raise ValueError(f"nms: top_k is {top_k}; it must not be negative")
    order = None if scores is None else sampan.argsort(scores, descending=True)
    if order is not None:
        boxes = boxes[order]
    if category_idxs is None:
        kept = _C.nms(boxes, iou_threshold)
    elif categories is None or len(categories) == 0:
        raise ValueError("nms: category_idxs needs categories, the list of its values")
    else:
        labels = category_idxs if order is None else category_idxs[order]
        groups = [sampan.nonzero(labels == label).flatten() for label in {int(label) for label in categories}]
        kept = sampan.concat([group[_C.nms(boxes[group], iou_threshold)] for group in groups]).sort()
    if top_k is not None:
        kept = kept[:top_k]
    return kept if order is None else order[kept]


@explained
def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Lower the scores [N, classes, M] of boxes [N, M, 4] by their overlaps with better ones, and keep the best.

    Returns rows of (class, score, box), the number of rows for each image, and each row's index among all the boxes.
    Those not asked for are None.
    """
    decay = (post_threshold, use_gaussian, gaussian_sigma)
    rows, index, counts = _C.matrix_nms(
        bboxes, scores, score_threshold, nms_top_k, keep_top_k, *decay, background_label, normalized
    )
    return rows, counts if return_rois_num else None, index if return_index else None


@explained
def generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Move the best anchors [H, W, A, 4] by `bbox_deltas` [N, 4 A, H, W], cut them to the image, and suppress overlaps.

    Returns the boxes, their scores and, if asked, how many each image has. One with none gets a box of zeros.
    """
    options = (pre_nms_top_n, post_nms_top_n, nms_thresh, min_size, eta, pixel_offset)
    boxes, probabilities, counts = _C.generate_proposals(scores, bbox_deltas, img_size, anchors, variances, *options)
    return boxes, probabilities, counts if return_rois_num else None


@explained
def distribute_fpn_proposals(
    fpn_rois: Tensor,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = False,
    rois_num: Tensor | None = None,
    name: str | None = None,
) -> tuple[list[Tensor], Tensor, list[Tensor] | None]:
    """Sort boxes into the levels of a feature pyramid: a square of side `refer_scale` goes to `refer_level`.

    Returns each level's boxes, the index that restores their order once they are joined and, with `rois_num`, how
    many boxes each image has in each level.
    """
    options = (min_level, max_level, refer_level, refer_scale, pixel_offset)
    *parts, restore = _C.distribute_fpn_proposals(fpn_rois, rois_num, *options)
    levels = len(parts) // 2
    return parts[:levels], restore, None if rois_num is None else parts[levels:]
