"""Chooses which ratings to ask for next, by the expected fall in each item's Brier score.

`Gains` values one more rating, `CandidatePool` says who may be asked for which item, and `choose`
picks from the pool greedily. docs/next-method.md explains the method.

References:
    Minoux (1978). Accelerated greedy algorithms for maximizing submodular set functions.
    Optimization Techniques, Lecture Notes in Control and Information Sciences 7.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast._data.columns import UNKNOWN
from dicast._data.posterior import LabelProbabilities
from dicast._data.ratings import Ratings
from dicast._utils.arrays import Codes, Floats, Integers, diagonal
from dicast._utils.numerics.special import normalised
from dicast.models._base.rater_statistics import Confusions
from dicast.models.auto.matrices import has_matrices
from dicast.models.auto.screening import IGNORED, RaterMap

_TOP_CLASSES = 5  # an item's likeliest classes; the rest count as one
_PSEUDO_COUNTS = 10.0  # they shrink a rater towards the population, and each row towards the rater
_REDUNDANCY = 0.15  # how much each rating that an item has lowers the value of another
_TINY = 1e-12

_EXTRA_QUOTA = 10  # ratings that may be asked of a rater beyond as many as they have given
_CONTENDERS = 32  # the most accurate raters who could take an item; the best one for it is asked
_CACHED = 8  # how many of them are remembered for each item
_CHUNK, _BATCH = 512, 64  # items that are evaluated at once: at first, and when they are stale
_SHORTLIST = 4096  # items that are always evaluated, beside one for each rating asked for
_MARGIN = 2.0  # any other item is, if its estimate is this many times the best gain in the queue
_STALE = 0.9  # an item whose gain fell below this share of its priority goes back in the queue

Risk = Callable[[Floats], Floats]
"""The Bayes risk: the loss that is expected under probabilities along the last axis."""


def brier_risk(probabilities: Floats) -> Floats:
    """The expected Brier score."""
    return np.asarray(1 - np.einsum("...t,...t->...", probabilities, probabilities))


class Forecast(NamedTuple):
    """How raters will answer. The last row is for an unseen rater, who is like the population."""

    accuracy: Floats
    confusion: Floats | None  # rater x true class x answer; without it, mistakes are even
    classes: int

    @classmethod
    def of(cls, ratings: Ratings, labels: LabelProbabilities) -> "Forecast":
        _, raters, classes = ratings.shape
        chance = np.zeros(len(ratings))  # rank by rank, since items x classes may be huge
        for ranked, probability in zip(labels.classes.T, labels.probabilities.T, strict=True):
            chance += probability[ratings.item] * (ranked[ratings.item] == ratings.answer)
        typical = (chance.sum() + 1) / (len(ratings) + 2)
        right = np.bincount(ratings.rater, chance, raters + 1) + _PSEUDO_COUNTS * typical
        accuracy = right / (np.append(ratings.per_rater, 0) + _PSEUDO_COUNTS)
        if not has_matrices(ratings):
            return cls(accuracy, None, classes)
        counts = np.zeros((raters + 1, classes, classes))
        counts[:-1] = Confusions.of(ratings, labels, every=True).entry_count.reshape(
            -1, classes, classes
        )
        # What is expected of a rater: the population's mistakes, at their own odds of being right.
        expected = np.repeat(normalised(counts.sum(axis=0))[None], raters + 1, axis=0)
        diagonal(expected)[:] *= (accuracy / (1 - accuracy) * (1 - typical) / typical)[:, None]
        return cls(accuracy, normalised(counts + _PSEUDO_COUNTS * normalised(expected)), classes)

    def row(self, raters: Integers) -> Integers:
        return np.minimum(raters, len(self.accuracy) - 1)

    def among(self, top: Codes, raters: Integers) -> Floats:
        """Item x rater x true class x answer, over each item's `top` classes and then any other."""
        rows, size = self.row(raters)[..., None, None], top.shape[1]
        side, accuracy = size + (size < self.classes), self.accuracy[rows]
        mistake = (1 - accuracy) / max(self.classes - 1, 1)
        matrices = np.where(np.eye(side, dtype=bool), accuracy, mistake)
        if self.confusion is not None:
            true, answer = top[:, None, :, None], top[:, None, None, :]
            matrices[..., :size, :size] = self.confusion[rows, true, answer]
        matrices[..., -1] = np.maximum(1 - matrices[..., :-1].sum(axis=-1), 0)
        return matrices


