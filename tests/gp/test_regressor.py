"""The regressor against closed forms, scikit-learn and posteriordb."""

import json

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as peers
from support import SHARED, needs_shared

import dicast
from dicast._engine.diagnostics import mixing
from dicast.gp import GPRegressor, Linear, Matern, Periodic, SquaredExponential, _tabular
from dicast.gp._noise import StudentNoise
from dicast.gp._sampler import approximation

pytestmark = pytest.mark.filterwarnings("ignore::dicast.DicastWarning")

QUICK = {"chains": 1, "warmup": 60, "draws": 60, "progress": False}
RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(0, 50, (70, 1)), np.array([[3.0], [3.5], [20.0], [53.0], [200.0]])
CURVE = 100 + 30 * np.sin(X[:, 0] / 5)
Y = CURVE + RNG.normal(0, 3, 70)


@pytest.mark.parametrize("scale", [3.0, 0.3])
def test_with_everything_fixed_it_is_the_textbook_regression(scale):
    kernel = SquaredExponential(amplitude=25, length=8)
    model = GPRegressor(kernel, noise_scale=scale, mean=90, **QUICK | {"draws": 400}).fit(X, Y)
    peer = GaussianProcessRegressor(625 * peers.RBF(8), alpha=scale**2, optimizer=None)
    mean, covariance = peer.fit(X, Y - 90).predict(NEW, return_cov=True)
    mean, sd = mean + 90, np.sqrt(covariance.diagonal())
    np.testing.assert_allclose(model.predict(NEW), mean, rtol=1e-3)
    for band, spread in ((model.predict_latent, sd), (model.predict_band, np.hypot(sd, scale))):
        ends = (np.array(band(NEW)[1:]) - mean) / spread
        np.testing.assert_allclose(ends, [[-1.645] * 5, [1.645] * 5], atol=0.08)
    expected = stats.norm.logpdf(mean + 1, mean, np.hypot(sd, scale))
    np.testing.assert_allclose(model.log_predictive_density(NEW, mean + 1), expected, atol=0.05)
    draws = (model.sample_latent(NEW, 400) - mean) / sd
    np.testing.assert_allclose(draws.T @ draws / 400, covariance / np.outer(sd, sd), atol=0.25)
    assert model.log_evidence(16).value == pytest.approx(peer.log_marginal_likelihood(), rel=1e-4)
    assert model.summary().is_empty()


def test_the_evidence_integrates_over_the_noise():
    prior, signal = stats.gamma(4), 625 * peers.RBF(8)(X)
    kernel = SquaredExponential(amplitude=25, length=8)
    found = GPRegressor(kernel, noise_scale=prior, mean=90, **QUICK).fit(X, Y).log_evidence(200)
    scales = np.linspace(1, 6, 51)
    logs = [
        stats.multivariate_normal.logpdf(Y - 90, cov=signal + s**2 * np.eye(70)) for s in scales
    ]
    expected = np.logaddexp.reduce(logs + prior.logpdf(scales)) + np.log(0.1)
    assert abs(found.value - expected) < 4 * found.standard_error < 0.3


def reference_errors():
    """The largest z-score of a mean or a deviation in gp_regr, and the largest relative error."""
    folder = SHARED / "data/gaussian/gp_pois_regr"
    data = json.loads((folder / "data.json").read_text())
    kernel = SquaredExponential(
        amplitude=stats.halfnorm(scale=2), length=stats.gamma(25, scale=0.25)
    )
    # Stan's sigma is the noise's variance, and half-normal. This is the prior of its root.
    prior = stats.gengamma(0.5, 4, scale=2**0.25)
    model = GPRegressor(kernel, noise_scale=prior, mean=0, **QUICK | {"chains": 2, "draws": 500})
    draws = model.fit(np.array(data["x"])[:, None], data["y"]).hyperparameters_
    found = {
        "alpha": draws["amplitude"],
        "rho": draws["length"],
        "sigma": draws["noise_scale"] ** 2,
    }
    errors, largest = [], 0.0
    for name, mean, sd in pl.read_csv(folder / "reference_gp_regr.csv")[:, :3].rows():
        error = np.sqrt(1 / min(mixing(found[name]).ess, 1000) + 1e-4)
        largest = max(largest, error)
        errors += [(found[name].mean() - mean) / sd / error, (found[name].std() / sd - 1) / error]
    return np.abs(errors).max(), largest


@needs_shared
def test_it_matches_posteriordbs_gp_regr():
    z_score, error = reference_errors()
    assert z_score < 4
    assert error < 0.07


