from functools import partial

import numpy as np

import detection_reference as reference
from op_table import FLOATS, WIDE_FLOATS, Row, distinct, fixed, integers, uniform
from op_table.row import Input
from sampan import _C
from sampan.vision import ops


def boxes(*shape, **sizes):
    return Input((*shape, 4), partial(reference.random_boxes, **sizes), differentiable=False)


def counts(*values):
    return fixed(np.array(values, "int32"))


def constant_row(name, function, expected, inputs, *options, dtypes=WIDE_FLOATS, **keywords):
    """For an op without gradients, whose options follow its tensors."""
    call, want = (lambda *tensors: function(*tensors, *options)), (lambda *arrays: expected(*arrays, *options))
    return Row(name, call, want, inputs, dtypes=dtypes, order=0, **keywords)


def dense(function):
    return lambda boxes, scores, *options: function(boxes, scores, None, *options)


def distribute(boxes, counts, *options):
    levels, restore, tallies = ops.distribute_fpn_proposals(boxes, *options, rois_num=counts)
    return [*levels, restore, *tallies]


def suppression_rows():
    scene, nothing = [boxes(2, 30), distinct(2, 4, 30)], [(2, 0, 4), (2, 4, 0)]
    multiclass = (dense(_C.multiclass_nms), dense(reference.multiclass_nms), scene)
    matrix = (partial(ops.matrix_nms, return_index=True), reference.matrix_nms, scene)
    ragged = (_C.multiclass_nms, reference.multiclass_nms, [boxes(20, 3), distinct(20, 3), counts(12, 0, 8)])
    head = [distinct(2, 3, 4, 5), uniform(2, 12, 4, 5), fixed([[9.0, 12], [11, 8]], follows_dtype=True), boxes(4, 5, 3)]
    proposals = (partial(ops.generate_proposals, return_rois_num=True), reference.generate_proposals)
    proposals += ([*head, uniform(4, 5, 3, 4, low=0.2, high=0.6)],)
    pyramid = (distribute, reference.distribute_fpn_proposals, [boxes(12), counts(5, 7)])
    return [
        constant_row("nms", ops.nms, reference.nms, [boxes(30)], empty=[(0, 4)]),
        constant_row("nms/scores", lambda x, s: ops.nms(x, 0.3, s), reference.nms, [boxes(30), distinct(30)]),
        constant_row(
            "nms/categories",
            lambda x, scores, labels: ops.nms(x, 0.3, scores, labels, [0, 1, 2], top_k=25),
            lambda *arrays: reference.nms(*arrays)[:25],
            [boxes(40), distinct(40), integers(40, high=3)],
        ),
        constant_row("multiclass_nms", *multiclass, -1, 12, 20, 0.25, True, 1, 0, empty=nothing),
        constant_row("multiclass_nms/adaptive", *multiclass, 0, -1, -1, 0.75, False, 0.5, -1),
        constant_row("multiclass_nms/none_found", *multiclass, 5, -1, -1, 0.5, True, 1, -1),
        constant_row("multiclass_nms/ragged", *ragged, 0, -1, 9, 0.25, True, 1, 1),
        constant_row("matrix_nms", *matrix, 0, 0.25, 12, 20, False, 2, 0, True, empty=nothing),
        constant_row("matrix_nms/gaussian", *matrix, 0, 0.25, -1, -1, True, 1.5, -1, False),
        constant_row("generate_proposals", *proposals, 40, 12, 0.5, 1.5, 1, False),
        constant_row("generate_proposals/pixel_offset", *proposals, 100, 100, 0.75, 0, 0.875, True),
        constant_row("generate_proposals/none_found", *proposals, 40, 12, 0.5, 50, 1, False),
        constant_row("distribute_fpn_proposals", *pyramid, 2, 6, 4, 4),
        constant_row("distribute_fpn_proposals/pixel_offset", *pyramid, 3, 4, 4, 4, True),
    ]


