"""What the rows of the op table leave: long lists, ties, polygons, odd numbers, misuse and exported names."""

import json

import legacy_files
import numpy as np
import pytest
from oracle import needs_paddle
from portable_models import differences, on_real_paddle, run_predictor, save_sample

import detection_reference as reference
import sampan as paddle
from sampan import _C
from sampan.vision import ops


def tensors(*arrays):
    return [None if x is None else paddle.to_tensor(x) for x in arrays]


def floats(values):
    return paddle.to_tensor(values, "float32")


def ones(*shape):
    return paddle.ones(shape)


def assert_same(got, want):
    for y, expected in zip(got, want, strict=True):
        np.testing.assert_allclose(y.numpy(), expected, rtol=1e-5, atol=1e-6, strict=False)
        assert y.shape == list(np.shape(expected))


def tied_scene(seed, ragged):
    """More candidates than one round of the kernel takes, on few distinct scores, in crowded boxes."""
    rng = np.random.default_rng(seed)
    boxes = reference.random_boxes(rng, (700, 4, 4) if ragged else (2, 350, 4), extent=5, longest=12)
    scores = rng.integers(-8, 40, (700, 4) if ragged else (2, 4, 350)) / 32
    options = [[0.0, -1.0], [-1, 0, 90, 300], [-1, 0, 5, 45], [0.25, 0.625], [True, False], [1.0, 0.875], [-1, 2]]
    return (boxes, scores, np.int32([650, 50]) if ragged else None), [each[rng.integers(len(each))] for each in options]


@pytest.mark.parametrize("seed", range(12))
def test_multiclass_nms_settles_ties_and_limits_as_the_plain_loop_does(seed):
    arrays, options = tied_scene(seed, ragged=seed % 2)
    assert_same(_C.multiclass_nms(*tensors(*arrays), *options), reference.multiclass_nms(*arrays, *options))


@pytest.mark.parametrize("keep_top_k, gaussian", [(10, False), (400, True)])
def test_matrix_nms_stops_only_when_no_later_box_can_win(keep_top_k, gaussian):
    rng = np.random.default_rng(0)
    arrays = reference.random_boxes(rng, (1, 80, 4), extent=2), rng.uniform(0.8, 1, (1, 12, 80))
    options = (0, 0, -1, keep_top_k, gaussian, 2, -1, True)
    assert_same(ops.matrix_nms(*tensors(*arrays), *options, return_index=True), reference.matrix_nms(*arrays, *options))


SQUARE = [0, 0, 2, 0, 2, 2, 0, 2]


@pytest.mark.parametrize(
    "other, overlap",
    [
        ([1, 0, 2, 1, 1, 2, 0, 1], 1 / 2),
        ([1, 1, 1, 3, 3, 3, 3, 1], 1 / 7),
        ([0, 0, 2, 0, 0.5, 0.5, 0, 2], 1 / 4),
        ([2, 0, 0.5, 0.5, 0, 2, 0, 0], 1 / 4),
    ],
)
def test_polygons_overlap_by_their_true_areas(other, overlap):
    for scores in ([0.9, 0.8], [0.8, 0.9]):
        for threshold, count in ((overlap - 1e-3, 1), (overlap + 1e-3, 2)):
            found = _C.multiclass_nms(
                floats([[SQUARE, other]]), floats([[scores]]), None, 0, -1, -1, threshold, True, 1, -1
            )
            assert found[0].shape == [count, 10]


def test_boxes_without_area_suppress_each_other_only_in_multiclass_nms():
    boxes = floats([[1, 1, 1, 3], [1, 2, 1, 4], [0, 0, 9, 9], [8, 8, 1, 1]])
    assert ops.nms(boxes).tolist() == [0, 1, 2, 3]
    found = _C.multiclass_nms(boxes[None, :3], floats([[[0.9, 0.8, 0.7]]]), None, 0, -1, -1, 0.5, True, 1, -1)
    assert found[1].flatten().tolist() == [0, 2]


def test_the_later_of_tied_anchors_is_proposed_first():
    anchors = floats([[0, 0, 2, 2], [4, 4, 6, 6], [8, 8, 9, 9]])
    found = ops.generate_proposals(
        ones(1, 1, 1, 3), paddle.zeros([1, 4, 1, 3]), floats([[20, 20]]), anchors, ones(3, 4)
    )
    assert found[0].tolist() == anchors.tolist()[::-1]


