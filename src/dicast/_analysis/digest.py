"""The statistics that take a pass over all the ratings.

A fit that has its ratings computes each one when it is first needed. A sharded fit computes them
all while the ratings are still on the cluster, and keeps them as a `RatingsDigest`.
"""

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from dicast._analysis.agreement import count_shared_errors
from dicast._analysis.coefficients import coefficients
from dicast._data.columns import UNKNOWN
from dicast._data.findings import Interval
from dicast._data.label_summary import LabelSummary
from dicast._data.posterior import LabelProbabilities
from dicast._data.ratings import PartitionedRatings, Ratings
from dicast._data.sharded import ConfusionCounts, PairCounts, RatingsDigest
from dicast._data.sharded_column import split_rows
from dicast._utils.arrays import Codes, Flags, Floats, Integers
from dicast._utils.partitions import map_partitions, reduce_partitions, using_threads
from dicast.models._base.rater_statistics import Confusions, vote_counts
from dicast.models._fitting import nothing_to_compare

_NO_CONFUSIONS = ConfusionCounts(*np.empty((3, 0), np.int64), *np.empty((3, 0)))


class LazyDigest:
    """Has the statistics of a `RatingsDigest`, which describes them, and computes each once."""

    def __init__(
        self, ratings: PartitionedRatings, labels: LabelProbabilities, threads: int = 1
    ) -> None:
        self._ratings, self._labels, self._threads = ratings, labels, threads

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
            return count_shared_errors(self._ratings, map_partitions(_likeliest, self._parts))

    @cached_property
    def confusions(self) -> ConfusionCounts:
        with using_threads(self._threads):
            return ConfusionCounts._make(Confusions.of(self._ratings, self._labels))

    @cached_property
    def labels(self) -> LabelSummary:
        ratings = self._ratings
        positions = split_rows(ratings.by_item.position, ratings.edges)
        with using_threads(self._threads):
            parts = map_partitions(_summarised, ratings.partitions, self._parts, positions)
            return reduce_partitions(parts, LabelSummary.total)

    @cached_property
    def chance_accuracy(self) -> Floats:
        ratings, shares = self._ratings, self.labels.per_class / self.labels.per_class.sum()
        with using_threads(self._threads):
            right = reduce_partitions(map_partitions(partial(_guessed, shares), ratings.partitions))
        return right / np.maximum(ratings.per_rater, 1)

    @property
    def _parts(self) -> Sequence[LabelProbabilities]:
        return self._labels.split_items(self._ratings.edges)

    def finish(self, items: Integers, *, confusions: bool) -> RatingsDigest:
        """All the statistics, and the ratings of some `items`, which are in ascending order."""
        return self._ratings.convert(
            RatingsDigest,
            rating_counts=self._ratings.counts,
            pairs=self.pairs,
            chance_accuracy=self.chance_accuracy,
            labels=self.labels,
            confusions=self.confusions if confusions else _NO_CONFUSIONS,
            uninformative=self.uninformative,
            alpha=self.alpha,
            agreement=self.agreement,
            kept_rows=self._ratings.rows_of(items),
        )


def gives_one_answer(ratings: Ratings | RatingsDigest) -> Flags:
    """For each rater, whether all their answers are the same."""
    if isinstance(ratings, Ratings):
        some = np.zeros(len(ratings.raters), ratings.answer.dtype)
        some[ratings.rater] = ratings.answer
        differing = ratings.rater[ratings.answer != some[ratings.rater]]
        return np.asarray(np.bincount(differing, minlength=len(some)) == 0)
    # A digest has no answers, but such a rater's accuracy by chance is exactly one class's share.
    # That identifies them unless another class has the same share.
    sizes, classes = np.unique(ratings.labels.per_class, return_counts=True)
    size = ratings.chance_accuracy * len(ratings.items)
    whole = np.isclose(size, size.round(), rtol=1e-10, atol=0)
    return np.asarray(whole & np.isin(size.round(), sizes[classes == 1]))


def _likeliest(labels: LabelProbabilities) -> Codes:
    return np.ascontiguousarray(labels.classes[:, 0])


def _summarised(part: Ratings, labels: LabelProbabilities, position: Integers) -> LabelSummary:
    label = _likeliest(labels)
    per_class = np.bincount(label[part.per_item > 0], minlength=len(part.classes))
    return LabelSummary.of(labels, position, per_class, _outvoted(part, label), part.first)


def _outvoted(part: Ratings, label: Codes) -> Integers:
    """The items of a partition, gold apart, whose label has fewer votes than another class."""
    item, answer, votes = vote_counts(part)
    most, own = np.zeros((2, len(label)), np.int64)
    np.maximum.at(most, item, votes)
    won = answer == label[item]
    own[item[won]] = votes[won]
    return np.flatnonzero((own < most) & (part.gold == UNKNOWN))


def _guessed(shares: Floats, part: Ratings) -> Floats:
    """How many of each rater's answers would be right if the classes fell at random."""
    return np.bincount(part.rater, shares[part.answer], len(part.raters)).astype(np.float64)
