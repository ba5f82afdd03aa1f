"""Models that run unchanged on sampan and on Paddle, so that each can load what the other exports.

python portable_models.py PACKAGE export FOLDER   writes each model, with sample inputs and its eager outputs
python portable_models.py PACKAGE check FOLDER    runs every model there, and prints what differs as JSON
"""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

paddle = importlib.import_module(sys.argv[1] if __name__ == "__main__" else "sampan")
nn, F = paddle.nn, paddle.nn.functional


def convolutional():
    return nn.Sequential(
        nn.Conv2D(1, 6, 3, padding=1),
        nn.BatchNorm2D(6),
        nn.ReLU(),
        nn.MaxPool2D(2),
        nn.Conv2D(6, 6, 3, padding=1, groups=6),
        nn.Hardswish(),
        nn.Flatten(),
        nn.Dropout(0.3),
        nn.Linear(96, 10),
        nn.Softmax(),
    )


class Residual(nn.Layer):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.main = nn.Sequential(
            nn.Conv2D(inputs, outputs, 3, stride, 1, bias_attr=False),
            nn.BatchNorm2D(outputs),
            nn.ReLU(),
            nn.Conv2D(outputs, outputs, 3, 1, 1, bias_attr=False),
            nn.BatchNorm2D(outputs),
        )
        self.shortcut = nn.Identity() if stride == 1 else nn.Conv2D(inputs, outputs, 1, stride)

    def forward(self, x):
        return F.relu(self.main(x) + self.shortcut(x))


def resnet():
    stem = [nn.Conv2D(3, 8, 7, 2, 3), nn.BatchNorm2D(8), nn.ReLU(), nn.MaxPool2D(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(16, 5)]
    return nn.Sequential(*stem, Residual(8, 8, 1), Residual(8, 16, 2), *head)


class Transformer(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.positions = nn.Embedding(20, 16, padding_idx=0), nn.Embedding(32, 16)
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 4, 32, activation="gelu"), 2)
        self.head = nn.Linear(16, 3)

    def forward(self, ids):
        length = paddle.shape(ids)[1]
        mask = paddle.triu(paddle.full([length, length], -1e4), 1)
        hidden = self.encoder(self.words(ids) + self.positions(paddle.arange(length)), mask)
        return self.head(hidden[:, -1]), hidden.reshape([ids.shape[0] * ids.shape[1], 16])


class Segmenter(nn.Layer):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv2D(3, 4, 3, 2, "SAME")
        self.norm, self.slope = nn.GroupNorm(2, 4), nn.PReLU(4)
        self.up = nn.Conv2DTranspose(4, 2, 2, 2)

    def forward(self, x):
        low = self.slope(self.norm(self.down(x)))
        context = F.interpolate(F.avg_pool2d(low, 2, ceil_mode=True), low.shape[2:], mode="bilinear")
        joined = paddle.concat([self.up(low + context), F.interpolate(low, scale_factor=2)], 1)
        return F.interpolate(joined, paddle.shape(x)[2:], mode="bilinear", align_corners=True)


