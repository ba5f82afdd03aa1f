"""The type of `Tensor.shape`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any


class Size(list[Any]):
    """A list of sizes that also equals, and joins with, tuples."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"paddle.Size({list(self)})"

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return list.__ne__(self, list(other) if isinstance(other, tuple) else other)

    def __getitem__(self, index: Any) -> Any:
        found = list.__getitem__(self, index)
        return Size(found) if type(index) is slice else found

    def __add__(self, other: Iterable[Any]) -> Size:
        return Size((*self, *other)) if isinstance(other, (list, tuple)) else NotImplemented

    def __radd__(self, other: Iterable[Any]) -> Size:
        return Size((*other, *self)) if isinstance(other, (list, tuple)) else NotImplemented

    def numel(self) -> int:
        """The product of the sizes."""
        return math.prod(self)
