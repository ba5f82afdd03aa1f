"""The built-in layers pass their settings on to the functions that the op table checks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


def close(actual, expected):
    assert_allclose(np.asarray(actual), np.asarray(expected), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("layer", "function"),
    [
        (nn.CELU(0.5), lambda x: F.celu(x, alpha=0.5)),
        (nn.GELU(True), lambda x: F.gelu(x, approximate=True)),
        (nn.Hardtanh(-0.5, 0.2), lambda x: x.clip(-0.5, 0.2)),
        (nn.PReLU(4, 0.3), lambda x: F.leaky_relu(x, 0.3)),
        (nn.Softmax2D(), lambda x: F.softmax(x, axis=1)),
        (nn.Softplus(2, 1), lambda x: F.softplus(x, beta=2, threshold=1)),
        (nn.Dropout(0.25, mode="downscale_in_infer").eval(), lambda x: x * 0.75),
        (nn.Flatten(), lambda x: x.reshape([2, -1])),
        (nn.ZeroPad2D([1, 2, 0, 3]), lambda x: np.pad(x, [(0, 0), (0, 0), (0, 3), (1, 2)])),
        (nn.Upsample(scale_factor=2), lambda x: x.numpy().repeat(2, 2).repeat(2, 3)),
        (nn.UpsamplingBilinear2D([7, 9]), lambda x: F.interpolate(x, [7, 9], mode="bilinear", align_corners=True)),
        (nn.MaxPool2D(2, ceil_mode=True), lambda x: F.max_pool2d(x, 2, ceil_mode=True)),
        (nn.AvgPool2D(3, 2, 1, exclusive=False), lambda x: F.avg_pool2d(x, 3, 2, 1, exclusive=False)),
        (nn.AdaptiveAvgPool2D(1), lambda x: x.mean([2, 3], keepdim=True)),
        (nn.LayerNorm([5, 6]), lambda x: standardized(x.numpy(), (2, 3))),
        (nn.InstanceNorm2D(4), lambda x: standardized(x.numpy(), (2, 3))),
        (nn.GroupNorm(1, 4), lambda x: standardized(x.numpy(), (1, 2, 3))),
        (nn.SyncBatchNorm(6, data_format="NHWC"), lambda x: standardized(x.numpy(), (0, 1, 2))),
        (nn.BatchNorm(4, act="relu"), lambda x: standardized(x.numpy(), (0, 2, 3)).clip(0)),
        (nn.BatchNorm(4, is_test=True), lambda x: x),
    ],
    ids=lambda value: type(value).__name__,
)
def test_layer_matches(layer, function):
    x = paddle.randn([2, 4, 5, 6])
    close(layer(x), function(x))


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize(("mode", "numpy_mode"), [("reflect", "reflect"), ("replicate", "edge"), ("circular", "wrap")])
def test_convolution_padding_modes(mode, numpy_mode):
    conv, x = nn.Conv2D(2, 3, 3, padding=[1, 2], padding_mode=mode), paddle.randn([1, 2, 4, 5])
    padded = np.pad(x.numpy(), [(0, 0), (0, 0), (1, 1), (2, 2)], numpy_mode)
    close(conv(x), F.conv2d(paddle.to_tensor(padded), conv.weight, conv.bias))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_transposed_convolution_undoes_the_shape(rank):
    x = paddle.randn([1, 4] + [6] * rank)
    down = getattr(nn, f"Conv{rank}D")(4, 6, 3, 2, 1, groups=2)
    up = getattr(nn, f"Conv{rank}DTranspose")(6, 4, 3, 2, 1, 1, groups=2)
    assert up(down(x)).shape == x.shape
    assert up(down(x), output_size=[5] * rank).shape == [1, 4] + [5] * rank


def test_batch_norm_tracks_statistics_for_evaluation():
    norm, x = nn.BatchNorm1D(3, momentum=0.25), paddle.randn([16, 3]) + 2
    norm(x)
    mean, variance = 0.75 * x.numpy().mean(0), 0.25 + 0.75 * x.numpy().var(0)
    close(norm.eval()(x), (x.numpy() - mean) / np.sqrt(variance + 1e-5))


def test_conversion_to_sync_batch_norm_keeps_parameters_and_mode():
    net = nn.Sequential(nn.Conv2D(1, 2, 1), nn.BatchNorm2D(2)).eval()
    before = [id(parameter) for parameter in net.parameters()]
    net = nn.SyncBatchNorm.convert_sync_batchnorm(net)
    assert type(net[1]) is nn.SyncBatchNorm
    assert not net[1].training
    assert [id(parameter) for parameter in net.parameters()] == before


def test_embedding_padding_row_is_zero_and_untrained():
    embedding = nn.Embedding(3, 2, padding_idx=-1)
    embedding(paddle.to_tensor([0, 2, 0])).sum().backward()
    assert_array_equal(embedding.weight[2], [0, 0])
    assert_array_equal(embedding.weight.grad, [[2, 2], [0, 0], [0, 0]])


@pytest.mark.parametrize("need_weights", [False, True])
def test_attention_against_numpy(need_weights):
    attention = nn.MultiHeadAttention(8, 2, kdim=3, vdim=5, need_weights=need_weights)
    inputs = paddle.randn([2, 4, 8]), paddle.randn([2, 3, 3]), paddle.randn([2, 3, 5])
    projections = attention.q_proj, attention.k_proj, attention.v_proj
    q, k, v = (project(x).numpy().reshape(2, -1, 2, 4) for project, x in zip(projections, inputs))
    weights = softmax(np.einsum("bqhd,bkhd->bhqk", q, k) / 2 + [0, -np.inf, 0], -1)
    expected = np.einsum("bhqk,bkhd->bqhd", weights, v).reshape(2, 4, 8) @ attention.out_proj.weight.numpy()
    result = attention(*inputs, paddle.to_tensor([[1, 0, 1]] * 4))
    close(result[0] if need_weights else result, expected)
    if need_weights:
        close(result[1], weights)


def test_attention_takes_an_empty_batch():
    assert nn.MultiHeadAttention(4, 2)(paddle.ones([0, 3, 4])).shape == [0, 3, 4]


@pytest.mark.parametrize("normalize_before", [False, True])
def test_decoding_with_caches_equals_one_masked_pass(normalize_before):
    model = nn.Transformer(8, 2, 1, 2, 6, normalize_before=normalize_before).eval()
    source, target = paddle.randn([2, 3, 8]), paddle.randn([2, 4, 8])
    whole = model(source, target, tgt_mask=model.generate_square_subsequent_mask(4))
    memory = model.encoder(source)
    cache = model.decoder.gen_cache(memory)
    for position in range(4):
        output, cache = model.decoder(target[:, position : position + 1], memory, cache=cache)
        close(output[:, 0], whole[:, position])


def test_loss_layers_pass_their_settings():
    x, y, weight = paddle.randn([3, 4]), paddle.rand([3, 4]), paddle.rand([4])
    labels = paddle.to_tensor([0, 1, 3])
    close(nn.MSELoss("sum")(x, y), ((x - y) ** 2).sum())
    close(nn.BCEWithLogitsLoss(weight, "none")(x, y), nn.BCELoss(weight, "none")(F.sigmoid(x), y))
    close(nn.CrossEntropyLoss(weight, 1)(x, labels), nn.NLLLoss(weight, 1)(F.log_softmax(x), labels))


def test_losses_stay_finite_at_the_extremes():
    probability = paddle.to_tensor([0.0, 1.0, 0.0, 1.0], stop_gradient=False)
    label = paddle.to_tensor([0.0, 1.0, 1.0, 0.0])
    loss = F.binary_cross_entropy(probability, label, reduction="none")
    loss.sum().backward()
    close(loss, [0, 0, 100, 100])
    assert probability.grad.numpy().tolist() == [1, -1, pytest.approx(-1e12), pytest.approx(1e12)]
    logits = paddle.to_tensor([-1e4, 1e4, -1e4, 1e4])
    close(F.binary_cross_entropy_with_logits(logits, label, reduction="none"), [0, 0, 1e4, 1e4])
    assert F.kl_div(paddle.to_tensor([-np.inf, 0.0]), paddle.to_tensor([0.0, 1.0])).item() == 0


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Linear(-1, 4), r"linear_\d+ cannot have a parameter of shape \[-1, 4\]"),
        (lambda: nn.Conv2D(3, 4, 3, groups=2), "groups"),
        (lambda: nn.Conv2D(3, 4, [3, 3, 3]), "kernel_size"),
        (lambda: nn.Conv1D(3, 4, 3, stride=0), "stride"),
        (lambda: nn.Conv2D(3, 4, 3, padding_mode="wrap"), "padding_mode"),
        (lambda: nn.Embedding(3, 4, padding_idx=3), "padding_idx"),
        (lambda: nn.GroupNorm(3, 4), "num_groups"),
        (lambda: nn.BatchNorm2D(3)(paddle.ones([2, 3])), "BatchNorm2D: the input has 2 axes"),
        (lambda: nn.MultiHeadAttention(5, 2), "num_heads"),
        (lambda: nn.L1Loss("max")(paddle.ones([1]), paddle.ones([1])), "reduction"),
        (lambda: nn.BCELoss()(paddle.full([1], 2.0), paddle.ones([1])), "sigmoid"),
        (lambda: nn.BCEWithLogitsLoss()(paddle.ones([3, 1]), paddle.ones([3])), "must agree"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
