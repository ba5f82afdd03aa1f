"""Legacy cases for the detection ops, with NumPy references."""

import numpy as np
from legacy_cases import SPARE, case, int32
from legacy_files import ragged

import detection_reference as reference

RNG = np.random.default_rng(0)
COUNTS, VARIANCES = int32(4, 3), [0.1, 0.1, 0.2, 0.2]
# Paddle 3 leaves the offsets off some results of these.
MORE_OFFSETS = {
    "matrix_nms",
    "generate_proposals_v2",
    "distribute_fpn_proposals",
    "roi_align",
    "roi_pool",
    "psroi_pool",
}


def single(x):
    return x.astype("float32") if x.dtype == "float64" else x


def noise(*shape):
    return RNG.standard_normal(shape, "float32")


def boxes(*shape):
    return single(reference.random_boxes(RNG, (*shape, 4)))


def counted(x, counts=COUNTS):
    return ragged(single(x), [np.cumsum([0, *counts]).tolist()])


def slots(names, values):
    return dict(zip(names.split(), map(single, values), strict=True))


def suppression_cases():
    limits = {"score_threshold": 0.0, "nms_top_k": 9, "keep_top_k": 11, "background_label": 0, "normalized": False}
    greedy, options = {**limits, "nms_threshold": 0.4, "nms_eta": 1.0}, (0, 9, 11, 0.4, False, 1, 0)
    dense = {"BBoxes": boxes(2, 20), "Scores": noise(2, 3, 20)}
    rows, index, counts = reference.multiclass_nms(*dense.values(), None, *options)
    case("multiclass_nms", dense, counted(rows, counts), **greedy)
    case("multiclass_nms", dense, counted(np.float32([[-1]]), [1]), **greedy | {"score_threshold": 9.0})
    case("multiclass_nms2", dense, {"Out": counted(rows, counts), "Index": counted(index, counts)}, **greedy)

    each = {"BBoxes": boxes(7, 3), "Scores": noise(7, 3)}
    rows, index, counts = reference.multiclass_nms(*each.values(), COUNTS, *options)
    case("multiclass_nms", {slot: counted(x) for slot, x in each.items()}, counted(rows, counts), **greedy)
    case("multiclass_nms3", each | {"RoisNum": COUNTS}, slots("Out Index NmsRoisNum", (rows, index, counts)), **greedy)

    rows, counts, index = reference.matrix_nms(*dense.values(), 0, 0.2, 9, 11, True, 2, 0, False)
    decay = {"post_threshold": 0.2, "use_gaussian": True, "gaussian_sigma": 2.0}
    found = {"Out": counted(rows, counts), "Index": counted(index, counts), "RoisNum": counts}
    case("matrix_nms", dense, found, **limits, **decay)
    listed = boxes(20)
    case("nms", {"Boxes": listed}, {"KeepBoxesIdxs": reference.nms(listed, threshold=0.2)}, iou_threshold=0.2)


def proposal_cases():
    head = [noise(2, 3, 2, 4), noise(2, 12, 2, 4) / 3, np.float32([[9, 12, 2], [11, 8, 0.5]]), boxes(2, 4, 3)]
    head.append(np.ones_like(head[-1]))
    options = {"pre_nms_topN": 20, "post_nms_topN": 9, "nms_thresh": 0.5, "min_size": 3.0, "eta": 1.0}
    rois, scores, counts = reference.generate_proposals(*head, *options.values(), 1)
    found = {"RpnRois": counted(rois, counts), "RpnRoiProbs": counted(scores, counts)}
    case("generate_proposals", slots("Scores BboxDeltas ImInfo Anchors Variances", head), found, **options)
    head[2] = head[2][:, :2]
    rois, scores, counts = reference.generate_proposals(*head, *options.values(), 0)
    found = {"RpnRois": counted(rois, counts), "RpnRoiProbs": counted(scores, counts), "RpnRoisNum": counts}
    inputs = slots("Scores BboxDeltas ImShape Anchors Variances", head)
    case("generate_proposals_v2", inputs, found, **options, pixel_offset=False)

    rois, scores = boxes(7), noise(7, 1)
    pyramid = {"min_level": 2, "max_level": 3, "refer_level": 3, "refer_scale": 5, "pixel_offset": True}
    *levels, restore, low, high = reference.distribute_fpn_proposals(rois, COUNTS, *pyramid.values())
    found = {"MultiFpnRois": list(map(counted, levels, (low, high))), "RestoreIndex": counted(restore)}
    case("distribute_fpn_proposals", {"FpnRois": counted(rois)}, found, **pyramid)

    images = np.array([0, 0, 1, 0, 1, 1, 1])
    best = sorted(reference.ranked(scores[:, 0], limit=5), key=lambda i: images[i])
    by_level = [[counted(x[:3], [2, 1]), counted(x[3:], [1, 3])] for x in (rois, scores)]
    inputs = dict(zip(("MultiLevelRois", "MultiLevelScores"), by_level))
    case("collect_fpn_proposals", inputs, {"FpnRois": counted(rois[best], np.bincount(images[best]))}, post_nms_topN=5)


