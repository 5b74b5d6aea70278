"""What is exported to ArviZ, and what ArviZ makes of it."""

import sys

import numpy as np
import pytest
from mcmc.examples import quietly, small_regression
from scipy.stats import norm

import dicast
from dicast._utils.inference_data import inference_data
from dicast.mcmc import Target, _samples, sample

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
Y = np.random.default_rng(0).normal([[0.0], [2.0]], 1, (2, 15))


@pytest.fixture(scope="module")
def samples():
    """Two normal means with flat priors."""
    target = Target(
        lambda p: -((Y.T - p["mean"]) ** 2).sum() / 2,
        shapes={"mean": 2},
        gradient=lambda p: {"mean": (Y.T - p["mean"]).sum(axis=0)},
        derived=lambda p: {"gap": p["mean"][1] - p["mean"][0]},
        log_likelihood=lambda p: -((Y - p["mean"][:, None]) ** 2 + np.log(2 * np.pi)) / 2,
    )
    return quietly(sample, target, chains=2, warmup=200, acceptance=0.95)


@pytest.fixture
def groups(monkeypatch):
    """An export gives the arrays that it would hand to ArviZ."""
    monkeypatch.setattr(_samples, "inference_data", lambda posterior, **others: others)


@pytest.mark.thorough
def test_arviz_finds_the_dimensions_the_energy_and_the_exact_leave_one_out_density(samples):
    az = pytest.importorskip("arviz")
    data = samples.to_arviz(
        dims={"mean": "arm", "y": ["arm", "patient"]},
        coords={"arm": ["placebo", "drug"]},
        observed_data={"y": Y},
    )
    assert np.array_equal(data.posterior["mean"].sel(arm="drug"), samples["mean[1]"])
    assert data.log_likelihood["y"].dims == ("chain", "draw", "arm", "patient")
    assert data.observed_data["y"].dims == ("arm", "patient")
    assert list(az.summary(data).index) == ["mean[placebo]", "mean[drug]", "gap"]
    # For a normal density and small steps, a new momentum changes the energy as much as it varies.
    np.testing.assert_allclose(az.bfmi(data), 1, atol=0.25)
    others = (Y.sum(axis=1, keepdims=True) - Y) / 14
    exact = norm.logpdf(Y, others, np.sqrt(1 + 1 / 14)).sum()
    assert az.loo(data).elpd_loo == pytest.approx(exact, abs=0.3)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"means": "arm"}}, "dims names 'means'"),
        ({"dims": {"y": "arm"}}, r"shape is \(2, 15\)"),
        ({"dims": {"mean": "gap"}}, "'gap' is taken"),
        ({"dims": {"mean": "arm"}, "coords": {"arm": [1, 2, 3]}}, "length 2 in 'mean', but 3"),
    ],
)
def test_axes_that_do_not_fit_are_named(samples, options, message):
    pytest.importorskip("arviz")
    with pytest.raises(dicast.InputError, match=message):
        samples.to_arviz(**options)


def test_without_arviz_it_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(dicast.InputError, match="pip install arviz"):
        inference_data({"mu": np.zeros((1, 5))})


@pytest.mark.usefixtures("groups")
def test_the_log_likelihood_is_that_of_each_draw_and_observation(samples):
    expected = norm.logpdf(Y, samples["mean"][..., None])
    np.testing.assert_allclose(samples.to_arviz()["log_likelihood"]["y"], expected)
    assert samples.to_arviz(log_likelihood=False)["log_likelihood"] is None


@pytest.mark.usefixtures("groups")
def test_a_logistic_regression_has_its_log_likelihood_unless_that_is_huge(monkeypatch):
    samples = quietly(sample, small_regression(), chains=2, draws=50, warmup=50)
    exported = samples.to_arviz()
    total = exported["log_likelihood"]["y"].sum(axis=-1) + norm.logpdf(samples.draws, 0, 3).sum(-1)
    np.testing.assert_allclose(total, exported["sample_stats"]["lp"])
    assert (exported["sample_stats"]["energy"] > -total).all()
    monkeypatch.setattr(_samples, "_MAX_UNASKED", 2499)
    with pytest.warns(dicast.DicastWarning, match="2,500 numbers"):
        assert samples.to_arviz()["log_likelihood"] is None
    assert samples.to_arviz(log_likelihood=True)["log_likelihood"]["y"].shape == (2, 50, 25)


@pytest.mark.usefixtures("groups")
def test_what_a_run_lacks_is_left_out():
    samples = quietly(sample, Target(lambda x: -x @ x, 1), "random-walk", draws=5, warmup=0)
    assert "energy" not in samples.to_arviz()["sample_stats"]
    with pytest.raises(dicast.InputError, match="Give it `log_likelihood`"):
        samples.to_arviz(log_likelihood=True)