def arithmetic(x, y):
    positive = x.abs() + 0.5
    return [
        *((x + 1) * y, 1 - x, x * y, x / positive, 2 / positive, -x, x**2, positive**y, x // positive, x % positive),
        *(x > 0, x >= y, x < y, x <= 1, x == y, x != y, (x > 0) & (y > 0), ~(x > 0), paddle.logical_or(x > 0, y > 0)),
        *(x.maximum(y), x.minimum(y), paddle.fmax(x, y), paddle.atan2(x, y), x.clip(-1, 1), x.clip(min=0)),
        *(paddle.where(x > 0, x, y), paddle.lerp(x, y, 0.3), paddle.add_n([x, y]), x.scale(2, 1, False)),
        *(x.floor(), x.ceil(), x.round(), x.sign(), x.square(), x.exp(), x.sin(), x.cos(), x.tanh(), x.erf()),
        *(positive.sqrt(), positive.rsqrt(), positive.log(), positive.log2(), positive.reciprocal(), x.isnan()),
        *(x.astype("int32") * 3 + 1, (x * 9).astype("int64") // 2, (x * 9).astype("int64") / 2, (x * 2).detach()),
        *(paddle.isclose(x, y, atol=1.0), x + paddle.to_tensor([1.5, 2, 3, 4, 5, 6]), paddle.allclose(x, x)),
    ]


def activations(x, y):
    plain = [F.relu, F.relu6, F.leaky_relu, F.elu, F.selu, F.celu, F.gelu, F.silu, F.swish, F.mish, F.softplus]
    plain += [F.sigmoid, F.log_sigmoid, F.hardsigmoid, F.hardswish, F.hardtanh, F.softsign, F.tanhshrink]
    plain += [F.softshrink, F.hardshrink, F.thresholded_relu, F.softmax, F.log_softmax, F.normalize]
    return [F.gelu(y, approximate=True), F.softmax(y, 0), *[function(x * 3) for function in plain]]


def reductions(x, y):
    return [
        *(x.sum(), x.sum(1, keepdim=True), (x > 0).sum(0), x.mean(), x.mean(0), x.prod(1), x.max(), x.min(1)),
        *(x.amax(1), x.logsumexp(1), (x > 0).all(), (x > 0).any(1), x.std(1), x.var(), x.norm(), x.norm(1, 1)),
        *(x.argmax(), x.argmax(1), x.argmin(0, True), x.cumsum(), x.cumsum(1), x.cumprod(1), x.numel()),
        *(x.sort(), x.argsort(0, True), *x.topk(2), *paddle.unique((x * 2).astype("int64"), True, True, True)),
        *(x @ y.T, paddle.matmul(x, y, transpose_x=True), paddle.bmm(x[None], y.T[None]), paddle.dot(x[0], y[0])),
    ]


def movement(x, y):
    rows = paddle.shape(x)[0]
    return [
        *(x.reshape([-1, 2]), x.reshape([0, 2, 3]), x.T, x.flatten(), x.unsqueeze([0, -1]).squeeze(0), x.clone()),
        *(x.expand([2, -1, 6]), x[:1].expand_as(y), x.tile([2, 1]), x.flip(0), x.roll(1, 0), x.roll(2)),
        *(paddle.concat([x, y], 1), paddle.stack([x, y], -1), *x.split([2, -1], 1), *x.chunk(3, 1), x.unbind(1)[2]),
        *(
            x[0],
            x[-1],
            x[:, ::2],
            x[:, None],
            x[::-1],
            x[:, 4:0:-2],
            x[:, -2::-1],
            x[:, 4:-1:-1],
            x[: rows - 1],
            x[rows - 1, 1:],
        ),
        *(paddle.tril(x), paddle.triu(x, 1), paddle.diag(x[0]), x.diagonal(), x.repeat_interleave(2, 0)),
        *(paddle.zeros_like(x), paddle.full_like(x, 2), paddle.ones([rows, 2]), paddle.full([rows], x.sum())),
        *(paddle.arange(1, rows * 2, 3), paddle.arange(0.0, 1.0, 0.25), paddle.linspace(0, 1, 5), paddle.eye(3)),
        *(*paddle.meshgrid(x[0], y[:, 0]), F.pad(x, [1, 0, 2, 1], value=3.0), paddle.slice(x, [1], [1], [-1])),
    ]


def indexing(x, y):
    index, order = paddle.to_tensor([2, 0]), y.argsort(1)
    return [
        *(x[index], x[:, index], x[index, index], x[x > 0], x[index - 2], paddle.gather(x, index, 1)),
        *(x.index_select(index), paddle.gather_nd(x, index[None]), paddle.take_along_axis(x, order, 1)),
        *(paddle.put_along_axis(x, order, y, 1), paddle.put_along_axis(x, order // 2, y, 1, "add")),
        *(paddle.scatter(x, index, y[:2]), paddle.scatter(x, index * 0, y[:2], False), paddle.nonzero(x > 0)),
        *(paddle.scatter_nd_add(x, index[:, None], y[index]), paddle.index_add(x, index, 0, y[index])),
        *(x.masked_select(y > 0), x.masked_fill(y > 0, 1.5), F.one_hot(order, 6)),
    ]


def assignment(x, y):
    a, b, c, d, e = x * 1, x * 2, x * 3, x * 4, x * 5
    a[0] = 1.0
    b[:, 1:5:2] = y[:, :2]
    c[paddle.to_tensor([2, 0])] = y[:2]
    d[y > 0] = 0.5
    e += y
    e[-1, ::-1] = y[0]
    return a, b, c, d, e


def losses(x, y):
    labels, chances = y.argmax(1), F.sigmoid(y)
    return [
        *(F.cross_entropy(x, labels), F.cross_entropy(x, labels, ignore_index=1, reduction="none")),
        *(F.cross_entropy(x, F.softmax(y), soft_label=True), F.mse_loss(x, y), F.l1_loss(x, y)),
        *(F.binary_cross_entropy_with_logits(x, chances), F.binary_cross_entropy(F.sigmoid(x), chances)),
        F.smooth_l1_loss(x, y),
    ]


def images(x):
    kernel, line = paddle.linspace(-1, 1, 72).reshape([4, 2, 3, 3]), x[:, :, 0]
    last = x.transpose([0, 2, 3, 1])
    return [
        *(F.conv2d(x, kernel, None, 2, [0, 1, 2, 0], groups=2), F.conv2d(x, kernel, dilation=2, groups=2)),
        *(F.conv2d(last, kernel, groups=2, data_format="NHWC"), F.conv1d(line, kernel[:, :, 0], groups=2)),
        *(F.conv2d_transpose(x, kernel, None, 2, 1, 1), F.conv1d_transpose(line, kernel[:, :, 0], stride=2)),
        *(F.avg_pool2d(x, 3, 2, 1, exclusive=False), F.max_pool2d(last, 2, data_format="NHWC")),
        *(*F.max_pool2d(x, 2, return_mask=True), F.adaptive_avg_pool2d(x, [3, 2]), F.adaptive_max_pool2d(x, 2)),
        *(F.max_pool1d(line, 2), F.avg_pool1d(line, 3, 1, 1), F.max_pool2d(x, 3, 2, "SAME"), F.instance_norm(x)),
        *(F.interpolate(x, scale_factor=1.5, mode="bilinear"), F.interpolate(x, [5, 9], mode="bicubic")),
        *(F.interpolate(x, [3, 11]), F.interpolate(x, [4, 4], mode="area"), F.grid_sample(x, last[..., :2] / 2)),
        *(F.pad(x, [1, 2, 0, 1]), F.pad(x, [1, 2, 0, 1], "reflect"), F.pad(x, [2, 0, 1, 1], "replicate")),
        F.scaled_dot_product_attention(x, x, x, is_causal=True),
    ]


# For each: what makes it, and the declared shape, the sample shape and the dtype of each input.
TWO_MATRICES = [([None, 6], [5, 6], "float32")] * 2
MODELS = {
    "convolutional": (convolutional, [([None, 1, 8, 8], [3, 1, 8, 8], "float32")]),
    "resnet": (resnet, [([None, 3, 32, 32], [2, 3, 32, 32], "float32")]),
    "transformer": (Transformer, [([None, None], [3, 7], "int64")]),
    "segmenter": (Segmenter, [([None, 3, None, None], [2, 3, 13, 18], "float32")]),
    "images": (lambda: images, [([None, 4, 7, 8], [2, 4, 7, 8], "float32")]),
} | {
    function.__name__: (lambda function=function: function, TWO_MATRICES)
    for function in (arithmetic, activations, reductions, movement, indexing, assignment, losses)
}


def as_list(outputs):
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]


def save_sample(prefix, inputs, outputs):
    arrays = {f"input_{i}": x.numpy() for i, x in enumerate(inputs)}
    np.savez(f"{prefix}.npz", **arrays, **{f"output_{i}": y.numpy() for i, y in enumerate(as_list(outputs))})


def export(name, folder):
    make, inputs = MODELS[name]
    rng = np.random.default_rng(0)
    model = make()
    if isinstance(model, nn.Layer):
        model.eval()
        for key, value in model.state_dict().items():
            noise = rng.uniform(0.5, 1.5, value.shape) if "variance" in key else rng.normal(0, 0.3, value.shape)
            value.set_value(noise.astype("float32"))
    samples = [
        paddle.to_tensor(rng.integers(0, 20, shape) if dtype == "int64" else rng.normal(size=shape), dtype)
        for _, shape, dtype in inputs
    ]
    save_sample(folder / name, samples, model(*samples))
    paddle.jit.save(model, str(folder / name), [paddle.static.InputSpec(shape, dtype) for shape, _, dtype in inputs])


def run_loaded(prefix, inputs):
    return [y.numpy() for y in as_list(paddle.jit.load(str(prefix))(*map(paddle.to_tensor, inputs)))]


def run_predictor(prefix, inputs):
    config = paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    config.disable_mkldnn()
    config.disable_glog_info()
    predictor = paddle.inference.create_predictor(config)
    for name, array in zip(predictor.get_input_names(), inputs, strict=True):
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]


def differences(prefix, run):
    """What is wrong with the outputs of the model at `prefix` on its sample, as a list of messages."""
    with np.load(f"{prefix}.npz") as sample:
        inputs, expected = ([sample[key] for key in sample if key.startswith(kind)] for kind in ("input", "output"))
    found = []
    for i, (got, want) in enumerate(zip(run(prefix, inputs), expected, strict=True)):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            found.append(f"output {i} is {got.dtype} {got.shape}, not {want.dtype} {want.shape}")
        elif want.dtype.kind in "fc":
            scale = np.abs(want[np.isfinite(want)]).max(initial=1)
            if not np.allclose(got, want, rtol=0, atol=1e-4 * scale, equal_nan=True):
                found.append(f"output {i} is off by {np.abs(got - want).max()}")
        elif not np.array_equal(got, want):
            found.append(f"output {i} differs")
    return found


def check(folder):
    faults = {}
    for prefix in sorted(path.with_suffix("") for path in folder.glob("*.npz")):
        with np.load(f"{prefix}.npz") as sample:
            is_complex = any(array.dtype.kind == "c" for array in sample.values())
        # Paddle's predictor has no complex inputs or outputs.
        for run in [run_loaded] if is_complex else [run_loaded, run_predictor]:
            try:
                found = differences(prefix, run)
            except Exception as error:
                found = [str(error)[-400:]]
            if found:
                faults[f"{prefix.name} {run.__name__}"] = found
    return faults


def on_real_paddle(command, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    arguments = [os.environ["SAMPAN_PADDLE_PYTHON"], __file__, "paddle", command, folder]
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


if __name__ == "__main__":
    if sys.argv[2] == "export":
        for model_name in MODELS:
            export(model_name, Path(sys.argv[3]))
    print(json.dumps(check(Path(sys.argv[3])) if sys.argv[2] == "check" else {}))
