"""Finds raters who systematically swap the classes, and undoes that."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dicast._data.posterior import LabelProbabilities
from dicast._data.ratings import PartitionedRatings, Ratings
from dicast._utils.arrays import Codes, Flags, Floats, Integers
from dicast._utils.partitions import map_partitions, reduce_partitions, sum_by_key, summed_by_key
from dicast.models._base.rater_statistics import right_answers

_LEAST_GAIN = 0.4  # in the share of right answers
_LEAST_GAIN_OVER_NOISE = 3.0  # in right answers, over the root of the number of ratings
_RATINGS_A_CLASS = 4
_NEGLIGIBLE = 1e-3  # a probability


class LabelPermutations(NamedTuple):
    """The raters who swap the classes, and how."""

    rater: Codes
    permutation: Codes  # each of them x answer: the class that they mean by it

    def undo(self, ratings: Ratings) -> Ratings:
        if not len(self.rater):
            return ratings
        answer, soft = ratings.answer.copy(), ratings.by_rating.probabilities
        rows, index = _rows_of(self.rater, ratings)
        answer[rows] = self.permutation[index, answer[rows]]
        if soft is not None:
            soft = soft.copy()
            soft[rows] = np.take_along_axis(soft[rows], self.permutation.argsort()[index], axis=1)
        return replace(
            ratings, by_rating=replace(ratings.by_rating, answer=answer, probabilities=soft)
        )


def _rows_of(raters: Codes, ratings: Ratings) -> tuple[Integers, Integers]:
    """The rows of some `raters`, and which of them gave each."""
    index = np.full(len(ratings.raters), -1)
    index[raters] = np.arange(len(raters))
    rows = np.flatnonzero(index[ratings.rater] >= 0)
    return rows, index[ratings.rater[rows]]


def find_permutations(
    ratings: PartitionedRatings, labels: Sequence[LabelProbabilities], rule: Flags
) -> LabelPermutations:
    """The raters who would be right far more often under some permutation of their answers."""
    classes, rated = len(ratings.classes), ratings.per_rater
    right, _ = reduce_partitions(map_partitions(right_answers, ratings.partitions, labels))
    needed = right + np.maximum(_LEAST_GAIN * rated, _LEAST_GAIN_OVER_NOISE * np.sqrt(rated))
    # No permutation can do more than put the wrong answers right.
    suspects = np.flatnonzero((rated >= _RATINGS_A_CLASS * classes) & (rated > needed) & ~rule)
    found, permutations = [], []
    if len(suspects):
        count = partial(_count, suspects.astype(np.int32))
        cells, sums = reduce_partitions(
            map_partitions(count, ratings.partitions, labels), sum_by_key
        )
        # Nor more than give each answer the class that suits it best.
        best = np.zeros(len(suspects) * classes)
        np.maximum.at(best, cells // classes, sums)
        for index in np.flatnonzero(best.reshape(-1, classes).sum(axis=1) > needed[suspects]):
            from scipy.optimize import linear_sum_assignment

            own, kept = np.zeros((classes, classes)), cells // classes**2 == index
            own.flat[cells[kept] % classes**2] = sums[kept]
            answers, permutation = linear_sum_assignment(own, maximize=True)
            if own[answers, permutation].sum() > needed[suspects[index]]:
                found.append(suspects[index])
                permutations.append(permutation)
    return LabelPermutations(
        np.array(found, np.int32), np.array(permutations, np.int32).reshape(-1, classes)
    )


def _count(
    raters: Codes, partition: Ratings, labels: LabelProbabilities
) -> tuple[Integers, Floats]:
    """The cells of rater x answer x true class that occur, and their expected counts."""
    classes, (rows, index) = len(partition.classes), _rows_of(raters, partition)
    row, rank = np.nonzero(labels.probabilities[partition.item[rows]] > _NEGLIGIBLE)
    at = partition.item[rows][row], rank
    cells = (index * classes + partition.answer[rows])[row] * classes + labels.classes[at]
    occurring, counts = summed_by_key(cells, labels.probabilities[at])
    return occurring, counts