def box_rows():
    sizes, anchors, spread = fixed(np.int32([[40, 56], [33, 21]])), [3, 5, 8, 6], uniform(5, 4, low=0.25, high=1)
    maps, root = [uniform(1, 2, 3, 4), uniform(1, 3, 24, 40)], np.sqrt(2)
    oblong = [(8 * root, 8 / root), (8 / root, 8 * root)]
    rows = {
        "yolo_box": (
            lambda x, sizes: ops.yolo_box(x, sizes, anchors, 3, 0.25, 8),
            lambda x, sizes: reference.yolo_box(x, sizes, anchors, 3, 0.25, 8),
            [uniform(2, 16, 3, 4), sizes],
        ),
        "yolo_box/iou_aware": (
            lambda x, sizes: ops.yolo_box(x, sizes, anchors, 1, 0.25, 8, False, None, 1.25, True, 0.375),
            lambda x, sizes: reference.yolo_box(x, sizes, anchors, 1, 0.25, 8, False, 1.25, 0.375),
            [uniform(2, 14, 3, 4), sizes],
        ),
        "prior_box": (
            lambda x, image: ops.prior_box(x, image, [8], [18], [1, 2, 2], flip=True),
            partial(reference.prior_box, extents=[(8, 8), *oblong, (12, 12)]),
            maps,
        ),
        "prior_box/steps": (
            lambda x, image: ops.prior_box(x, image, 8, 18, 2, [0.1, 0.1, 0.2, 0.2], False, True, (7, 9), 0.25, True),
            partial(reference.prior_box, extents=[(8, 8), (12, 12), oblong[0]], step=(7, 9), offset=0.25, clip=True),
            maps,
        ),
        "box_coder/encode": (
            partial(ops.box_coder, box_normalized=False),
            lambda priors, variances, targets: reference.encode(priors, targets, 1) / variances,
            [boxes(5), spread, boxes(3)],
        ),
        "box_coder/decode": (
            lambda priors, deltas: ops.box_coder(priors, [0.25, 0.25, 0.5, 0.5], deltas, "decode_center_size"),
            lambda priors, deltas: reference.decode(priors, deltas * [0.25, 0.25, 0.5, 0.5]),
            [boxes(5), uniform(2, 5, 4)],
        ),
        "box_coder/decode_axis": (
            partial(ops.box_coder, code_type="decode_center_size", box_normalized=False, axis=1),
            lambda priors, variances, deltas: reference.decode(priors[:, None], deltas * variances[:, None], 1),
            [boxes(5), spread, uniform(5, 2, 4)],
        ),
    }
    return [constant_row(name, *row, dtypes=FLOATS) for name, row in rows.items()]


def pooling_row(name, channels, *options):
    function = name.split("/")[0]
    return Row(
        name,
        lambda *tensors: getattr(ops, function)(*tensors, *options),
        lambda *arrays: getattr(reference, function)(*arrays, *options),
        [distinct(3, channels, 7, 9), boxes(5), counts(2, 0, 3)],
    )


def deform_row(name, inputs, **options):
    return Row(
        name,
        lambda x, offset, weight, mask=None: ops.deform_conv2d(x, offset, weight, mask=mask, **options),
        partial(reference.deform_conv2d, **options),
        inputs,
        empty=[spec.shape if position == 2 else (0, *spec.shape[1:]) for position, spec in enumerate(inputs)],
    )


ROWS = [
    *suppression_rows(),
    *box_rows(),
    pooling_row("roi_align", 19, (2, 3)),
    pooling_row("roi_align/unaligned", 3, (3, 2), 0.5, 2, False),
    pooling_row("roi_pool", 3, (2, 4), 0.75),
    pooling_row("psroi_pool", 16, (2, 4), 0.5),
    deform_row("deform_conv2d", [uniform(2, 3, 4, 5), uniform(2, 18, 4, 5), uniform(4, 3, 3, 3)], padding=1),
    deform_row(
        "deform_conv2d/modulated",
        [uniform(2, 6, 5, 6), uniform(2, 36, 3, 2), uniform(4, 3, 2, 3), uniform(2, 18, 3, 2)],
        stride=(2, 1),
        padding=(1, 0),
        dilation=(1, 2),
        deformable_groups=3,
        groups=2,
    ),
]
