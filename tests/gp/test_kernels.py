"""Kernels with the user's settings: their units, their priors, their text, and `set_params`."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.gaussian_process import kernels as peers
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import dicast
from dicast.gp import (
    GPClassifier,
    GPIntensity,
    GPRegressor,
    Linear,
    Matern,
    Periodic,
    SquaredExponential,
)
from dicast.gp._kernels import Pairs, Units
from dicast.gp._parsing import make_kernel

pytestmark = pytest.mark.filterwarnings("ignore::dicast.DicastWarning")

SHORT = {"chains": 1, "warmup": 5, "draws": 5, "progress": False}
RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(20, 2)) * [1, 40]
UNITS = Units(["a", "constant", "b"], np.array([True, False, True]), np.array([0.5, 30.0]), 7.0)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (SquaredExponential(amplitude=3, length=20), 9 * peers.RBF(20)(ROWS)),
        (Matern(ard=True, amplitude=1, length=[2, 1, 50]), peers.Matern([2, 50], nu=2.5)(ROWS)),
        (Linear(slope=0.1), 0.01 * ROWS @ ROWS.T),
        (
            Periodic(12, amplitude=2, length=0.7, column="b") * Matern(0.5, length=30),
            4 * peers.ExpSineSquared(0.7, 12)(ROWS[:, 1:]) * peers.Matern(30, nu=0.5)(ROWS),
        ),
        (
            Linear(slope=2) * (Matern(length=9) + Periodic(3, amplitude=5, length=1, column=0)),
            4
            * (ROWS @ ROWS.T)
            * (peers.Matern(9, nu=2.5)(ROWS) + 25 * peers.ExpSineSquared(1, 3)(ROWS[:, :1])),
        ),
    ],
    ids=str,
)
def test_fixed_values_are_in_the_units_of_the_data(kernel, expected):
    bound, scaled, none = kernel._bind(UNITS), ROWS / UNITS.inputs, np.empty(0)
    assert bound.names(["a", "b"]) == []
    found = 49 * bound.matrix(none, Pairs(scaled, scaled))
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(49 * bound.diagonal(none, scaled), expected.diagonal())


@pytest.mark.parametrize(
    ("given", "positive"),
    [
        (stats.gamma(3, scale=2),) * 2,
        (stats.uniform(5, 1),) * 2,
        (stats.norm(1, 2), stats.truncnorm(-0.5, np.inf, 1, 2)),
    ],
)
def test_the_samplers_normal_prior_becomes_the_users(given, positive):
    bound = Matern(length=given)._bind(UNITS)
    prior, shares = bound.prior(2), np.array([1e-6, 0.1, 0.5, 0.8, 1 - 1e-6])
    params = np.array([prior.unwhiten(np.array([0, z])) for z in stats.norm.ppf(shares)])
    lengths = bound._reported(params, 2)[:, 1]
    np.testing.assert_allclose(lengths, positive.ppf(shares), rtol=1e-6)
    np.testing.assert_allclose(np.exp(bound._logs(params[1]))[1:] * UNITS.inputs, lengths[1])


@pytest.mark.parametrize(
    "kernel",
    [
        Linear() + (Matern(1.5) + Matern(0.5, ard=True, length=[np.float64(0.1), None])),
        (Linear(slope=1e-7) + SquaredExponential(ard=True)) * Periodic(7, column="It's-ard A"),
        Periodic(stats.truncnorm(-1, np.inf, loc=3), length=stats.invgamma(5, scale=2.5)),
    ],
    ids=str,
)
def test_a_kernel_can_be_read_from_its_text(kernel):
    read = make_kernel(str(kernel))
    assert (str(read), read.get_params().keys()) == (str(kernel), kernel.get_params().keys())


def test_nested_settings_make_a_new_kernel():
    kernel = Linear() + Matern()
    pipeline = make_pipeline(GPRegressor(kernel))
    assert pipeline.get_params()["gpregressor__kernel__second__smoothness"] == 2.5
    pipeline.set_params(gpregressor__kernel__second__length=2, gpregressor__noise="student-t")
    assert clone(pipeline)[0].kernel == Linear() + Matern(length=2)
    assert kernel.second.length is None
    assert GPClassifier().set_params(kernel__ard=True).kernel == SquaredExponential(ard=True)
    assert GPIntensity().set_params(kernel__length=3, kernel="matern52").kernel == Matern(length=3)


def test_a_grid_search_chooses_a_period():
    time = RNG.uniform(0, 30, (40, 1))
    search = GridSearchCV(GPRegressor(Periodic(1), **SHORT), {"kernel__period": [3, 5, 7]}, cv=2)
    assert search.fit(time, np.sin(time[:, 0] * 2 * np.pi / 5)).best_params_["kernel__period"] == 5


@pytest.mark.parametrize("update", ["surrogate", "centred", "pseudo-marginal"])
def test_a_classifier_may_have_nothing_to_sample_but_its_function(update, tmp_path):
    model = GPClassifier(Matern(amplitude=5, length=50), hyper_update=update, **SHORT)
    model.set_params(warmup=100, draws=20).fit(ROWS, ROWS[:, 1] > 0).save(tmp_path / "fit.nc")
    loaded = dicast.gp.load(tmp_path)
    assert (loaded.hyperparameters_, loaded.kernel) == ({}, str(model.kernel))
    assert loaded.predict([[0, -40], [0, 40]]).tolist() == [False, True]
    assert np.isfinite(loaded.log_evidence(16).value)


@pytest.mark.parametrize("events", [ROWS[:, 1], ROWS])
def test_a_length_that_is_set_is_reported_in_the_units_of_the_events(events):
    model = GPIntensity(Matern(length=stats.uniform(20, 1)), cells=6, **SHORT).fit(events)
    assert np.abs(model.hyperparameters_["length"] - 20.5).max() < 0.5


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda: Matern(length=0), "length must be a positive number"),
        (lambda: Matern(length=[1, 2]), "length must be a positive number"),
        (lambda: Matern(amplitude=stats.poisson(3)), "prior from scipy.stats"),
        (lambda: Matern(amplitude=stats.gamma), "prior from scipy.stats"),
        (lambda: Matern(amplitude=stats.gamma(-1)), r"not gamma\(-1\)"),
        (lambda: Matern(ard=True, length=[1, 2, 3]), "3 lengths for 2 columns"),
        (lambda: Periodic(12), "Set its column to one of 'a', 'b'"),
        (lambda: Periodic(12, column=2), "Set its column"),
        (lambda: "periodic", r"periodic\(period=12\)"),
        (lambda: "matern32(size=2)", "no setting 'size'"),
        (lambda: "matern32(length=print(2))", "no prior 'print'"),
        (lambda: "matern32(length=gamma())", "There is no kernel"),
        (lambda: "linear+", "There is no kernel"),
    ],
)
def test_a_bad_kernel_names_its_fault(kernel, message):
    with pytest.raises(dicast.InputError, match=message):
        GPRegressor(kernel()).fit(pd.DataFrame(ROWS, columns=["a", "b"]), ROWS[:, 0])
