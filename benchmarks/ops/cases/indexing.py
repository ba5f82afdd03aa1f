"""Gathers and scatters, as embeddings, losses, graph networks and detectors use them."""

from collections.abc import Callable
from dataclasses import replace

from case import Case, Draw, integers, mask, normal


def both_ways(name: str, inputs: list[Draw], call: Callable, torch: Callable | None = None) -> list[Case]:
    case = Case(name, inputs, call, torch=torch)
    return [case, replace(case, name=f"{name}_backward", backward=True)]


def index_select(name: str, shape: tuple[int, ...], count: int, axis: int) -> list[Case]:
    return both_ways(
        f"index_select/{name}",
        [normal(*shape), integers(count, high=shape[axis])],
        lambda fw, x, i: fw.index_select(x, i, axis),
        lambda fw, x, i: fw.index_select(x, axis, i),
    )


def take_along_axis(name: str, shape: tuple[int, ...], picked: tuple[int, ...], axis: int) -> list[Case]:
    return both_ways(
        f"take_along_axis/{name}",
        [normal(*shape), integers(*picked, high=shape[axis])],
        lambda fw, x, i: fw.take_along_axis(x, i, axis),
        lambda fw, x, i: fw.gather(x, axis, i),
    )


def index_add(name: str, shape: tuple[int, ...], values: tuple[int, ...], axis: int) -> Case:
    return Case(
        f"index_add/{name}",
        [normal(*shape), integers(values[axis], high=shape[axis]), normal(*values)],
        lambda fw, x, i, v: fw.index_add(x, i, axis, v),
        torch=lambda fw, x, i, v: fw.index_add(x, axis, i, v),
    )


def put_along_axis(name: str, shape: tuple[int, ...], picked: tuple[int, ...], axis: int) -> list[Case]:
    inputs = [normal(*shape), integers(*picked, high=shape[axis]), normal(*picked)]
    return [
        Case(
            f"put_along_axis/{name}",
            inputs,
            lambda fw, x, i, v: fw.put_along_axis(x, i, v, axis),
            torch=lambda fw, x, i, v: fw.scatter(x, axis, i, v),
        ),
        Case(
            f"put_along_axis/{name}_add",
            inputs,
            lambda fw, x, i, v: fw.put_along_axis(x, i, v, axis, "add"),
            torch=lambda fw, x, i, v: fw.scatter_add(x, axis, i, v),
        ),
    ]


def scatter_nd_add(name: str, shape: tuple[int, ...], count: int) -> Case:
    return Case(
        f"scatter_nd_add/{name}",
        [normal(*shape), integers(count, 2, high=min(shape[:2])), normal(count, *shape[2:])],
        lambda fw, x, i, v: fw.scatter_nd_add(x, i, v),
        torch=lambda fw, x, i, v: x.index_put((i[:, 0], i[:, 1]), v, accumulate=True),
    )


CASES = [
    *index_select("nodes", (10_000, 64), 50_000, 0),
    *index_select("points", (100_000, 3), 100_000, 0),
    *index_select("elements", (500_000,), 200_000, 0),
    *index_select("columns", (512, 2048), 1024, 1),
    *index_select("channels", (8, 116, 28, 28), 116, 1),
    *take_along_axis("labels", (512, 8000), (512, 1), 1),
    *take_along_axis("rows", (512, 1024), (512, 1024), 1),
    *take_along_axis("columns", (1024, 512), (1024, 512), 0),
    *take_along_axis("experts", (8192, 64), (8192, 2), 1),
    *both_ways(
        "take_along_axis/tokens",
        [normal(16, 196, 768), integers(16, 49, 1, high=196)],
        lambda fw, x, i: fw.take_along_axis(x, i, 1),
        lambda fw, x, i: fw.gather(x, 1, i.expand([16, 49, 768])),
    ),
    *both_ways(
        "embedding/tokens",
        [integers(8, 512, high=8000), normal(8000, 768)],
        lambda fw, i, w: fw.nn.functional.embedding(i, w),
    ),
    *both_ways(
        "embedding/features",
        [integers(4096, 26, high=100_000), normal(100_000, 16)],
        lambda fw, i, w: fw.nn.functional.embedding(i, w),
    ),
    *both_ways(
        "gather_nd/pixels",
        [normal(128, 128, 64), integers(20_000, 2, high=128)],
        lambda fw, x, i: fw.gather_nd(x, i),
        lambda fw, x, i: x[i[:, 0], i[:, 1]],
    ),
    *both_ways(
        "gather_nd/elements",
        [normal(1024, 1024), integers(200_000, 2, high=1024)],
        lambda fw, x, i: fw.gather_nd(x, i),
        lambda fw, x, i: x[i[:, 0], i[:, 1]],
    ),
    *both_ways("mask/elements", [normal(512, 1024), mask(512, 1024)], lambda fw, x, m: fw.masked_select(x, m)),
    *both_ways("mask/anchors", [normal(16, 8400, 4), mask(16, 8400, share=0.02)], lambda fw, x, m: x[m]),
    *both_ways("mask/tokens", [normal(16, 128, 768), mask(16, 128, share=0.15)], lambda fw, x, m: x[m]),
    Case("mask/nonzero", [mask(1024, 1024, share=0.05)], lambda fw, m: fw.nonzero(m)),
    index_add("messages", (10_000, 64), (50_000, 64), 0),
    index_add("tokens", (4096, 768), (1024, 768), 0),
    index_add("counts", (50_000,), (500_000,), 0),
    index_add("columns", (512, 1024), (512, 1024), 1),
    *put_along_axis("rows", (512, 1024), (512, 1024), 1),
    *put_along_axis("columns", (1024, 512), (1024, 512), 0),
    *put_along_axis("experts", (8192, 64), (8192, 2), 1),
    scatter_nd_add("pillars", (128, 128, 64), 20_000),
    scatter_nd_add("elements", (1024, 1024), 200_000),
]
