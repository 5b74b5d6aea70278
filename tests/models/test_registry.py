"""What every registered model must do."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import fit_quietly

import dicast
from dicast import ratings as ratings_module
from dicast.models.registry import MODELS

RATINGS = dicast.simulate(items=120, raters=8, classes=3, per_item=5, strength=3).ratings


@pytest.fixture(params=sorted(set(MODELS) - {"auto"}))
def fit(request):
    def fit(ratings=RATINGS, **options):
        return fit_quietly(ratings, model=request.param, **{"chains": 3, "sweeps": 60, **options})

    return fit


def probabilities(labels):
    return labels.select(pl.col("^p_.*$")).to_numpy()


def assert_same(one, other):
    assert_frame_equal(one.labels.sort("item"), other.labels.sort("item"), check_exact=True)
    assert_frame_equal(one.raters, other.raters, check_exact=True)
    assert one.summary == other.summary


def test_probabilities_sum_to_one_and_give_the_label(fit):
    labels = fit().labels
    np.testing.assert_allclose(probabilities(labels).sum(axis=1), 1)
    chosen = probabilities(labels)[np.arange(len(labels)), labels["label"].to_numpy()]
    assert chosen.tolist() == probabilities(labels).max(axis=1).tolist()
    assert chosen.tolist() == labels["confidence"].to_list()


def test_the_number_of_threads_changes_nothing(fit, monkeypatch):
    monkeypatch.setattr(ratings_module, "BLOCK_SIZE", 200)
    assert_same(fit(threads=1), fit(threads=3))


def test_shuffling_the_rows_changes_only_the_order_of_the_output(fit):
    shuffled = RATINGS.sample(fraction=1, shuffle=True, seed=0)
    result = fit(shuffled)
    assert_same(result, fit())
    assert result.labels["item"].to_list() == shuffled["item"].unique(maintain_order=True).to_list()


def test_a_stored_fit_is_whole_and_predicts_the_same(fit, tmp_path):
    result = fit(gold={0: 1})
    result.save(tmp_path / "fit.nc")
    stored = dicast.load(tmp_path / "fit.nc")
    assert_same(result, stored)
    assert_frame_equal(result.predict(RATINGS), stored.predict(RATINGS), check_exact=True)


def test_predicting_the_fitted_items_agrees_with_the_fit(fit):
    result = fit(sweeps=300)
    gap = probabilities(result.predict(RATINGS)) - probabilities(result.labels)
    assert np.abs(gap).mean() < 0.02


def test_gold_is_honoured(fit):
    wrong = (fit().labels.row(0, named=True)["label"] + 1) % 3
    assert fit(gold={0: wrong}).labels.row(0)[:3] == (0, wrong, 1.0)


@pytest.mark.parametrize(
    ("answers", "warning"),
    [
        ([["a"], ["b"], ["a"], ["c"]], "one rater"),
        ([["a", "a"], ["a", "a"]], "Every rating is 'a'"),
        ([["a", None], [None, "b"], ["b", None]], "No item has more than one rater"),
    ],
)
def test_labels_pass_through_where_nothing_checks_them(fit, answers, warning):
    result = fit(answers, sweeps=400)
    assert result.labels["label"].to_list() == [next(filter(None, row)) for row in answers]
    assert warning in result.summary["warnings"][0]


def test_many_classes_give_the_top_five(fit):
    answers = np.repeat(np.arange(60)[:, None], 4, axis=1)
    labels = fit(answers, chains=1, sweeps=30).labels
    assert labels["label"].to_list() == list(range(60))
    assert labels.columns[3:] == [
        f"{name}_{n}" for n in range(2, 6) for name in ("label", "confidence")
    ]


def test_a_single_sweep_gives_a_result(fit):
    assert len(fit(sweeps=1, chains=1).labels) == 120