@needs_shared
@pytest.mark.thorough
def test_that_catches_a_marginal_likelihood_without_its_determinant(monkeypatch):
    right = approximation.Approximation.__init__

    def without(self, cov_factor, sites):
        right(self, cov_factor, sites)
        self.log_jacobian = 0.0

    monkeypatch.setattr(approximation.Approximation, "__init__", without)
    assert reference_errors()[0] > 4


@pytest.mark.parametrize("wild", [400.0, 1e200])
def test_student_noise_sees_through_outliers_and_they_are_named(wild):
    spoiled = np.where(np.arange(70) % 20 == 7, 10 * wild, Y)
    with pytest.warns(dicast.DicastWarning, match="at row 7 .* farthest of 4 such"):
        model = GPRegressor(noise="student-t", **QUICK).fit(X, spoiled)
    assert np.abs(model.predict(X) - CURVE).mean() < 2
    assert np.isfinite(model.log_predictive_density(X, spoiled)).all()


@pytest.mark.parametrize("df", [0.7, 4.0, 300.0])
@pytest.mark.parametrize("sd", [0.01, 0.5, 5.0])
def test_the_student_predictive_density_is_the_convolution(df, sd):
    errors, noise = np.array([0.0, 1.0, -4.0, 12.0]), StudentNoise(np.zeros(1), 0.5, df=df)
    shifts = np.linspace(-12 * sd, 12 * sd, 4001)
    density = stats.t.pdf(errors[:, None] - shifts, df, scale=0.5) * stats.norm.pdf(shifts, 0, sd)
    expected = np.log(integrate.trapezoid(density, shifts))
    found = noise.log_predictive(errors, np.full(4, sd), np.empty(0))
    near = expected > -60  # beyond that, the grid of shifts is too short
    np.testing.assert_allclose(found[near], expected[near], atol=2e-3)


def test_a_sampled_period_is_found_and_carries_the_cycle_forward():
    time = np.arange(72.0)[:, None]
    values = 0.1 * time[:, 0] + 2 * np.sin(time[:, 0] * 2 * np.pi / 12)
    kernel = Linear() + Periodic(stats.norm(11.5, 1)) * SquaredExponential()
    model = GPRegressor(kernel, **QUICK | {"warmup": 120})
    model.fit(time[:60], values[:60] + np.random.default_rng(1).normal(0, 0.2, 60))
    assert model.hyperparameters_["period"].mean() == pytest.approx(12, abs=0.2)
    assert np.abs(model.predict(time[60:]) - values[60:]).max() < 0.7


def test_results_are_in_the_units_of_the_data():
    short = QUICK | {"warmup": 10, "draws": 10}
    plain, other = (
        GPRegressor(Matern() + Linear(), **short).fit(*data)
        for data in ((X, Y), (X / 8, 7 + 1e6 * Y))
    )
    np.testing.assert_allclose(other.predict(NEW / 8), 7 + 1e6 * plain.predict(NEW), rtol=1e-6)
    ratios = other.summary()["mean"] / plain.summary()["mean"]
    assert list(plain.hyperparameters_) == ["amplitude", "length", "slope", "noise_scale"]
    np.testing.assert_allclose(ratios, [1e6, 1 / 8, 8e6, 1e6], rtol=1e-6)


@pytest.mark.parametrize("values", [CURVE, 2 * X[:, 0], np.full(70, 4.0)])
def test_data_without_noise_are_interpolated(values):
    model = GPRegressor(**QUICK).fit(X[:62], values[:62])
    np.testing.assert_allclose(model.predict(X[62:]), values[62:], atol=0.1)


def test_inducing_points_and_blocks_of_rows_change_little(monkeypatch):
    exact, sparse = (GPRegressor(inducing=count, **QUICK).fit(X, Y) for count in (None, 20))
    assert np.abs(sparse.predict(X) - exact.predict(X)).max() < 0.5
    whole = exact.log_predictive_density(X, Y)
    monkeypatch.setattr(_tabular, "_ENTRIES_AT_ONCE", 50_000)
    np.testing.assert_allclose(exact.log_predictive_density(X, Y), whole, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "values", "message"),
    [
        ({"noise": "cauchy"}, Y, "gaussian, student-t"),
        ({"df": 4}, Y, "noise='student-t'"),
        ({"noise_scale": -1}, Y, "noise_scale must be a positive number"),
        ({"mean": "zero"}, Y, "mean must be a number"),
        ({}, np.where(X[:, 0] == X[3], np.nan, Y), "row 3"),
        ({}, ["a"] * 70, "column of numbers"),
        ({}, Y[:5], "70 rows, but y has 5"),
    ],
)
def test_bad_input_names_its_fault(settings, values, message):
    with pytest.raises(dicast.InputError, match=message):
        GPRegressor(**settings).fit(X, values)
