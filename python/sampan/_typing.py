"""Names for the kinds of argument that public functions take."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from sampan import _C
from sampan._C import Tensor
from sampan.framework.dtypes import DTypeLike
from sampan.framework.places import PlaceLike

__all__ = ["Axes", "DTypeLike", "Number", "PlaceLike", "ShapeLike", "SizeLike", "Tensor", "TensorLike"]

Number: TypeAlias = bool | int | float | complex
TensorLike: TypeAlias = Tensor | np.ndarray | Number | Sequence[Any]
SizeLike: TypeAlias = int | Tensor | _C.SymbolicSize
ShapeLike: TypeAlias = SizeLike | Sequence[SizeLike]
Axes: TypeAlias = int | Tensor | Sequence[int] | None