def box_cases():
    rois, priors, deltas = boxes(7), boxes(5), noise(7, 2, 4)
    overlaps = np.array([[reference.overlap(a, b) for b in priors] for a in rois])
    case("iou_similarity", {"X": counted(rois), "Y": priors}, counted(overlaps), box_normalized=True)
    inputs = {"Input": counted(rois), "ImInfo": np.float32([[9, 13, 2], [4, 3, 0.5]])}
    case("box_clip", inputs, {"Output": counted(rois.clip(0, np.repeat([[6, 4] * 2, [5, 7] * 2], COUNTS, 0)))})
    decoded = {"OutputBox": single(reference.decode(rois[:, None], deltas * VARIANCES))}
    coding = {"code_type": "decode_center_size", "box_normalized": True, "axis": 1, "variance": VARIANCES}
    case("box_coder", {"PriorBox": rois, "TargetBox": deltas}, decoded, **coding)

    maps = {"Input": noise(1, 2, 3, 4), "Image": noise(1, 3, 24, 32)}
    grid = {"variances": VARIANCES, "clip": True, "step_w": 0.0, "step_h": 0.0, "offset": 0.5}
    found = slots("Boxes Variances", reference.prior_box(*maps.values(), [(6, 6), (12, 3), (12, 12)], clip=True))
    shapes = {"min_sizes": [6.0], "max_sizes": [24.0], "aspect_ratios": [4.0], "flip": False}
    case("prior_box", maps, found, **grid, **shapes, min_max_aspect_ratios_order=False)

    # At density 2, a cell of 8 pixels has centres 2 to each side of its own.
    centred, variances = reference.prior_box(*maps.values(), [(12, 3)] * 4)
    moved = (centred + np.tile([[-2, -2], [2, -2], [-2, 2], [2, 2]], 2) / [32, 24, 32, 24]).clip(0, 1)
    found = slots("Boxes Variances", (moved.reshape(-1, 4), variances.reshape(-1, 4)))
    case(
        "density_prior_box",
        maps,
        found,
        **grid,
        fixed_sizes=[6.0],
        fixed_ratios=[4.0],
        densities=[2],
        flatten_to_2d=True,
    )

    # A cell of 8 by 8 at ratio 2 rounds to 6 by 12, and anchors name their last pixels.
    anchors, variances = reference.prior_box(*maps.values(), [(11, 23), (23, 47)], offset=7 / 16)
    found = slots("Anchors Variances", (anchors * [32, 24, 32, 24], variances))
    shapes = {"anchor_sizes": [16.0, 32.0], "aspect_ratios": [2.0], "stride": [8.0, 8.0]}
    case("anchor_generator", {"Input": maps["Input"]}, found, **shapes, variances=VARIANCES, offset=0.5)

    head = {"X": noise(1, 14, 3, 3), "ImgSize": np.int32([[20, 30]])}
    options = {"anchors": [2, 3, 5, 4], "class_num": 2, "conf_thresh": 0.3, "downsample_ratio": 8, "clip_bbox": True}
    found = slots("Boxes Scores", reference.yolo_box(*head.values(), *options.values()))
    case("yolo_box", head, found, **options, scale_x_y=1.0, iou_aware=False, iou_aware_factor=0.5)


def region_cases():
    x, rois, bins = noise(2, 16, 5, 6), boxes(7), {"pooled_height": 2, "pooled_width": 4, "spatial_scale": 0.5}
    by_counts, by_offsets = {"X": x, "ROIs": rois, "RoisNum": COUNTS}, {"X": x, "ROIs": counted(rois)}
    arguments = (x, rois, COUNTS, (2, 4), 0.5)
    case("roi_align", by_counts, single(reference.roi_align(*arguments)), **bins, sampling_ratio=0, aligned=True)
    pooled = counted(reference.roi_align(*arguments, 2, False))
    case("roi_align", by_offsets, pooled, **bins, sampling_ratio=2, aligned=False)
    pooled = counted(reference.roi_pool(*arguments))
    case("roi_pool", by_offsets, {"Out": pooled, "Argmax": SPARE}, **bins)
    case("psroi_pool", by_offsets, counted(reference.psroi_pool(*arguments)), **bins, output_channels=2)

    inputs = {"Input": x, "Offset": noise(2, 8, 4, 5), "Filter": noise(3, 16, 2, 2), "Mask": noise(2, 4, 4, 5)}
    window = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 1, "deformable_groups": 1}
    for name, given in (("deformable_conv", inputs), ("deformable_conv_v1", dict(list(inputs.items())[:3]))):
        case(name, given, {"Output": single(reference.deform_conv2d(*given.values()))}, **window, im2col_step=1)


suppression_cases()
proposal_cases()
box_cases()
region_cases()
