"""The loss of a YOLOv3 head."""

from __future__ import annotations

from collections.abc import Sequence

import sampan
from sampan._C import Tensor
from sampan._errors import explained
from sampan._shapes import may_match
from sampan.nn.functional import binary_cross_entropy_with_logits, one_hot, sigmoid


def _entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, targets, reduction="none")


def _overlap(centers: Sequence[Tensor], sizes: Sequence[Tensor], boxes: Tensor) -> Tensor:
    """Intersection over union [N, boxes, cells], of cells given as x and y [N, 1, cells], and boxes [N, boxes, 4]."""
    shared: Tensor | float = 1.0
    for axis, (center, size) in enumerate(zip(centers, sizes)):
        middle, length = boxes[..., axis, None], boxes[..., axis + 2, None]
        end = sampan.minimum(center + size / 2, middle + length / 2)
        shared = shared * (end - sampan.maximum(center - size / 2, middle - length / 2)).clip(0)
    return shared / (sizes[0] * sizes[1] + boxes[..., 2:3] * boxes[..., 3:] - shared)


def _is_near_a_box(heads: Tensor, anchors: Tensor, boxes: Tensor, real: Tensor, limit: float, reach: float) -> Tensor:
    """Whether each prediction of heads [N, anchors, values, H, W] overlaps a real box by more than `limit`."""
    height, width = heads.shape[3:]
    columns, rows = (sampan.arange(length, dtype=heads.dtype) for length in (width, height))
    offsets, sizes = (sigmoid(heads[:, :, :2]) - 0.5) * reach + 0.5, heads[:, :, 2:4].exp() * anchors[..., None, None]
    centers = (offsets[:, :, 0] + columns) / width, (offsets[:, :, 1] + rows[:, None]) / height
    flat = [part.flatten(1).unsqueeze(1) for part in (*centers, *sizes.unbind(2))]
    return ((_overlap(flat[:2], flat[2:], boxes) > limit) & real.unsqueeze(2)).any(1)


@explained
def yolo_loss(
    x: Tensor,
    gt_box: Tensor,
    gt_label: Tensor,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Tensor | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Tensor:
    """The loss of each image, for a head x [N, len(anchor_mask) * (5 + class_num), H, W].

    `gt_box` [N, B, 4] holds centres and sizes as shares of the image; a box without area is padding. A box is learnt by
    the anchor of most like shape, if `anchor_mask` lists that, with the weight `gt_score`. Other predictions are pushed
    toward no object, unless they overlap a box by more than `ignore_thresh`.
    """
    if not anchors or len(anchors) % 2 or not anchor_mask or not all(0 <= k < len(anchors) // 2 for k in anchor_mask):
        raise ValueError(f"anchors {anchors} must be pairs, and anchor_mask {anchor_mask} must number some of them")
    count, values = len(anchor_mask), 5 + class_num
    if x.ndim != 4 or class_num < 1 or x.shape[1] != count * values:
        raise ValueError(f"x is {x.shape}; it must be [N, {count} * (5 + {class_num}), H, W]")
    batch, _, height, width = x.shape
    scores = sampan.ones_like(gt_label, x.dtype) if gt_score is None else gt_score.detach().astype(x.dtype)
    labelled = gt_label.ndim == 2 and may_match(scores.shape, gt_label.shape)
    if not labelled or not may_match(gt_box.shape, [*gt_label.shape, 4]) or not may_match(gt_box.shape[:1], [batch]):
        shapes = f"{gt_box.shape}, {gt_label.shape} and {scores.shape}"
        raise ValueError(f"gt_box, gt_label and gt_score are {shapes}; they must be [{batch}, B, 4] and [{batch}, B]")

    grid = sampan.to_tensor([width, height], x.dtype)
    shapes_of_anchors = sampan.to_tensor(anchors, x.dtype).reshape([-1, 2]) / (grid * downsample_ratio)
    real = (gt_box[..., 2:] >= 1e-6).all(-1)
    boxes = sampan.where(real.unsqueeze(2), gt_box.detach().astype(x.dtype), sampan.full([], 0.5, x.dtype))
    centers, sizes = boxes[..., :2], boxes[..., 2:]
    best = _overlap(centers.split(2, 2), shapes_of_anchors.unbind(1), boxes).argmax(2)
    slots = [list(anchor_mask).index(k) if k in anchor_mask else -1 for k in range(len(anchors) // 2)]
    slot = sampan.to_tensor(slots)[best]
    matched = real & (slot >= 0)
    cell = sampan.minimum((centers * grid).floor().clip(0), grid - 1)
    column, row = cell.astype("int64").unbind(2)

    heads = x.reshape([batch, count, values, height, width])
    chosen = heads.transpose([0, 1, 3, 4, 2])[sampan.arange(batch).unsqueeze(1), slot.clip(0), row, column]
    place = (
        _entropy(chosen[..., :2], centers * grid - cell)
        + (chosen[..., 2:4] - (sizes / shapes_of_anchors[best]).log()).abs()
    )
    doubt = min(1 / class_num, 1 / 40) if use_label_smooth else 0.0
    classes = one_hot(gt_label * matched.astype(gt_label.dtype), class_num).astype(x.dtype) * (1 - 2 * doubt) + doubt
    each_box = (place.sum(2) * (2 - sizes.prod(2)) + _entropy(chosen[..., 5:], classes).sum(2)) * scores

    # A cell's weight is its last box's score, -1 to be left alone, or 0 for background. Cell 0 takes the unmatched.
    near = _is_near_a_box(heads.detach(), shapes_of_anchors[list(anchor_mask)], boxes, real, ignore_thresh, scale_x_y)
    weights = sampan.concat([sampan.zeros([batch, 1], x.dtype), -near.astype(x.dtype)], 1)
    positions = ((slot * height + row) * width + column + 1) * matched.astype("int64")
    weights = weights.put_along_axis(positions, scores, 1, broadcast=False)[:, 1:]
    is_object = weights > 1e-5
    each_cell = _entropy(heads[:, :, 4].flatten(1), is_object.astype(x.dtype))
    each_cell = each_cell * sampan.where(is_object, weights, (weights > -0.5).astype(x.dtype))
    return sampan.where(matched, each_box, sampan.zeros_like(each_box)).sum(1) + each_cell.sum(1)
