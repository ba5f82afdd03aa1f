"""The fused norms, attention and transformer layers against NumPy."""

import numpy as np
import pytest
from scipy.special import erf, expit, softmax

import sampan as paddle
from sampan import incubate
from sampan.incubate.nn import functional as F

T = paddle.to_tensor


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def close(actual, expected):
    np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-6, atol=1e-6)


def norm(x, weight=1, bias=0, rms=False):
    x = x if rms else x - x.mean(-1, keepdims=True)
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * weight + bias


def gelu(x):
    return x * (1 + erf(x / 2**0.5)) / 2


def attend(q, k, v, mask=0):
    """On [..., time, head, width]."""
    k, v = (np.repeat(x, q.shape[-2] // x.shape[-2], -2) for x in (k, v))
    weights = softmax(np.einsum("...qhd,...khd->...hqk", q, k) / q.shape[-1] ** 0.5 + mask, -1)
    return np.einsum("...hqk,...khd->...qhd", weights, v)


def causal(length):
    return np.triu(np.full((length, length), -np.inf), 1)


def angles(length, width):
    return np.arange(length)[:, None] * 1e4 ** (-np.arange(0, width, 2) / width)


def widen(table, adjacent):
    return np.repeat(table, 2, -1) if adjacent else np.tile(table, 2)


def rope(x, adjacent):
    parts = (
        (np.s_[..., ::2], np.s_[..., 1::2])
        if adjacent
        else (np.s_[..., : x.shape[-1] // 2], np.s_[..., x.shape[-1] // 2 :])
    )
    turned, result = (x[parts[0]] + 1j * x[parts[1]]) * np.exp(1j * angles(x.shape[-3], x.shape[-1]))[:, None], x.copy()
    result[parts[0]], result[parts[1]] = turned.real, turned.imag
    return result


def randomized(layer):
    layer.astype("float64").eval()
    for index, parameter in enumerate(layer.parameters()):
        parameter.set_value(np.random.default_rng(index).normal(size=parameter.shape) / 2)
    return layer


def test_products_and_activations():
    x, w, b = normal(2, 3, 4), normal(4, 6), normal(6)
    y = x @ w + b
    close(F.fused_linear(T(x), T(w.T), T(b), transpose_weight=True), y)
    close(F.fused_linear_activation(T(x[0].T), T(w), T(b), trans_x=True, activation="relu"), y[0].clip(0))
    close(
        F.fused_bias_act(T(x @ w), T(b), act_method="geglu", shift=T(b[:3]), smooth=T(b[3:])),
        (gelu(y[..., :3]) * y[..., 3:] + b[:3]) * b[3:],
    )
    close(F.swiglu(T(y)), y[..., :3] * expit(y[..., :3]) * y[..., 3:])
    close(incubate.nn.FusedDropoutAdd(0.25, "downscale_in_infer").eval()(T(x), T(x)), 1.75 * x)
    layer = randomized(incubate.nn.FusedLinear(4, 6))
    close(layer(T(x)), x @ layer.weight.numpy() + layer.bias.numpy())


@pytest.mark.parametrize(("rounding", "expected"), [(0, [0, 2, 2, -2, 4]), (1, [1, 2, 3, -3, 4])])
def test_quantised_inputs_and_results(rounding, expected):
    x, scales = T([[1, 3, 5, -5, 99]], "int32"), paddle.full([5], 0.5)
    result = F.fused_bias_act(x, None, scales, None, None, "none", "fp32", 0.25, rounding, 4, -4)
    assert (result.dtype, result.tolist()) == (paddle.int8, [expected])


def test_norms():
    x, r, w, b = normal(2, 3, 4), normal(3, 2, 4).reshape(2, 3, 4), normal(4), normal(1, 4)[0]
    total = x + b + 2 * r
    results = F.fused_layer_norm(T(x), T(w), T(b), 1e-5, 2.0, 2, T(b), T(r))
    results += F.fused_rms_norm(T(x), T(w), T(b), 1e-5, 2, T(b), T(2 * r))
    results += F.fast_ln(T(x), T(w), T(b)) + F.fused_rms_norm_ext(T(x), T(w))
    expected = [
        norm(total, w, b),
        total,
        total.mean(-1).ravel(),
        (total.var(-1).ravel() + 1e-5) ** -0.5,
        norm(total, w, b, True),
        total,
    ]
    expected += [
        norm(x, w, b),
        x.mean(-1),
        (x.var(-1) + 1e-5) ** -0.5,
        norm(x, w, 0, True),
        ((x**2).mean(-1) + 1e-5) ** -0.5,
    ]
    for pair in zip(results, expected, strict=True):
        close(*pair)
    close(F.fused_layer_norm(T(x), None, None, 1e-5, 2.0, 2, T(b), T(r))[0], total)
    layer = randomized(incubate.nn.FusedBiasDropoutResidualLayerNorm(4))
    bias, scale, shift = (p.numpy() for p in layer.parameters())
    close(layer(T(x), T(r)), norm(x + bias + r, scale, shift))
    assert F.fused_layer_norm(T(x).astype("float16"), T(w, "float32"), None, 1e-5, 1.0, 2)[0].dtype is paddle.float16


@pytest.mark.parametrize("adjacent", [True, False])
def test_rotary_embedding(adjacent):
    x, table = normal(2, 5, 3, 6), widen(angles(5, 6), adjacent)
    expected, sin, cos = rope(x, adjacent), T(np.sin(table)), T(np.cos(table))
    q, k, v = F.fused_rotary_position_embedding(T(x), T(x[:, :, :1]), use_neox_rotary_style=adjacent)
    close(q, expected), close(k, expected[:, :, :1])
    assert v is None
    close(
        F.fused_rotary_position_embedding(T(x[:, 3:]), None, None, sin, cos, T([[3, 4]] * 2), adjacent)[0],
        expected[:, 3:],
    )
    close(
        F.fused_rotary_position_embedding(T(x.swapaxes(0, 1)), None, None, sin, cos, None, adjacent, True)[0],
        expected.swapaxes(0, 1),
    )


@pytest.mark.parametrize("before", [True, False])
def test_an_encoder_layer_and_its_cache(before):
    layer = randomized(incubate.nn.FusedTransformerEncoderLayer(6, 2, 8, activation="gelu", normalize_before=before))
    wqkv, bqkv, wo, bo, g1, s1, w1, b1, w2, b2, g2, s2 = (p.numpy() for p in layer.parameters())
    x = normal(2, 4, 6)
    qkv = np.einsum("bte,shde->sbthd", norm(x, g1, s1) if before else x, wqkv) + bqkv[:, None, None]
    y = x + attend(*qkv, causal(4)).reshape(x.shape) @ wo + bo
    y = y if before else norm(y, g1, s1)
    y = y + gelu((norm(y, g2, s2) if before else y) @ w1 + b1) @ w2 + b2
    y = y if before else norm(y, g2, s2)
    close(layer(T(x), T(causal(4) == 0)), y)
    last, cache = layer(T(x[:, 3:]), cache=T(qkv[1:, :, :3].swapaxes(2, 3)))
    close(last, y[:, 3:]), close(cache, qkv[1:].swapaxes(2, 3))
    last.square().sum().backward()
    assert all(p.grad is not None for p in layer.parameters())


def test_attention_weights_in_either_layout():
    x, w, out = T(normal(2, 4, 6)), normal(3, 2, 3, 6), T(normal(6, 6))
    flat = F.fused_multi_head_attention(
        x, T(w.reshape(18, 6).T), out, training=False, num_heads=2, transpose_qkv_wb=True
    )
    close(flat, F.fused_multi_head_attention(x, T(w), out, training=False).numpy())
    with pytest.raises(NotImplementedError, match="ring_id"):
        F.fused_multi_head_attention(x, T(w), out, ring_id=0)


def test_a_stack_decodes_as_it_reads_a_prompt():
    options = {"num_layers": 2, "norm_type": "rmsnorm", "gqa_group_size": 1, "use_neox_rotary_style": True}
    stack = randomized(incubate.nn.FusedMultiTransformer(8, 2, 5, activation="swiglu", **options))
    y = x = normal(2, 4, 8)
    parameters = [p.numpy() for p in stack.parameters()]
    for g1, wqkv, wo, g2, w1, w2 in parameters[:6], parameters[6:]:
        q, k, v = np.split(np.einsum("bte,hde->bthd", norm(y, g1, rms=True), wqkv), [2, 3], 2)
        y = y + attend(rope(q, False), rope(k, False), v, causal(4)).reshape(x.shape) @ wo
        gate, value = np.split(norm(y, g2, rms=True) @ w1, 2, -1)
        y = y + (gate * expit(gate) * value) @ w2
    table = widen(angles(4, 4), False)
    tables = T(np.stack([np.cos(table), np.sin(table)])[:, None, None])
    caches = [paddle.zeros([2, 2, 1, 6, 4], "float64") for _ in range(2)]
    close(stack(T(x[:, :3]), T(causal(3)), caches, None, tables, 1)[0], y[:, :3])
    close(stack(T(x[:, 3:]), None, caches, None, tables[:, :, :, 3:], 1, time_step=T([3]))[0], y[:, 3:])
    close(stack(T(x[:, 3:]), None, None, [c[:, :, :, :3] for c in caches], tables[:, :, :, 3:], 1), y[:, 3:])
    y[1, 2:] = 0
    close(stack(T(x), T(causal(4)), None, None, tables, 1, seq_lens=T([4, 2])), y)


@pytest.mark.parametrize("is_causal", [True, False])
def test_attention_of_unequal_lengths(is_causal):
    (q, k, v), mask, lengths = normal(3, 3, 4, 2, 5), normal(3, 1, 4, 4), [4, 2, 0]
    expected = np.zeros_like(q)
    for row, n in enumerate(lengths[:2]):
        expected[row, :n] = attend(
            q[row, :n], k[row, :n], v[row, :n], mask[row, :, :n, :n] + (causal(n) if is_causal else 0)
        )
    inputs = [T(x.swapaxes(1, 2)) for x in (q, k, v)]
    result = F.variable_length_memory_efficient_attention(*inputs, T(lengths), T(lengths), T(mask), causal=is_causal)
    close(result, expected.swapaxes(1, 2))


def test_masked_attention_decodes_step_by_step():
    qkv, cache, table = normal(3, 2, 3, 2, 4), paddle.zeros([2, 2, 2, 5, 4], "float64"), widen(angles(3, 4), True)
    expected = attend(rope(qkv[0], True), rope(qkv[1], True), qkv[2], causal(3))
    for step in range(3):
        where = {"src_mask": T(np.zeros((2, 1, 1, 2)))} if step == 1 else {"sequence_lengths": T([[step]] * 2)}
        tables = T(np.stack([[np.cos(table[step])] * 2, [np.sin(table[step])] * 2]))
        x = T(qkv[:, :, step].swapaxes(0, 1).reshape(2, -1))
        result = F.masked_multihead_attention(x, cache, rotary_tensor=tables, rotary_emb_dims=1, **where)[0]
        close(result, expected[:, step].reshape(2, -1))
    with pytest.raises(ValueError, match=r"cannot be at \[5, 0\]"):
        F.masked_multihead_attention(x, cache, sequence_lengths=T([5, 0]))


def test_block_attention_mixes_prompts_and_decoding():
    qkv, blocks = normal(2, 4, 4, 6), T([[3, 0], [1, 2]], "int32")
    q, k, v = np.split(qkv, [2, 3], 2)
    expected = attend(rope(q, True), rope(k, True), v, causal(4)).reshape(2, 4, -1)
    caches = [paddle.zeros([4, 1, 2, 6], "float64") for _ in range(2)]
    tables = T(np.stack([np.cos(angles(4, 6)), np.sin(angles(4, 6))])[:, None, :, None])

    def run(tokens, *lengths):
        arguments = T(tokens.reshape(len(tokens), -1)), *caches, *map(T, lengths), None, None, None, None, blocks
        return F.block_multihead_attention(*arguments, rope_emb=tables, block_size=2)[0]

    close(run(qkv[0, :3], [3, 0], [0, 0], [3, 0]), expected[0, :3])
    close(
        run(np.concatenate([qkv[0, 3:], qkv[1]]), [0, 4], [3, 0], [1, 4]),
        np.concatenate([expected[0, 3:], expected[1]]),
    )
    assert [x.tolist() for x in F.blha_get_max_len(T([0, 4]), T([3, 0]), paddle.ones([2]))] == [[4], [3]]


def test_masked_softmaxes_and_the_identity_loss():
    x, mask = normal(2, 2, 3, 3), normal(2, 1, 3, 3)
    close(incubate.softmax_mask_fuse(T(x), T(mask)), softmax(x + mask, -1))
    close(incubate.softmax_mask_fuse_upper_triangle(T(x)), softmax(x + causal(3), -1))
    for reduction, expected in ("sum", x.sum()), (1, x.mean()), ("none", x):
        close(incubate.identity_loss(T(x), reduction), expected)
