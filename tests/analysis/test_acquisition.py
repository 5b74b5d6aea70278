"""The gain against enumeration, and the choice against plain greed."""

import tracemalloc
from collections import Counter
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import pytest

from dicast._analysis import acquisition, forecast
from dicast._analysis.acquisition import CandidatePool, Gains
from dicast._analysis.forecast import Forecast
from dicast._analysis.signals import gain
from dicast._data.posterior import LabelProbabilities
from dicast._data.ratings import Ratings
from dicast._data.sharded import ShardedRatings
from dicast.models.auto.screening import RaterMap


def crowd(items, raters, classes, per_item=2):
    """Random ratings, and label probabilities that lean to their truth."""
    rng = np.random.default_rng(0)
    truth, item = rng.integers(classes, size=items), np.repeat(np.arange(items), per_item)
    rater = (rng.integers(raters, size=items)[:, None] + np.arange(per_item)).ravel() % raters
    right = rng.random(len(item)) < rng.uniform(0.5, 1, raters)[rater]
    answer = np.where(right, truth[item], rng.integers(classes, size=len(item)))
    ratings = Ratings.of((item, rater, answer), (range(items), range(raters), range(classes)))
    kept = min(classes, 10)
    rivals = ((truth[:, None] + np.arange(kept)) % classes).astype(np.int32)
    probabilities = -np.sort(-rng.dirichlet(np.full(kept, 1 / kept), items))
    return ratings, LabelProbabilities(rivals, probabilities)


def pool_of(ratings, gains):
    everyone = np.arange(len(ratings.raters))
    rater_map = RaterMap(everyone, everyone)
    return CandidatePool.of(ratings, rater_map, gains.forecast, everyone, np.random.default_rng(0))


def choose(ratings, gains, pool, count, per_rater):
    return acquisition.choose(ratings, gains, pool, count, per_rater, np.random.default_rng(0))


def brier_after(prior, matrices):
    """The expected Brier score once each matrix's rater has answered, over every outcome."""
    total, classes = 0.0, len(prior)
    for answers in product(range(classes), repeat=len(matrices)):
        joint = prior * np.prod([m[:, a] for m, a in zip(matrices, answers, strict=True)], axis=0)
        total += joint @ np.square(joint / joint.sum() - np.eye(classes)).sum(axis=1)
    return total


@pytest.fixture
def independent(monkeypatch):
    monkeypatch.setattr("dicast._analysis.acquisition._REDUNDANCY", 0.0)


@pytest.mark.parametrize(("classes", "tolerance"), [(2, 1e-9), (4, 1e-9), (8, 0.05), (60, 0.05)])
def test_one_rating_gains_the_expected_fall_in_the_brier_score(independent, classes, tolerance):
    ratings, labels = crowd(400, 5, classes)
    gains = Gains(ratings, labels)
    signals = gains.signals(np.arange(6), np.tile([0, 3], (6, 1)))
    for item, (column, rater) in product(range(6), enumerate([0, 3])):
        prior, accuracy = labels.dense(classes)[item], gains.forecast.accuracy[rater]
        matrix = np.where(np.eye(classes), accuracy, (1 - accuracy) / (classes - 1))
        matrix = matrix if classes > 50 else gains.forecast.confusion[rater]
        exact = 1 - prior @ prior - brier_after(prior, [matrix])
        found = gain(gains.risk[item], 0, signals[item, column])
        assert found == pytest.approx(exact, rel=tolerance)


def test_repeated_ratings_gain_less_and_about_what_enumeration_gives():
    prior, matrix = np.array([0.5, 0.5]), np.array([[0.8, 0.2], [0.2, 0.8]])
    exact = -np.diff([0.5, *(brier_after(prior, [matrix] * n) for n in (1, 2, 3))])
    signal = exact[0] / (0.5 - exact[0])
    found = [gain(0.5, n * signal, signal) for n in range(3)]
    assert found[:2] == pytest.approx(exact[:2])
    assert 0.7 * exact[2] < found[2] < exact[2] < found[1]


