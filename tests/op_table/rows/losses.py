from functools import partial

import numpy as np
from scipy.special import expit, huber, xlogy

import sampan.nn.functional as F
from op_table import Row, fixed, integers, uniform

SIGNS = [[1, -1, 1, 1], [-1, -1, 1, -1], [1, -1, -1, 1]]
values = uniform(3, 4)
probabilities = uniform(3, 4, low=0.2, high=0.8)
weights = uniform(4, low=0.5)
signs = fixed(SIGNS)
row_signs = fixed([1, -1, -1])


def entropy(p, label, positive=1):
    return -positive * label * np.log(p) - (1 - label) * np.log(1 - p)


def bounded_entropy(p, label, weight):
    if np.any((p < 0) | (p > 1)):
        raise ValueError
    return (weight * ((label - 1) * np.log1p(-p).clip(-100) - label * np.log(p).clip(-100))).mean()


def logit_entropy(x, label, positive=1):
    return positive * label * np.logaddexp(0, -x) + (1 - label) * np.logaddexp(0, x)


def gaussian(x, label, variance):
    if np.any(variance < 0):
        raise ValueError
    variance = variance.clip(1e-6)
    return (np.log(2 * np.pi * variance) + (x - label) ** 2 / variance).mean() / 2


def focal(x, label):
    p = expit(x)
    hit = p * label + (1 - p) * (1 - label)
    return ((0.25 * label + 0.75 * (1 - label)) * (1 - hit) ** 2 * logit_entropy(x, label)).sum()


def cosine(a, b):
    return (a * b).sum(-1) / (np.linalg.norm(a, axis=-1) * np.linalg.norm(b, axis=-1)).clip(1e-8)


def distance(a, b):
    return np.linalg.norm(a - b + 1e-6, axis=-1)


def triplet(a, near, far):
    return np.maximum(distance(a, near) - np.minimum(distance(a, far), distance(near, far)) + 1, 0).mean()


def dice(p, label):
    truth = np.eye(4)[label[:, 0]]
    return (1 - 2 * (p * truth).sum(1) / (p.sum(1) + 1 + 1e-5)).mean()


def poisson(x, n):
    return (x - n * np.log(x + 1e-8) + np.where(n > 1, n * np.log(n) - n + 0.5 * np.log(2 * np.pi * n), 0)).mean()


def loss(name, reference, inputs, **options):
    return Row(name, partial(getattr(F, name.split("/")[0]), **options), reference, inputs, tolerance=4)


ROWS = [
    Row("square_error_cost", F.square_error_cost, lambda x, y: (x - y) ** 2, [values, values], any_shape=True),
    loss("mse_loss", lambda x, y: ((x - y) ** 2).mean(), [values, values]),
    loss("l1_loss", lambda x, y: abs(x - y).sum(), [values, values], reduction="sum"),
    loss("smooth_l1_loss", lambda x, y: huber(0.7, x - y), [values, values], reduction="none", delta=0.7),
    loss("smooth_l1_loss/scaled", lambda x, y: huber(2, x - y).mean() / 2, [values, values], delta=2, is_huber=False),
    loss("binary_cross_entropy", bounded_entropy, [probabilities, probabilities, weights]),
    Row(
        "binary_cross_entropy_with_logits",
        lambda x, y, positive: F.binary_cross_entropy_with_logits(x, y, pos_weight=positive),
        lambda x, y, positive: logit_entropy(x, y, positive).mean(),
        [values, probabilities, weights],
        tolerance=4,
    ),
    loss("sigmoid_focal_loss", focal, [values, probabilities]),
    loss("log_loss", entropy, [probabilities, probabilities], epsilon=0.0),
    loss("kl_div", lambda x, y: (xlogy(y, y) - x * y).sum() / 3, [values, probabilities], reduction="batchmean"),
    loss("kl_div/log", lambda x, y: np.exp(y) * (y - x), [values, values], reduction="none", log_target=True),
    loss("dice_loss", dice, [probabilities, integers(3, 1, high=4)]),
    loss(
        "margin_ranking_loss", lambda a, b, s: np.maximum(s * (b - a) + 1, 0).mean(), [values, values, signs], margin=1
    ),
    loss(
        "hinge_embedding_loss", lambda x, s: np.where(s > 0, x, np.maximum(1 - x, 0)), [values, signs], reduction="none"
    ),
    loss("soft_margin_loss", lambda x, s: np.logaddexp(0, -s * x).mean(), [values, signs]),
    loss("multi_label_soft_margin_loss", lambda x, y: logit_entropy(x, y).mean(), [values, probabilities]),
    loss(
        "cosine_embedding_loss",
        lambda a, b, s: np.where(s > 0, 1 - cosine(a, b), np.maximum(cosine(a, b) + 0.5, 0)).mean(),
        [values, values, row_signs],
        margin=-0.5,
    ),
    loss("triplet_margin_loss", triplet, [values] * 3, swap=True),
    loss("triplet_margin_with_distance_loss", triplet, [values] * 3, swap=True),
    loss("poisson_nll_loss", poisson, [probabilities, uniform(3, 4, low=1.5, high=4)], log_input=False, full=True),
    loss(
        "gaussian_nll_loss",
        gaussian,
        [values, values, probabilities],
        full=True,
    ),
    loss("cosine_similarity", cosine, [values, uniform(1, 4)]),
    loss("pairwise_distance", distance, [values, values]),
]
