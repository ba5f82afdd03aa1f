"""Detection ops as plain loops on NumPy arrays. A box is (left, top, right, bottom)."""

import itertools
import math

import numpy as np


def random_boxes(rng, shape, extent=12.0, longest=7.0):
    corner = rng.uniform(-1, extent - 2, (*shape[:-1], 2))
    return np.concatenate([corner, corner + rng.uniform(0.5, longest, corner.shape)], -1)


def overlap(a, b, margin=0):
    sides = [min(a[i + 2], b[i + 2]) - max(a[i], b[i]) for i in range(2)]
    if min(sides) < 0:
        return 0.0
    shared = (sides[0] + margin) * (sides[1] + margin)
    return shared / (sum((box[2] - box[0] + margin) * (box[3] - box[1] + margin) for box in (a, b)) - shared)


def ranked(scores, floor=-np.inf, limit=-1):
    order = [i for i in np.argsort(-scores, kind="stable") if scores[i] > floor]
    return order if limit < 0 else order[:limit]


def greedy(boxes, order, threshold, margin=0, eta=1.0):
    kept = []
    for i in order:
        if all(overlap(boxes[i], boxes[j], margin) <= threshold for j in kept):
            kept.append(i)
            threshold *= eta if threshold > 0.5 else 1
    return kept


def nms(boxes, scores=None, labels=None, threshold=0.3):
    order = list(range(len(boxes))) if scores is None else ranked(scores)
    labels = np.zeros(len(boxes)) if labels is None else labels
    kept = [j for label in set(labels) for j in greedy(boxes, [i for i in order if labels[i] == label], threshold)]
    return np.array([i for i in order if i in kept], "int64")


def _listed(images, width):
    """From each image's (class, score, position, box)."""
    found = [one for image in images for one in image]
    rows = np.array([[label, score, *box] for label, score, _, box in found]).reshape(-1, width + 2)
    return rows, np.array([one[2] for one in found], "int32").reshape(-1, 1), np.array(list(map(len, images)), "int32")


def multiclass_nms(boxes, scores, counts, floor, nms_top_k, keep_top_k, threshold, normalized, eta, background):
    ragged, classes = scores.ndim == 2, scores.shape[1]
    starts = np.cumsum([0, *(counts if ragged else [boxes.shape[1]] * len(boxes))])
    images = []
    for image, (start, end) in enumerate(itertools.pairwise(starts)):
        found = []
        for label in set(range(classes)) - {background}:
            own, values = (
                (boxes[start:end, label], scores[start:end, label]) if ragged else (boxes[image], scores[image, label])
            )
            for i in greedy(own, ranked(values, floor, nms_top_k), threshold, int(not normalized), eta):
                found.append((label, values[i], (start + i) * classes + label if ragged else start + i, own[i]))
        best = sorted(found, key=lambda one: (-one[1], one[0], one[2]))[: None if keep_top_k < 0 else keep_top_k]
        images.append(sorted(best, key=lambda one: (one[0], one[2] if ragged else 0)))
    return _listed(images, 4)


def matrix_nms(boxes, scores, floor, post_floor, nms_top_k, keep_top_k, gaussian, sigma, background, normalized):
    images = []
    for image, own in enumerate(boxes):
        found = []
        for label in set(range(scores.shape[1])) - {background}:
            order = ranked(scores[image, label], floor, nms_top_k)
            above = [
                np.array([overlap(own[i], own[j], int(not normalized)) for j in order[:n]]) for n, i in enumerate(order)
            ]
            largest = np.array([row.max(initial=0) for row in above])
            for i, row in zip(order, above):
                others = largest[: len(row)]
                decay = np.exp((others**2 - row**2) * sigma) if gaussian else (1 - row) / (1 - others)
                found.append((label, scores[image, label, i] * decay.min(initial=1), image * len(own) + i, own[i]))
        best = sorted((one for one in found if one[1] > post_floor), key=lambda one: -one[1])
        images.append(best[: None if keep_top_k < 0 else keep_top_k])
    rows, positions, counts = _listed(images, 4)
    return rows, counts, positions


