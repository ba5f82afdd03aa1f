import numpy as np
import pytest
from scipy import special, stats

import sampan as paddle
from sampan import distribution as D


def T(x, **options):
    return paddle.to_tensor(x, "float64", **options)


def close(got, want, tolerance=1e-7):
    np.testing.assert_allclose(got.numpy(), want, tolerance, tolerance)


def geometric(p):
    return stats.geom(p, loc=-1)


def continuous_bernoulli(p):
    rate = np.log((1 - p) / p)
    return stats.truncexpon(rate, scale=1 / rate)


# The class, SciPy's twin, and two sets of parameters.
SCALARS = [
    (D.Normal, stats.norm, (0.3, 1.5), (-1.0, 0.7)),
    (D.Uniform, lambda a, b: stats.uniform(a, b - a), (0.0, 2.0), (-1.0, 3.0)),
    (D.Laplace, stats.laplace, (0.3, 1.5), (-1.0, 0.7)),
    (D.Cauchy, stats.cauchy, (0.3, 1.5), (-1.0, 0.7)),
    (D.Gumbel, stats.gumbel_r, (0.3, 1.5), None),
    (D.StudentT, stats.t, (5.5, 0.3, 1.5), None),
    (D.Exponential, lambda rate: stats.expon(0, 1 / rate), (1.5,), (0.4,)),
    (D.Gamma, lambda a, rate: stats.gamma(a, 0, 1 / rate), (2.5, 1.5), (0.7, 2.0)),
    (D.Chi2, stats.chi2, (2.0,), (4.5,)),
    (D.Beta, stats.beta, (2.5, 1.0), (0.7, 2.0)),
    (D.LogNormal, lambda loc, scale: stats.lognorm(scale, 0, np.exp(loc)), (0.3, 0.5), (-1.0, 0.7)),
    (D.ContinuousBernoulli, continuous_bernoulli, (0.2,), (0.45,)),
    (D.ContinuousBernoulli, continuous_bernoulli, (0.495,), (0.1,)),
    (D.Geometric, geometric, (0.3,), (0.6,)),
    (D.Poisson, stats.poisson, (3.5,), (0.8,)),
    (D.Poisson, stats.poisson, (60.0,), (55.0,)),
    (D.Binomial, stats.binom, (7, 0.3), (9, 0.6)),
    (D.Binomial, stats.binom, (2000, 0.4), (2000, 0.41)),
    (D.Bernoulli, stats.bernoulli, (0.3,), (0.6,)),
]
each_scalar = pytest.mark.parametrize(
    "kind, twin, first, second", SCALARS, ids=[f"{row[0].__name__}{row[2]}" for row in SCALARS]
)


def is_discrete(reference):
    return hasattr(reference, "pmf")


@each_scalar
def test_values_are_scipys(kind, twin, first, second):
    mine, reference = kind(*map(T, first)), twin(*first)
    points = [0.0, 1.0] if kind is D.Bernoulli else [-3.0, 0.0, 1.0, 2.0, 60.0, np.nan, *reference.ppf([0.1, 0.6])]
    close(mine.log_prob(T(points)), (reference.logpmf if is_discrete(reference) else reference.logpdf)(points))
    close(mine.entropy(), reference.entropy())
    if kind is not D.Cauchy:
        close(mine.mean, reference.mean())
        close(mine.variance, reference.var())
    if hasattr(mine, "cdf"):
        close(mine.cdf(T(points)), reference.cdf(points))
    if hasattr(mine, "icdf"):
        close(mine.icdf(T([1e-20, 0.3, 0.5, 0.9])), reference.ppf([1e-20, 0.3, 0.5, 0.9]))
    if second and is_discrete(reference):
        counts = np.arange(reference.ppf(1 - 1e-14) + 1)
        want = reference.pmf(counts) @ (reference.logpmf(counts) - twin(*second).logpmf(counts))
        close(D.kl_divergence(mine, kind(*map(T, second))), want, 1e-6)
    elif second:
        edges, other = np.linspace(0, 1, 40001)[1::2], twin(*second)
        x = reference.ppf(edges)
        close(D.kl_divergence(mine, kind(*map(T, second))), (reference.logpdf(x) - other.logpdf(x)).mean(), 1e-3)


