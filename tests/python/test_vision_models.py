"""The image classifiers: their parameters, their results and their weights files."""

import hashlib
import io
import math

import numpy as np
import pytest
from oracle import needs_paddle, run_on_paddle
from served_files import serving

import sampan as paddle
from sampan.vision import models
from sampan.vision.models import _weights

# The trainable parameters of each network in Paddle, for 1,000 classes.
COUNTS = {
    "alexnet": 61_100_840,
    "densenet121": 7_978_856,
    "densenet161": 28_681_000,
    "inception_v3": 23_834_568,
    "mobilenet_v1": 4_231_976,
    "mobilenet_v2": 3_504_872,
    "mobilenet_v3_large": 5_483_032,
    "mobilenet_v3_small": 2_542_856,
    "resnet18": 11_689_512,
    "resnet152": 60_192_808,
    "resnext50_32x4d": 25_028_904,
    "shufflenet_v2_x1_0": 2_278_604,
    "squeezenet1_0": 1_248_424,
    "squeezenet1_1": 1_235_496,
    "vgg16": 138_357_544,
    "wide_resnet50_2": 68_883_240,
}

# The side of an input, and the channels of the features.
SMALL = {
    "densenet121": (32, 1024),
    "inception_v3": (75, 2048),
    "mobilenet_v1": (32, 1024),
    "mobilenet_v2": (32, 1280),
    "mobilenet_v3_small": (32, 576),
    "resnet18": (32, 512),
    "shufflenet_v2_x0_25": (32, 512),
    "squeezenet1_1": (32, 512),
}


@pytest.mark.parametrize("name", COUNTS)
def test_parameter_counts(name, monkeypatch):
    def holding_its_size(layer, shape, attr=None, *others, create=paddle.nn.Layer.create_parameter, **options):
        return (
            None if attr is False else create(layer, [1], paddle.nn.initializer.Constant(math.prod(shape)), "float64")
        )

    monkeypatch.setattr(paddle.nn.Layer, "create_parameter", holding_its_size)
    state = getattr(models, name)().state_dict()
    assert sum(x.item() for key, x in state.items() if not key.endswith(("_mean", "_variance"))) == COUNTS[name]


@pytest.mark.parametrize("name", SMALL)
def test_features_without_the_head(name):
    side, channels = SMALL[name]
    model = getattr(models, name)(num_classes=0, with_pool=False).eval()
    with paddle.no_grad():
        assert model(paddle.ones([2, 3, side, side])).shape == [2, channels, 1, 1]


def test_every_parameter_trains_and_a_head_can_be_replaced():
    model = models.shufflenet_v2_x0_25()
    model._fc = paddle.nn.Linear(512, 3)
    result = model(paddle.randn([2, 3, 32, 32]))
    result.sum().backward()
    assert result.shape == [2, 3] and all(x.grad is not None for x in model.parameters() if not x.stop_gradient)
    assert models.LeNet()(paddle.ones([1, 1, 28, 28])).shape == [1, 10]


def test_pretrained_weights(tmp_path, monkeypatch):
    source, x = models.squeezenet1_1(num_classes=4).eval(), paddle.randn([1, 3, 32, 32])
    paddle.save(source.state_dict(), stream := io.BytesIO())
    with serving(tmp_path) as server:
        server.files["/s.pdparams"] = stream.getvalue()
        published = {"squeezenet1_1": (f"{server.url}/s.pdparams", hashlib.md5(stream.getvalue()).hexdigest())}
        monkeypatch.setattr(_weights, "PUBLISHED", published)
        for pretrained in (True, path := tmp_path / "weights/s.pdparams"):
            assert models.squeezenet1_1(pretrained, num_classes=4).eval()(x).tolist() == source(x).tolist()
        with pytest.raises(ValueError, match=r"no weights are published for mobilenet_v2 at scale 0\.25"):
            models.mobilenet_v2(True, 0.25)
    with pytest.raises(ValueError, match="holds no weights of mobilenet_v2"):
        models.mobilenet_v2(path, 0.25)
    with pytest.raises(ValueError, match="depth is 20"):
        models.ResNet(models.resnet.BasicBlock, 20)


ON_PADDLE = """
import sys, numpy as np, paddle
for name in sys.argv[2:]:
    model = getattr(paddle.vision.models, name)()
    x = paddle.randn([2, 3, 224, 224])
    for key, value in model.state_dict().items():
        if key.endswith("bias"):
            value.set_value(paddle.randn(value.shape) / 10)
    model.eval()
    paddle.save({"state": model.state_dict(), "x": x, "y": model(x)}, f"{sys.argv[1]}/{name}")
"""


@needs_paddle
def test_weights_of_paddle_give_its_results(tmp_path):
    names = [*SMALL, "alexnet", "googlenet"]
    run_on_paddle("-c", ON_PADDLE, str(tmp_path), *names)
    for name in names:
        stored, model = paddle.load(tmp_path / name), getattr(models, name)().eval()
        assert model.set_state_dict(stored["state"]) == ([], [])
        expected = np.array(stored["y"])
        np.testing.assert_allclose(np.array(model(stored["x"])), expected, atol=1e-3 * abs(expected).max())
