import copy
import io
import pickle

import numpy as np
import pytest
import scipy.sparse

import sampan as paddle
from sampan import sparse
from sampan.sparse.nn import functional as S

F = paddle.nn.functional
FORMATS = ["coo", "csr", "hybrid"]


def holey(*shape, seed=0, axes=None):
    rng = np.random.default_rng(seed)
    axes = axes or len(shape)
    return rng.uniform(-0.9, 0.9, shape) * (rng.random(shape[:axes] + (1,) * (len(shape) - axes)) < 0.4) + 0.0


def stored(array, kind="coo"):
    x = paddle.to_tensor(array)
    return x.to_sparse_csr() if kind == "csr" else x.to_sparse_coo(x.ndim - (kind == "hybrid"))


def check(x, want):
    got = x.to_dense().numpy()
    assert got.shape == np.shape(want)
    np.testing.assert_allclose(got, want, 1e-6, 1e-9)
    if x.is_sparse_csr():
        np.testing.assert_array_equal(
            sparse.sparse_csr_tensor(x.crows(), x.cols(), x.values(), x.shape).to_dense(), got
        )


def test_the_parts_are_scipys():
    array = holey(5, 7)
    csr, coo, want = stored(array, "csr"), stored(array), scipy.sparse.csr_array(array)
    assert isinstance(csr, paddle.Tensor) and csr.is_sparse_csr() and coo.is_sparse_coo() and not coo.is_dense()
    assert (csr.crows().tolist(), csr.cols().tolist()) == (want.indptr.tolist(), want.indices.tolist())
    assert coo.indices().tolist() == np.array(want.nonzero()).tolist()
    assert coo.values().tolist() == want.data.tolist()
    assert (coo.nnz(), coo.shape, coo.size, coo.dtype, coo.is_coalesced()) == (
        want.nnz,
        [5, 7],
        35,
        paddle.float64,
        True,
    )


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("array", [holey(2, 3, 4), np.zeros((2, 3)), np.zeros((0, 3)), np.zeros((2, 3, 0))])
def test_conversions(kind, array):
    x = stored(array, kind)
    for y in (x, x.to_sparse_csr(), x.to_sparse_coo(1), x.to_sparse_coo(x.ndim), x.clone(), -x * -1, x + x - x):
        check(y, array)


def test_entries_at_one_position_add_up():
    x = sparse.sparse_coo_tensor([[1, 0, 1], [1, 0, 1]], [1.0, 2.0, 3.0], stop_gradient=False)
    check(x, [[2, 0], [0, 4]])
    check(sparse.square(x), [[4, 0], [0, 16]])
    assert not x.is_coalesced() and x.coalesce().values().tolist() == [2, 4]
    sparse.square(x).backward()
    check(x.grad, [[4, 0], [0, 8]])


def test_distinct_entries_keep_their_order():
    assert sparse.square(sparse.sparse_coo_tensor([[2, 0]], [3, 2])).values().tolist() == [9, 4]


@pytest.mark.parametrize(
    "name",
    [
        "sin",
        "tan",
        "asin",
        "atan",
        "sinh",
        "tanh",
        "asinh",
        "atanh",
        "square",
        "log1p",
        "expm1",
        "abs",
        "deg2rad",
        "rad2deg",
        "sqrt",
    ],
)
def test_entrywise(name):
    array = abs(holey(3, 4))
    check(getattr(sparse, name)(stored(array, "csr")), getattr(np, name)(array))


