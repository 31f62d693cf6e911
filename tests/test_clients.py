"""Real samplers: right ones pass the check, planted faults fail it, and their log densities are ours."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import bayessym as bs
from bayessym.cli import main
from bayessym.testing import assert_digits, assert_draws, load_reference

pytestmark = pytest.mark.clients

REFERENCES = Path(__file__).parents[1] / "derivations" / "references"
OVERLAY, BIOASSAY = REFERENCES / "overlay-censored.bayes", REFERENCES / "bioassay.bayes"
DOSE, DEATHS = np.array([-0.86, -0.30, -0.05, 0.73]), np.array([0, 1, 3, 5])
MEASURED = [7.5, 8.1, 6.9]


def pymc_overlay(fault=None):
    import pymc as pm

    with pm.Model() as model:
        mu = pm.Weibull("mu", alpha=2, beta=7.59)
        if fault == "missing Jacobian":
            sigma = pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma")))
            pm.Potential("prior", pm.logp(pm.Weibull.dist(alpha=2, beta=1.52), sigma))
        else:
            sigma = pm.Weibull("sigma", alpha=2, beta=1 / 1.52 if fault == "rate for scale" else 1.52)
        if fault == "no survival term":
            pm.Normal("t", mu, sigma, observed=MEASURED)
        else:
            pm.Censored("t", pm.Normal.dist(mu, sigma), lower=None, upper=9, observed=[*MEASURED, 9, 9])
    return model


def pymc_draws(fault=None):
    import pymc as pm

    with pymc_overlay(fault):
        return pm.sample(1000, tune=500, chains=4, cores=1, target_accept=0.9, random_seed=1, progressbar=False)


def bioassay(points, fault=None):
    """The log density of (alpha, beta). With the fault, the second coordinate is log beta."""
    alpha, second = points.T
    beta = np.exp(second) if fault == "missing Jacobian" else second
    chance = special.expit(alpha[:, None] + beta[:, None] * DOSE)
    return stats.binom.logpmf(DEATHS, 5, chance).sum(axis=1)


def overlay(points, fault=None):
    """The log density of (mu, log sigma)."""
    mu, sigma = points[:, 0], np.exp(points[:, 1])
    scale = 1 / 1.52 if fault == "rate for scale" else 1.52
    prior = stats.weibull_min.logpdf(mu, 2, scale=7.59) + stats.weibull_min.logpdf(sigma, 2, scale=scale)
    measured = stats.norm.logpdf(MEASURED, mu[:, None], sigma[:, None]).sum(axis=1)
    survival = 0 if fault == "no survival term" else 2 * stats.norm.logsf(9, mu, sigma)
    return prior + measured + survival + (0 if fault == "missing Jacobian" else np.log(sigma))


def emcee_draws(log_density, start, fault=None):
    """Return each coordinate's draws, with the walkers as chains."""
    import emcee

    sampler = emcee.EnsembleSampler(32, 2, log_density, args=[fault], vectorize=True)
    random = np.random.RandomState(1)
    sampler.run_mcmc(emcee.State(start + 0.1 * random.normal(size=(32, 2)), random_state=random.get_state()), 4000)
    return sampler.get_chain(discard=500).T


def test_pymc_passes_on_the_censored_overlay(tmp_path):
    draws, post = pymc_draws(), bs.load(OVERLAY)
    report = assert_draws(draws, post)
    assert_draws(draws, OVERLAY.with_suffix(".json"))
    frame = draws.posterior.to_dataframe()
    chances = [one.chance for one in report.comparisons]
    assert [one.chance for one in post.check(frame).comparisons] == pytest.approx(chances, rel=1e-6)
    frame.to_csv(tmp_path / "draws.csv")
    assert main(["check", str(OVERLAY), str(tmp_path / "draws.csv")]) == 0


@pytest.mark.parametrize("fault", ["no survival term", "rate for scale", "missing Jacobian"])
def test_pymc_fails_with_a_planted_fault(fault):
    draws = pymc_draws(fault)
    assert not bs.check(load_reference(OVERLAY.with_suffix(".json")), draws).passed


def test_pymc_has_our_log_density_but_for_the_binomial_coefficient():
    model, post = pymc_overlay(), bs.load(OVERLAY)
    log_density, slopes = model.compile_logp(jacobian=False), model.compile_dlogp(jacobian=False)
    for mu, sigma in [(8, 1.5), (6.25, 0.5), (11, 3)]:
        point = {"mu_log__": math.log(mu), "sigma_log__": math.log(sigma)}
        assert_digits(log_density(point) + math.log(math.comb(5, 3)), post.log_joint(mu=mu, sigma=sigma), 7)
        ours = dict(zip(["mu", "sigma"], slopes(point) / [mu, sigma], strict=True))
        assert_digits(ours, post.gradient(mu=mu, sigma=sigma), 7)


def test_emcee_passes_on_the_bioassay():
    alpha, beta = emcee_draws(bioassay, [1, 10])
    assert_draws({"alpha": alpha, "beta": beta}, bs.load(BIOASSAY))
    assert_draws({"alpha": alpha, "beta": beta}, BIOASSAY.with_suffix(".json"))


