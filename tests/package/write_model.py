"""Writes the model that the programs here load, under the given prefix, and prints the version that they must report.

Its outputs are x @ [[1, 2], [3, 4], [5, 6]] + [10, 20], and where each row of x is largest.
"""

import sys

import sampan as paddle


class Model(paddle.nn.Linear):
    def forward(self, x):
        return super().forward(x), x.argmax(1)


model = Model(3, 2)
model.weight.set_value(paddle.arange(1.0, 7.0).reshape([3, 2]))
model.bias.set_value(paddle.to_tensor([10.0, 20.0]))
paddle.jit.save(model, sys.argv[1], [paddle.static.InputSpec([None, 3], "float32", "x")])
print(paddle.inference.get_version(), end="")
