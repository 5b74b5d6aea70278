"""Coefficients of agreement with 90% intervals, which treat the items as a random sample.

References:
    Fleiss, Cohen and Everitt (1969). Large sample standard errors of kappa and weighted kappa.
    Gwet (2008). Computing inter-rater reliability and its variance in the presence of high
    agreement. British Journal of Mathematical and Statistical Psychology 61(1).
    Krippendorff (2011). Computing Krippendorff's alpha-reliability. University of Pennsylvania.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from dicast._data.findings import Interval
from dicast._data.posterior import NORMAL_MARGIN, Estimate
from dicast._data.ratings import PartitionedRatings, Ratings
from dicast._utils.arrays import Floats, Integers
from dicast._utils.partitions import map_partitions, reduce_partitions
from dicast.models._base.grades import grade_values
from dicast.models._base.rater_statistics import vote_counts

_FOLDS = 200  # of the jackknife
_MOST_RATERS, _MOST_COLUMNS, _FEWEST_SHARED, _ITEMS_AT_ONCE = 40, 300, 2, 2**14


def coefficients(ratings: PartitionedRatings) -> dict[str, Interval] | None:
    """Krippendorff's alpha, Fleiss' kappa and Gwet's AC1. None if they are undefined."""
    sums = reduce_partitions(map_partitions(_fold_sums, ratings.partitions))
    used, classes = sums[1].any(axis=1), len(ratings.classes)

    def without_each(folds: Floats) -> Floats:
        """The sum over all items, and then without each fold."""
        return np.asarray(folds.sum(axis=0) - np.insert(folds[used], 0, 0, axis=0))

    totals, shares, others = map(without_each, sums)
    if np.count_nonzero(totals[0]) < 2:
        return None
    (within, agree, items), count = others.T, totals.sum(axis=1)
    between = count**2 - np.square(totals).sum(axis=1)
    if ratings.ordered:
        rank = totals[0].cumsum() - totals[0] / 2
        squares = map_partitions(partial(_fold_squares, rank), ratings.partitions)
        within = without_each(reduce_partitions(squares))
        between = count * (totals @ rank**2) - (totals @ rank) ** 2
    with np.errstate(all="ignore"):  # in a tiny set, a fold may hold all of a class
        differ = 1 - np.square(shares / shares.sum(axis=1, keepdims=True)).sum(axis=1)
        found = {
            "krippendorff_alpha": 1 - (count - 1) * within / between,
            "fleiss_kappa": 1 - (1 - agree / items) / differ,
            "gwet_ac1": 1 - (1 - agree / items) / (1 - differ / (classes - 1)),
        }
    return {name: _jackknife(values) for name, values in found.items()}


def _fold_sums(part: Ratings) -> tuple[Floats, Floats, Floats]:
    """For each fold: the pairable ratings and the items' shares by class, and three more sums."""
    (item, answer, votes), classes = vote_counts(part), len(part.classes)
    size, fold = part.per_item[item], (part.first + item) % _FOLDS
    several, others = votes * (size > 1), np.maximum(size - 1, 1)
    totals, shares = (
        np.bincount(fold * classes + answer, x, _FOLDS * classes).reshape(_FOLDS, -1).astype(float)
        for x in (several, votes / size)
    )
    terms = votes * (size - votes) / others, votes * (votes - 1) / (size * others), several / size
    return (
        totals,
        shares,
        np.column_stack([np.bincount(fold, x, _FOLDS) for x in terms]).astype(float),
    )


def _fold_squares(rank: Floats, part: Ratings) -> Floats:
    """The disagreement within each fold's items, by the distance of the grades' middle ranks."""
    item, answer, votes = vote_counts(part)
    size = part.per_item[item]
    mean = np.bincount(item, votes * rank[answer])[item] / size
    squares = votes * size * (rank[answer] - mean) ** 2 / np.maximum(size - 1, 1)
    return np.bincount((part.first + item) % _FOLDS, squares, _FOLDS).astype(np.float64)


