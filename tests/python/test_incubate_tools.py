"""Structured sparsity, the inference decorator and the tuning switches."""

import numpy as np
import pytest

import sampan as paddle
from sampan import incubate, nn
from sampan.incubate import asp


def test_pruned_weights_stay_zero_through_training():
    net = nn.Sequential(nn.Conv2D(8, 4, 2), nn.Flatten(), nn.Linear(4, 6), nn.Linear(6, 2))
    optimizer, before = asp.decorate(paddle.optimizer.Adam(0.1, parameters=net.parameters())), net[2].weight.numpy()
    asp.set_excluded_layers([net[3].full_name() + "."])
    masks = asp.prune_model(net)
    asp.reset_excluded_layers()
    assert list(masks) == [net[0].weight.name, net[2].weight.name]
    np.testing.assert_array_equal(masks[net[2].weight.name], abs(before) > np.median(abs(before), 0))
    net(paddle.rand([3, 8, 2, 2])).sum().backward()
    optimizer.step()
    optimizer.set_state_dict(optimizer.state_dict())
    assert ((net[0].weight.numpy().reshape(4, 2, 4, 2, 2) != 0).sum(2) == 2).all()
    assert [asp.calculate_density(net[index].weight) for index in (0, 2, 3)] == [0.5, 0.5, 1]


def test_square_masks_bound_rows_and_columns():
    weights = np.random.default_rng(0).normal(size=(8, 8))
    greedy, best = (asp.create_mask(weights, asp.MaskAlgo[name]) for name in ("MASK_2D_GREEDY", "MASK_2D_BEST"))
    for axis in 1, 3:
        assert (best.reshape(2, 4, 2, 4).sum(axis) == 2).all() and greedy.reshape(2, 4, 2, 4).sum(axis).max() == 2
    assert abs(weights * best).sum() >= abs(weights * greedy).sum() > abs(weights).sum() / 2


def test_a_layer_may_bring_its_own_pruning():
    class MyTable(nn.Embedding):
        pass

    asp.add_supported_layer(MyTable, lambda weight, m, n, algorithm, name: (weight * 0, weight * 0))
    layer = MyTable(3, 2)
    asp.prune_model(layer)
    assert asp.calculate_density(layer.weight) == 0


def test_inference_follows_shapes_and_plain_arguments():
    class Net(nn.Linear):
        def forward(self, x, scale=1.0):
            return nn.functional.dropout(super().forward(x), training=self.training) * scale

        @incubate.inference(cache_static_model=True)
        def twice(self, pair):
            return [Net.forward(self, x) for x in pair]

    net = incubate.inference(Net(3, 2))
    for rows, scale in (2, 1.0), (5, 1.0), (2, 3.0), (2, 1.0):
        x = paddle.rand([rows, 3])
        expected = (x @ net.weight + net.bias).numpy()
        np.testing.assert_allclose(net(x, scale=scale), expected * scale, atol=1e-5)
    np.testing.assert_allclose(net.twice([x * 0, x])[1], expected, atol=1e-5)
    assert len(net.forward._predictors) == 3 and incubate.jit.is_inference_mode(net) and net.training


def test_autotune_names_a_wrong_option(tmp_path):
    (path := tmp_path / "tune.json").write_text('{"kernel": {"enable": true}, "layout": {"enabled": true}}')
    with pytest.raises(ValueError, match="cannot take layout"):
        incubate.autotune.set_config(path)
