"""What the op table's small samples miss: blocking, threading, special values and errors."""

import numpy as np
import pytest

import sampan as paddle
import sampan.nn.functional as F

INF = float("inf")


def tensors(*shapes, dtype="float32", grad=False):
    rng = np.random.default_rng(0)
    return [paddle.to_tensor(rng.standard_normal(s).astype("float32"), dtype, stop_gradient=not grad) for s in shapes]


def assert_float32_matches_float64(function, *shapes, order=1):
    """The fused kernels against the bodies, which is what float64 runs."""
    results = []
    for dtype in ("float32", "float64"):
        inputs = tensors(*shapes, dtype=dtype, grad=True)
        found = latest = [function(*inputs)]
        for step in range(1, order + 1):
            seeds = tensors(*(y.shape for y in latest), dtype=dtype)
            total = sum((y * y * seed).sum() for y, seed in zip(latest, seeds, strict=True))
            latest = paddle.grad(total, inputs, create_graph=step < order)
            found = found + latest
        results.append(found)
    for fused, body in zip(*results, strict=True):
        np.testing.assert_allclose(fused.numpy(), body.numpy(), atol=2e-5 * np.abs(body.numpy()).max())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_are_exact_at_every_size_and_stride(dtype):
    rng = np.random.default_rng(0)
    sizes = [1, 1, 2, 3, 5, 6, 7, 13, 16, 17, 33, 64, 65, 100, 257, 600, 1100, 4200]

    def factor(rows, columns):
        step = rng.choice([1, 1, 2])
        if rng.random() < 0.5:
            array = rng.integers(-3, 4, (rows, columns * step)).astype(dtype)
            return array[:, ::step], paddle.to_tensor(array)[:, ::step]
        array = rng.integers(-3, 4, (columns, rows + step - 1)).astype(dtype)
        return array[:, :rows].T, paddle.to_tensor(array)[:, :rows].t()

    for rows, depth, columns in rng.choice(sizes, (400, 3)).tolist():
        if rows * depth * columns < 2e7 and max(rows * depth, depth * columns, rows * columns) < 3e5:
            (a, x), (b, w), (c, bias) = factor(rows, depth), factor(depth, columns), factor(1, columns)
            np.testing.assert_array_equal(paddle.matmul(x, w).numpy(), a @ b)
            np.testing.assert_array_equal(F.linear(x, w, bias[0]).numpy(), a @ b + c)


def test_integer_products_are_exact():
    x = paddle.to_tensor([[2**31 + 1, 1]])
    assert paddle.matmul(x, x, transpose_y=True).item() == (2**31 + 1) ** 2 + 1


def test_zero_times_infinity_is_nan_in_a_product():
    assert np.isnan(paddle.matmul(paddle.zeros([9, 20]), paddle.full([20, 9], INF)).numpy()).all()


def test_addmm_with_no_beta_ignores_nan():
    ones = paddle.ones([2, 2])
    assert paddle.addmm(paddle.full([2, 2], float("nan")), ones, ones, beta=0).tolist() == [[2, 2], [2, 2]]


@pytest.mark.parametrize(
    ("queries", "keys", "causal"),
    [(130, 130, True), (50, 301, True), (101, 20, True), (1, 70, False), (200, 33, False)],
)
def test_attention_across_bands(queries, keys, causal):
    (mask,) = tensors((2, 1, 1, keys))
    assert_float32_matches_float64(
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal),
        (2, queries, 4, 20),
        (2, keys, 2, 20),
        (2, keys, 2, 33),
    )