def _jackknife(values: Floats) -> Interval:
    """From the estimate, followed by those without each fold."""
    estimate, rest = float(values[0]), values[1:]
    if len(rest) < 3 or not np.isfinite(rest).all():
        return Interval(estimate, min(estimate, -1.0), 1.0)
    student = NORMAL_MARGIN * (1 + (NORMAL_MARGIN**2 + 1) / (4 * (len(rest) - 1)))
    margin = student * float(np.sqrt((len(rest) - 1) * rest.var()))
    return Interval(
        estimate, max(estimate - margin, min(estimate, -1.0)), min(estimate + margin, 1.0)
    )


class PairKappas(NamedTuple):
    first: Integers
    second: Integers
    shared: Integers
    agreement: Floats
    kappa: Estimate  # NaN where both raters always gave the same one answer


def cohen_kappas(ratings: Ratings) -> PairKappas:
    """For each two of the busiest raters who share items. Grades get quadratic weights."""
    classes = len(ratings.classes)
    most = min(_MOST_RATERS, _MOST_COLUMNS // classes)
    raters = np.sort(np.argsort(-ratings.per_rater, kind="stable")[:most])
    first, second = np.triu_indices(len(raters), 1)
    if not len(first):
        return PairKappas(first, second, first, np.empty(0), Estimate(*np.empty((3, 0))))
    tables = _cross_tables(ratings, raters)[first, :, second]
    shared = tables.sum(axis=(1, 2)).round()
    kept = shared >= _FEWEST_SHARED
    joint, values = tables[kept] / shared[kept, None, None], grade_values(ratings.classes)
    cost = np.subtract.outer(values, values) ** 2 if ratings.ordered else 1 - np.eye(classes)
    own, other = joint.sum(axis=2), joint.sum(axis=1)
    by_row, by_column = (other @ cost)[:, :, None], (own @ cost)[:, None, :]
    seen, chance = ((joint * x).sum(axis=(1, 2), keepdims=True) for x in (cost, by_row))
    chance = np.where(chance > 0, chance, np.nan)
    influence = (cost - seen / chance * (by_row + by_column - chance)) / chance
    margin = NORMAL_MARGIN * np.sqrt((joint * influence**2).sum(axis=(1, 2)) / shared[kept])
    kappa = 1 - (seen / chance).ravel()
    ends = Estimate(kappa, (kappa - margin).clip(-1), (kappa + margin).clip(max=1))
    pair = raters[first[kept]], raters[second[kept]]
    return PairKappas(*pair, shared[kept].astype(np.int64), np.einsum("paa->p", joint), ends)


def _cross_tables(ratings: Ratings, raters: Integers) -> Floats:
    """Rater x answer x rater x answer. A rater's repeated answers to an item share one count."""
    classes, rows = len(ratings.classes), ratings.by_rating.take(np.isin(ratings.rater, raters))
    rows = rows.take(np.bincount(rows.item)[rows.item] > 1)
    item, rater = np.unique(rows.item, return_inverse=True)[1], np.searchsorted(raters, rows.rater)
    found = np.zeros((len(raters) * classes,) * 2)
    for start in range(0, int(item.max(initial=-1)) + 1, _ITEMS_AT_ONCE):
        part = slice(*np.searchsorted(item, [start, start + _ITEMS_AT_ONCE]))
        given = np.zeros((item[part][-1] + 1 - start, len(raters), classes))
        np.add.at(given, (item[part] - start, rater[part], rows.answer[part]), 1)
        given = (given / given.sum(axis=2, keepdims=True).clip(1)).reshape(len(given), -1)
        found += given.T @ given
    return found.reshape(len(raters), classes, len(raters), classes)


def self_agreement(repeated: Integers, same: Integers) -> Estimate:
    """The share of a rater's repeats with the same answer. NaN for one who has none."""
    share, (_, low, high) = (
        same / repeated.clip(1),
        Estimate.of_beta(same + 0.5, repeated - same + 0.5),
    )
    return Estimate(
        *np.where(repeated > 0, [share, np.minimum(low, share), np.maximum(high, share)], np.nan)
    )
