"""Making boxes from feature maps and offsets. None of these has a gradient."""

from __future__ import annotations

from collections.abc import Sequence

import sampan
from sampan import _C
from sampan._C import Tensor
from sampan._errors import explained

Numbers = float | Sequence[float]

_CODE_TYPES = ("encode_center_size", "decode_center_size")


@explained
def yolo_box(
    x: Tensor,
    img_size: Tensor,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Decode a YOLO head into boxes [N, M, 4] and scores [N, M, class_num], for images of `img_size` (height, width).

    `anchors` lists widths and heights in turn. For each, x has 5 + class_num channels; with `iou_aware`, one more
    channel for each anchor comes before them all. Where the confidence is below `conf_thresh` both results are zeros.
    """
    options = (conf_thresh, downsample_ratio, clip_bbox, scale_x_y, iou_aware, iou_aware_factor)
    return tuple(_C.yolo_box(x, img_size, anchors, class_num, *options))


@explained
def prior_box(
    input: Tensor,
    image: Tensor,
    min_sizes: Numbers,
    max_sizes: Numbers | None = None,
    aspect_ratios: Numbers = (1.0,),
    variance: Numbers = (0.1, 0.1, 0.2, 0.2),
    flip: bool = False,
    clip: bool = False,
    steps: Numbers = (0.0, 0.0),
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """SSD's default boxes for the cells of `input`, [H, W, priors, 4] in units of the image's size, and variances.

    Each minimum size gives a square, a box for each aspect ratio (and with `flip` its inverse), and a square between it
    and its maximum size. Maximum sizes that start with 0 mean none.
    """
    largest = [] if max_sizes is None else [max_sizes] if isinstance(max_sizes, (int, float)) else list(max_sizes)
    if largest and largest[0] <= 0:
        largest = []
    options = (aspect_ratios, variance, flip, clip, steps, offset, min_max_aspect_ratios_order)
    return tuple(_C.prior_box(input, image, min_sizes, largest, *options))


@explained
def box_coder(
    prior_box: Tensor,
    prior_box_var: Tensor | Sequence[float] | None,
    target_box: Tensor,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    name: str | None = None,
) -> Tensor:
    """Encode boxes [N, 4] as offsets [N, M, 4] from priors [M, 4], or decode such offsets.

    In decoding, `axis=1` pairs the priors with the offsets' first axis instead of their second.
    """
    if code_type not in _CODE_TYPES:
        raise ValueError(f"box_coder: code_type is {code_type!r}; expected one of {_CODE_TYPES}")
    if isinstance(prior_box_var, (list, tuple)):
        prior_box_var = sampan.to_tensor(prior_box_var, prior_box.dtype)
    return _C.box_coder(prior_box, prior_box_var, target_box, code_type == _CODE_TYPES[1], box_normalized, axis)
