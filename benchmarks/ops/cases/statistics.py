"""Special functions, samplers, order statistics and counts."""

from case import Case, Draw, integers, normal


def between(low: float, high: float, *shape: int) -> Draw:
    return lambda rng: rng.uniform(low, high, shape or (256, 1024)).astype("float32")


def elementwise(name: str, *inputs: Draw, compares: bool = True) -> Case:
    return Case(f"special/{name}", inputs, lambda fw, *operands: getattr(fw, name)(*operands), compares=compares)


ANY, POSITIVE, UNIT = normal(256, 1024), between(0.1, 10), between(-1, 1)

CASES = [
    *(elementwise(name, ANY) for name in ("asinh", "sinc", "i0", "i1e", "frexp")),
    *(elementwise(name, POSITIVE) for name in ("lgamma", "digamma")),
    *(elementwise(name, UNIT) for name in ("atanh", "erfinv")),
    *(elementwise(name, ANY, ANY) for name in ("hypot", "logaddexp", "copysign", "nextafter", "heaviside", "ldexp")),
    elementwise("gammaincc", POSITIVE, POSITIVE),
    elementwise("gcd", *[integers(256, 256, high=1000)] * 2),
    elementwise("poisson", between(0, 30), compares=False),
    elementwise("standard_gamma", POSITIVE, compares=False),
    elementwise("binomial", between(1, 100), between(0, 1), compares=False),
    Case("special/polygamma", [POSITIVE], lambda fw, x: fw.polygamma(x, 1)),
    Case("statistics/median", [ANY], lambda fw, x: fw.median(x, 1)),
    Case("statistics/nanmedian", [ANY], lambda fw, x: fw.nanmedian(x)),
    Case("statistics/quantile", [ANY], lambda fw, x: fw.quantile(x, [0.25, 0.75], 1)),
    Case("statistics/kthvalue", [ANY], lambda fw, x: fw.kthvalue(x, 100)),
    Case("statistics/mode", [integers(256, 1024, high=20)], lambda fw, x: fw.mode(x)),
    Case("statistics/cummax", [ANY], lambda fw, x: fw.cummax(x, 1)),
    Case("statistics/logcumsumexp", [ANY], lambda fw, x: fw.logcumsumexp(x, 1)),
    Case("statistics/bincount", [integers(1 << 19, high=400)], lambda fw, x: fw.bincount(x)),
    Case(
        "statistics/bincount_weighted",
        [integers(1 << 19, high=400), normal(1 << 19)],
        lambda fw, x, w: fw.bincount(x, w),
    ),
    Case("statistics/histogram", [ANY], lambda fw, x: fw.histogram(x)),
    Case("statistics/histogram_weighted", [ANY, POSITIVE], lambda fw, x, w: fw.histogram(x, weight=w)),
    Case("statistics/isin", [integers(1 << 18, high=9999), integers(999, high=9999)], lambda fw, x, y: fw.isin(x, y)),
    Case("statistics/unique_consecutive", [integers(1 << 18, high=3)], lambda fw, x: fw.unique_consecutive(x)),
    Case("statistics/renorm", [ANY], lambda fw, x: fw.renorm(x, 2, 0, 5)),
    Case("statistics/cdist", [normal(512, 128)] * 2, lambda fw, x, y: fw.cdist(x, y)),
    Case("statistics/kron", [normal(32, 32), normal(16, 16)], lambda fw, x, y: fw.kron(x, y)),
    Case("statistics/tril_indices", [], lambda fw: fw.tril_indices(512, 512)),
]
