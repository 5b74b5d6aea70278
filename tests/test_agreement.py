import numpy as np
import polars as pl
import pytest
from geweke import categorical
from support import fit_quietly

from dicast import agreement


@pytest.mark.parametrize("model", ["auto", "ibcc", "dawid-skene"])
def test_intervals_cover_the_real_matrices_and_shares(model):
    rng = np.random.default_rng(0)
    real = np.array([[rng.dirichlet(row) for row in 3 + 16 * np.eye(3)] for _ in range(15)])
    truth = rng.choice(3, 300, p=[0.6, 0.3, 0.1])
    result = fit_quietly(
        categorical(rng, np.log(real[:, truth])).T, model=model, chains=1, sweeps=200
    )
    table = result.confusions
    assert table.select("rater", "true", "answer").rows() == list(np.ndindex(15, 3, 3))
    np.testing.assert_allclose(table["probability"].to_numpy().reshape(-1, 3).sum(axis=1), 1)
    inside = pl.Series(real.ravel()).is_between(table["probability_low"], table["probability_high"])
    assert 0.8 < inside.mean() < 0.97
    shares = result.class_shares
    np.testing.assert_allclose(shares["share"], np.bincount(truth) / 300, atol=0.07)
    assert shares["share"].is_between(shares["share_low"] - 1e-9, shares["share_high"] + 1e-9).all()


def test_with_too_many_entries_only_those_that_occurred_are_listed(monkeypatch):
    answers = [[0, 0, 0], [1, 1, 2], [2, 2, 2]]
    whole = fit_quietly(answers, model="majority").confusions
    monkeypatch.setattr(agreement, "_MOST_ENTRIES", 10)
    listed = fit_quietly(answers, model="majority").confusions
    assert listed.filter(rater=2).select("true", "answer").rows() == [(0, 0), (1, 2), (2, 2)]
    assert set(listed.rows()) < set(whole.rows())
