"""Pairs of ratings of the same item, grouped by the pair of raters who gave them."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from dicast.numerics.arrays import Flags, Floats, Integers
from dicast.numerics.compile import compiled
from dicast.ratings import Ratings

_MOST_PAIRS = 2_500_000  # past this, a random sample of the items stands for them all
_MOST_RATINGS_AN_ITEM = 300  # and likewise of an item's ratings


class Pairs(NamedTuple):
    rows: Integers  # 2 x pair of ratings
    group: Integers  # of each pair of ratings: its pair of raters
    raters: Integers  # 2 x pair of raters, in order; the same one twice for repeats
    shared: Floats  # pair of raters: their pairs of ratings
    rated: Floats  # rater: their ratings in the sample

    @classmethod
    def of(cls, ratings: Ratings, rng: Generator, without: Flags | None = None) -> "Pairs":
        size = np.minimum(np.diff(ratings.start), _MOST_RATINGS_AN_ITEM)
        size = size if without is None else size * ~without
        items = rng.permutation(len(size))
        size[items[np.cumsum((size * (size - 1) // 2)[items]) > _MOST_PAIRS]] = 0
        sample = np.arange(len(ratings))
        if size.sum() < len(ratings):
            shuffled = np.lexsort((rng.random(len(ratings)), ratings.item))
            sample = np.sort(shuffled[sample - ratings.start[ratings.item] < size[ratings.item]])
        later = np.repeat(size.cumsum(), size) - np.arange(len(sample)) - 1
        first = np.repeat(np.arange(len(sample)), later)
        second = first + 1 + np.arange(len(first)) - np.repeat(later.cumsum() - later, later)
        rows, count = sample[np.array([first, second])], len(ratings.raters)
        key = ratings.rater[rows[0]].astype(np.int64) * count + ratings.rater[rows[1]]
        keys, group, shared = np.unique(key, return_inverse=True, return_counts=True)
        rated = np.bincount(ratings.rater[sample], minlength=count).astype(np.float64)
        return cls(rows, group, np.array(np.divmod(keys, count)), shared.astype(np.float64), rated)

    def total(self, values: np.ndarray) -> Floats:
        """For each pair of raters, the sum of `values`, one for each pair of ratings."""
        return np.asarray(np.bincount(self.group, values, len(self.shared)), np.float64)

    def by_rater(self, values: Floats, weights: Floats | None = None) -> Floats:
        """For each rater, the sum of `values` over their pairs, times the partner's weight."""
        partner = np.ones(self.raters.shape) if weights is None else weights[self.raters[::-1]]
        sums = np.bincount(self.raters.ravel(), (values * partner).ravel(), len(self.rated))
        return np.asarray(sums, np.float64)

    def products(self, vectors: Floats) -> tuple[Floats, Floats]:
        """For each pair of raters, sum the dot products of their ratings' rows, and the squares."""
        sums, squares = np.zeros((2, len(self.shared)))
        _sum_products(self.rows, self.group, vectors, sums, squares)
        return sums, squares


@compiled
def _sum_products(
    rows: Integers, group: Integers, vectors: Floats, sums: Floats, squares: Floats
) -> None:
    for pair in range(group.size):
        product = 0.0
        for column in range(vectors.shape[1]):
            product += vectors[rows[0, pair], column] * vectors[rows[1, pair], column]
        sums[group[pair]] += product
        squares[group[pair]] += product * product
