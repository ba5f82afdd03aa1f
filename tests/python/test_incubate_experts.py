"""Routing to experts, float8 blocks and the hand-called gradients."""

import numpy as np
import pytest

import sampan as paddle
from sampan.incubate.nn import functional as F

T = paddle.to_tensor
RNG = np.random.default_rng(0)
X, GATES = RNG.normal(size=(7, 3)), RNG.random((7, 4))
CHOSEN = (-GATES).argsort(1)[:, :2]
QUEUES = [[(token, c) for c in range(2) for token in range(7) if CHOSEN[token, c] == expert] for expert in range(4)]


def floats(x):
    return x.astype("float32").numpy()


@pytest.mark.parametrize("pad", [True, False])
def test_dispatch_then_combine_keeps_what_fits(pad):
    x, gates = T(X, stop_gradient=False), T(GATES, stop_gradient=False)
    table, weights, rows, totals, chosen = F.moe_gate_dispatch(x, gates, None, 2, 3, pad)
    kept = np.zeros_like(GATES)
    for expert, queue in enumerate(QUEUES):
        tokens, start = [token for token, _ in queue[:3]], expert * 3 if pad else sum(map(len, QUEUES[:expert]))
        kept[tokens, expert] = 1
        np.testing.assert_array_equal(table[start : start + len(tokens)], X[tokens])
    assert (chosen.tolist(), totals.tolist()) == (CHOSEN.tolist(), np.cumsum(list(map(len, QUEUES))).tolist())
    result = F.moe_combine(table, weights, rows.T)
    np.testing.assert_allclose(result.numpy(), X * (kept * GATES).sum(1, keepdims=True))
    result.sum().backward()
    np.testing.assert_allclose(gates.grad, kept * X.sum(1, keepdims=True))
    np.testing.assert_allclose(x.grad[:, 0], (kept * GATES).sum(1))


def test_the_variants_of_dispatch():
    table = F.moe_gate_dispatch(T(X), T(GATES), None, 2, 3, True)[0].numpy()
    permuted = F.moe_gate_dispatch_permute(T(X), T(GATES), None, 2, 3, 2)[0]
    np.testing.assert_array_equal(permuted[1, 0], table[3:6])
    values, scales = F.moe_gate_dispatch_and_quant(T(X), T(GATES), None, 2, 3, True, True)[:2]
    np.testing.assert_allclose(floats(values) * floats(scales), table, rtol=2**-4)
    _, weights, _, _, chosen = F.moe_gate_dispatch(T(X), T(GATES), T([0.0, 0, 9, 0]), 1, 7, True)
    assert (chosen.tolist(), weights.tolist()) == ([[2]] * 7, GATES[:, 2:3].tolist())


@pytest.mark.parametrize("pad", [True, False])
@pytest.mark.parametrize("reverse", [True, False])
def test_dispatch_to_a_range_of_experts(pad, reverse):
    results = F.moe_gate_dispatch_partial_nosoftmaxtopk(
        T(X), paddle.ones([7, 2]), T(CHOSEN), 2, 3, 4, pad, 1, 3, reverse
    )
    table, weights, rows, sources, wanted, counts = (result.numpy() for result in results)
    kept = [sorted(token for token, _ in (queue[-3:] if reverse else queue[:3])) for queue in QUEUES[1:3]]
    assert sources.tolist() == [token for tokens in kept for token in tokens + [7] * (3 - len(tokens)) * pad]
    assert (wanted.tolist(), counts.tolist()) == (list(map(len, QUEUES)), [0, *map(len, kept), 0])
    np.testing.assert_array_equal(table[rows.T][weights == 1], X[weights.nonzero()[0]])
    assert weights.sum() == counts.sum()


def test_the_bookkeeping_of_experts():
    assert F.int_bincount(T([[1, 2], [2, 9]]), 1, 4, "int32").tolist() == [1, 2, 0]
    assert F.expand_modality_expert_id(T([[0, 1], [1, 0]]), 2, 2, 1, True).tolist() == [[2, 7], [3, 6]]
    ranks, experts = F.build_src_rank_and_local_expert_id(T([1, 0, 2, 1]), [1, 0, 2, 1], 2)
    assert (ranks.tolist(), experts.tolist()) == ([0, 1, 1, 1], [0, 0, 0, 1])
    counts = np.bincount(CHOSEN.ravel(), minlength=4)
    loss, tokens, load = F.cal_aux_loss(T(GATES), T(counts), None, None, 4, True, 2, 1e-6)
    assert [loss.item(), tokens.item(), *load.tolist()] == pytest.approx(
        [2 * GATES.mean(0) @ counts / 7, 7, *counts / 7]
    )


