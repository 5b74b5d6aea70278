import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import fit_quietly

import dicast
from dicast.cli import run
from dicast.gp import _inducing, _propagation
from dicast.models._priors import feature_prior

RATED, ALL = 90, 120
SHORT = {"chains": 1, "sweeps": 60}
FIXTURE = Path(__file__).parents[1] / "fixtures" / "features"


def world(per_item, seed=0):
    """Three clusters, and raters who are right 70% of the time. The last items have no rating."""
    rng = np.random.default_rng(seed)
    truth = np.arange(ALL) % 3
    table = pl.DataFrame(4 * np.eye(3)[truth] + rng.normal(size=(ALL, 3)), ["a", "b", "c"])
    item = np.repeat(range(RATED), per_item)
    wrong = (rng.random(len(item)) > 0.7) * rng.integers(1, 3, len(item))
    rater, label = np.arange(len(item)) % 4, (truth[item] + wrong) % 3
    ratings = pl.DataFrame({"item": item, "rater": rater, "label": label})
    return ratings, table.with_columns(item=np.arange(ALL))


RATINGS, FEATURES = world(2)


def accuracy(labels):
    return (labels["label"] == labels["item"] % 3).mean()


@pytest.fixture(scope="module")
def fitted():
    return fit_quietly(RATINGS, features=FEATURES, **SHORT)


@pytest.mark.parametrize("model", ["auto", "idbcc", "ibcc", "pooled"])
def test_similar_items_share_evidence_and_unrated_ones_get_labels(model, tmp_path):
    result = fit_quietly(RATINGS, features=FEATURES, model=model, chains=1, sweeps=60)
    rated, unrated = result.labels[:RATED], result.labels[RATED:]
    assert accuracy(RATINGS) < 0.75  # and with two ratings an item, a vote is no better
    assert min(accuracy(rated), accuracy(unrated)) >= 0.9
    assert result.summary["features"]["unrated"] == ALL - RATED
    result.save(tmp_path / "fit.nc")
    later = dicast.load(tmp_path / "fit.nc").predict(features=FEATURES[RATED:, ::-1])
    assert_frame_equal(later, unrated, abs_tol=1e-5)


def test_the_default_model_says_whether_its_process_converged(fitted, monkeypatch):
    assert fitted.summary["convergence"]["converged"]
    monkeypatch.setattr(_propagation, "_MAX_EVALUATIONS", 5)
    summary = fit_quietly(RATINGS, features=FEATURES).summary
    assert not summary["convergence"]["converged"]
    assert any("over the features had not converged" in text for text in summary["warnings"])


def test_inducing_points_do_as_well(monkeypatch):
    monkeypatch.setattr(_inducing, "MAX_EXACT_ROWS", 20)
    monkeypatch.setattr(_inducing, "DEFAULT_INDUCING", 20)
    result = fit_quietly(RATINGS, features=FEATURES, **SHORT)
    assert not result.summary["features"]["exact"]
    assert accuracy(result.labels) >= 0.9


def test_features_correct_items_with_one_rater():
    ratings, features = world(1)
    result = fit_quietly(ratings, features=features, chains=1)
    assert accuracy(result.labels[:RATED]) > accuracy(ratings) + 0.1
    assert "only the features check the labels" in result.summary["warnings"][0]


def test_noise_gets_no_say_and_an_items_prior_does_not_know_its_ratings():
    noise = np.random.default_rng(1).normal(size=(RATED, 10))
    result = fit_quietly(RATINGS, features=noise, **SHORT)
    found = result.summary["features"]
    assert found["agreement"] < found["baseline"] + 0.15
    assert result._fit.posterior.parameters["similar_power"].values < 0.3


def test_neither_threads_nor_the_order_of_rows_matter():
    options = {"chains": 2, "sweeps": 20}
    first = fit_quietly(RATINGS, features=FEATURES, **options).labels
    second = fit_quietly(RATINGS[::-1], features=FEATURES[::-1], threads=2, **options).labels
    assert first.sort("item").equals(second.sort("item"))


def test_new_items_may_have_ratings_features_or_both(fitted):
    new = pl.DataFrame({"item": [90, 500], "rater": 0, "label": 1})
    with pytest.warns(dicast.DicastWarning, match="no features for 1 of 3 items"):
        both = fitted.predict(new, features=FEATURES[90:92])
    with pytest.warns(dicast.DicastWarning, match="no features for 2 of 2 items"):
        alone = fitted.predict(new)
    assert both.select("item", "label").rows() == [(90, 0), (500, 1), (91, 1)]
    assert both[1].equals(alone[1])
    assert both["p_1"][0] > fitted.predict(features=FEATURES[90])["p_1"][0]


def test_a_fit_without_features_cannot_use_them_later():
    with pytest.warns(dicast.DicastWarning, match="majority makes no use of features"):
        result = dicast.fit(RATINGS, features=FEATURES, model="majority", progress=False)
    assert len(result.labels) == RATED
    with pytest.raises(dicast.InputError, match="learned nothing from features"):
        result.predict(features=FEATURES)
    with pytest.raises(dicast.InputError, match="nothing to label"):
        result.predict()


def test_a_later_fit_keeps_the_features_and_gold_may_be_for_an_unrated_item(fitted):
    more = pl.DataFrame({"item": [90, 500], "rater": 0, "label": 0})
    result = fit_quietly(more, start=fitted, gold={100: 1}, chains=1, sweeps=20)
    found = result.summary["features"]
    assert (found["items"], found["without"], found["unrated"]) == (ALL, 1, ALL - RATED - 2)
    assert any("no features for 1 of 121 items" in text for text in result.summary["warnings"])


def test_next_asks_about_an_unrated_item_that_features_leave_in_doubt():
    between = pl.DataFrame({"a": 2.0, "b": 2.0, "c": 0.0, "item": ALL})
    result = fit_quietly(RATINGS, features=pl.concat([FEATURES, between]), **SHORT)
    asked = set(result.next(15).ratings["item"])
    assert ALL in asked
    assert len(asked & set(range(RATED, ALL))) < 10


@pytest.mark.thorough
def test_compare_forecasts_better_with_features():
    options = {"models": ["pooled"], "folds": 2, "threads": 1, "progress": False, **SHORT}
    plain, helped = (dicast.compare(RATINGS, features=each, **options) for each in (None, FEATURES))
    assert helped["held_out_accuracy"][0] > plain["held_out_accuracy"][0] + 0.05


def test_too_many_rows_are_refused(monkeypatch):
    monkeypatch.setattr(feature_prior, "MOST_ROWS", 50)
    with pytest.raises(dicast.InputError, match="up to 50 rated items"):
        fit_quietly(RATINGS, features=FEATURES)


def test_a_stored_fit_of_format_2_labels_a_file_of_features(tmp_path):
    arguments = [FIXTURE / "auto.nc", "--features", FIXTURE / "new.csv", "--out", tmp_path]
    assert run(["predict", *map(str, arguments)]) == 0
    assert_frame_equal(pl.read_csv(tmp_path / "labels.csv"), pl.read_csv(FIXTURE / "labels.csv"))
    assert json.loads((tmp_path / "prediction.json").read_text())["items"] == 6
