import numpy as np
from scipy import special

import sampan.nn.functional as F
from op_table import Row, distinct, uniform
from op_table.rows.elementwise import at_special_values


def activation(name, reference, *args, **options):
    function = getattr(F, name.partition("/")[0])
    return Row(
        name, lambda x: function(x, *args), reference, [uniform(3, 37, low=-7, high=7)], any_shape=True, **options
    )


def softplus(x):
    return np.logaddexp(x, 0)


def elu(x, alpha):
    return np.where(x > 0, x, alpha * np.expm1(x))


def leaky(x, slope):
    return np.where(x > 0, x, slope * x)


def gated(x, gate):
    return np.where(gate == 0, 0, x * gate)


def tanh_gelu(x):
    return gated(x, special.expit(np.sqrt(8 / np.pi) * (x + 0.044715 * x**3)))


ROWS = [
    activation("relu", lambda x: np.maximum(x, 0)),
    activation("relu6", lambda x: np.clip(x, 0, 6)),
    activation("leaky_relu", lambda x: leaky(x, 0.2), 0.2),
    activation("rrelu", lambda x: leaky(x, 0.3), 0.2, 0.4, False),
    activation("elu", lambda x: elu(x, 0.7), 0.7),
    activation("celu", lambda x: np.where(x > 0, x, 0.7 * np.expm1(x / 0.7)), 0.7),
    activation("selu", lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772)),
    activation("gelu", lambda x: gated(x, special.ndtr(x))),
    activation("gelu/tanh", tanh_gelu, True),
    activation("sigmoid", special.expit),
    activation("silu", lambda x: gated(x, special.expit(x))),
    activation("swish", lambda x: gated(x, special.expit(x))),
    activation("mish", lambda x: gated(x, np.tanh(softplus(x)))),
    activation("softplus", softplus),
    activation("softplus/threshold", lambda x: np.where(2 * x > 5, x, softplus(2 * x) / 2), 2, 5),
    activation("softsign", lambda x: np.where(np.isinf(x), np.sign(x), x / (1 + abs(x)))),
    activation("log_sigmoid", special.log_expit),
    activation("hardsigmoid", lambda x: np.clip(0.2 * x + 0.4, 0, 1), 0.2, 0.4),
    activation("hardswish", lambda x: gated(x, np.clip(x + 3, 0, 6) / 6)),
    activation("hardtanh", lambda x: np.clip(x, -2, 3), -2, 3),
    activation("hardshrink", lambda x: np.where(abs(x) <= 2, 0, x), 2),
    activation("softshrink", lambda x: x - np.clip(x, -2, 2), 2),
    activation("tanhshrink", lambda x: x - np.tanh(x)),
    activation("thresholded_relu", lambda x: np.where(x <= 2, 0.5, x), 2, 0.5),
    at_special_values("relu", F.relu, lambda x: np.maximum(x, 0)),
    at_special_values("relu6", F.relu6, lambda x: np.clip(x, 0, 6)),
    at_special_values("elu", F.elu, lambda x: elu(x, 1)),
    at_special_values("sigmoid", F.sigmoid, special.expit),
    at_special_values("softplus", F.softplus, softplus),
    at_special_values("log_sigmoid", F.log_sigmoid, special.log_expit),
    Row("prelu", F.prelu, lambda x, w: leaky(x, w[:, None, None]), [uniform(2, 3, 4, 5), uniform(3)]),
    Row("prelu/last", lambda x, w: F.prelu(x, w, "NHWC"), leaky, [uniform(2, 3, 4, 5), uniform(5)]),
    Row("prelu/shared", F.prelu, leaky, [uniform(7), uniform(1)], empty=[(0,), (1,)]),
    Row("glu", F.glu, lambda x: x[:, :4] * special.expit(x[:, 4:]), [uniform(3, 8)], empty=[(0, 8)]),
    Row("swiglu", F.swiglu, lambda x: gated(x[:, :4], special.expit(x[:, :4])) * x[:, 4:], [uniform(3, 8)]),
    Row("maxout", lambda x: F.maxout(x, 2), lambda x: x.reshape(2, 3, 2, 2, 3).max(2), [distinct(2, 6, 2, 3)]),
]
