"""The format of a case. Each module of `cases/` has a list `CASES`:

CASES = [
    Case("cumsum/rows", [normal(512, 1024)], lambda fw, x: fw.cumsum(x, 1)),
    Case("sort/rows", [normal(512, 1024)], lambda fw, x: fw.sort(x), torch=lambda fw, x: fw.sort(x)[0], backward=True),
]
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

Draw = Callable[[np.random.Generator], np.ndarray]


def normal(*shape: int, dtype: str = "float32") -> Draw:
    return lambda rng: rng.standard_normal(shape).astype(dtype)


def integers(*shape: int, high: int, low: int = 0, dtype: str = "int64") -> Draw:
    return lambda rng: rng.integers(low, high, shape).astype(dtype)


def mask(*shape: int, share: float = 0.5) -> Draw:
    return lambda rng: rng.random(shape) < share


@dataclass(frozen=True)
class Case:
    # "op/variant".
    name: str
    inputs: Sequence[Draw]
    # The framework's module and a tensor for each input, to a tensor or a sequence of them.
    call: Callable
    _: KW_ONLY
    # The call in PyTorch, if it is spelt otherwise.
    torch: Callable | None = None
    # Also times the gradient of the first result, for the floating-point inputs.
    backward: bool = False
    # The call is untimed setup, such as making a layer, and returns the function of no arguments to time.
    prepares: bool = False
    # False if the first result may rightly differ, as with random numbers. Signs and phases always may.
    compares: bool = True
