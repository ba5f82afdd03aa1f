"""Solves the heat equation with a network that is trained on the equation itself, and plots its error.

A rod starts with two waves of heat, and its ends are held at zero:

    du/dt = DIFFUSIVITY * d²u/dx²    for 0 <= x <= 1 and 0 <= t <= 1

No value of the solution is given for t > 0. This is an ordinary Paddle script, which also needs matplotlib:

    sampan run examples/heat.py
"""

import argparse
import math
import time

import matplotlib.pyplot as plt
import numpy as np
import paddle
from paddle import nn

DIFFUSIVITY = 0.02
WAVES = {1: 1.0, 4: 0.5}  # The height of each, by its number of half periods.


def exact(x: paddle.Tensor, t: paddle.Tensor) -> paddle.Tensor:
    """Each wave fades by itself, and the shorter one much sooner."""
    return sum(
        height * paddle.sin(n * math.pi * x) * paddle.exp(-DIFFUSIVITY * (n * math.pi) ** 2 * t)
        for n, height in WAVES.items()
    )


class Temperature(nn.Layer):
    """Is right at the start and at both ends whatever its weights, which leaves only the equation to learn."""

    def __init__(self, width: int = 24) -> None:
        super().__init__()
        self.network = nn.Sequential(
            nn.Linear(2, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 1)
        )

    def forward(self, x: paddle.Tensor, t: paddle.Tensor) -> paddle.Tensor:
        change = self.network(paddle.concat([8 * x - 4, 2 * t - 1], axis=1))
        return exact(x, paddle.zeros_like(t)) + 4 * x * (1 - x) * t * change


def residual(model: Temperature, x: paddle.Tensor, t: paddle.Tensor) -> paddle.Tensor:
    """The mean square by which the equation fails. Its gradient is a third derivative of the network."""
    u_x, u_t = paddle.grad(model(x, t), [x, t], create_graph=True)
    (u_xx,) = paddle.grad(u_x, x, create_graph=True)
    return (u_t - DIFFUSIVITY * u_xx).square().mean()


def train(model: Temperature, adam_steps: int, lbfgs_steps: int) -> list[float]:
    """Adam finds the valley, and L-BFGS its floor. Returns the loss of each evaluation."""
    x, t = paddle.rand([1024, 1]), paddle.rand([1024, 1])
    x.stop_gradient = t.stop_gradient = False
    losses = []

    def closure() -> paddle.Tensor:
        model.clear_gradients()
        # L-BFGS ignores curvature below a fixed size, so the loss must not get too small.
        loss = 1000 * residual(model, x, t)
        loss.backward()
        losses.append(float(loss) / 1000)
        return loss

    adam = paddle.optimizer.Adam(0.01, parameters=model.parameters())
    for _ in range(adam_steps):
        closure()
        adam.step()
    lbfgs = paddle.optimizer.LBFGS(
        max_iter=lbfgs_steps, history_size=50, line_search_fn="strong_wolfe", parameters=model.parameters()
    )
    lbfgs.step(closure)
    return losses


def plot(solution: np.ndarray, error: np.ndarray, losses: list[float], adam_steps: int, path: str) -> None:
    figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
    bound = np.abs(error).max()
    for axes, values, title, colors in (
        (left, solution, "The network's temperature", {"cmap": "inferno"}),
        (middle, error, "Its error against the exact solution", {"cmap": "RdBu_r", "vmin": -bound, "vmax": bound}),
    ):
        image = axes.imshow(
            values, origin="lower", extent=(0, 1, 0, 1), aspect="auto", interpolation="bilinear", **colors
        )
        figure.colorbar(image).formatter.set_powerlimits((-2, 2))
        axes.set(title=title, xlabel="time t", ylabel="position x")
    right.semilogy(range(adam_steps), losses[:adam_steps], label="Adam")
    right.semilogy(range(adam_steps, len(losses)), losses[adam_steps:], label="L-BFGS")
    right.set(title="Mean square residual", xlabel="evaluation")
    right.spines[["top", "right"]].set_visible(False)
    right.legend(frameon=False)
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--adam-steps", type=int, default=500)
    parser.add_argument("--lbfgs-steps", type=int, default=1500)
    parser.add_argument("--output", default="heat.png", help="the picture to write")
    arguments = parser.parse_args()

    paddle.seed(0)
    model, started = Temperature(), time.perf_counter()
    losses = train(model, arguments.adam_steps, arguments.lbfgs_steps)
    print(f"Trained in {time.perf_counter() - started:.1f} s. Residual: {losses[0]:.1e} -> {losses[-1]:.1e}")

    steps = paddle.linspace(0, 1, 201)
    x, t = (axis.reshape([-1, 1]) for axis in paddle.meshgrid(steps, steps))
    with paddle.no_grad():
        solution, truth = (values.numpy().reshape(201, 201) for values in (model(x, t), exact(x, t)))
    error = solution - truth
    print(
        f"Largest error: {np.abs(error).max():.1e}. Relative error: {np.linalg.norm(error) / np.linalg.norm(truth):.1e}"
    )
    plot(solution, error, losses, arguments.adam_steps, arguments.output)
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
