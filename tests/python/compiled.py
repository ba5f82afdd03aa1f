"""Exports a function, and compares its predictor with eager mode."""

import numpy as np

import sampan as paddle
from sampan.static import InputSpec


def weights(*shape, seed=0, low=None):
    rng = np.random.default_rng([seed, *shape])
    if low is not None:
        return paddle.to_tensor(rng.uniform(low, low + 1, shape).astype("float32"))
    return paddle.to_tensor((rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype("float32"))


class Compiled:
    def __init__(self, function, shapes, folder):
        self.function = function
        prefix = folder / "model"
        paddle.jit.save(lambda *inputs: function(*inputs), prefix, [InputSpec(shape) for shape in shapes])
        self.predictor = paddle.inference.create_predictor(paddle.inference.Config(prefix))

    def check(self, *shapes):
        """Returns the names of the steps that are not views."""
        rng = np.random.default_rng(0)
        inputs = [paddle.to_tensor(rng.standard_normal(shape).astype("float32")) for shape in shapes]
        wanted = self.function(*inputs)
        wanted = wanted if isinstance(wanted, list | tuple) else [wanted]
        for got, want in zip(self.predictor.run(inputs), wanted, strict=True):
            want = want.numpy()
            scale = np.abs(want[np.isfinite(want)]).max(initial=0.1)
            np.testing.assert_allclose(got.numpy(), want, rtol=0, atol=5e-5 * scale, strict=True)
        names = [step[0] for step in self.predictor._engine.profile(inputs)]
        return [name for name in names if name not in ("reshape", "transpose", "slice", "broadcast_to")]