@each_scalar
def test_samples_follow_the_distribution(kind, twin, first, second):
    paddle.seed(0)
    batch = kind(paddle.full([2, 1], first[0]), *first[1:])
    draws, reference = batch.sample([2000]), twin(*first)
    assert (draws.shape, draws.dtype, batch.batch_shape) == ([2000, 2, 1], paddle.float32, (2, 1))
    assert batch.entropy().shape == [2, 1] and batch.log_prob(draws).dtype == paddle.float32
    assert batch.log_prob(draws).isfinite().all() and batch.sample([0]).shape == [0, 2, 1]
    points = reference.ppf([0.05, 0.3, 0.5, 0.8, 0.97])
    np.testing.assert_allclose((draws.numpy().reshape(-1, 1) <= points).mean(0), reference.cdf(points), atol=0.025)


@each_scalar
def test_gradients(kind, twin, first, second):
    """Of the entropy and a log-probability exactly, and of a mean over draws by its expectation."""
    paddle.seed(0)
    point, last = twin(*first).ppf(0.6), T(first[-1], stop_gradient=False)
    mine = kind(*map(T, first[:-1]), last)
    above, below = (kind(*map(T, first[:-1]), T(first[-1] + step)) for step in (1e-5, -1e-5))
    for measure in (lambda d: d.entropy(), lambda d: d.log_prob(T(point))):
        close(
            paddle.grad(measure(mine), last, retain_graph=True)[0],
            (measure(above) - measure(below)).item() / 2e-5,
            1e-4,
        )
    assert mine.sample().stop_gradient == (kind not in (D.Normal, D.Uniform, D.LogNormal))
    if not is_discrete(twin(*first)):
        levels = np.linspace(0, 1, 4001)[1::2]
        ends = [np.arctan(twin(*first[:-1], first[-1] + step).ppf(levels)).mean() for step in (1e-4, -1e-4)]
        close(paddle.grad(mine.rsample([20000]).atan().mean(), last)[0], (ends[0] - ends[1]) / 2e-4, 0.01)


def test_the_edges_of_the_parameters():
    close(D.Poisson(T([0.0, 1e9])).entropy(), [0, np.log(2e9 * np.pi * np.e) / 2])
    close(D.Poisson(T(0.0)).log_prob(T([0, 1])), [0, -np.inf])
    close(D.Binomial(3, T([0.0, 1.0])).log_prob(T(3)), [-np.inf, 0])
    close(D.Binomial(T([3, 0, 5]), T([0.0, 0.5, 1.0])).entropy(), [0, 0, 0])
    close(D.Binomial(10**8 + 1, 0.5).log_prob(T(5 * 10**7)), stats.binom.logpmf(5 * 10**7, 10**8 + 1, 0.5), 1e-5)
    close(D.kl_divergence(D.Binomial(4, 0.5), D.Binomial(3, 0.5)), np.inf)
    close(D.Geometric(1.0).entropy(), 0)
    close(D.ContinuousBernoulli(T(0.5)).icdf(T(0.3)), 0.3)
    close(D.Gumbel(0.0, 1.0).log_prob(T(200.0)), -200)
    close(D.Normal(0.0, 1e-30).log_prob(T(1e-30)), stats.norm.logpdf(1e-30, 0, 1e-30), 1e-6)
    close(D.Cauchy(0.0, 1.0).log_prob(T(1e30)), stats.cauchy.logpdf(1e30), 1e-6)
    close(D.Bernoulli(1e-12).log_prob(T(1)), np.log(1e-12), 1e-6)
    assert D.Bernoulli(1.0).log_prob(T(0)).isfinite()
    tiny = D.Dirichlet(paddle.full([3], 1e-4))
    close(tiny.sample([100]).sum(-1), 1, 1e-6)


def test_complex_normal():
    paddle.seed(0)
    normal = D.Normal(1 + 2j, 2.0)
    close((normal.sample([20000]) - (1 + 2j)).abs().square().mean(), 4, 0.03)
    close(normal.log_prob(paddle.to_tensor(2 + 1j)), stats.norm.logpdf([1, 1], 0, 2**0.5).sum(), 1e-6)
    close(normal.entropy(), 2 * stats.norm.entropy(0, 2**0.5), 1e-6)