def decode(priors, deltas, margin=0):
    extent = priors[..., 2:] - priors[..., :2] + margin
    centre, half = priors[..., :2] + extent * (0.5 + deltas[..., :2]), np.exp(deltas[..., 2:]) * extent / 2
    return np.concatenate([centre - half, centre + half - margin], -1)


def encode(priors, targets, margin=0):
    extent, targets = priors[:, 2:] - priors[:, :2] + margin, targets[:, None]
    shift = (targets[..., :2] + targets[..., 2:]) / 2 - (priors[:, :2] + extent / 2)
    return np.concatenate([shift / extent, np.log((targets[..., 2:] - targets[..., :2] + margin) / extent)], -1)


def generate_proposals(scores, deltas, sizes, anchors, variances, before, after, threshold, min_size, eta, margin):
    found = []
    for own, moves, (height, width, *scale) in zip(scores.transpose(0, 2, 3, 1), deltas.transpose(0, 2, 3, 1), sizes):
        moves = np.minimum(moves.reshape(-1, 4) * variances.reshape(-1, 4), [np.inf, np.inf, *[math.log(62.5)] * 2])
        boxes = np.clip(decode(anchors.reshape(-1, 4), moves, margin), 0, np.array([width, height] * 2) - margin)
        sides = (boxes[:, 2:] - boxes[:, :2]).min(1) / (scale or [1])[0] + margin
        order = [i for i in ranked(own.ravel(), limit=before) if sides[i] >= max(min_size, 1)]
        kept = greedy(boxes, order, threshold, margin, eta)[:after]
        found.append([[*boxes[i], own.ravel()[i]] for i in kept] or [[0.0] * 5])
    rows = np.concatenate(found)
    return rows[:, :4], rows[:, 4:], np.array(list(map(len, found)), "int32")


def distribute_fpn_proposals(boxes, counts, low, high, refer_level, refer_scale, margin=0):
    sides = np.sqrt((boxes[:, 2:] - boxes[:, :2] + margin).prod(1))
    levels = np.clip(np.floor(np.log2(sides / refer_scale + 1e-6) + refer_level), low, high)
    images = np.repeat(np.arange(len(counts)), counts)
    members = [levels == level for level in range(low, high + 1)]
    restore = np.argsort(np.argsort(levels, kind="stable"))[:, None].astype("int32")
    tallies = [np.bincount(images[own], minlength=len(counts)).astype("int32") for own in members]
    return [*(boxes[own] for own in members), restore, *tallies]


def yolo_box(x, sizes, anchors, classes, threshold, ratio, clip=True, scale=1.0, iou_factor=None):
    count, (height, width) = len(anchors) // 2, x.shape[2:]
    chances = 1 / (1 + np.exp(-x))
    boxes, scores = np.zeros((len(x), count, height, width, 4)), np.zeros((len(x), count, height, width, classes))
    for n, a, row, column in np.ndindex(boxes.shape[:4]):
        first, image = a * (5 + classes) + (0 if iou_factor is None else count), sizes[n, ::-1]
        raw, chance = (values[n, first : first + 5 + classes, row, column] for values in (x, chances))
        confidence = chance[4] ** (1 - (iou_factor or 0)) * chances[n, a, row, column] ** (iou_factor or 0)
        if confidence >= threshold:
            centre = (np.array([column, row]) + (chance[:2] - 0.5) * scale + 0.5) * image / [width, height]
            half = np.exp(raw[2:4]) * anchors[2 * a : 2 * a + 2] * image / [width, height] / ratio / 2
            low, high = centre - half, centre + half
            boxes[n, a, row, column] = [*np.maximum(low, 0), *np.minimum(high, image - 1)] if clip else [*low, *high]
            scores[n, a, row, column] = confidence * chance[5:]
    return [y.reshape(len(x), count * height * width, y.shape[-1]) for y in (boxes, scores)]


def prior_box(x, image, extents, step=None, offset=0.5, clip=False):
    """For priors of the given widths and heights."""
    whole = np.array(image.shape[:1:-1])
    cells = np.moveaxis(np.indices(x.shape[2:])[::-1], 0, -1)[:, :, None]
    centres, halves = (cells + offset) * (step or whole / x.shape[:1:-1]), np.array(extents) / 2
    boxes = np.concatenate([(centres - halves) / whole, (centres + halves) / whole], -1)
    return boxes.clip(0, 1) if clip else boxes, np.broadcast_to(
        np.float32([0.1, 0.1, 0.2, 0.2]).astype("float64"), boxes.shape
    )