def test_attention_drops_weights_only_in_training():
    query, key = tensors((1, 200, 1, 4), (1, 50, 1, 4))
    value = paddle.eye(50).reshape([1, 50, 1, 50])
    weights = F.scaled_dot_product_attention(query, key, value, dropout_p=0.25, training=False).numpy()
    dropped = F.scaled_dot_product_attention(query, key, value, dropout_p=0.25).numpy()
    assert (weights > 0).all()
    assert 0.2 < (dropped == 0).mean() < 0.3
    np.testing.assert_allclose(dropped, np.where(dropped == 0, 0, weights / 0.75), rtol=1e-4)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (F.linear, [(2, 3, 4), (4, 5), (5,)]),
        (lambda x: F.softmax(x, 1), [(2, 5, 3)]),
        (F.log_softmax, [(3, 5)]),
        (lambda x: F.cross_entropy(x, paddle.to_tensor([1, -100, 4])), [(3, 5)]),
        (lambda x, w, b: F.layer_norm(x, [3, 4], w, b), [(2, 3, 4), (12,), (3, 4)]),
        (lambda x: F.layer_norm(x, 7), [(7,)]),
        (lambda x, w: F.rms_norm(x, [5], w)[0], [(3, 5), (5,)]),
        (lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True), [(2, 5, 4, 3), (2, 5, 2, 3), (2, 5, 2, 6)]),
        (F.scaled_dot_product_attention, [(2, 5, 2, 3), (2, 4, 2, 3), (2, 4, 2, 3), (5, 4)]),
    ],
)
def test_higher_gradients_of_fused_kernels(function, shapes):
    assert_float32_matches_float64(function, *shapes, order=3)


def test_long_and_many_rows():
    labels = paddle.to_tensor(np.arange(9) * 500)
    assert_float32_matches_float64(F.softmax, (9, 5003))
    assert_float32_matches_float64(lambda x: F.log_softmax(x, 1), (3, 2100, 19))
    assert_float32_matches_float64(lambda x: F.cross_entropy(x, labels, reduction="none"), (9, 5003))
    assert_float32_matches_float64(lambda x, w, b: F.layer_norm(x, 77, w, b), (1000, 77), (77,), (77,))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_softmax_of_special_values(dtype):
    x = paddle.to_tensor([[1e30, 1e30, -INF], [0, np.nan, 1], [-INF, -INF, -INF], [0, -1e4, -INF]], dtype)
    np.testing.assert_array_equal(F.softmax(x).numpy(), [[0.5, 0.5, 0], [np.nan] * 3, [np.nan] * 3, [1, 0, 0]])
    assert F.log_softmax(x)[3].tolist() == [0, -1e4, -INF]
    assert F.softmax(paddle.to_tensor(3.0, dtype)).item() == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ignored_samples_have_no_loss_or_gradient(dtype):
    x = paddle.to_tensor([[np.nan, INF], [0, -INF]], dtype, stop_gradient=False)
    loss = F.cross_entropy(x, paddle.to_tensor([-100, 0]))
    loss.backward()
    assert (loss.item(), x.grad.tolist()) == (0, [[0, 0], [0, 0]])
    assert F.cross_entropy(x, paddle.to_tensor([1, 1]), ignore_index=1).item() == 0


def test_layer_norm_keeps_small_differences_between_large_values():
    x = paddle.to_tensor([[4095.0, 4097.0] * 20])
    np.testing.assert_allclose(F.layer_norm(x, 40).numpy(), [[-1, 1] * 20], rtol=1e-5)


def test_rms_norm_also_gives_the_inverse_root():
    _, inverse = F.rms_norm(paddle.full([2, 3, 4], 2.0), [4], eps=0)
    assert inverse.tolist() == [0.5] * 6


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_norm_neither_overflows_nor_vanishes(unit):
    assert paddle.norm(paddle.to_tensor([3 * unit, 4 * unit])).item() == pytest.approx(5 * unit, rel=1e-6, abs=0)


@pytest.mark.parametrize("p", [0.5, 1, 2, 3])
def test_norm_has_zero_gradient_at_zero(p):
    x = paddle.to_tensor([0.0, 0.0], stop_gradient=False)
    assert paddle.grad(paddle.norm(x, p), x)[0].tolist() == [0, 0]


