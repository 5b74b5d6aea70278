"""How far raters agree, and which of them go wrong on the same items."""

from typing import NamedTuple

import numpy as np

from dicast.numerics.arrays import Codes, Floats, Integers
from dicast.ratings import Ratings

_MOST_RATERS, _MOST_PAIRS = 1000, 20_000_000  # past these, only the busiest raters are compared
FEWEST_SHARED = 10


def tallies(ratings: Ratings) -> tuple[Integers, Integers, Integers]:
    """Each item, answer and number of votes that occurs, sorted by item."""
    classes = len(ratings.classes)
    cell = ratings.item.astype(np.int64) * classes + ratings.answer
    cells, votes = np.unique(cell, return_counts=True)
    return cells // classes, cells % classes, votes


def krippendorff_alpha(ratings: Ratings) -> float | None:
    """With the ordinal metric for grades, and otherwise the nominal. None if it is undefined."""
    item, answer, votes = tallies(ratings)
    size = np.diff(ratings.start)[item]
    item, answer, votes, size = (each[size > 1] for each in (item, answer, votes, size))
    totals = np.bincount(answer, votes).astype(np.float64)
    if np.count_nonzero(totals) < 2:
        return None
    count = totals.sum()
    if ratings.ordered:  # that metric is the squared difference of the grades' middle ranks
        rank = totals.cumsum() - totals / 2
        mean = np.bincount(item, votes * rank[answer])[item] / size
        within = (votes * size * (rank[answer] - mean) ** 2 / (size - 1)).sum()
        between = count * (totals * (rank - count / 2) ** 2).sum()
    else:
        within = (votes * (size - votes) / (size - 1)).sum()
        between = (totals * (count - totals)).sum()
    return float(1 - (count - 1) * within / between)


class SharedErrors(NamedTuple):
    """Matrices over some `raters`, each counted on the items that both raters rated."""

    raters: Integers  # the busiest first
    shared: Floats
    own: Floats  # items on which the first of the two differs from the label
    both: Floats  # items on which both do
    by_chance: Floats  # that number, were they independent
    correlation: Floats  # NaN where there is too little to go on

    @classmethod
    def of(cls, ratings: Ratings, label: Codes) -> "SharedErrors":
        from scipy.sparse import csr_array

        items, count, _ = ratings.shape
        raters = np.argsort(-ratings.per_rater, kind="stable")[:_MOST_RATERS]
        once = np.append(True, (np.diff(ratings.item) != 0) | (np.diff(ratings.rater) != 0))
        while True:
            place = np.full(count, -1)
            place[raters] = np.arange(len(raters))
            rows = np.flatnonzero(once & (place[ratings.rater] >= 0))
            if np.square(np.bincount(ratings.item[rows])).sum() <= _MOST_PAIRS or len(raters) < 8:
                break
            raters = raters[: len(raters) // 2]
        missed = rows[ratings.answer[rows] != label[ratings.item[rows]]]
        rated, wrong = (
            csr_array(
                (np.ones(len(each)), (place[ratings.rater[each]], ratings.item[each])),
                (len(raters), items),
            )
            for each in (rows, missed)
        )
        shared, own, both = (
            (one @ other.T).toarray()
            for one, other in ((rated, rated), (wrong, rated), (wrong, wrong))
        )
        by_chance = own * own.T / np.maximum(shared, 1)
        spread = np.sqrt(by_chance * (shared - own) * (shared - own.T) / np.maximum(shared, 1))
        known = (shared >= FEWEST_SHARED) & (spread > 0) & ~np.eye(len(raters), dtype=bool)
        correlation = np.where(known, (both - by_chance) / np.where(known, spread, 1), np.nan)
        return cls(raters, shared, own, both, by_chance, correlation)

    def clear_pairs(self) -> list[tuple[int, int]]:
        """The pairs whose link is too strong to be the luckiest of so many, the strongest first."""
        from scipy.special import betaln

        first, second = np.nonzero(np.triu(np.isfinite(self.correlation)))
        tested, linked = len(first), self.correlation[first, second] > 0.1
        first, second = first[linked], second[linked]
        shared, both = self.shared[first, second], self.both[first, second]
        one, other = self.own[first, second], self.own[second, first]

        def log_choose(n: Floats, k: Floats) -> Floats:
            return np.asarray(-np.log1p(n) - betaln(n - k + 1, k + 1))

        # Fisher's exact test, with the tail bounded by a geometric series from its first term.
        term = log_choose(one, both) + log_choose(shared - one, other - both)
        ratio = (one - both) * (other - both) / ((both + 1) * (shared - one - other + both + 1))
        odds = np.exp(term - log_choose(shared, other)) / (1 - ratio)
        clear = np.flatnonzero(odds * tested < 0.05)
        clear = clear[np.argsort(-self.correlation[first, second][clear], kind="stable")]
        return list(zip(first[clear].tolist(), second[clear].tolist(), strict=True))
