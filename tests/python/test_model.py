import io
import sys
import types

import numpy as np
import pytest

import sampan as paddle
from sampan import callbacks, nn
from sampan.hapi.progressbar import ProgressBar
from sampan.static import InputSpec

X = np.random.default_rng(0).normal(size=(32, 4)).astype("float32")
Y = (X[:, :1] + X[:, 1:2] > 0).astype("int64")
DATA = paddle.io.TensorDataset([X, Y])


class Stream(paddle.io.IterableDataset):
    def __iter__(self):
        return zip(X, Y)


class Diary(callbacks.Callback):
    def __init__(self):
        self.steps, self.epochs = [], 0

    def on_train_batch_end(self, step, logs=None):
        self.steps.append(step)

    def on_epoch_end(self, epoch, logs=None):
        self.epochs += 1


def prepared(rate=0.1, kind=paddle.optimizer.SGD, classes=2, **options):
    paddle.seed(1)
    with paddle.utils.unique_name.guard():
        model = paddle.Model(nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, classes)), InputSpec([None, 4]))
    model.prepare(kind(rate, parameters=model.parameters()), nn.CrossEntropyLoss(), paddle.metric.Accuracy(), **options)
    return model


def weights(model):
    return np.concatenate([p.numpy().ravel() for p in model.parameters()])


def test_fit_learns_and_reports(capsys):
    model = prepared(0.5)
    model.fit(DATA, DATA, batch_size=[8, 32], epochs=8, log_freq=2)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split(" - ")[0] for line in lines[1:7]] == [
        *("Epoch 1/8", "step 2/4", "step 4/4", "Eval begin...", "step 1/1", "Eval samples: 32")
    ]
    (scores,) = model.predict(DATA, batch_size=5, stack_outputs=True, verbose=0)
    result = model.evaluate(DATA, batch_size=32, verbose=0)
    assert result["acc"] == (scores.argmax(1) == Y[:, 0]).mean() > 0.9
    assert result["loss"] == pytest.approx([float(nn.functional.cross_entropy(*map(paddle.to_tensor, (scores, Y))))])


@pytest.mark.parametrize("data", [DATA, Stream()], ids=["indexed", "stream"])
def test_gradients_add_up_and_the_last_group_is_applied(data):
    model, by_hand = prepared(), prepared()
    model.fit(data, batch_size=8, shuffle=False, accumulate_grad_batches=3, verbose=0)
    for step, (x, y) in enumerate(zip(np.split(X, 4), np.split(Y, 4))):
        by_hand._loss(by_hand.network(paddle.to_tensor(x)), paddle.to_tensor(y)).backward()
        if step >= 2:
            by_hand._optimizer.step()
            by_hand._optimizer.clear_grad()
    np.testing.assert_allclose(weights(model), weights(by_hand), rtol=1e-6)


def test_num_iters_spans_epochs_and_steps_the_schedule():
    schedule, diary = paddle.optimizer.lr.ExponentialDecay(1.0, 0.5), Diary()
    model = prepared(schedule)
    model.fit(DATA, DATA, batch_size=8, num_iters=6, callbacks=diary, verbose=0)
    assert (diary.steps, schedule()) == ([0, 1, 2, 3, 0, 1], 0.5**6)
    model.fit(DATA, batch_size=8, epochs=2, verbose=0, callbacks=[diary, callbacks.LRScheduler(False, True)])
    assert (diary.epochs, schedule()) == (4, 0.5**8)


def test_a_loaded_model_goes_on_as_the_saved_one(tmp_path):
    first, second = prepared(kind=paddle.optimizer.Adam), prepared(kind=paddle.optimizer.Adam)
    first.fit(DATA, batch_size=8, epochs=3, save_dir=tmp_path, save_freq=2, verbose=0)
    assert {path.stem for path in tmp_path.iterdir()} == {"0", "2", "final"}
    first.save(tmp_path / "v1.5")
    second.load(tmp_path / "v1.5")
    for model in first, second:
        model.train_batch(X, Y)
    np.testing.assert_array_equal(weights(first), weights(second))


