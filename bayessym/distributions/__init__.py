"""The distributions, each defined once."""

from bayessym.distributions import composed, continuous, discrete, multivariate
from bayessym.distributions.base import Distribution

FAMILIES: dict[str, type[Distribution]] = {
    name: getattr(module, name)
    for module, names in (
        (discrete, "Bernoulli Categorical DiscreteUniform Binomial BetaBinomial Hypergeometric"),
        (discrete, "Poisson Geometric NegativeBinomial"),
        (continuous, "Normal StudentT Cauchy Laplace Logistic Gumbel Uniform Beta"),
        (continuous, "Exponential Gamma InverseGamma ChiSquared LogNormal Weibull Rayleigh HalfNormal HalfCauchy"),
        (continuous, "InverseGaussian Pareto Lomax"),
        (multivariate, "Dirichlet Multinomial MvNormal MvStudentT Wishart InverseWishart"),
        (composed, "Point Truncated Mixture Density Mass Flat Improper ImproperMass Jeffreys"),
    )
    for name in names.split()
}
