"""Which sites of a sparse image a sliding window connects."""

from __future__ import annotations

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from sampan._typing import Tensor
from sampan.nn.functional._layout import spatial_pairs
from sampan.sparse.pattern import Pattern, as_index


class Links(NamedTuple):
    """Pairs of an input site and an output site, grouped by the tap of the kernel that joins them."""

    sources: Tensor
    targets: Tensor
    counts: list[int]


def per_axis(op: str, name: str, value: Any, dims: int, least: int = 1) -> list[int]:
    sizes = list(value) if hasattr(value, "__len__") else [value] * dims
    if len(sizes) != dims or not all(hasattr(size, "__index__") and size >= least for size in sizes):
        raise ValueError(f"sparse.{op}: {name} is {value!r}; expected 1 or {dims} integers from {least}")
    return [int(size) for size in sizes]


def padding_pairs(op: str, padding: Any, data_format: str, same: list[int]) -> list[tuple[int, int]]:
    """The padding before and after each spatial axis. `same` has the totals that "SAME" stands for."""
    dims = len(same)
    if isinstance(padding, str):
        if padding.upper() not in ("SAME", "VALID"):
            raise ValueError(f"sparse.{op}: padding is {padding!r}; as a word it must be 'SAME' or 'VALID'")
        return [(total // 2, total - total // 2) if padding.upper() == "SAME" else (0, 0) for total in same]
    if isinstance(padding, (list, tuple)) and padding and isinstance(padding[0], (list, tuple)):
        padding = spatial_pairs(f"sparse.{op}", padding, data_format)
    if isinstance(padding, (list, tuple)) and len(padding) == 2 * dims:
        sides = per_axis(op, "padding", padding, 2 * dims, 0)
        return list(zip(sides[::2], sides[1::2]))
    return [(side, side) for side in per_axis(op, "padding", padding, dims, 0)]


def _joined(sources: list[np.ndarray], targets: np.ndarray) -> Links:
    return Links(as_index(np.concatenate(sources)), as_index(targets), [len(part) for part in sources])


def sliding(
    op: str,
    sites: Pattern,
    kernel: list[int],
    stride: list[int],
    dilation: list[int],
    padding: Any,
    data_format: str,
    ceil_mode: bool = False,
) -> tuple[Pattern, Links]:
    """The positions of the windows that hold a site, in order, and their links."""
    spans = [(taps - 1) * gap + 1 for taps, gap in zip(kernel, dilation)]
    same = [
        max((-(-size // step) - 1) * step + span - size, 0) for size, step, span in zip(sites.sizes[1:], stride, spans)
    ]
    sizes, reaches = [sites.sizes[0]], []
    for axis, (before, after) in enumerate(padding_pairs(op, padding, data_format, same)):
        room, step = sites.sizes[axis + 1] + before + after - spans[axis], stride[axis]
        if room < 0:
            raise ValueError(f"sparse.{op}: a window of {spans} does not fit the padded {list(sites.sizes[1:])}")
        sizes.append((room + ceil_mode * (step - 1)) // step + 1)
        starts = [divmod(sites.coords[axis + 1] + before - tap * dilation[axis], step) for tap in range(kernel[axis])]
        reaches.append([(at, (rest == 0) & (at >= 0) & (at < sizes[-1])) for at, rest in starts])
    Pattern(sites.coords, sizes).check_countable(f"sparse.{op}")
    sources, keys = [], []
    for tap in itertools.product(*reaches):
        sources.append(np.flatnonzero(np.logical_and.reduce([inside for _, inside in tap])))
        key = sites.coords[0][sources[-1]]
        for (at, _), size in zip(tap, sizes[1:]):
            key = key * size + at[sources[-1]]
        keys.append(key)
    found, targets = np.unique(np.concatenate(keys), return_inverse=True)
    return Pattern(np.stack(np.unravel_index(found, sizes)), sizes), _joined(sources, targets)


def centred(op: str, sites: Pattern, kernel: list[int], dilation: list[int]) -> Links:
    """The links of a window centred on each of some distinct sites. The pattern keeps them for the next layer."""
    settings = (*kernel, *dilation)
    if settings not in sites.neighbours:
        # With a margin on each axis, a step to a neighbour is one number that never wraps to another row.
        margins = [taps // 2 * gap for taps, gap in zip(kernel, dilation)]
        roomy = Pattern(sites.coords, np.add(sites.sizes, [0, *margins]))
        roomy.check_countable(f"sparse.{op}")
        order = roomy.keys.argsort()
        keys = roomy.keys[order]
        strides = [math.prod(roomy.sizes[axis + 2 :]) for axis in range(len(kernel))]
        pairs, steps = {0: (order, order)}, []
        for tap in itertools.product(*map(range, kernel)):
            step = sum((at * gap - margin) * size for at, gap, margin, size in zip(tap, dilation, margins, strides))
            if -step in pairs:
                pairs[step] = pairs[-step][::-1]
            else:
                places = keys.searchsorted(keys + step)
                hits = np.flatnonzero(keys.take(places, mode="clip") == keys + step)
                pairs[step] = order[places[hits]], order[hits]
            steps.append(step)
        sources, targets = zip(*(pairs[step] for step in steps))
        sites.neighbours[settings] = _joined(list(sources), np.concatenate(targets))
    return sites.neighbours[settings]
