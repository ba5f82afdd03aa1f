"""Which functions return their input's memory."""

import pytest
from oracle import needs_paddle, on_paddle

import sampan as paddle

SHARE = [
    "x.reshape([6])",
    "x.view([6])",
    "x.flatten()",
    "x.squeeze()",
    "x.unsqueeze(0)",
    "x.transpose([1, 0, 2])",
    "x.T",
    "paddle.moveaxis(x, 0, 1)",
    "x[1]",
    "x[:, 1:]",
    "x.narrow(0, 0, 1)",
    "paddle.slice(x, [0], [0], [1])",
    "paddle.strided_slice(x, [0], [0], [2], [2])",
    "x.unbind()[0]",
    "x.diagonal()",
    "x.unfold(1, 2, 1)",
    "x.as_strided([2], [1])",
    "x[:, :2, 0].as_strided([2], [1]).as_complex().as_real()",
    "x.split_with_sizes([1, 1])[0]",
    "x.astype(x.dtype)",
    "x.float()",
    "x.cpu()",
    "x.contiguous()",
    "x.detach()",
    "x.data",
    "paddle.Tensor(x)",
]
COPY = [
    "x.cast(x.dtype)",
    "x.expand([2, 3, 1])",
    "x.expand([2, 3, 4])",
    "x.broadcast_to([2, 3, 1])",
    "x.split(1)[0]",
    "x.split(2)[0]",
    "x.chunk(2)[0]",
    "paddle.tensor_split(x, 2)[0]",
    "paddle.unstack(x)[0]",
    "paddle.concat([x])",
    "paddle.stack([x])",
    "x.tile([1])",
    "x.flip(0)",
    "x.flip([])",
    "x.clone()",
    "x.sum(2)",
    "x.max(2, keepdim=True)",
    "x * 1",
    "x ** 1",
    "x.clip(-9, 9)",
    "x[[0, 1]]",
    "paddle.assign(x)",
    "paddle.to_tensor(x)",
    "paddle.add_n([x])",
]


@pytest.mark.parametrize("expression", SHARE + COPY)
def test_a_write_to_the_input_shows_in_views_alone(expression):
    x = paddle.ones([2, 3, 1])
    result = eval(expression, {"paddle": paddle, "x": x})
    x.zero_()
    assert set(result.flatten().tolist()) == {0 if expression in SHARE else 1}


@needs_paddle
def test_the_table_is_paddles():
    shared = on_paddle([f"(lambda x: x._is_shared_buffer_with({e}))(paddle.ones([2, 3, 1]))" for e in SHARE + COPY])
    assert [expression for expression, yes in zip(SHARE + COPY, shared) if yes] == SHARE


def test_reshape_copies_when_the_strides_leave_no_other_way():
    x = paddle.arange(6).reshape([2, 3])
    flat = x.T.reshape([6])
    x.zero_()
    assert flat.tolist() == [0, 3, 1, 4, 2, 5]


def test_strides_count_elements():
    x = paddle.ones([2, 3, 4])
    assert (x.strides, x.T.strides, x.stride(-2)) == ([12, 4, 1], [1, 4, 12], 4)
    assert not x.T.is_contiguous() and x.T.contiguous().is_contiguous()
    assert x[1].data_ptr() - x.data_ptr() == 12 * x.element_size()


def test_view_as_another_dtype_reads_the_same_bytes():
    x = paddle.to_tensor([1.0, -2.0])
    assert x.view("int32").tolist() == [0x3F800000, -0x40000000]
    assert x.view(paddle.uint8).shape == [8]