class Gains:
    """A rating's *signal* is the risk that it would remove, over the risk that it would leave."""

    def __init__(
        self, ratings: Ratings, labels: LabelProbabilities, measure: Risk = brier_risk
    ) -> None:
        self.forecast, self._measure = Forecast.of(ratings, labels), measure
        self._top = labels.classes[:, :_TOP_CLASSES]
        likeliest = labels.probabilities[:, :_TOP_CLASSES]
        if len(ratings.classes) > _TOP_CLASSES:
            likeliest = np.column_stack([likeliest, np.maximum(1 - likeliest.sum(axis=1), 0)])
        self._probabilities = likeliest
        self.risk: Floats = np.maximum(measure(likeliest), 0)
        # Raters err together, so an item that is uncertain after many ratings will stay so.
        self._discount = (1 + _REDUNDANCY * ratings.per_item) ** -2.0

    def signals(self, items: Integers, raters: Integers) -> Floats:
        """For each of `items`, the signal of each rater in its row of `raters`."""
        joint = self.forecast.among(self._top[items], raters)
        joint *= self._probabilities[items][:, None, :, None]
        answer = joint.sum(axis=-2)
        joint /= np.maximum(answer, _TINY)[..., None, :]
        left = np.einsum("nra,nra->nr", answer, self._measure(joint.swapaxes(-1, -2)))
        removed = np.maximum(self.risk[items, None] - left, 0)
        return np.asarray(self._discount[items, None] * removed / np.maximum(left, _TINY))


def gain(risk: float, before: float, signal: float) -> float:
    """The risk that a rating removes, after others whose signals sum to `before`.

    Signals add up, as precisions do: those that sum to s leave 1 / (1 + s) of the risk.
    """
    return risk * signal / ((1 + before) * (1 + before + signal))


class CandidatePool(NamedTuple):
    """Who may be asked for which item. Codes past the fit's raters stand for unseen raters."""

    raters: Integers  # those worth asking, the most accurate first
    source: Integers  # by rater; copies share one, as does a family, and it rates an item once
    taken: Integers  # the sorted keys item * len(source) + source of ratings that exist

    @classmethod
    def of(
        cls,
        ratings: Ratings,
        rater_map: RaterMap,
        forecast: Forecast,
        available: Integers,
        rng: Generator,
    ) -> "CandidatePool":
        """The `available` raters, but for copies, constant raters and any below chance."""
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
        return cls(raters, source, np.empty(0, np.int64)).without(ratings.item, ratings.rater)

    def without(self, item: np.ndarray, rater: np.ndarray) -> "CandidatePool":
        """The pool without these ratings."""
        keys = item.astype(np.int64) * len(self.source) + self.source[rater]
        return self._replace(taken=np.sort(np.concatenate([self.taken, keys])))

    def closed(self, item: int) -> Integers:
        """The sources that cannot be asked for `item`."""
        first = item * len(self.source)
        low, high = self.taken.searchsorted((first, first + len(self.source)))
        return self.taken[low:high] - first

    def has_candidates(self, items: Integers) -> np.ndarray:
        """For each of `items`, whether some rater can still be asked."""
        size, wanted = len(self.source), np.unique(self.source[self.raters])
        keys = self.taken[np.diff(self.taken, prepend=-1) > 0]
        used = keys[np.isin(keys % size, wanted)] // size
        return np.asarray(
            np.bincount(used, minlength=items.max(initial=0) + 1)[items] < len(wanted)
        )


class Selection(NamedTuple):
    """Ratings, the best first."""

    item: Integers
    rater: Integers
    gain: Floats  # given the ratings of the item that were chosen before it


def choose(
    ratings: Ratings,
    gains: Gains,
    pool: CandidatePool,
    count: int,
    per_rater: int | None,
    rng: Generator,
) -> Selection:
    """`count` ratings, or all that the pool has, with at most `per_rater` from one rater.

    Without that limit a rater is asked for about as many as they have given: the best of many short
    records is partly luck, and should be seen again before many more are asked for.
    """
    items = rng.permutation(np.flatnonzero(ratings.gold == UNKNOWN))  # so that ties fall at random
    items = items[pool.has_candidates(items)]
    count = min(count, len(items) * len(pool.raters))
    estimate = np.empty(len(items))  # the gain if the most accurate rater could be asked
    for first in range(0, len(items), _CHUNK * _CONTENDERS):
        some = items[first : first + _CHUNK * _CONTENDERS]
        signal = gains.signals(some, np.full((len(some), 1), pool.raters[0]))[:, 0]
        estimate[first : first + len(some)] = gains.risk[some] * signal / (1 + signal)
    order = np.argsort(-estimate, kind="stable")

    def within(quota: Integers) -> Selection:
        most = min(count, int(quota[pool.raters].sum()))
        return _fill(_LazyGreedy(gains, pool, quota.copy()), items[order], estimate[order], most)

    if per_rater is not None:
        return within(np.full(len(pool.source), min(per_rater, len(items))))
    quota = np.bincount(ratings.rater, minlength=len(pool.source)) + _EXTRA_QUOTA
    while quota[pool.raters].sum() < 2 * count:  # so that the poorest raters are not needed
        quota *= 2
    while True:
        selected = within(quota)
        load = np.bincount(selected.rater, minlength=len(quota))
        if len(selected.item) == count or (load < quota).all():
            return selected
        quota *= 2


