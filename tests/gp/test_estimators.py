import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.special import expit, softmax
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer
from sklearn.utils import estimator_checks
from support import SHARED, needs_shared

import dicast
from dicast._engine import diagnostics
from dicast.gp import (
    GPClassifier,
    GPIntensity,
    GPOrdinalRegressor,
    GPRegressor,
    GPVolatility,
    Linear,
    Matern,
    Periodic,
    _inducing,
)
from dicast.gp._sampler import sampling

pytestmark = pytest.mark.filterwarnings("ignore::dicast.DicastWarning")

QUICK = {"chains": 1, "warmup": 30, "draws": 40, "progress": False}
FIXTURES = Path(__file__).parents[1] / "fixtures" / "gp-format-1"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 2))
SIGNAL = 4 * np.sin(2 * X[:, 0]) + RNG.normal(size=60)
FRAME = pd.DataFrame(X, columns=["$a$", "b"])
EVENTS = np.concatenate([RNG.uniform(0, 5, 200), RNG.uniform(5, 10, 25)])
RETURNS = RNG.normal(size=300) * np.repeat([1, 5, 1], 100)
FITS = {
    "classifier": (
        GPClassifier(Matern() + Linear(), **QUICK),
        FRAME,
        np.where(SIGNAL > 0, "up", "down"),
    ),
    "ordinal": (GPOrdinalRegressor(**QUICK), X, np.digitize(SIGNAL, [-2, 0, 2])),
    "time": (GPIntensity(window=(0, 10), cells=20, **QUICK), EVENTS, None),
    "plane": (GPIntensity(cells=8, **QUICK), np.column_stack([EVENTS, EVENTS[::-1] % 1]), None),
    "volatility": (GPVolatility(**QUICK), RETURNS, None),
}
FORMAT_1 = list(FITS)
FITS["regressor"] = (
    GPRegressor(
        Periodic(stats.norm(3, 0.2), column="$a$") * Matern(length=9),
        noise="student-t",
        df=stats.gamma(2, scale=10),
        **QUICK,
    ),
    FRAME,
    SIGNAL,
)
FITS["classes"] = (GPClassifier(**QUICK), X, np.digitize(SIGNAL, [-2, 2]))


def fitted(name):
    model, rows, labels = FITS[name]
    return model if hasattr(model, "converged_") else model.fit(rows, labels)


