"""Raters who err together: how much each score counts, and how far the raters can be compared."""

from typing import NamedTuple

import numpy as np

from dicast._data.scores import Scores
from dicast._utils.arrays import Codes, Floats, Integers

_COMPARED_RATERS, _COMPARED_ITEMS, _FEWEST_SHARED = 60, 20_000, 20
_RELATED = 0.3  # the least correlation of two raters who measure the same thing
_ALIKE = 0.12  # of the usual distance between raters: closer ones are in part copies
_HALF = 0.3  # the correlation of two raters' errors at which their weights are half believed


class _Pairs(NamedTuple):
    """Each two of the busiest raters, on the items that both scored."""

    raters: Integers
    shared: Floats
    correlation: Floats  # zero where it is not known

    @classmethod
    def of(cls, item: Codes, rater: Codes, value: Floats) -> "_Pairs":
        count, items = np.bincount(rater), int(item[-1]) + 1
        busiest = np.argsort(-count, kind="stable")[:_COMPARED_RATERS]
        column, every = np.full(len(count), -1), items // _COMPARED_ITEMS + 1
        column[busiest] = np.arange(len(busiest))
        rows = np.flatnonzero((column[rater] >= 0) & (item % every == 0))
        given, table = np.zeros((2, items // every + 1, len(busiest)))
        cells = item[rows] // every, column[rater[rows]]
        given[cells], table[cells] = 1.0, value[rows]
        shared = (given.T @ given).clip(1)
        mean = table.T @ given / shared
        variance = np.square(table).T @ given / shared - mean**2
        covariance = table.T @ table / shared - mean * mean.T
        known = (shared >= _FEWEST_SHARED) & (np.minimum(variance, variance.T) > 1e-9)
        np.fill_diagonal(known, False)
        return cls(
            busiest, shared, known * covariance / np.sqrt((variance * variance.T).clip(1e-18))
        )


def score_weights(scores: Scores, value: Floats) -> Floats:
    """Repeats, families and copies count once. `value` has the scores, with wild ones cut back."""
    item, rater, family = scores.by_score.item, scores.by_score.rater, scores.by_rater.family
    pair = item.astype(np.int64) * len(scores.raters) + (rater if family is None else family[rater])
    _, place, repeats = np.unique(pair, return_inverse=True, return_counts=True)
    raters, shared, correlation = _Pairs.of(item, rater, value)
    related = 1 - correlation[correlation > _RELATED]
    usual = np.quantile(related, 0.75) if len(related) else 0.0
    likeness = (1 - np.square((1 - correlation) / max(_ALIKE * usual, 1e-6))).clip(0)
    copies = np.ones(len(scores.raters))
    copies[raters] += (likeness * shared).sum(axis=1) / np.diag(shared)
    return np.asarray(1 / np.maximum(repeats[place], copies[rater]))


def doubt(item: Codes, rater: Codes, residual: Floats) -> float:
    """From 0, if the raters' residuals are independent, toward 1.

    Where some raters share errors, either they or the others look more precise than they are.
    """
    _, shared, correlation = _Pairs.of(item, rater, residual)
    beyond_chance = (correlation - 3 / np.sqrt(shared)).clip(0)
    strongest = float(np.average(beyond_chance.max(axis=1) ** 2, weights=np.diag(shared)))
    return strongest / (strongest + _HALF**2 / 2)