@pytest.mark.parametrize("left", FORMATS)
@pytest.mark.parametrize("right", FORMATS)
def test_arithmetic_and_products(left, right):
    a, b, c = holey(2, 3, 4), holey(2, 3, 4, seed=1), holey(2, 4, 5, seed=2)
    x, y, z = stored(a, left), stored(b, right), stored(c, right)
    dense_b, dense_c = paddle.to_tensor(b), paddle.to_tensor(c)
    with np.errstate(all="ignore"):
        check(x / y, a / b)
    for got, want in [
        *[(x + y, a + b), (x - y, a - b), (x * y, a * b), (2 * x / 4, a / 2), (x * dense_b[0, :, :1], a * b[0, :, :1])],
        *[(dense_b - x, b - a), (sparse.mask_as(dense_b, stored(a)), b * (a != 0))],
        *[(x @ z, a @ c), (x @ dense_c, a @ c), (dense_b @ z, b @ c), (x @ dense_c[0], a @ c[0])],
        *[(stored(a[0], left) @ dense_c, a[0] @ c), (sparse.mv(x, dense_c[0, :, 0]), a @ c[0, :, 0])],
        (sparse.addmm(x @ z, y, z, 2.0, 3.0), 2 * a @ c + 3 * b @ c),
    ]:
        check(got, want)


@pytest.mark.parametrize("kind", FORMATS)
def test_movement_and_sums(kind):
    a = holey(2, 3, 4)
    x = stored(a, kind)
    for order in ([1, 0, 2], [2, 0, 1], [0, -1, 1]):
        check(sparse.transpose(x, order), a.transpose(order))
    check(sparse.reshape(x, [-1, 4]), a.reshape(6, 4))
    check(sparse.reshape(x, [0, 6, 2]), a.reshape(2, 6, 2))
    check(sparse.slice(x, [1, -1], [1, -3], [9, 3]), a[:, 1:, -3:3])
    check(sparse.slice(x, [2], [3], [1]), a[:, :, 3:1])
    for axis in (0, 1, -1):
        check(sparse.sum(x, axis), a.sum(axis))
    check(sparse.sum(x, [0, 2], keepdim=True), a.sum((0, 2), keepdims=True))
    check(sparse.sum(x), a.sum().reshape([1] * (1 + (kind == "csr"))))


def test_the_dense_size_costs_nothing():
    n = 10**12
    x = sparse.sparse_coo_tensor([[n - 1, 5, n - 1], [7, n - 2, 7], [3, 3, 3]], [1.0, 2.0, 4.0], [n, n, n])
    y = sparse.transpose(S.relu(x + x), [1, 0, 2]).coalesce()
    assert (y.indices().tolist(), y.values().tolist()) == ([[7, n - 2], [n - 1, 5], [3, 3]], [10, 4])
    matrix = sparse.sum(x, 2)
    assert (matrix @ sparse.transpose(matrix, [1, 0])).values().tolist() == [4, 25]
    assert S.softmax(x).values().tolist() == [1, 1]
    cloud = sparse.sparse_coo_tensor([[0, 0], [9, 9], [9, 9], [9, 10]], [[1.0], [2.0]], [1, 10**6, 10**6, 10**6, 1])
    assert S.subm_conv3d(cloud, paddle.ones([3, 3, 3, 1, 1])).values().tolist() == [[3], [3]]
    assert S.conv3d(cloud, paddle.ones([3, 3, 3, 1, 1])).nnz() == 36


def test_gradients():
    a = holey(3, 4)
    x = stored(a, "csr")
    x.stop_gradient = False
    y = sparse.sin(x)
    (first,) = paddle.grad(y, x, create_graph=True)
    check(paddle.grad(first, x, retain_graph=True)[0], -np.sin(a))
    x.register_hook(lambda gradient: gradient * 2)
    y.backward(stored(holey(3, 4, seed=1)))
    assert x.grad.is_sparse_csr()
    check(x.grad, 2 * np.cos(a) * holey(3, 4, seed=1) * (a != 0))
    x.clear_gradient(False)
    assert x.grad is None and x.detach().stop_gradient and not x.stop_gradient

    source = paddle.to_tensor(a, stop_gradient=False)
    source.to_sparse_coo(2).values().sum().backward()
    check(source.grad, a != 0)


def test_making_one_leaves_the_values_trainable():
    values = paddle.to_tensor([1.0], stop_gradient=False)
    assert sparse.sparse_coo_tensor([[0]], values).stop_gradient and not values.stop_gradient


