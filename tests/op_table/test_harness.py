"""The generic tests fail on rows that are wrong."""

import numpy as np
import pytest

import sampan as paddle
from op_table import Row, test_rows, uniform


def test_a_slightly_wrong_value_fails():
    with pytest.raises(AssertionError):
        test_rows.test_values(Row("off", lambda x: x * 1.0001, np.copy, [uniform(9)]), "float32")


@pytest.mark.parametrize("order", [1, 2, 3])
def test_a_derivative_that_is_wrong_at_one_order_fails_there(order):
    def call(x):
        # The added term is 0, and so are its derivatives below this order.
        return x + 0.01 * (x - x.detach()) ** order

    with pytest.raises(AssertionError, match=f"order {order}"):
        test_rows.test_gradients(Row("off", call, np.copy, [uniform(9)]), "float64")


def test_a_graph_that_ignores_its_input_fails():
    row = Row("off", lambda x: x if paddle.in_dynamic_mode() else paddle.ones_like(x), np.copy, [uniform(9)])
    with pytest.raises(AssertionError):
        test_rows.test_capture(row, "known")
