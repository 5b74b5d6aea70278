"""Coefficients of agreement with 90% intervals, which treat the items as a random sample.

References:
    Fleiss, Cohen and Everitt (1969). Large sample standard errors of kappa and weighted kappa.
    Gwet (2008). Computing inter-rater reliability and its variance in the presence of high
    agreement. British Journal of Mathematical and Statistical Psychology 61(1).
"""

from typing import NamedTuple

import numpy as np

from dicast._data.findings import Interval
from dicast._data.posterior import NORMAL_MARGIN, Estimate
from dicast._data.ratings import Ratings
from dicast._utils.arrays import Floats, Integers
from dicast.models._base.grades import grade_values
from dicast.models._base.rater_statistics import vote_counts

_FOLDS = 200  # of the jackknife
_MOST_RATERS, _MOST_COLUMNS, _FEWEST_SHARED, _ITEMS_AT_ONCE = 40, 300, 2, 2**14


def coefficients(ratings: Ratings) -> dict[str, Interval] | None:
    """Krippendorff's alpha, Fleiss' kappa and Gwet's AC1. None if they are undefined."""
    item, answer, votes = vote_counts(ratings)
    size, classes = ratings.per_item[item], len(ratings.classes)
    several = size > 1
    rated = np.cumsum(ratings.per_item > 0) - 1
    folds = min(int(rated[-1]) + 1, _FOLDS)
    fold = rated[item] % folds

    def summed(values: Floats, *, by_class: bool = False) -> Floats:
        """The sum over all items, and then without each fold."""
        width = classes if by_class else 1
        parts = np.bincount(fold * width + answer * by_class, values, folds * width).reshape(
            -1, width
        )
        return np.asarray(parts.sum(axis=0) - np.vstack([0 * parts[:1], parts]))

    totals, others = summed(1.0 * votes * several, by_class=True), np.maximum(size - 1, 1)
    if np.count_nonzero(totals[0]) < 2:
        return None
    count, shares = totals.sum(axis=1), summed(votes / size, by_class=True)
    with np.errstate(all="ignore"):  # in a tiny set, a fold may hold all of a class
        if ratings.ordered:
            rank = totals[0].cumsum() - totals[0] / 2
            mean = np.bincount(item, votes * rank[answer])[item] / size
            within = summed(votes * size * (rank[answer] - mean) ** 2 / others)[:, 0]
            between = count * (totals @ rank**2) - (totals @ rank) ** 2
        else:
            within = summed(votes * (size - votes) / others)[:, 0]
            between = count**2 - np.square(totals).sum(axis=1)
        agree = (summed(votes * (votes - 1) / (size * others)) / summed(several * votes / size))[
            :, 0
        ]
        same = np.square(shares / shares.sum(axis=1, keepdims=True)).sum(axis=1)
        found = {
            "krippendorff_alpha": 1 - (count - 1) * within / between,
            "fleiss_kappa": 1 - (1 - agree) / (1 - same),
            "gwet_ac1": 1 - (1 - agree) / (1 - (1 - same) / (classes - 1)),
        }
    return {name: _jackknife(values) for name, values in found.items()}


def _jackknife(values: Floats) -> Interval:
    """From the estimate, followed by those without each fold."""
    estimate, rest = float(values[0]), values[1:]
    if len(rest) < 3 or not np.isfinite(rest).all():
        return Interval(estimate, min(estimate, -1.0), 1.0)
    student = NORMAL_MARGIN * (1 + (NORMAL_MARGIN**2 + 1) / (4 * (len(rest) - 1)))
    margin = student * float(np.sqrt((len(rest) - 1) * rest.var()))
    return Interval(estimate, estimate - margin, min(estimate + margin, 1.0))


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
