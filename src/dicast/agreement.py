"""Raters' accuracy and confusions, and class shares, from the answers and the labels.

Intervals allow for the number of ratings and for the labels being uncertain. They take the labels'
probabilities at their word.
"""

from typing import NamedTuple

import numpy as np

from dicast.numerics.arrays import Floats, Integers
from dicast.numerics.special import normalised
from dicast.pieces import each, total
from dicast.posterior import Estimate, LabelProbabilities
from dicast.ratings import Ratings

_IMAGINED = 2.0  # ratings like the population's, for each rater, or each row of their matrix
_MOST_ENTRIES = 250_000  # past this, only the confusions that occurred are listed


def _share(part: np.ndarray, whole: np.ndarray, blur: Floats) -> Estimate:
    """A beta distribution for `part / whole`, widened by the variance `blur` of that ratio."""
    mean = (part / whole).clip(1e-9, 1 - 1e-9)
    size = np.maximum(1 / (1 / (whole + 1) + blur / (mean * (1 - mean))) - 1, 0.5)
    return Estimate.of_beta(mean * size, (1 - mean) * size)


def right_answers(part: Ratings, labels: Floats | LabelProbabilities) -> tuple[Floats, Floats]:
    """The mean and the variance of each rater's number of right answers."""
    _, raters, classes = part.shape
    if isinstance(labels, LabelProbabilities):
        chance = labels.of_answers(part.item, part.answer, classes)
    else:
        chance = labels[part.item, part.answer]
    right, blur = (
        np.asarray(np.bincount(part.rater, values, raters), np.float64)
        for values in (chance, chance * (1 - chance))
    )
    return right, blur


def accuracy(ratings: Ratings, labels: Floats | LabelProbabilities) -> Estimate:
    parts = (
        labels.by_part(ratings.edges)
        if isinstance(labels, LabelProbabilities)
        else ratings.by_part(labels)
    )
    right, blur = total(each(right_answers, ratings.parts, parts))
    typical, rated = (right.sum() + 1) / (len(ratings) + 2), ratings.per_rater + _IMAGINED
    return _share(right + _IMAGINED * typical, rated, blur / rated**2)


class Confusions(NamedTuple):
    """Entries of the raters' matrices."""

    rater: Integers
    true: Integers
    answer: Integers
    part: Floats  # ratings in the entry, imagined ones included
    whole: Floats  # ratings in its row
    blur: Floats

    @classmethod
    def of(
        cls, ratings: Ratings, labels: LabelProbabilities, *, every: bool = False
    ) -> "Confusions":
        _, raters, classes = ratings.shape
        every = every or raters * classes**2 <= _MOST_ENTRIES
        first = ratings.rater.astype(np.int64) * classes**2 + ratings.answer
        keys = (first + labels.classes[ratings.item].T * np.int64(classes)).ravel()
        chance = labels.probabilities[ratings.item].T.ravel()
        cells, place = (
            (np.arange(raters * classes**2), keys)
            if every
            else np.unique(keys, return_inverse=True)
        )
        count = np.bincount(place, chance, len(cells))
        variance = np.bincount(place, chance * (1 - chance), len(cells))
        row, answer = np.divmod(cells, classes)
        true = row % classes
        everyone = np.bincount(true * classes + answer, count, classes**2).astype(np.float64)
        population = normalised(everyone.reshape(classes, classes) + 1 / classes)
        part = count + _IMAGINED * population[true, answer]
        whole = np.bincount(row, count)[row] + _IMAGINED
        mean, others = part / whole, np.bincount(row, variance)[row] - variance
        blur = (variance * (1 - mean) ** 2 + others * mean**2) / whole**2
        listed = every | (count >= 0.5)
        return cls._make(
            column[listed] for column in (row // classes, true, answer, part, whole, blur)
        )

    def estimate(self) -> Estimate:
        return _share(self.part, self.whole, self.blur)


def mean_confusion(ratings: Ratings, labels: LabelProbabilities) -> Floats:
    """Rater x true class x answer."""
    entries, classes = Confusions.of(ratings, labels, every=True), len(ratings.classes)
    return np.asarray(entries.part / entries.whole).reshape(-1, classes, classes)


def class_shares(labels: Floats) -> Estimate:
    """The share of each class among the items, were their labels independent."""
    mean = labels.mean(axis=0)
    return Estimate.of_normal(mean, (labels * (1 - labels)).sum(axis=0) / len(labels) ** 2)
