"""Finds raters whose accuracy changed, and when.

A rater's ratings from some period on, or in one period, are compared with the rest of theirs. Harder
items lower everyone's accuracy, and a good rater's most, so a change counts only as far as it goes
beyond what the other raters' change on the same items explains.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import polars as pl

from dicast._data.columns import UNKNOWN
from dicast._data.posterior import Estimate, LabelProbabilities
from dicast._data.ratings import Ratings
from dicast._utils.arrays import Flags, Floats, Integers

_MOST_PERIODS, _FEWEST_PERIODS, _MOST_RATERS = 30, 3, 10_000
_DAY = 86_400
_LENGTHS = (600, 3600, _DAY, 7 * _DAY, 28 * _DAY, 91 * _DAY, 364 * _DAY)  # of periods, in seconds
_FEWEST_RATINGS, _LEAST_CHANGE, _FALSE_ALARMS = 15, 0.08, 0.02
_SENSITIVE = 1.25  # a rater may feel harder items so much more than their accuracy suggests


class Change(NamedTuple):
    rater: int
    first: int  # the periods that differ from the rater's others
    last: int
    inside: float  # their accuracy there
    outside: float


class Drift(NamedTuple):
    periods: pl.Series  # the start of each
    raters: Integers  # those who are described
    ratings: Integers  # rater x period
    right: Floats  # the expected number of right ones among them
    changes: list[Change]

    def accuracy(self, cells: tuple[np.ndarray, ...]) -> Estimate:
        right, count = self.right[cells], self.ratings[cells]
        _, low, high = Estimate.of_beta(right + 0.5, (count - right).clip(0) + 0.5)
        return Estimate(
            right / count, np.minimum(low, right / count), np.maximum(high, right / count)
        )

    def changed(self) -> Flags:
        found = np.zeros(self.ratings.shape, bool)
        for rater, first, last, _, _ in self.changes:
            found[np.searchsorted(self.raters, rater), first : last + 1] = True
        return found

    def describe(self, change: Change) -> str:
        verb = "fell" if change.inside < change.outside else "rose"
        when = "from" if change.last == len(self.periods) - 1 else "in"
        return (
            f"{verb} from {change.outside:.0%} to {change.inside:.0%} {when} the period "
            f"{self.periods[change.first]}{' on' * (when == 'from')}"
        )


def find_drift(ratings: Ratings, labels: LabelProbabilities) -> Drift | None:
    """None if no rating has a time. Ratings that nothing checks are left out."""
    if (time := ratings.by_rating.time) is None:
        return None
    right = labels.of_answers(ratings.item, ratings.answer, len(ratings.classes))
    cell = np.cumsum((np.diff(ratings.item, prepend=-1) | np.diff(ratings.rater, prepend=-1)) != 0)
    others, their_right = (
        np.bincount(ratings.item, x)[ratings.item] - np.bincount(cell, x)[cell]
        for x in (None, right)
    )
    checked = (others > 0) | (ratings.gold[ratings.item] != UNKNOWN)
    raters = np.sort(np.argsort(-ratings.per_rater, kind="stable")[:_MOST_RATERS])
    if not len(
        rows := np.flatnonzero(np.isfinite(time) & checked & np.isin(ratings.rater, raters))
    ):
        return None
    period, starts = _periods(time[rows], dates=ratings.time_kind == "date")
    right, shape = right[rows], (len(raters), len(starts))
    cells = np.searchsorted(raters, ratings.rater[rows]) * len(starts) + period

    def summed(values: Floats | None) -> Floats:
        return np.bincount(cells, values, shape[0] * shape[1]).reshape(shape).astype(np.float64)

    count, own = summed(None), summed(right)
    # Where only gold checks a rating, the others are all who rated in that period.
    in_period = ((own.sum(axis=0) - own) / (count.sum(axis=0) - count).clip(1)).ravel()[cells]
    theirs = np.where(others[rows] > 0, their_right[rows] / others[rows].clip(1), in_period)
    sums = np.array([count, own, summed(right**2), summed(theirs)])
    changes = _changes(sums, raters, 1 / len(ratings.classes))
    return Drift(starts, raters, count.astype(np.int64), own, changes)


def _periods(time: Floats, *, dates: bool) -> tuple[Integers, pl.Series]:
    """Each time's period, and the start of each period that has a rating."""
    values, code = np.unique(time, return_inverse=True)
    if len(values) > (_FEWEST_PERIODS * 4 if dates else _MOST_PERIODS):
        if dates:
            span = values[-1] - values[0]
            length = max((x for x in _LENGTHS if span > (_FEWEST_PERIODS - 0.5) * x), default=60)
            length *= int(span // (length * _MOST_PERIODS)) + 1
            origin = values[0] // min(length, _DAY) * min(length, _DAY)
            starts = origin + (values - origin) // length * length
        else:
            edges = np.quantile(time, np.arange(10) / 10, method="lower")
            starts = edges[np.searchsorted(edges, values, side="right") - 1]
        values, merged = np.unique(starts, return_inverse=True)
        code = merged[code]
    names = pl.Series(values)
    if dates:
        names = (1000 * names).cast(pl.Int64).cast(pl.Datetime("ms"))
        return code, names.dt.strftime("%Y-%m-%d" + " %H:%M:%S" * bool((values % _DAY).any()))
    return code, names.cast(pl.Int64) if (values == values.round()).all() and abs(
        values
    ).max() < 2**62 else names


def _changes(sums: Floats, raters: Integers, chance: float) -> list[Change]:
    """`sums` is (ratings, right ones, their squares, the others' accuracy) x rater x period."""
    periods = sums.shape[2]
    spans = [(at, periods - 1) for at in range(1, periods)] + [
        (at, at) for at in range(1, periods - 1)
    ]
    if not spans:
        return []
    within = np.array([[first <= at <= last for first, last in spans] for at in range(periods)])
    total = sums.sum(axis=2, keepdims=True)
    inside, outside = (part := sums @ within), total - part
    (own, _, theirs), (own_rest, _, theirs_rest), (mean, square, _) = (
        x[1:] / x[0].clip(1) for x in (inside, outside, total)
    )
    lead = (
        (np.maximum(own, own_rest) - chance) / (np.maximum(theirs, theirs_rest) - chance).clip(0.05)
    ).clip(1, 3)
    explained = _SENSITIVE * lead * (theirs - theirs_rest)
    change = own - own_rest
    excess = np.abs(change - change.clip(np.minimum(explained, 0), np.maximum(explained, 0)))
    fewest = np.minimum(inside[0], outside[0])
    # One more wrong rating in the smaller part keeps a nearly perfect rater's slips from counting.
    variance = (square - mean**2).clip(0) + 1 / (fewest + 1)
    score = excess / np.sqrt(variance * (1 / inside[0].clip(1) + 1 / outside[0].clip(1)))
    score *= (fewest >= _FEWEST_RATINGS) & (excess >= _LEAST_CHANGE)
    limit, best = NormalDist().inv_cdf(1 - _FALSE_ALARMS / 2 / len(spans)), score.argmax(axis=1)
    return [
        Change(
            int(raters[at]),
            *spans[best[at]],
            float(own[at, best[at]]),
            float(own_rest[at, best[at]]),
        )
        for at in np.flatnonzero(score.max(axis=1) > limit)
    ]
