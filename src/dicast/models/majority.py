"""The majority vote."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dicast.engine.run import Run
from dicast.models.base import Model
from dicast.numerics.arrays import Codes, Floats
from dicast.posterior import INTERVAL, Estimate, LabelProbabilities, Posterior
from dicast.ratings import UNKNOWN, Ratings, count_votes


@dataclass(frozen=True)
class Majority(Model):
    """Every rating counts the same.

    An item's probabilities are its votes, with half a rating more spread over the classes. A
    rater's accuracy is their agreement with the winners, under Jeffreys' prior; their own votes
    help to choose those winners, so it flatters them.
    """

    name: ClassVar[str] = "majority"

    def fit(self, ratings: Ratings, run: Run) -> Posterior:
        from scipy.special import betaincinv

        probabilities = _vote(ratings)
        winners = probabilities == probabilities.max(axis=1, keepdims=True)
        credit = winners[ratings.item, ratings.answer] / winners.sum(axis=1)[ratings.item]
        right = np.bincount(ratings.rater, credit, len(ratings.raters)) + 0.5
        wrong = ratings.per_rater + 1 - right
        low, high = (np.asarray(betaincinv(right, wrong, level), float) for level in INTERVAL)
        accuracy = Estimate(right / (right + wrong), low, high)
        return Posterior(LabelProbabilities.of(probabilities, ratings.per_class), accuracy)

    def predict(self, posterior: Posterior, ratings: Ratings, known: Codes, run: Run) -> Floats:
        return _vote(ratings)


def _vote(ratings: Ratings) -> Floats:
    classes = len(ratings.classes)
    votes = np.concatenate([count_votes(block, classes) for block in ratings.blocks])
    probabilities: Floats = (votes + 0.5 / classes) / (votes.sum(axis=1, keepdims=True) + 0.5)
    gold = np.flatnonzero(ratings.gold != UNKNOWN)
    probabilities[gold] = ratings.gold[gold, None] == np.arange(classes)
    return probabilities