def bilinear(planes, y, x):
    """Of [channels, height, width], with zeros around it."""
    down, across = (np.maximum(1 - abs(np.arange(size) - at), 0) for size, at in zip(planes.shape[1:], (y, x)))
    return planes @ across @ down


def _pooled(x, boxes, counts, size, channels, pool):
    y = np.zeros((len(boxes), channels, *size))
    for row, (box, image) in enumerate(zip(boxes, np.repeat(x, counts, 0), strict=True)):
        for place in np.ndindex(*size):
            y[row, :, *place] = pool(image, box[1::-1], box[:1:-1], np.array(place))
    return y


def _window(image, begin, end):
    begin, end = (np.maximum(edge, 0).astype(int) for edge in (begin, end))
    return image[:, begin[0] : end[0], begin[1] : end[1]]


def roi_align(x, boxes, counts, size, scale=1.0, ratio=-1, aligned=True):
    def pool(image, low, high, place):
        pitch, room = np.maximum((high - low) * scale, 0 if aligned else 1) / size, np.array(image.shape[1:])
        samples = np.full(2, ratio) if ratio > 0 else np.ceil(pitch).astype(int)
        points = [
            low * scale - aligned / 2 + pitch * (place + np.add(at, 0.5) / samples) for at in np.ndindex(*samples)
        ]
        inside = [np.clip(point, 0, room - 1) for point in points if ((point >= -1) & (point <= room)).all()]
        return sum(bilinear(image, *point) for point in inside) / max(len(points), 1)

    return _pooled(x, boxes, counts, size, x.shape[1], pool)


def _rounded(x):
    return np.trunc(x + np.copysign(0.5, x))


def roi_pool(x, boxes, counts, size, scale=1.0):
    def pool(image, low, high, place):
        start = _rounded(low * scale)
        pitch = np.maximum(_rounded(high * scale) - start + 1, 1) / size
        window = _window(image, start + np.floor(place * pitch), start + np.ceil((place + 1) * pitch))
        return window.max((1, 2)) if window.size else 0

    return _pooled(x, boxes, counts, size, x.shape[1], pool)


def psroi_pool(x, boxes, counts, size, scale=1.0):
    def pool(image, low, high, place):
        start = _rounded(low) * scale
        pitch = np.maximum((_rounded(high) + 1) * scale - start, 0.1) / size
        own = image[place[0] * size[1] + place[1] :: math.prod(size)]
        window = _window(own, np.floor(start + place * pitch), np.ceil(start + (place + 1) * pitch))
        return window.mean((1, 2)) if window.size else 0

    return _pooled(x, boxes, counts, size, x.shape[1] // math.prod(size), pool)


def deform_conv2d(x, offset, weight, mask=None, stride=1, padding=0, dilation=1, deformable_groups=1, groups=1):
    kernel, plane = weight.shape[2:], offset.shape[2:]
    offset = offset.reshape(len(x), deformable_groups, *kernel, 2, *plane)
    mask = np.ones(offset[:, :, :, :, 0].shape) if mask is None else mask.reshape(offset[:, :, :, :, 0].shape)
    patches = np.zeros((len(x), deformable_groups, x.shape[1] // deformable_groups, *kernel, *plane))
    for n, part, i, j, row, column in np.ndindex(mask.shape):
        point = np.multiply((row, column), stride) - padding + np.multiply((i, j), dilation)
        read = bilinear(np.split(x[n], deformable_groups)[part], *(point + offset[n, part, i, j, :, row, column]))
        patches[n, part, :, i, j, row, column] = read * mask[n, part, i, j, row, column]
    patches = patches.reshape(len(x), groups, weight[0].size, *plane)
    y = np.einsum("ngkhw,gok->ngohw", patches, weight.reshape(groups, -1, weight[0].size))
    return y.reshape(len(x), len(weight), *plane)
