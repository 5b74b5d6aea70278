"""Chooses which ratings to ask for next, by the expected fall in each item's Brier score.

`Gains` values one more rating, `CandidatePool` says who may be asked for which item, and `choose`
picks from the pool greedily. docs/next-method.md explains the method.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._analysis.forecast import Forecast
from dicast._analysis.greedy import LazyGreedy, Selection
from dicast._analysis.signals import Beliefs, Brier, Measure, fill_signals, gain, scratch_for
from dicast._data.columns import UNKNOWN
from dicast._data.posterior import LabelProbabilities
from dicast._data.ratings import BaseRatings, Ratings
from dicast._utils.arrays import Floats, Integers
from dicast._utils.compile import compiled_for
from dicast.models.auto.screening import IGNORED, RaterMap

_TOP_CLASSES = 5  # an item's likeliest classes; the rest count as one
_REDUNDANCY = 0.15  # how much each rating that an item has lowers the value of another
_BRIER = Brier()

_EXTRA_QUOTA = 10  # ratings that may be asked of a rater beyond as many as they have given
_SHORTLIST = 4096  # items that are always evaluated, beside one for each rating asked for
_MARGIN = 2.0  # any other item is, if its estimate is this many times the best gain in the queue
_CHUNK = 512  # how many of those join the queue at once


class Gains:
    """Each item's risk, and the signal of one more rating of it.

    The raters' `forecast` is made from `ratings`, unless those are only a part of all and it is
    given.
    """

    def __init__(
        self,
        ratings: Ratings,
        labels: LabelProbabilities,
        measure: Measure = _BRIER,
        forecast: Forecast | None = None,
    ) -> None:
        self.forecast = Forecast.of(ratings, labels) if forecast is None else forecast
        accuracy, confusion, classes = self.forecast
        likeliest = labels.probabilities[:, :_TOP_CLASSES]
        if classes > _TOP_CLASSES:
            likeliest = np.column_stack([likeliest, np.maximum(1 - likeliest.sum(axis=1), 0)])
        # Copies, so that compiled code always gets arrays of one type.
        top = np.array(labels.classes[:, :_TOP_CLASSES], np.int32, order="C")
        likeliest = np.array(likeliest, np.float64, order="C")
        self.risk: Floats = np.maximum(measure.risk(likeliest.T), 0)
        # Raters err together, so an item that is uncertain after many ratings will stay so.
        discount = (1 + _REDUNDANCY * ratings.per_item) ** -2.0
        matrices = np.empty((0, 0, 0)) if confusion is None else confusion
        self.beliefs = Beliefs(
            measure, top, likeliest, self.risk, discount, accuracy, matrices, classes
        )

    def signals(self, items: Integers, raters: Integers) -> Floats:
        """For each of `items`, the signal of each rater in its row of `raters`."""
        signals, fill = np.empty(raters.shape), compiled_for(fill_signals, self.beliefs.measure)
        fill(self.beliefs, items, raters, scratch_for(self.beliefs), signals)
        return signals

    def of_one_rating(self, items: Integers, rater: int) -> Floats:
        """What each of `items` would gain if this `rater` could be asked."""
        signal = self.signals(items, np.full((len(items), 1), rater))[:, 0]
        return gain(self.risk[items], 0.0, signal)


class CandidatePool(NamedTuple):
    """Who may be asked for which item. Codes past the fit's raters stand for unseen raters."""

    raters: Integers  # those worth asking, the most accurate first
    source: Integers  # by rater; copies share one, as does a family, and it rates an item once
    taken: Integers  # the sorted keys item * len(source) + source of ratings that exist

    @classmethod
    def of(
        cls,
        ratings: BaseRatings,
        rater_map: RaterMap,
        forecast: Forecast,
        available: Integers,
        rng: Generator,
    ) -> "CandidatePool":
        """The `available` raters, but for copies, constant raters and any below chance.

        The ratings that exist are left out of the pool only if they are in this process.
        """
        known = len(ratings.raters)
        source = np.arange(max(known, available.max(initial=0) + 1))
        counted = np.flatnonzero(rater_map.merged_code != IGNORED)
        source[counted] = rater_map.representative[rater_map.merged_code[counted]]
        raters = rng.permutation(
            available[(available >= known) | np.isin(available, rater_map.representative)]
        )
        if ratings.by_rater.family is not None:
            source[:known] = ratings.by_rater.family[source[:known]]
        accuracy = forecast.accuracy[forecast.row(raters)]
        order = np.argsort(-accuracy, kind="stable")
        raters = raters[order[accuracy[order] > 1 / len(ratings.classes)]]
        pool = cls(raters, source, np.empty(0, np.int64))
        return pool.without(ratings.item, ratings.rater) if isinstance(ratings, Ratings) else pool

    def without(self, item: np.ndarray, rater: np.ndarray) -> "CandidatePool":
        """The pool without these ratings."""
        keys = item.astype(np.int64) * len(self.source) + self.source[rater]
        return self._replace(taken=np.sort(np.concatenate([self.taken, keys])))

    def has_candidates(self, items: Integers) -> np.ndarray:
        """For each of `items`, whether some rater can still be asked."""
        size, wanted = len(self.source), np.unique(self.source[self.raters])
        keys = self.taken[np.diff(self.taken, prepend=-1) > 0]
        used = keys[np.isin(keys % size, wanted)] // size
        return np.asarray(
            np.bincount(used, minlength=items.max(initial=0) + 1)[items] < len(wanted)
        )


