"""Finds raters who swap the classes, and reads their answers the right way round."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dicast.models.auto.core import Core
from dicast.numerics.arrays import Codes, diagonal
from dicast.ratings import Ratings

_LEAST_GAIN = 0.4  # in the share of right answers
_LEAST_GAIN_OVER_NOISE = 3.0  # in right answers, over the root of the number of ratings
_RATINGS_A_CLASS = 4


class Readings(NamedTuple):
    rater: Codes
    meaning: Codes  # such rater x answer: the class that they mean by it

    def read(self, ratings: Ratings) -> Ratings:
        if not len(self.rater):
            return ratings
        answer, soft = ratings.answer.copy(), ratings.soft
        soft = None if soft is None else soft.copy()
        for rater, meaning in zip(*self, strict=True):
            rows = ratings.rater == rater
            answer[rows] = meaning[answer[rows]]
            if soft is not None:
                soft[rows] = soft[rows][:, meaning.argsort()]
        return replace(ratings, answer=answer, soft=soft)

    def corrected(self, core: Core, read: Ratings) -> Core:
        """The fit as it would describe the ratings once they are `read`."""
        accuracy = core.accuracy.copy()
        confusion = None if core.confusion is None else core.confusion.copy()
        for rater, meaning in zip(*self, strict=True):
            rows = read.rater == rater
            right = core.labels[read.item[rows], read.answer[rows]]
            accuracy[rater] = (right.sum() + 1) / (len(right) + 2)
            if confusion is not None:
                confusion[rater] = confusion[rater][:, meaning.argsort()]
        return core._replace(accuracy=accuracy, confusion=confusion)


def find(ratings: Ratings, core: Core) -> Readings:
    """Raters who would be right far more often under some renaming of their answers."""
    classes, rated = len(ratings.classes), ratings.per_rater
    right = np.bincount(ratings.rater, core.labels[ratings.item, ratings.answer], len(rated))
    needed = np.maximum(_LEAST_GAIN * rated, _LEAST_GAIN_OVER_NOISE * np.sqrt(rated))
    found, meanings = [], []
    # No renaming can do more than put the wrong answers right.
    for rater in np.flatnonzero((rated >= _RATINGS_A_CLASS * classes) & (rated - right > needed)):
        from scipy.optimize import linear_sum_assignment

        rows, counts = ratings.rater == rater, np.zeros((classes, classes))
        np.add.at(counts, ratings.answer[rows], core.labels[ratings.item[rows]])
        answers, meaning = linear_sum_assignment(counts, maximize=True)
        if counts[answers, meaning].sum() - diagonal(counts).sum() > needed[rater]:
            found.append(rater)
            meanings.append(meaning)
    return Readings(np.array(found, np.int32), np.array(meanings, np.int32).reshape(-1, classes))
