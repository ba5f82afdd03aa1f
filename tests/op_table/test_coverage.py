"""Every public function that takes tensors and gives floats is reached by a row whose gradients are checked."""

import inspect
import sys

import sampan as paddle
from op_table.cases import draw
from op_table.test_rows import DIFFERENTIABLE, ROWS, main_dtype

NAMESPACES = [paddle, paddle.nn.functional, paddle.linalg, paddle.fft, paddle.signal]
HOMES = ("sampan.tensor.", "sampan.nn.functional.", "sampan.linalg", "sampan.fft", "sampan.signal")
WITHOUT_GRADIENT = {
    "gives integers or booleans": """
        allclose argmin argwhere bitwise_and bitwise_invert bitwise_left_shift bitwise_not bitwise_or
        bitwise_right_shift bitwise_xor bucketize count_nonzero eq equal equal_all gather_tree gcd ge greater
        greater_equal greater_than gt is_empty is_integer isclose isin isinf isneginf isposinf isreal lcm le less
        less_equal less_than logical_and logical_not logical_or logical_xor lt matrix_rank ne not_equal numel rank
        sequence_mask shape shard_index signbit
    """,
    "reads only the shapes or the numbers of its tensors": """
        as_tensor asarray empty_like full_like histogram_bin_edges linspace logspace ones_like rand_like randint_like
        range
    """,
    "draws or steps among discrete values": """
        bernoulli binomial class_center_sample floor_divide fp8_fp8_half_gemm_fused multinomial nextafter poisson
        top_p_sampling unique unique_consecutive
    """,
    "has a gradient in expectation, which is not the slope of one draw": "standard_gamma",
}


def tensor_functions():
    """The code of each, by name. In-place twins share that of their functions."""
    found = {}
    for namespace in NAMESPACES:
        for name, function in vars(namespace).items():
            if inspect.isfunction(function) and name == name.strip("_") and function.__module__.startswith(HOMES):
                function = inspect.unwrap(function)
                if any("Tensor" in hint for key, hint in function.__annotations__.items() if key != "return"):
                    found[f"{namespace.__name__}.{name}"] = function.__code__
    return found


def code_reached():
    reached, previous = set(), sys.getprofile()
    for row in ROWS:
        if row.name in DIFFERENTIABLE:
            inputs = draw(row, main_dtype(row))
            sys.setprofile(lambda frame, *_: reached.add(frame.f_code))
            try:
                row.call(*inputs)
            finally:
                sys.setprofile(previous)
    return reached


def test_every_differentiable_function_has_a_row():
    reached, excused = code_reached(), set(" ".join(WITHOUT_GRADIENT.values()).split())
    functions = tensor_functions()
    missing = {name.rpartition(".")[2] for name, code in functions.items() if code not in reached}
    assert not missing - excused, f"these need a row: {' '.join(sorted(missing - excused))}"
    assert excused <= {name.rpartition(".")[2] for name in functions}
