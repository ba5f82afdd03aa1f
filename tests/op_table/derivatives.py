"""Gradients of every order, each reduced to a number so that the next order can be taken of it."""

import numpy as np

import sampan as paddle
from op_table.cases import as_list, generator, widened


def random_like(x, *labels):
    """Values that float32 holds exactly, so that all precisions see the same ones."""
    rng = generator(*labels)
    real, imag = rng.uniform(-1, 1, (2, *x.shape)).astype("float32").astype("float64")
    return np.asarray(real + 1j * imag if x.is_complex() else real)


def inner_products(x, array):
    if x.is_complex():
        return (x.conj() * paddle.to_tensor(array, x.dtype)).real()
    x = x if x.dtype == paddle.float64 else x.astype("float32")
    return x * paddle.to_tensor(array, x.dtype)


class Derivatives:
    """A row as a scalar function `score(0)` of its inputs. `score(k)` is the slope of `score(k - 1)` along a direction.

    The results pass through a sine, so that the higher orders of a linear op's derivative rule are exercised too.
    """

    def __init__(self, row, inputs):
        self.row = row
        self.inputs = inputs
        self.varied = [index for index, spec in enumerate(row.inputs) if spec.dtype is None and spec.differentiable]
        self.weights = []
        for index, result in enumerate(self._inexact_results(inputs)):
            magnitudes = np.abs(widened(result))
            largest = magnitudes[np.isfinite(magnitudes)].max(initial=1)
            self.weights.append(random_like(result, row.name, "weight", index) / largest)

    def _inexact_results(self, inputs):
        return [y for y in as_list(self.row.call(*inputs)) if y.is_floating_point() or y.is_complex()]

    def directions(self, order):
        return [random_like(self.inputs[index], self.row.name, order, index) for index in self.varied]

    def evaluate(self, highest, *, dtype=None, shifts=None, layout=None):
        """The scores of orders 0 to `highest`, and for each order from 1 the gradients that it was made from."""
        inputs = [
            x.astype(dtype) if dtype and spec.dtype is None else x for x, spec in zip(self.inputs, self.row.inputs)
        ]
        for position, index in enumerate(self.varied):
            values = widened(inputs[index]) + (shifts[position] if shifts else 0)
            inputs[index] = paddle.to_tensor(np.asarray(values), inputs[index].dtype, stop_gradient=False)
        leaves = [inputs[index] for index in self.varied]
        results = self._inexact_results([layout(x) for x in inputs] if layout else inputs)

        scores = [sum(inner_products(y, weight).sin().sum() for y, weight in zip(results, self.weights))]
        gradients = []
        for order in range(1, highest + 1):
            found = [None] * len(leaves)
            if not scores[-1].stop_gradient:
                found = paddle.grad(scores[-1], leaves, create_graph=order < highest, allow_unused=True)
            found = [paddle.zeros_like(x) if gradient is None else gradient for gradient, x in zip(found, leaves)]
            assert [(g.shape, g.dtype) for g in found] == [(x.shape, x.dtype) for x in leaves]
            gradients.append(found)
            scores.append(sum(inner_products(g, v).sum() for g, v in zip(found, self.directions(order))))
        return [score.item() for score in scores], gradients
