"""Operations of object detectors. A box is (left, top, right, bottom)."""

from sampan.vision.ops.blocks import ConvNormActivation
from sampan.vision.ops.boxes import box_coder, prior_box, yolo_box
from sampan.vision.ops.deform import DeformConv2D, deform_conv2d
from sampan.vision.ops.files import decode_jpeg, read_file
from sampan.vision.ops.loss import yolo_loss
from sampan.vision.ops.roi import PSRoIPool, RoIAlign, RoIPool, psroi_pool, roi_align, roi_pool
from sampan.vision.ops.suppression import distribute_fpn_proposals, generate_proposals, matrix_nms, nms

__all__ = [
    "DeformConv2D",
    "PSRoIPool",
    "RoIAlign",
    "RoIPool",
    "box_coder",
    "decode_jpeg",
    "deform_conv2d",
    "distribute_fpn_proposals",
    "generate_proposals",
    "matrix_nms",
    "nms",
    "prior_box",
    "psroi_pool",
    "read_file",
    "roi_align",
    "roi_pool",
    "yolo_box",
    "yolo_loss",
]
