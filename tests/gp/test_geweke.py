"""Geweke's test of every likelihood, process and update, as many short and independent chains.

Each starts at an exact draw of the hyperparameters, the latent values and the data, and alternates
sweeps with new data. A correct sweep keeps that joint distribution, so no statistic may drift.
"""

import numpy as np
import pytest
from scipy import stats

from dicast._utils.numerics.variates import draw_rows
from dicast.gp._inducing import match_inducing_points
from dicast.gp._kernels import Linear, Matern, Periodic, SquaredExponential, Units
from dicast.gp._likelihoods import Categorical, Ordinal, Poisson, Warped, warp
from dicast.gp._model import LatentModel
from dicast.gp._noise import GaussianNoise, StudentNoise
from dicast.gp._points import PointsGP
from dicast.gp._sampler import approximation, hamiltonian, sampling, updates
from dicast.gp._sampler.approximation import KernelCache, Sites, State
from dicast.gp._sampler.sampling import Adaptation, Chain, SamplerOptions
from dicast.gp._structured import GridGP, MarkovGP

LIMIT = 4.0  # standard errors
ROWS = np.array([[-1.0], [-0.4], [0.1], [0.1], [0.7], [1.3]])
NONE = np.zeros(len(ROWS), int)


def points(kernel, inducing=None):
    locations = np.unique(ROWS, axis=0) if inducing is None else np.array(inducing)
    return PointsGP(kernel, ROWS, (locations, match_inducing_points(ROWS, locations)), ["x"], 1.0)


def classes(kind, count):
    def simulate(values, params, rng):
        return kind(draw_rows(rng, kind(NONE, count).probabilities(values, params)), count)

    return kind(NONE, count), simulate


def counts(values, params, rng):
    return Poisson(rng.poisson(COUNTS.rates(values, params)), 1.0)


def returns(values, params, rng):
    return Warped(rng.normal(params[0], warp(values[:, 0], params)[0]))


COUNTS = Poisson(NONE, 1.0)
SMALL_GRID = GridGP(Matern(1.5, ard=True), [ROWS[:2, 0], ROWS[3:, 0]], ["x", "y"])
# A rate of exp(50) is a draw of the usual prior that no counter could hold.
SMALL_GRID.prior = SMALL_GRID.prior._replace(mean=np.array([-0.5, 0, 0]), lower=np.eye(3) / 2)
MODELS = {
    "two classes": (points(SquaredExponential()), *classes(Categorical, 2)),
    "three classes, low rank": (
        points(Matern() + Linear(), [[-0.8], [0.0], [1.0]]),
        *classes(Categorical, 3),
    ),
    "grades": (points(Matern(0.5)), *classes(Ordinal, 4)),
    "counts on a grid": (SMALL_GRID, COUNTS, counts),
    "returns": (MarkovGP(len(ROWS)), Warped(1.0 * NONE), returns),
}


def measured(kind, *settings):
    def simulate(values, params, rng):
        noise = kind(NONE, *settings).quantiles(rng.standard_normal(len(values)), params)
        return kind(values[:, 0] + noise, *settings)

    return kind(1.0 * NONE, *settings), simulate


UNITS = Units(["x"], np.array([True]), np.array([2.0]))
CYCLES = (Periodic(stats.gamma(20, scale=0.1), length=1) * Matern())._bind(UNITS)
REGRESSIONS = {
    "gaussian": (points(SquaredExponential()), *measured(GaussianNoise)),
    "student": (points(Linear()), *measured(StudentNoise, None, 1.0, stats.uniform(0.5, 1.5))),
    "student, low rank, cycles": (points(CYCLES, [[-0.8], [1.0]]), *measured(StudentNoise, 0.5)),
}


def drift(name, latent="hmc", hyper="surrogate", replicates=120, sweeps=3):
    """The largest z-score of any statistic's mean change."""
    process, likelihood, simulate = (MODELS | REGRESSIONS)[name]
    rng, model, changes = np.random.default_rng(0), LatentModel(process, likelihood), []
    shape, prior = (len(ROWS), likelihood.outputs), model.prior
    # Any approximation must do, so this one is arbitrary.
    coupling = rng.normal(0, 0.2, (*shape, len(likelihood.prior.mean)))
    weights = rng.uniform(0.1, 0.6, len(ROWS))
    sites = Sites(
        rng.normal(size=shape),
        likelihood.prior.mean,
        np.zeros(shape),
        weights,
        coupling,
        np.array([0.5, 0.0]),
    )

    def statistics(state):
        white = prior.whiten(state.hypers)
        log_likelihood = state.cache.model.likelihood.value_and_gradient(
            state.values, state.params
        )[0]
        return np.array(
            [*white, *white**2, white @ white, np.square(state.whitened).sum(), log_likelihood]
        )

    for _ in range(replicates):
        kernel_params, params = model.split(prior.unwhiten(rng.standard_normal(len(prior.mean))))
        state = State.of(
            KernelCache(model, sites, kernel_params),
            params,
            rng.standard_normal(model.whitened_shape),
        )
        chain = Chain(SamplerOptions(1, 0, 0, latent, hyper), state)
        for sampler in chain.samplers:
            sampler.stop_adaptation()
        for sweep in range(sweeps):
            given = LatentModel(process, simulate(state.values, state.params, rng))
            chain.state = state._replace(cache=KernelCache(given, sites, state.cache.kernel_params))
            if not sweep:
                before = statistics(chain.state)
            state = chain.sweep(Adaptation(sites, prior), rng)
        changes.append(statistics(state) - before)
    assert np.mean(np.all(changes, axis=1)) > 0.3, "the chains must move"
    return np.abs(np.mean(changes, axis=0) / np.std(changes, axis=0)).max() * np.sqrt(replicates)


