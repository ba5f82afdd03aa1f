import itertools

import numpy as np
from scipy.special import expit

from op_table import WIDE_FLOATS, Row, fixed, uniform
from sampan.vision import ops

ANCHORS, MASK, CLASSES, STRIDE = np.array([[4, 5], [9, 20], [22, 12]]), [2, 1], 2, 8

# The first image has padding, and a box for the anchor outside the mask. Two boxes of the second share a prediction.
BOXES = np.array(
    [
        [[0.3, 0.6, 0.6, 0.5], [0, 0, 0, 0], [0.8, 0.2, 0.1, 0.2]],
        [[0.6, 0.4, 0.3, 0.8], [0.7, 0.5, 0.25, 0.9], [0.1, 0.9, 0.7, 0.4]],
    ],
    "float32",
)
LABELS, SCORES = np.array([[1, 0, 0], [0, 1, 1]], "int32"), np.array([[1, 1, 0.5], [0.25, 0.75, 1]], "float32")


def entropy(logits, targets):
    return np.sum(np.logaddexp(0, logits) - logits * targets)


def overlap(a, b):
    sides = np.minimum(a[:2] + a[2:] / 2, b[:2] + b[2:] / 2) - np.maximum(a[:2] - a[2:] / 2, b[:2] - b[2:] / 2)
    shared = sides.clip(0).prod()
    return shared / (a[2:].prod() + b[2:].prod() - shared)


def image_loss(x, boxes, labels, scores):
    grid, total, objects = np.array(x.shape[:0:-1]), 0, {}
    heads, anchors = x.reshape(len(MASK), -1, *x.shape[1:]), ANCHORS / (grid * STRIDE)
    boxes = boxes.astype(float)
    for box, label, score in zip(boxes, labels, scores):
        if box[2] and (best := np.argmax([overlap(np.r_[box[:2], size], box) for size in anchors])) in MASK:
            column, row = cell = (box[:2] * grid).astype(int)
            values = heads[MASK.index(best), :, row, column]
            place = (
                entropy(values[:2], box[:2] * grid - cell) + abs(values[2:4] - np.log(box[2:] / anchors[best])).sum()
            )
            classes = entropy(values[5:], np.where(np.arange(CLASSES) == label, 39 / 40, 1 / 40))
            total += score * (place * (2 - box[2:].prod()) + classes)
            objects[MASK.index(best), row, column] = score
    for slot, row, column in itertools.product(range(len(MASK)), *map(range, x.shape[1:])):
        values = heads[slot, :, row, column]
        guess = np.r_[(expit(values[:2]) * 1.2 - 0.1 + [column, row]) / grid, np.exp(values[2:4]) * anchors[MASK[slot]]]
        if (slot, row, column) in objects:
            total += objects[slot, row, column] * entropy(values[4], 1)
        elif all(overlap(guess, box) <= 0.3 for box in boxes):
            total += entropy(values[4], 0)
    return total


ROWS = [
    Row(
        "yolo_loss",
        lambda x, boxes, labels, scores: ops.yolo_loss(
            x, boxes, labels, ANCHORS.ravel().tolist(), MASK, CLASSES, 0.3, STRIDE, scores, scale_x_y=1.2
        ),
        lambda *arrays: np.array([image_loss(*image) for image in zip(*arrays)]),
        [uniform(2, 14, 3, 4), fixed(BOXES), fixed(LABELS), fixed(SCORES)],
        dtypes=WIDE_FLOATS,
        needs_batch_size=True,
    )
]
