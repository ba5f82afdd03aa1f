"""Factorisations, solves and Fourier transforms."""

from collections.abc import Callable
from typing import Any

import numpy as np
from case import Case, Draw, normal


def positive_definite(*shape: int, dtype: str = "float32") -> Draw:
    def draw(rng: np.random.Generator) -> np.ndarray:
        x = rng.standard_normal(shape)
        return np.asarray(x @ x.mT / shape[-1] + np.eye(shape[-1]), dtype)

    return draw


def factoring(label: str, *shape: int, dtype: str = "float32") -> list[Case]:
    square = positive_definite(*shape, dtype=dtype)
    return [
        Case(f"svd/{label}", [normal(*shape, dtype=dtype)], lambda fw, x: fw.linalg.svd(x, full_matrices=False)[1]),
        Case(f"eigh/{label}", [square], lambda fw, x: fw.linalg.eigh(x)),
        Case(f"solve/{label}", [square, normal(*shape[:-1], 16, dtype=dtype)], lambda fw, a, b: fw.linalg.solve(a, b)),
    ]


def call(module: str, name: str) -> Callable[..., Any]:
    return lambda fw, *inputs: getattr(getattr(fw, module), name)(*inputs)


CASES = [
    *(case for n in (256, 512, 1024) for case in factoring(str(n), n, n)),
    *(case for count, n in ((4096, 3), (512, 12), (64, 64)) for case in factoring(f"{count}x{n}", count, n, n)),
    *factoring("512_float64", 512, 512, dtype="float64"),
    Case("svd/tall", [normal(2048, 256)], lambda fw, x: fw.linalg.svd(x, full_matrices=False)[1]),
    Case("inv/512", [positive_definite(512, 512)], call("linalg", "inv")),
    Case("cholesky/512", [positive_definite(512, 512)], call("linalg", "cholesky")),
    Case("qr/512", [normal(512, 512)], call("linalg", "qr")),
    Case("fft/images", [normal(32, 256, 256)], call("fft", "rfft2")),
    Case("fft/frames", [normal(3000, 400)], call("fft", "rfft")),
    Case("fft/rows", [normal(256, 4096, dtype="complex64")], call("fft", "fft")),
    Case("fft/long", [normal(1 << 20)], call("fft", "rfft")),
    Case("fft/prime", [normal(256, 1009, dtype="complex64")], call("fft", "fft")),
]