@pytest.mark.parametrize("name", MODELS | REGRESSIONS)
def test_the_default_sweep_keeps_the_joint_distribution(name):
    assert drift(name) < LIMIT


@pytest.mark.parametrize(
    ("name", "updates"),
    [
        ("two classes", ("mmala", "non-centred")),
        ("grades", ("simplified-mmala", "centred")),
        ("three classes, low rank", ("elliptical-slice", "centred")),
        ("three classes, low rank", ("rmhmc", "non-centred")),
        ("two classes", ("elliptical-slice", "pseudo-marginal")),
    ],
)
def test_the_other_updates_do_too(name, updates):
    assert drift(name, *updates, sweeps=2) < LIMIT


@pytest.mark.parametrize("name", MODELS)
def test_a_wrong_likelihood_is_caught(name, monkeypatch):
    kind = type(MODELS[name][1])
    right = kind.value_and_gradient
    monkeypatch.setattr(
        kind, "value_and_gradient", lambda *given: tuple(part / 4 for part in right(*given))
    )
    assert drift(name, sweeps=2) > LIMIT


@pytest.mark.parametrize("name", ["three classes, low rank", "gaussian"])
def test_a_missing_jacobian_is_caught(name, monkeypatch):
    right = approximation.Approximation.__init__

    def without(self, cov_factor, sites):
        right(self, cov_factor, sites)
        self.log_jacobian = 0.0

    monkeypatch.setattr(approximation.Approximation, "__init__", without)
    assert drift(name) > LIMIT


def test_weights_that_ignore_the_data_are_caught(monkeypatch):
    def from_the_prior(noise, values, params, rng):
        return rng.gamma(noise.df(params) / 2, 2 / noise.df(params), len(values))

    monkeypatch.setattr(StudentNoise, "draw_weights", from_the_prior)
    assert drift("student", sweeps=2) > LIMIT


class Logistic:
    """A density that is narrower than the standard normal, with heavier tails."""

    def value_and_gradient(self, position):
        return -2 * np.log(np.cosh(position / 0.6)).sum(), -np.tanh(position / 0.6) / 0.3


@pytest.mark.parametrize("broken", [False, True])
def test_split_hmc_keeps_a_density_with_long_steps_but_not_without_its_test(broken, monkeypatch):
    if broken:
        right = hamiltonian.metropolis_test
        monkeypatch.setattr(hamiltonian, "metropolis_test", lambda _, *rest: right(0.0, *rest))
    rng, sampler = np.random.default_rng(0), updates.LatentUpdate("hmc", 2).sampler
    sampler.stop_adaptation()
    before = rng.logistic(0, 0.3, (3000, 2))
    after = sampler.move_each(Logistic(), before, rng, 2).positions
    assert np.corrcoef(before.ravel(), after.ravel())[0, 1] < 0.5
    assert (stats.kstest(after.ravel(), stats.logistic(0, 0.3).cdf).pvalue < 1e-3) == broken


def test_the_energy_is_the_joint_density_plus_a_chi_squared_momentum():
    process, likelihood, _ = MODELS["two classes"]
    rng, model = np.random.default_rng(0), LatentModel(process, likelihood)
    state = sampling.initial_state(model, sampling.initial_adaptation(model), rng)
    update, kinetic = updates.LatentUpdate("hmc", state.whitened.size), []
    update.sampler.stop_adaptation()
    for _ in range(500):
        state = update(state, rng)
        log_jacobian = state.cache.approximation.log_jacobian
        kinetic.append(
            state.energy + state.log_joint() + log_jacobian + model.log_prior(state.hypers)
        )
    assert stats.kstest(2 * np.array(kinetic), stats.chi2(state.whitened.size).cdf).pvalue > 1e-3


def test_a_missing_proposal_ratio_is_caught(monkeypatch):
    monkeypatch.setattr(
        updates, "math", type("Math", (), {**vars(updates.math), "log": lambda _: 0})
    )
    assert drift("returns", sweeps=2) > LIMIT


def test_a_pseudo_marginal_update_that_forgets_the_current_draw_is_caught(monkeypatch):
    monkeypatch.setattr(updates, "_IMPORTANCE_DRAWS", 2)
    monkeypatch.setattr(
        approximation.Approximation, "residual", lambda _, whitened, params: 0 * whitened
    )
    assert drift("two classes", "elliptical-slice", "pseudo-marginal", sweeps=1) > LIMIT


def test_the_metrics_derivatives_match_finite_differences():
    process, likelihood, _ = MODELS["three classes, low rank"]
    rng = np.random.default_rng(0)
    model = LatentModel(process, likelihood)
    position, vector = rng.normal(size=(2, 6))
    state = State.of(
        KernelCache(model, None, model.prior.mean), np.empty(0), position.reshape(3, 2)
    )
    density = updates.ManifoldDensity(state)
    differences = [
        density.metric(position + each) - density.metric(position - each)
        for each in 1e-5 * np.eye(6)
    ]
    by, inverse = np.array(differences) / 2e-5, np.linalg.inv(density.metric(position))
    slopes = density.metric_derivatives(position)
    expected = np.einsum("ij,kji->k", inverse, by), np.einsum("kij,kj->i", by, inverse)
    np.testing.assert_allclose(density.metric_traces(slopes, inverse), expected, atol=1e-6)
    np.testing.assert_allclose(
        density.metric_quadratic_forms(slopes, vector), by @ vector @ vector, atol=1e-6
    )
