"""Small programs with control flow, as a script for real Paddle: 3 writes .json, and 2.6 writes .pdmodel.

It exports them into the folder that it is given, each with a pickle of inputs and the outputs of eager mode. Each takes
a float32 matrix of 4 columns, and most an int64 count too.
"""

# ruff: noqa: SIM108

import inspect
import itertools
import pickle
import sys
from pathlib import Path

import numpy as np
import paddle


def branch(x):
    if x.sum() > 0:
        y, z = x * 2, x + 1
    else:
        y, z = x - 1, x
    return y, z


def branch_without_else(x, n):
    if n > 2:
        x = x * x
    return x


def nested_branches(x, n):
    if n > 1:
        if x.mean() > 0 and n < 5:
            x = x + 1
        elif x.shape[0] > 3 or n == 5:
            x = x * 3
        else:
            x = -x
    return x


def early_return(x, n):
    if n == 0:
        return x
    y = x * 2
    if y.sum() > 0:
        return y + 1
    return y - 1


def branch_on_shape(x):
    rows = x.shape[0]
    if rows % 2 == 1:
        x = paddle.concat([x, x[:1]])
    return x.reshape([-1, 8])


def branches_of_different_shapes(x, n):
    y = x[:, :2] if n > 2 else paddle.concat([x, x], axis=1)
    return y * 2, y.sum(axis=1)


def branches_of_different_ranks(x, n):
    if n > 2:
        y = x.sum(axis=0)
    else:
        y = x
    return y * 2, y.sum()


def branch_that_would_fail(x, n):
    if n < x.shape[0]:
        y = x[n]
    else:
        y = x.sum(axis=0)
    return y


def branch_on_rank(x):
    y = x.sum(axis=0) if paddle.rank(x) == 2 else x
    return y + 1


def defined_in_one_branch(x, n):
    if n > 1:
        y = x * 5
    if n > 2:
        x = x + y
    return x


def numbers_in_branches(x, n):
    factor, flag = 1, False
    if n > 2:
        factor, flag = 3, True
    if flag:
        x = x + 1
    return x * factor


def write_in_branch(x, n):
    y = x + 0
    if n > 2:
        y[0] = 7.0
    return y


def counted_loop(x, n):
    for i in range(n):
        x = x * 0.5 + i
    return x


def loop_on_values(x):
    x = x.abs() + 0.1
    steps = paddle.zeros([], "int64")
    while x.sum() < 100:
        x = x * 1.5
        steps += 1
    return x, steps


def loop_over_rows(x):
    total = paddle.zeros([4])
    for i, row in enumerate(x):
        total = total * 0.5 + row * i
    return total


def break_and_continue(x, n):
    for i in range(n):
        if i == 1:
            continue
        if i > 3:
            break
        x = x + i
    return x


def return_from_loop(x, n):
    for i in range(n):
        x = x + 1
        if i == 3:
            return x * 2
    return x


def nested_loops(x, n):
    for i in range(n):
        for j in range(i):
            if (i + j) % 2 == 0:
                x = x + 1
            else:
                x = x * 0.9
    return x


def swapped_variables(x, n):
    a, b = x, x * 2
    for _ in range(n):
        a, b = b, a + b
    return a, b


def defined_in_loop(x, n):
    for i in range(n + 1):
        last = x * i
    return last


def write_in_loop(x, n):
    y = paddle.zeros([8, 4])
    for i in range(n):
        y[i] = x[0] * i
    return y


def growing_tensor(x, n):
    for _ in range(n):
        x = paddle.concat([x, x[-1:] * 2])
    return x


def growing_from_fixed(x, n):
    y = paddle.ones([1, 4])
    for _ in range(n):
        y = paddle.concat([y, y.sum(axis=0, keepdim=True) + x[:1]])
    return y, y.mean(axis=0)


def appended_list(x, n):
    parts = [x]
    for i in range(n):
        parts.append(x * i)
    return paddle.concat(parts), paddle.stack(parts, axis=1)


def list_from_empty(x, n):
    parts = []
    for i in range(n + 1):
        parts.append(x[:, :1] + i)
    return paddle.concat(parts, axis=1), parts[0], parts[-1]


def list_of_different_shapes(x):
    parts = []
    for i in range(x.shape[0]):
        parts.append(x[: i + 1])
    return paddle.concat(parts)


def list_in_branch(x, n):
    parts = [x + 0]
    for i in range(n):
        if i % 2 == 0:
            parts.append(parts[-1] + 1)
    return paddle.stack(parts), paddle.assign(len(parts))


def popped_list(x, n):
    parts = []
    for i in range(n + 3):
        parts.append(x + i)
    last = parts.pop()
    first = parts.pop(0)
    return paddle.concat(parts), last - first


def sliced_list(x, n):
    parts = []
    for i in range(n + 3):
        parts.append(x + i)
    parts[1] = x * 9
    return paddle.concat(parts[1:3])