def test_a_short_perfect_record_counts_for_less_than_a_long_good_one():
    truth = np.arange(200) % 2
    item = np.r_[np.arange(200), np.arange(200), np.arange(4)]
    rater = np.repeat([0, 1, 2], [200, 200, 4])
    wrong = np.r_[np.arange(200) < 20, np.arange(200) < 80, np.zeros(4, bool)]
    ratings = Ratings.of((item, rater, truth[item] ^ wrong), (range(200), range(3), range(2)))
    forecast = Forecast.of(ratings, LabelProbabilities.of(np.eye(2)[truth], ratings.per_class))
    good, poor, lucky, unseen = np.trace(forecast.confusion, axis1=1, axis2=2) / 2
    assert good > lucky > unseen > poor
    assert unseen == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("classes", [3, 60])
def test_shards_and_batches_of_raters_give_the_forecast_of_the_whole(classes, monkeypatch):
    ratings, labels = crowd(300, 11, classes)
    whole, edges = Forecast.of(ratings, labels), [0, 1, 120, 300]
    shards = [ratings.partition(*ends).by_rating for ends in pairwise(edges)]
    sharded = ratings.convert(ShardedRatings, shards=shards, shard_edges=edges)
    monkeypatch.setattr(forecast, "_BATCH_ENTRIES", 4 * classes**2)
    found = Forecast.of(sharded, labels)
    np.testing.assert_allclose(found.accuracy, whole.accuracy)
    if classes > 50:
        assert found.confusion is whole.confusion is None
    else:
        np.testing.assert_allclose(found.confusion, whole.confusion)


def test_a_part_of_the_items_gets_the_plan_of_the_whole_from_its_forecast_and_counts():
    ratings, labels = crowd(200, 40, 3)
    labels.probabilities[100:] = [1, 0, 0]  # so that nothing is to be gained there
    gains, part = Gains(ratings, labels), ratings.take_items(np.arange(100))
    whole = choose(ratings, gains, pool_of(ratings, gains), 100, None)
    gains = Gains(part, labels.split_items([0, 100])[0], forecast=gains.forecast)
    rng = np.random.default_rng(0)
    found = acquisition.choose(part, gains, pool_of(part, gains), 100, None, rng, ratings.per_rater)
    np.testing.assert_array_equal(found, whole)


class Mistakes(NamedTuple):
    """The measure for two classes that counts wrong labels."""

    def risk(self, probabilities):
        return np.minimum(probabilities[0], probabilities[1])


def test_another_measure_takes_the_place_of_the_brier_score(independent):
    ratings, labels = crowd(50, 5, 2)
    gains = Gains(ratings, labels, Mistakes())
    joint = labels.dense(2)[:, :, None] * gains.forecast.confusion[0]
    exact = labels.probabilities[:, 1] - joint.min(axis=1).sum(axis=1)
    signals = gains.signals(np.arange(50), np.zeros((50, 1), np.int64))[:, 0]
    assert exact.max() > 0.1
    np.testing.assert_allclose(gain(gains.risk, 0, signals), exact, atol=1e-9)


def test_where_mistakes_are_even_a_more_accurate_rater_always_has_the_higher_signal():
    ratings, labels = crowd(200, 30, 60)
    gains = Gains(ratings, labels)
    raters = np.tile(pool_of(ratings, gains).raters, (200, 1))
    assert (np.diff(gains.signals(np.arange(200), raters)) <= 1e-12).all()


def test_an_item_that_many_left_in_doubt_is_worth_less_than_one_that_few_did():
    item, rater = np.r_[[0] * 2, [1] * 10], np.r_[:2, :10]
    ratings = Ratings.of((item, rater, rater % 2), (range(2), range(10), range(2)))
    labels = LabelProbabilities.of(np.full((2, 2), 0.5), ratings.per_class)
    gains = Gains(ratings, labels)
    gains.forecast.confusion[-1] = [[0.8, 0.2], [0.2, 0.8]]
    few, many = gains.signals(np.arange(2), np.full((2, 1), 10))[:, 0]
    assert few > 2 * many > 0


