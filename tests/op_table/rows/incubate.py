import numpy as np
from scipy.special import expit, softmax

import sampan.incubate.nn.functional as F
from op_table import Row, fixed, uniform
from op_table.rows.activation import gated
from sampan import incubate


def rms(x):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5)


def centred(x):
    return rms(x - x.mean(-1, keepdims=True))


def rotary(x):
    angles = np.arange(x.shape[1])[:, None, None] * np.array([1, 0.01])
    turned = (x[..., ::2] + 1j * x[..., 1::2]) * np.exp(1j * angles)
    return np.stack([turned.real, turned.imag], -1).reshape(x.shape)


def attention(x, qkv, out):
    q, k, v = np.einsum("bte,shde->sbhtd", x, qkv)
    return centred(x + (softmax(q @ k.swapaxes(2, 3) / 2**0.5, -1) @ v).swapaxes(1, 2).reshape(x.shape) @ out)


def swiglu(x):
    gate, value = np.split(x, 2, -1)
    return gated(gate, expit(gate)) * value


def small(*shape):
    return uniform(*shape, low=-0.5, high=0.5)


ROWS = [
    Row(
        "fused_linear",
        lambda x, w, b: F.fused_linear(x, w, b, True),
        lambda x, w, b: x @ w.T + b,
        [uniform(3, 4), uniform(5, 4), uniform(5)],
    ),
    Row(
        "fused_bias_act",
        lambda x, b: F.fused_bias_act(x, b, act_method="swiglu"),
        lambda x, b: swiglu(x + b),
        [uniform(3, 6), uniform(6)],
    ),
    Row(
        "fused_layer_norm",
        lambda x, r, w: F.fused_layer_norm(x, w, None, 1e-5, 2.0, residual=r)[:2],
        lambda x, r, w: (centred(x + 2 * r) * w, x + 2 * r),
        [uniform(3, 6), uniform(3, 6), uniform(6)],
    ),
    Row(
        "fused_rms_norm",
        lambda x, w, b: F.fused_rms_norm(x, w, b, 1e-5)[0],
        lambda x, w, b: rms(x) * w + b,
        [uniform(3, 6), uniform(6), uniform(6)],
    ),
    Row("fused_rotary", lambda x: F.fused_rotary_position_embedding(x)[0], rotary, [uniform(2, 3, 2, 4)]),
    Row(
        "fused_multi_head_attention",
        lambda x, qkv, out: F.fused_multi_head_attention(x, qkv, out, training=False),
        attention,
        [uniform(2, 3, 4), small(3, 2, 2, 4), small(4, 4)],
    ),
    Row(
        "fused_feedforward",
        lambda x, a, b: F.fused_feedforward(x, a, b, activation="swiglu", training=False),
        lambda x, a, b: centred(x + swiglu(x @ a) @ b),
        [uniform(2, 3, 4), small(4, 6), small(3, 4)],
    ),
    Row(
        "moe_combine",
        F.moe_combine,
        lambda x, weights, index: (x[index] * weights[..., None]).sum(1),
        [uniform(4, 5), uniform(3, 2), fixed([[0, 3], [1, 1], [2, 0]])],
    ),
    Row(
        "softmax_mask_fuse_upper_triangle",
        incubate.softmax_mask_fuse_upper_triangle,
        lambda x: softmax(np.where(np.tri(4), x, -np.inf), -1),
        [uniform(2, 2, 4, 4)],
    ),
]
