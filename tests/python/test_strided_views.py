"""Views given by strides, and views between complex and real numbers."""

import numpy as np
import pytest

import sampan as paddle


def test_offsets_count_bytes_from_the_start_of_the_memory():
    x = paddle.arange(12.0)
    assert x[2:].offset == 8
    assert x[2:].as_strided([2, 2], [1, 2], 4).tolist() == [[1, 3], [2, 4]]
    assert x.reshape([3, 4]).T.as_strided([2, 2], [-1, 2], 8).tolist() == [[2, 4], [1, 3]]


def test_overlapping_elements_add_their_gradients():
    x = paddle.arange(6.0).reshape([2, 3]).requires_grad_()
    (x.as_strided([3, 2], [1, 1]).sum() + 10 * x.unfold(1, 2, 1).sum()).backward()
    assert x.grad.tolist() == [[11, 22, 12], [11, 20, 10]]


def test_windows_follow_writes_both_ways():
    source = paddle.ones([5]).requires_grad_()
    x = source.clone()
    overlapping = x.unfold(0, 2, 1)
    x.unfold(0, 2, 3).scale_(3)
    assert overlapping.tolist() == [[3, 3], [3, 1], [1, 3], [3, 3]]
    assert paddle.grad(overlapping.sum(), source)[0].tolist() == [3, 6, 2, 6, 3]
    with pytest.raises(ValueError, match="share memory"):
        overlapping.scale_(2)


def test_complex_views_share_memory_and_gradients():
    source = paddle.to_tensor([1 + 2j, 3j], stop_gradient=False)
    z = source.clone()
    z.as_real()[:, 1] *= 2
    assert z.tolist() == [1 + 4j, 6j]
    assert paddle.grad(z.as_real().sum(), source)[0].tolist() == [1 + 2j] * 2
    apart = paddle.arange(6.0).reshape([2, 3])
    assert apart.T.as_complex().tolist() == [3j, 1 + 4j, 2 + 5j]
    assert apart[:, 1:].as_complex().tolist() == [1 + 2j, 4 + 5j]


def test_set_and_resize():
    x, source = paddle.ones([2]), paddle.arange(6.0)
    x.set_(source, [2, 2], [1, 2], 4)[0, 0] = 9
    assert (x.tolist(), source[1].item()) == ([[9, 3], [2, 4]], 9)
    assert x.set_(source, [2, 4]).tolist() == [[0, 9, 2, 3], [4, 5, 0, 0]]
    assert (x.resize_([3]).tolist(), x.resize_([2, 2], True).tolist()) == ([0, 9, 2], [[0, 9], [2, 0]])
    assert x.set_().shape == [0]


@pytest.mark.parametrize("shape, offset", [((3, 4), 1), ((6, 2), 0), ((4, 4), -2), ((0, 3), 0), ((3, 3), 9)])
def test_triangles_and_diagonals(shape, offset):
    assert (
        paddle.tril_indices(*shape, offset).tolist() == np.array(np.tril_indices(shape[0], offset, shape[1])).tolist()
    )
    assert (
        paddle.triu_indices(*shape, offset).tolist() == np.array(np.triu_indices(shape[0], offset, shape[1])).tolist()
    )
    assert paddle.zeros(shape).fill_diagonal_(1, offset).tolist() == np.eye(*shape, offset).tolist()
    assert paddle.zeros([3] * 3).fill_diagonal_(1).nonzero().tolist() == [[0] * 3, [1] * 3, [2] * 3]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda x: x.as_strided([7], [1]), "as_strided: .*0 to 6, but there are 6"),
        (lambda x: x.as_strided([2], [-1]), "as_strided: .*-1"),
        (lambda x: x.as_strided([5], [2**62]), "as_strided: "),
        (lambda x: x.as_strided([2], [1], 3), "as_strided: .*bytes"),
        (lambda x: x.as_strided([2, 2], [1]), "as_strided: .*length"),
        (lambda x: x.unfold(1, 4, 1), "unfold: .*4"),
        (lambda x: x.unfold(1, 2, 0), "unfold: .*step"),
        (lambda x: x.masked_scatter(x > 0, x[0]), "masked_scatter: .*6 elements"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=f"^{message}"):
        call(paddle.ones([2, 3]))