def _fill(greedy: "_LazyGreedy", items: Integers, estimate: Floats, count: int) -> Selection:
    """Select `count` ratings. `items` are sorted by the `estimate` of their gain, highest first."""
    seen = 0
    while len(greedy.selected) < count:
        if seen < len(items) and (
            seen < _SHORTLIST + count or estimate[seen] > _MARGIN * greedy.best
        ):
            greedy.consider(items[seen : seen + _CHUNK].tolist())
            seen += _CHUNK
        elif greedy.best >= 0:
            greedy.take()
        else:
            break
    selected = np.array(greedy.selected).reshape(-1, 3)
    item, rater, gained = selected[np.argsort(-selected[:, 2], kind="stable")].T
    return Selection(item.astype(np.int64), rater.astype(np.int64), gained)


class _LazyGreedy:
    """The ratings chosen so far, and a queue of items by what each could gain next."""

    def __init__(self, gains: Gains, pool: CandidatePool, quota: Integers) -> None:
        self.selected: list[tuple[int, int, float]] = []
        self._gains, self._pool = gains, pool
        self._queue: list[tuple[float, int, int]] = []  # minus the gain, order of arrival, item
        # For each item, pairs of a signal and a rater, with the best last.
        self._candidates: dict[int, list[tuple[float, int]]] = {}
        self._asked: dict[int, list[int]] = defaultdict(list)  # item: the sources selected for it
        self._signal: dict[int, float] = defaultdict(float)  # item: the sum of their signals
        self._quota = quota  # rater: how many more they may be asked for
        self._free = pool.raters.copy()  # those with quota left, and some who just used it up
        self._closed = np.zeros(len(pool.source), bool)  # scratch, by source

    @property
    def best(self) -> float:
        """The gain at the head of the queue; negative if it is empty."""
        return -self._queue[0][0] if self._queue else -1.0

    def consider(self, items: list[int]) -> None:
        arrived = len(self._candidates)
        self._evaluate(items)
        for place, item in enumerate(items, arrived):
            self._enqueue(place, item)

    def take(self) -> None:
        """Select a rating of the first item in the queue, unless its gain has gone stale."""
        priority, place, item = heapq.heappop(self._queue)
        if self._exhausted(item):
            self._evaluate([item])
        if not self._candidates[item]:
            return
        # Requeueing after every small fall would take quadratic time as raters fill up.
        if (gained := self._gain(item)) >= -priority * _STALE:
            signal, rater = self._candidates[item].pop()
            self.selected.append((item, rater, gained))
            self._signal[item] += signal
            self._asked[item].append(int(self._pool.source[rater]))
            self._quota[rater] -= 1
            if self._exhausted(item):
                self._evaluate([item])
        else:
            self._refresh(gained / _STALE)
        self._enqueue(place, item)

    def _refresh(self, least: float) -> None:
        """Evaluate the stale items at the head of the queue again, which is faster in a batch."""
        stale: list[tuple[float, int, int]] = []
        while len(stale) < _BATCH and self.best > least and self._exhausted(self._queue[0][2]):
            stale.append(heapq.heappop(self._queue))
        if stale:
            self._evaluate([item for _, _, item in stale])
        for _, place, item in stale:
            self._enqueue(place, item)

    def _enqueue(self, place: int, item: int) -> None:
        if self._candidates[item]:
            heapq.heappush(self._queue, (-self._gain(item), place, item))

    def _gain(self, item: int) -> float:
        signal, _ = self._candidates[item][-1]
        return gain(float(self._gains.risk[item]), self._signal[item], signal)

    def _exhausted(self, item: int) -> bool:
        """Drop the item's best candidates while they cannot be asked. True if none is left."""
        candidates, asked = self._candidates[item], self._asked[item]
        while candidates:
            _, rater = candidates[-1]
            if self._quota[rater] and int(self._pool.source[rater]) not in asked:
                break
            candidates.pop()
        return not candidates

    def _evaluate(self, items: list[int]) -> None:
        contenders = np.full((len(items), min(_CONTENDERS, len(self._free))), -1)
        for row, item in zip(contenders, items, strict=True):
            raters = self._contenders(item)
            row[: len(raters)] = raters
        signals = np.where(contenders < 0, -1.0, self._gains.signals(np.array(items), contenders))
        best = np.argsort(-signals, axis=1, kind="stable")[:, :_CACHED][:, ::-1]
        kept = np.arange(len(items))[:, None], best
        rows = zip(items, signals[kept].tolist(), contenders[kept].tolist(), strict=True)
        for item, *columns in rows:
            self._candidates[item] = [pair for pair in zip(*columns, strict=True) if pair[1] >= 0]

    def _contenders(self, item: int) -> Integers:
        closed = np.append(self._pool.closed(item), np.array(self._asked[item], np.int64))
        self._closed[closed] = True
        reach = 2 * _CONTENDERS + len(closed)
        while True:
            head = self._with_quota(reach)
            raters = head[~self._closed[self._pool.source[head]]]
            if len(raters) >= _CONTENDERS or len(head) == len(self._free):
                self._closed[closed] = False
                return raters[:_CONTENDERS]
            reach *= 2

    def _with_quota(self, reach: int) -> Integers:
        """Those of the first `reach` free raters who have quota left. The others are dropped."""
        head = self._free[:reach]
        free = head[self._quota[head] > 0]
        self._free = self._free[len(head) - len(free) :]
        self._free[: len(free)] = free
        return free
