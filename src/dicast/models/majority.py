"""The majority vote."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from dicast import agreement
from dicast.engine.run import Run
from dicast.models.base import Model
from dicast.models.parts import prediction
from dicast.models.parts.prediction import Asked, Prediction, Query
from dicast.numerics.arrays import Floats
from dicast.numerics.special import normalised
from dicast.posterior import LabelProbabilities, Posterior
from dicast.ratings import Block, Ratings, count_votes, with_gold


@dataclass(frozen=True)
class Majority(Model):
    """Every rating counts the same.

    An item's probabilities are its votes, with half a rating more spread over the classes. A
    rater's accuracy is their agreement with the winners. Their own votes help to choose those
    winners, so it flatters them.
    """

    name: ClassVar[str] = "majority"
    keeps_confusions: ClassVar[bool] = False

    def fit(self, ratings: Ratings, run: Run) -> Posterior:
        labels = np.concatenate([_vote(block, len(ratings.classes)) for block in ratings.blocks])
        winners = (labels == labels.max(axis=1, keepdims=True)).astype(np.float64)
        accuracy = agreement.accuracy(ratings, normalised(winners))
        return Posterior(LabelProbabilities.of(labels, ratings.per_class), accuracy)

    def predict(self, posterior: Posterior, query: Query, run: Run) -> Prediction:
        """An answer is forecast from the rater's accuracy, with mistakes spread evenly."""
        accuracy = query.for_raters(posterior.accuracy.mean)

        def predictions(block: Block, asked: Asked, rng: Generator) -> Iterator[Prediction]:
            labels = _vote(block, len(query.ratings.classes))
            yield prediction.with_even_mistakes(labels, asked, accuracy[asked.rater, None])

        return prediction.average_predictions(predictions, 1, query, run)


def _vote(block: Block, classes: int) -> Floats:
    votes = count_votes(block, classes)
    return with_gold(normalised(votes + 0.5 / classes), block.gold)