@pytest.mark.parametrize(
    "call",
    [
        *(paddle.exp, paddle.sum, paddle.to_tensor, np.asarray, lambda x: x.numpy(), lambda x: x[0], lambda x: x == x),
        *(lambda x: x**2, lambda x: paddle.concat([x, x]), lambda x: paddle.ones([2, 2]) // x, lambda x: x.scale_(2)),
        *(lambda x: paddle.add(paddle.ones([2, 2]), x), lambda x: paddle.matmul(x, x), paddle.nn.Linear(2, 2), list),
    ],
)
def test_dense_ops_say_that_it_is_sparse(call):
    with pytest.raises(TypeError, match="sparse tensor is not supported"):
        call(stored(np.eye(2, dtype="float32")))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: sparse.sparse_coo_tensor([[0, 3], [0, 1]], [1, 2], [9, 1]), "index 1 is out of range for axis 1"),
        (lambda: sparse.sparse_coo_tensor([[-1]], [1], [3]), "index -1"),
        (lambda: sparse.sparse_coo_tensor([[0.5]], [1]), "must hold integers"),
        (lambda: sparse.sparse_coo_tensor([[0, 1]], [1]), "name 2 entries"),
        (lambda: sparse.sparse_csr_tensor([0, 2, 1], [0], [1], [2, 2]), "must rise from 0"),
        (lambda: sparse.sparse_csr_tensor([0, 1], [0], [1], [2, 2]), "needs 3"),
        (lambda: sparse.sin(paddle.ones([2])), "sparse.sin: expected a sparse tensor"),
        (lambda: stored(np.eye(2)) + 1, "would fill every position"),
        (lambda: stored(np.eye(2)) @ paddle.ones([3, 2]), r"x is \[2, 2\] and y is \[3, 2\]"),
        (lambda: stored(np.eye(2)).crows(), "only the CSR format"),
        (lambda: paddle.ones([2]).nnz(), "the tensor is dense"),
        (lambda: sparse.cast(sparse.sparse_coo_tensor([[300]], [1]), "int8").indices(), "does not fit"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_printing():
    assert str(sparse.sparse_coo_tensor([[0, 1], [1, 2]], [1.0, -2.0])) == (
        "Tensor(shape=[2, 3], dtype=paddle.float32, place=Place(cpu), stop_gradient=True, \n"
        "       indices=[[0, 1],\n"
        "                [1, 2]], \n"
        "       values=[ 1., -2.])"
    )


@pytest.mark.parametrize("kind", FORMATS)
def test_copies_and_files(kind):
    array = holey(2, 3, 4)
    x = sparse.cast(stored(array, kind), "int32")
    copies = [copy.deepcopy(x), pickle.loads(pickle.dumps(x))]
    for wrap, unwrap in [(lambda x: x, lambda x: x), (lambda x: {"a": x}, lambda d: d["a"]), (lambda x: [x], list.pop)]:
        paddle.save(wrap(x), file := io.BytesIO(), protocol=2)
        assert b"sampan" not in file.getvalue()
        copies.append(unwrap(paddle.load(io.BytesIO(file.getvalue()))))
    for other in copies:
        assert str(other) == str(x)
        check(other, array)


def dense_convolution(array, weight, **options):
    convolve, layout = (F.conv2d, "NHWC") if array.ndim == 4 else (F.conv3d, "NDHWC")
    return convolve(array, weight.moveaxis([-1, -2], [0, 1]), data_format=layout, **options)


@pytest.mark.parametrize("dims", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"stride": 2, "padding": 1}, {"dilation": 2, "padding": 2}, {"stride": 2, "padding": "same"}, None]
)
def test_convolutions_match_dense_ones(dims, options):
    array = holey(2, *[4, 5, 6][:dims], 3, axes=dims + 1)
    x = paddle.to_tensor(array, stop_gradient=False)
    weight = paddle.to_tensor(np.random.default_rng(1).normal(size=[*[3, 2, 3][:dims], 3, 2]), stop_gradient=False)
    sites = paddle.to_tensor((array != 0).any(-1, keepdims=True))
    if options is None:
        got = getattr(S, f"subm_conv{dims}d")(x.to_sparse_coo(dims + 1), weight, dilation=2).to_dense()
        want = dense_convolution(x * sites, weight, dilation=2, padding=[2, 2, 2, 0, 2, 2][: 2 * dims]) * sites
    else:
        got = getattr(S, f"conv{dims}d")(x.to_sparse_coo(dims + 1), weight, **options).to_dense()
        want = dense_convolution(x * sites, weight, **options)
    check(got, want.numpy())
    for mine, theirs in zip(*(paddle.grad(y.square().sum(), [x, weight]) for y in (got, want))):
        check(mine, theirs.numpy())


