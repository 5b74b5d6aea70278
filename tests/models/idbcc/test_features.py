"""Planted features come back, and none are invented."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from support import fit_quietly

import dicast
from dicast.models.idbcc import recorder


def planted(seed):
    """Twenty raters. One feature makes the first ten take class 0 for 1 and so on; the other
    makes the last ten, who are poor, nearly perfect.
    """
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=1000)
    fooling, easy = rng.random(1000) < 0.2, rng.random(1000) < 0.3
    first = np.arange(20) < 10
    logits = np.where(first, 2.5, 0.5)[None, :, None] * np.eye(3)[truth][:, None, :]
    logits += 2.0 * (fooling[:, None] & first)[..., None] * np.eye(3)[(truth + 1) % 3][:, None, :]
    logits += 3.0 * (easy[:, None] & ~first)[..., None] * np.eye(3)[truth][:, None, :]
    answers = (logits + rng.gumbel(size=logits.shape)).argmax(axis=2)
    return answers, truth, {"negative": fooling, "positive": easy}


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.thorough)])
def test_planted_features_are_recovered_with_their_items_raters_and_confusions(seed):
    answers, truth, members = planted(seed)
    result = fit_quietly(answers, model="idbcc", seed=seed, chains=1)
    found = {feature["sign"]: feature for feature in result.summary["latent_features"]}
    assert len(result.summary["latent_features"]) == 2
    for sign, has in members.items():
        feature = found[sign]
        assert feature["share"] == pytest.approx(has.mean(), abs=0.08)
        assert ((result.latent_features[feature["name"]].to_numpy() > 0.5) == has).mean() > 0.87
        assert all((row["rater"] < 10) == (sign == "negative") for row in feature["raters"])
        assert (feature["effect"] > 0) == (sign == "positive")
    confusions = {(row["true"], row["answer"]) for row in found["negative"]["confusions"][:3]}
    assert confusions == {(0, 1), (1, 2), (2, 0)}
    assert (result.labels["label"].to_numpy() == truth).mean() > 0.97


def test_under_a_loose_variance_prior_pure_guesses_become_a_feature_and_not_a_class():
    """The default prior holds effects too small for this; docs/idbcc.md states that limit."""
    rng = np.random.default_rng(0)
    truth, hard = rng.integers(5, size=1000), rng.random(1000) < 0.2
    guesses = rng.integers(5, size=(1000, 15))
    answers = np.where(hard[:, None] | (rng.random(guesses.shape) < 0.2), guesses, truth[:, None])
    model = dicast.models.IdBCC(variance_shape=10, variance_scale=3)
    result = fit_quietly(answers, model=model, chains=2)
    features = result.summary["latent_features"]
    assert {feature["sign"] for feature in features} == {"negative"}
    membership_sum = result.latent_features.drop("item").to_numpy().sum(axis=1)
    assert np.corrcoef(membership_sum, hard)[0, 1] > 0.9
    assert np.bincount(result.labels["label"].to_numpy()[hard]).max() < 0.5 * hard.sum()


@pytest.mark.parametrize(("classes", "per_item"), [(2, 12), (5, 5)])
def test_data_without_features_yield_none(classes, per_item):
    made = dicast.simulate(
        items=800, raters=20, classes=classes, per_item=per_item, latent_features=0
    )
    result = fit_quietly(made.ratings, model="idbcc", chains=2)
    assert result.summary["latent_features"] == []
    assert result.latent_features.columns == ["item"]


def drawn(membership, positive=True):
    change = np.array([[[0.2, -0.2], [-0.1, 0.1]]]) * (1 if positive else -1)
    weights = np.ones(1), np.full(2, 0.5)
    easy = np.array_split(membership if positive else 1 - membership, 2)
    return recorder.MatchedFeature.of_draw(positive, easy, membership.mean(), change, weights)


def test_matching_ignores_order_and_side_and_drops_passing_features():
    first, second, passing = (np.random.default_rng(0).random((3, 200)) < 0.3).astype(float)
    known = []
    recorder.match_features(known, [drawn(first), drawn(second, positive=False)])
    recorder.match_features(known, [drawn(passing), drawn(second, positive=False), drawn(first)])
    recorder.match_features(known, [drawn(1 - second), drawn(first)])
    features = recorder.describe_features(recorder.supported_features(known, 3), [3], (200, 1, 2))
    order = np.argsort(~features.positive)
    assert features.positive[order].tolist() == [True, False]
    assert features.support.tolist() == [1, 1]
    np.testing.assert_allclose(features.membership[:, order].T, [first, second], atol=1e-12)
    np.testing.assert_allclose(features.rater_effect[0, order], [0.15, -0.15])
    assert features.confusion[:, 0].tolist() == [[0, 1], [0, 1]]


def test_support_by_chain_shows_a_feature_that_one_chain_lacks():
    both, alone = (np.random.default_rng(0).random((2, 200)) < 0.3).astype(float)
    known = []
    for chain, memberships in enumerate([(both, alone), (both,)]):
        found = [drawn(has) for has in memberships]
        for feature in found:
            feature.by_chain[chain] = 1
        recorder.match_features(known, found)
    described = recorder.describe_features(known, [1, 1], (200, 1, 2))
    assert described.chain_support.tolist() == [[1, 1], [1, 0]]


@pytest.fixture(scope="module")
def explained():
    """The fooled items are mostly of one source, and the easy ones are short."""
    answers, truth, members = planted(2)
    rng, (item, rater) = np.random.default_rng(0), np.indices(answers.shape).reshape(2, -1)
    source = np.where(members["negative"] & (rng.random(1000) < 0.9), "<b>forum", "news")
    ratings = pl.DataFrame({"item": item, "rater": rater, "label": answers.ravel()})
    ratings = ratings.with_columns(source=pl.Series(source[item]), seconds=rng.random(len(item)))
    table = {"item": np.arange(1000), "length": rng.poisson(np.where(members["positive"], 20, 30))}
    table |= {"batch": rng.choice(list("abcdef"), 1000), "text": [f"Text {n}" for n in range(1000)]}
    result = fit_quietly(ratings, model="idbcc", item_table=pl.DataFrame(table), chains=2)
    return result, answers == truth[:, None], members


def test_a_feature_is_explained_by_the_columns_that_go_with_it_and_by_no_others(explained):
    found = {feature["sign"]: feature for feature in explained[0].summary["latent_features"]}
    (forum,), (length,) = found["negative"]["goes_with"], found["positive"]["goes_with"]
    assert (forum["column"], forum["value"]) == ("source", "<b>forum")
    assert forum["share"] > 0.5 > 0.2 > forum["elsewhere"]
    assert (length["column"], length["value"]) == ("length", None)
    assert length["correlation"] < -0.5
    assert min(found["negative"]["support_by_chain"]) > 0.9


def test_the_explanation_is_stored_and_is_on_the_page_as_text(explained, tmp_path):
    explained[0].save(tmp_path)
    loaded = dicast.load(tmp_path)
    assert loaded.summary == explained[0].summary
    section = loaded.report().partition('<section id="features">')[2].partition("</section>")[0]
    for words in ("&lt;b&gt;forum", "above its median", "Text ", "raters it moves", "it brings"):
        assert words in section


def test_a_model_without_latent_features_has_no_such_section():
    assert "Latent features" not in fit_quietly([[0, 0, 1], [1, 1, 1]], model="majority").report()


def test_each_items_expected_accuracy_has_an_interval_that_covers(explained):
    result, right, members = explained
    kind = 2 * members["negative"] + members["positive"]
    true = (np.bincount(kind, right.mean(axis=1)) / np.bincount(kind))[kind]
    _, mean, low, high = result.items.to_numpy().T
    assert result.items.columns[1:3] == ["expected_accuracy", "expected_accuracy_low"]
    assert np.corrcoef(mean, true)[0, 1] > 0.9
    assert np.mean((low < true) & (true < high)) > 0.8
    assert np.mean(high - low) < 0.2


def test_features_per_item_is_the_same_for_a_feature_and_its_complement():
    def monitored(size):
        features = SimpleNamespace(size=np.array([size, 10]))
        state = SimpleNamespace(raters=SimpleNamespace(features=features))
        return recorder.FeatureRecorder.monitor(SimpleNamespace(shape=(100,)), state)

    assert monitored(30) == monitored(70) == {"number_of_features": 2, "features_per_item": 0.4}
