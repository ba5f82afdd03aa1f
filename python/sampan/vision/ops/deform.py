"""Deformable convolution."""

from __future__ import annotations

from sampan import _C
from sampan._C import Tensor
from sampan._errors import explained
from sampan.base.param_attr import ParamAttrLike
from sampan.nn.layer.conv import Sizes, _ConvNd


@explained
def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution whose taps move, and read x bilinearly.

    At each position of the result, `offset` has a step down and a step across for each tap of each deformable group,
    and `mask` has a factor for each.
    """
    y = _C.deform_conv2d(x, offset, weight, mask, stride, padding, dilation, deformable_groups, groups)
    return y if bias is None else y + bias.reshape([y.shape[1], 1, 1])


class DeformConv2D(_ConvNd):
    """`deform_conv2d` with a weight and a bias."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
    ) -> None:
        super().__init__(
            in_channels,
            out_channels,
            kernel_size,
            transposed=False,
            dims=2,
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            weight_attr=weight_attr,
            bias_attr=bias_attr,
        )
        self._deformable_groups = deformable_groups

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        options = (self._stride, self._padding, self._dilation, self._deformable_groups, self._groups)
        return deform_conv2d(x, offset, self.weight, self.bias, *options, mask)
