"""Finds the raters who go wrong on the same items."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from dicast._data.ratings import PartitionedRatings, Ratings
from dicast._data.sharded import PairCounts
from dicast._utils.arrays import Codes, Floats, Integers
from dicast._utils.partitions import map_partitions, reduce_partitions

_MOST_RATERS, _MOST_PAIRS = 1000, 20_000_000  # past these, only the busiest raters are compared
_FEWEST_SHARED = 10
_ROWS_AT_ONCE = 64


class SharedErrors:
    """The correlations between raters' errors. A rater's index is their place in the `counts`."""

    def __init__(self, counts: PairCounts) -> None:
        self._counts = counts
        raters, shared, wrong, both = counts
        self.correlation = np.empty(shared.shape)  # NaN where there is too little to go on
        for first in range(0, len(raters), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            size, one, other = np.maximum(shared[rows], 1.0), wrong[rows], wrong.T[rows]
            by_chance = one * other.astype(np.float64) / size
            spread = np.sqrt(by_chance * (size - one) * (size - other) / size)
            known = (size >= _FEWEST_SHARED) & (spread > 0)
            self.correlation[rows] = (both[rows] - by_chance) / np.where(known, spread, np.nan)

    def by_chance(self, first: int, second: int) -> float:
        """The number of items on which both raters would be wrong, were they independent."""
        _, shared, wrong, _ = self._counts
        return int(wrong[first, second]) * int(wrong[second, first]) / int(shared[first, second])

    @cached_property
    def significant_pairs(self) -> list[tuple[int, int]]:
        """The pairs that pass a Bonferroni-corrected test, the most correlated first."""
        tested = np.count_nonzero(np.isfinite(self.correlation)) // 2
        first, second = np.nonzero(np.triu(self.correlation > 0.1))
        pairs = self._counts
        shared, both, one, other = (
            counts[first, second].astype(np.float64)
            for counts in (pairs.shared, pairs.both_wrong, pairs.first_wrong, pairs.first_wrong.T)
        )

        def log_choose(n: Floats, k: Floats) -> Floats:
            distinct, index = np.unique([n, k, n - k], return_inverse=True)
            logs = np.array([math.lgamma(each + 1) for each in distinct])[index.reshape(3, -1)]
            return np.asarray(logs[0] - logs[1] - logs[2])

        # Fisher's exact test, with the tail bounded by a geometric series from its first term.
        term = log_choose(one, both) + log_choose(shared - one, other - both)
        ratio = (one - both) * (other - both) / ((both + 1) * (shared - one - other + both + 1))
        p_value = np.exp(term - log_choose(shared, other)) / (1 - ratio)
        passed = np.flatnonzero(p_value * tested < 0.05)
        passed = passed[np.argsort(-self.correlation[first, second][passed], kind="stable")]
        return list(zip(first[passed].tolist(), second[passed].tolist(), strict=True))


def count_shared_errors(ratings: PartitionedRatings, labels: Sequence[Codes]) -> PairCounts:
    """How often each two of the busiest raters differ from the partitions' `labels` together."""
    raters, parts = np.argsort(-ratings.per_rater, kind="stable")[:_MOST_RATERS], ratings.partitions
    while len(raters) >= 8:
        if reduce_partitions(map_partitions(partial(_pair_count, raters), parts)) <= _MOST_PAIRS:
            break
        raters = raters[: len(raters) // 2]
    found = map_partitions(partial(_cell_counts, raters), parts, labels)
    cells, times = reduce_partitions(found, _sum_cells)
    counts = np.zeros(4 * len(raters) ** 2, np.int32)
    counts[cells] = times
    del found, cells, times
    # A pair was counted in one order, by whether the first and whether the second was wrong.
    neither, second, first, both = counts.reshape(4, len(raters), len(raters))
    shared = neither + second + first + both
    both = both + both.T
    return PairCounts(raters, shared + shared.T, first + second.T + both, both)


def _compared(raters: Integers, part: Ratings) -> tuple[Integers, Codes]:
    """The rows of those `raters`' first answers to each item, and their places among them."""
    place = np.full(len(part.raters), -1, np.int32)
    place[raters] = np.arange(len(raters))
    place = place[part.rater]
    once = (np.diff(part.item, prepend=-1) != 0) | (np.diff(part.rater, prepend=-1) != 0)
    rows = np.flatnonzero(once & (place >= 0))
    return rows, place[rows]


def _pair_count(raters: Integers, part: Ratings) -> int:
    return int(np.square(np.bincount(part.item[_compared(raters, part)[0]])).sum())


def _cell_counts(raters: Integers, part: Ratings, label: Codes) -> tuple[Codes, Codes]:
    """The cells of (first wrong, second wrong, first, second) that occur, and how often."""
    rows, place = _compared(raters, part)
    item, size = part.item[rows], len(raters)
    wrong = (part.answer[rows] != label[item]) * np.int32(size**2)
    as_first, as_second = 2 * wrong + place * size, wrong + place
    cells, at, item = [place[:0]], np.arange(len(item)), np.append(item, -1)
    while len(at := at[item[at + len(cells)] == item[at]]):  # neighbours, then the next but one
        cells.append(as_first[at] + as_second[at + len(cells)])
    found, times = np.unique(np.concatenate(cells), return_counts=True)
    return found, times.astype(np.int32)


def _sum_cells(parts: Sequence[tuple[Codes, Codes]]) -> tuple[Codes, Codes]:
    counts = np.zeros(max(cells.max(initial=0) for cells, _ in parts) + 1, np.int32)
    for cells, times in parts:
        counts[cells] += times
    found = np.flatnonzero(counts)
    return found.astype(np.int32), counts[found]
