"""Finds the items' columns and features that go with a latent feature, to say what it is."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dicast._data.columns import UNKNOWN
from dicast._data.ratings import BaseRatings
from dicast._io.matching import as_numbers
from dicast._utils.arrays import Floats

_LEAST_ITEMS = 5  # with a value, and without it
_MOST_LEVELS = 10  # a column of numbers with more is a measurement
_FALSE_ALARMS, _LEAST_CORRELATION = 0.01, 0.1  # over all of a feature's comparisons; to matter
_SHOWN = 6


class Association(NamedTuple):
    """A value of a column, or a measurement's upper half, against the other items."""

    column: str
    value: str | None  # None for a measurement
    items: int
    share: float  # of those items that have the feature
    elsewhere: float  # the same among the others
    correlation: float  # of the feature's probability with the value, or with the ranks


def associations(ratings: BaseRatings, membership: Floats) -> list[Association] | None:
    """The strongest that chance does not explain. None if the items have no column to look at."""
    tested = list(_comparisons(ratings, membership))
    if not tested:
        return None
    limit = NormalDist().inv_cdf(1 - _FALSE_ALARMS / (2 * len(tested)))
    found = [
        each
        for each, items in tested
        if abs(each.correlation) > max(limit / np.sqrt(items - 1), _LEAST_CORRELATION)
    ]
    return sorted(found, key=lambda each: -abs(each.correlation))[:_SHOWN]


def _comparisons(ratings: BaseRatings, has: Floats) -> Iterator[tuple[Association, int]]:
    """Each candidate, and the number of items on which it was measured."""
    for name, (levels, codes) in ratings.attribute_codes().items():
        known = codes != UNKNOWN
        if len(levels) > _MOST_LEVELS and (numbers := as_numbers(levels)):
            yield from _measurement(name, np.array(numbers)[codes[known]], has[known])
            continue
        count, sums = np.bincount(codes[known]), np.bincount(codes[known], has[known])
        total, spread = int(known.sum()), has[known].std()
        enough = (count >= _LEAST_ITEMS) & (total - count >= _LEAST_ITEMS) & (spread > 0)
        for code in np.flatnonzero(enough).tolist():
            size = int(count[code])
            share, elsewhere = sums[code] / size, (sums.sum() - sums[code]) / (total - size)
            correlation = (share - elsewhere) * np.sqrt(size * (total - size)) / total / spread
            if len(levels) > 2 or correlation > 0:  # the other of two values says the same
                parts = map(float, (share, elsewhere, correlation))
                yield Association(name, levels[code], size, *parts), total
    if (features := ratings.by_item.features) is not None:
        known = ~np.isnan(features[:, 0])
        for at, values in enumerate(features[known].T):
            name = (
                ratings.feature_columns[at] if ratings.feature_columns else f"feature column {at}"
            )
            yield from _measurement(name, values, has[known])


def _measurement(name: str, values: Floats, has: Floats) -> Iterator[tuple[Association, int]]:
    _, index, ties = np.unique(values, return_inverse=True, return_counts=True)
    rank = (ties.cumsum() - ties / 2)[index]
    upper = rank > len(rank) / 2
    if _LEAST_ITEMS <= upper.sum() <= len(rank) - _LEAST_ITEMS and has.std() > 0:
        parts = has[upper].mean(), has[~upper].mean(), np.corrcoef(rank, has)[0, 1]
        yield Association(name, None, int(upper.sum()), *map(float, parts)), len(rank)
