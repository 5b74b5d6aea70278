import polars as pl
import pytest

import dicast

SIZE = {"items": 3000, "raters": 60, "classes": 4, "per_item": 7}


def joined(made):
    right = pl.col("label") == pl.col("truth")
    return (
        made.ratings.join(made.truth, on="item")
        .join(made.latent_features, on="item")
        .with_columns(right=right)
    )


def test_each_item_has_different_raters_and_the_accuracy_is_as_asked():
    rows = joined(dicast.simulate(**SIZE, accuracy=0.6, latent_features=0))
    assert set(rows.group_by("item").agg(pl.col("rater").n_unique())["rater"]) == {7}
    raters = rows.group_by("rater").agg(pl.col("right").mean(), pl.len())
    assert raters["right"].median() == pytest.approx(0.6, abs=0.06)
    assert raters["len"].is_between(280, 420).all()


def test_planted_features_have_their_signs():
    rows = joined(dicast.simulate(**SIZE))
    assert rows.filter("negative_1")["right"].mean() < rows["right"].mean() - 0.1
    assert rows.filter("positive_2")["right"].mean() > rows["right"].mean() + 0.1


def test_impossible_requests_are_refused():
    with pytest.raises(dicast.InputError, match="at least as many raters"):
        dicast.simulate(**{**SIZE, "raters": 3})
    with pytest.raises(dicast.InputError, match="does not generate"):
        dicast.simulate("majority", **SIZE)
