"""Exports every row and loads it again, here and, where there is one, on real Paddle."""

import numpy as np
import pytest
from oracle import needs_paddle
from portable_models import differences, on_real_paddle, run_loaded, run_predictor, save_sample

import sampan as paddle
from op_table.cases import all_rows, draw, widened

ROWS = [row for row in all_rows() if row.captures]


def inputs_of(row):
    return draw(row, next((name for name in ("float32", "int64") if name in row.dtypes), row.dtypes[0]))


def export(row, sizes, folder):
    inputs = inputs_of(row)
    prefix = folder / f"{row.name}-{sizes}".replace("/", "-").replace(".", "-")
    save_sample(prefix, inputs, row.call(*inputs))
    specs = [paddle.static.InputSpec([None] * x.ndim if sizes == "unknown" else x.shape, x.dtype) for x in inputs]
    paddle.jit.save(lambda *tensors: row.call(*tensors), prefix, specs)
    return prefix


CASES = [(row, sizes) for row in ROWS for sizes in ("known", "unknown")[: 1 + row.any_shape]]


@pytest.mark.parametrize("row, sizes", CASES, ids=[f"{row.name}-{sizes}" for row, sizes in CASES])
def test_a_loaded_export_gives_the_eager_results(row, sizes, tmp_path):
    prefix = export(row, sizes, tmp_path)
    assert differences(prefix, run_loaded) == []
    assert differences(prefix, run_predictor) == []


@needs_paddle
def test_paddle_runs_the_exports(tmp_path):
    for row, sizes in CASES:
        # Paddle's kernels treat NaN and infinities in their own ways.
        if all(np.isfinite(widened(x)).all() for x in inputs_of(row)):
            export(row, sizes, tmp_path)
    assert on_real_paddle("check", tmp_path) == {}