@pytest.mark.parametrize("level", ["O0", "O2"])
@pytest.mark.parametrize("earlier_layers", [1, 2])
def test_the_optimizer_resumes_in_a_network_whose_layers_have_other_numbers(tmp_path, earlier_layers, level):
    def built(earlier_layers):
        with paddle.utils.unique_name.guard():
            model = paddle.Model(nn.Sequential(*[nn.Linear(4, 4) for _ in range(earlier_layers + 2)][-2:]))
        amp = {"level": level, "init_loss_scaling": 8.0}
        model.prepare(paddle.optimizer.Adam(0.1, parameters=model.parameters()), nn.CrossEntropyLoss(), None, amp)
        return model

    first, second = built(0), built(earlier_layers)
    first.train_batch(X, Y)
    first.save(tmp_path / "m")
    second.load(tmp_path / "m")
    for model in first, second:
        model.train_batch(X, Y)
    np.testing.assert_array_equal(weights(first), weights(second))


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_the_loss_is_float32_under_amp_so_the_first_step_counts(level):
    plain, mixed = prepared(), prepared(amp_configs=level)
    plain.train_batch(X, Y)
    (loss,), _ = mixed.train_batch(X, Y)
    assert loss.dtype == np.float32
    np.testing.assert_allclose(weights(mixed), weights(plain), atol=2e-3)


def test_a_checkpoint_that_does_not_fit(tmp_path):
    source, model = prepared(), prepared(classes=3)
    source.train_batch(X, Y)
    source.save(tmp_path / "m")
    before = weights(model)
    with pytest.raises(ValueError, match=r"2.weight is \[8, 2\], not \[8, 3\]"):
        model.load(tmp_path / "m.pdparams")
    np.testing.assert_array_equal(weights(model), before)
    with pytest.warns(UserWarning, match="2.bias"):
        model.load(tmp_path / "m", skip_mismatch=True)
    np.testing.assert_array_equal(weights(model), [*weights(source)[:40], *before[40:]])


def test_export_for_inference(tmp_path):
    model = prepared()
    model.save(tmp_path / "m", training=False)
    np.testing.assert_allclose(
        paddle.jit.load(tmp_path / "m")(paddle.to_tensor(X)), model.predict_batch(X)[0], atol=1e-6
    )
    with pytest.raises(RuntimeError, match="inputs are unknown"):
        paddle.Model(model.network).save(tmp_path / "n", training=False)