@pytest.mark.parametrize("height", [1, 128])
@pytest.mark.parametrize("power", [True, False])
def test_each_block_fills_the_range_of_float8(height, power):
    x = RNG.normal(size=(130, 200)).astype("float32")
    x[:, 128:] = 0
    results = F.fp8_quant_blockwise(T(x), 0.0, True, False, False, power, quant_method=f"{height}x128")
    for matrix, values, scales in (x, *results[:2]), (x.T, *results[2:]):
        spread = np.kron(floats(scales), np.ones((height, 128)))[: len(matrix), : matrix.shape[1]]
        np.testing.assert_allclose(floats(values) * spread, matrix, rtol=2**-4, atol=1e-4)
    gain = 448 / np.abs(x[:height, :128]).max()
    assert results[1][0].tolist() == pytest.approx([1 / (2 ** np.floor(np.log2(gain)) if power else gain), 1])


def test_float8_products_and_packed_scales():
    a, b = (T(RNG.integers(-8, 9, shape).astype("float32")) for shape in ((3, 256), (130, 256)))
    packed = F.fp8_quant_blockwise(a, output_scale_transpose=False, using_ue8m0_scale=True)
    assert packed[1].shape == [3, 1] and F.fused_act_dequant(*packed).tolist() == a.tolist()
    operands = (
        *F.fp8_quant_blockwise(a),
        *F.fp8_quant_blockwise(b, output_scale_transpose=False, quant_method="128x128"),
    )
    out = paddle.ones([3, 130])
    F.fp8_gemm_blockwise(*operands, "float32", out, accumulate=True, is_b_1d_scaled=False)
    assert out.tolist() == (a @ b.T + 1).tolist()
    with pytest.raises(ValueError, match=r"has \[130, 2\] blocks"):
        F.fp8_gemm_blockwise(*operands, "float32")


def test_quantising_with_a_change_of_layout():
    x = T(RNG.integers(-8, 9, (256, 4)).astype("float32"))
    values, scales = F.fused_transpose_split_quant(x, None, [128, 0, 128], True)
    assert values[1].shape == [4, 0] and (floats(values[2]) * floats(scales[2]).T).tolist() == x[128:].T.tolist()
    grid = x.reshape([2, 2, 64, 4])
    values, scales = F.fused_transpose_wlch_split_quant(grid, [128, 128], True)
    assert (floats(values[1]) * floats(scales[1]).T).tolist() == grid[:, 1].reshape([128, 4]).T.tolist()
    values, scales = F.fused_stack_transpose_quant([x[:128], x[128:]])
    assert (floats(values) * scales.item())[4:].tolist() == x[128:].T.tolist()
    values, scales = F.fused_weighted_swiglu_act_quant(x / 8, paddle.full([256], 0.5))
    np.testing.assert_allclose(floats(values) * floats(scales), F.swiglu(x / 8) / 2, rtol=2**-4)


def test_the_gradients_are_those_of_autograd():
    x, probs, seed = T(GATES, stop_gradient=False), T(X[:, :1], stop_gradient=False), T(X[:, 1:])
    result = F.swiglu(x) * probs
    for pair in zip(F.fused_swiglu_weighted_bwd(x, seed, probs), [*paddle.grad(result, [x, probs], seed), result]):
        np.testing.assert_allclose(*(part.numpy() for part in pair))
    labels = T([[0], [3], [-100], [1], [1], [2], [0]])
    (expected,) = paddle.grad(paddle.nn.functional.cross_entropy(x, labels, reduction="none"), x, probs)
    found = F.cross_entropy_with_softmax_bwd_w_downcast(labels, paddle.nn.functional.softmax(x), probs)
    np.testing.assert_allclose(floats(found), expected, rtol=2**-8)
    table = paddle.ones([3, 2])
    F.embedding_grad_add_to_(T([[2, 0, 2]]), table, paddle.ones([1, 3, 2], "bfloat16"))
    assert table[:, 0].tolist() == [2, 1, 3]
