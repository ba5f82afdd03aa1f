"""The op table: one row for each op, which the tests beside it cross with dtypes, layouts, gradients and capture."""

from op_table.row import (
    ALL,
    BOOL,
    COMPLEX,
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REALS,
    WIDE_FLOATS,
    Row,
    distinct,
    fixed,
    integers,
    mask,
    uniform,
)
