"""The format of a row. Each module of `rows/` has a list `ROWS`:

ROWS = [
    Row("log", paddle.log, np.log, [uniform(3, 17, low=0.1)], dtypes=INEXACT, any_shape=True),
    Row("sum/axis", lambda x: x.sum(1), lambda x: x.sum(1), [uniform(3, 4, 5)], dtypes=NUMBERS, empty=[(0, 4, 5)]),
    Row("gather", paddle.gather, lambda x, index: x[index], [uniform(5, 3), integers(7, high=5)]),
]
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

BOOL = ("bool",)
INTEGERS = ("int8", "int16", "int32", "int64", "uint8")
WIDE_FLOATS = ("float32", "float64")
FLOATS = ("float16", "bfloat16", *WIDE_FLOATS)
COMPLEX = ("complex64", "complex128")
INEXACT = FLOATS + COMPLEX
REALS = INTEGERS + FLOATS
NUMBERS = REALS + COMPLEX
ALL = BOOL + NUMBERS


@dataclass(frozen=True)
class Input:
    """How to draw one tensor. With no dtype of its own it takes the one under test, and is differentiated."""

    shape: tuple[int, ...]
    draw: Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]
    dtype: str | None = None
    differentiable: bool = True


def uniform(*shape, low=-2.0, high=2.0, differentiable=True):
    """Values between the bounds. For an integer dtype they are tripled and rounded away from zero."""
    return Input(shape, lambda rng, shape: rng.uniform(low, high, shape), differentiable=differentiable)


def distinct(*shape):
    """Values in (-2, 2), evenly spaced and shuffled, for ops that have kinks at ties."""

    def draw(rng, shape):
        count = int(np.prod(shape))
        return ((rng.permutation(count) + 0.3) * 4 / max(count, 1) - 2).reshape(shape)

    return Input(shape, draw)


def integers(*shape, high, low=0, dtype="int64"):
    """Indices or labels in [low, high), whatever the dtype under test."""
    return Input(shape, lambda rng, shape: rng.integers(low, high, shape), dtype)


def mask(*shape):
    return Input(shape, lambda rng, shape: rng.random(shape) < 0.5, "bool")


def fixed(values, *, follows_dtype=False):
    """These very values: in their own NumPy dtype, or cast to the one under test and differentiated."""
    array = np.asarray(values)
    return Input(array.shape, lambda rng, shape: array, None if follows_dtype else array.dtype.name)


@dataclass(frozen=True)
class Row:
    # Unique: "op", or "op/variant" when an op has several rows.
    name: str
    # Tensors, one for each input, to a tensor or a sequence of them.
    call: Callable
    # The same on NumPy arrays. Floats reach it as float64, and complex numbers as complex128.
    reference: Callable
    inputs: Sequence[Input]
    dtypes: Sequence[str] = field(default=FLOATS, kw_only=True)
    # Multiplies the tolerance of each dtype (2e-5 for float32, relative to the largest expected magnitude).
    tolerance: float = field(default=1.0, kw_only=True)
    # The highest order of gradient to check; 0 for none.
    order: int = field(default=3, kw_only=True)
    # The op takes any shape, so it is also run with all inputs 0-d, all empty, and all large and 4-D.
    any_shape: bool = field(default=False, kw_only=True)
    # A shape for each input such that some are empty.
    empty: Sequence[tuple[int, ...]] | None = field(default=None, kw_only=True)
    # False if the op cannot be captured.
    captures: bool = field(default=True, kw_only=True)
    # True if it can be captured only when the first size of its first input is known.
    needs_batch_size: bool = field(default=False, kw_only=True)
