"""Resizing, warping and padding images, causal masks, and the float64 convolutions of scientific models."""

from case import Case, normal

CASES = [
    Case(
        "interpolate/bilinear_backward",
        [normal(4, 64, 64, 64)],
        lambda fw, x: fw.nn.functional.interpolate(x, scale_factor=2, mode="bilinear"),
        backward=True,
    ),
    Case(
        "interpolate/nearest_backward",
        [normal(4, 128, 40, 40)],
        lambda fw, x: fw.nn.functional.interpolate(x, scale_factor=2),
        backward=True,
    ),
    Case(
        "grid_sample/attention_backward",
        [normal(16, 32, 40, 40), normal(16, 300, 4, 2)],
        lambda fw, x, grid: fw.nn.functional.grid_sample(x, grid, align_corners=False),
        backward=True,
    ),
    Case("pad/reflect", [normal(4, 32, 128, 128)], lambda fw, x: fw.nn.functional.pad(x, [1, 1, 1, 1], "reflect")),
    Case("tril/mask", [normal(1024, 1024)], lambda fw, x: fw.tril(x)),
    Case(
        "conv2d/float64_backward",
        [normal(8, 32, 32, 32, dtype="float64"), normal(32, 32, 3, 3, dtype="float64")],
        lambda fw, x, w: fw.nn.functional.conv2d(x, w, padding=1),
        backward=True,
    ),
    Case(
        "conv2d/float64_depthwise_backward",
        [normal(8, 32, 32, 32, dtype="float64"), normal(32, 1, 3, 3, dtype="float64")],
        lambda fw, x, w: fw.nn.functional.conv2d(x, w, padding=1, groups=32),
        backward=True,
    ),
]