def outputs(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


@pytest.mark.parametrize("kind", [GPClassifier, GPOrdinalRegressor, GPRegressor])
def test_scikit_learns_checks(kind):
    unordered = "The check's classes have no order, or it expects the likeliest and not the median."
    excused = ("check_classifiers_train", "check_classifiers_classes")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        estimator_checks.check_estimator(
            kind(chains=1, warmup=3, draws=3, progress=False),
            expected_failed_checks=dict.fromkeys(excused * (kind is GPOrdinalRegressor), unordered),
        )


@pytest.mark.parametrize("kind", [GPIntensity, GPVolatility])
def test_the_checks_that_need_no_table_of_features(kind):
    for check in ("no_attributes_set_in_init", "get_params_invariance", "set_params"):
        getattr(estimator_checks, f"check_{check}")(kind.__name__, kind())
    with pytest.raises(NotFittedError):
        kind().predict([1.0])


def test_each_model_learns_what_is_there():
    new = np.column_stack([[-0.8, 0.8], [0, 0]])
    assert fitted("classifier").predict(pd.DataFrame(new, columns=FRAME.columns)).tolist() == [
        "down",
        "up",
    ]
    assert fitted("ordinal").predict(new).tolist() == [0, 3]
    _, low, high = fitted("time").predict_band([2, 8])
    assert low[0] < 40 < high[0]
    assert low[1] < 5 < high[1] < 15
    plane = fitted("plane")
    assert plane.intensity_.mean.mean() * np.diff(plane.window_).prod() == pytest.approx(
        225, rel=0.1
    )
    assert plane.intensity_.mean[:3].mean() > 4 * plane.intensity_.mean[5:].mean()
    volatility = fitted("volatility")
    np.testing.assert_allclose(
        volatility.volatility_.mean.reshape(3, -1).mean(axis=1), [1, 5, 1], rtol=0.3
    )
    assert volatility.forecast([9, -9, 9]) > 2 * volatility.forecast()
    assert volatility.predict([9]) == pytest.approx([volatility.forecast()])


@pytest.mark.parametrize("name", FITS)
def test_a_stored_fit_predicts_and_plots_as_it_did(name, tmp_path):
    model, rows = fitted(name), FITS[name][1][:20]
    model.save(tmp_path / "fit.nc")
    loaded = dicast.gp.load(tmp_path)
    np.testing.assert_allclose(outputs(loaded, rows), outputs(model, rows))
    assert loaded.summary().equals(model.summary())
    figure = loaded.plot()
    assert any(axes.collections or axes.images for axes in figure.axes)
    with pytest.raises(dicast.InputError, match=r"dicast\.gp\.load"):
        dicast.load(tmp_path)


@pytest.mark.parametrize("name", FORMAT_1)
def test_fits_of_format_1_predict_what_they_did(name):
    """Users have files like these. Never write them again: add new ones for a new format."""
    expected = pl.read_csv(FIXTURES / "predictions.csv").filter(fit=name)["value"]
    found = outputs(dicast.gp.load(FIXTURES / f"{name}.nc"), FITS[name][1][:3])
    np.testing.assert_allclose(found.ravel(), expected, rtol=0.02, atol=0.01)


@pytest.mark.parametrize("name", ["regressor", "sorted-grades"])
def test_fits_of_format_2_predict_what_they_did(name):
    folder = FIXTURES.with_name("gp-format-2")
    expected = pl.read_csv(folder / "predictions.csv").filter(fit=name)["value"]
    found = outputs(dicast.gp.load(folder / f"{name}.nc"), FRAME[:3])
    np.testing.assert_allclose(found.ravel(), expected, rtol=0.02, atol=0.01)


@pytest.mark.parametrize("name", FITS)
def test_draws_of_the_latent_function_agree_with_its_band(name):
    model = fitted(name)
    rows = [[5], [150], [299], [310], [5000]] if name == "volatility" else FITS[name][1][:5]
    rows = rows + 0.3 if hasattr(model, "inducing") else rows
    (mean, low, high), draws = model.predict_latent(rows), model.sample_latent(rows, 400)
    assert draws.shape == (400, *mean.shape) == (400, 5, *[3] * (name == "classes"))
    assert (np.abs(draws.mean(axis=0) - mean) < 0.15 * (high - low)).all()
    assert np.mean((low <= draws) & (draws <= high)) == pytest.approx(0.9, abs=0.06)
    np.testing.assert_array_equal(draws, model.sample_latent(rows, 400))


def test_the_latent_function_is_what_the_predictions_come_from():
    draws = fitted("classifier").sample_latent(FRAME, 400)
    expected = fitted("classifier").predict_proba(FRAME)[:, 1]
    np.testing.assert_allclose(expit(draws).mean(axis=0), expected, atol=0.01)
    found = softmax(fitted("classes").sample_latent(X, 400), axis=2).mean(axis=0)
    np.testing.assert_allclose(found, fitted("classes").predict_proba(X), atol=0.01)
    found = np.exp(fitted("time").sample_latent([2, 8], 40)).mean(axis=0)
    np.testing.assert_allclose(found, fitted("time").predict([2, 8]))
    calm, wild, far = fitted("volatility").sample_latent([50, 150, 10**6], 1000).T
    assert (wild > calm).all()
    assert (far.mean(), far.std()) == pytest.approx((0, 1), abs=0.1)
    with pytest.raises(dicast.InputError, match="whole numbers"):
        fitted("volatility").predict_latent([0.5])


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.thorough
@pytest.mark.parametrize("name", FITS)
def test_arviz_can_judge_an_export(name, tmp_path):
    az = pytest.importorskip("arviz")
    (model := fitted(name)).save(tmp_path / "fit.nc")
    found = dicast.gp.load(tmp_path).to_arviz()
    assert list(found.posterior.data_vars) == list(model.hyperparameters_)
    ((variable, terms),) = found.log_likelihood.data_vars.items()
    assert terms.dims == ("chain", "draw", *found.observed_data[variable].dims)
    shift = model._log_jacobian() if name in ("regressor", "volatility") else 0
    np.testing.assert_allclose(terms.values.sum(axis=2), model._draws.log_likelihood + shift)
    assert az.loo(found).elpd_loo < terms.values.sum(axis=2).max()
    if name != "regressor":
        assert 0.3 < az.bfmi(found)[0] < 2.5


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.thorough
def test_an_export_numbers_the_kept_draws_and_format_1_has_no_energy(monkeypatch):
    pytest.importorskip("arviz")
    monkeypatch.setattr(sampling, "_MOST_KEPT", 30)
    model = GPClassifier(**QUICK | {"chains": 2}).fit(X, SIGNAL > 0)
    terms = model.to_arviz().log_likelihood["y"]
    assert terms["draw"].values.tolist() == list(range(0, 40, 3))
    np.testing.assert_allclose(terms.sum("row"), model._draws.log_likelihood[:, ::3])
    assert dicast.gp.load(FIXTURES / "ordinal.nc").to_arviz().groups() == [
        *("posterior", "log_likelihood", "observed_data")
    ]


def test_by_default_the_chains_go_on_until_they_meet_the_packages_rule():
    with warnings.catch_warnings(action="error"):
        model = GPRegressor(chains=2, progress=False).fit(X[:40], SIGNAL[:40])
    draws = np.stack(list(model.hyperparameters_.values()), axis=-1)
    assert (model.converged_, draws.shape[1] > model.draws) == (True, True)
    assert diagnostics.assess_draws(tuple(model.hyperparameters_), draws, 0)[2]
    kept = model._draws
    np.testing.assert_array_equal(kept.kept_hypers, np.concatenate(kept.hypers[:, :: kept.thin]))
    assert len(kept.kept_whitened) == len(kept.kept_hypers) <= 1000


def test_a_short_run_is_kept_short_and_not_called_converged():
    assert fitted("ordinal").hyperparameters_["length"].shape == (1, 40)
    assert not fitted("ordinal").converged_
    trace = np.random.default_rng(0).normal(size=(4, 1000))
    assert diagnostics.assess_hyperparameters({"x": 1e200 * trace}).converged
    verdict = diagnostics.assess_hyperparameters({"x": np.tile(trace[0, :25], (4, 2))})
    assert verdict.quantities["x"].rhat < 1.01
    assert "effective sample size" in verdict.warnings[0]


def test_chains_stop_at_their_limit_and_their_kept_values_stay_in_step(monkeypatch):
    monkeypatch.setattr(sampling, "_MOST_KEPT", 50)
    monkeypatch.setattr(sampling, "_HOPELESS", np.inf)
    model = GPClassifier(**QUICK | {"chains": 2, "draws": 20, "max_draws": 101})
    with pytest.warns(dicast.DicastWarning, match="stopped at 101 draws each. Raise max_draws"):
        model.fit(X, SIGNAL > 0)
    latent, kept = model._model(), model._draws
    found = [
        latent.likelihood.value_and_gradient(latent.process.cov_factor(kernel).times(white), rest)[
            0
        ]
        for kernel, rest, white in model._kept(latent)
    ]
    np.testing.assert_allclose(found, kept.log_likelihood[:, :: kept.thin].ravel())


def test_chains_that_cannot_converge_within_their_limit_stop_early(monkeypatch):
    monkeypatch.setattr(diagnostics, "MIN_ESS", 10**6)
    with pytest.warns(dicast.DicastWarning, match="stopped at 160 draws each. They mix too slowly"):
        GPClassifier(**QUICK, max_draws=5000).fit(X[:20], SIGNAL[:20] > 0)


def test_units_constant_columns_and_threads_change_nothing():
    def probabilities(rows, threads):
        model = GPClassifier("matern32-ard", **QUICK | {"chains": 2, "warmup": 10, "draws": 10})
        return model.set_params(threads=threads).fit(rows, SIGNAL > 0).predict_proba(rows)

    changed = np.column_stack([X * [1e-9, 1e12] + [0, 3e12], np.full(60, 0.1)])
    np.testing.assert_allclose(probabilities(changed, 2), probabilities(X, 1), atol=1e-6)


@pytest.mark.parametrize(
    "rows",
    [X[:4].repeat(15, axis=0), np.ones((60, 3)), RNG.normal(size=(60, 3000)), X ** [1, 101]],
    ids=["duplicates", "constant", "wide", "outliers"],
)
def test_awkward_rows_give_probabilities(rows):
    probabilities = GPClassifier(**QUICK).fit(rows, np.arange(60) % 4 == 0).predict_proba(rows)
    assert probabilities[:, 1].mean() == pytest.approx(0.25, abs=0.1)


def test_outliers_do_not_set_the_scale_and_rare_values_are_not_outliers():
    rows = np.column_stack([X[:, 0], np.arange(60) < 2, np.arange(60) < 5])
    np.testing.assert_allclose(_inducing.Scaling.of(rows).factor, 1 / rows.std(axis=0) / 3**0.5)
    wild = np.vstack([rows, [[999999, 0, 1e308]], [[-1e308, 0, 0]]])
    np.testing.assert_allclose(_inducing.Scaling.of(wild), _inducing.Scaling.of(rows), rtol=0.05)


@pytest.mark.parametrize("kind", [GPIntensity, GPVolatility])
def test_a_far_event_or_return_is_named(kind):
    with pytest.warns(dicast.DicastWarning, match=r"500 at row 60 \(from 0\)"):
        kind(**QUICK | {"warmup": 5, "draws": 5}).fit([*X[:, 0], 500])


def test_past_the_size_inducing_points_take_over_and_say_so(monkeypatch):
    monkeypatch.setattr(_inducing, "MAX_EXACT_ROWS", 50)
    monkeypatch.setattr(_inducing, "DEFAULT_INDUCING", 25)
    with pytest.warns(dicast.DicastWarning, match="25 inducing points"):
        model = GPOrdinalRegressor(**QUICK).fit(*FITS["ordinal"][1:])
    assert np.abs(model.predict_proba(X) - fitted("ordinal").predict_proba(X)).mean() < 0.06


def test_the_evidence_prefers_the_kernel_that_can_bend():
    bent, straight = (
        GPClassifier(kernel, **QUICK).fit(X[:, :1], X[:, 0] ** 2 > 0.5).log_evidence(32)
        for kernel in ("matern52", "linear")
    )
    assert dicast.mcmc.bayes_factor(bent, straight).log_value > 10


def test_ordered_categories_need_no_declaring():
    grades = pd.Series(pd.cut(SIGNAL, 3, labels=["low", "mid", "high"]))
    model = GPOrdinalRegressor(chains=1, warmup=0, draws=1).fit(X, grades)
    assert model.classes_.tolist() == ["low", "mid", "high"]


def test_named_grades_are_scored_like_their_codes_once_sorted(tmp_path):
    names, codes = np.array(["low", "mid", "high"]), np.digitize(SIGNAL, [-2, 2])
    coded = GPOrdinalRegressor(**QUICK).fit(X, codes)
    named = GPOrdinalRegressor(classes=list(names), sort_classes=True, **QUICK).fit(X, names[codes])
    named.save(tmp_path / "fit.nc")
    for model in (named, dicast.gp.load(tmp_path)):
        assert model.classes_.tolist() == ["high", "low", "mid"]
        assert (model.predict(X) == names[coded.predict(X)]).all()
        np.testing.assert_allclose(model.predict_band(X).mean, model.predict_proba(X))
        for scorer in map(get_scorer, ("neg_log_loss", "roc_auc_ovr", "neg_brier_score")):
            assert scorer(model, X, names[codes]) == pytest.approx(scorer(coded, X, codes))


def test_probabilities_that_scikit_learn_would_misread_come_with_a_warning():
    grades = np.array(["low", "mid", "high"])[np.digitize(SIGNAL, [-2, 2])]
    model = GPOrdinalRegressor(classes=["low", "mid", "high"], **QUICK).fit(X, grades)
    with pytest.warns(dicast.DicastWarning, match="sort_classes=True"):
        get_scorer("neg_log_loss")(model, X, grades)
    with warnings.catch_warnings(action="error"):
        model.predict(X)
        model.set_params(sort_classes=False).predict_proba(X)


def test_decisions_follow_costs_and_abstain():
    model = fitted("classifier")
    up = model.predict_proba(FRAME)[:, 1]
    assert ((model.decide(FRAME, [[0, 1], [9, 0]]) == "up") == (up > 0.1)).all()
    unanswered = np.array([each is None for each in model.decide(FRAME, abstain=0.2)])
    assert unanswered.any()
    assert (unanswered == (abs(up - 0.5) < 0.3)).all()


@pytest.mark.parametrize(
    ("model", "rows", "labels", "message"),
    [
        (GPClassifier(), FRAME.mask(X[7, 1] == FRAME), SIGNAL > 0, "row 7 .* column 'b'"),
        (GPClassifier(), FRAME.assign(b="x"), SIGNAL > 0, "Column 'b'"),
        (GPClassifier(), X[:3], ["a", None, "b"], "y is missing .* row 1"),
        (GPClassifier(), X[:2], [1, 1], "1 class"),
        (GPClassifier(max_draws=50), X, SIGNAL > 0, "max_draws .* at least 200"),
        (GPClassifier(hyper_update="best"), X, SIGNAL > 0, "surrogate"),
        (GPOrdinalRegressor(), X[:2], ["low", "high"], "Declare the classes"),
        (GPOrdinalRegressor(classes=[1, 2]), X[:2], [1, 3], "'3', which is not among"),
        (GPIntensity(window=(0, 5)), EVENTS, None, "Row 200 .* outside the window"),
        (GPIntensity(window=(5, 0)), EVENTS, None, "a low and a higher end"),
        (GPIntensity("linear"), X, None, "In a plane"),
        (GPVolatility(), np.zeros(50), None, "not all the same"),
    ],
)
def test_bad_input_names_its_fault(model, rows, labels, message):
    with pytest.raises(dicast.InputError, match=message):
        model.fit(rows, labels)


@needs_shared
def test_pimas_log_loss():
    table = pl.read_csv(SHARED / "data/gaussian/pima/pima.csv")
    train, test = table.partition_by("split", include_key=False)
    model = GPClassifier(**QUICK | {"draws": 100}).fit(train.drop("y"), train["y"])
    probabilities = model.predict_proba(test.drop("y"))[np.arange(len(test)), test["y"]]
    assert -np.log(probabilities).mean() < 0.445