def ones(*shape):
    return paddle.ones(shape)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: paddle.matmul(ones(8, 32), ones(64, 10)),
            ValueError,
            r"matmul: x is \[8, 32\] and y is \[64, 10\]; x's last size \(32\) must equal y's first \(64\)",
        ),
        (lambda: paddle.matmul(ones(), ones(3)), ValueError, "matmul: .*0-d"),
        (lambda: paddle.matmul(ones(2, 3, 3), ones(4, 3, 3)), ValueError, "matmul: .*broadcast"),
        (lambda: paddle.bmm(ones(1, 3, 3), ones(4, 3, 3)), ValueError, "bmm: .*first sizes"),
        (lambda: paddle.dot(ones(3), ones(4)), ValueError, "dot: .*same shape"),
        (lambda: paddle.t(ones(1, 2, 3)), ValueError, "t: .*two axes"),
        (lambda: paddle.norm(ones(2, 2), 3, [0, 1]), ValueError, "p is 3"),
        (lambda: F.linear(ones(2, 3), ones(4, 5)), ValueError, "linear: .*weight's first"),
        (lambda: F.linear(ones(2, 3), ones(3, 5), ones(4)), ValueError, r"linear: .*bias is \[4\]"),
        (lambda: F.softmax(ones(2, 3), 2), (ValueError, IndexError), "softmax: .*axis"),
        (lambda: F.layer_norm(ones(2, 3), 4), ValueError, "layer_norm: .*normalized_shape"),
        (lambda: F.layer_norm(ones(2, 3), 3, ones(4)), ValueError, "layer_norm: weight has 4"),
        (lambda: F.layer_norm(ones(2, 3).astype("int32"), 3), TypeError, "layer_norm: got int32"),
        (lambda: F.cross_entropy(ones(1, 3), paddle.to_tensor([3])), IndexError, "cross_entropy: the label 3"),
        (lambda: F.cross_entropy(ones(1, 3).astype("float64"), paddle.to_tensor([-1])), IndexError, "the label -1"),
        (lambda: F.cross_entropy(ones(2, 3), paddle.to_tensor([0])), ValueError, r"cross_entropy: .*must be \[2\]"),
        (lambda: F.cross_entropy(ones(2, 3), ones(2, 2), soft_label=True), ValueError, "soft labels"),
        (lambda: F.nll_loss(ones(1, 3), paddle.to_tensor([0]), ones(2)), ValueError, "nll_loss: weight"),
        (lambda: F.nll_loss(ones(1, 3), paddle.to_tensor([7])), IndexError, "nll_loss: the label 7"),
        (lambda: F.scaled_dot_product_attention(ones(1, 2, 3, 4), *[ones(1, 2, 2, 4)] * 2), ValueError, "multiple"),
        (lambda: F.scaled_dot_product_attention(*[ones(1, 2, 3, 4)] * 3, ones(3, 2)), ValueError, "the mask is"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_capture_with_unknown_batch_and_time(dtype):
    weight, bias = tensors((8, 8), (8,), dtype=dtype)

    def block(x, labels):
        heads = F.linear(F.layer_norm(x, 8, bias, bias), weight, bias).reshape([0, 0, 4, 2])
        shared = heads[:, :, :2]
        y = F.scaled_dot_product_attention(heads, shared, shared, is_causal=True).flatten(2)
        scores = paddle.bmm(F.normalize(y, axis=2), y.transpose([0, 2, 1]))
        return [
            F.cross_entropy(scores, labels, ignore_index=1, label_smoothing=0.1),
            F.cross_entropy(scores, F.softmax(scores), soft_label=True, label_smoothing=0.1),
            F.nll_loss(F.log_softmax(scores, 1), labels),
        ]

    graph = paddle._C.capture(block, [([-1, -1, 8], getattr(paddle, dtype)), ([-1, -1], paddle.int64)])
    for batch, time in [(1, 3), (4, 9)]:
        inputs = [*tensors((batch, time, 8), dtype=dtype), paddle.arange(batch * time).reshape([batch, time]) % time]
        for replayed, eager in zip(graph.run(inputs), block(*inputs), strict=True):
            np.testing.assert_allclose(replayed.numpy(), eager.numpy(), rtol=1e-5)
