"""The handles through which arrays go in and out of a predictor."""

from __future__ import annotations

import enum
import operator
import threading
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

import sampan
from sampan import _C


class DataType(enum.IntEnum):
    """The dtypes of a model's inputs and outputs."""

    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8


_NUMPY_NAMES = {np.dtype(name.lower()): name.lower() for name in DataType.__members__ if name != "BFLOAT16"}


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    """The size of one element."""
    return 2 if dtype is DataType.BFLOAT16 else np.dtype(dtype.name.lower()).itemsize


def to_array(data: Any) -> Any:
    """What the engine takes: a tensor's own memory, or a copy of anything else."""
    if isinstance(data, np.ndarray) and data.dtype in _NUMPY_NAMES:
        return _C.Array(data, _NUMPY_NAMES[data.dtype])
    if isinstance(data, _C.Tensor):
        return _C.Array(data)
    is_dense_tensor = isinstance(data, sampan.tensor.dense_tensor.DenseTensor)
    return _C.Array(data._tensor if is_dense_tensor else sampan.to_tensor(data))


class _Slot(threading.local):
    """Each thread sees values of its own, which end with it."""

    value: Any = None
    announced_shape: list[int] | None = None
    lod: Sequence[Sequence[int]] = ()


class Tensor:
    """A handle on one input or output of a predictor. What a thread puts in or gets out is that thread's alone."""

    def __init__(self, name: str, shape: list[int], dtype: str) -> None:
        self._name, self._declared_shape, self._dtype = name, shape, dtype
        self._slot = _Slot()

    def name(self) -> str:
        return self._name

    def reshape(self, shape: Sequence[int]) -> None:
        """Announces the shape of the next array. It is optional, as the array's own shape is what counts."""
        self._slot.announced_shape = [operator.index(size) for size in shape]

    def copy_from_cpu(self, data: np.ndarray) -> None:
        """Sets the input to a copy of the array."""
        if not isinstance(data, np.ndarray):
            raise TypeError(f"copy_from_cpu: input {self._name} takes a NumPy array, not {type(data).__name__}")
        self.share_external_data(data)

    def share_external_data(self, data: Any) -> None:
        """Sets the input to a tensor, without copying it."""
        self._slot.value = self._slot.announced_shape = None
        self._slot.value = to_array(data)

    def share_external_data_by_ptr_name(self, data: str, shape: Sequence[int], dtype: int, place: int) -> NoReturn:
        raise NotImplementedError("share_external_data_by_ptr_name: a GPU's shared memory is not supported")

    def copy_to_cpu(self) -> np.ndarray:
        """A copy of the value."""
        if self._slot.value is None:
            raise RuntimeError(f"copy_to_cpu: {self._name} has no value; set the inputs and run on this thread first")
        return self._slot.value.numpy()

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        """Cuts the input's rows into sequences, until it is called again: [[0, 2, 5]] makes two, of 2 and 3 rows."""
        try:
            self._slot.lod = [[operator.index(offset) for offset in level] for level in lod]
        except TypeError:
            raise TypeError(f"set_lod: input {self._name} takes lists of offsets, such as [[0, 2, 5]]") from None

    def lod(self) -> list[list[int]]:
        """The levels of offsets. There are none unless the value is made of sequences."""
        return [list(level) for level in self._slot.lod]

    def shape(self) -> list[int]:
        """The value's shape. Until there is one, the model's, with -1 for an open size."""
        if self._slot.announced_shape is not None:
            return list(self._slot.announced_shape)
        return list(self._declared_shape) if self._slot.value is None else self._slot.value.shape

    def type(self) -> DataType:
        """The dtype that the model declares."""
        if self._dtype.upper() not in DataType.__members__:
            raise TypeError(f"type: {self._name} is {self._dtype}, which inference.DataType has no name for")
        return DataType[self._dtype.upper()]
