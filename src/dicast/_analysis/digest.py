"""The statistics that take a pass over all the ratings.

A fit that has its ratings computes each one when it is first needed. A sharded fit computes them
all while the ratings are still on the cluster, and keeps them as a `RatingsDigest`.
"""

from functools import cached_property, partial

import numpy as np

from dicast._analysis.agreement import count_shared_errors
from dicast._analysis.coefficients import coefficients
from dicast._data.columns import UNKNOWN
from dicast._data.findings import Interval
from dicast._data.posterior import LabelProbabilities
from dicast._data.ratings import PartitionedRatings, Ratings
from dicast._data.sharded import ConfusionCounts, PairCounts, RatingsDigest
from dicast._utils.arrays import Codes, Flags, Floats, Integers
from dicast._utils.partitions import map_partitions, reduce_partitions, using_threads
from dicast.models._base.rater_statistics import Confusions, vote_counts
from dicast.models._fitting import nothing_to_compare


class LazyDigest:
    """Has the statistics of a `RatingsDigest`, which describes them, and computes each once."""

    def __init__(
        self, ratings: PartitionedRatings, labels: LabelProbabilities, threads: int = 1
    ) -> None:
        self._ratings, self._labels, self._threads = ratings, labels, threads
        self._label = np.ascontiguousarray(labels.classes[:, 0])

    @cached_property
    def uninformative(self) -> str | None:
        with using_threads(self._threads):
            return nothing_to_compare(self._ratings)

    @cached_property
    def agreement(self) -> dict[str, Interval] | None:
        with using_threads(self._threads):
            return coefficients(self._ratings)

    @property
    def alpha(self) -> float | None:
        return self.agreement["krippendorff_alpha"].estimate if self.agreement else None

    @cached_property
    def pairs(self) -> PairCounts:
        with using_threads(self._threads):
            return count_shared_errors(self._ratings, self._label)

    @cached_property
    def confusions(self) -> ConfusionCounts:
        with using_threads(self._threads):
            return ConfusionCounts._make(Confusions.of(self._ratings, self._labels))

    @cached_property
    def overturned(self) -> Integers:
        labels = self._ratings.split_items(self._label)
        with using_threads(self._threads):
            return np.concatenate(list(map_partitions(_outvoted, self._ratings.partitions, labels)))

    @cached_property
    def chance_accuracy(self) -> Floats:
        ratings = self._ratings
        rated = self._label[ratings.per_item > 0]
        shares = np.bincount(rated, minlength=len(ratings.classes)) / len(rated)
        with using_threads(self._threads):
            right = reduce_partitions(map_partitions(partial(_guessed, shares), ratings.partitions))
        return right / np.maximum(ratings.per_rater, 1)

    def finish(self, items: Integers) -> RatingsDigest:
        """All the statistics, and the ratings of some `items`, which are in ascending order."""
        return self._ratings.convert(
            RatingsDigest,
            rating_counts=self._ratings.counts,
            pairs=self.pairs,
            chance_accuracy=self.chance_accuracy,
            overturned=self.overturned,
            confusions=self.confusions,
            uninformative=self.uninformative,
            alpha=self.alpha,
            agreement=self.agreement,
            kept_rows=self._ratings.rows_of(items),
        )


def gives_one_answer(ratings: Ratings | RatingsDigest, label: Codes) -> Flags:
    """For each rater, whether all their answers are the same."""
    if isinstance(ratings, Ratings):
        some = np.zeros(len(ratings.raters), ratings.answer.dtype)
        some[ratings.rater] = ratings.answer
        differing = ratings.rater[ratings.answer != some[ratings.rater]]
        return np.asarray(np.bincount(differing, minlength=len(some)) == 0)
    # A digest has no answers, but such a rater's accuracy by chance is exactly one class's share.
    # That identifies them unless another class has the same share.
    sizes, classes = np.unique(np.bincount(label), return_counts=True)
    size = ratings.chance_accuracy * len(label)
    whole = np.isclose(size, size.round(), rtol=1e-10, atol=0)
    return np.asarray(whole & np.isin(size.round(), sizes[classes == 1]))


def _outvoted(part: Ratings, label: Codes) -> Integers:
    """The items of a partition, gold apart, whose label has fewer votes than another class."""
    item, answer, votes = vote_counts(part)
    most, own = np.zeros((2, len(label)), np.int64)
    np.maximum.at(most, item, votes)
    won = answer == label[item]
    own[item[won]] = votes[won]
    return part.first + np.flatnonzero((own < most) & (part.gold == UNKNOWN))


def _guessed(shares: Floats, part: Ratings) -> Floats:
    """How many of each rater's answers would be right if the classes fell at random."""
    return np.bincount(part.rater, shares[part.answer], len(part.raters)).astype(np.float64)