def test_a_normal_follows_its_parameters():
    loc, scale = paddle.zeros([2, 3]), paddle.ones([3])
    normal = D.Normal(loc, scale)
    assert normal.scale is scale and normal.variance.shape == [2, 3]
    assert (normal.sample([4], seed=5) == normal.sample([4], seed=5)).all()


def test_categorical_reads_its_argument_as_paddle_does():
    paddle.seed(0)
    x = np.array([[1.0, 2.0, 1.0], [0.5, 0.5, 3.0]])
    mine, shares = D.Categorical(x), special.softmax(x, 1)
    close(mine.probs(paddle.to_tensor([2, 0])), x[:, [2, 0]] / 4)
    close(mine.log_prob(paddle.to_tensor([[1], [2]])), np.log([[0.5], [0.75]]))
    close(mine.entropy(), stats.entropy(shares, axis=1))
    close(D.kl_divergence(mine, D.Categorical(x[::-1])), stats.entropy(shares, shares[::-1], axis=1)[:, None])
    close(paddle.nn.functional.one_hot(mine.sample([50, 80]), 3).mean([0, 1]), shares, 0.03)
    masked = T([0, -np.inf, 0], stop_gradient=False)
    close(D.Categorical(masked).entropy(), np.log(2))
    close(paddle.grad(D.Categorical(masked).entropy(), masked)[0], 0)
    assert mine.sample().shape == [2]


@pytest.mark.parametrize(
    "mine, reference",
    [
        (lambda: D.Dirichlet(T([0.5, 2, 3])), stats.dirichlet([0.5, 2, 3])),
        (lambda: D.Multinomial(6, T([1, 0, 2, 3, 4])), stats.multinomial(6, [0.1, 0, 0.2, 0.3, 0.4])),
    ],
)
def test_shares_and_counts(mine, reference):
    paddle.seed(0)
    mine = mine()
    draws = mine.sample([8000])
    close(mine.mean, reference.mean())
    close(mine.variance, reference.cov().diagonal())
    close(mine.entropy(), reference.entropy())
    close(
        mine.log_prob(draws[0]), (reference.logpmf if hasattr(reference, "pmf") else reference.logpdf)(draws[0].numpy())
    )
    close(draws.mean(0), reference.mean(), 0.03)
    close(draws.var(0), reference.cov().diagonal(), 0.04)


@pytest.mark.parametrize("form", ["covariance_matrix", "precision_matrix", "scale_tril"])
def test_multivariate_normal(form):
    paddle.seed(0)
    rng = np.random.default_rng(0)
    root, loc, x = rng.normal(size=(2, 3, 3)), rng.normal(size=3), rng.normal(size=(4, 5, 1, 3))
    cov = root @ root.swapaxes(1, 2) / 3 + np.eye(3)
    matrix = {"covariance_matrix": cov, "precision_matrix": np.linalg.inv(cov), "scale_tril": np.linalg.cholesky(cov)}
    mine, references = (
        D.MultivariateNormal(T(loc), **{form: T(matrix[form])}),
        [stats.multivariate_normal(loc, c) for c in cov],
    )
    close(mine.log_prob(T(x)), np.stack([reference.logpdf(x[:, :, 0]) for reference in references], -1))
    close(mine.entropy(), [reference.entropy() for reference in references])
    close(mine.variance, cov.diagonal(0, 1, 2))
    np.testing.assert_allclose(np.cov(mine.sample([20000])[:, 1].numpy().T), cov[1], atol=0.08)
    want = (cov.trace(0, 1, 2) + loc @ loc - 3 - np.log(np.linalg.det(cov))) / 2
    close(D.kl_divergence(mine, D.MultivariateNormal(T([0, 0, 0]), T(np.eye(3)))), want)


