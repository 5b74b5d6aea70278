"""Whole runs, warm-up included, against known posteriors."""

import numpy as np
import pytest
from mcmc import examples
from mcmc.examples import BuiltIn, Hierarchy, quietly, z_scores
from scipy.special import log_expit, logsumexp, ndtr
from support import SHARED, needs_shared

from dicast.mcmc import LogisticRegression, Target, _warmup, log_evidence, sample
from dicast.mcmc._sampler import METHODS

DATA = SHARED / "data" / "gaussian"


@needs_shared
@pytest.mark.parametrize("method", METHODS)
def test_every_sampler_matches_the_pima_posterior(method):
    samples = quietly(sample, examples.pima(DATA), method, chains=2, draws=600, warmup=200)
    assert np.abs(z_scores(samples.draws, examples.PIMA_MEAN, examples.PIMA_SD)).max() < 4
    assert samples.ess.min() > 300
    assert not any(samples.failures.values())


def on_a_grid(x, y, prior_sd, first, second):
    """A regression's means, sds and log evidence, by quadrature."""
    grid = np.stack(np.meshgrid(first, second), axis=-1).reshape(-1, 2)
    logits = (grid[:, :1] + grid[:, 1:] * x) * np.where(y, 1, -1)
    logs = log_expit(logits).sum(axis=1) - (grid**2).sum(axis=1) / (2 * prior_sd**2)
    weights = np.exp(logs - logsumexp(logs))
    mean, cell = weights @ grid, np.diff(first)[0] * np.diff(second)[0]
    evidence = logsumexp(logs) + np.log(cell / (2 * np.pi * prior_sd**2))
    return mean, np.sqrt(weights @ (grid - mean) ** 2), evidence


X = np.linspace(-2, 2, 12)


@pytest.mark.parametrize("method", METHODS)
def test_every_sampler_matches_quadrature_on_a_skewed_regression_with_an_unscaled_column(method):
    x, y = 1000 * X, np.array([0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 1, 1])
    mean, sd, _ = on_a_grid(x, y, 10, np.linspace(-8, 8, 150), np.linspace(-0.004, 0.016, 150))
    samples = quietly(sample, LogisticRegression(x, y), method, chains=2, draws=1000, warmup=300)
    assert np.abs(z_scores(samples.draws, mean, sd)).max() < 4
    assert samples.ess.min() > 200


@pytest.mark.parametrize("scale", [1, 1000])
def test_the_defaults_work_on_separable_data(scale):
    x, y, axis = scale * X, X > 0, np.linspace(-45, 45, 300)
    mean, sd, evidence = on_a_grid(x, y, 10, axis, axis)
    target = LogisticRegression(x, y)
    samples = quietly(sample, target)
    assert samples.converged
    assert np.abs(z_scores(samples.draws, mean, sd)).max() < 4
    assert quietly(log_evidence, target, samples=samples).value == pytest.approx(evidence, abs=0.06)


@needs_shared
def test_nuts_matches_eight_schools():
    y, sigma, mean, sd = examples.eight_schools(DATA)

    def log_density(x):
        misses = (y - x[0] - x[1] * x[2:]) / sigma
        return -(misses @ misses + x[2:] @ x[2:] + x[0] ** 2 / 25) / 2 - np.log(25 + x[1] ** 2)

    def gradient(x):
        pull = (y - x[0] - x[1] * x[2:]) / sigma**2
        first = [pull.sum() - x[0] / 25, pull @ x[2:] - 2 * x[1] / (25 + x[1] ** 2)]
        return np.append(first, x[1] * pull - x[2:])

    target = Target(log_density, 10, gradient=gradient, lower={"x[1]": 0})
    draws = quietly(sample, target, "nuts", chains=1, draws=600, warmup=150).draws
    draws[..., 2:] = draws[..., :1] + draws[..., 1:2] * draws[..., 2:]
    assert np.abs(z_scores(draws, mean, sd, 10_000)).max() < 4


def schools_in_jax():
    jnp = pytest.importorskip("jax.numpy")
    log_density, _, options = examples.non_centred_schools(*examples.eight_schools(DATA)[:2])
    return Target(lambda p: log_density(jnp, p), **options)


@needs_shared
@pytest.mark.thorough
def test_nuts_that_never_splits_a_step_diverges_on_eight_schools(monkeypatch):
    target = schools_in_jax()
    monkeypatch.setattr("dicast.mcmc._kernels.jax_nuts.MAX_STEP_ERROR", np.inf)
    assert sum(quietly(sample, target, seed=seed).divergences for seed in range(10)) > 10


@needs_shared
def test_nuts_seldom_diverges_on_eight_schools_and_reaches_the_tail_of_tau(monkeypatch):
    """Where tau is large the density is narrow, and steps that are never split diverge there."""
    y, sigma, _, _ = examples.eight_schools(DATA)
    target = schools_in_jax()
    runs = [quietly(sample, target, seed=seed) for seed in range(10)]
    assert sum(samples.divergences for samples in runs) <= 3

    taus = np.arange(0.005, 200, 0.01)  # by quadrature, since mu and theta integrate out
    precisions = 1 / (sigma**2 + taus[:, None] ** 2)
    total = precisions.sum(axis=1) + 1 / 25
    logs = np.log(precisions).sum(axis=1) - precisions @ y**2 + (precisions @ y) ** 2 / total
    weights = np.exp((logs - np.log(total)) / 2) / (25 + taus**2)
    tail = weights[taus > 15].sum() / weights.sum()
    beyond = np.concatenate([samples["tau"] for samples in runs])[..., None] > 15
    assert abs(z_scores(beyond, tail, np.sqrt(tail * (1 - tail)))[0]) < 4

    monkeypatch.setattr(_warmup, "_STEP_SIZE_SHRINKAGE", 1)  # which makes the splits rarer
    unshrunk = [quietly(sample, target, seed=seed)._trace.split.mean() for seed in range(3)]
    assert np.mean([samples._trace.split for samples in runs]) < 0.75 * np.mean(unshrunk)


def test_nuts_still_diverges_in_the_funnel():
    samples = quietly(sample, BuiltIn(Hierarchy(np.zeros(9), np.zeros(9), False), 11), "nuts")
    assert samples.divergences > 0


@needs_shared
def test_rmhmc_matches_eight_schools_in_its_centred_form():
    y, sigma, mean, sd = examples.eight_schools(DATA)
    target = BuiltIn(Hierarchy(y, sigma**-2, True), 10)
    draws = quietly(sample, target, "rmhmc", chains=2, warmup=400).draws
    draws[..., :2] = np.stack([draws[..., 1], np.exp(draws[..., 0] / 2)], axis=-1)
    assert np.abs(z_scores(draws, mean, sd, 10_000)).max() < 4


def test_rmhmc_recovers_the_neck_of_the_funnel():
    target = BuiltIn(Hierarchy(np.zeros(9), np.zeros(9), False), 11)
    samples = quietly(sample, target, "rmhmc", chains=2, warmup=400)
    v, neck = samples.draws[..., :1], ndtr(-5 / 3)
    assert samples.ess[0] > 500
    assert np.abs(z_scores(v, 0, 3)).max() < 4
    assert abs(z_scores(v < -5, neck, np.sqrt(neck * (1 - neck)))[0]) < 4
    assert v.min() < -8