def explicit_array(x, n):
    array = paddle.tensor.create_array("float32")
    i = paddle.zeros([1], "int64")
    while i <= n:
        paddle.tensor.array_write(x * i.astype("float32"), i, array)
        i = paddle.increment(i)
    return paddle.tensor.array_read(array, i - 1)


def assertion_and_print(x, n):
    for i in range(n):
        assert i < 100
        print(i)
        x = x + 1
    return x


def long_chain_of_elifs(x, n):
    if n == 0:
        y = x
    elif n == 1:
        y = x[:, :1]
    elif n == 2:
        y = x.T
    elif n == 3:
        y = paddle.zeros([0, 4])
    else:
        y = paddle.tile(x, [2, 3])
    return y.sum(axis=0), paddle.shape(y).astype("int64")


def sum_from_a_number(x, n):
    total = paddle.zeros([1])
    for i in range(n + 1):
        total = total + x[0] * i
    return total


def rank_changes_in_loop(x, n):
    y = x * 1
    for i in range(n + 1):
        y = x.reshape([-1, 2, 2]) + i
    return y


def value_of_last_iteration(x, n):
    for i in range(n):
        y = x * i
        if i > 0:
            x = x + y
    return x


def filtered_rows(x):
    kept = paddle.nonzero(x[:, 0] > 0)
    if kept.shape[0] > 0:
        y = paddle.gather(x, kept.flatten())
    else:
        y = paddle.full([1, 4], -1.0)
    return y


def shrinking_tensor(x):
    while x.shape[0] > 1:
        x = x[1:] + x[:-1]
    return x


def loop_in_branch(x, n):
    parts = []
    if x.sum() > 0:
        for i in range(n + 1):
            parts.append(x + i)
        x = paddle.concat(parts)
    return x


def lists_in_nested_loops(x, n):
    rows = []
    for i in range(n + 1):
        cells = []
        for j in range(i + 1):
            cells.append(x * j)
        rows.append(paddle.stack(cells).sum(axis=0))
    return paddle.stack(rows)


def loop_over_list(x, n):
    parts = []
    for i in range(n + 1):
        parts.append(x * i)
    for part in parts:
        x = x * 0.5 + part
    return x


class ConvolutionLoop(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = paddle.nn.Conv2D(4, 4, 3, padding=1), paddle.nn.BatchNorm2D(4)
        self.eval()

    def forward(self, x, n):
        image = (x.T.unsqueeze(2) * x.T.unsqueeze(1)).unsqueeze(0)
        state = image * 1
        for _ in range(n):
            state = paddle.tanh(self.norm(self.conv(state)) + self.conv(image))
        return state


class Decoder(paddle.nn.Layer):
    """Greedy decoding, which reads all the tokens so far and stops at token 0."""

    def __init__(self):
        super().__init__()
        self.embedding, self.mix, self.head = paddle.nn.Embedding(7, 4), paddle.nn.Linear(4, 4), paddle.nn.Linear(4, 7)
        for k, weight in enumerate(self.parameters()):
            size = int(weight.numel())
            weight.set_value(paddle.sin(paddle.arange(size, dtype="float32") * (k + 1.7)).reshape(weight.shape))

    def forward(self, x, n):
        tokens = paddle.ones([x.shape[0], 1], "int64")
        scores = []
        for _ in range(n + 1):
            x = paddle.tanh(self.mix(self.embedding(tokens).mean(axis=1) + x))
            logits = self.head(x)
            scores.append(logits)
            best = logits.argmax(axis=-1, keepdim=True)
            tokens = paddle.concat([tokens, best], axis=1)
            if (best == 0).all():
                break
        return tokens, paddle.stack(scores, axis=1)


def export(program, prefix):
    count = len(inspect.signature(getattr(program, "forward", program)).parameters)
    samples = []
    for rows, n in itertools.product([1, 3, 4], [0, 1, 2, 3, 5]):
        inputs = [np.random.default_rng(rows * 9 + n).normal(size=[rows, 4]).astype("float32"), np.array(n)][:count]
        outputs = program(*map(paddle.to_tensor, inputs))
        outputs = outputs if isinstance(outputs, tuple) else [outputs]
        samples.append([[(x.tolist(), x.dtype.name) for x in map(np.array, side)] for side in (inputs, outputs)])
    specs = [paddle.static.InputSpec([None, 4], "float32", "x"), paddle.static.InputSpec([], "int64", "n")]
    paddle.jit.save(paddle.jit.to_static(program, specs[:count], full_graph=True), str(prefix))
    prefix.with_suffix(".samples").write_bytes(pickle.dumps(samples))


for name, value in list(globals().items()):
    if getattr(value, "__module__", None) == __name__ and value is not export:
        try:
            export(value() if inspect.isclass(value) else value, Path(sys.argv[1]) / name)
        except Exception as error:
            print("Paddle cannot export", name, repr(error)[-100:])