def test_lkj():
    paddle.seed(0)
    factors = D.LKJCholesky(4, 1.5).sample([4000]).numpy()
    correlations = factors @ factors.swapaxes(1, 2)
    np.testing.assert_allclose(correlations.diagonal(0, 1, 2), 1, 1e-5)
    for row, column in [(1, 0), (3, 0), (3, 2)]:
        assert stats.kstest(correlations[:, row, column], stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-3
    close(D.LKJCholesky(2, T(2.0)).log_prob(T([[1, 0], [0.6, 0.8]])), stats.beta(2, 2, -1, 2).logpdf(0.6))
    # The correlation matrices of size 3 have the volume pi^2 / 2.
    close(D.LKJCholesky(3, T(1.0)).log_prob(T(np.eye(3))), np.log(2 / np.pi**2))


TRANSFORMS = {
    "affine": lambda: D.AffineTransform(T(1.0), T(-2.0)),
    "power": lambda: D.PowerTransform(T(2.5)),
    "exp": D.ExpTransform,
    "sigmoid": D.SigmoidTransform,
    "tanh": D.TanhTransform,
    "stick": D.StickBreakingTransform,
    "reshape": lambda: D.ReshapeTransform([4], [2, 2]),
    "chain": lambda: D.ChainTransform(
        [D.AffineTransform(T(0.0), T(3.0)), D.ReshapeTransform([4], [2, 2]), D.ExpTransform()]
    ),
    "stack": lambda: D.StackTransform(
        [D.ExpTransform(), D.TanhTransform(), D.AffineTransform(T(0.0), T(3.0))] + [D.ExpTransform()], -1
    ),
    "independent": lambda: D.IndependentTransform(D.AffineTransform(T(0.0), T(3.0)), 1),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name):
    transform, x = TRANSFORMS[name](), np.array([0.3, 1.2, 0.7, 0.1])
    y = transform(T(x))
    close(transform.inverse(y), x)
    assert (list(transform.forward_shape([4])), list(transform.inverse_shape(y.shape))) == (y.shape, [4])
    close(transform.inverse_log_det_jacobian(y), -transform.forward_log_det_jacobian(T(x)).numpy())
    jacobian = (transform(T(x + 1e-6 * np.eye(4))) - transform(T(x - 1e-6 * np.eye(4)))).flatten(1)[:, :4] / 2e-6
    moved = transform(D.Independent(D.Normal(T([0, 0, 0, 0]), T(1.0)), 1))
    assert (moved.batch_shape, list(moved.event_shape), moved.rsample([2]).shape) == ((), y.shape, [2, *y.shape])
    close(moved.log_prob(y), stats.norm.logpdf(x).sum() - np.linalg.slogdet(jacobian.numpy())[1], 1e-6)


def test_subclasses_and_the_registry():
    class Wait(D.ExponentialFamily):
        _mean_carrier_measure = 0

        def __init__(self, rate):
            super().__init__(rate.shape)
            self.rate = rate

        @property
        def _natural_parameters(self):
            return (-self.rate,)

        def _log_normalizer(self, x):
            return -(-x).log()

    rate = T([0.5, 2.0], stop_gradient=False)
    close(Wait(rate).entropy(), D.Exponential(rate).entropy().numpy())
    close(paddle.grad(Wait(rate).entropy(), rate)[0], [-2, -0.5])
    close(D.kl_divergence(Wait(rate), Wait(T(1.0))), D.Exponential(rate).kl_divergence(D.Exponential(1.0)).numpy())
    with pytest.raises(NotImplementedError, match="no rule for Wait and Normal"):
        D.kl_divergence(Wait(rate), D.Normal(0, 1))
    D.register_kl(Wait, D.Distribution)(lambda p, q: p.rate)
    assert D.kl_divergence(Wait(rate), D.Normal(0, 1)) is rate


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: D.Normal([0.0, 1.0], [1.0, 1.0, 1.0]), "Normal: "),
        (lambda: D.Laplace("a", 1.0), "Laplace: "),
        (lambda: D.Chi2(0.0), "df must be positive"),
        (lambda: D.Gamma(1.0, 1.0).sample(3), "must be a list"),
        (lambda: D.Normal(0, 1).kl_divergence(D.Laplace(0, 1)), "expected another Normal"),
        (lambda: D.MultivariateNormal(T([0, 0])), "give one of"),
        (lambda: D.Independent(D.Normal(0, 1), 1), "cannot take 1 axes"),
        (lambda: D.ReshapeTransform([4], [2, 2]).forward(T([1, 2])), "does not end in"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_policy_is_exported(tmp_path):
    def score(x):
        return D.Normal(x, x.exp()).log_prob(x * 2) + D.Categorical(x).entropy().unsqueeze(1)

    paddle.jit.save(score, tmp_path / "policy", [paddle.static.InputSpec([None, 3])])
    x = paddle.rand([5, 3])
    close(paddle.jit.load(tmp_path / "policy")(x), score(x).numpy(), 1e-5)