def test_a_score_of_nan_is_never_chosen():
    scores = np.random.default_rng(0).random((1, 2, 900), "float32")
    scores[..., ::3] = np.nan
    boxes = floats(np.arange(900)[None, :, None] * 2 + [0, 0, 1, 1])
    greedy = _C.multiclass_nms(boxes, floats(scores), None, -1, -1, -1, 0.5, True, 1, -1)[1]
    decayed = ops.matrix_nms(boxes, floats(scores), -1, -1, -1, -1, background_label=-1, return_index=True)[2]
    assert (
        sorted(greedy.flatten().tolist())
        == sorted(decayed.flatten().tolist())
        == [i // 2 for i in range(1800) if i // 2 % 3]
    )


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf, 1e30, -1e30])
def test_odd_coordinates_leave_other_boxes_alone(odd):
    x = floats(np.random.default_rng(0).random((1, 4, 6, 6)))
    boxes = floats([[1, 1, 4, 5], [0, 0, odd, 3], [odd, odd, 2, 2], [odd] * 4])
    for pool in (ops.roi_align, ops.roi_pool, ops.psroi_pool):
        assert_same([pool(x, boxes, None, 2)[:1]], [pool(x, boxes[:1], None, 2).numpy()])
    assert ops.nms(boxes)[0] == 0
    assert sum(len(level) for level in ops.distribute_fpn_proposals(boxes, 2, 5, 4, 224)[0]) == 4
    assert not ops.deform_conv2d(x, paddle.full([1, 2, 6, 6], odd), paddle.ones([1, 4, 1, 1])).any()
    head = paddle.ones([1, 1, 2, 2]), paddle.zeros([1, 4, 2, 2]), floats([[6, 6]]), boxes, paddle.ones([4, 4])
    proposed = ops.generate_proposals(*head)[0].tolist()
    assert [1, 1, 4, 5] in proposed and np.isfinite(proposed).all()


def test_roi_align_on_huge_and_empty_boxes_and_many_channels():
    x, counts = np.random.default_rng(0).random((1, 150, 3, 4), "float32"), np.int32([3])
    boxes = np.float32([[-40, -33, 51, 29], [2, 2, 2, 2], [3, 3, 1, 1]])
    assert_same([ops.roi_align(*tensors(x, boxes, counts), (1, 2))], [reference.roi_align(x, boxes, counts, (1, 2))])


def test_a_fresh_deformable_layer_is_a_convolution_whose_offsets_learn():
    layer, x = ops.DeformConv2D(4, 6, 3, padding=1, groups=2), paddle.randn([2, 4, 5, 5])
    offset = paddle.zeros([2, 18, 5, 5])
    offset.stop_gradient = False
    y = layer(x, offset)
    assert_same([y], [paddle.nn.functional.conv2d(x, layer.weight, layer.bias, padding=1, groups=2).numpy()])
    y.sum().backward()
    assert offset.grad[:, :, 1:-1, 1:-1].all()


def test_pooling_layers_are_their_functions():
    inputs = paddle.randn([1, 4, 6, 6]), floats([[1, 1, 9, 7]]), paddle.to_tensor([1])
    for layer, pool in ((ops.RoIAlign, ops.roi_align), (ops.RoIPool, ops.roi_pool), (ops.PSRoIPool, ops.psroi_pool)):
        assert_same([layer(2, 0.5)(*inputs)], [pool(*inputs, 2, 0.5).numpy()])


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: ops.roi_align(ones(2, 1, 4, 4), ones(3, 4), paddle.to_tensor([1, 1]), 2), "roi_align.*add up to 2"),
        (lambda: ops.roi_pool(ones(2, 1, 4, 4), ones(3, 4), paddle.to_tensor([4, -1]), 2), "roi_pool.*have 4 boxes"),
        (lambda: ops.roi_align(ones(1, 1, 4, 4), ones(3, 4), paddle.to_tensor([1, 2]), 2), "for 2 images"),
        (lambda: ops.psroi_pool(ones(1, 6, 4, 4), ones(3, 4), None, 2), "psroi_pool.*multiple of the 4 bins"),
        (lambda: ops.distribute_fpn_proposals(ones(3, 4), 2, 5, 4, 9, True, paddle.to_tensor([-1])), "have -1 boxes"),
        (lambda: ops.distribute_fpn_proposals(ones(3, 4), 2, 10**9, 4, 224), "levels are 2 to"),
        (lambda: ops.matrix_nms(ones(1, 5, 4), ones(1, 5, 3), 0, 0, -1, -1), r"matrix_nms.*\[1, 5, 3\]"),
        (lambda: ops.nms(ones(3, 4), 0.5, ones(2)), "nms.*scores or categories"),
        (lambda: ops.nms(ones(3, 4), 0.5, ones(3), ones(3)), "needs categories"),
        (lambda: ops.yolo_box(ones(1, 7, 2, 2), ones(1, 2), [1, 2], 3, 0.1, 8), "needs 8 channels"),
        (lambda: ops.prior_box(ones(1, 1, 2, 2), ones(1, 1, 8, 8), [1, 2], [3]), "2 minimum sizes and 1"),
        (lambda: ops.box_coder(ones(3, 4), None, ones(2, 5, 4), "decode_center_size"), r"\[any, priors, 4\]"),
        (
            lambda: ops.generate_proposals(ones(1, 2, 3, 3), ones(1, 8, 3, 3), ones(1, 2), ones(9, 4), ones(9, 4)),
            "anchors",
        ),
        (lambda: ops.deform_conv2d(ones(1, 1, 4, 4), ones(1, 18, 4, 4), ones(1, 1, 3, 3)), r"be \[1, 18, 2, 2\]"),
    ],
)
def test_misuse_is_refused_with_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


