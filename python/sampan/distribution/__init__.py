"""Probability distributions, their transforms and their divergences."""

from sampan.distribution.bernoulli import Bernoulli
from sampan.distribution.beta import Beta
from sampan.distribution.binomial import Binomial
from sampan.distribution.categorical import Categorical
from sampan.distribution.cauchy import Cauchy
from sampan.distribution.chi2 import Chi2
from sampan.distribution.continuous_bernoulli import ContinuousBernoulli
from sampan.distribution.dirichlet import Dirichlet
from sampan.distribution.distribution import Distribution
from sampan.distribution.exponential import Exponential
from sampan.distribution.exponential_family import ExponentialFamily
from sampan.distribution.gamma import Gamma
from sampan.distribution.geometric import Geometric
from sampan.distribution.gumbel import Gumbel
from sampan.distribution.independent import Independent
from sampan.distribution.kl import kl_divergence, register_kl
from sampan.distribution.laplace import Laplace
from sampan.distribution.lkj_cholesky import LKJCholesky
from sampan.distribution.lognormal import LogNormal
from sampan.distribution.multinomial import Multinomial
from sampan.distribution.multivariate_normal import MultivariateNormal
from sampan.distribution.normal import Normal
from sampan.distribution.poisson import Poisson
from sampan.distribution.student_t import StudentT
from sampan.distribution.transform import *
from sampan.distribution.transformed_distribution import TransformedDistribution
from sampan.distribution.uniform import Uniform
