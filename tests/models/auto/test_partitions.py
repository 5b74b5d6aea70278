"""The default model's work on partitions of the ratings, and on few of many classes."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from running import at_call
from support import fit_quietly

from dicast._data import ratings as module
from dicast._data.columns import UNKNOWN
from dicast._data.ratings import Ratings
from dicast._engine.run import Run
from dicast._engine.serialization import serialize
from dicast.models import Auto
from dicast.models.auto import answers, loops, pairs, statements
from dicast.models.auto.answers import Answers
from dicast.models.auto.storage import Fitted


def troubled(classes, items=400):
    """Four ordinary raters, then a copy, an inverter and one who is constant."""
    rng = np.random.default_rng(0)
    truth = rng.integers(classes, size=(items, 1))
    noise = rng.integers(classes, size=(items, 4))
    ordinary = np.where(rng.random((items, 4)) < 0.3, noise, truth)
    answers = np.hstack([ordinary, ordinary[:, :1], classes - 1 - truth, 0 * truth])
    gold = np.where(np.arange(items) % 9 == 0, truth[:, 0], UNKNOWN).astype(np.int32)
    codes = *np.indices(answers.shape).reshape(2, -1), answers.ravel()
    return Ratings.of(codes, (range(items), range(7), range(classes)), gold), truth[:, 0]


@pytest.mark.parametrize("classes", [3, 60])
def test_partitions_give_what_the_whole_does_on_any_number_of_threads(classes, monkeypatch):
    ratings, truth = troubled(classes)
    whole = Auto().fit(ratings, Run(chains=1, sweeps=100))
    monkeypatch.setattr(module, "BLOCK_SIZE", 1000)
    monkeypatch.setattr(statements, "_ROWS_AT_ONCE", 3)
    ratings = replace(ratings)
    one, three = (Auto().fit(ratings, Run(chains=1, sweeps=100, threads=n)) for n in (1, 3))
    assert len(ratings.partitions) == 3
    np.testing.assert_array_equal(one.labels.probabilities, three.labels.probabilities)
    assert [each.flag for each in one.findings.flagged_raters] == [
        "copy",
        "inverted",
        "constant",
    ]
    assert np.mean(one.labels.classes[:, 0] == truth) > 0.97
    gap = one.labels.probabilities[:, 0] - whole.labels.probabilities[:, 0]
    assert np.abs(gap).mean() < 0.02
    np.testing.assert_allclose(one.accuracy.mean, whole.accuracy.mean, atol=0.01)


@pytest.mark.parametrize(("classes", "grouped"), [(2, True), (5, False), (20, True)])
def test_the_compiled_loops_give_what_numpy_does(classes, grouped, monkeypatch):
    rows = troubled(classes)[0].by_rating
    frame = pl.DataFrame({"item": rows.item, "rater": rows.rater, "label": rows.answer})
    frame = frame.sample(fraction=0.7, seed=0).with_columns(system=pl.col("item") % 3)
    options = {"gold": {7: 0, 8: 1}, "group": "system" if grouped else None}
    plain = fit_quietly(frame, **options)
    monkeypatch.setattr(answers, "_MOST_FOR_NUMPY", 0)
    used = at_call(monkeypatch, loops, "average", 1, lambda: None)
    found = (serialize(x._fit.posterior).arrays for x in (plain, fit_quietly(frame, **options)))
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)
    assert used


def test_a_small_fit_and_its_report_need_no_slow_import(ratings_file, tmp_path):
    program = (
        "import sys; from dicast.cli import run; assert run(sys.argv[1:]) == 0; "
        "assert not {'numba', 'scipy', 'matplotlib'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", program, "fit", ratings_file, "--out", tmp_path / "out"]
    subprocess.run(command, check=True, capture_output=True)


def test_pairs_of_raters_add_up_over_partitions_and_a_sample_keeps_to_its_limit(monkeypatch):
    monkeypatch.setattr(module, "BLOCK_SIZE", 1000)
    ratings, rng = troubled(3)[0], np.random.default_rng(0)
    found = pairs.Overlaps.of(ratings, rng)
    assert found.raters.T.tolist() == [[a, b] for a in range(7) for b in range(a + 1, 7)]
    assert set(found.shared) == {400}
    monkeypatch.setattr(pairs, "_MOST_PAIRS", 1000)
    monkeypatch.setattr(pairs, "_MOST_RATINGS_AN_ITEM", 4)
    found = pairs.Overlaps.of(ratings, rng)
    assert found.shared.sum() == pytest.approx(1000, rel=0.2)
    assert found.rated.sum() / 4 == found.shared.sum() / 6


def test_the_candidates_are_selected_gold_then_votes_then_the_first_classes():
    codes = np.array([[0, 0, 0, 1, 1], [0, 1, 2, 0, 1], [7, 1, 7, 5, 4]])
    ratings = Ratings.of(codes, (range(3), range(3), range(99)), np.array([3, 8, -1], np.int32))
    ratings = ratings.with_item_columns(selected=np.array([False, True, False]))
    found = Answers.of(True, ratings.map_rows(lambda rows: replace(rows, weight=np.ones(5))))
    assert found.candidates[:, :4].tolist() == [[7, 1, 0, 2], [8, 4, 5, 0], [0, 1, 2, 3]]
    assert (found.column.tolist(), found.selected.tolist()) == ([0, 1, 0, 2, 1], [-1, 0, -1])


def test_a_few_candidates_give_the_probabilities_of_all_the_classes(monkeypatch):
    ratings, _ = troubled(60)
    fitted = Fitted.stored(Auto().fit(ratings, Run()).parameters)
    sparse = fitted.probabilities(ratings, np.arange(7, dtype=np.int32), None, None)
    monkeypatch.setattr("dicast.models.auto.storage.is_sparse", lambda ratings: False)
    dense = fitted.probabilities(ratings, np.arange(7, dtype=np.int32), None, None)
    np.testing.assert_allclose(sparse, dense, atol=0.005)
    np.testing.assert_allclose(sparse.sum(axis=1), 1)
