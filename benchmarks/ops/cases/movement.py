"""Running sums, joins and transposed copies."""

from case import Case, Draw, integers, normal


def cumsum(name: str, x: Draw, axis: int) -> Case:
    return Case(f"cumsum/{name}", [x], lambda fw, x: fw.cumsum(x, axis))


def concat(name: str, parts: list[Draw], axis: int) -> Case:
    return Case(f"concat/{name}", parts, lambda fw, *parts: fw.concat(parts, axis))


def transposed(name: str, x: Draw, *order: int) -> Case:
    return Case(
        f"transpose/{name}",
        [x],
        lambda fw, x: x.transpose(order).contiguous(),
        torch=lambda fw, x: x.permute(order).contiguous(),
    )


CASES = [
    cumsum("vocabulary", normal(8, 50257), -1),
    cumsum("signal", normal(1_000_000), 0),
    cumsum("positions", integers(64, 512, high=2), 1),
    cumsum("rays", normal(4096, 64), -1),
    cumsum("short", normal(65536, 4), -1),
    cumsum("time", normal(8, 512, 256), 1),
    cumsum("columns", normal(8192, 8), 0),
    cumsum("float64", normal(512, 1024, dtype="float64"), -1),
    concat("channels", [normal(8, 64, 56, 56)] * 2, 1),
    concat("dense_block", [normal(8, 32, 14, 14)] * 16, 1),
    concat("cache", [normal(4, 12, 511, 64), normal(4, 12, 1, 64)], 2),
    concat("rotary", [normal(4, 512, 12, 32)] * 2, -1),
    concat("features", [normal(4096, 16)] * 26, 1),
    concat("boxes", [normal(100_000, 1)] * 4, 1),
    concat("points", [normal(100_000, 3), normal(100_000, 2)], 1),
    concat("batch", [normal(1, 3, 224, 224)] * 16, 0),
    concat("steps", [normal(32, 1, 256)] * 100, 1),
    transposed("square", normal(1024, 1024), 1, 0),
    transposed("weight", normal(768, 3072), 1, 0),
    transposed("float64", normal(1000, 1000, dtype="float64"), 1, 0),
    transposed("heads", normal(8, 256, 12, 64), 0, 2, 1, 3),
    transposed("keys", normal(8, 12, 256, 64), 0, 1, 3, 2),
    transposed("to_channels_last", normal(8, 64, 56, 56), 0, 2, 3, 1),
    transposed("to_channels_first", normal(8, 56, 56, 64), 0, 3, 1, 2),
    transposed("image", normal(640, 640, 3), 2, 0, 1),
    transposed("image_back", normal(3, 640, 640), 1, 2, 0),
    transposed("image_bytes", integers(640, 640, 3, high=256, dtype="uint8"), 2, 0, 1),
    transposed("windows", normal(4, 8, 7, 8, 7, 96), 0, 1, 3, 2, 4, 5),
    transposed("pixel_shuffle", normal(1, 64, 2, 2, 64, 64), 0, 1, 4, 2, 5, 3),
]
