from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import log_softmax, softmax

import sampan.nn.functional as F
from op_table import Row, distinct, fixed, uniform
from sampan.nn.functional.flash_attention import flash_attention, flash_attn_unpadded


def row(name, reference, inputs, *arguments, captures=True, **options):
    def call(*tensors):
        return getattr(F, name.split("/")[0])(*tensors, *arguments, **options)

    return Row(name, call, reference, inputs, tolerance=4, captures=captures)


def unfolded(x):
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 1)]), (2, 3), (2, 3))[:, :, ::2, :, :, ::2]
    return windows.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), x.shape[1] * 4, -1)


def folded(x):
    image, patches = np.zeros((len(x), 2, 3, 4)), x.reshape(-1, 2, 2, 2, 2, 3)
    for i, j in np.ndindex(2, 2):
        image[:, :, i : i + 2, j : j + 3] += patches[:, :, i, j]
    return image


def unpooled(x, indices):
    result = np.zeros((*x.shape[:2], 4))
    np.put_along_axis(result, indices, x, 2)
    return result


def shifted(x):
    clips = x.reshape(-1, 3, *x.shape[1:])
    result = np.zeros_like(clips)
    result[:, 1:, 0], result[:, :-1, 1], result[:, :, 2:] = clips[:, :-1, 0], clips[:, 1:, 1], clips[:, :, 2:]
    return result.reshape(x.shape)


def affine(theta):
    columns, rows = np.meshgrid([-2 / 3, 0, 2 / 3], [-0.5, 0.5])
    return np.einsum("hwk,nck->nhwc", np.stack([columns, rows, np.ones((2, 3))], -1), theta)


def cubic_pool(x):
    return np.cbrt((np.pad(x, [(0, 0), (0, 0), (0, 1), (0, 1)]).reshape(-1, 2, 2, 2, 3, 2) ** 3).sum((3, 5)))


def multi_margin(x, label):
    return ((np.maximum(0.7 - x[np.arange(3), label][:, None] + x, 0) ** 2).sum(1) - 0.7**2).mean() / 4


def multi_label_margin(x, _):
    pairs = [(0, 0, 1), (0, 0, 3), (0, 2, 1), (0, 2, 3), (1, 3, 0), (1, 3, 1), (1, 3, 2)]
    return sum(np.maximum(0, 1 - x[item, own] + x[item, other]) for item, own, other in pairs) / 8


def npair(anchor, positive, labels):
    same = labels[:, None] == labels
    entropy = -(same / same.sum(1) * log_softmax(anchor @ positive.T, 1)).sum(1).mean()
    return entropy + 0.0005 * ((anchor**2).sum() + (positive**2).sum()) / len(labels)


def arcface(cosines, label):
    own = np.eye(4)[label] > 0
    return -log_softmax(2 * np.where(own, np.cos(1.1 * np.arccos(cosines) + 0.5) - 0.2, cosines), 1)[own].mean()


def hierarchical(x, weight, bias):
    """Of three classes, the first is the root's right child, and the others hang from its left one."""
    scores = x @ weight.T + bias[:, 0]
    first = np.logaddexp(0, -scores[0, 0]) + np.log(2)
    return np.array([[first], [np.logaddexp(0, scores[1, 0]) + np.logaddexp(0, -scores[1, 1])]])


def adaptive(x, head, narrow, tail, label):
    heads = log_softmax(x @ head, 1)
    logs = np.concatenate([heads[:, :2], heads[:, 2:] + log_softmax(x @ narrow @ tail, 1)], 1)[np.arange(3), label]
    return logs, -logs.mean()


def attended(query, key, value, seen):
    scores = np.where(seen, np.einsum("bqhw,bkhw->bhqk", query, key) / np.sqrt(query.shape[-1]), -np.inf)
    return np.einsum("bhqk,bkhw->bqhw", softmax(scores, -1), value)


def causal(query, key, value):
    return attended(query, key, value, np.tri(4, dtype=bool))


def documents(query, key, value, *_):
    return attended(query, key, value, np.tri(4, dtype=bool) & (np.arange(4)[:, None] < [1, 4, 4, 4]))


heads = [uniform(1, 4, 2, 2)] * 3
offsets = np.array([0, 1, 4], "int32")

ROWS = [
    row("unfold", unfolded, [uniform(2, 2, 3, 4)], 2, [2, 1], [1, 0, 0, 1], [1, 2]),
    row("fold", folded, [uniform(2, 8, 6)], [3, 4], 2),
    row("max_unpool1d", unpooled, [uniform(1, 2, 2), fixed([[[0, 3], [1, 2]]])], 2),
    row("temporal_shift", shifted, [uniform(3, 4, 1, 2)], 3),
    row("affine_grid", affine, [uniform(2, 2, 3)], [2, 1, 2, 3], False),
    row("lp_pool2d", cubic_pool, [uniform(1, 2, 3, 5, low=0.5)], 3, 2, ceil_mode=True),
    row(
        "fractional_max_pool2d",
        lambda x: np.maximum.reduceat(np.maximum.reduceat(x, [0, 1], 2), [0, 1, 3], 3),
        [distinct(1, 2, 3, 5)],
        [2, 3],
        random_u=0.1,
    ),
    row("label_smooth", lambda x: 0.9 * x + 0.025, [uniform(3, 4)]),
    row("multi_margin_loss", multi_margin, [distinct(3, 4), fixed([0, 3, 3])], 2, 0.7),
    row("multi_label_margin_loss", multi_label_margin, [uniform(2, 4), fixed([[0, 2, -1, 1], [3, -1, 0, 0]])]),
    row("npair_loss", npair, [uniform(3, 2), uniform(3, 2), fixed([0, 1, 0])]),
    row("margin_cross_entropy", arcface, [uniform(3, 4, low=-0.7, high=0.7), fixed([0, 3, 1])], 1.1, 0.5, 0.2, 2.0),
    Row(
        "hsigmoid_loss",
        lambda x, weight, bias, label: F.hsigmoid_loss(x, label, 3, weight, bias),
        lambda x, weight, bias, _: hierarchical(x, weight, bias),
        [uniform(2, 3), uniform(2, 3), uniform(2, 1), fixed([0, 2])],
        tolerance=4,
    ),
    Row(
        "adaptive_log_softmax_with_loss",
        lambda x, head, narrow, tail, label: F.adaptive_log_softmax_with_loss(x, label, head, [[narrow, tail]], [2, 5]),
        adaptive,
        [uniform(3, 3), uniform(3, 3), uniform(3, 2), uniform(2, 3), fixed([4, 1, 2])],
        tolerance=4,
    ),
    Row("flash_attention", lambda *x: flash_attention(*x, causal=True, return_softmax=True)[0], causal, heads),
    Row(
        "flashmask_attention",
        partial(F.flashmask_attention, causal=True),
        documents,
        [*heads, fixed(np.array([1, 4, 4, 4], "int32").reshape(1, 1, 4, 1))],
    ),
    Row(
        "flash_attn_unpadded",
        lambda q, k, v, at: flash_attn_unpadded(q[0], k[0], v[0], at, at, 3, 3, 0.5**0.5, causal=True)[0][None],
        documents,
        [*heads, fixed(offsets)],
        captures=False,
    ),
]
