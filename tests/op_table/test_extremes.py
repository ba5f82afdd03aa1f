"""Tries each row on NaN, infinities, very large and very small values, zeros and ties.

Plain `pytest` runs a seeded choice of one case for each row. `--full` runs them all.
"""

from fnmatch import fnmatchcase

import numpy as np
import pytest

import sampan as paddle
from op_table import Row, uniform
from op_table.cases import all_rows, as_list, generator
from op_table.extremes import KINDS, check_extremes, combinations, is_elementwise, varied
from op_table.open_outcomes import CANCELLING, OPEN, open_inputs

ROWS = [row for row in all_rows() if varied(row)]


def pytest_generate_tests(metafunc):
    if "row" not in metafunc.fixturenames:
        return
    chosen = []
    for row in ROWS:
        cases = [(dtype, kind) for dtype in ("float32", "float64") if dtype in row.dtypes for kind in KINDS]
        if cases and not metafunc.config.getoption("full"):
            cases = [cases[generator("extremes", row.name).integers(len(cases))]]
        chosen += [pytest.param(row, *case, id="-".join((row.name, *case))) for case in cases]
    metafunc.parametrize("row, dtype, kind", chosen)


def test_extremes(row, dtype, kind):
    check_extremes(row, dtype, kind, open_inputs=open_inputs(row, kind), absolute=row.name in CANCELLING.split())


@pytest.mark.parametrize("width", ["float32", "float64"])
def test_a_function_of_one_number_has_a_slope_wherever_it_is_finite(width):
    for row in ROWS:
        if row.order and len(row.inputs) == 1 and width in row.dtypes and is_elementwise(row, width):
            values = np.concatenate([combinations(row, width, kind)[0] for kind in KINDS if kind != "nan"])
            x = paddle.to_tensor(values, stop_gradient=False)
            y = as_list(row.call(x))[0]
            if not y.stop_gradient:
                lost = paddle.grad(y.sum(), x)[0].isnan() & y.isfinite()
                assert not lost.any(), f"{row.name} at {values[lost.numpy()]}"


def test_each_exception_names_a_row():
    for pattern in " ".join([CANCELLING, *(entry.patterns for entry in OPEN)]).split():
        assert any(fnmatchcase(row.name, pattern.partition(":")[0]) for row in ROWS), pattern


@pytest.mark.parametrize("any_shape", [False, True])
@pytest.mark.parametrize("width", ["float32", "float64"])
@pytest.mark.parametrize(
    "caught_by, wrong_abs",
    [
        ("nan", lambda x: paddle.fmax(x.abs(), x * 0).nan_to_num(0, np.inf)),
        ("inf", lambda x: x.abs().clip(max=1e30)),
        ("huge", lambda x: x.square().sqrt()),
        ("tiny", lambda x: x.square().sqrt()),
        ("zeros", lambda x: x / x.sign()),
    ],
)
def test_a_naive_formula_fails(caught_by, wrong_abs, width, any_shape):
    with pytest.raises(AssertionError, match="result 0"):
        check_extremes(Row("abs", wrong_abs, np.abs, [uniform(9)], any_shape=any_shape), width, caught_by)
