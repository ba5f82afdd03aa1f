"""Pooling regions of interest. `boxes` is [R, 4], and `boxes_num` says how many of its rows each image of x has."""

from __future__ import annotations

from collections.abc import Sequence

from sampan import _C
from sampan._C import Tensor
from sampan._errors import explained
from sampan.nn.layer.layers import Layer

Sizes = int | Sequence[int]


@explained
def roi_align(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor | None,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = True,
    name: str | None = None,
) -> Tensor:
    """Cut each box, times `spatial_scale`, into bins, and average `sampling_ratio` squared bilinear samples in each.

    A ratio that is not positive takes about one sample for each pixel. `aligned` puts pixels' centres at halves.
    """
    return _C.roi_align(x, boxes, boxes_num, output_size, spatial_scale, sampling_ratio, aligned)


@explained
def roi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor | None,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Cut each box, times `spatial_scale`, into bins of whole pixels, and take the maximum of each, or 0 if empty."""
    return _C.roi_pool(x, boxes, boxes_num, output_size, spatial_scale, -1, False)


@explained
def psroi_pool(
    x: Tensor,
    boxes: Tensor,
    boxes_num: Tensor | None,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Average each bin of each box over a channel of its own: x has a channel for each bin of each output channel."""
    return _C.psroi_pool(x, boxes, boxes_num, output_size, spatial_scale, -1, False)


class _RoIPooling(Layer):
    def __init__(self, output_size: Sizes, spatial_scale: float = 1.0) -> None:
        super().__init__()
        self._output_size, self._spatial_scale = output_size, spatial_scale

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, spatial_scale={self._spatial_scale}"


class RoIAlign(_RoIPooling):
    """`roi_align` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor, aligned: bool = True) -> Tensor:
        return roi_align(x, boxes, boxes_num, self._output_size, self._spatial_scale, aligned=aligned)


class RoIPool(_RoIPooling):
    """`roi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return roi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)


class PSRoIPool(_RoIPooling):
    """`psroi_pool` as a layer."""

    def forward(self, x: Tensor, boxes: Tensor, boxes_num: Tensor) -> Tensor:
        return psroi_pool(x, boxes, boxes_num, self._output_size, self._spatial_scale)
