"""Sorting logits, scores and ids, and picking the best of them."""

from case import Case, Draw, integers, normal


def sorts(name: str, x: Draw, axis: int = -1) -> list[Case]:
    return [
        Case(f"sort/{name}", [x], lambda fw, x: fw.sort(x, axis)),
        Case(f"argsort/{name}", [x], lambda fw, x: fw.argsort(x, axis, descending=True), compares=False),
    ]


def topk(name: str, x: Draw, k: int, axis: int = -1, backward: bool = False) -> Case:
    return Case(f"topk/{name}", [x], lambda fw, x: fw.topk(x, k, axis), backward=backward)


CASES = [
    *sorts("vocabulary", normal(8, 50257)),
    *sorts("scores", normal(200_000)),
    *sorts("ids", integers(200_000, high=50_000)),
    *sorts("rows", normal(256, 1024)),
    *sorts("experts", normal(8192, 16)),
    *sorts("columns", normal(1024, 256), 0),
    *sorts("float64", normal(64, 2048, dtype="float64")),
    topk("vocabulary", normal(32, 50257), 50),
    topk("beams", normal(8, 4 * 32000), 8),
    topk("classes", normal(256, 1000), 5),
    topk("experts", normal(8192, 64), 2),
    topk("experts_backward", normal(8192, 64), 2, backward=True),
    topk("proposals", normal(200_000), 2000),
    topk("neighbours", normal(4, 512, 512), 20),
    topk("half", normal(64, 4096), 2048),
    topk("columns", normal(8400, 80), 13, 0),
    Case("argmax/vocabulary", [normal(32, 50257)], lambda fw, x: fw.argmax(x, -1)),
    Case("argmax/channels", [normal(2, 19, 128, 256)], lambda fw, x: fw.argmax(x, 1)),
    Case("unique/ids", [integers(16_384, high=2000)], lambda fw, x: fw.unique(x, return_inverse=True)),
    Case("unique/labels", [integers(512, 512, high=19)], lambda fw, x: fw.unique(x)),
    Case("randperm/samples", [], lambda fw: fw.randperm(200_000), compares=False),
]
