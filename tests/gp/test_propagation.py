"""Expectation propagation against the exact posterior, and against its own fixed point."""

import numpy as np
import pytest
from scipy.special import softmax

from dicast._engine.run import Run
from dicast.gp import _propagation
from dicast.gp._embedded import LaplaceRegression
from dicast.gp._inducing import choose_inducing_points, match_inducing_points
from dicast.gp._kernels import SquaredExponential
from dicast.gp._likelihoods import contrasts
from dicast.gp._points import PointsGP
from dicast.gp._propagation import Tilted, propagate


def process_at(rows, inducing=None):
    points = choose_inducing_points(rows, inducing, np.random.default_rng(0))
    return PointsGP(
        SquaredExponential(), rows, (points, match_inducing_points(rows, points)), (), 2
    )


def gap_from_the_exact_left_out_probabilities(classes):
    """The exact ones come from weighting draws of the prior by the other rows' likelihood."""
    rng, rows = np.random.default_rng(0), np.linspace(-1.5, 1.5, 9)[:, None]
    process, kernel_params = process_at(rows), np.log([2.0, 1.0])
    likelihood = np.eye(classes)[np.arange(9) * classes // 9] + rng.uniform(0, 0.3, (9, classes))
    values = process.cov_factor(kernel_params).matrix @ rng.normal(size=(60_000, 9, classes - 1))
    probabilities = softmax(values @ contrasts(classes), axis=2)
    terms = (probabilities * likelihood).sum(axis=2, keepdims=True)
    weights = terms.prod(axis=1, keepdims=True) / terms
    exact = (weights * probabilities).sum(axis=0) / weights.sum(axis=0)
    found = LaplaceRegression(process, propagate(process, kernel_params, likelihood.T).moments)
    return np.abs(found.left_out() - exact).max()


@pytest.mark.parametrize("classes", [2, 3])
def test_left_out_probabilities_are_close_to_the_exact_ones(classes):
    assert gap_from_the_exact_left_out_probabilities(classes) < 0.05


def test_sites_that_ignore_the_cavitys_variance_are_caught(monkeypatch):
    monkeypatch.setattr(_propagation, "moderation", np.ones_like)
    assert gap_from_the_exact_left_out_probabilities(2) > 0.05


def test_the_derivatives_match_finite_differences():
    rng = np.random.default_rng(0)
    likelihood, mean, variance = rng.random((4, 5)), rng.normal(size=(3, 5)), 9 * rng.random(5)
    here, shifts = Tilted.of(likelihood, mean, variance), 1e-4 * np.eye(3)[..., None]
    up, down = (
        np.array([Tilted.of(likelihood, mean + sign * by, variance).log_density for by in shifts])
        for sign in (1, -1)
    )
    np.testing.assert_allclose(here.gradient, (up - down) / 2e-4, atol=1e-6)
    bends = (2 * here.log_density - up - down) / 1e-8
    np.testing.assert_allclose(here.curvature, bends.mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("inducing", [None, 40])
def test_many_classes_converge_to_what_the_stored_moments_predict(inducing):
    rng, truth = np.random.default_rng(0), np.arange(200) % 25
    rows = (rng.normal(size=(25, 8))[truth] + 0.4 * rng.normal(size=(200, 8))) / 3
    process, likelihood = process_at(rows, inducing), np.eye(25)[truth] + 0.005
    found = _propagation.fit(process, likelihood, Run())
    assert found.converged
    left_out = LaplaceRegression(process, found.moments).left_out()
    expected = np.log((left_out * likelihood / 1.005).sum(axis=1))
    np.testing.assert_allclose(found.tilted.log_density, expected, atol=0.02)
    assert np.mean(left_out.argmax(axis=1) == truth) > 0.85