@pytest.mark.filterwarnings("ignore:overflow")  # this density is improper, so the walkers run away
def test_emcee_fails_on_the_bioassay_without_the_jacobian():
    alpha, log_beta = emcee_draws(bioassay, [1, 2], "missing Jacobian")
    assert not bs.load(BIOASSAY).check({"alpha": alpha, "beta": np.exp(log_beta)}).passed


@pytest.mark.parametrize("fault", [None, "no survival term", "rate for scale", "missing Jacobian"])
def test_emcee_passes_on_the_overlay_only_without_a_fault(fault):
    mu, log_sigma = emcee_draws(overlay, [8, 0], fault)
    report = bs.check(load_reference(OVERLAY.with_suffix(".json")), {"mu": mu, "sigma": np.exp(log_sigma)})
    assert report.conclusive and report.passed == (fault is None)


def test_the_log_densities_given_to_emcee_are_ours():
    points = np.random.default_rng(0).normal([1, 5], [1, 3], (50, 2))
    ours = bs.load(BIOASSAY).log_joint_function()(alpha=points[:, 0], beta=points[:, 1])
    np.testing.assert_allclose(bioassay(points), ours, rtol=1e-10)
    points = np.random.default_rng(0).normal([8, 0], [1, 0.5], (50, 2))
    ours = bs.load(OVERLAY).log_joint_function()(mu=points[:, 0], sigma=np.exp(points[:, 1]))
    np.testing.assert_allclose(overlay(points, "missing Jacobian") + math.log(math.comb(5, 3)), ours, rtol=1e-12)


def test_a_vector_in_an_arviz_object():
    import arviz

    theta = np.random.default_rng(0).normal([0, 10], 1, (4, 1000, 2))
    posterior = arviz.convert_to_dataset({"theta": theta}).transpose("draw", ..., "chain")
    report = assert_draws(posterior, bs.loads("theta ~ Normal([0, 10], 1)"))
    assert sum(one.is_marginal for one in report.comparisons) == 14


def test_what_arviz_extracts():
    import arviz

    theta = np.random.default_rng(0).normal([0, 10], 1, (4, 500, 2))
    data = arviz.convert_to_dataset({"theta": theta}, dims={"theta": ["school"]}, coords={"school": ["z", "a"]})
    post = bs.loads("theta ~ Normal([0, 10], 1)")
    stacked = data.stack(sample=("chain", "draw")).isel(sample=np.random.default_rng(1).permutation(2000))
    for draws in (stacked, stacked["theta"], arviz.extract(data)):
        assert str(post.check(draws)) == str(post.check({"theta": theta}))


def test_nuts_passes_and_mean_field_advi_fails_on_a_correlated_regression():
    import pymc as pm

    x, y = [0.5, 1.0, 1.5, 2.0, 2.5, 3.0], [1.1, 1.4, 2.6, 2.4, 3.9, 3.7]
    post = bs.loads(f"a ~ Normal(0, 5)\nb ~ Normal(0, 5)\ny ~ Normal(a + b*{x}, 1)\ndata y = {y}")
    with pm.Model():
        pm.Normal("y", pm.Normal("a", 0, 5) + pm.Normal("b", 0, 5) * np.array(x), 1, observed=y)
        nuts = pm.sample(1000, tune=500, chains=4, cores=1, random_seed=1, progressbar=False)
        advi = pm.fit(10_000, method="advi", random_seed=1, progressbar=False).sample(4000, random_seed=1)
    for truth in (post, post.reference()):
        assert_draws(nuts, truth)
        assert "correlation" in {one.statistic for one in bs.check(truth, advi).mismatches}


def test_emcee_passes_on_our_unconstrained_log_density():
    post = bs.load(OVERLAY)
    density = post.log_density(unconstrained=True)
    points = emcee_draws(lambda points, _: density(points), density.unconstrain(mu=8, sigma=1.5))
    assert_draws(density.constrain(np.moveaxis(points, 0, -1)), OVERLAY.with_suffix(".json"))


def test_pymc_has_our_unconstrained_gradient():
    slopes, density = pymc_overlay().compile_dlogp(), bs.load(OVERLAY).log_density(unconstrained=True)
    np.testing.assert_allclose(slopes({"mu_log__": 2.0, "sigma_log__": 0.25}), density.gradient([2, 0.25]), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_saved_inference_data(tmp_path):
    import arviz

    post = bs.loads("mu ~ Normal(0, 1)\ntheta[2] ~ Normal(mu, 1)")
    draws = {name: array.reshape(4, 500, *array.shape[1:]) for name, array in post.draws(2000, 1).items()}
    dataset = arviz.convert_to_dataset(draws, dims={"theta": ["school"]}, coords={"school": ["z", "a"]})
    dataset.to_netcdf(tmp_path / "d.nc", group="posterior")
    dataset.to_zarr(tmp_path / "d.zarr", group="posterior")
    shuffled = arviz.extract(dataset).isel(sample=np.random.default_rng(1).permutation(2000))
    shuffled.reset_index("sample").to_netcdf(tmp_path / "extracted.nc")
    expected = post.check(draws)
    assert expected.passed
    for name in ("d.nc", "d.zarr", "extracted.nc"):
        assert str(post.check(tmp_path / name)) == str(expected)
    shuffled["mu"].to_dataframe().to_csv(tmp_path / "extracted.csv")
    assert str(post.check(tmp_path / "extracted.csv")) == str(post.check({"mu": draws["mu"]}))