@pytest.mark.parametrize("options", [{"stride": 1}, {"padding": 1}, {"ceil_mode": True}])
def test_max_pooling_sees_only_sites(options):
    array = holey(2, 3, 4, 5, 2, axes=4)
    want = F.max_pool3d(paddle.to_tensor(np.where(array == 0, -9, array)), 2, data_format="NDHWC", **options).numpy()
    check(sparse.nn.MaxPool3D(2, **options)(stored(array, "hybrid")), np.where(want == -9, 0, want))


def test_a_network_trains():
    paddle.seed(0)
    nn, x = sparse.nn, stored(holey(2, 6, 6, 6, 3, axes=4).astype("float32"), "hybrid")
    layers = [nn.SubmConv3D(3, 4, 3), nn.BatchNorm(4), nn.ReLU(), nn.Conv3D(4, 2, 2, 2), nn.LeakyReLU(0.2)]
    model = nn.SyncBatchNorm.convert_sync_batchnorm(paddle.nn.Sequential(*layers))
    assert type(model[1]) is nn.SyncBatchNorm
    np.testing.assert_allclose(model[1](model[0](x)).values().mean(0), 0, atol=1e-5)
    optimizer, losses = paddle.optimizer.Adam(0.05, parameters=model.parameters()), []
    for _ in range(15):
        losses.append((model(x).values() - 1).square().mean())
        losses[-1].backward()
        optimizer.step()
        optimizer.clear_grad()
    assert losses[-1] < losses[0] / 3


def test_attention():
    rng = np.random.default_rng(0)
    q, k, v = rng.normal(size=(3, 2, 3, 5, 4))
    pairs, keys, extra = rng.random((6, 5, 5)) < 0.6, rng.random((2, 5)) < 0.8, rng.random((5, 5)) < 0.8
    powers = np.exp(q @ k.swapaxes(2, 3) / 2) * pairs.reshape(2, 3, 5, 5) * keys[:, None, None] * extra
    q_, k_, v_, keys, extra = (paddle.to_tensor(x, "float64") for x in (q, k, v, keys, extra))
    got = S.attention(q_, k_, v_, stored(pairs, "csr"), keys, extra)
    check(got, powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300) @ v)


@pytest.mark.parametrize("center", [False, True])
def test_pca(center):
    array = holey(9, 5)
    u, s, v = sparse.pca_lowrank(stored(array, "csr"), 5, center)
    check(u * s @ v.T, array - center * array.mean(0))


@pytest.mark.parametrize("counts", [(3, 0, 5, 1, 2), (9, 0, 0, 0, 0, 0, 1)], ids=["even", "lopsided"])
def test_softmax_of_rows_with_unequal_counts(counts):
    stored = np.arange(9) < np.array(counts)[:, None]
    values = paddle.to_tensor(np.random.default_rng(0).normal(size=sum(counts)) * 3, stop_gradient=False)
    indices = paddle.to_tensor(np.stack(stored.nonzero()))
    x = paddle.sparse.sparse_coo_tensor(indices, values, stored.shape, stop_gradient=False)
    indices.zero_()
    found = paddle.sparse.nn.functional.softmax(x.to_sparse_csr()).values()
    expected = paddle.concat([row.softmax(0) for row in values.split([count for count in counts if count])])
    np.testing.assert_allclose(found.numpy(), expected.numpy())
    gradients = [paddle.grad(y.square().sum(), values)[0].numpy() for y in (found, expected)]
    np.testing.assert_allclose(*gradients, atol=1e-12)