def choose(
    ratings: Ratings,
    gains: Gains,
    pool: CandidatePool,
    count: int,
    per_rater: int | None,
    rng: Generator,
    given: Integers | None = None,
) -> Selection:
    """`count` ratings, or all that the pool has, with at most `per_rater` from one rater.

    Without that limit a rater is asked for about as many as they have given: the best of many short
    records is partly luck, and should be seen again before many more are asked for. Those
    numbers are `given` by rater, if `ratings` are only a part of all.
    """
    items = rng.permutation(np.flatnonzero(ratings.gold == UNKNOWN))  # so that ties fall at random
    items = items[pool.has_candidates(items)]
    count = min(count, len(items) * len(pool.raters))
    if not count:
        return Selection(items[:0], items[:0], np.empty(0))
    estimate = gains.of_one_rating(items, pool.raters[0])
    order = np.argsort(-estimate, kind="stable")

    def within(quota: Integers) -> Selection:
        most = min(count, int(quota[pool.raters].sum()))
        greedy = LazyGreedy(gains.beliefs, pool, quota, items[order], most)
        return _fill(greedy, estimate[order], most)

    if per_rater is not None:
        return within(np.full(len(pool.source), min(per_rater, len(items))))
    given = ratings.per_rater if given is None else given
    quota = np.pad(given.astype(np.int64), (0, len(pool.source) - len(given))) + _EXTRA_QUOTA
    while quota[pool.raters].sum() < 2 * count:  # so that the poorest raters are not needed
        quota *= 2
    while True:
        selected = within(quota)
        load = np.bincount(selected.rater, minlength=len(quota))
        if len(selected.item) == count or (load < quota).all():
            return selected
        quota *= 2


def _fill(greedy: LazyGreedy, estimate: Floats, count: int) -> Selection:
    """Select `count` ratings. Items arrive by the `estimate` of their gain, the highest first."""
    arrivals = -(-(_SHORTLIST + count) // _CHUNK) * _CHUNK
    while greedy.selected < count and greedy.arrived + arrivals < len(estimate):
        greedy.advance(arrivals, estimate[greedy.arrived + arrivals] / _MARGIN)
        arrivals = _CHUNK
    greedy.advance(arrivals, 0.0)
    return greedy.selection()
