import collections

import numpy as np
import pytest

import sampan as paddle
from sampan import geometric, to_tensor

ROW, COLPTR = to_tensor([1, 2, 2, 3, 0, 4, 1, 0]), to_tensor([0, 2, 4, 6, 7, 8, 8])


def test_segments():
    data, ids = to_tensor([[-1.0, 2.0], [-3.0, np.nan], [5.0, 6.0]]), to_tensor([2, 2, 0], "int32")
    np.testing.assert_array_equal(geometric.segment_max(data, ids), [[5, 6], [0, 0], [-1, np.nan]])
    np.testing.assert_array_equal(geometric.segment_min(data, ids), [[5, 6], [0, 0], [-3, np.nan]])
    assert geometric.segment_sum(to_tensor([2**60, 1]), to_tensor([0, 0])).tolist() == [2**60 + 1]
    assert geometric.segment_mean(data[:0], ids[:0]).shape == [0, 2]


def test_ties_share_the_gradient():
    x = to_tensor([1.0, 1.0, 0.0], stop_gradient=False)
    geometric.segment_max(x, to_tensor([0, 0, 0])).backward()
    assert x.grad.tolist() == [0.5, 0.5, 0]


def test_many_edges_are_added_in_their_order():
    rng = np.random.default_rng(0)
    x, (sources, targets) = rng.normal(size=(300, 37)), rng.integers(0, 300, (2, 5000))
    want = np.zeros_like(x)
    np.add.at(want, targets, x[sources])
    np.testing.assert_array_equal(geometric.send_u_recv(*map(to_tensor, (x, sources, targets))), want)


@pytest.mark.parametrize("out_size, rows", [(None, 3), (0, 3), (5, 5), (to_tensor([2]), 2), (to_tensor(-1), 3)])
def test_out_size(out_size, rows):
    assert geometric.send_u_recv(paddle.ones([3]), to_tensor([2]), to_tensor([1]), "max", out_size).shape == [rows]


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("source, target", [(3, 0), (-1, 0), (0, 3), (0, -1)])
def test_indices_are_checked(dtype, source, target):
    with pytest.raises(IndexError, match=r"send_u_recv: .*out of range"):
        geometric.send_u_recv(paddle.ones([3, 2], dtype), to_tensor([source]), to_tensor([target]))


def test_reindex():
    x, neighbors, count = to_tensor([5, 3]), to_tensor([9, 3, 7, 9]), to_tensor([3, 1], "int32")
    assert [y.tolist() for y in geometric.reindex_graph(x, neighbors, count)] == [
        [2, 1, 3, 2],
        [0, 0, 0, 1],
        [5, 3, 9, 7],
    ]
    both = geometric.reindex_heter_graph(x, [neighbors, to_tensor([1, 7])], [count, to_tensor([0, 2], "int32")])
    assert [y.tolist() for y in both] == [[2, 1, 3, 2, 4, 3], [0, 0, 0, 1, 1, 1], [5, 3, 9, 7, 1]]
    with pytest.raises(ValueError, match="reindex_graph: count must"):
        geometric.reindex_graph(x, neighbors, count + 1)


def test_all_neighbors_with_their_ids():
    found = geometric.sample_neighbors(ROW, COLPTR, to_tensor([2, 5, 3]), -1, paddle.arange(10, 18), True)
    assert [y.tolist() for y in found] == [[0, 4, 1], [2, 0, 1], [14, 15, 16]]
    with pytest.raises(IndexError, match="node 6"):
        geometric.sample_neighbors(ROW, COLPTR, to_tensor([6]))


@pytest.mark.parametrize("degree, size", [(5, 3), (70, 65)])
def test_samples_are_distinct_uniform_and_seeded(degree, size):
    def draw():
        paddle.seed(3)
        nodes = paddle.zeros([2000], "int64")
        return geometric.sample_neighbors(paddle.arange(degree), to_tensor([0, degree]), nodes, size)[0].numpy()

    picks = draw()
    assert (np.diff(np.sort(picks.reshape(-1, size))) > 0).all() and (picks == draw()).all()
    np.testing.assert_allclose(np.bincount(picks) / 2000, size / degree, atol=0.04)


def test_weighted_samples():
    paddle.seed(0)
    weights, nodes = to_tensor([1.0, 0.0, 3.0, 6.0]), paddle.zeros([4000], "int64")
    picks, _ = geometric.weighted_sample_neighbors(paddle.arange(4), to_tensor([0, 4]), weights, nodes, 2)
    pairs = collections.Counter(map(frozenset, picks.reshape([-1, 2]).tolist()))
    assert len(pairs) == 3
    assert pairs[frozenset([2, 3])] / 4000 == pytest.approx(0.3 * 6 / 7 + 0.6 * 3 / 4, abs=0.025)


def test_hops():
    found = paddle.incubate.graph_khop_sampler(ROW, COLPTR, to_tensor([3, 4, 3]), [-1, 5], paddle.arange(8), True)
    sources, targets, nodes, inputs, ids = (y.numpy() for y in found)
    assert (nodes.tolist(), inputs.tolist(), ids.tolist()) == ([3, 4, 1, 0, 2], [0, 1, 0], [6, 7, 2, 3, 0, 1])
    assert nodes[sources[:, 0]].tolist() == ROW.numpy()[ids].tolist()
    assert nodes[targets[:, 0]].tolist() == [3, 4, 1, 1, 0, 0]


def test_the_older_names():
    nodes = to_tensor([2, 0])
    neighbors, count = paddle.incubate.graph_sample_neighbors(ROW, COLPTR, nodes, sample_size=2)
    sources, targets, found = paddle.incubate.graph_reindex(nodes, neighbors, count)
    assert paddle.incubate.graph_send_recv(found, sources, targets, "max", 2).tolist() == [4, 2]
