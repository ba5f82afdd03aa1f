import numpy as np
from scipy import special

import sampan as paddle
from op_table import FLOATS, INEXACT, INTEGERS, REALS, WIDE_FLOATS, Row, distinct, fixed, uniform

ANY = uniform(3, 19)
POSITIVE = uniform(3, 19, low=0.3, high=4)
UNIT = uniform(3, 19, low=-0.9, high=0.9)
NEGATIVE = fixed([-0.3, -1.6, -2.5, -7.25], follows_dtype=True)
AROUND_ZERO = fixed([0, 1e-3, -0.3, 0.33, 1, -25], follows_dtype=True)


def row(name, reference, *inputs, call=None, any_shape=True, **options):
    return Row(name, call or getattr(paddle, name.partition("/")[0]), reference, inputs, any_shape=any_shape, **options)


ROWS = [
    row("asinh", np.arcsinh, ANY, dtypes=INEXACT),
    row("acosh", np.arccosh, uniform(3, 19, low=1.2, high=4), dtypes=INEXACT),
    row("atanh", np.arctanh, UNIT, dtypes=INEXACT),
    row("erfc", special.erfc, ANY, call=paddle._C.erfc),
    row("erfinv", special.erfinv, UNIT),
    row("sinc", np.sinc, ANY),
    row("sinc/zero", np.sinc, AROUND_ZERO, any_shape=False),
    row("lgamma", special.gammaln, POSITIVE),
    row("gammaln/negative", special.gammaln, NEGATIVE, any_shape=False),
    row("digamma", special.digamma, POSITIVE),
    row("polygamma", lambda x: special.polygamma(2, x), POSITIVE, call=lambda x: x.polygamma(2)),
    row(
        "multigammaln",
        lambda x: special.multigammaln(x, 3),
        uniform(7, low=1.3, high=4),
        call=lambda x: x.multigammaln(3),
        any_shape=False,
    ),
    row("gammainc", special.gammainc, POSITIVE, POSITIVE),
    row("gammaincc", special.gammaincc, POSITIVE, POSITIVE),
    row(
        "gammainc/large", special.gammainc, *[uniform(9, low=1950, high=2050)] * 2, any_shape=False, dtypes=["float64"]
    ),
    *(row(name, getattr(special, name), ANY) for name in ("i0", "i0e", "i1", "i1e")),
    row("i1/zero", special.i1, fixed([0, 1e-3, -1], follows_dtype=True), any_shape=False),
    row("logaddexp", np.logaddexp, ANY, ANY),
    row("logaddexp/ties", np.logaddexp, AROUND_ZERO, AROUND_ZERO, any_shape=False),
    row("hypot", np.hypot, ANY, ANY),
    row("copysign", np.copysign, ANY, ANY, dtypes=FLOATS + INTEGERS[:4]),
    row("heaviside", np.heaviside, fixed([-1.0, 0, 0, 2]), uniform(4), any_shape=False, dtypes=["float64"]),
    row("heaviside/both", np.heaviside, ANY, ANY, dtypes=REALS),
    row("ldexp", lambda x, y: x * 2**y, ANY, ANY, dtypes=WIDE_FLOATS),
    row(
        "frexp", np.frexp, distinct(3, 7), call=lambda x: (x.frexp()[0], x.frexp()[1].astype("int32")), any_shape=False
    ),
    row("gcd", np.gcd, *[uniform(3, 19, low=-20, high=20)] * 2, dtypes=INTEGERS, captures=False),
    row("lcm", np.lcm, ANY, ANY, dtypes=INTEGERS, captures=False),
    row("signbit", np.signbit, ANY, dtypes=REALS),
    row("sgn", lambda x: x / abs(x), ANY, dtypes=INEXACT),
    row("stanh", lambda x: 1.7159 * np.tanh(0.67 * x), ANY),
    row("polar", lambda r, angle: r * np.exp(1j * angle), POSITIVE, ANY, dtypes=WIDE_FLOATS),
    row("true_divide", np.divide, ANY, POSITIVE, dtypes=INEXACT),
]
