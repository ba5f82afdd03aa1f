"""Normalised weights, the flash-attention family, experts, and other layers that the op table cannot reach."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import sampan as paddle
import sampan.nn.functional as F
from sampan import nn

close = np.testing.assert_allclose


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(5)


def ints(values):
    return paddle.to_tensor(values, "int32")


@pytest.mark.parametrize("dim, shape", [(0, [4]), (1, [3]), (-2, [3]), (2, [2]), (None, [])])
def test_weight_norm_keeps_the_function_and_can_be_removed(dim, shape):
    layer, x = nn.Conv1D(3, 4, 2, bias_attr=False), paddle.randn([2, 3, 5])
    before = layer(x).numpy()
    nn.utils.weight_norm(layer, dim=dim)
    assert list(layer.state_dict()) == ["weight_v", "weight_g"] and layer.weight_g.shape == shape
    layer.weight_v.set_value(layer.weight_v * 7)
    layer.weight_g.set_value(layer.weight_g * 2)
    close(layer(x).numpy(), before * 2, 1e-4, 1e-5)
    nn.utils.remove_weight_norm(layer)
    assert list(layer.state_dict()) == ["weight"]
    close(layer(x).numpy(), before * 2, 1e-4, 1e-5)


def test_spectral_norm_converges_in_training_and_rests_outside():
    layer, x = nn.utils.spectral_norm(nn.Linear(3, 5), n_power_iterations=30), paddle.randn([2, 3])
    (layer(x).sum() + layer(x).sum()).backward()
    close(np.linalg.norm(layer.weight.numpy(), 2), 1, 1e-3)
    assert abs((layer.weight_orig.grad * layer.weight_orig).sum()) < 1e-4
    layer.weight_u.set_value(paddle.ones([5]))
    layer.eval()(x)
    assert (layer.weight_u == 1).all()
    close(
        np.linalg.norm(
            nn.SpectralNorm([2, 3, 4], 1, 40)(paddle.rand([2, 3, 4])).numpy().swapaxes(0, 1).reshape(3, 8), 2
        ),
        1,
        1e-3,
    )


@pytest.mark.parametrize("normalise", [nn.utils.weight_norm, nn.utils.spectral_norm])
def test_a_normalised_layer_is_exported_and_stays_whole(normalise, tmp_path):
    model, x = nn.Sequential(normalise(nn.Linear(3, 2))).eval(), paddle.randn([4, 3])
    paddle.jit.save(model, tmp_path / "model", [x])
    assert model[0].weight.numpy().shape == (3, 2)
    close(paddle.jit.load(tmp_path / "model")(x).numpy(), model(x).numpy(), 1e-4, 1e-6)


def test_parameters_pass_through_a_vector():
    source, target = nn.Linear(2, 3), nn.Linear(2, 3)
    nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(source.parameters()), target.parameters())
    assert (source.weight == target.weight).all()
    with pytest.raises(ValueError, match="have 9 values"):
        nn.utils.vector_to_parameters(paddle.zeros([8]), target.parameters())


def attended(query, key, value, seen, change=lambda scores: scores):
    """On [time, head, width], with the logsumexp of the scores. A query that sees nothing gives zeros."""
    key, value = (np.repeat(x.numpy(), query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = np.where(seen, change(np.einsum("qhw,khw->hqk", query.numpy(), key) / 2), -1e30)
    return np.einsum("hqk,khw->qhw", softmax(scores, -1) * seen, value), logsumexp(scores, -1)


ROWS, COLUMNS = np.arange(6)[:, None], np.arange(6)


@pytest.mark.parametrize(
    "bounds, options, seen",
    [
        (None, {"window_size": (2, 1)}, (ROWS - COLUMNS <= 2) & (COLUMNS - ROWS <= 1)),
        ([2, 4], {"causal": True}, (ROWS >= COLUMNS) & ((ROWS < 2) | (ROWS >= 4))),
        ([COLUMNS + 2, COLUMNS - 1], {}, abs(ROWS - COLUMNS) <= 1),
        ([COLUMNS + 1, COLUMNS + 2, 0, 1], {}, (ROWS != COLUMNS + 1) & (ROWS != 0)),
    ],
)
def test_flashmask_hides_runs_of_rows(bounds, options, seen):
    query, key, value = (paddle.randn([1, 6, heads, 4]) for heads in (4, 2, 2))
    if bounds is not None:
        bounds = ints(np.stack([edge + COLUMNS * 0 for edge in bounds], 1)).expand([1, 2, 6, -1])
    result = F.flashmask_attention(query, key, value, bounds, **options)
    close(result[0].numpy(), attended(query[0], key[0], value[0], seen)[0], 1e-4, 1e-5)


def test_sequences_of_unequal_lengths_are_aligned_at_their_ends():
    query, key, value = (paddle.randn([rows, heads, 4]) for rows, heads in [(4, 2), (6, 1), (6, 1)])
    result, totals = F.flash_attention_v3_varlen(
        query, key, value, ints([0, 1, 4]), ints([0, 2, 6]), 3, 4, causal=True, window_size=(1, -1), softcap=0.5
    )
    seen = np.isin(np.array([[1], [3], [4], [5]]) - COLUMNS, [0, 1])
    expected = attended(query, key, value, seen, lambda scores: np.tanh(scores * 2) / 2)
    close(result.numpy(), expected[0], 1e-4, 1e-5)
    close(totals.numpy(), expected[1], 1e-4, 1e-5)


def test_packed_and_padded_sequences():
    qkv, offsets = paddle.randn([6, 4, 2, 4]), ints([0, 2, 5])
    result, _ = F.flash_attn_varlen_qkvpacked(qkv, offsets, offsets, 3, 3, 0.5)
    seen = (ROWS // 3 == COLUMNS // 3) & (ROWS != 2) & (COLUMNS != 2)
    close(result.numpy(), attended(qkv[:, :2].flatten(1, 2), qkv[:, 2], qkv[:, 3], seen)[0], 1e-4, 1e-5)
    close(F.flash_attn_qkvpacked(qkv[None, 3:])[0][0].numpy(), result[3:].numpy(), 1e-4, 1e-5)
    with pytest.raises(ValueError, match="do not fit in 6 rows"):
        F.flash_attn_varlen_qkvpacked(qkv, ints([0, 7]), ints([0, 7]), 7, 7, 0.5)


def test_sparse_attention_follows_its_pattern_and_masks():
    x, visible = paddle.randn([3, 1, 4]), paddle.to_tensor([[1.0, 0.0, 1.0]])
    by_head = x.transpose([1, 0, 2])[None]
    result = F.sparse_attention(by_head, by_head, by_head, ints([[[0, 2, 2, 5]]]), ints([[[0, 1, 0, 1, 2]]]), visible)
    close(result[0, 0].numpy(), attended(x, x, x, np.array([[1, 0, 0], [0, 0, 0], [1, 0, 1]]) > 0)[0][:, 0], 1e-4, 1e-5)


def test_tokens_go_to_their_experts_and_back():
    tokens, routes = paddle.randn([3, 2]), ints([[2, 0], [1, -1], [-1, 1]])
    chances = paddle.to_tensor([[0.25, 0.75], [1, 0], [0, 1]])
    rows, rowmap, weights, _, experts = F.moe_permute(
        tokens, None, routes, chances, 3, [1, 2, 1], 2, return_expert_indices=True
    )
    assert (rowmap.tolist(), experts.tolist()) == ([[0, -1, 4], [-1, 2, -1], [-1, 3, -1]], [0, -1, 1, 1, 2, -1])
    close(rows.numpy(), tokens.numpy()[[0, 0, 1, 2, 0, 0]] * (experts.numpy() >= 0)[:, None])
    back, found = F.moe_unpermute(rows, rowmap, routes, weights, 3, 3, using_weighted_combine=True)
    close(back.numpy(), tokens.numpy(), 1e-6)
    assert (found == chances).all()
    with pytest.raises(ValueError, match=r"get \[1, 2, 1\] tokens"):
        F.moe_permute(tokens, None, routes, chances, 3, [1, 1, 1], 1)


def test_alpha_dropout_keeps_the_moments_and_may_take_whole_channels():
    y = nn.AlphaDropout(0.3)(paddle.randn([20000]))
    assert abs(y.mean()) < 0.03 and abs(y.std() - 1) < 0.03
    planes = nn.FeatureAlphaDropout()(paddle.ones([4, 8, 5])).numpy()
    assert len(np.unique(planes)) == 2 and (planes == planes[..., :1]).all()


def test_hard_gumbel_draws_follow_the_logits_and_have_a_gradient():
    logits = paddle.to_tensor(np.log([0.1, 0.2, 0.7]), "float32", stop_gradient=False)
    draws = F.gumbel_softmax(logits.unsqueeze(1).expand([3, 4000]), 0.5, hard=True, axis=0)
    assert set(draws.flatten().tolist()) == {0, 1}
    close(draws.mean(1).numpy(), [0.1, 0.2, 0.7], atol=0.03)
    assert paddle.grad(draws[2].sum(), logits)[0].sign().tolist() == [-1, -1, 1]


def test_sampled_class_centres_start_with_those_in_use():
    places, centres = F.class_center_sample(paddle.to_tensor([11, 5, 1, 11]), 12, 9)
    assert places.tolist() == [2, 1, 0, 2] and centres[:3].tolist() == [1, 5, 11] and len(set(centres.tolist())) == 9


def test_an_adaptive_softmax_trains_its_tails_and_predicts_its_likeliest():
    layer, x, labels = (
        nn.AdaptiveLogSoftmaxWithLoss(8, 7, [2, 4], div_value=2),
        paddle.randn([40, 8]),
        paddle.arange(40) % 7,
    )
    logs = layer.log_prob(x).numpy()
    close(np.exp(logs).sum(1), 1, 1e-5)
    assert layer.predict(x).tolist() == logs.argmax(1).tolist()
    chosen, loss = layer(x, labels)
    close(chosen.numpy(), logs[np.arange(40), labels.numpy()], 1e-4)
    loss.backward()
    assert [p.grad is not None for p in layer.parameters()] == [True] * 5


def test_norm_pooling_is_finite_at_zeros_and_at_large_values():
    x = paddle.to_tensor([[[0, 0, 3e30, 4e30]]], stop_gradient=False)
    y = nn.LPPool1D(2, 2)(x)
    close(y.numpy(), [[[0, 5e30]]], 1e-6)
    close(paddle.grad(y.sum(), x)[0].numpy(), [[[0, 0, 0.6, 0.8]]], 1e-6)


def test_fractional_maxima_are_where_the_mask_says_and_unpool_to_there():
    x = paddle.rand([2, 3, 7, 9, 5])
    y, mask = nn.FractionalMaxPool3D([3, 4, None], return_mask=True)(x)
    assert (x.flatten(2).take_along_axis(mask.flatten(2), 2) == y.flatten(2)).all()
    assert (y.max([2, 3, 4]) == x.max([2, 3, 4])).all()
    restored = nn.MaxUnPool3D(2)(*F.max_pool3d(x, 2, return_mask=True), output_size=x.shape)
    assert ((restored == x) | (restored == 0)).all() and (restored != 0).sum() == 6 * 3 * 4 * 2


@pytest.mark.parametrize("kind, mode", [("Reflection", "reflect"), ("Replication", "edge"), ("Circular", "wrap")])
def test_padding_layers(kind, mode):
    x = paddle.rand([1, 2, 3, 4])
    padded = getattr(nn, f"{kind}Pad2D")([1, 2, 0, 1])(input=x)
    close(padded.numpy(), np.pad(x.numpy(), [(0, 0), (0, 0), (0, 1), (1, 2)], mode))


def test_pytorchs_spellings():
    layer = nn.Fold(output_size=3, kernel_size=2)
    layer.stride = 1
    assert layer(nn.Unfold(2)(paddle.ones([1, 1, 3, 3])))[0, 0, 1].tolist() == [2, 4, 2]
    assert nn.init.eye_(paddle.empty([2, 3])).tolist() == [[1, 0, 0], [0, 1, 0]]
    assert len(nn.LayerList(modules=[layer]).append(module=layer)) == 2
    assert nn.SmoothL1Loss()(paddle.ones([1]), target=paddle.zeros([1])) == 0.5
    state = nn.Linear(1, 1).state_dict(prefix="head.")
    assert list(state) == ["head.weight", "head.bias"] and state["head.bias"].stop_gradient
