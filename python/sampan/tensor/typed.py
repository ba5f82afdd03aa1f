"""Constructors that name a dtype, as in `FloatTensor([1, 2])` and `LongTensor(2, 3)`."""

from __future__ import annotations

from typing import Any

from sampan import _C
from sampan._typing import PlaceLike, Tensor
from sampan.framework import dtypes
from sampan.tensor.conversion import placed, to_tensor

__all__: list[str] = []


class _Constructor(type):
    dtype: dtypes.DataType

    def __call__(cls, *args: Any, device: PlaceLike | None = None) -> Tensor:
        if all(isinstance(size, int) for size in args):
            return placed(_C.full(args or [0], 0, cls.dtype), device)
        if len(args) > 1:
            raise TypeError(f"{cls.__name__}: expected sizes, or one list, array or tensor")
        return to_tensor(args[0], cls.dtype, device)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor) and instance.dtype is cls.dtype


for _prefix, _dtype in {
    "BFloat16": dtypes.bfloat16,
    "Bool": dtypes.bool_,
    "Byte": dtypes.uint8,
    "Char": dtypes.int8,
    "Double": dtypes.float64,
    "Float": dtypes.float32,
    "Half": dtypes.float16,
    "Int": dtypes.int32,
    "Long": dtypes.int64,
    "Short": dtypes.int16,
}.items():
    _doc = f"Makes a {dtypes.dtype_name(_dtype)} tensor: a copy of the data, or zeros of the given sizes."
    globals()[f"{_prefix}Tensor"] = _Constructor(f"{_prefix}Tensor", (), {"dtype": _dtype, "__doc__": _doc})
    __all__.append(f"{_prefix}Tensor")
