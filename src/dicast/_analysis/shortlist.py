"""Finds, a partition at a time, the few of a sharded fit's items that a plan could ask about."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dicast._analysis.acquisition import CandidatePool, Gains
from dicast._analysis.forecast import Forecast
from dicast._data.columns import UNKNOWN
from dicast._data.label_summary import Shortlist
from dicast._data.posterior import LabelProbabilities
from dicast._data.ratings import Ratings
from dicast._data.sharded import ShardedRatings
from dicast._utils.arrays import Flags, Integers
from dicast._utils.partitions import map_partitions, reduce_partitions

SPARE = 2**16  # items that are kept however few ratings are asked for
_FOR_EACH_RATING = 4


def promising_items(
    ratings: ShardedRatings,
    labels: LabelProbabilities,
    forecast: Forecast,
    pool: CandidatePool,
    count: int,
) -> Integers:
    """Those that gain most from a rating, and the riskiest disputed ones, for `count` requests.

    They are in ascending order. The `pool` knows nothing yet of the ratings that exist.
    """
    size = SPARE + _FOR_EACH_RATING * count
    if size >= len(ratings.items):
        return np.arange(len(ratings.items))
    rank = partial(_rank, forecast, pool, size)
    lists = map_partitions(rank, ratings.partitions, labels.split_items(ratings.edges))
    by_gain, by_risk = reduce_partitions(lists, partial(_merged, size))
    return np.union1d(by_gain.item, by_risk.item)


def are_disputed(ratings: Ratings) -> Flags:
    """For each item, whether its ratings differ and it has no gold."""
    differs = ratings.answer != ratings.answer[ratings.start[ratings.item]]
    split = np.bincount(ratings.item, differs, len(ratings.items)) > 0
    return np.asarray(split & (ratings.gold == UNKNOWN))


def _rank(
    forecast: Forecast, pool: CandidatePool, size: int, part: Ratings, labels: LabelProbabilities
) -> tuple[Shortlist, ...]:
    gains, items = Gains(part, labels, forecast=forecast), np.flatnonzero(part.gold == UNKNOWN)
    items = items[pool.without(part.item, part.rater).has_candidates(items)]
    estimate = gains.of_one_rating(items, pool.raters[0]) if len(items) else np.empty(0)
    disputed = np.flatnonzero(are_disputed(part))
    return tuple(
        Shortlist(part.first + own, -value, part.first + own).first(size)
        for own, value in ((items, estimate), (disputed, gains.risk[disputed]))
    )


def _merged(size: int, parts: Sequence[tuple[Shortlist, ...]]) -> tuple[Shortlist, ...]:
    return tuple(Shortlist.merged(size, lists) for lists in zip(*parts, strict=True))
