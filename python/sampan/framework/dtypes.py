"""The element types, their limits and the default one."""

from __future__ import annotations

import enum
from typing import Any, TypeAlias

import numpy as np

from sampan import _C


class DataType(enum.Enum):
    """The type of a tensor's elements. The values are Paddle's, and the order is that of include/sampan/dtype.h."""

    BOOL = 1
    INT8 = 3
    INT16 = 5
    INT32 = 7
    INT64 = 9
    UINT8 = 2
    UINT16 = 4
    UINT32 = 6
    UINT64 = 8
    FLOAT8_E4M3FN = 17
    FLOAT8_E5M2 = 18
    FLOAT16 = 15
    BFLOAT16 = 16
    FLOAT32 = 10
    FLOAT64 = 11
    COMPLEX64 = 12
    COMPLEX128 = 13

    # Enum's own hash is written in Python, and dtypes are looked up on hot paths.
    __hash__ = object.__hash__

    def __str__(self) -> str:
        return f"paddle.{self.name.lower()}"

    def __int__(self) -> int:
        return self.value


class VarType(enum.Enum):
    """How a tensor is stored, as `Tensor.type` tells."""

    DENSE_TENSOR = 7
    SELECTED_ROWS = 8


DTypeLike: TypeAlias = DataType | str | np.dtype | type

bool_ = DataType.BOOL
int8 = DataType.INT8
int16 = DataType.INT16
int32 = DataType.INT32
int64 = DataType.INT64
uint8 = DataType.UINT8
uint16 = DataType.UINT16
uint32 = DataType.UINT32
uint64 = DataType.UINT64
float8_e4m3fn = DataType.FLOAT8_E4M3FN
float8_e5m2 = DataType.FLOAT8_E5M2
float16 = DataType.FLOAT16
bfloat16 = DataType.BFLOAT16
float32 = DataType.FLOAT32
float64 = DataType.FLOAT64
complex64 = DataType.COMPLEX64
complex128 = DataType.COMPLEX128

INTEGERS = frozenset({int8, int16, int32, int64, uint8, uint16, uint32, uint64})
NARROW_FLOATS = frozenset({float8_e4m3fn, float8_e5m2, float16, bfloat16})
FLOATS = NARROW_FLOATS | {float32, float64}
COMPLEX = frozenset({complex64, complex128})
INEXACT = FLOATS | COMPLEX

# NumPy lacks three of the types, and carries their bits as integers of the same size.
NUMPY_CARRIERS: dict[DataType, np.dtype] = {
    bfloat16: np.dtype("uint16"),
    float8_e4m3fn: np.dtype("int8"),
    float8_e5m2: np.dtype("int8"),
}
NUMPY_TYPES: dict[DataType, np.dtype] = {d: np.dtype(d.name.lower()) for d in DataType if d not in NUMPY_CARRIERS}

# As in Paddle, "uint16" stands for bfloat16; only the object `paddle.uint16` is the integer.
_BY_NAME = {d.name.lower(): d for d in DataType} | {"uint16": bfloat16}
_BY_NUMPY_TYPE = {numpy_type: _BY_NAME[numpy_type.name] for numpy_type in NUMPY_TYPES.values()}


def to_dtype(dtype: Any) -> DataType:
    """The dtype that a name, a NumPy dtype or a Python number type stands for."""
    if isinstance(dtype, DataType):
        return dtype
    found = None
    if isinstance(dtype, str):
        found = _BY_NAME.get(dtype.removeprefix("paddle."))
    elif isinstance(dtype, np.dtype):
        found = _BY_NUMPY_TYPE.get(dtype)
    if found is not None:
        return found
    if isinstance(dtype, (str, np.dtype, type)):
        try:
            return _BY_NAME[np.dtype(dtype).name]
        except (TypeError, KeyError):
            pass
    raise TypeError(f"dtype: {dtype!r} is not one of {', '.join(_BY_NAME)}")


def dtype_or_default(dtype: DTypeLike | None) -> DataType:
    return _C.default_dtype() if dtype is None else to_dtype(dtype)


def dtype_name(dtype: DTypeLike) -> str:
    return to_dtype(dtype).name.lower()


def item_size(dtype: DataType) -> int:
    return (NUMPY_CARRIERS[dtype] if dtype in NUMPY_CARRIERS else NUMPY_TYPES[dtype]).itemsize


def get_default_dtype() -> str:
    """The name of the dtype that real numbers get when none is given."""
    return dtype_name(_C.default_dtype())


def set_default_dtype(d: DTypeLike) -> None:
    """Choose the dtype that real numbers get when none is given."""
    dtype = to_dtype(d)
    if dtype not in (float16, bfloat16, float32, float64):
        raise TypeError(f"set_default_dtype: expected float16, bfloat16, float32 or float64, got {dtype_name(dtype)}")
    _C.set_default_dtype(dtype)


class iinfo:
    """The range of an integer dtype."""

    def __init__(self, dtype: DTypeLike) -> None:
        found = to_dtype(dtype)
        if found not in INTEGERS:
            raise ValueError(f"iinfo: expected an integer dtype, got {dtype_name(found)}")
        limits = np.iinfo(NUMPY_TYPES[found])
        self.min, self.max, self.bits, self.dtype = limits.min, limits.max, limits.bits, dtype_name(found)

    def __repr__(self) -> str:
        return f"paddle.iinfo(min={self.min}, max={self.max}, bits={self.bits}, dtype={self.dtype})"


# max, eps, smallest normal, resolution
_FLOAT_LIMITS = {
    float8_e4m3fn: (448.0, 2.0**-3, 2.0**-6, 1.0),
    float8_e5m2: (57344.0, 2.0**-2, 2.0**-14, 1.0),
    float16: (65504.0, 2.0**-10, 2.0**-14, 1e-3),
    bfloat16: ((2 - 2.0**-7) * 2.0**127, 2.0**-7, 2.0**-126, 1e-2),
    float32: ((2 - 2.0**-23) * 2.0**127, 2.0**-23, 2.0**-126, 1e-6),
    float64: ((2 - 2.0**-52) * 2.0**1023, 2.0**-52, 2.0**-1022, 1e-15),
}


class finfo:
    """The range and precision of a floating dtype, or of each part of a complex one."""

    def __init__(self, dtype: DTypeLike | None = None, *, type: DTypeLike | None = None) -> None:
        found = to_dtype(type if dtype is None else dtype)
        found = {complex64: float32, complex128: float64}.get(found, found)
        if found not in FLOATS:
            raise ValueError(f"finfo: expected a floating or complex dtype, got {dtype_name(found)}")
        self.max, self.eps, self.smallest_normal, self.resolution = _FLOAT_LIMITS[found]
        self.min, self.tiny = -self.max, self.smallest_normal
        self.bits, self.dtype = 8 * item_size(found), dtype_name(found)

    def __repr__(self) -> str:
        names = ("min", "max", "eps", "resolution", "smallest_normal", "tiny", "bits")
        return f"paddle.finfo({', '.join(f'{name}={getattr(self, name):g}' for name in names)}, dtype={self.dtype})"