class TwoStages(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.offsets, self.deform = paddle.nn.Conv2D(3, 18, 1), ops.DeformConv2D(3, 20, 3, padding=1)

    def forward(self, x, sizes):
        features = paddle.nn.functional.relu(self.deform(x, self.offsets(x)))
        anchors, variances = ops.prior_box(features, x, [3.0], aspect_ratios=[2.0])
        head = features[:, :2].sigmoid() + x[:, :2], features[:, 2:10], sizes, anchors * 9, variances
        boxes, _, counts = ops.generate_proposals(*head, post_nms_top_n=6, return_rois_num=True)
        levels, restore, tallies = ops.distribute_fpn_proposals(boxes, 2, 3, 3, 3, rois_num=counts)
        pooled = paddle.concat([ops.roi_align(features, *level, 2) for level in zip(levels, tallies)])
        return [boxes, counts, pooled[restore.flatten()], *ops.yolo_box(features, sizes, [2, 3, 4, 5], 5, 0.1, 1)]


def export_two_stages(prefix):
    paddle.seed(0)
    model, inputs = TwoStages(), [paddle.randn([2, 3, 7, 9]), floats([[7, 9], [6, 8]])]
    save_sample(prefix, inputs, model(*inputs))
    paddle.jit.save(model, prefix, [paddle.static.InputSpec([None, 3, None, None]), paddle.static.InputSpec([None, 2])])


def test_a_detector_exports_as_paddles_operations_and_runs_compiled(tmp_path):
    export_two_stages(tmp_path / "model")
    program = json.loads((tmp_path / "model.json").read_text())["program"]
    names = {operation["#"][2:] for operation in program["regions"][0]["blocks"][0]["ops"]}
    assert {"deformable_conv", "prior_box", "generate_proposals", "distribute_fpn_proposals", "roi_align"} <= names
    assert differences(tmp_path / "model", run_predictor) == []


def test_a_count_of_unknown_length_serves_as_one_size(tmp_path):
    """As `counts[i : i + 1]` does in the loops of R-CNN."""
    variables = {"x": legacy_files.Variable((1,)), "count": legacy_files.Variable((-1,), "int32")}
    expand = legacy_files.op("expand_v2", {"X": "x", "expand_shapes_tensor": ["count"]}, {"Out": "y"}, shape=[-1])
    (tmp_path / "m.pdmodel").write_bytes(legacy_files.program(variables, [expand], variables, ["y"]))
    assert paddle.jit.load(tmp_path / "m")(floats([7]), paddle.to_tensor([3], "int32")).tolist() == [7, 7, 7]


@needs_paddle
def test_paddle_agrees_on_ties_rotated_boxes_and_a_detector(tmp_path):
    export_two_stages(tmp_path / "detector")
    cases = [tied_scene(seed, ragged=seed % 2) for seed in range(12)]
    rng = np.random.default_rng(0)
    corners = (
        np.array([1, 1j, -1, -1j]) * (rng.uniform(1, 3, (1, 90, 4)) * np.exp(6j * rng.random((1, 90, 1))))
    ) + 9 * rng.random((1, 90, 2)).view(complex)
    cases.append(((corners.view(float), rng.random((1, 2, 90))), [0.1, -1, -1, 0.3, False, 1.0, -1]))
    for number, (arrays, options) in enumerate(cases):
        inputs = tensors(*(x for x in arrays if x is not None))

        def model(boxes, scores, counts=None, options=options):
            return _C.multiclass_nms(boxes, scores, counts, *options)

        save_sample(tmp_path / str(number), inputs, model(*inputs))
        paddle.jit.save(model, tmp_path / str(number), inputs)
    assert on_real_paddle("check", tmp_path) == {}
