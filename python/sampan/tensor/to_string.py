"""How tensors print."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from sampan import _C
from sampan._typing import Tensor
from sampan.framework.dtypes import dtype_name
from sampan.tensor.conversion import values_of

__all__ = ["set_printoptions"]

_INDENT = len("Tensor(")


@dataclasses.dataclass
class _Options:
    precision: int = 8
    threshold: int = 1000
    edgeitems: int = 3
    sci_mode: bool = False
    linewidth: int = 80


_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Choose how tensors print. One with more than `threshold` elements shows `edgeitems` at each end of each axis."""
    given = {name: value for name, value in locals().items() if value is not None}
    for name, value in given.items():
        if not isinstance(value, int):
            raise TypeError(f"set_printoptions: {name} must be an integer or a bool, got {value!r}")
        if value < 0:
            raise ValueError(f"set_printoptions: {name} must not be negative, got {value}")
    vars(_options).update(given)


def _number(value: Any) -> str:
    digits = f".{_options.precision}{'e' if _options.sci_mode else 'f'}"
    if isinstance(value, complex):
        return f"({value.real:{digits}}{value.imag:+{digits}}j)"
    if not isinstance(value, float):
        return str(value)
    whole = value.is_integer() or abs(value) == float("inf")
    return f"{value:.0f}." if whole and not _options.sci_mode else f"{value:{digits}}"


def _nested(cells: np.ndarray, elided: list[bool], width: int, indent: int) -> str:
    """`cells` holds padded text, and `elided` says which of its axes have lost their middle."""
    items = [_nested(part, elided[1:], width, indent + 1) for part in cells] if cells.ndim > 1 else list(cells)
    if elided[0]:
        items.insert(len(items) // 2, "...")
    margin = " " * (indent + 1)
    if cells.ndim > 1:
        return "[" + ("," + "\n" * (cells.ndim - 1) + margin).join(items) + "]"
    per_line = max(1, (_options.linewidth - indent) // (width + 2))
    lines = [", ".join(items[start : start + per_line]) for start in range(0, len(items), per_line)]
    return "[" + f",\n{margin}".join(lines) + "]"


def elements_to_string(x: Tensor, indent: int = _INDENT) -> str:
    if x.ndim == 0:
        return _number(_C.item(x))
    edge, x = _options.edgeitems, _C.detach(x)
    elided = [x.shape.numel() > _options.threshold and size > 2 * edge for size in x.shape]
    for axis, size in enumerate(x.shape):
        if elided[axis]:
            x = _C.concat([_C.slice(x, axis, 0, edge, 1), _C.slice(x, axis, size - edge, size, 1)], axis)
    values = values_of(x).ravel().tolist()
    texts = [_number(value) for value in values]
    width = max(map(len, texts), default=0)
    negative = [(value.real, value.imag) < (0, 0) for value in values]
    if any(negative):
        texts = [text if minus or len(text) == width else f" {text}" for text, minus in zip(texts, negative)]
    cells = np.array([text.ljust(width) for text in texts], dtype=object).reshape(x.shape)
    return _nested(cells, elided, width, indent)


def tensor_to_string(x: Tensor) -> str:
    header = f"shape={list(x.shape)}, dtype={dtype_name(x.dtype)}, place={x.place}, stop_gradient={x.stop_gradient}"
    if _C.is_capturing() or not _C.has_data(x):
        return f"Tensor({header})"
    return f"Tensor({header},\n{' ' * _INDENT}{elements_to_string(x)})"