@pytest.mark.parametrize("amp", ["O1", {"level": "O2", "dtype": "bfloat16"}, {"level": "O2", "init_loss_scaling": 8}])
def test_mixed_precision_learns(amp, tmp_path):
    model, dtypes = prepared(0.5, amp_configs=amp), set()
    model.network[0].register_forward_post_hook(lambda layer, x, y: dtypes.add(y.element_size()))
    model.fit(DATA, batch_size=8, epochs=8, verbose=0)
    assert dtypes == {2} and model.evaluate(DATA, 32, verbose=0)["acc"] > 0.9
    model.save(tmp_path / "m")
    model.load(tmp_path / "m")
    assert (tmp_path / "m.pdscaler").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: paddle.Model(m.network).fit(DATA), "call prepare"),
        (lambda m: m.fit(X), "must be a Dataset"),
        (lambda m: m.fit(DATA, batch_size=64, drop_last=True), "gave no batch"),
        (lambda m: m.fit(DATA, accumulate_grad_batches=0), "accumulate_grad_batches must be at least 1"),
        (lambda m: m.prepare(loss=nn.MSELoss), "loss must be a function or a layer"),
        (lambda m: m.prepare(amp_configs={"levl": "O1"}), "levl"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        call(prepared())


def test_early_stopping_and_the_best_model(tmp_path):
    diary = Diary()
    prepared(0.0).fit(
        DATA, DATA, 32, 9, save_dir=tmp_path, verbose=0, callbacks=[diary, callbacks.EarlyStopping(patience=2)]
    )
    assert diary.epochs == 3 and (tmp_path / "best_model.pdparams").exists()
    diary = Diary()
    prepared().fit(DATA, DATA, 32, 3, verbose=0, callbacks=[diary, callbacks.EarlyStopping(patience=0)])
    assert diary.epochs == 3


def test_the_rate_falls_on_a_plateau():
    model, rates = prepared(1.0), []
    callback = callbacks.ReduceLROnPlateau("acc", factor=0.5, patience=2, cooldown=2, min_lr=0.3, verbose=0)
    callback.set_model(model)
    for accuracy in 0.1, 0.2, 0.2, 0.2, 0.2, 0.2, 0.2, 0.2:
        callback.on_eval_end({"acc": accuracy})
        rates.append(model._optimizer.get_lr())
    assert rates == pytest.approx([1, 1, 1, 0.5, 0.5, 0.5, 0.3, 0.3])


def test_visualdl_and_wandb_get_every_value(monkeypatch):
    scalars, rows, closed = [], [], []
    writer = types.SimpleNamespace(
        add_scalar=lambda **row: scalars.append(row), close=lambda: closed.append("visualdl")
    )
    run = types.SimpleNamespace(
        log=rows.append, define_metric=lambda *_, **__: 0, finish=lambda: closed.append("wandb")
    )
    monkeypatch.setitem(sys.modules, "visualdl", types.SimpleNamespace(LogWriter=lambda folder: writer))
    monkeypatch.setitem(sys.modules, "wandb", types.SimpleNamespace(run=None, init=lambda **_: run))
    prepared().fit(DATA, DATA, 16, verbose=0, callbacks=[callbacks.VisualDL("log"), callbacks.WandbCallback("p")])
    steps = [("train", 1), ("train", 2), ("eval", 0)]
    assert [(row["tag"], row["step"]) for row in scalars] == [
        (f"{m}/{k}", s) for m, s in steps for k in ("loss", "acc")
    ]
    assert rows[-1] == {"epoch": 0, "eval/loss": scalars[-2]["value"], "eval/acc": scalars[-1]["value"]}
    assert rows[1]["train/step"] == 2 and closed == ["visualdl", "wandb"]


@pytest.mark.parametrize("terminal", [False, True])
def test_the_bar_is_redrawn_only_in_a_terminal(terminal, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.setattr("sampan.hapi.progressbar._SECONDS_BETWEEN_REDRAWS", 0)
    monkeypatch.setattr("sampan.hapi.progressbar._SECONDS_BETWEEN_LOGGED_BARS", np.inf)
    file = io.StringIO()
    file.isatty = lambda: terminal
    bar = ProgressBar(3, file=file)
    for step in 1, 2, 3:
        bar.update(step, [("loss", [0.5])])
    text = file.getvalue()
    assert (text.count("\r"), text.count("\n")) == (3 * terminal, 1) and "=] - loss: 0.5000" in text
    assert not terminal or max(map(len, text.rstrip().split("\r"))) < 60


def test_summary_counts_shared_and_frozen_weights_once(capsys):
    shared = nn.Linear(3, 3)
    net = nn.Sequential(nn.Embedding(5, 3), shared, nn.Dropout(), shared)
    net[0].weight.stop_gradient = True
    net[2].eval()
    assert paddle.summary(net, (None, 7), "int64") == {"total_params": 27, "trainable_params": 12}
    assert capsys.readouterr().out.count("[1, 7, 3]") == 7
    assert net.training and not net[2].training and not shared._forward_post_hooks
    assert paddle.summary(nn.Bilinear(2, 3, 1), [(1, 2), InputSpec([None, 3])])["total_params"] == 7


def test_flops_follow_the_formulas_and_custom_hooks():
    def count_tanh(layer, inputs, output):
        layer.total_ops += 3 * output.numel()

    net = nn.Sequential(nn.Conv2D(4, 6, 3, groups=2), nn.BatchNorm2D(6), nn.AdaptiveAvgPool2D(1), nn.Flatten())
    net.append(nn.Linear(6, 5)).append(nn.Tanh())
    expected = 6 * 16 * (2 * 9 + 1) + 2 * 6 * 16 + 6 * 17 + 30
    assert paddle.flops(net, [1, 4, 6, 6], print_detail=True) == expected
    assert paddle.flops(net, [1, 4, 6, 6], {nn.Tanh: count_tanh}) == expected + 15


def test_batch_groups_a_reader():
    assert list(paddle.batch(lambda: range(5), 2)()) == [[0, 1], [2, 3], [4]]
    assert list(paddle.batch(lambda: range(5), 2, drop_last=True)()) == [[0, 1], [2, 3]]