@pytest.mark.parametrize(("per_rater", "share"), [(150, 1.0), (15, 0.97)])
def test_the_choice_is_as_good_as_greed_over_every_pair(per_rater, share):
    ratings, labels = crowd(80, 12, 3)
    gains = Gains(ratings, labels)
    selected = choose(ratings, gains, pool_of(ratings, gains), 150, per_rater)
    signals = gains.signals(np.arange(80), np.tile(np.arange(12), (80, 1)))
    signals[ratings.item, ratings.rater] = 0
    before, load, total = np.zeros((80, 1)), np.zeros(12), 0.0
    for _ in range(150):
        each = gain(gains.risk[:, None], before, signals) * (load < per_rater)
        item, rater = np.unravel_index(each.argmax(), each.shape)
        total, load[rater] = total + each.max(), load[rater] + 1
        before[item], signals[item, rater] = before[item] + signals[item, rater], 0
    assert share * total - 1e-9 <= selected.gain.sum() <= total / share + 1e-9
    assert (np.diff(selected.gain) <= 0).all()
    assert np.bincount(selected.rater).max() <= per_rater
    assert np.bincount(selected.item).max() > 1


def test_asked_for_everything_it_gives_each_missing_pair_once():
    ratings, labels = crowd(12, 90, 2, per_item=20)  # more raters than an item's pool
    gains = Gains(ratings, labels)
    pool = pool_of(ratings, gains)
    selected = choose(ratings, gains, pool, 10**9, 10**9)
    missing = set(product(range(12), pool.raters)) - set(
        zip(ratings.item, ratings.rater, strict=True)
    )
    assert len(missing) > 600
    assert Counter(zip(selected.item, selected.rater, strict=True)) == Counter(missing)


def test_by_default_a_rater_s_record_limits_them_unless_the_count_needs_more():
    ratings, labels = crowd(200, 40, 2)
    gains = Gains(ratings, labels)
    pool = pool_of(ratings, gains)
    limited, free = (choose(ratings, gains, pool, 100, most) for most in (None, 100))
    assert len(limited.item) == 100
    assert (np.bincount(limited.rater, None, 40) - ratings.per_rater).max() == 10
    assert (np.bincount(free.rater, None, 40) - ratings.per_rater).max() > 10
    only_one = pool.without(np.repeat(np.arange(200), 39), np.tile(np.arange(1, 40), 200))
    assert choose(ratings, gains, only_one, 100, None).rater.tolist() == [0] * 100


def test_items_past_the_shortlist_are_found_when_only_a_poor_rater_is_left_for_it(monkeypatch):
    monkeypatch.setattr(acquisition, "_SHORTLIST", 0)
    monkeypatch.setattr(acquisition, "_CHUNK", 4)
    ratings, labels = crowd(200, 6, 2)
    gains = Gains(ratings, labels)
    pool = pool_of(ratings, gains)
    poor, doubtful = pool.raters[-1], np.argsort(-gains.risk)[:30]
    gains.forecast.confusion[poor] = [[0.51, 0.49], [0.49, 0.51]]
    pool = pool.without(np.repeat(doubtful, 5), np.tile(pool.raters[:-1], 30))
    selected = choose(ratings, gains, pool, 4, 4)
    assert len(selected.item) == 4
    assert poor not in selected.rater


def test_memory_follows_the_ratings_and_not_items_times_raters_or_classes(monkeypatch):
    monkeypatch.setattr(acquisition, "_SHORTLIST", 0)  # tracing is slow
    ratings, labels = crowd(30_000, 30_000, 3000)
    tracemalloc.start()
    try:
        gains = Gains(ratings, labels)
        selected = choose(ratings, gains, pool_of(ratings, gains), 50, 1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(set(selected.rater)) == 50
    assert peak < 60e6
