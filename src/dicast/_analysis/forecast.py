"""Forecasts how each rater will answer, from their confusions with a fit's labels."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dicast._data.posterior import LabelProbabilities
from dicast._data.ratings import PartitionedRatings, Ratings
from dicast._utils.arrays import Floats, Integers, diagonal
from dicast._utils.numerics.special import normalised
from dicast._utils.partitions import map_partitions, reduce_partitions
from dicast.models.auto.matrices import has_matrices

_PSEUDO_COUNTS = 10.0  # they shrink a rater towards the population, and each row towards the rater
_SMOOTHING = 2.0  # pseudo-counts of the population's answers in each row, before that
_BATCH_ENTRIES, _MOST_BATCHES = 2**19, 64  # of the matrices that a partition counts at once


class Forecast(NamedTuple):
    """How raters will answer. The last row is for an unseen rater, who is like the population."""

    accuracy: Floats
    confusion: Floats | None  # rater x true class x answer; without it, mistakes are even
    classes: int

    @classmethod
    def of(cls, ratings: PartitionedRatings, labels: LabelProbabilities) -> "Forecast":
        _, raters, classes = ratings.shape
        parts = ratings.partitions, labels.split_items(ratings.edges)
        right = reduce_partitions(map_partitions(_right_answers, *parts))
        typical = (right.sum() + 1) / (len(ratings) + 2)
        accuracy = (np.append(right, 0) + _PSEUDO_COUNTS * typical) / (
            np.append(ratings.per_rater, 0) + _PSEUDO_COUNTS
        )
        if not has_matrices(ratings):
            return cls(accuracy, None, classes)
        counts = np.zeros((raters + 1, classes, classes))
        batch = max(_BATCH_ENTRIES // classes**2, -(-raters // _MOST_BATCHES))
        for first in range(0, raters, batch):
            last = min(first + batch, raters)
            found = map_partitions(partial(_confusions, first, last), *parts)
            counts[first:last] = reduce_partitions(found)
        counts[:-1] += _SMOOTHING * normalised(counts.sum(axis=0) + 1 / classes)
        # What is expected of a rater: the population's mistakes, at their own odds of being right.
        expected = np.repeat(normalised(counts.sum(axis=0))[None], raters + 1, axis=0)
        diagonal(expected)[:] *= (accuracy / (1 - accuracy) * (1 - typical) / typical)[:, None]
        return cls(accuracy, normalised(counts + _PSEUDO_COUNTS * normalised(expected)), classes)

    def row(self, raters: Integers) -> Integers:
        return np.minimum(raters, len(self.accuracy) - 1)


def _right_answers(partition: Ratings, labels: LabelProbabilities) -> Floats:
    """The expected number of each rater's answers that are right."""
    item = partition.item.astype(np.intp)
    chance = np.zeros(len(item))  # rank by rank, since items x classes may be huge
    for ranked, probability in zip(labels.classes.T, labels.probabilities.T, strict=True):
        chance += probability[item] * (ranked[item] == partition.answer)
    return np.bincount(partition.rater, chance, len(partition.raters)).astype(np.float64)


def _confusions(first: int, last: int, partition: Ratings, labels: LabelProbabilities) -> Floats:
    """Rater x true class x answer: the expected counts of the raters from `first` up to `last`."""
    classes = len(partition.classes)
    rows = np.flatnonzero((partition.rater >= first) & (partition.rater < last))
    item = partition.item[rows].astype(np.intp)
    cell = (partition.rater[rows] - np.int64(first)) * classes**2 + partition.answer[rows]
    counts = np.zeros((last - first) * classes**2)
    for ranked, probability in zip(labels.classes.T, labels.probabilities.T, strict=True):
        counts += np.bincount(cell + ranked[item] * classes, probability[item], len(counts))
    return counts.reshape(-1, classes, classes)
