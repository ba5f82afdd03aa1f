"""What programs do with a size that capture does not know."""

import numpy as np
import pytest

import sampan as paddle

EXPRESSIONS = [
    "x.reshape([x.shape[0] * 2, -1])",
    "x.reshape([paddle.shape(x)[0], 2, 2])",
    "x.reshape([0, -1, 2])",
    "x.view(x.size(0), 2, 2)",
    "x.sum() / x.size",
    "x.sum() / x.numel()",
    "x.var(0)",
    "x.std()",
    "x.split([1, -1])[1]",
    "paddle.concat([x, x]).chunk(2)[1]",
    "x.tensor_split(2)[0]",
    "x.narrow(0, 1, x.shape[0] - 2)",
    "paddle.slice(x, [0], [1], [x.shape[0] - 1])",
    "paddle.slice(x, [0, 1], paddle.shape(x) // 2, paddle.shape(x))",
    "x[:1].expand([x.shape[0], -1])",
    "x[:1].tile([x.shape[0], 1])",
    "paddle.broadcast_tensors([x[:1], x])[0]",
    "paddle.to_tensor(x.shape)",
    "paddle.to_tensor([x.shape[0], 1.5])",
    "paddle.to_tensor(x.shape[0], 'float32')",
    "paddle.assign(x.shape)",
    "paddle.full([2], x.shape[0])",
    "paddle.full_like(x, x.shape[0])",
    "paddle.arange(x.shape[0], dtype='float32')",
    "paddle.arange(0, x.shape[0] / 2, 0.5)",
    "paddle.arange(x.shape[0] - 1, -1, -1)",
    "paddle.linspace(0, x.shape[0], x.shape[0] + 1)",
    "paddle.meshgrid(paddle.arange(x.shape[0]), paddle.arange(2))[0]",
    "x.clip(max=x.shape[0])",
    "x.clip(0, paddle.shape(x)[0] - 1)",
    "x.scale(paddle.shape(x)[0].astype('float32'))",
    "paddle.empty_like(x).fill_(2)",
    "paddle.assign(x * 2, paddle.zeros_like(x))",
    "paddle.add(x, x, out=paddle.empty_like(x))",
    "x.clone().add_(x).unsqueeze_(0)",
    "x.equal_all(x + 0)",
    "x.equal_all(x[1:])",
    "x.equal_all(paddle.arange(20.0).reshape([5, 4]))",
    "x.allclose(x)",
    "paddle.is_empty(x)",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_the_graph_gives_the_eager_result_at_any_size(expression):
    def function(x):
        return [eval(expression, {"paddle": paddle, "x": x})]

    graph = paddle._C.capture(function, [([-1, 4], paddle.float32)])
    for rows in (3, 5):
        x = paddle.arange(rows * 4.0).reshape([rows, 4])
        (got,), (want,) = graph.run([x]), function(x)
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got.numpy(), want.numpy(), rtol=1e-6)


@pytest.mark.parametrize("read", [bool, float, len, paddle.Tensor.numpy, paddle.Tensor.tolist])
def test_reading_what_is_unknown_is_an_error(read):
    with pytest.raises((ValueError, RuntimeError), match="captur"):
        paddle._C.capture(read, [([-1], paddle.float32)])


def test_a_captured_tensor_prints_its_description():
    def function(x):
        assert f"{x}".endswith("dtype=float32, place=Place(cpu), stop_gradient=True)")
        return [x]

    paddle._C.capture(function, [([-1], paddle.float32)])


@pytest.mark.parametrize(
    "sizes, folded",
    [
        ("s[paddle.to_tensor([2, 1])]", [6, 4]),
        ("s[1:].prod(keepdim=True)", [24]),
        ("s.flip(0).split([2, 1])[0] // 2", [3, 2]),
        ("paddle.where(s > 5, s, 1 - s).abs()[1:]", [3, 6]),
        ("paddle.stack([s, s * 2]).T[1].astype('int32')", [4, 8]),
        ("paddle.concat([x.argmax()[None], s])[2:].clip(5, 9)", [5, 6]),
    ],
)
def test_arithmetic_on_a_shape_keeps_the_sizes_that_are_known(sizes, folded, tmp_path):
    shapes = []

    def function(x):
        y = paddle.zeros(eval(sizes, {"paddle": paddle, "x": x, "s": paddle.shape(x)}))
        shapes.append(y.shape)
        return y

    paddle.jit.save(function, tmp_path / "model", [paddle.static.InputSpec([None, 4, 6])])
    assert [[(type(size), size) for size in shape] for shape in shapes] == [[(int, size) for size in folded]]
