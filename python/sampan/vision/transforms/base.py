"""What transforms have in common."""

from __future__ import annotations

import math
import numbers
import types
from collections.abc import Callable, Sequence
from typing import Any

import sampan
from sampan.vision.transforms.functional import Image

Keys = Sequence[str] | None
Range = float | Sequence[float]


class Compose:
    """Applies transforms in turn."""

    __class_getitem__: Any = classmethod(types.GenericAlias)

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return "\n".join([f"{type(self).__name__}(", *(f"    {transform}" for transform in self.transforms), ")"])


class BaseTransform:
    """Transforms an image, or a tuple whose items `keys` names: the key "mask" goes to the method `_apply_mask`.

    Items past the keys pass unchanged. What `_get_params` returns for the tuple is `self.params` meanwhile.
    """

    __class_getitem__: Any = classmethod(types.GenericAlias)

    def __init__(self, keys: Keys = None) -> None:
        self.keys = ("image",) if keys is None else keys
        self.params: Any = None
        self._require(isinstance(self.keys, list | tuple), "keys", keys, "a list or tuple of names")
        for key in self.keys:
            if self._get_apply(key) is None:
                raise self._lacks(key)

    def __call__(self, inputs: Any) -> Any:
        items = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params = self._get_params(items)
        results = (*(self._get_apply(key)(item) for key, item in zip(self.keys, items)), *items[len(self.keys) :])
        return results[0] if len(results) == 1 else results

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        return None

    def _get_apply(self, key: str) -> Any:
        return getattr(self, f"_apply_{key}", None)

    def _lacks(self, key: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not transform {key!r}; define _apply_{key}")

    def _apply_image(self, image: Image) -> Any:
        raise self._lacks("image")

    def _apply_boxes(self, boxes: Any) -> Any:
        raise self._lacks("boxes")

    def _apply_mask(self, mask: Any) -> Any:
        raise self._lacks("mask")

    def _apply_coords(self, coords: Any) -> Any:
        raise self._lacks("coords")

    def _require(self, holds: bool, name: str, value: Any, expected: str) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: {name} is {value!r}; it must be {expected}")


class RandomTransform(BaseTransform):
    """Draws from Python's and NumPy's generators in the order that Paddle does, so one seed gives the same images."""

    def __call__(self, inputs: Any) -> Any:
        if not sampan.in_dynamic_mode():
            raise NotImplementedError(f"{type(self).__name__} cannot be captured: a graph would repeat one draw")
        return super().__call__(inputs)

    def _share(self, name: str, value: float) -> float:
        self._require(0 <= value <= 1, name, value, "from 0 to 1")
        return value

    def _range(self, name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> Sequence[float]:
        fits = not isinstance(value, numbers.Number) and len(value) == 2 and low <= value[0] <= value[1] <= high
        self._require(fits, name, value, f"a rising pair from {low} to {high}")
        return value

    def _angles(self, name: str, value: Any, lengths: tuple[int, ...] = (2,)) -> Sequence[float]:
        if isinstance(value, numbers.Real):
            self._require(float(value) >= 0, name, value, "a range, or not negative")
            return -float(value), float(value)
        self._require(len(value) in lengths, name, value, f"one number, or {' or '.join(map(str, lengths))}")
        return value
